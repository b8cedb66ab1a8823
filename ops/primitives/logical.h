/* The attributes that no device sees, and that a rewrite may read. */
#pragma once

#include "ops/layout/layout.h"

/* Of MATMUL, until its matrices are laid out. */
typedef struct Transposed {
    bool a, b;
} Transposed;

/* Of SOFTMAX, LOG_SOFTMAX, NORMALIZE, GELU and HARDTANH. */
typedef struct Composite {
    AxisSet axes;
    bool approximate;
    double epsilon, low, high;
} Composite;
