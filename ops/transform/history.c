/* Writing the history, and freeing it. history_backward.c reads it. */
#include "ops/transform/nodes.h"

#include "ops/dispatch/dispatch.h"
#include "ops/operations.h"
#include "ops/tensor/data.h"

#include <string.h>

/* ---- Nodes ---- */

static void add_dying(History *history, HistoryNode *node) {
    node->next_dying = history->dying;
    history->dying = node;
}

static void release_rules(Runtime *runtime, HistoryNode *node) {
    for (size_t i = 0; i < node->hooks.count; i++)
        node->hooks.items[i].rule.release(node->hooks.items[i].rule.payload);
    array_free(runtime->allocator, &node->hooks);
    if (node->entries[0].kind != ENTRY_FOREIGN || node->is_spent)
        return;
    const Foreign *rule = &((const ForeignUse *)(node->words + node->entries[0].rank))->rule;
    rule->release(rule->payload);
}

static void node_free(Runtime *runtime, History *history, HistoryNode *node) {
    for (uint32_t i = 0; i < node->result_count; i++)
        tensor_release(runtime, node->entries[i].output);
    for (uint32_t i = 0; i < node->link_count; i++) {
        HistoryNode *source = node->sources[i];
        tensor_release(runtime, node->links[i].saved);
        if (source && --source->references == 0)
            add_dying(history, source);
    }
    if (UNLIKELY(node->hooks.items || node->entries[0].kind == ENTRY_FOREIGN))
        release_rules(runtime, node);
    memory_free(runtime->allocator, node, node->size);
}

/* A chain may be millions long, so the nodes that die with this one wait in a list, and not on the stack. */
void node_destroy(Runtime *runtime, HistoryNode *node) {
    History *history = runtime->history.state;
    add_dying(history, node);
    if (history->is_freeing)
        return;
    history->is_freeing = true;
    while ((node = history->dying)) {
        history->dying = node->next_dying;
        node_free(runtime, history, node);
    }
    history->is_freeing = false;
}

/* With room for its links, and for the sizes of its results and its attributes. */
static inline HistoryNode *node_new(Runtime *runtime, size_t results, size_t links, size_t ranks,
                                    size_t attributes_size) {
    History *history = runtime->history.state;
    size_t words = ranks + (attributes_size + sizeof(int64_t) - 1) / sizeof(int64_t);
    size_t size = sizeof(HistoryNode) + results * sizeof(Entry) + links * (sizeof(Link) + sizeof(HistoryNode *)) +
                  words * sizeof(int64_t);
    HistoryNode *node = memory_allocate(runtime->allocator, size);
    if (!node) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *node = (HistoryNode){.references = 1,
                          .size = size,
                          .number = ++history->nodes_made,
                          .stretch = history->stretch_depth > 0 ? history->stretches_made : 0,
                          .was_recorded = runtime->recording_depth > 0};
    node->entries[0].kind = ENTRY_WATCHED;
    node->links = (Link *)(node->entries + results);
    node->sources = (HistoryNode **)(node->links + links);
    node->words = (int64_t *)(node->sources + links);
    return node;
}

static inline void add_entry(HistoryNode *node, EntryKind kind, const Tensor *value, const void *attributes,
                             size_t size) {
    node->entries[node->result_count++] = (Entry){
        .kind = kind, .dtype = value->dtype, .rank = (uint8_t)value->shape.rank, .first_word = node->word_count};
    int rank = value->shape.rank;
    int64_t *words = node->words + node->word_count;
    node->word_count += (uint32_t)((size_t)rank + (size + sizeof(int64_t) - 1) / sizeof(int64_t));
    for (int axis = 0; axis < rank; axis++)
        words[axis] = value->shape.sizes[axis];
    if (size)
        memcpy(words + rank, attributes, size);
}

static inline Link *add_link(HistoryNode *node, Tensor *input, Needs needs, bool saved) {
    Mark source = needs ? mark_retain(tensor_mark(input)) : (Mark){0};
    node->sources[node->link_count] = source.node;
    node->links[node->link_count] = (Link){
        .entry = source.node ? source.result : NO_ENTRY, .needs = needs, .saved = saved ? tensor_retain(input) : NULL};
    node->entries[0].link_count++;
    return &node->links[node->link_count++];
}

/* ---- Marks ---- */

Mark mark_retain(Mark mark) {
    if (mark.node)
        mark.node->references++;
    return mark;
}

