/* Matmul. The result is cut into tiles that are independent, so threads never wait for one another. Each tile is summed
 * a block of the depth at a time, by the kernels of vector/gemm.h and vector/dots.h. 16-bit floats are widened as
 * those read them or as a block is packed, and each tile is rounded once it is whole. */
#include "ops/cpu/kernels/matmul.h"

#include "ops/cpu/kernels/derived.h"
#include "ops/cpu/kernels/panels.h"
#include "ops/device/formulas.h"

static Gemm gemm_from(const Matrices *tile) {
    return (Gemm){.rows = tile->rows,
                  .columns = tile->columns,
                  .depth = tile->depth,
                  .a = tile->a.address,
                  .a_row_stride = tile->a.row_stride,
                  .a_depth_stride = tile->a.column_stride,
                  .b = tile->b.address,
                  .c = tile->c.address,
                  .c_row_stride = tile->c.row_stride,
                  .addend = tile->addend};
}

static void multiply_block(const Job *job, const Gemm *gemm) {
    const HalfKernels *halves = half_kernels(job->vectors, job->stored);
    if (job->strategy == STRATEGY_ROWS)
        halves->add_rows(gemm);
    else if (job->strategy == STRATEGY_DOTS)
        (widens(job) ? halves->multiply_by_dots : job->kernels->multiply_by_dots)(gemm);
    else
        job->kernels->multiply(gemm);
}

/* Dense rows are widened faster than they come from the far caches, so the next are asked for in good time. */
static void fetch_rows(const Job *job, Stream rows, int64_t count, int64_t depth) {
    enum { LINE_BYTES = 64 };
    for (int64_t row = 0; row < count; row++)
        for (int64_t byte = 0; byte < depth * dtype_size(job->stored); byte += LINE_BYTES)
            __builtin_prefetch(stream_at(rows, job->stored, row, 0).address + byte, 0, 2);
}

static void multiply_packing_a(const Job *job, const Gemm *whole, Stream a, char *packed) {
    Gemm gemm = *whole;
    gemm.a = packed;
    gemm.a_row_stride = round_up(whole->depth, job->kernels->lanes);
    gemm.a_depth_stride = 1;
    for (int64_t row = 0; row < whole->rows && !cpu_must_stop(job->cpu); row += job->packed_rows) {
        gemm.rows = smaller(job->packed_rows, whole->rows - row);
        block_convert(job->vectors, job->dtype, dense_stream(packed, gemm.a_row_stride), job->stored,
                      stream_at(a, job->stored, row, 0), gemm.rows, gemm.depth);
        int64_t next = row + gemm.rows;
        if (a.column_stride == 1)
            fetch_rows(job, stream_at(a, job->stored, next, 0), smaller(gemm.rows, whole->rows - next), gemm.depth);
        gemm.c = (char *)whole->c + row * whole->c_row_stride * dtype_size(job->dtype);
        if (whole->addend.address)
            gemm.addend = stream_at(whole->addend, job->dtype, row, 0);
        multiply_block(job, &gemm);
    }
}

/* Where the kept b has the panels of the block of `depth` rows from row `k`, from `column` on. */
static int64_t kept_offset(const Job *job, int64_t k, int64_t depth, int64_t column) {
    return (k * round_up(job->whole.columns, job->kernels->panel_width) + column * depth) * dtype_size(job->dtype);
}

/* Gives the GEMM the tile's block of b from row `k`, in the form that its kernel reads. */
static void provide_b(const Job *job, const Matrices *tile, int64_t k, Gemm *gemm, char *scratch) {
    Stream b = stream_at(tile->b, job->stored, k, 0);
    bool ends_within_vector = tile->columns & (job->kernels->lanes - 1);
    gemm->b = b.address;
    gemm->b_stride = b.row_stride;
    gemm->b_panel_stride = job->kernels->panel_width;
    if (job->strategy == STRATEGY_DOTS) {
        gemm->b_stride = b.column_stride;
        gemm->b_is_far = job->b_is_far;
    } else if (job->kept_b) {
        gemm_use_packed_b(job->kernels, gemm, job->kept_b + kept_offset(job, k, gemm->depth, tile->first_column));
    } else if (job->strategy == STRATEGY_ROWS) {
        return;
    } else if (packs_b(job) || ends_within_vector || widens(job)) {
        gemm_pack_b(job->vectors, job->stored, gemm, b, scratch);
    } else {
        gemm->b_is_far = job->block_depth <= STREAMED_DEPTH && tile->depth > STREAMED_DEPTH;
    }
}

