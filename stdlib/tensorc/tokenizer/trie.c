/* The `_trie` module: a vocabulary as a tree of characters, and the three ways in which tokenizers search one.
 *
 * Each search tries at most one walk from each character of the text, and no walk is longer than the longest token. */
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

enum { ROOT = 1, FIRST_CHILD = 2, NO_NODE = 0, NO_TOKEN = -1, MAX_CHARACTERS = 1 << 30 };

/* The nodes lie in one hash table, keyed by parent and character. A node's number is its place plus FIRST_CHILD. */
typedef struct Node {
    uint32_t parent, code_point;
    int32_t token; /* The id of the token that ends here. */
} Node;

typedef struct Trie {
    Object header;
    Node *nodes;
    size_t capacity;
    double *scores; /* By id, for `best_split`. */
    size_t score_count;
} Trie;

/* Where that child is, or else the vacant place where it would go. */
static Node *place_of(const Trie *trie, uint32_t parent, uint32_t code_point) {
    uint64_t hash = ((uint64_t)parent << 21 | code_point) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    for (size_t at = (hash >> 32) * trie->capacity >> 32;; at = at + 1 < trie->capacity ? at + 1 : 0) {
        Node *node = &trie->nodes[at];
        if (node->parent == NO_NODE || (node->parent == parent && node->code_point == code_point))
            return node;
    }
}

static uint32_t number_of(const Trie *trie, const Node *node) {
    return (uint32_t)(node - trie->nodes) + FIRST_CHILD;
}

/* A way down the tree, along some text. */
typedef struct Walk {
    uint32_t node;
    const char *cursor, *end;
    int32_t token;
} Walk;

/* Takes one more character. False where the text or the tree ends. */
static bool walk_on(const Trie *trie, Walk *walk) {
    if (walk->cursor == walk->end || walk->node == NO_NODE)
        return false;
    const Node *child = place_of(trie, walk->node, utf8_next(&walk->cursor));
    walk->node = child->parent == NO_NODE ? NO_NODE : number_of(trie, child);
    walk->token = child->token;
    return walk->node != NO_NODE;
}

/* The walk as it stood at the last token on its way. */
static Walk longest_token(const Trie *trie, uint32_t node, const char *start, const char *end) {
    Walk walk = {node, start, end, NO_TOKEN}, longest = walk;
    while (walk_on(trie, &walk))
        if (walk.token != NO_TOKEN)
            longest = walk;
    return longest;
}

/* The first token from character `start` on, and the longest of those that begin there, as (start, end, id). */
NATIVE(trie_find) {
    const Str *text = as_str(args[0]);
    const char *end = text->bytes + text->length;
    size_t index = (uint64_t)args[1].integer < text->count ? (size_t)args[1].integer : text->count;
    for (const char *at = text->bytes + str_offset(text, index); at < end; at += utf8_width(*at), index++) {
        if (!vm_poll_seldom(vm, index))
            return VALUE_EMPTY;
        Walk found = longest_token((Trie *)self.object, ROOT, at, end);
        if (found.token != NO_TOKEN)
            return TUPLE_OF_OWNED(vm, value_int(index), value_int(index + utf8_count(at, found.cursor - at)),
                                  value_int(found.token));
    }
    return VALUE_NONE;
}

/* WordPiece: the ids of the longest token, again and again. All but the first start with `prefix`. None if stuck. */
NATIVE(trie_greedy_split) {
    const Trie *trie = (Trie *)self.object;
    const Str *word = as_str(args[0]), *prefix = as_str(args[1]);
    Walk continuation = {ROOT, prefix->bytes, prefix->bytes + prefix->length, NO_TOKEN};
    while (walk_on(trie, &continuation)) {
    }
    List *ids = list_new(vm, 0);
    if (!ids)
        return VALUE_EMPTY;
    for (const char *at = word->bytes, *end = at + word->length; at < end;) {
        Walk found = longest_token(trie, ids->count ? continuation.node : ROOT, at, end);
        if (found.token == NO_TOKEN || !vm_poll_seldom(vm, ids->count) ||
            !list_append(vm, ids, value_int(found.token))) {
            object_release(vm, ids);
            return vm_failed(vm) ? VALUE_EMPTY : VALUE_NONE;
        }
        at = found.cursor;
    }
    return value_object(ids);
}

/* The best way to split the text before some byte: its score, and its last token. */
typedef struct Path {
    double score;
    size_t last_length; /* Zero until a way is found. */
    int64_t last_token;
} Path;

static void offer(Path *paths, size_t start, size_t length, int64_t token, double score) {
    Path *best = &paths[start + length];
    score += paths[start].score;
    if (!best->last_length || score > best->score)
        *best = (Path){score, length, token};
}

static bool find_paths(VM *vm, const Trie *trie, const Str *word, int64_t unknown, double unknown_score, Path *paths) {
    for (size_t start = 0, turn = 0; start < word->length; start += utf8_width(word->bytes[start])) {
        const char *at = word->bytes + start;
        bool is_known = false;
        for (Walk walk = {ROOT, at, word->bytes + word->length, NO_TOKEN}; walk_on(trie, &walk);) {
            if ((size_t)walk.token >= trie->score_count)
                continue;
            offer(paths, start, walk.cursor - at, walk.token, trie->scores[walk.token]);
            is_known |= walk.cursor == at + utf8_width(*at);
        }
        if (!is_known)
            offer(paths, start, utf8_width(*at), unknown, unknown_score);
        if (!vm_poll_seldom(vm, turn++))
            return false;
    }
    return true;
}

