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

Tensor *batch_along_axis(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = batching_input(runtime, batching, i, 0);
    AxisAttributes shifted = {0};
    if (call->attributes) {
        shifted = *(const AxisAttributes *)call->attributes;
        shifted.axis++;
    }
    return KEEP(apply(runtime, call->primitive, call->input_count, inputs, &shifted, call->attributes_size));
}

Tensor *batch_by_broadcasting(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++)
        inputs[i] =
            batching_has(batching, i) ? batching_input(runtime, batching, i, call->shape.rank) : batching->inputs[i];
    return KEEP(apply(runtime, call->primitive, call->input_count, inputs, call->attributes, call->attributes_size));
}

Tensor *batch_one_by_one(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    Shape shape = call->shape;
    if (!shape_insert_axis(&shape, 0, batching->size, &runtime->error))
        return NULL;
    Tensor *result = tensor_full(runtime, call->dtype, &shape, scalar_integer(0));
    Layout region = {.shape = call->shape};
    layout_make_dense(&region);
    for (int64_t example = 0; result && example < batching->size; example++) {
        size_t mark = temporaries_mark(runtime);
        Tensor *inputs[NAMED_INPUTS];
        for (int i = 0; i < call->input_count; i++) {
            inputs[i] = batching->inputs[i];
            if (batching_has(batching, i))
                inputs[i] = RESHAPE(KEEP(tensor_narrow(runtime, inputs[i], 0, example, 1)), &call->inputs[i]->shape);
        }
        Tensor *one =
            KEEP(apply(runtime, call->primitive, call->input_count, inputs, call->attributes, call->attributes_size));
        Tensor *filled = tensor_overwrite(runtime, result, &region, one, COMBINE_SET, true);
        region.offset += shape_count(&call->shape);
        tensor_release(runtime, result);
        result = filled;
        temporaries_release(runtime, mark);
    }
    return KEEP(result);
}
