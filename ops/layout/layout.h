/* Shapes, and where a strided array's elements lie. Offsets and strides count elements, and strides may be negative. */
#pragma once

#include "lang/base/error.h"

#include <stddef.h>

enum { MAX_RANK = 12 };

/* The product of a shape's non-zero sizes stays below this, so that no count of bytes can overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

/* Bit `i` stands for axis `i`. */
typedef uint32_t AxisSet;

typedef struct Shape {
    int rank;
    int64_t sizes[MAX_RANK];
} Shape;

typedef struct Layout {
    int64_t offset;
    Shape shape;
    int64_t strides[MAX_RANK];
} Layout;

/* For messages: `shape_text(shape).text` lasts to the end of the statement, and reads "(2, 3)". */
typedef struct ShapeText {
    char text[MAX_RANK * 22 + 4];
} ShapeText;
ShapeText shape_text(const Shape *shape);

static inline int64_t shape_count(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->sizes[axis];
    return count;
}

static inline bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->sizes[axis] != b->sizes[axis])
            return false;
    return true;
}

static inline AxisSet all_axes(int rank) {
    return ((AxisSet)1 << rank) - 1;
}

bool rank_check(int64_t rank, Error *error);

/* Refuses a negative size, too many axes and too many elements. */
bool shape_check(const Shape *shape, Error *error);

/* Widens `shape` by NumPy's rule so that `other` broadcasts to it. False, with `shape` unchanged, if none does. */
bool shape_broadcast(Shape *shape, const Shape *other);
bool shape_broadcasts_to(const Shape *shape, const Shape *target);

bool shape_insert_axis(Shape *shape, int axis, int64_t size, Error *error);
void shape_remove_axis(Shape *shape, int axis);

/* Turns an axis that may count from the end into one that does not. `what` names the operation in the error. */
bool axis_resolve(int64_t axis, int rank, const char *what, int *resolved, Error *error);

/* Gives `layout` row-major strides for its shape, and no offset. */
static inline void layout_make_dense(Layout *layout) {
    int64_t stride = 1;
    for (int axis = layout->shape.rank; axis-- > 0;) {
        layout->strides[axis] = stride;
        stride *= layout->shape.sizes[axis];
    }
    layout->offset = 0;
}

/* Whether the elements are in row-major order with no gaps. */
static inline bool layout_is_dense(const Layout *layout) {
    int64_t stride = 1;
    for (int axis = layout->shape.rank; axis-- > 0;) {
        if (layout->shape.sizes[axis] != 1 && layout->strides[axis] != stride)
            return false;
        stride *= layout->shape.sizes[axis];
    }
    return true;
}

/* Fills in the offset and strides of `result`, to whose shape `source` broadcasts. */
void layout_broadcast(const Layout *source, Layout *result);

/* False only if every element certainly has a place of its own. */
bool layout_may_overlap(const Layout *layout);

/* Whether every element lies in [0, count). */
bool layout_fits(const Layout *layout, int64_t count);

/* Steps `index` to the next element in row-major order, and gives how far that element lies from the last. */
static inline int64_t layout_advance(const Layout *layout, int64_t index[MAX_RANK]) {
    int64_t distance = 0;
    for (int axis = layout->shape.rank; axis-- > 0;) {
        if (++index[axis] < layout->shape.sizes[axis])
            return distance + layout->strides[axis];
        distance -= (index[axis] - 1) * layout->strides[axis];
        index[axis] = 0;
    }
    return distance;
}
