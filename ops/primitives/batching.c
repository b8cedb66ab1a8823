#include "ops/primitives/batching.h"

#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

Tensor *batching_input(Runtime *runtime, const Batching *batching, int input, int rank) {
    Tensor *tensor = batching->inputs[input];
    Shape shape = batching->call->inputs[input]->shape;
    while (shape.rank < rank)
        if (!shape_insert_axis(&shape, 0, 1, &runtime->error))
            return NULL;
    if (!shape_insert_axis(&shape, 0, batching->size, &runtime->error))
        return NULL;
    return batching_has(batching, input) ? RESHAPE(tensor, &shape) : BROADCAST(tensor, &shape);
}

/* The call once more, on other inputs and with other attributes. */
static Tensor *apply_again(Runtime *runtime, const Batching *batching, Tensor *const inputs[], const void *attributes) {
    const Call *call = batching->call;
    Tensor *results[MAX_RESULTS];
    if (!apply_several(runtime, call->primitive, call->input_count, inputs, attributes, call->attributes_size, results))
        return NULL;
    for (int i = 0; i < call->further_count; i++)
        batching->further[i] = results[1 + i];
    return results[0];
}

static Tensor *apply_to_all(Runtime *runtime, const Batching *batching, const void *attributes) {
    Tensor *inputs[MAX_INPUTS];
    for (int i = 0; i < batching->call->input_count; i++)
        inputs[i] = batching_input(runtime, batching, i, 0);
    return apply_again(runtime, batching, inputs, attributes);
}

Tensor *batch_in_front(Runtime *runtime, const Batching *batching) {
    return apply_to_all(runtime, batching, batching->call->attributes);
}

Tensor *batch_along_axis(Runtime *runtime, const Batching *batching) {
    AxisAttributes shifted = *(const AxisAttributes *)batching->call->attributes;
    shifted.axis++;
    return apply_to_all(runtime, batching, &shifted);
}

Tensor *batch_by_broadcasting(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++)
        inputs[i] =
            batching_has(batching, i) ? batching_input(runtime, batching, i, call->shape.rank) : batching->inputs[i];
    return KEEP(apply(runtime, call->primitive, call->input_count, inputs, call->attributes, call->attributes_size));
}

/* Replaces the owned `*examples` with a tensor that has `one` as its example number `example`. */
static bool put_example(Runtime *runtime, int64_t size, int64_t example, Tensor *one, Tensor **examples) {
    Shape shape = one->shape;
    if (!shape_insert_axis(&shape, 0, size, &runtime->error))
        return false;
    Layout region = {.shape = one->shape};
    layout_make_dense(&region);
    region.offset = example * tensor_count(one);
    Tensor *before = *examples ? *examples : tensor_full(runtime, one->dtype, &shape, scalar_integer(0));
    *examples = tensor_overwrite(runtime, before, &region, one, COMBINE_SET, true);
    tensor_release(runtime, before);
    return *examples != NULL;
}

static bool run_example(Runtime *runtime, const Batching *batching, int64_t example, Tensor *stacks[]) {
    const Call *call = batching->call;
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[MAX_INPUTS], *results[MAX_RESULTS];
    for (int i = 0; i < call->input_count; i++) {
        inputs[i] = batching->inputs[i];
        if (batching_has(batching, i))
            inputs[i] = RESHAPE(KEEP(tensor_narrow(runtime, inputs[i], 0, example, 1)), &call->inputs[i]->shape);
    }
    bool done = apply_several(runtime, call->primitive, call->input_count, inputs, call->attributes,
                              call->attributes_size, results);
    for (int i = 0; done && i <= call->further_count; i++)
        done = put_example(runtime, batching->size, example, results[i], &stacks[i]);
    temporaries_release(runtime, mark);
    return done;
}

Tensor *batch_one_by_one(Runtime *runtime, const Batching *batching) {
    Tensor *stacks[MAX_RESULTS] = {0};
    bool done = true;
    for (int64_t example = 0; done && example < batching->size; example++)
        done = run_example(runtime, batching, example, stacks);
    for (int i = 0; i < batching->call->further_count; i++)
        done &= (batching->further[i] = KEEP(stacks[1 + i])) != NULL;
    Tensor *first = KEEP(stacks[0]);
    return done ? first : NULL;
}
