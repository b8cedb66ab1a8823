/* cuFFT: batches of dense transforms along one axis, by the definition. A plan must be given its stream and its work
 * area, and must outlive its work. A transform to real numbers destroys its input, whose ends must be real. */
#include "tests/emulator/library/emulator.h"

#pragma GCC visibility push(default)
#include <cufft.h>
#pragma GCC visibility pop

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLANS = 4096, WORK_SIZE = 100 << 10, POISON = 0xff };

typedef struct Plan {
    Object object;
    bool allocates;
    cufftType type;
    int64_t length, lines;
    cudaStream_t stream;
    void *work;
} Plan;

typedef struct Transform {
    Work work;
    const Plan *plan;
    void *input, *output, *work_area;
    int direction;
} Transform;

static Plan *plans[MOST_PLANS];
static int plan_count;

#define WITH_PLAN(handle)                                                                                              \
    LOCKED;                                                                                                            \
    Plan *plan = (handle) > 0 && (handle) <= plan_count ? plans[(handle)-1] : NULL;                                    \
    if (check_context(__func__) != CUDA_SUCCESS || object_check(plan, FFT_PLAN, __func__) != CUDA_SUCCESS ||           \
        forbid_capture(__func__) != CUDA_SUCCESS)                                                                      \
    return CUFFT_INVALID_PLAN

#define INVALID(...) refuse(CUFFT_INVALID_VALUE, "cuFFT: " __VA_ARGS__)

cufftResult cufftCreate(cufftHandle *handle) {
    LOCKED;
    if (check_context(__func__) != CUDA_SUCCESS || plan_count == MOST_PLANS)
        return CUFFT_SETUP_FAILED;
    plans[plan_count] = object_new(FFT_PLAN, sizeof(Plan));
    plans[plan_count]->allocates = true;
    *handle = ++plan_count;
    return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
    WITH_PLAN(handle);
    object_end(plan);
    return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
    WITH_PLAN(handle);
    plan->allocates = allocates;
    return plan->length ? INVALID("the plan has been made already") : CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long *sizes, long long *input_layout,
                                long long input_stride __attribute__((unused)),
                                long long input_distance __attribute__((unused)), long long *output_layout,
                                long long output_stride __attribute__((unused)),
                                long long output_distance __attribute__((unused)), cufftType type, long long batch,
                                size_t *work_size) {
    WITH_PLAN(handle);
    if (plan->length || plan->allocates || rank != 1 || input_layout || output_layout || sizes[0] < 1 || batch < 1)
        return INVALID("only one dense axis is emulated, once for a plan, and with the caller's work area");
    plan->type = type;
    plan->length = sizes[0];
    plan->lines = batch;
    *work_size = WORK_SIZE;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
    WITH_PLAN(handle);
    plan->stream = stream;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void *work) {
    WITH_PLAN(handle);
    plan->work = work;
    return CUFFT_SUCCESS;
}

static size_t part_size(const Plan *plan) {
    return plan->type == CUFFT_Z2Z || plan->type == CUFFT_D2Z || plan->type == CUFFT_Z2D ? sizeof(double)
                                                                                         : sizeof(float);
}

static bool is_from_real(const Plan *plan) {
    return plan->type == CUFFT_R2C || plan->type == CUFFT_D2Z;
}

static bool is_to_real(const Plan *plan) {
    return plan->type == CUFFT_C2R || plan->type == CUFFT_Z2D;
}

/* How many floats or doubles a line of the input or of the output has. */
static int64_t parts_of_line(const Plan *plan, bool of_output) {
    if (!is_from_real(plan) && !is_to_real(plan))
        return 2 * plan->length;
    return is_to_real(plan) == of_output ? plan->length : 2 * (plan->length / 2 + 1);
}

static double load(const Transform *transform, int64_t place) {
    return part_size(transform->plan) == sizeof(double) ? ((double *)transform->input)[place]
                                                        : ((float *)transform->input)[place];
}

