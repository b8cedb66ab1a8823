/* Pooling, one channel's plane at a time. */
#include "ops/cpu/kernels/key.h"
#include "ops/cpu/kernels/sliding.h"

#include <string.h>

typedef struct Job {
    const Task *task;
    Slide slides[MAX_WINDOW_RANK];
    int64_t image_size, map_size;
    int64_t steps[MAX_WINDOW_RANK]; /* In the image, between a window's elements. */
    Span *spans[MAX_WINDOW_RANK];   /* For each map position: its part of a window's first offset, and its count. */
} Job;

/* The part of a window that is inside the image. */
typedef struct Patch {
    int64_t start, counts[MAX_WINDOW_RANK];
} Patch;

#define FOR_EACH_OFFSET(job, patch, offset)                                                                            \
    for (int64_t z = 0; z < (patch).counts[0]; z++)                                                                    \
        for (int64_t y = 0; y < (patch).counts[1]; y++)                                                                \
            for (int64_t x = 0, offset = (patch).start + z * (job)->steps[0] + y * (job)->steps[1];                    \
                 x < (patch).counts[2]; x++, offset += (job)->steps[2])

#define INLINE static inline __attribute__((always_inline))

/* The offset of the first maximum, or -1. */
INLINE int64_t find_maximum(const Job *job, Patch patch, Dtype dtype) {
    int64_t place = patch.counts[0] && patch.counts[1] && patch.counts[2] ? patch.start : -1;
    uint64_t best = 0;
    FOR_EACH_OFFSET(job, patch, offset) {
        uint64_t key = key_at(dtype, job->task->inputs[0].address, offset);
        place = key > best ? offset : place;
        best = key > best ? key : best;
    }
    return place;
}

/* `dtype` is the output's. */
INLINE void visit(const Job *job, Primitive primitive, Dtype dtype, Patch patch, int64_t position) {
    const Task *task = job->task;
    const Operand *source = &task->inputs[task->input_count - 1];
    int64_t size = dtype_size(dtype);
    char *output = task->output.address;
    const char *input = source->address;
    if (primitive == PRIMITIVE_WINDOW_SUM) {
        double sum = 0;
        FOR_EACH_OFFSET(job, patch, offset) {
            sum += dtype == DTYPE_FLOAT32 ? ((const float *)input)[offset] : ((const double *)input)[offset];
        }
        if (dtype == DTYPE_FLOAT32)
            ((float *)output)[position] = (float)sum;
        else
            ((double *)output)[position] = sum;
    } else if (primitive == PRIMITIVE_WINDOW_SPREAD) {
        FOR_EACH_OFFSET(job, patch, offset) {
            if (dtype == DTYPE_FLOAT32)
                ((float *)output)[offset] += ((const float *)input)[position];
            else
                ((double *)output)[offset] += ((const double *)input)[position];
        }
    } else {
        Dtype compared = task->inputs[0].dtype;
        int64_t place =
            compared == DTYPE_FLOAT32 ? find_maximum(job, patch, DTYPE_FLOAT32) : find_maximum(job, patch, compared);
        if (primitive == PRIMITIVE_WINDOW_PICK && place >= 0)
            memcpy(output + position * size, input + place * size, (size_t)size);
        else if (primitive == PRIMITIVE_WINDOW_PICK)
            memset(output + position * size, 0, (size_t)size);
        else if (place >= 0 && dtype == DTYPE_FLOAT32)
            ((float *)output)[place] += ((const float *)input)[position];
        else if (place >= 0)
            cpu_compute_one(PRIMITIVE_ADD, dtype, output + place * size,
                            (const void *[]){output + place * size, input + position * size});
    }
}

INLINE void visit_plane(const Job *job, Primitive primitive, Dtype dtype, int64_t plane) {
    int64_t position = plane * job->map_size, bytes = job->image_size * dtype_size(dtype);
    if (primitive == PRIMITIVE_WINDOW_PLACE || primitive == PRIMITIVE_WINDOW_SPREAD)
        memset((char *)job->task->output.address + plane * bytes, 0, (size_t)bytes);
    for (const Span *z = job->spans[0]; z < job->spans[0] + job->slides[0].map; z++)
        for (const Span *y = job->spans[1]; y < job->spans[1] + job->slides[1].map; y++)
            for (const Span *x = job->spans[2]; x < job->spans[2] + job->slides[2].map; x++)
                visit(job, primitive, dtype,
                      (Patch){plane * job->image_size + z->first + y->first + x->first, {z->count, y->count, x->count}},
                      position++);
}

static void visit_planes(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    for (int64_t plane = begin; plane < end; plane++)
        if (job->task->output.dtype == DTYPE_FLOAT32)
            visit_plane(job, job->task->primitive, DTYPE_FLOAT32, plane);
        else
            visit_plane(job, job->task->primitive, job->task->output.dtype, plane);
}

static bool pool(Cpu *cpu, const Task *task) {
    if (dtype_is_half(task->output.dtype))
        return cpu_run_widened(cpu, task, pool);
    Job job = {.task = task, .image_size = 1, .map_size = 1};
    slides_of(task->attributes, job.slides);
    Span *spans =
        (Span *)cpu_scratch(cpu, (size_t)(job.slides[0].map + job.slides[1].map + job.slides[2].map) * sizeof(Span));
    if (!spans)
        return false;
    double work = 12;
    for (int axis = MAX_WINDOW_RANK; axis-- > 0;) {
        const Slide *slide = &job.slides[axis];
        job.spans[axis] = spans;
        job.steps[axis] = slide->dilation * job.image_size;
        for (int64_t position = 0; position < slide->map; position++) {
            int64_t start = position * slide->stride - slide->padding;
            Span span = span_inside(start, slide->dilation, slide->size, slide->image);
            *spans++ = (Span){span.count ? (start + span.first * slide->dilation) * job.image_size : 0, span.count};
        }
        job.image_size *= slide->image;
        job.map_size *= slide->map;
        work *= (double)slide->map * (double)slide->size;
    }
    int64_t planes = task->output.sizes[0] * task->output.sizes[1];
    parallel_for(cpu, cpu_threads_for(cpu, planes, work), planes, visit_planes, &job);
    return true;
}

bool cpu_window_pick(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_place(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_sum(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
bool cpu_window_spread(Cpu *cpu, const Task *task) __attribute__((alias("pool")));
