/* Describes a recording to the dump hook, node by node, with the kernel that each is to run in. */
#include "ops/graph/partition.h"

/* An input is shown as it was first used. Those edges come right after it. */
static Dtype dtype_of(const Recording *recording, uint32_t node) {
    const Node *own = &recording->nodes.items[node];
    if (own->primitive != NODE_INPUT)
        return own->dtype;
    const Edge *edge = recording->edges.items + own->first_edge;
    while (edge->source != node)
        edge++;
    return edge->dtype;
}

static void describe_result(Buffer *type, const Recording *recording, uint32_t node) {
    const int64_t *words = recording->words.items + recording->details.items[node].shape;
    Shape shape = {.rank = (int)words[0]};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = words[1 + axis];
    buffer_printf(type, "%s %s", dtype_name(dtype_of(recording, node)), shape_text(&shape).text);
}

static void describe_operands(Buffer *operands, Buffer *numbers, const Recording *recording, const Plan *plan,
                              uint32_t node) {
    for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(recording, node); edge++) {
        if (plan->sources[edge] != NO_NODE) {
            buffer_printf(operands, "%u ", plan->sources[edge]);
            continue;
        }
        Scalar number = scalar_load(plan->edges[edge].dtype, recording->words.items + recording->layouts.items[edge]);
        buffer_append_text(operands, "# ");
        buffer_printf(numbers, "%g ", scalar_to_double(number));
    }
}

static bool dump_node(Runtime *runtime, const Plan *plan, uint32_t node, uint32_t cluster) {
    const Recording *recording = runtime->recording;
    const Node *own = &recording->nodes.items[node];
    Buffer type = {.allocator = runtime->allocator}, operands = type, numbers = type;
    DumpedNode dumped = {.number = node, .kernel = -1, .name = "input"};
    describe_result(&type, recording, node);
    if (own->primitive != NODE_INPUT) {
        dumped.name = own->primitive == PRIMITIVE_REDUCE ? combine_name(own->combine) : primitive_name(own->primitive);
        dumped.kernel = cluster;
        dumped.is_kept = own->live;
        dumped.rewritten_from = recording->details.items[node].rewritten_from;
        dumped.site = recording->details.items[node].site;
        describe_operands(&operands, &numbers, recording, plan, node);
    }
    dumped.type = type.bytes;
    dumped.operands = operands.bytes ?: "";
    dumped.numbers = numbers.bytes ?: "";
    bool done = !type.failed && !operands.failed && !numbers.failed;
    if (done)
        runtime->hooks.dump(runtime->hooks.owner, &dumped);
    buffer_free(&type);
    buffer_free(&operands);
    buffer_free(&numbers);
    return done;
}

bool plan_dump(Runtime *runtime, Plan *plan) {
    /* A plan does not keep its clusters, but they come out the same every time. */
    Arena arena = {.allocator = runtime->allocator};
    Partition partition;
    bool done = partition_recording(runtime->recording, plan, &arena, &partition);
    for (uint32_t node = 0; done && node < plan->node_count; node++) {
        const Vertex *vertex = &partition.vertices[node];
        const Node *own = &plan->nodes[node];
        uint32_t maker = own->primitive == PRIMITIVE_RESULT ? plan->sources[own->first_edge] : node;
        if (vertex->cluster != NO_NODE || (vertex->uses && own->primitive == NODE_INPUT))
            done = dump_node(runtime, plan, node, partition.vertices[maker].cluster);
    }
    runtime->hooks.dump(runtime->hooks.owner, NULL);
    arena_free(&arena);
    return done || error_out_of_memory(&runtime->error);
}
