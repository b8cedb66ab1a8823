/* Code objects, and the loader that turns an image's instructions into steps. */
#include "vm/interpreter/frame.h"
#include "vm/interpreter/tracing.h"

/* A Site is a place's number, the place's generation, and an instruction. A place is reused in its next generation. */
enum { SITE_GENERATION_SHIFT = 27, SITE_PLACE_SHIFT = 42, MAX_CODE_PLACES = 1 << 22 };

static bool take_place(VM *vm, Code *code) {
    if (!vm->vacant_code_place) {
        if (vm->code_places.count + 1 == MAX_CODE_PLACES ||
            !array_push(&vm->allocator, &vm->code_places, (CodePlace){0}))
            return value_discard(vm, vm_raise_out_of_memory(vm));
        vm->vacant_code_place = (uint32_t)vm->code_places.count;
    }
    CodePlace *place = &vm->code_places.items[vm->vacant_code_place - 1];
    place->code = code;
    place->generation = (place->generation + 1) % (1u << (SITE_PLACE_SHIFT - SITE_GENERATION_SHIFT));
    code->site = (Site)vm->vacant_code_place << SITE_PLACE_SHIFT | (Site)place->generation << SITE_GENERATION_SHIFT;
    vm->vacant_code_place = place->next_vacant;
    return true;
}

static void leave_place(VM *vm, const Code *code) {
    uint32_t number = (uint32_t)(code->site >> SITE_PLACE_SHIFT);
    vm->code_places.items[number - 1].code = NULL;
    vm->code_places.items[number - 1].next_vacant = vm->vacant_code_place;
    vm->vacant_code_place = number;
}

Code *code_at_site(const VM *vm, Site site) {
    size_t index = (site >> SITE_PLACE_SHIFT) - 1;
    Code *code = index < vm->code_places.count ? vm->code_places.items[index].code : NULL;
    return code && code->steps && site - code->site < code->info.instruction_count ? code : NULL;
}

bool vm_locate_site(const VM *vm, Site site, const char **filename, SourceSpan *span) {
    const Code *code = code_at_site(vm, site);
    if (code) {
        *filename = code->unit->header.filename.bytes;
        *span = code_span(code, (uint32_t)(site - code->site));
    }
    return code != NULL;
}

static Code *code_new(VM *vm, Unit *unit, ImageReader reader) {
    Code *code = object_new(vm, &code_type);
    if (code) {
        code->start = reader;
        image_read_header(&reader, &code->info);
        code->body = reader;
        code->plain_arity = UINT32_MAX;
        code->frame_size = (uint32_t)(sizeof(Frame) + code->info.register_count * sizeof(Value));
        code->unit = unit;
        unit->references++;
    }
    return code;
}

static void unit_release(VM *vm, Unit *unit) {
    if (--unit->references == 0) {
        buffer_free(&unit->storage);
        vm_deallocate(vm, unit, sizeof *unit);
    }
}

static Code *open_unit(VM *vm, const Image *image, Buffer storage) {
    Unit *unit = vm_allocate(vm, sizeof *unit);
    if (!unit) {
        buffer_free(&storage);
        return NULL;
    }
    *unit = (Unit){.references = 1, .storage = storage};
    Code *code = code_new(vm, unit, image_open(image, &unit->header));
    unit_release(vm, unit);
    return code;
}

Code *code_from_image(VM *vm, const Image *image) {
    return open_unit(vm, image, vm_buffer(vm));
}

Code *code_from_buffer(VM *vm, Buffer *image) {
    Buffer storage = *image;
    *image = vm_buffer(vm);
    return open_unit(vm, (const Image *)storage.bytes, storage);
}

Code *code_child(VM *vm, Code *parent, uint32_t index) {
    Code **child = &parent->children[index];
    return *child ? *child : (*child = code_new(vm, parent->unit, parent->child_places[index]));
}

SourceSpan code_span(const Code *code, uint32_t instruction) {
    return image_find_span(code->spans, instruction);
}

Capture code_capture(const Code *code, uint32_t index) {
    ImageReader reader = code->body;
    while (index--)
        image_read_capture(&reader);
    return image_read_capture(&reader);
}

static bool looks_like_name(ByteSpan text) {
    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.bytes[i] < '0' && text.bytes[i] != '.')
            return false;
    return text.length <= 64;
}

