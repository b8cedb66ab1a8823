/* Reverse-mode differentiation.
 *
 *     Tape *tape = tape_begin(runtime);
 *     Tensor *x = tape_watch(runtime, tape, argument);
 *     Tensor *y = ...any operations on x...;
 *     tape_end(runtime, tape);
 *     tape_backward(runtime, tape, &(Pullback){1, &y, &seed, 1, &x, &gradient, .last = true});
 *     tape_free(runtime, tape);
 *
 * Tapes and vmaps nest, and must end in the reverse of the order in which they began. */
#pragma once

#include "ops/tensor/state.h"

typedef struct Tape Tape;

Tape *tape_begin(Runtime *runtime);

/* The same value, followed by the tape, which must be the innermost level. Each call makes a separate input. */
Tensor *tape_watch(Runtime *runtime, Tape *tape, Tensor *tensor);

void tape_end(Runtime *runtime, Tape *tape);

typedef struct Pullback {
    size_t output_count;
    Tensor *const *outputs;
    Tensor *const *seeds; /* One for each output, cast and broadcast to it. NULL, or a NULL item, means ones. */
    size_t input_count;
    Tensor *const *inputs; /* From tape_watch. */
    Tensor **gradients;    /* Filled, on success, with one owned tensor for each input: zeros if it was not used. */
    bool last;             /* The tape will not be run again, so it lets go of each value as soon as it can. */
} Pullback;

/* Runs an ended tape backwards. The levels that are open now see what it does. */
bool tape_backward(Runtime *runtime, Tape *tape, const Pullback *pullback);

/* Ends the tape too, if it is still open. */
void tape_free(Runtime *runtime, Tape *tape);

/* Stops the tapes that are open now from recording, or undoes one such stop. */
void tapes_pause(Runtime *runtime, bool paused);

/* Between these two, the tapes that are open save only what comes from outside, and their backward passes repeat the
 * calls that make the rest. They nest, and the outermost decides. */
bool tapes_begin_recomputing(Runtime *runtime);
void tapes_end_recomputing(Runtime *runtime);

/* Whether any open tape follows the tensor, or the history is recording it. */
bool tensor_is_watched(const Runtime *runtime, const Tensor *tensor);

/* A gradient rule from the layer above: a Cell's `bprop`, a hook, a host's operation. */
typedef struct Foreign {
    /* Is given a gradient for each output, zeros where there was none, and the inputs and outputs themselves. Stores
     * owned gradients for the inputs, leaving NULL where there is none. On failure it fills the runtime's error, with
     * ERROR_PENDING if the layer above holds the exception; what it has stored is released for it. */
    bool (*call)(void *payload, Tensor *const inputs[], Tensor *const outputs[], Tensor *const output_gradients[],
                 Tensor *input_gradients[]);
    /* Each tape that keeps the rule retains the payload once. */
    void (*retain)(void *payload);
    void (*release)(void *payload);
    void *payload;
} Foreign;

/* Makes `rule` the only way from `outputs` back to `inputs`, by replacing each owned tensor in `outputs`. */
bool tape_attach(Runtime *runtime, const Foreign *rule, size_t input_count, Tensor *const inputs[], size_t output_count,
                 Tensor *outputs[]);

/* Passes the tensor's whole gradient, from its earlier uses too, through `rule`, which is given that as its one input,
 * output and gradient. Hooks run in the order in which they were added. */
bool tape_add_hook(Runtime *runtime, const Foreign *rule, const Tensor *tensor);

/* Shows each retained payload to a cycle collector. */
void tape_traverse(const Tape *tape, void (*visit)(void *payload, void *context), void *context);
