/* Script functions, the cells that they capture, and bound methods. */
#include "vm/interpreter/frame.h"

static void cell_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Cell *)self)->value);
}

GETTER(cell_get) {
    Value value = ((Cell *)self.object)->value;
    return value_is_empty(value) ? vm_raise(vm, ValueError, "Cell is empty") : value_retain(value);
}

SETTER(cell_set) {
    value_replace(vm, &((Cell *)self.object)->value, value_retain(value));
    return true;
}

const TypeSpec cell_type = {
    .name = "cell",
    .size = sizeof(Cell),
    .flags = TYPE_FINAL,
    .slots = {.traverse = cell_traverse},
    .getters = (const GetterSpec[]){{"cell_contents", cell_get, cell_set}, {0}},
};

static Function *as_function(Value value) {
    return (Function *)value.object;
}

Function *function_new(VM *vm, Code *code, Dict *globals) {
    Function *function = object_new_of(vm, vm->function_class, code->info.capture_count * sizeof(Cell *));
    if (function) {
        function->code = object_retain(code);
        function->globals = object_retain(globals);
        function->cell_count = code->info.capture_count;
    }
    return function;
}

NATIVE(function_call) {
    Function *function = as_function(self);
    if (!vm_poll(vm) || !code_load(vm, function->code))
        return VALUE_EMPTY;
    if (function->code->info.flags & CODE_GENERATOR)
        return generator_new(vm, function, args, count, keywords);
    Frame *frame = frame_push(vm, function, args, count, keywords);
    if (!frame)
        return VALUE_EMPTY;
    frame->flags |= FRAME_FROM_C;
    return frame_run(vm, frame);
}

static void function_traverse(Object *self, Visitor *visitor) {
    Function *function = (Function *)self;
    visit_object(visitor, &function->code);
    visit_object(visitor, &function->globals);
    visit_object(visitor, &function->defaults);
    visit_object(visitor, &function->keyword_defaults);
    visit_object(visitor, &function->annotations);
    visit_value(visitor, &function->name);
    visit_value(visitor, &function->qualified_name);
    visit_value(visitor, &function->doc);
    visit_value(visitor, &function->module);
    for (uint32_t i = 0; i < function->cell_count; i++)
        visit_object(visitor, &function->cells[i]);
}

static Value *text_field(Function *function, NameId name) {
    return name == NAME___name__       ? &function->name
           : name == NAME___qualname__ ? &function->qualified_name
           : name == NAME___doc__      ? &function->doc
                                       : &function->module;
}

Value function_get_text(VM *vm, Function *function, NameId name) {
    const CodeHeader *info = &function->code->info;
    Value value = *text_field(function, name);
    if (value_is_empty(value) && name == NAME___module__)
        value = dict_get_str(function->globals, NAME(vm, __name__));
    if (!value_is_empty(value))
        return value_retain(value);
    if (name == NAME___module__ || (name == NAME___doc__ && !(info->flags & CODE_HAS_DOC)))
        return VALUE_NONE;
    ByteSpan text = name == NAME___name__ ? info->name : name == NAME___doc__ ? info->doc : info->qualified_name;
    return str_new(vm, text.bytes, text.length);
}

GETTER(get_text) {
    return function_get_text(vm, as_function(self), vm->variant);
}

SETTER(set_text) {
    NameId name = vm->variant;
    if ((name == NAME___name__ || name == NAME___qualname__) && !value_is_str(value))
        return vm_fail(vm, TypeError, "%s must be set to a string object", name_texts[name]);
    value_replace(vm, text_field(as_function(self), name), value_is_empty(value) ? VALUE_NONE : value_retain(value));
    return true;
}

bool function_set_part(VM *vm, Function *function, FunctionPart part, Value value) {
    static const char *const names[] = {"__defaults__", "__kwdefaults__", "__annotations__"};
    const TypeSpec *wanted = part == FUNCTION_DEFAULTS ? &tuple_type : &dict_type;
    if (value_is_given(value) && !value_is(value, wanted))
        return vm_fail(vm, TypeError, "%s must be set to a %s object", names[part], wanted->name);
    const Object *object = value_is_given(value) ? value.object : NULL;
    if (part == FUNCTION_DEFAULTS)
        object_assign(vm, &function->defaults, object);
    else
        object_assign(vm, part == FUNCTION_ANNOTATIONS ? &function->annotations : &function->keyword_defaults, object);
    return true;
}

