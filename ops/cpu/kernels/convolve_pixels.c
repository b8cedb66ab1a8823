/* Channels-last convolution, and its adjoint for the image: see pixels.h and filters.h.
 *
 * The positions are cut into *blocks*, each the left side of a GEMM with the panels of the filters. The GEMM reads its
 * pixels where they lie, unless a thread must *stage* them first: to widen 16-bit floats, or for Winograd's method. */
#include "ops/cpu/kernels/filters.h"
#include "ops/cpu/kernels/winograd.h"
#include "ops/cpu/space.h"

#include <math.h>
#include <string.h>

enum {
    /* Filters that take no more than this stay in the L2 cache, and a block meets all their panels at once. */
    NEAR_FILTER_BYTES = 256 << 10,
    NEAR_BLOCK_BYTES = 64 << 10,
    FEWEST_NEAR_ROWS = 12,
    MOST_NEAR_ROWS = 96,
    /* Larger ones pass by once for each block, a slice of a panel at a time, and the block stays. */
    FAR_BLOCK_BYTES = 512 << 10,
    FEWEST_FAR_ROWS = 96,
    MOST_FAR_ROWS = 240,
    SLICE_DEPTH = 512,

    DEPTHWISE_ROWS = 72,
    DEPTHWISE_PATCHES = 14,

    /* Winograd's larger filters pay from so many tiles on. */
    FEWEST_TILES_OF_2 = 16,
    FEWEST_TILES_OF_4 = 48,
    NEAR_TILES = 24,
    FAR_TILES = 48,
    FAR_TRANSFORM_BYTES = 2 << 20,
};

/* A thread's scratch memory, as offsets into it. */
typedef struct Stage {
    int64_t sources, results, rows; /* Tables. */
    int64_t staged, sums;           /* Patches use the first for the results that fall outside. */
    int64_t bytes;
} Stage;

typedef struct Job {
    Cpu *cpu;
    const Task *task;
    const PixelKernels *kernels;
    Filters filters;
    Finish finish;
    int64_t size; /* Of a float as it is computed. */
    int threads;
    bool merges_rows, has_patches;
    char *scratch;
    Stage stage;

    /* The phase that is being done. */
    Sweep sources, results;
    int64_t first_tap;
    int64_t depth, row_stride;    /* Of a staged row. */
    int64_t block, blocks, parts; /* A block's filters are done in so many parts: one, or one for each panel. */
    bool is_near;
    int64_t staged[MAX_THREADS]; /* Which block of which group each thread has. */
    bool is_spoilt;              /* Winograd's method has met a number that is not finite. */
} Job;

/* One thread's work on one block. */
typedef struct Work {
    Span positions;
    int64_t group;
    char **sources, **results, **rows;
    char *staged, *sums;
} Work;

/* ---- Blocks ---- */

static int64_t points_of(const Job *job) {
    return (int64_t)(job->filters.side + 2) * (job->filters.side + 2);
}

static int64_t tile_sums_stride(const Job *job) {
    return spread_stride(points_of(job) * job->kernels->panel_width, job->size);
}

/* Whether the GEMM cannot read the pixels where they lie. */
static bool is_staged(const Job *job) {
    return job->filters.side || (dtype_is_half(job->sources.dtype) && !job->filters.is_depthwise);
}

static Span group_channels(const Job *job, int64_t group) {
    int64_t count = job->sources.channels / (job->filters.is_depthwise ? 1 : job->filters.groups);
    return (Span){group * count, count};
}

static Region next_block(const Job *job, const Work *work) {
    Span next = {work->positions.first + job->block, job->block};
    return sweep_region(&job->sources, next, group_channels(job, work->group));
}

static void stage_block(const Job *job, const Work *work) {
    sweep_list(&job->sources, work->positions, work->sources);
    sweep_list(&job->results, work->positions, work->results);
    for (int64_t i = 0; job->has_patches && i < work->positions.count * job->results.taps; i++)
        work->results[i] = work->results[i] ? work->results[i] : work->staged;
    if (!is_staged(job))
        return;
    for (int64_t row = 0; row < work->positions.count; row++)
        work->rows[row] = work->staged + row * job->row_stride * job->size;
    Span channels = group_channels(job, work->group);
    Windows windows = sweep_windows(&job->sources, work->sources, work->positions.count, channels);
    Tiles tiles = {job->filters.side, work->staged, job->row_stride, round_up(channels.count, job->kernels->lanes)};
    if (job->filters.side)
        job->kernels->transform_images(&windows, &tiles);
    else
        job->kernels->unfold(&windows, (Span){0, job->depth}, work->staged, job->row_stride);
}

