/* Making and setting up a Runtime, which puts together all the floors of ops/. tensor/state.h says what it holds. */
#pragma once

#include "ops/graph/mode.h"

/* NULL, with `error` set, if it fails. Every tensor, variable and tape must be gone before runtime_free. */
Runtime *runtime_new(Allocator *allocator, Error *error);
void runtime_free(Runtime *runtime);

/* Chooses where later operations run; tensors move on first use. The error says why there is no GPU. */
bool runtime_use_gpu(Runtime *runtime, bool gpu);
/* Says which GPU is meant. One that is open is swapped for it, unless it has been given tensors. */
bool runtime_choose_gpu(Runtime *runtime, int number);
bool runtime_set_fusion(Runtime *runtime, bool fusion);
