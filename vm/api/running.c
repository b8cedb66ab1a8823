/* Compiling, running and calling. */
#include "vm/api/host.h"
#include "vm/interpreter/import.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static Code *compile(Call *call, const char *source, int64_t length, const char *name, tc_source kind) {
    static const CompileMode modes[] = {COMPILE_MODULE, COMPILE_EXPRESSION, COMPILE_INTERACTIVE};
    VM *vm = call->vm;
    if (!call_require(call, source && name, "a text is NULL") ||
        !call_require(call, (size_t)kind < COUNT_OF(modes), "there is no such kind of source"))
        return NULL;
    size_t size = length < 0 ? strlen(source) : (size_t)length;
    bool incomplete;
    CompileOptions options = {name, modes[kind], .stack_floor = vm->c_stack_floor, .stop = &vm->interrupted,
                              .incomplete = &incomplete};
    Buffer image = vm_buffer(vm);
    Error error;
    if (compile_source(&image, &error, source, size, &options))
        return code_from_buffer(vm, &image);
    vm_raise_source_error(vm, &error, name, source, size);
    if (incomplete && kind == TC_SOURCE_INTERACTIVE)
        call->status = TC_INCOMPLETE;
    return NULL;
}

/* A script that caught its halt, and ended before its next step, has still been halted. */
static tc_status give_outcome(Call *call, Value owned, tc_value *result) {
    if (UNLIKELY(is_halted(call->vm)) && call_may_go_on(call) && !vm_refuel(call->vm))
        value_replace(call->vm, &owned, VALUE_EMPTY);
    return call_give(call, owned, result);
}

/* Consumes `code`, which is NULL after a failure. */
static tc_status run_and_end(Call *call, Code *code, tc_value *result) {
    VM *vm = call->vm;
    Value value = code ? code_run(vm, code, vm_host(vm)->main->globals, VALUE_EMPTY) : VALUE_EMPTY;
    object_release(vm, code);
    return give_outcome(call, value, result);
}

tc_status tc_compile(tc_vm *vm, const char *source, int64_t length, const char *name, tc_source kind, tc_value *code) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_object(compile(&call, source, length, name, kind)), code);
}

tc_status tc_execute(tc_vm *vm, tc_value code, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value value = call_value(&call, code);
    const CodeHeader *header = value_is(value, &code_type) ? &((Code *)value.object)->info : NULL;
    bool is_top_level = header && header->flags & (CODE_MODULE | CODE_NAMESPACE) && !header->capture_count;
    if (!call_require(&call, is_top_level, "the value is not code from tc_compile"))
        return call_give(&call, VALUE_EMPTY, result);
    return run_and_end(&call, object_retain(value.object), result);
}

tc_status tc_run(tc_vm *vm, const char *source) {
    BEGIN_CALL(call, vm);
    return run_and_end(&call, compile(&call, source, -1, "<string>", TC_SOURCE_SCRIPT), NULL);
}

tc_status tc_evaluate(tc_vm *vm, const char *expression, tc_value *result) {
    BEGIN_CALL(call, vm);
    return run_and_end(&call, compile(&call, expression, -1, "<string>", TC_SOURCE_EXPRESSION), result);
}

/* Stops at a zero byte, for the compiler to refuse, so that an endless device is not read for ever. */
static void read_source(VM *vm, Buffer *text, const char *path, Str *shown) {
    FILE *file = fopen(path, "rbe");
    char chunk[4096];
    for (size_t length; file && !text->failed && (length = fread(chunk, 1, sizeof chunk, file));) {
        buffer_append(text, chunk, length);
        if (memchr(chunk, 0, length))
            break;
    }
    if (!file || ferror(file))
        vm_raise_errno(vm, errno, value_object(shown));
    else if (text->failed)
        vm_raise_out_of_memory(vm);
    if (file)
        fclose(file);
}

/* As in Python, `__file__` is absolute, so that it outlasts a change of folder. */
static bool set_main_file(VM *vm, const char *path) {
    char folder[PATH_MAX];
    Buffer whole = vm_buffer(vm);
    if (path[0] != '/' && getcwd(folder, sizeof folder))
        buffer_printf(&whole, "%s/", folder[1] ? folder : "");
    buffer_append_text(&whole, path);
    Value text =
        whole.failed ? vm_raise_out_of_memory(vm) : str_decode(vm, whole.bytes, whole.length, NULL, "surrogateescape");
    buffer_free(&whole);
    return dict_set_text(vm, vm_host(vm)->main->globals, "__file__", text);
}

tc_status call_run_script(Call *call, ByteSpan source, const char *name, const char *path) {
    bool is_ready = call_may_go_on(call) && set_main_file(call->vm, path);
    return run_and_end(call, is_ready ? compile(call, source.bytes ?: "", source.length, name, TC_SOURCE_SCRIPT) : NULL,
                       NULL);
}

tc_status tc_run_file(tc_vm *vm, const char *path) {
    BEGIN_CALL(call, vm);
    Str *shown = call_text(&call, path);
    Buffer text = vm_buffer(vm);
    if (shown)
        read_source(vm, &text, path, shown);
    tc_status status = call_run_script(&call, (ByteSpan){text.bytes, text.length}, path, path);
    buffer_free(&text);
    return status;
}

tc_status tc_import(tc_vm *vm, const char *name, tc_value *module) {
    BEGIN_CALL(call, vm);
    Str *text = call_text(&call, name);
    return give_outcome(&call, text ? import_module(vm, text, 0, NULL) : VALUE_EMPTY, module);
}

static Tuple *keyword_names(Call *call, const char *const *names, int count) {
    VM *vm = call->vm;
    Tuple *keywords = tuple_new(vm, count);
    for (int i = 0; keywords && i < count && call_require(call, names[i], "a keyword is NULL"); i++) {
        Value name = keywords->items[i] = str_decode(vm, names[i], strlen(names[i]), NULL, NULL);
        if (!value_is_empty(name))
            value_replace(vm, &keywords->items[i], value_or_none(vm_prefer_interned(vm, as_str(name))));
        for (int earlier = 0; earlier < i; earlier++)
            call_require(call, strcmp(names[earlier], names[i]) != 0, "a keyword is repeated");
    }
    return keywords;
}

tc_status tc_call_with_keywords(tc_vm *vm, tc_value callee, const tc_value *arguments, int count,
                                const char *const *names, int name_count, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value function = call_value(&call, callee), outcome = VALUE_EMPTY;
    if (!call_require(&call, name_count >= 0 && count >= name_count, "a count of arguments is out of range") ||
        !call_require(&call, (arguments || !count) && (names || !name_count), "an array is NULL"))
        return call_give(&call, outcome, result);
    Tuple *values = tuple_new(vm, count),
          *keywords = values && name_count ? keyword_names(&call, names, name_count) : NULL;
    for (int i = 0; values && i < count; i++)
        values->items[i] = call_owned_value(&call, arguments[i]);
    if (values && call_may_go_on(&call))
        outcome = value_call(vm, function, values->items, count - name_count, keywords);
    object_release(vm, values);
    object_release(vm, keywords);
    return give_outcome(&call, outcome, result);
}

tc_status tc_call(tc_vm *vm, tc_value callee, const tc_value *arguments, int count, tc_value *result) {
    return tc_call_with_keywords(vm, callee, arguments, count, NULL, 0, result);
}
