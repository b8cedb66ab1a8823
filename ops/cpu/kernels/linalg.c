/* The matrix primitives. Each matrix of a batch is copied to column-major order, given to LAPACK or to a small loop,
 * and its results are copied back. Threads share the batch: one matrix is one thread's work. */
#include "ops/cpu/kernels/small_matrices.h"
#include "ops/cpu/space.h"
#include "ops/device/plugin.h"

#include <math.h>
#include <string.h>

typedef struct Extent {
    int64_t rows, columns;
} Extent;

/* The pieces of a thread's scratch. */
enum { ROOM_A, ROOM_B, ROOM_WORK, ROOM_REAL_WORK, ROOM_INTEGER_WORK, ROOM_RESULTS, ROOMS = ROOM_RESULTS + MAX_RESULTS };

typedef struct Job {
    Cpu *cpu;
    const Task *task;
    MatrixProblem problem; /* With its sizes, but no memory. */
    bool is_small, is_empty, is_out_of_memory;
    int batch_rank, result_count;
    const Operand *outputs[MAX_RESULTS];
    Extent extents[MAX_RESULTS];
    char *scratch;
    int64_t offsets[ROOMS + 1];
} Job;

/* So many columns are copied together, so that a row-major side is read or written a whole cache line at a time. */
enum { STRIPE = 8 };

/* Strides count doubles. An element is `parts` doubles. */
static inline void copy_matrix(double *to, Extent to_strides, const double *from, Extent from_strides, Extent extent,
                               int64_t parts) {
    for (int64_t first = 0; first < extent.columns; first += STRIPE) {
        int64_t end = smaller(first + STRIPE, extent.columns);
        for (int64_t row = 0; row < extent.rows; row++)
            for (int64_t column = first; column < end; column++) {
                double *place = to + row * to_strides.rows + column * to_strides.columns;
                const double *value = from + row * from_strides.rows + column * from_strides.columns;
                place[0] = value[0];
                if (parts == 2)
                    place[1] = value[1];
            }
    }
}

static inline void load_matrix(const Job *job, const Operand *input, const int64_t *index, double *to, int64_t stride) {
    int rank = job->batch_rank;
    const int64_t *strides = input->strides + rank;
    int64_t offset = index_offset(index, input->strides, rank);
    const double *from = input->address;
    Extent extent = {input->sizes[rank], input->sizes[rank + 1]};
    if (job->problem.is_complex)
        copy_matrix(to, (Extent){2, 2 * stride}, from + 2 * offset, (Extent){2 * strides[0], 2 * strides[1]}, extent,
                    2);
    else
        copy_matrix(to, (Extent){1, stride}, from + offset, (Extent){strides[0], strides[1]}, extent, 1);
}

static inline int64_t result_size(const Job *job, int result) {
    return job->extents[result].rows * job->extents[result].columns * dtype_size(job->outputs[result]->dtype);
}

static inline void *result_address(const Job *job, int result, int64_t matrix) {
    return (char *)job->outputs[result]->address + matrix * result_size(job, result);
}

static inline void store_result(const Job *job, int result, int64_t matrix, const double *from) {
    Extent extent = job->extents[result];
    double *to = result_address(job, result, matrix);
    if (dtype_is_complex(job->outputs[result]->dtype))
        copy_matrix(to, (Extent){2 * extent.columns, 2}, from, (Extent){2, 2 * extent.rows}, extent, 2);
    else
        copy_matrix(to, (Extent){extent.columns, 1}, from, (Extent){1, extent.rows}, extent, 1);
}

static inline double *a_at(const MatrixProblem *problem, int64_t row, int64_t column) {
    return (double *)problem->a + ((column * problem->rows + row) << problem->is_complex);
}

/* Replaces each pivot of 0 by `stand_in`, and says whether there was one. */
static bool replace_zero_pivots(const MatrixProblem *problem, double stand_in) {
    bool found = false;
    for (int step = 0; step < smaller(problem->rows, problem->columns); step++) {
        double *pivot = a_at(problem, step, step);
        if (pivot[0] == 0 && pivot[problem->is_complex] == 0) {
            pivot[0] = stand_in;
            found = true;
        }
    }
    return found;
}

static void store_pivots(const Job *job, const MatrixProblem *problem, int64_t matrix) {
    int64_t *pivots = result_address(job, 1, matrix), *order = result_address(job, 2, matrix);
    for (int row = 0; row < problem->rows; row++)
        order[row] = row;
    for (int step = 0; step < smaller(problem->rows, problem->columns); step++) {
        int64_t other = problem->integer_work[step] - 1, held = order[step];
        pivots[step] = other;
        order[step] = order[other];
        order[other] = held;
    }
}

static void clear_upper_triangle(const MatrixProblem *problem) {
    for (int column = 1; column < problem->columns; column++)
        memset(a_at(problem, 0, column), 0, (size_t)column * sizeof(double) << problem->is_complex);
}

