/* The stack of frames, and how a call's arguments become a frame's parameters.
 *
 * The stack is a chain of chunks, so frames never move. One emptied chunk is kept, for a loop that crosses an edge. */
#include "vm/interpreter/frame.h"

enum { CHUNK_SIZE = 16 * 1024 };

typedef struct StackChunk {
    struct StackChunk *previous, *spare;
    char *previous_top;
    size_t size;
    _Alignas(16) char room[];
} StackChunk;

static void free_spare(VM *vm, StackChunk *chunk) {
    if (chunk->spare)
        vm_deallocate(vm, chunk->spare, sizeof(StackChunk) + chunk->spare->size);
    chunk->spare = NULL;
}

static bool open_chunk(VM *vm, size_t needed) {
    StackChunk *current = vm->chunk, *chunk = current ? current->spare : NULL;
    if (!chunk || chunk->size < needed) {
        size_t size = needed > CHUNK_SIZE ? needed : CHUNK_SIZE;
        if (!(chunk = vm_allocate(vm, sizeof *chunk + size)))
            return false;
        *chunk = (StackChunk){.previous = current, .size = size};
        if (current) {
            free_spare(vm, current);
            current->spare = chunk;
        }
    }
    chunk->previous_top = vm->stack_top;
    vm->chunk = chunk;
    vm->stack_top = chunk->room;
    vm->stack_end = chunk->room + chunk->size;
    return true;
}

static void close_chunk(VM *vm) {
    StackChunk *chunk = vm->chunk;
    if (!chunk->previous)
        return;
    free_spare(vm, chunk);
    vm->chunk = chunk->previous;
    vm->stack_top = chunk->previous_top;
    vm->stack_end = vm->chunk->room + vm->chunk->size;
}

