/* The gradient of attention, which finds each tile's weights W again from the statistics that the forward pass kept.
 * With g the output's gradient, and S the gradient of the tile's query-key products:
 *
 *     values  += W.T @ g        S = differentiate_scores(g @ value.T)
 *     keys    += S.T @ query
 *     queries += S @ key
 *
 * A thread takes one part of one head's keys, and so is alone in adding to their gradients and to that part's term. */
#include "ops/cpu/kernels/attention_tiles.h"

#include <string.h>

typedef struct Job {
    Heads heads;
    int64_t part_keys;
    char *scratch;
    int64_t thread_bytes;
} Job;

/* Some rows of an input, in the forms that the matmuls take. */
typedef struct Rows {
    HeadMatrix matrix;
    char *dense_room, *packed_room, *transposed_room;
    Stream dense;
    Panels packed, transposed;
} Rows;

typedef struct Worker {
    const Heads *heads;
    ScoreRoom scores;
    char *slopes;
    Rows query, key, value, gradient;
    Stream of_queries, of_keys, of_values; /* One head's. */
} Worker;

static Rows carve_input(Carver *carver, const Heads *heads, int64_t rows, int64_t width) {
    Rows input = {.dense_room = carve_rows(carver, heads, rows, width)};
    input.packed_room = carve_rows(carver, heads, rows, width);
    input.transposed_room = carve_rows(carver, heads, rows, width);
    return input;
}

static Worker carve_worker(Carver *carver, const Heads *heads) {
    int64_t queries = smaller(heads->queries, TILE_QUERIES), keys = smaller(heads->keys, TILE_KEYS);
    Worker worker = {.heads = heads, .scores = carve_scores(carver, heads)};
    worker.slopes = carve(carver, queries * TILE_STRIDE * heads->size);
    worker.query = carve_input(carver, heads, queries, heads->key_width);
    worker.key = carve_input(carver, heads, keys, heads->key_width);
    worker.value = carve_input(carver, heads, keys, heads->value_width);
    worker.gradient = carve_input(carver, heads, queries, heads->value_width);
    return worker;
}

enum { PACKED = 1, TRANSPOSED = 2 };

static void fetch_rows(const Heads *heads, Rows *rows, Span span, int forms) {
    int64_t width = rows->matrix.width;
    rows->dense = dense_rows(heads, &rows->matrix, span, rows->dense_room);
    if (forms & PACKED)
        rows->packed = panels_of_rows(heads, rows->dense, span.count, width, rows->packed_room);
    if (forms & TRANSPOSED)
        rows->transposed = panels_of_transposed_rows(heads, rows->dense, span.count, width, rows->transposed_room);
}

static void differentiate_tile(Worker *worker, Tile tile) {
    const Heads *heads = worker->heads;
    const Operand *inputs = heads->task->inputs;
    int64_t row = tile.head * heads->queries + tile.queries.first;
    char *statistics = (char *)inputs[ATTENTION_STATISTICS].address + 2 * row * heads->size;
    tile.keys.count = keys_in_band(heads, &tile);
    const HiddenKeys hidden = hidden_keys(heads, &tile, &worker->scores);
    if (hidden_keys_vanish(heads, hidden, statistics, tile.queries.count))
        tile.keys.count = hidden.first;
    if (tile.keys.count == 0)
        return;

    const int64_t queries = tile.queries.count, keys = tile.keys.count;
    fetch_rows(heads, &worker->query, tile.queries, PACKED);
    fetch_rows(heads, &worker->gradient, tile.queries, PACKED);
    ScoreTile scores = score_tile(heads, &tile, worker->query.dense, worker->key.transposed, &worker->scores);
    scores.statistics = statistics;
    Stream weights = dense_stream(scores.values, TILE_STRIDE), slopes = dense_stream(worker->slopes, TILE_STRIDE);
    multiply_tile_gemm(heads, (TileGemm){queries, keys, heads->value_width, .a = worker->gradient.dense,
                                         .b = worker->value.transposed, .c = slopes});
    heads->kernels->differentiate_scores(&scores, worker->slopes,
                                         (char *)inputs[ATTENTION_DELTAS].address + row * heads->size);

    Stream of_values = stream_at(worker->of_values, heads->dtype, tile.keys.first, 0);
    Stream of_keys = stream_at(worker->of_keys, heads->dtype, tile.keys.first, 0);
    Stream of_queries = stream_at(worker->of_queries, heads->dtype, tile.queries.first, 0);
    multiply_tile_gemm(heads, (TileGemm){keys, heads->value_width, queries, .a = transposed(weights),
                                         .b = worker->gradient.packed, .c = of_values, .adds = true});
    multiply_tile_gemm(heads, (TileGemm){keys, heads->key_width, queries, .a = transposed(slopes),
                                         .b = worker->query.packed, .c = of_keys, .adds = true});
    multiply_tile_gemm(heads, (TileGemm){queries, heads->key_width, keys, .a = slopes, .b = worker->key.packed,
                                         .c = of_queries, .adds = true});
}

