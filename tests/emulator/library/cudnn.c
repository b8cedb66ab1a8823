/* cuDNN's descriptors, engines and plans. The plug-in takes any failure to plan as a refusal, and goes on. A test must
 * not, so a misuse loses the context. */
#include "tests/emulator/library/cudnn.h"

#include "cuda/cudnn/constants.h"

#include <stdlib.h>
#include <string.h>

#define X(name, number) _Static_assert(CUDNN_##name == (number), "the plug-in has another number for " #name);
DNN_CONSTANTS(X)
#undef X

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MISUSE(...) (lose_context(CUDA_ERROR_LAUNCH_FAILED, "cuDNN: " __VA_ARGS__), CUDNN_STATUS_BAD_PARAM)
#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define NOTE(name) (1u << CUDNN_NUMERICAL_NOTE_##name)

/* An attribute that can be set. */
typedef struct Rule {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t most;
    bool is_optional;
    int linked; /* The kind of descriptor that it takes, or ANY_OPERATION. */
} Rule;

enum { REQUIRED, OPTIONAL, ANY_OPERATION = -1 };

#define VALUE(owner, name, type, most, need)                                                                           \
    { KIND(owner), CUDNN_ATTR_##name, CUDNN_TYPE_##type, most, need, 0 }
#define LINK(owner, name, other, need)                                                                                 \
    { KIND(owner), CUDNN_ATTR_##name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, need, KIND(other) }
#define OPERAND(owner, name, need) LINK(OPERATION_##owner, OPERATION_##name, TENSOR, need)
#define PASS(owner, prefix, first, second, result)                                                                     \
    OPERAND(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##result, REQUIRED),                                           \
        OPERAND(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##first, REQUIRED),                                        \
        OPERAND(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##second, REQUIRED),                                       \
        LINK(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_CONV_DESC, CONVOLUTION, REQUIRED),        \
        VALUE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_ALPHA, FLOAT, 1, REQUIRED),              \
        VALUE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_BETA, FLOAT, 1, REQUIRED)

/* An operation's tensors are listed from its output, and then in the order of Operation's inputs. */
static const Rule rules[] = {
    VALUE(TENSOR, TENSOR_UNIQUE_ID, INT64, 1, REQUIRED),
    VALUE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, 1, REQUIRED),
    VALUE(TENSOR, TENSOR_DIMENSIONS, INT64, MOST_AXES, REQUIRED),
    VALUE(TENSOR, TENSOR_STRIDES, INT64, MOST_AXES, REQUIRED),
    VALUE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, 1, REQUIRED),
    VALUE(TENSOR, TENSOR_IS_VIRTUAL, BOOLEAN, 1, OPTIONAL),
    VALUE(TENSOR, TENSOR_IS_BY_VALUE, BOOLEAN, 1, OPTIONAL),
    VALUE(POINTWISE, POINTWISE_MODE, POINTWISE_MODE, 1, REQUIRED),
    VALUE(POINTWISE, POINTWISE_MATH_PREC, DATA_TYPE, 1, REQUIRED),
    VALUE(POINTWISE, POINTWISE_AXIS, INT64, 1, OPTIONAL),
    VALUE(REDUCTION, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, REQUIRED),
    VALUE(REDUCTION, REDUCTION_COMP_TYPE, DATA_TYPE, 1, REQUIRED),
    VALUE(MATMUL, MATMUL_COMP_TYPE, DATA_TYPE, 1, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64, 1, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, MOST_WINDOW_AXES, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, MOST_WINDOW_AXES, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, MOST_WINDOW_AXES, REQUIRED),
    VALUE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, MOST_WINDOW_AXES, REQUIRED),
    PASS(FORWARD, FORWARD, X, W, Y),
    PASS(BACKWARD_DATA, BWD_DATA, DY, W, DX),
    PASS(BACKWARD_FILTER, BWD_FILTER, X, DY, DW),
    OPERAND(POINTWISE, POINTWISE_YDESC, REQUIRED),
    OPERAND(POINTWISE, POINTWISE_XDESC, REQUIRED),
    OPERAND(POINTWISE, POINTWISE_BDESC, OPTIONAL),
    OPERAND(POINTWISE, POINTWISE_TDESC, OPTIONAL),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_PW_DESCRIPTOR, POINTWISE, REQUIRED),
    OPERAND(REDUCTION, REDUCTION_YDESC, REQUIRED),
    OPERAND(REDUCTION, REDUCTION_XDESC, REQUIRED),
    LINK(OPERATION_REDUCTION, OPERATION_REDUCTION_DESC, REDUCTION, REQUIRED),
    OPERAND(MATMUL, MATMUL_CDESC, REQUIRED),
    OPERAND(MATMUL, MATMUL_ADESC, REQUIRED),
    OPERAND(MATMUL, MATMUL_BDESC, REQUIRED),
    OPERAND(MATMUL, MATMUL_GEMM_M_OVERRIDE_DESC, OPTIONAL),
    OPERAND(MATMUL, MATMUL_GEMM_N_OVERRIDE_DESC, OPTIONAL),
    OPERAND(MATMUL, MATMUL_GEMM_K_OVERRIDE_DESC, OPTIONAL),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_DESC, MATMUL, REQUIRED),
    OPERAND(RESHAPE, RESHAPE_YDESC, REQUIRED),
    OPERAND(RESHAPE, RESHAPE_XDESC, REQUIRED),
    {KIND(OPERATIONGRAPH), CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_OPERATIONS, REQUIRED,
     ANY_OPERATION},
    VALUE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, 1, REQUIRED),
    LINK(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH, REQUIRED),
    VALUE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, 1, REQUIRED),
    VALUE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, 1, REQUIRED),
    LINK(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG, OPTIONAL),
    VALUE(EXECUTION_PLAN, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, sizeof(Program), OPTIONAL),
    VALUE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, MOST_TENSORS, REQUIRED),
    VALUE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, MOST_TENSORS, REQUIRED),
    VALUE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, REQUIRED),
};

