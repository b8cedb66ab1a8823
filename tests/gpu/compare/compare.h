/* Gives the same work to the CPU device and to the CUDA plug-in, and compares what they make of it.
 * It needs no test library, since it also runs on machines that have only a GPU and its toolkit. */
#pragma once

#include "ops/device/device.h"

#define SUITES(X)                                                                                                      \
    X(launch)                                                                                                          \
    X(transfers)                                                                                                       \
    X(elementwise)                                                                                                     \
    X(groups)                                                                                                          \
    X(reductions)                                                                                                      \
    X(lines)                                                                                                           \
    X(indexed)                                                                                                         \
    X(sequences) X(matmul) X(matvecs) X(transposes) X(windows) X(attention) X(cudnn) X(faults) X(replay) X(nccl)

#define X(name) void compare_##name(void);
SUITES(X)
#undef X

extern Device *cpu, *gpu;
extern DeviceHost host;

/* Without --all, this is true of about one pair in `spacing`, so that few kernels are compiled. */
bool is_sampled(int first, int second, int spacing);
bool takes_all(void);

/* Closes the GPU, and opens it as a new process would, with this part disabled too. */
void reopen_gpu(const char *part);

/* Counts a check, and reports it if it has failed. */
__attribute__((format(printf, 2, 3))) bool expect(bool passed, const char *format, ...);
#define EXPECT(condition) expect(condition, "%s:%d: %s (%s)", __FILE__, __LINE__, #condition, host.error->message)

uint64_t counter(const char *name);
int64_t random_below(int64_t limit);

/* Zeroed memory that lasts until the suite ends. */
void *temporary_memory(size_t size);

/* A strided view of some host memory. */
typedef struct Sample {
    Dtype dtype;
    Layout layout;
    char *memory;
    size_t size;
    bool immediate;
} Sample;

typedef enum Values {
    ORDINARY, /* Between -4 and 4, or from 0 for unsigned dtypes. */
    WHOLE,    /* Small whole numbers: sums are exact, and there are many ties. */
    WITH_NAN, /* The same, with a few NaNs. */
    SIGNS,    /* 1 and -1, whose products are exact. */
    EXTREME,  /* With zeros of both signs, infinities, NaN and the ends of the integers' ranges. */
} Values;

#define SHAPE(...) ((Shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

Sample sample(Dtype dtype, Shape shape, Values values);
Sample indices(Dtype dtype, Shape shape, int64_t size); /* In [-size, size). */
Sample immediate(Dtype dtype, Shape shape, Values values);

Sample swapped(Sample sample, int first, int second);
Sample broadcast(Sample sample, int axis, int64_t size);
Sample sliced(Sample sample, int axis, int64_t start, int64_t size, int64_t step);

/* A sample on the GPU: a copy of all its memory. */
void *device_copy(const Sample *sample);
Operand operand_at(const Sample *sample, void *memory);

/* Whether `memory` on the GPU holds what the sample does. Floats may differ by `slack` roundings of their dtype. */
bool expect_same(const Sample *expected, const void *memory, double slack, const char *what);

/* An output may be one of the inputs. Its memory is compared whole, gaps included. */
void compare_task(Primitive primitive, const void *attributes, double slack, Sample output, int count,
                  const Sample *inputs);
#define COMPARE(primitive, attributes, slack, output, ...)                                                             \
    compare_task(PRIMITIVE_##primitive, attributes, slack, output, sizeof((Sample[]){__VA_ARGS__}) / sizeof(Sample),   \
                 (Sample[]){__VA_ARGS__})

void compare_group(const Group *group, const Sample *operands, double slack, const char *what);

#define FOR_EACH_DTYPE(dtype) for (Dtype dtype = 0; (int)dtype < DTYPE_COUNT; dtype++)