static PixelGemm gemm_of(const Job *job, const Work *work, Span filters) {
    const Filters *all = &job->filters;
    return (PixelGemm){.rows = work->positions.count,
                       .columns = filters.count,
                       .taps = 1,
                       .a = work->rows,
                       .table_stride = 1,
                       .a_stride = 1,
                       .b = all->packed + filters_panel_offset(all, work->group, filters.first) * job->size,
                       .b_panel_stride = filters_depth(all) * job->kernels->panel_width,
                       .b_is_far = !job->is_near,
                       .sums = work->sums,
                       .sums_stride = job->kernels->panel_width,
                       .results = work->results,
                       .first_channel = work->group * all->count + filters.first};
}

static void multiply_block(const Job *job, const Work *work, Span filters) {
    void (*multiply)(const PixelGemm *) =
        job->filters.in_pairs ? job->cpu->vectors.multiply_pixel_pairs : job->kernels->multiply;
    PixelGemm gemm = gemm_of(job, work, filters);
    gemm.b_first = job->first_tap * filters_tap_depth(&job->filters);
    Span row = {0, job->depth};
    int64_t taps = 1;
    if (!is_staged(job)) {
        row = group_channels(job, work->group);
        gemm.a = work->sources;
        gemm.table_stride = taps = job->sources.taps;
    }
    if (job->is_near) {
        gemm.ahead[0] = next_block(job, work);
        gemm.taps = taps;
        gemm.a_offset = row.first;
        gemm.depth = row.count;
        gemm.finish = &job->finish;
        multiply(&gemm);
        return;
    }

    /* A slice is some whole taps, or part of one. */
    int64_t slice_taps = larger(1, SLICE_DEPTH / row.count);
    int64_t slice_depth = divide_up(row.count, divide_up(row.count, SLICE_DEPTH));
    for (int64_t tap = 0; tap < taps; tap += gemm.taps, gemm.a += gemm.taps) {
        gemm.taps = smaller(slice_taps, taps - tap);
        for (int64_t done = 0; done < row.count; done += gemm.depth) {
            gemm.a_offset = row.first + done;
            gemm.depth = smaller(slice_depth, row.count - done);
            gemm.finish = tap + gemm.taps == taps && done + gemm.depth == row.count ? &job->finish : NULL;
            multiply(&gemm);
            gemm.b_first += gemm.taps * gemm.depth;
            gemm.adds_sums = true;
        }
    }
}

static void multiply_tiles(Job *job, const Work *work, Span filters) {
    const PixelKernels *kernels = job->kernels;
    Tiles sums = {job->filters.side, work->sums, tile_sums_stride(job), kernels->panel_width};
    PixelGemm gemm = gemm_of(job, work, filters);
    gemm.depth = job->filters.channels;
    gemm.sums_stride = sums.tile_stride;
    for (int64_t point = 0; point < points_of(job); point++) {
        gemm.a_offset = point * round_up(gemm.depth, kernels->lanes);
        gemm.b_first = point * gemm.depth;
        gemm.sums = work->sums + point * sums.point_stride * job->size;
        kernels->multiply(&gemm);
    }
    Span channels = {gemm.first_channel, filters.count};
    Windows results = sweep_windows(&job->results, work->results, work->positions.count, channels);
    if (!kernels->transform_sums(&results, &sums, &job->finish))
        __atomic_store_n(&job->is_spoilt, true, __ATOMIC_RELAXED);
}

static void convolve_channels(const Job *job, const Work *work) {
    int64_t channels = job->filters.groups, tap_bytes = round_up(channels, job->kernels->lanes) * job->size;
    Windows windows = sweep_windows(&job->sources, work->sources, work->positions.count, (Span){0, channels});
    windows.ahead[0] = next_block(job, work);
    const Window *window = job->task->attributes;
    if (job->has_patches)
        job->kernels->convolve_patches(&windows, (int)window->size[0], (int)window->stride[0], job->filters.packed,
                                       &job->finish, work->results);
    else
        job->kernels->convolve_channels(&windows, job->filters.packed + job->first_tap * tap_bytes, &job->finish,
                                        work->results);
}

