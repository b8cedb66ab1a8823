#include "ops/layout/layout.h"

#include <stdio.h>
#include <stdlib.h>

ShapeText shape_text(const Shape *shape) {
    ShapeText result = {"("};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%lld", axis ? ", " : "",
                                   (long long)shape->sizes[axis]);
    snprintf(result.text + length, sizeof result.text - length, "%s)", shape->rank == 1 ? "," : "");
    return result;
}

bool rank_check(int64_t rank, Error *error) {
    return (rank >= 0 && rank <= MAX_RANK) ||
           error_set(error, ERROR_VALUE, "a tensor has at most %d axes, not %lld", MAX_RANK, (long long)rank);
}

bool shape_check(const Shape *shape, Error *error) {
    if (!rank_check(shape->rank, error))
        return false;
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->sizes[axis];
        if (size < 0)
            return error_set(error, ERROR_VALUE, "shape %s has a negative size", shape_text(shape).text);
        if (size && (__builtin_mul_overflow(count, size, &count) || count >= MAX_ELEMENTS))
            return error_set(error, ERROR_VALUE, "shape %s has too many elements", shape_text(shape).text);
    }
    return true;
}

bool shape_broadcast(Shape *shape, const Shape *other) {
    Shape result = shape->rank >= other->rank ? *shape : *other;
    const Shape *shorter = shape->rank >= other->rank ? other : shape;
    int64_t *aligned = result.sizes + (result.rank - shorter->rank);
    for (int axis = 0; axis < shorter->rank; axis++) {
        if (aligned[axis] == 1)
            aligned[axis] = shorter->sizes[axis];
        else if (shorter->sizes[axis] != 1 && shorter->sizes[axis] != aligned[axis])
            return false;
    }
    *shape = result;
    return true;
}

bool shape_broadcasts_to(const Shape *shape, const Shape *target) {
    int extra = target->rank - shape->rank;
    for (int axis = 0; extra >= 0 && axis < shape->rank; axis++)
        if (shape->sizes[axis] != 1 && shape->sizes[axis] != target->sizes[axis + extra])
            return false;
    return extra >= 0;
}

bool shape_insert_axis(Shape *shape, int axis, int64_t size, Error *error) {
    if (!rank_check(shape->rank + 1, error))
        return false;
    for (int moved = shape->rank++; moved > axis; moved--)
        shape->sizes[moved] = shape->sizes[moved - 1];
    shape->sizes[axis] = size;
    return true;
}

void shape_remove_axis(Shape *shape, int axis) {
    for (shape->rank--; axis < shape->rank; axis++)
        shape->sizes[axis] = shape->sizes[axis + 1];
}

bool axis_resolve(int64_t axis, int rank, const char *what, int *resolved, Error *error) {
    *resolved = 0;
    if (axis < -rank || axis >= rank)
        return error_set(error, ERROR_VALUE, "%s: axis %lld is out of range for a tensor of rank %d", what,
                         (long long)axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

void layout_broadcast(const Layout *source, Layout *result) {
    int extra = result->shape.rank - source->shape.rank;
    result->offset = source->offset;
    for (int axis = 0; axis < result->shape.rank; axis++)
        result->strides[axis] =
            axis < extra || source->shape.sizes[axis - extra] == 1 ? 0 : source->strides[axis - extra];
}

bool layout_may_overlap(const Layout *layout) {
    const int64_t *sizes = layout->shape.sizes;
    /* Each axis must step over everything that the axes with shorter steps reach. */
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t step = llabs(layout->strides[axis]), reach = 0;
        for (int other = 0; other < layout->shape.rank; other++)
            if (other != axis && sizes[other] > 1 && llabs(layout->strides[other]) <= step)
                reach += llabs(layout->strides[other]) * (sizes[other] - 1);
        if (sizes[axis] > 1 && step <= reach)
            return true;
    }
    return false;
}

bool layout_fits(const Layout *layout, int64_t count) {
    if (shape_count(&layout->shape) == 0)
        return true;
    int64_t lowest = layout->offset, highest = layout->offset;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t reach, *end = layout->strides[axis] < 0 ? &lowest : &highest;
        if (__builtin_mul_overflow(layout->strides[axis], layout->shape.sizes[axis] - 1, &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return lowest >= 0 && highest < count;
}
