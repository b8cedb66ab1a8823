/* cuSOLVER works in place on one column-major matrix. So a batch is copied to scratch, each matrix is given to it in
 * turn, and the results are copied out. Some of its routines wait for the GPU, so none is ever replayed. */
#include "cuda/tasks/factorizations.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

/* An estimate of where a call's many small kernels take less than the host's LAPACK and a round trip. */
enum { SHORTEST_SIDE = 128 };

/* The values of cuSOLVER's and cuBLAS's enums. */
enum { ALLOCATION_FAILED = 2, FILL_LOWER = 0, NOT_TRANSPOSED = 0 };

typedef struct Solver {
    SolverLibrary library;
    void *handle;
} Solver;

/* A batch of column-major matrices, or of the transposes of such. */
typedef struct Matrices {
    double *address;
    int rows, columns;
} Matrices;

typedef struct Job {
    Gpu *gpu;
    const Task *task;
    const MatrixAttributes *options;
    int64_t count;
    Matrices a;
    int inner;
    bool is_transposed; /* `a` is the transpose of the input. */
    MatrixStatus *statuses;
    int *pivots, *ignored_info;
    double *scales; /* QR's, `inner` for each matrix. */
} Job;

static bool solver_check(Gpu *gpu, int status, const char *function) {
    return status == 0 ||
           error_set(gpu->host->error, status == ALLOCATION_FAILED ? ERROR_MEMORY : ERROR_RUNTIME,
                     "cuSOLVER: status %d in %s; TENSORC_CUDA_DISABLE=solver runs without it", status, function);
}

#define SOLVER(gpu, function, ...)                                                                                     \
    solver_check(gpu, (gpu)->solver->library.cusolverDn##function((gpu)->solver->handle, __VA_ARGS__),                 \
                 "cusolverDn" #function)

bool gpu_takes_factorization(Gpu *gpu, Primitive primitive, Dtype dtype, const Shape *shape) {
    const int64_t *sides = shape->sizes + shape->rank - 2;
    bool is_offered =
        primitive != PRIMITIVE_EIG && primitive != PRIMITIVE_LEAST_SQUARES && primitive != PRIMITIVE_SOLVE_TRIANGULAR;
    if (!is_offered || dtype != DTYPE_FLOAT64 || smaller(sides[0], sides[1]) < SHORTEST_SIDE)
        return false;
    SolverLibrary library;
    if (gpu->features.solver && !gpu->solver && (gpu->features.solver = solver_load(&library, &gpu->compiler.nvrtc)) &&
        (gpu->solver = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *gpu->solver)))
        gpu->solver->library = library;
    return gpu->solver != NULL;
}

void solver_close(Gpu *gpu) {
    if (gpu->solver && gpu->solver->handle)
        gpu->solver->library.cusolverDnDestroy(gpu->solver->handle);
    memory_free(gpu->host->allocator, gpu->solver, sizeof *gpu->solver);
}

static bool solver_open(Gpu *gpu) {
    Solver *solver = gpu->solver;
    void *handle = solver->handle;
    if (!handle && !WITH_ROOM(gpu, solver_check(gpu, solver->library.cusolverDnCreate(&handle), "cusolverDnCreate")))
        return false;
    solver->handle = handle;
    return SOLVER(gpu, SetStream, gpu->stream);
}

static double *matrix_of(Matrices matrices, int64_t number) {
    return matrices.address + number * matrices.rows * matrices.columns;
}

static bool take_matrices(const Job *job, ScratchKind kind, int64_t rows, int64_t columns, Matrices *matrices) {
    *matrices =
        (Matrices){gpu_scratch(job->gpu, kind, job->count * rows * columns * sizeof(double)), (int)rows, (int)columns};
    return matrices->address != NULL;
}

static double *take_work(const Job *job, int size) {
    return gpu_scratch(job->gpu, SCRATCH_WORKSPACE, size * sizeof(double));
}

/* The first rows and columns of some matrices, with the shape of `like`. */
static Operand view_as(const Job *job, Matrices matrices, const Operand *like, int64_t strides[MAX_RANK]) {
    Operand view = dense_operand(matrices.address, DTYPE_FLOAT64, like, strides);
    const int row_axis = like->rank - 2;
    for (int axis = 0; axis < row_axis; axis++)
        strides[axis] = count_axes(like, axis + 1, row_axis) * matrices.rows * matrices.columns;
    strides[row_axis + job->is_transposed] = 1;
    strides[row_axis + !job->is_transposed] = matrices.rows;
    return view;
}

static bool copy_in(const Job *job, const Operand *input, Matrices matrices) {
    int64_t strides[MAX_RANK];
    const Operand view = view_as(job, matrices, input, strides);
    return copy_operand(job->gpu, &view, input);
}

static bool copy_out(const Job *job, Matrices matrices, const Operand *output) {
    int64_t strides[MAX_RANK];
    const Operand view = view_as(job, matrices, output, strides);
    return copy_operand(job->gpu, output, &view);
}

