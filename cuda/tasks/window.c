/* Pooling; and convolution, where cuDNN does not take it, as a matmul with the unfolded image. */
#include "ops/device/window.h"
#include "cuda/cudnn/cudnn.h"
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

#include <stdlib.h>

/* A batch is unfolded in pieces of about this many bytes. */
enum { UNFOLDED_BUDGET = 256 << 20 };

static const Template pick_template = {"window", "window_pick", "WindowArguments"};
static const Template sum_template = {"window", "window_sum", "WindowArguments"};
static const Template spread_template = {"window", "window_spread", "WindowArguments"};
static const Template unfold_template = {"window", "unfold", "WindowArguments"};

static WindowArguments describe_window(const Window *window) {
    WindowGeometry geometry = window_geometry(window);
    WindowArguments arguments = {.image_plane = divider_for(geometry.image_plane),
                                 .feature_plane = divider_for(geometry.feature_plane),
                                 .taps = divider_for(geometry.taps),
                                 .channels = divider_for(1)};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const Slide *slide = &geometry.slides[axis];
        arguments.axes[axis] = (WindowAxis){divider_for(slide->image), divider_for(slide->feature_map),
                                            divider_for(slide->size),  divider_for(slide->stride),
                                            slide->dilation,           slide->padding};
    }
    return arguments;
}

static WindowArguments describe_pooling(const Task *task) {
    const Window *window = task->attributes;
    WindowArguments arguments = describe_window(window);
    arguments.channels = divider_for(window->channels_last ? task->output.sizes[1] : 1);
    return arguments;
}

/* A window's own numbers can be far greater than the image's. */
static int64_t window_reach(const Task *task) {
    const Window *window = task->attributes;
    double reach = (double)task_reach(task), taps = 1;
    for (int axis = 0; axis < window->rank; axis++) {
        reach += (double)window->feature_map[axis] * (double)window->stride[axis] +
                 (double)llabs(window->padding[axis]) + (double)window->size[axis] * (double)window->dilation[axis];
        taps *= (double)window->size[axis];
    }
    return reach + taps < INT32_MAX ? (int64_t)(reach + taps) : INT32_MAX;
}

static bool launch_window(Gpu *gpu, const Kernel *kernel, WindowArguments arguments, const void *input, void *output,
                          int64_t count) {
    arguments.input = input;
    arguments.output = output;
    arguments.count = count;
    return launch_over(gpu, kernel, count, &arguments, sizeof arguments);
}

/* Makes each element of the task's output from `input`, with an instance of `template` for the output's dtype. */
static bool pool(Gpu *gpu, const Task *task, const Template *template, const Operand *input, const void *source) {
    WindowArguments arguments = describe_pooling(task);
    arguments.source = source;
    return launch_window(
        gpu, kernel_instance(gpu, template, window_reach(task), kernel_type(task->output.dtype), NULL, NULL), arguments,
        input->address, task->output.address, operand_count(&task->output));
}

bool gpu_window_sum(Gpu *gpu, const Task *task) {
    return pool(gpu, task, &sum_template, task->inputs, NULL);
}

bool gpu_window_spread(Gpu *gpu, const Task *task) {
    return pool(gpu, task, &spread_template, task->inputs, NULL);
}

/* With no `source`, `output` gets the offsets of the picks. An empty source, which has no address, gives zeros. */
static bool pick(Gpu *gpu, const Task *task, const Operand *source, void *output, int64_t count) {
    const Operand *image = task->inputs;
    WindowArguments arguments = describe_pooling(task);
    arguments.source = !source ? NULL : source->address ? source->address : output;
    const Kernel *kernel = kernel_instance(gpu, &pick_template, window_reach(task), kernel_type(image->dtype),
                                           kernel_type(opaque_dtype(source ? source->dtype : image->dtype)), NULL);
    return launch_window(gpu, kernel, arguments, image->address, output, count);
}

bool gpu_window_pick(Gpu *gpu, const Task *task) {
    return pick(gpu, task, &task->inputs[1], task->output.address, operand_count(&task->output));
}

bool gpu_window_place(Gpu *gpu, const Task *task) {
    const Operand *feature_map = &task->inputs[1];
    void *picks = gpu_scratch(gpu, SCRATCH_PARTIALS, operand_count(feature_map) * sizeof(int64_t));
    return picks && pick(gpu, task, NULL, picks, operand_count(feature_map)) &&
           pool(gpu, task, &spread_template, feature_map, picks);
}

/* In each group, the weight is a matrix of `filters` by `depth`, and a sample unfolds to one of `depth` by `windows`.
 */
typedef struct Unfolding {
    WindowArguments window;
    Dtype dtype;
    int64_t samples, groups, filters, depth, windows;
    int64_t image_size, feature_size, unfolded_size; /* Of one sample. */
    int64_t piece;                                   /* How many samples are unfolded at a time. */
    int64_t reach;
    bool pointwise; /* Whether an image is its own unfolding. */
} Unfolding;

