/* Streams, which put their work off for as long as they may; events; and graphs, which freeze what they capture. */
#include "tests/emulator/library/emulator.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_QUEUE = 1024 };

typedef struct WorkList {
    Work **items;
    size_t count;
} WorkList;

struct CUstream_st {
    Object object;
    Work *queue[LONGEST_QUEUE];
    uint64_t submitted, finished;
    CUgraph capture;
    bool capture_spoilt;
    CUgraphNode newest_node;
};

struct CUevent_st {
    Object object;
    CUstream stream;
    uint64_t position;
};

struct CUgraph_st {
    Object object;
    WorkList works;
};

struct CUgraphNode_st {
    Object object;
    CUgraph graph;
    size_t index;
};

struct CUgraphExec_st {
    Object object;
    CUgraph source;
    WorkList works;
};

/* A capture in the global mode stands for a host's, and binds a thread unless that is relaxed. Ours always binds it. */
static _Thread_local CUstream capturing, host_capturing;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static Work *work_copy(const Work *work) {
    return memcpy(allocate_or_exit(work->size), work, work->size);
}

static void list_add(WorkList *list, const Work *work) {
    if ((list->count & (list->count - 1)) == 0) {
        Work **items = allocate_or_exit((2 * list->count + 1) * sizeof *items);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        free(list->items);
        list->items = items;
    }
    list->items[list->count++] = work_copy(work);
}

static void list_free(WorkList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (WorkList){0};
}

static CUresult run_until(CUstream stream, uint64_t position) {
    if (stream->finished >= position)
        return context_status();
    heap_expose(true);
    while (stream->finished < position) {
        Work *work = stream->queue[stream->finished++ % LONGEST_QUEUE];
        if (context_status() == CUDA_SUCCESS)
            work->run(work);
        free(work);
    }
    heap_expose(false);
    return context_status();
}

CUresult forbid_capture(const char *function) {
    CUstream binding = capturing || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ? capturing : host_capturing;
    if (!binding)
        return CUDA_SUCCESS;
    binding->capture_spoilt = true;
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed during capture", function);
}

CUresult stream_submit(CUstream stream, const Work *work, const char *function) {
    REQUIRE(object_check(stream, STREAM, function));
    if (!stream->capture && is_dry())
        return CUDA_SUCCESS;
    if (!stream->capture) {
        if (stream->submitted - stream->finished == LONGEST_QUEUE)
            REQUIRE(run_until(stream, stream->finished + LONGEST_QUEUE / 2));
        stream->queue[stream->submitted++ % LONGEST_QUEUE] = work_copy(work);
        return CUDA_SUCCESS;
    }
    if (stream->capture_spoilt)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    CUgraphNode node = stream->newest_node = object_new(DEAD, sizeof *node); /* It lives as long as its graph. */
    node->graph = stream->capture;
    node->index = stream->capture->works.count;
    list_add(&stream->capture->works, work);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    if (flags != CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "only non-blocking streams are emulated");
    *stream = object_new(STREAM, sizeof **stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    IN_CONTEXT;
    REQUIRE_HANDLE(stream, STREAM);
    REQUIRE(forbid_capture(__func__));
    return run_until(stream, stream->submitted);
}

CUresult cuStreamDestroy(CUstream stream) {
    LOCKED;
    REQUIRE(cuStreamSynchronize(stream));
    object_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags __attribute__((unused))) {
    IN_CONTEXT;
    *event = object_new(EVENT, sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    REQUIRE_HANDLE(event, EVENT);
    REQUIRE_HANDLE(stream, STREAM);
    REQUIRE(forbid_capture(__func__));
    event->stream = stream;
    event->position = stream->submitted;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    IN_CONTEXT;
    REQUIRE_HANDLE(event, EVENT);
    REQUIRE(forbid_capture(__func__));
    return event->stream ? run_until(event->stream, event->position) : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    IN_CONTEXT;
    REQUIRE_HANDLE(event, EVENT);
    object_end(event);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    IN_CONTEXT;
    REQUIRE_HANDLE(stream, STREAM);
    if (stream->capture || capturing)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "a capture has begun already");
    if (mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "relaxed capture is not emulated");
    stream->capture = object_new(GRAPH, sizeof *stream->capture);
    stream->capture_spoilt = setting("SPOIL_CAPTURE", false);
    stream->newest_node = NULL;
    *(mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? &host_capturing : &capturing) = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **ends, const CUgraphEdgeData **edges, size_t *count) {
    static const CUgraphEdgeData plain_edge;
    IN_CONTEXT;
    REQUIRE_HANDLE(stream, STREAM);
    if (!status || (edges && !ends))
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuStreamGetCaptureInfo: a required pointer is null");
    *status = !stream->capture         ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                       : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = (uintptr_t)stream->capture;
    if (graph)
        *graph = stream->capture;
    if (ends)
        *ends = &stream->newest_node;
    if (edges)
        *edges = &plain_edge;
    if (count)
        *count = stream->newest_node != NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    IN_CONTEXT;
    if (!stream || (stream != capturing && stream != host_capturing))
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "this thread is not capturing that stream");
    *graph = stream->capture;
    *(stream == capturing ? &capturing : &host_capturing) = NULL;
    stream->capture = NULL;
    if (!stream->capture_spoilt)
        return CUDA_SUCCESS;
    cuGraphDestroy(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphDestroy(CUgraph graph) {
    IN_CONTEXT;
    REQUIRE_HANDLE(graph, GRAPH);
    list_free(&graph->works);
    object_end(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *result, CUgraph graph, unsigned long long flags) {
    IN_CONTEXT;
    REQUIRE_HANDLE(graph, GRAPH);
    if (flags != 0)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "no flag of cuGraphInstantiate is emulated");
    CUgraphExec executable = *result = object_new(EXECUTABLE, sizeof *executable);
    executable->source = graph;
    for (size_t i = 0; i < graph->works.count; i++)
        list_add(&executable->works, graph->works.items[i]);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
    IN_CONTEXT;
    REQUIRE_HANDLE(executable, EXECUTABLE);
    REQUIRE_HANDLE(executable->source, GRAPH);
    if (!node || node->graph != executable->source || !work_is_launch(executable->works.items[node->index]))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the node is not a kernel of the graph that was instantiated");
    Launch launch;
    REQUIRE(launch_describe(parameters, &launch));
    free(executable->works.items[node->index]);
    executable->works.items[node->index] = work_copy(&launch.work);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    IN_CONTEXT;
    REQUIRE_HANDLE(executable, EXECUTABLE);
    REQUIRE(forbid_capture(__func__));
    for (size_t i = 0; i < executable->works.count; i++)
        REQUIRE(stream_submit(stream, executable->works.items[i], __func__));
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    IN_CONTEXT;
    REQUIRE_HANDLE(executable, EXECUTABLE);
    list_free(&executable->works);
    object_end(executable);
    return CUDA_SUCCESS;
}