static bool launch_on_matrices(const Job *job, const Template *template, FactorArguments arguments, int64_t rows,
                               int64_t columns) {
    arguments.count = job->count * rows * columns;
    arguments.rows = divider_for(rows);
    arguments.columns = divider_for(columns);
    arguments.statuses = job->statuses;
    return launch_over(job->gpu, kernel_instance(job->gpu, template, arguments.count, NULL, NULL, NULL),
                       arguments.count, &arguments, sizeof arguments);
}

/* The lower triangle of a column-major matrix is the upper one of a row-major one. */
static bool screen(const Job *job, bool reads_lower) {
    static const Template template = {"factors", "screen_matrices", "FactorArguments"};
    const FactorArguments arguments = {.values = job->a.address, .part = reads_lower ? UPPER_TRIANGLE : WHOLE_MATRIX};
    return launch_on_matrices(job, &template, arguments, job->a.columns, job->a.rows);
}

static bool finish(const Job *job, const Operand *output, FactorArguments arguments) {
    static const Template template = {"factors", "finish_factors", "FactorArguments"};
    const int64_t columns = output->sizes[output->rank - 1];
    arguments.values = output->address;
    return columns == 0 ||
           launch_on_matrices(job, &template, arguments, operand_count(output) / job->count / columns, columns);
}

/* Makes every result NaN for a matrix that failed. */
static bool finish_all(const Job *job, int result_count) {
    bool done = true;
    for (int i = 0; done && i < result_count; i++)
        done = finish(job, i == 0 ? &job->task->output : &job->task->further_outputs[i - 1],
                      (FactorArguments){.fails_as_nan = true});
    return done;
}

static bool read_pivots(const Job *job, PivotArguments arguments) {
    static const Template template = {"factors", "read_pivots", "PivotArguments"};
    arguments.count = job->count;
    arguments.rows = job->a.rows;
    arguments.steps = job->inner;
    arguments.pivots = job->pivots;
    arguments.statuses = job->statuses;
    return launch_over(job->gpu, kernel_instance(job->gpu, &template, job->count * job->a.rows, NULL, NULL, NULL),
                       job->count, &arguments, sizeof arguments);
}

static bool cholesky(const Job *job) {
    Gpu *gpu = job->gpu;
    int n = job->inner, size = 0;
    double *work = screen(job, true) && SOLVER(gpu, Dpotrf_bufferSize, FILL_LOWER, n, job->a.address, n, &size)
                       ? take_work(job, size)
                       : NULL;
    bool done = work != NULL;
    for (int64_t i = 0; done && i < job->count; i++)
        done = SOLVER(gpu, Dpotrf, FILL_LOWER, n, matrix_of(job->a, i), n, work, size, &job->statuses[i].info);
    return done && copy_out(job, job->a, &job->task->output) &&
           finish(job, &job->task->output, (FactorArguments){.part = LOWER_TRIANGLE, .fails_as_nan = true});
}

static bool eliminate(const Job *job) {
    Gpu *gpu = job->gpu;
    int m = job->a.rows, n = job->a.columns, size = 0;
    double *work = SOLVER(gpu, Dgetrf_bufferSize, m, n, job->a.address, m, &size) ? take_work(job, size) : NULL;
    bool done = work != NULL;
    for (int64_t i = 0; done && i < job->count; i++)
        done = SOLVER(gpu, Dgetrf, m, n, matrix_of(job->a, i), m, work, job->pivots + i * job->inner,
                      &job->statuses[i].info);
    return done;
}

static bool lu(const Job *job) {
    const Operand *output = &job->task->output, *further = job->task->further_outputs;
    return eliminate(job) && copy_out(job, job->a, output) &&
           finish(job, output, (FactorArguments){.zero_pivot = job->options->zero_pivot}) &&
           read_pivots(job, (PivotArguments){.swaps = further[0].address, .order = further[1].address});
}

static bool solve(const Job *job) {
    const Operand *sides = &job->task->inputs[1];
    const int n = job->inner;
    Matrices b;
    bool done = take_matrices(job, SCRATCH_RIGHT, n, sides->sizes[sides->rank - 1], &b) && copy_in(job, sides, b) &&
                eliminate(job);
    for (int64_t i = 0; done && b.columns > 0 && i < job->count; i++)
        done = SOLVER(job->gpu, Dgetrs, NOT_TRANSPOSED, n, b.columns, matrix_of(job->a, i), n, job->pivots + i * n,
                      matrix_of(b, i), n, job->ignored_info);
    return done && copy_out(job, b, &job->task->output) &&
           read_pivots(job, (PivotArguments){.singular = job->task->further_outputs[0].address});
}

