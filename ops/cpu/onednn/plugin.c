#include "ops/cpu/onednn/interface.h"
#include "ops/cpu/onednn/versions.h"

#include <string.h>

/* From the OpenMP library, whose header belongs to one compiler. */
int omp_get_max_threads(void);
void omp_set_num_threads(int count);

enum { MAX_ARGUMENTS = 4, PLAN_COUNT = 128 };

/* Unused bytes are zero, so keys compare by their bytes. */
typedef struct Key {
    int64_t primitive, dtype, threads, input_count;
    Window window;
    int64_t sizes[3][MAX_RANK], strides[2][MAX_RANK];
} Key;

/* An operand as we hold it, and if oneDNN wants it laid out otherwise, that copy of it. */
typedef struct Argument {
    int role;
    dnnl_memory_t ours, theirs;
    dnnl_primitive_t reorder;
    size_t offset; /* Of the copy, in the scratch memory. */
} Argument;

struct OnednnPlan {
    Key key;
    dnnl_primitive_t primitive; /* NULL if oneDNN turned the task down. */
    int argument_count;         /* The inputs, then the output. */
    Argument arguments[MAX_ARGUMENTS];
    dnnl_memory_t scratchpad;
    size_t scratch_size;
};

struct OnednnSession {
    DeviceHost *host;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    size_t plans_made;
    OnednnPlan plans[PLAN_COUNT];
};

static void clear_plan(OnednnPlan *plan) {
    for (Argument *argument = plan->arguments; argument < plan->arguments + MAX_ARGUMENTS; argument++) {
        dnnl_memory_destroy(argument->ours);
        dnnl_memory_destroy(argument->theirs);
        dnnl_primitive_destroy(argument->reorder);
    }
    dnnl_memory_destroy(plan->scratchpad);
    dnnl_primitive_destroy(plan->primitive);
    memset(plan, 0, sizeof *plan);
}

static void close_session(OnednnSession *session) {
    for (int k = 0; k < PLAN_COUNT; k++)
        clear_plan(&session->plans[k]);
    dnnl_stream_destroy(session->stream);
    dnnl_engine_destroy(session->engine);
    memory_free(session->host->allocator, session, sizeof *session);
}

static OnednnSession *open_session(DeviceHost *host) {
    OnednnSession *session = memory_allocate_zeroed(host->allocator, 1, sizeof *session);
    if (!session)
        return NULL;
    session->host = host;
    if (dnnl_engine_create(&session->engine, dnnl_cpu, 0) == dnnl_success &&
        dnnl_stream_create(&session->stream, session->engine, dnnl_stream_default_flags) == dnnl_success)
        return session;
    close_session(session);
    return NULL;
}

/* The formats of a task's operands. */
typedef struct Formats {
    Format ours[MAX_ARGUMENTS], any[MAX_ARGUMENTS];
} Formats;

static const Operand *operand_of(const Task *task, const OnednnPlan *plan, int k) {
    return k == plan->argument_count - 1 ? &task->output : &task->inputs[k];
}

/* To oneDNN, a broadcast axis has a size of 1, and a weight's groups are an axis of their own. */
static bool make_formats(Formats *formats, int k, const Operand *operand, bool is_dense, int64_t groups) {
    dnnl_dims_t sizes, strides;
    int extra = groups > 1, rank = operand->rank + extra;
    int64_t span = 1;
    for (int axis = rank; axis-- > 0;) {
        int own = axis > 0 ? axis - extra : 0;
        sizes[axis] = extra && axis == 0 ? groups : operand->sizes[own] / (own == 0 ? groups : 1);
        if (!is_dense && operand->strides[own] <= 0 && sizes[axis] > 1) {
            if (operand->strides[own] < 0)
                return false;
            sizes[axis] = 1;
        }
        strides[axis] = is_dense || sizes[axis] == 1 ? span : operand->strides[own];
        span = strides[axis] * sizes[axis] > span ? strides[axis] * sizes[axis] : span;
    }
    dnnl_data_type_t type = operand->dtype == DTYPE_FLOAT32 ? dnnl_f32 : dnnl_bf16;
    return format_make(&formats->ours[k], rank, sizes, type, strides) &&
           format_make(&formats->any[k], rank, sizes, type, NULL);
}

static bool describe_matmul(dnnl_primitive_desc_t *result, const OnednnSession *session, const Task *task,
                            const Formats *formats, dnnl_primitive_attr_t attributes) {
    dnnl_post_ops_t steps = NULL;
    bool is_ready = task->input_count == 2 || (dnnl_post_ops_create(&steps) == dnnl_success && append_sum(steps) &&
                                               dnnl_primitive_attr_set_post_ops(attributes, steps) == dnnl_success);
    dnnl_post_ops_destroy(steps);
    return is_ready && DESCRIBE(matmul, result, session->engine, attributes, NULL, FORMAT_OF(formats->ours[0]),
                                FORMAT_OF(formats->ours[1]), NULL, FORMAT_OF(formats->ours[2]));
}

