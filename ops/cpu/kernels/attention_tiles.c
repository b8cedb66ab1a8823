#include "ops/cpu/kernels/attention_tiles.h"

#include "ops/cpu/kernels/panels.h"
#include "ops/cpu/space.h"
#include "ops/layout/scalar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void heads_describe(Heads *heads, Cpu *cpu, const Task *task) {
    const Operand *query = &task->inputs[ATTENTION_QUERY], *value = &task->inputs[ATTENTION_VALUE];
    int rank = query->rank;
    Dtype dtype = dtype_family(query->dtype);
    *heads = (Heads){.cpu = cpu,
                     .task = task,
                     .attention = task->attributes,
                     .kernels = vector_kernels(&cpu->vectors, dtype),
                     .dtype = dtype,
                     .size = dtype_size(dtype),
                     .count = product_of(query->sizes, rank - 2),
                     .queries = query->sizes[rank - 2],
                     .keys = value->sizes[rank - 2],
                     .key_width = query->sizes[rank - 1],
                     .value_width = value->sizes[rank - 1]};
}

HeadMatrix head_matrix(const Heads *heads, int input, int64_t head) {
    const Operand *operand = &heads->task->inputs[input];
    int leading = operand->rank - 2;
    int64_t index[MAX_RANK];
    index_from_place(index, head, operand->sizes, leading);
    int64_t offset = index_offset(index, operand->strides, leading);
    Stream stream = {(char *)operand->address + offset * dtype_size(operand->dtype), operand->strides[leading],
                     operand->strides[leading + 1]};
    return (HeadMatrix){stream, operand->dtype, operand->sizes[leading + 1]};
}

char *carve_rows(Carver *carver, const Heads *heads, int64_t rows, int64_t width) {
    int64_t panel_width = heads->kernels->panel_width;
    return carve(carver,
                 larger(rows * round_up(width, panel_width), round_up(rows, panel_width) * width) * heads->size);
}

static Stream dense_block(const Heads *heads, const HeadMatrix *matrix, Span rows, Span columns, Dtype dtype,
                          char *room) {
    Stream block = stream_at(matrix->stream, matrix->dtype, rows.first, columns.first);
    if (matrix->dtype == dtype && (block.column_stride == 1 || columns.count == 1))
        return (Stream){block.address, block.row_stride, 1};
    Stream copy = dense_stream(room, columns.count);
    block_convert(&heads->cpu->vectors, dtype, copy, matrix->dtype, block, rows.count, columns.count);
    return copy;
}

Stream dense_rows(const Heads *heads, const HeadMatrix *matrix, Span rows, char *room) {
    return dense_block(heads, matrix, rows, (Span){0, matrix->width}, heads->dtype, room);
}

/* With no more queries, as in decoding, each key is used too little to be worth packing. */
enum { FEW_QUERIES = 8 };

/* Rows that span no more stay in the L1 cache where they lie. */
enum { NEAR_BYTES = 16 << 10 };

static Panels pack_panels(const Heads *heads, Stream matrix, int64_t depth, int64_t columns, char *room) {
    Gemm gemm = {.columns = columns, .depth = depth};
    gemm_pack_b(&heads->cpu->vectors, heads->dtype, &gemm, matrix, room);
    return (Panels){room, gemm.b_stride, gemm.b_panel_stride, false};
}

Panels panels_of_rows(const Heads *heads, Stream rows, int64_t count, int64_t width, char *room) {
    bool are_whole_vectors = (width & (heads->kernels->lanes - 1)) == 0;
    bool are_near = count * llabs(rows.row_stride) * heads->size <= NEAR_BYTES;
    if (are_whole_vectors && (are_near || heads->queries <= FEW_QUERIES))
        return (Panels){rows.address, rows.row_stride, heads->kernels->panel_width, false};
    return pack_panels(heads, rows, count, width, room);
}

Panels panels_of_transposed_rows(const Heads *heads, Stream rows, int64_t count, int64_t width, char *room) {
    if (heads->queries <= FEW_QUERIES)
        return (Panels){rows.address, rows.row_stride, .by_dots = true};
    return pack_panels(heads, transposed(rows), width, count, room);
}

void multiply_tile_gemm(const Heads *heads, TileGemm operands) {
    Gemm gemm = {.rows = operands.rows,
                 .columns = operands.columns,
                 .depth = operands.depth,
                 .a = operands.a.address,
                 .a_row_stride = operands.a.row_stride,
                 .a_depth_stride = operands.a.column_stride,
                 .b = operands.b.address,
                 .b_stride = operands.b.stride,
                 .b_panel_stride = operands.b.panel_stride,
                 .c = operands.c.address,
                 .c_row_stride = operands.c.row_stride,
                 .addend = operands.adds ? operands.c : (Stream){0}};
    (operands.b.by_dots ? heads->kernels->multiply_by_dots : heads->kernels->multiply)(&gemm);
}

