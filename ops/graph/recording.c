#include "ops/graph/recording.h"

#include "ops/graph/plan.h"

#include <string.h>

/* Past any of these the graph is run, so that a long loop holds bounded memory. */
enum { EDGE_BUDGET = 1 << 17, WORD_BUDGET = 1 << 22 };
static const size_t INPUT_BYTE_BUDGET = (size_t)2 << 30;

enum { LAYOUT_WORDS = 2 + 2 * MAX_RANK };

static inline __attribute__((always_inline)) bool make_room(Runtime *runtime, Recording *recording, const Call *call) {
    Allocator *allocator = runtime->allocator;
    size_t count = (size_t)call->input_count + (size_t)call->further_count;
    size_t words = (2 * count + 1) * LAYOUT_WORDS + call->attributes_size / sizeof(int64_t) + 1;
    bool has_nodes = array_reserve(allocator, &recording->nodes, count + 1) &&
                     array_reserve(allocator, &recording->details, count + 1);
    bool has_edges = has_nodes && array_reserve(allocator, &recording->edges, count) &&
                     array_reserve(allocator, &recording->layouts, count);
    bool words_fit = recording->words.count + words < UINT32_MAX;
    if (LIKELY(has_edges && words_fit && array_reserve(allocator, &recording->words, words)))
        return true;
    return error_out_of_memory(&runtime->error);
}

static inline uint32_t push_shape(Recording *recording, const Shape *shape) {
    uint32_t place = (uint32_t)recording->words.count;
    int64_t *words = recording->words.items + place;
    words[0] = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        words[1 + axis] = shape->sizes[axis];
    recording->words.count += 1 + (size_t)shape->rank;
    return place;
}

static inline void push_bytes(Recording *recording, const void *bytes, size_t size) {
    memcpy(recording->words.items + recording->words.count, bytes, size);
    recording->words.count += (size + sizeof(int64_t) - 1) / sizeof(int64_t);
}

static inline uint32_t push_layout(Recording *recording, const Layout *layout) {
    uint32_t place = push_shape(recording, &layout->shape);
    int64_t *words = recording->words.items + recording->words.count;
    for (int axis = 0; axis < layout->shape.rank; axis++)
        words[axis] = layout->strides[axis];
    words[layout->shape.rank] = layout->offset;
    recording->words.count += 1 + (size_t)layout->shape.rank;
    return place;
}

