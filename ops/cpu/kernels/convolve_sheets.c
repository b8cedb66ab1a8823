/* Convolution and its two adjoints, as matmuls over sheets: see sheet.h. */
#include "ops/cpu/kernels/sheet.h"

#include <string.h>

/* The weight's gradient is summed in this many shares if it is small, whatever the number of threads. */
enum { SMALL_WEIGHT = 1 << 15, SMALL_WEIGHT_SHARES = 16 };

typedef struct Job {
    Cpu *cpu;
    const VectorKernels *kernels;
    const Operand *image, *feature_map, *weight, *bias;
    int64_t size; /* Of an element. */
    Sheet sheet;
    int64_t depth; /* A group's image channels times taps. */
    int64_t parts, shares;
    int threads;
    int64_t *offsets;
    char *shared, *scratch;
    int64_t margin_bytes, feature_bytes, thread_bytes;
} Job;

/* A thread's scratch is a margin of zeros, the feature map's lines, and the image's. */
static char *feature_lines(const Job *job, int thread) {
    return job->scratch + thread * job->thread_bytes + job->margin_bytes;
}

static char *image_lines(const Job *job, int thread) {
    return feature_lines(job, thread) + job->feature_bytes;
}

static char *weight_of_group(const Job *job, char *weight, int64_t group) {
    return weight + group * job->sheet.feature_channels * job->depth * job->size;
}

static void plan(Job *job, Cpu *cpu, const Task *task) {
    job->cpu = cpu;
    job->kernels = vector_kernels(&cpu->vectors, task->output.dtype);
    job->size = dtype_size(task->output.dtype);
    Sheet *sheet = &job->sheet;
    sheet_plan(sheet, task->attributes, task->primitive, job->image, job->feature_map, job->kernels->lanes);
    job->depth = sheet->image_channels * sheet->taps;
    job->parts = sheet->groups * sheet->bunches * sheet->bands;
    double work = (double)job->depth * (double)(sheet->feature_channels + 4) * (double)sheet->line_stride / 3;
    job->threads = cpu_start_work(cpu, job->parts * sheet->feature_channels, work / (double)sheet->feature_channels);
}

static bool allocate(Job *job, Cpu *cpu, int64_t offsets, int64_t shared_bytes) {
    const Sheet *sheet = &job->sheet;
    int64_t offset_bytes = align_up(offsets * (int64_t)sizeof(int64_t));
    job->margin_bytes = align_up(sheet->reach * job->size);
    job->feature_bytes = align_up(sheet->feature_channels * sheet->line_stride * job->size);
    job->thread_bytes = job->margin_bytes + job->feature_bytes +
                        align_up(sheet->image_channels * sheet->phases * sheet->line_stride * job->size);
    char *scratch =
        cpu_scratch(cpu, (size_t)(offset_bytes + align_up(shared_bytes) + job->thread_bytes * job->threads));
    if (!scratch)
        return false;
    job->offsets = (int64_t *)scratch;
    job->shared = scratch + offset_bytes;
    job->scratch = job->shared + align_up(shared_bytes);
    return true;
}

/* Where the run of each channel and tap starts in the image's lines. */
static void find_runs(const Job *job) {
    const Sheet *sheet = &job->sheet;
    for (int64_t tap = 0; tap < sheet->taps; tap++) {
        int64_t phase, offset = sheet_locate_tap(sheet, tap, &phase);
        for (int64_t channel = 0; channel < sheet->image_channels; channel++)
            job->offsets[channel * sheet->taps + tap] = (channel * sheet->phases + phase) * sheet->line_stride + offset;
    }
}

