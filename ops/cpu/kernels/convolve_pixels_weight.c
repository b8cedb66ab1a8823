/* The weight's gradient in a channels-last convolution: the feature map, transposed, times the unfolded image.
 *
 * That matrix, of filters by taps and channels, is cut into *blocks*, and if those are too few for the threads the
 * positions are cut into *shares*, each with sums of its own. A thread goes through its share a chunk at a time. */
#include "ops/cpu/kernels/pixels.h"

#include <string.h>

enum {
    /* A block's sums and both sides of its chunk stay in the L2 cache. */
    BLOCK_SIDE = 256,
    CHUNK = 192,
    DEPTHWISE_CHUNK = 16,
    /* A sum takes no more chunks than this, which bounds its error. */
    MOST_CHUNKS = 1024,
};

/* A thread's scratch memory, as offsets into it. */
typedef struct Stage {
    int64_t windows, features, rows; /* Tables. */
    int64_t unfolded, staged;
    int64_t bytes;
} Stage;

typedef struct Job {
    Cpu *cpu;
    const PixelKernels *kernels;
    const Operand *weight;
    Dtype real;
    int64_t size;
    bool is_depthwise;
    Sweep image, feature_map;
    int64_t groups, filters, channels;   /* Of a group. A depthwise weight counts as one filter. */
    int64_t tap_stride, columns, stride; /* In the sums. */
    int64_t block_filters, block_columns, filter_blocks, column_blocks;
    int64_t chunk, chunks, shares;
    char *sums, *scratch;
    Stage stage;
} Job;

static char *sums_at(const Job *job, int64_t share, int64_t filter, int64_t column) {
    return job->sums + ((share * job->groups * job->filters + filter) * job->stride + column) * job->size;
}

typedef struct Block {
    int64_t group, share;
    Span filters, columns;
} Block;

static void sum_chunk(const Job *job, const Block *block, char *scratch, Span chunk, bool is_first) {
    const PixelKernels *kernels = job->kernels;
    char **windows = (char **)(scratch + job->stage.windows), **features = (char **)(scratch + job->stage.features);
    sweep_list(&job->image, chunk, windows);
    sweep_list(&job->feature_map, chunk, features);
    Dtype dtype = job->weight->dtype;
    Windows image = {dtype, windows, chunk.count, job->image.taps, block->group * job->channels, job->channels};
    int64_t first_filter = block->group * job->filters + block->filters.first;
    char *sums = sums_at(job, block->share, first_filter, block->columns.first);
    if (job->is_depthwise) {
        for (int64_t spare = 0; spare < TAPS_AT_ONCE; spare++)
            windows[chunk.count * image.taps + spare] = job->image.outside;
        memset(sums, 0, (size_t)(is_first * job->columns * job->size));
        kernels->sum_channel_products(&image, features, sums);
        return;
    }

    Unfolding right = {block->columns, job->groups == 1 ? sweep_run(&job->image) : 1, job->image.outside,
                       scratch + job->stage.unfolded, spread_stride(block->columns.count, job->size)};
    Unfolding left = {{0, block->filters.count},
                      1,
                      NULL,
                      scratch + job->stage.staged,
                      spread_stride(block->filters.count, job->size)};
    kernels->unfold(&image, &right);
    kernels->unfold(&(Windows){dtype, features, chunk.count, 1, first_filter, block->filters.count}, &left);
    kernels->multiply(&(PixelGemm){.rows = block->filters.count,
                                   .columns = block->columns.count,
                                   .depth = chunk.count,
                                   .a = (char **)(scratch + job->stage.rows),
                                   .a_stride = left.stride,
                                   .b = right.rows,
                                   .b_stride = right.stride,
                                   .b_panel_stride = kernels->panel_width,
                                   .sums = sums,
                                   .sums_stride = job->stride,
                                   .adds_sums = !is_first});
}

/* Items go by share, then group, then block of filters, then block of columns. */
static void sum_items(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    char *scratch = job->scratch + thread * job->stage.bytes, **rows = (char **)(scratch + job->stage.rows);
    for (int64_t filter = 0; filter < job->block_filters; filter++)
        rows[filter] = scratch + job->stage.staged + filter * job->size;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / job->column_blocks, group = row / job->filter_blocks;
        Block block = {.group = group % job->groups,
                       .share = group / job->groups,
                       .filters.first = row % job->filter_blocks * job->block_filters,
                       .columns.first = item % job->column_blocks * job->block_columns};
        block.filters.count = smaller(job->block_filters, job->filters - block.filters.first);
        block.columns.count = smaller(job->block_columns, job->columns - block.columns.first);
        int64_t first = job->chunks * block.share / job->shares, last = job->chunks * (block.share + 1) / job->shares;
        for (int64_t number = first; number < last && !cpu_must_stop(job->cpu); number++) {
            Span chunk = {number * job->chunk, smaller(job->chunk, job->image.positions - number * job->chunk)};
            sum_chunk(job, &block, scratch, chunk, number == first);
        }
    }
}

