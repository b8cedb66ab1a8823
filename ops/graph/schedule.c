/* The second half of planning: the order of the kernels, each group's program, and when memory can be reused. */
#include "ops/graph/partition.h"

/* How far the search for what a cluster waits on has got. */
typedef struct Visit {
    uint32_t cluster, node, edge;
} Visit;

typedef struct Scheduler {
    Runtime *runtime;
    const Recording *recording;
    Plan *plan;
    Partition partition;
    uint32_t *uses_left;    /* For each node, by the launches that are still to come. */
    uint8_t *step_of;       /* For each node of the group being written. */
    uint32_t *next_sibling; /* For each node: see `find_siblings`. 0 is none. */
    Visit *stack;
    bool *seen, *is_late;  /* For each cluster. */
    bool *awaits_epilogue; /* For each cluster: see `find_epilogues`. */
} Scheduler;

static uint8_t push_step(Group *group, Step step) {
    group->steps[group->step_count] = step;
    return group->step_count++;
}

static uint8_t load(Scheduler *self, FusedLaunch *fused, uint32_t node, uint32_t edge) {
    const Plan *plan = self->plan;
    Group *group = &fused->group;
    Step step = {.kind = STEP_LOAD,
                 .dtype = plan->edges[edge].dtype,
                 .operand = group->input_count,
                 .per_row = node_reads_rows(&plan->nodes[node]) && !fused->rows_only,
                 .immediate = plan->edges[edge].kind == EDGE_IMMEDIATE};
    for (uint8_t i = 0; i < group->step_count && edge_is_whole(&plan->edges[edge]); i++) {
        const Step *earlier = &group->steps[i];
        if (earlier->kind != STEP_LOAD || earlier->dtype != step.dtype || earlier->per_row != step.per_row)
            continue;
        uint32_t other = fused->operands[earlier->operand].place;
        if (edge_is_whole(&plan->edges[other]) && plan->sources[other] == plan->sources[edge])
            return i;
    }
    fused->operands[group->input_count].place = edge;
    fused->operands[group->input_count++].reader = node;
    return push_step(group, step);
}

/* The step that has the value of step `narrow` as float32. */
static uint8_t widen(Group *group, uint8_t narrow) {
    for (uint8_t i = narrow; i < group->step_count; i++) {
        const Step *step = &group->steps[i];
        bool is_cast = step->kind == STEP_COMPUTE && step->primitive == PRIMITIVE_CAST;
        if (is_cast && step->dtype == DTYPE_FLOAT32 && step->arguments[0] == narrow)
            return i;
    }
    return push_step(group, (Step){.kind = STEP_COMPUTE,
                                   .primitive = PRIMITIVE_CAST,
                                   .dtype = DTYPE_FLOAT32,
                                   .per_row = group->steps[narrow].per_row,
                                   .arguments = {narrow}});
}

static void compute(Scheduler *self, FusedLaunch *fused, uint32_t node) {
    static const Primitive combining[] = {
        [COMBINE_ADD] = PRIMITIVE_ADD, [COMBINE_MAXIMUM] = PRIMITIVE_MAXIMUM, [COMBINE_MINIMUM] = PRIMITIVE_MINIMUM};
    const Node *own = &self->plan->nodes[node];
    const Vertex *vertices = self->partition.vertices;
    bool reduces = own->primitive == PRIMITIVE_REDUCE;
    Step step = {.kind = reduces ? STEP_REDUCE : STEP_COMPUTE,
                 .primitive = reduces ? combining[own->combine] : own->primitive,
                 .dtype = own->dtype,
                 .per_row = own->columns || (own->per_row && !fused->rows_only)};
    for (uint32_t edge = own->first_edge; edge < node_edges_end(self->recording, node); edge++) {
        uint32_t source = self->plan->sources[edge];
        bool inside = source != NO_NODE && vertices[source].cluster == vertices[node].cluster;
        uint8_t argument = inside ? self->step_of[source] : load(self, fused, node, edge);
        step.arguments[edge - own->first_edge] =
            self->plan->edges[edge].widens ? widen(&fused->group, argument) : argument;
    }
    fused->group.has_rows |= reduces && !own->columns;
    fused->group.has_columns |= own->columns;
    self->step_of[node] = push_step(&fused->group, step);
}

