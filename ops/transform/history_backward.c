/* The history's backward pass: the nodes between the outputs and what is wanted become a tape, which backward.c runs.
 */
#include "ops/transform/nodes.h"

#include "ops/call/scratch.h"
#include "ops/tensor/data.h"

#include <string.h>

/* A node of this pass, which is retained. Its own `place` does not outlast a hook that starts another pass. */
typedef struct Reached {
    HistoryNode *node;
    uint64_t number;
    uint32_t place;
} Reached;

typedef struct Pass {
    Runtime *runtime;
    const HistoryPullback *pullback;
    Array(Reached) reached;
    Array(Reached) waiting; /* Those whose sources have not been reached yet: a heap, with the newest on top. */
    Array(Seed) seeds;
    Array(uint32_t) inputs; /* The entry of each, or NO_ENTRY. */
    Tape *tape;
    bool is_fused;
} Pass;

static inline bool reach(Pass *pass, HistoryNode *node) {
    if (!node || node->is_reached)
        return true;
    if (!array_reserve(pass->runtime->allocator, &pass->waiting, 1))
        return error_out_of_memory(&pass->runtime->error);
    Reached *heap = pass->waiting.items;
    size_t at = pass->waiting.count++;
    for (; at > 0 && heap[(at - 1) / 2].number < node->number; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = (Reached){node, node->number, 0};
    node->is_reached = true;
    node->is_wanted = !pass->pullback->input_count && node->entries[0].kind == ENTRY_WATCHED && node->owner;
    return true;
}

static Reached take_newest(Pass *pass) {
    size_t count = --pass->waiting.count, at = 0;
    Reached *heap = pass->waiting.items, newest = heap[0], last = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].number > heap[child].number;
        if (heap[child].number < last.number)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return newest;
}

/* Finds the nodes that the outputs depend on, newest first. The heap stays small, so this is quicker than a sort. */
static bool find_nodes(Pass *pass) {
    const HistoryPullback *pullback = pass->pullback;
    for (size_t i = 0; i < pullback->output_count; i++)
        if (!reach(pass, tensor_mark(pullback->outputs[i]).node))
            return false;
    while (pass->waiting.count > 0) {
        if (!array_reserve(pass->runtime->allocator, &pass->reached, 1))
            return error_out_of_memory(&pass->runtime->error);
        HistoryNode *node = (pass->reached.items[pass->reached.count++] = take_newest(pass)).node;
        node->references++;
        for (uint32_t link = 0; link < node->link_count; link++)
            if (!reach(pass, node->sources[link]))
                return false;
    }
    for (size_t i = 0; i < pullback->input_count; i++) {
        HistoryNode *node = tensor_mark(pullback->inputs[i]).node;
        if (node)
            node->is_wanted = true;
    }
    return true;
}

static bool needs_gradient(const HistoryNode *node) {
    return node && (node->is_wanted || node->is_pulled);
}

/* Decides which rules run, and makes room for the tape. A stretch may need any of its calls again. */
static bool choose_nodes(Pass *pass) {
    Runtime *runtime = pass->runtime;
    size_t entries = 0, links = 0, words = 0, hooks = 0, stretches = 0, pulled = 0, recorded = 0;
    for (size_t i = pass->reached.count; i-- > 0;) {
        HistoryNode *node = pass->reached.items[i].node;
        bool is_pulled = node->stretch && node->link_count;
        for (uint32_t link = 0; !is_pulled && link < node->link_count; link++)
            is_pulled = needs_gradient(node->sources[link]);
        node->is_pulled = is_pulled;
        if (node->is_pulled && node->is_spent)
            return error_set(&runtime->error, ERROR_RUNTIME,
                             "Trying to backward through the graph a second time, but the first pass has freed the "
                             "values that it saved: give that one retain_graph=True");
        pass->reached.items[i].place = node->place = (uint32_t)entries;
        entries += node->result_count;
        links += node->link_count;
        words += node->word_count;
        hooks += node->hooks.count;
        stretches += node->stretch != 0;
        pulled += node->is_pulled;
        recorded += node->is_pulled && node->was_recorded;
    }
    pass->is_fused = 2 * recorded > pulled;
    Allocator *allocator = runtime->allocator;
    Tape *tape = pass->tape;
    return (entries < NO_ENTRY && array_reserve(allocator, &tape->entries, entries) &&
            array_reserve(allocator, &tape->links, links) && array_reserve(allocator, &tape->words, words + 1) &&
            array_reserve(allocator, &tape->hooks, hooks) && array_reserve(allocator, &tape->stretches, stretches) &&
            array_reserve(allocator, &pass->seeds, pass->pullback->output_count) &&
            array_reserve(allocator, &pass->inputs, pass->pullback->input_count)) ||
           error_out_of_memory(&runtime->error);
}

