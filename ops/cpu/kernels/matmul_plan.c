/* How a matmul is done: its strategy, its blocks and its tiles. */
#include "ops/cpu/kernels/matmul.h"

/* Blocks. A packed one of b, in float32, takes at most half of the L2 cache, where it stays while a passes by. */
enum {
    BLOCK_DEPTH = 384,
    WIDE_BLOCK_DEPTH = 512, /* Processors with 64-byte vectors all have an L2 cache of 1 MiB or more. */
    BLOCK_COLUMNS = 256,
    BLOCK_ROWS = 96,    /* Of a column-major a, packed at a time. */
    WIDENED_ROWS = 12,  /* The same for a 16-bit a, whose rows then stay near the L1 cache. */
    ROUNDED_ROWS = 512, /* Of a tile that is summed in scratch memory, and then rounded to 16 bits. */
    DOTTED_DEPTH = 1 << 14,
    DOTTED_COLUMNS = 64,     /* So that they stay in the L2 cache from one strip of rows to the next. */
    STREAMED_COLUMNS = 2048, /* With one strip, each is read once, and long streams are best. */
    SUMMED_DEPTH = 1024,     /* Of STRATEGY_ROWS, between two checks for a stop. */
    WIDEST_PANEL = 64,
};

/* What the choice of a strategy turns on. */
enum {
    NEAR_BYTES = 32 << 10,     /* A matrix that spans no more stays in the L1 cache, and is read where it lies. */
    COMPACT_BYTES = 128 << 10, /* One that spans no more is in the L2 cache, so whole blocks of it can be so read. */
    FAR_BYTES = 512 << 10, /* A larger b comes from memory, so slowly that the multiplying is best done meanwhile. */
    FEW_ROWS = 12,         /* Two strips. With no more, packing b costs more than it saves; */
    STREAMED_ROWS = 24,    /* or with no more than this, if b is far. */
    TURNED_ROWS = 192,     /* With no more, and a far b that is column-major, it is a that is packed, */
    TURNED_RATIO = 4,      /* if b is so many times larger on both its axes. */
    DOTTED_ROWS = 2,       /* So few rows are always done by dots, where the layouts allow. */
    DOTTED_DEPTH_PER_ROW = 16, /* A dot ends by adding up its lanes, which the depth must be long enough to repay. */
    SUMMED_ROWS = 3,           /* With more, a 16-bit b is widened once, into panels. */
    KEPT_ROWS = 512,           /* With more, packing b is too small a part of the work to be worth a copy. */
    LEAST_KEPT_ELEMENTS = 1 << 12,
    FEW_COLUMNS = 8, /* These leave half of a vector empty, unless they are done by dots, */
    LONG_DEPTH = 64, /* which pays from this depth. */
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
    if (widens(job) && whole->rows <= SUMMED_ROWS)
        return STRATEGY_ROWS;

    bool b_is_near = span_of(job, whole->b.row_stride) <= NEAR_BYTES;
    bool can_stream = b_is_far && whole->columns >= BLOCK_COLUMNS;
    bool has_few_rows = whole->rows <= (can_stream ? STREAMED_ROWS : FEW_ROWS);
    return b_is_near || has_few_rows ? STRATEGY_IN_PLACE : STRATEGY_PACKED;
}

/* The elements of one row of a column-major a are each in a cache line of their own. */
static int64_t rows_to_pack(const Job *job) {
    const Matrices *whole = &job->whole;
    bool is_column_major = whole->rows > 1 && whole->a.column_stride != 1;
    bool turns = job->strategy == STRATEGY_TURNED;
    if (is_column_major && !turns && span_of(job, whole->a.column_stride) > NEAR_BYTES)
        return BLOCK_ROWS;
    return widens(job) ? smaller(WIDENED_ROWS, turns ? whole->columns : whole->rows) : 0;
}

