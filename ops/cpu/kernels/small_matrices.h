/* Plain loops for real matrices so small that calling LAPACK would cost more than the work. They leave what the plug-in
 * leaves: factors in `a`, solutions in `b`, and pivots, counted from 1, in the integer workspace. */
#pragma once

#include "ops/device/lapack.h"

bool is_small_problem(const MatrixProblem *problem);

/* False for a Cholesky factor that does not exist. */
bool solve_small_problem(MatrixProblem *problem);
