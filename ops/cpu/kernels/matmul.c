/* Matmul. The result is cut into tiles that are independent, so threads never wait for one another. Each tile is summed
 * a block of the depth at a time, by the kernels of vector/gemm.h. */
#include "ops/cpu/kernels/panels.h"
#include "ops/cpu/space.h"
#include "ops/device/formulas.h"

#include <string.h>

/* Blocks. A packed one of b, in float32, takes at most half of the L2 cache, where it stays while a passes by. */
enum {
    BLOCK_DEPTH = 384,
    WIDE_BLOCK_DEPTH = 512, /* Processors with 64-byte vectors all have an L2 cache of 1 MiB or more. */
    BLOCK_COLUMNS = 256,
    BLOCK_ROWS = 96,     /* Of a column-major a, packed at a time. */
    STREAMED_DEPTH = 32, /* How many rows of an unpacked b are read side by side. */
    DOTTED_DEPTH = 1 << 14,
    DOTTED_COLUMNS = 64, /* So that they stay in the L2 cache from one strip of rows to the next. */
    WIDEST_PANEL = 64,
};

/* What the choice of a strategy turns on. */
enum {
    NEAR_BYTES = 32 << 10,     /* A matrix that spans no more stays in the L1 cache, and is read where it lies. */
    COMPACT_BYTES = 128 << 10, /* One that spans no more is in the L2 cache, so whole blocks of it can be so read. */
    FAR_BYTES = 512 << 10, /* A larger b comes from memory, so slowly that the multiplying is best done meanwhile. */
    FEW_ROWS = 12,         /* Two strips. With no more, packing b costs more than it saves; */
    STREAMED_ROWS = 48,    /* or with no more than this, if b is far. */
    TURNED_ROWS = 192,     /* With no more, and a far b that is column-major, it is a that is packed, */
    TURNED_RATIO = 4,      /* if b is so many times larger on both its axes. */
    DOTTED_ROWS = 2,       /* So few rows are always done by dots, where the layouts allow. */
    DOTTED_DEPTH_PER_ROW = 16, /* A dot ends by adding up its lanes, which the depth must be long enough to repay. */
    FEW_COLUMNS = 8,           /* These leave half of a vector empty, unless they are done by dots, */
    LONG_DEPTH = 64,           /* which pays from this depth. */
};

/* Sharing out. */
enum {
    TILES_PER_THREAD = 4,
    SHORTEST_TILE = 96,        /* In rows; */
    SHORTEST_SCARCE_TILE = 12, /* and when some thread would otherwise have none. */
    MULTIPLIES_PER_WORK = 3,
    WORK_PER_PLAIN_MULTIPLY = 8,
    ROWS_OF_READING_B = 4, /* Fetching b takes as long as multiplying so many rows by it. */
};

static const double TOLERATED_IDLENESS = 0.05;

typedef struct Matrices {
    int64_t rows, columns, depth;
    Stream a, b, addend, c;
} Matrices;

enum { A, B, ADDEND, C };

typedef enum Strategy {
    STRATEGY_PACKED,   /* b is packed into panels, a block at a time: the way for large matrices. */
    STRATEGY_IN_PLACE, /* b is read where it lies, because it is small or meets few rows. */
    STRATEGY_DOTS,     /* Each element is the dot product of a dense row and a dense column. */
    STRATEGY_TURNED,   /* Each tile is done transposed, so that the small a is packed and the large b is not. */
} Strategy;

typedef struct Job {
    Cpu *cpu;
    const VectorSet *vectors;
    const VectorKernels *kernels; /* NULL for integers and complex numbers. */
    Dtype dtype;
    Matrices whole;
    Space batch;
    Strategy strategy;
    bool packs_a;
    int64_t tile_rows, tile_columns, block_depth, row_tiles, column_tiles;
    char *scratch;
    int64_t packed_b_bytes, thread_bytes;
} Job;

static bool packs_b(const Job *job) {
    return job->strategy == STRATEGY_PACKED || job->strategy == STRATEGY_TURNED;
}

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

