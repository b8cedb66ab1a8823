/* Operations along axes: reductions, scans, sorting, gathering, matmul and the fused composites. */
#include "stdlib/tensor/bindings.h"

/* Enters the scope of an operation on `x` over `listed` axes. */
static Tensor *operand_with_axes(Scope *scope, VM *vm, Value x, Value listed, const char *what, AxisSet *axes) {
    *scope = scope_enter(vm, flavour_of(&x, 1));
    *axes = 0;
    Tensor *tensor = scope_operand(scope, x);
    return tensor && value_to_axes(vm, listed, tensor->shape.rank, what, axes) ? tensor : NULL;
}

/* In the place of a Combine. */
enum { MEAN = COMBINE_SET };

NATIVE(reduce) {
    static const char *const names[] = {"mean", "sum", "prod", "max", "min"};
    int how = vm->variant;
    Scope scope;
    AxisSet axes;
    Tensor *x = operand_with_axes(&scope, vm, args[0], args[1], names[how], &axes);
    if (!x)
        return scope_result(&scope, NULL);
    bool averages_host_integers = how == MEAN && scope.flavour == FLAVOUR_HOST && dtype_kind(x->dtype) < KIND_FLOAT;
    Dtype dtype = averages_host_integers ? DTYPE_FLOAT64 : x->dtype;
    if (!value_is_none(args[3]) && !value_to_dtype(vm, args[3], &dtype))
        return scope_result(&scope, NULL);
    if (how == MEAN)
        return scope_result(&scope, tensor_mean_as(scope.runtime, x, dtype, axes, args[2].integer));
    return scope_result(&scope, tensor_reduce_as(scope.runtime, x, dtype, (Combine)how, axes, args[2].integer));
}

NATIVE(arg_reduce) {
    bool minimum = vm->variant;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope,
                        tensor_arg_reduce(scope.runtime, scope_operand(&scope, args[0]), args[1].integer, minimum));
}

NATIVE(scan) {
    Combine combine;
    if (!value_to_combine(vm, args[1], &combine))
        return VALUE_EMPTY;
    if (combine == COMBINE_SET)
        return vm_raise(vm, ValueError, "scan: values must be added, multiplied or compared");
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_scan(scope.runtime, x, combine, args[2].integer, args[3].integer));
}

NATIVE(argsort) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_argsort(scope.runtime, x, args[1].integer, args[2].integer));
}

NATIVE(top_k) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]), *results[2];
    bool done = tensor_top_k(scope.runtime, x, args[1].integer, args[2].integer, args[3].integer, results);
    return scope_results(&scope, done, 2, results);
}

/* Enters the scope of an operation on two operands, which it brings to one dtype. */
static bool promote_pair(Scope *scope, VM *vm, const Value operands[2], Tensor *pair[2]) {
    Dtype dtype;
    *scope = scope_enter(vm, flavour_of(operands, 2));
    if (LIKELY(value_is_tensor(operands[0]) && value_is_tensor(operands[1]))) {
        pair[0] = scope_operand(scope, operands[0]);
        pair[1] = scope_operand(scope, operands[1]);
        if (!pair[0] || !pair[1] || LIKELY(pair[0]->dtype == pair[1]->dtype))
            return pair[0] && pair[1];
    }
    if (!operands_dtype(vm, scope->flavour, operands, 2, &dtype))
        return false;
    pair[0] = scope_operand_as(scope, operands[0], dtype);
    pair[1] = scope_operand_as(scope, operands[1], dtype);
    return pair[0] && pair[1];
}

NATIVE(search_sorted) {
    Scope scope;
    Tensor *pair[2];
    if (!promote_pair(&scope, vm, args, pair))
        return scope_result(&scope, NULL);
    return scope_result(&scope, tensor_search_sorted(scope.runtime, pair[0], pair[1], args[2].integer));
}

NATIVE(gather) {
    __auto_type operation = vm->variant ? tensor_take : tensor_gather;
    Scope scope = scope_enter(vm, flavour_of(args, 3));
    Tensor *x = scope_operand(&scope, args[0]), *index = scope_operand(&scope, args[2]);
    return scope_result(&scope, operation(scope.runtime, x, args[1].integer, index));
}

NATIVE(scatter) {
    Combine combine;
    if (!value_to_combine(vm, args[4], &combine))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 4));
    Tensor *x = scope_operand(&scope, args[0]), *index = scope_operand(&scope, args[2]);
    Tensor *updates = x ? scope_operand_as(&scope, args[3], x->dtype) : NULL;
    return scope_result(&scope, tensor_scatter(scope.runtime, x, args[1].integer, index, updates, combine));
}

NATIVE(check_index) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *index = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_check_index(scope.runtime, index, args[1].integer, (int)args[2].integer));
}

NATIVE(check_unsigned_index) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *index = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_check_index(scope.runtime, index, args[1].integer, UNSIGNED_AXIS));
}

NATIVE(check_label) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_check_label(scope.runtime, scope_operand(&scope, args[0]), args[1].integer));
}

NATIVE(nonzero) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_nonzero(scope.runtime, scope_operand(&scope, args[0])));
}

typedef Tensor *Matmul(Runtime *runtime, Tensor *a, Tensor *b, Tensor *addend);

static Value multiply(VM *vm, Matmul *matmul, const Value factors[2], Value addend) {
    Scope scope;
    Tensor *pair[2], *added = NULL;
    if (!promote_pair(&scope, vm, factors, pair) ||
        (value_is_given(addend) && !(added = scope_operand(&scope, addend))))
        return scope_result(&scope, NULL);
    return scope_result(&scope, matmul(scope.runtime, pair[0], pair[1], added));
}

