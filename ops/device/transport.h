/* What the plug-in libtensorc-mpi.so exports: a table of this type, under TRANSPORT_NAME.
 * A function that fails fills the error, and gives NULL or false. */
#pragma once

#include "ops/device/collective.h"

typedef struct Channel Channel;

typedef struct Place {
    int rank, size;             /* In the job. */
    int local_rank, local_size; /* Among the processes of this machine. */
} Place;

typedef struct Transport {
    /* Joins the job, if this process has not yet. The job ends with the process: cleanly only if its status is 0. */
    bool (*start)(Place *place, Error *error);
    /* Called by each of the job's `ranks`, and by no other. */
    Channel *(*open)(const int ranks[], int count, Error *error);
    void (*close)(Channel *channel);
    bool (*run_collective)(Channel *channel, const Collective *collective, Error *error);
} Transport;

#define TRANSPORT_NAME "tensorc_transport"
