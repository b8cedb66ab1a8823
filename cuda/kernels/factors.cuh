/* What comes before and after cuSOLVER. */
#pragma once

#include "cuda/kernels/prelude.cuh"

struct Entry {
    Index matrix;
    bool is_in_part, is_on_diagonal;
};

DEVICE Entry entry_at(const FactorArguments &a, Index item) {
    Index row = divide(&item, a.columns);
    const Index matrix = divide(&row, a.rows);
    return {matrix, a.part == WHOLE_MATRIX || (a.part == LOWER_TRIANGLE ? item <= row : item >= row), item == row};
}

/* Its iterations are not meant for numbers that are not finite. */
DEVICE void screen_matrices(const FactorArguments &a) {
    FOR_EACH(item, a.count) {
        const Entry entry = entry_at(a, item);
        if (fabs(a.values[item]) < INFINITY)
            continue;
        a.values[item] = 0;
        if (entry.is_in_part)
            a.statuses[entry.matrix].was_not_finite = 1;
    }
}

DEVICE void finish_factors(const FactorArguments &a) {
    FOR_EACH(item, a.count) {
        const Entry entry = entry_at(a, item);
        const MatrixStatus status = a.statuses[entry.matrix];
        if (a.fails_as_nan && (status.info != 0 || status.was_not_finite))
            a.values[item] = NAN;
        else if (!entry.is_in_part)
            a.values[item] = 0;
        else if (entry.is_on_diagonal && a.values[item] == 0)
            a.values[item] = a.zero_pivot;
    }
}

/* A thread takes a matrix. */
DEVICE void read_pivots(const PivotArguments &a) {
    FOR_EACH(matrix, a.count) {
        if (a.singular)
            a.singular[matrix] = a.statuses[matrix].info != 0;
        if (!a.order)
            continue;
        int64_t *order = a.order + matrix * a.rows;
        for (Index row = 0; row < a.rows; row++)
            order[row] = row;
        for (Index step = 0; step < a.steps; step++) {
            const Index named = a.pivots[matrix * a.steps + step] - 1,
                        other = named >= 0 && named < a.rows ? named : step;
            const int64_t row = order[step];
            order[step] = order[other];
            order[other] = row;
            a.swaps[matrix * a.steps + step] = other;
        }
    }
}
