/* A recording in Graphviz's DOT, with a box round each fused kernel. Nothing in it is the user's own text. */
#include "ops/graph/partition.h"

static void write_node(Buffer *dot, const Recording *recording, uint32_t node, const char *indent) {
    const Node *own = &recording->nodes.items[node];
    const int64_t *words = recording->words.items + recording->details.items[node].shape;
    Shape shape = {.rank = (int)words[0]};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = words[1 + axis];
    const char *name = own->primitive == PRIMITIVE_REDUCE ? combine_name(own->combine) : primitive_name(own->primitive);
    buffer_printf(dot, "%sn%u [label=\"%s\\n%s %s\"%s];\n", indent, node, name, dtype_name(own->dtype),
                  shape_text(&shape).text, own->live ? ", peripheries=2" : "");
}

static void write_edges(Buffer *dot, const Recording *recording, const Plan *plan, uint32_t node) {
    for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(recording, node); edge++) {
        if (plan->sources[edge] != NO_NODE) {
            buffer_printf(dot, "  n%u -> n%u;\n", plan->sources[edge], node);
            continue;
        }
        Scalar number = scalar_load(plan->edges[edge].dtype, recording->words.items + recording->layouts.items[edge]);
        buffer_printf(dot, "  c%u [shape=plaintext, label=\"%g\"];\n  c%u -> n%u;\n", edge, scalar_to_double(number),
                      edge, node);
    }
}

static void write_graph(Buffer *dot, const Recording *recording, const Plan *plan, const Partition *partition) {
    buffer_append_text(dot, "digraph {\n  node [shape=box];\n");
    for (uint32_t index = 0; index < partition->cluster_count; index++) {
        const Cluster *cluster = &partition->clusters[index];
        bool fused = cluster->members > 1;
        if (fused)
            buffer_printf(dot, "  subgraph cluster_%u {\n    label=\"fused\";\n", index);
        for (uint32_t node = cluster->first; node != NO_NODE; node = partition->vertices[node].next)
            write_node(dot, recording, node, fused ? "    " : "  ");
        if (fused)
            buffer_append_text(dot, "  }\n");
    }
    for (uint32_t node = 0; node < plan->node_count; node++) {
        if (partition->vertices[node].cluster != NO_NODE)
            write_edges(dot, recording, plan, node);
        else if (partition->vertices[node].uses)
            buffer_printf(dot, "  n%u [shape=ellipse, label=\"input\\n%zu bytes\"];\n", node,
                          recording->details.items[node].data->size);
    }
    buffer_append_text(dot, "}\n");
}

bool plan_dump(Runtime *runtime, Plan *plan) {
    /* A plan does not keep its clusters, but they come out the same every time. */
    Arena arena = {.allocator = runtime->allocator};
    Buffer dot = {.allocator = runtime->allocator};
    Partition partition;
    bool done = partition_recording(runtime->recording, plan, &arena, &partition);
    if (done)
        write_graph(&dot, runtime->recording, plan, &partition);
    done = done && !dot.failed;
    if (done)
        runtime->hooks.dump(runtime->hooks.owner, dot.bytes);
    buffer_free(&dot);
    arena_free(&arena);
    return done || error_out_of_memory(&runtime->error);
}
