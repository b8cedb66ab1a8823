/* What a tape holds: one entry for each value that it follows, in the order in which they were made.
 *
 * Take the gradient of `exp(w * x)` with respect to w. The forward pass leaves:
 *
 *     entry  kind      links, to the entries of its inputs              what the rule asked to be saved
 *     0      WATCHED   none: it is w
 *     1      multiply  0; and NO_ENTRY, since nothing follows x         x, but not w: x needs no gradient
 *     2      exp       1                                                its own output
 *
 * A tensor holds only the tape's number and its entry's index, so `w * x` is freed as soon as the script drops it.
 * The backward pass keeps one gradient for each entry, and walks from the last entry to the first:
 *
 *     gradient[2] = the seed
 *     gradient[1] += gradient[2] * output        then entry 2's gradient and saved values are released
 *     gradient[0] += gradient[1] * x
 *
 * A link always leads to an earlier entry, so each gradient is whole by the time that its own turn comes. */
#pragma once

#include "ops/dispatch/level.h"
#include "ops/transform/tape.h"

typedef enum __attribute__((packed)) EntryKind {
    ENTRY_WATCHED,
    ENTRY_CALL,
    ENTRY_FOREIGN, /* The first output of a foreign rule. Its links are the inputs, and its attributes a ForeignUse. */
    ENTRY_SIBLING, /* One of the further results of a call or of such a rule, which follow the first. */
} EntryKind;

typedef struct Entry {
    EntryKind kind;
    Primitive primitive;
    Dtype dtype;
    uint8_t rank;
    bool is_kept; /* Its gradient outlasts its turn. */
    uint32_t link_count;
    uint32_t uses; /* How many links lead to it. */
    size_t first_link;
    size_t first_word; /* Its sizes, and then its attributes. */
    Tensor *output;    /* If a rule needs it. */
    Site site;         /* While NaNs are watched for. */
} Entry;

/* An entry's tie to one of its inputs. */
typedef struct Link {
    uint32_t entry; /* NO_ENTRY if no gradient goes there. */
    Needs needs;
    bool is_read;       /* The entry's rule reads this input. */
    bool is_recomputed; /* It is not saved, since the stretch that both entries are in can make it again. */
    Tensor *saved;
} Link;

#define NO_ENTRY UINT32_MAX

typedef struct ForeignUse {
    Foreign rule;
    size_t output_count;
} ForeignUse;

/* Entries whose values are made again for the backward pass: see recompute.c. */
typedef struct Stretch {
    uint32_t first, end;
} Stretch;

/* A rule through which an entry's whole gradient passes. */
typedef struct Hook {
    uint32_t entry;
    Foreign rule;
} Hook;

struct Tape {
    Level level;
    Array(Entry) entries;
    Array(Link) links;
    Array(int64_t) words;
    Array(Stretch) stretches;
    Array(Hook) hooks; /* By entry. Of one entry's, the first to run is the last here. */
    int stretch_depth; /* Above zero, the last stretch is still open. */
    bool spent;        /* It has let go of what its rules need. */
    Tape *next_spare;
};

static inline const void *entry_attributes(const Tape *tape, const Entry *entry) {
    return tape->words.items + entry->first_word + entry->rank;
}

static inline void entry_shape(const Tape *tape, const Entry *entry, Shape *shape) {
    shape->rank = entry->rank;
    for (int axis = 0; axis < entry->rank; axis++)
        shape->sizes[axis] = tape->words.items[entry->first_word + (size_t)axis];
}

/* Releases the tensors that the entry saved. */
static inline void entry_forget(Runtime *runtime, Tape *tape, Entry *entry) {
    tensor_release(runtime, entry->output);
    entry->output = NULL;
    for (size_t i = entry->first_link; i < entry->first_link + entry->link_count; i++) {
        tensor_release(runtime, tape->links.items[i].saved);
        tape->links.items[i].saved = NULL;
    }
}

/* Whether a call whose rule has those needs saves an input. */
static inline bool call_saves(const Call *call, Needs needs, int input) {
    if (input < NAMED_INPUTS)
        return needs >> input & 1;
    return needs & SAVE_C && descriptor_of(call->primitive)->joint_gradient;
}

/* Puts a hook in its place among `count` others, where there is room, and retains its rule. */
static inline void hooks_insert(Hook hooks[], size_t count, Hook hook) {
    for (; count > 0 && hooks[count - 1].entry >= hook.entry; count--)
        hooks[count] = hooks[count - 1];
    hooks[count] = hook;
    hook.rule.retain(hook.rule.payload);
}

/* Other ranks need not be at the same place, and a vmap that opens later would change a draw. */
static inline bool primitive_is_repeatable(Primitive primitive) {
    return primitive != PRIMITIVE_COLLECTIVE && !descriptor_of(primitive)->draws;
}

static inline bool entry_is_repeatable(const Entry *entry) {
    while (entry->kind == ENTRY_SIBLING)
        entry--;
    return entry->kind == ENTRY_CALL && primitive_is_repeatable(entry->primitive);
}

/* Makes again what the stretch's rules will need, given each entry's gradient so far. Graph mode must be on. */
bool stretch_recompute(Runtime *runtime, Tape *tape, Stretch stretch, Tensor *const gradients[]);
void stretch_forget(Runtime *runtime, Tape *tape, Stretch stretch);

typedef struct Seed {
    uint32_t entry;
    Tensor *gradient; /* NULL stands for ones. */
} Seed;

/* Runs the tape backwards for the last time, all in Graph mode if `is_fused`. `gradients` has a place for each entry,
 * and starts as NULLs. Those of the watched and the kept entries are left there, for the caller to release. */
bool tape_pull(Runtime *runtime, Tape *tape, size_t seed_count, const Seed seeds[], bool is_fused, Tensor *gradients[]);

void spare_tapes_free(Runtime *runtime);