static Value load_constant(VM *vm, const Code *code, ImageReader *reader) {
    Constant constant = image_read_constant(reader);
    ByteSpan text = constant.text;
    switch (constant.kind) {
    case CONSTANT_NONE: return VALUE_NONE;
    case CONSTANT_FALSE: return VALUE_FALSE;
    case CONSTANT_TRUE: return VALUE_TRUE;
    case CONSTANT_ELLIPSIS: return VALUE_ELLIPSIS;
    case CONSTANT_INT: return value_int(constant.integer);
    case CONSTANT_FLOAT: return value_float(constant.number);
    case CONSTANT_IMAGINARY: return complex_new(vm, 0, constant.number);
    case CONSTANT_BIG_INT: return int_from_text(vm, text.bytes, text.length, 0);
    case CONSTANT_BYTES: return bytes_new(vm, text.bytes, text.length);
    case CONSTANT_STRING:
        return looks_like_name(text) ? value_retain(value_object(vm_intern(vm, text.bytes, text.length)))
                                     : str_new(vm, text.bytes, text.length);
    case CONSTANT_TUPLE: break;
    }
    Tuple *tuple = tuple_new(vm, constant.tuple.count);
    for (size_t i = 0; tuple && i < tuple->count; i++)
        tuple->items[i] = value_retain(code->constants[image_read_index(reader)]);
    if (tuple)
        object_untrack(&tuple->header);
    return value_object(tuple);
}

/* The opcode that takes `integer` as its operand c, or zero. */
static uint8_t immediate_form(Opcode opcode, int64_t integer) {
    if (integer != (int32_t)integer)
        return 0;
    switch (opcode) {
    case OP_ADD: return OP_ADD_INT;
    case OP_SUBTRACT: return OP_SUBTRACT_INT;
    case OP_MULTIPLY: return OP_MULTIPLY_INT;
    case OP_FLOOR_DIVIDE: return integer > 0 ? OP_FLOOR_DIVIDE_INT : 0;
    case OP_MODULO: return integer > 0 ? OP_MODULO_INT : 0;
    case OP_AND: return OP_AND_INT;
    case OP_JUMP_IF_LESS ... OP_JUMP_IF_GREATER_EQUAL: return OP_JUMP_IF_LESS_INT + (opcode - OP_JUMP_IF_LESS);
    default: return 0;
    }
}

static int32_t distance(const Step *step, const void *to) {
    return (int32_t)((const char *)to - (const char *)step);
}

static void decode(const Code *code, Instruction instruction, Step *step) {
    Opcode opcode = instruction.opcode;
    *step = (Step){opcode, instruction.flags & ~(KEEP_A | KEEP_B | KEEP_C), instruction.d};
    const uint32_t operands[] = {instruction.a, instruction.b, instruction.c};
    int32_t *const fields[] = {&step->a, &step->b, &step->c};
    for (int i = 0; i < 3; i++) {
        uint32_t operand = operands[i];
        OperandKind kind = opcode_operands[opcode][i];
        if (kind == OPERAND_EITHER)
            kind = instruction.flags & CONSTANT_C ? OPERAND_CONSTANT : OPERAND_IN;
        if (kind == OPERAND_IN && operand >= code->info.local_count && !(instruction.flags & KEEP_A << i))
            step->flags |= SPENDS_A << i;
        if (kind == OPERAND_CONSTANT)
            *fields[i] = operand == NO_OPERAND ? 0 : distance(step, &code->constants[operand]);
        else if (kind == OPERAND_TARGET)
            *fields[i] = distance(step, &code->steps[operand]);
        else if (kind == OPERAND_NUMBER || kind == OPERAND__)
            *fields[i] = (int32_t)operand;
        else
            *fields[i] = (int32_t)(sizeof(Frame) + operand * sizeof(Value));
    }
    if (opcode >= OP_ADD && opcode <= OP_XOR)
        step->d = opcode - OP_ADD;
    if (opcode >= OP_JUMP_IF_LESS && opcode <= OP_JUMP_IF_GREATER_EQUAL)
        step->d = opcode - OP_JUMP_IF_LESS;
    if (!(instruction.flags & CONSTANT_C) || opcode_operands[opcode][2] != OPERAND_EITHER)
        return;
    Value constant = code->constants[instruction.c];
    if (opcode == OP_RETURN) {
        step->opcode = OP_RETURN_CONSTANT;
    } else if (constant.tag == TAG_INT && immediate_form(opcode, constant.integer)) {
        step->opcode = immediate_form(opcode, constant.integer);
        step->flags |= IMMEDIATE_C;
        step->c = (int32_t)constant.integer;
    }
}

