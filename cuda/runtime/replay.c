#include "cuda/runtime/replay.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"

#include <string.h>

enum {
    SHORTEST_GRAPH = 3,
    MOST_VARIANTS = 4,
    PATIENCE = 8, /* After this many runs in a row that are like none before, the nearest variant is made to fit. */
};

/* What is known of one command. */
typedef struct Node {
    CUgraphNode handle; /* Of a kernel in a graph. */
    bool unsteady;      /* A cuBLASLt call that has changed. */
} Node;

/* The commands from `first` up to `end`, as a graph. Its nodes' handles last only as long as `graph`. */
typedef struct Segment {
    size_t first, end;
    CUgraph graph;
    CUgraphExec executable;
} Segment;

/* One way in which the plan has run. Results that outlive a run make its addresses alternate among a few. */
typedef struct Variant {
    CommandList last;
    Array(Node) nodes;
    Array(Segment) segments;
    bool captured; /* Whether `segments` stands for `last`. There are none if the driver refused. */
} Variant;

struct Replay {
    Variant variants[MOST_VARIANTS]; /* The one that ran last is first. */
    int misses;
};

static void drop_graphs(Gpu *gpu, Variant *variant) {
    for (size_t i = 0; i < variant->segments.count; i++) {
        const Segment *segment = &variant->segments.items[i];
        if (segment->executable)
            gpu->driver.cuGraphExecDestroy(segment->executable);
        if (segment->graph)
            gpu->driver.cuGraphDestroy(segment->graph);
    }
    variant->segments.count = 0;
    variant->captured = false;
}

void replay_free(Gpu *gpu, Replay *replay) {
    if (!replay)
        return;
    for (Variant *variant = replay->variants; variant < replay->variants + MOST_VARIANTS; variant++) {
        drop_graphs(gpu, variant);
        command_list_free(gpu, &variant->last);
        array_free(gpu->host->allocator, &variant->nodes);
        array_free(gpu->host->allocator, &variant->segments);
    }
    memory_free(gpu->host->allocator, replay, sizeof *replay);
}

static bool same_kernels(const CommandList *a, const CommandList *b) {
    if (a->commands.count != b->commands.count || a->fallible_end != b->fallible_end)
        return false;
    for (size_t i = 0; i < a->commands.count; i++)
        if (a->commands.items[i].kernel != b->commands.items[i].kernel ||
            a->commands.items[i].issue != b->commands.items[i].issue)
            return false;
    return true;
}

static bool has_changed(const CommandList *now, const CommandList *last, size_t index) {
    const Command *command = &now->commands.items[index];
    return command->blocks != last->commands.items[index].blocks ||
           memcmp(command_arguments(now, index), command_arguments(last, index), command->size) != 0;
}

static bool start_over(Gpu *gpu, Variant *variant, size_t count) {
    drop_graphs(gpu, variant);
    variant->nodes.count = variant->last.commands.count = 0;
    if (!array_reserve(gpu->host->allocator, &variant->nodes, count))
        return false;
    memset(variant->nodes.items, 0, count * sizeof(Node));
    variant->nodes.count = count;
    return true;
}

/* After a launch, the capture's one open end is the node that the launch made. */
static bool find_newest_node(Gpu *gpu, CUgraphNode *node) {
    CUstreamCaptureStatus status;
    const CUgraphNode *ends = NULL;
    const CUgraphEdgeData *edges = NULL;
    size_t count = 0;
    if (!DRIVER(gpu, cuStreamGetCaptureInfo_v3, gpu->stream, &status, NULL, NULL, &ends, &edges, &count) ||
        status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1)
        return false;
    *node = ends[0];
    return true;
}

