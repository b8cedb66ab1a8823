/* Convolution and its two adjoints, as GEMMs over pixels: see pixels.h. There is one group, or one a channel. */
#include "ops/cpu/kernels/pixels.h"

#include <string.h>

enum {
    /* A chunk of feature positions is done at a time. Its pixels should stay in the L2 cache. */
    CHUNK_ELEMENTS = 1 << 15,
    SHORTEST_CHUNK = 192, /* Each chunk fetches the whole weight, but for a depthwise one that is nothing. */
    LONGEST_CHUNK = 384,
};

typedef struct Job {
    Cpu *cpu;
    const VectorKernels *kernels;
    const Operand *weight, *bias;
    Primitive primitive;
    Pixels pixels;
    Dtype dtype;
    bool is_depthwise;
    int64_t image_channels, feature_channels, taps;
    int64_t filters, depth; /* The weight, as a matrix. A depthwise one is a single row. */
    int64_t run_taps, run;  /* How many taps, and elements, lie together in the pixels. */
    int64_t positions, chunk, chunks, bunch, shares;
    int64_t *tap_offsets;
    char *arranged; /* The weight as the GEMMs read it, or each share's sum for it. */
    char *scratch;
    int64_t offset_bytes, feature_bytes, thread_bytes;
} Job;

/* A thread's scratch memory. */
typedef struct Stage {
    int64_t *offsets;
    char *feature_map, *image;
} Stage;

static Stage stage_of(const Job *job, int thread) {
    char *start = job->scratch + thread * job->thread_bytes;
    return (Stage){(int64_t *)start, start + job->offset_bytes, start + job->offset_bytes + job->feature_bytes};
}

static char *element(const Job *job, const void *array, int64_t offset) {
    return (char *)array + offset * dtype_size(job->dtype);
}

/* Turns a filter from (channel, tap) to (tap, channel), or back. */
static void turn_filter(const Job *job, int64_t filter, char *turned, bool restores) {
    Stream own = dense_stream(element(job, job->weight->address, filter * job->depth), job->taps);
    Stream other = {turned, 1, job->image_channels};
    block_convert(job->pixels.vectors, job->dtype, restores ? own : other, job->dtype, restores ? other : own,
                  job->image_channels, job->taps);
}

/* For the adjoint, each run's columns are a matrix of their own. */
static char *panels_of_run(const Job *job, int64_t tap) {
    return element(job, job->arranged,
                   tap / job->run_taps * round_up(job->run, job->kernels->panel_width) * job->filters);
}

/* Packs the weight into panels, a vector's worth of filters at a time. */
static void arrange_filters(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    int64_t lanes = job->kernels->lanes, width = job->kernels->panel_width;
    char *turned = stage_of(job, thread).image;
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
        int64_t count = smaller(lanes, job->filters - first);
        for (int64_t i = 0; i < count; i++)
            turn_filter(job, first + i, element(job, turned, i * job->depth), false);
        if (job->primitive == PRIMITIVE_CONVOLVE) {
            memset(element(job, turned, count * job->depth), 0,
                   (size_t)((lanes - count) * job->depth * dtype_size(job->dtype)));
            job->kernels->transpose(element(job, job->arranged, (first - first % width) * job->depth + first % width),
                                    width, turned, job->depth, job->depth, lanes);
            continue;
        }
        for (int64_t tap = 0; tap < job->taps; tap += job->run_taps)
            job->kernels->pack(&(Gemm){.columns = job->run,
                                       .depth = count,
                                       .b = element(job, panels_of_run(job, tap), first * width),
                                       .b_stride = width,
                                       .b_panel_stride = job->filters * width},
                               element(job, turned, tap * job->image_channels), job->depth);
    }
}

static void run_depthwise(const Job *job, Stage stage, int64_t count, char *weight) {
    job->kernels->convolve_channels(job->primitive,
                                    &(Depthwise){count, job->taps, job->image_channels, stage.offsets, job->tap_offsets,
                                                 stage.image, stage.feature_map, weight,
                                                 job->bias ? job->bias->address : NULL, job->cpu});
}