static void multiply_floats(const Job *job, const Matrices *tile, char *scratch) {
    Pacer pacer = pacer_of(job->cpu);
    for (int64_t k = 0; k < tile->depth; k += job->block_depth) {
        Stream a = stream_at(tile->a, job->stored, 0, k);
        Gemm gemm = gemm_from(tile);
        gemm.depth = smaller(job->block_depth, tile->depth - k);
        if (!pacer_allows(&pacer, gemm.rows * gemm.columns * gemm.depth))
            return;
        gemm.cpu = job->cpu;
        gemm.a = a.address;
        if (k > 0)
            gemm.addend = tile->c;
        provide_b(job, tile, k, &gemm, scratch);
        if (job->packed_rows)
            multiply_packing_a(job, &gemm, a, scratch + job->packed_a_offset);
        else
            multiply_block(job, &gemm);
    }
}

/* These add to c. */
#define DEFINE_PLAIN_GEMM(family, T)                                                                                   \
    static void multiply_##family(Matrices tile, Pacer pacer) {                                                        \
        for (int64_t i = 0; i < tile.rows && pacer_allows(&pacer, tile.depth * tile.columns); i++) {                   \
            T *c = (T *)tile.c.address + i * tile.c.row_stride;                                                        \
            for (int64_t k = 0; k < tile.depth; k++) {                                                                 \
                T a = ((const T *)tile.a.address)[i * tile.a.row_stride + k * tile.a.column_stride];                   \
                const T *b = (const T *)tile.b.address + k * tile.b.row_stride;                                        \
                for (int64_t j = 0; j < tile.columns; j++)                                                             \
                    c[j] = formula_ADD_##family(c[j], formula_MULTIPLY_##family(a, b[j * tile.b.column_stride]));      \
            }                                                                                                          \
        }                                                                                                              \
    }

DEFINE_PLAIN_GEMM(uint32, uint32_t)
DEFINE_PLAIN_GEMM(uint64, uint64_t)
DEFINE_PLAIN_GEMM(complex64, Complex64)
DEFINE_PLAIN_GEMM(complex128, Complex128)

static void multiply_tile(const Job *job, Matrices *tile, char *scratch) {
    static const _Alignas(DTYPE_MAX_SIZE) char zero[DTYPE_MAX_SIZE];
    bool kernel_adds = job->kernels && tile->depth > 0 && suits_kernels(tile->addend) && job->strategy != STRATEGY_ROWS;
    if (!kernel_adds) {
        Stream start = tile->addend.address ? tile->addend : (Stream){(char *)zero, 0, 0};
        block_convert(job->vectors, job->dtype, tile->c, job->dtype, start, tile->rows, tile->columns);
        tile->addend = tile->c;
    }
    if (job->kernels)
        multiply_floats(job, tile, scratch);
    else if (dtype_is_complex(job->dtype))
        (job->dtype == DTYPE_COMPLEX64 ? multiply_complex64 : multiply_complex128)(*tile, pacer_of(job->cpu));
    else
        (dtype_size(job->dtype) == 4 ? multiply_uint32 : multiply_uint64)(*tile, pacer_of(job->cpu));
}

static Matrices turned(const Matrices *matrices, void *result) {
    return (Matrices){matrices->columns,
                      matrices->rows,
                      matrices->depth,
                      transposed(matrices->b),
                      transposed(matrices->a),
                      transposed(matrices->addend),
                      dense_stream(result, matrices->rows),
                      0};
}

static void multiply_turned(const Job *job, const Matrices *tile, char *scratch) {
    Matrices other = turned(tile, scratch + job->turned_offset);
    multiply_tile(job, &other, scratch);
    block_convert(job->vectors, job->dtype, tile->c, job->dtype, transposed(other.c), tile->rows, tile->columns);
}

