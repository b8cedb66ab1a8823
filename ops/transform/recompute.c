/* Recomputing: within a stretch of the tape, a value that the stretch itself made is not saved, but made again.
 *
 * Take `tanh(x @ w) * mask` as a stretch, where the mask is random:
 *
 *     entry  call      saved by a plain tape    saved in a stretch
 *     2      matmul    x, w                     x, w
 *     3      tanh      its output               nothing: its input is entry 2
 *     4      multiply  mask                     mask
 *
 * When the backward pass reaches entry 4, it first finds what the rules will need: the output of entry 3, and so that
 * of entry 2. It repeats those two calls, and then goes on as with any tape.
 *
 * The calls are repeated, and not the script. So there is no second draw of random numbers, no second update of batch
 * statistics, and no need to know which parameters a function closes over. */
#include "ops/transform/entries.h"

#include "ops/dispatch/dispatch.h"
#include "ops/graph/mode.h"

#include <string.h>

/* What the backward pass will want of an entry. */
typedef struct Demand {
    bool is_reached; /* It will have a gradient. */
    bool is_wanted;  /* Its value is needed. */
    Tensor *value;   /* A temporary. */
} Demand;

typedef struct Replay {
    Runtime *runtime;
    Tape *tape;
    Stretch stretch;
    Demand *demands;
} Replay;

static Demand *demand_of(const Replay *replay, uint32_t index) {
    return &replay->demands[index - replay->stretch.first];
}

static Link *links_of(const Tape *tape, const Entry *entry) {
    return &tape->links.items[entry->first_link];
}

static bool recomputes_output(const Tape *tape, const Entry *entry) {
    Needs needs = 0;
    for (uint32_t i = 0; i < entry->link_count; i++)
        needs |= links_of(tape, entry)[i].needs;
    return needs & (SAVE_OUT | SAVE_FURTHER) && entry_is_repeatable(entry);
}

static void pass_demand_on(const Replay *replay, const Entry *entry, Demand *own) {
    own->is_wanted |= own->is_reached && recomputes_output(replay->tape, entry);
    for (uint32_t i = 0; i < entry->link_count; i++) {
        const Link *link = &links_of(replay->tape, entry)[i];
        if (link->entry == NO_ENTRY || link->entry < replay->stretch.first)
            continue;
        Demand *input = demand_of(replay, link->entry);
        input->is_reached |= own->is_reached;
        input->is_wanted |= link->is_recomputed && (own->is_wanted || (own->is_reached && link->is_read));
    }
}

/* Gives whether any value is wanted. */
static bool find_demands(const Replay *replay, Tensor *const gradients[]) {
    bool any = false;
    for (uint32_t index = replay->stretch.end; index-- > replay->stretch.first;) {
        const Entry *entry = &replay->tape->entries.items[index];
        Demand *own = demand_of(replay, index);
        own->is_reached |= gradients[index] != NULL;
        if (entry->kind == ENTRY_SIBLING) {
            own[-1].is_reached |= own->is_reached;
            own[-1].is_wanted |= own->is_wanted;
        } else {
            pass_demand_on(replay, entry, own);
        }
        any |= own->is_wanted;
    }
    return any;
}

static size_t attributes_size(const Tape *tape, uint32_t index) {
    const Entry *entry = &tape->entries.items[index];
    size_t end = index + 1 < tape->entries.count ? entry[1].first_word : tape->words.count;
    return (end - entry->first_word - entry->rank) * sizeof(int64_t);
}

static bool repeat_call(const Replay *replay, uint32_t index) {
    Runtime *runtime = replay->runtime;
    const Tape *tape = replay->tape;
    const Entry *entry = &tape->entries.items[index];
    Scratch scratch;
    Tensor **inputs = scratch_open(runtime, &scratch, entry->link_count, sizeof(Tensor *));
    if (!inputs)
        return false;
    for (uint32_t i = 0; i < entry->link_count; i++) {
        const Link *link = &links_of(tape, entry)[i];
        inputs[i] = link->is_recomputed ? demand_of(replay, link->entry)->value : link->saved;
    }

    Call call;
    FurtherResult further[MAX_RESULTS - 1] = {0};
    call_init(&call, entry->primitive, (int)entry->link_count, inputs, entry_attributes(tape, entry),
              attributes_size(tape, index));
    call.dtype = entry->dtype;
    entry_shape(tape, entry, &call.shape);
    call.further = further;
    call.further_count = primitive_result_count(entry->primitive) - 1;
    for (int i = 0; i < call.further_count; i++) {
        further[i].dtype = entry[1 + i].dtype;
        entry_shape(tape, &entry[1 + i], &further[i].shape);
    }

    Demand *results = demand_of(replay, index);
    bool done = (results[0].value = temporary(runtime, dispatch_checked(runtime, &call))) != NULL;
    for (int i = 0; i < call.further_count; i++)
        done &= (results[1 + i].value = temporary(runtime, further[i].tensor)) != NULL;
    scratch_close(runtime, &scratch);
    return done;
}

static void hold(Runtime *runtime, Tensor **place, Tensor *value) {
    tensor_retain(value);
    tensor_release(runtime, *place);
    *place = value;
}

/* Gives the entry's rule what a plain tape would have saved. With no `replay`, takes that away again. */
static void set_saved(Runtime *runtime, Tape *tape, uint32_t index, const Replay *replay) {
    Entry *entry = &tape->entries.items[index];
    for (uint32_t i = 0; i < entry->link_count; i++) {
        Link *link = &links_of(tape, entry)[i];
        if (link->is_recomputed && link->is_read)
            hold(runtime, &link->saved, replay ? demand_of(replay, link->entry)->value : NULL);
    }
    int output_count = recomputes_output(tape, entry) ? primitive_result_count(entry->primitive) : 0;
    for (int i = 0; i < output_count; i++)
        hold(runtime, &entry[i].output, replay ? demand_of(replay, index)[i].value : NULL);
}

bool stretch_recompute(Runtime *runtime, Tape *tape, Stretch stretch, Tensor *const gradients[]) {
    size_t count = stretch.end - stretch.first;
    Scratch scratch;
    Replay replay = {runtime, tape, stretch, scratch_open(runtime, &scratch, count, sizeof(Demand))};
    if (!replay.demands)
        return false;
    memset(replay.demands, 0, count * sizeof(Demand));
    /* In one graph with the forward pass, the planner would merge the repeated work with the first, and keep it. */
    bool done = !find_demands(&replay, gradients) || runtime_flush(runtime);
    size_t mark = temporaries_mark(runtime);
    runtime->rewriter.pauses++; /* The tape holds what was rewritten already. */
    for (uint32_t index = stretch.first; done && index < stretch.end; index++) {
        const Demand *own = demand_of(&replay, index);
        if (tape->entries.items[index].kind != ENTRY_CALL)
            continue;
        done = !own->is_wanted || repeat_call(&replay, index);
        if (done && own->is_reached)
            set_saved(runtime, tape, index, &replay);
    }
    runtime->rewriter.pauses--;
    temporaries_release(runtime, mark);
    scratch_close(runtime, &scratch);
    return done;
}

void stretch_forget(Runtime *runtime, Tape *tape, Stretch stretch) {
    for (uint32_t index = stretch.first; index < stretch.end; index++)
        if (tape->entries.items[index].kind == ENTRY_CALL)
            set_saved(runtime, tape, index, NULL);
}
