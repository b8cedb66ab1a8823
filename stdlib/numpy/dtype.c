/* `numpy.dtype`, and the ways to name one. */
#include "stdlib/numpy/numpy.h"

#include <stdio.h>

static Dtype dtype_in(Value self) {
    return ((DtypeObject *)self.object)->dtype;
}

static char kind_letter(Dtype dtype) {
    return "buifc"[dtype_kind(dtype)];
}

/* By dtype. bfloat16's is the one that its NumPy extension uses. */
static const char type_letters[] = "?BHILbhileEfdFD";

static bool dtype_from_text(const char *text, Dtype *dtype) {
    static const struct {
        char name[8];
        Dtype dtype;
    } synonyms[] = {
        {"bool_", DTYPE_BOOL},    {"byte", DTYPE_INT8},      {"ubyte", DTYPE_UINT8},    {"short", DTYPE_INT16},
        {"ushort", DTYPE_UINT16}, {"intc", DTYPE_INT32},     {"uintc", DTYPE_UINT32},   {"int", DTYPE_INT64},
        {"int_", DTYPE_INT64},    {"intp", DTYPE_INT64},     {"long", DTYPE_INT64},     {"q", DTYPE_INT64},
        {"uint", DTYPE_UINT64},   {"Q", DTYPE_UINT64},       {"half", DTYPE_FLOAT16},   {"single", DTYPE_FLOAT32},
        {"float", DTYPE_FLOAT64}, {"float_", DTYPE_FLOAT64}, {"double", DTYPE_FLOAT64}, {"complex", DTYPE_COMPLEX128},
    };
    if (text[0] && strchr("<=|", text[0]))
        text++;
    for (int each = 0; each < DTYPE_COUNT; each++) {
        char code[24];
        *dtype = (Dtype)each;
        snprintf(code, sizeof code, "%c%d", kind_letter(*dtype), (int)dtype_size(*dtype));
        if (!strcmp(text, dtype_name(*dtype)) || !strcmp(text, code) || (text[0] == type_letters[each] && !text[1]))
            return true;
    }
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++) {
        *dtype = synonyms[i].dtype;
        if (!strcmp(text, synonyms[i].name))
            return true;
    }
    return false;
}

bool numpy_to_dtype(VM *vm, Value value, Dtype *dtype) {
    if (value_is_str(value) && dtype_from_text(as_str(value)->bytes, dtype))
        return true;
    for (int each = DTYPE_COUNT; value_is(value, &type_type) && each-- > 0;) {
        Type *candidate = scalar_class(vm, *dtype = (Dtype)each);
        if (!candidate || type_is_subtype((Type *)value.object, candidate))
            return candidate != NULL;
    }
    vm_raise_repr(vm, TypeError, "data type %s not understood: arrays hold booleans and numbers only", value);
    return false;
}

Value numpy_dtype_new(VM *vm, Dtype dtype) {
    DtypeObject *object = object_new(vm, &numpy_dtype_type);
    if (object)
        object->dtype = dtype;
    return value_object(object);
}

NATIVE(dtype_construct) {
    Dtype dtype = DTYPE_FLOAT64;
    if (value_is_str(args[0]) && as_str(args[0])->bytes[0] == '>') {
        Value swapped = vm_import_from(vm, "numpy._files", "_BigEndian");
        Value result = value_is_empty(swapped) ? swapped : value_call(vm, swapped, args, 1, NULL);
        value_release(vm, swapped);
        return result;
    }
    return value_is_none(args[0]) || value_to_dtype(vm, args[0], &dtype) ? numpy_dtype_new(vm, dtype) : VALUE_EMPTY;
}

static Value dtype_repr(VM *vm, Value self) {
    return str_printf(vm, "dtype('%s')", dtype_name(dtype_in(self)));
}

static Value dtype_str(VM *vm, Value self) {
    return str_from_text(vm, dtype_name(dtype_in(self)));
}

static bool dtype_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = dtype_in(self);
    return true;
}

/* A dtype is less than those that it can be cast to safely. */
static Value dtype_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    Dtype own = dtype_in(self), theirs;
    if (value_is(other, &dtype_type) && !value_is(other, &numpy_dtype_type))
        return VALUE_NOT_IMPLEMENTED;
    if (!value_to_dtype(vm, other, &theirs))
        return vm_catch(vm, TypeError) ? VALUE_NOT_IMPLEMENTED : VALUE_EMPTY;
    Dtype common = numpy_promote(own, theirs);
    if (common != own && common != theirs)
        return value_bool(operation == COMPARE_NOT_EQUAL);
    return value_bool(order_satisfies(operation, (common != theirs) - (common != own)));
}

GETTER(dtype_get_type) {
    return value_retain(value_object(scalar_class(vm, dtype_in(self))));
}

GETTER(dtype_get_char) {
    return str_new(vm, &type_letters[dtype_in(self)], 1);
}

GETTER(dtype_get_str) {
    int size = (int)dtype_size(dtype_in(self));
    return str_printf(vm, "%c%c%d", size == 1 ? '|' : '<', kind_letter(dtype_in(self)), size);
}

const TypeSpec numpy_dtype_type = {
    .name = "numpy.dtype",
    .base = &dtype_type,
    .flags = TYPE_FINAL | TYPE_OPEN,
    .slots = {.repr = dtype_repr, .str = dtype_str, .hash = dtype_hash, .compare = dtype_compare},
    .methods = (const NativeSpec[]){{"__new__", dtype_construct, "dtype"}, {0}},
    .getters = (const GetterSpec[]){{"type", dtype_get_type}, {"char", dtype_get_char}, {"str", dtype_get_str}, {0}},
};
