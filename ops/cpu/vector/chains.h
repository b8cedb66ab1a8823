/* Runs several elementwise calls as one: a strip of the running value stays in registers from each to the next. */
#pragma once

#include "ops/cpu/vector/elementwise.h"

enum { CHAIN_VECTORS = 8, CHAIN_WIDTH = CHAIN_VECTORS * LANES, FETCH_DISTANCE = 1024 };

#define EACH_VECTOR UNROLLED for (int j = 0; j < CHAIN_VECTORS; j++)

INLINE Real *strip_of(const Stream *stream, int64_t row, int64_t column) {
    return (Real *)stream->address + row * stream->row_stride + column * stream->column_stride;
}

INLINE void combine_strip(Operation *operation, Vector values[], const ChainStep *step, int64_t row, int64_t column) {
    const Stream *stream = &step->call.streams[3 - step->running];
    const Real *other = strip_of(stream, row, column);
    if (stream->column_stride == 0) {
        Vector same = splat(*other);
        if (step->running == 1)
            EACH_VECTOR values[j] = operation(values[j], same, same, NULL);
        else
            EACH_VECTOR values[j] = operation(same, values[j], same, NULL);
    } else if (step->running == 1) {
        EACH_VECTOR values[j] = operation(values[j], load(other + j * LANES), values[j], NULL);
    } else {
        EACH_VECTOR values[j] = operation(load(other + j * LANES), values[j], values[j], NULL);
    }
}

static void run_chain(const ChainStep *steps, int64_t rows, int64_t columns) {
    Vector values[CHAIN_VECTORS] = {0};
    bool has_bypassed = false;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += CHAIN_WIDTH) {
            for (const ChainStep *step = steps; step < steps + steps->length; step++) {
                for (unsigned streams = step->fetches; streams; streams &= streams - 1) {
                    const Real *ahead =
                        strip_of(&step->call.streams[__builtin_ctz(streams)], row, column) + FETCH_DISTANCE;
                    UNROLLED for (int i = 0; i < CHAIN_WIDTH; i += LINE_ITEMS) __builtin_prefetch(ahead + i, 0, 2);
                }
                if (step->loads) {
                    const Real *items = strip_of(&step->call.streams[step->running], row, column);
                    EACH_VECTOR values[j] = load(items + j * LANES);
                }
                switch (step->call.primitive) {
#define UNARY(name)                                                                                                    \
    case PRIMITIVE_##name:                                                                                             \
        EACH_VECTOR values[j] = operation_##name(values[j], values[j], values[j], NULL);                               \
        break;
#define BINARY(name)                                                                                                   \
    case PRIMITIVE_##name: combine_strip(operation_##name, values, step, row, column); break;
                    CHAINED_PRIMITIVES(UNARY, BINARY)
#undef UNARY
#undef BINARY
                default: __builtin_unreachable();
                }
                if (step->stores) {
                    Real *items = strip_of(&step->call.streams[0], row, column);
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