GETTER(get_part) {
    Function *function = as_function(self);
    switch (vm->variant) {
    case FUNCTION_DEFAULTS: return value_or_none(function->defaults);
    case FUNCTION_KEYWORD_DEFAULTS: return value_or_none(function->keyword_defaults);
    default:
        return value_retain(
            value_object(function->annotations ? function->annotations : (function->annotations = dict_new(vm))));
    }
}

SETTER(set_part) {
    return function_set_part(vm, as_function(self), vm->variant, value);
}

GETTER(get_code) {
    return value_or_none(as_function(self)->code);
}

GETTER(get_globals) {
    return value_or_none(as_function(self)->globals);
}

GETTER(get_closure) {
    const Function *function = as_function(self);
    if (!function->cell_count)
        return VALUE_NONE;
    Tuple *cells = tuple_new(vm, function->cell_count);
    for (size_t i = 0; cells && i < cells->count; i++)
        cells->items[i] = value_or_none(function->cells[i]);
    return value_object(cells);
}

static Value function_repr(VM *vm, Value self) {
    Value name = function_get_text(vm, as_function(self), NAME___qualname__);
    return value_is_empty(name)
               ? name
               : after_releasing(vm, name,
                                 str_printf(vm, "<function %s at %p>", as_str(name)->bytes, (void *)self.object));
}

/* `types.FunctionType`, with which libraries copy a function. */
NATIVE(function_construct) {
    Value code = args[0], globals = args[1], name = args[2], defaults = args[3], closure = args[4];
    if (!value_is(code, &code_type) || !value_is(globals, &dict_type))
        return vm_raise(vm, TypeError, "function() takes a code object and a dict");
    if (value_is_given(name) && !value_is_str(name))
        return vm_raise(vm, TypeError, "a function's name must be None or a string");
    if (value_is_given(closure) && !value_is(closure, &tuple_type))
        return vm_raise(vm, TypeError, "a function's closure must be None or a tuple");
    Code *body = (Code *)code.object;
    if (body->info.flags & CODE_NAMESPACE)
        return vm_raise(vm, TypeError, "function() takes the code of a function, not of a module or a class");
    size_t wanted = body->info.capture_count, given = value_is_given(closure) ? as_tuple(closure)->count : 0;
    if (given != wanted)
        return vm_raise(vm, ValueError, "the code needs a closure of length %zu, not %zu", wanted, given);
    for (size_t i = 0; i < given; i++) {
        if (!value_is(as_tuple(closure)->items[i], &cell_type))
            return vm_raise(vm, TypeError, "a function's closure must hold only cells");
    }
    Function *function = function_new(vm, body, (Dict *)globals.object);
    if (!function)
        return VALUE_EMPTY;
    for (size_t i = 0; i < given; i++)
        function->cells[i] = object_retain((Cell *)as_tuple(closure)->items[i].object);
    if (value_is_given(name))
        function->name = value_retain(name);
    Value made = value_object(function);
    return function_set_part(vm, function, FUNCTION_DEFAULTS, defaults) ? made : after_releasing(vm, made, VALUE_EMPTY);
}

static const GetterSpec function_getters[] = {
    {"__name__", get_text, set_text, NAME___name__},
    {"__qualname__", get_text, set_text, NAME___qualname__},
    {"__doc__", get_text, set_text, NAME___doc__},
    {"__module__", get_text, set_text, NAME___module__},
    {"__defaults__", get_part, set_part, FUNCTION_DEFAULTS},
    {"__kwdefaults__", get_part, set_part, FUNCTION_KEYWORD_DEFAULTS},
    {"__annotations__", get_part, set_part, FUNCTION_ANNOTATIONS},
    {"__code__", get_code},
    {"__globals__", get_globals},
    {"__closure__", get_closure},
    {0},
};

