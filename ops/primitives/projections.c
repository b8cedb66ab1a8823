#include "ops/primitives/projections.h"

#include "ops/device/sizes.h"
#include "ops/dispatch/dispatch.h"
#include "ops/tensor/data.h"

#include <string.h>

enum {
    LOOP_COUNT = 4, /* An LSTM may be written with a weight for each gate. */
    /* These bound the work that is wasted if the loop ends early. A matmul of many rows is quick enough as it is. */
    MOST_STEPS = 64,
    MOST_ELEMENTS = 1 << 22,
    MOST_ROWS = 256,
};

/* Nodes stand for data: unlike its address, a node's number is never used again within a recording. */
typedef struct Loop {
    int input_count;
    Dtype dtype;
    uint32_t nodes[NAMED_INPUTS];
    Layout layouts[NAMED_INPUTS]; /* The first has the offset of the latest step. */
    int64_t spacing;              /* Of the last two steps, or 0. */
    Tensor *results;              /* NULL, or those of the steps from `first_offset` on. */
    int64_t first_offset;
} Loop;

typedef struct Projections {
    Loop loops[LOOP_COUNT];
    size_t started;
} Projections;

void projections_forget(Runtime *runtime) {
    Projections *projections = runtime->projections;
    if (LIKELY(!projections))
        return;
    runtime->projections = NULL;
    for (int i = 0; i < LOOP_COUNT; i++)
        tensor_release(runtime, projections->loops[i].results);
    memory_free(runtime->allocator, projections, sizeof *projections);
}

static bool continues(const Loop *loop, const Call *call) {
    if (loop->input_count != call->input_count || loop->dtype != call->dtype)
        return false;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        const Layout *layout = &loop->layouts[i];
        if (input->data->node != loop->nodes[i] || (i > 0 && input->offset != layout->offset) ||
            !shape_equal(&input->shape, &layout->shape) ||
            memcmp(input->strides, layout->strides, input->shape.rank * sizeof(int64_t)) != 0)
            return false;
    }
    return true;
}

/* A note that cannot be stored is left out. */
static void start_loop(Runtime *runtime, const Call *call) {
    if (!runtime->projections &&
        !(runtime->projections = memory_allocate_zeroed(runtime->allocator, 1, sizeof(Projections))))
        return;
    Loop *loop = &runtime->projections->loops[runtime->projections->started++ % LOOP_COUNT];
    tensor_release(runtime, loop->results);
    *loop = (Loop){.input_count = call->input_count, .dtype = call->dtype};
    for (int i = 0; i < call->input_count; i++) {
        loop->nodes[i] = call->inputs[i]->data->node;
        loop->layouts[i] = call->inputs[i]->layout;
    }
}

/* How many steps to take at once, from this one on. They must lie within the data. */
static int64_t count_steps(const Call *call, int64_t spacing) {
    const Tensor *left = call->inputs[0];
    int64_t last = left->offset;
    for (int axis = 0; axis < left->shape.rank; axis++)
        last += larger(left->strides[axis], 0) * (left->shape.sizes[axis] - 1);
    int64_t within = ((int64_t)left->data->size / dtype_size(left->dtype) - 1 - last) / spacing + 1;
    return smaller(smaller(within, MOST_STEPS), MOST_ELEMENTS / shape_count(&call->shape));
}

static void add_axis_in_front(Layout *layout, int64_t size, int64_t stride) {
    for (int axis = layout->shape.rank++; axis > 0; axis--) {
        layout->shape.sizes[axis] = layout->shape.sizes[axis - 1];
        layout->strides[axis] = layout->strides[axis - 1];
    }
    layout->shape.sizes[0] = size;
    layout->strides[0] = stride;
}

static Tensor *multiply_steps(Runtime *runtime, const Call *call, int64_t count, int64_t spacing) {
    Tensor operands[NAMED_INPUTS], *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++) {
        operands[i] = (Tensor){.data = call->inputs[i]->data, .dtype = call->dtype, .layout = call->inputs[i]->layout};
        add_axis_in_front(&operands[i].layout, count, i == 0 ? spacing : 0);
        inputs[i] = &operands[i];
    }
    Layout result = {.shape = call->shape};
    add_axis_in_front(&result, count, 0);
    Call all = *call;
    all.inputs = inputs;
    all.shape = result.shape;
    return execute(runtime, &all);
}

static Tensor *slice_of(Runtime *runtime, const Tensor *results, int64_t step, const Shape *shape) {
    Tensor *slice = tensor_duplicate(runtime, results);
    if (slice) {
        slice->shape = *shape;
        layout_make_dense(&slice->layout);
        slice->offset = step * shape_count(shape);
    }
    return slice;
}

static Loop *find_loop(const Runtime *runtime, const Call *call) {
    for (int i = 0; runtime->projections && i < LOOP_COUNT; i++)
        if (continues(&runtime->projections->loops[i], call))
            return &runtime->projections->loops[i];
    return NULL;
}

static Tensor *continue_loop(Runtime *runtime, Loop *loop, const Call *call) {
    const int64_t offset = call->inputs[0]->offset, spacing = offset - loop->layouts[0].offset;
    const bool is_even = spacing > 0 && spacing == loop->spacing;
    loop->layouts[0].offset = offset;
    loop->spacing = spacing;
    const int64_t step = is_even ? (offset - loop->first_offset) / spacing : 0;
    if (is_even && loop->results && step < loop->results->shape.sizes[0])
        return slice_of(runtime, loop->results, step, &call->shape);

    tensor_release(runtime, loop->results);
    loop->results = NULL;
    const int64_t count = is_even ? count_steps(call, spacing) : 0;
    if (count < 2)
        return execute(runtime, call);
    Tensor *results = multiply_steps(runtime, call, count, spacing);
    Tensor *slice = results ? slice_of(runtime, results, 0, &call->shape) : NULL;
    /* Recording it may have run the graph, and the loop is then forgotten. */
    if (runtime->projections) {
        loop->results = results;
        loop->first_offset = offset;
    } else {
        tensor_release(runtime, results);
    }
    return slice;
}

static bool may_be_step(const Runtime *runtime, const Call *call) {
    const Tensor *left = call->inputs[0];
    int64_t count = tensor_count(left), results = shape_count(&call->shape);
    bool is_part = count > 0 && (size_t)(4 * count * dtype_size(left->dtype)) <= left->data->size;
    bool is_small = results > 0 && results <= MOST_ROWS * call->shape.sizes[call->shape.rank - 1];
    bool may_rewrite = runtime->fusion && !runtime->never_fuse && !runtime->rewriter.pauses;
    return is_part && is_small && may_rewrite && call->shape.rank < MAX_RANK;
}

Tensor *execute_projection(Runtime *runtime, const Call *call) {
    if (LIKELY(!may_be_step(runtime, call)))
        return execute(runtime, call);
    Loop *loop = find_loop(runtime, call);
    if (loop)
        return continue_loop(runtime, loop, call);
    Tensor *result = execute(runtime, call);
    if (result)
        start_loop(runtime, call);
    return result;
}