static Unfolding describe_unfolding(const Task *task) {
    const Operand *image = convolution_of(task).image, *feature_map = convolution_of(task).feature_map;
    const Window *window = task->attributes;
    Unfolding c = {.window = describe_window(window), .dtype = task->output.dtype, .samples = image->sizes[0]};
    c.groups = window->groups;
    c.filters = feature_map->sizes[1] / c.groups;
    c.depth = image->sizes[1] / c.groups * c.window.taps.size;
    c.windows = c.window.feature_plane.size;
    c.image_size = count_axes(image, 1, image->rank);
    c.feature_size = count_axes(feature_map, 1, feature_map->rank);
    c.unfolded_size = c.groups * c.depth * c.windows;
    c.window.rows = divider_for(c.groups * c.depth);
    c.piece = larger(1, smaller(c.samples, UNFOLDED_BUDGET / larger(1, c.unfolded_size * dtype_size(c.dtype))));
    c.reach = larger(window_reach(task), c.piece * c.unfolded_size);
    c.pointwise = window_geometry(window).is_pointwise;
    return c;
}

static void *sample_of(const Operand *operand, int64_t sample, int64_t sample_size) {
    return (void *)((uintptr_t)operand->address + sample * sample_size * dtype_size(operand->dtype));
}

static void *scratch_for(Gpu *gpu, const Unfolding *c, ScratchKind kind, int64_t sample_size) {
    return gpu_scratch(gpu, kind, c->piece * sample_size * dtype_size(c->dtype));
}

/* Unfolds `count` samples to (sample, row, window), or with `side_by_side` to (row, sample, window). */
static void *unfold(Gpu *gpu, const Unfolding *c, const void *image, int64_t count, bool side_by_side) {
    WindowArguments arguments = c->window;
    arguments.sample_stride = side_by_side ? c->windows : c->unfolded_size;
    arguments.row_stride = side_by_side ? count * c->windows : c->windows;
    void *unfolded = scratch_for(gpu, c, SCRATCH_COLUMNS, c->unfolded_size);
    const Kernel *kernel =
        unfolded ? kernel_instance(gpu, &unfold_template, c->reach, kernel_type(opaque_dtype(c->dtype)), NULL, NULL)
                 : NULL;
    return launch_window(gpu, kernel, arguments, image, unfolded, count * c->unfolded_size) ? unfolded : NULL;
}

/* A batch of matrices, as (sample, group, row, column). */
typedef struct Matrices {
    int64_t sizes[4], strides[4];
    void *address;
} Matrices;

static Operand operand_of(const Unfolding *c, const Matrices *matrices) {
    return (Operand){matrices->address, matrices->sizes, matrices->strides, COUNT_OF(matrices->sizes), c->dtype, false};
}

static Matrices dense_matrices(const Unfolding *c, void *address, int64_t samples, int64_t rows, int64_t columns) {
    return (Matrices){
        {samples, c->groups, rows, columns}, {c->groups * rows * columns, rows * columns, columns, 1}, address};
}

static Matrices shared_weights(const Unfolding *c, const Operand *weight, int64_t samples) {
    Matrices matrices = dense_matrices(c, weight->address, samples, c->filters, c->depth);
    matrices.strides[0] = 0;
    return matrices;
}

static Matrices transposed(Matrices m) {
    return (Matrices){{m.sizes[0], m.sizes[1], m.sizes[3], m.sizes[2]},
                      {m.strides[0], m.strides[1], m.strides[3], m.strides[2]},
                      m.address};
}

static bool multiply(Gpu *gpu, const Unfolding *c, Matrices left, Matrices right, const Matrices *addend,
                     Matrices output) {
    Operand operands[] = {operand_of(c, &left), operand_of(c, &right), operand_of(c, addend ? addend : &output),
                          operand_of(c, &output)};
    return multiply_matrices(gpu, &operands[0], &operands[1], addend ? &operands[2] : NULL, &operands[3]);
}

static bool unfold_and_convolve(Gpu *gpu, const Task *task) {
    const Operand *image = &task->inputs[0], *weight = &task->inputs[1], *feature_map = &task->output;
    Unfolding c = describe_unfolding(task);
    bool has_bias = task->input_count > 2;
    for (int64_t first = 0; first < c.samples; first += c.piece) {
        int64_t count = smaller(c.piece, c.samples - first);
        void *unfolded = sample_of(image, first, c.image_size);
        if (!c.pointwise) {
            unfolded = unfold(gpu, &c, unfolded, count, false);
            if (!unfolded)
                return false;
        }
        Matrices bias = {
            {count, c.groups, c.filters, c.windows}, {0, c.filters, 1, 0}, has_bias ? task->inputs[2].address : NULL};
        if (!multiply(gpu, &c, shared_weights(&c, weight, count),
                      dense_matrices(&c, unfolded, count, c.depth, c.windows), has_bias ? &bias : NULL,
                      dense_matrices(&c, sample_of(feature_map, first, c.feature_size), count, c.filters, c.windows)))
            return false;
    }
    return true;
}

