/* `memoryview`: a run of the bytes of a bytes or a bytearray, without a copy. It has no strides and no other formats.
 * A bytearray can shrink under its views, which then see only what is left. */
#include "vm/object/layout.h"
#include "vm/types/collection/sequence.h"
#include "vm/types/text/binary.h"

typedef struct MemoryView {
    Object header;
    Value owner; /* Empty once released. */
    size_t start, length;
} MemoryView;

static MemoryView *as_view(Value value) {
    return (MemoryView *)value.object;
}

bool memoryview_span(Value value, ByteSpan *span) {
    const MemoryView *view = as_view(value);
    if (!value_as_byte_span(view->owner, span))
        return false;
    size_t start = bound_fit((int64_t)view->start, span->length);
    *span = (ByteSpan){span->bytes + start, bound_fit((int64_t)view->length, span->length - start)};
    return true;
}

static bool is_usable(VM *vm, Value self) {
    return !value_is_empty(as_view(self)->owner) ||
           vm_fail(vm, ValueError, "operation forbidden on released memoryview object");
}

static Value view_new(VM *vm, Value source, size_t start, size_t length) {
    bool nested = value_is(source, &memoryview_type);
    MemoryView *view = !nested || is_usable(vm, source) ? object_new(vm, &memoryview_type) : NULL;
    if (view) {
        view->owner = value_retain(nested ? as_view(source)->owner : source);
        view->start = start + (nested ? as_view(source)->start : 0);
        view->length = length;
    }
    return value_object(view);
}

NATIVE(view_construct) {
    if (!value_is(args[0], &memoryview_type) && !value_as_byte_span(args[0], &(ByteSpan){0}))
        return vm_raise(vm, TypeError, "memoryview: a bytes-like object is required, not '%s'",
                        value_type_name(vm, args[0]));
    return view_new(vm, args[0], 0, text_count(args[0]));
}

static void view_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((MemoryView *)self)->owner);
}

static Value view_repr(VM *vm, Value self) {
    return str_printf(vm, "<%smemory at %p>", value_is_empty(as_view(self)->owner) ? "released " : "",
                      (void *)self.object);
}

static Value view_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    bool equality = operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL;
    return equality && !value_is_empty(as_view(self)->owner) ? text_compare(vm, operation, self, other)
                                                             : VALUE_NOT_IMPLEMENTED;
}

static int64_t view_length(VM *vm, Value self) {
    return is_usable(vm, self) ? text_length(vm, self) : -1;
}

static Value view_iterate(VM *vm, Value self) {
    return is_usable(vm, self) ? text_iterate(vm, self) : VALUE_EMPTY;
}

/* The bytes that a subscript picks. Nothing that could move them runs after they are chosen. */
static bool pick(VM *vm, Value self, Value key, SliceIndices *picked) {
    *picked = (SliceIndices){.step = 1, .count = 1};
    bool read = value_is_slice(key)
                    ? slice_unpack(vm, as_slice(key), picked)
                    : subscript_read(vm, key, "memoryview: invalid slice key of type %s", &picked->start);
    if (!read || !is_usable(vm, self))
        return false;
    if (!value_is_slice(key))
        return index_fit(&picked->start, text_count(self)) ||
               vm_fail(vm, IndexError, "index out of bounds on dimension 1");
    slice_fit(picked, (int64_t)text_count(self));
    return picked->step == 1 || vm_fail(vm, NotImplementedError, "a slice of a memoryview cannot have a step");
}

static Value view_get_item(VM *vm, Value self, Value key) {
    SliceIndices picked;
    if (!pick(vm, self, key, &picked))
        return VALUE_EMPTY;
    return value_is_slice(key) ? view_new(vm, self, picked.start, picked.count)
                               : value_int((uint8_t)text_of(self).bytes[picked.start]);
}

static bool view_set_item(VM *vm, Value self, Value key, Value value) {
    if (value_is_bytes(as_view(self)->owner) || value_is_empty(value))
        return vm_fail(vm, TypeError,
                       value_is_empty(value) ? "cannot delete memory" : "cannot modify read-only memory");
    char byte;
    ByteSpan source = {&byte, 1};
    SliceIndices picked;
    if ((!value_is_slice(key) && !value_to_byte(vm, value, "byte", &byte)) || !pick(vm, self, key, &picked) ||
        (value_is_slice(key) && !value_to_byte_span(vm, value, &source)))
        return false;
    if (source.length != (size_t)picked.count)
        return vm_fail(vm, ValueError, "memoryview assignment: lvalue and rvalue have different structures");
    if (source.length > 0)
        memmove((char *)text_of(self).bytes + picked.start, source.bytes, source.length);
    return true;
}

NATIVE(method_enter) {
    return is_usable(vm, self) ? value_retain(self) : VALUE_EMPTY;
}

NATIVE(method_release) {
    value_replace(vm, &as_view(self)->owner, VALUE_EMPTY);
    return VALUE_NONE;
}

NATIVE(method_hex) {
    return is_usable(vm, self) ? bytes_method_hex(vm, self, args, count, keywords) : VALUE_EMPTY;
}

NATIVE(method_to_bytes) {
    return is_usable(vm, self) ? bytes_new(vm, text_of(self).bytes, text_of(self).length) : VALUE_EMPTY;
}

NATIVE(method_to_list) {
    return list_from_iterable(vm, self);
}

GETTER(get_size) {
    return is_usable(vm, self) ? value_int(text_length(vm, self)) : VALUE_EMPTY;
}

GETTER(get_owner) {
    return is_usable(vm, self) ? value_retain(as_view(self)->owner) : VALUE_EMPTY;
}

GETTER(get_read_only) {
    return is_usable(vm, self) ? value_bool(value_is_bytes(as_view(self)->owner)) : VALUE_EMPTY;
}

static const NativeSpec methods[] = {
    {"__new__", view_construct, "object"},
    {"__enter__", method_enter, ""},
    {"__exit__", method_release, "*exception"},
    {"hex", method_hex, "sep = _, bytes_per_sep: int = 1"},
    {"release", method_release, ""},
    {"tobytes", method_to_bytes, ""},
    {"tolist", method_to_list, ""},
    {0},
};

const TypeSpec memoryview_type = {
    .name = "memoryview",
    .size = sizeof(MemoryView),
    .flags = TYPE_FINAL,
    .slots = {.traverse = view_traverse,
              .repr = view_repr,
              .compare = view_compare,
              .length = view_length,
              .get_item = view_get_item,
              .set_item = view_set_item,
              .iterate = view_iterate},
    .methods = methods,
    .getters = (const GetterSpec[]){{"nbytes", get_size}, {"obj", get_owner}, {"readonly", get_read_only}, {0}},
};
