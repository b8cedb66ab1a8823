/* Convolution and pooling. Each of these is linear in its last inputs, and its adjoints are among the others. */
#include "ops/call/kernel.h"
#include "ops/dispatch/channels_last.h"
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

#include <string.h>

/* What an input or a result is, which gives its shape. */
typedef enum Role { NO_ROLE, IMAGE, FEATURE_MAP, WEIGHT, BIAS } Role;

static const struct Roles {
    uint8_t inputs[NAMED_INPUTS], result;
} roles_by_primitive[] = {
    {{IMAGE, WEIGHT, BIAS}, FEATURE_MAP}, /* CONVOLVE */
    {{FEATURE_MAP, WEIGHT}, IMAGE},       /* CONVOLVE_TRANSPOSED */
    {{IMAGE, FEATURE_MAP}, WEIGHT},       /* CONVOLVE_WEIGHT */
    {{IMAGE, IMAGE}, FEATURE_MAP},        /* WINDOW_PICK */
    {{IMAGE, FEATURE_MAP}, IMAGE},        /* WINDOW_PLACE */
    {{IMAGE}, FEATURE_MAP},               /* WINDOW_SUM */
    {{FEATURE_MAP}, IMAGE},               /* WINDOW_SPREAD */
};
_Static_assert(COUNT_OF(roles_by_primitive) == PRIMITIVE_WINDOW_SPREAD - PRIMITIVE_CONVOLVE + 1, "one row for each");

static const struct Roles *roles_of(Primitive primitive) {
    return &roles_by_primitive[primitive - PRIMITIVE_CONVOLVE];
}

static bool convolves(Primitive primitive) {
    return primitive <= PRIMITIVE_CONVOLVE_WEIGHT;
}

static bool picks(Primitive primitive) {
    return primitive == PRIMITIVE_WINDOW_PICK || primitive == PRIMITIVE_WINDOW_PLACE;
}

typedef struct Extents {
    int64_t batch, image_channels, feature_channels;
} Extents;

static Shape shape_for(Role role, const Window *window, Extents extents) {
    if (role == BIAS)
        return (Shape){1, {extents.feature_channels}};
    Shape shape = {window->rank + 2,
                   {extents.batch, role == IMAGE ? extents.image_channels : extents.feature_channels}};
    if (role == WEIGHT) {
        shape.sizes[0] = extents.feature_channels;
        shape.sizes[1] = extents.image_channels / window->groups;
    }
    for (int i = 0; i < window->rank; i++)
        shape.sizes[i + 2] = (role == IMAGE         ? window->image
                              : role == FEATURE_MAP ? window->feature_map
                                                    : window->size)[i];
    return shape;
}

static bool check_window(Runtime *runtime, const Window *window, const char *name) {
    /* Far beyond any use, and low enough that no position overflows. */
    const int64_t limit = (int64_t)1 << 30;
    bool valid = window->rank >= 1 && window->rank <= MAX_WINDOW_RANK && window->groups >= 1 && window->groups < limit;
    for (int i = 0; valid && i < window->rank; i++) {
        const int64_t positive[] = {window->size[i], window->stride[i], window->dilation[i], window->image[i] + 1,
                                    window->feature_map[i] + 1};
        for (size_t j = 0; j < COUNT_OF(positive); j++)
            valid &= positive[j] >= 1 && positive[j] < limit;
        valid &= window->padding[i] > -limit && window->padding[i] < limit;
    }
    return valid ||
           error_set(&runtime->error, ERROR_VALUE,
                     "%s: the window's size, stride, dilation and groups must be positive, and it must fit the input",
                     name);
}

static Extents find_extents(const Call *call, const Window *window) {
    const int64_t *first = call->inputs[0]->shape.sizes, *second = call->inputs[call->input_count > 1]->shape.sizes;
    Extents extents = {first[0], first[1], first[1]};
    if (call->primitive == PRIMITIVE_CONVOLVE)
        extents.feature_channels = second[0];
    else if (call->primitive == PRIMITIVE_CONVOLVE_WEIGHT)
        extents.feature_channels = second[1];
    else if (call->primitive == PRIMITIVE_CONVOLVE_TRANSPOSED &&
             __builtin_mul_overflow(second[1], window->groups, &extents.image_channels))
        extents.image_channels = -1;
    return extents;
}

