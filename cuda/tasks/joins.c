#include "cuda/tasks/joins.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/group_text.h"
#include "cuda/tasks/matvec.h"

#include <string.h>

enum {
    /* Each launch of a stretch is checked against all the others. A shorter stretch does better as a chain. */
    SHORTEST_STRETCH = 4,
    LONGEST_STRETCH = 256,
    POINTS_PER_BATCH_THREAD = 4,
    /* A thread waits for memory at each of its points, so more would take longer than a launch. */
    MOST_LINK_POINTS = 2 * BLOCK_THREADS,
    MOST_LINKS = 16,
    MOST_CHAINS = 256, /* Each must be compiled. */
};

typedef struct Joiner {
    Gpu *gpu;
    const CommandList *from;
    CommandList *to;
    size_t end; /* No join reaches this command. */
} Joiner;

/* A launch of a group, and the parts of its argument. */
typedef struct GroupLaunch {
    const Command *command;
    const GroupKey *key; /* NULL if the command is something else. */
    const GroupHeader *header;
    const Slot *slots;
    int operand_count;
    size_t axis_size;
} GroupLaunch;

static GroupLaunch group_launch_at(const Joiner *self, size_t index) {
    const Command *command = &self->from->commands.items[index];
    if (!command->kernel || command->kernel->kind != KERNEL_OF_GROUP)
        return (GroupLaunch){0};
    GroupLaunch launch = {command, (const GroupKey *)command->kernel->key,
                          .header = command_arguments(self->from, index)};
    launch.slots = (const Slot *)(launch.header + 1);
    launch.operand_count = launch.key->group.input_count + launch.key->group.output_count;
    launch.axis_size = sizeof(Divider) + launch.operand_count * sizeof(int64_t);
    return launch;
}

static const Divider *innermost_axis(const GroupLaunch *launch) {
    return (const Divider *)(launch->slots + launch->operand_count);
}

static const int64_t *innermost_strides(const GroupLaunch *launch) {
    return (const int64_t *)(innermost_axis(launch) + 1);
}

/* That of the argument without its spare axes. */
static size_t used_size(const GroupLaunch *launch) {
    return sizeof(GroupHeader) + launch->operand_count * sizeof(Slot) + launch->header->rank * launch->axis_size;
}

static bool is_elementwise(const GroupLaunch *launch) {
    return launch->key && !launch->key->group.has_rows && !launch->key->group.has_columns;
}

#define FOR_TRANSFERS(step, launch)                                                                                    \
    for (const Step *step = (launch)->key->group.steps;                                                                \
         (step) < (launch)->key->group.steps + (launch)->key->group.step_count; (step)++)                              \
        if (step_is_transfer(step))

static bool keep(const Joiner *self, size_t index) {
    return command_list_add(self->gpu, self->to, self->from->commands.items[index],
                            command_arguments(self->from, index));
}

static bool add_launch(const Joiner *self, const Kernel *kernel, int64_t blocks, const void *arguments, size_t size) {
    return kernel && command_list_add(self->gpu, self->to, (Command){.kernel = kernel, .blocks = blocks, .size = size},
                                      arguments);
}

/* Takes over `text`. */
static const Kernel *add_kernel(Gpu *gpu, const void *key, size_t key_size, Buffer *text) {
    const Kernel *kernel = kernel_add(gpu, KERNEL_OF_JOIN, key, key_size, text, GROUP_KERNEL_NAME);
    buffer_free(text);
    return kernel;
}

/* ---- Batches ---- */

/* The memory that some launches use. */
typedef struct Footprint {
    Region regions[2][4 * LONGEST_STRETCH]; /* What they read, and what they write. */
    size_t counts[2];
} Footprint;

static Region region_of(const GroupLaunch *launch, const Step *step) {
    int64_t count = (innermost_axis(launch)->size - 1) * innermost_strides(launch)[step->operand] + 1;
    return region_at(launch->slots[step->operand].address, count * dtype_size(step->dtype));
}

static bool meets_any(Region region, const Region *others, size_t count) {
    bool meets = false;
    for (size_t i = 0; i < count; i++)
        meets |= regions_meet(region, others[i]);
    return meets;
}

