#include "ops/graph/mode.h"

#include "ops/graph/recording.h"

bool runtime_leave_graph(Runtime *runtime) {
    runtime->recording_depth--;
    return runtime->recording_depth > 0 || runtime_flush(runtime);
}

bool runtime_synchronize(Runtime *runtime) {
    if (!runtime_flush(runtime))
        return false;
    runtime->may_yet_fail = false;
    return !runtime->gpu || runtime->gpu->synchronize(runtime->gpu);
}

bool runtime_flush_fallible(Runtime *runtime) {
    Recording *recording = runtime->recording;
    if (recording->fallible || runtime->may_yet_fail)
        return runtime_synchronize(runtime);
    recording->writes_precede_try = recording->journal.since_flush != NULL;
    return true;
}
