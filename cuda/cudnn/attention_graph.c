/* cuDNN matches these patterns loosely: it accepts some that differ, and runs them as if they did not, and crashes on
 * others. So keep to these operations and this order of operands. */
#include "cuda/cudnn/attention_graph.h"

#include <math.h>

enum { SLOT_SCALE = ATTENTION_PORTS, SLOT_ONE, SLOT_MINUS_INFINITY, SLOT_QUERIES, SLOT_KEYS, SLOT_COUNT };
_Static_assert((int)SLOT_COUNT <= (int)DNN_MOST_SLOTS, "a call has room for every slot");

enum { RANK = 4, ROW_AXIS = 2, COLUMN_AXIS = 3 };

typedef struct Builder {
    DnnGraph *graph;
    const Port *ports;
    Causality causality;
    DnnId query, transposed_key, scale, query_lengths, key_lengths;
} Builder;

void attention_graph_bind(DnnSlot *slots, double scale, int64_t queries, int64_t keys) {
    slots[SLOT_SCALE].real = (float)scale;
    slots[SLOT_ONE].real = 1;
    slots[SLOT_MINUS_INFINITY].real = -INFINITY;
    slots[SLOT_QUERIES].integer = (int32_t)queries;
    slots[SLOT_KEYS].integer = (int32_t)keys;
}

static bool has(const Builder *builder, int port) {
    return builder->ports[port].seen.rank > 0;
}

static DnnTensor tensor_of(const Builder *builder, int port) {
    const Strided *x = &builder->ports[port].seen;
    int64_t head_stride = x->strides[x->sizes[GROUP] > 1 ? GROUP : KEY_HEADS];
    return (DnnTensor){{x->sizes[BATCH], x->sizes[KEY_HEADS] * x->sizes[GROUP], x->sizes[ROWS], x->sizes[COLUMNS]},
                       {x->strides[BATCH], head_stride, x->strides[ROWS], x->strides[COLUMNS]},
                       RANK,
                       dnn_type(x->dtype),
                       DNN_IN_MEMORY,
                       port};
}

static DnnTensor transposed(DnnTensor x) {
    DnnTensor result = x;
    for (int axis = ROW_AXIS; axis <= COLUMN_AXIS; axis++) {
        result.sizes[axis] = x.sizes[ROW_AXIS + COLUMN_AXIS - axis];
        result.strides[axis] = x.strides[ROW_AXIS + COLUMN_AXIS - axis];
    }
    return result;
}

static DnnId port_tensor(Builder *builder, int port) {
    return has(builder, port) ? dnn_add_tensor(builder->graph, tensor_of(builder, port)) : DNN_NONE;
}

static DnnId number(Builder *builder, int type, int slot) {
    return dnn_add_tensor(builder->graph, (DnnTensor){{1, 1, 1, 1}, {1, 1, 1, 1}, RANK, type, DNN_BY_VALUE, slot});
}

/* A virtual tensor with the rows of `like`. */
static DnnId with_columns(Builder *builder, int type, DnnId like, int64_t columns) {
    const int64_t *sizes = dnn_tensor(builder->graph, like)->sizes, matrix = sizes[ROW_AXIS] * columns;
    return dnn_add_tensor(builder->graph, (DnnTensor){{sizes[0], sizes[1], sizes[ROW_AXIS], columns},
                                                      {sizes[1] * matrix, matrix, columns, 1},
                                                      RANK,
                                                      type,
                                                      .storage = DNN_VIRTUAL});
}

static DnnId virtual_like(Builder *builder, int type, DnnId like) {
    return with_columns(builder, type, like, dnn_tensor(builder->graph, like)->sizes[COLUMN_AXIS]);
}

static DnnId pointwise(Builder *builder, int mode, DnnId x, DnnId y, DnnId output) {
    return dnn_add_operation(builder->graph, (DnnOperation){DNN_POINTWISE, mode, {x, y}, .output = output});
}

static DnnId apply(Builder *builder, int type, int mode, DnnId x, DnnId y) {
    return pointwise(builder, mode, x, y, virtual_like(builder, type, x));
}

#define APPLY(type, mode, x, y) apply(builder, DNN_DATA_##type, DNN_POINTWISE_##mode, x, y)

