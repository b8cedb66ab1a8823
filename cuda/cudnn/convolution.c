/* A convolution or either adjoint, as a graph of one operation. Strides alone say whether channels come first or last,
 * and the two numbers of channels alone how many groups there are. */
#include "cuda/cudnn/trial.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"
#include "ops/device/window.h"

#include <string.h>

/* An estimate: with fewer multiply-adds, launches take the time, and loading cuDNN would not be repaid. */
#define LEAST_WORK 0x1p19

enum {
    STEADY_GRAPHS = 4, /* A layer that has had more has a size that varies, and gets no engine that compiles. */
    TRIAL_SAMPLES = 2,
    TRIAL_GROUPS = 8,
    TRIAL_CHANNELS = 16, /* In a group, besides what is left over from a multiple of 8. */
    TRIAL_POSITIONS = 5,
};

enum { IMAGE, WEIGHT, FEATURE_MAP, PORT_COUNT };

/* The ports of each primitive's two inputs and its result. */
static const int roles[][PORT_COUNT] = {
    {IMAGE, WEIGHT, FEATURE_MAP}, {FEATURE_MAP, WEIGHT, IMAGE}, {IMAGE, FEATURE_MAP, WEIGHT}};

typedef struct Job {
    Primitive primitive;
    Window window; /* Of two axes at least, as cuDNN asks. */
    Port ports[PORT_COUNT];
    bool has_channels_last;
    DnnGraph graph;
    TaskRunner *run_own;
} Job;

static const int *roles_of(const Job *job) {
    return roles[job->primitive - PRIMITIVE_CONVOLVE];
}

/* A window of one axis gets another in front. */
static Window widened_window(const Window *window) {
    Window wide = {.rank = (int)larger(window->rank, 2), .groups = window->groups};
    for (int axis = 0; axis < wide.rank; axis++) {
        Slide slide = slide_along(window, axis - (wide.rank - window->rank));
        wide.size[axis] = slide.size;
        wide.stride[axis] = slide.stride;
        wide.dilation[axis] = slide.dilation;
        wide.padding[axis] = slide.padding;
        wide.image[axis] = slide.image;
        wide.feature_map[axis] = slide.feature_map;
    }
    return wide;
}

static Strided widened_operand(const Operand *operand, int rank) {
    Strided wide = {.address = operand->address, .sizes[2] = 1, .rank = rank, .dtype = operand->dtype};
    for (int axis = 0; axis < operand->rank; axis++) {
        int place = axis < 2 ? axis : axis + rank - operand->rank;
        wide.sizes[place] = operand->sizes[axis];
        wide.strides[place] = operand->strides[axis];
    }
    return wide;
}

/* cuDNN finds the feature map's size from a padding on each side. False if none gives it. */
static bool describe_window(const Window *window, DnnWindow *described) {
    for (int axis = 0; axis < window->rank; axis++) {
        Slide slide = slide_along(window, axis);
        int64_t covered = (slide.feature_map - 1) * slide.stride + (slide.size - 1) * slide.dilation + 1;
        int64_t least = covered - slide.padding - slide.image, most = least + slide.stride - 1;
        if (slide.padding < 0 || most < 0)
            return false;
        described->strides[axis] = slide.stride;
        described->dilations[axis] = slide.dilation;
        described->before[axis] = slide.padding;
        described->after[axis] = larger(least, smaller(slide.padding, most)); /* Most engines want the two equal. */
    }
    return true;
}

static const int *axis_order(int rank, bool has_channels_last) {
    static const int channels_last[][DNN_RANK] = {{0, 2, 3, 1}, {0, 2, 3, 4, 1}};
    return has_channels_last ? channels_last[rank - 4] : NULL;
}

static bool is_packed(const Strided *x, bool has_channels_last) {
    Strided packed = *x;
    strided_pack(&packed, axis_order(x->rank, has_channels_last));
    for (int axis = 0; axis < x->rank; axis++)
        if (x->sizes[axis] > 1 && x->strides[axis] != packed.strides[axis])
            return false;
    return true;
}

/* The layout in which the fewest elements must be staged. Tensor cores want channels last, which settles a tie. */
static bool prefers_channels_last(const Job *job) {
    int64_t advantage = 0;
    for (const Port *port = job->ports; port < job->ports + PORT_COUNT; port++)
        advantage +=
            product_of(port->own.sizes, port->own.rank) * (is_packed(&port->own, true) - is_packed(&port->own, false));
    return advantage >= 0;
}

