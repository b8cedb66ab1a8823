/* The FFT primitive. Each line is brought to complex doubles for dft.h, and threads share the lines.
 *
 * The other direction is the forward transform between two conjugations. A real line of even length is taken as half
 * as many complex points, whose transform is untangled afterwards. */
#include "ops/cpu/cpu.h"
#include "ops/cpu/kernels/dft.h"

#include <math.h>

typedef struct Job {
    Cpu *cpu;
    const Task *task;
    FftAttributes options;
    Dft dft;
    bool is_halved, is_single;
    Point *turns; /* If it is halved: the first roots of the whole length. */
    Point *lines;
    int64_t room; /* Points of `lines` for each thread. */
} Job;

/* Places count floats or doubles. */
static inline double load_real(const Job *job, int64_t place) {
    const void *input = job->task->inputs[0].address;
    return job->is_single ? ((const float *)input)[place] : ((const double *)input)[place];
}

static inline void store_real(const Job *job, int64_t place, double value) {
    if (job->is_single)
        ((float *)job->task->output.address)[place] = (float)value;
    else
        ((double *)job->task->output.address)[place] = value;
}

/* Each part is multiplied by that of `factors`. */
static void load_points(Job job, int64_t place, int64_t count, Point factors, Point *points) {
    for (int64_t i = 0; i < count; i++)
        points[i] = (Point){load_real(&job, place + 2 * i), load_real(&job, place + 2 * i + 1)} * factors;
}

/* Adding 0 turns the -0 that a conjugation leaves into 0. */
static void store_points(Job job, int64_t place, int64_t count, Point factors, const Point *points) {
    for (int64_t i = 0; i < count; i++) {
        Point point = points[i] * factors + 0.0;
        store_real(&job, place + 2 * i, point[0]);
        store_real(&job, place + 2 * i + 1, point[1]);
    }
}

/* Between the transform Z of z[j] = x[2j] + i x[2j + 1] and the first half of the transform X of x, where Z'[k] is the
 * conjugate of Z[half - k]:  2 X[k] = (Z[k] + Z'[k]) - i w^k (Z[k] - Z'[k]).  The same step undoes itself on the
 * conjugates. It takes half + 1 points. */
static void untangle(const Job *job, Point *points) {
    int64_t half = job->dft.length;
    for (int64_t k = 0; 2 * k <= half; k++) {
        Point mirrored = conjugate(points[half - k]), even = points[k] + mirrored;
        Point odd = point_times(times_minus_i(points[k] - mirrored), job->turns[k]);
        points[k] = even + odd;
        points[half - k] = conjugate(even - odd);
    }
}

static void transform_complex(const Job *job, int64_t line, Point *points, Pacer *pacer) {
    int64_t length = job->options.length;
    Point signs = {1, job->options.inverse ? -1 : 1};
    load_points(*job, 2 * line * length, length, signs, points);
    store_points(*job, 2 * line * length, length, signs * job->options.scale, dft_run(&job->dft, points, pacer));
}

static void transform_from_real(const Job *job, int64_t line, Point *points, Pacer *pacer) {
    int64_t length = job->options.length, kept = length / 2 + 1;
    Point factors = (Point){1, job->options.inverse ? -1 : 1} * job->options.scale;
    if (job->is_halved) {
        load_points(*job, line * length, length / 2, (Point){1, 1}, points);
        points = dft_run(&job->dft, points, pacer);
        points[length / 2] = points[0];
        untangle(job, points);
        factors /= 2;
    } else {
        for (int64_t i = 0; i < length; i++)
            points[i] = (Point){load_real(job, line * length + i), 0};
        points = dft_run_real(&job->dft, points, pacer);
        points[0][1] = 0;
    }
    store_points(*job, 2 * line * kept, kept, factors, points);
}

static void transform_to_real(const Job *job, int64_t line, Point *points, Pacer *pacer) {
    int64_t length = job->options.length, kept = length / 2 + 1;
    load_points(*job, 2 * line * kept, kept, (Point){1, job->options.inverse ? -1 : 1}, points);
    points[0][1] = 0;
    if (job->is_halved) {
        points[length / 2][1] = 0;
        untangle(job, points);
        Point factors = (Point){1, -1} * job->options.scale;
        store_points(*job, line * length, length / 2, factors, dft_run(&job->dft, points, pacer));
        return;
    }
    /* As Hartley saw, the sum of the two parts is a real line, whose transform has the result in its own two parts. */
    for (int64_t i = 1; i < kept; i++) {
        Point point = points[i];
        points[i] = (Point){point[0] + point[1], 0};
        points[length - i] = (Point){point[0] - point[1], 0};
    }
    points = dft_run_real(&job->dft, points, pacer);
    store_real(job, line * length, points[0][0] * job->options.scale);
    for (int64_t i = 1; i < kept; i++) {
        store_real(job, line * length + i, (points[i][0] - points[i][1]) * job->options.scale);
        store_real(job, (line + 1) * length - i, (points[i][0] + points[i][1]) * job->options.scale);
    }
}

static void transform_lines(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    Point *points = job->lines + thread * job->room;
    Pacer pacer = pacer_of(job->cpu);
    for (int64_t line = begin; line < end && pacer_allows(&pacer, 0); line++)
        switch (job->options.form) {
        case FFT_COMPLEX: transform_complex(job, line, points, &pacer); break;
        case FFT_FROM_REAL: transform_from_real(job, line, points, &pacer); break;
        case FFT_TO_REAL: transform_to_real(job, line, points, &pacer); break;
        }
}

bool cpu_fft(Cpu *cpu, const Task *task) {
    Job job = {.cpu = cpu, .task = task, .options = *(const FftAttributes *)task->attributes};
    int64_t length = job.options.length;
    job.is_single = dtype_real(task->output.dtype) == DTYPE_FLOAT32;
    job.is_halved = job.options.form != FFT_COMPLEX && length % 2 == 0;
    int64_t tables = dft_plan(&job.dft, job.is_halved ? length / 2 : length);
    int64_t turns = job.is_halved ? length / 4 + 1 : 0;
    job.room = 2 * job.dft.padded + 1;

    int64_t count = operand_count(&task->output) / task->output.sizes[task->output.rank - 1];
    int threads = cpu_start_work(cpu, count, 2 * (double)job.dft.padded * log2((double)job.dft.padded + 1));
    Point *scratch = (Point *)cpu_scratch(cpu, (size_t)(tables + turns + threads * job.room) * sizeof(Point));
    if (!scratch)
        return false;
    job.turns = scratch + tables;
    job.lines = job.turns + turns;
    dft_fill_tables(&job.dft, scratch, job.lines, cpu);
    dft_fill_roots(job.turns, turns, length);
    parallel_for(cpu, threads, count, transform_lines, &job);
    return true;
}