Value array_matmul(VM *vm, Value left, Value right) {
    return multiply(vm, tensor_matmul, (Value[]){left, right}, VALUE_NONE);
}

NATIVE(matmul) {
    return multiply(vm, tensor_matmul, args, args[2]);
}

static Value quantized_linear(VM *vm, const Value args[3]) {
    Scope scope = scope_enter(vm, flavour_of(args, 2));
    Tensor *x = scope_operand(&scope, args[0]), *blocks = scope_operand(&scope, args[1]), *bias = NULL;
    if (value_is_given(args[2]) && !(bias = scope_operand(&scope, args[2])))
        return scope_result(&scope, NULL);
    return scope_result(&scope, tensor_quantized_linear(scope.runtime, x, blocks, bias));
}

/* The rank of quantised blocks, or 0 for anything else. A tensor that is only declared stays so. */
static int rank_as_blocks(Value value) {
    const Variable *variable = value_is_array(value) ? &((ArrayObject *)value.object)->variable : NULL;
    if (!variable || !(variable->value || variable->alias) || variable_dtype(variable) != DTYPE_UINT8)
        return 0;
    const Shape *shape = variable_shape(variable);
    return shape->rank >= 2 && quantized_bits(shape->sizes[shape->rank - 1]) ? shape->rank : 0;
}

NATIVE(linear) {
    return rank_as_blocks(args[1]) == 3 ? quantized_linear(vm, args) : multiply(vm, tensor_linear, args, args[2]);
}

NATIVE(is_quantized) {
    return value_bool(rank_as_blocks(args[0]) > 0);
}

NATIVE(dequantize) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_dequantize(scope.runtime, scope_operand(&scope, args[0])));
}

NATIVE(softmax) {
    Primitive primitive = (Primitive)vm->variant;
    Scope scope;
    AxisSet axes;
    Tensor *x = operand_with_axes(&scope, vm, args[0], args[1], primitive_name(primitive), &axes);
    return scope_result(&scope, tensor_softmax(scope.runtime, primitive, x, axes));
}

NATIVE(normalize) {
    Scope scope;
    AxisSet axes;
    Tensor *x = operand_with_axes(&scope, vm, args[0], args[1], "normalize", &axes);
    Tensor *affine[2] = {0}, *results[3];
    for (int i = 0; x && i < 2; i++)
        if (!value_is_none(args[3 + i]) && !(affine[i] = scope_operand(&scope, args[3 + i])))
            x = NULL;
    bool done = x && tensor_normalize(scope.runtime, x, axes, args[2].number, affine[0], affine[1], results);
    return scope_results(&scope, done, 3, results);
}

NATIVE(hardtanh) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_hardtanh(scope.runtime, x, args[1].number, args[2].number));
}

NATIVE(gelu) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_gelu(scope.runtime, scope_operand(&scope, args[0]), args[1].integer));
}

NATIVE(cross_entropy) {
    Scope scope = scope_enter(vm, flavour_of(args, 2));
    Tensor *logits = scope_operand(&scope, args[0]), *labels = scope_operand(&scope, args[1]);
    return scope_result(&scope, tensor_cross_entropy(scope.runtime, logits, labels));
}

#define REDUCTION "x, axes = None, keep: bool = False, dtype = None", NATIVE_PLAIN

const NativeSpec axis_functions[] = {
    {"sum", reduce, REDUCTION, COMBINE_ADD},
    {"prod", reduce, REDUCTION, COMBINE_MULTIPLY},
    {"amax", reduce, REDUCTION, COMBINE_MAXIMUM},
    {"amin", reduce, REDUCTION, COMBINE_MINIMUM},
    {"mean", reduce, REDUCTION, MEAN},
    {"argmax", arg_reduce, "x, axis: int", NATIVE_PLAIN, false},
    {"argmin", arg_reduce, "x, axis: int", NATIVE_PLAIN, true},
    {"scan", scan, "x, combine: int, axis: int, reverse: bool = False"},
    {"argsort", argsort, "x, axis: int = -1, descending: bool = False"},
    {"top_k", top_k, "x, count: int, axis: int = -1, largest: bool = True"},
    {"search_sorted", search_sorted, "sorted, values, after_equals: bool = False"},
    {"gather", gather, "x, axis: int, index", NATIVE_PLAIN, false},
    {"take", gather, "x, axis: int, index", NATIVE_PLAIN, true},
    {"scatter", scatter, "x, axis: int, index, updates, combine: int = 0"},
    {"check_index", check_index, "index, size: int, axis: int = 0"},
    {"check_unsigned_index", check_unsigned_index, "index, size: int"},
    {"check_label", check_label, "labels, classes: int"},
    {"nonzero", nonzero, "x"},
    {"matmul", matmul, "input, other, addend = None"},
    {"linear", linear, "input, weight, bias = None"},
    {"is_quantized", is_quantized, "x"},
    {"dequantize", dequantize, "blocks"},
    {"softmax", softmax, "input, axis = -1", NATIVE_PLAIN, PRIMITIVE_SOFTMAX},
    {"log_softmax", softmax, "logits, axis = -1", NATIVE_PLAIN, PRIMITIVE_LOG_SOFTMAX},
    {"normalize", normalize, "x, axes, epsilon: float, weight = None, bias = None"},
    {"hardtanh", hardtanh, "x, low: float, high: float"},
    {"gelu", gelu, "x, approximate: bool"},
    {"cross_entropy", cross_entropy, "logits, labels"},
    {0},
};