static bool infer_window(Runtime *runtime, Call *call) {
    static const char role_names[][8] = {"", "input", "input", "weight", "bias"};
    const Window *window = call->attributes;
    const struct Roles *roles = roles_of(call->primitive);
    const char *name = primitive_name(call->primitive);
    Error *error = &runtime->error;
    if (!check_window(runtime, window, name))
        return false;
    for (int i = 0; i < call->input_count; i++)
        if (roles->inputs[i] != BIAS && call->inputs[i]->shape.rank != window->rank + 2)
            return error_set(error, ERROR_VALUE, "%s: the %s must have %d axes, but has shape %s", name,
                             role_names[roles->inputs[i]], window->rank + 2, shape_text(&call->inputs[i]->shape).text);
    Extents extents = find_extents(call, window);
    if (extents.image_channels % window->groups || extents.feature_channels % window->groups)
        return error_set(error, ERROR_VALUE, "%s: %lld input and %lld output channels do not divide into %lld groups",
                         name, (long long)extents.image_channels, (long long)extents.feature_channels,
                         (long long)window->groups);
    for (int i = 0; i < call->input_count; i++) {
        Shape expected = shape_for(roles->inputs[i], window, extents);
        if (!shape_equal(&call->inputs[i]->shape, &expected))
            return error_set(error, ERROR_VALUE, "%s: an input of shape %s needs a %s of shape %s, not %s", name,
                             shape_text(&call->inputs[0]->shape).text, role_names[roles->inputs[i]],
                             shape_text(&expected).text, shape_text(&call->inputs[i]->shape).text);
    }
    call->dtype = call->inputs[call->input_count - 1]->dtype;
    call->shape = shape_for(roles->result, window, extents);
    if (picks(call->primitive) ? dtype_is_complex(call->inputs[0]->dtype) : !dtype_is_float(call->dtype))
        return error_set(error, ERROR_TYPE, "%s: %s tensors are not supported", name,
                         dtype_name(call->inputs[0]->dtype));
    return shape_check(&call->shape, error);
}

static bool has_channels(Role role) {
    return role == IMAGE || role == FEATURE_MAP;
}

static bool should_have_channels_last(const Runtime *runtime, const Call *call) {
    Device *device = runtime->device;
    Window window = *(const Window *)call->attributes;
    bool is_possible = device->prefers_channels_last && dtype_is_float(call->dtype) && shape_count(&call->shape) > 0;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        is_possible &= tensor_count(input) > 0 && input->dtype == call->dtype;
        if (has_channels(roles_of(call->primitive)->inputs[i]))
            window.channels_last |= layout_has_channels_last(&input->layout);
    }
    if (call->primitive == PRIMITIVE_WINDOW_PICK) {
        const Tensor *image = call->inputs[0], *source = call->inputs[1];
        is_possible &= image->data == source->data && image->offset == source->offset &&
                       memcmp(image->strides, source->strides, (size_t)image->shape.rank * sizeof(int64_t)) == 0;
    }
    Extents extents = find_extents(call, &window);
    return is_possible && device->prefers_channels_last(device, call->primitive, &window, call->dtype,
                                                        extents.image_channels, extents.feature_channels);
}

/* A temporary that is dense as (batch, ..., channels). */
static Tensor *with_channels_last(Runtime *runtime, Tensor *x) {
    Tensor *moved = KEEP(tensor_move_axis(runtime, x, 1, -1));
    if (moved && layout_is_dense(&moved->layout))
        return x;
    return KEEP(tensor_move_axis(runtime, UNARY(COPY, moved), -1, 1));
}

static Tensor *perform_window(Runtime *runtime, const Call *given) {
    Call call = *given;
    if (!should_have_channels_last(runtime, given))
        return execute_on_dense_inputs(runtime, &call);

    size_t mark = temporaries_mark(runtime);
    const struct Roles *roles = roles_of(call.primitive);
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call.input_count; i++) {
        if (i == 1 && call.primitive == PRIMITIVE_WINDOW_PICK)
            inputs[i] = inputs[0];
        else if (has_channels(roles->inputs[i]))
            inputs[i] = with_channels_last(runtime, given->inputs[i]);
        else
            inputs[i] = KEEP(tensor_dense(runtime, given->inputs[i]));
        if (!inputs[i])
            return give(runtime, mark, NULL);
    }
    Window window = *(const Window *)given->attributes;
    window.channels_last = true;
    call.inputs = inputs;
    call.attributes = &window;
    Tensor *result = has_channels(roles->result) ? execute_into_channels_last(runtime, &call) : execute(runtime, &call);
    temporaries_release(runtime, mark);
    return result;
}

/* A channels-last output arrives as it lies, and is given the order of axes that the device expects. */
static bool run_window(Runtime *runtime, Device *device, const Task *given) {
    if (!((const Window *)given->attributes)->channels_last || !has_channels(roles_of(given->primitive)->result))
        return kernel_hand_over(runtime, device, given);
    Task task = *given;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    for (int axis = 0, rank = task.output.rank; axis < rank; axis++) {
        int place = axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
        sizes[axis] = given->output.sizes[place];
        strides[axis] = given->output.strides[place];
    }
    task.output.sizes = sizes;
    task.output.strides = strides;
    return kernel_hand_over(runtime, device, &task);
}

#define WINDOW(name, ...)                                                                                              \
    KEEP(tensor_window(runtime, PRIMITIVE_##name, backward->attributes, COUNT_OF(((Tensor *[]){__VA_ARGS__})),         \
                       (Tensor *[]){__VA_ARGS__}))

