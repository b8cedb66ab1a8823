/* The tasks that work along the lines of a dense array: extremes, scans, sorting, top-k and searching. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

bool gpu_arg_reduce(Gpu *gpu, const Task *task) {
    static const Template template = {"order", "arg_reduce", "ArgReduceArguments"};
    const AxisAttributes *attributes = task->attributes;
    const Operand *input = task->inputs;
    Lines lines = lines_along(input, attributes->axis);
    ArgReduceArguments arguments = {.inner = lines.inner, .input = input->address, .output = task->output.address};
    Teams *teams = &arguments.teams;
    const Kernel *kernel = kernel_instance(gpu, &template, task_reach(task), kernel_type(input->dtype),
                                           attributes->reverse ? "true" : "false", NULL);
    if (!kernel ||
        !teams_arrange(gpu, teams, operand_count(&task->output), lines.length.size, lines.inner.size > 1, 1) ||
        !launch(gpu, kernel, (int64_t)teams->tiles * teams->parts, &arguments, sizeof arguments))
        return false;
    teams->pass = 1;
    return teams->parts == 1 || launch(gpu, kernel, teams->tiles, &arguments, sizeof arguments);
}

static bool scans_by_warps(Lines lines) {
    return lines.inner.size == 1 && lines.length.size >= WARP_THREADS;
}

static Lines segments_of(Lines lines) {
    int64_t segments = divide_up(lines.length.size, scans_by_warps(lines) ? WARP_SCAN_SEGMENT : SCAN_SEGMENT);
    return (Lines){lines.count / lines.length.size * segments, divider_for(segments), lines.inner};
}

/* `spare` has room for the totals of the segments, for those of their own scan, and so on. */
static bool scan(Gpu *gpu, Dtype dtype, Combine combine, Lines lines, ScanArguments arguments, char *spare) {
    static const Template by_threads = {"scan", "scan", "ScanArguments"},
                          by_warps = {"scan", "scan_by_warps", "ScanArguments"};
    const Template *template = scans_by_warps(lines) ? &by_warps : &by_threads;
    const char *type = kernel_type(dtype), *way = combine_type(combine);
    Lines segments = arguments.segments = segments_of(lines);
    arguments.length = lines.length.size;
    int64_t threads = segments.count * (template == &by_warps ? WARP_THREADS : 1);
    if (segments.length.size > 1) {
        Dtype wide = wide_dtype(dtype);
        arguments.totals = spare;
        gpu->host->bytes_moved += lines.count * dtype_size(dtype);
        if (!launch_over(gpu, kernel_instance(gpu, template, lines.count, type, way, "true"), threads, &arguments,
                         sizeof arguments) ||
            !scan(gpu, wide, combine, segments, (ScanArguments){.input = spare, .output = spare},
                  spare + segments.count * dtype_size(wide)))
            return false;
    }
    return launch_over(gpu, kernel_instance(gpu, template, lines.count, type, way, "false"), threads, &arguments,
                       sizeof arguments);
}

bool gpu_scan(Gpu *gpu, const Task *task) {
    const AxisAttributes *attributes = task->attributes;
    const Operand *input = task->inputs;
    Lines lines = lines_along(input, attributes->axis);
    int64_t totals = 0;
    for (Lines level = segments_of(lines); level.length.size > 1; level = segments_of(level))
        totals += level.count;
    char *spare = gpu_scratch(gpu, SCRATCH_PARTIALS, totals * dtype_size(wide_dtype(input->dtype)));
    ScanArguments arguments = {.reverse = attributes->reverse, .input = input->address, .output = task->output.address};
    return spare && scan(gpu, input->dtype, attributes->combine, lines, arguments, spare);
}

static int64_t next_run(int64_t run) {
    return run == 1 ? SORT_RUN : 2 * run;
}

