/* What the plug-in libtensorc-onednn.so offers: MATMUL and the three convolutions, in float32 and bfloat16.
 * It reports no errors. What it cannot do, for any reason, our own kernels do. */
#pragma once

#include "ops/device/device.h"

typedef struct OnednnSession OnednnSession;
typedef struct OnednnPlan OnednnPlan;

typedef struct Onednn {
    OnednnSession *(*open)(DeviceHost *host);
    void (*close)(OnednnSession *session);
    /* Finds or makes the plan for a task with no empty input, or gives NULL. It lasts until the next call. */
    OnednnPlan *(*prepare)(OnednnSession *session, const Task *task, size_t *scratch_size);
    /* A matmul's output must already hold its addend. */
    bool (*run)(OnednnSession *session, OnednnPlan *plan, const Task *task, char *scratch);
} Onednn;

#define ONEDNN_PLUGIN "libtensorc-onednn.so"
#define ONEDNN_SYMBOL "tensorc_onednn"