static void unload(VM *vm, Code *code) {
    for (uint32_t i = 0; i < code->info.constant_count; i++)
        value_release(vm, code->constants[i]);
    for (uint32_t i = 0; i < code->info.child_count; i++)
        object_release(vm, code->children[i]);
    vm_deallocate(vm, code->steps, code->block_size);
    code->steps = NULL;
}

/* Gives the caches. One block holds all, so that a step reaches its constant or its cache by a short offset. */
static Cache *allocate_arrays(VM *vm, Code *code) {
    const CodeHeader *info = &code->info;
    size_t region_marks = info->region_count ? info->instruction_count : 0;
    code->block_size = info->instruction_count * sizeof(Step) + info->constant_count * sizeof(Value) +
                       info->lookup_count * sizeof(Cache) + info->local_count * sizeof(Str *) +
                       info->child_count * (sizeof(Code *) + sizeof(ImageReader)) +
                       info->region_count * sizeof(Region) + region_marks * sizeof(uint32_t);
    if (code->block_size > INT32_MAX || !(code->steps = memory_allocate_zeroed(&vm->allocator, 1, code->block_size)))
        return vm_raise_out_of_memory(vm), NULL;
    code->constants = (Value *)(code->steps + info->instruction_count);
    Cache *caches = (Cache *)(code->constants + info->constant_count);
    code->local_names = (Str **)(caches + info->lookup_count);
    code->children = (Code **)(code->local_names + info->local_count);
    code->child_places = (ImageReader *)(code->children + info->child_count);
    code->regions = (Region *)(code->child_places + info->child_count);
    code->step_regions = (uint32_t *)(code->regions + info->region_count);
    return caches;
}

static bool read_body(VM *vm, Code *code, ImageReader reader, Cache *cache) {
    const CodeHeader *info = &code->info;
    for (uint32_t i = 0; i < info->local_count; i++) {
        ByteSpan name = image_read_local_name(&reader);
        if (!(code->local_names[i] = vm_intern(vm, name.bytes, name.length)))
            return false;
    }
    for (uint32_t i = 0; i < info->child_count; i++)
        code->child_places[i] = image_read_child(&reader);
    for (uint32_t i = 0; i < info->constant_count; i++)
        if (value_is_empty(code->constants[i] = load_constant(vm, code, &reader)))
            return false;
    for (uint32_t i = 0; i < info->region_count; i++)
        code->regions[i] = image_read_region(&reader);
    for (Step *step = code->steps; step < code->steps + info->instruction_count; step++) {
        Instruction instruction = image_read_instruction(&reader);
        decode(code, instruction, step);
        if (opcode_looks_up(instruction.opcode)) {
            *cache = (Cache){as_str(code->constants[instruction.c]), .version = UINT64_MAX};
            step->c = distance(step, cache++);
        }
    }
    for (uint32_t i = 0; info->region_count && i < info->instruction_count; i++)
        code->step_regions[i] = image_read_index(&reader);
    code->spans = reader;
    return true;
}

bool code_load(VM *vm, Code *code) {
    if (LIKELY(code->steps))
        return true;
    const CodeHeader *info = &code->info;
    if (!code->site && !code->unit->header.is_library && !take_place(vm, code))
        return false;
    ImageReader reader = code->body;
    for (uint32_t i = 0; i < info->capture_count; i++)
        if (!strcmp(image_read_capture(&reader).name.bytes, "__class__"))
            code->class_capture = i + 1;
    Cache *caches = allocate_arrays(vm, code);
    if (!caches)
        return false;
    if (!read_body(vm, code, reader, caches)) {
        unload(vm, code);
        return false;
    }
    if (!(info->flags & (CODE_VARARGS | CODE_VARKEYWORDS | CODE_GENERATOR)) && !info->keyword_only_count)
        code->plain_arity = info->positional_count;
    if (!value_is_empty(vm->tracer) && code->site)
        code_arm(vm, code);
    return true;
}

static bool store_doc(VM *vm, const Code *code, Value names) {
    Value doc = str_new(vm, code->info.doc.bytes, code->info.doc.length);
    bool stored = !value_is_empty(doc) && value_set_item(vm, names, value_object(NAME(vm, __doc__)), doc);
    value_release(vm, doc);
    return stored;
}