static void store_results(const Job *job, const MatrixProblem *problem, int64_t matrix) {
    switch (problem->primitive) {
    case PRIMITIVE_LU:
        replace_zero_pivots(problem, problem->options.zero_pivot);
        store_pivots(job, problem, matrix);
        store_result(job, 0, matrix, problem->a);
        break;
    case PRIMITIVE_CHOLESKY:
        clear_upper_triangle(problem);
        store_result(job, 0, matrix, problem->a);
        break;
    case PRIMITIVE_SOLVE:
        *(bool *)result_address(job, 1, matrix) = replace_zero_pivots(problem, 0);
        store_result(job, 0, matrix, problem->b);
        break;
    case PRIMITIVE_SOLVE_TRIANGULAR: store_result(job, 0, matrix, problem->b); break;
    default:
        for (int result = 0; result < job->result_count; result++)
            store_result(job, result, matrix, problem->results[result]);
    }
}

static void fill_result(const Job *job, int result, int64_t matrix, double value) {
    double *values = result_address(job, result, matrix);
    for (int64_t i = 0; i < result_size(job, result) / (int64_t)sizeof(double); i++)
        values[i] = value;
}

/* Of a matrix with no elements, a least-squares solution is zero, and complete singular vectors are an identity. */
static void store_results_of_empty(const Job *job, const MatrixProblem *problem, int64_t matrix) {
    if (problem->primitive != PRIMITIVE_SVD && problem->primitive != PRIMITIVE_LEAST_SQUARES) {
        store_results(job, problem, matrix);
        return;
    }
    for (int result = 0; result < job->result_count; result++) {
        fill_result(job, result, matrix, 0);
        Extent extent = job->extents[result];
        double *values = result_address(job, result, matrix);
        for (int64_t i = 0; problem->primitive == PRIMITIVE_SVD && i < smaller(extent.rows, extent.columns); i++)
            values[(i * extent.columns + i) << problem->is_complex] = 1;
    }
}

/* The routines that iterate may never finish on a NaN or an infinity, so they are not given one. */
static bool can_converge(const MatrixProblem *problem) {
    Primitive primitive = problem->primitive;
    bool iterates = primitive == PRIMITIVE_EIGH || primitive == PRIMITIVE_EIG || primitive == PRIMITIVE_SVD ||
                    primitive == PRIMITIVE_LEAST_SQUARES;
    bool is_finite = true;
    for (int column = 0; iterates && column < problem->columns; column++) {
        const double *end = a_at(problem, problem->rows, column);
        for (const double *x = a_at(problem, primitive == PRIMITIVE_EIGH ? column : 0, column); x < end; x++)
            is_finite &= isfinite(*x) != 0;
    }
    return is_finite;
}

static bool must_stop(void *cpu) {
    return cpu_must_stop(cpu);
}

static void load_inputs(const Job *job, MatrixProblem *problem, const int64_t *index) {
    const Operand *inputs = job->task->inputs;
    load_matrix(job, &inputs[0], index, problem->a, problem->rows);
    if (problem->primitive == PRIMITIVE_LEAST_SQUARES) {
        memset(problem->b, 0, (size_t)(job->offsets[ROOM_B + 1] - job->offsets[ROOM_B]));
        problem->cutoff = ((const double *)inputs[2].address)[index_offset(index, inputs[2].strides, job->batch_rank)];
    }
    if (job->task->input_count > 1)
        load_matrix(job, &inputs[1], index, problem->b, problem->b_stride);
}

static LapackOutcome solve_one(const Job *job, MatrixProblem *problem, int thread) {
    if (job->is_small)
        return solve_small_problem(problem) ? LAPACK_SOLVED : LAPACK_UNSOLVABLE;
    if (!can_converge(problem))
        return LAPACK_UNSOLVABLE;
    return job->cpu->lapack->solve(problem, &job->cpu->lapack_threads[thread], must_stop, job->cpu);
}

static void solve_matrices(void *context, int64_t begin, int64_t end, int thread) {
    Job *job = context;
    char *scratch = job->scratch + thread * job->offsets[ROOMS];
    MatrixProblem problem = job->problem;
    problem.a = scratch + job->offsets[ROOM_A];
    problem.b = scratch + job->offsets[ROOM_B];
    problem.work = scratch + job->offsets[ROOM_WORK];
    problem.real_work = (double *)(scratch + job->offsets[ROOM_REAL_WORK]);
    problem.integer_work = (int *)(scratch + job->offsets[ROOM_INTEGER_WORK]);
    for (int result = 0; result < job->result_count; result++)
        problem.results[result] = scratch + job->offsets[ROOM_RESULTS + result];

    int64_t index[MAX_RANK];
    const int64_t *batch = job->task->inputs[0].sizes;
    index_from_place(index, begin, batch, job->batch_rank);
    for (int64_t matrix = begin; matrix < end; matrix++, index_advance(index, batch, job->batch_rank)) {
        if (job->is_empty) {
            store_results_of_empty(job, &problem, matrix);
            continue;
        }
        load_inputs(job, &problem, index);
        switch (solve_one(job, &problem, thread)) {
        case LAPACK_SOLVED: store_results(job, &problem, matrix); break;
        case LAPACK_UNSOLVABLE:
            for (int result = 0; result < job->result_count; result++)
                fill_result(job, result, matrix, NAN);
            break;
        case LAPACK_OUT_OF_MEMORY: __atomic_store_n(&job->is_out_of_memory, true, __ATOMIC_RELAXED); return;
        case LAPACK_STOPPED: return;
        }
    }
}