/* Items go by block, then group, then part. */
static void run_items(void *context, int64_t begin, int64_t end, int thread) {
    Job *job = context;
    const Filters *all = &job->filters;
    char *scratch = job->scratch + thread * job->stage.bytes;
    Work work = {.sources = (char **)(scratch + job->stage.sources),
                 .results = (char **)(scratch + job->stage.results),
                 .rows = (char **)(scratch + job->stage.rows),
                 .staged = scratch + job->stage.staged,
                 .sums = scratch + job->stage.sums};
    int64_t groups = all->is_depthwise ? 1 : all->groups;
    for (int64_t item = begin; item < end && !cpu_must_stop(job->cpu); item++) {
        int64_t number = item / job->parts, first = number / groups * job->block;
        work.positions = (Span){first, smaller(job->block, job->sources.positions - first)};
        work.group = number % groups;
        if (job->staged[thread] != number)
            stage_block(job, &work);
        job->staged[thread] = number;

        Span filters = {item % job->parts * job->kernels->panel_width, all->count};
        if (!job->is_near)
            filters.count = smaller(job->kernels->panel_width, all->count - filters.first);
        if (all->is_depthwise)
            convolve_channels(job, &work);
        else if (all->side)
            multiply_tiles(job, &work, filters);
        else
            multiply_block(job, &work, filters);
    }
}

/* ---- Phases ---- */

static int64_t within(int64_t value, int64_t least, int64_t most) {
    return larger(least, smaller(value, most));
}

static int64_t wanted_rows(const Job *job, int64_t filter_bytes) {
    if (job->filters.is_depthwise)
        return job->has_patches ? DEPTHWISE_PATCHES : DEPTHWISE_ROWS;
    if (job->filters.side)
        return filter_bytes > FAR_TRANSFORM_BYTES ? FAR_TILES : NEAR_TILES;
    int64_t row_bytes = larger(1, job->depth) * job->size;
    if (job->is_near)
        return within(NEAR_BLOCK_BYTES / row_bytes, FEWEST_NEAR_ROWS, MOST_NEAR_ROWS);
    return within(FAR_BLOCK_BYTES / row_bytes, FEWEST_FAR_ROWS, MOST_FAR_ROWS);
}

/* Gives the number of items. */
static int64_t choose_blocks(Job *job) {
    const Filters *all = &job->filters;
    int64_t positions = job->sources.positions, groups = all->is_depthwise ? 1 : all->groups;
    int64_t tap_depth = all->side ? round_up(all->channels, job->kernels->lanes) : job->sources.channels / all->groups;
    job->depth = job->sources.taps * tap_depth;
    job->row_stride = spread_stride(job->depth, job->size);
    int64_t filter_bytes = job->depth * all->count * job->size;
    job->is_near = all->is_depthwise || (!all->side && filter_bytes <= NEAR_FILTER_BYTES);
    job->parts = job->is_near ? 1 : divide_up(all->count, job->kernels->panel_width);

    int64_t wanted = wanted_rows(job, filter_bytes);
    int64_t blocks = larger(1, (positions + wanted / 2) / wanted), items = blocks * groups * job->parts;
    bool is_uneven = items % job->threads != 0 && items < 4 * (int64_t)job->threads;
    if (is_uneven)
        blocks = round_up(blocks, job->threads);
    job->block = divide_up(positions, blocks);
    if (blocks > 8 * (int64_t)job->threads && !job->has_patches)
        job->block = round_up(job->block, 6);
    job->blocks = divide_up(positions, job->block);
    return job->blocks * groups * job->parts;
}

static void fill_channels(const Job *job, char *to, const ChannelValues *values, double otherwise) {
    Dtype real = dtype_family(job->finish.dtype);
    Stream from =
        values->address ? (Stream){(char *)values->address, 0, values->stride} : (Stream){(char *)&otherwise, 0, 0};
    block_convert(&job->cpu->vectors, real, dense_stream(to, 0), values->address ? values->dtype : DTYPE_FLOAT64, from,
                  1, job->task->output.sizes[1]);
}

/* `vectors` has room for three rows of `row_bytes`. */
static void prepare_finish(Job *job, char *vectors, int64_t row_bytes) {
    const Task *task = job->task;
    const Operand *bias = convolution_of(task).bias;
    const Epilogue *epilogue = task->epilogue ? task->epilogue : &PLAIN_EPILOGUE;
    Finish *finish = &job->finish;
    finish->has_residual = epilogue->residual;
    finish->residual_distance =
        epilogue->residual ? (uintptr_t)epilogue->residual - (uintptr_t)task->output.address : 0;
    finish->clamps = epilogue->low > -INFINITY || epilogue->high < INFINITY;
    finish->low = epilogue->low;
    finish->high = epilogue->high;
    if (!bias && !epilogue->mean.address && !epilogue->scale.address && !epilogue->shift.address)
        return;

    char *offset = vectors, *scale = vectors + row_bytes, *shift = vectors + 2 * row_bytes;
    memset(vectors, 0, (size_t)(3 * row_bytes));
    if (bias)
        fill_channels(job, offset, &(ChannelValues){bias->address, 1, bias->dtype, false}, 0);
    if (epilogue->mean.address) {
        fill_channels(job, scale, &epilogue->mean, 0);
        Dtype real = dtype_family(finish->dtype);
        Call call = {.vectors = &job->cpu->vectors, .primitive = PRIMITIVE_SUBTRACT, .from = real, .to = real};
        call.streams[0] = call.streams[1] = dense_stream(offset, 0);
        call.streams[2] = dense_stream(scale, 0);
        call_prepare(&call);
        call.loop(&call, 1, task->output.sizes[1]);
    }
    fill_channels(job, scale, &epilogue->scale, 1);
    if (epilogue->shift.address)
        fill_channels(job, shift, &epilogue->shift, 0);
    finish->offset = offset;
    finish->scale = scale;
    finish->shift = shift;
}

