/* Chooses a call's loop. What no vector loop takes as it lies is staged: brought a piece at a time into dense buffers
 * of its family, so that every dtype and layout shares the same few loops. */
#include "ops/cpu/cpu.h"
#include "ops/cpu/loops/dense.h"

#include <stdlib.h>
#include <string.h>

enum { STAGE_BYTES = 4096, STAGE_CROSSING_ROWS = 16 };

typedef struct Stage {
    _Alignas(MEMORY_VECTOR_ALIGNMENT) char bytes[STAGE_BYTES];
} Stage;

typedef uint32_t Word __attribute__((may_alias));

typedef struct Piece {
    int64_t rows, columns;
} Piece;

static bool is_dense(Stream stream, Piece piece) {
    return (stream.column_stride == 1 || piece.columns == 1) && (stream.row_stride == piece.columns || piece.rows == 1);
}

static bool runs_down_columns(Stream stream) {
    return stream.row_stride != 0 && llabs(stream.row_stride) < llabs(stream.column_stride);
}

/* The largest piece that fits a stage. It is several rows deep if a stream's cache lines cross the rows. */
static Piece piece_for(const Call *call, int first_stream, int last_stream, int64_t rows, int64_t columns) {
    int64_t size = larger(dtype_size(dtype_family(call->from)), dtype_size(dtype_family(call->to)));
    int64_t capacity = STAGE_BYTES >> __builtin_ctzll((uint64_t)size), width = capacity;
    if (rows * columns <= capacity)
        return (Piece){rows, columns};
    for (int stream = first_stream; stream <= last_stream; stream++)
        if (runs_down_columns(call->streams[stream]))
            width = capacity / smaller(rows, STAGE_CROSSING_ROWS);
    width = smaller(width, columns);
    return (Piece){capacity / width, width};
}

static inline __attribute__((always_inline)) void copy_sized(Stream to, Stream from, Piece piece, int64_t size) {
    for (int64_t row = 0; row < piece.rows; row++) {
        char *target = to.address + row * to.row_stride * size;
        const char *source = from.address + row * from.row_stride * size;
        if (to.column_stride == 1 && from.column_stride == 1 && piece.columns > 8) {
            memmove(target, source, (size_t)(piece.columns * size));
        } else if (to.column_stride == 1 && from.column_stride == 0) {
            char item[DTYPE_MAX_SIZE];
            memcpy(item, source, (size_t)size);
            for (int64_t i = 0; i < piece.columns; i++)
                memcpy(target + i * size, item, (size_t)size);
        } else if (to.column_stride == 1 && from.column_stride == 2 && size == sizeof(float)) {
#pragma GCC ivdep
            for (int64_t i = 0; i < piece.columns; i++)
                ((Word *)target)[i] = ((const Word *)source)[2 * i];
        } else {
            for (int64_t i = 0; i < piece.columns; i++)
                memmove(target + i * to.column_stride * size, source + i * from.column_stride * size, (size_t)size);
        }
    }
}

/* The kernels that move elements of this size, whatever they hold, or NULL. */
static const VectorKernels *movers_for(const VectorSet *vectors, Dtype dtype) {
    return dtype_size(dtype) == 4 ? vectors->float32 : dtype_size(dtype) == 8 ? vectors->float64 : NULL;
}

static void copy_block(const VectorSet *vectors, Dtype dtype, Stream to, Stream from, Piece piece) {
    if (piece.rows > 1 && (runs_down_columns(to) || piece.columns == 1)) {
        to = transposed(to);
        from = transposed(from);
        piece = (Piece){piece.columns, piece.rows};
    }
    const VectorKernels *movers = movers_for(vectors, dtype);
    if (movers && to.column_stride == 1 && from.row_stride == 1 && from.column_stride != 1 && piece.rows > 3) {
        movers->transpose(to.address, to.row_stride, from.address, from.column_stride, piece.rows, piece.columns);
        return;
    }
    switch (dtype_size(dtype)) {
    case 1: copy_sized(to, from, piece, 1); break;
    case 2: copy_sized(to, from, piece, 2); break;
    case 4: copy_sized(to, from, piece, 4); break;
    case 8: copy_sized(to, from, piece, 8); break;
    default: copy_sized(to, from, piece, DTYPE_MAX_SIZE); break;
    }
}

static void copy_loop(const Call *call, int64_t rows, int64_t columns) {
    copy_block(call->vectors, call->to, call->streams[0], call->streams[1], (Piece){rows, columns});
}

static void cast_dense(const VectorSet *vectors, Dtype to, void *output, Dtype from, const void *input, Piece piece) {
    DenseLoop *loop = vectors->float32->cast(to, from);
    (loop ? loop : dense_cast(to, from))(output, &input, piece.rows * piece.columns);
}

