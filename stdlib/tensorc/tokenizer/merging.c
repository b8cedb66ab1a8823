/* The `_merging` module: the loop of byte-pair encoding.
 *
 * A rule joins two neighbouring symbols into one. The rule of lowest rank goes first, and at the leftmost place where
 * it fits: with the rules (b, c) and then (a, b), "a b c a b" becomes "a bc a b" and then "a bc ab". The symbols are a
 * linked list, and the places where a rule fits wait in a heap, so a word of n symbols takes n log n steps.
 *
 * The rules are a dict from `left * PAIR_FACTOR + right` to `rank << 32 | joined`, where each name is a token's id. */
#include "vm/types/types.h"

/* Above any id, and odd, so that both ids reach the low bits of a hash. */
static const int64_t PAIR_FACTOR = 2654435761;

enum { NONE = -1 };

typedef struct Symbol {
    int32_t id, previous, next;
    int64_t rule; /* The one that joins it to the next. */
} Symbol;

typedef struct Word {
    const Dict *rules;
    Symbol *symbols;
    uint64_t *heap; /* Of `rank << 32 | place`. An entry is stale if that symbol now has another rule. */
    size_t waiting;
} Word;

static void push(Word *word, uint64_t entry) {
    size_t at = word->waiting++;
    for (; at && entry < word->heap[(at - 1) / 2]; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = entry;
}

static uint64_t pop(Word *word) {
    uint64_t *heap = word->heap, least = heap[0], last = heap[--word->waiting];
    size_t at = 0;
    for (size_t child = 1; child < word->waiting; at = child, child = 2 * at + 1) {
        child += child + 1 < word->waiting && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

static void find_rule(VM *vm, Word *word, int32_t place) {
    Symbol *symbol = &word->symbols[place];
    symbol->rule = NONE;
    if (symbol->next == NONE)
        return;
    Value rule = dict_get(vm, word->rules, value_int(symbol->id * PAIR_FACTOR + word->symbols[symbol->next].id));
    if (rule.tag != TAG_INT || rule.integer < 0)
        return;
    symbol->rule = rule.integer;
    push(word, (uint64_t)(rule.integer >> 32 << 32 | place));
}

static void join_with_next(VM *vm, Word *word, int32_t place) {
    Symbol *left = &word->symbols[place], *right = &word->symbols[left->next];
    left->id = (int32_t)(left->rule & INT32_MAX);
    left->next = right->next;
    right->rule = NONE;
    if (left->next != NONE)
        word->symbols[left->next].previous = place;
    find_rule(vm, word, place);
    if (left->previous != NONE)
        find_rule(vm, word, left->previous);
}

static bool merge(VM *vm, Word *word, const List *ids, List *merged) {
    int32_t count = (int32_t)ids->count;
    for (int32_t i = 0; i < count; i++) {
        if (ids->items[i].tag != TAG_INT)
            return vm_fail(vm, TypeError, "a symbol must be an int");
        word->symbols[i] = (Symbol){(int32_t)ids->items[i].integer, i - 1, i + 1 < count ? i + 1 : NONE, NONE};
    }
    for (int32_t i = 0; i < count; i++)
        find_rule(vm, word, i);
    for (size_t turn = 0; word->waiting; turn++) {
        uint64_t entry = pop(word);
        int32_t place = (int32_t)(entry & INT32_MAX);
        if (word->symbols[place].rule >> 32 == (int64_t)(entry >> 32))
            join_with_next(vm, word, place);
        if (!vm_poll_seldom(vm, turn))
            return false;
    }
    for (int32_t i = count ? 0 : NONE; i != NONE; i = word->symbols[i].next)
        if (!list_append(vm, merged, value_int(word->symbols[i].id)))
            return false;
    return !vm_failed(vm);
}

NATIVE(merging_merge) {
    List *merged = list_new(vm, 0);
    if (!merged)
        return VALUE_EMPTY;
    const List *ids = as_list(args[0]);
    /* The heap starts with under one entry a symbol, and each join takes one out and puts two in at most. */
    size_t size = (ids->count + 1) * (sizeof(Symbol) + 2 * sizeof(uint64_t));
    bool fits = ids->count < INT32_MAX || vm_fail(vm, ValueError, "a word must have under %d symbols", INT32_MAX);
    Symbol *symbols = fits ? vm_allocate(vm, size) : NULL;
    bool done =
        symbols && merge(vm, &(Word){as_dict(args[1]), symbols, (uint64_t *)(symbols + ids->count)}, ids, merged);
    if (symbols)
        vm_deallocate(vm, symbols, size);
    if (done)
        return value_object(merged);
    object_release(vm, merged);
    return VALUE_EMPTY;
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "PAIR_FACTOR", value_int(PAIR_FACTOR));
}

const ModuleSpec merging_module = {
    .name = "_merging",
    .functions = (const NativeSpec[]){{"merge", merging_merge, "ids: list, rules: dict"}, {0}},
    .initialize = initialize,
};