/* The tape's reference to a saved tensor. The last pass takes the node's own, unless it is only a number. */
static Tensor *hand_over(const Pass *pass, HistoryNode *node, Tensor **saved) {
    Tensor *tensor = *saved;
    if (!tensor || pass->pullback->retains || tensor->data->immediate)
        return tensor_retain(tensor);
    node->is_spent = true;
    *saved = NULL;
    return tensor;
}

static void copy_links(const Pass *pass, HistoryNode *node) {
    Tape *tape = pass->tape;
    for (uint32_t i = 0; i < node->link_count; i++) {
        Link link = node->links[i];
        link.entry = needs_gradient(node->sources[i]) ? node->sources[i]->place + link.entry : NO_ENTRY;
        link.saved = hand_over(pass, node, &node->links[i].saved);
        tape->links.items[tape->links.count++] = link;
        if (link.entry != NO_ENTRY)
            tape->entries.items[link.entry].uses++;
    }
}

static void extend_stretch(Tape *tape, const HistoryNode *node, const HistoryNode *previous) {
    if (!previous || previous->stretch != node->stretch)
        tape->stretches.items[tape->stretches.count++].first = node->place;
    tape->stretches.items[tape->stretches.count - 1].end = node->place + node->result_count;
}

/* A node whose rule does not run only collects its gradient, as a leaf does. */
static bool copy_node(const Pass *pass, HistoryNode *node) {
    Tape *tape = pass->tape;
    Entry *entries = tape->entries.items + node->place;
    for (uint32_t i = 0; i < node->result_count; i++) {
        Entry *entry = &entries[i];
        *entry = node->entries[i];
        entry->kind = node->is_pulled ? entry->kind : ENTRY_WATCHED;
        entry->link_count = node->is_pulled ? entry->link_count : 0;
        entry->output = node->is_pulled ? hand_over(pass, node, &node->entries[i].output) : NULL;
        entry->is_kept = node->is_wanted;
        entry->first_link = tape->links.count;
        entry->first_word += tape->words.count;
    }
    memcpy(tape->words.items + tape->words.count, node->words, node->word_count * sizeof *node->words);
    tape->entries.count += node->result_count;
    tape->words.count += node->word_count;
    for (size_t i = 0; i < node->hooks.count; i++) {
        Hook hook = node->hooks.items[i];
        hook.entry += node->place;
        hook.rule.retain(hook.rule.payload);
        tape->hooks.items[tape->hooks.count++] = hook;
    }
    if (!node->is_pulled)
        return true;

    copy_links(pass, node);
    if (entries[0].kind == ENTRY_FOREIGN && pass->pullback->retains) {
        const Foreign *rule = &((const ForeignUse *)entry_attributes(tape, entries))->rule;
        rule->retain(rule->payload);
    } else if (entries[0].kind == ENTRY_FOREIGN) {
        node->is_spent = true; /* The tape has taken the rule. */
    }
    for (uint32_t i = 0; pass->pullback->records && i < node->result_count; i++) {
        bool has_gradient = entries[i].output && dtype_kind(entries[i].dtype) >= KIND_FLOAT;
        if (has_gradient && !(entries[i].output = tensor_with_mark(pass->runtime, entries[i].output, (Mark){node, i})))
            return false;
    }
    return true;
}

