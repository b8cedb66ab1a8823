/* Gives the numbers of ops/device/formulas/random.h, a batch at a time. */
#include "ops/device/formulas/random.h"

#include "ops/cpu/cpu.h"

#include <string.h>

enum { BATCH_BLOCKS = 128, BATCH_BYTES = BATCH_BLOCKS * sizeof(RandomBlock) };

typedef union Batch {
    uint64_t bits[BATCH_BYTES / 8];
    uint32_t words[BATCH_BYTES / 4];
    double doubles[BATCH_BYTES / 8];
    float floats[BATCH_BYTES / 4];
} Batch;

typedef struct Job {
    const Cpu *cpu;
    const Task *task;
    int64_t bytes;
} Job;

/* `b` is a number, or NULL. */
static void apply(Call *call, Primitive primitive, void *output, const void *a, const void *b, int64_t count) {
    call->primitive = primitive;
    call->streams[0] = dense_stream(output, 0);
    call->streams[1] = dense_stream(a, 0);
    call->streams[2] = (Stream){(char *)b, 0, 0};
    call_prepare(call);
    call->loop(call, 1, count);
}

#define DEFINE_MAKE_NORMAL(name, T)                                                                                    \
    static void name(Call call, T *values, int64_t pairs) {                                                            \
        T radii[BATCH_BYTES / sizeof(T) / 2], angles[COUNT_OF(radii)], cosines[COUNT_OF(radii)];                       \
        for (int64_t i = 0; i < pairs; i++) {                                                                          \
            radii[i] = 1 - values[2 * i];                                                                              \
            angles[i] = (T)(2 * SPECIAL_PI) * values[2 * i + 1];                                                       \
        }                                                                                                              \
        apply(&call, PRIMITIVE_LOG, radii, radii, NULL, pairs);                                                        \
        apply(&call, PRIMITIVE_MULTIPLY, radii, radii, &(T){-2}, pairs);                                               \
        apply(&call, PRIMITIVE_SQRT, radii, radii, NULL, pairs);                                                       \
        apply(&call, PRIMITIVE_COS, cosines, angles, NULL, pairs);                                                     \
        apply(&call, PRIMITIVE_SIN, angles, angles, NULL, pairs);                                                      \
        for (int64_t i = 0; i < pairs; i++) {                                                                          \
            values[2 * i] = radii[i] * cosines[i];                                                                     \
            values[2 * i + 1] = radii[i] * angles[i];                                                                  \
        }                                                                                                              \
    }

DEFINE_MAKE_NORMAL(make_normal_floats, float)
DEFINE_MAKE_NORMAL(make_normal_doubles, double)

static void fill_batches(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const RandomAttributes *attributes = job->task->attributes;
    const VectorSet *vectors = &job->cpu->vectors;
    Call call = {.vectors = vectors, .from = job->task->output.dtype, .to = job->task->output.dtype};
    for (int64_t number = begin; number < end; number++) {
        Batch batch;
        int64_t bytes = smaller(BATCH_BYTES, job->bytes - number * BATCH_BYTES);
        int64_t blocks = divide_up(bytes, sizeof(RandomBlock));
        vectors->float64->fill_random(batch.bits, attributes->seed, attributes->draw, (uint64_t)number * BATCH_BLOCKS,
                                      blocks);
        if (job->task->output.dtype == DTYPE_FLOAT32) {
            for (int64_t i = 0; i < 4 * blocks; i++)
                batch.floats[i] = random_uniform_float32((RandomBlock){{batch.words[i]}}, 0);
            if (attributes->distribution == DISTRIBUTION_NORMAL)
                make_normal_floats(call, batch.floats, 2 * blocks);
        } else if (job->task->output.dtype == DTYPE_FLOAT64) {
            for (int64_t i = 0; i < 2 * blocks; i++)
                batch.doubles[i] =
                    random_uniform_float64((RandomBlock){{batch.words[2 * i], batch.words[2 * i + 1]}}, 0);
            if (attributes->distribution == DISTRIBUTION_NORMAL)
                make_normal_doubles(call, batch.doubles, blocks);
        }
        memcpy((char *)job->task->output.address + number * BATCH_BYTES, &batch, (size_t)bytes);
    }
}

bool cpu_random(Cpu *cpu, const Task *task) {
    Job job = {cpu, task, operand_count(&task->output) * dtype_size(task->output.dtype)};
    int64_t batches = divide_up(job.bytes, BATCH_BYTES);
    parallel_for(cpu, cpu_start_work(cpu, batches, 3 * BATCH_BYTES), batches, fill_batches, &job);
    return true;
}