static bool convolve_and_fold(Gpu *gpu, const Task *task) {
    const Operand *feature_map = &task->inputs[0], *weight = &task->inputs[1], *image = &task->output;
    Unfolding c = describe_unfolding(task);
    c.window.row_stride = c.windows;
    for (int64_t first = 0; first < c.samples; first += c.piece) {
        int64_t count = smaller(c.piece, c.samples - first);
        void *folded = sample_of(image, first, c.image_size);
        void *unfolded = c.pointwise ? folded : scratch_for(gpu, &c, SCRATCH_COLUMNS, c.unfolded_size);
        if (!unfolded || (c.windows > 0 && !multiply(gpu, &c, transposed(shared_weights(&c, weight, count)),
                                                     dense_matrices(&c, sample_of(feature_map, first, c.feature_size),
                                                                    count, c.filters, c.windows),
                                                     NULL, dense_matrices(&c, unfolded, count, c.depth, c.windows))))
            return false;
        if (!c.pointwise &&
            !launch_window(gpu, kernel_instance(gpu, &spread_template, c.reach, kernel_type(c.dtype), NULL, NULL),
                           c.window, unfolded, folded, count * c.image_size))
            return false;
    }
    return true;
}

/* With the samples side by side in both the feature map and the unfolded image, one long matmul sums over them all. */
static bool unfold_for_weight(Gpu *gpu, const Task *task) {
    const Operand *image = &task->inputs[0], *feature_map = &task->inputs[1];
    Unfolding c = describe_unfolding(task);
    Matrices weight = dense_matrices(&c, task->output.address, 1, c.filters, c.depth);
    for (int64_t first = 0; first < c.samples || first == 0; first += c.piece) {
        int64_t count = smaller(c.piece, c.samples - first), length = count * c.windows;
        Matrices feature_maps =
            dense_matrices(&c, sample_of(feature_map, first, c.feature_size), count, c.filters, c.windows);
        Matrices joined = {{count, c.groups, c.filters, c.windows},
                           {c.windows, c.filters * length, length, 1},
                           scratch_for(gpu, &c, SCRATCH_FEATURES, c.feature_size)};
        Operand from = operand_of(&c, &feature_maps), to = operand_of(&c, &joined);
        void *unfolded = joined.address ? unfold(gpu, &c, sample_of(image, first, c.image_size), count, true) : NULL;
        if (!unfolded || !copy_operand(gpu, &to, &from) ||
            !multiply(gpu, &c, dense_matrices(&c, joined.address, 1, c.filters, length),
                      transposed(dense_matrices(&c, unfolded, 1, c.depth, length)), first > 0 ? &weight : NULL, weight))
            return false;
    }
    return true;
}

/* These three take dense operands, so any other is copied to scratch, or from it. */
static bool run_densely(Gpu *gpu, const Task *task, TaskRunner *run) {
    enum { OUTPUT = 3, ALIGNMENT = 256 };
    Operand own[] = {task->inputs[0], task->inputs[1], task->inputs[task->input_count - 1], task->output},
            dense[OUTPUT + 1];
    int64_t strides[OUTPUT + 1][MAX_RANK], starts[OUTPUT + 2] = {0};
    for (int i = 0; i <= OUTPUT; i++) {
        bool is_copied = (i < task->input_count || i == OUTPUT) && operand_count(&own[i]) > 0 && !is_dense(&own[i]);
        starts[i + 1] =
            starts[i] + (is_copied ? round_up(operand_count(&own[i]) * dtype_size(own[i].dtype), ALIGNMENT) : 0);
    }
    char *scratch = starts[OUTPUT + 1] > 0 ? gpu_scratch(gpu, SCRATCH_STAGED, starts[OUTPUT + 1]) : NULL;
    if (starts[OUTPUT + 1] > 0 && !scratch)
        return false;
    for (int i = 0; i <= OUTPUT; i++) {
        bool is_copied = starts[i + 1] > starts[i];
        dense[i] = is_copied ? dense_operand(scratch + starts[i], own[i].dtype, &own[i], strides[i]) : own[i];
        if (is_copied && i != OUTPUT && !copy_operand(gpu, &dense[i], &own[i]))
            return false;
    }
    Window window = *(const Window *)task->attributes;
    window.channels_last = false;
    return run(gpu, &(Task){task->primitive, task->input_count, dense, dense[OUTPUT], .attributes = &window}) &&
           (dense[OUTPUT].address == own[OUTPUT].address || copy_operand(gpu, &own[OUTPUT], &dense[OUTPUT]));
}

static bool convolve_anywhere(Gpu *gpu, const Task *task, TaskRunner *run_own) {
    DnnOutcome outcome = dnn_convolve(gpu, task, run_own);
    return outcome == DNN_DECLINED ? run_densely(gpu, task, run_own) : outcome == DNN_DONE;
}

bool gpu_convolve(Gpu *gpu, const Task *task) {
    return convolve_anywhere(gpu, task, unfold_and_convolve);
}

bool gpu_convolve_transposed(Gpu *gpu, const Task *task) {
    return convolve_anywhere(gpu, task, convolve_and_fold);
}

bool gpu_convolve_weight(Gpu *gpu, const Task *task) {
    return convolve_anywhere(gpu, task, unfold_for_weight);
}