/* Adds up the shares, and turns each filter from (tap, channel) to (channel, tap). */
static void finish_filters(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const VectorSet *vectors = &job->cpu->vectors;
    const int64_t taps = job->image.taps, depth = taps * job->channels;
    char *total = job->scratch + thread * job->stage.bytes, *turned = total + align_up(job->columns * job->size);
    Call call = {.vectors = vectors, .primitive = PRIMITIVE_ADD, .from = job->real, .to = job->real};
    call.streams[0] = dense_stream(total, 1);
    call.streams[1] = (Stream){NULL, 1, job->groups * job->filters * job->stride};
    call_prepare_reduction(&call);
    for (int64_t filter = begin; filter < end; filter++) {
        char *sums = call.streams[1].address = sums_at(job, 0, filter, 0);
        if (job->shares > 1) {
            call.loop(&call, job->columns, job->shares);
            sums = total;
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
    int64_t side = job->is_depthwise ? job->columns : BLOCK_SIDE, width = job->kernels->panel_width;
    job->block_filters = divide_up(job->filters, divide_up(job->filters, side));
    job->block_columns = round_up(divide_up(job->columns, divide_up(job->columns, side)), width);
    job->filter_blocks = divide_up(job->filters, job->block_filters);
    job->column_blocks = divide_up(job->columns, job->block_columns);
    job->chunks = divide_up(job->image.positions, job->is_depthwise ? DEPTHWISE_CHUNK : CHUNK);
    job->chunk = divide_up(job->image.positions, job->chunks);
    job->chunks = divide_up(job->image.positions, job->chunk);
    int64_t blocks = job->groups * job->filter_blocks * job->column_blocks;
    job->shares = divide_up(job->chunks, MOST_CHUNKS);
    while (job->shares < job->chunks && blocks * job->shares % threads && blocks * job->shares < 8 * (int64_t)threads)
        job->shares++;
    return blocks * job->shares;
}

static bool allocate(Job *job, int threads) {
    const int64_t pointer = sizeof(char *), matrix_rows = job->is_depthwise ? 0 : job->chunk;
    Stage *stage = &job->stage;
    stage->bytes = 0;
    stage->windows = carve(&stage->bytes, (job->chunk * job->image.taps + TAPS_AT_ONCE) * pointer);
    stage->features = carve(&stage->bytes, job->chunk * pointer);
    stage->rows = carve(&stage->bytes, job->block_filters * pointer);
    stage->unfolded = carve(&stage->bytes, matrix_rows * spread_stride(job->block_columns, job->size) * job->size);
    stage->staged = carve(&stage->bytes, matrix_rows * spread_stride(job->block_filters, job->size) * job->size);
    stage->bytes = larger(stage->bytes, 2 * align_up(job->columns * job->size));

    bool lies_as_sums = job->image.taps == 1 && job->stride == job->channels && job->weight->dtype == job->real;
    bool sums_in_place = lies_as_sums && job->shares == 1;
    int64_t total = 0, zeros = carve(&total, job->image.pixel_bytes);
    int64_t sums =
        carve(&total, sums_in_place ? 0 : job->shares * job->groups * job->filters * job->stride * job->size);
    char *scratch = cpu_scratch(job->cpu, (size_t)(total + threads * stage->bytes));
    if (!scratch)
        return false;
    job->image.outside = memset(scratch + zeros, 0, (size_t)job->image.pixel_bytes);
    job->sums = sums_in_place ? job->weight->address : scratch + sums;
    job->scratch = scratch + total;
    return true;
}

bool cpu_convolve_pixels_weight(Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    const Operand *image = &task->inputs[0], *feature_map = &task->inputs[1];
    Job job;
    job.cpu = cpu;
    job.weight = &task->output;
    job.kernels = pixel_kernels(cpu, task->output.dtype);
    job.real = dtype_family(task->output.dtype);
    job.size = dtype_size(job.real);
    job.is_depthwise = is_depthwise(window, image->sizes[1], feature_map->sizes[1]);
    sweep_init(&job.image, image, window_geometry(window).slides, NULL);
    sweep_init_plain(&job.feature_map, feature_map);
    job.groups = job.is_depthwise ? 1 : window->groups;
    job.filters = feature_map->sizes[1] / window->groups;
    job.channels = image->sizes[1] / job.groups;
    job.tap_stride = job.is_depthwise ? round_up(job.channels, job.kernels->lanes) : job.channels;
    job.columns = job.image.taps * job.tap_stride;
    job.stride = round_up(job.columns, job.kernels->lanes);

    int64_t filters = job.groups * job.filters;
    int threads = cpu_start_work(cpu, job.image.positions * filters, (double)job.columns / 3);
    int64_t items = choose_blocks(&job, threads);
    if (!allocate(&job, threads))
        return false;
    parallel_for(cpu, (int)smaller(threads, items), items, sum_items, &job);
    if (job.sums != task->output.address)
        parallel_for(cpu, (int)smaller(threads, filters), filters, finish_filters, &job);
    return true;
}