static void store(const Transform *transform, int64_t place, double value) {
    if (part_size(transform->plan) == sizeof(double))
        ((double *)transform->output)[place] = value;
    else
        ((float *)transform->output)[place] = (float)value;
}

static double complex point_of(const Transform *transform, int64_t line, int64_t index) {
    const Plan *plan = transform->plan;
    const int64_t start = line * parts_of_line(plan, false);
    if (is_from_real(plan))
        return load(transform, start + index);
    if (is_to_real(plan) && 2 * index > plan->length)
        return conj(point_of(transform, line, plan->length - index));
    double real = load(transform, start + 2 * index), imaginary = load(transform, start + 2 * index + 1);
    if (is_to_real(plan) && 2 * index % plan->length == 0 && imaginary != 0)
        lose_context(CUDA_ERROR_LAUNCH_FAILED, "cuFFT: an end of half a spectrum is not real");
    return __builtin_complex(real, imaginary);
}

static void transform_line(const Transform *transform, int64_t line, const double complex *roots) {
    const Plan *plan = transform->plan;
    const int64_t parts = parts_of_line(plan, true), step = is_to_real(plan) ? 1 : 2;
    for (int64_t k = 0; k < parts / step; k++) {
        double complex sum = 0;
        for (int64_t j = 0; j < plan->length; j++)
            sum += point_of(transform, line, j) * roots[j * k % plan->length];
        for (int part = 0; part < step; part++)
            store(transform, line * parts + k * step + part, part ? cimag(sum) : creal(sum));
    }
}

static size_t bytes_of(const Plan *plan, bool of_output) {
    return plan->lines * parts_of_line(plan, of_output) * part_size(plan);
}

static void run_transform(const Work *work) {
    const Transform *transform = (const Transform *)work;
    const Plan *plan = transform->plan;
    if (plan->object.kind != FFT_PLAN || !is_device_memory(transform->work_area, WORK_SIZE) ||
        !is_device_memory(transform->input, bytes_of(plan, false)) ||
        !is_device_memory(transform->output, bytes_of(plan, true))) {
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "cuFFT: the plan is gone, or an array lies outside device memory");
        return;
    }
    memset(transform->work_area, POISON, WORK_SIZE);
    double complex *roots = allocate_or_exit(plan->length * sizeof *roots);
    for (int64_t j = 0; j < plan->length; j++)
        roots[j] = cexp(2 * M_PI * I * transform->direction * (double)j / (double)plan->length);
    for (int64_t line = 0; line < plan->lines; line++)
        transform_line(transform, line, roots);
    free(roots);
    if (is_to_real(plan))
        memset(transform->input, POISON, bytes_of(plan, false));
}

static cufftResult submit(cufftHandle handle, cufftType type, void *input, void *output, int direction) {
    WITH_PLAN(handle);
    if (!plan->length || plan->type != type || abs(direction) != 1)
        return INVALID("the plan was not made for this transform");
    if (input == output || ((uintptr_t)input | (uintptr_t)output) % (2 * part_size(plan)) != 0)
        return INVALID("the arrays must differ, and be aligned as complex numbers");
    const Transform transform = {{run_transform, sizeof transform}, plan, input, output, plan->work, direction};
    return stream_submit(plan->stream, &transform.work, __func__) == CUDA_SUCCESS ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *input, cufftComplex *output, int direction) {
    return submit(plan, CUFFT_C2C, input, output, direction);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex *input, cufftDoubleComplex *output, int direction) {
    return submit(plan, CUFFT_Z2Z, input, output, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal *input, cufftComplex *output) {
    return submit(plan, CUFFT_R2C, input, output, CUFFT_FORWARD);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal *input, cufftDoubleComplex *output) {
    return submit(plan, CUFFT_D2Z, input, output, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex *input, cufftReal *output) {
    return submit(plan, CUFFT_C2R, input, output, CUFFT_INVERSE);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex *input, cufftDoubleReal *output) {
    return submit(plan, CUFFT_Z2D, input, output, CUFFT_INVERSE);
}