static bool dies_here(const Scheduler *self, uint32_t node) {
    return self->uses_left[node] == 0 && !self->plan->nodes[node].live;
}

static int readers_of(const Plan *plan, const FusedLaunch *fused, uint32_t source) {
    int readers = 0;
    for (int i = 0; i < fused->group.input_count; i++)
        readers += plan->sources[fused->operands[i].place] == source;
    return readers;
}

/* Whether `store` may write where `step` reads: an input that is dead after this group, and is read once, whole. */
static bool can_replace(const Scheduler *self, const FusedLaunch *fused, const Step *store, const Step *step) {
    if (step->kind != STEP_LOAD || step->per_row || step->dtype != store->dtype)
        return false;
    const Plan *plan = self->plan;
    uint32_t edge = fused->operands[step->operand].place;
    uint32_t source = plan->sources[edge];
    return edge_is_whole(&plan->edges[edge]) && dies_here(self, source) && readers_of(plan, fused, source) == 1;
}

/* An input that has been loaded by now, and is not yet `taken`. A saved one is best: the script has none of those. */
static uint8_t replaceable_input(const Scheduler *self, const FusedLaunch *fused, const Step *store, uint32_t taken) {
    const Plan *plan = self->plan;
    const Group *group = &fused->group;
    /* Other devices may load a row again after they have stored part of it. */
    if (store->per_row || (group->has_rows && plan->device != self->runtime->cpu))
        return NO_OPERAND;
    uint8_t first = NO_OPERAND;
    for (const Step *step = group->steps; step < store; step++) {
        if (!can_replace(self, fused, store, step) || taken >> step->operand & 1)
            continue;
        uint32_t source = plan->sources[fused->operands[step->operand].place];
        if (plan->nodes[source].saved)
            return step->operand;
        if (first == NO_OPERAND)
            first = step->operand;
    }
    return first;
}

static void write_group(Scheduler *self, const Cluster *cluster, FusedLaunch *fused) {
    Group *group = &fused->group;
    uint32_t outputs[GROUP_MAX_OPERANDS];
    fused->rows_only = cluster->rows_only;
    fused->row_rank = cluster->row_rank;
    fused->column_rank = cluster->column_rank;
    for (uint32_t node = cluster->first; node != NO_NODE; node = self->partition.vertices[node].next) {
        compute(self, fused, node);
        if (dies_here(self, node))
            continue;
        const Step *value = &group->steps[self->step_of[node]];
        outputs[group->output_count] = node;
        push_step(group, (Step){.kind = STEP_STORE,
                                .dtype = value->dtype,
                                .per_row = value->per_row,
                                .operand = group->output_count++,
                                .arguments = {self->step_of[node]}});
    }
    uint32_t taken = 0;
    for (Step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (step->kind != STEP_STORE)
            continue;
        uint32_t node = outputs[step->operand];
        step->operand += group->input_count;
        fused->operands[step->operand].place = node;
        uint8_t replaced = replaceable_input(self, fused, step, taken);
        fused->operands[step->operand].replaces = replaced;
        if (replaced != NO_OPERAND)
            taken |= 1u << replaced;
    }
}

static bool can_run_in_place(const Scheduler *self, uint32_t node) {
    const Plan *plan = self->plan;
    const Node *own = &plan->nodes[node];
    uint32_t first = own->first_edge;
    if (!descriptor_of(own->primitive)->overwrites && !primitive_is_elementwise(own->primitive))
        return false;
    bool fits_first = edge_is_whole(&plan->edges[first]) && plan->edges[first].dtype == own->dtype;
    if (!fits_first || !dies_here(self, plan->sources[first]))
        return false;
    for (uint32_t edge = first + 1; edge < node_edges_end(self->recording, node); edge++)
        if (plan->sources[edge] == plan->sources[first])
            return false;
    return true;
}

