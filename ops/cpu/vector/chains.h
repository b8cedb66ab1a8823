/* Runs several elementwise calls as one: a strip of the running value stays in registers from each to the next.
 * It is float32 there. A step on 16-bit floats widens what it loads, and rounds what it gives. */
#pragma once

#include "ops/cpu/vector/elementwise.h"
#include "ops/cpu/vector/halves.h"

enum { CHAIN_VECTORS = 8, CHAIN_WIDTH = CHAIN_VECTORS * LANES, FETCH_BYTES = 4096 };

#define EACH_VECTOR UNROLLED for (int j = 0; j < CHAIN_VECTORS; j++)

INLINE void *strip_of(Dtype stored, const Stream *stream, int64_t row, int64_t column) {
    return (void *)stored_at(stored, stream->address, row * stream->row_stride + column * stream->column_stride);
}

INLINE void load_strip(Dtype stored, Vector values[], const Stream *stream, int64_t row, int64_t column) {
    if (LIKELY(stored == DTYPE_FLOAT32))
        EACH_VECTOR values[j] =
            load_stored(DTYPE_FLOAT32, strip_of(DTYPE_FLOAT32, stream, row, column), j * LANES, LANES);
    else if (stored == DTYPE_BFLOAT16)
        EACH_VECTOR values[j] = load_stored(DTYPE_BFLOAT16, strip_of(stored, stream, row, column), j * LANES, LANES);
    else
        EACH_VECTOR values[j] = load_stored(DTYPE_FLOAT16, strip_of(stored, stream, row, column), j * LANES, LANES);
}

/* Puts a step's other input, of 16-bit floats, in `room`. */
INLINE void widen_other(const ChainStep *step, Real *room, int64_t row, int64_t column) {
    const Stream *stream = &step->call.streams[3 - step->running];
    const Dtype stored = step->call.from;
    const void *other = strip_of(stored, stream, row, column);
    if (stream->column_stride == 0)
        *room = (stored == DTYPE_FLOAT16 ? float_from_float16 : float_from_bfloat16)(*(const uint16_t *)other);
    else if (stored == DTYPE_BFLOAT16)
        EACH_VECTOR store(room + j * LANES, load_stored(DTYPE_BFLOAT16, other, j * LANES, LANES));
    else
        EACH_VECTOR store(room + j * LANES, load_stored(DTYPE_FLOAT16, other, j * LANES, LANES));
}

INLINE void combine_strip(Operation *operation, Vector values[], const Real *other, int running, bool is_uniform) {
    EACH_VECTOR {
        Vector operand = is_uniform ? splat(*other) : load(other + j * LANES);
        values[j] =
            running == 1 ? operation(values[j], operand, operand, NULL) : operation(operand, values[j], operand, NULL);
    }
}

INLINE const Real *other_strip(const ChainStep *step, int running, bool is_uniform, const Real *room, int64_t row,
                               int64_t column) {
    const Stream *stream = &step->call.streams[3 - running];
    return UNLIKELY(step->widens)
               ? room
               : (const Real *)stream->address + row * stream->row_stride + (is_uniform ? 0 : column);
}

INLINE void round_strip(Dtype stored, Vector values[], const ChainStep *step, int64_t row, int64_t column) {
    uint16_t *items = strip_of(stored, &step->call.streams[0], row, column);
    EACH_VECTOR {
        Halves halves = stored == DTYPE_FLOAT16 ? to_float16(values[j]) : to_bfloat16(values[j]);
        if (step->stores)
            store_halves(items + j * LANES, halves, LANES);
        values[j] = stored == DTYPE_FLOAT16 ? from_float16(halves) : from_bfloat16(halves);
    }
}

INLINE void fetch_strips(const ChainStep *step, int64_t row, int64_t column) {
    for (unsigned streams = step->fetches; streams; streams &= streams - 1) {
        int stream = __builtin_ctz(streams);
        Dtype stored = stream ? step->call.from : step->call.to;
        const char *ahead = (char *)strip_of(stored, &step->call.streams[stream], row, column) + FETCH_BYTES;
        enum { HALF = CHAIN_WIDTH * sizeof(uint16_t) };
        UNROLLED for (int i = 0; i < HALF; i += 64) __builtin_prefetch(ahead + i, 0, 2);
        if (stored == DTYPE_FLOAT32)
            UNROLLED for (int i = HALF; i < 2 * HALF; i += 64) __builtin_prefetch(ahead + i, 0, 2);
    }
}

static void run_chain(const ChainStep *steps, int64_t rows, int64_t columns) {
    Vector values[CHAIN_VECTORS] = {0};
    _Alignas(VECTOR_BYTES) Real room[CHAIN_WIDTH];
    const ChainStep *const end = steps + steps->length;
    bool has_bypassed = false;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += CHAIN_WIDTH) {
            for (const ChainStep *step = steps; step < end; step++) {
                if (step->prepares) {
                    fetch_strips(step, row, column);
                    if (step->loads)
                        load_strip(step->call.from, values, &step->call.streams[step->running], row, column);
                    if (step->accumulates) {
                        Real *sums = strip_of(DTYPE_FLOAT32, &step->call.streams[0], row, column);
                        EACH_VECTOR store(sums + j * LANES, load(sums + j * LANES) + values[j]);
                        continue;
                    }
                    if (step->widens && step->is_binary)
                        widen_other(step, room, row, column);
                }
                switch (step->action) {
#define UNARY(name)                                                                                                    \
    case CHAIN_ACTION(PRIMITIVE_##name, 1, false):                                                                     \
        EACH_VECTOR values[j] = operation_##name(values[j], values[j], values[j], NULL);                               \
        break;
#define FORM(name, running, is_uniform)                                                                                \
    case CHAIN_ACTION(PRIMITIVE_##name, running, is_uniform):                                                          \
        combine_strip(operation_##name, values, other_strip(step, running, is_uniform, room, row, column), running,    \
                      is_uniform);                                                                                     \
        break;
#define BINARY(name) FORM(name, 1, false) FORM(name, 1, true) FORM(name, 2, false) FORM(name, 2, true)
                    CHAINED_PRIMITIVES(UNARY, BINARY)
#undef FORM
#undef UNARY
#undef BINARY
                case CHAIN_ACTION(PRIMITIVE_CAST, 1, false): break;
                default: __builtin_unreachable();
                }
                if (UNLIKELY(step->rounds)) {
                    if (step->call.to == DTYPE_BFLOAT16)
                        round_strip(DTYPE_BFLOAT16, values, step, row, column);
                    else
                        round_strip(DTYPE_FLOAT16, values, step, row, column);
                } else if (step->stores) {
                    Real *items = strip_of(DTYPE_FLOAT32, &step->call.streams[0], row, column);
                    if (step->bypasses && (uintptr_t)items % VECTOR_BYTES == 0) {
                        EACH_VECTOR store_bypassing(items + j * LANES, values[j]);
                        has_bypassed = true;
                    } else {
                        EACH_VECTOR store(items + j * LANES, values[j]);
                    }
                }
            }
        }
    }
    if (has_bypassed)
        finish_bypassing();
}
