/* The weight's gradient in a channels-last convolution: the feature map, transposed, times the unfolded image.
 *
 * That matrix, of filters by taps and channels, is cut into *blocks*, and if those are too few for the threads the
 * positions are cut into *shares*, each with sums of its own. A thread goes through its share a chunk at a time.
 * By Winograd's method, tiles stand for the positions and points for the taps, and a block has all the points. */
#include "ops/cpu/kernels/pixels.h"
#include "ops/cpu/kernels/winograd.h"

#include <string.h>

enum {
    /* A block's sums and both sides of its chunk stay in the L2 cache. */
    BLOCK_SIDE = 256,
    CHUNK = 192,
    DEPTHWISE_CHUNK = 24,
    /* A sum takes no more chunks than this, which bounds its error. */
    MOST_CHUNKS = 1024,

    TILE_SIDE = 4,
    POINTS = (TILE_SIDE + 2) * (TILE_SIDE + 2),
    WINOGRAD_BLOCK_SIDE = 128,
    WINOGRAD_CHUNK = 128,
    FEWEST_TILES = 64, /* Its sums are four times as many, which fewer tiles do not pay for. */
};

typedef enum Method { BY_UNFOLDING, BY_CHANNEL, BY_WINOGRAD } Method;

/* A thread's scratch memory, as offsets into it. */
typedef struct Stage {
    int64_t windows, features, rows; /* Tables. */
    int64_t left, right;             /* The sides of the GEMMs. */
    int64_t bytes;
} Stage;

typedef struct Job {
    Cpu *cpu;
    const PixelKernels *kernels;
    const Operand *weight;
    Dtype real;
    int64_t size;
    Method method;
    Sweep image, feature_map;
    int64_t groups, filters, channels, taps; /* Of a group. A depthwise weight counts as one filter. */
    int64_t tap_stride, stride;              /* In the sums, where a filter is a row. */
    int64_t columns;                         /* That the blocks share out. */
    int64_t block_filters, block_columns, filter_blocks, column_blocks;
    int64_t chunk, chunks, shares;
    int64_t left_stride, left_size, right_size; /* The last two are those of one point. */
    char *sums, *scratch;
    Stage stage;
    bool is_spoilt; /* Winograd's method has met a number that is not finite. */
} Job;

/* One thread's work on one chunk of one block. */
typedef struct Work {
    Span filters, columns; /* The first counts through all the groups. */
    Span chunk;
    bool is_first;
    Windows image, features;
    char **rows;
    char *left, *right, *sums;
} Work;

static PixelGemm gemm_of(const Job *job, const Work *work) {
    return (PixelGemm){.rows = work->filters.count,
                       .columns = work->columns.count,
                       .taps = 1,
                       .depth = work->chunk.count,
                       .a = work->rows,
                       .table_stride = 1,
                       .a_stride = job->left_stride,
                       .b = work->right,
                       .b_panel_stride = (job->chunk + 1) * job->kernels->panel_width,
                       .sums = work->sums,
                       .sums_stride = job->stride,
                       .adds_sums = !work->is_first};
}

static void find_next_chunk(const Job *job, const Work *work, Region ahead[]) {
    Span next = {work->chunk.first + job->chunk, job->chunk};
    Span channels = {work->image.first_channel, work->image.channels};
    if (job->method == BY_UNFOLDING && work->columns.first % channels.count + work->columns.count <= channels.count)
        channels = (Span){channels.first + work->columns.first % channels.count, work->columns.count};
    ahead[0] = sweep_region(&job->image, next, channels);
    ahead[1] = sweep_region(&job->feature_map, next, (Span){work->features.first_channel, work->features.channels});
}

static void sum_by_channel(const Job *job, Work *work) {
    for (int64_t spare = 0; spare < TAPS_AT_ONCE; spare++)
        work->image.pixels[work->chunk.count * job->taps + spare] = job->image.outside;
    memset(work->sums, 0, (size_t)(work->is_first * job->stride * job->size));
    find_next_chunk(job, work, work->image.ahead);
    job->kernels->sum_channel_products(&work->image, work->features.pixels, work->sums);
}

