/* `Window`: the geometry of a convolution or a pooling, with the primitives that slide it as its methods. */
#include "stdlib/tensor/bindings.h"

typedef struct WindowObject {
    Object header;
    Window window;
} WindowObject;

/* Bounds each number, so that no position that they give can overflow. */
#define WINDOW_LIMIT ((int64_t)1 << 31)

NATIVE(window_init) {
    Window window = {.groups = args[6].integer};
    int64_t *const fields[] = {window.size,    window.stride, window.dilation,
                               window.padding, window.image,  window.feature_map};
    static const char *const names[] = {"kernel size", "stride", "dilation", "padding", "input size", "output size"};
    static const int64_t least[] = {1, 1, 1, -WINDOW_LIMIT, 0, 0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        Shape given;
        if (!value_to_shape(vm, args[i], &given))
            return VALUE_EMPTY;
        if (given.rank < 1 || given.rank > MAX_WINDOW_RANK || (i > 0 && given.rank != window.rank))
            return vm_raise(vm, ValueError, "the %s %s has the wrong length", names[i], shape_text(&given).text);
        window.rank = given.rank;
        for (int axis = 0; axis < given.rank; axis++) {
            if (given.sizes[axis] < least[i] || given.sizes[axis] >= WINDOW_LIMIT)
                return vm_raise(vm, ValueError, "the %s %s is out of range", names[i], shape_text(&given).text);
            fields[i][axis] = given.sizes[axis];
        }
    }
    if (window.groups < 1)
        return vm_raise(vm, ValueError, "the number of groups must be positive");
    ((WindowObject *)self.object)->window = window;
    return VALUE_NONE;
}

NATIVE(window_apply) {
    Primitive primitive = (Primitive)vm->variant;
    const Window window = ((WindowObject *)self.object)->window;
    if (window.rank == 0)
        return vm_raise(vm, ValueError, "the window has not been initialised");
    Scope scope = scope_enter(vm, flavour_of(args, count));
    Tensor *inputs[3];
    int given = count == 3 && value_is_none(args[2]) ? 2 : (int)count;
    for (int i = 0; i < given; i++)
        if (!(inputs[i] = scope_operand(&scope, args[i])))
            return scope_result(&scope, NULL);
    return scope_result(&scope, tensor_window(scope.runtime, primitive, &window, given, inputs));
}

static const NativeSpec methods[] = {
    {"__init__", window_init, "size, stride, dilation, padding, image, feature_map, groups: int = 1"},
    {"convolve", window_apply, "image, weight, bias = None", NATIVE_PLAIN, PRIMITIVE_CONVOLVE},
    {"convolve_transposed", window_apply, "feature_map, weight", NATIVE_PLAIN, PRIMITIVE_CONVOLVE_TRANSPOSED},
    {"convolve_weight", window_apply, "image, feature_map", NATIVE_PLAIN, PRIMITIVE_CONVOLVE_WEIGHT},
    {"pick", window_apply, "image, source", NATIVE_PLAIN, PRIMITIVE_WINDOW_PICK},
    {"place", window_apply, "image, feature_map", NATIVE_PLAIN, PRIMITIVE_WINDOW_PLACE},
    {"sum", window_apply, "image", NATIVE_PLAIN, PRIMITIVE_WINDOW_SUM},
    {"spread", window_apply, "feature_map", NATIVE_PLAIN, PRIMITIVE_WINDOW_SPREAD},
    {0},
};

const TypeSpec window_type = {
    .name = "_tensor.Window", .size = sizeof(WindowObject), .flags = TYPE_FINAL, .methods = methods};
