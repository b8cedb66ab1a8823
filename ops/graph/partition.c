#include "ops/graph/partition.h"

/* Merging two groups can make a cycle through a node outside both. So each node first gets a stage, such that an edge
 * which cannot be fused always leads to a later one; nodes of one stage that fusable edges connect can then be merged
 * freely, and so can those that read all of one input. Such a family is cut into clusters, in recorded order, wherever
 * one kernel could not hold more. A kernel works on rows or sums columns, never both: so in a family that does both,
 * the column sums, and the nodes that only they need, make clusters of their own. */
typedef struct Note {
    uint32_t stage, latest_stage;
    uint32_t family;           /* A union-find forest. */
    uint32_t open_clusters[2]; /* Of a family's root. The second is for columns. */
    uint32_t uses_left;        /* By nodes that have not joined its cluster. */
    uint32_t loaded_by;        /* One more than the last cluster that read all of it. */
    Dtype loaded_as;
    bool needed;
    bool has_rows;                    /* Of a family's root. */
    bool follows_rows;                /* It waits on a reduction of rows in its own stage. */
    bool feeds_columns, feeds_others; /* What reads it in its own stage. */
} Note;

typedef struct Partitioner {
    const Recording *recording;
    Plan *plan;
    Partition *partition;
    Note *notes;
} Partitioner;

/* 2^32 over the golden ratio. */
#define HASH_FACTOR 0x9e3779b1u

#define FOR_EDGES(edge, node)                                                                                          \
    for (uint32_t edge = self->plan->nodes[node].first_edge, end = node_edges_end(self->recording, node);              \
         (edge) < end; (edge)++)

/* For a hash table with two to four places for each node. */
static uint32_t table_mask(const Plan *plan) {
    return (4u << (31 - __builtin_clz((uint32_t)plan->node_count))) - 1;
}

/* Numbers differ from run to run and views from edge to edge, so only whole edges show that work is repeated.
 * Work on widened elements is cheaper to do again than to store. */
static bool hash_work(const Partitioner *self, uint32_t node, uint32_t *hash) {
    const Plan *plan = self->plan;
    if (!primitive_is_elementwise(plan->nodes[node].primitive) || plan->nodes[node].per_row)
        return false;
    *hash = plan->nodes[node].primitive;
    FOR_EDGES (edge, node) {
        if (!plan->edges[edge].same_shape || plan->edges[edge].widens)
            return false;
        *hash = (*hash ^ plan->sources[edge]) * HASH_FACTOR;
    }
    *hash ^= *hash >> 15;
    return true;
}

static bool same_work(const Plan *plan, const Node *a, const Node *b) {
    if (a->primitive != b->primitive || a->dtype != b->dtype)
        return false;
    for (int i = 0; i < primitive_arity(a->primitive); i++) {
        uint32_t one = a->first_edge + (uint32_t)i, other = b->first_edge + (uint32_t)i;
        bool read_alike =
            plan->edges[one].dtype == plan->edges[other].dtype && plan->edges[one].kind == plan->edges[other].kind;
        if (plan->sources[one] != plan->sources[other] || !read_alike)
            return false;
    }
    return true;
}

/* Points every edge at the first node that does its source's work. Each hash remembers one node, which is enough. */
static bool merge_repeats(Partitioner *self, Arena *arena) {
    Plan *plan = self->plan;
    uint32_t mask = table_mask(plan);
    uint32_t *seen = arena_allocate(arena, (size_t)mask + 1, sizeof *seen);
    uint32_t *stand_in = arena_allocate(arena, plan->node_count, sizeof *stand_in);
    if (!seen || !stand_in)
        return false;
    for (uint32_t node = 0, hash; node < plan->node_count; node++) {
        stand_in[node] = node;
        FOR_EDGES (edge, node)
            plan->sources[edge] =
                plan->edges[edge].kind == EDGE_IMMEDIATE ? NO_NODE : stand_in[plan->edges[edge].source];
        if (!hash_work(self, node, &hash))
            continue;
        uint32_t *earlier = &seen[hash & mask];
        if (*earlier && !plan->nodes[node].live && same_work(plan, &plan->nodes[node], &plan->nodes[*earlier - 1]))
            stand_in[node] = *earlier - 1;
        else
            *earlier = node + 1;
    }
    return true;
}