ScoreRoom carve_scores(Carver *carver, const Heads *heads) {
    const Attention *attention = heads->attention;
    int64_t count = smaller(heads->queries, TILE_QUERIES) * TILE_STRIDE;
    ScoreRoom room;
    room.values = carve(carver, count * heads->size);
    room.bias = carve(carver, attention->has_bias ? count * heads->size : 0);
    room.mask = carve(carver, attention->has_mask ? count : 0);
    room.draws = carve(carver, attention->dropout.rate > 0 ? count * (int64_t)sizeof(uint32_t) : 0);
    return room;
}

int64_t keys_in_band(const Heads *heads, const Tile *tile) {
    int64_t first_seen = tile->queries.first - heads->attention->lookback;
    int64_t end_seen = tile->queries.first + tile->queries.count + heads->attention->lookahead;
    if (first_seen >= tile->keys.first + tile->keys.count)
        return 0;
    return larger(0, smaller(tile->keys.count, end_seen - tile->keys.first));
}

static Stream mask_of(const Heads *heads, const Tile *tile, const ScoreRoom *room) {
    HeadMatrix mask = head_matrix(heads, ATTENTION_MASK, tile->head);
    return dense_block(heads, &mask, tile->queries, tile->keys, DTYPE_BOOL, room->mask);
}

static HiddenKeys masked_keys(const Heads *heads, const Tile *tile, const ScoreRoom *room) {
    Stream mask = mask_of(heads, tile, room);
    int64_t count = 0;
    /* From the last row, which under a causal mask sees the most. */
    for (int64_t row = tile->queries.count; row-- > 0 && count < tile->keys.count;) {
        const char *line = mask.address + row * mask.row_stride;
        const char *last_shown =
            memrchr(line + count, !heads->attention->mask_hides, (size_t)(tile->keys.count - count));
        count = last_shown ? last_shown + 1 - line : count;
    }
    return (HiddenKeys){count, heads->attention->fill};
}

static double number_at(Dtype dtype, const char *numbers, int64_t place) {
    return scalar_to_double(scalar_load(dtype, numbers + place * dtype_size(dtype)));
}

/* The MAXIMUM or MINIMUM of each row, in the computing dtype. */
static void reduce_rows(const Heads *heads, Primitive primitive, char *results, const HeadMatrix *matrix,
                        int64_t rows) {
    Call call = {.vectors = &heads->cpu->vectors,
                 .primitive = primitive,
                 .from = matrix->dtype,
                 .to = heads->dtype,
                 .streams = {dense_stream(results, 1), matrix->stream}};
    call_prepare_reduction(&call);
    call.loop(&call, rows, matrix->width);
}

static double extreme_of(const Heads *heads, Primitive primitive, const char *numbers, int64_t count) {
    _Alignas(double) char result[sizeof(double)];
    reduce_rows(heads, primitive, result, &(HeadMatrix){dense_stream(numbers, count), heads->dtype, count}, 1);
    return number_at(heads->dtype, result, 0);
}

/* In some rows of the queries or of the keys. NaN if they have one. */
static double largest_magnitude(const Heads *heads, int input, int64_t head, Span rows, char *room) {
    HeadMatrix matrix = head_matrix(heads, input, head);
    matrix.stream = stream_at(matrix.stream, matrix.dtype, rows.first, 0);
    reduce_rows(heads, PRIMITIVE_MAXIMUM, room, &matrix, rows.count);
    double highest = extreme_of(heads, PRIMITIVE_MAXIMUM, room, rows.count);
    reduce_rows(heads, PRIMITIVE_MINIMUM, room, &matrix, rows.count);
    return fmax(highest, -extreme_of(heads, PRIMITIVE_MINIMUM, room, rows.count));
}

/* Additive masks hide with minus infinity, or with -1e9, or with as little as -1e4. */
static const double HIDING_BIAS = -5000;

