/* The base of tensors and host arrays: their life, their measures, and reading their elements. */
#include "stdlib/tensor/bindings.h"

/* ---- Wrapping ---- */

Value array_wrap(VM *vm, Type *type, Tensor *owned) {
    if (owned && UNLIKELY(owned->node) && owned->references > 1)
        owned = tensor_as_result(vm_runtime(vm), owned);
    if (UNLIKELY(!owned))
        return raise_runtime_error(vm);
    ArrayObject *array = LIKELY(type) ? object_new_of(vm, type, 0) : NULL;
    if (LIKELY(array))
        array->variable.value = owned;
    else
        tensor_release(vm_runtime(vm), owned);
    return value_object(array);
}

Value scope_result(Scope *scope, Tensor *owned) {
    owned = tensor_trim(scope->runtime, owned);
    return scope_leave(scope, owned) ? flavour_wrap(scope->vm, scope->flavour, owned) : VALUE_EMPTY;
}

Value scope_results(Scope *scope, bool done, int count, Tensor *const owned[]) {
    if (!scope_leave(scope, done))
        return VALUE_EMPTY;
    Value results[MAX_RESULTS];
    for (int i = 0; i < count; i++)
        results[i] = flavour_wrap(scope->vm, scope->flavour, owned[i]);
    return tuple_from_owned(scope->vm, results, (size_t)count);
}

Value scope_variable(Scope *scope, Variable *variable, bool succeeded) {
    Type *type = scope_leave(scope, succeeded) ? flavour_class(scope->vm, scope->flavour) : NULL;
    ArrayObject *array = type ? object_new_of(scope->vm, type, 0) : NULL;
    if (array)
        array->variable = *variable;
    else
        variable_clear(scope->runtime, variable);
    return value_object(array);
}

static bool is_empty(Value array) {
    return !own_variable(array)->value && !own_variable(array)->alias;
}

Variable *array_fill_variable(VM *vm, Value array) {
    Str *name = value_is_tensor(array) ? vm_intern_text(vm, "init_data") : NULL;
    if (name)
        value_release(vm, value_call_special(vm, array, name, NULL, 0));
    if (!vm_failed(vm) && is_empty(array))
        vm_raise(vm, ValueError, "this %s has no elements: it only declares a shape and a dtype",
                 value_type_name(vm, array));
    return vm_failed(vm) ? NULL : own_variable(array);
}

Variable *operand_variable(VM *vm, Value value, const char *what) {
    if (LIKELY(value_is_array(value)))
        return array_variable(vm, value);
    vm_raise(vm, TypeError, "%s: expected a tensor, not %s", what, value_type_name(vm, value));
    return NULL;
}

static void array_destroy(VM *vm, Object *self) {
    variable_clear(vm_runtime(vm), &((ArrayObject *)self)->variable);
    if (UNLIKELY(tensor_state(vm)->dead_rules))
        kept_rules_sweep(vm);
}

/* ---- Measures. A Tensor that is only declared answers through its method `_declared`, and stays empty. ---- */

typedef enum Measure { SHAPE, NDIM, SIZE, ITEMSIZE, NBYTES, DTYPE } Measure;

static Value flavour_dtype(VM *vm, Flavour flavour, Dtype dtype) {
    const Tuple *own = flavour_policy(vm, flavour)->dtypes;
    return own ? value_retain(own->items[dtype]) : dtype_value(vm, dtype);
}

static Value measure(VM *vm, Value self, Measure which) {
    static const char *const names[] = {"shape", "ndim", "size", "itemsize", "nbytes", "dtype"};
    if (UNLIKELY(is_empty(self)) && value_is_tensor(self)) {
        Value asked = value_object(vm_intern_text(vm, names[which]));
        Str *method = value_is_empty(asked) ? NULL : vm_intern_text(vm, "_declared");
        return method ? value_call_method(vm, self, method, &asked, 1) : VALUE_EMPTY;
    }
    const Variable *variable = array_variable(vm, self);
    if (!variable)
        return VALUE_EMPTY;
    switch (which) {
    case SHAPE: return shape_value(vm, variable_shape(variable));
    case NDIM: return value_int(variable_shape(variable)->rank);
    case SIZE: return value_int(shape_count(variable_shape(variable)));
    case ITEMSIZE: return value_int(dtype_size(variable_dtype(variable)));
    case NBYTES: return value_int(shape_count(variable_shape(variable)) * dtype_size(variable_dtype(variable)));
    default: return flavour_dtype(vm, self.object->type->tag, variable_dtype(variable));
    }
}

/* The library's formulas read `shape` as a tuple and `size` as a count, whatever a front end shows to scripts. */
static Value measure_for_script(VM *vm, Value self, Measure which, Type *shape_class) {
    if (which == SIZE)
        return value_get_attribute(vm, self, tensor_state(vm)->size_name);
    Value sizes = measure(vm, self, SHAPE);
    if (!value_is_empty(sizes))
        value_replace(vm, &sizes, value_call(vm, value_object(shape_class), &sizes, 1, NULL));
    return sizes;
}

