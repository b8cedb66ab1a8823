/* cuBLASLt thinks in columns, and a row-major matrix is the transpose of a column-major one. So it is asked for
 * output' = right' left': its A is our right operand, and its B our left. */
#include "cuda/runtime/blas.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/hash.h"
#include "cuda/runtime/memory.h"

enum {
    WORKSPACE_SIZE = 32 << 20,
    CHOICE_COUNT = 512,
    BEST_ALIGNMENT = 256,
    BIAS_ALIGNMENT = 16,
    AUXILIARY_MULTIPLE = 8
};
enum { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_D, MATRIX_COUNT };

/* All that the choice of an algorithm depends on. */
typedef struct Problem {
    BlasShape shape;
    int64_t tf32;
    uint32_t alignments[MATRIX_COUNT];
    int64_t bias_alignment; /* The heuristic reads it from the pointer. */
} Problem;

typedef struct Choice {
    Problem problem;
    bool possible;
    cublasLtMatmulAlgo_t algorithm;
} Choice;

typedef struct BlasCall {
    Problem problem;
    BlasOperands operands;
    cublasLtMatmulAlgo_t algorithm;
} BlasCall;

typedef struct Blas {
    BlasLibrary library;
    cublasLtHandle_t handle;
    void *workspace;
    Choice choices[CHOICE_COUNT]; /* By hash; a new one takes the place of the old. */
} Blas;

typedef struct Descriptors {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a, b, output;
} Descriptors;

static bool blas_check(Gpu *gpu, cublasStatus_t status, const char *function) {
    return status == CUBLAS_STATUS_SUCCESS ||
           error_set(gpu->host->error, status == CUBLAS_STATUS_ALLOC_FAILED ? ERROR_MEMORY : ERROR_RUNTIME,
                     "cuBLASLt: %s in %s; TENSORC_CUDA_DISABLE=blas runs without it",
                     gpu->blas->library.cublasLtGetStatusName(status), function);
}

#define BLAS(gpu, function, ...) blas_check(gpu, (gpu)->blas->library.function(__VA_ARGS__), #function)
#define SET(gpu, Kind, descriptor, attribute, Type, value)                                                             \
    BLAS(gpu, cublasLt##Kind##SetAttribute, descriptor, attribute, &(Type){value}, sizeof(Type))

void blas_close(Gpu *gpu) {
    Blas *blas = gpu->blas;
    if (!blas)
        return;
    gpu_deallocate(gpu, blas->workspace);
    if (blas->handle)
        blas->library.cublasLtDestroy(blas->handle);
    memory_free(gpu->host->allocator, blas, sizeof *blas);
    gpu->blas = NULL;
}

static bool blas_open(Gpu *gpu) {
    Blas *blas = gpu->blas = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *blas);
    if (!blas)
        return error_out_of_memory(gpu->host->error);
    if (blas_load(&blas->library, gpu->toolkit_version, gpu->host->error) &&
        WITH_ROOM(gpu, BLAS(gpu, cublasLtCreate, &blas->handle)))
        blas->workspace = gpu_allocate(gpu, WORKSPACE_SIZE);
    if (!blas->workspace)
        blas_close(gpu);
    return gpu->blas != NULL;
}

static cudaDataType element_type(Dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT16: return CUDA_R_16F;
    case DTYPE_BFLOAT16: return CUDA_R_16BF;
    case DTYPE_FLOAT32: return CUDA_R_32F;
    case DTYPE_FLOAT64: return CUDA_R_64F;
    case DTYPE_COMPLEX64: return CUDA_C_32F;
    default: return CUDA_C_64F;
    }
}

/* Describes a (rows, columns) matrix of ours, as it lies in memory. */
static bool describe_matrix(Gpu *gpu, cublasLtMatrixLayout_t layout, const BlasShape *shape, BlasMatrix matrix,
                            int64_t rows, int64_t columns) {
    if (!BLAS(gpu, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, element_type(shape->dtype),
              matrix.column_major ? rows : columns, matrix.column_major ? columns : rows, matrix.leading))
        return false;
    return shape->batch == 1 ||
           (SET(gpu, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, shape->batch) &&
            SET(gpu, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, matrix.spacing));
}

