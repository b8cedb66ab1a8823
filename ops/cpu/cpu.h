/* The CPU device, as its own parts see it.
 *
 *   loops/    run one elementwise primitive or reduction over a two-dimensional block, on one thread
 *   vector/   the float32 and float64 code beneath them and beneath matmuls, built once for each instruction set
 *   fusion/   runs a fused group as a list of loops, a cache-sized tile at a time
 *   kernels/  cut each primitive's task into blocks, and share those among the threads of parallel.h
 *   onednn/   the plug-in that takes the matmuls and convolutions that it does faster */
#pragma once

#include "ops/cpu/onednn/interface.h"
#include "ops/cpu/parallel.h"
#include "ops/cpu/vector/kernels.h"
#include "ops/device/device.h"

typedef enum Delegation { DELEGATE_WHEN_FASTER, DELEGATE_NEVER, DELEGATE_ALWAYS } Delegation;

typedef struct Cpu {
    Device device;
    DeviceHost *host;
    VectorSet vectors;
    Workers *workers;
    struct Scratch {
        char *bytes;
        size_t size;
    } scratch, widened;
    Delegation delegation;
    const Onednn *onednn;
    OnednnSession *session;
    bool abandoned; /* The running kernel has been told to stop. Its jobs do nothing more, and it fails at its end. */
} Cpu;

typedef bool Kernel(Cpu *cpu, const Task *task);

Kernel cpu_elementwise;
#define X(name, spelling, ...) Kernel cpu_##spelling;
KERNEL_PRIMITIVES(X)
HOST_PRIMITIVES(X)
#undef X

/* Whether oneDNN has done this matmul or convolution. If not, it is still to be done. */
bool cpu_delegate(Cpu *cpu, const Task *task);

/* Runs `kernel` on copies of the task's narrow operands in their 32-bit family, and narrows its output. */
bool cpu_run_widened(Cpu *cpu, const Task *task, Kernel *kernel);

/* Copies an array to another of its sizes, which is not empty, converting as CAST does. Both have any strides. */
void cpu_convert(Cpu *cpu, const Operand *to, const Operand *from);

/* The kernels for "avx512", "avx2" or "baseline", or with NULL the best of them. False if the processor lacks it. */
bool cpu_find_vectors(const char *name, VectorSet *vectors);

char *cpu_grow_scratch(Cpu *cpu, struct Scratch *scratch, size_t size);

/* `size` bytes aligned for vectors, which are the caller's until the next call; or NULL, with the error set. */
static inline char *cpu_scratch(Cpu *cpu, size_t size) {
    return LIKELY(size < cpu->scratch.size) ? cpu->scratch.bytes : cpu_grow_scratch(cpu, &cpu->scratch, size);
}

/* Work is measured in elements of a cheap elementwise loop. A piece smaller than this costs more to hand over. */
enum { PARALLEL_WORK = 1 << 15 };

/* How many threads to give `count` items that each cost `work`. */
static inline int cpu_threads_for(const Cpu *cpu, int64_t count, double work) {
    double useful = (double)count * work / PARALLEL_WORK;
    if (LIKELY(useful < 2) || cpu->host->threads < 2)
        return 1;
    int64_t threads = cpu->host->threads < MAX_THREADS ? cpu->host->threads : MAX_THREADS;
    threads = count < threads ? count : threads;
    return useful < (double)threads ? (int)useful : (int)threads;
}

/* Whether the kernel is abandoned, as it is from the moment that the host says so. For any thread. */
bool cpu_must_stop(Cpu *cpu);

/* Takes a step of the host's budget for each item. False if the kernel is abandoned, for that or already. */
bool cpu_charge(Cpu *cpu, int64_t items);

/* What a kernel gives, once it has run to its end with the outcome `done`. */
static inline bool cpu_finish(Cpu *cpu, bool done) {
    if (LIKELY(!cpu->abandoned))
        return done;
    cpu->abandoned = false;
    return cpu->host->overseer->report_stop(cpu->host);
}

/* A job of more items than this is charged to the host, which can also stop it after each such stretch. */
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

static inline Primitive combining_primitive(Combine combine) {
    static const Primitive primitives[] = {[COMBINE_SET] = PRIMITIVE_COPY,
                                           [COMBINE_ADD] = PRIMITIVE_ADD,
                                           [COMBINE_MULTIPLY] = PRIMITIVE_MULTIPLY,
                                           [COMBINE_MAXIMUM] = PRIMITIVE_MAXIMUM,
                                           [COMBINE_MINIMUM] = PRIMITIVE_MINIMUM};
    return primitives[combine];
}

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t a, int64_t b) {
    return a <= b ? a > 0 : (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b) {
    return (a + b - 1) / b * b;
}

static inline int64_t align_up(int64_t bytes) {
    return round_up(bytes, MEMORY_VECTOR_ALIGNMENT);
}

static inline int64_t product_of(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int axis = 0; axis < count; axis++)
        product *= sizes[axis];
    return product;
}

static inline int64_t operand_count(const Operand *operand) {
    return product_of(operand->sizes, operand->rank);
}