static bool allocate(Job *job) {
    const int64_t pointer = sizeof(char *), rows = job->block;
    int64_t sums_stride = job->filters.side ? tile_sums_stride(job) : job->kernels->panel_width;
    Stage *stage = &job->stage;
    stage->bytes = 0;
    stage->sources = carve(&stage->bytes, rows * job->sources.taps * pointer);
    stage->results = carve(&stage->bytes, rows * job->results.taps * pointer);
    stage->rows = carve(&stage->bytes, rows * pointer);
    stage->staged =
        carve(&stage->bytes, is_staged(job) ? rows * job->row_stride * job->size : job->results.pixel_bytes);
    stage->sums = carve(&stage->bytes, job->is_near ? 0 : rows * sums_stride * job->size);

    int64_t total = 0, row_bytes = align_up((job->task->output.sizes[1] + job->kernels->lanes) * job->size);
    int64_t tap_bytes = job->sources.channels * dtype_size(job->sources.dtype);
    int64_t zeros = carve(&total, tap_bytes), vectors = carve(&total, 3 * row_bytes);
    char *scratch = cpu_scratch(job->cpu, (size_t)(total + job->threads * stage->bytes));
    if (!scratch)
        return false;
    job->sources.outside = memset(scratch + zeros, 0, (size_t)tap_bytes);
    job->scratch = scratch + total;
    prepare_finish(job, scratch + vectors, row_bytes);
    return true;
}

/* `reads` slides over the input. `writes` has the same grid, and a window of 1 on the output. */
static bool run_phase(Job *job, Slide reads[MAX_WINDOW_RANK], Slide writes[MAX_WINDOW_RANK]) {
    if (job->filters.side)
        slides_tile(reads, writes, job->filters.side, job->filters.side);
    if (job->has_patches)
        slides_tile(reads, writes, PATCH_HEIGHT, PATCH_WIDTH);
    sweep_init(&job->sources, &job->task->inputs[0], reads);
    sweep_init(&job->results, &job->task->output, writes);
    if (job->sources.positions == 0)
        return true;
    if (job->merges_rows && !sweep_merge_rows(&job->sources, job->cpu))
        return false;
    if (job->filters.in_pairs) {
        job->sources.dtype = DTYPE_FLOAT32;
        job->sources.channels /= 2;
    }

    const Filters *all = &job->filters;
    double products = (double)job->sources.taps * (double)job->sources.channels * (double)all->count;
    double stores = (double)(job->results.taps * all->count * all->groups);
    job->threads =
        cpu_start_work(job->cpu, job->sources.positions * all->count, (products / 3 + stores) / (double)all->count);
    int64_t items = choose_blocks(job);
    job->threads = (int)smaller(job->threads, items);
    if (!allocate(job))
        return false;
    for (int thread = 0; thread < job->threads; thread++)
        job->staged[thread] = -1;
    parallel_for(job->cpu, job->threads, items, run_items, job);
    return true;
}

/* The convolution of the feature map that gives every stride-th pixel of the image, from pixel `phase` on. Gives the
 * first tap of its class. */
static int64_t phase_of_adjoint(const Slide *slide, int64_t phase, Slide *reads, Slide *writes) {
    int64_t period = slide_period(slide), first = 0, grid = divide_up(slide->image - phase, slide->stride);
    int64_t reach = phase + slide->padding;
    while (first < smaller(period, slide->size) && (reach - first * slide->dilation) % slide->stride != 0)
        first++;
    int64_t taps = first < smaller(period, slide->size) ? divide_up(slide->size - first, period) : 0;
    int64_t last = first + (taps - 1) * period;
    *reads = (Slide){.size = taps,
                     .stride = 1,
                     .dilation = period * slide->dilation / slide->stride,
                     .padding = taps ? (last * slide->dilation - reach) / slide->stride : 0,
                     .image = slide->feature_map,
                     .feature_map = grid};
    *writes = (Slide){1, slide->stride, 1, -phase, slide->image, grid};
    return first;
}