static void multiply(const Job *job, Gemm *gemm) {
    gemm->cpu = job->cpu;
    if (!cpu_must_stop(job->cpu))
        job->kernels->multiply(gemm);
}

static Span chunk_from(const Job *job, int64_t first, int64_t end) {
    return (Span){first, smaller(job->chunk, end - first)};
}

static void stage_image(const Job *job, Stage stage, Span chunk) {
    Span span = pixels_under(&job->pixels, chunk);
    pixels_list_windows(&job->pixels, chunk, span.first, stage.offsets);
    pixels_move_image(&job->pixels, span, stage.image, false);
}

static Stream staged_features(const Job *job, Stage stage) {
    return (Stream){stage.feature_map, 1, job->feature_channels};
}

static void multiply_image(const Job *job, Stage stage, int64_t count) {
    int64_t width = job->kernels->panel_width;
    for (int64_t filter = 0; filter < job->filters; filter += width) {
        Gemm gemm = {.rows = count,
                     .columns = smaller(width, job->filters - filter),
                     .depth = job->run,
                     .a_rows = stage.offsets,
                     .a_row_stride = 1,
                     .a_depth_stride = 1,
                     .b_stride = width,
                     .c = element(job, stage.feature_map, filter),
                     .c_row_stride = job->filters,
                     .addend = {job->bias ? element(job, job->bias->address, filter) : NULL, 0, 1}};
        for (int64_t tap = 0; tap < job->taps; tap += job->run_taps) {
            gemm.a = element(job, stage.image, job->tap_offsets[tap]);
            gemm.b = element(job, job->arranged, filter * job->depth + tap * job->image_channels * width);
            multiply(job, &gemm);
            gemm.addend = dense_stream(gemm.c, job->filters);
        }
    }
}

static void convolve_chunks(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    Stage stage = stage_of(job, thread);
    for (int64_t number = begin; number < end && !cpu_must_stop(job->cpu); number++) {
        Span chunk = chunk_from(job, number * job->chunk, job->positions);
        stage_image(job, stage, chunk);
        if (job->is_depthwise)
            run_depthwise(job, stage, chunk.count, job->arranged);
        else
            multiply_image(job, stage, chunk.count);
        pixels_move_features(&job->pixels, chunk, staged_features(job, stage), true);
    }
}

static void multiply_features(const Job *job, Stage stage, int64_t count) {
    int64_t width = job->kernels->panel_width;
    for (int64_t tap = 0; tap < job->taps; tap += job->run_taps) {
        for (int64_t column = 0; column < job->run; column += width) {
            char *sums = element(job, stage.image, job->tap_offsets[tap] + column);
            multiply(job, &(Gemm){.rows = count,
                                  .columns = smaller(width, job->run - column),
                                  .depth = job->filters,
                                  .a = stage.feature_map,
                                  .a_row_stride = job->filters,
                                  .a_depth_stride = 1,
                                  .b = element(job, panels_of_run(job, tap), column * job->filters),
                                  .b_stride = width,
                                  .c = sums,
                                  .c_rows = stage.offsets,
                                  .c_row_stride = 1,
                                  .addend = dense_stream(sums, 1)});
        }
    }
}

/* Windows overlap, so one thread sums a bunch of whole images. */
static void transpose_bunches(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Pixels *pixels = &job->pixels;
    Stage stage = stage_of(job, thread);
    for (int64_t image = begin * job->bunch; image < end * job->bunch && !cpu_must_stop(job->cpu);
         image += job->bunch) {
        int64_t images = smaller(job->bunch, pixels->image->sizes[0] - image);
        int64_t last = (image + images) * pixels->feature_plane;
        Span all = {image * pixels->padded_plane, images * pixels->padded_plane};
        memset(stage.image, 0, (size_t)(all.count * job->image_channels * dtype_size(job->dtype)));
        for (int64_t first = image * pixels->feature_plane; first < last && !cpu_must_stop(job->cpu);
             first += job->chunk) {
            Span chunk = chunk_from(job, first, last);
            pixels_list_windows(pixels, chunk, all.first, stage.offsets);
            pixels_move_features(pixels, chunk, staged_features(job, stage), false);
            if (job->is_depthwise)
                run_depthwise(job, stage, chunk.count, job->arranged);
            else
                multiply_features(job, stage, chunk.count);
        }
        pixels_move_image(pixels, all, stage.image, true);
    }
}