static void find_needed(Partitioner *self) {
    for (uint32_t node = (uint32_t)self->plan->node_count; node-- > 0;) {
        const Node *own = &self->plan->nodes[node];
        Vertex *vertices = self->partition->vertices;
        vertices[node].cluster = vertices[node].next = NO_NODE;
        if (own->primitive == NODE_INPUT)
            continue;
        bool is_read = own->live || vertices[node].uses > 0;
        if (!is_read && !descriptor_of(own->primitive)->fallible)
            continue;
        self->notes[node].needed = true;
        FOR_EDGES (edge, node)
            if (self->plan->sources[edge] != NO_NODE)
                vertices[self->plan->sources[edge]].uses++;
    }
}

/* Whether the edge comes from a node that will run; then `gap` is the least difference between their stages. */
static bool orders(const Partitioner *self, uint32_t edge, uint32_t *source, uint32_t *gap) {
    *source = self->plan->sources[edge];
    *gap = self->plan->edges[edge].kind < EDGE_FUSABLE;
    return *source != NO_NODE && self->notes[*source].needed;
}

/* As early as can be, and then each fusable node as late as can be, so that it joins those that use it. */
static void assign_stages(Partitioner *self) {
    Note *notes = self->notes;
    uint32_t source, gap;
    for (uint32_t node = 0; node < self->plan->node_count; node++) {
        notes[node].latest_stage = UINT32_MAX;
        FOR_EDGES (edge, node)
            if (orders(self, edge, &source, &gap) && notes[node].stage < notes[source].stage + gap)
                notes[node].stage = notes[source].stage + gap;
    }
    for (uint32_t node = (uint32_t)self->plan->node_count; node-- > 0;) {
        if (!notes[node].needed)
            continue;
        bool may_join_users = self->plan->nodes[node].fusable && !self->plan->nodes[node].columns;
        if (may_join_users && notes[node].latest_stage != UINT32_MAX)
            notes[node].stage = notes[node].latest_stage;
        FOR_EDGES (edge, node)
            if (orders(self, edge, &source, &gap) && notes[source].latest_stage > notes[node].stage - gap)
                notes[source].latest_stage = notes[node].stage - gap;
    }
}

static uint32_t family_of(Note *notes, uint32_t node) {
    while (notes[node].family != node) {
        uint32_t parent = notes[node].family;
        notes[node].family = notes[parent].family;
        node = notes[node].family;
    }
    return node;
}

static void merge_families(Note *notes, uint32_t node, uint32_t relative) {
    uint32_t root = family_of(notes, relative);
    notes[family_of(notes, node)].family = root;
}

/* Whether one of the node's edges can be fused, and comes from its own stage. */
static bool joins_stage(const Partitioner *self, uint32_t node, uint32_t edge, uint32_t *source) {
    uint32_t gap;
    return orders(self, edge, source, &gap) && gap == 0 && self->notes[*source].stage == self->notes[node].stage;
}

static void form_families(Partitioner *self) {
    Note *notes = self->notes;
    for (uint32_t node = 0, source; node < self->plan->node_count; node++) {
        notes[node].family = node;
        notes[node].open_clusters[0] = notes[node].open_clusters[1] = NO_NODE;
        if (!notes[node].needed || !self->plan->fusion)
            continue;
        const Node *own = &self->plan->nodes[node];
        notes[node].follows_rows = own->per_row && !node_reads_rows(own);
        FOR_EDGES (edge, node) {
            if (!joins_stage(self, node, edge, &source))
                continue;
            merge_families(notes, node, source);
            notes[node].follows_rows |= notes[source].follows_rows;
        }
    }
}

/* Nodes of one stage that range over the same value have the same space, and can share one pass over it. */
static bool join_siblings(Partitioner *self, Arena *arena) {
    const Plan *plan = self->plan;
    Note *notes = self->notes;
    uint32_t mask = table_mask(plan);
    struct Reading {
        uint32_t source, reader; /* No node reads anything before an input or a result is there, so 0 is no reader. */
    } *readings = arena_allocate(arena, (size_t)mask + 1, sizeof *readings);
    if (!readings)
        return false;
    for (uint32_t node = 0; plan->fusion && node < plan->node_count; node++) {
        if (!notes[node].needed || !plan->nodes[node].fusable || node_reads_rows(&plan->nodes[node]))
            continue;
        FOR_EDGES (edge, node) {
            if (!plan->edges[edge].same_shape)
                continue;
            uint32_t source = plan->sources[edge];
            struct Reading *earlier = &readings[(source + notes[node].stage * HASH_FACTOR) & mask];
            bool has_sibling = earlier->reader && earlier->source == source;
            if (has_sibling && notes[earlier->reader].stage == notes[node].stage)
                merge_families(notes, node, earlier->reader);
            *earlier = (struct Reading){source, node};
        }
    }
    return true;
}

