#include "vm/types/collection/slice.h"

#include "vm/types/collection/item.h"
#include "vm/types/collection/range.h"
#include "vm/types/collection/tuple.h"

static Value given_or_none(Value value) {
    return value_is_empty(value) ? VALUE_NONE : value_retain(value);
}

Value slice_new(VM *vm, Value start, Value stop, Value step) {
    Slice *slice = object_new(vm, &slice_type);
    if (slice) {
        slice->start = given_or_none(start);
        slice->stop = given_or_none(stop);
        slice->step = given_or_none(step);
    }
    return value_object(slice);
}

bool slice_read_bound(VM *vm, Value value, int64_t *bound) {
    if (value.tag == TAG_INT)
        *bound = value.integer;
    if (value.tag == TAG_INT || !value_is_given(value))
        return true;
    if (!value_has_unary(vm, UNARY_INDEX, value))
        return vm_fail(vm, TypeError, "slice indices must be integers or None or have an __index__ method");
    Value integer = value_unary(vm, UNARY_INDEX, value);
    if (value_is_empty(integer))
        return false;
    if (!int_fits_signed(integer, bound))
        *bound = int_sign(integer) < 0 ? INT64_MIN : INT64_MAX;
    value_release(vm, integer);
    return true;
}

bool slice_unpack(VM *vm, const Slice *slice, SliceIndices *indices) {
    indices->step = 1;
    if (!slice_read_bound(vm, slice->step, &indices->step))
        return false;
    if (indices->step == 0)
        return vm_fail(vm, ValueError, "slice step cannot be zero");
    indices->step += indices->step == INT64_MIN; /* So that it can be negated. */
    indices->start = indices->step > 0 ? 0 : INT64_MAX;
    indices->stop = indices->step > 0 ? INT64_MAX : INT64_MIN;
    return slice_read_bound(vm, slice->start, &indices->start) && slice_read_bound(vm, slice->stop, &indices->stop);
}

static int64_t fit(int64_t bound, int64_t length, bool backward) {
    if (bound < 0)
        return bound + length < 0 ? -backward : bound + length;
    return bound >= length ? length - backward : bound;
}

void slice_fit(SliceIndices *indices, int64_t length) {
    int64_t start = indices->start = fit(indices->start, length, indices->step < 0);
    int64_t stop = indices->stop = fit(indices->stop, length, indices->step < 0);
    indices->count =
        (int64_t)(indices->step == 1 ? range_count(start, stop, 1) : range_count(start, stop, indices->step));
}

bool slice_resolve(VM *vm, const Slice *slice, int64_t length, SliceIndices *indices) {
    if (!slice_unpack(vm, slice, indices))
        return false;
    slice_fit(indices, length);
    return true;
}

static Value parts_of(VM *vm, Value self) {
    return tuple_from_array(vm, (Value[]){as_slice(self)->start, as_slice(self)->stop, as_slice(self)->step}, 3);
}

static void slice_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Slice *)self)->start);
    visit_value(visitor, &((Slice *)self)->stop);
    visit_value(visitor, &((Slice *)self)->step);
}

static Value slice_repr(VM *vm, Value self) {
    Value parts = parts_of(vm, self);
    Buffer buffer = vm_buffer(vm);
    buffer_append_text(&buffer, "slice");
    if (!value_is_empty(parts))
        buffer_append_repr(vm, &buffer, parts);
    value_release(vm, parts);
    return str_from_buffer(vm, &buffer);
}

static Value slice_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (!value_is_slice(other))
        return VALUE_NOT_IMPLEMENTED;
    Value left = parts_of(vm, self), right = parts_of(vm, other);
    Value result = vm_failed(vm) ? VALUE_EMPTY : value_compare(vm, operation, left, right);
    value_release(vm, left);
    value_release(vm, right);
    return result;
}

NATIVE(slice_construct) {
    if (value_is_empty(args[1]))
        return slice_new(vm, VALUE_NONE, args[0], VALUE_NONE);
    return slice_new(vm, args[0], args[1], args[2]);
}

NATIVE(slice_indices) {
    SliceIndices indices;
    if (args[0].integer < 0)
        return vm_raise(vm, ValueError, "length should not be negative");
    if (!slice_resolve(vm, as_slice(self), args[0].integer, &indices))
        return VALUE_EMPTY;
    return tuple_from_integers(vm, (int64_t[]){indices.start, indices.stop, indices.step}, 3);
}

GETTER(slice_part) {
    return value_retain(*(Value *)((char *)self.object + vm->variant));
}

static const NativeSpec methods[] = {
    {"__new__", slice_construct, "start, stop = _, step = _, /"},
    {"indices", slice_indices, "length: int, /"},
    {0},
};

static const GetterSpec getters[] = {
    {"start", slice_part, .variant = offsetof(Slice, start)},
    {"stop", slice_part, .variant = offsetof(Slice, stop)},
    {"step", slice_part, .variant = offsetof(Slice, step)},
    {0},
};

const TypeSpec slice_type = {
    .name = "slice",
    .size = sizeof(Slice),
    .flags = TYPE_FINAL,
    .slots = {.traverse = slice_traverse, .repr = slice_repr, .compare = slice_compare},
    .methods = methods,
    .getters = getters,
};