/* Counts the cluster's uses off, and lists the results that are in memory and have no more. */
static bool list_deaths(Scheduler *self, const Cluster *cluster) {
    Plan *plan = self->plan;
    const Vertex *vertices = self->partition.vertices;
    for (uint32_t node = cluster->first; node != NO_NODE; node = vertices[node].next) {
        if (dies_here(self, node) && !array_push(self->runtime->allocator, &plan->deaths, node))
            return false;
        for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(self->recording, node); edge++) {
            uint32_t source = plan->sources[edge];
            if (source == NO_NODE)
                continue;
            self->uses_left[source]--;
            bool is_in_memory = vertices[source].cluster != vertices[node].cluster;
            if (is_in_memory && dies_here(self, source) && !array_push(self->runtime->allocator, &plan->deaths, source))
                return false;
        }
    }
    return true;
}

/* The latest launch, if it is a convolution that the cluster may be the epilogue of. */
static Launch *convolution_before(const Scheduler *self, const Cluster *cluster) {
    const Plan *plan = self->plan;
    const Vertex *vertices = self->partition.vertices;
    Launch *latest = plan->launches.count > 0 ? &plan->launches.items[plan->launches.count - 1] : NULL;
    if (!latest || !self->awaits_epilogue[vertices[latest->node].cluster])
        return NULL;
    for (uint32_t node = cluster->first; node != NO_NODE; node = vertices[node].next)
        for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(self->recording, node); edge++)
            if (plan->sources[edge] == latest->node)
                return latest;
    return NULL;
}

static bool launch_cluster(Scheduler *self, const Cluster *cluster) {
    Runtime *runtime = self->runtime;
    Plan *plan = self->plan;
    if (!list_deaths(self, cluster) || !array_reserve(runtime->allocator, &plan->launches, 1))
        return error_out_of_memory(&runtime->error);
    Launch *convolution = convolution_before(self, cluster), *launch = &plan->launches.items[plan->launches.count++];
    *launch = (Launch){.node = cluster->first, .deaths_end = (uint32_t)plan->deaths.count, .feeds = NO_OPERAND};
    if (cluster->members == 1 && cluster->casts == 0 && !convolution) {
        launch->in_place = can_run_in_place(self, cluster->first);
        for (int i = 0; i + 1 < primitive_result_count(plan->nodes[launch->node].primitive); i++)
            launch->unused_results |= (self->partition.vertices[launch->node + 1 + i].cluster == NO_NODE) << i;
        return true;
    }
    launch->fused = memory_allocate_zeroed(runtime->allocator, 1, sizeof *launch->fused);
    if (!launch->fused)
        return error_out_of_memory(&runtime->error);
    write_group(self, cluster, launch->fused);
    for (uint8_t i = 0; convolution && i < launch->fused->group.input_count; i++)
        if (plan->sources[launch->fused->operands[i].place] == convolution->node)
            convolution->feeds = i;
    launch->fused->compiled = plan->device->compile(plan->device, &launch->fused->group);
    return launch->fused->compiled != NULL;
}

/* The next cluster that this one reads from and that has not been seen, or NO_NODE. */
static uint32_t next_producer(const Scheduler *self, Visit *visit) {
    const Vertex *vertices = self->partition.vertices;
    for (;;) {
        while (visit->edge < node_edges_end(self->recording, visit->node)) {
            uint32_t source = self->plan->sources[visit->edge++];
            if (source != NO_NODE && vertices[source].cluster != NO_NODE && !self->seen[vertices[source].cluster])
                return vertices[source].cluster;
        }
        visit->node = vertices[visit->node].next;
        if (visit->node == NO_NODE)
            return NO_NODE;
        visit->edge = self->plan->nodes[visit->node].first_edge;
    }
}

/* The left side of a matmul that takes all of that, and whose other operands are at hand from the start; or NO_NODE. */
static uint32_t left_of_projection(const Scheduler *self, uint32_t node) {
    const Plan *plan = self->plan;
    uint32_t first = plan->nodes[node].first_edge;
    bool will_run = self->partition.vertices[node].cluster != NO_NODE;
    Primitive primitive = plan->nodes[node].primitive;
    bool multiplies = primitive == PRIMITIVE_MATMUL || primitive == PRIMITIVE_QUANTIZED_MATMUL;
    if (!multiplies || !will_run || !edge_is_whole(&plan->edges[first]))
        return NO_NODE;
    for (uint32_t edge = first + 1; edge < node_edges_end(self->recording, node); edge++)
        if (plan->nodes[plan->sources[edge]].primitive != NODE_INPUT)
            return NO_NODE;
    return plan->sources[first];
}

