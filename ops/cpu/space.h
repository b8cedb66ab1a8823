/* Walking the points of an array of any rank, one at a time or a tile at a time. */
#pragma once

#include "ops/cpu/cpu.h"

enum { SPACE_MAX_ARRAYS = 4 };

/* Sizes that several arrays share, and each one's strides. */
typedef struct Space {
    int rank;
    int64_t sizes[MAX_RANK], strides[SPACE_MAX_ARRAYS][MAX_RANK];
} Space;

/* A space starts with a rank of 0. This adds an inner axis to it, or lengthens its last one if that comes to the same.
 */
static inline void space_extend(Space *space, int64_t size, int arrays, const int64_t strides[]) {
    if (size == 1)
        return;
    bool merges = space->rank > 0;
    for (int k = 0; k < arrays && merges; k++)
        merges = space->strides[k][space->rank - 1] == strides[k] * size;
    int axis = merges ? space->rank - 1 : space->rank++;
    space->sizes[axis] = merges ? space->sizes[axis] * size : size;
    for (int k = 0; k < arrays; k++)
        space->strides[k][axis] = strides[k];
}

/* Makes sure that there is an axis. */
static inline void space_finish(Space *space) {
    if (space->rank > 0)
        return;
    space->rank = 1;
    space->sizes[0] = 1;
    for (int k = 0; k < SPACE_MAX_ARRAYS; k++)
        space->strides[k][0] = 1;
}

/* The index of the point at `place` in row-major order. */
static inline void index_from_place(int64_t *index, int64_t place, const int64_t *sizes, int rank) {
    for (int axis = rank; axis-- > 0;) {
        index[axis] = place ? place % sizes[axis] : 0;
        place = place ? place / sizes[axis] : 0;
    }
}

static inline void index_advance(int64_t *index, const int64_t *sizes, int rank) {
    for (int axis = rank; axis-- > 0 && ++index[axis] == sizes[axis];)
        index[axis] = 0;
}

static inline int64_t index_offset(const int64_t *index, const int64_t *strides, int rank) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += index[axis] * strides[axis];
    return offset;
}

/* Cuts a space into tiles. Their columns run along its last axis, and their rows along `row_axis`. */
typedef struct Tiling {
    const int64_t *sizes;
    int rank, row_axis;    /* -1 if there is only one axis. */
    int64_t rows, columns; /* Of a whole tile. */
} Tiling;

/* The axis before the last, unless that would leave tiles far smaller than another does. */
static inline int tiling_row_axis(const int64_t *sizes, int rank) {
    int best = rank - 2;
    for (int axis = rank - 3; axis >= 0; axis--)
        if (sizes[best] * sizes[rank - 1] < 256 && sizes[axis] > sizes[best])
            best = axis;
    return best;
}

/* Tiles of at most `points` points and `columns` columns. */
static inline Tiling tiling_of(const int64_t *sizes, int rank, int row_axis, int64_t points, int64_t columns) {
    Tiling tiling = {sizes, rank, row_axis, row_axis < 0 ? 1 : sizes[row_axis], smaller(columns, sizes[rank - 1])};
    if (tiling.rows * tiling.columns > points)
        tiling.rows = larger(1, points / tiling.columns);
    return tiling;
}

static inline int64_t tiling_step(const Tiling *tiling, int axis) {
    return axis == tiling->rank - 1 ? tiling->columns : axis == tiling->row_axis ? tiling->rows : 1;
}

static inline int64_t tiling_count(const Tiling *tiling) {
    int64_t count = 1;
    for (int axis = 0; axis < tiling->rank; axis++)
        count *= divide_up(tiling->sizes[axis], tiling_step(tiling, axis));
    return count;
}

/* The index of the first point of tile number `tile`. */
static inline void tiling_seek(const Tiling *tiling, int64_t tile, int64_t *index) {
    for (int axis = tiling->rank; axis-- > 0;) {
        int64_t step = tiling_step(tiling, axis), count = tile ? divide_up(tiling->sizes[axis], step) : 1;
        index[axis] = tile ? tile % count * step : 0;
        tile = tile ? tile / count : 0;
    }
}

static inline void tiling_advance(const Tiling *tiling, int64_t *index) {
    for (int axis = tiling->rank; axis-- > 0 && (index[axis] += tiling_step(tiling, axis)) >= tiling->sizes[axis];)
        index[axis] = 0;
}

static inline int64_t tile_rows(const Tiling *tiling, const int64_t *index) {
    return tiling->row_axis < 0 ? 1 : smaller(tiling->rows, tiling->sizes[tiling->row_axis] - index[tiling->row_axis]);
}

static inline int64_t tile_columns(const Tiling *tiling, const int64_t *index) {
    return smaller(tiling->columns, tiling->sizes[tiling->rank - 1] - index[tiling->rank - 1]);
}

/* How an array with these strides lies in a tile. */
static inline Stream tile_stream(const Tiling *tiling, void *address, const int64_t *strides) {
    return (Stream){address, tiling->row_axis < 0 ? 0 : strides[tiling->row_axis], strides[tiling->rank - 1]};
}