static bool load_lapack(Cpu *cpu) {
    Error cause;
    if (!cpu->lapack && !(cpu->lapack = plugin_symbol(LAPACK_PLUGIN, LAPACK_SYMBOL, &cause)))
        return error_set(
            cpu->host->error, ERROR_RUNTIME,
            "linear algebra needs LAPACK: install Debian's libopenblas-serial-dev, and build again (%.300s)",
            cause.message);
    return true;
}

static void describe_job(Job *job, const Task *task) {
    const Operand *a = &task->inputs[0];
    int rank = job->batch_rank = a->rank - 2;
    MatrixProblem *problem = &job->problem;
    *problem = (MatrixProblem){
        .primitive = task->primitive,
        .options = *(const MatrixAttributes *)task->attributes,
        .is_complex = dtype_is_complex(a->dtype),
        .rows = (int)a->sizes[rank],
        .columns = (int)a->sizes[rank + 1],
        .sides = task->input_count > 1 ? (int)task->inputs[1].sizes[rank + 1] : 0,
        .b_stride = (int)larger(a->sizes[rank], a->sizes[rank + 1]),
    };
    job->is_empty = problem->rows == 0 || problem->columns == 0;
    job->is_small = is_small_problem(problem);
    problem->integer_count = job->is_small ? problem->rows : 0;
    job->result_count = primitive_result_count(task->primitive);
    for (int result = 0; result < job->result_count; result++) {
        const Operand *output = job->outputs[result] = result ? &task->further_outputs[result - 1] : &task->output;
        job->extents[result].rows = output->rank > rank ? output->sizes[rank] : 1;
        job->extents[result].columns = output->rank > rank + 1 ? output->sizes[rank + 1] : 1;
    }
}

/* Whether LAPACK leaves the result where an input was. */
static bool is_left_in_place(Primitive primitive, int result) {
    if (primitive == PRIMITIVE_QR || primitive == PRIMITIVE_EIGH)
        return result == (primitive == PRIMITIVE_EIGH);
    return primitive != PRIMITIVE_EIG && primitive != PRIMITIVE_SVD && primitive != PRIMITIVE_LEAST_SQUARES;
}

static void lay_out_scratch(Job *job) {
    const MatrixProblem *problem = &job->problem;
    int64_t element = dtype_size(job->task->inputs[0].dtype);
    int64_t sizes[ROOMS] = {
        [ROOM_A] = element * problem->rows * problem->columns,
        [ROOM_B] = element * problem->b_stride * larger(problem->sides, 1),
        [ROOM_WORK] = element * problem->work_count,
        [ROOM_REAL_WORK] = (int64_t)sizeof(double) * problem->real_count,
        [ROOM_INTEGER_WORK] = (int64_t)sizeof(int) * problem->integer_count,
    };
    for (int result = 0; result < job->result_count; result++)
        sizes[ROOM_RESULTS + result] = is_left_in_place(problem->primitive, result) ? 0 : result_size(job, result);
    for (int room = 0; room < ROOMS; room++)
        job->offsets[room + 1] = job->offsets[room] + (job->is_empty ? 0 : align_up(sizes[room]));
}

static bool run_matrix_primitive(Cpu *cpu, const Task *task) {
    Job job = {.cpu = cpu, .task = task};
    describe_job(&job, task);
    MatrixProblem *problem = &job.problem;
    if (!job.is_small && !job.is_empty) {
        if (!load_lapack(cpu))
            return false;
        cpu->lapack->measure(problem);
    }
    lay_out_scratch(&job);

    /* A call costs about as much as 200 elements of a cheap loop, and each of those as much as 4 multiplications. */
    double inner = (double)smaller(problem->rows, problem->columns);
    double work = (job.is_small ? 20 : 200) + inner * problem->rows * (problem->columns + problem->sides) / 4;
    int64_t count = 1;
    for (int axis = 0; axis < job.batch_rank; axis++)
        count *= task->inputs[0].sizes[axis];
    int threads = cpu_start_work(cpu, count, work);
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(threads * job.offsets[ROOMS]))))
        return false;
    parallel_for(cpu, threads, count, solve_matrices, &job);
    return !job.is_out_of_memory || error_out_of_memory(cpu->host->error);
}

#define X(name, spelling, ...)                                                                                         \
    bool cpu_##spelling(Cpu *cpu, const Task *task) {                                                                  \
        return run_matrix_primitive(cpu, task);                                                                        \
    }
MATRIX_PRIMITIVES(X)
#undef X