static bool qr(const Job *job) {
    Gpu *gpu = job->gpu;
    const Operand *first = &job->task->output, *second = job->task->further_outputs;
    double *scales = job->options->packed ? second->address : job->scales;
    int m = job->a.rows, n = job->a.columns, k = job->inner, size = 0, other_size = 0;
    bool done = SOLVER(gpu, Dgeqrf_bufferSize, m, n, job->a.address, m, &size) &&
                SOLVER(gpu, Dorgqr_bufferSize, m, k, k, job->a.address, m, scales, &other_size);
    size = (int)larger(size, other_size);
    double *work = done ? take_work(job, size) : NULL;
    done = work != NULL;
    for (int64_t i = 0; done && i < job->count; i++)
        done = SOLVER(gpu, Dgeqrf, m, n, matrix_of(job->a, i), m, scales + i * k, work, size, job->ignored_info);
    if (!job->options->packed)
        done = done && copy_out(job, job->a, second) && finish(job, second, (FactorArguments){.part = UPPER_TRIANGLE});
    for (int64_t i = 0; done && !job->options->packed && i < job->count; i++)
        done = SOLVER(gpu, Dorgqr, m, k, k, matrix_of(job->a, i), m, scales + i * k, work, size, job->ignored_info);
    return done && copy_out(job, job->a, first);
}

static bool eigh(const Job *job) {
    Gpu *gpu = job->gpu;
    double *values = job->task->output.address;
    int n = job->inner, vectors = job->options->vectors, size = 0;
    bool done =
        screen(job, true) && SOLVER(gpu, Dsyevd_bufferSize, vectors, FILL_LOWER, n, job->a.address, n, values, &size);
    double *work = done ? take_work(job, size) : NULL;
    done = work != NULL;
    for (int64_t i = 0; done && i < job->count; i++)
        done = SOLVER(gpu, Dsyevd, vectors, FILL_LOWER, n, matrix_of(job->a, i), n, values + i * n, work, size,
                      &job->statuses[i].info);
    return done && copy_out(job, job->a, job->task->further_outputs) && finish_all(job, 2);
}

/* It takes no wide matrix. The factors of the transpose are those of the matrix, transposed and exchanged. */
static bool svd(const Job *job) {
    Gpu *gpu = job->gpu;
    const MatrixAttributes *options = job->options;
    const Operand *further = job->task->further_outputs;
    double *values = job->task->output.address;
    const signed char wanted = (signed char)(!options->vectors ? 'N' : options->complete ? 'A' : 'S');
    int m = job->a.rows, n = job->a.columns, size = 0;
    Matrices u, vt;
    bool done = take_matrices(job, SCRATCH_LEFT, m,
                              wanted == 'N'   ? 0
                              : wanted == 'A' ? m
                                              : n,
                              &u) &&
                take_matrices(job, SCRATCH_RIGHT, n, wanted == 'N' ? 0 : n, &vt) && screen(job, false) &&
                SOLVER(gpu, Dgesvd_bufferSize, m, n, &size);
    double *work = done ? take_work(job, size) : NULL;
    done = work != NULL;
    for (int64_t i = 0; done && i < job->count; i++)
        done = SOLVER(gpu, Dgesvd, wanted, wanted, m, n, matrix_of(job->a, i), m, values + i * n, matrix_of(u, i), m,
                      matrix_of(vt, i), n, work, size, NULL, &job->statuses[i].info);
    return done && copy_out(job, u, &further[job->is_transposed]) && copy_out(job, vt, &further[!job->is_transposed]) &&
           finish_all(job, 3);
}

static bool start_job(Job *job) {
    Gpu *gpu = job->gpu;
    const Operand *input = job->task->inputs;
    const int64_t *sides = input->sizes + input->rank - 2;
    job->count = count_axes(input, 0, input->rank - 2);
    job->inner = (int)smaller(sides[0], sides[1]);
    job->is_transposed = job->task->primitive == PRIMITIVE_SVD && sides[0] < sides[1];
    const size_t status_bytes = (job->count + 1) * sizeof(MatrixStatus);
    if (!(job->statuses = gpu_scratch(gpu, SCRATCH_FEATURES, status_bytes + job->count * job->inner * sizeof(double))))
        return false;
    job->ignored_info = &job->statuses[job->count].info;
    job->scales = (double *)(job->statuses + job->count + 1);
    job->pivots = (int *)job->scales;
    return DRIVER(gpu, cuMemsetD8Async, (CUdeviceptr)job->statuses, 0, status_bytes, gpu->stream) &&
           take_matrices(job, SCRATCH_STAGED, sides[job->is_transposed], sides[!job->is_transposed], &job->a) &&
           copy_in(job, input, job->a);
}

bool gpu_factorize(Gpu *gpu, const Task *task) {
    Job job = {.gpu = gpu, .task = task, .options = task->attributes};
    if (!commands_release(gpu) || !solver_open(gpu) || !start_job(&job))
        return false;
    gpu_count(gpu, "cuda_solver_calls");
    switch (task->primitive) {
    case PRIMITIVE_CHOLESKY: return cholesky(&job);
    case PRIMITIVE_LU: return lu(&job);
    case PRIMITIVE_SOLVE: return solve(&job);
    case PRIMITIVE_QR: return qr(&job);
    case PRIMITIVE_EIGH: return eigh(&job);
    default: return svd(&job);
    }
}