static void multiply_either_way(const Job *job, Matrices *tile, char *scratch) {
    if (job->strategy == STRATEGY_TURNED)
        multiply_turned(job, tile, scratch);
    else
        multiply_tile(job, tile, scratch);
}

static void multiply_and_round(const Job *job, const Matrices *tile, char *scratch) {
    Matrices wide = *tile;
    wide.c = dense_stream(scratch + job->sums_offset, tile->columns);
    if (tile->addend.address) {
        block_convert(job->vectors, job->dtype, wide.c, job->result, tile->addend, tile->rows, tile->columns);
        wide.addend = wide.c;
    }
    multiply_either_way(job, &wide, scratch);
    block_convert(job->vectors, job->result, tile->c, job->dtype, wide.c, tile->rows, tile->columns);
}

static void multiply_tiles(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Matrices *whole = &job->whole;
    int64_t place[3], index[MAX_RANK], counts[] = {INT64_MAX, job->row_tiles, job->column_tiles};
    index_from_place(place, begin, counts, 3);
    Pacer pacer = pacer_of(job->cpu);
    for (int64_t number = begin; number < end; number++, index_advance(place, counts, 3)) {
        if (!pacer_allows(&pacer, smaller(job->tile_rows * job->tile_columns, OPERATIONS_PER_CHECK) * whole->depth))
            return;
        int64_t row = place[1] * job->tile_rows, column = place[2] * job->tile_columns;
        Matrices tile = {smaller(job->tile_rows, whole->rows - row),
                         smaller(job->tile_columns, whole->columns - column),
                         whole->depth,
                         stream_at(whole->a, job->stored, row, 0),
                         stream_at(whole->b, job->stored, 0, column),
                         whole->addend.address ? stream_at(whole->addend, job->result, row, column) : whole->addend,
                         stream_at(whole->c, job->result, row, column),
                         column};
        Stream *streams[] = {[A] = &tile.a, [B] = &tile.b, [ADDEND] = &tile.addend, [C] = &tile.c};
        index_from_place(index, place[0], job->batch.sizes, job->batch.rank);
        for (int k = A; k <= C && place[0]; k++)
            if (streams[k]->address)
                streams[k]->address += index_offset(index, job->batch.strides[k], job->batch.rank) *
                                       dtype_size(k <= B ? job->stored : job->result);
        if (job->result != job->dtype)
            multiply_and_round(job, &tile, job->scratch + thread * job->thread_bytes);
        else
            multiply_either_way(job, &tile, job->scratch + thread * job->thread_bytes);
    }
}

static Stream matrix_of(const Operand *operand) {
    return (Stream){operand->address, operand->strides[operand->rank - 2], operand->strides[operand->rank - 1]};
}

/* Where every matrix of a batch meets the same b, the batch is more rows. */
static void fold_batch(Matrices *whole, Space *batch) {
    for (int last = batch->rank - 1; last >= 0 && batch->strides[B][last] == 0; batch->rank = last--) {
        int64_t a_stride = batch->strides[A][last], addend_stride = batch->strides[ADDEND][last];
        if (whole->rows == 1) {
            whole->a.row_stride = a_stride;
            whole->addend.row_stride = addend_stride;
        } else if (a_stride != whole->rows * whole->a.row_stride ||
                   addend_stride != whole->rows * whole->addend.row_stride) {
            return;
        }
        whole->rows *= batch->sizes[last];
    }
}

/* A matrix times a column is done as a row times a matrix, where there are whole vectors to work on. */
static void turn_column_into_row(Matrices *whole, Space *batch) {
    *whole = turned(whole, whole->c.address);
    for (int axis = 0; axis < batch->rank; axis++) {
        int64_t stride = batch->strides[A][axis];
        batch->strides[A][axis] = batch->strides[B][axis];
        batch->strides[B][axis] = stride;
    }
}

