/* Making sure of the last launches of a plan, which overwrite the weights, before the first of them runs.
 *
 * They are elementwise, so only memory can fail them. Their results are placed once on paper: each takes the place of
 * a dying input, or else a block from the pool. Those blocks go back to the pool's cache, where the real run finds
 * them. In a steady training loop every result takes the place of its old value, and no block is needed. */
#include "ops/graph/run.h"

/* Adam computes about one point for each byte of its state without fusion, and a twelfth of that with it. */
enum { MOST_POINTS_PER_SAVED_BYTE = 16 };

static int64_t count_at(const Run *run, uint32_t shape) {
    const int64_t *words = run->words + shape;
    int64_t count = 1;
    for (int axis = 0; axis < words[0]; axis++)
        count *= words[1 + axis];
    return count;
}

bool commit_is_brief(const Run *run) {
    const Plan *plan = run->plan;
    double points = 0, saved_bytes = 0;
    for (size_t i = plan->commit; i < plan->launches.count; i++)
        points += (double)count_at(run, run->details[plan->launches.items[i].node].space);
    for (const JournalEntry *entry = run->runtime->recording->journal.since_flush; entry; entry = entry->next)
        saved_bytes += (double)entry->old->data->size;
    return points <= MOST_POINTS_PER_SAVED_BYTE * saved_bytes;
}

/* ---- Memory ---- */

/* A block that has been taken is `reserved` for a result while that lives, and then spare. */
typedef struct Reservation {
    const Run *run;
    Block *spare;
} Reservation;

static void push_spare(Reservation *reservation, uint32_t node) {
    NodeDetail *detail = &reservation->run->details[node];
    if (!detail->reserved)
        return;
    detail->reserved->next = reservation->spare;
    reservation->spare = detail->reserved;
    detail->reserved = NULL;
}

static Block *take_block(Reservation *reservation, size_t size) {
    for (Block **link = &reservation->spare; *link; link = &(*link)->next) {
        Block *block = *link;
        if (pool_block_fits(block, size)) {
            *link = block->next;
            return block;
        }
    }
    return pool_take(reservation->run->pool, size);
}

/* Whether a dying node will have a block to hand on, once the journal has let go. */
static bool will_hand_on(const Run *run, uint32_t node) {
    Data *data = node == NO_NODE ? NULL : run->details[node].data;
    if (!data)
        return node != NO_NODE;
    bool is_unseen = run->plan->nodes[node].saved || data->references == 1;
    return is_unseen && !data->exposed && *block_of(run, data);
}

static bool reserve_result(Reservation *reservation, uint32_t node, uint32_t dying) {
    const Run *run = reservation->run;
    NodeDetail *detail = &run->details[node];
    if (will_hand_on(run, dying)) {
        detail->address = run->details[dying].address;
        detail->reserved = run->details[dying].reserved;
        run->details[dying].reserved = NULL;
        return true;
    }
    size_t size = (size_t)(count_at(run, detail->shape) * dtype_size(run->plan->nodes[node].dtype));
    if (detail->data && run->device == run->runtime->cpu && size <= sizeof detail->data->small) {
        detail->address = detail->data->small;
        return true;
    }
    detail->reserved = take_block(reservation, size);
    detail->address = detail->reserved ? detail->reserved->address : NULL;
    return detail->reserved;
}

static bool reserve_launch(Reservation *reservation, const Launch *launch) {
    const Plan *plan = reservation->run->plan;
    const FusedLaunch *fused = launch->fused;
    if (!fused)
        return reserve_result(reservation, launch->node, replaced_by_node(plan, launch));
    int operand_count = fused->group.input_count + fused->group.output_count;
    for (int i = fused->group.input_count; i < operand_count; i++)
        if (!reserve_result(reservation, fused->operands[i].place, replaced_by_output(plan, fused, i)))
            return false;
    return true;
}

static bool reserve_results(Reservation *reservation) {
    const Plan *plan = reservation->run->plan;
    for (size_t i = plan->commit; i < plan->launches.count; i++) {
        if (!reserve_launch(reservation, &plan->launches.items[i]))
            return false;
        for (size_t death = deaths_begin(plan, i); death < plan->launches.items[i].deaths_end; death++)
            push_spare(reservation, plan->deaths.items[death]);
    }
    return true;
}

static void return_to_pool(Reservation *reservation) {
    const Plan *plan = reservation->run->plan;
    for (const Launch *launch = plan->launches.items + plan->commit; launch < launches_end(plan); launch++) {
        const FusedLaunch *fused = launch->fused;
        if (!fused)
            push_spare(reservation, launch->node);
        for (int i = 0; fused && i < fused->group.output_count; i++)
            push_spare(reservation, fused->operands[fused->group.input_count + i].place);
    }
    for (Block *block = reservation->spare, *next; block; block = next) {
        next = block->next;
        pool_give(reservation->run->pool, block);
    }
}

/* ---- The device's scratch and kernels ---- */

static uint64_t mix(uint64_t hash, int64_t word) {
    return (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15u;
}

static uint64_t mix_layout(const Run *run, uint64_t hash, uint32_t edge) {
    if (run->plan->sources[edge] == NO_NODE)
        return hash;
    const int64_t *layout = run->words + run->layouts[edge];
    for (int64_t i = 0; i < 2 + 2 * layout[0]; i++)
        hash = mix(hash, layout[i]);
    return hash;
}

/* A hash of all that a device chooses its kernels and sizes its scratch by. */
static uint64_t signature_of(const Run *run) {
    const Plan *plan = run->plan;
    const DeviceHost *host = &run->runtime->host;
    uint64_t hash = mix(mix(1, host->threads), (int64_t)host->scratch_epoch);
    for (const Launch *launch = plan->launches.items + plan->commit; launch < launches_end(plan); launch++) {
        const FusedLaunch *fused = launch->fused;
        uint32_t first_edge = plan->nodes[launch->node].first_edge;
        uint32_t count =
            fused ? fused->group.input_count : node_edges_end(run->runtime->recording, launch->node) - first_edge;
        for (uint32_t i = 0; i < count; i++)
            hash = mix_layout(run, hash, fused ? fused->operands[i].place : first_edge + i);
    }
    return hash;
}

/* Counters and timers see none of this. */
static bool rehearse(Run *run) {
    Runtime *runtime = run->runtime;
    const Plan *plan = run->plan;
    const RuntimeHooks hooks = runtime->hooks;
    const uint64_t kernels = runtime->counters.kernels, bytes_moved = runtime->host.bytes_moved;
    runtime->hooks.ran = NULL;
    runtime->host.rehearsing = true;
    run->phase = PHASE_REHEARSAL;
    bool done = true;
    for (const Launch *launch = plan->launches.items + plan->commit; done && launch < launches_end(plan); launch++)
        done = launch_run(run, launch);
    run->phase = PHASE_FALLIBLE;
    runtime->host.rehearsing = false;
    runtime->counters.kernels = kernels;
    runtime->host.bytes_moved = bytes_moved;
    runtime->hooks = hooks;
    run->plan->rehearsed = done ? signature_of(run) : 0;
    return done;
}

bool commit_reserve(Run *run) {
    Reservation reservation = {run, NULL};
    bool done = reserve_results(&reservation);
    if (done && run->plan->rehearsed != signature_of(run))
        done = rehearse(run);
    return_to_pool(&reservation);
    return done;
}
