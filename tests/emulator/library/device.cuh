/* What CUDA C has built in, for the host's C++ compiler. The stand-in for NVRTC puts this before each program. */
#pragma once

#define __CUDACC_RTC__ 1
#define __device__
#ifdef __OPTIMIZE__
#define __forceinline__ inline __attribute__((always_inline))
#else
#define __forceinline__ inline
#endif
#define __global__
#define __grid_constant__ &
/* All of a kernel's zeroed statics are its shared memory, which is poisoned before each block. */
#define __shared__ static
/* It comes after `extern "C" __global__ void`, so it can finish that declaration and start another. */
#define __launch_bounds__(threads)                                                                                     \
    emulator_unused();                                                                                                 \
    constexpr unsigned long emulator_most_threads = threads;                                                           \
    static void

/* The compiler checks each access by calling a sanitizer, whose place the emulator takes. */
asm(".irp size, 1, 2, 4, 8, 16\n"
    ".set __asan_load\\size\\()_noabort, emulator_load\\size\n"
    ".set __asan_store\\size\\()_noabort, emulator_store\\size\n"
    ".endr\n"
    ".set __asan_loadN_noabort, emulator_load\n"
    ".set __asan_storeN_noabort, emulator_store\n"
    ".set __ubsan_handle_type_mismatch_v1, emulator_misaligned\n");

using size_t = decltype(sizeof 0);

extern "C" {
struct EmulatorCoordinate {
    unsigned x;
};
extern const volatile struct EmulatorPosition { EmulatorCoordinate thread, block, threads, blocks; } emulator_position;

void emulator_barrier();
int emulator_vote(int vote);
unsigned emulator_shuffle(unsigned mask, unsigned value, unsigned source);
void emulator_ldmatrix(const void *row, bool transposes, unsigned pairs[4]);
void emulator_mma(bool is_bfloat16, float sums[4], const unsigned a[4], unsigned b0, unsigned b1);
void emulator_store(const void *address, size_t size);
float float_from_float16(unsigned short bits) asm("emulator_from_float16");
unsigned short float16_from_float(float value) asm("emulator_to_float16");
void *memcpy(void *to, const void *from, size_t size);

#define UNARY(name)                                                                                                    \
    double name(double);                                                                                               \
    float name##f(float);
#define BINARY(name)                                                                                                   \
    double name(double, double);                                                                                       \
    float name##f(float, float);
/* clang-format off */
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(lgamma)
UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(pow)
/* clang-format on */
#undef UNARY
#undef BINARY

                    extern char __ehdr_start[],
    __bss_start[], _end[];
}
asm(".hidden __ehdr_start, __bss_start, _end");

#define threadIdx emulator_position.thread
#define blockIdx emulator_position.block
#define blockDim emulator_position.threads
#define gridDim emulator_position.blocks

#define __syncthreads() emulator_barrier()
#define __syncthreads_or(vote) emulator_vote(vote)
#define __threadfence() asm volatile("" ::: "memory")
/* These round twice, which keeps them inline on any processor. */
#define __fmaf_rn(a, b, c) ((a) * (b) + (c))
#define __fma_rn(a, b, c) ((a) * (b) + (c))
#define __shfl_xor_sync(mask, value, distance) emulator_shuffle(mask, value, (threadIdx.x % 32) ^ (distance))
#define __umulhi(a, b) ((unsigned)((unsigned long long)(unsigned)(a) * (unsigned)(b) >> 32))
#define __int_as_float(bits) __builtin_bit_cast(float, (int)(bits))
#define __uint_as_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, (float)(value))

/* A thread can be interrupted before one of these, but not within it. */
#define ATOMIC(name, result, ...)                                                                                      \
    template <typename T> __attribute__((no_sanitize_address)) static T name(T *address, __VA_ARGS__) {                \
        emulator_store(address, sizeof(T));                                                                            \
        T old = *address;                                                                                              \
        *address = result;                                                                                             \
        return old;                                                                                                    \
    }
ATOMIC(atomicAdd, old + value, T value)
ATOMIC(atomicMax, old > value ? old : value, T value)
ATOMIC(atomicCAS, old == expected ? value : old, T expected, T value)
#undef ATOMIC

/* As KernelDescription in emulator.h. */
struct EmulatorKernel {
    void *entry;
    unsigned long argument_size, most_threads;
    char *shared_start, *shared_end, *image_start;
};

template <typename Argument> constexpr unsigned long emulator_argument_size(void (*)(const Argument &)) {
    return sizeof(Argument);
}

#define EMULATOR_DESCRIBE(name)                                                                                        \
    extern "C" __attribute__((visibility("default"))) const EmulatorKernel name##_description = {                      \
        (void *)name, emulator_argument_size(name), emulator_most_threads, __bss_start, _end, __ehdr_start};
