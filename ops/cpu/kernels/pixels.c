#include "ops/cpu/kernels/pixels.h"

#include "ops/cpu/space.h"

#include <string.h>

static bool stays_in_place(const Slide *slide) {
    return slide->size == 1 && slide->stride == 1 && slide->padding == 0 && slide->image == slide->feature_map;
}

static const Slide UNIT_SLIDE = {.size = 1, .stride = 1, .dilation = 1, .image = 1, .feature_map = 1};

void sweep_init(Sweep *sweep, const Operand *array, const Slide slides[MAX_WINDOW_RANK]) {
    memcpy(sweep->slides, slides, sizeof sweep->slides);
    sweep->pixels = array->address;
    sweep->outside = NULL;
    sweep->dtype = array->dtype;
    sweep->batch = array->sizes[0];
    sweep->channels = array->sizes[1];
    sweep->pixel_bytes = sweep->channels * dtype_size(array->dtype);
    sweep->positions = sweep->batch * slides[0].feature_map * slides[1].feature_map * slides[2].feature_map;
    if (stays_in_place(&slides[0]) && stays_in_place(&slides[1]) && stays_in_place(&slides[2])) {
        sweep->slides[0] = sweep->slides[1] = UNIT_SLIDE; /* It is all one long row. */
        sweep->slides[2].image = sweep->slides[2].feature_map = sweep->positions;
        sweep->batch = 1;
    }
    sweep->taps = slides[0].size * slides[1].size * slides[2].size;
}

void sweep_init_plain(Sweep *sweep, const Operand *array) {
    Slide slides[] = {UNIT_SLIDE, UNIT_SLIDE, UNIT_SLIDE};
    slides[2].image = slides[2].feature_map = product_of(array->sizes + 2, array->rank - 2);
    sweep_init(sweep, array, slides);
}

/* Lists one tap for `count` positions along a row of the image. It starts at pixel `x`, which may be outside. */
static inline void list_tap(const Sweep *sweep, char *row, int64_t x, int64_t count, char **table) {
    const int64_t taps = sweep->taps, stride = sweep->slides[2].stride, width = row ? sweep->slides[2].image : 0;
    const int64_t pixel_bytes = sweep->pixel_bytes;
    char *const outside = sweep->outside;
    for (; count > 0 && x < 0; count--, x += stride, table += taps)
        *table = outside;
    for (; count > 0 && x + (count - 1) * stride >= width; count--)
        table[(count - 1) * taps] = outside;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        table[i * taps] = row + (x + i * stride) * pixel_bytes;
}

/* For `count` positions along one row of the grid. `index` has the image's number, and the first position. */
static void list_row(const Sweep *sweep, const int64_t index[], int64_t count, char **table) {
    const Slide *slides = sweep->slides;
    int64_t starts[MAX_WINDOW_RANK];
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++)
        starts[axis] = index[axis + 1] * slides[axis].stride - slides[axis].padding;
    for (int64_t i = 0, z = starts[0]; i < slides[0].size; i++, z += slides[0].dilation) {
        for (int64_t j = 0, y = starts[1]; j < slides[1].size; j++, y += slides[1].dilation) {
            bool has_row = (uint64_t)z < (uint64_t)slides[0].image && (uint64_t)y < (uint64_t)slides[1].image;
            int64_t number = has_row ? (index[0] * slides[0].image + z) * slides[1].image + y : 0;
            char *row = has_row ? sweep->pixels + number * slides[2].image * sweep->pixel_bytes : NULL;
            for (int64_t k = 0; k < slides[2].size; k++)
                list_tap(sweep, row, starts[2] + k * slides[2].dilation, count, table++);
        }
    }
}

#define GRID_SIZES(slides)                                                                                             \
    { INT64_MAX, (slides)[0].feature_map, (slides)[1].feature_map, (slides)[2].feature_map }

void sweep_list(const Sweep *sweep, Span positions, char **table) {
    int64_t index[4], sizes[] = GRID_SIZES(sweep->slides);
    index_from_place(index, positions.first, sizes, 4);
    for (int64_t left = positions.count, count; left > 0; left -= count, table += count * sweep->taps) {
        count = smaller(left, sizes[3] - index[3]);
        list_row(sweep, index, count, table);
        index[3] = 0;
        index_advance(index, sizes, 3);
    }
}

/* One more than the number of the last pixel that the window at a position sees. */
static int64_t window_end(const Sweep *sweep, int64_t position) {
    int64_t index[4], sizes[] = GRID_SIZES(sweep->slides);
    index_from_place(index, position, sizes, 4);
    int64_t pixel = index[0];
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        const Slide *slide = &sweep->slides[axis];
        int64_t last = index[axis + 1] * slide->stride - slide->padding + (slide->size - 1) * slide->dilation;
        pixel = pixel * slide->image + larger(0, smaller(last, slide->image - 1));
    }
    return pixel + 1;
}

/* A smaller array is in the L2 caches of the threads that wrote it, and a thread would fetch another's part. */
enum { FEWEST_FETCHED_BYTES = 2 << 20 };

