/* Matmuls. The result is cut into tiles that are independent, so threads never wait for one another. */
#include "ops/cpu/space.h"
#include "ops/device/formulas.h"

#include <string.h>

enum {
    /* A packed block of b, BLOCK_DEPTH by BLOCK_COLUMNS in float32, stays in the L2 cache while a passes by. */
    BLOCK_DEPTH = 384,
    WIDE_BLOCK_DEPTH = 512,
    BLOCK_COLUMNS = 256,
    BLOCK_ROWS = 96,       /* Of a transposed a, packed at a time. */
    NEAR_BYTES = 32 << 10, /* A matrix that spans no more is read where it lies. */
    FEW_ROWS = 12,         /* With no more, packing b costs more than it saves. */
    FAR_BYTES = 512 << 10, /* A larger b takes so long to fetch that the GEMMs had better be done meanwhile, */
    STREAMED_ROWS = 48,    /* so with no more rows than this it is not packed either. */
    STREAMED_DEPTH = 32,   /* How many rows of an unpacked b are read side by side. */
    TURNED_ROWS = 192,
    DOTTED_COLUMNS = 64, /* So that they stay in the L2 cache from one strip of rows to the next. */
    MULTIPLIES_PER_WORK = 3,
};

typedef struct Matrices {
    int64_t rows, columns, depth;
    Stream a, b, addend, c;
} Matrices;

enum { A, B, ADDEND, C };

typedef struct Job {
    const VectorSet *vectors;
    const VectorKernels *kernels; /* NULL for integers and complex numbers. */
    Dtype dtype;
    Matrices whole;
    Space batch;
    bool by_dots, packs_a, packs_b;
    bool turns; /* Each tile is done transposed, so that the small a is packed and the large b is not. */
    int64_t tile_rows, tile_columns, block_depth, row_tiles, column_tiles;
    char *scratch;
    int64_t packed_b_bytes, thread_bytes;
} Job;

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

static void pack_b(const Job *job, Gemm *gemm, Stream b, char *packed) {
    int64_t panel_width = job->kernels->panel_width, size = dtype_size(job->dtype);
    gemm->b = packed;
    gemm->b_stride = gemm->columns > panel_width / 2 ? panel_width : round_up(gemm->columns, job->kernels->lanes);
    gemm->b_panel_stride = gemm->depth * gemm->b_stride;
    if (b.column_stride == 1) {
        job->kernels->pack(gemm, b.address, b.row_stride);
        return;
    }
    for (int64_t column = 0; column < gemm->columns; column += panel_width) {
        int64_t width = smaller(panel_width, gemm->columns - column);
        if (width & (job->kernels->lanes - 1))
            memset(packed, 0, (size_t)(gemm->b_panel_stride * size));
        block_convert(job->vectors, job->dtype, dense_stream(packed, gemm->b_stride), job->dtype,
                      stream_at(b, job->dtype, 0, column), gemm->depth, width);
        packed += gemm->b_panel_stride * size;
    }
}

static void multiply_packing_a(const Job *job, const Gemm *whole, Stream a, char *packed) {
    Gemm gemm = *whole;
    gemm.a = packed;
    gemm.a_row_stride = round_up(whole->depth, job->kernels->lanes);
    gemm.a_depth_stride = 1;
    for (int64_t row = 0; row < whole->rows; row += BLOCK_ROWS) {
        gemm.rows = smaller(BLOCK_ROWS, whole->rows - row);
        block_convert(job->vectors, job->dtype, dense_stream(packed, gemm.a_row_stride), job->dtype,
                      stream_at(a, job->dtype, row, 0), gemm.rows, gemm.depth);
        gemm.c = (char *)whole->c + row * whole->c_row_stride * dtype_size(job->dtype);
        if (whole->addend.address)
            gemm.addend = stream_at(whole->addend, job->dtype, row, 0);
        job->kernels->multiply(&gemm);
    }
}

static void multiply_floats(const Job *job, const Matrices *tile, char *scratch) {
    for (int64_t k = 0; k < tile->depth; k += job->block_depth) {
        Stream a = stream_at(tile->a, job->dtype, 0, k), b = stream_at(tile->b, job->dtype, k, 0);
        Gemm gemm = gemm_from(tile);
        gemm.depth = smaller(job->block_depth, tile->depth - k);
        gemm.a = a.address;
        gemm.b = b.address;
        if (k > 0)
            gemm.addend = tile->c;
        if (job->by_dots) {
            gemm.b_stride = b.column_stride;
            job->kernels->multiply_by_dots(&gemm);
            continue;
        }
        gemm.b_stride = b.row_stride;
        gemm.b_panel_stride = job->kernels->panel_width;
        if (job->packs_b || tile->columns & (job->kernels->lanes - 1))
            pack_b(job, &gemm, b, scratch);
        else
            gemm.b_is_far = job->block_depth <= STREAMED_DEPTH && tile->depth > STREAMED_DEPTH;
        if (job->packs_a)
            multiply_packing_a(job, &gemm, a, scratch + job->packed_b_bytes);
        else
            job->kernels->multiply(&gemm);
    }
}

