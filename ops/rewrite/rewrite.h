/* Rewrites: what a script writes out plainly is recorded as one fused primitive.
 *
 * Take `softmax(q @ k) @ v`. The first matmul and the softmax are dispatched as ever, and their origins are noted.
 * When the last matmul arrives, and before any tape sees it, its pattern follows those notes back to q and k, and
 * records attention(q, k, v) in its place. The first two stay in the recording. Unless the script uses them too,
 * nothing refers to them by the time that the graph runs, and so they never do. A rewrite therefore needs no guard. */
#pragma once

#include "ops/rewrite/origins.h"

typedef struct Rewrite {
    const char *pattern; /* For --dump-graph. */

    /* Whether the call may be one of the pattern's earlier ones. `continues` says that an input has an origin. */
    bool (*is_part)(const Call *call, bool continues);

    /* Is given each call of the pattern's last primitive. If that ends the pattern, gives true, and stores a
     * temporary with the call's value, or NULL on failure. It starts no operation until it is sure. */
    Primitive last;
    bool (*replace)(Runtime *runtime, const Call *call, Tensor **result);
} Rewrite;

extern const Rewrite attention_rewrite, cross_entropy_rewrite, widened_logits_rewrite, matmul_gelu_rewrite;

/* Stands in for dispatch_checked. */
Tensor *rewrite_or_dispatch(Runtime *runtime, Call *call);