static bool describe(Gpu *gpu, Job *job) {
    DnnGraph *graph = &job->graph;
    dnn_graph_init(graph);
    if (job->ports[IMAGE].own.dtype == DTYPE_FLOAT32 && !gpu->allows_tf32)
        graph->banned_notes |= DNN_NOTE(TENSOR_CORE);
    if (gpu->host->gpu_options.deterministic)
        graph->banned_notes |= DNN_NOTE(NONDETERMINISTIC);

    DnnId ids[PORT_COUNT];
    const int *role = roles_of(job);
    for (int i = 0; i < PORT_COUNT; i++) {
        Port *port = &job->ports[i];
        port->seen = port->own;
        strided_pack(&port->seen, axis_order(port->own.rank, job->has_channels_last));
        port->is_staged =
            !is_packed(&port->own, job->has_channels_last) || (uintptr_t)port->own.address % DNN_ALIGNMENT;
        port->is_written = i == role[2];
        DnnTensor tensor = {.rank = port->own.rank, dnn_type(port->own.dtype), DNN_IN_MEMORY, i};
        memcpy(tensor.sizes, port->seen.sizes, sizeof tensor.sizes);
        memcpy(tensor.strides, port->seen.strides, sizeof tensor.strides);
        ids[i] = dnn_add_tensor(graph, tensor);
    }
    dnn_add_operation(graph, (DnnOperation){.kind = DNN_CONVOLVE + job->primitive - PRIMITIVE_CONVOLVE,
                                            .inputs = {ids[role[0]], ids[role[1]]},
                                            .output = ids[role[2]]});
    return describe_window(&job->window, &graph->window);
}

static DnnOutcome run(Gpu *gpu, const Plan *plan, Job *job) {
    DnnSlot slots[DNN_MOST_SLOTS] = {{0}};
    DnnOutcome outcome = ports_open(gpu, plan, job->ports, PORT_COUNT, slots);
    if (outcome == DNN_DONE)
        outcome = plan_submit(gpu, plan, slots);
    return outcome != DNN_DONE || ports_close(gpu, job->ports, PORT_COUNT) ? outcome : DNN_FAILED;
}

/* ---- The trial. Our kernels get dense operands with channels first, and cuDNN's are staged from those. ---- */

static int64_t trial_channels(int64_t channels) {
    return channels <= TRIAL_CHANNELS ? channels : TRIAL_CHANNELS + channels % 8;
}

/* Keeps the window and what it does at each edge. */
static void shrink(Job *job) {
    Window *window = &job->window;
    int64_t *image = job->ports[IMAGE].own.sizes, *weight = job->ports[WEIGHT].own.sizes;
    int64_t *feature_map = job->ports[FEATURE_MAP].own.sizes;
    int64_t filters = trial_channels(weight[0] / window->groups);
    window->groups = smaller(window->groups, TRIAL_GROUPS);
    image[0] = feature_map[0] = TRIAL_SAMPLES;
    weight[0] = feature_map[1] = window->groups * filters;
    weight[1] = trial_channels(weight[1]);
    image[1] = window->groups * weight[1];
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t spare = smaller(window->feature_map[axis] - TRIAL_POSITIONS - axis,
                                (window->image[axis] - 1) / window->stride[axis]);
        feature_map[axis + 2] = window->feature_map[axis] -= larger(spare, 0);
        image[axis + 2] = window->image[axis] -= larger(spare, 0) * window->stride[axis];
    }
    for (Port *port = job->ports; port < job->ports + PORT_COUNT; port++) {
        port->own.address = NULL;
        strided_pack(&port->own, NULL);
    }
}

