/* A plan holds state on the device, which a CUDA Graph would outlive. So a transform is issued at once, never replayed.
 */
#include "cuda/tasks/fft.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

enum { PLAN_COUNT = 32, ALLOCATION_FAILED = 2, FORWARD = -1, INVERSE = 1 };

typedef struct FftPlan {
    int64_t length, lines; /* A length of 0 is no plan. */
    int type, handle;
    size_t workspace;
} FftPlan;

typedef struct Fft {
    FftLibrary library;
    FftPlan plans[PLAN_COUNT];
    size_t made; /* A new plan takes the place of the oldest. */
} Fft;

static bool fft_check(Gpu *gpu, int status, const char *function) {
    return status == 0 ||
           error_set(gpu->host->error, status == ALLOCATION_FAILED ? ERROR_MEMORY : ERROR_RUNTIME,
                     "cuFFT: status %d in %s; TENSORC_CUDA_DISABLE=fft runs without it", status, function);
}

#define FFT(gpu, function, ...) fft_check(gpu, (gpu)->fft->library.function(__VA_ARGS__), #function)

bool gpu_takes_fft(Gpu *gpu, const FftAttributes *options) {
    FftLibrary library;
    if (gpu->features.fft && !gpu->fft && (gpu->features.fft = fft_load(&library, &gpu->compiler.nvrtc)) &&
        (gpu->fft = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *gpu->fft)))
        gpu->fft->library = library;
    return gpu->fft && options->length > 1 && options->length <= INT32_MAX;
}

static void drop_plan(Gpu *gpu, FftPlan *plan) {
    if (plan->length == 0)
        return;
    gpu->driver.cuStreamSynchronize(gpu->stream);
    gpu->fft->library.cufftDestroy(plan->handle);
    plan->length = 0;
}

void fft_close(Gpu *gpu) {
    for (int i = 0; gpu->fft && i < PLAN_COUNT; i++)
        drop_plan(gpu, &gpu->fft->plans[i]);
    memory_free(gpu->host->allocator, gpu->fft, sizeof *gpu->fft);
}

static bool make_plan(Gpu *gpu, FftPlan *plan) {
    long long length = plan->length;
    if (!FFT(gpu, cufftCreate, &plan->handle))
        return false;
    if (FFT(gpu, cufftSetAutoAllocation, plan->handle, false) &&
        FFT(gpu, cufftMakePlanMany64, plan->handle, 1, &length, NULL, 1, 0, NULL, 1, 0, plan->type, plan->lines,
            &plan->workspace) &&
        FFT(gpu, cufftSetStream, plan->handle, gpu->stream))
        return true;
    gpu->fft->library.cufftDestroy(plan->handle);
    return false;
}

static const FftPlan *find_plan(Gpu *gpu, const FftAttributes *options, bool is_double, int64_t lines) {
    /* The values of cufftType. */
    static const int types[][2] = {
        [FFT_COMPLEX] = {0x29, 0x69}, [FFT_FROM_REAL] = {0x2a, 0x6a}, [FFT_TO_REAL] = {0x2c, 0x6c}};
    FftPlan wanted = {.length = options->length, .lines = lines, .type = types[options->form][is_double]};
    for (const FftPlan *plan = gpu->fft->plans; plan < gpu->fft->plans + PLAN_COUNT; plan++)
        if (plan->length == wanted.length && plan->lines == lines && plan->type == wanted.type)
            return plan;
    FftPlan *plan = &gpu->fft->plans[gpu->fft->made++ % PLAN_COUNT];
    drop_plan(gpu, plan);
    if (!WITH_ROOM(gpu, make_plan(gpu, &wanted)))
        return NULL;
    *plan = wanted;
    return plan;
}

/* cuFFT's real transforms have one direction each. It needs the ends of half a spectrum to be real. */
static bool scale_spectrum(Gpu *gpu, const FftAttributes *options, const Operand *points, void *output) {
    static const Template template = {"spectrum", "scale_spectrum", "SpectrumArguments"};
    const bool to_real = options->form == FFT_TO_REAL;
    const bool conjugates = options->form != FFT_COMPLEX && to_real != (options->inverse != 0);
    if (!to_real && !conjugates && options->scale == 1)
        return true;
    const SpectrumArguments arguments = {
        .count = operand_count(points),
        .line = divider_for(points->sizes[points->rank - 1]),
        .real_points = {to_real ? 0 : -1, to_real && options->length % 2 == 0 ? options->length / 2 : -1},
        .real_factor = options->scale,
        .imaginary_factor = conjugates ? -options->scale : options->scale,
        .input = points->address,
        .output = output,
    };
    return launch_over(gpu, kernel_instance(gpu, &template, arguments.count, kernel_type(points->dtype), NULL, NULL),
                       arguments.count, &arguments, sizeof arguments);
}

/* cuFFT overwrites half a spectrum, and needs even a real input to be aligned as a complex number. */
static void *prepare_input(Gpu *gpu, const FftAttributes *options, const Operand *input) {
    if (options->form != FFT_TO_REAL && (uintptr_t)input->address % (2 * dtype_size(dtype_real(input->dtype))) == 0)
        return input->address;
    Operand copy = *input;
    copy.address = gpu_scratch(gpu, SCRATCH_STAGED, operand_count(input) * dtype_size(input->dtype));
    if (!copy.address)
        return NULL;
    bool copied = options->form == FFT_TO_REAL ? scale_spectrum(gpu, options, input, copy.address)
                                               : copy_operand(gpu, &copy, input);
    return copied ? copy.address : NULL;
}

static bool transform(Gpu *gpu, int plan, const FftAttributes *options, bool is_double, void *input, void *output) {
    const int direction = options->inverse ? INVERSE : FORWARD;
    gpu_count(gpu, "cuda_fft_calls");
    switch (options->form) {
    case FFT_FROM_REAL:
        return is_double ? FFT(gpu, cufftExecD2Z, plan, input, output) : FFT(gpu, cufftExecR2C, plan, input, output);
    case FFT_TO_REAL:
        return is_double ? FFT(gpu, cufftExecZ2D, plan, input, output) : FFT(gpu, cufftExecC2R, plan, input, output);
    default:
        return is_double ? FFT(gpu, cufftExecZ2Z, plan, input, output, direction)
                         : FFT(gpu, cufftExecC2C, plan, input, output, direction);
    }
}

bool gpu_fft(Gpu *gpu, const Task *task) {
    const FftAttributes *options = task->attributes;
    const Operand *output = &task->output;
    const bool is_double = dtype_real(output->dtype) == DTYPE_FLOAT64;
    const FftPlan *plan =
        commands_release(gpu) ? find_plan(gpu, options, is_double, count_axes(output, 0, output->rank - 1)) : NULL;
    void *workspace = plan ? gpu_scratch(gpu, SCRATCH_WORKSPACE, plan->workspace) : NULL;
    void *input = workspace ? prepare_input(gpu, options, task->inputs) : NULL;
    return input && FFT(gpu, cufftSetWorkArea, plan->handle, workspace) &&
           transform(gpu, plan->handle, options, is_double, input, output->address) &&
           (options->form == FFT_TO_REAL || scale_spectrum(gpu, options, output, output->address));
}
