#include "vm/types/collection/sequence.h"

#include "vm/types/collection/item.h"

bool subscript_read(VM *vm, Value key, const char *complaint, int64_t *index) {
    if (LIKELY(key.tag == TAG_INT)) {
        *index = key.integer;
        return true;
    }
    if (!value_has_unary(vm, UNARY_INDEX, key))
        return vm_fail(vm, TypeError, complaint, value_type_name(vm, key));
    if (value_to_int(vm, key, index))
        return true;
    return vm_catch(vm, OverflowError) &&
           vm_fail(vm, IndexError, "cannot fit '%s' into an index-sized integer", value_type_name(vm, key));
}

int repetition_read(VM *vm, const TypeSpec *spec, Value left, Value right, Value *sequence, size_t *times) {
    bool on_left = value_is(left, spec);
    Value factor = on_left ? right : left;
    *sequence = on_left ? left : right;
    int64_t number;
    if (!value_has_unary(vm, UNARY_INDEX, factor))
        return 0;
    if (!value_to_int(vm, factor, &number)) {
        if (vm_catch(vm, OverflowError))
            vm_raise(vm, OverflowError, "cannot fit '%s' into an index-sized integer", value_type_name(vm, factor));
        return -1;
    }
    *times = number < 0 ? 0 : number;
    return 1;
}

bool repetition_size(VM *vm, size_t length, size_t times, size_t item_size, size_t *total) {
    if (!__builtin_mul_overflow(length, times, total) && *total <= PTRDIFF_MAX / item_size)
        return true;
    vm_raise_out_of_memory(vm);
    return false;
}

Value sequence_refuse(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right) {
    bool on_left = value_is(left, spec);
    if (operation == BINARY_MULTIPLY)
        return vm_raise(vm, TypeError, "can't multiply sequence by non-int of type '%s'",
                        value_type_name(vm, on_left ? right : left));
    if (!on_left)
        return VALUE_NOT_IMPLEMENTED;
    return vm_raise(vm, TypeError, "can only concatenate %s (not \"%s\") to %s", spec->name, value_type_name(vm, right),
                    spec->name);
}

/* A list or a tuple, as `model` is, whose `count` items the caller fills at once. */
static Value allocate_like(VM *vm, Value model, size_t count, Value **items) {
    if (value_is_tuple(model)) {
        Tuple *tuple = tuple_new(vm, count);
        *items = tuple ? tuple->items : NULL;
        return value_object(tuple);
    }
    List *list = list_new(vm, count);
    if (list)
        list->count = count;
    *items = list ? list->items : NULL;
    return value_object(list);
}

Value sequence_repr(VM *vm, Value self) {
    bool is_list = value_is_list(self);
    if (!repr_enter(self.object))
        return str_from_text(vm, is_list ? "[...]" : "(...)");
    Buffer buffer = vm_buffer(vm);
    buffer_append_byte(&buffer, is_list ? '[' : '(');
    for (size_t i = 0; i < sequence_items(self).count; i++) {
        buffer_append(&buffer, ", ", i ? 2 : 0);
        if (!vm_poll_seldom(vm, i) || !buffer_append_repr(vm, &buffer, sequence_items(self).items[i]))
            break;
    }
    buffer_append_text(&buffer, is_list ? "]" : as_tuple(self)->count == 1 ? ",)" : ")");
    repr_leave(self.object);
    return str_from_buffer(vm, &buffer);
}

Value sequence_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (!value_is(other, self.object->type->spec))
        return VALUE_NOT_IMPLEMENTED;
    bool equality = operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL;
    ValueSpan left = sequence_items(self), right = sequence_items(other);
    if (equality && left.count != right.count && value_is_list(self))
        return value_bool(operation == COMPARE_NOT_EQUAL);
    size_t i = 0;
    for (int equal = 1; i < left.count && i < right.count && equal; i += equal) {
        if ((equal = item_equal(vm, left.items[i], right.items[i])) < 0 || !vm_poll(vm))
            return VALUE_EMPTY;
        left = sequence_items(self);
        right = sequence_items(other);
    }
    if (i >= left.count || i >= right.count)
        return value_bool(order_satisfies(operation, (left.count > right.count) - (left.count < right.count)));
    if (equality)
        return value_bool(operation == COMPARE_NOT_EQUAL);
    Value pair[] = {value_retain(left.items[i]), value_retain(right.items[i])};
    Value result = value_compare(vm, operation, pair[0], pair[1]);
    values_release(vm, pair, 2);
    return result;
}

static Value concatenate(VM *vm, Value left, Value right) {
    ValueSpan first = sequence_items(left), second = sequence_items(right);
    Value *items, result = allocate_like(vm, left, first.count + second.count, &items);
    if (items) {
        values_copy(items, first.items, first.count);
        values_copy(items + first.count, second.items, second.count);
    }
    return result;
}

static Value repeat(VM *vm, Value sequence, size_t times) {
    ValueSpan source = sequence_items(sequence);
    size_t total;
    if (!repetition_size(vm, source.count, times, sizeof(Value), &total))
        return VALUE_EMPTY;
    Value *items, result = allocate_like(vm, sequence, total, &items);
    for (size_t at = 0, turn = 0; items && at < total; at += source.count, turn++) {
        if (!vm_poll_seldom(vm, turn)) {
            if (value_is_list(result))
                as_list(result)->count = at;
            return after_releasing(vm, result, VALUE_EMPTY);
        }
        values_copy(items + at, source.items, source.count);
    }
    return result;
}

