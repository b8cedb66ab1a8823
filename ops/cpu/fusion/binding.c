#include "ops/cpu/fusion/binding.h"

#include <string.h>

enum { NOWHERE = -1 };

/* The block that a call runs on: one element, one row, one column, the tile as one long row, or the tile. */
typedef enum Extent { EXTENT_ONE, EXTENT_COLUMNS, EXTENT_ROWS, EXTENT_FLAT, EXTENT_TILE } Extent;

/* Where a step's value lies: in an operand, in a slot, or at a fixed address. */
typedef struct Place {
    Stream stream;
    int operand, slot;
} Place;

typedef struct Binder {
    Binding *binding;
    const Run *run;
    const Program *program;
    const Step *steps;
    char *slots;
    bool taken[SLOT_KINDS * GROUP_MAX_STEPS]; /* A slot's kind is its number's remainder. */
    ChainStep *chain;                         /* The start of the one that the latest call is in, or NULL. */
    uint32_t fetched;                         /* The operands that some call fetches ahead. */
    int latest;                               /* The step whose value is running in that chain, */
    ChainStep *maker;                         /* and the call there that has made it, or NULL. */
    Place places[GROUP_MAX_STEPS];
} Binder;

static Place operand_place(Binder *binder, const Step *step) {
    const Run *run = binder->run;
    Stream stream = tile_stream(&run->tiling, NULL, run->operands->strides[step->operand]);
    if (run->tiling.rows == 1)
        stream.row_stride = 0;
    if (run->tiling.columns == 1)
        stream.column_stride = 0;

    return (Place){stream, step->operand, NOWHERE};
}

static Place fixed_place(const void *address) {
    return (Place){{(char *)address, 0, 0}, NOWHERE, NOWHERE};
}

/* The lowest free slot, so that few are ever touched. */
static Place slot_place(Binder *binder, Dtype dtype, bool has_rows, bool has_columns) {
    const Run *run = binder->run;
    bool fills_tile = has_columns && (has_rows || run->tiling.rows == 1);
    SlotKind kind = !fills_tile              ? SLOT_OF_ANYTHING
                    : dtype == DTYPE_FLOAT32 ? SLOT_OF_FLOAT32
                    : dtype_is_half(dtype)   ? SLOT_OF_HALVES
                                             : SLOT_OF_ANYTHING;
    int slot = (int)kind;
    while (binder->taken[slot])
        slot += SLOT_KINDS;
    binder->taken[slot] = true;
    int64_t width = has_columns ? run->tiling.columns : 1;
    return (Place){{binder->slots + (slot / SLOT_KINDS + (int)kind * run->program->slots) * run->slot_bytes,
                    has_rows ? width : 0, has_columns},
                   NOWHERE,
                   slot};
}

static void release(Binder *binder, int value) {
    int slot = binder->places[value].slot;
    if (slot != NOWHERE)
        binder->taken[slot] = false;
    binder->places[value].slot = NOWHERE;
}

static ChainStep *start_call(Binder *binder, Primitive primitive, Dtype to, Dtype from, const Place *const places[],
                             int count) {
    Binding *binding = binder->binding;
    ChainStep *bound = &binding->calls[binding->call_count++];
    bound->length = 1;
    bound->is_chained = false;
    binder->chain = NULL;
    Call *call = &bound->call;
    call->vectors = &binder->run->cpu->vectors;
    call->primitive = primitive;
    call->to = to;
    call->from = from;
    for (int k = 0; k < count; k++) {
        call->streams[k] = places[k]->stream;
        if (places[k]->operand != NOWHERE)
            binding->links[binding->link_count++] = (Link){&call->streams[k].address, places[k]->operand};
    }
    return bound;
}

/* The call covers no more than its output, the first of `places`, varies over. */
static void add_elementwise(Binder *binder, Primitive primitive, Dtype to, Dtype from, const Place *const places[]) {
    int count = 1 + primitive_arity(primitive);
    ChainStep *bound = start_call(binder, primitive, to, from, places, count);
    Stream *streams = bound->call.streams;
    const Tiling *tiling = &binder->run->tiling;
    bool has_rows = streams[0].row_stride != 0, is_flat = tiling->columns == tiling->sizes[tiling->rank - 1];
    if (streams[0].column_stride == 0) {
        for (int k = 0; k < count; k++)
            streams[k].column_stride = has_rows ? streams[k].row_stride : k == 0;
        bound->extent = has_rows ? EXTENT_ROWS : EXTENT_ONE;
    } else {
        for (int k = 0; k < count; k++)
            is_flat &= streams[k].row_stride == streams[k].column_stride * tiling->columns;
        bound->extent = tiling->rows == 1 ? EXTENT_FLAT
                        : !has_rows       ? EXTENT_COLUMNS
                        : is_flat         ? EXTENT_FLAT
                                          : EXTENT_TILE;
    }
    call_prepare(&bound->call);
}

