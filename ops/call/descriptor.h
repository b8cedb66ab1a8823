/* One descriptor says all there is to know about a primitive. Dispatch, the tape, vmap and the graph read it. */
#pragma once

#include "ops/call/names.h"
#include "ops/tensor/state.h"

/* A result after the first. The shape rule gives its type; whoever gives the first result stores this one, owned. */
typedef struct FurtherResult {
    Dtype dtype;
    Shape shape;
    Tensor *tensor;
} FurtherResult;

/* One use of a primitive. */
typedef struct Call {
    Primitive primitive;
    bool consumes; /* See overwrite.h. */
    int input_count;
    Tensor *const *inputs;
    const void *attributes;
    size_t attributes_size;

    Dtype dtype; /* Of the first result. */
    Shape shape;
    int further_count;
    FurtherResult *further; /* Room for them, which apply_several gives. */
} Call;

/* Leaves the result's dtype and shape to the shape rule. */
static inline void call_init(Call *call, Primitive primitive, int input_count, Tensor *const inputs[],
                             const void *attributes, size_t attributes_size) {
    call->primitive = primitive;
    call->consumes = false;
    call->input_count = input_count;
    call->inputs = inputs;
    call->attributes = attributes;
    call->attributes_size = attributes_size;
    call->further_count = 0;
}

/* For a step that fails after the results were made: releases those after the first. Gives NULL. */
static inline Tensor *call_drop_further(Runtime *runtime, const Call *call) {
    for (int i = 0; i < call->further_count; i++) {
        tensor_release(runtime, call->further[i].tensor);
        call->further[i].tensor = NULL;
    }
    return NULL;
}

/* What the gradient for one input needs. Zero means that the input has none. For a joint rule, SAVE_C stands for every
 * input after the second, SAVE_OUT for every result, and SAVE_FURTHER for those after the first. */
typedef uint8_t Needs;
enum { SAVE_A = 1, SAVE_B = 2, SAVE_C = 4, SAVE_OUT = 8, FLOWS = 16, SAVE_FURTHER = 32 };
enum { NAMED_INPUTS = 3 };

/* What a gradient rule is given. Only the values that it said it needs are there. */
typedef struct Backward {
    Primitive primitive;
    const void *attributes;
    Tensor *a, *b, *c, *out;
    Tensor *gradient; /* Of the result. */

    int input;   /* Whose gradient is wanted. */
    Shape shape; /* Of that input. The rule may give a broadcast of it, in any dtype. */

    /* That input's gradient so far, or NULL. A rule that adds to it, and may consume it, sets `accumulated`. */
    Tensor *sum;
    bool accumulated;
} Backward;

/* What a joint rule is given: one that finds the gradients of all the inputs at once, as a primitive with several
 * results must. For complex numbers it does its own conjugating. */
typedef struct JointBackward {
    Primitive primitive;
    const void *attributes;
    Tensor *inputs[MAX_INPUTS], *results[MAX_RESULTS]; /* Those that it said it needs. */
    Tensor *result_gradients[MAX_RESULTS];             /* NULL for a result that nothing depends on, but never all. */

    bool is_wanted[MAX_INPUTS];
    Shape shapes[MAX_INPUTS];      /* Of the inputs whose gradient is wanted. */
    Tensor *gradients[MAX_INPUTS]; /* For the rule to fill in, as Backward allows. NULL stands for zeros. */
} JointBackward;

/* What a batching rule is given: a call in which inputs may have one more axis, in front. */
typedef struct Batching {
    const Call *call; /* As one example sees it. */
    Tensor *const *inputs;
    int64_t size;
    Tensor **further; /* Where the rule puts the results after the first. */
} Batching;

typedef enum FusionClass { FUSION_NONE, FUSION_ELEMENTWISE, FUSION_REDUCTION } FusionClass;

/* Gradient and batching rules are formulas: they give a temporary (tensor/state.h), or one of their own arguments. */
typedef struct Descriptor {
    const char *name;
    FusionClass fusion;

    /* Checks the inputs, and fills in each result's dtype and shape. */
    bool (*infer)(Runtime *runtime, Call *call);

    Tensor *(*gradient)(Runtime *runtime, Backward *backward);
    bool (*joint_gradient)(Runtime *runtime, JointBackward *backward); /* In place of `gradient`. */
    Needs needs[NAMED_INPUTS];                                         /* Later inputs go by the last. */
    Needs (*needs_for)(const Call *call, int input); /* In place of `needs`, when attributes matter. */
    bool fused_gradient;                             /* The rule is a chain worth fusing in PyNative mode too. */

    /* Gives the result with the batch in front. With no rule, the examples are run one by one. */
    Tensor *(*batch)(Runtime *runtime, const Batching *batching);

    /* `perform` stands in for `execute` (dispatch/dispatch.h), and `run` for the device. */
    Tensor *(*perform)(Runtime *runtime, const Call *call);
    bool (*run)(Runtime *runtime, Device *device, const Task *task);

    bool takes_strides; /* Otherwise inputs are made dense for it. */
    bool overwrites;    /* The output starts as a copy of the first input, or as that input if it is dead. */
    bool fallible;      /* It can fail on values. */
    bool draws;         /* It gives random numbers, so that the examples of a vmap differ. */
} Descriptor;

#define X(name, variable, ...) extern const Descriptor variable##_descriptor;
OTHER_PRIMITIVES(X)
#undef X

extern const Descriptor elementwise_descriptors[ELEMENTWISE_COUNT];
extern const Descriptor *const other_descriptors[PRIMITIVE_COUNT - ELEMENTWISE_COUNT];

static inline bool primitive_is_elementwise(Primitive primitive) {
    return (int)primitive < ELEMENTWISE_COUNT;
}

static inline const Descriptor *descriptor_of(Primitive primitive) {
    return primitive_is_elementwise(primitive) ? &elementwise_descriptors[primitive]
                                               : other_descriptors[primitive - ELEMENTWISE_COUNT];
}

static inline Needs call_needs(const Call *call, int input) {
    const Descriptor *descriptor = descriptor_of(call->primitive);
    if (descriptor->needs_for)
        return descriptor->needs_for(call, input);
    return descriptor->needs[input < NAMED_INPUTS ? input : NAMED_INPUTS - 1];
}
