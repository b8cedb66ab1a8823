/* A parcel is a row of items in prefix order: `(1, "ab")` is TUPLE 2, IMMEDIATE 1, STR 2 and then its bytes. */
#include "stdlib/core/parcel.h"

#include "stdlib/tensor/array.h"

#include <stdlib.h>

typedef enum ItemKind { ITEM_IMMEDIATE, ITEM_STR, ITEM_BYTES, ITEM_TUPLE, ITEM_LIST, ITEM_ARRAY } ItemKind;

/* The head of an item. An array's is followed by its shape, and then by its elements. */
struct Parcel {
    _Alignas(16) Value immediate;
    size_t length; /* Of text or elements in bytes, or of a sequence in items. */
    ItemKind kind;
    Dtype dtype;
};

/* With no `start`, it only measures. */
typedef struct Packer {
    VM *vm;
    char *start;
    size_t size;
} Packer;

static size_t padded(size_t size) {
    return (size + _Alignof(Parcel) - 1) & -_Alignof(Parcel);
}

/* Gives the room, which is filled if there are `bytes`. */
static void *put(Packer *packer, const void *bytes, size_t length) {
    char *room = packer->start ? packer->start + packer->size : NULL;
    packer->size += padded(length);
    return room && bytes ? memcpy(room, bytes, length) : room;
}

static void put_head(Packer *packer, Parcel head) {
    put(packer, &head, sizeof head);
}

static bool pack_text(Packer *packer, ItemKind kind, const char *bytes, size_t length) {
    put_head(packer, (Parcel){.kind = kind, .length = length});
    put(packer, bytes, length);
    return true;
}

static bool pack_array(Packer *packer, Value array) {
    Scope scope = scope_enter(packer->vm, FLAVOUR_HOST);
    Tensor *tensor = scope_operand(&scope, array);
    if (!tensor)
        return scope_leave(&scope, false);
    size_t length = shape_count(&tensor->shape) * dtype_size(tensor->dtype);
    put_head(packer, (Parcel){.kind = ITEM_ARRAY, .length = length, .dtype = tensor->dtype});
    put(packer, &tensor->shape, sizeof tensor->shape);
    void *room = put(packer, NULL, length);
    return scope_leave(&scope, !room || !length || tensor_read_into(scope.runtime, tensor, room));
}

static bool pack(Packer *packer, Value value);

static bool pack_sequence(Packer *packer, ItemKind kind, const Value *items, size_t count) {
    put_head(packer, (Parcel){.kind = kind, .length = count});
    bool is_packed = vm_check_stack(packer->vm);
    for (size_t i = 0; is_packed && i < count; i++)
        is_packed = pack(packer, items[i]);
    return is_packed;
}

static bool pack(Packer *packer, Value value) {
    if (value.tag != TAG_OBJECT) {
        put_head(packer, (Parcel){.kind = ITEM_IMMEDIATE, .immediate = value});
        return true;
    }
    if (value_is_str(value))
        return pack_text(packer, ITEM_STR, as_str(value)->bytes, as_str(value)->length);
    if (value_is_bytes(value))
        return pack_text(packer, ITEM_BYTES, as_bytes(value)->bytes, as_bytes(value)->length);
    if (value_is_tuple(value))
        return pack_sequence(packer, ITEM_TUPLE, as_tuple(value)->items, as_tuple(value)->count);
    if (value_is_list(value))
        return pack_sequence(packer, ITEM_LIST, as_list(value)->items, as_list(value)->count);
    /* No script code may run between measuring and filling, as it would for an array that has yet to be filled. */
    const Variable *variable = value_is_array(value) ? &((ArrayObject *)value.object)->variable : NULL;
    if (variable && !value_is_tensor(value) && (variable->value || variable->alias))
        return pack_array(packer, value);
    return vm_fail(packer->vm, TypeError, "a %s cannot go to another thread", value_type_name(packer->vm, value));
}

Parcel *parcel_pack(VM *vm, Value value) {
    Packer measure = {vm, NULL, 0};
    if (!pack(&measure, value))
        return NULL;
    Packer packer = {vm, malloc(measure.size), 0};
    if (!packer.start)
        vm_raise_out_of_memory(vm);
    else if (pack(&packer, value))
        return (Parcel *)packer.start;
    free(packer.start);
    return NULL;
}

static const void *take(const char **next, size_t length) {
    const void *taken = *next;
    *next += padded(length);
    return taken;
}

static Value unpack_array(VM *vm, const Parcel *head, const char **next) {
    const Shape *shape = take(next, sizeof *shape);
    const void *elements = take(next, head->length);
    void *room;
    Tensor *tensor = tensor_new(vm_runtime(vm), head->dtype, shape, &room);
    if (tensor && head->length)
        memcpy(room, elements, head->length);
    return flavour_wrap(vm, FLAVOUR_HOST, tensor);
}

static Value unpack(VM *vm, const char **next) {
    const Parcel *head = take(next, sizeof *head);
    switch (head->kind) {
    case ITEM_IMMEDIATE: return head->immediate;
    case ITEM_STR: return str_new(vm, take(next, head->length), head->length);
    case ITEM_BYTES: return bytes_new(vm, take(next, head->length), head->length);
    case ITEM_ARRAY: return unpack_array(vm, head, next);
    default: break;
    }
    List *items = vm_check_stack(vm) ? list_new(vm, head->length) : NULL;
    for (size_t i = 0; items && i < head->length && list_append_owned(vm, items, unpack(vm, next));)
        i++;
    Value sequence = VALUE_EMPTY;
    if (items && !vm_failed(vm))
        sequence = head->kind == ITEM_LIST ? value_or_none(items) : tuple_from_array(vm, items->items, items->count);
    object_release(vm, items);
    return sequence;
}

Value parcel_unpack(VM *vm, const Parcel *parcel) {
    const char *next = (const char *)parcel;
    return unpack(vm, &next);
}
