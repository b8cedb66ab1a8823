/* Making a class: the `class` statement, and `type(name, bases, namespace)`. */
#include "vm/interpreter/frame.h"

/* The most derived of the metaclasses, borrowed. */
static Type *choose_metaclass(VM *vm, Type *metaclass, const Tuple *bases) {
    for (size_t i = 0; i < bases->count; i++) {
        Type *other = value_type(vm, bases->items[i]);
        if (type_is_subtype(other, metaclass)) {
            metaclass = other;
        } else if (!type_is_subtype(metaclass, other)) {
            vm_raise(vm, TypeError,
                     "metaclass conflict: the metaclass of a derived class must be a (non-strict) subclass of the "
                     "metaclasses of all its bases");
            return NULL;
        }
    }
    return metaclass;
}

/* The nearest native type that gives its instances a struct of its own. */
static const TypeSpec *layout_of(const Type *type) {
    const TypeSpec *spec = type->spec;
    while (spec->base && (!spec->size || spec->size == spec->base->size) && type->flags & TYPE_IS_EXCEPTION)
        spec = spec->base;
    return spec;
}

/* The base whose struct and slots the class takes. */
static Type *choose_base(VM *vm, const Tuple *bases) {
    Type *best = NULL;
    for (size_t i = 0; i < bases->count; i++) {
        if (!value_is_type(bases->items[i]))
            return vm_raise(vm, TypeError, "bases must be types"), NULL;
        Type *base = as_type(bases->items[i]);
        if (base->flags & TYPE_FINAL)
            return vm_raise(vm, TypeError, "type '%s' is not an acceptable base type", type_message_name(base)), NULL;
        for (size_t j = 0; j < i; j++)
            if (as_type(bases->items[j]) == base)
                return vm_raise(vm, TypeError, "duplicate base class %s", base->name), NULL;
        if (best && (base->spec == &object_type || type_inherits_spec(best, layout_of(base))))
            continue;
        if (best && best->spec != &object_type && !type_inherits_spec(base, layout_of(best)))
            return vm_raise(vm, TypeError, "multiple bases have instance lay-out conflict"), NULL;
        best = base;
    }
    return best;
}

/* One of the sequences that C3 linearisation merges: the ancestors of a base, or the bases themselves. */
typedef struct Lineage {
    Type **next, **end;
} Lineage;

static bool is_in_a_tail(const Lineage *lineages, size_t count, const Type *type) {
    for (size_t i = 0; i < count; i++)
        for (Type **place = lineages[i].next; place < lineages[i].end; place++)
            if (*place == type && place != lineages[i].next)
                return true;
    return false;
}

static Type *take_next_ancestor(Lineage *lineages, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (lineages[i].next == lineages[i].end || (count > 1 && is_in_a_tail(lineages, count, *lineages[i].next)))
            continue;
        Type *chosen = *lineages[i].next;
        for (size_t j = 0; j < count; j++)
            lineages[j].next += lineages[j].next < lineages[j].end && *lineages[j].next == chosen;
        return chosen;
    }
    return NULL;
}

static bool check_all_merged(VM *vm, const Lineage *lineages, size_t count) {
    Buffer names = vm_buffer(vm);
    bool merged = true;
    for (size_t i = 0; i < count; i++) {
        bool skipped = lineages[i].next == lineages[i].end;
        for (size_t j = 0; j < i && !skipped; j++)
            skipped = lineages[j].next < lineages[j].end && *lineages[j].next == *lineages[i].next;
        if (!skipped)
            buffer_printf(&names, "%s%s", merged ? "" : ", ", (*lineages[i].next)->name);
        merged &= skipped;
    }
    if (!merged)
        vm_raise(vm, TypeError, "Cannot create a consistent method resolution\norder (MRO) for bases %s",
                 names.bytes ? names.bytes : "");
    buffer_free(&names);
    return merged;
}

static bool order_ancestors(VM *vm, Type *type) {
    const Tuple *bases = type->bases;
    size_t most = 1, count = bases->count + (bases->count > 1);
    for (size_t i = 0; i < bases->count; i++)
        most += as_type(bases->items[i])->ancestor_count;
    size_t size = count * sizeof(Lineage) + (bases->count + most) * sizeof(Type *);
    Lineage *lineages = vm_allocate(vm, size);
    if (!lineages)
        return false;
    Type **direct = (Type **)(lineages + count), **order = direct + bases->count;
    lineages[count - 1] = (Lineage){direct, order};
    for (size_t i = 0; i < bases->count; i++) {
        direct[i] = as_type(bases->items[i]);
        lineages[i] = (Lineage){direct[i]->ancestors, direct[i]->ancestors + direct[i]->ancestor_count};
    }
    uint32_t length = 1;
    for (Type *next; (next = take_next_ancestor(lineages, count));)
        order[length++] = next;
    if (check_all_merged(vm, lineages, count) && (type->ancestors = vm_allocate(vm, length * sizeof(Type *)))) {
        type->ancestor_count = length;
        type->ancestors[0] = type;
        for (uint32_t i = 1; i < length; i++)
            type->ancestors[i] = object_retain(order[i]);
    }
    vm_deallocate(vm, lineages, size);
    return type->ancestors != NULL;
}