static bool describe_convolution(dnnl_primitive_desc_t *result, const OnednnSession *session, const Task *task,
                                 const Formats *formats, dnnl_primitive_attr_t attributes) {
    const Window *window = task->attributes;
    Sliding sliding;
    for (int k = 0; k < window->rank; k++) {
        int64_t covered =
            (window->feature_map[k] - 1) * window->stride[k] + (window->size[k] - 1) * window->dilation[k] + 1;
        int64_t after = covered - window->padding[k] - window->image[k];
        sliding.strides[k] = window->stride[k];
        sliding.dilations[k] = window->dilation[k] - 1;
        sliding.before[k] = window->padding[k];
        sliding.after[k] = after > 0 ? after : 0;
    }
    bool is_forward = task->primitive == PRIMITIVE_CONVOLVE,
         is_transposed = task->primitive == PRIMITIVE_CONVOLVE_TRANSPOSED;
    const Format *image = &formats->any[is_transposed ? 2 : 0],
                 *weight = &formats->any[is_forward || is_transposed ? 1 : 2];
    const Format *feature_map = &formats->any[is_forward ? task->input_count : !is_transposed];
    dnnl_primitive_desc_t forward = NULL;
    if (!DESCRIBE(forward, is_forward ? result : &forward, session->engine, attributes, NULL, dnnl_forward_training,
                  dnnl_convolution_direct, FORMAT_OF(*image), FORMAT_OF(*weight),
                  task->input_count > 2 ? FORMAT_OF(formats->ours[2]) : NULL, FORMAT_OF(*feature_map),
                  SLIDING(&sliding)))
        return false;
    bool is_made = is_forward;
    if (is_transposed)
        is_made = DESCRIBE(backward_data, result, session->engine, attributes, forward, dnnl_convolution_direct,
                           FORMAT_OF(*image), FORMAT_OF(*weight), FORMAT_OF(*feature_map), SLIDING(&sliding));
    else if (!is_forward)
        is_made = DESCRIBE(backward_weights, result, session->engine, attributes, forward, dnnl_convolution_direct,
                           FORMAT_OF(*image), FORMAT_OF(*weight), NULL, FORMAT_OF(*feature_map), SLIDING(&sliding));
    dnnl_primitive_desc_destroy(forward);
    return is_made;
}

static int role_of(const Task *task, int k, bool is_output) {
    switch (task->primitive) {
    case PRIMITIVE_CONVOLVE_TRANSPOSED: return is_output ? DNNL_ARG_DIFF_SRC : k ? DNNL_ARG_WEIGHTS : DNNL_ARG_DIFF_DST;
    case PRIMITIVE_CONVOLVE_WEIGHT: return is_output ? DNNL_ARG_DIFF_WEIGHTS : k ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC;
    default: return is_output ? DNNL_ARG_DST : k == 0 ? DNNL_ARG_SRC : k == 1 ? DNNL_ARG_WEIGHTS : DNNL_ARG_BIAS;
    }
}

static size_t aligned(size_t size) {
    return (size + MEMORY_VECTOR_ALIGNMENT - 1) / MEMORY_VECTOR_ALIGNMENT * MEMORY_VECTOR_ALIGNMENT;
}

static bool plan_argument(OnednnPlan *plan, dnnl_engine_t engine, const_dnnl_primitive_desc_t description,
                          const Formats *formats, int k) {
    Argument *argument = &plan->arguments[k];
    __auto_type ours = FORMAT_OF(formats->ours[k]);
    __auto_type theirs = dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument->role);
    if (dnnl_memory_create(&argument->ours, ours, engine, DNNL_MEMORY_NONE) != dnnl_success)
        return false;
    if (dnnl_memory_desc_equal(ours, theirs))
        return true;
    argument->offset = plan->scratch_size;
    plan->scratch_size += aligned(dnnl_memory_desc_get_size(theirs));
    bool is_output = k == plan->argument_count - 1;
    dnnl_primitive_desc_t reorder = NULL;
    bool is_made = dnnl_memory_create(&argument->theirs, theirs, engine, DNNL_MEMORY_NONE) == dnnl_success &&
                   dnnl_reorder_primitive_desc_create(&reorder, is_output ? theirs : ours, engine,
                                                      is_output ? ours : theirs, engine, NULL) == dnnl_success &&
                   dnnl_primitive_create(&argument->reorder, reorder) == dnnl_success;
    dnnl_primitive_desc_destroy(reorder);
    return is_made;
}

/* oneDNN's reference code is far slower than ours. */
static bool is_tuned(const_dnnl_primitive_desc_t description) {
    const char *name = NULL;
    return dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name) == dnnl_success &&
           !strstr(name, "ref");
}

