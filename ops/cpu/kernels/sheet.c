#include "ops/cpu/kernels/sheet.h"

#include "ops/cpu/space.h"

#include <math.h>
#include <string.h>

enum {
    SHEET_ELEMENTS = 1 << 16, /* So that it stays in the L2 cache. */
    NEAR_ELEMENTS = 1 << 13,  /* Few lines may be longer, while they all fit in the L1 cache. */
    HUGE_SHEET_ELEMENTS = 1 << 24,
    SHORTEST_LINE = 384,
    LONGEST_LINE = 1024,
    COPY_COST = 5, /* Of moving a vector, in multiplications. */
};

static int64_t halo_of(const SheetAxis *axis) {
    return (axis->slide.size - 1) / axis->phases * axis->shift;
}

static int64_t run_length(const Sheet *sheet, int64_t images, int64_t positions) {
    int64_t last = images - 1;
    for (int k = 0; k < MAX_WINDOW_RANK; k++)
        last = last * sheet->axes[k].extent + (k == sheet->band_axis ? positions : sheet->axes[k].band) - 1;
    return last + 1;
}

/* False if it leaves far too much unused. */
static bool choose_phases(Sheet *sheet, unsigned unfolded) {
    sheet->phases = sheet->plane = 1;
    for (int k = 0; k < MAX_WINDOW_RANK; k++) {
        SheetAxis *axis = &sheet->axes[k];
        const Slide *slide = &axis->slide;
        int64_t period = slide_period(slide), common = slide->stride / period;
        if (unfolded >> k & 1 && period >= slide->size)
            return false;
        axis->phases = unfolded >> k & 1 ? slide->size : smaller(period, slide->size);
        axis->shift = slide->dilation / common;
        axis->band = slide->feature_map;
        axis->extent = slide->feature_map + halo_of(axis);
        if (halo_of(axis) > 2 * slide->feature_map)
            return false;
        sheet->phases *= axis->phases;
        sheet->plane *= axis->extent;
    }
    return true;
}

static void choose_parts(Sheet *sheet, Primitive primitive, bool bunches) {
    int64_t lines = sheet->image_channels * sheet->phases;
    int64_t wanted = smaller(LONGEST_LINE, larger(SHORTEST_LINE, SHEET_ELEMENTS / lines));
    wanted = larger(wanted, NEAR_ELEMENTS / (lines + sheet->feature_channels));
    SheetAxis *axis = &sheet->axes[sheet->band_axis];
    int64_t slice = sheet->plane / axis->extent, halo = halo_of(axis);
    /* The transposed matmul is done over the halo too. */
    int64_t band = larger(divide_up(wanted, slice), primitive == PRIMITIVE_CONVOLVE_TRANSPOSED ? 8 * halo : halo);
    axis->band = divide_up(axis->slide.feature_map, larger(1, axis->slide.feature_map / band));
    axis->extent = axis->band + halo;
    sheet->bands = divide_up(axis->slide.feature_map, axis->band);
    sheet->plane = slice * axis->extent;
    sheet->bunches = divide_up(sheet->batch, bunches ? larger(1, wanted / sheet->plane) : 1);
    sheet->bunch = divide_up(sheet->batch, sheet->bunches);
}

static double cost_of(const Sheet *sheet, Primitive primitive, int lanes) {
    int64_t line = sheet->bunch * sheet->plane, width = sheet->axes[MAX_WINDOW_RANK - 1].extent;
    int64_t run = primitive == PRIMITIVE_CONVOLVE_TRANSPOSED
                      ? line
                      : run_length(sheet, sheet->bunch, sheet->axes[sheet->band_axis].band);
    int64_t overhead = primitive == PRIMITIVE_CONVOLVE_WEIGHT ? 6 : 1; /* Of finishing a tile, in vectors. */
    double multiplies =
        (double)sheet->taps * (double)sheet->feature_channels * (double)(divide_up(run, lanes) + overhead);
    int64_t copies = sheet->phases * (line / width * divide_up(width, lanes) + 4 * sheet->bunch);
    /* Unfolding a very wide window would save half the multiplications, and take gigabytes. */
    double elements = (double)sheet->image_channels * (double)sheet->phases * (double)line;
    double excess = fmax(1, elements / HUGE_SHEET_ELEMENTS);
    return (multiplies + COPY_COST * (double)copies) * (double)(sheet->bunches * sheet->bands) * excess;
}