static bool same_memory(const Binder *binder, int first, int second) {
    void *const *addresses = binder->run->operands->addresses;
    return addresses[binder->steps[first].operand] == addresses[binder->steps[second].operand];
}

/* Whether a load's memory is written before the last use of its value. */
static bool is_overwritten(const Binder *binder, int load) {
    for (int index = load + 1; index < binder->program->last_use[load]; index++)
        if (binder->steps[index].kind == STEP_STORE && same_memory(binder, load, index))
            return true;
    return false;
}

/* Whether a step can write straight to the output that it is later stored in. */
static bool can_store_early(const Binder *binder, int index) {
    const Program *program = binder->program;
    int store = program->store[index];
    if (store == NO_STEP || (binder->run->pass && !binder->run->pass->runs[store]))
        return false;
    for (int load = 0; load < store; load++)
        if (binder->steps[load].kind == STEP_LOAD && program->last_use[load] > index &&
            same_memory(binder, load, store))
            return false;
    return true;
}

static bool is_also_loaded(const Binder *binder, int store) {
    for (int load = 0; load < store; load++)
        if (binder->steps[load].kind == STEP_LOAD && same_memory(binder, load, store))
            return true;
    return false;
}

static void bind_load(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    Place source = operand_place(binder, step), *place = &binder->places[index];
    *place = source;
    if ((uint64_t)source.stream.column_stride > 1 || (!step->immediate && is_overwritten(binder, index))) {
        *place = slot_place(binder, step->dtype, source.stream.row_stride != 0, source.stream.column_stride != 0);
        add_elementwise(binder, PRIMITIVE_COPY, step->dtype, step->dtype, (const Place *[]){place, &source});
    }
}

static bool is_chained(Primitive primitive) {
#define CASE(name) case PRIMITIVE_##name:
    switch (primitive) {
        CHAINED_PRIMITIVES(CASE, CASE)
        CASE(CAST)
        return true;
    default: return false;
    }
#undef CASE
}

/* Such an operand stays in the cache. */
static bool is_one_row(const GroupRun *operands, int operand) {
    return operands->rank == 2 && operands->strides[operand][0] == 0;
}

static bool computes_in_float32(Dtype dtype) {
    return dtype_family(dtype) == DTYPE_FLOAT32;
}

static bool can_be_chained(const Binder *binder, const ChainStep *link) {
    const Call *call = &link->call;
    const Tiling *tiling = &binder->run->tiling;
    if (!computes_in_float32(call->to) || !computes_in_float32(call->from) || !is_chained(call->primitive))
        return false;
    int64_t length = link->extent == EXTENT_FLAT ? tiling->columns * tiling->rows : tiling->columns;
    int64_t input_strides =
        call->streams[1].column_stride | call->streams[primitive_arity(call->primitive)].column_stride;
    return link->extent >= EXTENT_FLAT && length >= binder->run->cpu->vectors.float32->chain_width &&
           call->streams[0].column_stride == 1 && input_strides == 1;
}

/* Has the link fetch one of its streams ahead, if that is the first to read or write an operand from afar. */
static void fetch_ahead(Binder *binder, ChainStep *link, int stream, int value) {
    int operand = binder->places[value].operand;
    if (binder->run->reach == REACH_NEAR_CACHE || operand == NOWHERE || binder->fetched >> operand & 1)
        return;
    if (link->call.streams[stream].column_stride == 1 && !is_one_row(binder->run->operands, operand)) {
        link->fetches |= 1 << stream;
        binder->fetched |= 1u << operand;
    }
}

/* Puts the latest call, that of step `index`, at the end of `chain` or at the start of a new one, if it can be in any.
 */
