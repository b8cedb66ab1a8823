/* cuDNN's backend API. cudnn.c takes descriptors, and makes a Program of a graph; cudnn_program.c runs one, an
 * operation at a time, knowing nothing of what they amount to. */
#pragma once

#include "tests/emulator/library/emulator.h"

#pragma GCC visibility push(default)
#include <cudnn_graph.h>
#pragma GCC visibility pop

enum { MOST_AXES = 5, MOST_WINDOW_AXES = 3, MOST_TENSORS = 64, MOST_OPERATIONS = 48, MOST_INPUTS = 5 };

typedef struct Tensor {
    int64_t id, alignment, sizes[MOST_AXES], strides[MOST_AXES];
    int rank;
    cudnnDataType_t type;
    bool is_virtual, is_by_value;
} Tensor;

/* A convolution's inputs are (x, w), (dy, w) or (x, dy). A matmul's are a, b, and its overrides of m, n and k. */
typedef struct Operation {
    cudnnBackendDescriptorType_t kind;
    int mode, axis;
    int inputs[MOST_INPUTS], output; /* Places among the program's tensors, or -1. */
    int64_t strides[MOST_WINDOW_AXES], dilations[MOST_WINDOW_AXES], before[MOST_WINDOW_AXES], after[MOST_WINDOW_AXES];
} Operation;

typedef struct Engine {
    unsigned notes; /* Numerical ones, as bits. */
    bool compiles, cannot_be_built;
} Engine;

/* Each operation comes after those that make its inputs. */
typedef struct Program {
    int64_t version;
    Engine engine;
    int tensor_count, operation_count;
    Tensor tensors[MOST_TENSORS];
    Operation operations[MOST_OPERATIONS];
} Program;

#define HAS_NOTE(engine, name) ((engine).notes >> CUDNN_NUMERICAL_NOTE_##name & 1)

enum { WORKSPACE_SIZE = 70000 };

typedef struct Execution {
    Work work;
    Program program;
    void *addresses[MOST_TENSORS], *workspace;
    uint32_t values[MOST_TENSORS]; /* Of those that are passed by value, which are read at the call. */
} Execution;

/* NULL, or what is wrong with an operation's shapes. */
const char *operation_fault(const Program *program, const Operation *operation);

/* The bytes from its first element to its last. */
size_t tensor_bytes(const Tensor *tensor);

void run_program(const Work *work);
