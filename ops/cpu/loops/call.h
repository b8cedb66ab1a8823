/* One elementwise primitive or reduction over a block of rows and columns: the unit that tasks and groups are cut into.
 */
#pragma once

#include "ops/device/primitives.h"
#include "ops/layout/dtype.h"

/* Where a block's elements lie. Strides count elements. */
typedef struct Stream {
    char *address;
    int64_t row_stride, column_stride;
} Stream;

typedef struct Call Call;
typedef struct VectorSet VectorSet;

/* The block is not empty. */
typedef void Loop(const Call *call, int64_t rows, int64_t columns);

struct Call {
    Loop *loop;
    const VectorSet *vectors;
    Primitive primitive;
    Dtype from, to;    /* Of the inputs, but for SELECT's first; and of the output. */
    Stream streams[4]; /* The output, then the inputs. */
};

/* Chooses the loop of an elementwise call that is otherwise filled in. It holds while only the addresses change. */
void call_prepare(Call *call);

/* Likewise for a call that combines each row of its input by ADD, MULTIPLY, MAXIMUM or MINIMUM, into a dense output. */
void call_prepare_reduction(Call *call);

/* Copies a block, converting as CAST does. */
void block_convert(const VectorSet *vectors, Dtype to, Stream output, Dtype from, Stream input, int64_t rows,
                   int64_t columns);

/* The dtype of `call->streams[stream]`. */
static inline Dtype call_dtype(const Call *call, int stream) {
    return stream == 0 ? call->to : stream == 1 && call->primitive == PRIMITIVE_SELECT ? DTYPE_BOOL : call->from;
}

/* The dtype in which `dtype` is computed. */
static inline Dtype dtype_family(Dtype dtype) {
    switch (dtype) {
    case DTYPE_UINT8:
    case DTYPE_UINT16: return DTYPE_UINT32;
    case DTYPE_INT8:
    case DTYPE_INT16: return DTYPE_INT32;
    case DTYPE_FLOAT16:
    case DTYPE_BFLOAT16: return DTYPE_FLOAT32;
    default: return dtype;
    }
}

static inline Stream stream_at(Stream stream, Dtype dtype, int64_t row, int64_t column) {
    stream.address += (row * stream.row_stride + column * stream.column_stride) * dtype_size(dtype);
    return stream;
}

static inline Stream dense_stream(const void *address, int64_t columns) {
    return (Stream){(char *)address, columns, 1};
}

static inline Stream transposed(Stream stream) {
    return (Stream){stream.address, stream.column_stride, stream.row_stride};
}
