/* Calling values from C. The interpreter has its own, shorter, ways for a script's calls. */
#include "vm/interpreter/frame.h"

Value value_call(VM *vm, Value callee, const Value *args, size_t count, const Tuple *keywords) {
    if (!vm_check_stack(vm))
        return VALUE_EMPTY;
    if (keywords && !keywords->count)
        keywords = NULL;
    Type *type = value_type(vm, callee);
    if (UNLIKELY(OVERRIDES(type, __call__))) {
        Value found = type_lookup(vm, type, NAME(vm, __call__));
        return value_is_empty(found) ? found : descriptor_call(vm, found, callee, args, count, keywords);
    }
    if (UNLIKELY(!type->slots.call))
        return vm_raise(vm, TypeError, "'%s' object is not callable", type_message_name(type));
    Value result = type->slots.call(vm, callee, args, count, keywords);
    __asm__(""); /* No tail call: a cycle of native callables must use up the stack, not spin. */
    return result;
}

Value value_call_prepending(VM *vm, Value callee, Value first, const Value *args, size_t count, const Tuple *keywords) {
    size_t total = count + keyword_count(keywords);
    Scratch scratch;
    if (!scratch_init(vm, &scratch, total + 1))
        return VALUE_EMPTY;
    scratch.values[0] = first;
    for (size_t i = 0; i < total; i++)
        scratch.values[i + 1] = value_load(&args[i]);
    Value result = value_call(vm, callee, scratch.values, count + 1, keywords);
    scratch_free(vm, &scratch);
    return result;
}

bool spread_arguments(VM *vm, Value first, const Value *args, size_t count, const Dict *options, Tuple **all,
                      Tuple **keywords) {
    size_t skipped = !value_is_empty(first), at = skipped + count, named = options ? options->count : 0;
    *all = tuple_new(vm, at + named);
    *keywords = *all && named ? tuple_new(vm, named) : NULL;
    if (!*all || (named && !*keywords))
        return false;
    if (skipped)
        (*all)->items[0] = value_retain(first);
    for (size_t i = 0; i < count; i++)
        (*all)->items[skipped + i] = value_retain(args[i]);
    const DictEntry *entry;
    for (size_t position = 0, i = 0; named && (entry = dict_next(options, &position)); i++) {
        if (!value_is_str(entry->key))
            return vm_fail(vm, TypeError, "keywords must be strings");
        (*keywords)->items[i] = value_retain(entry->key);
        (*all)->items[at + i] = value_retain(entry->value);
    }
    return true;
}

Value value_call_with_dict(VM *vm, Value callee, const Value *args, size_t count, const Dict *options) {
    if (!options || !options->count)
        return value_call(vm, callee, args, count, NULL);
    Tuple *all, *keywords;
    Value result = spread_arguments(vm, VALUE_EMPTY, args, count, options, &all, &keywords)
                       ? value_call(vm, callee, all->items, count, keywords)
                       : VALUE_EMPTY;
    object_release(vm, all);
    object_release(vm, keywords);
    return result;
}

Function *find_plain_method(VM *vm, Value self, Str *name) {
    Type *type = value_type(vm, self);
    if (self.tag != TAG_OBJECT || OVERRIDES(type, __getattribute__) || type->slots.get_attribute)
        return NULL;
    Value found = type_lookup(vm, type, name);
    const Dict *dict = object_dict_if_any(self.object);
    bool is_hidden = dict && dict_find_str(dict, name);
    return value_has_class(found, vm->function_class) && !is_hidden ? (Function *)found.object : NULL;
}

Value value_call_method(VM *vm, Value self, Str *name, const Value *args, size_t count) {
    Value method = value_retain(value_object(find_plain_method(vm, self, name)));
    if (!value_is_empty(method))
        return after_releasing(vm, method, value_call_prepending(vm, method, self, args, count, NULL));
    method = vm_failed(vm) ? VALUE_EMPTY : value_get_attribute(vm, self, name);
    return value_is_empty(method) ? method : after_releasing(vm, method, value_call(vm, method, args, count, NULL));
}

Value value_call_special(VM *vm, Value self, Str *name, const Value *args, size_t count) {
    Value found = type_lookup(vm, value_type(vm, self), name);
    return value_is_empty(found) ? found : descriptor_call(vm, found, self, args, count, NULL);
}

bool value_is_callable(VM *vm, Value value) {
    const Type *type = value_type(vm, value);
    return type->slots.call || OVERRIDES(type, __call__);
}