/* These add to c. */
#define DEFINE_PLAIN_GEMM(family, T)                                                                                   \
    static void multiply_##family(Matrices tile) {                                                                     \
        for (int64_t i = 0; i < tile.rows; i++) {                                                                      \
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
    if (!job->kernels || tile->depth == 0 || (uint64_t)tile->addend.column_stride > 1) {
        Stream start = tile->addend.address ? tile->addend : (Stream){(char *)zero, 0, 0};
        block_convert(job->vectors, job->dtype, tile->c, job->dtype, start, tile->rows, tile->columns);
        tile->addend = tile->c;
    }
    if (job->kernels)
        multiply_floats(job, tile, scratch);
    else if (dtype_is_complex(job->dtype))
        (job->dtype == DTYPE_COMPLEX64 ? multiply_complex64 : multiply_complex128)(*tile);
    else
        (dtype_size(job->dtype) == 4 ? multiply_uint32 : multiply_uint64)(*tile);
}

static Matrices turned(const Matrices *matrices, void *result) {
    return (Matrices){matrices->columns,
                      matrices->rows,
                      matrices->depth,
                      transposed(matrices->b),
                      transposed(matrices->a),
                      transposed(matrices->addend),
                      dense_stream(result, matrices->rows)};
}

static void multiply_turned(const Job *job, const Matrices *tile, char *scratch) {
    Matrices other = turned(tile, scratch + job->packed_b_bytes);
    multiply_tile(job, &other, scratch);
    block_convert(job->vectors, job->dtype, tile->c, job->dtype, transposed(other.c), tile->rows, tile->columns);
}