GETTER(get_measure) {
    Type *shape_class = flavour_policy(vm, self.object->type->tag)->shape_class;
    bool may_differ = UNLIKELY(shape_class) && (vm->variant == SHAPE || vm->variant == SIZE);
    if (may_differ && vm_subscripting(vm, self) != SUBSCRIPTED_BY_LIBRARY)
        return measure_for_script(vm, self, (Measure)vm->variant, shape_class);
    return measure(vm, self, (Measure)vm->variant);
}

GETTER(get_strides) {
    const Variable *variable = array_variable(vm, self);
    Layout layout;
    if (!variable)
        return VALUE_EMPTY;
    variable_layout(variable, &layout);
    for (int axis = 0; axis < layout.shape.rank; axis++)
        layout.strides[axis] *= dtype_size(variable_dtype(variable));
    return tuple_from_integers(vm, layout.strides, (size_t)layout.shape.rank);
}

static int64_t array_length(VM *vm, Value self) {
    const Variable *variable = array_variable(vm, self);
    if (!variable)
        return -1;
    if (variable_shape(variable)->rank > 0)
        return variable_shape(variable)->sizes[0];
    vm_raise(vm, TypeError, value_is_tensor(self) ? "len() of a tensor with no axes" : "len() of unsized object");
    return -1;
}

/* ---- Reading ---- */

/* `complaint` is the start of the message for an array that has not exactly one element. */
static bool read_single(VM *vm, Value self, ExceptionKind kind, const char *complaint, Scalar *item) {
    Tensor *tensor = array_value(vm, self);
    if (!tensor)
        return false;
    if (UNLIKELY(tensor_count(tensor) != 1))
        return vm_fail(vm, kind, "%s, and its shape is %s", complaint, shape_text(&tensor->shape).text);
    if (LIKELY(tensor_item(vm_runtime(vm), tensor, item)))
        return true;
    raise_runtime_error(vm);
    return false;
}

static ExceptionKind size_error(const VM *vm, Value self) {
    return flavour_policy(vm, flavour_of(&self, 1))->size_error;
}

static int array_truth(VM *vm, Value self) {
    Scalar item;
    const Variable *variable = array_variable(vm, self);
    if (!variable)
        return -1;
    if (!value_is_tensor(self) && shape_count(variable_shape(variable)) == 0)
        return 0;
    if (!read_single(vm, self, size_error(vm, self),
                     "The truth value of an array with more than one element is ambiguous: use any() or all()", &item))
        return -1;
    return scalar_is_nonzero(item);
}

static bool read_number(VM *vm, Value self, Scalar *item) {
    return read_single(vm, self, value_is_tensor(self) ? ValueError : TypeError,
                       "only an array of one element can be converted to a Python number", item);
}

Value array_convert(VM *vm, UnaryOperator operation, Value self) {
    Scalar item;
    if (operation == UNARY_INDEX) {
        if (!read_single(vm, self, TypeError, "only an integer array of one element can be an index", &item))
            return VALUE_EMPTY;
        if (item.kind >= KIND_FLOAT)
            return vm_raise(vm, TypeError, "only an integer array of one element can be an index");
    } else if (!read_number(vm, self, &item)) {
        return VALUE_EMPTY;
    }
    if (operation == UNARY_FLOAT)
        return value_float(scalar_to_double(item));
    if (item.kind >= KIND_FLOAT)
        return int_from_double(vm, item.real);
    return item.kind == KIND_BOOL ? value_int(item.integer) : scalar_value(vm, item);
}

NATIVE(array_complex) {
    Scalar item;
    if (!read_number(vm, self, &item))
        return VALUE_EMPTY;
    return complex_new(vm, scalar_to_double(item), item.kind == KIND_COMPLEX ? item.imaginary : 0);
}

NATIVE(array_item) {
    Scalar item;
    Value chosen = value_retain(self);
    if (count == 1 && value_is_given(args[0]) && !value_is_tuple(args[0]))
        value_replace(vm, &chosen, array_reshape(vm, self, value_int(-1)));
    if (count > 0 && value_is_given(args[0]) && !value_is_empty(chosen)) {
        Value key = count == 1 ? value_retain(args[0]) : tuple_from_array(vm, args, count);
        value_replace(vm, &chosen, value_is_empty(key) ? key : array_get_item(vm, chosen, key));
        value_release(vm, key);
    }
    bool read = !value_is_empty(chosen) && read_single(vm, chosen, size_error(vm, self),
                                                       "can only convert an array of size 1 to a Python scalar", &item);
    value_release(vm, chosen);
    return read ? scalar_value(vm, item) : VALUE_EMPTY;
}

