/* Attention that never stores its scores: the online softmax.
 *
 * A query meets the keys a tile at a time. It keeps its highest score so far (the peak), the total of exp(score -
 * peak), and the sum of the values under those weights. When a tile raises the peak, both are scaled down to match. For
 * the scores 1 and then 3, with the values 10 and 20:
 *
 *     after 1:   peak 1    total 1             sum 10
 *     after 3:   peak 3    total e^-2 + 1      sum 10 e^-2 + 20
 *
 * and the output is sum / total, which is what softmax([1, 3]) gives. */
#include "ops/cpu/kernels/attention_tiles.h"

#include <math.h>
#include <string.h>

/* Each tile of keys and values is packed once for so many queries, which makes packing a few percent of the work. */
enum { BLOCK_QUERIES = 12 * TILE_QUERIES };

typedef struct Job {
    Heads heads;
    int64_t block_queries, blocks; /* A thread takes one block of one head's queries at a time. */
    char *scratch;
    int64_t thread_bytes;
} Job;

/* A thread's buffers, and its place in the work. */
typedef struct Worker {
    const Heads *heads;
    ScoreRoom scores;
    char *query_room, *narrow_room[2], *key_room, *value_room, *sum_room;

    HeadMatrix query;
    Span block;
    char *sums, *statistics; /* Of the block's first query. */
    Span keys;
    Panels packed_keys, packed_values;
} Worker;

static Worker carve_worker(Carver *carver, const Job *job) {
    const Heads *heads = &job->heads;
    int64_t keys = smaller(heads->keys, TILE_KEYS);
    Worker worker = {.heads = heads, .scores = carve_scores(carver, heads)};
    worker.query_room = carve_rows(carver, heads, smaller(heads->queries, TILE_QUERIES), heads->key_width);
    worker.narrow_room[0] = carve_rows(carver, heads, keys, heads->key_width);
    worker.narrow_room[1] = carve_rows(carver, heads, keys, heads->value_width);
    worker.key_room = carve_rows(carver, heads, keys, heads->key_width);
    worker.value_room = carve_rows(carver, heads, keys, heads->value_width);
    worker.sum_room = carve(carver, job->block_queries * heads->value_width * heads->size);
    return worker;
}

static void prepare_keys(Worker *worker, const HeadMatrix *key, const HeadMatrix *value) {
    const Heads *heads = worker->heads;
    Stream keys = dense_rows(heads, key, worker->keys, worker->narrow_room[0]);
    Stream values = dense_rows(heads, value, worker->keys, worker->narrow_room[1]);
    worker->packed_keys = panels_of_transposed_rows(heads, keys, worker->keys.count, key->width, worker->key_room);
    worker->packed_values = panels_of_rows(heads, values, worker->keys.count, value->width, worker->value_room);
}

/* The tile's keys are among those prepared, and start at a whole panel of them. */
static void attend_to_tile(const Worker *worker, const Tile *tile) {
    const Heads *heads = worker->heads;
    if (tile->keys.count == 0)
        return;
    int64_t row = tile->queries.first - worker->block.first, skipped = tile->keys.first - worker->keys.first;
    Panels keys = worker->packed_keys, values = worker->packed_values;
    keys.address += (keys.by_dots ? skipped * keys.stride : skipped * heads->key_width) * heads->size;
    values.address += skipped * values.stride * heads->size;

    Stream queries = dense_rows(heads, &worker->query, tile->queries, worker->query_room);
    ScoreTile scores = score_tile(heads, tile, queries, keys, &worker->scores);
    scores.statistics = worker->statistics + 2 * row * heads->size;
    Stream sums = stream_at(dense_stream(worker->sums, heads->value_width), heads->dtype, row, 0);
    heads->kernels->weigh_scores(&scores, sums.address, heads->value_width);
    multiply_tile_gemm(heads,
                       (TileGemm){scores.rows, heads->value_width, scores.columns,
                                  .a = dense_stream(scores.values, TILE_STRIDE), .b = values, .c = sums, .adds = true});
}

/* Keys that are hidden from all these queries come last, and are passed over if they would weigh nothing. */
static void attend_to_keys(const Worker *worker, Tile tile) {
    const Heads *heads = worker->heads;
    int64_t in_band = tile.keys.count = keys_in_band(heads, &tile);
    const HiddenKeys hidden = hidden_keys(heads, &tile, &worker->scores);
    int64_t shown = hidden.first;
    if (hidden.ceiling != -INFINITY)
        shown = smaller(in_band, round_up(shown, heads->kernels->panel_width));
    tile.keys.count = shown;
    attend_to_tile(worker, &tile);

    const char *statistics = worker->statistics + 2 * (tile.queries.first - worker->block.first) * heads->size;
    tile.keys = (Span){tile.keys.first + shown, in_band - shown};
    if (tile.keys.count > 0 && !hidden_keys_vanish(heads, hidden, statistics, tile.queries.count))
        attend_to_tile(worker, &tile);
}