static void convolve_parts(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Sheet *sheet = &job->sheet;
    for (int64_t number = begin; number < end && !cpu_must_stop(job->cpu); number++) {
        Part part = sheet_part(sheet, number / job->shares);
        sheet_move_image(job->cpu, sheet, &part, job->image, image_lines(job, thread), false);
        part.group = part.group * job->shares + number % job->shares;
        Gemm gemm = {.rows = sheet->feature_channels,
                     .columns = part.run,
                     .depth = job->depth,
                     .a = weight_of_group(job, job->weight->address, part.group),
                     .a_row_stride = job->depth,
                     .a_depth_stride = 1,
                     .b = image_lines(job, thread),
                     .b_offsets = job->offsets,
                     .b_panel_stride = job->kernels->panel_width,
                     .c = feature_lines(job, thread),
                     .c_row_stride = sheet->line_stride,
                     .cpu = job->cpu};
        if (job->bias)
            gemm.addend = (Stream){(char *)job->bias->address + part.group * sheet->feature_channels * job->size, 1, 0};
        job->kernels->multiply(&gemm);
        sheet_move_features(job->cpu, sheet, &part, job->feature_map, feature_lines(job, thread), true);
    }
}

/* Where the parts are too few for the threads, each is done in shares. A share is like a group with fewer feature
 * channels. */
static bool convolve(Cpu *cpu, Job *job) {
    int64_t *channels = &job->sheet.feature_channels;
    for (job->shares = 1; job->parts % job->threads && job->parts < 4 * job->threads && *channels % 16 == 0;
         job->shares *= 2, job->parts *= 2)
        *channels /= 2;
    if (!allocate(job, cpu, job->depth, 0))
        return false;
    find_runs(job);
    parallel_for(cpu, (int)smaller(job->threads, job->parts), job->parts, convolve_parts, job);
    return true;
}

/* Each phase of the image is a GEMM of its own, over its own taps. `offsets` holds each phase's first row of b, and
 * then the rows' offsets; `shared` has the weight to match, as (group, image channel, row). */
static void arrange_by_phase(const Job *job) {
    const Sheet *sheet = &job->sheet;
    int64_t *starts = job->offsets, *offsets = starts + sheet->phases + 2, phase;
    int64_t rows = sheet->taps * sheet->feature_channels;
    memset(starts, 0, (size_t)(sheet->phases + 2) * sizeof *starts);
    for (int64_t tap = 0; tap < sheet->taps; tap++) {
        sheet_locate_tap(sheet, tap, &phase);
        starts[phase + 2] += sheet->feature_channels;
    }
    for (phase = 2; phase < sheet->phases + 2; phase++)
        starts[phase] += starts[phase - 1];
    for (int64_t tap = 0; tap < sheet->taps; tap++) {
        int64_t offset = sheet_locate_tap(sheet, tap, &phase), row = starts[phase + 1];
        starts[phase + 1] += sheet->feature_channels;
        for (int64_t channel = 0; channel < sheet->feature_channels; channel++)
            offsets[row + channel] = channel * sheet->line_stride - offset;
        for (int64_t group = 0; group < sheet->groups; group++)
            block_convert(
                &job->cpu->vectors, job->weight->dtype,
                dense_stream(weight_of_group(job, job->shared, group) + row * job->size, rows), job->weight->dtype,
                (Stream){weight_of_group(job, job->weight->address, group) + tap * job->size, sheet->taps, job->depth},
                sheet->image_channels, sheet->feature_channels);
    }
}

static void transpose_part(const Job *job, const Part *part, int thread) {
    const Sheet *sheet = &job->sheet;
    const int64_t *starts = job->offsets, *offsets = starts + sheet->phases + 2;
    sheet_move_features(job->cpu, sheet, part, job->feature_map, feature_lines(job, thread), false);
    for (int64_t phase = 0; phase < sheet->phases && !cpu_must_stop(job->cpu); phase++)
        job->kernels->multiply(&(Gemm){.rows = sheet->image_channels,
                                       .columns = part->images * sheet->plane,
                                       .depth = starts[phase + 1] - starts[phase],
                                       .a = weight_of_group(job, job->shared, part->group) + starts[phase] * job->size,
                                       .a_row_stride = sheet->taps * sheet->feature_channels,
                                       .a_depth_stride = 1,
                                       .b = feature_lines(job, thread),
                                       .b_offsets = offsets + starts[phase],
                                       .b_panel_stride = job->kernels->panel_width,
                                       .c = image_lines(job, thread) + phase * sheet->line_stride * job->size,
                                       .c_row_stride = sheet->phases * sheet->line_stride,
                                       .cpu = job->cpu});
    sheet_move_image(job->cpu, sheet, part, job->image, image_lines(job, thread), true);
}