static void sum_by_unfolding(const Job *job, const Work *work) {
    const PixelKernels *kernels = job->kernels;
    PixelGemm gemm = gemm_of(job, work);
    char *panel = work->right;
    for (int64_t done = 0; done < gemm.columns; done += kernels->panel_width) {
        Span columns = {work->columns.first + done, smaller(kernels->panel_width, gemm.columns - done)};
        kernels->unfold(&work->image, columns, panel, round_up(columns.count, kernels->lanes));
        panel += gemm.b_panel_stride * job->size;
    }
    kernels->unfold(&work->features, (Span){0, work->filters.count}, work->left, job->left_stride);
    find_next_chunk(job, work, gemm.ahead);
    kernels->multiply(&gemm);
}

static void sum_by_winograd(const Job *job, const Work *work) {
    const PixelKernels *kernels = job->kernels;
    PixelGemm gemm = gemm_of(job, work);
    char *panel = work->right;
    for (int64_t done = 0; done < gemm.columns; done += kernels->panel_width) {
        Windows part = work->image;
        part.first_channel += work->columns.first + done;
        part.channels = smaller(kernels->panel_width, gemm.columns - done);
        kernels->transform_images(&part,
                                  &(Tiles){TILE_SIDE, panel, round_up(part.channels, kernels->lanes), job->right_size});
        panel += gemm.b_panel_stride * job->size;
    }
    kernels->spread_sums(&work->features, &(Tiles){TILE_SIDE, work->left, job->left_stride, job->left_size});

    const int64_t left_bytes = job->left_size * job->size, right_bytes = job->right_size * job->size;
    for (int64_t point = 0; point < POINTS; point++) {
        gemm.a_offset = point * job->left_size;
        gemm.b = work->right + point * right_bytes;
        gemm.sums = work->sums + point * job->tap_stride * job->size;
        int64_t has_next = point + 1 < POINTS;
        gemm.ahead[0] = (Region){work->left + (point + 1) * left_bytes, has_next, left_bytes, 0};
        gemm.ahead[1] = (Region){work->right + (point + 1) * right_bytes, has_next, right_bytes, 0};
        gemm.ahead[2] = (Region){(char *)gemm.sums + job->tap_stride * job->size, has_next * gemm.rows,
                                 gemm.columns * job->size, job->stride * job->size};
        kernels->multiply(&gemm);
    }
}

static char *sums_at(const Job *job, int64_t share, int64_t filter, int64_t column) {
    return job->sums + ((share * job->groups * job->filters + filter) * job->stride + column) * job->size;
}

static void sum_share(const Job *job, Work *work, int64_t share, int64_t group, char *scratch) {
    char **windows = (char **)(scratch + job->stage.windows), **features = (char **)(scratch + job->stage.features);
    int64_t channels = job->image.channels / job->groups;
    Span filters = job->method == BY_CHANNEL ? (Span){0, channels} : work->filters;
    work->sums = sums_at(job, share, work->filters.first, work->columns.first);
    int64_t first = job->chunks * share / job->shares, last = job->chunks * (share + 1) / job->shares;
    for (int64_t number = first; number < last && !cpu_must_stop(job->cpu); number++) {
        work->chunk = (Span){number * job->chunk, smaller(job->chunk, job->image.positions - number * job->chunk)};
        work->is_first = number == first;
        sweep_list(&job->image, work->chunk, windows);
        sweep_list(&job->feature_map, work->chunk, features);
        work->image = sweep_windows(&job->image, windows, work->chunk.count, (Span){group * channels, channels});
        work->features = sweep_windows(&job->feature_map, features, work->chunk.count, filters);
        switch (job->method) {
        case BY_UNFOLDING: sum_by_unfolding(job, work); break;
        case BY_CHANNEL: sum_by_channel(job, work); break;
        case BY_WINOGRAD: sum_by_winograd(job, work); break;
        }
    }
}

/* Items go by share, then group, then block of filters, then block of columns. */
static void sum_items(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    char *scratch = job->scratch + thread * job->stage.bytes;
    Work work = {.rows = (char **)(scratch + job->stage.rows),
                 .left = scratch + job->stage.left,
                 .right = scratch + job->stage.right};
    for (int64_t filter = 0; filter < job->block_filters; filter++)
        work.rows[filter] = work.left + filter * job->size;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / job->column_blocks, group = row / job->filter_blocks % job->groups;
        int64_t filter = row % job->filter_blocks * job->block_filters;
        int64_t column = item % job->column_blocks * job->block_columns;
        work.filters = (Span){group * job->filters + filter, smaller(job->block_filters, job->filters - filter)};
        work.columns = (Span){column, smaller(job->block_columns, job->columns - column)};
        sum_share(job, &work, row / job->filter_blocks / job->groups, group, scratch);
    }
}

