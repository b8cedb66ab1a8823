/* What the plug-in libtensorc-mpi.so exports: a table of this type, under TRANSPORT_NAME.
 * A function that fails fills the error, and gives NULL or false. */
#pragma once

#include "ops/device/collective.h"

#include <signal.h>

typedef struct Channel Channel;

typedef struct Place {
    int rank, size;             /* In the job. */
    int local_rank, local_size; /* Among the processes of this machine. */
} Place;

enum { SIGNAL_COUNT = 32 };

typedef struct SignalActions {
    struct sigaction actions[SIGNAL_COUNT];
} SignalActions;

typedef struct Transport {
    /* Joins the job, if this process has not yet. The job ends with the process: cleanly only if its status is 0.
     * `hosts_own` is from before the plug-in was loaded, and is put back, since MPI's libraries install handlers. */
    bool (*start)(Place *place, const SignalActions *hosts_own, Error *error);
    /* Called by each of the job's `ranks`, and by no other. */
    Channel *(*open)(const int ranks[], int count, Error *error);
    void (*close)(Channel *channel);
    bool (*run_collective)(Channel *channel, const Collective *collective, Error *error);
} Transport;

#define TRANSPORT_NAME "tensorc_transport"
