#include "ops/layout/view.h"

void view_init_slice(View *view, const Shape *source) {
    view->kind = VIEW_SLICE;
    view->shape = *source;
    for (int axis = 0; axis < source->rank; axis++) {
        view->axes[axis] = (int8_t)axis;
        view->steps[axis] = 1;
        view->starts[axis] = 0;
    }
}

void view_init_strided(View *view, const Layout *layout) {
    view->kind = VIEW_STRIDED;
    view->shape = layout->shape;
    view->starts[0] = layout->offset;
    for (int axis = 0; axis < layout->shape.rank; axis++)
        view->steps[axis] = layout->strides[axis];
}

static bool check_reshape(const View *view, const Shape *source, Shape *result, Error *error) {
    int unknown = 0;
    while (unknown < result->rank && result->sizes[unknown] != -1)
        unknown++;
    if (unknown < result->rank)
        result->sizes[unknown] = 1;
    if (shape_check(result, error)) {
        int64_t count = shape_count(source), known = shape_count(result);
        if (unknown == result->rank && known == count)
            return true;
        if (unknown < result->rank && known > 0 && count % known == 0) {
            result->sizes[unknown] = count / known;
            return true;
        }
    }
    return error_set(error, ERROR_VALUE, "reshape: cannot make shape %s into %s", shape_text(source).text,
                     shape_text(&view->shape).text);
}

static bool check_permutation(const View *view, const Shape *source, Shape *result, Error *error) {
    AxisSet seen = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        int from = (int)view->axes[axis];
        if (from >= 0 && from < source->rank) {
            seen |= 1u << from;
            result->sizes[axis] = source->sizes[from];
        }
    }
    if (result->rank == source->rank && seen == all_axes(source->rank))
        return true;
    for (int axis = 0; axis < result->rank; axis++)
        result->sizes[axis] = (int)view->axes[axis];
    return error_set(error, ERROR_VALUE, "transpose: %s is not an order of the axes of shape %s",
                     shape_text(result).text, shape_text(source).text);
}

static bool slice_fits(const View *view, const Shape *source) {
    if (shape_count(&view->shape) == 0)
        return true;
    for (int from = 0; from < source->rank; from++) {
        Layout along = {.offset = view->starts[from]};
        for (int axis = 0; axis < view->shape.rank; axis++) {
            if (view->axes[axis] == from) {
                along.shape.sizes[along.shape.rank] = view->shape.sizes[axis];
                along.strides[along.shape.rank++] = view->steps[axis];
            }
        }
        if (!layout_fits(&along, source->sizes[from]))
            return false;
    }
    return true;
}

static bool strides_fit(const View *view, const Shape *source) {
    Layout layout = {.offset = view->starts[0], .shape = view->shape};
    for (int axis = 0; axis < view->shape.rank; axis++)
        layout.strides[axis] = view->steps[axis];
    return layout_fits(&layout, shape_count(source));
}

bool view_check(const View *view, const Shape *source, Shape *result, Error *error) {
    if (!rank_check(view->shape.rank, error))
        return false;
    *result = view->shape;
    if (view->kind == VIEW_RESHAPE)
        return check_reshape(view, source, result, error);
    if (view->kind == VIEW_PERMUTE)
        return check_permutation(view, source, result, error);
    if (!shape_check(result, error))
        return false;
    if (view->kind == VIEW_BROADCAST)
        return shape_broadcasts_to(source, result) || error_set(error, ERROR_VALUE, "cannot broadcast shape %s to %s",
                                                                shape_text(source).text, shape_text(result).text);
    if (view->kind == VIEW_SLICE ? slice_fits(view, source) : strides_fit(view, source))
        return true;
    return error_set(error, ERROR_VALUE, "a view of shape %s reaches outside a tensor of shape %s",
                     shape_text(result).text, shape_text(source).text);
}

/* The source falls into runs of axes that step evenly. A new axis may not straddle two runs. */
static bool apply_reshape(const Layout *source, Layout *result) {
    const int64_t *sizes = source->shape.sizes;
    int from = source->shape.rank - 1;
    int64_t left = 1, stride = 1;
    for (int axis = result->shape.rank; axis-- > 0;) {
        int64_t size = result->shape.sizes[axis];
        if (size > 1 && left == 1) {
            while (sizes[from] == 1)
                from--;
            stride = source->strides[from];
            for (; from >= 0 && (sizes[from] == 1 || source->strides[from] == stride * left); from--)
                left *= sizes[from];
        }
        if (left % size)
            return false;
        result->strides[axis] = stride;
        stride *= size;
        left /= size;
    }
    return true;
}

bool view_apply(const View *view, const Layout *source, Layout *result) {
    const int64_t *sizes = result->shape.sizes;
    int rank = result->shape.rank;
    layout_make_dense(result);
    if (shape_count(&result->shape) == 0)
        return true;
    result->offset = source->offset;
    switch (view->kind) {
    case VIEW_RESHAPE: return layout_is_dense(source) || apply_reshape(source, result);
    case VIEW_BROADCAST: layout_broadcast(source, result); return true;
    case VIEW_PERMUTE:
        for (int axis = 0; axis < rank; axis++)
            result->strides[axis] = source->strides[view->axes[axis]];
        return true;
    case VIEW_SLICE:
        for (int from = 0; from < source->shape.rank; from++)
            result->offset += view->starts[from] * source->strides[from];
        for (int axis = 0; axis < rank; axis++)
            if (view->axes[axis] != NEW_AXIS)
                result->strides[axis] = source->strides[view->axes[axis]] * (sizes[axis] > 1 ? view->steps[axis] : 1);
        return true;
    case VIEW_STRIDED: break;
    }
    result->offset += view->starts[0];
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] > 1)
            result->strides[axis] = view->steps[axis];
    return layout_is_dense(source);
}