void mark_release(Runtime *runtime, Mark mark) {
    node_release(runtime, mark.node);
}

bool runtime_is_transforming(const Runtime *runtime) {
    return runtime->level && runtime->level->number != HISTORY_LEVEL;
}

bool tensor_is_transformed(const Runtime *runtime, const Tensor *tensor) {
    return tensor->level > HISTORY_LEVEL && (tensor->batched || runtime_is_transforming(runtime));
}

/* Whether it has no mark, and nothing else would see it get one. */
static inline bool is_markable(const Tensor *owned) {
    return owned->references == 1 && !owned->level;
}

static inline Tensor *set_mark(Tensor *tensor, Mark mark) {
    tensor->node = mark_retain(mark).node;
    tensor->index = mark.result;
    tensor->level = mark.node ? HISTORY_LEVEL : 0;
    return tensor;
}

Tensor *tensor_with_mark(Runtime *runtime, Tensor *owned, Mark mark) {
    if (!owned || tensor_is_transformed(runtime, owned))
        return owned;
    bool has_it = owned->node == mark.node && !owned->beneath && (!mark.node || owned->index == mark.result);
    if (has_it)
        return owned;
    if (is_markable(owned))
        return set_mark(owned, mark);
    Tensor *tensor = tensor_duplicate(runtime, owned);
    if (tensor)
        set_mark(tensor, mark); /* First, since the mark may be borrowed from what `owned` keeps alive. */
    tensor_release(runtime, owned);
    return tensor;
}

Tensor *tensor_as_result(Runtime *runtime, Tensor *owned) {
    if (!history_is_recording(runtime))
        return tensor_with_mark(runtime, owned, (Mark){0});
    Tensor *result = tensor_view(runtime, owned, &(View){.kind = VIEW_BROADCAST, .shape = owned->shape});
    tensor_release(runtime, owned);
    return result;
}

Mark history_new_leaf(Runtime *runtime, const Tensor *model) {
    HistoryNode *leaf = node_new(runtime, 1, 0, (size_t)model->shape.rank, 0);
    if (leaf)
        add_entry(leaf, ENTRY_WATCHED, model, NULL, 0);
    return (Mark){.node = leaf};
}

void leaf_set_owner(HistoryNode *leaf, void *owner) {
    leaf->owner = owner;
}

/* ---- Recording ---- */

static bool has_gradient(Dtype dtype) {
    return dtype_kind(dtype) >= KIND_FLOAT;
}

/* Makes the owned `*result` one of the node's, which it may be asked to save. */
static inline bool adopt_result(Runtime *runtime, HistoryNode *node, uint32_t number, Tensor **result, bool saved) {
    if (saved && !(node->entries[number].output = tensor_duplicate(runtime, *result)))
        return false;
    Mark mark = {has_gradient((*result)->dtype) ? node : NULL, number};
    if (LIKELY(is_markable(*result)))
        return set_mark(*result, mark);
    return (*result = tensor_with_mark(runtime, *result, mark)) != NULL;
}

/* Whether the open stretch can make the tensor again: see recompute.c. */
static bool can_recompute(const HistoryNode *node, const Tensor *tensor) {
    const HistoryNode *source = tensor_mark(tensor).node;
    return source && source->stretch == node->stretch && entry_is_repeatable(source->entries);
}

static void link_inputs(HistoryNode *node, const Call *call, const Needs each[], Needs needs) {
    bool is_repeated = node->stretch && primitive_is_repeatable(call->primitive);
    for (int i = 0; i < call->input_count; i++) {
        Tensor *input = call->inputs[i];
        Needs own = each[i < MAX_INPUTS ? i : MAX_INPUTS - 1];
        bool is_read = call_saves(call, needs, i), is_recomputed = node->stretch && own && can_recompute(node, input);
        Link *link = add_link(node, input, own, !is_recomputed && (is_read || is_repeated));
        link->is_read = is_read;
        link->is_recomputed = is_recomputed;
    }
}

