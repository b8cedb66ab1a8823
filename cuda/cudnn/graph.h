/* A graph of cuDNN's operations, as plain data. Its bytes are the key of its plan, in memory and on disk. */
#pragma once

#include "cuda/cudnn/constants.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DNN_RANK = 5,
    DNN_WINDOW_RANK = DNN_RANK - 2,
    DNN_MOST_TENSORS = 56,
    DNN_MOST_OPERATIONS = 32,
    DNN_MOST_SLOTS = 24
};

/* Every address that cuDNN is given has this alignment. With less, it uses no tensor cores. */
enum { DNN_ALIGNMENT = 16 };

/* Tensors are numbered from 1. */
typedef uint8_t DnnId;
enum { DNN_NONE };

typedef enum DnnStorage {
    DNN_VIRTUAL,   /* It exists only inside a kernel. */
    DNN_IN_MEMORY, /* A call has its address in a slot, */
    DNN_BY_VALUE,  /* or its one element. */
} DnnStorage;

typedef struct DnnTensor {
    int64_t sizes[DNN_RANK], strides[DNN_RANK];
    uint16_t rank, type, storage, slot;
} DnnTensor;

typedef union DnnSlot {
    void *address;
    float real;
    int32_t integer;
} DnnSlot;

typedef enum DnnOperationKind {
    DNN_CONVOLVE, /* These three take their inputs as our primitives do. */
    DNN_CONVOLVE_TRANSPOSED,
    DNN_CONVOLVE_WEIGHT,
    DNN_POINTWISE, /* Of up to three inputs. */
    DNN_REDUCE,    /* Over the axes on which the output has a size of 1. */
    DNN_MATMUL,    /* Two inputs, and then each example's true numbers of rows, columns and terms, or DNN_NONE. */
    DNN_RESHAPE,
} DnnOperationKind;

enum { DNN_MOST_INPUTS = 5 };

typedef struct DnnOperation {
    uint16_t kind, mode;
    DnnId inputs[DNN_MOST_INPUTS], output;
    uint16_t axis; /* Of GEN_INDEX. */
} DnnOperation;

typedef struct DnnWindow {
    int64_t strides[DNN_WINDOW_RANK], dilations[DNN_WINDOW_RANK];
    int64_t before[DNN_WINDOW_RANK], after[DNN_WINDOW_RANK]; /* The padding. */
} DnnWindow;

#define DNN_NOTE(name) (1u << DNN_NUMERICAL_NOTE_##name)

/* No struct here has padding, and what is not used is zero. */
typedef struct DnnGraph {
    uint16_t banned_notes; /* No engine that has one of these may run it. */
    bool is_trial;
    bool reads_past_lengths; /* What follows the keys may be anything, which takes a trial of its own. */
    uint16_t operation_count, tensor_count;
    DnnWindow window;
    DnnOperation operations[DNN_MOST_OPERATIONS];
    DnnTensor tensors[DNN_MOST_TENSORS];
} DnnGraph;

/* Of the part that is used. */
static inline size_t dnn_graph_size(const DnnGraph *graph) {
    return offsetof(DnnGraph, tensors) + graph->tensor_count * sizeof(DnnTensor);
}

/* An empty graph, which no engine may run in less precision than its types have. */
static inline void dnn_graph_init(DnnGraph *graph) {
    __builtin_memset(graph, 0, offsetof(DnnGraph, tensors));
    graph->banned_notes = DNN_NOTE(DOWN_CONVERT_INPUTS) | DNN_NOTE(REDUCED_PRECISION_REDUCTION);
}

static inline const DnnTensor *dnn_tensor(const DnnGraph *graph, DnnId id) {
    return &graph->tensors[id - 1];
}

static inline DnnId dnn_add_tensor(DnnGraph *graph, DnnTensor tensor) {
    graph->tensors[graph->tensor_count] = tensor;
    return ++graph->tensor_count;
}

/* Gives its output. */
static inline DnnId dnn_add_operation(DnnGraph *graph, DnnOperation operation) {
    graph->operations[graph->operation_count++] = operation;
    return operation.output;
}
