/* The built-in exception classes. All share one struct; what is particular to a kind is in the instance dict. */
#include "vm/object/layout.h"
#include "vm/types/text/utf8.h"

static ExceptionObject *as_exception(Value value) {
    return (ExceptionObject *)value.object;
}

static ValueSpan arguments_of(Value self) {
    Tuple *args = as_exception(self)->args;
    return args ? (ValueSpan){args->items, args->count} : (ValueSpan){0};
}

/* Consumes `owned`. */
static bool set_arguments(VM *vm, Value self, Value owned) {
    if (value_is_empty(owned))
        return false;
    object_assign(vm, &as_exception(self)->args, owned.object);
    value_release(vm, owned);
    return true;
}

NATIVE(exception_construct) {
    Type *type = as_type(self);
    if (type->exact == &exception_types[OSError] && count >= 2 && args[0].tag == TAG_INT &&
        !(type = vm_type(vm, &exception_types[exception_kind_of_errno(args[0].integer)])))
        return VALUE_EMPTY;
    Value exception = value_object(object_new_of(vm, type, 0));
    if (!value_is_empty(exception) && count && !set_arguments(vm, exception, tuple_from_array(vm, args, count)))
        return after_releasing(vm, exception, VALUE_EMPTY);
    return exception;
}

NATIVE(exception_init) {
    if (keywords)
        return vm_raise(vm, TypeError, "%s() takes no keyword arguments", self.object->type->name);
    ValueSpan held = arguments_of(self);
    if (held.count == count && (!count || (count == 1 && value_identical(held.items[0], args[0]))))
        return VALUE_NONE;
    return value_none_if(set_arguments(vm, self, tuple_from_array(vm, args, count)));
}

NATIVE(exception_with_traceback) {
    Str *name = vm_intern_text(vm, "__traceback__");
    return name && value_set_attribute(vm, self, name, args[0]) ? value_retain(self) : VALUE_EMPTY;
}

NATIVE(exception_add_note) {
    Dict *dict = object_dict(vm, self.object);
    if (!dict || (value_is_empty(dict_get_text(dict, "__notes__")) &&
                  !dict_set_text(vm, dict, "__notes__", value_object(list_new(vm, 1)))))
        return VALUE_EMPTY;
    Value notes = dict_get_text(dict, "__notes__");
    if (!value_is_list(notes))
        return vm_raise(vm, TypeError, "Cannot add note: __notes__ is not a list");
    return value_none_if(list_append(vm, as_list(notes), args[0]));
}

static Value exception_str(VM *vm, Value self) {
    Value args = value_retain(value_object(as_exception(self)->args));
    if (!arguments_of(self).count)
        return after_releasing(vm, args, str_new(vm, "", 0));
    return after_releasing(vm, args, value_str(vm, as_tuple(args)->count == 1 ? as_tuple(args)->items[0] : args));
}

static Value exception_repr(VM *vm, Value self) {
    Tuple *args = object_retain(as_exception(self)->args);
    Buffer buffer = vm_buffer(vm);
    buffer_printf(&buffer, "%s(", self.object->type->name);
    for (size_t i = 0; args && i < args->count && !vm_failed(vm); i++) {
        buffer_append_text(&buffer, i ? ", " : "");
        buffer_append_repr(vm, &buffer, args->items[i]);
    }
    buffer_append_byte(&buffer, ')');
    object_release(vm, args);
    return str_from_buffer(vm, &buffer);
}

static void exception_traverse(Object *self, Visitor *visitor) {
    ExceptionObject *exception = (ExceptionObject *)self;
    visit_object(visitor, &exception->args);
    visit_object(visitor, &exception->traceback);
    visit_object(visitor, &exception->cause);
    visit_object(visitor, &exception->context);
}

GETTER(exception_get_args) {
    return as_exception(self)->args ? value_or_none(as_exception(self)->args) : value_object(tuple_new(vm, 0));
}

SETTER(exception_set_args) {
    return value_is_empty(value) ? vm_fail(vm, TypeError, "args may not be deleted")
                                 : set_arguments(vm, self, tuple_from_iterable(vm, value));
}

GETTER(exception_get_traceback) {
    return value_or_none(as_exception(self)->traceback);
}