/* Adds a chunk's part of the weight's gradient to `sums`, which the first chunk sets. */
static void sum_chunk(const Job *job, Stage stage, Span chunk, char *sums, bool is_first) {
    stage_image(job, stage, chunk);
    pixels_move_features(&job->pixels, chunk,
                         job->is_depthwise ? staged_features(job, stage) : dense_stream(stage.feature_map, chunk.count),
                         false);
    if (job->is_depthwise) {
        memset(sums, 0, (size_t)(is_first * job->depth * dtype_size(job->dtype)));
        run_depthwise(job, stage, chunk.count, sums);
        return;
    }
    for (int64_t tap = 0; tap < job->taps; tap += job->run_taps) {
        char *own = element(job, sums, tap * job->image_channels);
        multiply(job, &(Gemm){.rows = job->filters,
                              .columns = job->run,
                              .depth = chunk.count,
                              .a = stage.feature_map,
                              .a_row_stride = chunk.count,
                              .a_depth_stride = 1,
                              .b = element(job, stage.image, job->tap_offsets[tap]),
                              .b_offsets = stage.offsets,
                              .b_panel_stride = job->kernels->panel_width,
                              .c = own,
                              .c_row_stride = job->depth,
                              .addend = dense_stream(is_first ? NULL : own, job->depth)});
    }
}

static void sum_shares(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    for (int64_t share = begin; share < end; share++) {
        int64_t first = job->chunks * share / job->shares;
        int64_t last = job->chunks * (share + 1) / job->shares;
        for (int64_t number = first; number < last && !cpu_must_stop(job->cpu); number++)
            sum_chunk(job, stage_of(job, thread), chunk_from(job, number * job->chunk, job->positions),
                      element(job, job->arranged, share * job->filters * job->depth), number == first);
    }
}

static void finish_filters(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    Call call = {.vectors = job->pixels.vectors,
                 .primitive = PRIMITIVE_ADD,
                 .from = job->dtype,
                 .to = job->dtype,
                 .streams = {dense_stream(stage_of(job, thread).image, 1), {NULL, 1, job->filters * job->depth}}};
    call_prepare_reduction(&call);
    for (int64_t filter = begin; filter < end; filter++) {
        call.streams[1].address = element(job, job->arranged, filter * job->depth);
        call.loop(&call, job->depth, job->shares);
        turn_filter(job, filter, call.streams[0].address, true);
    }
}

static bool describe(Job *job, Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    Convolution parts = convolution_of(task);
    *job = (Job){.cpu = cpu,
                 .kernels = vector_kernels(&cpu->vectors, task->output.dtype),
                 .weight = parts.weight,
                 .bias = parts.bias,
                 .primitive = task->primitive,
                 .dtype = task->output.dtype,
                 .is_depthwise = window->groups > 1,
                 .image_channels = parts.image->sizes[1],
                 .feature_channels = parts.feature_map->sizes[1],
                 .run_taps = window->dilation[window->rank - 1] == 1 ? window->size[window->rank - 1] : 1};
    bool suits = pixels_plan(&job->pixels, &cpu->vectors, window, parts.image, parts.feature_map);
    job->taps = job->pixels.taps;
    job->positions = parts.feature_map->sizes[0] * job->pixels.feature_plane;
    job->filters = job->is_depthwise ? 1 : job->feature_channels;
    job->depth = job->taps * job->image_channels;
    job->run = job->run_taps * job->image_channels;
    return suits;
}

bool cpu_prefers_pixels(Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    Job job;
    if (!describe(&job, cpu, task) || job.positions == 0)
        return false;
    if (job.is_depthwise)
        return window->groups == job.image_channels && window->groups == job.feature_channels && window->groups >= 16;
    if (job.image_channels < 16 || job.filters < 32 || job.run < 32)
        return false;
    const Slide *row = &job.pixels.slides[MAX_WINDOW_RANK - 1];
    return task->primitive != PRIMITIVE_CONVOLVE ||
           (job.positions >= 128 && (row->stride > 1 || row->feature_map < 24 || job.taps == 1));
}