static int64_t deepest_block(const Job *job) {
    bool has_wide_vectors = job->vectors->float32->panel_width == WIDEST_PANEL;
    int64_t in_floats = has_wide_vectors ? WIDE_BLOCK_DEPTH : BLOCK_DEPTH;
    int64_t packed = in_floats * (int64_t)sizeof(float) / dtype_size(job->dtype);
    switch (job->strategy) {
    case STRATEGY_DOTS: return DOTTED_DEPTH;
    case STRATEGY_ROWS: return SUMMED_DEPTH;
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
        return job->whole.rows <= DOTTED_ROWS ? STREAMED_COLUMNS : DOTTED_COLUMNS;
    return job->strategy == STRATEGY_PACKED ? BLOCK_COLUMNS : 4 * BLOCK_COLUMNS;
}

/* Narrower tiles pack no more of b. They only read a more often, which costs nothing while it is in the L2 cache. */
static bool narrows_for_free(const Job *job) {
    bool is_a_near = span_of(job, job->tile_rows) <= FAR_BYTES / 2;
    return job->strategy == STRATEGY_PACKED && !job->packed_rows && is_a_near && job->tile_columns > column_grain(job);
}

/* Each tile packs for itself, so where there is packing, fewer are better if they leave no thread idle for long. */
static bool are_enough(const Job *job, int64_t matrices, int64_t tiles, int threads) {
    if (threads == 1 || tiles >= TILES_PER_THREAD * threads)
        return true;
    double taken = (double)round_up(tiles, threads) * (double)(job->tile_rows * job->tile_columns);
    double needed = (double)(matrices * job->whole.rows * job->whole.columns);
    bool packs = job->strategy == STRATEGY_ROWS || (job->packed_rows && job->strategy != STRATEGY_DOTS) || packs_b(job);
    return packs && !narrows_for_free(job) && taken <= (1 + TOLERATED_IDLENESS) * needed;
}

/* Along its longer side, if it can be. False if it is as small as it may be. */
static bool halve_tile(Job *job, bool tiles_are_scarce) {
    int64_t grain = column_grain(job);
    int64_t shortest = tiles_are_scarce ? SHORTEST_SCARCE_TILE : SHORTEST_TILE;
    bool can_narrow = job->tile_columns > grain;
    bool can_shorten = job->tile_rows > shortest && job->strategy != STRATEGY_TURNED;
    bool is_wide = 2 * job->tile_columns > job->tile_rows || narrows_for_free(job);
    if (can_narrow && (is_wide || !can_shorten))
        job->tile_columns = round_up(divide_up(job->tile_columns, 2), grain);
    else if (can_shorten)
        job->tile_rows = round_up(divide_up(job->tile_rows, 2), 2);
    return can_narrow || can_shorten;
}

/* Gives how many there are. */
static int64_t choose_tiles(Job *job, int64_t matrices, int threads) {
    const Matrices *whole = &job->whole;
    job->tile_rows = job->result != job->dtype ? even_piece(whole->rows, ROUNDED_ROWS, 6) : whole->rows;
    job->tile_columns = even_piece(whole->columns, widest_tile(job), column_grain(job));
    for (;;) {
        job->row_tiles = divide_up(whole->rows, job->tile_rows);
        job->column_tiles = divide_up(whole->columns, job->tile_columns);
        int64_t tiles = matrices * job->row_tiles * job->column_tiles;
        if (are_enough(job, matrices, tiles, threads) || !halve_tile(job, tiles < threads))
            return tiles;
    }
}

static void size_scratch(Job *job) {
    bool turns = job->strategy == STRATEGY_TURNED;
    int64_t size = dtype_size(job->dtype), tile_bytes = align_up(job->tile_rows * job->tile_columns * size);
    int64_t packed_depth = job->strategy == STRATEGY_DOTS || job->strategy == STRATEGY_ROWS ? 0 : job->block_depth;
    int64_t packed_columns = round_up(turns ? job->tile_rows : job->tile_columns, WIDEST_PANEL);
    job->packed_a_offset = align_up(packed_depth * packed_columns * size);
    job->turned_offset = job->packed_a_offset + align_up(job->packed_rows * round_up(job->block_depth, 16) * size);
    job->sums_offset = job->turned_offset + (turns ? tile_bytes : 0);
    job->thread_bytes = job->sums_offset + (job->result != job->dtype ? tile_bytes : 0);
}

/* A row or two against one small weight, as in a policy's step: cutting tiles would cost as much as multiplying. */
static bool is_tiny(const Job *job) {
    const Matrices *whole = &job->whole;
    bool is_one_call =
        job->kernels && job->result == job->dtype && job->batch.rank == 0 && suits_kernels(whole->addend);
    bool is_small = whole->rows <= DOTTED_ROWS && span_of(job, whole->columns) <= NEAR_BYTES;
    return job->strategy == STRATEGY_DOTS && is_one_call && is_small;
}

static double work_per_element(const Job *job) {
    double rows = (double)job->whole.rows;
    double multiplies = (double)job->whole.depth * (rows + ROWS_OF_READING_B) / rows;
    return job->kernels ? multiplies / MULTIPLIES_PER_WORK : multiplies * WORK_PER_PLAIN_MULTIPLY;
}

bool matmul_choose_strategy(Job *job) {
    job->strategy = choose_strategy(job);
    return is_tiny(job);
}

int64_t matmul_choose_tiles(Job *job, int *threads) {
    const Matrices *whole = &job->whole;
    job->packed_rows = rows_to_pack(job);
    job->block_depth = even_piece(whole->depth, deepest_block(job), 8);
    job->b_is_far = span_of(job, whole->columns) > COMPACT_BYTES;
    int64_t matrices = product_of(job->batch.sizes, job->batch.rank);
    *threads = cpu_start_work(job->cpu, matrices * whole->rows * whole->columns, work_per_element(job));
    int64_t tiles = choose_tiles(job, matrices, *threads);
    size_scratch(job);
    return tiles;
}

/* A widened copy would be twice the size of the weight itself, and so none is kept. */
bool matmul_keeps_b(const Job *job) {
    bool is_one_matrix = job->kernels && job->batch.rank == 0 && !widens(job);
    bool is_large = job->whole.depth * job->whole.columns >= LEAST_KEPT_ELEMENTS;
    return job->strategy == STRATEGY_PACKED && is_one_matrix && is_large && job->whole.rows <= KEPT_ROWS;
}