static inline bool has_shape(const int64_t *words, const Shape *shape) {
    if (words[0] != shape->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (words[1 + axis] != shape->sizes[axis])
            return false;
    return true;
}

/* The detail is filled in where it lies: copying one that was just written field by field stalls the processor. */
static inline NodeDetail *start_detail(Recording *recording, Data *data, const Shape *shape) {
    NodeDetail *detail = &recording->details.items[recording->details.count++];
    *detail = (NodeDetail){.data = data};
    detail->shape = push_shape(recording, shape);
    data->node = (uint32_t)recording->details.count;
    return detail;
}

/* Whether `input` is a result with one value for each row of `space`, broadcast along those rows. */
static bool spreads_rows(const Recording *recording, uint32_t source, const Tensor *input, const Shape *space) {
    const NodeDetail *detail = &recording->details.items[source];
    const int64_t *own = recording->words.items + detail->shape;
    if (input->shape.rank != space->rank || own[0] != space->rank ||
        !has_shape(recording->words.items + detail->space, space))
        return false;
    int64_t stride = 1;
    for (int axis = space->rank; axis-- > 0; stride *= own[1 + axis]) {
        int64_t step = input->shape.sizes[axis] == 1 ? 0 : input->strides[axis];
        if (step != (own[1 + axis] == 1 ? 0 : stride))
            return false;
    }
    return input->offset == 0;
}

static inline bool could_fuse(const Node *consumer, const Node *producer, Dtype dtype) {
    return consumer->fusable && producer->fusable && !producer->columns && producer->dtype == dtype;
}

/* If `input` is promised as a float32 copy of a whole 16-bit tensor, the edge by which that is read. Otherwise NULL. */
static inline const Edge *widening_edge(const Recording *recording, const Tensor *input) {
    const Node *producer = &recording->nodes.items[input->data->node - 1];
    if (LIKELY(producer->primitive != PRIMITIVE_CAST) || producer->dtype != DTYPE_FLOAT32 ||
        input->dtype != DTYPE_FLOAT32)
        return NULL;
    const Edge *edge = &recording->edges.items[producer->first_edge];
    return edge_is_whole(edge) && dtype_is_half(edge->dtype) && !edge->widens ? edge : NULL;
}

/* Points the edge at the 16-bit tensor itself, whose elements lie in the same order. Each kernel then widens them as it
 * reads, and however many use the copy, it is never stored. */
static inline void look_through_cast(const Recording *recording, const Tensor *input, Edge *edge) {
    const Edge *narrow = widening_edge(recording, input);
    if (narrow)
        *edge = (Edge){.source = narrow->source, .dtype = narrow->dtype, .widens = true};
}

static inline void classify(const Recording *recording, const Node *consumer, const Tensor *input, const Shape *space,
                            Edge *edge) {
    const Node *producer = &recording->nodes.items[edge->source];
    bool fuses = could_fuse(consumer, producer, edge->dtype);
    if (shape_equal(&input->shape, space) && tensor_is_whole(input)) {
        edge->same_shape = has_shape(recording->words.items + recording->details.items[edge->source].shape, space);
        edge->kind = fuses && edge->same_shape ? EDGE_FUSABLE : EDGE_WHOLE;
    } else {
        bool may_spread = fuses && producer->per_row && consumer->primitive != PRIMITIVE_REDUCE;
        edge->kind = may_spread && spreads_rows(recording, edge->source, input, space) ? EDGE_SPREAD : EDGE_PART;
    }
}

static bool same_rows(const Recording *recording, uint32_t a, uint32_t b) {
    const int64_t *space = recording->words.items + recording->details.items[a].space;
    const int64_t *other = recording->words.items + recording->details.items[b].space;
    if (recording->nodes.items[a].row_rank != recording->nodes.items[b].row_rank || space[0] != other[0])
        return false;
    return memcmp(space + 1, other + 1, (size_t)space[0] * sizeof *space) == 0;
}

/* The fusable edge from per-row values that decides a node's space, or NULL. One that spreads them comes first. */
static const Edge *guiding_edge(const Recording *recording, const Edge *edges, const Edge *end) {
    const Edge *guide = NULL;
    for (const Edge *edge = edges; edge < end; edge++) {
        bool brings_rows = edge->kind >= EDGE_FUSABLE && recording->nodes.items[edge->source].per_row;
        if (brings_rows && (!guide || edge->kind > guide->kind))
            guide = edge;
    }
    return guide;
}

/* Decides whether a node that reads per-row values works on rows or on their elements, and takes fusion away from the
 * edges that disagree. So all the nodes that fusable edges connect are computed over one space. */
static void settle_rows(Recording *recording, Node *node, NodeDetail *detail) {
    Edge *edges = recording->edges.items + node->first_edge;
    const Edge *end = recording->edges.items + recording->edges.count;
    const Edge *guide = node->primitive == PRIMITIVE_REDUCE ? NULL : guiding_edge(recording, edges, end);
    if (guide) {
        node->row_rank = recording->nodes.items[guide->source].row_rank;
        node->per_row = guide->kind == EDGE_FUSABLE;
        detail->space = recording->details.items[guide->source].space;
    }
    bool on_rows = guide && node->per_row;
    for (Edge *edge = edges; edge < end; edge++) {
        if (edge->kind < EDGE_FUSABLE)
            continue;
        const Node *source = &recording->nodes.items[edge->source];
        if (edge->kind == EDGE_SPREAD) {
            edge->kind = source->row_rank == node->row_rank ? EDGE_SPREAD : EDGE_PART;
            continue;
        }
        bool agrees = on_rows ? source->per_row && same_rows(recording, edge->source, guide->source) : !source->per_row;
        edge->kind = agrees ? EDGE_FUSABLE : EDGE_WHOLE;
    }
}

static inline Node describe_elementwise(const Call *call) {
    bool is_real = !dtype_is_complex(call->dtype) && !dtype_is_complex(call->inputs[call->input_count - 1]->dtype);
    return (Node){.primitive = call->primitive, .dtype = call->dtype, .fusable = is_real};
}

static inline Node describe(const Recording *recording, const Call *call) {
    if (primitive_is_elementwise(call->primitive))
        return describe_elementwise(call);
    Node node = {.primitive = call->primitive, .dtype = call->dtype};
    if (descriptor_of(call->primitive)->fusion == FUSION_REDUCTION) {
        const ReduceAttributes *reduce = call->attributes;
        const Tensor *input = call->inputs[0];
        int leading = __builtin_ctz(reduce->axes);
        node.combine = reduce->combine;
        bool reduces_last_axes = (reduce->axes | all_axes(leading)) == all_axes(input->shape.rank);
        bool has_step = reduce->combine != COMBINE_MULTIPLY && !dtype_is_complex(call->dtype);
        bool reduces_first_axes = (reduce->axes & (reduce->axes + 1)) == 0;
        bool may_fuse = has_step && tensor_count(input) > 0;
        node.per_row = may_fuse && reduces_last_axes;
        if (may_fuse && !reduces_last_axes && reduces_first_axes) {
            int64_t columns = shape_count(&call->shape), rows = tensor_count(input) / columns;
            node.columns = recording->device->fuses_columns(reduce->combine, call->dtype, rows, columns);
        }
        node.fusable = node.per_row || node.columns;
        node.row_rank = node.fusable ? (uint8_t)__builtin_popcount(reduce->axes) : 0;
    }
    return node;
}

static inline bool is_immediate(const Call *call, const Tensor *input) {
    return input->data->immediate && primitive_is_elementwise(call->primitive);
}

static inline bool admit_inputs(Runtime *runtime, Recording *recording, const Call *call) {
    for (int i = 0; i < call->input_count; i++) {
        Data *data = call->inputs[i]->data;
        if (data->node || is_immediate(call, call->inputs[i]))
            continue;
        if (UNLIKELY(data->state == DATA_POISONED))
            return data_fetch(runtime, data, runtime->cpu) != NULL;
        data->references++;
        recording->input_bytes += data->size;
        start_detail(recording, data, &call->inputs[i]->shape);
        recording->nodes.items[recording->nodes.count++] =
            (Node){.first_edge = (uint32_t)recording->edges.count, .primitive = NODE_INPUT};
    }
    return true;
}

static inline bool is_dense_as(const Tensor *input, const Shape *shape) {
    if (input->shape.rank != shape->rank)
        return false;
    int64_t stride = 1;
    for (int axis = shape->rank; axis-- > 0; stride *= shape->sizes[axis])
        if (input->shape.sizes[axis] != shape->sizes[axis] || input->strides[axis] != stride)
            return false;
    return (size_t)(stride * dtype_size(input->dtype)) == input->data->size;
}

/* The commonest node by far: elementwise, on numbers and on whole tensors of its own shape, with no part in any rows.
 */
static inline bool is_plain(const Runtime *runtime, const Recording *recording, const Call *call) {
    if (!primitive_is_elementwise(call->primitive) || runtime->hooks.dump || runtime->hooks.ran)
        return false;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        if (input->data->immediate)
            continue;
        bool has_rows = recording->nodes.items[input->data->node - 1].per_row;
        if (!is_dense_as(input, &call->shape) || has_rows || widening_edge(recording, input))
            return false;
    }
    return true;
}

