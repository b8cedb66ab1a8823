/* cuBLASLt: D = alpha op(A) op(B) + beta C + bias, and perhaps GELU, on column-major matrices.
 * An algorithm is good only for the problem, the alignments and the workspace that the heuristic was told of. */
#include "ops/layout/half.h"
#include "tests/emulator/library/emulator.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

enum { STORES_AUXILIARY = CUBLASLT_EPILOGUE_GELU_AUX ^ CUBLASLT_EPILOGUE_GELU };
enum { A, B, C, D, MATRIX_COUNT };
enum { WORKSPACE_ALIGNMENT = 256, WANTED_WORKSPACE = 1 << 20, LARGEST_BATCH = 65535 };

typedef struct Layout {
    int64_t type, rows, columns, leading, batch, spacing;
} Layout;

typedef struct Operation {
    int64_t compute, scale, transposes[2], epilogue;
    const char *bias;
    char *auxiliary; /* Where GELU's input is stored. */
    int64_t auxiliary_leading;
} Operation;

typedef struct Preference {
    uint64_t workspace;
    uint32_t alignments[MATRIX_COUNT];
} Preference;

typedef struct Algorithm {
    uint64_t problem;
    Preference needs;
    uint64_t bias_alignment;
} Algorithm;

typedef struct Gemm {
    Work work;
    Operation operation;
    Layout layouts[MATRIX_COUNT];
    char *matrices[MATRIX_COUNT];
    double complex alpha, beta;
} Gemm;

_Static_assert(sizeof(Layout) <= sizeof(cublasLtMatrixLayoutOpaque_t) &&
                   sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t),
               "descriptors live in the caller's memory");

#define INVALID(...) refuse(CUBLAS_STATUS_INVALID_VALUE, "cuBLASLt: " __VA_ARGS__)