/* Adds a launch along one axis, if it could run at the same time as the others. */
static bool admit(Footprint *footprint, const GroupLaunch *launch) {
    size_t room =
        COUNT_OF(footprint->regions[0]) - larger((int64_t)footprint->counts[0], (int64_t)footprint->counts[1]);
    if (!is_elementwise(launch) || launch->header->rank != 1 || room < GROUP_MAX_OPERANDS)
        return false;
    FOR_TRANSFERS(step, launch) {
        Region region = region_of(launch, step);
        if (innermost_strides(launch)[step->operand] < 0 ||
            meets_any(region, footprint->regions[1], footprint->counts[1]) ||
            (step->kind == STEP_STORE && meets_any(region, footprint->regions[0], footprint->counts[0])))
            return false;
    }
    FOR_TRANSFERS(step, launch) {
        bool writes = step->kind == STEP_STORE;
        footprint->regions[writes][footprint->counts[writes]++] = region_of(launch, step);
    }
    return true;
}

static size_t measure_stretch(const Joiner *self, size_t first) {
    Footprint footprint;
    footprint.counts[0] = footprint.counts[1] = 0;
    size_t length = 0;
    for (; first + length < self->end && length < LONGEST_STRETCH; length++) {
        GroupLaunch launch = group_launch_at(self, first + length);
        if (!admit(&footprint, &launch))
            break;
    }
    return length;
}

/* A batch has one kernel, and one set of strides and of numbers. An offset counts whole elements. */
static bool fits_batch(const GroupLaunch *first, const GroupLaunch *other) {
    if (first->command->kernel != other->command->kernel ||
        memcmp(innermost_strides(first), innermost_strides(other), first->operand_count * sizeof(int64_t)) != 0)
        return false;
    const Group *group = &first->key->group;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        const uint64_t *own = first->slots[step->operand].words, *others = other->slots[step->operand].words;
        if (step_is_transfer(step) ? (own[0] ^ others[0]) % dtype_size(step->dtype) != 0
                                   : step->kind == STEP_LOAD && memcmp(own, others, sizeof(Slot)) != 0)
            return false;
    }
    return true;
}

static const Kernel *batch_kernel(Gpu *gpu, const GroupLaunch *first, int capacity) {
    const Kernel *const key[] = {first->command->kernel}, *kernel = kernel_find(gpu, KERNEL_OF_JOIN, key, sizeof key);
    if (kernel)
        return kernel;
    Buffer text = {.allocator = gpu->host->allocator};
    group_write_batch(&first->key->group, first->key->premises, capacity, &text);
    return add_kernel(gpu, key, sizeof key, &text);
}

/* Writes an Item of batch.cuh, and gives where its blocks end. */
static int64_t describe_item(const GroupLaunch *first, const GroupLaunch *launch, int64_t first_block, int64_t *words) {
    int64_t points = launch->header->teams.rows;
    int64_t blocks = smaller(divide_up(points, POINTS_PER_BATCH_THREAD * BLOCK_THREADS), launch->command->blocks);
    memcpy(words, &(BatchItem){points, first_block, blocks}, sizeof(BatchItem));
    words += sizeof(BatchItem) / sizeof *words;
    FOR_TRANSFERS(step, launch) {
        int64_t distance = (int64_t)(launch->slots[step->operand].words[0] - first->slots[step->operand].words[0]);
        *words++ = distance / dtype_size(step->dtype);
    }
    return first_block + blocks;
}

/* Launches the stretch's first command, with as many as fit of the later ones that are like it. */
static bool add_batch(const Joiner *self, size_t start, size_t length, bool *is_done) {
    const GroupLaunch first = group_launch_at(self, start);
    int64_t words[LARGEST_KERNEL_ARGUMENT / sizeof(int64_t)] = {0}, blocks = 0;
    size_t head_words = used_size(&first) / sizeof *words + 1, item_words = sizeof(BatchItem) / sizeof *words;
    FOR_TRANSFERS(step, &first) item_words++;
    const size_t capacity = (COUNT_OF(words) - head_words) / item_words;
    size_t count = 0;
    for (size_t i = 0; i < length && count < capacity; i++) {
        const GroupLaunch launch = group_launch_at(self, start + i);
        if (is_done[i] || !fits_batch(&first, &launch))
            continue;
        is_done[i] = true;
        blocks = describe_item(&first, &launch, blocks, words + head_words + count++ * item_words);
    }
    if (count == 1)
        return keep(self, start);
    memcpy(words, first.header, used_size(&first));
    words[head_words - 1] = (int64_t)count;
    size_t size = (head_words + capacity * item_words) * sizeof *words;
    return add_launch(self, batch_kernel(self->gpu, &first, (int)capacity), blocks, words, size);
}

static bool add_batches(const Joiner *self, size_t first, size_t length) {
    bool is_done[LONGEST_STRETCH] = {0};
    for (size_t i = 0; i < length; i++)
        if (!is_done[i] && !add_batch(self, first + i, length - i, is_done + i))
            return false;
    return true;
}