Value code_run(VM *vm, Code *code, Dict *globals, Value names) {
    if (code->info.capture_count)
        return vm_raise(vm, TypeError, "code object passed to exec() may not contain free variables");
    if (value_is_empty(names))
        names = value_object(globals);
    if (code->info.flags & CODE_HAS_DOC && code->info.flags & (CODE_MODULE | CODE_NAMESPACE) &&
        !store_doc(vm, code, names))
        return VALUE_EMPTY;
    Value function = value_object(function_new(vm, code, globals));
    if (value_is_empty(function))
        return function;
    return after_releasing(vm, function,
                           value_call(vm, function, &names, code->info.flags & CODE_NAMESPACE ? 1 : 0, NULL));
}

static void code_destroy(VM *vm, Object *self) {
    Code *code = (Code *)self;
    if (code->steps)
        unload(vm, code);
    if (code->site)
        leave_place(vm, code);
    unit_release(vm, code->unit);
}

static Code *as_code(Value value) {
    return (Code *)value.object;
}

static Value code_repr(VM *vm, Value self) {
    const Code *code = as_code(self);
    return str_printf(vm, "<code object %s at %p, file \"%s\", line %u>", code->info.name.bytes, (const void *)code,
                      code->unit->header.filename.bytes, code->info.line);
}

GETTER(code_number) {
    return value_int(*(const uint32_t *)((const char *)&as_code(self)->info + vm->variant));
}

GETTER(code_text) {
    return str_from_text(vm, ((const ByteSpan *)((const char *)&as_code(self)->info + vm->variant))->bytes);
}

GETTER(code_filename) {
    return str_printf(vm, "%s", as_code(self)->unit->header.filename.bytes);
}

/* By CPython's numbering, which `inspect` knows. */
GETTER(code_flags) {
    uint32_t flags = as_code(self)->info.flags;
    return value_int((flags & (CODE_MODULE | CODE_NAMESPACE) ? 0 : 3) | (flags & CODE_VARARGS ? 4 : 0) |
                     (flags & CODE_VARKEYWORDS ? 8 : 0) | (flags & CODE_GENERATOR ? 32 : 0) |
                     (flags & CODE_COROUTINE ? 128 : 0) | (flags & CODE_ASYNC_GENERATOR ? 512 : 0));
}

GETTER(code_variables) {
    Code *code = as_code(self);
    Tuple *names = code_load(vm, code) ? tuple_new(vm, code->info.local_count) : NULL;
    for (size_t i = 0; names && i < names->count; i++)
        names->items[i] = value_or_none(code->local_names[i]);
    return value_object(names);
}

GETTER(code_free_variables) {
    Tuple *names = tuple_new(vm, as_code(self)->info.capture_count);
    for (uint32_t i = 0; names && i < names->count; i++)
        if (value_is_empty(names->items[i] = str_from_text(vm, code_capture(as_code(self), i).name.bytes)))
            return after_releasing(vm, value_object(names), VALUE_EMPTY);
    return value_object(names);
}

/* Template engines name their frames with this. */
NATIVE(code_replace) {
    const Code *code = as_code(self);
    const Str *name = vm_intern(vm, as_str(args[0])->bytes, as_str(args[0])->length);
    Code *twin = name ? code_new(vm, code->unit, code->start) : NULL;
    if (twin)
        twin->info.name = (ByteSpan){name->bytes, name->length};
    return value_object(twin);
}

static const GetterSpec code_getters[] = {
    {"co_name", code_text, NULL, offsetof(CodeHeader, name)},
    {"co_qualname", code_text, NULL, offsetof(CodeHeader, qualified_name)},
    {"co_firstlineno", code_number, NULL, offsetof(CodeHeader, line)},
    {"co_argcount", code_number, NULL, offsetof(CodeHeader, positional_count)},
    {"co_posonlyargcount", code_number, NULL, offsetof(CodeHeader, positional_only_count)},
    {"co_kwonlyargcount", code_number, NULL, offsetof(CodeHeader, keyword_only_count)},
    {"co_filename", code_filename},
    {"co_flags", code_flags},
    {"co_varnames", code_variables},
    {"co_freevars", code_free_variables},
    {0},
};

const TypeSpec code_type = {
    .name = "code",
    .size = sizeof(Code),
    .flags = TYPE_FINAL,
    .slots = {.destroy = code_destroy, .repr = code_repr},
    .methods = (const NativeSpec[]){{"replace", code_replace, "*, co_name: str"}, {0}},
    .getters = code_getters,
};
