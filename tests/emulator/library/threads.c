/* Runs a grid. Blocks and threads go in a shuffled order, and a thread is now and then put aside just before a store,
 * so that a race gives a wrong result. A thread keeps a stack of its own only if it is interrupted. */
#undef _FORTIFY_SOURCE

#include "ops/layout/half.h"
#include "tests/emulator/library/emulator.h"

#include <stdlib.h>
#include <ucontext.h>

enum { STACK_SIZE = 64 << 10, STORES_BETWEEN_PAUSES = 61, POISON = 0xf7 };

/* A place that __builtin_longjmp can go back to. Unlike swapcontext, that makes no system call. */
typedef struct Fiber {
    void *registers[5];
    unsigned thread;
} Fiber;

typedef struct Warp {
    unsigned arrived;
    void *lanes[WARP];
    Fiber *waiting[WARP];
} Warp;

/* threadIdx.x and its kin, as device.h declares them. */
EXPORT struct { unsigned thread, block, threads, blocks; } emulator_position;

/* Visits each of the numbers below `count` once. */
typedef struct Shuffle {
    uint64_t count, left, next, step;
} Shuffle;

static const Launch *launch;
static const KernelDescription *kernel;
static uint64_t random_state;
static unsigned stores_until_pause = 1;

static char *stacks;
static Fiber scheduler, fibers[LARGEST_BLOCK], *current;
static unsigned fiber_count;

typedef struct FiberList {
    Fiber *items[LARGEST_BLOCK];
    unsigned count;
} FiberList;

static FiberList idle, ready, at_barrier;
static Warp warps[LARGEST_BLOCK / WARP];
static Shuffle unstarted;
static unsigned finished;

static unsigned random_below(uint64_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((random_state >> 32) * limit >> 32);
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static Shuffle shuffle_new(uint64_t count) {
    Shuffle shuffle = {count, count, random_below(count), random_below(count)};
    while (common_divisor(count, shuffle.step) != 1)
        shuffle.step++;
    return shuffle;
}

static unsigned shuffle_next(Shuffle *shuffle) {
    shuffle->left--;
    shuffle->next += shuffle->step;
    if (shuffle->next >= shuffle->count)
        shuffle->next -= shuffle->count;
    return (unsigned)shuffle->next;
}

static void add_to(FiberList *list, Fiber *fiber) {
    list->items[list->count++] = fiber;
}

__attribute__((noinline, noreturn)) static void resume(Fiber *fiber) {
    __builtin_longjmp(fiber->registers, 1);
}

/* Callers must not learn which registers this leaves alone, since other fibers run before it returns. */
__attribute__((noipa)) static void switch_fibers(Fiber *from, Fiber *to) {
    if (__builtin_setjmp(from->registers) == 0)
        resume(to);
}

static void suspend(void) {
    switch_fibers(current, &scheduler);
}

static void work(void) {
    for (;;) {
        for (; unstarted.left > 0; finished++) {
            emulator_position.thread = current->thread = shuffle_next(&unstarted);
            kernel->entry(launch->argument);
        }
        add_to(&idle, current);
        suspend();
    }
}

__attribute__((noipa)) static void start_fiber(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks + (size_t)fiber_count * STACK_SIZE, .ss_size = STACK_SIZE};
    current = &fibers[fiber_count++];
    makecontext(&context, work, 0);
    if (__builtin_setjmp(scheduler.registers) == 0)
        setcontext(&context);
}

/* Mostly the newest fiber that is ready goes on, so that some warps get far ahead of the others. */
static void run_some_fiber(void) {
    if (ready.count > 0 && (unstarted.left == 0 || random_below(2))) {
        Fiber **chosen = &ready.items[random_below(8) ? ready.count - 1 : random_below(ready.count)];
        current = *chosen;
        *chosen = ready.items[--ready.count];
        emulator_position.thread = current->thread;
    } else if (idle.count > 0) {
        current = idle.items[--idle.count];
    } else {
        start_fiber();
        return;
    }
    switch_fibers(&scheduler, current);
}

static void run_block(void) {
    memset(kernel->shared_start, POISON, kernel->shared_end - kernel->shared_start);
    unstarted = shuffle_new(launch->threads);
    finished = 0;
    while (context_status() == CUDA_SUCCESS && (ready.count > 0 || unstarted.left > 0))
        run_some_fiber();
    if (context_status() == CUDA_SUCCESS && finished < launch->threads)
        lose_context(CUDA_ERROR_LAUNCH_FAILED,
                     "threads of block %u wait at a barrier or a shuffle that others never reach",
                     emulator_position.block);
}

void run_grid(const Launch *grid) {
    if (!stacks) {
        stacks = allocate_or_exit((size_t)LARGEST_BLOCK * STACK_SIZE);
        random_state = setting("SEED", 1);
    }
    launch = grid;
    kernel = grid->function->description;
    emulator_position.threads = grid->threads;
    emulator_position.blocks = grid->blocks;
    for (Shuffle blocks = shuffle_new(grid->blocks); blocks.left > 0 && context_status() == CUDA_SUCCESS;) {
        emulator_position.block = shuffle_next(&blocks);
        run_block();
    }
}

