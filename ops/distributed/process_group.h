/* Process groups, and the operations in which all the members of one take part.
 * MPI carries tensors on the CPU; a device that can carries its own. */
#pragma once

#include "ops/device/transport.h"
#include "ops/tensor/state.h"

/* It lasts as long as the runtime, since a tape may name it. */
typedef struct ProcessGroup {
    struct ProcessGroup *next;
    const Transport *transport;
    Channel *channel;
    void *on_device; /* The GPU's own, made at its first collective. */
    int rank, size;
} ProcessGroup;

/* Joins the job that launched this process, and fills in the runtime's `place`; with no launcher, that is a job of one.
 */
bool job_join(Runtime *runtime);

/* Called by each of the job's `ranks`, of which this process is the `rank`th. */
ProcessGroup *process_group_new(Runtime *runtime, const int ranks[], int size, int rank);
void process_groups_free(Runtime *runtime);

/* Gathering and scattering go along the first axis. `combine` and `root` matter only to the collectives that use them.
 * It runs at once in Graph mode too, so that all members communicate in the script's order. */
Tensor *tensor_collective(Runtime *runtime, ProcessGroup *process_group, CollectiveKind kind, Tensor *x,
                          Combine combine, int root);