SETTER(exception_set_traceback) {
    if (!value_is_none(value) && !value_is_exactly(value, &traceback_type))
        return vm_fail(vm, TypeError, "__traceback__ must be a traceback or None");
    object_assign(vm, &as_exception(self)->traceback, value.object);
    return true;
}

enum { CONTEXT, CAUSE };

GETTER(exception_get_link) {
    return value_or_none(vm->variant == CAUSE ? as_exception(self)->cause : as_exception(self)->context);
}

SETTER(exception_set_link) {
    ExceptionObject *exception = as_exception(self);
    bool is_cause = vm->variant == CAUSE;
    if (!value_is_none(value) && !value_is_exception(value))
        return vm_fail(vm, TypeError, "exception %s must be None or derive from BaseException",
                       is_cause ? "cause" : "context");
    exception->suppress_context |= is_cause;
    object_assign(vm, is_cause ? &exception->cause : &exception->context, value.object);
    return true;
}

GETTER(exception_get_suppress) {
    return value_bool(as_exception(self)->suppress_context);
}

SETTER(exception_set_suppress) {
    if (value.tag != TAG_BOOL)
        return vm_fail(vm, TypeError, "attribute value type must be bool");
    as_exception(self)->suppress_context = value.integer;
    return true;
}

/* The fields of particular kinds. Each is None until it is set. */

/* clang-format off */
#define FIELDS(X)                                                                                                      \
    X(msg) X(filename) X(lineno) X(offset) X(text) X(end_lineno) X(end_offset)                                         \
    X(encoding) X(object) X(start) X(end) X(reason)                                                                    \
    X(number) X(strerror) X(filename2) X(name) X(path) X(obj) X(value) X(code)
typedef enum Field {
#define X(field) FIELD_##field,
    FIELDS(X)
#undef X
} Field;

static const char *const field_names[] = {
#define X(field) #field,
    FIELDS(X)
#undef X
};
/* clang-format on */

/* `errno` is a macro, and so cannot be listed as itself. */
static const char *field_name(Field field) {
    return field == FIELD_number ? "errno" : field_names[field];
}

/* Borrowed. */
static Value field_of(Value self, Field field) {
    const Dict *dict = object_extras(self.object)->dict;
    Value value = dict ? dict_get_text(dict, field_name(field)) : VALUE_EMPTY;
    if (!value_is_empty(value))
        return value;
    ValueSpan args = arguments_of(self);
    if (field == FIELD_code && args.count > 1)
        return value_object(as_exception(self)->args);
    return args.count && (field == FIELD_value || field == FIELD_code || field == FIELD_msg) ? args.items[0]
                                                                                             : VALUE_NONE;
}

static bool set_field(VM *vm, Value self, Field field, Value value) {
    Dict *dict = object_dict(vm, self.object);
    return dict && dict_set_text(vm, dict, field_name(field), value_is_empty(value) ? VALUE_NONE : value_retain(value));
}

static bool set_fields(VM *vm, Value self, Field first, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!set_field(vm, self, first + i, values[i]))
            return false;
    return true;
}

GETTER(field_get) {
    return value_retain(field_of(self, vm->variant));
}

SETTER(field_set) {
    return set_field(vm, self, vm->variant, value);
}

static void append_field(VM *vm, Buffer *buffer, const char *before, Value self, Field field, bool as_repr) {
    Value value = value_retain(field_of(self, field));
    buffer_append_text(buffer, before);
    if (!vm_failed(vm))
        (as_repr ? buffer_append_repr : buffer_append_str)(vm, buffer, value);
    value_release(vm, value);
}

/* For the kinds that take `name=`, and one more keyword, which is the row's variant. */
NATIVE(named_error_init) {
    Field other = vm->variant;
    for (size_t i = 0; i < keyword_count(keywords); i++) {
        const Str *keyword = as_str(keywords->items[i]);
        Field field = str_equals_text(keyword, "name") ? FIELD_name : other;
        if (!str_equals_text(keyword, field_name(field)))
            return vm_raise(vm, TypeError, "'%s' is an invalid keyword argument for %s()", keyword->bytes,
                            self.object->type->name);
        if (!set_field(vm, self, field, args[count + i]))
            return VALUE_EMPTY;
    }
    return exception_init(vm, self, args, count, NULL);
}

