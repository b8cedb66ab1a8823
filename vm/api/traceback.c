#include "vm/api/traceback.h"

#include "lang/syntax/excerpt.h"
#include "vm/api/suggestions.h"
#include "vm/interpreter/code.h"

#include <inttypes.h>

enum { REPEAT_LIMIT = 3, CHAIN_LIMIT = 64 };

static void describe_repeats(Buffer *out, size_t count) {
    if (count > REPEAT_LIMIT)
        buffer_printf(out, "  [Previous line repeated %zu more time%s]\n", count - REPEAT_LIMIT,
                      count - REPEAT_LIMIT > 1 ? "s" : "");
}

static void describe_frames(Buffer *out, const Traceback *frame, bool with_library_frames) {
    const Traceback *previous = NULL;
    SourceSpan span = {0};
    size_t repeats = 0;
    for (; frame; frame = frame->next) {
        const ImageHeader *file = &frame->code->unit->header;
        if (file->is_library && !with_library_frames)
            continue;
        if (!previous)
            buffer_append_text(out, "Traceback (most recent call last):\n");
        uint32_t previous_line = span.line;
        bool in_same_code = previous && previous->code == frame->code;
        if (!in_same_code || previous->instruction != frame->instruction)
            span = code_span(frame->code, frame->instruction);
        if (!in_same_code || span.line != previous_line) {
            describe_repeats(out, repeats);
            repeats = 0;
        }
        previous = frame;
        if (++repeats > REPEAT_LIMIT)
            continue;
        /* One that stands for a frame of CPython's brings its own text. */
        Value foreign = frame->globals ? dict_get_text(frame->globals, "__foreign_frame__") : VALUE_EMPTY;
        if (value_is_str(foreign)) {
            buffer_append(out, as_str(foreign)->bytes, as_str(foreign)->length);
            continue;
        }
        buffer_printf(out, "  File \"%s\", line %u, in %s\n", file->filename.bytes, span.line,
                      frame->code->info.name.bytes);
        excerpt_append(out, excerpt_find_line(file->source, span.line), span.column,
                       span.end_line == span.line ? span.end_column : SIZE_MAX, true);
    }
    describe_repeats(out, repeats);
}

static void append_str(VM *vm, Buffer *out, Value value) {
    Value text = value_str(vm, value); /* This takes no step, as there may be none left. */
    if (value_is_empty(text) || !buffer_append_str(vm, out, text))
        buffer_append_text(out, "<exception str() failed>");
    value_release(vm, text);
    vm_clear_exception(vm);
}

void describe_message(VM *vm, Buffer *out, ExceptionObject *exception) {
    append_str(vm, out, value_object(exception));
}

static int64_t integer_attribute(VM *vm, ExceptionObject *exception, const char *name) {
    Value value = attribute_or_empty(vm, exception, name);
    value_release(vm, value);
    return value.tag == TAG_INT && value.integer > 0 ? value.integer : 0;
}

/* A SyntaxError's offsets count characters from 1. */
static size_t byte_offset(const Str *text, int64_t offset) {
    return str_offset(text, offset < 1 ? 0 : (size_t)offset > text->count ? text->count : (size_t)offset - 1);
}

/* Shows where a SyntaxError is, if it says, and gives what is to be its message. */
static Value describe_place(VM *vm, Buffer *out, ExceptionObject *exception) {
    bool is_syntax = value_is(value_object(exception), &exception_types[SyntaxError]);
    int64_t line = is_syntax ? integer_attribute(vm, exception, "lineno") : 0;
    if (!line)
        return value_or_none(exception);
    Value filename = attribute_or_empty(vm, exception, "filename"), text = attribute_or_empty(vm, exception, "text");
    buffer_printf(out, "  File \"%s\", line %" PRId64 "\n",
                  value_is_str(filename) ? as_str(filename)->bytes : "<string>", line);
    if (value_is_str(text)) {
        const Str *source = as_str(text);
        int64_t start = integer_attribute(vm, exception, "offset"),
                end = integer_attribute(vm, exception, "end_offset");
        bool runs_on = integer_attribute(vm, exception, "end_lineno") > line;
        excerpt_append(out, (ByteSpan){source->bytes, source->length}, byte_offset(source, start),
                       runs_on ? SIZE_MAX : byte_offset(source, end), false);
    }
    value_release(vm, filename);
    value_release(vm, text);
    Value message = attribute_or_empty(vm, exception, "msg");
    return value_is_empty(message) ? value_or_none(exception) : message;
}

static void describe_class(VM *vm, Buffer *out, const Type *type) {
    Value module = attribute_or_empty(vm, type, "__module__");
    if (value_is_str(module) && !str_equals_text(as_str(module), "builtins") &&
        !str_equals_text(as_str(module), "__main__"))
        buffer_printf(out, "%s.", as_str(module)->bytes);
    buffer_append_text(out, type->qualified_name ? type->qualified_name->bytes : type->name);
    value_release(vm, module);
}

static void describe_one(VM *vm, Buffer *out, ExceptionObject *exception, bool with_library_frames) {
    describe_frames(out, exception->traceback, with_library_frames);
    Value shown = describe_place(vm, out, exception);
    describe_class(vm, out, exception->header.type);
    Buffer message = vm_buffer(vm);
    append_str(vm, &message, shown);
    if (message.length) {
        buffer_append_text(out, ": ");
        buffer_append(out, message.bytes, message.length);
    }
    buffer_free(&message);
    value_release(vm, shown);

    Str *suggestion = suggest_name(vm, exception);
    vm_clear_exception(vm);
    if (suggestion)
        buffer_printf(out, ". Did you mean: '%s'?", suggestion->bytes);
    object_release(vm, suggestion);
    buffer_append_byte(out, '\n');

    Value notes = attribute_or_empty(vm, exception, "__notes__");
    for (size_t i = 0; value_is_list(notes) && i < as_list(notes)->count; i++)
        if (value_is_str(as_list(notes)->items[i]))
            buffer_printf(out, "%s\n", as_str(as_list(notes)->items[i])->bytes);
    value_release(vm, notes);
}

void describe_exception(VM *vm, Buffer *out, ExceptionObject *exception, bool with_library_frames) {
    ExceptionObject *chain[CHAIN_LIMIT];
    size_t count = 0;
    while (exception && count < CHAIN_LIMIT) {
        chain[count++] = object_retain(exception);
        exception = exception->cause ?: exception->suppress_context ? NULL : exception->context;
        for (size_t i = 0; i < count; i++)
            exception = exception == chain[i] ? NULL : exception;
    }
    while (count--) {
        describe_one(vm, out, chain[count], with_library_frames);
        if (count)
            buffer_append_text(out, chain[count - 1]->cause
                                        ? "\nThe above exception was the direct cause of the following exception:\n\n"
                                        : "\nDuring handling of the above exception, another exception occurred:\n\n");
        object_release(vm, chain[count]);
    }
}
