#include "ops/transform/nan_watch.h"

#include "ops/primitives/shorthand.h"

bool tensor_find_nan(Runtime *runtime, Tensor *tensor, bool *found) {
    if (*found || !tensor || !(dtype_is_float(tensor->dtype) || dtype_is_complex(tensor->dtype)))
        return true;
    while (tensor->beneath)
        tensor = tensor->beneath;
    size_t mark = temporaries_mark(runtime);
    struct Level *level = runtime->level;
    Autocast autocast = autocast_pause(runtime);
    runtime->level = NULL;
    Tensor *count = REDUCE(ADD, CAST(UNARY(IS_NAN, tensor), DTYPE_INT64), all_axes(tensor->shape.rank));
    Scalar item;
    bool done = count && tensor_item(runtime, count, &item);
    runtime->level = level;
    runtime->autocast = autocast;
    temporaries_release(runtime, mark);
    *found = done && scalar_is_nonzero(item);
    return done;
}
