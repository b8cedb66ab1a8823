#include "ops/tensor/state.h"

Tensor *temporary(Runtime *runtime, Tensor *owned) {
    if (!owned || array_push(runtime->allocator, &runtime->temporaries, owned))
        return owned;
    tensor_release(runtime, owned);
    error_out_of_memory(&runtime->error);
    return NULL;
}