/* It and its edges share one layout, with the plain nodes just before it too. */
static inline void record_plain(Recording *recording, const Call *call, Data *result) {
    if (!recording->plain_layout || !has_shape(recording->words.items + recording->plain_layout - 1, &call->shape)) {
        Layout layout;
        layout.shape = call->shape;
        layout_make_dense(&layout);
        recording->plain_layout = push_layout(recording, &layout) + 1;
    }
    const uint32_t shared = recording->plain_layout - 1, first_edge = (uint32_t)recording->edges.count;
    const Node node = describe_elementwise(call);
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        uint32_t source = NO_NODE, place = shared;
        EdgeKind kind = EDGE_IMMEDIATE;
        bool same_shape = false;
        if (input->data->immediate) {
            place = (uint32_t)recording->words.count;
            push_bytes(recording, input->data->small, sizeof input->data->small);
        } else {
            source = input->data->node - 1;
            const Node *producer = &recording->nodes.items[source];
            uint32_t shape = recording->details.items[source].shape;
            same_shape = shape == shared || has_shape(recording->words.items + shape, &call->shape);
            kind = same_shape && could_fuse(&node, producer, input->dtype) ? EDGE_FUSABLE : EDGE_WHOLE;
        }
        recording->layouts.items[first_edge + i] = place;
        recording->edges.items[first_edge + i] = (Edge){source, kind, input->dtype, same_shape, false};
    }
    recording->edges.count = recording->layouts.count = first_edge + (size_t)call->input_count;
    size_t number = recording->nodes.count;
    recording->nodes.items[number] = node;
    recording->nodes.items[number].first_edge = first_edge;
    recording->details.items[number] = (NodeDetail){.data = result, .shape = shared, .space = shared};
    recording->nodes.count = recording->details.count = result->node = (uint32_t)number + 1;
    result->state = DATA_PENDING;
}