static Value key_error_str(VM *vm, Value self) {
    if (arguments_of(self).count != 1)
        return exception_str(vm, self);
    Value key = value_retain(arguments_of(self).items[0]);
    return after_releasing(vm, key, value_repr(vm, key));
}

NATIVE(os_error_init) {
    if (count < 2 || count > 5)
        return exception_init(vm, self, args, count, keywords);
    bool has_file = count > 2 && !value_is_none(args[2]);
    if (!set_fields(vm, self, FIELD_number, args, 2) || (has_file && !set_field(vm, self, FIELD_filename, args[2])) ||
        (count == 5 && !set_field(vm, self, FIELD_filename2, args[4])))
        return VALUE_EMPTY;
    return exception_init(vm, self, args, has_file ? 2 : count, keywords);
}

static Value os_error_str(VM *vm, Value self) {
    bool has_file = !value_is_none(field_of(self, FIELD_filename));
    if (!has_file && (value_is_none(field_of(self, FIELD_number)) || value_is_none(field_of(self, FIELD_strerror))))
        return exception_str(vm, self);
    Buffer buffer = vm_buffer(vm);
    append_field(vm, &buffer, "[Errno ", self, FIELD_number, false);
    append_field(vm, &buffer, "] ", self, FIELD_strerror, false);
    if (has_file)
        append_field(vm, &buffer, ": ", self, FIELD_filename, true);
    if (has_file && !value_is_none(field_of(self, FIELD_filename2)))
        append_field(vm, &buffer, " -> ", self, FIELD_filename2, true);
    return str_from_buffer(vm, &buffer);
}

NATIVE(syntax_error_init) {
    if (count && !set_field(vm, self, FIELD_msg, args[0]))
        return VALUE_EMPTY;
    if (count == 2) {
        Value place = tuple_from_iterable(vm, args[1]);
        if (value_is_empty(place))
            return place;
        size_t length = as_tuple(place)->count;
        bool done = length == 4 || length == 6 ? set_fields(vm, self, FIELD_filename, as_tuple(place)->items, length)
                                               : vm_fail(vm, TypeError, "the place of a SyntaxError has 4 or 6 parts");
        value_release(vm, place);
        if (!done)
            return VALUE_EMPTY;
    }
    return exception_init(vm, self, args, count, keywords);
}

static Value syntax_error_str(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    append_field(vm, &buffer, "", self, FIELD_msg, false);
    Value file = field_of(self, FIELD_filename), line = field_of(self, FIELD_lineno);
    if (value_is_str(file)) {
        const char *slash = strrchr(as_str(file)->bytes, '/');
        buffer_printf(&buffer, " (%s", slash ? slash + 1 : as_str(file)->bytes);
    }
    if (line.tag == TAG_INT)
        buffer_printf(&buffer, "%sline %lld", value_is_str(file) ? ", " : " (", (long long)line.integer);
    buffer_append_text(&buffer, value_is_str(file) || line.tag == TAG_INT ? ")" : "");
    return str_from_buffer(vm, &buffer);
}

NATIVE(codec_error_init) {
    return set_fields(vm, self, FIELD_encoding, args, count) ? exception_init(vm, self, args, count, NULL)
                                                             : VALUE_EMPTY;
}

static Value codec_error_str(VM *vm, Value self) {
    Value first = field_of(self, FIELD_start), last = field_of(self, FIELD_end);
    if (first.tag != TAG_INT || last.tag != TAG_INT || last.integer < 0)
        return exception_str(vm, self);
    Buffer buffer = vm_buffer(vm);
    append_field(vm, &buffer, "'", self, FIELD_encoding, false);
    Value object = field_of(self, FIELD_object);
    long long start = first.integer, end = last.integer - 1;
    ByteSpan bytes;
    if (start == end && value_is_str(object) && (size_t)start < as_str(object)->count) {
        const char *character = as_str(object)->bytes + str_offset(as_str(object), (size_t)start);
        uint32_t point = utf8_next(&character);
        buffer_printf(&buffer, "' codec can't encode character '\\%c%0*x' in position %lld",
                      point <= 0xFF     ? 'x'
                      : point <= 0xFFFF ? 'u'
                                        : 'U',
                      point <= 0xFF     ? 2
                      : point <= 0xFFFF ? 4
                                        : 8,
                      point, start);
    } else if (start == end && value_as_byte_span(object, &bytes) && (size_t)start < bytes.length) {
        buffer_printf(&buffer, "' codec can't decode byte 0x%02x in position %lld", (uint8_t)bytes.bytes[start], start);
    } else {
        buffer_printf(&buffer, "' codec can't %s in position %lld-%lld",
                      value_is_str(object) ? "encode characters" : "decode bytes", start, end);
    }
    append_field(vm, &buffer, ": ", self, FIELD_reason, false);
    return str_from_buffer(vm, &buffer);
}

