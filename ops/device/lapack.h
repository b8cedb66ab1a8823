/* What the CPU device asks of the LAPACK plug-in: one of the matrix primitives of attributes.h, for one matrix. */
#pragma once

#include "ops/device/attributes.h"
#include "ops/device/primitives.h"

#define LAPACK_PLUGIN "libtensorc-lapack.so"
#define LAPACK_SYMBOL "tensorc_lapack_1"

/* Matrices here are column-major, of doubles or of complex doubles. */
typedef struct MatrixProblem {
    Primitive primitive;
    MatrixAttributes options;
    bool is_complex;
    int rows, columns, sides; /* `a` is rows by columns, and `b` is rows by sides. */
    int b_stride;             /* From one column of `b` to the next. It has room for one column at least. */
    double cutoff;

    void *a, *b;                /* Copies, which may be overwritten. */
    void *results[MAX_RESULTS]; /* Room for each. A result that is left in `a` or `b` is pointed there instead. */

    /* The three kinds of workspace that LAPACK takes, and their lengths. */
    void *work;
    double *real_work;
    int *integer_work;
    int work_count, real_count, integer_count;
} MatrixProblem;

/* What one thread of one device keeps between problems. It starts as zeros. */
typedef struct LapackThread {
    void *packing_buffer;
} LapackThread;

typedef enum LapackOutcome {
    LAPACK_SOLVED,
    LAPACK_UNSOLVABLE, /* No convergence, or not positive definite. */
    LAPACK_STOPPED,
    LAPACK_OUT_OF_MEMORY,
} LapackOutcome;

typedef bool StopQuestion(void *context);

typedef struct Lapack {
    /* Fills in the lengths of the workspaces, from the sizes and the options. */
    void (*measure)(MatrixProblem *problem);
    /* For an `a` that is not empty. Any number of threads may be in it, each with a LapackThread of its own. */
    LapackOutcome (*solve)(MatrixProblem *problem, LapackThread *thread, StopQuestion *must_stop, void *context);
    void (*release)(LapackThread *thread);
} Lapack;
