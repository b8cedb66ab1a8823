/* A tensor is an immutable, reference-counted value: a dtype and a strided layout over shared Data.
 * What scripts can write to is a Variable (variable.h), which holds one tensor after another.
 *
 * All through ops/, arguments are borrowed and results are owned. A function that fails fills the runtime's error and
 * gives NULL or false. One that gives a tensor also gives NULL when handed NULL, so calls nest with one check. */
#pragma once

#include "lang/base/allocator.h"
#include "ops/layout/layout.h"
#include "ops/layout/scalar.h"

typedef struct Runtime Runtime;
typedef struct Data Data;

typedef struct Tensor {
    size_t references;
    Data *data;

    /* What follows this tensor: a gradient call or a vmap (dispatch/level.h). */
    uint64_t level;           /* Its number, or 0. */
    struct Tensor *beneath;   /* The same value as the levels further out see it; NULL if none of them follows it. */
    struct HistoryNode *node; /* Retained, if that level is the history (transform/history.h). */
    uint32_t index;           /* Its place on that level's tape, or among the node's results. */
    bool batched;             /* It stands for many values. In a vmap, `beneath` has them along its first axis. */

    uint8_t origin; /* One more than where the call that made it may still be noted (rewrite/origins.h), or 0. */
    bool is_tagged; /* For a front end's own use. A result is tagged if any of its inputs is. */
    Dtype dtype;
    union {
        Layout layout;
        struct {
            int64_t offset;
            Shape shape;
            int64_t strides[MAX_RANK];
        };
    };
} Tensor;

static inline Tensor *tensor_retain(Tensor *tensor) {
    if (tensor)
        tensor->references++;
    return tensor;
}

void tensor_destroy(Runtime *runtime, Tensor *tensor);

static inline void tensor_release(Runtime *runtime, Tensor *tensor) {
    if (tensor && --tensor->references == 0)
        tensor_destroy(runtime, tensor);
}

static inline int64_t tensor_count(const Tensor *tensor) {
    return shape_count(&tensor->shape);
}

/* A dense tensor in host memory, whose `*elements` the caller fills before any other use. */
Tensor *tensor_new(Runtime *runtime, Dtype dtype, const Shape *shape, void **elements);

/* Of rank 0. This is how a Python number becomes an operand. */
Tensor *tensor_scalar(Runtime *runtime, Dtype dtype, Scalar value);

/* One element with strides of zero, so it costs nothing until it is written to. */
Tensor *tensor_full(Runtime *runtime, Dtype dtype, const Shape *shape, Scalar value);

/* Gives back `fresh`, which may be NULL: a result that was made from `input` by no primitive, and so lacks its tag. */
static inline Tensor *tensor_inherit_tag(Tensor *fresh, const Tensor *input) {
    if (fresh)
        fresh->is_tagged = input->is_tagged;
    return fresh;
}

/* A dense tensor over host memory that belongs to someone else. `release`, if not NULL, is called when the memory is no
 * longer needed; it is not called if this fails. Writes go to that memory only from a Variable that
 * holds the one reference, and is then pinned (variable_elements). */
Tensor *tensor_over_memory(Runtime *runtime, Dtype dtype, const Shape *shape, void *elements,
                           void (*release)(void *owner), void *owner);

/* The same over memory that nobody writes to, such as a mapped file. A write to the tensor copies it first. */
Tensor *tensor_over_constants(Runtime *runtime, Dtype dtype, const Shape *shape, const void *elements,
                              void (*release)(void *owner), void *owner);

/* Reading runs what was recorded, and waits for the device. It fails for a tensor that stands for many values. */

/* The host address of the first element; the others lie by `tensor->strides`. It lasts until the next operation. */
const void *tensor_read(Runtime *runtime, Tensor *tensor);

/* The value of a tensor that has exactly one element. */
bool tensor_item(Runtime *runtime, Tensor *tensor, Scalar *item);

/* Whether it stands for what an exported model will compute (transform/capture.h), and the error for reading one. */
static inline bool tensor_is_unknown(const Tensor *tensor) {
    return tensor->batched && tensor->beneath->shape.rank == tensor->shape.rank;
}
void refuse_unknown(Runtime *runtime);
