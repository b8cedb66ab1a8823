/* The history: a tape that is always open, for `loss.backward()`.
 *
 * A tape belongs to a gradient call, and dies with it. The history belongs to the tensors: each holds the node of the
 * call that made it, and a node holds those of its inputs. After `y = exp(w * x)`:
 *
 *     y -> exp -> multiply -> the leaf of w
 *
 * So dropping y frees all but the leaf, with no backward pass. A node is a piece of tape. The backward pass lays the
 * nodes that it can reach end to end, oldest first, and runs that tape as it would any other.
 *
 * The history is the outermost level, so tapes and vmaps nest in it. */
#pragma once

#include "ops/transform/tape.h"

typedef struct HistoryNode HistoryNode;

/* A tensor's place in the history: one of a node's results. With no node, it has none. */
typedef struct Mark {
    HistoryNode *node;
    uint32_t result;
} Mark;

/* Opens the history, if it is not open, and says whether it records from now on. */
bool history_set_recording(Runtime *runtime, bool records);
bool history_is_recording(const Runtime *runtime);

/* Borrowed. It is found beneath any other levels. */
static inline Mark tensor_mark(const Tensor *tensor) {
    while (tensor->beneath)
        tensor = tensor->beneath;
    return (Mark){tensor->node, tensor->index};
}

Mark mark_retain(Mark mark);
void mark_release(Runtime *runtime, Mark mark);

/* Whether a tape or a vmap is open, and whether one may follow this tensor. */
bool runtime_is_transforming(const Runtime *runtime);
bool tensor_is_transformed(const Runtime *runtime, const Tensor *tensor);

/* Consumes `owned`, and gives its value with that mark in place of its own. A transformed tensor stays as it is. */
Tensor *tensor_with_mark(Runtime *runtime, Tensor *owned, Mark mark);

/* For the result of an operation that may have handed back its input, which it consumes: one with a history of its
 * own, or with none if nothing is being recorded. */
Tensor *tensor_as_result(Runtime *runtime, Tensor *owned);

/* A leaf for tensors like `model`, owned; its node is NULL on failure. The history must be open. */
Mark history_new_leaf(Runtime *runtime, const Tensor *model);

/* Says who gets the leaf's gradients. With NULL, they are not computed. */
void leaf_set_owner(HistoryNode *leaf, void *owner);

typedef struct HistoryPullback {
    size_t output_count, input_count;
    Tensor *const *outputs, *const *seeds; /* A seed has the shape of its output. NULL stands for ones. */
    Tensor *const *inputs;                 /* With none, the gradients of all the leaves are wanted. */
    bool retains;                          /* The nodes keep what they saved, for another pass. */
    bool records;                          /* The pass is itself recorded. */
    /* Is given each leaf's owner and gradient; or else each input's gradient in turn, which is NULL if it has none. */
    bool (*deliver)(void *receiver, void *owner, Tensor *gradient);
    void *receiver;
} HistoryPullback;

bool history_backward(Runtime *runtime, const HistoryPullback *pullback);