const TypeSpec function_type = {
    .name = "function",
    .size = sizeof(Function),
    .flags = TYPE_FINAL | TYPE_HAS_DICT | TYPE_BINDS_SELF,
    .slots = {.traverse = function_traverse, .repr = function_repr, .call = function_call, .bind = bind_as_method},
    .methods =
        (const NativeSpec[]){
            {"__new__", function_construct, "code, globals, name = None, argdefs = None, closure = None"}, {0}},
    .getters = function_getters,
};

static Method *as_method(Value value) {
    return (Method *)value.object;
}

Value method_new(VM *vm, Value function, Value self) {
    Method *method = object_new_of(vm, vm->method_class, 0);
    if (method) {
        method->function = value_retain(function);
        method->self = value_retain(self);
    }
    return value_object(method);
}

NATIVE(method_construct) {
    return value_is_none(args[1]) ? vm_raise(vm, TypeError, "instance must not be None")
                                  : method_new(vm, args[0], args[1]);
}

NATIVE(method_call) {
    return value_call_prepending(vm, as_method(self)->function, as_method(self)->self, args, count, keywords);
}

static Value method_get_attribute(VM *vm, Value self, Str *name, bool *missing) {
    bool absent = false;
    Value value = name == NAME(vm, __doc__) ? VALUE_EMPTY : object_get_attribute(vm, self, name, &absent);
    if (!value_is_empty(value) || vm_failed(vm))
        return value;
    value = (missing ? value_find_attribute : value_get_attribute)(vm, as_method(self)->function, name);
    return value_is_empty(value) && !vm_failed(vm) ? attribute_is_missing(vm, self, name, missing) : value;
}

static Value method_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if ((operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL) || !value_has_class(other, vm->method_class))
        return VALUE_NOT_IMPLEMENTED;
    const Method *left = as_method(self), *right = as_method(other);
    int equal = value_identical(left->self, right->self) ? value_equal(vm, left->function, right->function) : 0;
    return equal < 0 ? VALUE_EMPTY : value_bool(equal == (operation == COMPARE_EQUAL));
}

static bool method_hash(VM *vm, Value self, uint64_t *hash) {
    if (!value_hash(vm, as_method(self)->function, hash))
        return false;
    *hash = (*hash * 31 + ((uint64_t)as_method(self)->self.integer >> 4)) >> 1;
    return true;
}

static Value method_repr(VM *vm, Value self) {
    const Method *method = as_method(self);
    if (value_is_exactly(method->function, &native_method_type))
        return str_printf(vm, "<built-in method %s of %s object at %p>",
                          ((Native *)method->function.object)->spec->name, value_type_name(vm, method->self),
                          (void *)method->self.object);
    Value name = value_find_attribute(vm, method->function, NAME(vm, __qualname__));
    Buffer buffer = vm_buffer(vm);
    buffer_printf(&buffer, "<bound method %s of ", value_is_str(name) ? as_str(name)->bytes : "?");
    value_release(vm, name);
    if (!vm_failed(vm))
        buffer_append_repr(vm, &buffer, method->self);
    buffer_append_byte(&buffer, '>');
    return str_from_buffer(vm, &buffer);
}

GETTER(method_part) {
    return value_retain(vm->variant ? as_method(self)->self : as_method(self)->function);
}

static void method_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Method *)self)->function);
    visit_value(visitor, &((Method *)self)->self);
}

const TypeSpec method_type = {
    .name = "method",
    .size = sizeof(Method),
    .flags = TYPE_FINAL,
    .slots = {.traverse = method_traverse,
              .repr = method_repr,
              .hash = method_hash,
              .compare = method_compare,
              .call = method_call,
              .get_attribute = method_get_attribute},
    .methods = (const NativeSpec[]){{"__new__", method_construct, "function: callable, instance, /"}, {0}},
    .getters = (const GetterSpec[]){{"__func__", method_part}, {"__self__", method_part, NULL, 1}, {0}},
};
