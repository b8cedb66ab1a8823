/* Checks a native function's arguments against the signature in its row. native.h gives the notation. */
#include "vm/object/layout.h"

#include <stdlib.h>

#define PARAMETER_TYPES(X) X(any) X(int) X(float) X(bool) X(str) X(bytes) X(tuple) X(list) X(dict) X(type) X(callable)

typedef enum ParameterType {
#define X(name) WANTS_##name,
    PARAMETER_TYPES(X)
#undef X
} ParameterType;

static const char *const type_names[] = {
#define X(name) #name,
    PARAMETER_TYPES(X)
#undef X
};

typedef struct Parameter {
    Str *name;
    Value fallback; /* Never needs releasing: a text is interned. */
    uint8_t type;
    bool allows_none, is_optional;
} Parameter;

typedef struct Signature {
    uint32_t count, positional_count, positional_only_count, required_count;
    bool has_rest, has_options; /* The options are the last parameter. */
    bool is_plain;              /* No parameter has a type or is keyword-only. */
    Parameter parameters[];
} Signature;

static size_t signature_size(size_t count) {
    return sizeof(Signature) + count * sizeof(Parameter);
}

void signature_free(VM *vm, Signature *signature) {
    if (signature)
        vm_deallocate(vm, signature, signature_size(signature->count));
}

static bool skip(const char **text, const char *expected) {
    *text += strspn(*text, " ");
    size_t length = strlen(expected);
    if (strncmp(*text, expected, length) != 0)
        return false;
    *text += length;
    return true;
}

static ByteSpan read_word(const char **text) {
    *text += strspn(*text, " ");
    ByteSpan word = {*text, strcspn(*text, " ,:=?")};
    *text += word.length;
    return word;
}

static bool read_default(VM *vm, const char **text, Value *value) {
    if (skip(text, "'")) {
        size_t length = strcspn(*text, "'");
        *value = value_object(vm_intern(vm, *text, length));
        *text += length + 1;
        return !value_is_empty(*value);
    }
    ByteSpan word = read_word(text);
    switch (word.bytes[0]) {
    case '_': *value = VALUE_EMPTY; break;
    case 'N': *value = VALUE_NONE; break;
    case 'T':
    case 'F': *value = value_bool(word.bytes[0] == 'T'); break;
    default:
        if (strspn(word.bytes, "-0123456789") == word.length) {
            *value = value_int(strtoll(word.bytes, NULL, 10));
        } else {
            Value digits = str_new(vm, word.bytes, word.length);
            if (value_is_empty(digits))
                return false;
            *value = after_releasing(vm, digits,
                                     value_call(vm, value_object(vm->immediate_types[TAG_FLOAT]), &digits, 1, NULL));
            return !value_is_empty(*value);
        }
    }
    return true;
}

static bool read_parameter(VM *vm, const char **text, Parameter *parameter) {
    ByteSpan name = read_word(text);
    *parameter = (Parameter){.name = vm_intern(vm, name.bytes, name.length)};
    if (!parameter->name)
        return false;
    if (skip(text, ":")) {
        ByteSpan word = read_word(text);
        for (size_t i = 1; i < COUNT_OF(type_names); i++)
            if (strlen(type_names[i]) == word.length && !memcmp(type_names[i], word.bytes, word.length))
                parameter->type = (uint8_t)i;
        if (!parameter->type)
            return vm_fail(vm, SystemError, "native parameter '%s' has an unknown type", parameter->name->bytes);
        parameter->allows_none = skip(text, "?");
    }
    parameter->is_optional = skip(text, "=");
    return !parameter->is_optional || read_default(vm, text, &parameter->fallback);
}

static __attribute__((noinline)) bool parse(VM *vm, Native *native) {
    Parameter parameters[NATIVE_MAX_PARAMETERS];
    Signature shape = {0};
    bool positional = true, plain = true;
    for (const char *text = native->spec->signature; *text; skip(&text, ",")) {
        if (skip(&text, "/")) {
            shape.positional_only_count = shape.count;
            continue;
        }
        bool is_options = skip(&text, "**");
        if (!is_options && skip(&text, "*")) {
            shape.has_rest = read_word(&text).length > 0;
            positional = false;
            continue;
        }
        if (shape.count == NATIVE_MAX_PARAMETERS)
            return vm_fail(vm, SystemError, "%s() has too many parameters", native->spec->name);
        Parameter *parameter = &parameters[shape.count++];
        if (!read_parameter(vm, &text, parameter))
            return false;
        parameter->is_optional |= is_options;
        shape.has_options |= is_options;
        if (positional && !is_options) {
            shape.positional_count++;
            shape.required_count += !parameter->is_optional;
        }
        plain &= !parameter->type;
    }
    if (!(native->signature = vm_allocate(vm, signature_size(shape.count))))
        return false;
    *native->signature = shape;
    memcpy(native->signature->parameters, parameters, shape.count * sizeof(Parameter));
    native->signature->is_plain = plain && shape.positional_count == shape.count;
    if (native->signature->is_plain)
        native->plain_arity = shape.count;
    return true;
}

