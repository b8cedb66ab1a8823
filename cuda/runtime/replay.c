#include "cuda/runtime/replay.h"

#include "cuda/runtime/commands.h"

#include <string.h>

enum {
    RUNS_BEFORE_CAPTURE = 3, /* Addresses have settled by then, and cuBLASLt has loaded its kernels. */
    SHORTEST_GRAPH = 3,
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

struct Replay {
    CommandList last;
    Array(Node) nodes;
    Array(Segment) segments;
    int runs;      /* Of these kernels in a row, up to RUNS_BEFORE_CAPTURE. */
    bool captured; /* Whether `segments` stands for `last`. There are none if the driver refused. */
};

static void drop_graphs(Gpu *gpu, Replay *replay) {
    for (size_t i = 0; i < replay->segments.count; i++) {
        const Segment *segment = &replay->segments.items[i];
        if (segment->executable)
            gpu->driver.cuGraphExecDestroy(segment->executable);
        if (segment->graph)
            gpu->driver.cuGraphDestroy(segment->graph);
    }
    replay->segments.count = 0;
    replay->captured = false;
}

void replay_free(Gpu *gpu, Replay *replay) {
    if (!replay)
        return;
    drop_graphs(gpu, replay);
    command_list_free(gpu, &replay->last);
    array_free(gpu->host->allocator, &replay->nodes);
    array_free(gpu->host->allocator, &replay->segments);
    memory_free(gpu->host->allocator, replay, sizeof *replay);
}

static bool same_kernels(const CommandList *a, const CommandList *b) {
    if (a->commands.count != b->commands.count)
        return false;
    for (size_t i = 0; i < a->commands.count; i++)
        if (a->commands.items[i].function != b->commands.items[i].function)
            return false;
    return true;
}

static bool has_changed(const CommandList *now, const CommandList *last, size_t index) {
    const Command *command = &now->commands.items[index];
    return command->blocks != last->commands.items[index].blocks ||
           memcmp(command_arguments(now, index), command_arguments(last, index), command->size) != 0;
}

static bool start_over(Gpu *gpu, Replay *replay, size_t count) {
    drop_graphs(gpu, replay);
    replay->runs = 0;
    replay->nodes.count = replay->last.commands.count = 0;
    if (!array_reserve(gpu->host->allocator, &replay->nodes, count))
        return false;
    memset(replay->nodes.items, 0, count * sizeof(Node));
    replay->nodes.count = count;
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

static bool capture_segment(Gpu *gpu, Replay *replay, const CommandList *list, Segment *segment) {
    if (!DRIVER(gpu, cuStreamBeginCapture, gpu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    bool issued = true;
    for (size_t i = segment->first; issued && i < segment->end; i++)
        issued = commands_issue(gpu, list, i, i + 1) &&
                 (!list->commands.items[i].function || find_newest_node(gpu, &replay->nodes.items[i].handle));
    return DRIVER(gpu, cuStreamEndCapture, gpu->stream, &segment->graph) && issued &&
           DRIVER(gpu, cuGraphInstantiate, &segment->executable, segment->graph, 0);
}

static bool capture(Gpu *gpu, Replay *replay, const CommandList *list) {
    size_t first = 0;
    for (size_t end = 0; end <= list->commands.count; end++) {
        if (end < list->commands.count && !replay->nodes.items[end].unsteady)
            continue;
        if (end - first >= SHORTEST_GRAPH &&
            (!array_push(gpu->host->allocator, &replay->segments, (Segment){.first = first, .end = end}) ||
             !capture_segment(gpu, replay, list, &replay->segments.items[replay->segments.count - 1])))
            return false;
        first = end + 1;
    }
    return true;
}

static bool update_graphs(Gpu *gpu, const Replay *replay, const CommandList *list) {
    for (size_t s = 0; s < replay->segments.count; s++) {
        const Segment *segment = &replay->segments.items[s];
        for (size_t i = segment->first; i < segment->end; i++) {
            if (!has_changed(list, &replay->last, i))
                continue;
            const Command *command = &list->commands.items[i];
            void *parameters[] = {command_arguments(list, i)};
            CUDA_KERNEL_NODE_PARAMS node = {.func = command->function, .kernelParams = parameters};
            node.gridDimX = command->blocks;
            node.blockDimX = BLOCK_THREADS;
            node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
            if (!DRIVER(gpu, cuGraphExecKernelNodeSetParams, segment->executable, replay->nodes.items[i].handle, &node))
                return false;
            gpu_count(gpu, "cuda_graph_updates");
        }
    }
    return true;
}

/* Makes the graphs stand for `list`. Graphs only save time, so if the driver refuses, the plan goes on without. */
static void prepare_graphs(Gpu *gpu, Replay *replay, const CommandList *list) {
    for (size_t i = 0; i < list->commands.count; i++) {
        Node *node = &replay->nodes.items[i];
        if (!list->commands.items[i].function && !node->unsteady && has_changed(list, &replay->last, i)) {
            node->unsteady = true;
            drop_graphs(gpu, replay);
        }
    }
    Error *error = gpu->host->error, ignored;
    gpu->host->error = &ignored;
    if (!(replay->captured ? update_graphs(gpu, replay, list) : capture(gpu, replay, list))) {
        drop_graphs(gpu, replay);
        gpu_count(gpu, "cuda_graph_refusals");
    }
    gpu->host->error = error;
    replay->captured = true;
}

static bool run(Gpu *gpu, const Replay *replay, const CommandList *list) {
    size_t next = 0;
    for (size_t s = 0; s < replay->segments.count; s++) {
        const Segment *segment = &replay->segments.items[s];
        if (!commands_issue(gpu, list, next, segment->first) ||
            !DRIVER(gpu, cuGraphLaunch, segment->executable, gpu->stream))
            return false;
        gpu_count(gpu, "cuda_graph_launches");
        next = segment->end;
    }
    return commands_issue(gpu, list, next, list->commands.count);
}

bool replay_begin(Gpu *gpu) {
    if (!commands_release(gpu))
        return false;
    gpu->holding = gpu->plan_depth++ == 0 && gpu->features.replay && gpu->features.async;
    gpu->held.commands.count = gpu->held.words.count = 0;
    return true;
}

bool replay_end(Gpu *gpu, Replay **memo) {
    gpu->plan_depth--;
    CommandList now = gpu->held;
    if (!gpu->holding || now.commands.count < SHORTEST_GRAPH)
        return commands_release(gpu);
    if (!*memo)
        *memo = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof **memo);
    Replay *replay = *memo;
    if (!replay || (!same_kernels(&now, &replay->last) && !start_over(gpu, replay, now.commands.count)))
        return commands_release(gpu);

    if (replay->runs < RUNS_BEFORE_CAPTURE)
        replay->runs++;
    if (replay->runs == RUNS_BEFORE_CAPTURE)
        prepare_graphs(gpu, replay, &now);
    gpu->holding = false;
    gpu->held = replay->last;
    replay->last = now;
    return run(gpu, replay, &now);
}
