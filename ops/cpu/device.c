#include "ops/cpu/fusion/columns.h"
#include "ops/cpu/kernels/pixels.h"

#include <stdlib.h>
#include <string.h>

static inline bool run_kernel(Cpu *cpu, const Task *task) {
    switch (task->primitive) {
#define X(name, spelling, ...)                                                                                         \
    case PRIMITIVE_##name: return cpu_##spelling(cpu, task);
        KERNEL_PRIMITIVES(X)
        HOST_PRIMITIVES(X)
#undef X
    default: return cpu_elementwise(cpu, task);
    }
}

static bool run(Device *device, const Task *task) {
    Cpu *cpu = (Cpu *)device;
    return UNLIKELY(cpu->host->rehearsing) || cpu_finish(cpu, run_kernel(cpu, task));
}

static void free_scratch(Cpu *cpu, struct Scratch *scratch) {
    if (scratch->bytes)
        memory_free_to_system(cpu->host->allocator, scratch->bytes, scratch->size);
    *scratch = (struct Scratch){0};
    cpu->host->scratch_epoch++;
}

char *cpu_grow_scratch(Cpu *cpu, struct Scratch *scratch, size_t size) {
    free_scratch(cpu, scratch);
    size += size / 8 + 4096;
    scratch->bytes = memory_allocate_aligned(cpu->host->allocator, size);
    if (scratch->bytes)
        scratch->size = size;
    else
        error_out_of_memory(cpu->host->error);
    return scratch->bytes;
}

static void close_cpu(Device *device) {
    Cpu *cpu = (Cpu *)device;
    workers_free(cpu->workers, cpu->host->allocator);
    for (int thread = 0; cpu->lapack && thread < MAX_THREADS; thread++)
        cpu->lapack->release(&cpu->lapack_threads[thread]);
    free_scratch(cpu, &cpu->scratch);
    free_scratch(cpu, &cpu->widened);
    free_scratch(cpu, &cpu->paired);
    memory_free(cpu->host->allocator, cpu, sizeof *cpu);
}

bool cpu_find_vectors(const char *name, VectorSet *vectors) {
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
    if (has_avx512 && (!name || strcmp(name, "avx512") == 0)) {
        *vectors = (VectorSet){.float32 = &vector_avx512_32, .float64 = &vector_avx512_64};
        vectors->quantized = __builtin_cpu_supports("avx512vnni") ? &quantized_vnni : &quantized_avx2;
        vectors->pixels = &pixels_avx512_32;
        vectors->pixels64 = &pixels_avx2_64;
        if (__builtin_cpu_supports("avx512bf16")) {
            vectors->use_bfloat16_pairs = vector_use_bfloat16_pairs;
            vectors->multiply_pixel_pairs = pixels_multiply_pairs;
        }
        return true;
    }
    if (has_avx2 && (!name || strcmp(name, "avx2") == 0)) {
        *vectors = (VectorSet){.float32 = &vector_avx2_32, .float64 = &vector_avx2_64, .quantized = &quantized_avx2};
        vectors->pixels = &pixels_avx2_32;
        vectors->pixels64 = &pixels_avx2_64;
        return true;
    }
#endif
    *vectors =
        (VectorSet){.float32 = &vector_baseline_32, .float64 = &vector_baseline_64, .quantized = &quantized_baseline};
    vectors->pixels = &pixels_baseline_32;
    vectors->pixels64 = &pixels_baseline_64;
    return !name || strcmp(name, "baseline") == 0;
}

Device *cpu_open(DeviceHost *host) {
    VectorSet vectors;
    const char *forced = getenv("TENSORC_VECTORS");
    if (!cpu_find_vectors(forced && *forced ? forced : NULL, &vectors)) {
        error_set(host->error, ERROR_VALUE,
                  "TENSORC_VECTORS is '%s', but must be one of avx512, avx2 and baseline that this processor has",
                  forced);
        return NULL;
    }
    Cpu *cpu = memory_allocate(host->allocator, sizeof *cpu);
    if (!cpu) {
        error_out_of_memory(host->error);
        return NULL;
    }
    *cpu = (Cpu){
        .device = {.name = "CPU",
                   .takes_epilogues = true,
                   .close = close_cpu,
                   .fuses_columns = cpu_fuses_columns,
                   .prefers_channels_last = cpu_prefers_channels_last,
                   .run = run,
                   .compile = program_compile,
                   .run_group = program_run,
                   .discard = program_discard},
        .host = host,
        .vectors = vectors,
    };
    return &cpu->device;
}
