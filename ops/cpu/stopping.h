/* Giving up a long kernel, for an interrupt or a spent step budget.
 *
 * A kernel is charged for all its work before it starts (cpu_start_work), and parallel_for asks whether to stop between
 * its items. An item whose time is not bounded by the size of its data must also ask as it goes, with a Pacer.
 * Once a kernel is abandoned its jobs do nothing more, so it must not trust what they were to write. */
#pragma once

#include "lang/base/allocator.h"

typedef struct Cpu Cpu;

/* Whether the kernel is abandoned, as it is from the moment that the host says so. For any thread. */
bool cpu_must_stop(Cpu *cpu);

/* Takes steps from the host's budget, or else abandons the kernel. Work is in the units of cpu_start_work. */
void cpu_charge(Cpu *cpu, double work);

/* Lets a loop ask at every turn, for the price of a subtraction. Each thread has its own. */
typedef struct Pacer {
    Cpu *cpu; /* NULL if the loop is known to be short. */
    int64_t operations_left;
} Pacer;

/* A tenth of a millisecond of a GEMM's multiplications, or a few milliseconds of a scalar loop. */
enum { OPERATIONS_PER_CHECK = 1 << 22 };

static inline Pacer pacer_of(Cpu *cpu) {
    return (Pacer){cpu, OPERATIONS_PER_CHECK};
}

/* Whether to go on, and do so many more arithmetic operations. Once it says no, it always does. */
static inline bool pacer_allows(Pacer *pacer, int64_t operations) {
    pacer->operations_left -= operations;
    if (LIKELY(pacer->operations_left >= 0))
        return true;
    if (pacer->cpu && cpu_must_stop(pacer->cpu))
        return false;
    pacer->operations_left = OPERATIONS_PER_CHECK;
    return true;
}
