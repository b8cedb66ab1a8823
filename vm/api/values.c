/* Making, reading and changing values through handles. */
#include "vm/api/host.h"

tc_status tc_release(tc_vm *vm, tc_value value) {
    BEGIN_CALL(call, vm);
    HandleSlot *slot = handle_find(vm_host(vm), value);
    value_release(vm, slot ? handle_take(vm_host(vm), slot) : call_owned_value(&call, value));
    return call_end(&call);
}

tc_status tc_duplicate(tc_vm *vm, tc_value value, tc_value *copy) {
    BEGIN_CALL(call, vm);
    return call_give(&call, call_owned_value(&call, value), copy);
}

static bool is_array(VM *vm, Value value) {
    Value base = vm->runtime ? vm_import_from(vm, "_tensor", "Array") : VALUE_EMPTY;
    bool answer = !value_is_empty(base) && value_is_instance(vm, value, base) > 0;
    value_release(vm, base);
    return answer;
}

static tc_type classify(VM *vm, Value value) {
    static const TypeSpec *const specs[] = {
        [TC_TYPE_NONE] = &none_type,   [TC_TYPE_BOOL] = &bool_type,  [TC_TYPE_INT] = &int_type,
        [TC_TYPE_FLOAT] = &float_type, [TC_TYPE_STRING] = &str_type, [TC_TYPE_BYTES] = &bytes_type,
        [TC_TYPE_TUPLE] = &tuple_type, [TC_TYPE_LIST] = &list_type,  [TC_TYPE_DICT] = &dict_type,
    };
    for (tc_type type = TC_TYPE_NONE; type < COUNT_OF(specs); type++)
        if (type_inherits_spec(value_type(vm, value), specs[type]))
            return type;
    return is_array(vm, value) ? TC_TYPE_TENSOR : TC_TYPE_OTHER;
}

tc_status tc_type_of(tc_vm *vm, tc_value value, tc_type *type) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, value);
    tc_type answer = call_may_go_on(&call) ? classify(vm, self) : TC_TYPE_OTHER;
    STORE(type, answer);
    return call_end(&call);
}

tc_status tc_new_bool(tc_vm *vm, int truth, tc_value *result) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_bool(truth), result);
}

tc_status tc_new_int(tc_vm *vm, int64_t integer, tc_value *result) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_int(integer), result);
}

tc_status tc_new_float(tc_vm *vm, double number, tc_value *result) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_float(number), result);
}

static tc_status give_text(VM *vm, const char *text, int64_t length, bool is_bytes, tc_value *result) {
    BEGIN_CALL(call, vm);
    if (!call_require(&call, text || !length, "a text is NULL"))
        return call_give(&call, VALUE_EMPTY, result);
    text = text ?: "";
    size_t size = length < 0 ? strlen(text) : (size_t)length;
    return call_give(&call, is_bytes ? bytes_new(vm, text, size) : str_decode(vm, text, size, NULL, NULL), result);
}

tc_status tc_new_string(tc_vm *vm, const char *text, int64_t length, tc_value *result) {
    return give_text(vm, text, length, false, result);
}

tc_status tc_new_bytes(tc_vm *vm, const void *bytes, int64_t length, tc_value *result) {
    return give_text(vm, bytes, length, true, result);
}

static tc_status give_sequence(VM *vm, const tc_value *items, int count, bool is_tuple, tc_value *result) {
    BEGIN_CALL(call, vm);
    bool is_valid = call_require(&call, count >= 0 && (items || !count), "an array is NULL, or its count negative");
    List *list = is_valid ? list_new(vm, count) : NULL;
    for (int i = 0; list && i < count && list_append_owned(vm, list, call_owned_value(&call, items[i]));)
        i++;
    Value sequence = VALUE_EMPTY;
    if (list && call_may_go_on(&call))
        sequence = is_tuple ? tuple_from_array(vm, list->items, list->count) : value_or_none(list);
    object_release(vm, list);
    return call_give(&call, sequence, result);
}

tc_status tc_new_tuple(tc_vm *vm, const tc_value *items, int count, tc_value *result) {
    return give_sequence(vm, items, count, true, result);
}

tc_status tc_new_list(tc_vm *vm, const tc_value *items, int count, tc_value *result) {
    return give_sequence(vm, items, count, false, result);
}

