/* A CPU device to test, and arrays to give it. Every test runs on each instruction set that the processor has. */
#pragma once

#include "tests/unit/unit.h"

#include "ops/cpu/space.h"
#include "ops/layout/half.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The 64-byte kernels, built for AVX2 where that is the only way to test their width. */
__attribute__((weak)) extern const VectorKernels vector_wide_32, vector_wide_64;

static Allocator allocator;
static Error error;
static DeviceHost host = {.allocator = &allocator, .error = &error, .threads = 3};
static Device *device;
static VectorSet vectors_under_test;

/* Each element has its own place, and the memory ends with the last, so that a sanitizer sees any overrun. */
typedef struct Sample {
    Dtype dtype;
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    char *address, *memory;
} Sample;

static void *allocations[256];
static int allocation_count;
static uint64_t random_state;

static inline int64_t random_below(int64_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(random_state >> 33) % limit;
}

#define ONE_OF(...) ((int64_t[]){__VA_ARGS__})[random_below(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))]

static inline void free_samples(void) {
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
}

static inline int64_t count_of(const Sample *sample) {
    return product_of(sample->sizes, sample->rank);
}

static inline char *element_at(const Sample *sample, const int64_t *index) {
    return sample->address + index_offset(index, sample->strides, sample->rank) * dtype_size(sample->dtype);
}

/* In row-major order. */
static inline char *nth_element(const Sample *sample, int64_t n) {
    int64_t index[MAX_RANK];
    index_from_place(index, n, sample->sizes, sample->rank);
    return element_at(sample, index);
}

static inline double complex value_at(Dtype dtype, const void *address) {
    switch (dtype) {
    case DTYPE_UINT16: return *(const uint16_t *)address;
    case DTYPE_UINT32: return *(const uint32_t *)address;
    case DTYPE_UINT64: return (double)*(const uint64_t *)address;
    case DTYPE_INT8: return *(const int8_t *)address;
    case DTYPE_INT16: return *(const int16_t *)address;
    case DTYPE_INT32: return *(const int32_t *)address;
    case DTYPE_INT64: return (double)*(const int64_t *)address;
    case DTYPE_FLOAT16: return float_from_float16(*(const uint16_t *)address);
    case DTYPE_BFLOAT16: return float_from_bfloat16(*(const uint16_t *)address);
    case DTYPE_FLOAT32: return *(const float *)address;
    case DTYPE_FLOAT64: return *(const double *)address;
    case DTYPE_COMPLEX64: return *(const float complex *)address;
    case DTYPE_COMPLEX128: return *(const double complex *)address;
    default: return *(const uint8_t *)address;
    }
}

static inline void set_value(Dtype dtype, void *address, double complex value) {
    int64_t whole = fabs(creal(value)) < 0x1p63 ? (int64_t)creal(value) : INT64_MIN;
    switch (dtype) {
    case DTYPE_BOOL: *(bool *)address = value != 0; break;
    case DTYPE_FLOAT16: *(uint16_t *)address = float16_from_float((float)creal(value)); break;
    case DTYPE_BFLOAT16: *(uint16_t *)address = bfloat16_from_float((float)creal(value)); break;
    case DTYPE_FLOAT32: *(float *)address = (float)creal(value); break;
    case DTYPE_FLOAT64: *(double *)address = creal(value); break;
    case DTYPE_COMPLEX64: *(float complex *)address = (float complex)value; break;
    case DTYPE_COMPLEX128: *(double complex *)address = value; break;
    default: memcpy(address, &whole, (size_t)dtype_size(dtype)); break;
    }
}

static inline double real_at(const Sample *sample, const int64_t *index) {
    return creal(value_at(sample->dtype, element_at(sample, index)));
}

static inline double nth_real(const Sample *sample, int64_t n) {
    return creal(value_at(sample->dtype, nth_element(sample, n)));
}

typedef enum Arrangement {
    DENSE,
    SPACED,    /* Sliced, and perhaps transposed or reversed. */
    BROADCAST, /* Likewise, with some strides of 0. */
} Arrangement;