static void extend_chain(Binder *binder, ChainStep *chain, int index) {
    const Step *step = &binder->steps[index];
    const Program *program = binder->program;
    ChainStep *link = &binder->binding->calls[binder->binding->call_count - 1];
    if (!can_be_chained(binder, link))
        return;
    int arity = step_arity(step);
    bool continues[] = {chain && step->arguments[0] == binder->latest,
                        chain && step->arguments[arity - 1] == binder->latest};
    link->is_chained = link->stores = true;
    link->is_binary = arity == 2;
    link->accumulates = step->kind == STEP_REDUCE;
    link->running = continues[0] ? 1 : continues[1] || link->call.streams[1].column_stride == 0 ? 2 : 1;
    link->loads = !continues[0] && !continues[1];
    link->fetches = 0;
    link->bypasses = binder->run->reach == REACH_MEMORY && step->dtype == DTYPE_FLOAT32 && !link->accumulates &&
                     binder->places[index].operand != NOWHERE && program->use_count[index] == 1 &&
                     !is_also_loaded(binder, program->store[index]);
    if (!link->bypasses && !link->accumulates)
        fetch_ahead(binder, link, 0, index);
    for (int k = 0; k < arity; k++)
        fetch_ahead(binder, link, k + 1, step->arguments[k]);
    link->widens = link->call.from != DTYPE_FLOAT32;
    link->rounds = link->call.to != DTYPE_FLOAT32;
    link->prepares = link->loads || link->fetches || link->accumulates || link->widens;
    link->action = CHAIN_ACTION(link->call.primitive, 1, false);
    if (link->is_binary) {
        bool is_uniform = link->call.streams[3 - link->running].column_stride == 0;
        link->action = CHAIN_ACTION(link->call.primitive, link->running, is_uniform);
    }

    bool ends_running_value = !link->loads && program->last_use[binder->latest] == index;
    if (ends_running_value && binder->maker && binder->places[binder->latest].operand == NOWHERE)
        binder->maker->stores = arity == 2 && continues[0] && continues[1];
    if (chain) {
        chain->length++;
        chain->extent = (uint8_t)larger(chain->extent, link->extent);
    }
    binder->chain = chain ? chain : link;
    binder->latest = link->accumulates ? step->arguments[0] : index;
    if (!link->accumulates || link->loads)
        binder->maker = link->accumulates ? NULL : link;
}

static void bind_compute(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    int arity = primitive_arity(step->primitive);
    Place *place = &binder->places[index];
    const Place *places[4] = {place};
    bool has_rows = false, has_columns = false;
    for (int k = 0; k < arity; k++) {
        places[k + 1] = &binder->places[step->arguments[k]];
        has_rows |= places[k + 1]->stream.row_stride != 0;
        has_columns |= places[k + 1]->stream.column_stride != 0;
    }
    /* An argument that dies here, and lies as the result will, can be overwritten. */
    for (int k = 0; k < arity; k++) {
        int argument = step->arguments[k];
        const Stream *stream = &places[k + 1]->stream;
        if (binder->program->last_use[argument] == index && (stream->row_stride != 0) == has_rows &&
            (stream->column_stride != 0) == has_columns && binder->steps[argument].dtype == step->dtype)
            release(binder, argument);
    }
    *place = can_store_early(binder, index) ? operand_place(binder, &binder->steps[binder->program->store[index]])
                                            : slot_place(binder, step->dtype, has_rows, has_columns);
    ChainStep *chain = binder->chain;
    add_elementwise(binder, step->primitive, step->dtype, binder->steps[step->arguments[arity - 1]].dtype, places);
    extend_chain(binder, chain, index);
}

static void bind_reduce(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    const Run *run = binder->run;
    Place *place = &binder->places[index];
    *place = run->pass ? fixed_place(&binder->binding->partials[index])
                       : slot_place(binder, step->dtype, run->tiling.rows > 1, false);
    ChainStep *bound = start_call(binder, step->primitive, run->pass ? dtype_family(step->dtype) : step->dtype,
                                  binder->steps[step->arguments[0]].dtype,
                                  (const Place *[]){place, &binder->places[step->arguments[0]]}, 2);
    bound->extent = EXTENT_TILE;
    call_prepare_reduction(&bound->call);
}

/* Each row of the tile is added to the share's sums in turn. */
static void bind_column_sum(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    Dtype from = binder->steps[step->arguments[0]].dtype, family = dtype_family(step->dtype);
    Place value = binder->places[step->arguments[0]], *sums = &binder->places[index];
    if (from != family) {
        Place narrow = value;
        value = slot_place(binder, family, narrow.stream.row_stride != 0, narrow.stream.column_stride != 0);
        add_elementwise(binder, PRIMITIVE_CAST, family, from, (const Place *[]){&value, &narrow});
        binder->taken[value.slot] = false;
    }
    *sums = operand_place(binder, &binder->steps[binder->program->store[index]]);
    ChainStep *chain = binder->chain;
    ChainStep *bound = start_call(binder, PRIMITIVE_ADD, family, family, (const Place *[]){sums, &value, sums}, 3);
    bound->extent = EXTENT_TILE;
    call_prepare(&bound->call);
    if (from == family && value.stream.column_stride == 1)
        extend_chain(binder, chain, index);
}