static bool run_phases(Job *job) {
    if (!filters_pack(&job->filters, job->cpu))
        return false;
    const WindowGeometry geometry = window_geometry(job->task->attributes);
    const Slide *slides = geometry.slides;
    Slide reads[MAX_WINDOW_RANK], writes[MAX_WINDOW_RANK];
    job->first_tap = 0;
    if (!job->filters.is_adjoint) {
        for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
            reads[axis] = slides[axis];
            writes[axis] = slide_over_grid(&slides[axis]);
        }
        return run_phase(job, reads, writes);
    }
    int64_t phase[MAX_WINDOW_RANK] = {0}, phases[] = {slides[0].stride, slides[1].stride, slides[2].stride};
    for (int64_t left = product_of(phases, MAX_WINDOW_RANK); left > 0; left--) {
        int64_t first[MAX_WINDOW_RANK];
        for (int axis = 0; axis < MAX_WINDOW_RANK; axis++)
            first[axis] = phase_of_adjoint(&slides[axis], phase[axis], &reads[axis], &writes[axis]);
        bool has_taps = reads[0].size && reads[1].size && reads[2].size;
        job->first_tap = has_taps ? filters_class_start(&job->filters, first) : 0;
        if (!run_phase(job, reads, writes))
            return false;
        index_advance(phase, phases, MAX_WINDOW_RANK);
    }
    return true;
}

/* ---- The method ---- */

/* The side of Winograd's tiles, or 0 if they would not pay. */
static int choose_side(const Job *job, bool can_pair) {
    const int64_t *sizes = job->task->output.sizes;
    if (!winograd_suits(job->cpu, job->task))
        return 0;
    int64_t direct = 9 * sizes[2] * sizes[3] / (can_pair ? 2 : 1);
    int64_t of_2 = divide_up(sizes[2], 2) * divide_up(sizes[3], 2),
            of_4 = divide_up(sizes[2], 4) * divide_up(sizes[3], 4);
    /* Each must save a third of the multiplications, to pay for its transforms. */
    if (sizes[0] * of_4 >= FEWEST_TILES_OF_4 && 36 * of_4 < 16 * of_2 && 3 * (36 * of_4) <= 2 * direct)
        return 4;
    return sizes[0] * of_2 >= FEWEST_TILES_OF_2 && 3 * (16 * of_2) <= 2 * direct ? 2 : 0;
}

static bool suits_patches(const Job *job) {
    const Task *task = job->task;
    const Window *window = task->attributes;
    bool is_square = window->rank == 2 && window->size[0] == window->size[1] && window->stride[0] == window->stride[1];
    if (!job->kernels->convolve_patches || !job->filters.is_depthwise || !is_square)
        return false;
    bool is_dilated = window->dilation[0] > 1 || window->dilation[1] > 1;
    bool has_phases = job->filters.is_adjoint && window->stride[0] > 1;
    bool has_residual = task->epilogue && task->epilogue->residual;
#define X(own_size, own_stride) (window->size[0] == (own_size) && window->stride[0] == (own_stride)) ||
    bool is_listed = PATCHED_WINDOWS(X) false;
#undef X
    return is_listed && !is_dilated && !has_phases && !has_residual && window->groups % job->kernels->lanes == 0;
}

bool cpu_convolve_pixels(Cpu *cpu, const Task *task) {
    Dtype dtype = task->output.dtype;
    Job job;
    job.cpu = cpu;
    job.task = task;
    job.kernels = pixel_kernels(cpu, dtype);
    job.finish = (Finish){.dtype = dtype};
    job.size = dtype_size(dtype_family(dtype));
    job.is_spoilt = false;
    Filters *filters = &job.filters;
    filters_describe(filters, cpu, task);
    job.has_patches = suits_patches(&job);
    job.merges_rows = !filters->is_adjoint && rows_are_worth_merging(task->attributes, filters->channels);
    bool can_pair = !job.merges_rows && dtype == DTYPE_BFLOAT16 && cpu->vectors.multiply_pixel_pairs &&
                    filters->channels % 2 == 0 && (uintptr_t)task->inputs[0].address % sizeof(float) == 0;
    if ((filters->side = choose_side(&job, can_pair))) {
        /* A tile spreads an infinity or a NaN to outputs whose windows do not have it. Then all is done again. */
        bool done = run_phases(&job);
        if (!done || !job.is_spoilt)
            return done;
        filters->side = 0;
    }
    filters->in_pairs = can_pair;
    return run_phases(&job);
}
