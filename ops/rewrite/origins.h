/* What a rewrite knows of the past: for the latest tensors that may be part of a pattern, the call that made each, on
 * its inputs as the script saw them. An origin keeps those inputs alive, so all are dropped before a graph runs. */
#pragma once

#include "ops/call/descriptor.h"

typedef struct Origin {
    const Tensor *result; /* Not kept alive. */
    uint64_t level;       /* The number of the innermost level at the time, or 0. */
    Primitive primitive;
    int input_count;
    Tensor *inputs[NAMED_INPUTS];
    _Alignas(8) char attributes[24]; /* Their start, which has all that a pattern asks about. */
} Origin;

/* Notes that `call`, of at most NAMED_INPUTS, has made `result`. A note that cannot be stored is left out. */
void origin_note(Runtime *runtime, const Call *call, Tensor *result);

/* NULL if it is not known, or if other transforms were open then. It lasts until the next operation. */
const Origin *origin_of(const Runtime *runtime, const Tensor *tensor);

/* The same, but NULL unless it is a call of `primitive`. */
static inline const Origin *origin_if(const Runtime *runtime, const Tensor *tensor, Primitive primitive) {
    const Origin *origin = origin_of(runtime, tensor);
    return origin && origin->primitive == primitive ? origin : NULL;
}

/* Says that a rewrite has gone round these tensors, the latest first. A tape may have saved them, or their inputs,
 * which would make the graph compute them. So if the script has dropped them by then, the tapes drop them too. */
void origins_bypass(Runtime *runtime, int count, Tensor *const tensors[]);

void origins_settle(Runtime *runtime);
void origins_free(Runtime *runtime);

/* Whether the tensor is one real number, however broadcast, that is at hand and that no transform follows. */
bool tensor_is_number(const Tensor *tensor, double *number);
