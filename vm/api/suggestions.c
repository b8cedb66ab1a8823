#include "vm/api/suggestions.h"

#include "vm/interpreter/code.h"

#include <ctype.h>

enum { NAME_LIMIT = 40, EDIT_COST = 2, CASE_COST = 1 };

Value attribute_or_empty(VM *vm, const void *object, const char *name) {
    Str *key = vm_intern_text(vm, name);
    Value value = key ? value_find_attribute(vm, value_object(object), key) : VALUE_EMPTY;
    vm_clear_exception(vm);
    return value;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* An edit adds, drops or changes a letter, or swaps two. A change of case costs less. */
static size_t edit_distance(const Str *a, const Str *b) {
    const unsigned char *x = (const unsigned char *)a->bytes, *y = (const unsigned char *)b->bytes;
    uint8_t costs[NAME_LIMIT + 1][NAME_LIMIT + 1]; /* Of turning the first i letters of x into the first j of y. */
    for (size_t i = 0; i <= a->length; i++)
        for (size_t j = 0; j <= b->length; j++) {
            size_t cost = (i + j) * EDIT_COST;
            if (i && j) {
                size_t change = x[i - 1] == y[j - 1]                     ? 0
                                : tolower(x[i - 1]) == tolower(y[j - 1]) ? CASE_COST
                                                                         : EDIT_COST;
                cost = smaller(costs[i - 1][j - 1] + change, smaller(costs[i - 1][j], costs[i][j - 1]) + EDIT_COST);
            }
            if (i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1])
                cost = smaller(cost, costs[i - 2][j - 2] + EDIT_COST);
            costs[i][j] = cost;
        }
    return costs[a->length][b->length];
}

typedef struct Search {
    const Str *wanted;
    Str *best; /* Borrowed. */
    size_t distance;
} Search;

/* At most a third of the characters may differ. */
static void consider(Search *search, Value candidate) {
    if (!value_is_str(candidate) || as_str(candidate)->length > NAME_LIMIT || as_str(candidate)->bytes[0] == '.')
        return;
    size_t distance = edit_distance(search->wanted, as_str(candidate));
    size_t limit = (search->wanted->length + as_str(candidate)->length + 3) * EDIT_COST / 6;
    if (distance && distance <= limit && (!search->best || distance < search->distance))
        *search = (Search){search->wanted, as_str(candidate), distance};
}

static Str *nearest_variable(VM *vm, Search *search, const Traceback *place) {
    while (place->next)
        place = place->next;
    for (uint32_t i = 0; i < place->code->info.local_count; i++)
        consider(search, value_object(place->code->local_names[i]));
    const Dict *scopes[] = {place->globals, vm->builtins};
    for (size_t i = 0; i < COUNT_OF(scopes) && !search->best; i++) {
        const DictEntry *entry;
        for (size_t at = 0; (entry = dict_next(scopes[i], &at));)
            consider(search, entry->key);
    }
    return object_retain(search->best);
}

static Str *nearest_attribute(VM *vm, Search *search, Value owner) {
    Value names = value_is_empty(owner) ? owner : value_dir(vm, owner);
    for (size_t i = 0; value_is_list(names) && i < as_list(names)->count; i++)
        consider(search, as_list(names)->items[i]);
    object_retain(search->best);
    value_release(vm, names);
    return search->best;
}

/* For a keyword that a function does not take. */
static Str *nearest_parameter(VM *vm, ExceptionObject *exception) {
    Value name = attribute_or_empty(vm, exception, "_keyword"), callee = attribute_or_empty(vm, exception, "_callee");
    Search search = {0};
    if (value_is_str(name) && as_str(name)->length <= NAME_LIMIT && value_is(callee, &code_type)) {
        const Code *code = (Code *)callee.object;
        uint32_t end = code->local_names ? code->info.positional_count + code->info.keyword_only_count : 0;
        search.wanted = as_str(name);
        for (uint32_t i = code->info.positional_only_count; i < end; i++)
            consider(&search, value_object(code->local_names[i]));
        /* Failing that, one of which it is a part: `bias` for `has_bias`. */
        for (uint32_t i = code->info.positional_only_count; i < end && !search.best; i++)
            if (search.wanted->length > 2 && strstr(code->local_names[i]->bytes, search.wanted->bytes))
                search.best = code->local_names[i];
    }
    object_retain(search.best);
    value_release(vm, name);
    value_release(vm, callee);
    return search.best;
}

Str *suggest_name(VM *vm, ExceptionObject *exception) {
    if (value_is_exactly(value_object(exception), &exception_types[TypeError]))
        return nearest_parameter(vm, exception);
    bool is_variable = value_is_exactly(value_object(exception), &exception_types[NameError]);
    if (is_variable ? !exception->traceback : !value_is(value_object(exception), &exception_types[AttributeError]))
        return NULL;
    Value name = attribute_or_empty(vm, exception, "name");
    Value owner = is_variable ? VALUE_EMPTY : attribute_or_empty(vm, exception, "obj");
    Str *best = NULL;
    if (value_is_str(name) && as_str(name)->length <= NAME_LIMIT) {
        Search search = {.wanted = as_str(name)};
        best =
            is_variable ? nearest_variable(vm, &search, exception->traceback) : nearest_attribute(vm, &search, owner);
    }
    value_release(vm, name);
    value_release(vm, owner);
    return best;
}