static BlasMatrix output_matrix(const BlasShape *shape) {
    return (BlasMatrix){.leading = shape->n, .spacing = shape->m * shape->n};
}

static bool describe(Gpu *gpu, const BlasCall *call, Descriptors *described) {
    const BlasShape *shape = &call->problem.shape;
    cublasLtMatmulDesc_t operation = &described->operation;
    cublasComputeType_t compute = dtype_real(shape->dtype) == DTYPE_FLOAT64 ? CUBLAS_COMPUTE_64F
                                  : call->problem.tf32                      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                            : CUBLAS_COMPUTE_32F;
    cudaDataType scale = dtype_is_half(shape->dtype) ? CUDA_R_32F : element_type(shape->dtype);
    if (!BLAS(gpu, cublasLtMatmulDescInit_internal, operation, sizeof *operation, compute, scale) ||
        !SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
             shape->right.column_major ? CUBLAS_OP_T : CUBLAS_OP_N) ||
        !SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
             shape->left.column_major ? CUBLAS_OP_T : CUBLAS_OP_N))
        return false;
    static const uint32_t gelus[] = {
        [GELU_ALONE] = CUBLASLT_EPILOGUE_GELU, [GELU_AND_ITS_INPUT] = CUBLASLT_EPILOGUE_GELU_AUX};
    uint32_t epilogue = gelus[shape->gelu] | (shape->addend == ADDEND_ROW ? CUBLASLT_EPILOGUE_BIAS : 0);
    if (epilogue && !SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue))
        return false;
    if (shape->addend == ADDEND_ROW &&
        !SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *, call->operands.addend))
        return false;
    if (shape->gelu == GELU_AND_ITS_INPUT &&
        (!SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, void *,
              call->operands.before_gelu) ||
         !SET(gpu, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t, shape->n)))
        return false;
    return describe_matrix(gpu, &described->a, shape, shape->right, shape->k, shape->n) &&
           describe_matrix(gpu, &described->b, shape, shape->left, shape->m, shape->k) &&
           describe_matrix(gpu, &described->output, shape, output_matrix(shape), shape->m, shape->n);
}

static const void *matrix_c(const BlasCall *call) {
    return call->problem.shape.addend == ADDEND_MATRIX ? call->operands.addend : call->operands.output;
}

static bool issue(Gpu *gpu, const void *arguments) {
    const BlasCall *call = arguments;
    /* Each is also a complex number. */
    static const float single_scales[2][2] __attribute__((aligned(16))) = {{0, 0}, {1, 0}};
    static const double double_scales[2][2] __attribute__((aligned(16))) = {{0, 0}, {1, 0}};
    const BlasShape *shape = &call->problem.shape;
    bool wide = dtype_real(shape->dtype) == DTYPE_FLOAT64, adds = shape->addend == ADDEND_MATRIX;
    const void *alpha = wide ? (const void *)double_scales[1] : single_scales[1];
    const void *beta = wide ? (const void *)double_scales[adds] : single_scales[adds];
    Descriptors described;
    return describe(gpu, call, &described) &&
           BLAS(gpu, cublasLtMatmul, gpu->blas->handle, &described.operation, alpha, call->operands.right, &described.a,
                call->operands.left, &described.b, beta, matrix_c(call), &described.output, call->operands.output,
                &described.output, &call->algorithm, gpu->blas->workspace, WORKSPACE_SIZE, gpu->stream);
}

