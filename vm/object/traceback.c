/* Tracebacks, and records of frames. Both keep a place in the code, and none of the frame's variables, so an exception
 * never holds tensors alive, unless a debugger has asked for that. */
#include "vm/interpreter/frame.h"
#include "vm/interpreter/tracing.h"

static const TypeSpec frame_type;

static Traceback *as_traceback(Value value) {
    return (Traceback *)value.object;
}

static Traceback *make(VM *vm, const TypeSpec *spec, Code *code, Dict *globals, uint32_t instruction) {
    Traceback *entry = object_new(vm, spec);
    if (entry) {
        entry->code = object_retain(code);
        entry->globals = object_retain(globals);
        entry->instruction = instruction;
    }
    return entry;
}

void traceback_add(VM *vm, Code *code, Dict *globals, uint32_t instruction) {
    if (UNLIKELY(!vm->exception))
        vm_raise(vm, SystemError, "a native function failed without an exception");
    ExceptionObject *exception = vm_take_exception(vm), *fresh;
    if (exception == vm->out_of_memory && (fresh = exception_new(vm, MemoryError, VALUE_EMPTY))) {
        object_release(vm, exception);
        exception = fresh;
    }
    Traceback *entry = exception == vm->out_of_memory ? NULL : make(vm, &traceback_type, code, globals, instruction);
    if (entry) {
        entry->next = exception->traceback;
        exception->traceback = entry;
        if (UNLIKELY(vm->keeps_locals) && globals && code->site && vm->frame && vm->frame->function->code == code)
            entry->locals = frame_locals(vm, vm->frame).object;
    }
    vm_restore_exception(vm, exception);
}

Value vm_frame_record(VM *vm, size_t depth) {
    const Frame *frame = vm->frame;
    for (; frame && depth; depth--)
        frame = frame->caller;
    if (!frame)
        return vm_raise(vm, ValueError, "call stack is not deep enough");
    Traceback *first = NULL;
    for (Traceback **end = &first; frame; frame = frame->caller, end = &(*end)->next) {
        if (!(*end = make(vm, &frame_type, frame->function->code, frame->function->globals, frame_position(frame))))
            return after_releasing(vm, value_object(first), VALUE_EMPTY);
        (*end)->frame = frame;
    }
    return value_object(first);
}

Frame *frame_of_record(const VM *vm, Value record) {
    Frame *frame = value_is(record, &frame_type) ? vm->frame : NULL;
    while (frame && frame != as_traceback(record)->frame)
        frame = frame->caller;
    return frame && frame->function->code == as_traceback(record)->code ? frame : NULL;
}

GETTER(get_next) {
    return value_or_none(as_traceback(self)->next);
}

SETTER(relink) {
    if (!value_is_none(value) && !value_is(value, &traceback_type))
        return vm_fail(vm, TypeError, "tb_next must be a traceback or None");
    Traceback *next = value_is_none(value) ? NULL : as_traceback(value);
    for (const Traceback *entry = next; entry; entry = entry->next)
        if (entry == as_traceback(self))
            return vm_fail(vm, ValueError, "traceback loop detected");
    object_assign(vm, &as_traceback(self)->next, next);
    return true;
}

GETTER(get_line) {
    return value_int(code_span(as_traceback(self)->code, as_traceback(self)->instruction).line);
}

GETTER(get_is_library) {
    return value_bool(as_traceback(self)->code->unit->header.is_library);
}

GETTER(get_instruction) {
    return value_int(as_traceback(self)->instruction);
}

GETTER(get_frame) {
    const Traceback *entry = as_traceback(self);
    Traceback *record = make(vm, &frame_type, entry->code, entry->globals, entry->instruction);
    if (record)
        record->locals = object_retain(entry->locals);
    return value_object(record);
}

GETTER(get_locals) {
    const Frame *frame = frame_of_record(vm, self);
    if (frame)
        return frame_locals(vm, frame);
    return value_object(object_retain(as_traceback(self)->locals) ?: dict_new(vm));
}

GETTER(get_code) {
    return value_or_none(as_traceback(self)->code);
}

GETTER(get_globals) {
    return as_traceback(self)->globals ? value_or_none(as_traceback(self)->globals) : value_object(dict_new(vm));
}

static void traceback_traverse(Object *self, Visitor *visitor) {
    Traceback *entry = (Traceback *)self;
    visit_object(visitor, &entry->next);
    visit_object(visitor, &entry->code);
    visit_object(visitor, &entry->globals);
    visit_object(visitor, &entry->locals);
}

const TypeSpec traceback_type = {
    .name = "traceback",
    .size = sizeof(Traceback),
    .flags = TYPE_FINAL,
    .slots = {.traverse = traceback_traverse},
    .getters = (const GetterSpec[]){{"tb_next", get_next, relink},
                                    {"tb_lineno", get_line},
                                    {"tb_lasti", get_instruction},
                                    {"tb_frame", get_frame},
                                    {0}},
};

static const TypeSpec frame_type = {
    .name = "frame",
    .size = sizeof(Traceback),
    .flags = TYPE_FINAL,
    .slots = {.traverse = traceback_traverse},
    .getters = (const GetterSpec[]){{"f_back", get_next},
                                    {"f_lineno", get_line},
                                    {"f_code", get_code},
                                    {"f_globals", get_globals},
                                    {"f_locals", get_locals},
                                    {"is_library", get_is_library},
                                    {0}},
};