static bool add_member(VM *vm, Type *type, Value item) {
    if (!value_is_str(item))
        return vm_fail(vm, TypeError, "__slots__ items must be strings, not '%s'", value_type_name(vm, item));
    const Str *text = as_str(item);
    if (str_equals_text(text, "__dict__"))
        type->flags &= ~(uint32_t)TYPE_ONLY_SLOTS;
    if (str_equals_text(text, "__dict__") || str_equals_text(text, "__weakref__"))
        return true;
    const char *stem = type->name + strspn(type->name, "_");
    bool is_private = *stem && text->length > 2 && !memcmp(text->bytes, "__", 2) &&
                      memcmp(text->bytes + text->length - 2, "__", 2) != 0;
    Value spelled = is_private ? str_printf(vm, "_%s%s", stem, text->bytes) : value_retain(item);
    Str *name = value_is_empty(spelled) ? NULL : vm_intern(vm, as_str(spelled)->bytes, as_str(spelled)->length);
    value_release(vm, spelled);
    if (name && dict_find_str(type->dict, name))
        return vm_fail(vm, ValueError, "'%s' in __slots__ conflicts with class variable", name->bytes);
    return name && dict_set_text(vm, type->dict, name->bytes, member_new(vm, name));
}

static bool add_members(VM *vm, Type *type) {
    Value slots = dict_get_str(type->dict, NAME(vm, __slots__));
    if (value_is_empty(slots))
        return true;
    type->flags |= TYPE_ONLY_SLOTS;
    for (size_t i = 0; i < type->bases->count; i++)
        if (type_shows_dict(as_type(type->bases->items[i])))
            type->flags &= ~(uint32_t)TYPE_ONLY_SLOTS;
    Value names = value_is_str(slots) ? tuple_from_array(vm, &slots, 1) : tuple_from_iterable(vm, slots);
    bool added = !value_is_empty(names);
    for (size_t i = 0; added && i < as_tuple(names)->count; i++)
        added = add_member(vm, type, as_tuple(names)->items[i]);
    value_release(vm, names);
    return added;
}

static bool wrap_if_function(VM *vm, Dict *dict, Str *name, const TypeSpec *wrapper) {
    Value function = dict_get_str(dict, name);
    return !value_is_exactly(function, &function_type) ||
           dict_set_text(vm, dict, name->bytes, wrapper_new(vm, wrapper, function));
}

static bool set_default(VM *vm, Dict *dict, Str *name, Value value) {
    return value_is_empty(value) || dict_find_str(dict, name) || dict_add_str(vm, dict, name, value);
}

/* Gives the class's dict the entries that the language implies, and takes out those that belong to the Type. */
static bool settle_dict(VM *vm, Type *type) {
    Dict *dict = type->dict;
    Value qualified = dict_pop_str(vm, dict, NAME(vm, __qualname__));
    if (!value_is_empty(qualified) && !value_is_str(qualified)) {
        vm_raise(vm, TypeError, "type __qualname__ must be a str, not %s", value_type_name(vm, qualified));
        value_release(vm, qualified);
        return false;
    }
    type->qualified_name = value_is_empty(qualified) ? object_retain(type->name_text) : as_str(qualified);
    const Dict *globals = vm_globals(vm);
    return set_default(vm, dict, NAME(vm, __module__),
                       globals ? dict_get_str(globals, NAME(vm, __name__)) : VALUE_EMPTY) &&
           add_members(vm, type) && set_default(vm, dict, NAME(vm, __doc__), VALUE_NONE) &&
           (!dict_find_str(dict, NAME(vm, __eq__)) || set_default(vm, dict, NAME(vm, __hash__), VALUE_NONE)) &&
           wrap_if_function(vm, dict, NAME(vm, __new__), &staticmethod_type) &&
           wrap_if_function(vm, dict, NAME(vm, __init_subclass__), &classmethod_type) &&
           wrap_if_function(vm, dict, NAME(vm, __class_getitem__), &classmethod_type);
}