static void multiply_tiles(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Matrices *whole = &job->whole;
    int64_t place[3], index[MAX_RANK], counts[] = {INT64_MAX, job->row_tiles, job->column_tiles};
    index_from_place(place, begin, counts, 3);
    for (int64_t number = begin; number < end; number++, index_advance(place, counts, 3)) {
        int64_t row = place[1] * job->tile_rows, column = place[2] * job->tile_columns;
        Matrices tile = {smaller(job->tile_rows, whole->rows - row),
                         smaller(job->tile_columns, whole->columns - column),
                         whole->depth,
                         stream_at(whole->a, job->dtype, row, 0),
                         stream_at(whole->b, job->dtype, 0, column),
                         whole->addend.address ? stream_at(whole->addend, job->dtype, row, column) : whole->addend,
                         stream_at(whole->c, job->dtype, row, column)};
        Stream *streams[] = {[A] = &tile.a, [B] = &tile.b, [ADDEND] = &tile.addend, [C] = &tile.c};
        index_from_place(index, place[0], job->batch.sizes, job->batch.rank);
        for (int k = A; k <= C && place[0]; k++)
            if (streams[k]->address)
                streams[k]->address +=
                    index_offset(index, job->batch.strides[k], job->batch.rank) * dtype_size(job->dtype);
        if (job->turns)
            multiply_turned(job, &tile, job->scratch + thread * job->thread_bytes);
        else
            multiply_tile(job, &tile, job->scratch + thread * job->thread_bytes);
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
                        dense_stream(c->address, c->sizes[rank - 1])};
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

static void choose_method(Job *job) {
    const Matrices *whole = &job->whole;
    int64_t size = dtype_size(job->dtype), rows = whole->rows, depth = whole->depth;
    bool is_skinny = rows <= 2 || (rows <= FEW_ROWS && rows * 16 <= depth) || (whole->columns <= 8 && depth >= 64);
    job->by_dots = is_skinny && whole->a.column_stride == 1 && whole->b.row_stride == 1 && depth > 1;
    bool b_is_near = depth * whole->b.row_stride * size <= NEAR_BYTES;
    bool b_is_compact = depth * whole->b.row_stride * size <= 4 * NEAR_BYTES;
    bool b_is_far = job->kernels && depth * whole->columns * size > FAR_BYTES;
    bool is_streamed = rows <= FEW_ROWS || (b_is_far && rows <= STREAMED_ROWS && whole->columns >= BLOCK_COLUMNS);
    job->turns = b_is_far && !job->by_dots && whole->b.row_stride == 1 && rows <= TURNED_ROWS && 4 * rows <= depth &&
                 4 * rows <= whole->columns;
    job->packs_b = job->turns || whole->b.column_stride != 1 || (!is_streamed && !b_is_near);
    job->packs_a =
        !job->turns && rows > 1 && whole->a.column_stride != 1 && depth * whole->a.column_stride * size > NEAR_BYTES;
    /* Processors with the widest vectors all have an L2 cache of 1 MiB or more. */
    int64_t deepest = (job->vectors->float32->lanes == 16 ? WIDE_BLOCK_DEPTH : BLOCK_DEPTH) * 4 / size;
    int64_t most = job->by_dots                   ? 1 << 14
                   : job->turns                   ? deepest * BLOCK_COLUMNS / round_up(rows, 64)
                   : job->packs_b || b_is_compact ? deepest
                                                  : STREAMED_DEPTH;
    job->block_depth = depth <= most ? depth : round_up(divide_up(depth, divide_up(depth, most)), 8);
}

/* Halves the tiles, along their longer side, until each thread can have several. Each tile packs for itself, so if
 * there is packing it is enough that they share out evenly. */
static void choose_tiles(Job *job, int64_t matrices, int threads) {
    const Matrices *whole = &job->whole;
    int64_t grain = job->by_dots   ? 4
                    : job->kernels ? job->kernels->panel_width
                                   : 16,
            wanted = threads > 1 ? 4 * threads : 1;
    int64_t widest = job->by_dots ? DOTTED_COLUMNS : job->packs_b && !job->turns ? BLOCK_COLUMNS : 4 * BLOCK_COLUMNS;
    job->tile_rows = whole->rows;
    job->tile_columns = whole->columns;
    if (whole->columns > widest)
        job->tile_columns = round_up(divide_up(whole->columns, divide_up(whole->columns, widest)), grain);
    for (;;) {
        job->row_tiles = divide_up(whole->rows, job->tile_rows);
        job->column_tiles = divide_up(whole->columns, job->tile_columns);
        int64_t tiles = matrices * job->row_tiles * job->column_tiles;
        bool can_narrow = job->tile_columns > grain,
             can_shorten = !job->turns && job->tile_rows > (tiles < threads ? 12 : 96);
        bool is_even = (job->packs_a || job->packs_b) &&
                       (double)round_up(tiles, threads) * (double)(job->tile_rows * job->tile_columns) <=
                           1.05 * (double)(matrices * whole->rows * whole->columns);
        if (tiles >= wanted || is_even || (!can_narrow && !can_shorten))
            return;
        if (can_narrow && (!can_shorten || 2 * job->tile_columns > job->tile_rows))
            job->tile_columns = round_up(divide_up(job->tile_columns, 2), grain);
        else
            job->tile_rows = round_up(divide_up(job->tile_rows, 2), 2);
    }
}

/* A row or two against one small weight, as in a policy's step, where cutting tiles would cost as much as the GEMM.
 */
static bool multiply_at_once(const Job *job) {
    const Matrices *whole = &job->whole;
    if (!job->kernels || !job->by_dots || job->batch.rank > 0 || (uint64_t)whole->addend.column_stride > 1 ||
        whole->rows > 2 || whole->depth * whole->columns * dtype_size(job->dtype) > NEAR_BYTES)
        return false;
    Gemm gemm = gemm_from(whole);
    gemm.b_stride = whole->b.column_stride;
    job->kernels->multiply_by_dots(&gemm);
    return true;
}

bool cpu_matmul(Cpu *cpu, const Task *task) {
    Job job;
    job.dtype = task->output.dtype;
    if (dtype_family(job.dtype) != job.dtype)
        return cpu_run_widened(cpu, task, cpu_matmul);
    job.vectors = &cpu->vectors;
    job.kernels = vector_kernels(&cpu->vectors, job.dtype);
    describe(&job, task);
    choose_method(&job);
    if (multiply_at_once(&job))
        return true;

    const Matrices *whole = &job.whole;
    int64_t matrices = product_of(job.batch.sizes, job.batch.rank), size = dtype_size(job.dtype);
    double work = (double)(whole->rows + 4) * (double)whole->depth * (job.kernels ? 1.0 / MULTIPLIES_PER_WORK : 8);
    int threads = cpu_threads_for(cpu, matrices * whole->rows * whole->columns, work / (double)whole->rows);
    choose_tiles(&job, matrices, threads);

    int64_t depth = job.by_dots ? 0 : job.block_depth;
    job.packed_b_bytes = align_up(depth * round_up(job.turns ? job.tile_rows : job.tile_columns, 64) * size);
    job.thread_bytes = job.packed_b_bytes + (job.turns     ? align_up(job.tile_rows * job.tile_columns * size)
                                             : job.packs_a ? BLOCK_ROWS * round_up(depth, 16) * size
                                                           : 0);
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads))))
        return false;
    int64_t tiles = matrices * job.row_tiles * job.column_tiles;
    parallel_for(cpu, (int)smaller(threads, tiles), tiles, multiply_tiles, &job);
    return true;
}