/* Links the projections of each tensor, such as attention's three. Side by side, a GPU can run them as one launch. */
static bool find_siblings(Scheduler *self, Arena *arena) {
    uint32_t *latest = arena_allocate(arena, self->plan->node_count, sizeof *latest);
    for (uint32_t node = 0; latest && node < self->plan->node_count; node++) {
        uint32_t left = left_of_projection(self, node);
        if (left == NO_NODE)
            continue;
        if (latest[left])
            self->next_sibling[latest[left]] = node;
        latest[left] = node;
    }
    return latest != NULL;
}

static bool launch_with_siblings(Scheduler *self, const Cluster *cluster) {
    if (!launch_cluster(self, cluster))
        return false;
    for (uint32_t node = self->next_sibling[cluster->first]; node; node = self->next_sibling[node]) {
        uint32_t sibling = self->partition.vertices[node].cluster;
        if (self->seen[sibling])
            break;
        self->seen[sibling] = true;
        if (!launch_cluster(self, &self->partition.clusters[sibling]))
            return false;
    }
    return true;
}

/* Launches a cluster, after all that it waits on. */
static bool launch_with_producers(Scheduler *self, uint32_t root) {
    const Cluster *clusters = self->partition.clusters;
    size_t depth = 0;
    uint32_t next = root;
    do {
        if (next != NO_NODE) {
            uint32_t first = clusters[next].first;
            self->seen[next] = true;
            self->stack[depth++] = (Visit){next, first, self->plan->nodes[first].first_edge};
        }
        next = next_producer(self, &self->stack[depth - 1]);
        if (next != NO_NODE)
            continue;
        depth--;
        if (!launch_with_siblings(self, &clusters[self->stack[depth].cluster]))
            return false;
    } while (depth > 0);
    return true;
}

/* ---- The commit ---- */

/* Whether it can fail only for want of memory that commit.c can take beforehand. */
static bool is_safe(const Plan *plan, const Cluster *cluster) {
    Primitive primitive = plan->nodes[cluster->first].primitive;
    if (cluster->members == 1)
        return primitive_is_elementwise(primitive) || primitive == PRIMITIVE_UPDATE;
    return (cluster->row_rank <= 1 || cluster->rows_only) && !cluster->column_rank;
}

static bool reads_saved_input(const Scheduler *self, uint32_t node) {
    const Plan *plan = self->plan;
    for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(self->recording, node); edge++)
        if (edge_is_whole(&plan->edges[edge]) && plan->nodes[plan->sources[edge]].saved)
            return true;
    return false;
}

static bool reads_late_cluster(const Scheduler *self, uint32_t node) {
    const Plan *plan = self->plan;
    for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(self->recording, node); edge++) {
        uint32_t source = plan->sources[edge];
        uint32_t cluster = source == NO_NODE ? NO_NODE : self->partition.vertices[source].cluster;
        if (cluster != NO_NODE && self->is_late[cluster])
            return true;
    }
    return false;
}

/* Late clusters are put off until all else has run, unless something needs them. They are the safe ones that may
 * overwrite a saved input, those that follow from them, and the whole stretch that the last of them ends: that is the
 * optimizer, whose parts would otherwise be torn apart. */
static void find_late_clusters(Scheduler *self) {
    const Plan *plan = self->plan;
    const Partition *partition = &self->partition;
    uint32_t stretch_end = 0;
    for (uint32_t node = 0; node < plan->node_count; node++) {
        uint32_t cluster = partition->vertices[node].cluster;
        if (cluster == NO_NODE || !is_safe(plan, &partition->clusters[cluster]))
            continue;
        bool overwrites = reads_saved_input(self, node);
        self->is_late[cluster] |= overwrites || reads_late_cluster(self, node);
        stretch_end = overwrites ? node : stretch_end;
    }
    for (uint32_t node = stretch_end; node-- > 0;) {
        uint32_t cluster = partition->vertices[node].cluster;
        if (cluster == NO_NODE)
            continue;
        if (!is_safe(plan, &partition->clusters[cluster]))
            break;
        self->is_late[cluster] = true;
    }
}

static bool buries_saved_input(const Plan *plan, size_t launch) {
    for (size_t death = deaths_begin(plan, launch); death < plan->launches.items[launch].deaths_end; death++)
        if (plan->nodes[plan->deaths.items[death]].saved)
            return true;
    return false;
}