/* ---- Chains ---- */

typedef struct Chain {
    Link links[MOST_LINKS];
    size_t length, size;
    _Alignas(8) char arguments[LARGEST_KERNEL_ARGUMENT];
} Chain;

static bool extend_chain(Chain *chain, const GroupLaunch *launch) {
    if (!launch->key || launch->key->premises.long_index || chain->length == MOST_LINKS ||
        chain->size + used_size(launch) > sizeof chain->arguments)
        return false;
    Link link = {&launch->key->group, launch->key->premises, launch->header->rank};
    GroupHeader header = *launch->header;
    if (is_elementwise(launch)) {
        memcpy(&link.premises, &launch->command->note, sizeof link.premises);
        header.teams.rows /= link.premises.lanes / launch->key->premises.lanes;
    }
    bool is_small = is_elementwise(launch) ? header.teams.rows <= MOST_LINK_POINTS
                                           : launch->command->blocks == 1 && header.teams.parts == 1;
    if (!is_small)
        return false;
    memcpy(chain->arguments + chain->size, launch->header, used_size(launch));
    memcpy(chain->arguments + chain->size, &header, sizeof header);
    chain->size += used_size(launch);
    chain->links[chain->length++] = link;
    return true;
}

/* Adds a chain that starts with command `first`, or else that command, and moves past it. */
static bool add_chain(const Joiner *self, size_t *first) {
    Gpu *gpu = self->gpu;
    Chain chain;
    chain.length = chain.size = 0;
    for (size_t i = *first; i < self->end; i++) {
        const GroupLaunch launch = group_launch_at(self, i);
        bool starts_batch = i > *first && launch.key && measure_stretch(self, i) > MOST_LINKS;
        if (starts_batch || !extend_chain(&chain, &launch))
            break;
    }
    size_t key_size = chain.length * sizeof(Link);
    const Kernel *kernel = chain.length > 1 ? kernel_find(gpu, KERNEL_OF_JOIN, chain.links, key_size) : NULL;
    if (!kernel && (chain.length < 2 || gpu->chain_count >= MOST_CHAINS))
        return keep(self, (*first)++);
    if (!kernel) {
        Buffer text = {.allocator = gpu->host->allocator};
        group_write_chain(chain.links, (int)chain.length, &text);
        kernel = add_kernel(gpu, chain.links, key_size, &text);
        gpu->chain_count++;
    }
    *first += chain.length;
    return add_launch(self, kernel, 1, chain.arguments, chain.size);
}

/* ---- The walk ---- */

static bool add_matvecs(const Joiner *self, size_t *next) {
    const Kernel *kernel = self->from->commands.items[*next].kernel;
    MatvecArguments arguments = *(const MatvecArguments *)command_arguments(self->from, (*next)++);
    while (*next < self->end && self->from->commands.items[*next].kernel == kernel &&
           matvec_join(&arguments, command_arguments(self->from, *next)))
        ++*next;
    return add_launch(self, kernel, matvec_blocks(&arguments), &arguments, sizeof arguments);
}

static bool join_from(const Joiner *self, size_t next) {
    bool added = true;
    while (added && next < self->end) {
        size_t length = measure_stretch(self, next);
        if (length >= SHORTEST_STRETCH) {
            added = add_batches(self, next, length);
            next += length;
        } else if (kernel_is_matvec(self->from->commands.items[next].kernel)) {
            added = add_matvecs(self, &next);
        } else {
            added = add_chain(self, &next);
        }
    }
    return added;
}

static bool join_all(Gpu *gpu) {
    CommandList *to = &gpu->joined;
    to->commands.count = to->words.count = 0;
    Joiner self = {gpu, &gpu->held, to, gpu->held.fallible_end};
    if (!join_from(&self, 0))
        return false;
    to->fallible_end = to->commands.count;
    self.end = gpu->held.commands.count;
    return join_from(&self, gpu->held.fallible_end);
}

void join_held_commands(Gpu *gpu) {
    if (!gpu->features.joins || !gpu->holding || !commands_prepare(gpu))
        return;
    Error *error = gpu->host->error, ignored = {0};
    gpu->host->error = &ignored;
    bool is_whole = join_all(gpu);
    if (kernels_build(gpu) && is_whole) {
        const CommandList plain = gpu->held;
        gpu->held = gpu->joined;
        gpu->joined = plain;
    } else if (ignored.kind == ERROR_RUNTIME) {
        gpu->features.joins = false;
        gpu_count(gpu, "cuda_join_refusals");
    }
    gpu->host->error = error;
}