static bool capture_segment(Gpu *gpu, Variant *variant, const CommandList *list, Segment *segment) {
    if (!DRIVER(gpu, cuStreamBeginCapture, gpu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    bool issued = true;
    for (size_t i = segment->first; issued && i < segment->end; i++)
        issued = command_issue(gpu, &list->commands.items[i], command_arguments(list, i)) &&
                 (!list->commands.items[i].kernel || find_newest_node(gpu, &variant->nodes.items[i].handle));
    return DRIVER(gpu, cuStreamEndCapture, gpu->stream, &segment->graph) && issued &&
           DRIVER(gpu, cuGraphInstantiate, &segment->executable, segment->graph, 0);
}

static bool capture(Gpu *gpu, Variant *variant, const CommandList *list) {
    size_t first = 0;
    for (size_t end = 0; end <= list->commands.count; end++) {
        bool is_left_out = end == list->commands.count || variant->nodes.items[end].unsteady;
        if (!is_left_out && end != list->fallible_end)
            continue;
        if (end - first >= SHORTEST_GRAPH &&
            (!array_push(gpu->host->allocator, &variant->segments, (Segment){.first = first, .end = end}) ||
             !capture_segment(gpu, variant, list, &variant->segments.items[variant->segments.count - 1])))
            return false;
        first = end + is_left_out;
    }
    return true;
}

static bool update_graphs(Gpu *gpu, const Variant *variant, const CommandList *list) {
    for (size_t s = 0; s < variant->segments.count; s++) {
        const Segment *segment = &variant->segments.items[s];
        for (size_t i = segment->first; i < segment->end; i++) {
            if (!has_changed(list, &variant->last, i))
                continue;
            const Command *command = &list->commands.items[i];
            void *parameters[] = {command_arguments(list, i)};
            CUDA_KERNEL_NODE_PARAMS node = {.func = command->kernel->function, .kernelParams = parameters};
            node.gridDimX = command->blocks;
            node.blockDimX = BLOCK_THREADS;
            node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
            if (!DRIVER(gpu, cuGraphExecKernelNodeSetParams, segment->executable, variant->nodes.items[i].handle,
                        &node))
                return false;
            gpu_count(gpu, "cuda_graph_updates");
        }
    }
    return true;
}

/* Makes the graphs stand for `list`. Graphs only save time, so if the driver refuses, the plan goes on without. */
static void prepare_graphs(Gpu *gpu, Variant *variant, const CommandList *list) {
    for (size_t i = 0; i < list->commands.count; i++) {
        Node *node = &variant->nodes.items[i];
        if (!list->commands.items[i].kernel && !node->unsteady && has_changed(list, &variant->last, i)) {
            node->unsteady = true;
            drop_graphs(gpu, variant);
        }
    }
    Error *error = gpu->host->error, ignored;
    gpu->host->error = &ignored;
    if (!(variant->captured ? update_graphs(gpu, variant, list) : capture(gpu, variant, list))) {
        drop_graphs(gpu, variant);
        gpu_count(gpu, "cuda_graph_refusals");
    }
    gpu->host->error = error;
    variant->captured = true;
}

static bool run(Gpu *gpu, const Variant *variant, const CommandList *list) {
    size_t next = 0;
    for (size_t s = 0; s < variant->segments.count; s++) {
        const Segment *segment = &variant->segments.items[s];
        if (!commands_issue(gpu, list, next, segment->first) ||
            !DRIVER(gpu, cuGraphLaunch, segment->executable, gpu->stream) ||
            !commands_copy_fault_at(gpu, list, segment->end))
            return false;
        gpu_count(gpu, "cuda_graph_launches");
        next = segment->end;
    }
    return commands_issue(gpu, list, next, list->commands.count);
}

/* Roughly what it costs to make a variant of the same kernels stand for `list`, counted no further than `limit`. */
static size_t distance(const Variant *variant, const CommandList *list, size_t limit) {
    size_t cost = 0, count = list->commands.count;
    for (size_t i = 0; i < count && cost < limit; i++)
        if (!variant->nodes.items[i].unsteady && has_changed(list, &variant->last, i))
            cost += list->commands.items[i].kernel ? 1 : count;
    return cost;
}

/* The index of the variant to replay, or -1. */
static int choose_variant(Replay *replay, const CommandList *list) {
    size_t near = list->commands.count / 2 + 1, best = replay->misses < PATIENCE ? near : SIZE_MAX;
    int chosen = -1;
    for (int i = 0; i < MOST_VARIANTS && best > 0; i++) {
        const Variant *variant = &replay->variants[i];
        size_t cost = same_kernels(list, &variant->last) ? distance(variant, list, best) : best;
        if (cost < best) {
            best = cost;
            chosen = i;
        }
    }
    replay->misses = best < near ? 0 : (int)smaller(replay->misses + 1, PATIENCE);
    return chosen;
}

static Variant *bring_to_front(Replay *replay, int index) {
    Variant variant = replay->variants[index];
    memmove(replay->variants + 1, replay->variants, index * sizeof variant);
    replay->variants[0] = variant;
    return replay->variants;
}

bool replay_begin(Gpu *gpu) {
    if (!commands_release(gpu))
        return false;
    gpu->holding = gpu->plan_depth++ == 0 && gpu->features.replay && gpu_is_async(gpu);
    gpu->held.commands.count = gpu->held.words.count = gpu->held.fallible_end = 0;
    return true;
}

static bool run_held(Gpu *gpu, Replay **memo) {
    CommandList now = gpu->held;
    if (!gpu->holding || now.commands.count < SHORTEST_GRAPH)
        return commands_release(gpu);
    if (!*memo)
        *memo = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof **memo);
    if (!*memo)
        return commands_release(gpu);

    int chosen = choose_variant(*memo, &now);
    Variant *variant = bring_to_front(*memo, chosen < 0 ? MOST_VARIANTS - 1 : chosen);
    if (chosen >= 0)
        prepare_graphs(gpu, variant, &now);
    else if (!start_over(gpu, variant, now.commands.count))
        return commands_release(gpu);
    gpu->holding = false;
    gpu->held = variant->last;
    variant->last = now;
    gpu_count_many(gpu, "cuda_launches", now.commands.count);
    return run(gpu, variant, &now);
}

bool replay_end(Gpu *gpu, Replay **memo) {
    gpu->plan_depth--;
    bool ran = commands_prepare(gpu) && run_held(gpu, memo);
    gpu->has_lost_commands = false;
    return ran;
}
