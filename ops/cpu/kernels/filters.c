#include "ops/cpu/kernels/filters.h"

#include "ops/cpu/kernels/derived.h"
#include "ops/cpu/space.h"

#include <string.h>

/* A piece has about so many rows, and stays in the L1 cache while it is turned. */
enum { PIECE_ROWS = 96 };

void filters_describe(Filters *filters, const Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    WindowGeometry geometry = window_geometry(window);
    Convolution parts = convolution_of(task);
    *filters = (Filters){.task = task,
                         .kernels = pixel_kernels(cpu, task->output.dtype),
                         .groups = window->groups,
                         .channels = task->inputs[0].sizes[1] / window->groups,
                         .count = task->output.sizes[1] / window->groups,
                         .taps = geometry.taps,
                         .is_adjoint = task->primitive == PRIMITIVE_CONVOLVE_TRANSPOSED,
                         .is_depthwise = is_depthwise(window, parts.image->sizes[1], parts.feature_map->sizes[1])};
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        const Slide *slide = &geometry.slides[axis];
        filters->sizes[axis] = slide->size;
        filters->periods[axis] = filters->is_adjoint ? slide_period(slide) : 1;
    }
}

int64_t filters_class_start(const Filters *filters, const int64_t first[MAX_WINDOW_RANK]) {
    int64_t start = 0, later_taps = filters->taps, repeats = 1;
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        int64_t size = filters->sizes[axis], period = filters->periods[axis];
        int64_t before = first[axis] * (size / period) + smaller(first[axis], size % period);
        later_taps /= size;
        start += repeats * before * later_taps;
        repeats *= filters_class_size(filters, axis, first[axis]);
    }
    return start;
}

static int64_t place_of_tap(const Filters *filters, int64_t tap) {
    if (!filters->is_adjoint)
        return tap;
    int64_t index[MAX_WINDOW_RANK], first[MAX_WINDOW_RANK], place = 0;
    index_from_place(index, tap, filters->sizes, MAX_WINDOW_RANK);
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        first[axis] = index[axis] % filters->periods[axis];
        int64_t size = filters_class_size(filters, axis, first[axis]);
        place = place * size + size - 1 - index[axis] / filters->periods[axis];
    }
    return filters_class_start(filters, first) + place;
}

typedef struct Job {
    const Filters *filters;
    const VectorSet *vectors;
    const Operand *weight;
    Dtype real;
    int threads;
    int64_t piece_channels, pieces, panels; /* So many pieces in a panel, and panels in a group. */
    int64_t piece_bytes;
    char *scratch, *packed;
    int64_t places[MOST_PIXEL_TAPS];
} Job;

/* Makes `turned` (channel, tap, filter). As the weight lies, its rows are filters, or for an adjoint channels. */
static void turn_piece(const Job *job, int64_t group, Span filters, Span channels, char *turned) {
    const Filters *all = job->filters;
    const Operand *weight = job->weight;
    int64_t taps = all->taps, width = all->kernels->panel_width, size = dtype_size(job->real);
    Span rows = all->is_adjoint ? channels : filters, columns = all->is_adjoint ? filters : channels;
    Stream own = stream_at(dense_stream(weight->address, weight->sizes[1] * taps), weight->dtype,
                           group * (weight->sizes[0] / all->groups) + rows.first, columns.first * taps);
    if (weight->dtype != job->real) {
        Stream wide = dense_stream(turned + job->piece_bytes, columns.count * taps);
        block_convert(job->vectors, job->real, wide, weight->dtype, own, rows.count, columns.count * taps);
        own = wide;
    }
    if (filters.count % all->kernels->lanes)
        memset(turned, 0, (size_t)job->piece_bytes);

    const VectorKernels *movers = vector_kernels(job->vectors, job->real);
    if (!all->is_adjoint)
        movers->transpose(turned, width, own.address, own.row_stride, channels.count * taps, filters.count);
    else if (taps == 1)
        block_convert(job->vectors, job->real, dense_stream(turned, width), job->real, own, rows.count, columns.count);
    else
        for (int64_t channel = 0; channel < channels.count; channel++)
            movers->transpose(turned + channel * taps * width * size, width,
                              stream_at(own, job->real, channel, 0).address, taps, taps, filters.count);
}