static void multiply_packing_a(const Job *job, const Gemm *whole, Stream a, char *packed) {
    Gemm gemm = *whole;
    gemm.a = packed;
    gemm.a_row_stride = round_up(whole->depth, job->kernels->lanes);
    gemm.a_depth_stride = 1;
    for (int64_t row = 0; row < whole->rows && !cpu_must_stop(job->cpu); row += BLOCK_ROWS) {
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
    Pacer pacer = pacer_of(job->cpu);
    bool ends_within_vector = tile->columns & (job->kernels->lanes - 1);
    for (int64_t k = 0; k < tile->depth; k += job->block_depth) {
        Stream a = stream_at(tile->a, job->dtype, 0, k), b = stream_at(tile->b, job->dtype, k, 0);
        Gemm gemm = gemm_from(tile);
        gemm.depth = smaller(job->block_depth, tile->depth - k);
        if (!pacer_allows(&pacer, gemm.rows * gemm.columns * gemm.depth))
            return;
        gemm.cpu = job->cpu;
        gemm.a = a.address;
        gemm.b = b.address;
        if (k > 0)
            gemm.addend = tile->c;
        if (job->strategy == STRATEGY_DOTS) {
            gemm.b_stride = b.column_stride;
            job->kernels->multiply_by_dots(&gemm);
            continue;
        }
        gemm.b_stride = b.row_stride;
        gemm.b_panel_stride = job->kernels->panel_width;
        if (packs_b(job) || ends_within_vector)
            gemm_pack_b(job->vectors, job->dtype, &gemm, b, scratch);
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

static bool suits_kernels(Stream addend) {
    return addend.column_stride == 0 || addend.column_stride == 1;
}

static void multiply_tile(const Job *job, Matrices *tile, char *scratch) {
    static const _Alignas(DTYPE_MAX_SIZE) char zero[DTYPE_MAX_SIZE];
    bool kernel_adds = job->kernels && tile->depth > 0 && suits_kernels(tile->addend);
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
    Pacer pacer = pacer_of(job->cpu);
    for (int64_t number = begin; number < end; number++, index_advance(place, counts, 3)) {
        if (!pacer_allows(&pacer, smaller(job->tile_rows * job->tile_columns, OPERATIONS_PER_CHECK) * whole->depth))
            return;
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
        if (job->strategy == STRATEGY_TURNED)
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

static bool suits_dots(const Matrices *whole) {
    bool lines_are_dense = whole->a.column_stride == 1 && whole->b.row_stride == 1;
    if (!lines_are_dense || whole->depth <= 1)
        return false;
    bool has_few_long_rows = whole->rows <= FEW_ROWS && whole->depth >= whole->rows * DOTTED_DEPTH_PER_ROW;
    bool has_few_long_columns = whole->columns <= FEW_COLUMNS && whole->depth >= LONG_DEPTH;
    return whole->rows <= DOTTED_ROWS || has_few_long_rows || has_few_long_columns;
}

/* The bytes from the first of `depth` lines that are `stride` apart to past the last. */
static int64_t span_of(const Job *job, int64_t stride) {
    return job->whole.depth * stride * dtype_size(job->dtype);
}

static Strategy choose_strategy(const Job *job) {
    const Matrices *whole = &job->whole;
    if (suits_dots(whole))
        return STRATEGY_DOTS;

    bool b_is_far = job->kernels && span_of(job, whole->columns) > FAR_BYTES;
    bool b_is_column_major = whole->b.row_stride == 1;
    bool b_dwarfs_a = TURNED_RATIO * whole->rows <= smaller(whole->depth, whole->columns);
    if (b_is_far && b_is_column_major && b_dwarfs_a && whole->rows <= TURNED_ROWS)
        return STRATEGY_TURNED;
    if (whole->b.column_stride != 1)
        return STRATEGY_PACKED;

    bool b_is_near = span_of(job, whole->b.row_stride) <= NEAR_BYTES;
    bool can_stream = b_is_far && whole->columns >= BLOCK_COLUMNS;
    bool has_few_rows = whole->rows <= (can_stream ? STREAMED_ROWS : FEW_ROWS);
    return b_is_near || has_few_rows ? STRATEGY_IN_PLACE : STRATEGY_PACKED;
}

/* The elements of one row of a column-major a are each in a cache line of their own. */
static bool should_pack_a(const Job *job) {
    const Matrices *whole = &job->whole;
    bool is_column_major = whole->rows > 1 && whole->a.column_stride != 1;
    return is_column_major && job->strategy != STRATEGY_TURNED && span_of(job, whole->a.column_stride) > NEAR_BYTES;
}

static int64_t deepest_block(const Job *job) {
    bool has_wide_vectors = job->vectors->float32->panel_width == WIDEST_PANEL;
    int64_t in_floats = has_wide_vectors ? WIDE_BLOCK_DEPTH : BLOCK_DEPTH;
    int64_t packed = in_floats * (int64_t)sizeof(float) / dtype_size(job->dtype);
    switch (job->strategy) {
    case STRATEGY_DOTS: return DOTTED_DEPTH;
    case STRATEGY_TURNED: return packed * BLOCK_COLUMNS / round_up(job->whole.rows, WIDEST_PANEL);
    case STRATEGY_IN_PLACE: return span_of(job, job->whole.b.row_stride) <= COMPACT_BYTES ? packed : STREAMED_DEPTH;
    default: return packed;
    }
}

/* The length of the fewest equal pieces that are no longer than `most`, rounded up to a multiple of `grain`. */
static int64_t even_piece(int64_t length, int64_t most, int64_t grain) {
    if (length <= most)
        return length;
    int64_t pieces = divide_up(length, most);
    return round_up(divide_up(length, pieces), grain);
}

/* What a tile's columns should be a multiple of. */
static int64_t column_grain(const Job *job) {
    if (job->strategy == STRATEGY_DOTS)
        return 4;
    return job->kernels ? job->kernels->panel_width : 16;
}

static int64_t widest_tile(const Job *job) {
    if (job->strategy == STRATEGY_DOTS)
        return DOTTED_COLUMNS;
    return job->strategy == STRATEGY_PACKED ? BLOCK_COLUMNS : 4 * BLOCK_COLUMNS;
}

/* Each tile packs for itself, so where there is packing, fewer are better if they leave no thread idle for long. */
static bool are_enough(const Job *job, int64_t matrices, int64_t tiles, int threads) {
    if (threads == 1 || tiles >= TILES_PER_THREAD * threads)
        return true;
    double taken = (double)round_up(tiles, threads) * (double)(job->tile_rows * job->tile_columns);
    double needed = (double)(matrices * job->whole.rows * job->whole.columns);
    bool packs = job->packs_a || packs_b(job);
    return packs && taken <= (1 + TOLERATED_IDLENESS) * needed;
}

/* Along its longer side, if it can be. False if it is as small as it may be. */
static bool halve_tile(Job *job, bool tiles_are_scarce) {
    int64_t grain = column_grain(job);
    int64_t shortest = tiles_are_scarce ? SHORTEST_SCARCE_TILE : SHORTEST_TILE;
    bool can_narrow = job->tile_columns > grain;
    bool can_shorten = job->tile_rows > shortest && job->strategy != STRATEGY_TURNED;
    bool is_wide = 2 * job->tile_columns > job->tile_rows;
    if (can_narrow && (is_wide || !can_shorten))
        job->tile_columns = round_up(divide_up(job->tile_columns, 2), grain);
    else if (can_shorten)
        job->tile_rows = round_up(divide_up(job->tile_rows, 2), 2);
    return can_narrow || can_shorten;
}

/* Gives how many there are. */
static int64_t choose_tiles(Job *job, int64_t matrices, int threads) {
    const Matrices *whole = &job->whole;
    job->tile_rows = whole->rows;
    job->tile_columns = even_piece(whole->columns, widest_tile(job), column_grain(job));
    for (;;) {
        job->row_tiles = divide_up(whole->rows, job->tile_rows);
        job->column_tiles = divide_up(whole->columns, job->tile_columns);
        int64_t tiles = matrices * job->row_tiles * job->column_tiles;
        if (are_enough(job, matrices, tiles, threads) || !halve_tile(job, tiles < threads))
            return tiles;
    }
}

/* A thread's scratch is a packed block of b, and then a packed block of a or a turned tile. */
static void size_scratch(Job *job) {
    bool turns = job->strategy == STRATEGY_TURNED;
    int64_t size = dtype_size(job->dtype);
    int64_t depth = job->strategy == STRATEGY_DOTS ? 0 : job->block_depth;
    int64_t packed_columns = round_up(turns ? job->tile_rows : job->tile_columns, WIDEST_PANEL);
    job->packed_b_bytes = align_up(depth * packed_columns * size);
    job->thread_bytes = job->packed_b_bytes;
    if (turns)
        job->thread_bytes += align_up(job->tile_rows * job->tile_columns * size);
    else if (job->packs_a)
        job->thread_bytes += BLOCK_ROWS * round_up(depth, 16) * size;
}

/* A row or two against one small weight, as in a policy's step: cutting tiles would cost as much as multiplying. */
static bool is_tiny(const Job *job) {
    const Matrices *whole = &job->whole;
    bool is_one_call = job->kernels && job->batch.rank == 0 && suits_kernels(whole->addend);
    bool is_small = whole->rows <= DOTTED_ROWS && span_of(job, whole->columns) <= NEAR_BYTES;
    return job->strategy == STRATEGY_DOTS && is_one_call && is_small;
}

static double work_per_element(const Job *job) {
    double rows = (double)job->whole.rows;
    double multiplies = (double)job->whole.depth * (rows + ROWS_OF_READING_B) / rows;
    return job->kernels ? multiplies / MULTIPLIES_PER_WORK : multiplies * WORK_PER_PLAIN_MULTIPLY;
}

bool cpu_matmul(Cpu *cpu, const Task *task) {
    Job job;
    job.dtype = task->output.dtype;
    if (dtype_family(job.dtype) != job.dtype)
        return (cpu_can_pair(cpu, task) ? cpu_run_paired : cpu_run_widened)(cpu, task, cpu_matmul);
    job.cpu = cpu;
    job.vectors = &cpu->vectors;
    job.kernels = vector_kernels(&cpu->vectors, job.dtype);
    describe(&job, task);
    const Matrices *whole = &job.whole;
    job.strategy = choose_strategy(&job);
    if (is_tiny(&job)) {
        Gemm gemm = gemm_from(whole);
        gemm.b_stride = whole->b.column_stride;
        job.kernels->multiply_by_dots(&gemm);
        return true;
    }

    job.packs_a = should_pack_a(&job);
    job.block_depth = even_piece(whole->depth, deepest_block(&job), 8);
    int64_t matrices = product_of(job.batch.sizes, job.batch.rank);
    int threads = cpu_start_work(cpu, matrices * whole->rows * whole->columns, work_per_element(&job));
    int64_t tiles = choose_tiles(&job, matrices, threads);
    size_scratch(&job);
    job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads));
    if (!job.scratch)
        return false;
    parallel_for(cpu, (int)smaller(threads, tiles), tiles, multiply_tiles, &job);
    return true;
}