static void describe(Job *job, const Task *task) {
    const Operand *a = &task->inputs[0], *b = &task->inputs[1], *c = &task->output;
    const Operand *addend = task->input_count > 2 ? &task->inputs[2] : NULL;
    int rank = c->rank;
    Matrices *whole = &job->whole;
    *whole = (Matrices){c->sizes[rank - 2],
                        c->sizes[rank - 1],
                        a->sizes[rank - 1],
                        matrix_of(a),
                        matrix_of(b),
                        addend ? matrix_of(addend) : (Stream){0},
                        dense_stream(c->address, c->sizes[rank - 1]),
                        0};
    job->batch.rank = 0;
    for (int axis = 0; axis < rank - 2; axis++)
        space_extend(
            &job->batch, c->sizes[axis], 4,
            (int64_t[]){a->strides[axis], b->strides[axis], addend ? addend->strides[axis] : 0, c->strides[axis]});
    fold_batch(whole, &job->batch);
    if (whole->columns == 1 && whole->rows > 1)
        turn_column_into_row(whole, &job->batch);
    if (whole->depth == 1)
        whole->a.column_stride = 1;
}

typedef struct Packing {
    const Job *job;
    char *kept;
} Packing;

/* In the same tiles as they are read in. */
static void pack_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Packing *packing = context;
    const Job *job = packing->job;
    const Matrices *whole = &job->whole;
    for (int64_t column = begin * job->tile_columns; begin < end; begin++, column += job->tile_columns) {
        for (int64_t k = 0; k < whole->depth; k += job->block_depth) {
            Gemm gemm = {.columns = smaller(job->tile_columns, whole->columns - column),
                         .depth = smaller(job->block_depth, whole->depth - k)};
            gemm_pack_b(job->vectors, job->stored, &gemm, stream_at(whole->b, job->stored, k, column),
                        packing->kept + kept_offset(job, k, gemm.depth, column));
        }
    }
}

static void pack_all_of_b(Cpu *cpu, void *kept, const void *context) {
    const Job *job = context;
    int threads = cpu_start_work(cpu, job->column_tiles, 2.0 * (double)(job->whole.depth * job->tile_columns));
    parallel_for(cpu, threads, job->column_tiles, pack_tiles, &(Packing){job, kept});
}

static const char *find_kept_b(const Job *job, const Task *task) {
    const Matrices *whole = &job->whole;
    if (!task->blocks || !matmul_keeps_b(job) || whole->b.address != task->inputs[1].address)
        return NULL;
    /* Tiles are whole panels wide, so only the last one's width shows in the bytes. */
    int64_t last_width = whole->columns - (job->column_tiles - 1) * job->tile_columns;
    bool ends_narrow = last_width <= job->kernels->panel_width / 2;
    Recipe recipe = {pack_all_of_b,
                     (size_t)kept_offset(job, whole->depth, 0, 0),
                     {whole->depth, whole->columns, job->block_depth, ends_narrow}};
    return cpu_derived(job->cpu, task, 1, &recipe, job);
}

bool cpu_matmul(Cpu *cpu, const Task *task) {
    Job job;
    job.stored = task->inputs[0].dtype;
    job.result = task->output.dtype;
    job.dtype = dtype_family(job.result);
    if (widens(&job) && cpu_can_pair(cpu, task))
        return cpu_run_paired(cpu, task, cpu_matmul);
    if (widens(&job) && !dtype_is_half(job.stored))
        return cpu_run_widened(cpu, task, cpu_matmul);
    job.cpu = cpu;
    job.vectors = &cpu->vectors;
    job.kernels = vector_kernels(&cpu->vectors, job.dtype);
    describe(&job, task);
    if (matmul_choose_strategy(&job)) {
        Gemm gemm = gemm_from(&job.whole);
        gemm.b_stride = job.whole.b.column_stride;
        job.kernels->multiply_by_dots(&gemm);
        return true;
    }

    int threads;
    int64_t tiles = matmul_choose_tiles(&job, &threads);
    job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads));
    if (!job.scratch)
        return false;
    job.kept_b = find_kept_b(&job, task);
    parallel_for(cpu, (int)smaller(threads, tiles), tiles, multiply_tiles, &job);
    return true;
}
