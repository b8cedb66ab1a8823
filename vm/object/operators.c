/* Arithmetic, comparisons and conversions: which operand is asked, and in what order. */
#include "vm/object/layout.h"

static const char *const binary_symbols[BINARY_COUNT] = {
#define X(name, symbol, stem) symbol,
    BINARY_OPERATORS(X)
#undef X
        "divmod()",
};

static const char *const compare_symbols[COMPARE_COUNT] = {
#define X(name, symbol, stem) symbol,
    COMPARE_OPERATORS(X)
#undef X
};

static bool is_declined(Value result) {
    return result.tag == TAG_NOT_IMPLEMENTED;
}

static Value call_override(VM *vm, NameId name, Value self, Value other) {
    Value result = value_call_special(vm, self, vm->names[name], &other, 1);
    return value_is_empty(result) && !vm_failed(vm) ? VALUE_NOT_IMPLEMENTED : result;
}

static bool has_binary_slot(const Type *type, BinaryOperator operation) {
    return type->binary_operators & OPERATOR(operation);
}

static Value ask_left(VM *vm, BinaryOperator operation, Value left, Value right) {
    const Type *type = value_type(vm, left);
    if (type_overrides(type, NAME_FIRST_BINARY + operation))
        return call_override(vm, NAME_FIRST_BINARY + operation, left, right);
    return has_binary_slot(type, operation) ? type->slots.binary(vm, operation, left, right) : VALUE_NOT_IMPLEMENTED;
}

static Value ask_right(VM *vm, BinaryOperator operation, Value left, Value right) {
    const Type *type = value_type(vm, right);
    if (type_overrides(type, NAME_FIRST_REFLECTED + operation))
        return call_override(vm, NAME_FIRST_REFLECTED + operation, right, left);
    if (!has_binary_slot(type, operation) || (type->flags & TYPE_SEQUENCE && operation != BINARY_MULTIPLY))
        return VALUE_NOT_IMPLEMENTED;
    return type->slots.binary(vm, operation, left, right);
}

/* Whether the left operand would concatenate or repeat, which is tried only when the right one has declined. */
static bool defers_as_sequence(const Type *left, const Type *right, BinaryOperator operation, NameId method) {
    return left->flags & TYPE_SEQUENCE && (operation == BINARY_ADD || operation == BINARY_MULTIPLY) &&
           !type_overrides(left, method) &&
           (!(right->flags & TYPE_SEQUENCE) || type_overrides(right, NAME_FIRST_REFLECTED + operation));
}

static bool right_goes_first(VM *vm, Type *left, Type *right, BinaryOperator operation) {
    if (defers_as_sequence(left, right, operation, NAME_FIRST_BINARY + operation))
        return true;
    NameId reflected = NAME_FIRST_REFLECTED + operation;
    if (!type_overrides(right, reflected))
        return right->slots.binary != left->slots.binary && right->spec->base && type_is_subtype(right, left);
    return type_is_subtype(right, left) &&
           !value_identical(type_lookup(vm, right, vm->names[reflected]), type_lookup(vm, left, vm->names[reflected]));
}

static Value ask_both(VM *vm, BinaryOperator operation, Value left, Value right) {
    Type *left_type = value_type(vm, left), *right_type = value_type(vm, right);
    if (left_type == right_type)
        return ask_left(vm, operation, left, right);
    if (right_goes_first(vm, left_type, right_type, operation)) {
        Value result = vm_failed(vm) ? VALUE_EMPTY : ask_right(vm, operation, left, right);
        return is_declined(result) ? ask_left(vm, operation, left, right) : result;
    }
    Value result = ask_left(vm, operation, left, right);
    return is_declined(result) ? ask_right(vm, operation, left, right) : result;
}

static Value refuse(VM *vm, BinaryOperator operation, const char *suffix, Value left, Value right) {
    return vm_raise(vm, TypeError, "unsupported operand type(s) for %s%s: '%s' and '%s'", binary_symbols[operation],
                    suffix, type_message_name(value_type(vm, left)), type_message_name(value_type(vm, right)));
}

Value value_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    Value result = vm_check_stack(vm) ? ask_both(vm, operation, left, right) : VALUE_EMPTY;
    return is_declined(result) ? refuse(vm, operation, operation == BINARY_POWER ? " or pow()" : "", left, right)
                               : result;
}

Value value_in_place(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!vm_check_stack(vm))
        return VALUE_EMPTY;
    const Type *type = value_type(vm, left);
    NameId method = NAME_FIRST_IN_PLACE + operation;
    Value result = VALUE_NOT_IMPLEMENTED;
    if (type_overrides(type, method)) {
        result = call_override(vm, method, left, right);
    } else if (type->in_place_operators & OPERATOR(operation)) {
        if (type->exact && defers_as_sequence(type, value_type(vm, right), operation, method))
            result = ask_right(vm, operation, left, right);
        if (is_declined(result))
            result = type->slots.in_place(vm, operation, left, right);
    }
    if (is_declined(result))
        result = ask_both(vm, operation, left, right);
    return is_declined(result) ? refuse(vm, operation, "=", left, right) : result;
}

bool value_has_unary(VM *vm, UnaryOperator operation, Value self) {
    const Type *type = value_type(vm, self);
    return type->unary_operators & OPERATOR(operation) || type_overrides(type, NAME___neg__ + operation);
}