static void pack_pieces(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Filters *all = job->filters;
    const PixelKernels *kernels = all->kernels;
    char *turned = job->scratch + 2 * job->piece_bytes * thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / job->pieces / job->panels;
        Span filters = {.first = item / job->pieces % job->panels * kernels->panel_width};
        Span channels = {.first = item % job->pieces * job->piece_channels};
        filters.count = smaller(kernels->panel_width, all->count - filters.first);
        channels.count = smaller(job->piece_channels, all->channels - channels.first);
        turn_piece(job, group, filters, channels, turned);

        int64_t width = round_up(filters.count, kernels->lanes);
        int64_t offset = filters_panel_offset(all, group, filters.first) + (channels.first >> all->in_pairs) * width;
        FilterPiece piece = {.turned = turned,
                             .channels = channels.count,
                             .taps = all->taps,
                             .places = job->places,
                             .panel = job->packed + offset * dtype_size(job->real),
                             .width = width,
                             .tap_stride = filters_tap_depth(all) * width};
        if (all->side)
            kernels->transform_filters(&piece, all->side);
        else
            kernels->pack_filters(&piece, all->in_pairs);
    }
}

static void pack_depthwise(const Job *job) {
    const Filters *all = job->filters;
    int64_t row_bytes = round_up(all->groups, all->kernels->lanes) * dtype_size(job->real);
    memset(job->packed, 0, (size_t)(all->taps * row_bytes));
    Stream own = {job->weight->address, 1, all->taps};
    for (int64_t tap = 0; tap < all->taps; tap++)
        block_convert(job->vectors, job->real, dense_stream(job->packed + job->places[tap] * row_bytes, 0),
                      job->weight->dtype, stream_at(own, job->weight->dtype, tap, 0), 1, all->groups);
}

static void fill(Cpu *cpu, void *packed, const void *context) {
    Job *job = (Job *)context;
    job->packed = packed;
    for (int64_t tap = 0; tap < job->filters->taps; tap++)
        job->places[tap] = place_of_tap(job->filters, tap);
    if (job->filters->is_depthwise)
        pack_depthwise(job);
    else
        parallel_for(cpu, job->threads, job->filters->groups * job->panels * job->pieces, pack_pieces, job);
}

bool filters_pack(Filters *filters, Cpu *cpu) {
    const PixelKernels *kernels = filters->kernels;
    Job job;
    job.filters = filters;
    job.vectors = &cpu->vectors;
    job.weight = &filters->task->inputs[1];
    job.real = dtype_family(job.weight->dtype);
    job.piece_channels = round_up(divide_up(PIECE_ROWS, filters->taps), filters->taps > PIECE_ROWS / 4 ? 2 : 16);
    job.pieces = divide_up(filters->channels, job.piece_channels);
    job.panels = divide_up(filters->count, kernels->panel_width);
    job.piece_bytes = job.piece_channels * filters->taps * kernels->panel_width * dtype_size(job.real);
    int64_t items = filters->groups * job.panels * job.pieces;
    int64_t count = filters->is_depthwise ? filters->taps * round_up(filters->groups, kernels->lanes)
                                          : filters_panel_offset(filters, filters->groups, 0);
    job.threads = cpu_start_work(cpu, items, (double)count / (double)items);
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(2 * job.piece_bytes * job.threads))))
        return false;

    const int64_t *periods = filters->periods;
    int64_t form = (int64_t)filters->side << 2 | filters->in_pairs << 1 | filters->is_adjoint;
    Recipe recipe = {fill, (size_t)(count * dtype_size(job.real)),
                     .parameters = {form, filters->groups, periods[0], periods[1], periods[2]}};
    if ((filters->packed = cpu_derived(cpu, filters->task, 1, &recipe, &job)))
        return true;
    if (recipe.size >= cpu->widened.size && !cpu_grow_scratch(cpu, &cpu->widened, recipe.size))
        return false;
    fill(cpu, cpu->widened.bytes, &job);
    filters->packed = cpu->widened.bytes;
    return true;
}
