/* The built-in functions that take in a whole iterable. */
#include "vm/builtins/tables.h"
#include "vm/types/collection/item.h"

static int is_true(VM *vm, void *context UNUSED, Value item) {
    return value_truth(vm, item);
}

static int is_false(VM *vm, void *context UNUSED, Value item) {
    int truth = value_truth(vm, item);
    return truth < 0 ? -1 : !truth;
}

NATIVE(builtin_any) {
    return value_from_answer(for_each_item(vm, args[0], is_true, NULL));
}

NATIVE(builtin_all) {
    int found = for_each_item(vm, args[0], is_false, NULL);
    return found < 0 ? VALUE_EMPTY : value_bool(!found);
}

typedef struct Contest {
    CompareOperator beats;
    Value key_function, best, best_key;
} Contest;

static inline int enter_item(VM *vm, void *context, Value item) {
    Contest *contest = context;
    Value key = value_is_none(contest->key_function) ? value_retain(item)
                                                     : value_call(vm, contest->key_function, &item, 1, NULL);
    Value rival = contest->best_key;
    bool wants_less = contest->beats == COMPARE_LESS;
    int wins;
    if (key.tag == TAG_INT && rival.tag == TAG_INT)
        wins = wants_less ? key.integer < rival.integer : key.integer > rival.integer;
    else if (key.tag == TAG_FLOAT && rival.tag == TAG_FLOAT)
        wins = wants_less ? key.number < rival.number : key.number > rival.number;
    else
        wins = value_is_empty(key)     ? -1
               : value_is_empty(rival) ? 1
                                       : value_compare_truth(vm, contest->beats, key, rival);
    if (wins <= 0) {
        value_release(vm, key);
        return wins;
    }
    value_replace(vm, &contest->best_key, key);
    value_replace(vm, &contest->best, value_retain(item));
    return 0;
}

/* The signature is read here, since the usual call, `max(a, b)`, is then much the cheaper. */
static bool read_options(VM *vm, const char *name, const Value *values, const Tuple *keywords, Value *key,
                         Value *fallback) {
    for (size_t i = 0; i < keyword_count(keywords); i++) {
        const Str *keyword = as_str(keywords->items[i]);
        Value *option = str_equals_text(keyword, "key") ? key : str_equals_text(keyword, "default") ? fallback : NULL;
        if (!option)
            return vm_fail(vm, TypeError, "'%s' is an invalid keyword argument for %s()", keyword->bytes, name);
        *option = values[i];
    }
    return true;
}

NATIVE(builtin_extreme) {
    Contest contest = {vm->variant, VALUE_NONE};
    const char *name = contest.beats == COMPARE_LESS ? "min" : "max";
    Value fallback = VALUE_EMPTY;
    if (count == 0)
        return vm_raise(vm, TypeError, "%s expected at least 1 argument, got 0", name);
    if (keywords && !read_options(vm, name, args + count, keywords, &contest.key_function, &fallback))
        return VALUE_EMPTY;
    if (count > 1 && !value_is_empty(fallback))
        return vm_raise(vm, TypeError, "Cannot specify a default for %s() with multiple positional arguments", name);
    int outcome = count == 1 ? for_each_item(vm, args[0], enter_item, &contest) : 0;
    for (size_t i = 0; count > 1 && i < count && outcome == 0; i++)
        outcome = enter_item(vm, &contest, args[i]);
    value_release(vm, contest.best_key);
    if (outcome < 0)
        return after_releasing(vm, contest.best, VALUE_EMPTY);
    if (!value_is_empty(contest.best))
        return contest.best;
    return value_is_empty(fallback) ? vm_raise(vm, ValueError, "%s() arg is an empty sequence", name)
                                    : value_retain(fallback);
}

static inline int add_item(VM *vm, void *context, Value item) {
    Value *total = context;
    int64_t sum;
    if (total->tag == TAG_INT && item.tag == TAG_INT && !__builtin_add_overflow(total->integer, item.integer, &sum))
        total->integer = sum;
    else if (total->tag == TAG_FLOAT && item.tag == TAG_FLOAT)
        total->number += item.number;
    else
        value_replace(vm, total, value_binary(vm, BINARY_ADD, *total, item));
    return value_is_empty(*total) ? -1 : 0;
}

NATIVE(builtin_sum) {
    if (value_is_str(args[1]))
        return vm_raise(vm, TypeError, "sum() can't sum strings [use ''.join(seq) instead]");
    if (value_as_byte_span(args[1], &(ByteSpan){0}))
        return vm_raise(vm, TypeError, "sum() can't sum %s [use b''.join(seq) instead]",
                        args[1].object->type->spec->name);
    Value total = value_retain(args[1]);
    return for_each_item(vm, args[0], add_item, &total) < 0 ? after_releasing(vm, total, VALUE_EMPTY) : total;
}

NATIVE(builtin_sorted) {
    Value list = list_from_iterable(vm, args[0]);
    if (!value_is_empty(list) && !list_sort(vm, as_list(list), args[1], args[2].integer))
        return after_releasing(vm, list, VALUE_EMPTY);
    return list;
}

const NativeSpec reduction_builtins[] = {
    {"all", builtin_all, "iterable, /"},
    {"any", builtin_any, "iterable, /"},
    {"max", builtin_extreme, NULL, .variant = COMPARE_GREATER},
    {"min", builtin_extreme, NULL, .variant = COMPARE_LESS},
    {"sorted", builtin_sorted, "iterable, /, *, key = None, reverse: int = 0"},
    {"sum", builtin_sum, "iterable, /, start = 0"},
    {0},
};