/* Gives how many pixels a thread may stage at once. */
static int64_t choose_chunks(Job *job, int threads) {
    const Pixels *pixels = &job->pixels;
    int64_t spacing = divide_up(pixels->padded_plane, pixels->feature_plane), batch = pixels->image->sizes[0];
    int64_t wanted = smaller(LONGEST_CHUNK, CHUNK_ELEMENTS / job->image_channels);
    wanted = larger(larger(wanted, job->is_depthwise ? 1 : SHORTEST_CHUNK), pixels->reach / spacing);
    if (job->primitive == PRIMITIVE_CONVOLVE_TRANSPOSED) {
        job->bunch = smaller(divide_up(wanted, pixels->feature_plane), divide_up(batch, threads));
        int64_t positions = job->bunch * pixels->feature_plane;
        job->chunk = divide_up(positions, larger(1, positions / wanted));
        return job->bunch * pixels->padded_plane;
    }
    job->chunk = divide_up(job->positions, round_up(larger(1, job->positions / wanted), threads));
    job->chunks = divide_up(job->positions, job->chunk);
    int64_t most = 0;
    for (int64_t first = 0; first < job->positions; first += job->chunk)
        most = larger(most, pixels_under(pixels, chunk_from(job, first, job->positions)).count);
    return most;
}

static bool allocate(Job *job, Cpu *cpu, int threads, int64_t staged_pixels) {
    int64_t size = dtype_size(job->dtype), lanes = job->kernels->lanes, width = job->kernels->panel_width;
    int64_t arranged = job->primitive == PRIMITIVE_CONVOLVE_WEIGHT ? job->shares * job->filters * job->depth
                       : job->primitive == PRIMITIVE_CONVOLVE
                           ? round_up(job->filters, width) * job->depth
                           : job->filters * job->taps / job->run_taps * round_up(job->run, width);
    int64_t tap_bytes = align_up(job->taps * (int64_t)sizeof(int64_t)), shared = tap_bytes + align_up(arranged * size);
    job->offset_bytes = align_up(job->chunk * (int64_t)sizeof(int64_t));
    job->feature_bytes = align_up(job->chunk * job->feature_channels * size);
    job->thread_bytes = job->offset_bytes + job->feature_bytes +
                        align_up((larger(staged_pixels, lanes * job->taps) * job->image_channels + lanes) * size);
    char *scratch = cpu_scratch(cpu, (size_t)(shared + threads * job->thread_bytes));
    if (!scratch)
        return false;
    job->tap_offsets = (int64_t *)scratch;
    job->arranged = scratch + tap_bytes;
    job->scratch = scratch + shared;
    return true;
}

static void share_out(Cpu *cpu, int threads, int64_t count, RangeBody *body, Job *job) {
    parallel_for(cpu, (int)smaller(threads, count), count, body, job);
}

bool cpu_convolve_pixels(Cpu *cpu, const Task *task) {
    Job job;
    describe(&job, cpu, task);
    int threads = cpu_start_work(cpu, job.positions, (double)job.depth * (double)(job.filters + 4) / 3);
    int64_t staged_pixels = choose_chunks(&job, threads);
    job.shares = smaller(threads, job.chunks);
    if (!allocate(&job, cpu, threads, staged_pixels))
        return false;
    pixels_list_taps(&job.pixels, job.tap_offsets);
    if (job.primitive == PRIMITIVE_CONVOLVE_WEIGHT) {
        share_out(cpu, threads, job.shares, sum_shares, &job);
        share_out(cpu, threads, job.filters, finish_filters, &job);
        return true;
    }
    if (job.is_depthwise)
        turn_filter(&job, 0, job.arranged, false);
    else
        share_out(cpu, threads, divide_up(job.filters, job.kernels->lanes), arrange_filters, &job);
    if (job.primitive == PRIMITIVE_CONVOLVE)
        share_out(cpu, threads, job.chunks, convolve_chunks, &job);
    else
        share_out(cpu, threads, divide_up(job.pixels.image->sizes[0], job.bunch), transpose_bunches, &job);
    return true;
}