/* Adds up the shares, and turns each filter from (tap, channel) to (channel, tap). */
static void finish_filters(void *context, int64_t begin, int64_t end, int thread) {
    Job *job = context;
    const VectorSet *vectors = &job->cpu->vectors;
    const int64_t taps = job->taps, depth = taps * job->channels, row_bytes = align_up(job->stride * job->size);
    char *total = job->scratch + thread * job->stage.bytes, *gathered = total + row_bytes,
         *turned = gathered + row_bytes;
    int64_t used = job->method == BY_WINOGRAD ? POINTS * job->tap_stride : job->columns;
    Call call = {.vectors = vectors, .primitive = PRIMITIVE_ADD, .from = job->real, .to = job->real};
    call.streams[0] = dense_stream(total, 1);
    call.streams[1] = (Stream){NULL, 1, job->groups * job->filters * job->stride};
    call_prepare_reduction(&call);
    for (int64_t filter = begin; filter < end; filter++) {
        char *sums = call.streams[1].address = sums_at(job, 0, filter, 0);
        if (job->shares > 1) {
            call.loop(&call, used, job->shares);
            sums = total;
        }
        if (job->method == BY_WINOGRAD) {
            if (!job->kernels->gather_filter(sums, gathered, job->tap_stride))
                __atomic_store_n(&job->is_spoilt, true, __ATOMIC_RELAXED);
            sums = gathered;
        }
        if (taps > 1) {
            vector_kernels(vectors, job->real)->transpose(turned, taps, sums, job->tap_stride, job->channels, taps);
            sums = turned;
        }
        Stream own = stream_at(dense_stream(job->weight->address, depth), job->weight->dtype, filter, 0);
        block_convert(vectors, job->weight->dtype, own, job->real, dense_stream(sums, depth), 1, depth);
    }
}

/* Gives the number of items. */
static int64_t choose_blocks(Job *job, int threads) {
    static const int64_t sides[] = {[BY_UNFOLDING] = BLOCK_SIDE, MAX_ELEMENTS, WINOGRAD_BLOCK_SIDE};
    static const int64_t chunks[] = {[BY_UNFOLDING] = CHUNK, DEPTHWISE_CHUNK, WINOGRAD_CHUNK};
    int64_t side = sides[job->method], width = job->kernels->panel_width;
    job->block_filters = divide_up(job->filters, divide_up(job->filters, side));
    job->block_columns = round_up(divide_up(job->columns, divide_up(job->columns, side)), width);
    job->filter_blocks = divide_up(job->filters, job->block_filters);
    job->column_blocks = divide_up(job->columns, job->block_columns);
    int64_t blocks = job->groups * job->filter_blocks * job->column_blocks, positions = job->image.positions;
    job->chunks = divide_up(positions, chunks[job->method]);
    job->shares = divide_up(job->chunks, MOST_CHUNKS);
    while (job->shares < positions && blocks * job->shares % threads && blocks * job->shares < 8 * (int64_t)threads)
        job->shares++;
    job->chunk = divide_up(positions, round_up(job->chunks, job->shares));
    job->chunks = divide_up(positions, job->chunk);
    job->shares = smaller(job->shares, job->chunks);
    return blocks * job->shares;
}