/* The values are small multiples of a quarter, so that their sums and products are exact. */
static inline Sample sample_of(Dtype dtype, int rank, const int64_t *sizes, Arrangement arrangement) {
    Sample sample = {.dtype = dtype, .rank = rank};
    int64_t span = 1, start = 0, turn = arrangement != DENSE && rank > 0 && !random_below(3) ? random_below(rank) : 0;
    if (arrangement != DENSE && !random_below(6))
        span = 2;
    for (int k = rank; k-- > 0;) {
        int axis = (int)(k + turn) % rank;
        sample.sizes[axis] = sizes[axis];
        if (arrangement == BROADCAST && !random_below(3))
            continue;
        bool is_reversed = arrangement != DENSE && sizes[axis] > 0 && !random_below(8);
        sample.strides[axis] = is_reversed ? -span : span;
        start += is_reversed ? (sizes[axis] - 1) * span : 0;
        span *= sizes[axis] + (arrangement != DENSE && k > 0 ? random_below(2) : 0);
    }
    int64_t size = dtype_size(dtype);
    assert_true(allocation_count < (int)COUNT_OF(allocations));
    allocations[allocation_count++] = sample.memory = malloc((size_t)larger(1, span * size));
    sample.address = sample.memory + start * size;
    for (int64_t i = 0; i < span; i++) {
        double real = (double)(dtype_kind(dtype) <= KIND_UNSIGNED ? random_below(dtype ? 9 : 2) : random_below(17) - 8);
        double imaginary = dtype_is_complex(dtype) ? (double)(random_below(8) * 2 - 7) / 4 : 0;
        set_value(dtype, sample.memory + i * size, CMPLX(dtype_kind(dtype) >= KIND_FLOAT ? real / 4 : real, imaginary));
    }
    return sample;
}

static inline Operand operand_from(const Sample *sample) {
    return (Operand){sample->address, sample->sizes, sample->strides, sample->rank, sample->dtype, false};
}

static inline bool try_task(Primitive primitive, const void *attributes, const Sample *output, int count,
                            const Sample inputs[]) {
    Operand operands[3];
    for (int k = 0; k < count; k++)
        operands[k] = operand_from(&inputs[k]);
    return device->run(device, &(Task){primitive, count, operands, operand_from(output), .attributes = attributes});
}

#define RUN(primitive, attributes, output, ...)                                                                        \
    assert_true(try_task(primitive, attributes, output, sizeof((Sample[]){__VA_ARGS__}) / sizeof(Sample),              \
                         (Sample[]){__VA_ARGS__}))

static inline double unit_roundoff(Dtype dtype) {
    switch (dtype_real(dtype)) {
    case DTYPE_FLOAT16: return 0x1p-11;
    case DTYPE_BFLOAT16: return 0x1p-8;
    case DTYPE_FLOAT32: return 0x1p-24;
    case DTYPE_FLOAT64: return 0x1p-53;
    default: return 0;
    }
}

static inline bool is_near(double complex got, double complex wanted, double tolerance) {
    if (isnan(creal(wanted)) || isnan(cimag(wanted)))
        return isnan(creal(got)) || isnan(cimag(got));
    return got == wanted || (isfinite(cabs(wanted)) && cabs(got - wanted) <= tolerance * cabs(wanted));
}

/* That the nth element is `wanted`, once that is rounded to its dtype. */
#define assert_element(sample, n, wanted, tolerance) check_element(sample, n, wanted, tolerance, __LINE__)

static inline void check_element(const Sample *sample, int64_t n, double complex wanted, double tolerance, int line) {
    _Alignas(DTYPE_MAX_SIZE) char rounded[DTYPE_MAX_SIZE];
    set_value(sample->dtype, rounded, wanted);
    double complex got = value_at(sample->dtype, nth_element(sample, n));
    if (!is_near(got, value_at(sample->dtype, rounded), tolerance))
        fail_msg("line %d: element %lld of %lld, %s, is %.17g%+gi, not %.17g%+gi", line, (long long)n,
                 (long long)count_of(sample), dtype_name(sample->dtype), creal(got), cimag(got), creal(wanted),
                 cimag(wanted));
}

static inline int open_device(__attribute__((unused)) void **state) {
    allocator_init(&allocator, true);
    random_state = 1;
    device = cpu_open(&host);
    ((Cpu *)device)->vectors = vectors_under_test;
    return 0;
}

static inline int close_device(__attribute__((unused)) void **state) {
    free_samples();
    device->close(device);
    allocator_finish(&allocator);
    return allocator.live_bytes != 0;
}

#define DEVICE_TEST(name) cmocka_unit_test_setup_teardown(name, open_device, close_device)

static inline int run_on_each_set(const struct CMUnitTest *tests, size_t count) {
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    int failures = 0;
    for (size_t k = 0; k < COUNT_OF(names); k++) {
        if (!cpu_find_vectors(names[k], &vectors_under_test))
            continue;
        print_message("%s\n", names[k]);
        failures += _cmocka_run_group_tests(names[k], tests, count, NULL, NULL);
    }
    if (&vector_wide_32 && cpu_find_vectors("avx2", &vectors_under_test)) {
        vectors_under_test.float32 = &vector_wide_32;
        vectors_under_test.float64 = &vector_wide_64;
        print_message("64-byte vectors on avx2\n");
        failures += _cmocka_run_group_tests("wide", tests, count, NULL, NULL);
    }
    return failures != 0;
}