Region sweep_region(const Sweep *sweep, Span positions, Span channels) {
    const Slide *along = &sweep->slides[2];
    int64_t last = smaller(positions.first + positions.count, sweep->positions) - 1;
    bool skips_pixels = along->size < along->stride && sweep->channels * dtype_size(sweep->dtype) == sweep->pixel_bytes;
    int64_t pixels = sweep->batch * sweep->slides[0].image * sweep->slides[1].image * along->image;
    if (pixels * sweep->pixel_bytes < FEWEST_FETCHED_BYTES || last < positions.first || skips_pixels)
        return (Region){0};
    int64_t first = window_end(sweep, positions.first - 1), count = larger(0, window_end(sweep, last) - first);
    const char *start = sweep->pixels + first * sweep->pixel_bytes;
    int64_t size = dtype_size(sweep->dtype);
    if (channels.count * size >= sweep->pixel_bytes)
        return (Region){start, 1, count * sweep->pixel_bytes, 0};
    return (Region){start + channels.first * size, count, channels.count * size, sweep->pixel_bytes};
}

typedef struct Padding {
    const VectorSet *vectors;
    const Sweep *from;
    char *rows;
    int64_t row_bytes;
} Padding;

static void pad_rows(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Padding *job = context;
    const Sweep *from = job->from;
    const Slide *along = &from->slides[2];
    Dtype real = dtype_family(from->dtype);
    int64_t length = along->image * from->channels;
    memset(job->rows + begin * job->row_bytes, 0, (size_t)((end - begin) * job->row_bytes));
    Stream padded = dense_stream(job->rows, job->row_bytes / dtype_size(real));
    block_convert(job->vectors, real, stream_at(padded, real, begin, along->padding * from->channels), from->dtype,
                  stream_at(dense_stream(from->pixels, length), from->dtype, begin, 0), end - begin, length);
}

bool rows_are_worth_merging(const Window *window, int64_t channels) {
    enum { FEW_CHANNELS = 16 };
    Slide along = slide_along(window, window->rank - 1);
    int64_t covered = (along.feature_map - 1) * along.stride + along.size;
    bool has_little_padding = along.padding >= 0 && larger(along.padding, covered) <= 2 * along.image;
    return channels < FEW_CHANNELS && window->groups == 1 && along.size > 1 && along.dilation == 1 &&
           has_little_padding;
}

bool sweep_merge_rows(Sweep *sweep, Cpu *cpu) {
    Slide *along = &sweep->slides[2];
    int64_t width = larger(along->padding + along->image, (along->feature_map - 1) * along->stride + along->size);
    Dtype real = dtype_family(sweep->dtype);
    int64_t rows = sweep->batch * sweep->slides[0].image * sweep->slides[1].image;
    Padding job = {&cpu->vectors, sweep, NULL, width * sweep->channels * dtype_size(real)};
    size_t bytes = (size_t)(rows * job.row_bytes);
    if (bytes >= cpu->paired.size && !cpu_grow_scratch(cpu, &cpu->paired, bytes))
        return false;
    job.rows = cpu->paired.bytes;
    parallel_for(cpu, cpu_start_work(cpu, rows, (double)(width * sweep->channels)), rows, pad_rows, &job);

    sweep->pixels = job.rows;
    sweep->dtype = real;
    sweep->pixel_bytes = sweep->channels * dtype_size(real);
    sweep->channels *= along->size;
    sweep->taps /= along->size;
    *along = (Slide){1, along->stride, 1, 0, width, along->feature_map};
    return true;
}

void slides_tile(Slide windows[MAX_WINDOW_RANK], Slide outputs[MAX_WINDOW_RANK], int64_t height, int64_t width) {
    for (int axis = 1; axis < MAX_WINDOW_RANK; axis++) {
        int64_t count = axis == 1 ? height : width;
        windows[axis].size += (count - 1) * windows[axis].stride;
        windows[axis].stride *= count;
        outputs[axis].stride = outputs[axis].size = count;
        windows[axis].feature_map = outputs[axis].feature_map = divide_up(windows[axis].feature_map, count);
    }
}

enum {
    /* With fewer channels than this along them, vectors are mostly empty. */
    FEWEST_CHANNELS = 12,
    /* A longer sum needs more precision than a float has. */
    MOST_POOLED_TAPS = 256,
};

bool cpu_prefers_channels_last(Device *device, Primitive primitive, const Window *window, Dtype dtype,
                               int64_t image_channels, int64_t feature_channels) {
    (void)device, (void)dtype;
    double taps = 1, phases = 1;
    for (int axis = 0; axis < window->rank; axis++) {
        taps *= (double)window->size[axis];
        phases *= (double)window->stride[axis];
    }
    if (primitive > PRIMITIVE_CONVOLVE_WEIGHT)
        return window->channels_last && taps <= MOST_POOLED_TAPS && image_channels >= FEWEST_CHANNELS;
    if (taps > MOST_PIXEL_TAPS || phases > MOST_PIXEL_TAPS)
        return false;
    if (is_depthwise(window, image_channels, feature_channels))
        return image_channels >= FEWEST_CHANNELS;

    int64_t channels = image_channels / window->groups, filters = feature_channels / window->groups;
    if (primitive == PRIMITIVE_CONVOLVE_TRANSPOSED)
        return channels >= FEWEST_CHANNELS;
    if (primitive == PRIMITIVE_CONVOLVE)
        return filters >= FEWEST_CHANNELS;
    bool saves_copying = window->channels_last && window->groups == 1;
    return (double)channels * taps >= FEWEST_CHANNELS && (filters >= FEWEST_CHANNELS || saves_copying);
}
