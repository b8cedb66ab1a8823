/* Groups over many rows of few columns, as channels-last images give: folding their rows, and summing their columns.
 *
 * A chain takes strips of 128 floats, which rows of 96 channels do not fill. So four such rows are *folded* into one of
 * 384, and each operand that has one value for each column is repeated four times.
 *
 * Columns are summed by *shares* of the rows. Each has sums of its own, which bounds their error and makes them the
 * same for any number of threads. */
#pragma once

#include "ops/cpu/fusion/program.h"

typedef struct Columns {
    GroupRun run; /* The group's, folded, and with the first share's sums for each column's result. */
    int64_t fold, shares;
    int64_t width;       /* How many columns there are, once folded. */
    uint32_t repeated;   /* The inputs that are. */
    int64_t share_bytes; /* From a share's sums to the next one's. */
    int64_t scratch_bytes;
} Columns;

/* The device's `fuses_columns`. */
bool cpu_fuses_columns(Combine combine, Dtype dtype, int64_t rows, int64_t columns);

/* False if the run is best left as it is. */
bool columns_plan(Columns *columns, const Cpu *cpu, const Program *program, const GroupRun *given);

/* These come before and after the tiles. A share's sums are cleared by the thread that takes it. */
void columns_begin(Columns *columns, const Program *program, char *scratch);
void columns_clear_share(const Columns *columns, const Program *program, int64_t share);
void columns_finish(const Columns *columns, const Cpu *cpu, const Program *program, const GroupRun *given);