typedef struct Attribute {
    int64_t count;
    void *values;
} Attribute;

typedef struct Descriptor {
    Object object;
    cudnnBackendDescriptorType_t kind;
    bool is_final;
    Attribute *attributes; /* One for each rule. */
    Program *program;      /* Of a graph, an engine, its configuration or a plan. */
} Descriptor;

struct cudnnContext {
    Object object;
    CUstream stream;
};

size_t cudnnGetVersion(void) {
    return setting("CUDNN_VERSION", 99999); /* No real release shares a cache entry with this one. */
}

size_t cudnnGetCudartVersion(void) {
    return setting("CUDNN_CUDA", CUDA_VERSION);
}

const char *cudnnGetErrorString(cudnnStatus_t status __attribute__((unused))) {
    return "an error of the emulated cuDNN";
}

static bool is_usable(const void *handle, ObjectKind kind, const char *function) {
    if (check_context(function) != CUDA_SUCCESS)
        return false;
    return object_check(handle, kind, function) == CUDA_SUCCESS || !MISUSE("%s was given a bad handle", function);
}

#define USING(handle, kind)                                                                                            \
    LOCKED;                                                                                                            \
    if (!is_usable(handle, kind, __func__))                                                                            \
    return CUDNN_STATUS_NOT_INITIALIZED

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    LOCKED;
    if (check_context(__func__) != CUDA_SUCCESS || forbid_capture(__func__) != CUDA_SUCCESS)
        return CUDNN_STATUS_NOT_INITIALIZED;
    *handle = object_new(DNN_HANDLE, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    USING(handle, DNN_HANDLE);
    object_end(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    USING(handle, DNN_HANDLE);
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t *result) {
    LOCKED;
    Descriptor *descriptor = *result = object_new(DNN_DESCRIPTOR, sizeof *descriptor);
    descriptor->kind = kind;
    descriptor->attributes = allocate_or_exit(COUNT(rules) * sizeof(Attribute));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
    USING(handle, DNN_DESCRIPTOR);
    Descriptor *descriptor = handle;
    for (size_t i = 0; i < COUNT(rules); i++)
        free(descriptor->attributes[i].values);
    free(descriptor->attributes);
    free(descriptor->program);
    object_end(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static size_t size_of(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 8;
    default: return 4;
    }
}

static const Rule *rule_for(const Descriptor *descriptor, cudnnBackendAttributeName_t name) {
    for (const Rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (rule->owner == descriptor->kind && rule->name == name)
            return rule;
    return NULL;
}

static const Attribute *attribute_of(const Descriptor *descriptor, cudnnBackendAttributeName_t name) {
    return &descriptor->attributes[rule_for(descriptor, name) - rules];
}

#define ATTRIBUTE(descriptor, name) attribute_of(descriptor, CUDNN_ATTR_##name)
#define FIRST(Type, descriptor, name)                                                                                  \
    (ATTRIBUTE(descriptor, name)->count ? *(Type *)ATTRIBUTE(descriptor, name)->values : 0)
#define COPY(array, descriptor, name)                                                                                  \
    memcpy(array, ATTRIBUTE(descriptor, name)->values, ATTRIBUTE(descriptor, name)->count * sizeof *(array))

static bool is_operation(const Descriptor *descriptor) {
    for (const Rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (rule->owner == descriptor->kind && rule->linked == KIND(TENSOR))
            return true;
    return false;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    USING(handle, DNN_DESCRIPTOR);
    Descriptor *descriptor = handle;
    const Rule *rule = rule_for(descriptor, name);
    if (!rule || descriptor->is_final || type != rule->type || count < 1 || count > rule->most)
        return MISUSE("descriptor %d cannot now take attribute %d, of that type and count", descriptor->kind, name);
    if (type == CUDNN_TYPE_HANDLE && !is_usable(*(void *const *)values, DNN_HANDLE, __func__))
        return CUDNN_STATUS_BAD_PARAM;
    for (int i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const Descriptor *other = ((Descriptor *const *)values)[i];
        if (!is_usable(other, DNN_DESCRIPTOR, __func__) || !other->is_final ||
            (rule->linked == ANY_OPERATION ? !is_operation(other) : (int)other->kind != rule->linked))
            return MISUSE("attribute %d takes a finalized descriptor of another kind", name);
    }
    Attribute *attribute = &descriptor->attributes[rule - rules];
    free(attribute->values);
    *attribute = (Attribute){count, memcpy(allocate_or_exit(count * size_of(type)), values, count * size_of(type))};
    return CUDNN_STATUS_SUCCESS;
}

static bool are_same(const Tensor *a, const Tensor *b) {
    return a->type == b->type && a->is_virtual == b->is_virtual && memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

/* ---- From descriptors to a program. These give NULL, or what is wrong. ---- */

static const char *add_tensor(Program *program, const Descriptor *descriptor, int *place) {
    Tensor tensor = {0};
    tensor.id = FIRST(int64_t, descriptor, TENSOR_UNIQUE_ID);
    tensor.type = FIRST(cudnnDataType_t, descriptor, TENSOR_DATA_TYPE);
    tensor.alignment = FIRST(int64_t, descriptor, TENSOR_BYTE_ALIGNMENT);
    tensor.is_virtual = FIRST(bool, descriptor, TENSOR_IS_VIRTUAL);
    tensor.is_by_value = FIRST(bool, descriptor, TENSOR_IS_BY_VALUE);
    tensor.rank = (int)ATTRIBUTE(descriptor, TENSOR_DIMENSIONS)->count;
    COPY(tensor.sizes, descriptor, TENSOR_DIMENSIONS);
    COPY(tensor.strides, descriptor, TENSOR_STRIDES);
    for (int axis = 0; axis < tensor.rank; axis++)
        if (tensor.sizes[axis] < 1 || tensor.strides[axis] < 1)
            return "a size or a stride is not positive";
    if (tensor.rank < 4 || (tensor.is_by_value && (tensor.is_virtual || tensor_bytes(&tensor) != 4)))
        return "a tensor has too few axes, or is passed by value and is not one word";
    for (*place = 0; *place < program->tensor_count; ++*place)
        if (program->tensors[*place].id == tensor.id)
            return are_same(&program->tensors[*place], &tensor) ? NULL : "two tensors have one id";
    if (program->tensor_count == MOST_TENSORS)
        return "there are too many tensors";
    program->tensors[program->tensor_count++] = tensor;
    return NULL;
}

static const char *read_settings(const Descriptor *settings, const Tensor *output, Operation *operation) {
    cudnnDataType_t precision, wanted = CUDNN_DATA_FLOAT;
    if (settings->kind == KIND(POINTWISE)) {
        operation->mode = FIRST(int, settings, POINTWISE_MODE);
        operation->axis = (int)FIRST(int64_t, settings, POINTWISE_AXIS);
        precision = FIRST(cudnnDataType_t, settings, POINTWISE_MATH_PREC);
        wanted = output->type == CUDNN_DATA_INT32 || output->type == CUDNN_DATA_BOOLEAN ? output->type : wanted;
    } else if (settings->kind == KIND(REDUCTION)) {
        operation->mode = FIRST(int, settings, REDUCTION_OPERATOR);
        precision = FIRST(cudnnDataType_t, settings, REDUCTION_COMP_TYPE);
    } else if (settings->kind == KIND(MATMUL)) {
        precision = FIRST(cudnnDataType_t, settings, MATMUL_COMP_TYPE);
    } else {
        precision = FIRST(cudnnDataType_t, settings, CONVOLUTION_COMP_TYPE);
        COPY(operation->strides, settings, CONVOLUTION_FILTER_STRIDES);
        COPY(operation->dilations, settings, CONVOLUTION_DILATIONS);
        COPY(operation->before, settings, CONVOLUTION_PRE_PADDINGS);
        COPY(operation->after, settings, CONVOLUTION_POST_PADDINGS);
        if (FIRST(int, settings, CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION ||
            FIRST(int64_t, settings, CONVOLUTION_SPATIAL_DIMS) != output->rank - 2)
            return "a convolution has another rank than its tensors, or is not a cross-correlation";
    }
    return precision == wanted ? NULL : "that precision is not emulated";
}

static const char *add_operation(Program *program, const Descriptor *descriptor) {
    Operation *operation = &program->operations[program->operation_count++];
    *operation = (Operation){descriptor->kind, .inputs = {-1, -1, -1, -1, -1}};
    const char *fault = NULL;
    int tensors = 0, factors = 0;
    for (size_t i = 0; !fault && i < COUNT(rules); i++) {
        if (rules[i].owner != descriptor->kind)
            continue;
        const void *values = descriptor->attributes[i].values;
        if (rules[i].type == CUDNN_TYPE_FLOAT) {
            fault = *(const float *)values == (factors++ ? 0 : 1) ? NULL
                                                                  : "only an alpha of 1 and a beta of 0 are emulated";
            continue;
        }
        const Descriptor *other = values ? *(Descriptor *const *)values : NULL;
        if (other && other->object.kind != DNN_DESCRIPTOR)
            return "a descriptor was destroyed before its graph was made";
        if (rules[i].linked != KIND(TENSOR))
            fault = read_settings(other, &program->tensors[operation->output], operation);
        else if (tensors++, other)
            fault = add_tensor(program, other, tensors == 1 ? &operation->output : &operation->inputs[tensors - 2]);
    }
    return fault ?: operation_fault(program, operation);
}

static const char *make_program(Program *program, const Attribute *operations) {
    bool is_made[MOST_TENSORS] = {false}, is_used[MOST_TENSORS] = {false};
    program->version = (int64_t)cudnnGetVersion();
    for (int i = 0; i < operations->count; i++) {
        const char *fault = add_operation(program, ((Descriptor **)operations->values)[i]);
        if (fault)
            return fault;
        const Operation *operation = &program->operations[i];
        for (const int *input = operation->inputs; input < operation->inputs + MOST_INPUTS; input++)
            if (*input >= 0)
                is_used[*input] = true;
        if (is_made[operation->output] || is_used[operation->output] || program->tensors[operation->output].is_by_value)
            return "a tensor is made twice, or after it is used";
        is_made[operation->output] = true;
    }
    for (int i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].is_virtual && !(is_made[i] && is_used[i]))
            return "a virtual tensor is never made, or never used";
    return NULL;
}

/* ---- Engines and plans ---- */

static bool is_convolution(const Program *program) {
    return program->operation_count == 1;
}

/* What the real fused kernels ask of the matrices that they read and write. */
static bool suits_tensor_cores(const Program *program, const Operation *matmul) {
    const int places[] = {matmul->inputs[0], matmul->inputs[1], matmul->output};
    for (size_t i = 0; i < COUNT(places); i++) {
        const Tensor *x = &program->tensors[places[i]];
        int inner = x->strides[3] == 1 ? 3 : 2;
        int64_t others = x->strides[0] | x->strides[1] | x->strides[5 - inner],
                size = x->type == CUDNN_DATA_FLOAT ? 4 : 2;
        if (!x->is_virtual &&
            (x->strides[inner] != 1 || x->sizes[inner] % 8 || x->sizes[inner] > 256 || others * size % 16))
            return false;
    }
    return true;
}

/* Those that a caller must pass over come first. */
static size_t suggest(const Program *program, cudnnBackendHeurMode_t mode, const Engine **engines) {
    static const Engine for_convolution[] = {{.notes = NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS)},
                                             {.cannot_be_built = true},
                                             {NOTE(TENSOR_CORE) | NOTE(NONDETERMINISTIC), .compiles = true},
                                             {.notes = NOTE(TENSOR_CORE)}};
    static const Engine fused[] = {{.cannot_be_built = true}, {NOTE(TENSOR_CORE), .compiles = true}}, plain;
    bool is_fallback = mode == CUDNN_HEUR_MODE_FALLBACK;
    *engines = !is_convolution(program) ? fused : is_fallback ? &plain : for_convolution;
    if (setting("NO_ENGINE", false))
        return 0;
    if (is_convolution(program))
        return is_fallback ? 1 : COUNT(for_convolution);
    for (const Operation *operation = program->operations; operation < program->operations + program->operation_count;
         operation++)
        if (operation->kind == KIND(OPERATION_MATMUL) && !suits_tensor_cores(program, operation))
            return 0;
    return is_fallback ? 0 : COUNT(fused);
}

static void give_program(Descriptor *descriptor, const void *program) {
    descriptor->program = memcpy(descriptor->program ?: allocate_or_exit(sizeof(Program)), program, sizeof(Program));
    descriptor->is_final = true;
}

static cudnnStatus_t finalize_plan(Descriptor *plan) {
    const Descriptor *configuration = FIRST(Descriptor *, plan, EXECUTION_PLAN_ENGINE_CONFIG);
    const Attribute *text = ATTRIBUTE(plan, EXECUTION_PLAN_JSON_REPRESENTATION);
    if (forbid_capture(__func__) != CUDA_SUCCESS || !configuration == !text->count)
        return MISUSE("a plan is made from either an engine or its text, and not during capture");
    if (!configuration &&
        (text->count != sizeof(Program) || ((Program *)text->values)->version != (int64_t)cudnnGetVersion()))
        return MISUSE("a plan's text is cut short, or of another version");
    if (configuration && configuration->program->engine.cannot_be_built)
        return CUDNN_STATUS_NOT_SUPPORTED;
    if (configuration && configuration->program->engine.compiles && setting("NO_COMPILING", false))
        return MISUSE("an engine compiles");
    give_program(plan, configuration ? configuration->program : text->values);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
    USING(handle, DNN_DESCRIPTOR);
    Descriptor *descriptor = handle;
    for (size_t i = 0; i < COUNT(rules); i++)
        if (rules[i].owner == descriptor->kind && !rules[i].is_optional && !descriptor->attributes[i].count)
            return MISUSE("attribute %d has not been set", rules[i].name);
    if (descriptor->is_final)
        return MISUSE("a descriptor is finalized twice");
    if (descriptor->kind == KIND(EXECUTION_PLAN))
        return finalize_plan(descriptor);
    if (descriptor->kind == KIND(ENGINEHEUR))
        give_program(descriptor, FIRST(Descriptor *, descriptor, ENGINEHEUR_OPERATION_GRAPH)->program);
    if (descriptor->kind == KIND(OPERATIONGRAPH)) {
        descriptor->program = allocate_or_exit(sizeof(Program));
        const char *fault = make_program(descriptor->program, ATTRIBUTE(descriptor, OPERATIONGRAPH_OPS));
        if (fault)
            return MISUSE("%s", fault);
    }
    descriptor->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* Getting descriptors fills in those that the caller made. */
static cudnnStatus_t give_engines(const Descriptor *source, const Engine *engines, int64_t count,
                                  cudnnBackendDescriptorType_t kind, Descriptor **targets) {
    for (int i = 0; i < count; i++) {
        if (!is_usable(targets[i], DNN_DESCRIPTOR, __func__) || targets[i]->kind != kind)
            return MISUSE("a descriptor to be filled in is of the wrong kind");
        give_program(targets[i], source->program);
        targets[i]->program->engine = engines[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t give_values(const void *values, int64_t count, size_t size, int64_t room, int64_t *given,
                                 void *result) {
    *given = count;
    if (room > 0 && room < count)
        return MISUSE("there is no room for an attribute");
    if (room > 0)
        memcpy(result, values, count * size);
    return CUDNN_STATUS_SUCCESS;
}

#define ASKS_FOR(owner, attribute, attribute_type)                                                                     \
    (descriptor->kind == KIND(owner) && name == CUDNN_ATTR_##attribute && type == CUDNN_TYPE_##attribute_type)

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *result) {
    USING(handle, DNN_DESCRIPTOR);
    const Descriptor *descriptor = handle;
    const Program *program = descriptor->program;
    if (!descriptor->is_final || !program)
        return MISUSE("that descriptor has nothing to give yet");
    if (ASKS_FOR(ENGINEHEUR, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR)) {
        const Engine *engines;
        *count = (int64_t)suggest(program, FIRST(cudnnBackendHeurMode_t, descriptor, ENGINEHEUR_MODE), &engines);
        *count = room > 0 && room < *count ? room : *count;
        return give_engines(descriptor, engines, room > 0 ? *count : 0, KIND(ENGINECFG), result);
    }
    if (ASKS_FOR(ENGINECFG, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR))
        return give_engines(descriptor, &program->engine, *count = 1, KIND(ENGINE), result);
    if (ASKS_FOR(ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE)) {
        int notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT], found = 0;
        for (int note = 0; note < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; note++)
            if (program->engine.notes >> note & 1)
                notes[found++] = note;
        return give_values(notes, found, sizeof *notes, room, count, result);
    }
    if (ASKS_FOR(ENGINE, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE))
        return give_values(&(int){CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}, program->engine.compiles, sizeof(int), room,
                           count, result);
    if (ASKS_FOR(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64))
        return give_values(&(int64_t){WORKSPACE_SIZE}, 1, sizeof(int64_t), room, count, result);
    if (ASKS_FOR(EXECUTION_PLAN, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR))
        return give_values(program, sizeof *program, 1, room, count, result);
    return MISUSE("getting attribute %d is not emulated", name);
}

/* ---- Execution ---- */

static const char *bind_tensors(Execution *execution, const Descriptor *pack) {
    const Attribute *ids = ATTRIBUTE(pack, VARIANT_PACK_UNIQUE_IDS),
                    *addresses = ATTRIBUTE(pack, VARIANT_PACK_DATA_POINTERS);
    int64_t bound = 0;
    for (int i = 0; i < execution->program.tensor_count; i++) {
        const Tensor *tensor = &execution->program.tensors[i];
        if (tensor->is_virtual)
            continue;
        int64_t place = 0;
        while (place < ids->count && ((int64_t *)ids->values)[place] != tensor->id)
            place++;
        if (place >= ids->count || place >= addresses->count)
            return "a tensor has no address";
        void *address = execution->addresses[i] = ((void **)addresses->values)[place];
        if (tensor->is_by_value)
            memcpy(&execution->values[i], address, sizeof *execution->values);
        else if ((uintptr_t)address % tensor->alignment != 0)
            return "a tensor is less aligned than was declared";
        bound++;
    }
    return bound == ids->count && bound == addresses->count ? NULL : "there are addresses for tensors that take none";
}

/* Its order of summing is known only from the notes, or for a fused graph from a float32 sum that it then converts. */
static bool varies_from_run_to_run(const Program *program) {
    const Operation *last = &program->operations[program->operation_count - 1];
    bool uses_atomics = last->kind == KIND(OPERATION_POINTWISE) && !program->tensors[last->inputs[0]].is_virtual;
    return uses_atomics || HAS_NOTE(program->engine, NONDETERMINISTIC);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
    USING(handle, DNN_HANDLE);
    const Descriptor *plan = plan_handle, *pack = pack_handle;
    if (!is_usable(plan, DNN_DESCRIPTOR, __func__) || !is_usable(pack, DNN_DESCRIPTOR, __func__) ||
        plan->kind != KIND(EXECUTION_PLAN) || pack->kind != KIND(VARIANT_PACK) || !plan->is_final || !pack->is_final)
        return MISUSE("executing takes a finalized plan and variant pack");
    Execution execution = {
        {run_program, sizeof execution}, *plan->program, .workspace = FIRST(void *, pack, VARIANT_PACK_WORKSPACE)};
    const char *fault = bind_tensors(&execution, pack);
    if (fault)
        return MISUSE("%s", fault);
    if (setting("NO_ATOMICS", false) && varies_from_run_to_run(plan->program))
        return MISUSE("the results would vary from run to run");
    return stream_submit(handle->stream, &execution.work, __func__) == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS
                                                                                    : CUDNN_STATUS_EXECUTION_FAILED;
}