void sheet_plan(Sheet *sheet, const Window *window, Primitive primitive, const Operand *image,
                const Operand *feature_map, int lanes) {
    WindowGeometry geometry = window_geometry(window);
    const Slide *slides = geometry.slides;
    Sheet trial = {.batch = image->sizes[0],
                   .groups = window->groups,
                   .image_channels = image->sizes[1] / window->groups,
                   .feature_channels = feature_map->sizes[1] / window->groups,
                   .band_axis = MAX_WINDOW_RANK - 1,
                   .taps = geometry.taps};
    for (int k = MAX_WINDOW_RANK; k-- > 0;) {
        trial.axes[k].slide = slides[k];
        trial.band_axis = slides[k].feature_map > 1 ? k : trial.band_axis;
    }
    double least = INFINITY;
    for (unsigned choice = 0; choice < 2 << MAX_WINDOW_RANK; choice++) {
        if (!choose_phases(&trial, choice >> 1))
            continue;
        choose_parts(&trial, primitive, choice & 1);
        double cost = cost_of(&trial, primitive, lanes);
        if (cost < least) {
            least = cost;
            *sheet = trial;
        }
    }
    sheet->reach = 0;
    for (int k = 0; k < MAX_WINDOW_RANK; k++)
        sheet->reach = sheet->reach * sheet->axes[k].extent + halo_of(&sheet->axes[k]);
    /* An odd number of vectors spreads the lines over the cache's sets, and a spare one may be read past a run. */
    sheet->line_stride = ((divide_up(sheet->bunch * sheet->plane, lanes) + 1) | 1) * lanes;
}

Part sheet_part(const Sheet *sheet, int64_t number) {
    const SheetAxis *axis = &sheet->axes[sheet->band_axis];
    Part part = {.group = number / sheet->bands / sheet->bunches,
                 .first_image = number / sheet->bands % sheet->bunches * sheet->bunch,
                 .first_position = number % sheet->bands * axis->band};
    part.images = smaller(sheet->bunch, sheet->batch - part.first_image);
    part.positions = smaller(axis->band, axis->slide.feature_map - part.first_position);
    part.run = run_length(sheet, part.images, part.positions);
    return part;
}

int64_t sheet_locate_tap(const Sheet *sheet, int64_t tap, int64_t *phase) {
    int64_t offset = 0, later_taps = sheet->taps;
    *phase = 0;
    for (const SheetAxis *axis = sheet->axes; axis < sheet->axes + MAX_WINDOW_RANK; axis++) {
        later_taps /= axis->slide.size;
        int64_t own = tap / later_taps % axis->slide.size;
        *phase = *phase * axis->phases + own % axis->phases;
        offset = offset * axis->extent + own / axis->phases * axis->shift;
    }
    return offset;
}

/* Position i of a line's plane, on one axis, is element start + i * step of the array's, if i is below count. */
typedef struct Sampling {
    int64_t start, step, count, limit;
} Sampling;

/* The same lines of each channel, on their way to or from the array. */
typedef struct Transfer {
    const Operand *array;
    int64_t channels, channel_stride; /* The stride is that of the lines. */
    Primitive primitive;              /* COPY or ADD, for writing to the array. */
    bool to_array;
    Sampling samplings[MAX_WINDOW_RANK];
} Transfer;