/* Fills the `__class__` cell of the body that is being made into this class, before any hook can call its methods. */
static void fill_class_cell(VM *vm, Type *type) {
    Cell *cell = vm->class_cell;
    if (cell && value_is_empty(cell->value) && str_equal(vm->class_name, type->name_text))
        cell->value = value_or_none(type);
}

static bool announce(VM *vm, Type *type, const Value *options, const Tuple *keywords) {
    Value class = value_object(type);
    Dict *entries = dict_copy(vm, type->dict);
    const DictEntry *entry;
    for (size_t at = 0; !vm_failed(vm) && (entry = dict_next(entries, &at));)
        if (entry->value.tag == TAG_OBJECT && entry->value.object->type != vm->function_class)
            value_release(
                vm, value_call_special(vm, entry->value, NAME(vm, __set_name__), (Value[]){class, entry->key}, 2));
    object_release(vm, entries);
    Value found = vm_failed(vm) ? VALUE_EMPTY : type_lookup_from(vm, type, 1, NAME(vm, __init_subclass__));
    Value hook = value_is_empty(found) ? found : descriptor_bind(vm, found, VALUE_EMPTY, type);
    return !value_is_empty(hook) &&
           value_discard(vm, after_releasing(vm, hook, value_call(vm, hook, options, 0, keywords)));
}

Value class_new(NATIVE_PARAMETERS) {
    if (count != 3)
        return vm_raise(vm, TypeError, "type() takes 1 or 3 arguments");
    static const TypeSpec *const wanted[] = {&str_type, &tuple_type, &dict_type};
    for (size_t i = 0; i < count; i++)
        if (!value_is(args[i], wanted[i]))
            return vm_raise(vm, TypeError, "type.__new__() argument %zu must be %s, not %s", i + 1, wanted[i]->name,
                            value_type_name(vm, args[i]));
    Type *metaclass = choose_metaclass(vm, as_type(self), as_tuple(args[1]));
    if (!metaclass)
        return VALUE_EMPTY;
    if (metaclass != as_type(self) && !value_identical(type_lookup(vm, metaclass, NAME(vm, __new__)),
                                                       type_lookup(vm, vm->type_class, NAME(vm, __new__)))) {
        Value maker = value_get_attribute(vm, value_object(metaclass), NAME(vm, __new__));
        return value_is_empty(maker)
                   ? maker
                   : after_releasing(vm, maker,
                                     value_call_prepending(vm, maker, value_object(metaclass), args, count, keywords));
    }

    if (!metaclass->exact &&
        !value_identical(type_lookup(vm, metaclass, NAME(vm, mro)), type_lookup(vm, vm->type_class, NAME(vm, mro))))
        return vm_failed(vm) ? VALUE_EMPTY
                             : vm_raise(vm, NotImplementedError, "a metaclass with its own mro() is not supported");

    Type *type = object_new_of(vm, metaclass, 0), *base = NULL;
    if (!type)
        return VALUE_EMPTY;
    type->header.bits |= OBJECT_FINALIZED; /* A half-made class must never be shown to a script. */
    type->flags = TYPE_HAS_DICT;
    type->bases = as_tuple(as_tuple(args[1])->count ? value_retain(args[1])
                                                    : TUPLE_OF_OWNED(vm, value_or_none(vm->object_class)));
    if (type->bases && (base = choose_base(vm, type->bases)) &&
        (type->name_text = object_retain(vm_intern(vm, as_str(args[0])->bytes, as_str(args[0])->length)))) {
        type->spec = base->spec;
        type->tag = base->tag;
        type->name = type->name_text->bytes;
        if (order_ancestors(vm, type) && (type->dict = dict_copy(vm, as_dict(args[2]))) && settle_dict(vm, type) &&
            type_complete(vm, type, base)) {
            type->header.bits &= ~(uint32_t)OBJECT_FINALIZED;
            fill_class_cell(vm, type);
            if (announce(vm, type, args + count, keywords))
                return value_object(type);
        }
    }
    object_release(vm, type);
    return VALUE_EMPTY;
}