/* An image's bands overlap, so one thread does them all. */
static void transpose_bunches(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Sheet *sheet = &job->sheet;
    int64_t bytes = sheet->image_channels * product_of(job->image->sizes + 2, job->image->rank - 2) * job->size;
    memset(feature_lines(job, thread) - job->margin_bytes, 0, (size_t)job->margin_bytes);
    for (int64_t number = begin * sheet->bands; number < end * sheet->bands && !cpu_must_stop(job->cpu); number++) {
        Part part = sheet_part(sheet, number);
        for (int64_t i = part.first_image; part.first_position == 0 && i < part.first_image + part.images; i++)
            memset((char *)job->image->address + (i * sheet->groups + part.group) * bytes, 0, (size_t)bytes);
        transpose_part(job, &part, thread);
    }
}

static bool convolve_transposed(Cpu *cpu, Job *job) {
    const Sheet *sheet = &job->sheet;
    if (!allocate(job, cpu, sheet->phases + 2 + sheet->taps * sheet->feature_channels,
                  operand_count(job->weight) * job->size))
        return false;
    arrange_by_phase(job);
    int64_t bunches = sheet->groups * sheet->bunches;
    parallel_for(cpu, (int)smaller(job->threads, bunches), bunches, transpose_bunches, job);
    return true;
}

/* Each share of a group's parts has its own sum, in `shared` if there are several. */
static void sum_shares(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Sheet *sheet = &job->sheet;
    int64_t parts = sheet->bunches * sheet->bands;
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / job->shares, share = item % job->shares, first = parts * share / job->shares;
        char *sum =
            weight_of_group(job, job->shares > 1 ? job->shared : job->weight->address, share * sheet->groups + group);
        int64_t last = parts * (share + 1) / job->shares;
        for (int64_t number = first; number < last && !cpu_must_stop(job->cpu); number++) {
            Part part = sheet_part(sheet, group * parts + number);
            sheet_move_image(job->cpu, sheet, &part, job->image, image_lines(job, thread), false);
            sheet_move_features(job->cpu, sheet, &part, job->feature_map, feature_lines(job, thread), false);
            job->kernels->multiply_by_dots(&(Gemm){.rows = sheet->feature_channels,
                                                   .columns = job->depth,
                                                   .depth = part.run,
                                                   .a = feature_lines(job, thread),
                                                   .a_row_stride = sheet->line_stride,
                                                   .b = image_lines(job, thread),
                                                   .b_offsets = job->offsets,
                                                   .c = sum,
                                                   .c_row_stride = job->depth,
                                                   .addend = dense_stream(number > first ? sum : NULL, job->depth),
                                                   .cpu = job->cpu});
        }
    }
}

static bool convolve_weight(Cpu *cpu, Job *job) {
    int64_t count = operand_count(job->weight), groups = job->sheet.groups;
    job->shares =
        smaller(job->parts / groups, divide_up(count <= SMALL_WEIGHT ? SMALL_WEIGHT_SHARES : job->threads, groups));
    if (!allocate(job, cpu, job->depth, job->shares > 1 ? job->shares * count * job->size : 0))
        return false;
    find_runs(job);
    parallel_for(cpu, (int)smaller(job->threads, groups * job->shares), groups * job->shares, sum_shares, job);
    if (job->shares > 1) {
        Call call = {.vectors = &cpu->vectors,
                     .primitive = PRIMITIVE_ADD,
                     .from = job->weight->dtype,
                     .to = job->weight->dtype,
                     .streams = {dense_stream(job->weight->address, 1), {job->shared, 1, count}}};
        call_prepare_reduction(&call);
        call.loop(&call, count, job->shares);
    }
    return true;
}

bool cpu_convolve_sheets(Cpu *cpu, const Task *task) {
    Convolution parts = convolution_of(task);
    Job job = {.image = parts.image, .feature_map = parts.feature_map, .weight = parts.weight, .bias = parts.bias};
    plan(&job, cpu, task);
    switch (task->primitive) {
    case PRIMITIVE_CONVOLVE: return convolve(cpu, &job);
    case PRIMITIVE_CONVOLVE_TRANSPOSED: return convolve_transposed(cpu, &job);
    default: return convolve_weight(cpu, &job);
    }
}