const char *cublasLtGetStatusName(cublasStatus_t status) {
    return status == CUBLAS_STATUS_INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE" : "an error of the emulated cuBLASLt";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    LOCKED;
    if (check_context(__func__) != CUDA_SUCCESS || forbid_capture(__func__) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = object_new(BLAS_HANDLE, sizeof(Object));
    return CUBLAS_STATUS_SUCCESS;
}

static bool is_usable(cublasLtHandle_t handle, const char *function) {
    return check_context(function) == CUDA_SUCCESS && object_check(handle, BLAS_HANDLE, function) == CUDA_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    LOCKED;
    if (!is_usable(handle, __func__))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_end(handle);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t initialise(void *descriptor, size_t room, const void *value, size_t size) {
    if (room < size)
        return CUBLAS_STATUS_ALLOC_FAILED;
    memcpy(descriptor, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

/* An attribute has exactly one size. `field` is at least as large, and little-endian. */
static cublasStatus_t set(void *field, size_t expected, const void *value, size_t size) {
    if (size != expected)
        return INVALID("an attribute of %zu bytes was given %zu", expected, size);
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t leading) {
    return initialise(layout, size, &(Layout){type, rows, columns, leading, 1, 0}, sizeof(Layout));
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t size) {
    Layout *layout = (Layout *)descriptor;
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(&layout->batch, sizeof(int32_t), value, size);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return set(&layout->spacing, sizeof(int64_t), value, size);
    default: return INVALID("layout attribute %d is not emulated", attribute);
    }
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size, cublasComputeType_t compute,
                                               cudaDataType_t scale) {
    Operation value = {.compute = compute, .scale = scale, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return initialise(operation, size, &value, sizeof value);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size) {
    Operation *operation = (Operation *)descriptor;
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(&operation->transposes[A], sizeof(int32_t), value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(&operation->transposes[B], sizeof(int32_t), value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(&operation->epilogue, sizeof(uint32_t), value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(&operation->bias, sizeof(void *), value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return set(&operation->auxiliary, sizeof(void *), value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return set(&operation->auxiliary_leading, sizeof(int64_t), value, size);
    default: return INVALID("operation attribute %d is not emulated", attribute);
    }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t size) {
    return initialise(preference, size, &(Preference){0, {256, 256, 256, 256}}, sizeof(Preference));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t size) {
    Preference *preference = (Preference *)descriptor;
    uint32_t schemes; /* Every matmul here is summed in one piece. */
    if (attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
        attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
        return set(&preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], sizeof(uint32_t),
                   value, size);
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(&preference->workspace, sizeof(uint64_t), value, size);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(&schemes, sizeof schemes, value, size);
    default: return INVALID("preference %d is not emulated", attribute);
    }
}

static size_t size_of(int64_t type) {
    return type == CUDA_C_64F ? 16 : type == CUDA_R_64F || type == CUDA_C_32F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

static bool is_complex(int64_t type) {
    return type == CUDA_C_32F || type == CUDA_C_64F;
}

static bool types_go_together(const Operation *operation, int64_t type) {
    switch (type) {
    case CUDA_R_16F:
    case CUDA_R_16BF: return operation->compute == CUBLAS_COMPUTE_32F && operation->scale == CUDA_R_32F;
    case CUDA_R_32F:
    case CUDA_C_32F:
        return (operation->compute == CUBLAS_COMPUTE_32F || operation->compute == CUBLAS_COMPUTE_32F_FAST_TF32) &&
               operation->scale == type;
    case CUDA_R_64F:
    case CUDA_C_64F: return operation->compute == CUBLAS_COMPUTE_64F && operation->scale == type;
    default: return false;
    }
}

/* The sizes of op(matrix). */
static int64_t extent(const Gemm *gemm, int matrix, bool of_columns) {
    const Layout *layout = &gemm->layouts[matrix];
    return of_columns != (matrix <= B && gemm->operation.transposes[matrix] == CUBLAS_OP_T) ? layout->columns
                                                                                            : layout->rows;
}

static cublasStatus_t describe(Gemm *gemm, cublasLtMatmulDesc_t operation, const cublasLtMatrixLayout_t *layouts) {
    gemm->operation = *(const Operation *)operation;
    for (int matrix = D; matrix >= A; matrix--) {
        const Layout *layout = memcpy(&gemm->layouts[matrix], layouts[matrix], sizeof *layout);
        if (layout->rows < 1 || layout->columns < 1 || layout->leading < layout->rows || layout->spacing < 0 ||
            (layout->leading | layout->columns | layout->batch) > INT32_MAX || layout->batch < 1 ||
            layout->batch != gemm->layouts[D].batch || layout->type != gemm->layouts[D].type)
            return INVALID("matrix %c has a bad layout", "ABCD"[matrix]);
    }
    const Layout *d = &gemm->layouts[D];
    if (extent(gemm, A, false) != d->rows || extent(gemm, B, true) != d->columns ||
        extent(gemm, A, true) != extent(gemm, B, false) || gemm->layouts[C].rows != d->rows ||
        gemm->layouts[C].columns != d->columns || (d->batch > 1 && d->spacing < d->leading * d->columns))
        return INVALID("the matrices' sizes do not agree");
    int64_t epilogue = gemm->operation.epilogue;
    int64_t activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS, leading = gemm->operation.auxiliary_leading;
    bool is_known = epilogue == CUBLASLT_EPILOGUE_BIAS || activation == CUBLASLT_EPILOGUE_GELU ||
                    activation == CUBLASLT_EPILOGUE_GELU_AUX;
    if (epilogue & STORES_AUXILIARY &&
        (!gemm->operation.auxiliary || leading % 8 != 0 || leading < d->rows || d->batch > 1))
        return INVALID("the auxiliary matrix has a bad layout");
    if (!types_go_together(&gemm->operation, d->type) ||
        (epilogue != CUBLASLT_EPILOGUE_DEFAULT && (!is_known || size_of(d->type) > 4)))
        return INVALID("these types and this epilogue do not go together");
    return CUBLAS_STATUS_SUCCESS;
}

static uint64_t fingerprint(const Gemm *gemm) {
    const Operation *operation = &gemm->operation;
    uint64_t hash = operation->compute + 256 * (operation->epilogue + 256 * operation->transposes[A]);
    for (int matrix = A; matrix <= D; matrix++) {
        const Layout *layout = &gemm->layouts[matrix];
        const int64_t fields[] = {layout->type,    layout->rows,  layout->columns,
                                  layout->leading, layout->batch, layout->spacing};
        for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
            hash = hash * 1000003 + fields[i];
    }
    return hash;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *count) {
    LOCKED;
    if (!is_usable(handle, __func__) || forbid_capture(__func__) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    Gemm gemm;
    /* The plug-in takes an invalid value as a missing kernel, and goes on. A test must not. */
    if (wanted < 1 || describe(&gemm, operation, (cublasLtMatrixLayout_t[]){a, b, c, d}) != CUBLAS_STATUS_SUCCESS)
        return CUBLAS_STATUS_INTERNAL_ERROR;
    uintptr_t bias = (uintptr_t)gemm.operation.bias | 256;
    Algorithm algorithm = {fingerprint(&gemm), *(const Preference *)preference, bias & -bias};
    if (algorithm.needs.workspace > WANTED_WORKSPACE)
        algorithm.needs.workspace = WANTED_WORKSPACE;
    results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.needs.workspace};
    memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    *count = !setting("NO_ALGORITHM", false);
    return *count ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

static double complex load(int64_t type, const void *address, int64_t index) {
    switch (type) {
    case CUDA_R_16F: return float_from_float16(((const uint16_t *)address)[index]);
    case CUDA_R_16BF: return float_from_bfloat16(((const uint16_t *)address)[index]);
    case CUDA_R_32F: return ((const float *)address)[index];
    case CUDA_R_64F: return ((const double *)address)[index];
    case CUDA_C_32F: return ((const float complex *)address)[index];
    default: return ((const double complex *)address)[index];
    }
}

static void store(int64_t type, void *address, int64_t index, double complex value) {
    switch (type) {
    case CUDA_R_16F: ((uint16_t *)address)[index] = float16_from_float((float)creal(value)); break;
    case CUDA_R_16BF: ((uint16_t *)address)[index] = bfloat16_from_float((float)creal(value)); break;
    case CUDA_R_32F: ((float *)address)[index] = (float)creal(value); break;
    case CUDA_R_64F: ((double *)address)[index] = creal(value); break;
    case CUDA_C_32F: ((float complex *)address)[index] = (float complex)value; break;
    default: ((double complex *)address)[index] = value;
    }
}

static double to_tf32(double value) {
    return float_of_bits(bits_of_float((float)value) & ~(uint32_t)0x1fff);
}

/* op(matrix) of one batch, dense and column-major: the real parts, then the imaginary ones. */
static double *unpack(const Gemm *gemm, int matrix, int64_t batch) {
    const Layout *layout = &gemm->layouts[matrix];
    int64_t rows = extent(gemm, matrix, false), columns = extent(gemm, matrix, true);
    bool transposed = gemm->operation.transposes[matrix] == CUBLAS_OP_T;
    bool rounds = gemm->operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    double *parts = allocate_or_exit(2 * rows * columns * sizeof *parts);
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++) {
            int64_t index = transposed ? i * layout->leading + j : j * layout->leading + i;
            double complex value = load(layout->type, gemm->matrices[matrix], batch * layout->spacing + index);
            parts[j * rows + i] = rounds ? to_tf32(creal(value)) : creal(value);
            if (is_complex(layout->type))
                parts[(columns + j) * rows + i] = rounds ? to_tf32(cimag(value)) : cimag(value);
        }
    return parts;
}

static void add_column(double *restrict sums, const double *a, const double *b, int64_t m, int64_t k, double sign) {
    for (int64_t l = 0; l < k; l++)
        for (int64_t i = 0; i < m; i++)
            sums[i] += a[l * m + i] * (sign * b[l]);
}

static double complex scaled(double complex factor, double complex value) {
    return factor == 1 ? value : factor * value;
}

static double gelu(double x) {
    return x * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))) / 2;
}

static void multiply_batch(const Gemm *gemm, int64_t batch) {
    const Layout *c = &gemm->layouts[C], *d = &gemm->layouts[D];
    int64_t m = d->rows, n = d->columns, k = extent(gemm, A, true);
    double *a = unpack(gemm, A, batch), *b = unpack(gemm, B, batch), *sums = allocate_or_exit(2 * m * sizeof *sums);
    for (int64_t j = 0; j < n; j++) {
        memset(sums, 0, 2 * m * sizeof *sums);
        add_column(sums, a, b + j * k, m, k, 1);
        if (is_complex(d->type)) {
            add_column(sums, a + m * k, b + (n + j) * k, m, k, -1);
            add_column(sums + m, a, b + (n + j) * k, m, k, 1);
            add_column(sums + m, a + m * k, b + j * k, m, k, 1);
        }
        for (int64_t i = 0; i < m; i++) {
            double complex value = scaled(gemm->alpha, __builtin_complex(sums[i], sums[m + i]));
            if (gemm->beta != 0)
                value += scaled(gemm->beta, load(c->type, gemm->matrices[C], batch * c->spacing + j * c->leading + i));
            if (gemm->operation.epilogue & CUBLASLT_EPILOGUE_BIAS)
                value += load(d->type, gemm->operation.bias, i);
            if (gemm->operation.epilogue & STORES_AUXILIARY)
                store(d->type, gemm->operation.auxiliary, j * gemm->operation.auxiliary_leading + i, value);
            if (gemm->operation.epilogue & CUBLASLT_EPILOGUE_GELU)
                value = gelu(creal(value));
            store(d->type, gemm->matrices[D], batch * d->spacing + j * d->leading + i, value);
        }
    }
    free(a);
    free(b);
    free(sums);
}

static size_t bytes_of(const Layout *layout) {
    return ((layout->batch - 1) * layout->spacing + (layout->columns - 1) * layout->leading + layout->rows) *
           size_of(layout->type);
}

static void run_gemm(const Work *work) {
    const Gemm *gemm = (const Gemm *)work;
    const Layout *d = &gemm->layouts[D];
    bool valid = !(gemm->operation.epilogue & CUBLASLT_EPILOGUE_BIAS) ||
                 is_device_memory(gemm->operation.bias, d->rows * size_of(d->type));
    if (gemm->operation.epilogue & STORES_AUXILIARY)
        valid &= is_device_memory(gemm->operation.auxiliary,
                                  d->columns * gemm->operation.auxiliary_leading * size_of(d->type));
    for (int matrix = A; matrix <= D; matrix++)
        valid = valid && is_device_memory(gemm->matrices[matrix], bytes_of(&gemm->layouts[matrix]));
    if (!valid)
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "cuBLASLt: a matrix or the bias lies outside device memory");
    for (int64_t batch = 0; valid && batch < d->batch; batch++)
        multiply_batch(gemm, batch);
}

static cublasStatus_t check_memory(const Gemm *gemm, const Algorithm *algorithm) {
    const char *output = gemm->matrices[D], *output_end = output + bytes_of(&gemm->layouts[D]);
    for (int matrix = A; matrix <= D; matrix++) {
        const Layout *layout = &gemm->layouts[matrix];
        const char *start = gemm->matrices[matrix];
        uint64_t distances = (uintptr_t)start | (layout->leading | layout->spacing) * size_of(layout->type);
        if (distances % algorithm->needs.alignments[matrix] != 0)
            return INVALID("matrix %c is less aligned than the heuristic was told", "ABCD"[matrix]);
        if ((matrix <= B || start != output) && start < output_end && output < start + bytes_of(layout))
            return INVALID("matrix %c overlaps D", "ABCD"[matrix]);
    }
    if ((uintptr_t)gemm->operation.bias % algorithm->bias_alignment != 0 || algorithm->bias_alignment < 16)
        return INVALID("the bias is misaligned, or less aligned than the heuristic saw");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *chosen, void *workspace,
                              size_t workspace_size, cudaStream_t stream) {
    LOCKED;
    if (!is_usable(handle, __func__))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    Gemm gemm = {.work = {run_gemm, sizeof gemm}, .matrices = {(char *)a, (char *)b, (char *)c, d}};
    cublasStatus_t status =
        describe(&gemm, operation, (cublasLtMatrixLayout_t[]){a_layout, b_layout, c_layout, d_layout});
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    const Algorithm *algorithm = (const Algorithm *)chosen;
    if (!algorithm || algorithm->problem != fingerprint(&gemm))
        return INVALID("the algorithm was chosen for another problem");
    if (gemm.layouts[D].batch > LARGEST_BATCH)
        return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt: the batch is too large for some kernels");
    if (workspace_size < algorithm->needs.workspace ||
        (workspace_size > 0 &&
         ((uintptr_t)workspace % WORKSPACE_ALIGNMENT != 0 || !is_device_memory(workspace, workspace_size))))
        return INVALID("the workspace is too small, misaligned, or not device memory");
    status = check_memory(&gemm, algorithm);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    gemm.alpha = load(gemm.operation.scale, alpha, 0);
    gemm.beta = load(gemm.operation.scale, beta, 0);
    return stream_submit(stream, &gemm.work, __func__) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                                       : CUBLAS_STATUS_EXECUTION_FAILED;
}
