/* The CPU device, as its own parts see it.
 *
 *   loops/    run one elementwise primitive or reduction over a two-dimensional block, on one thread
 *   vector/   the float32 and float64 code beneath them and beneath matmuls, built once for each instruction set
 *   fusion/   runs a fused group as a list of loops, a cache-sized tile at a time
 *   kernels/  cut each primitive's task into blocks, and share those among the threads of parallel.h */
#pragma once

#include "lang/base/poison.h"
#include "ops/cpu/parallel.h"
#include "ops/cpu/vector/kernels.h"
#include "ops/device/group.h"
#include "ops/device/lapack.h"

struct Cpu {
    Device device;
    DeviceHost *host;
    VectorSet vectors;
    Workers *workers;
    struct Scratch {
        char *bytes;
        size_t size;
    } scratch, widened, paired;
    const Lapack *lapack; /* NULL until it is first needed. */
    LapackThread lapack_threads[MAX_THREADS];
    bool abandoned; /* The running kernel has been told to stop. Its jobs do nothing more, and it fails at its end. */
};

typedef bool Kernel(Cpu *cpu, const Task *task);

Kernel cpu_elementwise;
#define X(name, spelling, ...) Kernel cpu_##spelling;
KERNEL_PRIMITIVES(X)
HOST_PRIMITIVES(X)
#undef X

/* Runs `kernel` on copies of the task's narrow operands in their 32-bit family, and narrows its output. */
bool cpu_run_widened(Cpu *cpu, const Task *task, Kernel *kernel);

/* Whether a matmul or a convolution can use the processor's dot products of bfloat16s; and running `kernel` so. */
bool cpu_can_pair(const Cpu *cpu, const Task *task);
bool cpu_run_paired(Cpu *cpu, const Task *task, Kernel *kernel);

/* Copies an array to another of its sizes, which is not empty, converting as CAST does. Both have any strides. */
void cpu_convert(Cpu *cpu, const Operand *to, const Operand *from);

/* The kernels for "avx512", "avx2" or "baseline", or with NULL the best of them. False if the processor lacks it. */
bool cpu_find_vectors(const char *name, VectorSet *vectors);

char *cpu_grow_scratch(Cpu *cpu, struct Scratch *scratch, size_t size);

/* `size` bytes aligned for vectors, which are the caller's until the next call; or NULL, with the error set. */
static inline char *cpu_scratch(Cpu *cpu, size_t size) {
    char *bytes = LIKELY(size < cpu->scratch.size) ? cpu->scratch.bytes : cpu_grow_scratch(cpu, &cpu->scratch, size);
    return poison_beyond(bytes, size, cpu->scratch.size);
}

/* Work is measured in elements of a cheap elementwise loop. A piece smaller than this costs more to hand over. */
enum { PARALLEL_WORK = 1 << 15 };

/* Charges the host for `count` items that each cost `work`, and says how many threads to give them. */
static inline int cpu_start_work(Cpu *cpu, int64_t count, double work) {
    double useful = (double)count * work / PARALLEL_WORK;
    if (LIKELY(useful < 2))
        return 1;
    cpu_charge(cpu, (double)count * work);
    int64_t threads = smaller(count, smaller(cpu->host->threads, MAX_THREADS));
    return useful < (double)threads ? (int)useful : (int)larger(threads, 1);
}

/* What a kernel gives, once it has run to its end with the outcome `done`. */
static inline bool cpu_finish(Cpu *cpu, bool done) {
    if (LIKELY(!cpu->abandoned))
        return done;
    cpu->abandoned = false;
    return cpu->host->overseer->report_stop(cpu->host);
}

/* A job can be stopped after each stretch of so many items. */
enum { STRETCH_ITEMS = 64 };
void cpu_run_long_job(Cpu *cpu, int threads, int64_t count, RangeBody *body, void *context);

/* Calls `body` on ranges that together cover [0, count), with a `thread` below `threads`. */
static inline void parallel_for(Cpu *cpu, int threads, int64_t count, RangeBody *body, void *context) {
    if (UNLIKELY(count > STRETCH_ITEMS || cpu->abandoned))
        cpu_run_long_job(cpu, threads, count, body, context);
    else if (LIKELY(threads == 1))
        body(context, 0, count, 0);
    else
        workers_run(&cpu->workers, cpu->host->allocator, threads, count, body, context);
}

/* Roughly what one element of an elementwise primitive costs. */
int elementwise_work(Primitive primitive, Dtype dtype);

static inline int64_t align_up(int64_t bytes) {
    return round_up(bytes, MEMORY_VECTOR_ALIGNMENT);
}
