#include "cuda/cudnn/planner.h"

/* The first float32 engine without TF32 can be 27th in the list. */
enum { MOST_SUGGESTIONS = 128, MOST_NOTES = 32 };
enum { MOST_DESCRIPTORS = DNN_MOST_TENSORS + 2 * DNN_MOST_OPERATIONS + 2 * MOST_SUGGESTIONS + 2 };

/* A series of calls. After one fails, the rest do nothing, so that the caller checks `status` once. */
typedef struct Session {
    const Planner *planner;
    int status, count;
    DnnDescriptor made[MOST_DESCRIPTORS];
} Session;

#define CALL(session, function, ...)                                                                                   \
    ((session)->status = (session)->status ?: (session)->planner->library.function(__VA_ARGS__))
#define SET(descriptor, name, type, count, values)                                                                     \
    CALL(session, cudnnBackendSetAttribute, descriptor, DNN_ATTR_##name, DNN_TYPE_##type, count, values)
#define GET(descriptor, name, type, room, count, values)                                                               \
    CALL(session, cudnnBackendGetAttribute, descriptor, DNN_ATTR_##name, DNN_TYPE_##type, room, count, values)
#define SET_ENUM(descriptor, name, type, value) SET(descriptor, name, type, 1, &(int){value})
#define LINK(descriptor, name, other) link_to(session, descriptor, DNN_ATTR_##name, other)
#define CREATE(kind) create(session, DNN_BACKEND_##kind##_DESCRIPTOR)

static Session *session_start(Session *session, const Planner *planner) {
    session->planner = planner;
    session->status = session->count = 0;
    return session;
}

/* Destroys the descriptors after the first `kept`, and forgets any failure. */
static void session_rewind(Session *session, int kept) {
    while (session->count > kept)
        session->planner->library.cudnnBackendDestroyDescriptor(session->made[--session->count]);
    session->status = 0;
}

static DnnDescriptor create(Session *session, int kind) {
    DnnDescriptor descriptor = NULL;
    if (CALL(session, cudnnBackendCreateDescriptor, kind, &descriptor) == 0)
        session->made[session->count++] = descriptor;
    return descriptor;
}

static DnnDescriptor finalize(Session *session, DnnDescriptor descriptor) {
    CALL(session, cudnnBackendFinalize, descriptor);
    return descriptor;
}

/* Leaves the attribute unset if `other` is NULL. */
static void link_to(Session *session, DnnDescriptor descriptor, int name, DnnDescriptor other) {
    if (other)
        CALL(session, cudnnBackendSetAttribute, descriptor, name, DNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

static DnnDescriptor describe_tensor(Session *session, const DnnTensor *tensor, int64_t id) {
    DnnDescriptor described = CREATE(TENSOR);
    SET(described, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET_ENUM(described, TENSOR_DATA_TYPE, DATA_TYPE, tensor->type);
    SET(described, TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->sizes);
    SET(described, TENSOR_STRIDES, INT64, tensor->rank, tensor->strides);
    SET(described, TENSOR_BYTE_ALIGNMENT, INT64, 1, &(int64_t){DNN_ALIGNMENT});
    SET(described, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &(bool){tensor->storage == DNN_VIRTUAL});
    SET(described, TENSOR_IS_BY_VALUE, BOOLEAN, 1, &(bool){tensor->storage == DNN_BY_VALUE});
    return finalize(session, described);
}

static DnnDescriptor describe_window(Session *session, const DnnWindow *window, int64_t rank) {
    DnnDescriptor settings = CREATE(CONVOLUTION);
    SET_ENUM(settings, CONVOLUTION_COMP_TYPE, DATA_TYPE, DNN_DATA_FLOAT);
    SET_ENUM(settings, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, DNN_CROSS_CORRELATION);
    SET(settings, CONVOLUTION_SPATIAL_DIMS, INT64, 1, &rank);
    SET(settings, CONVOLUTION_FILTER_STRIDES, INT64, rank, window->strides);
    SET(settings, CONVOLUTION_DILATIONS, INT64, rank, window->dilations);
    SET(settings, CONVOLUTION_PRE_PADDINGS, INT64, rank, window->before);
    SET(settings, CONVOLUTION_POST_PADDINGS, INT64, rank, window->after);
    return finalize(session, settings);
}

/* NULL for a reshape, which has none. */
static DnnDescriptor describe_settings(Session *session, const DnnGraph *graph, const DnnOperation *operation) {
    const DnnTensor *output = dnn_tensor(graph, operation->output);
    bool is_half = output->type == DNN_DATA_HALF || output->type == DNN_DATA_BFLOAT16;
    DnnDescriptor settings;
    switch (operation->kind) {
    case DNN_POINTWISE:
        settings = CREATE(POINTWISE);
        SET_ENUM(settings, POINTWISE_MODE, POINTWISE_MODE, operation->mode);
        SET_ENUM(settings, POINTWISE_MATH_PREC, DATA_TYPE, is_half ? DNN_DATA_FLOAT : output->type);
        if (operation->mode == DNN_POINTWISE_GEN_INDEX)
            SET(settings, POINTWISE_AXIS, INT64, 1, &(int64_t){operation->axis});
        return finalize(session, settings);
    case DNN_REDUCE:
        settings = CREATE(REDUCTION);
        SET_ENUM(settings, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, operation->mode);
        SET_ENUM(settings, REDUCTION_COMP_TYPE, DATA_TYPE, DNN_DATA_FLOAT);
        return finalize(session, settings);
    case DNN_MATMUL:
        settings = CREATE(MATMUL);
        SET_ENUM(settings, MATMUL_COMP_TYPE, DATA_TYPE, DNN_DATA_FLOAT);
        return finalize(session, settings);
    case DNN_RESHAPE: return NULL;
    default: return describe_window(session, &graph->window, output->rank - 2);
    }
}

/* What cuDNN calls an operation and its attributes. Only convolutions have an alpha and a beta. */
typedef struct Spelling {
    int descriptor, settings, inputs[DNN_MOST_INPUTS], output, alpha, beta;
} Spelling;

#define KIND(name) DNN_BACKEND_OPERATION_##name##_DESCRIPTOR
#define PART(name) DNN_ATTR_OPERATION_##name
#define CONVOLUTION_PARTS(pass, first, second, result)                                                                 \
    PART(pass##_CONV_DESC), {PART(pass##_##first), PART(pass##_##second)}, PART(pass##_##result), PART(pass##_ALPHA),  \
        PART(pass##_BETA)

static const Spelling spellings[] = {
    [DNN_CONVOLVE] = {KIND(CONVOLUTION_FORWARD), CONVOLUTION_PARTS(CONVOLUTION_FORWARD, X, W, Y)},
    [DNN_CONVOLVE_TRANSPOSED] = {KIND(CONVOLUTION_BACKWARD_DATA), CONVOLUTION_PARTS(CONVOLUTION_BWD_DATA, DY, W, DX)},
    [DNN_CONVOLVE_WEIGHT] = {KIND(CONVOLUTION_BACKWARD_FILTER), CONVOLUTION_PARTS(CONVOLUTION_BWD_FILTER, X, DY, DW)},
    [DNN_POINTWISE] = {KIND(POINTWISE),
                       PART(POINTWISE_PW_DESCRIPTOR),
                       {PART(POINTWISE_XDESC), PART(POINTWISE_BDESC), PART(POINTWISE_TDESC)},
                       PART(POINTWISE_YDESC)},
    [DNN_REDUCE] = {KIND(REDUCTION), PART(REDUCTION_DESC), {PART(REDUCTION_XDESC)}, PART(REDUCTION_YDESC)},
    [DNN_MATMUL] = {KIND(MATMUL),
                    PART(MATMUL_DESC),
                    {PART(MATMUL_ADESC), PART(MATMUL_BDESC), PART(MATMUL_GEMM_M_OVERRIDE_DESC),
                     PART(MATMUL_GEMM_N_OVERRIDE_DESC), PART(MATMUL_GEMM_K_OVERRIDE_DESC)},
                    PART(MATMUL_CDESC)},
    [DNN_RESHAPE] = {KIND(RESHAPE), 0, {PART(RESHAPE_XDESC)}, PART(RESHAPE_YDESC)},
};

static DnnDescriptor describe_operation(Session *session, const DnnGraph *graph, const DnnOperation *operation,
                                        const DnnDescriptor *tensors) {
    const Spelling *spelling = &spellings[operation->kind];
    DnnDescriptor described = create(session, spelling->descriptor);
    link_to(session, described, spelling->settings, describe_settings(session, graph, operation));
    for (int i = 0; i < DNN_MOST_INPUTS; i++)
        link_to(session, described, spelling->inputs[i], tensors[operation->inputs[i]]);
    link_to(session, described, spelling->output, tensors[operation->output]);
    if (spelling->alpha) {
        CALL(session, cudnnBackendSetAttribute, described, spelling->alpha, DNN_TYPE_FLOAT, 1, &(float){1});
        CALL(session, cudnnBackendSetAttribute, described, spelling->beta, DNN_TYPE_FLOAT, 1, &(float){0});
    }
    return finalize(session, described);
}

static DnnDescriptor describe_graph(Session *session, const DnnGraph *graph) {
    DnnDescriptor tensors[1 + DNN_MOST_TENSORS] = {NULL}, operations[DNN_MOST_OPERATIONS];
    for (int id = 1; id <= graph->tensor_count; id++)
        tensors[id] = describe_tensor(session, dnn_tensor(graph, id), id);
    for (int i = 0; i < graph->operation_count; i++)
        operations[i] = describe_operation(session, graph, &graph->operations[i], tensors);
    DnnDescriptor described = CREATE(OPERATIONGRAPH);
    SET(described, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->operation_count, operations);
    if (session->planner->handle)
        SET(described, OPERATIONGRAPH_HANDLE, HANDLE, 1, &session->planner->handle);
    return finalize(session, described);
}

static bool is_allowed(Session *session, DnnDescriptor configuration, const DnnGraph *graph, PlanLimits limits) {
    int notes[MOST_NOTES];
    int64_t count = 0;
    bool allowed = true;
    DnnDescriptor engine = CREATE(ENGINE); /* Getting a descriptor fills in one that the caller made. */
    GET(configuration, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &count, &engine);
    GET(engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, MOST_NOTES, &count, notes);
    for (int i = 0; !session->status && i < count; i++)
        allowed &= !(graph->banned_notes >> notes[i] & 1);
    GET(engine, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, MOST_NOTES, &count, notes);
    for (int i = 0; !session->status && i < count; i++)
        allowed &= limits.may_compile || notes[i] != DNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    return allowed && !session->status;
}

static DnnDescriptor start_plan(Session *session) {
    DnnDescriptor plan = CREATE(EXECUTION_PLAN);
    if (session->planner->handle)
        SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &session->planner->handle);
    return plan;
}

/* Takes the newest descriptor out of the session, or gives NULL after a failure. */
static DnnDescriptor take_plan(Session *session) {
    return session->status ? NULL : session->made[--session->count];
}

static DnnDescriptor try_engine(Session *session, DnnDescriptor configuration, const DnnGraph *graph,
                                PlanLimits limits) {
    if (!is_allowed(session, configuration, graph, limits))
        return NULL;
    DnnDescriptor plan = start_plan(session);
    LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    finalize(session, plan);
    return !session->status && planner_workspace(session->planner, plan) <= limits.workspace ? take_plan(session)
                                                                                             : NULL;
}

static DnnDescriptor ask_heuristic(Session *session, DnnDescriptor described, int mode, const DnnGraph *graph,
                                   PlanLimits limits) {
    DnnDescriptor heuristic = CREATE(ENGINEHEUR), configurations[MOST_SUGGESTIONS], plan = NULL;
    LINK(heuristic, ENGINEHEUR_OPERATION_GRAPH, described);
    SET_ENUM(heuristic, ENGINEHEUR_MODE, HEUR_MODE, mode);
    LINK(heuristic, ENGINEHEUR_DEVICEPROP, session->planner->described_device);
    finalize(session, heuristic);
    int64_t count = 0;
    GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, &count, NULL);
    count = count < MOST_SUGGESTIONS ? count : MOST_SUGGESTIONS;
    for (int i = 0; i < count; i++)
        configurations[i] = CREATE(ENGINECFG);
    if (count == 0 || GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, count, &count, configurations))
        return NULL;
    for (int i = 0, kept = session->count; !plan && i < count; i++) {
        plan = try_engine(session, configurations[i], graph, limits);
        session_rewind(session, kept);
    }
    return plan;
}

DnnDescriptor planner_choose(const Planner *planner, const DnnGraph *graph, PlanLimits limits) {
    static const int modes[] = {DNN_HEUR_MODE_A, DNN_HEUR_MODE_FALLBACK};
    Session room, *session = session_start(&room, planner);
    DnnDescriptor described = describe_graph(session, graph), plan = NULL;
    int kept = session->count;
    for (size_t i = 0; !session->status && !plan && i < COUNT_OF(modes); i++) {
        plan = ask_heuristic(session, described, modes[i], graph, limits);
        session_rewind(session, kept);
    }
    session_rewind(session, 0);
    return plan;
}

bool planner_write(const Planner *planner, DnnDescriptor plan, Buffer *text) {
    Session room, *session = session_start(&room, planner);
    int64_t size = 0;
    GET(plan, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, 0, &size, NULL);
    char *bytes = size > 0 ? buffer_extend(text, size) : NULL;
    return bytes && GET(plan, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, size, &size, bytes) == 0;
}

DnnDescriptor planner_read(const Planner *planner, const Buffer *text) {
    Session room, *session = session_start(&room, planner);
    DnnDescriptor plan = start_plan(session);
    LINK(plan, EXECUTION_PLAN_DEVICEPROP, planner->described_device);
    SET(plan, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, (int64_t)text->length, text->bytes);
    finalize(session, plan);
    plan = take_plan(session);
    session_rewind(session, 0);
    return plan;
}

int64_t planner_workspace(const Planner *planner, DnnDescriptor plan) {
    int64_t size, count;
    int status = planner->library.cudnnBackendGetAttribute(plan, DNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, DNN_TYPE_INT64,
                                                           1, &count, &size);
    return status == 0 ? size : INT64_MAX;
}

int planner_execute(const Planner *planner, DnnDescriptor plan, const DnnGraph *graph, const DnnSlot *slots,
                    void *workspace) {
    int64_t ids[DNN_MOST_TENSORS], count = 0;
    const void *addresses[DNN_MOST_TENSORS];
    for (int id = 1; id <= graph->tensor_count; id++) {
        const DnnTensor *tensor = dnn_tensor(graph, id);
        if (tensor->storage == DNN_VIRTUAL)
            continue;
        addresses[count] = tensor->storage == DNN_BY_VALUE ? &slots[tensor->slot] : slots[tensor->slot].address;
        ids[count++] = id;
    }
    Session room, *session = session_start(&room, planner);
    DnnDescriptor pack = CREATE(VARIANT_PACK);
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, count, ids);
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses);
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace);
    finalize(session, pack);
    int status = CALL(session, cudnnBackendExecute, planner->handle, plan, pack);
    session_rewind(session, 0);
    return status;
}