/* What a script's __index__, __int__ or __float__ gave, as an exact int or float. */
static Value check_conversion(VM *vm, UnaryOperator operation, Value self, Value result) {
    Value exact;
    if (operation == UNARY_FLOAT)
        exact = value_is_float(result) ? value_float(as_double(result))
                                       : vm_raise(vm, TypeError, "%s.__float__ returned non-float (type %s)",
                                                  value_type_name(vm, self), value_type_name(vm, result));
    else
        exact = value_is_int(result) ? int_type.slots.unary(vm, UNARY_INDEX, result)
                                     : vm_raise(vm, TypeError, "%s returned non-int (type %s)",
                                                name_texts[NAME___neg__ + operation], value_type_name(vm, result));
    return after_releasing(vm, result, exact);
}

Value value_unary(VM *vm, UnaryOperator operation, Value self) {
    static const char *const spellings[] = {"unary -", "unary +", "unary ~", "abs()", NULL, "int()", "float()"};
    const Type *type = value_type(vm, self);
    if (type_overrides(type, NAME___neg__ + operation)) {
        Value result = value_call_special(vm, self, vm->names[NAME___neg__ + operation], NULL, 0);
        return operation < UNARY_INDEX || value_is_empty(result) ? result
                                                                 : check_conversion(vm, operation, self, result);
    }
    if (type->unary_operators & OPERATOR(operation))
        return type->slots.unary(vm, operation, self);
    if (operation == UNARY_INDEX)
        return vm_raise(vm, TypeError, "'%s' object cannot be interpreted as an integer", type_message_name(type));
    return vm_raise(vm, TypeError, "bad operand type for %s: '%s'", spellings[operation], type_message_name(type));
}

bool value_to_int(VM *vm, Value value, int64_t *integer) {
    if (value.tag == TAG_INT || value.tag == TAG_BOOL) {
        *integer = value.integer;
        return true;
    }
    Value exact = value_is_int(value) ? value_retain(value) : value_unary(vm, UNARY_INDEX, value);
    if (value_is_empty(exact))
        return false;
    bool fits = int_fits_signed(exact, integer);
    value_release(vm, exact);
    return fits ||
           vm_fail(vm, OverflowError, "cannot fit '%s' into an index-sized integer", value_type_name(vm, value));
}

bool value_to_float(VM *vm, Value value, double *number) {
    if (value.tag == TAG_INT || value.tag == TAG_BOOL || value_is_float(value)) {
        *number = value.tag <= TAG_INT ? (double)value.integer : as_double(value);
        return true;
    }
    UnaryOperator way = value_has_unary(vm, UNARY_FLOAT, value) ? UNARY_FLOAT : UNARY_INDEX;
    if (!value_has_unary(vm, way, value))
        return vm_fail(vm, TypeError, "must be real number, not %s", value_type_name(vm, value));
    Value result = value_unary(vm, way, value);
    if (result.tag == TAG_FLOAT)
        *number = result.number;
    bool done = result.tag == TAG_FLOAT || (!value_is_empty(result) && int_to_double(vm, result, number));
    value_release(vm, result);
    return done;
}

Value compare_one_way(VM *vm, CompareOperator operation, Value self, Value other) {
    const Type *type = value_type(vm, self);
    if (type_overrides(type, NAME___lt__ + operation))
        return call_override(vm, NAME___lt__ + operation, self, other);
    return type->slots.compare(vm, operation, self, other);
}

Value value_compare(VM *vm, CompareOperator operation, Value left, Value right) {
    static const uint8_t mirrors[] = {COMPARE_GREATER,   COMPARE_GREATER_EQUAL, COMPARE_EQUAL,
                                      COMPARE_NOT_EQUAL, COMPARE_LESS,          COMPARE_LESS_EQUAL};
    if (!vm_check_stack(vm))
        return VALUE_EMPTY;
    const Type *left_type = value_type(vm, left), *right_type = value_type(vm, right);
    bool right_first = left_type != right_type && type_is_subtype(right_type, left_type);
    Value result = right_first ? compare_one_way(vm, mirrors[operation], right, left) : VALUE_NOT_IMPLEMENTED;
    if (is_declined(result))
        result = compare_one_way(vm, operation, left, right);
    if (is_declined(result) && !right_first)
        result = compare_one_way(vm, mirrors[operation], right, left);
    if (!is_declined(result))
        return result;
    if (operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL)
        return value_bool(value_identical(left, right) == (operation == COMPARE_EQUAL));
    return vm_raise(vm, TypeError, "'%s' not supported between instances of '%s' and '%s'", compare_symbols[operation],
                    type_message_name(value_type(vm, left)), type_message_name(value_type(vm, right)));
}

int truth_of_owned(VM *vm, Value owned) {
    if (LIKELY(owned.tag == TAG_BOOL))
        return (int)owned.integer;
    int truth = value_is_empty(owned) ? -1 : value_truth(vm, owned);
    value_release(vm, owned);
    return truth;
}

int value_compare_truth(VM *vm, CompareOperator operation, Value left, Value right) {
    if (left.tag == TAG_INT && right.tag == TAG_INT)
        return order_satisfies(operation, (left.integer > right.integer) - (left.integer < right.integer));
    if ((operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL) && value_has_class(left, vm->str_class) &&
        value_has_class(right, vm->str_class))
        return str_equal(as_str(left), as_str(right)) == (operation == COMPARE_EQUAL);
    return truth_of_owned(vm, value_compare(vm, operation, left, right));
}

int value_equal(VM *vm, Value left, Value right) {
    return value_identical(left, right) ? 1 : value_compare_truth(vm, COMPARE_EQUAL, left, right);
}