/* A piece of `stream`, dense and in its family: where it lies if it is so already, and otherwise in `stage`. */
static const void *stage_in(const VectorSet *vectors, Dtype dtype, Stream stream, Piece piece, Stage *stage) {
    Stage packed;
    Dtype family = dtype_family(dtype);
    const void *dense = stream.address;
    if (!is_dense(stream, piece)) {
        dense = family == dtype ? stage : &packed;
        copy_block(vectors, dtype, dense_stream(dense, piece.columns), stream, piece);
    }
    if (family == dtype)
        return is_dense(stream, piece) ? stream.address : stage->bytes;
    cast_dense(vectors, family, stage, dtype, dense, piece);
    return stage;
}

/* The reverse: writes `values`, which are dense and in the family of `dtype`, to a piece of `stream`. */
static void stage_out(const VectorSet *vectors, Dtype dtype, Stream stream, Piece piece, const void *values) {
    Stage packed;
    if (dtype_family(dtype) != dtype) {
        cast_dense(vectors, dtype, is_dense(stream, piece) ? stream.address : packed.bytes, dtype_family(dtype), values,
                   piece);
        values = is_dense(stream, piece) ? stream.address : packed.bytes;
    }
    if (values != stream.address)
        copy_block(vectors, dtype, stream, dense_stream(values, piece.columns), piece);
}

static void cast_families(const Call *call, void *output, const void *input, Piece piece) {
    Dtype to = dtype_family(call->to), from = dtype_family(call->from);
    if (dtype_is_half(call->to) && from == DTYPE_FLOAT64)
        dense_round_to_odd(output, &input, piece.rows * piece.columns);
    else
        cast_dense(call->vectors, to, output, from, input, piece);
}

static Loop *vector_loop(const VectorSet *vectors, Primitive primitive, Dtype dtype) {
    const VectorKernels *kernels = movers_for(vectors, dtype);
    if (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64)
        return kernels->elementwise(primitive)
                   ?: vectors->functions[dtype == DTYPE_FLOAT64][primitive] ? kernels->elementwise_function
                                                                            : NULL;
    if (kernels && (primitive == PRIMITIVE_COPY || primitive == PRIMITIVE_SELECT))
        return kernels->elementwise(primitive);
    return kernels && dtype_kind(dtype) == KIND_SIGNED ? kernels->integer_elementwise(primitive) : NULL;
}

static void run_piece(const Call *call, int64_t row, int64_t column, Piece piece) {
    Stage stages[4];
    Dtype family = dtype_family(call->from);
    Call inner;
    inner.loop = vector_loop(call->vectors, call->primitive, family);
    inner.vectors = call->vectors;
    inner.primitive = call->primitive;
    /* A vector loop can go row by row, so long rows that it can read or write as they lie are not staged. */
    bool by_rows = inner.loop && piece.rows > 1 && piece.columns >= 32;
    const void *inputs[3] = {0};
    for (int k = 1; k <= primitive_arity(call->primitive); k++) {
        Dtype dtype = call_dtype(call, k);
        Stream stream = inner.streams[k] = stream_at(call->streams[k], dtype, row, column);
        if (by_rows && dtype_family(dtype) == dtype && (uint64_t)stream.column_stride <= 1)
            continue;
        bool stays_single = inner.loop && stream.row_stride == 0 && stream.column_stride == 0;
        inputs[k - 1] = stage_in(call->vectors, dtype, stream, stays_single ? (Piece){1, 1} : piece, &stages[k]);
        inner.streams[k] = (Stream){(char *)inputs[k - 1], stays_single ? 0 : piece.columns, !stays_single};
    }
    Stream target = stream_at(call->streams[0], call->to, row, column);
    if (call->primitive == PRIMITIVE_CAST && dtype_family(call->to) == family) {
        stage_out(call->vectors, call->to, target, piece, inputs[0]);
        return;
    }
    bool is_direct =
        dtype_family(call->to) == call->to && (by_rows ? target.column_stride == 1 : is_dense(target, piece));
    inner.streams[0] = is_direct ? target : dense_stream(stages[0].bytes, piece.columns);
    if (call->primitive == PRIMITIVE_CAST)
        cast_families(call, inner.streams[0].address, inputs[0], piece);
    else if (inner.loop)
        inner.loop(&inner, by_rows ? piece.rows : 1, by_rows ? piece.columns : piece.rows * piece.columns);
    else
        dense_loop(call->primitive, family)(inner.streams[0].address, inputs, piece.rows * piece.columns);
    if (!is_direct)
        stage_out(call->vectors, call->to, target, piece, stages[0].bytes);
}

static void staged_loop(const Call *call, int64_t rows, int64_t columns) {
    Piece most = piece_for(call, 0, primitive_arity(call->primitive), rows, columns);
    for (int64_t row = 0; row < rows; row += most.rows)
        for (int64_t column = 0; column < columns; column += most.columns)
            run_piece(call, row, column,
                      (Piece){smaller(most.rows, rows - row), smaller(most.columns, columns - column)});
}

