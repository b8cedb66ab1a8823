/* Raising and catching from C. The exception classes are in exception_types.c. */
#include "vm/interpreter/frame.h"

#include <errno.h>

ExceptionObject *vm_take_exception(VM *vm) {
    ExceptionObject *exception = vm->exception;
    vm->exception = NULL;
    return exception;
}

void vm_restore_exception(VM *vm, ExceptionObject *owned) {
    ExceptionObject *replaced = vm->exception;
    vm->exception = owned;
    object_release(vm, replaced);
}

void vm_clear_exception(VM *vm) {
    vm_restore_exception(vm, NULL);
}

bool vm_exception_is(const VM *vm, ExceptionKind kind) {
    const Type *type = vm->exception ? vm->exception->header.type : NULL;
    for (uint32_t i = 0; type && i < type->ancestor_count; i++)
        if (type->ancestors[i]->exact == &exception_types[kind])
            return true;
    return false;
}

bool vm_catch(VM *vm, ExceptionKind kind) {
    bool caught = vm_exception_is(vm, kind);
    if (caught)
        vm_clear_exception(vm);
    return caught;
}

/* Makes what is being handled the context of `exception`, cutting the link that would close a cycle. A script can make
 * a cycle of its own, which the slower pointer detects. */
static void set_context(VM *vm, ExceptionObject *exception) {
    ExceptionObject *handled = vm_handled_exception(vm), *slow = handled;
    if (!handled || handled == exception)
        return;
    bool advance = false;
    for (ExceptionObject *link = handled; exception->header.references > 1 && link->context; advance = !advance) {
        if (link->context == exception) {
            object_assign(vm, &link->context, NULL);
            break;
        }
        link = link->context;
        if (link == slow)
            break;
        slow = advance ? slow->context : slow;
    }
    object_assign(vm, &exception->context, handled);
}

Value vm_raise_owned(VM *vm, ExceptionObject *owned) {
    if (owned) {
        set_context(vm, owned);
        vm_restore_exception(vm, owned);
    }
    return VALUE_EMPTY;
}

/* A spare exception stands in until a frame is unwound, when there may be room for a real one: see traceback_add. */
Value vm_raise_out_of_memory(VM *vm) {
    vm_restore_exception(vm, object_retain(vm->out_of_memory));
    return VALUE_EMPTY;
}

ExceptionObject *exception_new(VM *vm, ExceptionKind kind, Value argument) {
    ExceptionObject *exception = object_new(vm, &exception_types[kind]);
    if (exception && !value_is_empty(argument) && !(exception->args = as_tuple(tuple_from_array(vm, &argument, 1)))) {
        object_release(vm, exception);
        return NULL;
    }
    return exception;
}

Value vm_raise_with(VM *vm, ExceptionKind kind, Value argument) {
    return vm_raise_owned(vm, exception_new(vm, kind, argument));
}

static Value raise_message(VM *vm, ExceptionKind kind, Value owned) {
    return value_is_empty(owned) ? owned : after_releasing(vm, owned, vm_raise_with(vm, kind, owned));
}

static __attribute__((format(printf, 3, 0))) void raise_formatted(VM *vm, ExceptionKind kind, const char *format,
                                                                  va_list arguments) {
    Buffer buffer = vm_buffer(vm);
    buffer_vprintf(&buffer, format, arguments);
    vm_clear_exception(vm);
    Value message = buffer.failed ? vm_raise_out_of_memory(vm) : str_printf(vm, "%s", buffer.bytes ? buffer.bytes : "");
    buffer_free(&buffer);
    raise_message(vm, kind, message);
}

Value vm_raise(VM *vm, ExceptionKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    raise_formatted(vm, kind, format, arguments);
    va_end(arguments);
    return VALUE_EMPTY;
}

bool vm_fail(VM *vm, ExceptionKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    raise_formatted(vm, kind, format, arguments);
    va_end(arguments);
    return false;
}

Value vm_raise_repr(VM *vm, ExceptionKind kind, const char *format, Value shown) {
    vm_clear_exception(vm);
    Value text = value_repr(vm, shown);
    return value_is_empty(text) ? text : after_releasing(vm, text, vm_raise(vm, kind, format, as_str(text)->bytes));
}

ExceptionObject *exception_from_value(VM *vm, Value value, const char *role) {
    if (value_is_exception(value))
        return object_retain(value.object);
    if (!value_is_type(value) || !(as_type(value)->flags & TYPE_IS_EXCEPTION))
        return vm_raise(vm, TypeError, "%s must derive from BaseException", role), NULL;
    Value instance = value_call(vm, value, NULL, 0, NULL);
    if (value_is_empty(instance) || value_is_exception(instance))
        return (ExceptionObject *)instance.object;
    vm_raise(vm, TypeError, "calling %s should have returned an instance of BaseException, not %s",
             as_type(value)->name, value_type_name(vm, instance));
    value_release(vm, instance);
    return NULL;
}

