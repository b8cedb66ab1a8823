/* Generators. Each holds its frame, which stops at a YIELD or a YIELD_FROM; what those do is finished here. */
#include "vm/interpreter/frame.h"

typedef struct Generator {
    Object header;
    uint32_t register_count;
    bool started, running;
    _Alignas(16) char frame[];
} Generator;

static Generator *as_generator(Value value) {
    return (Generator *)value.object;
}

static Frame *frame_of(Generator *generator) {
    return (Frame *)generator->frame;
}

Value generator_new(VM *vm, Function *function, const Value *args, size_t count, const Tuple *keywords) {
    const Code *code = function->code;
    Generator *generator = object_new_sized(vm, &generator_type, code->frame_size);
    if (!generator)
        return VALUE_EMPTY;
    Frame *frame = frame_of(generator);
    *frame = (Frame){NULL, object_retain(function), code->steps, FRAME_FROM_C | FRAME_OF_GENERATOR};
    generator->register_count = code->info.register_count;
    generator->header.bits |=
        OBJECT_FINALIZED; /* Until it has started, and unless it has a `try`, closing does nothing. */
    if (frame_bind(vm, frame, args, count, keywords))
        return value_object(generator);
    object_release(vm, generator);
    return VALUE_EMPTY;
}

static Value resume(VM *vm, Generator *generator, Value sent, bool *finished);
static bool close_iterator(VM *vm, Value iterator);

/* Takes a pending StopIteration, and gives its value. Empty if another exception is pending. */
static Value take_stop_value(VM *vm) {
    if (!vm_failed(vm))
        return VALUE_NONE;
    if (!vm_exception_is(vm, StopIteration))
        return VALUE_EMPTY;
    Value stop = value_object(vm_take_exception(vm));
    return after_releasing(vm, stop, value_get_attribute(vm, stop, NAME(vm, value)));
}

/* Passes a value, or the pending exception, to the iterator of a `yield from`. As resume. */
static Value delegate(VM *vm, Value iterator, Value sent, bool *finished) {
    *finished = true;
    if (vm_exception_is(vm, GeneratorExit)) {
        ExceptionObject *exit = vm_take_exception(vm);
        if (close_iterator(vm, iterator))
            vm_restore_exception(vm, exit);
        else
            object_release(vm, exit);
        return VALUE_EMPTY;
    }
    if (value_is_exactly(iterator, &generator_type))
        return resume(vm, as_generator(iterator), sent, finished);
    Value item;
    if (vm_failed(vm)) {
        Value thrown = value_object(vm_take_exception(vm)),
              method = value_find_attribute(vm, iterator, NAME(vm, throw));
        if (value_is_empty(method) && !vm_failed(vm)) {
            vm_restore_exception(vm, (ExceptionObject *)thrown.object);
            return VALUE_EMPTY;
        }
        item = value_is_empty(method) ? method : value_call(vm, method, &thrown, 1, NULL);
        value_release(vm, method);
        value_release(vm, thrown);
    } else if (!value_is_none(sent)) {
        item = value_call_method(vm, iterator, NAME(vm, send), &sent, 1);
    } else if (OVERRIDES(value_type(vm, iterator), __next__)) {
        item = value_call_special(vm, iterator, NAME(vm, __next__), NULL, 0);
    } else {
        item = value_next(vm, iterator);
    }
    *finished = value_is_empty(item);
    return *finished ? take_stop_value(vm) : item;
}

/* Runs a frame that has been entered, until it has an item or is popped. */
static Value advance(VM *vm, Frame *frame, Value sent, bool stopped) {
    for (;; sent = VALUE_NONE, stopped = true) {
        Step *step = frame->step;
        if (stopped) {
            Value received;
            if (step_opcode(step) == OP_YIELD_FROM) {
                bool finished;
                received = delegate(vm, *frame_register(frame, step->b), sent, &finished);
                if (!finished)
                    return received;
                register_clear(vm, frame_register(frame, step->b));
            } else {
                received = vm_failed(vm) ? VALUE_EMPTY : value_retain(sent);
            }
            if (!value_is_empty(received)) {
                value_replace(vm, frame_register(frame, step->a), received);
                frame->step++;
            }
        }
        Value result = frame_run(vm, frame);
        if (!frame->step || step_opcode(frame->step) == OP_YIELD)
            return result;
    }
}

static void replace_stop_iteration(VM *vm) {
    ExceptionObject *stop = vm_take_exception(vm);
    vm_raise(vm, RuntimeError, "generator raised StopIteration");
    if (vm->exception != vm->out_of_memory) {
        object_assign(vm, &vm->exception->cause, stop);
        object_assign(vm, &vm->exception->context, stop);
        vm->exception->suppress_context = true;
    }
    object_release(vm, stop);
}

/* Sends a value, or throws the pending exception. Gives the next item; or, once `*finished`, the returned value. */
static Value resume(VM *vm, Generator *generator, Value sent, bool *finished) {
    Frame *frame = frame_of(generator);
    *finished = true;
    if (UNLIKELY(generator->running))
        return vm_raise(vm, ValueError, "generator already executing");
    if (UNLIKELY(!frame->step))
        return vm_failed(vm) ? VALUE_EMPTY : VALUE_NONE;
    if (UNLIKELY(vm->depth_left <= 0))
        return vm_raise(vm, RecursionError, "maximum recursion depth exceeded");
    if (!vm_check_stack(vm))
        return VALUE_EMPTY;
    bool stopped = generator->started;
    if (!stopped) {
        if (value_is_given(sent))
            return vm_raise(vm, TypeError, "can't send non-None value to a just-started generator");
        if (frame->function->code->info.region_count)
            generator->header.bits &= ~(uint32_t)OBJECT_FINALIZED;
    }
    generator->started = generator->running = true;
    frame->caller = vm->frame;
    vm->frame = frame;
    vm->depth_left--;
    if (UNLIKELY(vm_failed(vm)) && frame->function->code->info.region_count)
        vm_raise_owned(vm, vm_take_exception(vm));
    Value result = advance(vm, frame, sent, stopped);
    generator->running = false;
    if (frame->step) {
        vm->frame = frame->caller;
        vm->depth_left++;
        *finished = false;
        return result;
    }
    generator->header.bits |= OBJECT_FINALIZED;
    if (vm_exception_is(vm, StopIteration))
        replace_stop_iteration(vm);
    return result;
}