static Tensor *apply_in_history(Runtime *runtime, Level *level, Call *call) {
    Needs needs = 0, each[MAX_INPUTS] = {0}; /* Any later inputs go by the last. */
    for (int i = 0; has_gradient(call->dtype) && i < call->input_count; i++)
        if (level_follows(level, call->inputs[i]))
            needs |= each[i < MAX_INPUTS ? i : MAX_INPUTS - 1] = call_needs(call, i);
    if (!needs)
        return tensor_with_mark(runtime, dispatch_checked(runtime, call), (Mark){0});

    /* The node comes first, since a consumed input may be written to. */
    size_t ranks = (size_t)call->shape.rank;
    for (int i = 0; i < call->further_count; i++)
        ranks += (size_t)call->further[i].shape.rank;
    HistoryNode *node =
        node_new(runtime, 1 + (size_t)call->further_count, (size_t)call->input_count, ranks, call->attributes_size);
    if (!node)
        return NULL;
    call->consumes &= !(needs & SAVE_A) && !node->stretch;
    Tensor *result = dispatch_checked(runtime, call);
    if (result) {
        add_entry(node, ENTRY_CALL, result, call->attributes, call->attributes_size);
        node->entries[0].primitive = call->primitive;
        if (UNLIKELY(runtime->nan_watch))
            node->entries[0].site = runtime->hooks.site(runtime->hooks.owner);
        link_inputs(node, call, each, needs);
        bool saves = needs & (SAVE_OUT | SAVE_FURTHER) && !(node->stretch && primitive_is_repeatable(call->primitive));
        bool done = adopt_result(runtime, node, 0, &result, saves && needs & SAVE_OUT);
        for (int i = 0; done && i < call->further_count; i++) {
            add_entry(node, ENTRY_SIBLING, call->further[i].tensor, NULL, 0);
            done = adopt_result(runtime, node, 1 + (uint32_t)i, &call->further[i].tensor, saves);
        }
        if (!done) {
            tensor_release(runtime, result);
            result = call_drop_further(runtime, call);
        }
    }
    node_release(runtime, node);
    return result;
}

bool history_attach(Runtime *runtime, const ForeignUse *use, size_t input_count, Tensor *const inputs[],
                    Tensor *outputs[]) {
    size_t ranks = 0;
    for (size_t i = 0; i < use->output_count; i++)
        ranks += (size_t)outputs[i]->shape.rank;
    HistoryNode *node = node_new(runtime, use->output_count, input_count, ranks, sizeof *use);
    if (!node)
        return false;
    add_entry(node, ENTRY_FOREIGN, outputs[0], use, sizeof *use);
    use->rule.retain(use->rule.payload);
    for (size_t i = 0; i < input_count; i++)
        add_link(node, level_sight(&runtime->history.state->level, inputs[i]), FLOWS, true);
    bool done = true;
    for (uint32_t i = 0; done && i < use->output_count; i++) {
        if (i > 0)
            add_entry(node, ENTRY_SIBLING, outputs[i], NULL, 0);
        Tensor *output = tensor_duplicate(runtime, outputs[i]);
        done = output && adopt_result(runtime, node, i, &output, true);
        tensor_release(runtime, done ? outputs[i] : output);
        outputs[i] = done ? output : outputs[i];
    }
    node_release(runtime, node);
    return done;
}

bool history_add_hook(Runtime *runtime, const Foreign *rule, const Tensor *tensor) {
    Mark mark = tensor_mark(tensor);
    if (!array_reserve(runtime->allocator, &mark.node->hooks, 1))
        return error_out_of_memory(&runtime->error);
    hooks_insert(mark.node->hooks.items, mark.node->hooks.count++, (Hook){mark.result, *rule});
    return true;
}

/* ---- The level ---- */

bool history_set_recording(Runtime *runtime, bool records) {
    History *history = runtime->history.state;
    if (!history && !(history = memory_allocate_zeroed(runtime->allocator, 1, sizeof *history)))
        return error_out_of_memory(&runtime->error);
    runtime->history.state = history;
    runtime->history.release = node_release;
    runtime->rewriter.settle(runtime); /* As in tapes_pause. */
    history->level = (Level){.number = HISTORY_LEVEL, .pauses = !records, .apply = apply_in_history};
    Level **outermost = &runtime->level;
    while (*outermost && *outermost != &history->level)
        outermost = &(*outermost)->outer;
    *outermost = &history->level;
    return true;
}

bool history_is_recording(const Runtime *runtime) {
    return runtime->level && runtime->history.state && !runtime->history.state->level.pauses;
}

void history_free(Runtime *runtime) {
    if (runtime->history.state)
        memory_free(runtime->allocator, runtime->history.state, sizeof(History));
}
