/* Each matrix primitive in LAPACK's routines. They are called inside a session (session.c). */
#pragma once

#include "ops/device/lapack.h"

void measure_problem(MatrixProblem *problem);

/* False if LAPACK finds no answer. */
bool solve_problem(MatrixProblem *problem);
