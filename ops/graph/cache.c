/* The plans that have been made, most recently used first. A loop finds its plan at or near the front. */
#include "ops/graph/plan.h"

#include <string.h>

enum { MOST_PLANS = 512, MOST_PLAN_BYTES = 32 << 20 };

static void plan_free(Runtime *runtime, Plan *plan) {
    Allocator *allocator = runtime->allocator;
    for (size_t i = 0; i < COUNT_OF(plan->memos); i++)
        if (plan->memos[i])
            plan->device->forget(plan->device, plan->memos[i]);
    for (size_t i = 0; i < plan->launches.count; i++) {
        FusedLaunch *fused = plan->launches.items[i].fused;
        if (fused && fused->compiled)
            plan->device->discard(plan->device, fused->compiled);
        memory_free(allocator, fused, sizeof *fused);
    }
    array_free(allocator, &plan->launches);
    array_free(allocator, &plan->deaths);
    memory_free(allocator, plan->nodes, plan->node_count * sizeof *plan->nodes);
    memory_free(allocator, plan->edges, plan->edge_count * sizeof *plan->edges);
    memory_free(allocator, plan->sources, plan->edge_count * sizeof *plan->sources);
    memory_free(allocator, plan, sizeof *plan);
}

static void free_from(Runtime *runtime, Plan **link) {
    while (*link) {
        Plan *plan = *link;
        *link = plan->next;
        plan_free(runtime, plan);
    }
}

void plans_free(Runtime *runtime) {
    free_from(runtime, &runtime->plans);
}

static void evict(Runtime *runtime) {
    Plan **link = &runtime->plans->next;
    for (size_t count = 1, bytes = 0; *link && count < MOST_PLANS; count++) {
        bytes += (*link)->bytes;
        if (bytes >= MOST_PLAN_BYTES)
            break;
        link = &(*link)->next;
    }
    free_from(runtime, link);
}

static bool fuses(const Runtime *runtime) {
    return runtime->fusion && !runtime->never_fuse;
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return size == 0 || memcmp(a, b, size) == 0;
}

static bool fits(const Plan *plan, const Recording *recording, bool fusion) {
    if (plan->node_count != recording->nodes.count || plan->edge_count != recording->edges.count)
        return false;
    if (plan->device != recording->device || plan->fusion != fusion)
        return false;
    return same_bytes(plan->nodes, recording->nodes.items, plan->node_count * sizeof *plan->nodes) &&
           same_bytes(plan->edges, recording->edges.items, plan->edge_count * sizeof *plan->edges);
}

static void *copy_of(Allocator *allocator, const void *bytes, size_t size) {
    void *copy = memory_allocate(allocator, size);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

static Plan *plan_new(Runtime *runtime) {
    Allocator *allocator = runtime->allocator;
    const Recording *recording = runtime->recording;
    size_t bytes_before = allocator->live_bytes;
    Plan *plan = memory_allocate(allocator, sizeof *plan);
    if (!plan) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *plan = (Plan){.device = recording->device,
                   .fusion = fuses(runtime),
                   .node_count = recording->nodes.count,
                   .edge_count = recording->edges.count};
    plan->nodes = copy_of(allocator, recording->nodes.items, plan->node_count * sizeof *plan->nodes);
    plan->edges = copy_of(allocator, recording->edges.items, plan->edge_count * sizeof *plan->edges);
    plan->sources = memory_allocate(allocator, plan->edge_count * sizeof *plan->sources);
    bool has_key = plan->nodes && plan->edges && plan->sources;
    if (!has_key)
        error_out_of_memory(&runtime->error);
    if (has_key && plan_build(runtime, plan)) {
        plan->bytes = allocator->live_bytes > bytes_before ? allocator->live_bytes - bytes_before : 0;
        return plan;
    }
    plan_free(runtime, plan);
    return NULL;
}

Plan *plan_for_recording(Runtime *runtime) {
    Plan **link = &runtime->plans;
    while (*link && !fits(*link, runtime->recording, fuses(runtime)))
        link = &(*link)->next;
    bool hit = *link != NULL;
    Plan *plan = hit ? *link : plan_new(runtime);
    if (!plan)
        return NULL;
    if (hit)
        *link = plan->next;
    plan->next = runtime->plans;
    runtime->plans = plan;
    if (hit) {
        runtime->counters.plan_hits++;
    } else {
        runtime->counters.plans++;
        evict(runtime);
    }
    return plan;
}
