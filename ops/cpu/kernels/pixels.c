#include "ops/cpu/kernels/pixels.h"

#include "ops/cpu/space.h"

#include <string.h>

bool pixels_plan(Pixels *pixels, const VectorSet *vectors, const Window *window, const Operand *image,
                 const Operand *feature_map) {
    WindowGeometry geometry = window_geometry(window);
    int64_t plane = geometry.feature_plane;
    if (geometry.is_pointwise) /* Its planes are moved as one long row. */
        geometry = window_geometry(&(Window){1, 1, {1}, {1}, {1}, {0}, {plane}, {plane}});
    *pixels = (Pixels){.vectors = vectors,
                       .image = image,
                       .feature_map = feature_map,
                       .image_plane = geometry.image_plane,
                       .feature_plane = plane,
                       .taps = geometry.taps,
                       .padded_plane = 1};
    memcpy(pixels->slides, geometry.slides, sizeof geometry.slides);
    for (int k = 0; k < MAX_WINDOW_RANK; k++) {
        const Slide *slide = &pixels->slides[k];
        int64_t lead = larger(0, slide->padding), spread = (slide->size - 1) * slide->dilation;
        int64_t covered = lead - slide->padding + (slide->feature_map - 1) * slide->stride + spread + 1;
        pixels->leads[k] = lead;
        pixels->extents[k] = larger(lead + slide->image, covered);
        if (pixels->extents[k] > 3 * slide->image)
            return false;
        pixels->padded_plane *= pixels->extents[k];
        pixels->reach = pixels->reach * pixels->extents[k] + spread;
    }
    return true;
}

/* `index` has the image's number, and then the position on each axis. */
static int64_t window_start(const Pixels *pixels, const int64_t *index) {
    int64_t pixel = index[0];
    for (int k = 0; k < MAX_WINDOW_RANK; k++)
        pixel = pixel * pixels->extents[k] + index[k + 1] * pixels->slides[k].stride + pixels->leads[k] -
                pixels->slides[k].padding;
    return pixel;
}

#define FEATURE_SIZES(pixels)                                                                                          \
    { INT64_MAX, (pixels)->slides[0].feature_map, (pixels)->slides[1].feature_map, (pixels)->slides[2].feature_map }

Span pixels_under(const Pixels *pixels, Span positions) {
    int64_t first[MAX_WINDOW_RANK + 1], last[MAX_WINDOW_RANK + 1], sizes[] = FEATURE_SIZES(pixels);
    index_from_place(first, positions.first, sizes, COUNT_OF(sizes));
    index_from_place(last, positions.first + positions.count - 1, sizes, COUNT_OF(sizes));
    int64_t start = window_start(pixels, first);
    return (Span){start, window_start(pixels, last) + pixels->reach + 1 - start};
}

void pixels_list_windows(const Pixels *pixels, Span positions, int64_t origin, int64_t *offsets) {
    int64_t index[MAX_WINDOW_RANK + 1], sizes[] = FEATURE_SIZES(pixels);
    index_from_place(index, positions.first, sizes, COUNT_OF(sizes));
    for (int64_t i = 0; i < positions.count; i++, index_advance(index, sizes, COUNT_OF(sizes)))
        offsets[i] = (window_start(pixels, index) - origin) * pixels->image->sizes[1];
}

void pixels_list_taps(const Pixels *pixels, int64_t *offsets) {
    const Slide *slides = pixels->slides;
    for (int64_t z = 0; z < slides[0].size; z++)
        for (int64_t y = 0; y < slides[1].size; y++)
            for (int64_t x = 0; x < slides[2].size; x++) {
                int64_t row = z * slides[0].dilation * pixels->extents[1] + y * slides[1].dilation;
                *offsets++ = (row * pixels->extents[2] + x * slides[2].dilation) * pixels->image->sizes[1];
            }
}

/* Moves `count` neighbouring places of every channel of one of the array's items. */
static void move(const Pixels *pixels, const Operand *array, int64_t plane, int64_t item, Span places, Stream staged,
                 bool to_array) {
    Stream own = stream_at(dense_stream(array->address, plane), array->dtype, item * array->sizes[1], places.first);
    block_convert(pixels->vectors, array->dtype, to_array ? own : staged, array->dtype, to_array ? staged : own,
                  array->sizes[1], places.count);
}

void pixels_move_image(const Pixels *pixels, Span span, char *staged, bool to_array) {
    const Slide *slides = pixels->slides;
    const int64_t *leads = pixels->leads, width = pixels->extents[2], end = span.first + span.count;
    Stream all = {staged, 1, pixels->image->sizes[1]};
    if (!to_array && pixels->padded_plane > pixels->image_plane)
        memset(staged, 0, (size_t)(span.count * all.column_stride * dtype_size(pixels->image->dtype)));
    int64_t row[3], sizes[] = {INT64_MAX, pixels->extents[0], pixels->extents[1]};
    index_from_place(row, span.first / width, sizes, 3);
    for (int64_t start = span.first / width * width + leads[2]; start < end;
         start += width, index_advance(row, sizes, 3)) {
        int64_t z = row[1] - leads[0], y = row[2] - leads[1];
        int64_t first = larger(start, span.first), count = smaller(start + slides[2].image, end) - first;
        if (z >= 0 && z < slides[0].image && y >= 0 && y < slides[1].image && count > 0)
            move(pixels, pixels->image, pixels->image_plane, row[0],
                 (Span){(z * slides[1].image + y) * slides[2].image + first - start, count},
                 stream_at(all, pixels->image->dtype, 0, first - span.first), to_array);
    }
}

void pixels_move_features(const Pixels *pixels, Span positions, Stream staged, bool to_array) {
    int64_t plane = pixels->feature_plane, item = positions.first / plane;
    Span places = {positions.first % plane, 0};
    for (int64_t done = 0; done < positions.count; done += places.count, item++, places.first = 0) {
        places.count = smaller(plane - places.first, positions.count - done);
        move(pixels, pixels->feature_map, plane, item, places, stream_at(staged, pixels->feature_map->dtype, 0, done),
             to_array);
    }
}
