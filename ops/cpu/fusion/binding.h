/* A group's steps as calls, for one run's strides and one thread's scratch memory. */
#pragma once

#include "ops/cpu/fusion/program.h"

/* One value of any dtype that a step can have. */
typedef uint64_t Cell;

/* A row too long for the cache is done in several passes. Each runs some of the steps over the row's tiles. */
typedef struct Pass {
    bool runs[GROUP_MAX_STEPS];
    Cell known[GROUP_MAX_STEPS]; /* The values of the per-row steps that it does not run. */
} Pass;

/* Where a run's operands are likely to be. */
typedef enum Reach { REACH_NEAR_CACHE, REACH_FAR_CACHE, REACH_MEMORY } Reach;

typedef struct Run {
    const Cpu *cpu;
    const Program *program;
    const GroupRun *operands;
    const Pass *pass; /* NULL if a tile has whole rows. */
    Tiling tiling;
    int64_t slot_bytes;
    Reach reach;
} Run;

/* An address that moves from tile to tile. */
typedef struct Link {
    char **address;
    int operand;
} Link;

struct Binding {
    int call_count, link_count;
    Link *links;
    Cell *partials; /* In a pass: each step that reduces, over the latest tile and in its family. */
    ChainStep calls[];
};

size_t binding_size(const Group *group);

/* A chain does its steps a strip at a time, so the slots that it writes must never have another layout. */
typedef enum SlotKind { SLOT_OF_FLOAT32, SLOT_OF_HALVES, SLOT_OF_ANYTHING, SLOT_KINDS } SlotKind;

/* What a run's values need. */
static inline int64_t slots_size(const Run *run) {
    return SLOT_KINDS * run->program->slots * run->slot_bytes;
}

void binding_make(Binding *binding, const Run *run, char *slots);

/* `index` is that of the tile's first point. Sums of columns go `share_offset` bytes past their operands. */
void binding_run_tile(Binding *binding, const Run *run, const int64_t *index, int64_t share_offset);
