/* One descriptor says all there is to know about a primitive. Dispatch, the tape, vmap and the graph read it. */
#pragma once

#include "ops/call/names.h"
#include "ops/tensor/state.h"

/* One use of a primitive. */
typedef struct Call {
    Primitive primitive;
    bool consumes; /* See overwrite.h. */
    int input_count;
    Tensor *const *inputs;
    const void *attributes;
    size_t attributes_size;

    Dtype dtype; /* Of the result. */
    Shape shape;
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
}

/* What the gradient for one input needs. Zero means that the input has none. */
typedef uint8_t Needs;
enum { SAVE_A = 1, SAVE_B = 2, SAVE_C = 4, SAVE_OUT = 8, FLOWS = 16 };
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

/* What a batching rule is given: a call in which inputs may have one more axis, in front. */
typedef struct Batching {
    const Call *call; /* As one example sees it. */
    Tensor *const *inputs;
    int64_t size;
} Batching;

typedef enum FusionClass { FUSION_NONE, FUSION_ELEMENTWISE, FUSION_REDUCTION } FusionClass;

/* Gradient and batching rules are formulas: they give a temporary (tensor/state.h), or one of their own arguments. */
typedef struct Descriptor {
    const char *name;
    FusionClass fusion;

    /* Checks the inputs, and fills in the result's dtype and shape. */
    bool (*infer)(Runtime *runtime, Call *call);

    Tensor *(*gradient)(Runtime *runtime, Backward *backward);
    Needs needs[NAMED_INPUTS];                       /* Later inputs go by the last. */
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
