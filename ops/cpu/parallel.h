/* The CPU device's threads.
 *
 * A job is cut into pieces, and each thread starts on its own share and then takes from the others'. The caller waits
 * only for pieces that have been started, never for a thread to arrive. So a thread that is asleep, has no core, could
 * not be made, or was lost in a fork costs nothing but its help. */
#pragma once

#include "lang/base/allocator.h"

enum { MAX_THREADS = 64 };

typedef struct Workers Workers;
typedef void RangeBody(void *context, int64_t begin, int64_t end, int thread);

/* `*place` starts as NULL. The caller is thread 0. A body must not start another job. */
void workers_run(Workers **place, Allocator *allocator, int threads, int64_t count, RangeBody *body, void *context);

/* `workers` may be NULL. */
void workers_free(Workers *workers, Allocator *allocator);