/* The result's matrix of this number, whose `cleared` rows are set to zero. */
static Stream start_result(const Heads *heads, const Operand *result, int64_t number, Span cleared) {
    int64_t rows = result->sizes[result->rank - 2], width = result->sizes[result->rank - 1];
    Stream matrix = stream_at(dense_stream(result->address, width), heads->dtype, number * rows, 0);
    memset(stream_at(matrix, heads->dtype, cleared.first, 0).address, 0, (size_t)(cleared.count * width * heads->size));
    return matrix;
}

static void differentiate_part(Worker *worker, int64_t head, int64_t part, Span keys) {
    const Heads *heads = worker->heads;
    const Task *task = heads->task;
    worker->query.matrix = head_matrix(heads, ATTENTION_QUERY, head);
    worker->key.matrix = head_matrix(heads, ATTENTION_KEY, head);
    worker->value.matrix = head_matrix(heads, ATTENTION_VALUE, head);
    worker->gradient.matrix = head_matrix(heads, ATTENTION_OUTPUT_GRADIENT, head);
    worker->of_queries = start_result(heads, &task->output, part * heads->count + head, (Span){0, heads->queries});
    worker->of_keys = start_result(heads, &task->further_outputs[0], head, keys);
    worker->of_values = start_result(heads, &task->further_outputs[1], head, keys);

    const int64_t end = keys.first + keys.count;
    for (int64_t first_key = keys.first; first_key < end; first_key += TILE_KEYS) {
        Span tile_keys = {first_key, smaller(TILE_KEYS, end - first_key)};
        fetch_rows(heads, &worker->key, tile_keys, PACKED | TRANSPOSED);
        fetch_rows(heads, &worker->value, tile_keys, TRANSPOSED);
        for (int64_t first = 0; first < heads->queries; first += TILE_QUERIES) {
            if (cpu_must_stop(heads->cpu))
                return;
            differentiate_tile(worker, (Tile){head, {first, smaller(TILE_QUERIES, heads->queries - first)}, tile_keys});
        }
    }
}

static void differentiate_parts(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    const Heads *heads = &job->heads;
    Worker worker = carve_worker(&(Carver){job->scratch + thread * job->thread_bytes, 0}, heads);
    for (int64_t number = begin; number < end; number++) {
        int64_t part = number % heads->attention->parts, first_key = smaller(heads->keys, part * job->part_keys);
        Span keys = {first_key, smaller(job->part_keys, heads->keys - first_key)};
        differentiate_part(&worker, number / heads->attention->parts, part, keys);
    }
}

bool cpu_attention_gradient(Cpu *cpu, const Task *task) {
    Job job;
    const Heads *heads = &job.heads;
    heads_describe(&job.heads, cpu, task);
    int64_t parts = heads->attention->parts;
    job.part_keys = round_up(divide_up(heads->keys, parts), TILE_KEYS);
    /* Five matmuls for each tile, where the forward pass has two. */
    double head_work = 2.5 * tile_row_work(heads) * (double)divide_up(heads->queries, TILE_QUERIES);
    int threads = cpu_start_work(cpu, heads->count * parts, head_work / (double)parts);

    Carver measure = {0};
    carve_worker(&measure, heads);
    job.thread_bytes = measure.used;
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads))))
        return false;
    parallel_for(cpu, threads, heads->count * parts, differentiate_parts, &job);
    return true;
}