static HiddenKeys biased_keys(const Heads *heads, const Tile *tile, char *room) {
    const HeadMatrix bias = head_matrix(heads, ATTENTION_BIAS, tile->head);
    const Stream block = stream_at(bias.stream, bias.dtype, tile->queries.first, tile->keys.first);
    int64_t first = tile->keys.count;
    const char *corner = stream_at(block, bias.dtype, tile->queries.count - 1, first - 1).address;
    if (!(number_at(bias.dtype, corner, 0) < HIDING_BIAS))
        return (HiddenKeys){first, -INFINITY};

    reduce_rows(heads, PRIMITIVE_MAXIMUM, room, &(HeadMatrix){transposed(block), bias.dtype, tile->queries.count},
                first);
    while (first > 0 && number_at(heads->dtype, room, first - 1) < HIDING_BIAS)
        first--;
    const Span hidden = {tile->keys.first + first, tile->keys.count - first};
    if (hidden.count == 0)
        return (HiddenKeys){first, -INFINITY};

    double highest_bias = extreme_of(heads, PRIMITIVE_MAXIMUM, room + first * heads->size, hidden.count);
    double largest_term = largest_magnitude(heads, ATTENTION_QUERY, tile->head, tile->queries, room) *
                          largest_magnitude(heads, ATTENTION_KEY, tile->head, hidden, room);
    double ceiling = highest_bias + fabs(heads->attention->scale) * largest_term * (double)heads->key_width;
    /* A score is rounded, which near the lowest float is by far more than the distance at which weights vanish. */
    return (HiddenKeys){first, ceiling * (1 - 1e-5)};
}

HiddenKeys hidden_keys(const Heads *heads, const Tile *tile, const ScoreRoom *room) {
    if (heads->attention->has_mask && tile->keys.count > 0)
        return masked_keys(heads, tile, room);
    /* For a few queries, bounding the products costs as much as finding them. */
    if (heads->attention->has_bias && tile->keys.count > 0 && tile->queries.count > FEW_QUERIES)
        return biased_keys(heads, tile, room->values);
    return (HiddenKeys){tile->keys.count, -INFINITY};
}

bool hidden_keys_vanish(const Heads *heads, HiddenKeys hidden, const char *statistics, int64_t rows) {
    /* exp gives 0 below minus this, in float64 too. */
    enum { VANISHING_DISTANCE = 750 };
    for (int64_t row = 0; row < rows && hidden.ceiling != -INFINITY; row++) {
        double peak = number_at(heads->dtype, statistics, 2 * row);
        if (!(peak - hidden.ceiling > VANISHING_DISTANCE))
            return false;
    }
    return true;
}

/* The words that RANDOM would give these places of the scores. */
static void draw_for_dropout(const Heads *heads, const Tile *tile, uint32_t *draws) {
    enum { BLOCK_WORDS = 4, MOST_LANES = 8 };
    const struct Dropout *dropout = &heads->attention->dropout;
    uint64_t blocks[2 * (TILE_KEYS / BLOCK_WORDS + MOST_LANES)];
    for (int64_t row = 0; row < tile->queries.count; row++) {
        uint64_t query = (uint64_t)(tile->head * heads->queries + tile->queries.first + row);
        uint64_t place = query * (uint64_t)heads->keys + (uint64_t)tile->keys.first;
        int64_t skipped = (int64_t)(place % BLOCK_WORDS);
        heads->cpu->vectors.float64->fill_random(blocks, dropout->seed, dropout->draw, place / BLOCK_WORDS,
                                                 divide_up(skipped + tile->keys.count, BLOCK_WORDS));
        memcpy(draws + row * TILE_STRIDE, (char *)blocks + skipped * (int64_t)sizeof *draws,
               (size_t)tile->keys.count * sizeof *draws);
    }
}

ScoreTile score_tile(const Heads *heads, const Tile *tile, Stream queries, Panels keys, const ScoreRoom *room) {
    const Attention *attention = heads->attention;
    ScoreTile scores = {.attention = attention,
                        .rows = tile->queries.count,
                        .columns = tile->keys.count,
                        .stride = TILE_STRIDE,
                        .diagonal = tile->queries.first - tile->keys.first,
                        .values = room->values};
    multiply_tile_gemm(heads, (TileGemm){scores.rows, scores.columns, heads->key_width, .a = queries, .b = keys,
                                         .c = dense_stream(room->values, TILE_STRIDE)});
    if (attention->has_bias) {
        HeadMatrix bias = head_matrix(heads, ATTENTION_BIAS, tile->head);
        scores.bias = dense_block(heads, &bias, tile->queries, tile->keys, heads->dtype, room->bias);
    }
    if (attention->has_mask)
        scores.mask = mask_of(heads, tile, room);
    if (attention->dropout.rate > 0) {
        draw_for_dropout(heads, tile, (uint32_t *)room->draws);
        scores.draws = (const uint32_t *)room->draws;
    }
    return scores;
}