/* Keys and places go back and forth between two buffers, starting so that the last pass writes the output. */
bool gpu_argsort(Gpu *gpu, const Task *task) {
    static const Template template = {"order", "sort_pass", "SortArguments"};
    const AxisAttributes *attributes = task->attributes;
    const Operand *input = task->inputs;
    Lines lines = lines_along(input, attributes->axis);
    int64_t keys_size = lines.count * dtype_size(input->dtype);
    int64_t *spare = gpu_scratch(gpu, SCRATCH_PARTIALS, lines.count * sizeof *spare + 2 * keys_size);
    const Kernel *kernel =
        spare ? kernel_instance(gpu, &template, task_reach(task), kernel_type(input->dtype), NULL, NULL) : NULL;
    if (!kernel)
        return false;

    int passes = 1;
    for (int64_t run = SORT_RUN; run < lines.length.size; run *= 2)
        passes++;
    SortArguments arguments = {.lines = lines, .run = 1, .descending = attributes->reverse, .keys = input->address};
    while (passes-- > 0) {
        arguments.sorted_keys = (char *)(spare + lines.count) + passes % 2 * keys_size;
        arguments.sorted_places = passes % 2 ? spare : task->output.address;
        if (!launch_over(gpu, kernel, lines.count, &arguments, sizeof arguments))
            return false;
        arguments.keys = arguments.sorted_keys;
        arguments.places = arguments.sorted_places;
        arguments.run = next_run(arguments.run);
    }
    return true;
}

_Static_assert(4 * MOST_GPU_TOP_K <= TOP_K_SLOTS, "each round must leave much less than it is given");

static int64_t survivors_of(int64_t length, int64_t count) {
    return divide_up(length, TOP_K_SLOTS) * count;
}

/* Each round cuts every tile of a line down to its best, until the line is one tile. The rounds' survivors go back and
 * forth between two buffers. */
bool gpu_top_k(Gpu *gpu, const Task *task) {
    static const Template template = {"order", "top_k", "TopKArguments"};
    const AxisAttributes *attributes = task->attributes;
    const Operand *input = task->inputs;
    const Lines lines = lines_along(input, attributes->axis);
    const int64_t line_count = lines.count / lines.length.size, count = attributes->count;
    const int64_t room = lines.length.size > TOP_K_SLOTS ? line_count * survivors_of(lines.length.size, count) : 0;
    int64_t *spare = gpu_scratch(gpu, SCRATCH_PARTIALS, 4 * room * sizeof *spare);
    const Kernel *kernel =
        spare ? kernel_instance(gpu, &template, task_reach(task), kernel_type(input->dtype), NULL, NULL) : NULL;
    TopKArguments arguments = {.length = lines.length.size,
                               .count = count,
                               .inner = lines.inner,
                               .kept_size = 1 << ceiling_log(count),
                               .descending = attributes->reverse,
                               .keys = input->address};
    for (int round = 0;; round++) {
        bool is_last = arguments.length <= TOP_K_SLOTS;
        arguments.tile_size = is_last ? 1 << ceiling_log(arguments.length) : TOP_K_SLOTS;
        arguments.line_tiles = divider_for(divide_up(arguments.length, arguments.tile_size));
        arguments.tile_count = line_count * arguments.line_tiles.size;
        arguments.best_places = is_last ? task->further_outputs[0].address : spare + round % 2 * room;
        arguments.best_keys = is_last ? task->output.address : spare + (2 + round % 2) * room;
        if (!launch(gpu, kernel, divide_up(arguments.tile_count, TOP_K_SLOTS / arguments.tile_size), &arguments,
                    sizeof arguments))
            return false;
        if (is_last)
            return true;
        arguments.keys = arguments.best_keys;
        arguments.places = arguments.best_places;
        arguments.length = survivors_of(arguments.length, count);
    }
}

bool gpu_search_sorted(Gpu *gpu, const Task *task) {
    static const Template template = {"order", "search_sorted", "SearchArguments"};
    const AxisAttributes *attributes = task->attributes;
    const Operand *sorted = &task->inputs[0], *values = &task->inputs[1];
    int64_t count = operand_count(values);
    SearchArguments arguments = {
        .count = count,
        .length = sorted->sizes[sorted->rank - 1],
        .after_equals = attributes->reverse,
        .row_values = divider_for(count / count_axes(sorted, 0, sorted->rank - 1)),
        .sorted = sorted->address,
        .values = values->address,
        .output = task->output.address,
    };
    return launch_over(gpu, kernel_instance(gpu, &template, task_reach(task), kernel_type(sorted->dtype), NULL, NULL),
                       count, &arguments, sizeof arguments);
}
