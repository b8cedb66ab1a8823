/* Pooling of row-major images, one channel's plane at a time. */
#include "ops/cpu/kernels/key.h"
#include "ops/cpu/kernels/pixels.h"

#include <string.h>

/* Longer sums are kept in double precision. */
enum { SHORT_SUM = 256 };

#define INLINE static inline __attribute__((always_inline))

typedef struct Job {
    const Task *task;
    const VectorKernels *kernels; /* NULL if they do not suit the dtype or the sizes. */
    Pooling pooling;
    int64_t feature_size, window_size;
    char *scratch; /* For each thread, a plane's places and maxima. */
} Job;

/* Returns from the function, if the kernel must stop. */
#define FOR_EACH_WINDOW(pooling)                                                                                       \
    Pacer pacer = pacer_of((pooling).cpu);                                                                             \
    for (const Span *z = (pooling).spans[0]; z < (pooling).spans[0] + (pooling).slides[0].feature_map; z++)            \
        for (const Span *y = (pooling).spans[1]; y < (pooling).spans[1] + (pooling).slides[1].feature_map; y++)        \
            for (const Span *x = (pooling).spans[2]; x < (pooling).spans[2] + (pooling).slides[2].feature_map; x++)    \
                if (!pacer_allows(&pacer, z->count * y->count * (x->count + 1)))                                       \
                    return;                                                                                            \
                else

/* Within FOR_EACH_WINDOW: the places in the plane that the window covers. */
#define FOR_EACH_PLACE(pooling, place)                                                                                 \
    for (int64_t i = 0; i < z->count; i++)                                                                             \
        for (int64_t j = 0; j < y->count; j++)                                                                         \
            for (int64_t k = 0,                                                                                        \
                         place = z->first + i * (pooling).steps[0] + y->first + j * (pooling).steps[1] + x->first;     \
                 k < x->count; k++, place += (pooling).steps[2])

#define DEFINE_SUMS(family, T)                                                                                         \
    static void sum_##family(Pooling pooling, const T *image, T *feature_map) {                                        \
        FOR_EACH_WINDOW(pooling) {                                                                                     \
            double sum = 0;                                                                                            \
            FOR_EACH_PLACE(pooling, place) sum += image[place];                                                        \
            *feature_map++ = (T)sum;                                                                                   \
        }                                                                                                              \
    }                                                                                                                  \
    static void spread_##family(Pooling pooling, const T *feature_map, T *image) {                                     \
        memset(image, 0, (size_t)pooling.image_size * sizeof(T));                                                      \
        FOR_EACH_WINDOW(pooling) {                                                                                     \
            T value = *feature_map++;                                                                                  \
            FOR_EACH_PLACE(pooling, place) image[place] += value;                                                      \
        }                                                                                                              \
    }

DEFINE_SUMS(float32, float)
DEFINE_SUMS(float64, double)

static void *plane_of(const Operand *operand, int64_t plane, int64_t size) {
    return (char *)operand->address + plane * size * dtype_size(operand->dtype);
}

static void sum_planes(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const Task *task = job->task;
    bool sums = task->primitive == PRIMITIVE_WINDOW_SUM, is_single = task->output.dtype == DTYPE_FLOAT32;
    for (int64_t plane = begin; plane < end && !cpu_must_stop(job->pooling.cpu); plane++) {
        const void *input = plane_of(&task->inputs[0], plane, sums ? job->pooling.image_size : job->feature_size);
        void *output = plane_of(&task->output, plane, sums ? job->feature_size : job->pooling.image_size);
        if (sums && job->kernels && job->window_size <= SHORT_SUM)
            job->kernels->sum_windows(&job->pooling, plane, output);
        else if (is_single)
            (sums ? sum_float32 : spread_float32)(job->pooling, input, output);
        else
            (sums ? sum_float64 : spread_float64)(job->pooling, input, output);
    }
}

static void find_places(Pooling pooling, Dtype dtype, const void *image, int64_t *places) {
    FOR_EACH_WINDOW(pooling) {
        int64_t best = -1;
        uint64_t best_key = 0;
        FOR_EACH_PLACE(pooling, place) {
            uint64_t key = key_at(dtype, image, place);
            best = best < 0 || key > best_key ? place : best;
            best_key = key > best_key ? key : best_key;
        }
        *places++ = best;
    }
}