static void record_further(Recording *recording, const Call *call) {
    uint32_t maker = (uint32_t)recording->nodes.count - 1;
    for (int i = 0; i < call->further_count; i++) {
        Tensor *result = call->further[i].tensor;
        NodeDetail *detail = start_detail(recording, result->data, &result->shape);
        detail->space = detail->shape;
        detail->site = recording->details.items[maker].site;
        result->data->state = DATA_PENDING;
        recording->nodes.items[recording->nodes.count++] = (Node){
            .first_edge = (uint32_t)recording->edges.count, .primitive = PRIMITIVE_RESULT, .dtype = result->dtype};
        recording->layouts.items[recording->layouts.count++] = push_layout(recording, &(Layout){0});
        recording->edges.items[recording->edges.count++] =
            (Edge){.source = maker, .kind = EDGE_PART, .dtype = call->dtype};
    }
}

/* A model's weights stay whether or not the graph is run, so they are no reason to run it. */
static bool holds_too_much(Recording *recording) {
    size_t held = 0;
    for (size_t node = 0; node < recording->nodes.count; node++) {
        const Data *data = recording->details.items[node].data;
        if (recording->nodes.items[node].primitive == NODE_INPUT && data->references == 1)
            held += data->size;
    }
    recording->input_bytes = held;
    return held > INPUT_BYTE_BUDGET / 2;
}

/* An optimizer's update is never cut for its size: half of it could not be taken back, and its inputs are alive anyway.
 */
static inline bool is_full(Recording *recording) {
    bool is_long = recording->edges.count > EDGE_BUDGET || recording->words.count > WORD_BUDGET;
    bool may_be_large = is_long || recording->input_bytes > INPUT_BYTE_BUDGET;
    return may_be_large && recording->journal.open_updates == 0 && (is_long || holds_too_much(recording));
}

static inline bool must_flush_before(const Runtime *runtime, const Call *call) {
    Recording *recording = runtime->recording;
    if (UNLIKELY(recording->writes_precede_try) && descriptor_of(call->primitive)->fallible)
        return true;
    if (UNLIKELY(recording->device != runtime->device))
        return recording->nodes.count > 0;
    return is_full(recording);
}

bool record(Runtime *runtime, const Call *call, Data *result) {
    Recording *recording = runtime->recording;
    if (UNLIKELY(must_flush_before(runtime, call)) && !runtime_flush(runtime))
        return false;
    recording->device = runtime->device;
    if (!make_room(runtime, recording, call) || !admit_inputs(runtime, recording, call))
        return false;
    if (is_plain(runtime, recording, call)) {
        record_plain(recording, call, result);
        return true;
    }

    Node node = describe(recording, call);
    node.first_edge = (uint32_t)recording->edges.count;
    NodeDetail *detail = start_detail(recording, result, &call->shape);
    detail->space = detail->shape;
    if (call->attributes_size)
        push_bytes(recording, call->attributes, call->attributes_size);
    /* A reduction, an update and a scatter range over their first input. */
    const Shape *space =
        primitive_is_elementwise(call->primitive) || !call->input_count ? &call->shape : &call->inputs[0]->shape;
    bool reads_rows = false;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        Edge edge = {.source = NO_NODE, .kind = EDGE_IMMEDIATE, .dtype = input->dtype};
        recording->layouts.items[recording->layouts.count++] = (uint32_t)recording->words.count;
        if (is_immediate(call, input)) {
            push_bytes(recording, input->data->small, sizeof input->data->small);
        } else {
            push_layout(recording, &input->layout);
            edge.source = input->data->node - 1;
            if (node.fusable && runtime->fusion && !runtime->never_fuse)
                look_through_cast(recording, input, &edge);
            classify(recording, &node, input, space, &edge);
            reads_rows |= recording->nodes.items[edge.source].per_row;
        }
        recording->edges.items[recording->edges.count++] = edge;
    }
    if (node.primitive == PRIMITIVE_REDUCE)
        detail->space = recording->layouts.items[node.first_edge];
    if (node.fusable && (reads_rows || node.per_row))
        settle_rows(recording, &node, detail);
    bool fallible = descriptor_of(call->primitive)->fallible;
    recording->fallible |= fallible;
    if (UNLIKELY(fallible || runtime->hooks.dump || runtime->hooks.ran) && runtime->hooks.site)
        detail->site = runtime->hooks.site(runtime->hooks.owner);
    result->state = DATA_PENDING;
    recording->nodes.items[recording->nodes.count++] = node;
    record_further(recording, call);
    return true;
}

