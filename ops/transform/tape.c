/* Writing the tape. backward.c reads it. */
#include "ops/transform/nodes.h"

#include "ops/dispatch/dispatch.h"
#include "ops/tensor/data.h"

#include <string.h>

/* A longer tape is not kept for its room. */
enum { SPARE_ENTRIES = 1 << 16 };

static Tensor *apply_on_tape(Runtime *runtime, Level *level, Call *call);

static bool is_tape(const Level *level) {
    return level->apply == apply_on_tape;
}

/* Makes sure that there is room for the entries of one call's results, and for its links. */
static inline bool reserve(Runtime *runtime, Tape *tape, size_t results, size_t links, size_t attributes_size) {
    Allocator *allocator = runtime->allocator;
    size_t words = results * MAX_RANK + attributes_size / sizeof(int64_t) + 1;
    return (tape->entries.count + results < NO_ENTRY && array_reserve(allocator, &tape->entries, results) &&
            array_reserve(allocator, &tape->links, links) && array_reserve(allocator, &tape->words, words)) ||
           error_out_of_memory(&runtime->error);
}

/* The tensor as the levels that are still open see it, or NULL if none follows it. */
static Tensor *still_followed(const Runtime *runtime, Tensor *tensor) {
    for (; tensor && tensor->level; tensor = tensor->beneath) {
        if (tensor->batched)
            return tensor;
        for (const Level *level = runtime->level; level; level = level->outer)
            if (level->number == tensor->level)
                return tensor;
    }
    return NULL;
}

/* Takes over `value`, and gives a tensor for it that may be marked as the tape's. */
static inline Tensor *markable(Runtime *runtime, Tensor *value) {
    if (!value || (value->references == 1 && !value->level))
        return value;
    Tensor *wrapper = tensor_duplicate(runtime, value);
    if (wrapper)
        wrapper->beneath = tensor_retain(still_followed(runtime, value));
    tensor_release(runtime, value);
    return wrapper;
}

static inline Entry *push_entry(Tape *tape, EntryKind kind, Tensor *value, const void *attributes,
                                size_t attributes_size) {
    value->level = tape->level.number;
    value->index = (uint32_t)tape->entries.count;
    Entry *entry = &tape->entries.items[tape->entries.count++];
    *entry = (Entry){.kind = kind,
                     .dtype = value->dtype,
                     .rank = (uint8_t)value->shape.rank,
                     .first_link = tape->links.count,
                     .first_word = tape->words.count};
    for (int axis = 0; axis < value->shape.rank; axis++)
        tape->words.items[tape->words.count++] = value->shape.sizes[axis];
    if (attributes_size) {
        memcpy(tape->words.items + tape->words.count, attributes, attributes_size);
        tape->words.count += (attributes_size + sizeof(int64_t) - 1) / sizeof(int64_t);
    }
    return entry;
}

static inline void push_link(Tape *tape, Entry *entry, Tensor *input, Needs needs, bool saved) {
    Tensor *seen = level_sight(&tape->level, input);
    bool flows = needs && seen->level == tape->level.number;
    tape->links.items[tape->links.count++] =
        (Link){.entry = flows ? seen->index : NO_ENTRY,
               .needs = needs,
               .saved = saved ? tensor_retain(level_beneath(&tape->level, seen)) : NULL};
    entry->link_count++;
    if (flows)
        tape->entries.items[seen->index].uses++;
}

/* Whether the open stretch can make the tensor again. */
static bool can_recompute(const Tape *tape, const Tensor *tensor) {
    const Tensor *seen = level_sight(&tape->level, tensor);
    return seen->level == tape->level.number && seen->index >= tape->stretches.items[tape->stretches.count - 1].first &&
           entry_is_repeatable(&tape->entries.items[seen->index]);
}

/* A call that may be repeated needs all its inputs, and not only those that its rule reads. */
static void push_link_in_stretch(Tape *tape, Entry *entry, Tensor *input, Needs needs, bool is_read) {
    bool is_recomputed = needs && can_recompute(tape, input);
    push_link(tape, entry, input, needs, !is_recomputed && (is_read || entry_is_repeatable(entry)));
    Link *link = &tape->links.items[tape->links.count - 1];
    link->is_read = is_read;
    link->is_recomputed = is_recomputed;
}

