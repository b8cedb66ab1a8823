#include "ops/cpu/fusion/binding.h"

enum { NOWHERE = -1 };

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
    uint64_t taken[2]; /* The slots in use. */
    Place places[GROUP_MAX_STEPS];
} Binder;

static Place operand_place(Binder *binder, const Step *step) {
    const Run *run = binder->run;
    Stream stream = tile_stream(&run->tiling, NULL, run->operands->strides[step->operand]);
    if (run->tiling.rows == 1)
        stream.row_stride = 0;
    if (run->tiling.columns == 1)
        stream.column_stride = 0;
    binder->binding->operand_sizes[step->operand] = (uint8_t)dtype_size(step->dtype);
    return (Place){stream, step->operand, NOWHERE};
}

static Place fixed_place(const void *address) {
    return (Place){{(char *)address, 0, 0}, NOWHERE, NOWHERE};
}

/* The lowest free slot, so that few are ever touched. */
static Place slot_place(Binder *binder, bool has_rows, bool has_columns) {
    int word = binder->taken[0] == UINT64_MAX, bit = __builtin_ctzll(~binder->taken[word]), slot = 64 * word + bit;
    binder->taken[word] |= 1ull << bit;
    int64_t width = has_columns ? binder->run->tiling.columns : 1;
    return (Place){
        {binder->binding->slots + slot * binder->run->slot_bytes, has_rows ? width : 0, has_columns}, NOWHERE, slot};
}

static void release(Binder *binder, int value) {
    int slot = binder->places[value].slot;
    if (slot != NOWHERE)
        binder->taken[slot / 64] &= ~(1ull << slot % 64);
    binder->places[value].slot = NOWHERE;
}

static struct BoundCall *start_call(Binder *binder, Primitive primitive, Dtype to, Dtype from,
                                    const Place *const places[], int count) {
    Binding *binding = binder->binding;
    struct BoundCall *bound = &binding->calls[binding->call_count++];
    Call *call = &bound->call;
    call->vectors = &binder->run->cpu->vectors;
    call->primitive = primitive;
    call->to = to;
    call->from = from;
    for (int k = 0; k < count; k++) {
        call->streams[k] = places[k]->stream;
        if (places[k]->operand != NOWHERE)
            binding->links[binding->link_count++] = (struct Link){&call->streams[k].address, places[k]->operand};
    }
    return bound;
}

/* The call covers no more than its output, the first of `places`, varies over. */
static void add_elementwise(Binder *binder, Primitive primitive, Dtype to, Dtype from, const Place *const places[]) {
    int count = 1 + primitive_arity(primitive);
    struct BoundCall *bound = start_call(binder, primitive, to, from, places, count);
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
        bound->extent = !has_rows ? EXTENT_COLUMNS : is_flat ? EXTENT_FLAT : EXTENT_TILE;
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

static void bind_load(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    Place source = operand_place(binder, step), *place = &binder->places[index];
    *place = source;
    if ((uint64_t)source.stream.column_stride > 1 || (!step->immediate && is_overwritten(binder, index))) {
        *place = slot_place(binder, source.stream.row_stride != 0, source.stream.column_stride != 0);
        add_elementwise(binder, PRIMITIVE_COPY, step->dtype, step->dtype, (const Place *[]){place, &source});
    }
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
                                            : slot_place(binder, has_rows, has_columns);
    add_elementwise(binder, step->primitive, step->dtype, binder->steps[step->arguments[arity - 1]].dtype, places);
}

static void bind_reduce(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    const Run *run = binder->run;
    Place *place = &binder->places[index];
    *place =
        run->pass ? fixed_place(&binder->binding->partials[index]) : slot_place(binder, run->tiling.rows > 1, false);
    struct BoundCall *bound = start_call(binder, step->primitive, run->pass ? dtype_family(step->dtype) : step->dtype,
                                         binder->steps[step->arguments[0]].dtype,
                                         (const Place *[]){place, &binder->places[step->arguments[0]]}, 2);
    bound->extent = EXTENT_TILE;
    call_prepare_reduction(&bound->call);
}

static void bind_store(Binder *binder, int index) {
    const Step *step = &binder->steps[index];
    const Place *value = &binder->places[step->arguments[0]];
    Place target = operand_place(binder, step);
    if (value->operand != target.operand)
        add_elementwise(binder, PRIMITIVE_CAST, step->dtype, binder->steps[step->arguments[0]].dtype,
                        (const Place *[]){&target, value});
}

void binding_make(Binding *binding, const Run *run) {
    const Group *group = run->program->group;
    Binder binder;
    binder.binding = binding;
    binder.run = run;
    binder.program = run->program;
    binder.steps = group->steps;
    binder.taken[0] = binder.taken[1] = 0;
    binding->call_count = binding->link_count = 0;
    for (int operand = 0; operand < GROUP_MAX_OPERANDS; operand++)
        binding->operand_sizes[operand] = 0;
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
            bind_reduce(&binder, index);
        else
            bind_store(&binder, index);
        for (int k = 0; k < step_arity(step); k++)
            if (run->program->last_use[step->arguments[k]] == index)
                release(&binder, step->arguments[k]);
        if (run->program->last_use[index] == index)
            release(&binder, index);
    }
}

void binding_run_tile(Binding *binding, const Run *run, const int64_t *index) {
    const GroupRun *operands = run->operands;
    const Group *group = run->program->group;
    char *origins[GROUP_MAX_OPERANDS];
    for (int operand = 0; operand < group->input_count + group->output_count; operand++)
        origins[operand] =
            (char *)operands->addresses[operand] +
            index_offset(index, operands->strides[operand], operands->rank) * binding->operand_sizes[operand];
    for (const struct Link *link = binding->links; link < binding->links + binding->link_count; link++)
        *link->address = origins[link->operand];
    int64_t rows = tile_rows(&run->tiling, index), columns = tile_columns(&run->tiling, index);
    const int64_t widths[] = {[EXTENT_ONE] = 1,
                              [EXTENT_COLUMNS] = columns,
                              [EXTENT_ROWS] = rows,
                              [EXTENT_FLAT] = rows * columns,
                              [EXTENT_TILE] = columns};
    for (const struct BoundCall *bound = binding->calls; bound < binding->calls + binding->call_count; bound++)
        bound->call.loop(&bound->call, bound->extent == EXTENT_TILE ? rows : 1, widths[bound->extent]);
}