/* `dtype` is the output's. The places are 32 bits wide if they came from the float32 kernel. */
INLINE void use_places(const Job *job, int64_t plane, const void *places, bool are_narrow, Dtype dtype) {
    const Task *task = job->task;
    bool picks = task->primitive == PRIMITIVE_WINDOW_PICK;
    int64_t size = dtype_size(dtype), count = job->feature_size;
    char *image = plane_of(picks ? &task->inputs[1] : &task->output, plane, job->pooling.image_size);
    char *item = plane_of(picks ? &task->output : &task->inputs[1], plane, count);
    memset(picks ? item : image, 0, (size_t)((picks ? count : job->pooling.image_size) * size));
    for (int64_t position = 0; position < count; position++, item += size) {
        int64_t place = are_narrow ? ((const int32_t *)places)[position] : ((const int64_t *)places)[position];
        if (place < 0)
            continue;
        char *element = image + place * size;
        if (picks)
            memcpy(item, element, (size_t)size);
        else if (dtype == DTYPE_FLOAT32)
            *(float *)element += *(const float *)item;
        else
            cpu_compute_one(PRIMITIVE_ADD, dtype, element, (const void *[]){element, item});
    }
}

static void pick_planes(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Operand *image = &job->task->inputs[0], *output = &job->task->output;
    int64_t *places = (int64_t *)job->scratch + thread * (2 * job->feature_size + 16);
    bool wants_maxima = job->kernels && job->task->primitive == PRIMITIVE_WINDOW_PICK &&
                        job->task->inputs[1].address == image->address && output->dtype == image->dtype;
    bool are_narrow = job->kernels && image->dtype == DTYPE_FLOAT32;
    for (int64_t plane = begin; plane < end && !cpu_must_stop(job->pooling.cpu); plane++) {
        if (job->kernels)
            job->kernels->find_maxima(
                &job->pooling, plane,
                wants_maxima ? plane_of(output, plane, job->feature_size) : places + job->feature_size, places);
        else
            find_places(job->pooling, image->dtype, plane_of(image, plane, job->pooling.image_size), places);
        if (wants_maxima || cpu_must_stop(job->pooling.cpu))
            continue;
        if (are_narrow && output->dtype == DTYPE_FLOAT32)
            use_places(job, plane, places, true, DTYPE_FLOAT32);
        else
            use_places(job, plane, places, are_narrow, output->dtype);
    }
}

static void find_spans(Pooling *pooling, Span *spans) {
    for (int64_t axis = MAX_WINDOW_RANK, scale = 1; axis-- > 0; scale *= pooling->slides[axis].image) {
        const Slide *slide = &pooling->slides[axis];
        pooling->spans[axis] = spans;
        pooling->steps[axis] = slide->dilation * scale;
        for (int64_t position = 0; position < slide->feature_map; position++) {
            int64_t start = position * slide->stride - slide->padding;
            Span span = span_inside(start, slide->dilation, slide->size, slide->image);
            *spans++ = (Span){span.count ? (start + span.first * slide->dilation) * scale : 0, span.count};
        }
    }
}

static bool pool(Cpu *cpu, const Task *task) {
    if (((const Window *)task->attributes)->channels_last)
        return cpu_pool_pixels(cpu, task);
    if (dtype_is_half(task->output.dtype))
        return cpu_run_widened(cpu, task, pool);
    WindowGeometry geometry = window_geometry(task->attributes);
    int64_t planes = task->output.sizes[0] * task->output.sizes[1], image_size = geometry.image_plane;
    Job job = {.task = task,
               .pooling = {cpu, task->inputs[0].address, image_size, .element_count = planes * image_size},
               .feature_size = geometry.feature_plane,
               .window_size = geometry.taps};
    const Slide *slides = geometry.slides, *last = &slides[MAX_WINDOW_RANK - 1];
    memcpy(job.pooling.slides, slides, sizeof geometry.slides);
    if (last->feature_map > 1 &&
        image_size + last->padding + (last->feature_map + 16) * last->stride + last->size * last->dilation < INT32_MAX)
        job.kernels = vector_kernels(&cpu->vectors, task->inputs[0].dtype);

    bool picks = task->primitive == PRIMITIVE_WINDOW_PICK || task->primitive == PRIMITIVE_WINDOW_PLACE;
    int threads = cpu_start_work(cpu, planes, 8.0 * (double)job.feature_size * (double)job.window_size);
    int64_t span_bytes =
        (slides[0].feature_map + slides[1].feature_map + slides[2].feature_map) * (int64_t)sizeof(Span);
    char *scratch = cpu_scratch(cpu, (size_t)(span_bytes + picks * threads * (2 * job.feature_size + 16) * 8));
    if (!scratch)
        return false;
    find_spans(&job.pooling, (Span *)scratch);
    job.scratch = scratch + span_bytes;
    parallel_for(cpu, threads, planes, picks ? pick_planes : sum_planes, &job);
    return true;
}

bool cpu_window_pick(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_place(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_sum(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_spread(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