static bool choose(Gpu *gpu, const BlasCall *call, Choice *choice) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[MATRIX_COUNT] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    Descriptors described;
    cublasLtMatmulPreferenceOpaque_t preference;
    if (!describe(gpu, call, &described) ||
        !BLAS(gpu, cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference) ||
        !SET(gpu, MatmulPreference, &preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_SIZE) ||
        /* The other schemes round partial sums to the output's type, or add them in no fixed order. */
        !SET(gpu, MatmulPreference, &preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
             CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE))
        return false;
    for (int matrix = 0; matrix < MATRIX_COUNT; matrix++)
        if (!SET(gpu, MatmulPreference, &preference, alignments[matrix], uint32_t, call->problem.alignments[matrix]))
            return false;

    cublasLtMatmulHeuristicResult_t result = {0};
    int count = 0;
    cublasStatus_t status = gpu->blas->library.cublasLtMatmulAlgoGetHeuristic(
        gpu->blas->handle, &described.operation, &described.a, &described.b, &described.output, &described.output,
        &preference, 1, &result, &count);
    /* It gives either of these for a combination that it has no kernel for. */
    bool refused = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
    if (!refused && !blas_check(gpu, status, "cublasLtMatmulAlgoGetHeuristic"))
        return false;
    *choice = (Choice){call->problem, !refused && count > 0 && result.state == CUBLAS_STATUS_SUCCESS, result.algo};
    return true;
}

/* That of the start of every row of every matrix. */
static uint32_t alignment_of(const BlasShape *shape, BlasMatrix matrix, const void *address) {
    uint64_t distances = matrix.leading | (shape->batch > 1 ? matrix.spacing : 0);
    uint64_t bits = (uintptr_t)address | distances * dtype_size(shape->dtype) | BEST_ALIGNMENT;
    return (uint32_t)(bits & -bits);
}

static bool is_worth_asking(const BlasShape *shape, BlasOperands operands) {
    int64_t sizes = shape->m | shape->n | shape->k | shape->left.leading | shape->right.leading;
    if (dtype_kind(shape->dtype) < KIND_FLOAT || shape->k == 0 || sizes > INT32_MAX ||
        shape->batch > BLAS_LARGEST_BATCH || (shape->left.spacing | shape->right.spacing) < 0)
        return false;
    bool is_input_aligned = shape->n % AUXILIARY_MULTIPLE == 0 && (uintptr_t)operands.before_gelu % BEST_ALIGNMENT == 0;
    if (shape->gelu == GELU_AND_ITS_INPUT && !is_input_aligned)
        return false;
    return shape->addend != ADDEND_ROW ||
           (shape->dtype <= DTYPE_FLOAT32 && shape->batch == 1 && (uintptr_t)operands.addend % BIAS_ALIGNMENT == 0);
}

BlasOutcome blas_submit(Gpu *gpu, const BlasShape *shape, BlasOperands operands) {
    if (!gpu->features.blas || !is_worth_asking(shape, operands))
        return BLAS_DECLINED;
    if (!gpu->blas && !blas_open(gpu))
        return BLAS_FAILED;

    BlasCall call = {.problem.shape = *shape, .operands = operands};
    Problem *problem = &call.problem;
    problem->tf32 = gpu->allows_tf32 && dtype_real(shape->dtype) == DTYPE_FLOAT32;
    problem->alignments[MATRIX_A] = alignment_of(shape, shape->right, operands.right);
    problem->alignments[MATRIX_B] = alignment_of(shape, shape->left, operands.left);
    problem->alignments[MATRIX_C] = alignment_of(shape, output_matrix(shape), matrix_c(&call));
    problem->alignments[MATRIX_D] = alignment_of(shape, output_matrix(shape), operands.output);
    if (shape->addend == ADDEND_ROW)
        problem->bias_alignment = alignment_of(shape, (BlasMatrix){0}, operands.addend);

    Choice *choice = &gpu->blas->choices[hash_more(0, problem, sizeof *problem) % CHOICE_COUNT];
    if (memcmp(&choice->problem, problem, sizeof *problem) != 0 && !choose(gpu, &call, choice))
        return BLAS_FAILED;
    if (!choice->possible)
        return BLAS_DECLINED;
    call.algorithm = choice->algorithm;
    gpu_count(gpu, "cuda_blas_calls");
    return command_submit(gpu, (Command){.issue = issue, .size = sizeof call}, &call) ? BLAS_SUBMITTED : BLAS_FAILED;
}
