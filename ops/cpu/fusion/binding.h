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

typedef struct Run {
    const Cpu *cpu;
    const Program *program;
    const GroupRun *operands;
    const Pass *pass; /* NULL if a tile has whole rows. */
    Tiling tiling;
    int64_t slot_bytes;
} Run;

/* The block that a call runs on, for a tile of R rows and C columns. */
typedef enum Extent { EXTENT_ONE, EXTENT_COLUMNS, EXTENT_ROWS, EXTENT_FLAT, EXTENT_TILE } Extent;

typedef struct Binding {
    int call_count, link_count;
    struct BoundCall {
        Call call;
        Extent extent;
    } calls[GROUP_MAX_STEPS];
    /* The addresses that move from tile to tile. */
    struct Link {
        char **address;
        int operand;
    } links[4 * GROUP_MAX_STEPS];
    uint8_t operand_sizes[GROUP_MAX_OPERANDS];
    Cell partials[GROUP_MAX_STEPS]; /* In a pass: each reduction of the latest tile, in its family. */
    _Alignas(MEMORY_VECTOR_ALIGNMENT) char slots[];
} Binding;

/* There must be room for the program's slots after `binding`. */
void binding_make(Binding *binding, const Run *run);

/* `index` is that of the tile's first point. */
void binding_run_tile(Binding *binding, const Run *run, const int64_t *index);
