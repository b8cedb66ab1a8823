#include "cuda/cudnn/ports.h"

#include "cuda/runtime/memory.h"
#include "cuda/tasks/tasks.h"

#include <string.h>

enum { STAGED_ALIGNMENT = 256 };

int64_t strided_span(const Strided *x) {
    int64_t span = 1;
    for (int axis = 0; axis < x->rank; axis++)
        span += (x->sizes[axis] - 1) * x->strides[axis];
    return span;
}

void strided_pack(Strided *x, const int *order) {
    int64_t stride = 1;
    for (int place = x->rank; place-- > 0;) {
        int axis = order ? order[place] : place;
        x->strides[axis] = stride;
        stride *= x->sizes[axis];
    }
}

void port_stage(Port *port, const int *order) {
    port->is_staged = true;
    strided_pack(&port->seen, order);
}

Strided port_copy(const Port *port) {
    Strided copy = port->seen;
    memcpy(copy.sizes, port->own.sizes, sizeof copy.sizes);
    return copy;
}

static bool copy_strided(Gpu *gpu, const Strided *to, const Strided *from) {
    Operand target = strided_operand(to), source = strided_operand(from);
    return copy_operand(gpu, &target, &source);
}

static int64_t staged_bytes(const Port *port) {
    return port->is_staged ? round_up(strided_span(&port->seen) * dtype_size(port->seen.dtype), STAGED_ALIGNMENT) : 0;
}

static bool clear(Gpu *gpu, char *start, const char *end) {
    int64_t count = (end - start) / (int64_t)sizeof(uint32_t);
    Operand words = {start, &count, &(int64_t){1}, 1, DTYPE_UINT32, false};
    return copy_operand(gpu, &words, &(Operand){&(uint32_t){0}, &count, &(int64_t){0}, 1, DTYPE_UINT32, true});
}

static bool is_padded(const Port *port) {
    return port->own.rank && memcmp(port->own.sizes, port->seen.sizes, sizeof port->own.sizes) != 0;
}

/* Gives the staged inputs, or the staged results, their places from `*next` on. */
static void place(Port *ports, int count, bool are_written, char **next) {
    for (Port *port = ports; port < ports + count; port++) {
        if (port->is_staged && port->is_written == are_written) {
            port->seen.address = *next;
            *next += staged_bytes(port);
        }
    }
}

DnnOutcome ports_open(Gpu *gpu, const Plan *plan, Port *ports, int count, DnnSlot *slots) {
    int64_t size = 0;
    bool has_padding = false;
    for (int i = 0; i < count; i++) {
        size += staged_bytes(&ports[i]);
        has_padding |= ports[i].is_staged && is_padded(&ports[i]);
    }
    DnnOutcome outcome = size > dnn_scratch_limit(gpu) ? DNN_DECLINED : plan_reserve(gpu, plan);
    if (outcome != DNN_DONE)
        return outcome;
    char *scratch = gpu_scratch(gpu, SCRATCH_STAGED, size), *next = scratch;
    if (!scratch)
        return gpu->host->error->kind == ERROR_MEMORY ? DNN_DECLINED : DNN_FAILED;
    place(ports, count, false, &next);
    if (has_padding && !clear(gpu, scratch, next))
        return DNN_FAILED;
    place(ports, count, true, &next);

    for (int i = 0; i < count; i++) {
        const Port *port = &ports[i];
        const Strided copy = port_copy(port);
        slots[i].address = port->is_staged ? port->seen.address : port->own.address;
        if (port->is_staged && !port->is_written && port->own.address && !copy_strided(gpu, &copy, &port->own))
            return DNN_FAILED;
    }
    return DNN_DONE;
}

bool ports_close(Gpu *gpu, const Port *ports, int count) {
    for (const Port *port = ports; port < ports + count; port++) {
        const Strided copy = port_copy(port);
        if (port->is_staged && port->is_written && port->own.address && !copy_strided(gpu, &port->own, &copy))
            return false;
    }
    return true;
}

int dnn_type(Dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT16: return DNN_DATA_HALF;
    case DTYPE_BFLOAT16: return DNN_DATA_BFLOAT16;
    case DTYPE_INT32: return DNN_DATA_INT32;
    default: return DNN_DATA_FLOAT;
    }
}