static uint32_t entry_of(const Tensor *tensor) {
    Mark mark = tensor_mark(tensor);
    return mark.node && mark.node->is_reached ? mark.node->place + mark.result : NO_ENTRY;
}

static bool lay_out_tape(Pass *pass) {
    const HistoryPullback *pullback = pass->pullback;
    bool done = find_nodes(pass) && choose_nodes(pass);
    const HistoryNode *previous = NULL;
    for (size_t i = pass->reached.count; done && i-- > 0;) {
        HistoryNode *node = pass->reached.items[i].node;
        if (node->stretch)
            extend_stretch(pass->tape, node, previous);
        done = copy_node(pass, node);
        previous = node;
    }
    for (size_t i = 0; done && i < pullback->output_count; i++)
        if (entry_of(pullback->outputs[i]) != NO_ENTRY)
            pass->seeds.items[pass->seeds.count++] = (Seed){entry_of(pullback->outputs[i]), pullback->seeds[i]};
    for (size_t i = 0; done && i < pullback->input_count; i++)
        pass->inputs.items[pass->inputs.count++] = entry_of(pullback->inputs[i]);
    for (size_t i = 0; i < pass->reached.count; i++)
        pass->reached.items[i].node->is_reached = false;
    for (size_t i = 0; i < pass->waiting.count; i++)
        pass->waiting.items[i].node->is_reached = false;
    return done;
}

static bool deliver(const Pass *pass, Tensor *const gradients[]) {
    const HistoryPullback *pullback = pass->pullback;
    bool done = true;
    for (size_t i = 0; done && i < pass->inputs.count; i++) {
        uint32_t entry = pass->inputs.items[i];
        done = pullback->deliver(pullback->receiver, NULL, entry == NO_ENTRY ? NULL : gradients[entry]);
    }
    for (size_t i = pass->reached.count; done && !pullback->input_count && i-- > 0;) {
        const Reached *reached = &pass->reached.items[i];
        if (reached->node->entries[0].kind == ENTRY_WATCHED && reached->node->owner && gradients[reached->place])
            done = pullback->deliver(pullback->receiver, reached->node->owner, gradients[reached->place]);
    }
    return done;
}

static bool run_tape(const Pass *pass) {
    Runtime *runtime = pass->runtime;
    size_t count = pass->tape->entries.count;
    Scratch scratch;
    Tensor **gradients = scratch_open(runtime, &scratch, count, sizeof(Tensor *));
    if (!gradients)
        return false;
    memset(gradients, 0, count * sizeof(Tensor *));
    bool done = tape_pull(runtime, pass->tape, pass->seeds.count, pass->seeds.items, pass->is_fused, gradients) &&
                deliver(pass, gradients);
    for (size_t i = 0; i < count; i++)
        tensor_release(runtime, gradients[i]);
    scratch_close(runtime, &scratch);
    return done;
}

bool history_backward(Runtime *runtime, const HistoryPullback *pullback) {
    bool was_recording = history_is_recording(runtime);
    Pass pass = {.runtime = runtime, .pullback = pullback};
    if (!history_set_recording(runtime, pullback->records))
        return false;
    if ((pass.tape = tape_begin(runtime)))
        tape_end(runtime, pass.tape);
    bool done = pass.tape && lay_out_tape(&pass) && run_tape(&pass);
    tape_free(runtime, pass.tape);
    for (size_t i = 0; i < pass.reached.count; i++)
        node_release(runtime, pass.reached.items[i].node);
    array_free(runtime->allocator, &pass.reached);
    array_free(runtime->allocator, &pass.waiting);
    array_free(runtime->allocator, &pass.seeds);
    array_free(runtime->allocator, &pass.inputs);
    return history_set_recording(runtime, was_recording) && done;
}
