/* How an operand reaches cuDNN: where it lies if cuDNN can take it so, or else staged, through a copy in scratch. */
#pragma once

#include "cuda/cudnn/plans.h"

/* An Operand that holds its own layout. One that is absent has a rank of 0. */
typedef struct Strided {
    void *address;
    int64_t sizes[DNN_RANK], strides[DNN_RANK];
    int rank;
    Dtype dtype;
} Strided;

static inline Operand strided_operand(const Strided *x) {
    return (Operand){x->address, x->sizes, x->strides, x->rank, x->dtype, false};
}

/* The elements from its first to its last. No stride is negative. */
int64_t strided_span(const Strided *x);

/* Gives it dense strides. `order` lists its axes from the outermost; NULL is their own order. */
void strided_pack(Strided *x, const int *order);

typedef struct Port {
    Strided own;  /* The operand. With no address, the port is scratch that is neither filled nor read back. */
    Strided seen; /* What cuDNN is told. It may be longer on any axis: `own` is then its start. */
    bool is_staged, is_written;
} Port;

/* Says that `seen` is to be dense scratch. */
void port_stage(Port *port, const int *order);

/* Readies a plan's call: takes the scratch, copies the inputs there, and puts each port's address in its slot.
 * Whatever a staged input lacks of its seen size is zero. */
DnnOutcome ports_open(Gpu *gpu, const Plan *plan, Port *ports, int count, DnnSlot *slots);

/* Copies the staged results to their operands. */
bool ports_close(Gpu *gpu, const Port *ports, int count);

/* The part of a staged port's scratch that stands for its operand. */
Strided port_copy(const Port *port);

int dnn_type(Dtype dtype);
