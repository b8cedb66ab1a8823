/* What an optimizer does for every weight, and which would take half of a small model's step to interpret. */
#include "stdlib/tensor/bindings.h"

#include "ops/primitives/shorthand.h"

/* `factor` is a number or a tensor. With `complement`, one less it is used. */
static Tensor *scaled(Scope *scope, Tensor *x, Value factor, bool complement) {
    Runtime *runtime = scope->runtime;
    Scalar number = scalar_real(factor.number);
    int is_number = !x ? -1 : factor.tag == TAG_FLOAT ? 1 : value_as_weak_scalar(scope->vm, factor, &number);
    if (is_number < 0)
        return NULL;
    if (is_number) {
        number = complement ? scalar_real(1 - scalar_to_double(number)) : number;
        return KEEP(tensor_binary_number(runtime, PRIMITIVE_MULTIPLY, x, number, false));
    }
    Tensor *given = scope_operand(scope, factor);
    return KEEP(tensor_binary(runtime, PRIMITIVE_MULTIPLY, x, complement ? FROM(SUBTRACT, 1, given) : given));
}

static Tensor *blended(Scope *scope, Value average, Tensor *sample, Value keep) {
    Tensor *kept = sample ? scaled(scope, scope_operand(scope, average), keep, false) : NULL;
    return kept ? tensor_binary(scope->runtime, PRIMITIVE_ADD, kept, scaled(scope, sample, keep, true)) : NULL;
}

NATIVE(blend) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, blended(&scope, args[0], scope_operand(&scope, args[1]), args[2]));
}

NATIVE(blend_square) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Runtime *runtime = scope.runtime;
    return scope_result(&scope, blended(&scope, args[0], SQUARE(scope_operand(&scope, args[1])), args[2]));
}

static bool write_all(VM *vm, const Value *targets, const Tuple *values) {
    Scope scope = scope_enter(vm, tensor_flavour_of(targets, values->count));
    bool written = true;
    for (size_t i = 0; written && i < values->count; i++)
        if (!value_is_none(values->items[i]))
            written = array_assign(&scope, targets[i], scope_operand(&scope, values->items[i]));
    return scope_leave(&scope, written);
}

static bool apply_rule(VM *vm, Value rule, const Value *args, size_t count) {
    Value values = value_call(vm, rule, args, count, NULL);
    if (value_is_empty(values))
        return false;
    bool fits = value_is_tuple(values) && as_tuple(values)->count <= count;
    bool written = fits ? write_all(vm, args, as_tuple(values))
                        : vm_fail(vm, TypeError, "update: a rule must give a tuple of new values for its arguments");
    value_release(vm, values);
    return written;
}

NATIVE(update) {
    return apply_rule(vm, args[0], args + 1, count - 1) ? VALUE_NONE : VALUE_EMPTY;
}

/* Owned. A column is a tuple, a list or None. */
static Value column_item(VM *vm, Value column, Value number) {
    if (value_is_none(column))
        return column;
    if (value_is_tuple(column) && number.tag == TAG_INT && (uint64_t)number.integer < as_tuple(column)->count)
        return value_retain(as_tuple(column)->items[number.integer]);
    return value_get_item(vm, column, number);
}

NATIVE(update_each) {
    const Tuple *columns = as_tuple(args[2]);
    size_t setting_count = count - 3;
    Value chosen = tuple_from_iterable(vm, args[1]);
    Tuple *row = value_is_empty(chosen) ? NULL : tuple_new(vm, columns->count + setting_count);
    for (size_t i = 0; row && i < setting_count; i++)
        row->items[columns->count + i] = value_retain(args[3 + i]);
    bool done = row;
    for (size_t i = 0; done && i < as_tuple(chosen)->count; i++) {
        for (size_t column = 0; done && column < columns->count; column++) {
            Value item = column_item(vm, columns->items[column], as_tuple(chosen)->items[i]);
            if ((done = !value_is_empty(item)))
                value_replace(vm, &row->items[column], item);
        }
        done = done && apply_rule(vm, args[0], row->items, row->count);
    }
    object_release(vm, row);
    value_release(vm, chosen);
    return done ? VALUE_NONE : VALUE_EMPTY;
}

NATIVE(holds_same) {
    Tensor *held[2] = {0};
    bool found = true;
    for (int i = 0; found && i < 2; i++)
        found = (value_is_array(args[i]) || vm_fail(vm, TypeError, "holds_same: expected two tensors")) &&
                (held[i] = tensor_retain(array_value(vm, args[i])));
    const Tensor *a = held[0], *b = held[1];
    bool same = found && a->data == b->data && a->dtype == b->dtype && a->offset == b->offset &&
                shape_equal(&a->shape, &b->shape);
    for (int axis = 0; same && axis < a->shape.rank; axis++)
        same = a->strides[axis] == b->strides[axis];
    tensor_release(vm_runtime(vm), held[0]);
    tensor_release(vm_runtime(vm), held[1]);
    return found ? value_bool(same) : VALUE_EMPTY;
}

const NativeSpec update_functions[] = {
    {"blend", blend, "average, sample, keep"},
    {"blend_square", blend_square, "average, sample, keep"},
    {"update", update, "rule: callable, *args"},
    {"update_each", update_each, "rule: callable, chosen, columns: tuple, *settings"},
    {"holds_same", holds_same, "a, b"},
    {0},
};