void stack_finish(VM *vm) {
    if (vm->chunk) {
        free_spare(vm, vm->chunk);
        vm_deallocate(vm, vm->chunk, sizeof(StackChunk) + vm->chunk->size);
    }
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static const char *name_of(const Function *function) {
    return value_is_empty(function->qualified_name) ? function->code->info.qualified_name.bytes
                                                    : as_str(function->qualified_name)->bytes;
}

static __attribute__((cold)) bool refuse_missing(VM *vm, const Frame *frame, uint32_t first, uint32_t end,
                                                 const char *kind) {
    size_t missing = 0, listed = 0;
    for (uint32_t i = first; i < end; i++)
        missing += value_is_empty(frame->registers[i]);
    Buffer names = vm_buffer(vm);
    for (uint32_t i = first; i < end; i++) {
        if (!value_is_empty(frame->registers[i]))
            continue;
        const char *joint = !listed++ ? "" : listed < missing ? ", " : missing == 2 ? " and " : ", and ";
        buffer_printf(&names, "%s'%s'", joint, frame->function->code->local_names[i]->bytes);
    }
    vm_raise(vm, TypeError, "%s() missing %zu required %s argument%s: %s", name_of(frame->function), missing, kind,
             plural(missing), names.bytes ? names.bytes : "");
    buffer_free(&names);
    return false;
}

static __attribute__((cold)) bool refuse_surplus(VM *vm, const Frame *frame, size_t count) {
    const Function *function = frame->function;
    const CodeHeader *info = &function->code->info;
    size_t most = info->positional_count, optional = function->defaults ? function->defaults->count : 0, named = 0;
    for (size_t i = most; i < most + info->keyword_only_count; i++)
        named += !value_is_empty(frame->registers[i]);
    Buffer text = vm_buffer(vm);
    if (optional)
        buffer_printf(&text, "from %zu to ", optional < most ? most - optional : 0);
    buffer_printf(&text, "%zu positional argument%s but %zu", most, optional ? "s" : plural(most), count);
    if (named)
        buffer_printf(&text, " positional argument%s (and %zu keyword-only argument%s)", plural(count), named,
                      plural(named));
    vm_raise(vm, TypeError, "%s() takes %s %s given", name_of(function), text.bytes ? text.bytes : "",
             count == 1 && !named ? "was" : "were");
    buffer_free(&text);
    return false;
}

static __attribute__((cold)) bool refuse_keyword(VM *vm, const Function *function, const Tuple *keywords,
                                                 const Str *name) {
    Buffer misplaced = vm_buffer(vm);
    for (uint32_t i = 0; i < function->code->info.positional_only_count; i++)
        for (size_t j = 0; j < keywords->count; j++)
            if (str_equal(function->code->local_names[i], as_str(keywords->items[j])))
                buffer_printf(&misplaced, "%s%s", misplaced.length ? ", " : "", function->code->local_names[i]->bytes);
    if (misplaced.length)
        vm_raise(vm, TypeError, "%s() got some positional-only arguments passed as keyword arguments: '%s'",
                 name_of(function), misplaced.bytes);
    else
        vm_raise(vm, TypeError, "%s() got an unexpected keyword argument '%s'", name_of(function), name->bytes);
    buffer_free(&misplaced);
    exception_annotate(vm, "_keyword", value_or_none(name));
    exception_annotate(vm, "_callee", value_or_none(function->code));
    return false;
}

static bool bind_keywords(VM *vm, Frame *frame, const Value *values, const Tuple *keywords, Dict *options) {
    const Code *code = frame->function->code;
    uint32_t end = code->info.positional_count + code->info.keyword_only_count;
    for (size_t k = 0; k < keywords->count; k++) {
        Str *name = vm_prefer_interned(vm, as_str(keywords->items[k]));
        uint32_t at = code->info.positional_only_count;
        while (at < end && code->local_names[at] != name)
            at++;
        if (at == end) {
            if (!(options ? dict_set_str(vm, options, name, values[k])
                          : refuse_keyword(vm, frame->function, keywords, name)))
                return false;
        } else if (!value_is_empty(frame->registers[at])) {
            return vm_fail(vm, TypeError, "%s() got multiple values for argument '%s'", name_of(frame->function),
                           name->bytes);
        } else {
            value_store(&frame->registers[at], value_retain(value_load(&values[k])));
        }
    }
    return true;
}

static bool bind_defaults(VM *vm, Frame *frame, size_t given) {
    const Function *function = frame->function;
    const Code *code = function->code;
    uint32_t positional = code->info.positional_count, end = positional + code->info.keyword_only_count;
    size_t optional = function->defaults ? function->defaults->count : 0;
    bool complete = true;
    for (size_t i = given; i < positional; i++) {
        if (!value_is_empty(frame->registers[i]))
            continue;
        if (positional - i <= optional)
            value_store(&frame->registers[i], value_retain(function->defaults->items[optional - (positional - i)]));
        else
            complete = false;
    }
    if (!complete)
        return refuse_missing(vm, frame, 0, positional, "positional");
    for (uint32_t i = positional; i < end; i++) {
        if (value_is_empty(frame->registers[i]) && function->keyword_defaults)
            value_store(&frame->registers[i],
                        value_retain(dict_get_str(function->keyword_defaults, code->local_names[i])));
        complete &= !value_is_empty(frame->registers[i]);
    }
    return complete || refuse_missing(vm, frame, positional, end, "keyword-only");
}

bool frame_bind(VM *vm, Frame *frame, const Value *args, size_t count, const Tuple *keywords) {
    const CodeHeader *info = &frame->function->code->info;
    size_t given = count < info->positional_count ? count : info->positional_count;
    for (size_t i = 0; i < given; i++)
        value_store(&frame->registers[i], value_retain(value_load(&args[i])));
    for (size_t i = given; i < info->register_count; i++)
        frame->registers[i].tag = TAG_EMPTY;

    Value *next = &frame->registers[info->positional_count + info->keyword_only_count];
    if (info->flags & CODE_VARARGS &&
        value_is_empty(*next++ = tuple_from_array(vm, count ? args + given : NULL, count - given)))
        return false;
    Dict *options = NULL;
    if (info->flags & CODE_VARKEYWORDS && value_is_empty(*next = value_object(options = dict_new(vm))))
        return false;
    if (keywords && !bind_keywords(vm, frame, args + count, keywords, options))
        return false;
    if (count > given && !(info->flags & CODE_VARARGS))
        return refuse_surplus(vm, frame, count);
    return (given == info->positional_count && !info->keyword_only_count) || bind_defaults(vm, frame, given);
}

Frame *frame_push(VM *vm, Function *function, const Value *args, size_t count, const Tuple *keywords) {
    size_t size = function->code->frame_size;
    if (UNLIKELY(vm->depth_left <= 0))
        return vm_raise(vm, RecursionError, "maximum recursion depth exceeded"), NULL;
    bool opens_chunk = (uintptr_t)vm->stack_end - (uintptr_t)vm->stack_top < size;
    if (UNLIKELY(opens_chunk) && !open_chunk(vm, size))
        return NULL;
    Frame *frame = (Frame *)vm->stack_top;
    vm->stack_top += size;
    vm->depth_left--;
    *frame = (Frame){vm->frame, object_retain(function), function->code->steps, opens_chunk ? FRAME_OPENS_CHUNK : 0};
    if (frame_bind(vm, frame, args, count, keywords))
        return vm->frame = frame;
    frame_pop(vm, frame);
    return NULL;
}

void frame_pop(VM *vm, Frame *frame) {
    Function *function = frame->function;
    uint64_t flags = frame->flags;
    vm->frame = frame->caller;
    vm->depth_left++;
    frame->step = NULL;
    frame_release_registers(vm, frame);
    if (flags & FRAME_OF_GENERATOR)
        return;
    vm->stack_top = (char *)frame;
    if (flags & FRAME_OPENS_CHUNK)
        close_chunk(vm);
    object_release(vm, function);
}

static const Region *innermost_region(const Frame *frame) {
    const Code *code = frame->function->code;
    uint32_t number = code->info.region_count ? code->step_regions[frame_position(frame)] : 0;
    return number ? &code->regions[number - 1] : NULL;
}

static const Region *outer_region(const Frame *frame, const Region *region) {
    return region->parent ? &frame->function->code->regions[region->parent - 1] : NULL;
}

bool frame_catch(VM *vm, Frame *frame) {
    const Region *region = innermost_region(frame);
    while (region && region->target == NO_OPERAND)
        region = outer_region(frame, region);
    if (!region)
        return false;
    const Code *code = frame->function->code;
    Value *place = &frame->registers[region->exception_register];
    temporaries_clear(vm, place, frame->registers + code->info.register_count);
    *place = value_object(vm_take_exception(vm));
    frame->step = &code->steps[region->target];
    return true;
}

ExceptionObject *vm_handled_exception(const VM *vm) {
    for (const Frame *frame = vm->frame; frame; frame = frame->caller)
        for (const Region *region = innermost_region(frame); region; region = outer_region(frame, region))
            if (region->target == NO_OPERAND && value_is_exception(frame->registers[region->exception_register]))
                return (ExceptionObject *)frame->registers[region->exception_register].object;
    return NULL;
}

Site vm_site(const VM *vm) {
    for (const Frame *frame = vm->frame; frame; frame = frame->caller)
        if (frame->function->code->site)
            return frame->function->code->site + frame_position(frame);
    return 0;
}

Subscripting vm_subscripting(const VM *vm, Value object) {
    const Frame *frame = vm->frame;
    if (!frame || !frame->function->code->site)
        return SUBSCRIPTED_BY_LIBRARY;
    const Step *step = frame->step;
    bool is_temporary = (step->opcode == OP_GET_ITEM || step->opcode == OP_SET_ITEM) && step->flags & SPENDS_B;
    bool has_no_other = object.tag == TAG_OBJECT && object.object->references == 1;
    return is_temporary && has_no_other ? SUBSCRIPTED_UNNAMED : SUBSCRIPTED_NAMED;
}

Dict *vm_globals(const VM *vm) {
    return vm->frame ? vm->frame->function->globals : NULL;
}

Value vm_locals(VM *vm) {
    return vm->frame ? frame_locals(vm, vm->frame) : value_object(dict_new(vm));
}

Value frame_locals(VM *vm, const Frame *frame) {
    const Function *function = frame->function;
    const Code *code = function->code;
    if (code->info.flags & (CODE_MODULE | CODE_NAMESPACE))
        return value_retain(code->info.flags & CODE_NAMESPACE ? frame->registers[0] : value_object(function->globals));
    Dict *locals = dict_new(vm);
    bool going = locals != NULL;
    for (uint32_t i = 0; going && i < code->info.local_count; i++)
        if (code->local_names[i]->bytes[0] != '.' && !value_is_empty(frame_local(frame, i)))
            going = dict_set_str(vm, locals, code->local_names[i], frame_local(frame, i));
    for (uint32_t i = 0; going && i < function->cell_count; i++)
        if (!value_is_empty(function->cells[i]->value))
            going =
                dict_set_text(vm, locals, code_capture(code, i).name.bytes, value_retain(function->cells[i]->value));
    return going ? value_object(locals) : after_releasing(vm, value_object(locals), VALUE_EMPTY);
}