static Tensor *window_gradient(Runtime *runtime, Backward *backward) {
    Tensor *g = backward->gradient, *a = backward->a, *b = backward->b;
    bool first = backward->input == 0;
    switch (backward->primitive) {
    case PRIMITIVE_CONVOLVE:
        if (backward->input == 2)
            return KEEP(tensor_reduce(runtime, g, COMBINE_ADD, ~(AxisSet)2, false));
        return first ? WINDOW(CONVOLVE_TRANSPOSED, g, b) : WINDOW(CONVOLVE_WEIGHT, a, g);
    case PRIMITIVE_CONVOLVE_TRANSPOSED: return first ? WINDOW(CONVOLVE, g, b) : WINDOW(CONVOLVE_WEIGHT, g, a);
    case PRIMITIVE_CONVOLVE_WEIGHT: return first ? WINDOW(CONVOLVE_TRANSPOSED, b, g) : WINDOW(CONVOLVE, a, g);
    case PRIMITIVE_WINDOW_PICK: return WINDOW(WINDOW_PLACE, a, g);
    case PRIMITIVE_WINDOW_PLACE: return WINDOW(WINDOW_PICK, a, g);
    case PRIMITIVE_WINDOW_SUM: return WINDOW(WINDOW_SPREAD, g);
    default: return WINDOW(WINDOW_SUM, g);
    }
}

/* While the weight is shared, the examples are only a larger batch of images. */
static Tensor *batch_window(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    const struct Roles *roles = roles_of(call->primitive);
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++) {
        if (roles->result == WEIGHT || (roles->inputs[i] >= WEIGHT && batching_has(batching, i)))
            return batch_one_by_one(runtime, batching);
        Shape folded = call->inputs[i]->shape;
        folded.sizes[0] *= batching->size;
        inputs[i] = roles->inputs[i] >= WEIGHT ? batching->inputs[i]
                                               : RESHAPE(batching_input(runtime, batching, i, 0), &folded);
    }
    Shape shape = call->shape;
    if (!shape_insert_axis(&shape, 0, batching->size, &runtime->error))
        return NULL;
    return RESHAPE(KEEP(tensor_window(runtime, call->primitive, call->attributes, call->input_count, inputs)), &shape);
}

#define WINDOW_DESCRIPTOR(spelling, ...)                                                                               \
    {                                                                                                                  \
        .name = (spelling), .infer = infer_window, .gradient = window_gradient, .needs = {__VA_ARGS__},                \
        .batch = batch_window, .perform = perform_window, .run = run_window                                            \
    }

const Descriptor convolve_descriptor = WINDOW_DESCRIPTOR("convolution", FLOWS | SAVE_B, FLOWS | SAVE_A, FLOWS);
const Descriptor convolve_transposed_descriptor =
    WINDOW_DESCRIPTOR("transposed convolution", FLOWS | SAVE_B, FLOWS | SAVE_A);
const Descriptor convolve_weight_descriptor =
    WINDOW_DESCRIPTOR("convolution weight gradient", FLOWS | SAVE_B, FLOWS | SAVE_A);
const Descriptor window_pick_descriptor = WINDOW_DESCRIPTOR("max pool", 0, FLOWS | SAVE_A);
const Descriptor window_place_descriptor = WINDOW_DESCRIPTOR("max pool gradient", 0, FLOWS | SAVE_A);
const Descriptor window_sum_descriptor = WINDOW_DESCRIPTOR("average pool", FLOWS);
const Descriptor window_spread_descriptor = WINDOW_DESCRIPTOR("average pool gradient", FLOWS);

Tensor *tensor_window(Runtime *runtime, Primitive primitive, const Window *window, int count, Tensor *const inputs[]) {
    const struct Roles *roles = roles_of(primitive);
    if (count < 1 || count > NAMED_INPUTS || !roles->inputs[count - 1] || (count == 1 && roles->inputs[1]))
        return REFUSE(TYPE, "%s: cannot take %d inputs", primitive_name(primitive), count);
    Dtype dtype = DTYPE_BOOL;
    for (int i = 0; i < count; i++) {
        if (!inputs[i])
            return NULL;
        dtype = dtype_promote(dtype, inputs[i]->dtype);
    }
    size_t mark = temporaries_mark(runtime);
    Tensor *cast[NAMED_INPUTS];
    for (int i = 0; i < count; i++) {
        bool places = primitive == PRIMITIVE_WINDOW_PICK && inputs[1]->dtype == DTYPE_INT64;
        cast[i] = places || inputs[i]->dtype == dtype ? inputs[i] : CAST(inputs[i], dtype);
    }
    Window own = *window;
    if (!convolves(primitive))
        own.groups = 1;
    return give(runtime, mark, KEEP(apply(runtime, primitive, count, cast, &own, sizeof own)));
}