static Verdict judge(Gpu *gpu, const Plan *plan, void *context, bool *failed) {
    Job *job = context;
    Trial trial = trial_start(gpu);
    Operand operands[PORT_COUNT];
    for (int i = 0; i < PORT_COUNT; i++) {
        Strided *own = &job->ports[roles_of(job)[i]].own;
        trial_fill(&trial, own, NULL);
        operands[i] = strided_operand(own);
    }
    Strided *result = &job->ports[roles_of(job)[2]].own;
    Task task = {job->primitive, 2, operands, operands[2], .attributes = &job->window};
    trial.failed = trial.failed || !job->run_own(gpu, &task);
    const float *expected = trial_read(&trial, result);

    trial_fill(&trial, result, fill_with_nan);
    DnnOutcome outcome = trial.failed ? DNN_FAILED : run(gpu, plan, job);
    if (outcome == DNN_DONE)
        trial_compare(&trial, expected, trial_read(&trial, result), strided_span(result),
                      trial_tolerance(gpu, result->dtype));
    return trial_finish(&trial, outcome, failed);
}

static DnnOutcome try_kind(Gpu *gpu, Job small) {
    shrink(&small);
    describe(gpu, &small);
    small.graph.is_trial = true;
    return plan_verdict(gpu, &small.graph, judge, &small);
}

static Plan *add_plan(Gpu *gpu, const Job *job) {
    struct {
        DnnTensor weight;
        int64_t primitive, strides[DNN_WINDOW_RANK], dilations[DNN_WINDOW_RANK];
    } family = {job->graph.tensors[WEIGHT], .primitive = job->primitive};
    memcpy(family.strides, job->graph.window.strides, sizeof family.strides);
    memcpy(family.dilations, job->graph.window.dilations, sizeof family.dilations);
    bool is_steady = ++*dnn_family_count(gpu, &family, sizeof family) <= STEADY_GRAPHS;
    DnnOutcome verdict = try_kind(gpu, *job);
    return verdict == DNN_FAILED ? NULL : plan_add(gpu, &job->graph, verdict == DNN_DONE, is_steady);
}

static bool add_bias(Gpu *gpu, const Operand *feature_map, const Operand *bias) {
    int64_t strides[MAX_RANK] = {[1] = bias->strides[0]};
    Operand inputs[] = {*feature_map,
                        {bias->address, feature_map->sizes, strides, feature_map->rank, bias->dtype, false}};
    return gpu_elementwise(gpu, &(Task){PRIMITIVE_ADD, 2, inputs, .output = *feature_map});
}

DnnOutcome dnn_convolve(Gpu *gpu, const Task *task, TaskRunner *run_own) {
    const Convolution operands = convolution_of(task);
    double work =
        (double)operand_count(operands.feature_map) * (double)count_axes(operands.weight, 1, operands.weight->rank);
    if (task->output.dtype == DTYPE_FLOAT64 || work == 0 || operand_count(operands.image) == 0 ||
        task_reach(task) > INT32_MAX)
        return DNN_DECLINED;
    DnnOutcome outcome = dnn_open(gpu, work, LEAST_WORK);
    if (outcome != DNN_DONE)
        return outcome;

    Job job = {task->primitive, widened_window(task->attributes), .run_own = run_own};
    job.ports[IMAGE].own = widened_operand(operands.image, job.window.rank + 2);
    job.ports[WEIGHT].own = widened_operand(operands.weight, job.window.rank + 2);
    job.ports[FEATURE_MAP].own = widened_operand(operands.feature_map, job.window.rank + 2);
    job.has_channels_last = prefers_channels_last(&job);
    if (!describe(gpu, &job))
        return DNN_DECLINED;
    const Plan *plan = plan_find(gpu, &job.graph) ?: add_plan(gpu, &job);
    outcome = plan ? run(gpu, plan, &job) : DNN_FAILED;
    return outcome != DNN_DONE || !operands.bias || add_bias(gpu, operands.feature_map, operands.bias) ? outcome
                                                                                                       : DNN_FAILED;
}

/* The batch is not known, so this goes by one sample. A network that has its channels last keeps them there. */
bool dnn_wants_channels_last(Gpu *gpu, const Window *window, Dtype dtype, int64_t image_channels,
                             int64_t feature_channels) {
    if (!dtype_is_half(dtype) && !(dtype == DTYPE_FLOAT32 && gpu->host->gpu_options.convolution_tf32))
        return false;
    double work = (double)image_channels * (double)feature_channels / (double)window->groups;
    for (int axis = 0; axis < window->rank; axis++)
        work *= (double)window->size[axis] * (double)window->feature_map[axis];
    return dnn_open(gpu, work, window->channels_last ? 0 : LEAST_WORK) == DNN_DONE;
}