tc_status tc_new_dict(tc_vm *vm, tc_value *result) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_object(dict_new(vm)), result);
}

tc_status tc_to_bool(tc_vm *vm, tc_value value, int *truth) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, value);
    bool answer = call_may_go_on(&call) && value_truth(vm, self) > 0;
    STORE(truth, answer);
    return call_end(&call);
}

tc_status tc_to_int(tc_vm *vm, tc_value value, int64_t *integer) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, value);
    int64_t answer;
    bool converted = call_may_go_on(&call) && value_to_int(vm, self, &answer);
    STORE(integer, converted ? answer : 0);
    return call_end(&call);
}

tc_status tc_to_float(tc_vm *vm, tc_value value, double *number) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, value);
    double answer;
    bool converted = call_may_go_on(&call) && value_to_float(vm, self, &answer);
    STORE(number, converted ? answer : 0);
    return call_end(&call);
}

tc_status tc_to_string(tc_vm *vm, tc_value value, const char **text, int64_t *length) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, value);
    ByteSpan content = {"", 0};
    if (value_is_str(self))
        content = (ByteSpan){as_str(self)->bytes, as_str(self)->length};
    else if (value_is_bytes(self))
        content = (ByteSpan){as_bytes(self)->bytes, as_bytes(self)->length};
    else if (call_may_go_on(&call))
        vm_raise(vm, TypeError, "expected str or bytes, not %s", value_type_name(vm, self));
    STORE(text, content.bytes);
    STORE(length, content.length);
    return call_end(&call);
}

tc_status tc_get_global(tc_vm *vm, const char *name, tc_value *result) {
    BEGIN_CALL(call, vm);
    Str *key = call_text(&call, name);
    Value value = key ? dict_get_str(vm_host(vm)->main->globals, key) : VALUE_EMPTY;
    if (key && value_is_empty(value))
        value = dict_get_str(vm->builtins, key);
    if (key && value_is_empty(value))
        vm_raise(vm, NameError, "name '%s' is not defined", name);
    return call_give(&call, value_retain(value), result);
}

tc_status tc_set_global(tc_vm *vm, const char *name, tc_value value) {
    BEGIN_CALL(call, vm);
    Value item = call_value(&call, value);
    Str *key = call_text(&call, name);
    (void)(key && dict_set_str(vm, vm_host(vm)->main->globals, key, item));
    return call_end(&call);
}

tc_status tc_get_attribute(tc_vm *vm, tc_value object, const char *name, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, object);
    Str *key = call_text(&call, name);
    return call_give(&call, key ? value_get_attribute(vm, self, key) : VALUE_EMPTY, result);
}

tc_status tc_set_attribute(tc_vm *vm, tc_value object, const char *name, tc_value value) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, object), item = call_value(&call, value);
    Str *key = call_text(&call, name);
    if (key)
        value_set_attribute(vm, self, key, item);
    return call_end(&call);
}

tc_status tc_length(tc_vm *vm, tc_value container, int64_t *length) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, container);
    int64_t answer = call_may_go_on(&call) ? value_length(vm, self) : 0;
    STORE(length, answer < 0 ? 0 : answer);
    return call_end(&call);
}

tc_status tc_get_item(tc_vm *vm, tc_value container, tc_value key, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, container), index = call_value(&call, key);
    return call_give(&call, call_may_go_on(&call) ? value_get_item(vm, self, index) : VALUE_EMPTY, result);
}

tc_status tc_get_index(tc_vm *vm, tc_value container, int64_t index, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, container);
    return call_give(&call, call_may_go_on(&call) ? value_get_item(vm, self, value_int(index)) : VALUE_EMPTY, result);
}

tc_status tc_set_item(tc_vm *vm, tc_value container, tc_value key, tc_value value) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, container), index = call_value(&call, key), item = call_value(&call, value);
    if (call_may_go_on(&call))
        value_set_item(vm, self, index, item);
    return call_end(&call);
}

tc_status tc_to_list(tc_vm *vm, tc_value iterable, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value self = call_value(&call, iterable);
    return call_give(&call, call_may_go_on(&call) ? list_from_iterable(vm, self) : VALUE_EMPTY, result);
}
