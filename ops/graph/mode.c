#include "ops/graph/mode.h"

#include "ops/graph/recording.h"

bool runtime_leave_graph(Runtime *runtime) {
    return --runtime->recording_depth > 0 || runtime_flush(runtime);
}

bool runtime_synchronize(Runtime *runtime) {
    if (!runtime_flush(runtime))
        return false;
    runtime->may_yet_fail = false;
    return !runtime->gpu || runtime->gpu->synchronize(runtime->gpu);
}

bool runtime_flush_fallible(Runtime *runtime) {
    return !(runtime->recording->fallible || runtime->may_yet_fail) || runtime_synchronize(runtime);
}