Value sequence_binary(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right) {
    if (operation == BINARY_ADD && value_is(left, spec) && value_is(right, spec))
        return concatenate(vm, left, right);
    Value sequence;
    size_t times;
    int found = operation == BINARY_MULTIPLY ? repetition_read(vm, spec, left, right, &sequence, &times) : 0;
    return found < 0 ? VALUE_EMPTY
           : found   ? repeat(vm, sequence, times)
                     : sequence_refuse(vm, spec, operation, left, right);
}

int64_t sequence_length(VM *vm UNUSED, Value self) {
    return (int64_t)sequence_items(self).count;
}

static Value get_slice(VM *vm, Value self, const Slice *slice) {
    SliceIndices picked;
    if (!slice_unpack(vm, slice, &picked))
        return VALUE_EMPTY;
    ValueSpan source = sequence_items(self);
    slice_fit(&picked, (int64_t)source.count);
    if (value_is_exactly(self, &tuple_type) && picked.step == 1 && (size_t)picked.count == source.count)
        return value_retain(self);
    Value *items, result = allocate_like(vm, self, picked.count, &items);
    for (int64_t i = 0; items && i < picked.count; i++)
        items[i] = value_retain(source.items[picked.start + i * picked.step]);
    return result;
}

Value sequence_get_item(VM *vm, Value self, Value key) {
    if (value_is_slice(key))
        return get_slice(vm, self, as_slice(key));
    const char *complaint = value_is_list(self) ? "list indices must be integers or slices, not %s"
                                                : "tuple indices must be integers or slices, not %s";
    int64_t index;
    if (!subscript_read(vm, key, complaint, &index))
        return VALUE_EMPTY;
    ValueSpan span = sequence_items(self);
    if (!index_fit(&index, span.count))
        return vm_raise(vm, IndexError, "%s index out of range", self.object->type->spec->name);
    return value_retain(span.items[index]);
}

int64_t sequence_find(VM *vm, Value self, Value item, size_t start, size_t stop) {
    for (size_t i = start; i < stop && i < sequence_items(self).count; i++) {
        int equal = item_equal(vm, sequence_items(self).items[i], item);
        if (equal)
            return equal < 0 ? FIND_FAILED : (int64_t)i;
    }
    return FIND_ABSENT;
}

int sequence_contains(VM *vm, Value self, Value item) {
    int64_t position = sequence_find(vm, self, item, 0, SIZE_MAX);
    return position == FIND_FAILED ? -1 : position >= 0;
}

Value sequence_index(NATIVE_PARAMETERS) {
    int64_t start = 0, stop = INT64_MAX;
    if (value_is_none(args[1]) || value_is_none(args[2]))
        return vm_raise(vm, TypeError, "slice indices must be integers or have an __index__ method");
    if (!slice_read_bound(vm, args[1], &start) || !slice_read_bound(vm, args[2], &stop))
        return VALUE_EMPTY;
    size_t length = sequence_items(self).count;
    int64_t position =
        sequence_find(vm, self, args[0], bound_fit(start, length), stop < 0 ? bound_fit(stop, length) : (size_t)stop);
    if (position != FIND_ABSENT)
        return position < 0 ? VALUE_EMPTY : value_int(position);
    if (value_is_list(self))
        return vm_raise_repr(vm, ValueError, "%s is not in list", args[0]);
    return vm_raise(vm, ValueError, "tuple.index(x): x not in tuple");
}

Value sequence_count(NATIVE_PARAMETERS) {
    int64_t total = 0, position = -1;
    while ((position = sequence_find(vm, self, args[0], position + 1, SIZE_MAX)) >= 0)
        total++;
    return position == FIND_FAILED ? VALUE_EMPTY : value_int(total);
}

Value sequence_iterate(VM *vm, Value self) {
    SequenceIterator *iterator = object_new(vm, value_is_list(self) ? &list_iterator_type : &tuple_iterator_type);
    if (iterator)
        iterator->sequence = object_retain(self.object);
    return value_object(iterator);
}

static void iterator_traverse(Object *self, Visitor *visitor) {
    visit_object(visitor, &((SequenceIterator *)self)->sequence);
}

static Value iterator_next(VM *vm, Value self) {
    SequenceIterator *iterator = (SequenceIterator *)self.object;
    Object *sequence = iterator->sequence;
    if (!sequence)
        return VALUE_EMPTY;
    ValueSpan span = sequence_items(value_object(sequence));
    if (iterator->index < span.count)
        return value_retain(span.items[iterator->index++]);
    iterator->sequence = NULL;
    object_release(vm, sequence);
    return VALUE_EMPTY;
}

#define SEQUENCE_ITERATOR(type_name)                                                                                   \
    {                                                                                                                  \
        .name = type_name, .size = sizeof(SequenceIterator), .flags = TYPE_FINAL,                                      \
        .slots = {.traverse = iterator_traverse, .next = iterator_next},                                               \
    }

const TypeSpec list_iterator_type = SEQUENCE_ITERATOR("list_iterator");
const TypeSpec tuple_iterator_type = SEQUENCE_ITERATOR("tuple_iterator");
