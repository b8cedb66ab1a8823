/* Pooling of channels-last images: see pixels.h. */
#include "ops/cpu/kernels/pixels.h"

#include <string.h>

enum { BLOCK = 32 };

typedef struct Job {
    Cpu *cpu;
    const Task *task;
    const PixelKernels *kernels;
    Sweep image, feature_map;
    int64_t channels;
    int64_t slice, slices; /* Windows overlap, so a thread of an adjoint takes some channels of a whole image. */
    char *scratch;
    int64_t thread_bytes;
} Job;

static void pool_positions(const Job *job, int64_t first, int64_t end, Span channels, int thread) {
    char **features = (char **)(job->scratch + thread * job->thread_bytes), **pixels = features + BLOCK;
    uintptr_t gradient_distance = (uintptr_t)job->task->output.address - (uintptr_t)job->image.pixels;
    for (; first < end && !cpu_must_stop(job->cpu); first += BLOCK) {
        Span block = {first, smaller(BLOCK, end - first)};
        sweep_list(&job->image, block, pixels);
        sweep_list(&job->feature_map, block, features);
        Windows windows = sweep_windows(&job->image, pixels, block.count, channels);
        job->kernels->pool(job->task->primitive, &windows, features, gradient_distance);
    }
}

static void pool_blocks(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    pool_positions(job, begin * BLOCK, smaller(end * BLOCK, job->image.positions), (Span){0, job->channels}, thread);
}

static void unpool_slices(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Operand *output = &job->task->output;
    int64_t size = dtype_size(output->dtype), plane = product_of(output->sizes + 2, output->rank - 2);
    int64_t positions = job->image.positions / output->sizes[0];
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / job->slices, first = item % job->slices * job->slice;
        Span channels = {first, smaller(job->slice, job->channels - first)};
        char *pixels = (char *)output->address + (image * plane * job->channels + first) * size;
        if (job->slices == 1)
            memset(pixels, 0, (size_t)(plane * job->image.pixel_bytes));
        else
            for (int64_t pixel = 0; pixel < plane; pixel++)
                memset(pixels + pixel * job->image.pixel_bytes, 0, (size_t)(channels.count * size));
        pool_positions(job, image * positions, (image + 1) * positions, channels, thread);
    }
}

/* It reads no strides: every array is dense and channels-last. */
static bool pool(Cpu *cpu, const Task *task) {
    Primitive primitive = task->primitive;
    bool is_adjoint = primitive == PRIMITIVE_WINDOW_PLACE || primitive == PRIMITIVE_WINDOW_SPREAD;
    const Operand *image = primitive == PRIMITIVE_WINDOW_SPREAD ? &task->output : &task->inputs[0];
    const Operand *feature_map = is_adjoint ? &task->inputs[task->input_count - 1] : &task->output;
    Job job;
    job.cpu = cpu;
    job.task = task;
    job.kernels = pixel_kernels(cpu, image->dtype);
    job.channels = image->sizes[1];
    sweep_init(&job.image, image, window_geometry(task->attributes).slides);
    sweep_init_plain(&job.feature_map, feature_map);

    int64_t batch = image->sizes[0], positions = job.image.positions;
    int threads = cpu_start_work(cpu, positions, (double)(job.image.taps * job.channels));
    job.slice = round_up(divide_up(job.channels, divide_up(threads, batch)), MEMORY_VECTOR_ALIGNMENT / sizeof(float));
    job.slices = divide_up(job.channels, job.slice);
    job.thread_bytes = align_up(BLOCK * (job.image.taps + 1) * (int64_t)sizeof(char *));
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(threads * job.thread_bytes))))
        return false;
    int64_t items = is_adjoint ? batch * job.slices : divide_up(positions, BLOCK);
    parallel_for(cpu, (int)smaller(threads, items), items, is_adjoint ? unpool_slices : pool_blocks, &job);
    return true;
}

bool cpu_pool_pixels(Cpu *cpu, const Task *task) {
    if (!dtype_is_half(task->output.dtype))
        return pool(cpu, task);
    /* Said to be row-major, the arrays are widened in the order in which they lie. */
    int count = task->primitive == PRIMITIVE_WINDOW_PLACE ? 2 : 1;
    Operand operands[3];
    int64_t strides[3][MAX_RANK];
    for (int k = 0; k <= count; k++) {
        operands[k] = k < count ? task->inputs[k] : task->output;
        for (int axis = 0; axis < operands[k].rank; axis++)
            strides[k][axis] = product_of(operands[k].sizes + axis + 1, operands[k].rank - axis - 1);
        operands[k].strides = strides[k];
    }
    return cpu_run_widened(
        cpu, &(Task){task->primitive, count, operands, operands[count], .attributes = task->attributes}, pool);
}
