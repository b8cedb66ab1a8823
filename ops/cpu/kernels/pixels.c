#include "ops/cpu/kernels/pixels.h"

#include "ops/cpu/space.h"

#include <string.h>

void sweep_init(Sweep *sweep, const Operand *array, const Slide slides[MAX_WINDOW_RANK], char *outside) {
    memcpy(sweep->slides, slides, sizeof sweep->slides);
    sweep->pixels = array->address;
    sweep->outside = outside;
    sweep->pixel_bytes = array->sizes[1] * dtype_size(array->dtype);
    sweep->positions = array->sizes[0] * slides[0].feature_map * slides[1].feature_map * slides[2].feature_map;
    sweep->taps = 0;
    /* Offsets are used only for a window that is wholly inside. Those of one that never is may wrap. */
    for (int64_t z = 0; z < slides[0].size; z++) {
        for (int64_t y = 0; y < slides[1].size; y++) {
            uint64_t row = (uint64_t)(z * slides[0].dilation) * (uint64_t)slides[1].image + y * slides[1].dilation;
            for (int64_t x = 0; x < slides[2].size; x++)
                sweep->tap_offsets[sweep->taps++] =
                    (int64_t)((row * (uint64_t)slides[2].image + x * slides[2].dilation) * sweep->pixel_bytes);
        }
    }
}

void sweep_init_plain(Sweep *sweep, const Operand *array) {
    int64_t plane = product_of(array->sizes + 2, array->rank - 2);
    sweep_init(
        sweep, array,
        window_geometry(
            &(Window){.rank = 1, .size = {1}, .stride = {1}, .dilation = {1}, .image = {plane}, .feature_map = {plane}})
            .slides,
        NULL);
}

static inline bool is_inside(const Slide *slide, int64_t start) {
    return start >= 0 && start + (slide->size - 1) * slide->dilation < slide->image;
}

/* For a window that starts at `starts` in an image, and may lie partly outside it. */
static char **list_window(const Sweep *sweep, int64_t image, const int64_t starts[MAX_WINDOW_RANK], char **table) {
    const Slide *slides = sweep->slides;
    for (int64_t i = 0, z = starts[0]; i < slides[0].size; i++, z += slides[0].dilation) {
        for (int64_t j = 0, y = starts[1]; j < slides[1].size; j++, y += slides[1].dilation) {
            bool has_row = (uint64_t)z < (uint64_t)slides[0].image && (uint64_t)y < (uint64_t)slides[1].image;
            int64_t row = has_row ? ((image * slides[0].image + z) * slides[1].image + y) * slides[2].image : 0;
            for (int64_t k = 0, x = starts[2]; k < slides[2].size; k++, x += slides[2].dilation) {
                bool has_pixel = has_row && (uint64_t)x < (uint64_t)slides[2].image;
                *table++ = has_pixel ? sweep->pixels + (row + x) * sweep->pixel_bytes : sweep->outside;
            }
        }
    }
    return table;
}

/* For `count` positions along one row of the grid. `index` has the image's number, and the first position. */
static char **list_row(const Sweep *sweep, const int64_t index[], int64_t count, char **restrict table) {
    const Slide *slides = sweep->slides, along = slides[2];
    int64_t starts[MAX_WINDOW_RANK];
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++)
        starts[axis] = index[axis + 1] * slides[axis].stride - slides[axis].padding;
    const bool has_rows = is_inside(&slides[0], starts[0]) && is_inside(&slides[1], starts[1]);
    const int64_t row = has_rows ? (index[0] * slides[0].image + starts[0]) * slides[1].image + starts[1] : 0;
    const int64_t taps = sweep->taps, pixel_bytes = sweep->pixel_bytes, *restrict offsets = sweep->tap_offsets;
    char *pixels = sweep->pixels + row * along.image * pixel_bytes;
    for (int64_t x = starts[2]; count > 0; count--, x += along.stride) {
        if (!has_rows || !is_inside(&along, x)) {
            table = list_window(sweep, index[0], (int64_t[]){starts[0], starts[1], x}, table);
        } else if (taps == 1) {
            *table++ = pixels + x * pixel_bytes;
        } else {
            for (int64_t tap = 0; tap < taps; tap++)
                table[tap] = pixels + x * pixel_bytes + offsets[tap];
            table += taps;
        }
    }
    return table;
}

void sweep_list(const Sweep *sweep, Span positions, char **table) {
    const Slide *slides = sweep->slides;
    int64_t index[4], sizes[] = {INT64_MAX, slides[0].feature_map, slides[1].feature_map, slides[2].feature_map};
    index_from_place(index, positions.first, sizes, 4);
    for (int64_t left = positions.count, count; left > 0; left -= count, index[3] = 0, index_advance(index, sizes, 3)) {
        count = smaller(left, sizes[3] - index[3]);
        table = list_row(sweep, index, count, table);
    }
}

enum {
    /* With fewer channels than this along them, vectors are mostly empty. */
    FEWEST_CHANNELS = 12,
    /* Few channels in and out are not worth a change of layout. */
    NARROW_IMAGE = 8,
    NARROW_FEATURE_MAP = 24,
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
    if (!window->channels_last && channels < NARROW_IMAGE && filters < NARROW_FEATURE_MAP)
        return false;
    if (primitive == PRIMITIVE_CONVOLVE_WEIGHT)
        return (double)channels * taps >= FEWEST_CHANNELS;
    return (primitive == PRIMITIVE_CONVOLVE ? filters : channels) >= FEWEST_CHANNELS;
}