static bool is_for_columns(const Partitioner *self, uint32_t node) {
    const Node *own = &self->plan->nodes[node];
    const Note *note = &self->notes[node];
    return own->columns || (note->feeds_columns && !note->feeds_others && !own->per_row && !note->follows_rows);
}

static void find_column_work(Partitioner *self) {
    Note *notes = self->notes;
    for (uint32_t node = (uint32_t)self->plan->node_count, source; node-- > 0;) {
        if (!notes[node].needed)
            continue;
        notes[family_of(notes, node)].has_rows |= self->plan->nodes[node].per_row;
        bool feeds_columns = is_for_columns(self, node);
        FOR_EDGES (edge, node)
            if (joins_stage(self, node, edge, &source))
                *(feeds_columns ? &notes[source].feeds_columns : &notes[source].feeds_others) = true;
    }
}

static int count_casts(const Partitioner *self, uint32_t node) {
    int casts = 0;
    FOR_EDGES (edge, node)
        casts += self->plan->edges[edge].widens;
    return casts;
}

static bool can_join(const Cluster *cluster, const Node *node, int casts) {
    /* At worst, the node loads each of its inputs and stores its result. */
    int operands = cluster->loads + cluster->stores + NAMED_INPUTS + 1;
    int steps = operands + cluster->members + 1 + cluster->casts + casts;
    if (operands > GROUP_MAX_OPERANDS || steps > GROUP_MAX_STEPS)
        return false;
    if (node->columns)
        return !cluster->column_rank || cluster->column_rank == node->row_rank;
    if (node->primitive == PRIMITIVE_REDUCE)
        return !cluster->rows_only && (!cluster->row_rank || cluster->row_rank == node->row_rank);
    return node->per_row ? cluster->row_rank == node->row_rank : !cluster->rows_only;
}

static void join(Partitioner *self, uint32_t index, uint32_t node) {
    Cluster *cluster = &self->partition->clusters[index];
    Vertex *vertices = self->partition->vertices;
    const Node *own = &self->plan->nodes[node];
    if (cluster->members++ > 0)
        vertices[cluster->last].next = node;
    cluster->last = node;
    vertices[node].cluster = index;
    if (own->per_row)
        cluster->row_rank = own->row_rank;
    if (own->columns)
        cluster->column_rank = own->row_rank;
    if (!own->fusable)
        return;
    cluster->casts += (uint8_t)count_casts(self, node);
    self->notes[node].uses_left = vertices[node].uses + own->live;
    cluster->stores++;
    FOR_EDGES (edge, node) {
        uint32_t source = self->plan->sources[edge];
        if (source != NO_NODE && vertices[source].cluster == index) {
            self->notes[source].uses_left--;
            if (self->notes[source].uses_left == 0)
                cluster->stores--;
        } else if (edge_is_whole(&self->plan->edges[edge]) && !node_reads_rows(own)) {
            Note *note = &self->notes[source];
            bool is_loaded = note->loaded_by == index + 1 && note->loaded_as == self->plan->edges[edge].dtype;
            if (!is_loaded)
                cluster->loads++;
            note->loaded_by = index + 1;
            note->loaded_as = self->plan->edges[edge].dtype;
        } else {
            cluster->loads++;
        }
    }
}

static void cut_into_clusters(Partitioner *self) {
    Partition *partition = self->partition;
    for (uint32_t node = 0; node < self->plan->node_count; node++) {
        if (!self->notes[node].needed)
            continue;
        const Node *own = &self->plan->nodes[node];
        Note *root = &self->notes[family_of(self->notes, node)];
        uint32_t *open = &root->open_clusters[root->has_rows && is_for_columns(self, node)];
        if (*open == NO_NODE || !can_join(&partition->clusters[*open], own, count_casts(self, node))) {
            *open = partition->cluster_count++;
            partition->clusters[*open] = (Cluster){.first = node, .rows_only = node_reads_rows(own)};
        }
        join(self, *open, node);
    }
}

bool partition_recording(const Recording *recording, Plan *plan, Arena *arena, Partition *partition) {
    Partitioner self = {recording, plan, partition, arena_allocate(arena, plan->node_count, sizeof(Note))};
    *partition = (Partition){arena_allocate(arena, plan->node_count, sizeof(Vertex)),
                             arena_allocate(arena, plan->node_count, sizeof(Cluster)), 0};
    if (!self.notes || !partition->vertices || !partition->clusters || !merge_repeats(&self, arena))
        return false;
    find_needed(&self);
    assign_stages(&self);
    form_families(&self);
    if (!join_siblings(&self, arena))
        return false;
    find_column_work(&self);
    cut_into_clusters(&self);
    return true;
}