static void make_plan(OnednnPlan *plan, const OnednnSession *session, const Task *task) {
    bool is_matmul = task->primitive == PRIMITIVE_MATMUL, is_ready = true;
    plan->argument_count = is_matmul ? 3 : task->input_count + 1;
    Formats formats;
    memset(&formats, 0, sizeof formats);
    for (int k = 0; k < plan->argument_count && is_ready; k++) {
        int role = plan->arguments[k].role = role_of(task, k, k == plan->argument_count - 1);
        bool is_grouped = !is_matmul && (role == DNNL_ARG_WEIGHTS || role == DNNL_ARG_DIFF_WEIGHTS);
        is_ready = make_formats(&formats, k, operand_of(task, plan, k), !is_matmul || k == 2,
                                is_grouped ? plan->key.window.groups : 1);
    }
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_desc_t description = NULL;
    is_ready =
        is_ready && dnnl_primitive_attr_create(&attributes) == dnnl_success &&
        dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user) == dnnl_success &&
        (is_matmul ? describe_matmul : describe_convolution)(&description, session, task, &formats, attributes) &&
        is_tuned(description);
    if (is_ready) {
        __auto_type scratchpad = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
        plan->scratch_size = aligned(dnnl_memory_desc_get_size(scratchpad));
        is_ready = dnnl_memory_create(&plan->scratchpad, scratchpad, session->engine, DNNL_MEMORY_NONE) == dnnl_success;
    }
    for (int k = 0; k < plan->argument_count; k++) {
        is_ready = is_ready && plan_argument(plan, session->engine, description, &formats, k);
        format_free(&formats.ours[k]);
        format_free(&formats.any[k]);
    }
    if (is_ready && dnnl_primitive_create(&plan->primitive, description) != dnnl_success)
        plan->primitive = NULL;
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
}

static void make_key(Key *key, const Task *task, int threads) {
    memset(key, 0, sizeof *key);
    key->primitive = task->primitive;
    key->dtype = task->output.dtype;
    key->threads = threads;
    key->input_count = task->input_count;
    size_t bytes = (size_t)task->output.rank * sizeof(int64_t);
    for (int k = 0; k < 3; k++)
        memcpy(key->sizes[k], k < 2 ? task->inputs[k].sizes : task->output.sizes, bytes);
    if (task->primitive == PRIMITIVE_MATMUL) {
        memcpy(key->strides[0], task->inputs[0].strides, bytes);
        memcpy(key->strides[1], task->inputs[1].strides, bytes);
        return;
    }
    const Window *window = task->attributes;
    key->window.groups = window->groups;
    for (int k = 0; k < window->rank; k++) {
        key->window.stride[k] = window->stride[k];
        key->window.dilation[k] = window->dilation[k];
        key->window.padding[k] = window->padding[k];
    }
}

/* Gives the host's own setting, to be put back. */
static int use_threads(int count) {
    int before = omp_get_max_threads();
    omp_set_num_threads(count > 1 ? count : 1);
    return before;
}

static OnednnPlan *prepare(OnednnSession *session, const Task *task, size_t *scratch_size) {
    Key key;
    make_key(&key, task, session->host->threads);
    OnednnPlan *plan = session->plans;
    while (plan < session->plans + PLAN_COUNT && memcmp((const char *)&plan->key, (const char *)&key, sizeof key) != 0)
        plan++;
    if (plan == session->plans + PLAN_COUNT) {
        plan = &session->plans[session->plans_made++ % PLAN_COUNT];
        clear_plan(plan);
        memcpy(&plan->key, &key, sizeof key);
        int before = use_threads(session->host->threads);
        make_plan(plan, session, task);
        use_threads(before);
    }
    *scratch_size = plan->scratch_size;
    return plan->primitive ? plan : NULL;
}

static bool reorder(const OnednnSession *session, const Argument *argument, bool is_output) {
    dnnl_exec_arg_t ends[] = {{DNNL_ARG_FROM, is_output ? argument->theirs : argument->ours},
                              {DNNL_ARG_TO, is_output ? argument->ours : argument->theirs}};
    return !argument->reorder || dnnl_primitive_execute(argument->reorder, session->stream, 2, ends) == dnnl_success;
}

static bool run(OnednnSession *session, OnednnPlan *plan, const Task *task, char *scratch) {
    int before = use_threads(session->host->threads), count = plan->argument_count;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS + 1] = {{DNNL_ARG_SCRATCHPAD, plan->scratchpad}};
    bool is_well = dnnl_memory_set_data_handle(plan->scratchpad, scratch) == dnnl_success;
    for (int k = 0; k < count; k++) {
        const Argument *argument = &plan->arguments[k];
        arguments[k + 1] = (dnnl_exec_arg_t){argument->role, argument->theirs ? argument->theirs : argument->ours};
        is_well = is_well &&
                  dnnl_memory_set_data_handle(argument->ours, operand_of(task, plan, k)->address) == dnnl_success &&
                  (!argument->theirs ||
                   dnnl_memory_set_data_handle(argument->theirs, scratch + argument->offset) == dnnl_success) &&
                  (k == count - 1 || reorder(session, argument, false));
    }
    is_well = is_well &&
              dnnl_primitive_execute(plan->primitive, session->stream, count + 1, arguments) == dnnl_success &&
              reorder(session, &plan->arguments[count - 1], true) && dnnl_stream_wait(session->stream) == dnnl_success;
    use_threads(before);
    return is_well;
}

__attribute__((visibility("default"))) const Onednn tensorc_onednn = {open_session, close_session, prepare, run};