static bool allocate(Job *job, int threads) {
    const int64_t pointer = sizeof(char *), gemms = job->method == BY_WINOGRAD ? POINTS : job->method == BY_UNFOLDING;
    job->left_stride = spread_stride(job->block_filters, job->size);
    job->left_size = spread_stride(job->chunk * job->left_stride, job->size);
    job->right_size = spread_stride((job->chunk + 1) * job->block_columns, job->size);
    Stage *stage = &job->stage;
    stage->bytes = 0;
    stage->windows = carve(&stage->bytes, (job->chunk * job->image.taps + TAPS_AT_ONCE) * pointer);
    stage->features = carve(&stage->bytes, job->chunk * job->feature_map.taps * pointer);
    stage->rows = carve(&stage->bytes, job->block_filters * pointer);
    stage->left = carve(&stage->bytes, gemms * job->left_size * job->size);
    stage->right = carve(&stage->bytes, gemms * job->right_size * job->size);
    stage->bytes = larger(stage->bytes, 3 * align_up(job->stride * job->size));

    bool lies_as_sums = job->taps == 1 && job->stride == job->channels && job->weight->dtype == job->real;
    bool sums_in_place = lies_as_sums && job->shares == 1;
    int64_t zero_bytes = larger(job->image.channels, job->feature_map.channels) * job->size;
    int64_t total = 0, zeros = carve(&total, zero_bytes);
    int64_t sums =
        carve(&total, sums_in_place ? 0 : job->shares * job->groups * job->filters * job->stride * job->size);
    char *scratch = cpu_scratch(job->cpu, (size_t)(total + threads * stage->bytes));
    if (!scratch)
        return false;
    job->image.outside = job->feature_map.outside = memset(scratch + zeros, 0, (size_t)zero_bytes);
    job->sums = sums_in_place ? job->weight->address : scratch + sums;
    job->scratch = scratch + total;
    return true;
}

static bool sum_by(Method method, Job *job, const Task *task) {
    const Window *window = task->attributes;
    const Operand *image = &task->inputs[0], *feature_map = &task->inputs[1];
    WindowGeometry geometry = window_geometry(window);
    Slide outputs[MAX_WINDOW_RANK];
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++)
        outputs[axis] = slide_over_grid(&geometry.slides[axis]);
    if (method == BY_WINOGRAD)
        slides_tile(geometry.slides, outputs, TILE_SIDE, TILE_SIDE);
    sweep_init(&job->image, image, geometry.slides);
    sweep_init(&job->feature_map, feature_map, outputs);
    if (rows_are_worth_merging(window, image->sizes[1]) && !sweep_merge_rows(&job->image, job->cpu))
        return false;

    job->method = method;
    job->taps = geometry.taps;
    job->groups = method == BY_CHANNEL ? 1 : window->groups;
    job->filters = feature_map->sizes[1] / window->groups;
    job->channels = image->sizes[1] / job->groups;
    job->tap_stride = method == BY_UNFOLDING ? job->channels : round_up(job->channels, job->kernels->lanes);
    job->columns = method == BY_WINOGRAD ? job->channels : job->taps * job->tap_stride;
    job->stride = method == BY_WINOGRAD ? spread_stride(POINTS * job->tap_stride, job->size)
                                        : round_up(job->columns, job->kernels->lanes);

    int64_t filters = job->groups * job->filters;
    double work = (double)job->stride / (method == BY_CHANNEL ? 1 : 3);
    int threads = cpu_start_work(job->cpu, job->image.positions * filters, work);
    int64_t items = choose_blocks(job, threads);
    if (!allocate(job, threads))
        return false;
    parallel_for(job->cpu, (int)smaller(threads, items), items, sum_items, job);
    if (job->sums != task->output.address)
        parallel_for(job->cpu, (int)smaller(threads, filters), filters, finish_filters, job);
    return true;
}

static bool winograd_pays(const Cpu *cpu, const Task *task) {
    const int64_t *sizes = task->inputs[1].sizes;
    if (!winograd_suits(cpu, task))
        return false;
    int64_t tiles = divide_up(sizes[2], TILE_SIDE) * divide_up(sizes[3], TILE_SIDE);
    return sizes[0] * tiles >= FEWEST_TILES && 2 * (POINTS * tiles) <= 9 * sizes[2] * sizes[3];
}

bool cpu_convolve_pixels_weight(Cpu *cpu, const Task *task) {
    Job job = {.cpu = cpu,
               .kernels = pixel_kernels(cpu, task->output.dtype),
               .weight = &task->output,
               .real = dtype_family(task->output.dtype),
               .size = dtype_size(dtype_family(task->output.dtype))};
    if (is_depthwise(task->attributes, task->inputs[0].sizes[1], task->inputs[1].sizes[1]))
        return sum_by(BY_CHANNEL, &job, task);
    if (winograd_pays(cpu, task)) {
        bool done = sum_by(BY_WINOGRAD, &job, task);
        if (!done || !job.is_spoilt)
            return done;
    }
    return sum_by(BY_UNFOLDING, &job, task);
}