/* A cast that one dense loop does, on rows that are dense. */
static void direct_cast_loop(const Call *call, int64_t rows, int64_t columns) {
    if (rows > 1 && columns < 32) {
        staged_loop(call, rows, columns);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        cast_dense(call->vectors, call->to, stream_at(call->streams[0], call->to, row, 0).address, call->from,
                   stream_at(call->streams[1], call->from, row, 0).address, (Piece){1, columns});
}

static bool widens_across(const Call *call) {
    bool is_widening = call->primitive == PRIMITIVE_CAST && dtype_is_half(call->from) && call->to == DTYPE_FLOAT32;
    return is_widening && call->streams[0].column_stride == 1 && runs_down_columns(call->streams[1]) &&
           call->streams[1].row_stride == 1;
}

static void widen_across_loop(const Call *call, int64_t rows, int64_t columns) {
    const Stream to = call->streams[0], from = call->streams[1];
    half_kernels(call->vectors, call->from)
        ->transpose(to.address, to.row_stride, from.address, from.column_stride, rows, columns);
}

void call_prepare(Call *call) {
    if (call->primitive == PRIMITIVE_CAST && call->from == call->to)
        call->primitive = PRIMITIVE_COPY;
    bool is_contiguous = call->streams[0].column_stride == 1;
    for (int k = primitive_arity(call->primitive); k > 0; k--)
        is_contiguous &= (uint64_t)call->streams[k].column_stride <= 1;
    if (is_contiguous && (call->loop = vector_loop(call->vectors, call->primitive, call->from)))
        return;
    if (call->primitive == PRIMITIVE_COPY)
        call->loop = copy_loop;
    else if (call->primitive == PRIMITIVE_CAST && is_contiguous && call->streams[1].column_stride == 1 &&
             (dense_cast(call->to, call->from) || call->vectors->float32->cast(call->to, call->from)))
        call->loop = direct_cast_loop;
    else
        call->loop = widens_across(call) ? widen_across_loop : staged_loop;
}

void block_convert(const VectorSet *vectors, Dtype to, Stream output, Dtype from, Stream input, int64_t rows,
                   int64_t columns) {
    Call call;
    call.vectors = vectors;
    call.primitive = PRIMITIVE_CAST;
    call.from = from;
    call.to = to;
    call.streams[0] = output;
    call.streams[1] = input;
    call_prepare(&call);
    call.loop(&call, rows, columns);
}

static void fold_piece(const Call *call, void *totals, const void *values, Piece piece) {
    Dtype family = dtype_family(call->to);
    const VectorKernels *kernels = vector_kernels(call->vectors, family);
    Loop *loop = kernels ? kernels->reduce_along(call->primitive) : NULL;
    if (loop)
        loop(&(Call){.streams = {dense_stream(totals, 1), dense_stream(values, piece.columns)}}, piece.rows,
             piece.columns);
    else
        dense_fold(call->primitive, family)(totals, values, piece.rows, piece.columns);
}

static void staged_reduction(const Call *call, int64_t rows, int64_t columns) {
    Stage stage, totals, partial;
    Dtype family = dtype_family(call->to);
    Piece most = piece_for(call, 1, 1, rows, columns);
    for (int64_t row = 0; row < rows; row += most.rows) {
        Piece piece = {.rows = smaller(most.rows, rows - row)};
        for (int64_t column = 0; column < columns; column += most.columns) {
            piece.columns = smaller(most.columns, columns - column);
            Stream input = stream_at(call->streams[1], call->from, row, column);
            const void *values = &stage;
            if (family == dtype_family(call->from))
                values = stage_in(call->vectors, call->from, input, piece, &stage);
            else
                block_convert(call->vectors, family, dense_stream(&stage, piece.columns), call->from, input, piece.rows,
                              piece.columns);
            fold_piece(call, column ? &partial : &totals, values, piece);
            if (column)
                dense_loop(call->primitive, family)(&totals, (const void *[]){&totals, &partial}, piece.rows);
        }
        Stream output = dense_stream(call->streams[0].address + row * dtype_size(call->to), 0);
        block_convert(call->vectors, call->to, output, family, dense_stream(&totals, 0), 1, piece.rows);
    }
}

void call_prepare_reduction(Call *call) {
    const VectorKernels *kernels = call->from == call->to ? vector_kernels(call->vectors, call->from) : NULL;
    call->loop = NULL;
    if (kernels && call->streams[1].column_stride == 1)
        call->loop = kernels->reduce_along(call->primitive);
    else if (kernels && call->streams[1].row_stride == 1)
        call->loop = kernels->reduce_across(call->primitive);
    if (!call->loop)
        call->loop = staged_reduction;
}