static void attend_from_block(Worker *worker, int64_t head) {
    const Heads *heads = worker->heads;
    const HeadMatrix key = head_matrix(heads, ATTENTION_KEY, head), value = head_matrix(heads, ATTENTION_VALUE, head);
    const int64_t end = worker->block.first + worker->block.count;
    worker->query = head_matrix(heads, ATTENTION_QUERY, head);
    for (int64_t first_key = 0; first_key < heads->keys; first_key += TILE_KEYS) {
        Tile tile = {head, worker->block, {first_key, smaller(TILE_KEYS, heads->keys - first_key)}};
        worker->keys = (Span){first_key, keys_in_band(heads, &tile)};
        if (worker->keys.count == 0)
            continue;
        if (cpu_must_stop(heads->cpu))
            return;
        prepare_keys(worker, &key, &value);
        for (int64_t first = worker->block.first; first < end; first += TILE_QUERIES)
            attend_to_keys(worker, (Tile){head, {first, smaller(TILE_QUERIES, end - first)}, worker->keys});
    }
}

static void attend_from_blocks(void *context, int64_t begin, int64_t end, int thread) {
    static const double no_scores_yet[] = {-INFINITY, 0};
    const Job *job = context;
    const Heads *heads = &job->heads;
    const Operand *output = &heads->task->output;
    const VectorSet *vectors = &heads->cpu->vectors;
    const int64_t width = heads->value_width;
    Worker worker = carve_worker(&(Carver){job->scratch + thread * job->thread_bytes, 0}, job);
    for (int64_t number = begin; number < end; number++) {
        int64_t head = number / job->blocks, first = number % job->blocks * job->block_queries;
        int64_t rows = smaller(job->block_queries, heads->queries - first), row = head * heads->queries + first;
        Stream outputs = stream_at(dense_stream(output->address, width), output->dtype, row, 0);
        bool is_narrow = output->dtype != heads->dtype;
        worker.block = (Span){first, rows};
        worker.sums = is_narrow ? worker.sum_room : outputs.address;
        worker.statistics = (char *)heads->task->further_outputs[0].address + 2 * row * heads->size;
        memset(worker.sums, 0, (size_t)(rows * width * heads->size));
        block_convert(vectors, heads->dtype, dense_stream(worker.statistics, 2), DTYPE_FLOAT64,
                      dense_stream(no_scores_yet, 0), rows, 2);

        attend_from_block(&worker, head);

        ScoreTile finished = {.attention = heads->attention, .rows = rows, .statistics = worker.statistics};
        heads->kernels->normalize_sums(&finished, worker.sums, width);
        if (is_narrow)
            block_convert(vectors, output->dtype, outputs, heads->dtype, dense_stream(worker.sums, width), rows, width);
    }
}

static bool attend(Cpu *cpu, const Task *task) {
    Job job;
    const Heads *heads = &job.heads;
    heads_describe(&job.heads, cpu, task);
    int64_t tiles = divide_up(heads->queries, TILE_QUERIES);
    int threads = cpu_start_work(cpu, heads->count * tiles, tile_row_work(heads));

    /* Several blocks for each thread, since under a causal mask they differ in cost. */
    int64_t wanted_blocks = threads > 1 ? divide_up(4 * threads, heads->count) : 1;
    int64_t blocks = larger(wanted_blocks, divide_up(heads->queries, BLOCK_QUERIES));
    job.block_queries = smaller(heads->queries, divide_up(tiles, blocks) * TILE_QUERIES);
    job.blocks = divide_up(heads->queries, job.block_queries);

    Carver measure = {0};
    carve_worker(&measure, &job);
    job.thread_bytes = measure.used;
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads))))
        return false;
    parallel_for(cpu, threads, heads->count * job.blocks, attend_from_blocks, &job);
    return true;
}

/* Whether each head has one query, which sees every key, and shares its keys and values with its neighbours. */
static bool decodes_in_groups(const Task *task) {
    const Operand *key = &task->inputs[ATTENTION_KEY], *value = &task->inputs[ATTENTION_VALUE];
    const Attention *attention = task->attributes;
    const int rows = key->rank - 2, group = rows - 1;
    if (group < 0 || task->inputs[ATTENTION_QUERY].sizes[rows] != 1)
        return false;
    bool sees_all = attention->lookback >= 0 && attention->lookahead >= key->sizes[rows] - 1;
    return sees_all && key->strides[group] == 0 && value->strides[group] == 0;
}

/* The heads of a group become the queries of one, which reads the keys and values once for them all. */
static bool attend_in_groups(Cpu *cpu, const Task *task) {
    enum { INPUTS = ATTENTION_MASK + 1 };
    Operand inputs[INPUTS];
    int64_t sizes[INPUTS][MAX_RANK], strides[INPUTS][MAX_RANK];
    for (int i = 0; i < INPUTS; i++) {
        const Operand *given = &task->inputs[i];
        const int dropped = given->rank - (i == ATTENTION_KEY || i == ATTENTION_VALUE ? 3 : 2);
        inputs[i] = (Operand){given->address, sizes[i], strides[i], given->rank - 1, given->dtype, false};
        for (int axis = 0; axis < inputs[i].rank; axis++) {
            sizes[i][axis] = given->sizes[axis + (axis >= dropped)];
            strides[i][axis] = given->strides[axis + (axis >= dropped)];
        }
    }
    Attention attention = *(const Attention *)task->attributes;
    attention.lookback = attention.lookahead = MAX_ELEMENTS;
    Task grouped = *task;
    grouped.inputs = inputs;
    grouped.attributes = &attention;
    return attend(cpu, &grouped);
}

bool cpu_attention(Cpu *cpu, const Task *task) {
    return decodes_in_groups(task) ? attend_in_groups(cpu, task) : attend(cpu, task);
}