static DnnId index_along(Builder *builder, DnnId scores, int axis) {
    DnnId output = virtual_like(builder, DNN_DATA_INT32, scores);
    return dnn_add_operation(builder->graph,
                             (DnnOperation){DNN_POINTWISE, DNN_POINTWISE_GEN_INDEX, {scores}, output, axis});
}

static DnnId keep_where(Builder *builder, DnnId scores, DnnId condition) {
    DnnId otherwise = number(builder, DNN_DATA_FLOAT, SLOT_MINUS_INFINITY);
    return dnn_add_operation(builder->graph, (DnnOperation){DNN_POINTWISE,
                                                            DNN_POINTWISE_BINARY_SELECT,
                                                            {scores, otherwise, condition},
                                                            .output = virtual_like(builder, DNN_DATA_FLOAT, scores)});
}

static DnnId reduce_rows(Builder *builder, int mode, DnnId x) {
    DnnId output = with_columns(builder, DNN_DATA_FLOAT, x, 1);
    return dnn_add_operation(builder->graph, (DnnOperation){DNN_REDUCE, mode, {x}, .output = output});
}

static DnnId transpose(Builder *builder, DnnId x, int type) {
    DnnTensor result = transposed(*dnn_tensor(builder->graph, x));
    result.type = type;
    result.storage = DNN_VIRTUAL;
    result.slot = 0;
    DnnId output = dnn_add_tensor(builder->graph, result);
    return dnn_add_operation(builder->graph, (DnnOperation){DNN_RESHAPE, 0, {x}, .output = output});
}

/* A virtual matrix of queries by keys. */
static DnnId multiply_into_scores(Builder *builder, DnnId left, DnnId right) {
    DnnId output = with_columns(builder, DNN_DATA_FLOAT, left, dnn_tensor(builder->graph, right)->sizes[COLUMN_AXIS]);
    DnnOperation matmul = {
        DNN_MATMUL, 0, {left, right, builder->query_lengths, builder->key_lengths}, .output = output};
    return dnn_add_operation(builder->graph, matmul);
}

/* weights @ right, into a port. The lengths are those of the weights' rows and columns. */
static DnnId multiply_into_port(Builder *builder, DnnId weights, DnnId right, int port, DnnId rows, DnnId terms) {
    DnnOperation matmul = {
        DNN_MATMUL, 0, {weights, right, rows, DNN_NONE, terms}, .output = port_tensor(builder, port)};
    return dnn_add_operation(builder->graph, matmul);
}

static DnnId sum_over_keys(Builder *builder, DnnId weights, DnnId right, int port) {
    return multiply_into_port(builder, weights, right, port, builder->query_lengths, builder->key_lengths);
}

static void sum_over_queries(Builder *builder, DnnId weights, DnnId right, int port) {
    weights = transpose(builder, weights, dnn_tensor(builder->graph, right)->type);
    multiply_into_port(builder, weights, right, port, builder->key_lengths, builder->query_lengths);
}

/* scale * query @ key.T + bias, without what lies past the lengths. */
static DnnId find_scores(Builder *builder) {
    DnnId scores = multiply_into_scores(builder, builder->query, builder->transposed_key);
    scores = APPLY(FLOAT, MUL, scores, builder->scale);
    if (has(builder, HEAD_BIAS))
        scores = APPLY(FLOAT, ADD, scores, port_tensor(builder, HEAD_BIAS));
    if (!builder->key_lengths)
        return scores;
    DnnId row = index_along(builder, scores, ROW_AXIS);
    DnnId column = index_along(builder, scores, COLUMN_AXIS);
    DnnId is_query = APPLY(BOOLEAN, CMP_LT, row, builder->query_lengths);
    DnnId is_key = APPLY(BOOLEAN, CMP_LT, column, builder->key_lengths);
    return keep_where(builder, scores, APPLY(BOOLEAN, LOGICAL_AND, is_query, is_key));
}