static const NativeSpec base_methods[] = {
    {"__new__", exception_construct},
    {"__init__", exception_init},
    {"with_traceback", exception_with_traceback, "traceback, /"},
    {"add_note", exception_add_note, "note: str, /"},
    {0},
};

static const GetterSpec base_getters[] = {
    {"args", exception_get_args, exception_set_args},
    {"__traceback__", exception_get_traceback, exception_set_traceback},
    {"__context__", exception_get_link, exception_set_link, CONTEXT},
    {"__cause__", exception_get_link, exception_set_link, CAUSE},
    {"__suppress_context__", exception_get_suppress, exception_set_suppress},
    {0},
};

/* clang-format off */
#define FIELD(field) {#field, field_get, field_set, FIELD_##field}
#define GETTERS(...) .getters = (const GetterSpec[]){__VA_ARGS__, {0}}
#define INIT(...) .methods = (const NativeSpec[]){{"__init__", __VA_ARGS__}, {0}}
#define CODEC_ERROR(object_type)                                                                                       \
    ~, .slots.str = codec_error_str,                                                                                   \
    INIT(codec_error_init, "encoding: str, object" object_type ", start: int, end: int, reason: str, /"),              \
    GETTERS(FIELD(encoding), FIELD(object), FIELD(start), FIELD(end), FIELD(reason))

/* What a kind adds to its base. Each starts with a placeholder, so that a kind with no such macro adds nothing. */
#define ADDED_BY_SystemExit ~, GETTERS(FIELD(code))
#define ADDED_BY_StopIteration ~, GETTERS(FIELD(value))
#define ADDED_BY_KeyError ~, .slots.str = key_error_str
#define ADDED_BY_AttributeError ~, INIT(named_error_init, .variant = FIELD_obj), GETTERS(FIELD(name), FIELD(obj))
#define ADDED_BY_NameError ~, INIT(named_error_init, .variant = FIELD_name), GETTERS(FIELD(name))
#define ADDED_BY_ImportError                                                                                           \
    ~, INIT(named_error_init, .variant = FIELD_path), GETTERS(FIELD(msg), FIELD(name), FIELD(path))
#define ADDED_BY_OSError                                                                                               \
    ~, .slots.str = os_error_str, INIT(os_error_init),                                                                 \
    GETTERS({"errno", field_get, field_set, FIELD_number}, FIELD(strerror), FIELD(filename), FIELD(filename2))
#define ADDED_BY_SyntaxError                                                                                           \
    ~, .slots.str = syntax_error_str, INIT(syntax_error_init),                                                         \
    GETTERS(FIELD(msg), FIELD(filename), FIELD(lineno), FIELD(offset), FIELD(text), FIELD(end_lineno), FIELD(end_offset))
#define ADDED_BY_UnicodeDecodeError CODEC_ERROR("")
#define ADDED_BY_UnicodeEncodeError CODEC_ERROR(": str")
#define ALL_BUT_FIRST(first, ...) __VA_ARGS__
#define ADDITIONS(...) ALL_BUT_FIRST(__VA_ARGS__,)

const TypeSpec exception_types[EXCEPTION_KIND_COUNT] = {
    [BaseException] = {
        .name = "BaseException",
        .size = sizeof(ExceptionObject),
        .flags = TYPE_HAS_DICT | TYPE_IS_EXCEPTION,
        .slots = {.traverse = exception_traverse, .repr = exception_repr, .str = exception_str},
        .methods = base_methods,
        .getters = base_getters,
    },
#define X(kind, parent) [kind] = {.name = #kind, .base = &exception_types[parent], ADDITIONS(ADDED_BY_##kind)},
    EXCEPTION_KINDS(X)
#undef X
};
/* clang-format on */