/* Replaces each base that is not a class, such as `Generic[T]`, by what its __mro_entries__ gives. */
static Value resolve_bases(VM *vm, Value written) {
    size_t count = as_tuple(written)->count;
    List *bases = list_new(vm, count);
    bool changed = false;
    for (size_t i = 0; i < count && !vm_failed(vm); i++) {
        Value base = as_tuple(written)->items[i];
        Value hook = value_is_type(base) ? VALUE_EMPTY : value_find_attribute(vm, base, NAME(vm, __mro_entries__));
        if (value_is_empty(hook)) {
            if (vm_failed(vm) || !list_append(vm, bases, base))
                break;
            continue;
        }
        Value entries = after_releasing(vm, hook, value_call(vm, hook, &written, 1, NULL));
        if (value_is_tuple(entries))
            changed = list_extend(vm, bases, entries);
        else if (!value_is_empty(entries))
            vm_raise(vm, TypeError, "__mro_entries__ must return a tuple");
        value_release(vm, entries);
    }
    Value list = value_object(bases);
    return after_releasing(vm, list,
                           vm_failed(vm) ? VALUE_EMPTY
                           : changed     ? tuple_from_iterable(vm, list)
                                         : value_retain(written));
}

static bool define(VM *vm, Value names, const char *name, Value owned) {
    Str *key = value_is_empty(owned) ? NULL : vm_intern_text(vm, name);
    bool done = key && value_set_item(vm, names, value_object(key), owned);
    value_release(vm, owned);
    return done;
}

/* Gives what the body returns: its `__class__` cell, or None. */
static Value run_body(VM *vm, Value body, Value names) {
    const Function *function = (Function *)body.object;
    const CodeHeader *info = &function->code->info;
    Value module = dict_get_str(function->globals, NAME(vm, __name__));
    if (!define(vm, names, "__module__",
                value_is_empty(module) ? str_from_text(vm, "builtins") : value_retain(module)) ||
        !define(vm, names, "__qualname__", str_new(vm, info->qualified_name.bytes, info->qualified_name.length)) ||
        (info->flags & CODE_HAS_DOC && !define(vm, names, "__doc__", str_new(vm, info->doc.bytes, info->doc.length))))
        return VALUE_EMPTY;
    return value_call(vm, body, &names, 1, NULL);
}

static Value prepare_names(VM *vm, Value metaclass, const Value *name_and_bases, const Dict *options) {
    if (value_identical(metaclass, value_object(vm->type_class)))
        return value_object(dict_new(vm));
    Value prepare = value_find_attribute(vm, metaclass, NAME(vm, __prepare__));
    if (value_is_empty(prepare))
        return vm_failed(vm) ? prepare : value_object(dict_new(vm));
    return after_releasing(vm, prepare, value_call_with_dict(vm, prepare, name_and_bases, 2, options));
}

static Value build_with(VM *vm, Value metaclass, Value body, Value name, Value bases, Value written,
                        const Dict *options) {
    Value parts[] = {name, bases, VALUE_EMPTY}, class = VALUE_EMPTY;
    Value names = parts[2] = prepare_names(vm, metaclass, parts, options);
    Value cell = value_is_empty(names) ? names : run_body(vm, body, names);
    if (!value_is_empty(cell) &&
        (value_identical(bases, written) || define(vm, names, "__orig_bases__", value_retain(written)))) {
        Cell *outer_cell = vm->class_cell;
        const Str *outer_name = vm->class_name;
        vm->class_cell = value_is_exactly(cell, &cell_type) ? (Cell *)cell.object : NULL;
        vm->class_name = as_str(name);
        class = value_call_with_dict(vm, metaclass, parts, 3, options);
        if (vm->class_cell && !value_is_empty(class))
            value_replace(vm, &vm->class_cell->value, value_retain(class));
        vm->class_cell = outer_cell;
        vm->class_name = outer_name;
    }
    value_release(vm, cell);
    return after_releasing(vm, names, class);
}

NATIVE(build_class) {
    Dict *options = as_dict(args[2]);
    Value written = tuple_from_array(vm, args + 3, count - 3), class = VALUE_EMPTY;
    Value bases = value_is_empty(written) ? written : resolve_bases(vm, written);
    Value given = options ? dict_pop_str(vm, options, NAME(vm, metaclass)) : VALUE_EMPTY, metaclass = given;
    if (!value_is_empty(bases)) {
        const Tuple *list = as_tuple(bases);
        if (value_is_empty(metaclass))
            metaclass = value_object(list->count ? value_type(vm, list->items[0]) : vm->type_class);
        if (value_is_type(metaclass))
            metaclass = value_object(choose_metaclass(vm, as_type(metaclass), list));
        if (!value_is_empty(metaclass))
            class = build_with(vm, metaclass, args[0], args[1], bases, written, options);
    }
    value_release(vm, given);
    value_release(vm, written);
    return after_releasing(vm, bases, class);
}

const NativeSpec class_builder = {"__build_class__", build_class, "body, name, /, *bases, **options"};