static Value list_of_elements(VM *vm, const Tensor *tensor, const char *first, int axis) {
    if (axis == tensor->shape.rank)
        return scalar_value(vm, scalar_load(tensor->dtype, first));
    int64_t stride = first ? tensor->strides[axis] * dtype_size(tensor->dtype) : 0;
    List *list = list_new(vm, (size_t)tensor->shape.sizes[axis]);
    for (int64_t i = 0; list && i < tensor->shape.sizes[axis]; i++)
        if (!vm_poll(vm) ||
            !list_append_owned(vm, list, list_of_elements(vm, tensor, first ? first + i * stride : NULL, axis + 1))) {
            object_release(vm, list);
            return VALUE_EMPTY;
        }
    return value_object(list);
}

NATIVE(array_tolist) {
    Tensor *tensor = array_value(vm, self);
    if (!tensor)
        return VALUE_EMPTY;
    if (tensor_count(tensor) == 0)
        return list_of_elements(vm, tensor, NULL, 0);
    const void *first = tensor_read(vm_runtime(vm), tensor);
    return first ? list_of_elements(vm, tensor, first, 0) : raise_runtime_error(vm);
}

static int array_contains(VM *vm, Value self, Value item) {
    Scalar scalar;
    if (!value_is_array(item) && !value_is_list_or_tuple(item) && !value_as_scalar(item, &scalar))
        return 0;
    Value equal = array_binary(vm, PRIMITIVE_EQUAL, self, item);
    if (value_is_empty(equal))
        return -1;
    Scope scope = scope_enter(vm, flavour_of(&equal, 1));
    Tensor *each = scope_operand(&scope, equal);
    Tensor *any = each ? tensor_reduce(scope.runtime, each, COMBINE_ADD, all_axes(each->shape.rank), false) : NULL;
    bool read = scope_leave(&scope, temporary(scope.runtime, any) && tensor_item(scope.runtime, any, &scalar));
    value_release(vm, equal);
    return read ? scalar_is_nonzero(scalar) : -1;
}

/* ---- Iteration, along the first axis ---- */

typedef struct ArrayIterator {
    Object header;
    Value array;
    int64_t index, count;
} ArrayIterator;

static void iterator_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((ArrayIterator *)self)->array);
}

static Value iterator_next(VM *vm, Value self) {
    ArrayIterator *iterator = (ArrayIterator *)self.object;
    if (iterator->index >= iterator->count)
        return VALUE_EMPTY;
    return value_get_item(vm, iterator->array, value_int(iterator->index++));
}

static const TypeSpec iterator_type = {
    .name = "_tensor.ArrayIterator",
    .size = sizeof(ArrayIterator),
    .flags = TYPE_FINAL,
    .slots = {.traverse = iterator_traverse, .next = iterator_next},
};

static Value array_iterate(VM *vm, Value self) {
    const Variable *variable = array_variable(vm, self);
    if (!variable)
        return VALUE_EMPTY;
    if (variable_shape(variable)->rank == 0)
        return vm_raise(vm, TypeError,
                        value_is_tensor(self) ? "Cannot iterate over a scalar tensor." : "iteration over a 0-d array");
    ArrayIterator *iterator = object_new(vm, &iterator_type);
    if (iterator) {
        iterator->array = value_retain(self);
        iterator->count = variable_shape(variable)->sizes[0];
    }
    return value_object(iterator);
}

static bool array_set_item(VM *vm, Value self, Value key, Value value) {
    if (value_is_empty(value))
        return vm_fail(vm, ValueError, "cannot delete array elements");
    return array_write_item(vm, self, key, value, COMBINE_SET);
}

static const NativeSpec methods[] = {
    {"item", array_item, "*index"}, {"tolist", array_tolist, ""}, {"__complex__", array_complex, ""}, {0}};

static const GetterSpec getters[] = {
    {"shape", get_measure, NULL, SHAPE},
    {"ndim", get_measure, NULL, NDIM},
    {"size", get_measure, NULL, SIZE},
    {"itemsize", get_measure, NULL, ITEMSIZE},
    {"nbytes", get_measure, NULL, NBYTES},
    {"dtype", get_measure, NULL, DTYPE},
    {"strides", get_strides},
    {0},
};

const TypeSpec array_type = {
    .name = "_tensor.Array",
    .size = sizeof(ArrayObject),
    .unary_operators = OPERATOR(UNARY_INDEX) | OPERATOR(UNARY_INT) | OPERATOR(UNARY_FLOAT),
    .slots =
        {
            .destroy = array_destroy,
            .truth = array_truth,
            .unary = array_convert,
            .length = array_length,
            .get_item = array_get_item,
            .set_item = array_set_item,
            .contains = array_contains,
            .iterate = array_iterate,
        },
    .methods = methods,
    .getters = getters,
    .doc = "What tensors and host arrays share.",
};