static void bind_store(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    const Place *value = &binder->places[step->arguments[0]];
    Place target = operand_place(binder, step);
    if (value->operand != target.operand)
        add_elementwise(binder, PRIMITIVE_CAST, step->dtype, binder->steps[step->arguments[0]].dtype,
                        (const Place *[]){&target, value});
}

size_t binding_size(const Group *group) {
    return sizeof(Binding) + group->step_count * (sizeof(ChainStep) + sizeof(Cell) + 4 * sizeof(Link));
}

void binding_make(Binding *binding, const Run *run, char *slots) {
    const Group *group = run->program->group;
    Binder binder;
    binder.binding = binding;
    binder.run = run;
    binder.program = run->program;
    binder.steps = group->steps;
    binder.slots = slots;
    binder.chain = binder.maker = NULL;
    binder.fetched = 0;
    memset(binder.taken, 0, sizeof binder.taken);
    binding->call_count = binding->link_count = 0;
    binding->partials = (Cell *)(binding->calls + group->step_count);
    binding->links = (Link *)(binding->partials + group->step_count);
    for (int index = 0; index < group->step_count; index++) {
        const Step *step = &group->steps[index];
        binder.places[index].slot = NOWHERE;
        if (run->pass && !run->pass->runs[index])
            binder.places[index] = fixed_place(&run->pass->known[index]);
        else if (step->kind == STEP_LOAD)
            bind_load(&binder, index);
        else if (step->kind == STEP_COMPUTE)
            bind_compute(&binder, index);
        else if (step->kind == STEP_REDUCE)
            (group->has_columns ? bind_column_sum : bind_reduce)(&binder, index);
        else
            bind_store(&binder, index);
        for (int k = 0; k < step_arity(step); k++)
            if (run->program->last_use[step->arguments[k]] == index)
                release(&binder, step->arguments[k]);
        if (run->program->last_use[index] == index)
            release(&binder, index);
    }
}

/* What is left over after the whole strips goes through the calls one by one. */
static void run_chain(const ChainStep *chain, const VectorKernels *kernels, int64_t rows, int64_t columns) {
    int64_t rest = columns & (kernels->chain_width - 1);
    kernels->run_chain(chain, rows, columns - rest);
    for (const ChainStep *link = chain; rest && link < chain + chain->length; link++) {
        Call call = link->call;
        for (int k = 0; k <= primitive_arity(call.primitive); k++)
            call.streams[k] = stream_at(call.streams[k], call_dtype(&call, k), 0, columns - rest);
        call.loop(&call, rows, rest);
    }
}

void binding_run_tile(Binding *binding, const Run *run, const int64_t *index, int64_t share_offset) {
    const GroupRun *operands = run->operands;
    const Group *group = run->program->group;
    char *origins[GROUP_MAX_OPERANDS];
    for (int operand = 0; operand < group->input_count + group->output_count; operand++)
        origins[operand] =
            (char *)operands->addresses[operand] +
            index_offset(index, operands->strides[operand], operands->rank) * run->program->operand_sizes[operand];
    for (uint32_t sums = run->program->sums; sums; sums &= sums - 1)
        origins[__builtin_ctz(sums)] += share_offset;
    for (const Link *link = binding->links; link < binding->links + binding->link_count; link++)
        *link->address = origins[link->operand];
    int64_t rows = tile_rows(&run->tiling, index), columns = tile_columns(&run->tiling, index);
    const int64_t widths[] = {[EXTENT_ONE] = 1,
                              [EXTENT_COLUMNS] = columns,
                              [EXTENT_ROWS] = rows,
                              [EXTENT_FLAT] = rows * columns,
                              [EXTENT_TILE] = columns};
    for (const ChainStep *bound = binding->calls; bound < binding->calls + binding->call_count;
         bound += bound->length) {
        int64_t height = bound->extent == EXTENT_TILE ? rows : 1;
        if (bound->length > 1 || (bound->is_chained && dtype_is_half(bound->call.from)))
            run_chain(bound, run->cpu->vectors.float32, height, widths[bound->extent]);
        else
            bound->call.loop(&bound->call, height, widths[bound->extent]);
    }
}