static Value generator_next(VM *vm, Value self) {
    bool finished;
    Value result = resume(vm, as_generator(self), VALUE_NONE, &finished);
    return finished ? after_releasing(vm, result, VALUE_EMPTY) : result;
}

Value generator_send(VM *vm, Value generator, Value sent) {
    bool finished;
    Value result = resume(vm, as_generator(generator), sent, &finished);
    if (!finished || value_is_empty(result))
        return result;
    return after_releasing(vm, result, vm_raise_with(vm, StopIteration, value_is_none(result) ? VALUE_EMPTY : result));
}

NATIVE(send) {
    return generator_send(vm, self, args[0]);
}

static Value exception_to_throw(VM *vm, Value kind, Value value) {
    if (value_is_exception(kind))
        return value_is_none(value) ? value_retain(kind)
                                    : vm_raise(vm, TypeError, "instance exception may not have a separate value");
    if (!value_is_type(kind) || !(as_type(kind)->flags & TYPE_IS_EXCEPTION))
        return vm_raise(vm, TypeError, "exceptions must be classes or instances deriving from BaseException, not %s",
                        value_type_name(vm, kind));
    if (type_is_subtype(value_type(vm, value), as_type(kind)))
        return value_retain(value);
    ValueSpan args = value_is_tuple(value) ? sequence_items(value) : (ValueSpan){&value, !value_is_none(value)};
    Value made = value_call(vm, kind, args.items, args.count, NULL);
    return value_is_empty(made) ? made
                                : after_releasing(vm, made, value_object(exception_from_value(vm, made, "exceptions")));
}

NATIVE(throw) {
    if (!value_is_none(args[2]) && !value_is_exactly(args[2], &traceback_type))
        return vm_raise(vm, TypeError, "throw() third argument must be a traceback object");
    ExceptionObject *exception = (ExceptionObject *)exception_to_throw(vm, args[0], args[1]).object;
    if (!exception)
        return VALUE_EMPTY;
    if (!value_is_none(args[2]))
        object_assign(vm, &exception->traceback, args[2].object);
    vm_restore_exception(vm, exception);
    return generator_send(vm, self, VALUE_NONE);
}

static bool close_iterator(VM *vm, Value iterator) {
    if (!value_is_exactly(iterator, &generator_type)) {
        Value method = value_find_attribute(vm, iterator, NAME(vm, close));
        if (!value_is_empty(method))
            value_release(vm, after_releasing(vm, method, value_call(vm, method, NULL, 0, NULL)));
        return !vm_failed(vm);
    }
    if (!frame_of(as_generator(iterator))->step)
        return true;
    bool finished;
    vm_raise_with(vm, GeneratorExit, VALUE_EMPTY);
    value_release(vm, resume(vm, as_generator(iterator), VALUE_NONE, &finished));
    if (!finished)
        return vm_fail(vm, RuntimeError, "generator ignored GeneratorExit");
    vm_catch(vm, GeneratorExit);
    return !vm_failed(vm);
}

NATIVE(generator_close) {
    return value_none_if(close_iterator(vm, self));
}

GETTER(generator_name) {
    return function_get_text(vm, frame_of(as_generator(self))->function, vm->variant);
}

GETTER(generator_is_running) {
    return value_bool(as_generator(self)->running);
}

GETTER(generator_code) {
    return value_or_none(frame_of(as_generator(self))->function->code);
}

static Value generator_repr(VM *vm, Value self) {
    return str_printf(vm, "<generator object %s at %p>",
                      frame_of(as_generator(self))->function->code->info.qualified_name.bytes, (void *)self.object);
}

/* The registers of a running frame may be in the middle of a step. To leave them out only keeps more alive. */
static void generator_traverse(Object *self, Visitor *visitor) {
    Generator *generator = (Generator *)self;
    Frame *frame = frame_of(generator);
    for (uint32_t i = 0; !generator->running && i < generator->register_count; i++)
        visit_value(visitor, &frame->registers[i]);
    visit_object(visitor, &frame->function);
}

static const NativeSpec generator_methods[] = {
    {"send", send, "value, /"},
    {"throw", throw, "type, value = None, traceback = None, /"},
    {"close", generator_close, ""},
    {"__del__", generator_close, ""},
    {0},
};

static const GetterSpec generator_getters[] = {
    {"__name__", generator_name, NULL, NAME___name__},
    {"__qualname__", generator_name, NULL, NAME___qualname__},
    {"gi_running", generator_is_running},
    {"gi_code", generator_code},
    {0},
};

const TypeSpec generator_type = {
    .name = "generator",
    .size = sizeof(Generator),
    .flags = TYPE_FINAL,
    .slots = {.traverse = generator_traverse, .repr = generator_repr, .next = generator_next},
    .methods = generator_methods,
    .getters = generator_getters,
};