static void transfer_lines(const Cpu *cpu, const Sheet *sheet, const Part *part, const Transfer *transfer,
                           char *lines) {
    enum { RANK = MAX_WINDOW_RANK + 2 };
    int64_t array_strides[RANK], line_strides[RANK], sizes[RANK] = {part->images, transfer->channels};
    int64_t array_offset = 0, line_offset = 0, array_plane = 1, line_plane = 1;
    for (int k = MAX_WINDOW_RANK; k-- > 0;) {
        Sampling sampling = transfer->samplings[k];
        Span span = span_inside(sampling.start, sampling.step, sampling.count, sampling.limit);
        if (span.count == 0)
            return;
        sizes[k + 2] = span.count;
        array_strides[k + 2] = sampling.step * array_plane;
        line_strides[k + 2] = line_plane;
        array_offset += (sampling.start + span.first * sampling.step) * array_plane;
        line_offset += span.first * line_plane;
        array_plane *= sampling.limit;
        line_plane *= sheet->axes[k].extent;
    }
    array_strides[0] = transfer->array->sizes[1] * array_plane;
    array_strides[1] = array_plane;
    line_strides[0] = line_plane;
    line_strides[1] = transfer->channel_stride;
    array_offset += part->first_image * array_strides[0] + part->group * transfer->channels * array_plane;

    Space space;
    space.rank = 0;
    for (int k = 0; k < RANK; k++)
        space_extend(&space, sizes[k], 2, (int64_t[]){line_strides[k], array_strides[k]});
    space_finish(&space);
    Tiling tiling = tiling_of(space.sizes, space.rank, tiling_row_axis(space.sizes, space.rank), INT64_MAX, INT64_MAX);
    Dtype dtype = transfer->array->dtype;
    char *origins[] = {lines + line_offset * dtype_size(dtype),
                       (char *)transfer->array->address + array_offset * dtype_size(dtype)};
    int to = transfer->to_array, from = !to;
    Call call = {
        .vectors = &cpu->vectors, .primitive = to ? transfer->primitive : PRIMITIVE_COPY, .from = dtype, .to = dtype};
    call.streams[0] = call.streams[2] = tile_stream(&tiling, NULL, space.strides[to]);
    call.streams[1] = tile_stream(&tiling, NULL, space.strides[from]);
    call_prepare(&call);
    int64_t index[MAX_RANK] = {0};
    for (int64_t left = tiling_count(&tiling); left > 0; left--, tiling_advance(&tiling, index)) {
        call.streams[0].address = call.streams[2].address =
            origins[to] + index_offset(index, space.strides[to], space.rank) * dtype_size(dtype);
        call.streams[1].address =
            origins[from] + index_offset(index, space.strides[from], space.rank) * dtype_size(dtype);
        call.loop(&call, tiling.rows, tiling.columns);
    }
}

void sheet_move_image(const Cpu *cpu, const Sheet *sheet, const Part *part, const Operand *image, char *lines,
                      bool to_array) {
    int64_t line_bytes = sheet->line_stride * dtype_size(image->dtype);
    if (!to_array)
        memset(lines, 0, (size_t)(sheet->image_channels * sheet->phases * line_bytes));
    Transfer transfer = {image, sheet->image_channels, sheet->phases * sheet->line_stride, PRIMITIVE_ADD, to_array,
                         {{0}}};
    int64_t phase[MAX_WINDOW_RANK] = {0};
    const int64_t phases[] = {sheet->axes[0].phases, sheet->axes[1].phases, sheet->axes[2].phases};
    for (int64_t line = 0; line < sheet->phases; line++, index_advance(phase, phases, MAX_WINDOW_RANK)) {
        for (int k = 0; k < MAX_WINDOW_RANK; k++) {
            const Slide *slide = &sheet->axes[k].slide;
            int64_t first = k == sheet->band_axis ? part->first_position : 0;
            transfer.samplings[k] = (Sampling){first * slide->stride + phase[k] * slide->dilation - slide->padding,
                                               slide->stride, sheet->axes[k].extent, slide->image};
        }
        transfer_lines(cpu, sheet, part, &transfer, lines + line * line_bytes);
    }
}

void sheet_move_features(const Cpu *cpu, const Sheet *sheet, const Part *part, const Operand *feature_map, char *lines,
                         bool to_array) {
    if (!to_array)
        memset(lines, 0, (size_t)(sheet->feature_channels * sheet->line_stride * dtype_size(feature_map->dtype)));
    Transfer transfer = {feature_map, sheet->feature_channels, sheet->line_stride, PRIMITIVE_COPY, to_array, {{0}}};
    for (int k = 0; k < MAX_WINDOW_RANK; k++)
        transfer.samplings[k] = (Sampling){k == sheet->band_axis ? part->first_position : 0, 1, sheet->axes[k].band,
                                           sheet->axes[k].slide.feature_map};
    transfer_lines(cpu, sheet, part, &transfer, lines);
}