/* Takes over the first result of a call, and makes every result markable. */
static inline Tensor *markable_results(Runtime *runtime, const Call *call, Tensor *first) {
    first = markable(runtime, first);
    bool done = first != NULL;
    for (int i = 0; done && i < call->further_count; i++)
        done = (call->further[i].tensor = markable(runtime, call->further[i].tensor)) != NULL;
    if (LIKELY(done))
        return first;
    tensor_release(runtime, first);
    return call_drop_further(runtime, call);
}

static Tensor *apply_on_tape(Runtime *runtime, Level *level, Call *call) {
    Tape *tape = (Tape *)level;
    Tensor *const *given = call->inputs;
    Scratch scratch;
    Tensor **inputs = scratch_open(runtime, &scratch, (size_t)call->input_count, sizeof(Tensor *));
    if (!inputs)
        return NULL;
    Needs needs = 0, each[MAX_INPUTS] = {0}; /* Any later inputs go by the last. */
    for (int i = 0; i < call->input_count; i++) {
        inputs[i] = level_beneath(level, given[i]);
        if (call->dtype != DTYPE_BOOL && level_follows(level, given[i]))
            needs |= each[i < MAX_INPUTS ? i : MAX_INPUTS - 1] = call_needs(call, i);
    }
    /* Whatever can fail does so before a consumed input is written to. */
    bool is_in_stretch = UNLIKELY(tape->stretch_depth > 0) && needs;
    call->consumes &= !(is_in_stretch ? !each[0] || !can_recompute(tape, given[0]) : needs & SAVE_A);
    call->inputs = inputs;
    size_t result_count = 1 + (size_t)call->further_count;
    bool ready = !needs || reserve(runtime, tape, result_count, (size_t)call->input_count, call->attributes_size);
    Tensor *result = ready ? dispatch_checked(runtime, call) : NULL;
    call->inputs = given;
    scratch_close(runtime, &scratch);
    if (!needs || !(result = markable_results(runtime, call, result)))
        return result;

    Entry *entry = push_entry(tape, ENTRY_CALL, result, call->attributes, call->attributes_size);
    entry->primitive = call->primitive;
    if (UNLIKELY(runtime->nan_watch))
        entry->site = runtime->hooks.site(runtime->hooks.owner);
    bool saves_results = needs & (SAVE_OUT | SAVE_FURTHER) && !(is_in_stretch && entry_is_repeatable(entry));
    if (saves_results && needs & SAVE_OUT)
        entry->output = tensor_retain(result);
    for (int i = 0; i < call->input_count; i++) {
        Needs own = each[i < MAX_INPUTS ? i : MAX_INPUTS - 1];
        if (is_in_stretch)
            push_link_in_stretch(tape, entry, given[i], own, call_saves(call, needs, i));
        else
            push_link(tape, entry, given[i], own, call_saves(call, needs, i));
    }
    for (int i = 0; i < call->further_count; i++) {
        Tensor *further = call->further[i].tensor;
        push_entry(tape, ENTRY_SIBLING, further, NULL, 0)->output = saves_results ? tensor_retain(further) : NULL;
    }
    return result;
}

/* No gradient can reach an entry that no link leads to, once its tensor is gone. */
static void abandon_entry(Runtime *runtime, Level *level, Tensor *tensor) {
    Tape *tape = (Tape *)level;
    Entry *entry = &tape->entries.items[tensor->index];
    size_t own_references = 1 + (entry->output == tensor);
    if (entry->kind != ENTRY_CALL || entry->uses > 0 || tensor->references > own_references ||
        primitive_result_count(entry->primitive) > 1)
        return;
    entry_forget(runtime, tape, entry);
    for (Link *link = &tape->links.items[entry->first_link]; entry->link_count > 0; entry->link_count--, link++)
        if (link->entry != NO_ENTRY)
            tape->entries.items[link->entry].uses--;
}

Tape *tape_begin(Runtime *runtime) {
    Tape *tape = runtime->spare_tapes;
    if (tape) {
        runtime->spare_tapes = tape->next_spare;
    } else if (!(tape = memory_allocate_zeroed(runtime->allocator, 1, sizeof *tape))) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    tape->level.apply = apply_on_tape;
    tape->level.abandon = abandon_entry;
    tape->spent = false;
    level_open(runtime, &tape->level);
    return tape;
}