static bool has_type(VM *vm, ParameterType type, Value value) {
    switch (type) {
    case WANTS_str: return value_is_str(value);
    case WANTS_bytes: return value_is_bytes(value);
    case WANTS_tuple: return value_is_tuple(value);
    case WANTS_list: return value_is_list(value);
    case WANTS_dict: return value_is_dict(value);
    case WANTS_type: return value_is_type(value);
    default: return value_is_callable(vm, value);
    }
}

static bool convert(VM *vm, const Native *native, const Parameter *parameter, Value *value) {
    if (parameter->allows_none && value_is_none(*value))
        return true;
    Value given = *value;
    switch (parameter->type) {
    case WANTS_int: return (value->tag = TAG_INT) == given.tag || value_to_int(vm, given, &value->integer);
    case WANTS_float: return (value->tag = TAG_FLOAT) == given.tag || value_to_float(vm, given, &value->number);
    case WANTS_bool: return !value_is_empty(*value = value_from_answer(value_truth(vm, given)));
    default:
        return has_type(vm, parameter->type, given) ||
               vm_fail(vm, TypeError, "%s() argument '%s' must be %s%s, not %s", native_display_name(native),
                       parameter->name->bytes, type_names[parameter->type], parameter->allows_none ? " or None" : "",
                       value_type_name(vm, given));
    }
}

static bool place_keyword(VM *vm, const Native *native, Value *bound, Str *name, Value value) {
    const Signature *signature = native->signature;
    uint32_t named_count = signature->count - signature->has_options;
    for (uint32_t i = signature->positional_only_count; i < named_count; i++) {
        if (!str_equal(signature->parameters[i].name, name))
            continue;
        if (!value_is_empty(bound[i]))
            return vm_fail(vm, TypeError, "argument for %s() given by name ('%s') and position (%u)",
                           native_display_name(native), name->bytes, i + 1);
        bound[i] = value;
        return true;
    }
    if (signature->has_options) {
        Value *options = &bound[named_count];
        if (value_is_empty(*options))
            *options = value_object(dict_new(vm));
        return !value_is_empty(*options) && dict_set_str(vm, as_dict(*options), name, value);
    }
    if (named_count == signature->positional_only_count)
        return vm_fail(vm, TypeError, "%s() takes no keyword arguments", native_display_name(native));
    return vm_fail(vm, TypeError, "'%s' is an invalid keyword argument for %s()", name->bytes,
                   native_display_name(native));
}

static bool complete(VM *vm, const Native *native, Value *bound) {
    const Signature *signature = native->signature;
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        if (!value_is_empty(bound[i])) {
            if (parameter->type && !convert(vm, native, parameter, &bound[i]))
                return false;
        } else if (!parameter->is_optional) {
            return vm_fail(vm, TypeError, "%s() missing required argument '%s' (pos %u)", native_display_name(native),
                           parameter->name->bytes, i + 1);
        } else if (parameter->type == WANTS_float && parameter->fallback.tag == TAG_INT) {
            bound[i] = value_float((double)parameter->fallback.integer);
        } else {
            bound[i] = parameter->fallback;
        }
    }
    return true;
}

static Value refuse_count(VM *vm, const Native *native, size_t count) {
    const Signature *signature = native->signature;
    uint32_t most = signature->positional_count;
    if (!most)
        return vm_raise(vm, TypeError, "%s() takes no %sarguments (%zu given)", native_display_name(native),
                        signature->count ? "positional " : "", count);
    return vm_raise(vm, TypeError, "%s() takes %s %u %sargument%s (%zu given)", native_display_name(native),
                    signature->required_count == most ? "exactly" : "at most", most,
                    signature->count > most ? "positional " : "", most == 1 ? "" : "s", count);
}

Value native_check_and_run(VM *vm, Native *native, Value self, const Value *args, size_t count, const Tuple *keywords) {
    const NativeSpec *spec = native->spec;
    if (!spec->signature) {
        vm->variant = spec->variant;
        return spec->function(vm, self, args, count, keywords);
    }
    if (UNLIKELY(!native->signature) && !parse(vm, native))
        return VALUE_EMPTY;
    const Signature *signature = native->signature;
    size_t named = count < signature->positional_count ? count : signature->positional_count, rest = count - named;
    if (rest && !signature->has_rest)
        return refuse_count(vm, native, count);

    if (signature->is_plain && !keywords && count >= signature->count) {
        vm->variant = spec->variant;
        return spec->function(vm, self, args, count, NULL);
    }
    Scratch scratch;
    if (!scratch_init(vm, &scratch, signature->count + rest))
        return VALUE_EMPTY;
    Value *bound = scratch.values, result = VALUE_EMPTY;
    for (size_t i = 0; i < signature->count; i++)
        bound[i] = i < named ? value_load(&args[i]) : VALUE_EMPTY;
    for (size_t i = 0; i < rest; i++)
        bound[signature->count + i] = value_load(&args[named + i]);
    bool placed = true;
    for (size_t i = 0; placed && i < keyword_count(keywords); i++)
        placed = place_keyword(vm, native, bound, as_str(keywords->items[i]), args[count + i]);
    if (placed && complete(vm, native, bound)) {
        vm->variant = spec->variant;
        result = spec->function(vm, self, bound, scratch.count, NULL);
    }
    if (signature->has_options)
        value_release(vm, bound[signature->count - 1]);
    scratch_free(vm, &scratch);
    return result;
}