static Value read_path(VM *vm, const Str *word, int64_t unknown, const Path *paths) {
    List *pieces = list_new(vm, 0);
    if (!pieces)
        return VALUE_EMPTY;
    for (size_t end = word->length, start; end; end = start) {
        start = end - paths[end].last_length;
        while (paths[end].last_token == unknown && start && paths[start].last_token == unknown)
            start -= paths[start].last_length;
        if (!list_append_owned(vm, pieces, str_new(vm, word->bytes + start, end - start))) {
            object_release(vm, pieces);
            return VALUE_EMPTY;
        }
    }
    list_reverse(pieces);
    return value_object(pieces);
}

/* Unigram: the pieces whose scores have the greatest sum, by Viterbi's method. A character that is no token counts as
 * `unknown`, and a run of those is one piece.
 *
 * With a = -2, b = -2, c = -2, ab = -3 and bc = -1, the best sums for "a", "ab" and "abc" are -2, -3 (ab) and -3
 * (a, bc). Each is found from an earlier one, and the last is then read backwards. */
NATIVE(trie_best_split) {
    const Str *word = as_str(args[0]);
    size_t size = (word->length + 1) * sizeof(Path);
    Path *paths = vm_allocate(vm, size);
    if (!paths)
        return VALUE_EMPTY;
    memset(paths, 0, size);
    bool found = find_paths(vm, (Trie *)self.object, word, args[1].integer, args[2].number, paths);
    Value pieces = found ? read_path(vm, word, args[1].integer, paths) : VALUE_EMPTY;
    vm_deallocate(vm, paths, size);
    return pieces;
}

static void trie_destroy(VM *vm, Object *self) {
    Trie *trie = (Trie *)self;
    vm_deallocate(vm, trie->nodes, trie->capacity * sizeof *trie->nodes);
    vm_deallocate(vm, trie->scores, trie->score_count * sizeof *trie->scores);
}

static const TypeSpec trie_type = {
    .name = "_trie.Trie",
    .size = sizeof(Trie),
    .flags = TYPE_FINAL,
    .slots = {.destroy = trie_destroy},
    .methods = (const NativeSpec[]){{"find", trie_find, "text: str, start: int"},
                                    {"greedy_split", trie_greedy_split, "word: str, prefix: str"},
                                    {"best_split", trie_best_split, "word: str, unknown: int, unknown_score: float"},
                                    {0}},
};

static void insert(Trie *trie, const Str *token, int32_t id) {
    uint32_t parent = ROOT;
    for (const char *at = token->bytes, *end = at + token->length; at < end;) {
        uint32_t code_point = utf8_next(&at);
        Node *node = place_of(trie, parent, code_point);
        if (node->parent == NO_NODE)
            *node = (Node){parent, code_point, NO_TOKEN};
        if (at == end)
            node->token = id;
        parent = number_of(trie, node);
    }
}

static bool add_tokens(VM *vm, Trie *trie, const Dict *ids) {
    size_t characters = 0;
    const DictEntry *entry;
    for (size_t at = 0; (entry = dict_next(ids, &at));) {
        if (!value_is_str(entry->key) || entry->value.tag != TAG_INT || (uint64_t)entry->value.integer > INT32_MAX)
            return vm_fail(vm, ValueError, "a vocabulary must give each token an id from 0 to %d", INT32_MAX);
        characters += as_str(entry->key)->count;
    }
    if (characters > MAX_CHARACTERS)
        return vm_fail(vm, ValueError, "a vocabulary may have at most %d characters", MAX_CHARACTERS);
    size_t capacity = characters + characters / 4 + 64; /* Tokens share their beginnings, so most places stay vacant. */
    if (!(trie->nodes = vm_allocate(vm, capacity * sizeof *trie->nodes)))
        return false;
    trie->capacity = capacity;
    memset(trie->nodes, 0, capacity * sizeof *trie->nodes);
    for (size_t at = 0; (entry = dict_next(ids, &at));) {
        insert(trie, as_str(entry->key), (int32_t)entry->value.integer);
        if (!vm_poll_seldom(vm, at))
            return false;
    }
    return true;
}

static bool add_scores(VM *vm, Trie *trie, const List *scores) {
    if (!(trie->scores = vm_allocate(vm, scores->count * sizeof *trie->scores)))
        return false;
    trie->score_count = scores->count;
    for (size_t i = 0; i < scores->count; i++) {
        if (scores->items[i].tag != TAG_FLOAT)
            return vm_fail(vm, TypeError, "a score must be a float");
        trie->scores[i] = scores->items[i].number;
    }
    return true;
}

NATIVE(trie_build) {
    Trie *trie = object_new(vm, &trie_type);
    if (!trie)
        return VALUE_EMPTY;
    if (add_tokens(vm, trie, as_dict(args[0])) && (value_is_none(args[1]) || add_scores(vm, trie, as_list(args[1]))))
        return value_object(trie);
    object_release(vm, trie);
    return VALUE_EMPTY;
}

const ModuleSpec trie_module = {
    .name = "_trie",
    .functions = (const NativeSpec[]){{"build", trie_build, "ids: dict, scores: list? = None"}, {0}},
};