/* The rest is called by kernels. */

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

EXPORT void emulator_barrier(void) {
    add_to(&at_barrier, current);
    if (at_barrier.count == launch->threads) {
        for (Shuffle order = shuffle_new(at_barrier.count); order.left > 0;)
            add_to(&ready, at_barrier.items[shuffle_next(&order)]);
        at_barrier.count = 0;
    }
    suspend();
}

/* Every thread reads the outcome before all can have come to the next vote. */
EXPORT int emulator_vote(int vote) {
    static bool any, outcome;
    any |= vote != 0;
    if (at_barrier.count + 1 == launch->threads) {
        outcome = any;
        any = false;
    }
    emulator_barrier();
    return outcome;
}

void meet_warp(void *own, void (*act)(void *const lanes[WARP])) {
    Warp *warp = &warps[current->thread / WARP];
    warp->lanes[current->thread % WARP] = own;
    warp->waiting[warp->arrived++] = current;
    if (warp->arrived == WARP) {
        act(warp->lanes);
        for (unsigned i = 0; i < WARP; i++)
            add_to(&ready, warp->waiting[i]);
        warp->arrived = 0;
    }
    suspend();
}

typedef struct Exchange {
    uint32_t offered, source, received;
} Exchange;

static void exchange(void *const lanes[WARP]) {
    for (unsigned i = 0; i < WARP; i++) {
        Exchange *own = lanes[i];
        own->received = ((const Exchange *)lanes[own->source])->offered;
    }
}

EXPORT uint32_t emulator_shuffle(unsigned mask, uint32_t value, unsigned source) {
    if (mask != UINT32_MAX || source >= WARP) {
        lose_context(CUDA_ERROR_LAUNCH_FAILED, "only shuffles within a whole warp are emulated");
        suspend();
    }
    Exchange own = {value, source, 0};
    meet_warp(&own, exchange);
    return own.received;
}

static inline bool is_within(uintptr_t address, size_t size, const void *start, size_t length) {
    return address - (uintptr_t)start < length && size <= length - (address - (uintptr_t)start);
}

static inline bool is_allocated(uintptr_t address, size_t size) {
    size_t first = address - (uintptr_t)heap.start, last = first + size - 1;
    return first < heap.used && heap.granules[first / GRANULE] > 0 && last % GRANULE < heap.granules[last / GRANULE];
}

__attribute__((cold)) static void fault(const char *verb, uintptr_t address, size_t size) {
    lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "thread %u of block %u %s %zu bytes at %#lx, outside device memory",
                 current->thread, emulator_position.block, verb, size, (unsigned long)address);
    suspend();
}

static inline bool is_local(uintptr_t address, size_t size) {
    return is_within(address, size, stacks + (current - fibers) * STACK_SIZE, STACK_SIZE);
}

void check_shared(const void *address, size_t size) {
    if ((uintptr_t)address % size != 0 ||
        !is_within((uintptr_t)address, size, kernel->shared_start, kernel->shared_end - kernel->shared_start))
        fault("wants aligned shared memory, but reads", (uintptr_t)address, size);
}

EXPORT void emulator_load(uintptr_t address, size_t size) {
    if (!is_within(address, size, launch->argument, kernel->argument_size) && !is_allocated(address, size) &&
        !is_local(address, size) &&
        !is_within(address, size, kernel->image_start, kernel->shared_end - kernel->image_start) &&
        !is_within(address, size, &emulator_position, sizeof emulator_position))
        fault("reads", address, size);
}

EXPORT void emulator_store(uintptr_t address, size_t size) {
    if (is_local(address, size))
        return;
    if (!is_allocated(address, size) &&
        !is_within(address, size, kernel->shared_start, kernel->shared_end - kernel->shared_start))
        fault("writes", address, size);
    if (--stores_until_pause == 0) {
        stores_until_pause = 1 + random_below(2 * STORES_BETWEEN_PAUSES);
        add_to(&ready, current);
        suspend();
    }
}

#define ACCESSES_OF(size)                                                                                              \
    EXPORT void emulator_load##size(uintptr_t address) {                                                               \
        emulator_load(address, size);                                                                                  \
    }                                                                                                                  \
    EXPORT void emulator_store##size(uintptr_t address) {                                                              \
        emulator_store(address, size);                                                                                 \
    }
ACCESSES_OF(1)
ACCESSES_OF(2)
ACCESSES_OF(4)
ACCESSES_OF(8)
ACCESSES_OF(16)

EXPORT void emulator_misaligned(const void *check __attribute__((unused)), uintptr_t address) {
    lose_context(CUDA_ERROR_MISALIGNED_ADDRESS, "thread %u of block %u uses the misaligned address %#lx",
                 current->thread, emulator_position.block, (unsigned long)address);
    suspend();
}

EXPORT float emulator_from_float16(uint16_t bits) {
    return float_from_float16(bits);
}

EXPORT uint16_t emulator_to_float16(float value) {
    return float16_from_float(value);
}