Tensor *tape_watch(Runtime *runtime, Tape *tape, Tensor *tensor) {
    if (!tensor || !reserve(runtime, tape, 1, 0, 0))
        return NULL;
    Tensor *watched = markable(runtime, tensor_retain(level_beneath(&tape->level, tensor)));
    if (!watched)
        return NULL;
    /* A tensor that this tape already follows, and nothing else, is watched afresh. */
    if (watched->beneath && watched->beneath->level == tape->level.number) {
        tensor_release(runtime, watched->beneath);
        watched->beneath = NULL;
    }
    push_entry(tape, ENTRY_WATCHED, watched, NULL, 0);
    return watched;
}

void tape_end(Runtime *runtime, Tape *tape) {
    if (runtime->level == &tape->level)
        runtime->rewriter.settle(runtime);
    level_close(runtime, &tape->level);
}

static void destroy(Runtime *runtime, Tape *tape) {
    array_free(runtime->allocator, &tape->entries);
    array_free(runtime->allocator, &tape->links);
    array_free(runtime->allocator, &tape->words);
    array_free(runtime->allocator, &tape->stretches);
    array_free(runtime->allocator, &tape->hooks);
    memory_free(runtime->allocator, tape, sizeof *tape);
}

void tape_free(Runtime *runtime, Tape *tape) {
    if (!tape)
        return;
    tape_end(runtime, tape);
    while (tape->entries.count > 0) {
        Entry *entry = &tape->entries.items[--tape->entries.count];
        entry_forget(runtime, tape, entry);
        if (entry->kind == ENTRY_FOREIGN) {
            const Foreign *rule = &((const ForeignUse *)entry_attributes(tape, entry))->rule;
            rule->release(rule->payload);
        }
    }
    while (tape->hooks.count > 0) {
        const Foreign *rule = &tape->hooks.items[--tape->hooks.count].rule;
        rule->release(rule->payload);
    }
    if (tape->entries.capacity > SPARE_ENTRIES) {
        destroy(runtime, tape);
        return;
    }
    tape->links.count = tape->words.count = tape->stretches.count = 0;
    tape->next_spare = runtime->spare_tapes;
    runtime->spare_tapes = tape;
}

void spare_tapes_free(Runtime *runtime) {
    for (Tape *tape; (tape = runtime->spare_tapes);) {
        runtime->spare_tapes = tape->next_spare;
        destroy(runtime, tape);
    }
}

void tape_traverse(const Tape *tape, void (*visit)(void *payload, void *context), void *context) {
    for (size_t i = 0; i < tape->entries.count; i++)
        if (tape->entries.items[i].kind == ENTRY_FOREIGN)
            visit(((const ForeignUse *)entry_attributes(tape, &tape->entries.items[i]))->rule.payload, context);
    for (size_t i = 0; i < tape->hooks.count; i++)
        visit(tape->hooks.items[i].rule.payload, context);
}

void tapes_pause(Runtime *runtime, bool paused) {
    /* No pattern may reach across the change, since the tapes have seen only one side of it. */
    runtime->rewriter.settle(runtime);
    for (Level *level = runtime->level; level; level = level->outer)
        if (is_tape(level) && (paused || level->pauses))
            level->pauses += paused ? 1 : -1;
}

bool tapes_begin_recomputing(Runtime *runtime) {
    for (Level *level = runtime->level; level; level = level->outer)
        if (is_tape(level) && !array_reserve(runtime->allocator, &((Tape *)level)->stretches, 1))
            return error_out_of_memory(&runtime->error);
    for (Level *level = runtime->level; level; level = level->outer) {
        Tape *tape = (Tape *)level;
        if (is_tape(level) && tape->stretch_depth++ == 0)
            tape->stretches.items[tape->stretches.count++] = (Stretch){.first = (uint32_t)tape->entries.count};
    }
    History *history = runtime->history.state;
    if (history && history->stretch_depth++ == 0)
        history->stretches_made++;
    return true;
}

void tapes_end_recomputing(Runtime *runtime) {
    History *history = runtime->history.state;
    if (history && history->stretch_depth > 0)
        history->stretch_depth--;
    for (Level *level = runtime->level; level; level = level->outer) {
        Tape *tape = (Tape *)level;
        if (!is_tape(level) || --tape->stretch_depth > 0)
            continue;
        Stretch *stretch = &tape->stretches.items[tape->stretches.count - 1];
        stretch->end = (uint32_t)tape->entries.count;
        tape->stretches.count -= stretch->end == stretch->first;
    }
}