/* The commit comes as late as it can, with only safe launches after it. */
static void place_commit(const Scheduler *self) {
    Plan *plan = self->plan;
    plan->commit = plan->launches.count;
    for (size_t launch = plan->launches.count; launch-- > 0;) {
        uint32_t cluster = self->partition.vertices[plan->launches.items[launch].node].cluster;
        if (!is_safe(plan, &self->partition.clusters[cluster]))
            break;
        if (buries_saved_input(plan, launch))
            plan->commit = launch;
    }
}

/* ---- The order ---- */

/* A convolution that one elementwise kernel alone reads is put off until that needs it. The two then run side by side,
 * after the small kernels that prepare a batch norm's scale, and may turn out to be one: see epilogue.h. */
static void find_epilogues(Scheduler *self) {
    const Plan *plan = self->plan;
    const Vertex *vertices = self->partition.vertices;
    for (uint32_t node = 0; node < plan->node_count; node++) {
        uint32_t index = vertices[node].cluster;
        if (index == NO_NODE || !plan->nodes[node].fusable || self->is_late[index] ||
            self->partition.clusters[index].row_rank || self->partition.clusters[index].column_rank)
            continue;
        for (uint32_t edge = plan->nodes[node].first_edge; edge < node_edges_end(self->recording, node); edge++) {
            uint32_t source = plan->sources[edge];
            bool reads_convolution =
                plan->edges[edge].same_shape && plan->nodes[source].primitive == PRIMITIVE_CONVOLVE;
            if (reads_convolution && vertices[source].uses == 1 && !plan->nodes[source].live)
                self->awaits_epilogue[vertices[source].cluster] = true;
        }
    }
}

/* Each cluster runs where its last node was recorded, or sooner if another needs it. Keeping near the script's own
 * order keeps near the memory that PyNative mode would hold. */
static bool launch_all(Scheduler *self, bool late) {
    const Partition *partition = &self->partition;
    for (uint32_t node = 0; node < self->plan->node_count; node++) {
        uint32_t cluster = partition->vertices[node].cluster;
        bool ends_cluster = cluster != NO_NODE && partition->clusters[cluster].last == node;
        bool is_due =
            ends_cluster && !self->seen[cluster] && self->is_late[cluster] == late && !self->awaits_epilogue[cluster];
        if (is_due && !launch_with_producers(self, cluster))
            return false;
    }
    return true;
}

static bool schedule(Scheduler *self, Arena *arena) {
    size_t count = self->plan->node_count;
    self->uses_left = arena_allocate(arena, count, sizeof *self->uses_left);
    self->step_of = arena_allocate(arena, count, sizeof *self->step_of);
    self->next_sibling = arena_allocate(arena, count, sizeof *self->next_sibling);
    self->stack = arena_allocate(arena, count, sizeof *self->stack);
    self->seen = arena_allocate(arena, count, sizeof *self->seen);
    self->is_late = arena_allocate(arena, count, sizeof *self->is_late);
    self->awaits_epilogue = arena_allocate(arena, count, sizeof *self->awaits_epilogue);
    bool has_memory = self->awaits_epilogue && self->uses_left && self->step_of && self->next_sibling && self->stack &&
                      self->seen && self->is_late;
    if (!has_memory || !partition_recording(self->recording, self->plan, arena, &self->partition))
        return error_out_of_memory(&self->runtime->error);
    if (self->plan->device != self->runtime->cpu && !find_siblings(self, arena))
        return error_out_of_memory(&self->runtime->error);
    for (size_t node = 0; node < count; node++)
        self->uses_left[node] = self->partition.vertices[node].uses;
    find_late_clusters(self);
    if (self->plan->fusion && self->plan->device->takes_epilogues)
        find_epilogues(self);
    if (!launch_all(self, false) || !launch_all(self, true))
        return false;
    place_commit(self);
    return true;
}

bool plan_build(Runtime *runtime, Plan *plan) {
    Arena arena = {.allocator = runtime->allocator};
    Scheduler self = {.runtime = runtime, .recording = runtime->recording, .plan = plan};
    bool done = schedule(&self, &arena);
    arena_free(&arena);
    return done;
}