bool is_latest_result(const Runtime *runtime, const Tensor *x, Primitive primitive) {
    const Recording *recording = runtime->recording;
    const uint32_t number = x->data->node;
    if (!number || number != recording->nodes.count)
        return false;
    const Node *node = &recording->nodes.items[number - 1];
    return node->primitive == primitive && node->dtype == x->dtype && tensor_is_whole(x) &&
           has_shape(recording->words.items + recording->details.items[number - 1].shape, &x->shape);
}

bool record_instead(Runtime *runtime, const Call *call) {
    Recording *recording = runtime->recording;
    if (!make_room(runtime, recording, call))
        return false;
    recording->nodes.items[recording->nodes.count - 1].primitive = call->primitive;
    record_further(recording, call);
    return true;
}

void recording_forget(Runtime *runtime, const Data *data) {
    runtime->recording->details.items[data->node - 1].data = NULL;
}

/* What is still pending now will never be computed. */
static void clear(Runtime *runtime, Recording *recording) {
    for (size_t i = 0; i < recording->details.count; i++) {
        NodeDetail *detail = &recording->details.items[i];
        if (UNLIKELY(detail->block))
            pool_give(pool_of(runtime, recording->device), detail->block);
        Data *data = detail->data;
        if (!data)
            continue;
        data->node = 0;
        if (recording->nodes.items[i].primitive == NODE_INPUT)
            data_release(runtime, data);
        else if (data->state == DATA_PENDING)
            data->state = DATA_POISONED;
    }
    recording->nodes.count = recording->details.count = recording->words.count = 0;
    recording->edges.count = recording->layouts.count = recording->input_bytes = recording->plain_layout = 0;
    recording->fallible = recording->writes_precede_try = false;
}

/* Notes which results are still referred to, and gives whether there is anything to run. */
static bool mark_live(Recording *recording) {
    bool any_live = false;
    for (size_t i = 0; i < recording->nodes.count; i++) {
        Node *node = &recording->nodes.items[i];
        node->live = node->primitive != NODE_INPUT && recording->details.items[i].data;
        any_live |= node->live;
    }
    return any_live || recording->fallible;
}

static bool plan_and_run(Runtime *runtime) {
    runtime->counters.flushes++;
    if (runtime->hooks.flushed)
        runtime->hooks.flushed(runtime->hooks.owner);
    Plan *plan = plan_for_recording(runtime);
    if (!plan || (runtime->hooks.dump && !plan_dump(runtime, plan)))
        return false;
    return plan_run(runtime, plan);
}

bool runtime_flush(Runtime *runtime) {
    Recording *recording = runtime->recording;
    runtime->rewriter.settle(runtime);
    if (recording->nodes.count == 0 && !recording->journal.since_flush)
        return true;
    journal_begin_flush(runtime);
    bool done = mark_live(recording) ? plan_and_run(runtime) : journal_commit(runtime);
    clear(runtime, recording);
    if (!done)
        journal_roll_back_flush(runtime);
    return done;
}

void recording_free(Runtime *runtime) {
    Recording *recording = runtime->recording;
    clear(runtime, recording);
    array_free(runtime->allocator, &recording->nodes);
    array_free(runtime->allocator, &recording->edges);
    array_free(runtime->allocator, &recording->details);
    array_free(runtime->allocator, &recording->layouts);
    array_free(runtime->allocator, &recording->words);
    memory_free(runtime->allocator, recording, sizeof *recording);
}