bool tensor_is_watched(const Runtime *runtime, const Tensor *tensor) {
    for (; tensor; tensor = tensor->beneath)
        for (const Level *level = runtime->level; level; level = level->outer)
            if (level->number == tensor->level && (is_tape(level) || (tensor->node && !level->pauses)))
                return true;
    return false;
}

/* A foreign rule on its way to the tapes. */
typedef struct Attachment {
    ForeignUse use;
    size_t input_count;
    Tensor *const *inputs;
    Tensor **outputs;
} Attachment;

static bool follows_any(const Level *level, size_t count, Tensor *const tensors[]) {
    for (size_t i = 0; i < count; i++)
        if (level_follows(level, tensors[i]))
            return true;
    return false;
}

static bool swap_for_markable(Runtime *runtime, const Level *level, Tensor **output) {
    Tensor *wrapper = tensor_duplicate(runtime, *output);
    if (!wrapper)
        return false;
    Tensor *beneath = level_beneath(level, *output);
    if (beneath->level && beneath->level != level->number)
        wrapper->beneath = tensor_retain(beneath);
    tensor_release(runtime, *output);
    *output = wrapper;
    return true;
}

static bool attach_to_tape(Runtime *runtime, Tape *tape, const Attachment *attachment) {
    size_t count = attachment->use.output_count;
    if (!reserve(runtime, tape, count, attachment->input_count, sizeof(ForeignUse)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!swap_for_markable(runtime, &tape->level, &attachment->outputs[i]))
            return false;
    Entry *first = push_entry(tape, ENTRY_FOREIGN, attachment->outputs[0], &attachment->use, sizeof attachment->use);
    for (size_t i = 0; i < attachment->input_count; i++)
        push_link(tape, first, attachment->inputs[i], FLOWS, true);
    for (size_t i = 1; i < count; i++)
        push_entry(tape, ENTRY_SIBLING, attachment->outputs[i], NULL, 0);
    for (size_t i = 0; i < count; i++)
        first[i].output = tensor_retain(attachment->outputs[i]);
    attachment->use.rule.retain(attachment->use.rule.payload);
    return true;
}

/* Outermost first, since each tape's mark goes on top of those further out. The rule knows one example only, so the
 * tapes outside a vmap that batches these tensors differentiate the forward operations instead. */
static bool attach_from(Runtime *runtime, Level *level, const Attachment *attachment) {
    if (!level)
        return true;
    bool follows = follows_any(level, attachment->input_count, attachment->inputs);
    if (level->number == HISTORY_LEVEL)
        return !follows || level->pauses ||
               history_attach(runtime, &attachment->use, attachment->input_count, attachment->inputs,
                              attachment->outputs);
    if (!is_tape(level))
        return follows || follows_any(level, attachment->use.output_count, attachment->outputs) ||
               attach_from(runtime, level->outer, attachment);
    return attach_from(runtime, level->outer, attachment) &&
           (!follows || attach_to_tape(runtime, (Tape *)level, attachment));
}

bool tape_attach(Runtime *runtime, const Foreign *rule, size_t input_count, Tensor *const inputs[], size_t output_count,
                 Tensor *outputs[]) {
    Attachment attachment = {{*rule, output_count}, input_count, inputs, outputs};
    return output_count == 0 || attach_from(runtime, runtime->level, &attachment);
}

bool tape_add_hook(Runtime *runtime, const Foreign *rule, const Tensor *tensor) {
    /* A pattern that began earlier would take the gradient past the tensor. */
    runtime->rewriter.settle(runtime);
    for (Level *level = runtime->level; level; level = level->outer) {
        if (!level_follows(level, tensor))
            continue;
        if (level->number == HISTORY_LEVEL)
            return history_add_hook(runtime, rule, tensor);
        if (!is_tape(level))
            break; /* As in attach_from. */
        Tape *tape = (Tape *)level;
        if (!array_reserve(runtime->allocator, &tape->hooks, 1))
            return error_out_of_memory(&runtime->error);
        hooks_insert(tape->hooks.items, tape->hooks.count++, (Hook){level_sight(level, tensor)->index, *rule});
    }
    return true;
}