Value vm_raise_value(VM *vm, Value exception) {
    vm_clear_exception(vm);
    return vm_raise_owned(vm, exception_from_value(vm, exception, "exceptions"));
}

void exception_annotate(VM *vm, const char *name, Value owned) {
    if (!vm->exception || vm->exception == vm->out_of_memory) {
        value_release(vm, owned);
        return;
    }
    ExceptionObject *exception = vm_take_exception(vm);
    Dict *dict = object_dict(vm, &exception->header);
    if (!dict)
        value_release(vm, owned);
    if (dict && dict_set_text(vm, dict, name, owned))
        vm_restore_exception(vm, exception);
    else
        object_release(vm, exception);
}

ExceptionKind exception_kind_of_errno(int64_t number) {
    switch (number) {
    case EAGAIN:
    case EALREADY:
    case EINPROGRESS: return BlockingIOError;
    case ECHILD: return ChildProcessError;
    case EPIPE: return BrokenPipeError;
    case ECONNABORTED: return ConnectionAbortedError;
    case ECONNREFUSED: return ConnectionRefusedError;
    case ECONNRESET: return ConnectionResetError;
    case EEXIST: return FileExistsError;
    case ENOENT: return FileNotFoundError;
    case EINTR: return InterruptedError;
    case EISDIR: return IsADirectoryError;
    case ENOTDIR: return NotADirectoryError;
    case EACCES:
    case EPERM: return PermissionError;
    case ESRCH: return ProcessLookupError;
    case ETIMEDOUT: return TimeoutError;
    default: return OSError;
    }
}

/* Raises what calling the class gives. Consumes `arguments`, a tuple. */
static Value raise_constructed(VM *vm, ExceptionKind kind, Value arguments) {
    Type *type = value_is_empty(arguments) ? NULL : vm_type(vm, &exception_types[kind]);
    if (type)
        vm_raise_owned(vm, (ExceptionObject *)value_call(vm, value_object(type), as_tuple(arguments)->items,
                                                         as_tuple(arguments)->count, NULL)
                               .object);
    return after_releasing(vm, arguments, VALUE_EMPTY);
}

Value vm_raise_errno(VM *vm, int number, Value filename) {
    char room[128];
    vm_clear_exception(vm);
    Value parts[] = {value_int(number), str_printf(vm, "%s", strerror_r(number, room, sizeof room)),
                     value_retain(filename)};
    return raise_constructed(vm, OSError, tuple_from_owned(vm, parts, value_is_empty(filename) ? 2 : 3));
}

static ExceptionKind kind_of(const Error *error) {
    switch (error->kind) {
#define X(name, exception)                                                                                             \
    case ERROR_##name: return exception;
        ERROR_KINDS(X)
#undef X
    default: return SystemError;
    }
}

Value vm_raise_error(VM *vm, const Error *error) {
    if (error->kind == ERROR_PENDING && vm_failed(vm))
        return VALUE_EMPTY;
    vm_raise(vm, kind_of(error), "%s", error->message);
    Code *code = error->site != vm_site(vm) ? code_at_site(vm, error->site) : NULL;
    if (code)
        traceback_add(vm, code, NULL, (uint32_t)(error->site - code->site));
    return VALUE_EMPTY;
}

/* A line of the source, with the end of line that follows it. */
static ByteSpan find_line(ByteSpan source, uint32_t line) {
    const char *start = source.bytes, *end = start + source.length;
    if (source.length >= 3 && !memcmp(start, "\xEF\xBB\xBF", 3))
        start += 3;
    for (const char *at = start;; start = at) {
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        if (line-- <= 1 || at == end)
            return (ByteSpan){start, line ? 0 : (size_t)(at - start)};
        at += at + 1 < end && at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    }
}

/* Scripts count columns in characters, from 1. */
static Value column_number(ByteSpan line, uint32_t column) {
    int64_t number = 1;
    for (size_t i = 0; i < column; i++)
        number += i >= line.length || (line.bytes[i] & 0xC0) != 0x80;
    return value_int(number);
}

Value vm_raise_source_error(VM *vm, const Error *error, const char *filename, const char *source, size_t length) {
    if (error->kind != ERROR_SYNTAX && error->kind != ERROR_INDENTATION && error->kind != ERROR_TAB)
        return vm_raise_error(vm, error);
    vm_clear_exception(vm);
    SourceSpan span = error->span;
    ByteSpan text = {source, length}, line = find_line(text, span.line);
    Value place =
        TUPLE_OF_OWNED(vm, str_printf(vm, "%s", filename), value_int(span.line), column_number(line, span.column),
                       str_printf(vm, "%.*s\n", (int)line.length, line.bytes), value_int(span.end_line),
                       column_number(find_line(text, span.end_line), span.end_column));
    return raise_constructed(vm, kind_of(error), TUPLE_OF_OWNED(vm, str_printf(vm, "%s", error->message), place));
}