static DnnId hide_future(Builder *builder, DnnId scores) {
    if (builder->causality == SEES_ALL)
        return scores;
    DnnId row = index_along(builder, scores, ROW_AXIS);
    DnnId column = index_along(builder, scores, COLUMN_AXIS);
    if (builder->causality == TO_LAST_KEY) {
        row = APPLY(INT32, ADD, row, builder->key_lengths ?: number(builder, DNN_DATA_INT32, SLOT_KEYS));
        row = APPLY(INT32, SUB, row, builder->query_lengths ?: number(builder, DNN_DATA_INT32, SLOT_QUERIES));
    }
    return keep_where(builder, scores, APPLY(BOOLEAN, CMP_GE, row, column));
}

static void build_forward(Builder *builder) {
    DnnId scores = hide_future(builder, find_scores(builder));
    DnnId peaks = reduce_rows(builder, DNN_REDUCE_TENSOR_MAX, scores);
    DnnId powers = APPLY(FLOAT, EXP, APPLY(FLOAT, SUB, scores, peaks), DNN_NONE);
    DnnId totals = reduce_rows(builder, DNN_REDUCE_TENSOR_ADD, powers);
    DnnId logarithms = APPLY(FLOAT, LOG, totals, DNN_NONE);
    pointwise(builder, DNN_POINTWISE_ADD, peaks, logarithms, port_tensor(builder, PORT_LOGSUMEXPS));
    DnnId weights = apply(builder, dnn_tensor(builder->graph, builder->query)->type, DNN_POINTWISE_DIV, powers, totals);
    sum_over_keys(builder, weights, port_tensor(builder, HEAD_VALUE), HEAD_OUTPUT);
}

static void build_gradient(Builder *builder) {
    DnnId gradient = port_tensor(builder, HEAD_OUTPUT_GRADIENT);
    DnnId sums =
        reduce_rows(builder, DNN_REDUCE_TENSOR_ADD, APPLY(FLOAT, MUL, gradient, port_tensor(builder, HEAD_OUTPUT)));
    DnnId one = number(builder, DNN_DATA_FLOAT, SLOT_ONE); /* It holds dropout's place in the pattern. */
    DnnId deltas = pointwise(builder, DNN_POINTWISE_MUL, sums, one, port_tensor(builder, PORT_DELTAS));

    DnnId scores = find_scores(builder);
    scores = hide_future(builder, APPLY(FLOAT, SUB, scores, port_tensor(builder, PORT_LOGSUMEXPS)));
    DnnId weights = APPLY(FLOAT, EXP, scores, DNN_NONE);
    sum_over_queries(builder, weights, gradient, HEAD_VALUE_GRADIENT);

    DnnId transposed_value = dnn_add_tensor(builder->graph, transposed(tensor_of(builder, HEAD_VALUE)));
    DnnId slopes = APPLY(FLOAT, SUB, multiply_into_scores(builder, gradient, transposed_value), deltas);
    slopes = APPLY(FLOAT, MUL, slopes, weights);
    slopes = APPLY(FLOAT, MUL, slopes, builder->scale);
    sum_over_queries(builder, slopes, builder->query, HEAD_KEY_GRADIENT);

    DnnId key = transpose(builder, builder->transposed_key, dnn_tensor(builder->graph, builder->query)->type);
    bool uses_atomics = has(builder, PORT_QUERY_SUMS);
    DnnId total = sum_over_keys(builder, slopes, key, uses_atomics ? PORT_QUERY_SUMS : HEAD_QUERY_GRADIENT);
    if (uses_atomics)
        pointwise(builder, DNN_POINTWISE_IDENTITY, total, DNN_NONE, port_tensor(builder, HEAD_QUERY_GRADIENT));
}

void attention_graph_build(DnnGraph *graph, const Port *ports, Causality causality) {
    Builder builder = {graph, ports, .causality = causality};
    dnn_graph_init(graph);
    builder.scale = number(&builder, DNN_DATA_FLOAT, SLOT_SCALE);
    builder.query = port_tensor(&builder, HEAD_QUERY);
    builder.transposed_key = dnn_add_tensor(graph, transposed(tensor_of(&builder, HEAD_KEY)));
    builder.query_lengths = port_tensor(&builder, PORT_QUERY_LENGTHS);
    builder.key_lengths = port_tensor(&builder, PORT_KEY_LENGTHS);
    (has(&builder, HEAD_OUTPUT_GRADIENT) ? build_gradient : build_forward)(&builder);
}
