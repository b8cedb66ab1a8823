/* The primitives that take or make indices. Indices are checked first, so a bad one leaves the output untouched. */
#include "ops/cpu/space.h"
#include "ops/device/requirements.h"

#include <string.h>

static inline int64_t index_at(const Operand *index, int64_t offset) {
    return index->dtype == DTYPE_INT32 ? ((const int32_t *)index->address)[offset]
                                       : ((const int64_t *)index->address)[offset];
}

static inline int64_t from_start(int64_t index, int64_t size) {
    return index < 0 ? index + size : index;
}

static bool check_indices(Cpu *cpu, const Operand *index, int64_t size, int axis) {
    Space space;
    space.rank = 0;
    for (int k = 0; k < index->rank; k++)
        if (index->strides[k] != 0)
            space_extend(&space, index->sizes[k], 1, &index->strides[k]);
    space_finish(&space);
    int last = space.rank - 1;
    const Operand own = *index;
    const int64_t lowest = axis < 0 ? 0 : -size;
    int64_t point[MAX_RANK] = {0}, length = space.sizes[last], stride = space.strides[0][last];
    cpu_charge(cpu, (double)product_of(space.sizes, space.rank));
    Pacer pacer = pacer_of(cpu);
    for (int64_t lines = product_of(space.sizes, last); lines > 0; lines--, index_advance(point, space.sizes, last)) {
        if (cpu->abandoned || !pacer_allows(&pacer, length))
            return false;
        int64_t start = index_offset(point, space.strides[0], last);
        for (int64_t i = 0; i < length; i++) {
            int64_t value = index_at(&own, start + i * stride);
            if (UNLIKELY(value < lowest || value >= size))
                return refuse_checked(cpu->host->error, value, axis, size);
        }
    }
    return true;
}

bool cpu_check_index(Cpu *cpu, const Task *task) {
    const IndexAttributes *attributes = task->attributes;
    if (!check_indices(cpu, &task->inputs[0], attributes->size, attributes->axis))
        return false;
    int64_t *output = task->output.address;
    for (int64_t i = 0, count = operand_count(&task->output); i < count; i++)
        output[i] = from_start(index_at(&task->inputs[0], i), attributes->size);
    return true;
}

bool cpu_iota(Cpu *cpu, const Task *task) {
    cpu_charge(cpu, (double)operand_count(&task->output));
    int64_t *output = task->output.address;
    for (int64_t i = 0, count = operand_count(&task->output); i < count; i++)
        output[i] = i;
    return true;
}

enum { TABLE, INDEX, ITEMS };

/* Moves elements between `items`, which has the index's shape, and the places that the index names in `table`. */
typedef struct Job {
    const Operand *table, *index, *items;
    bool gathers;
    int64_t size, stride; /* Of the table's indexed axis. */
    Space space;
    Tiling tiling;
    bool moves_lines;         /* Whether each line has one index, and so is one run of `call`. */
    bool gathers_along_lines; /* Whether each line is picked from one dense line, by dense indices. */
    Call call;
} Job;

/* `primitive` is COPY, or how a scatter combines. */
static inline __attribute__((always_inline)) void move_elements(const Job *job, char *table, int64_t index, char *items,
                                                                int64_t count, int64_t size, Primitive primitive) {
    const Operand indices = *job->index;
    int last = job->space.rank - 1;
    int64_t table_step = job->space.strides[TABLE][last], index_step = job->space.strides[INDEX][last];
    int64_t item_step = job->space.strides[ITEMS][last], length = job->size, stride = job->stride;
    bool gathers = job->gathers, adds_floats = primitive == PRIMITIVE_ADD && job->table->dtype == DTYPE_FLOAT32;
    for (int64_t i = 0; i < count; i++) {
        char *place =
            table + (from_start(index_at(&indices, index + i * index_step), length) * stride + i * table_step) * size;
        char *item = items + i * item_step * size;
        if (primitive == PRIMITIVE_COPY)
            memmove(gathers ? item : place, gathers ? place : item, (size_t)size);
        else if (adds_floats)
            *(float *)place += *(float *)item;
        else
            cpu_compute_one(primitive, job->table->dtype, place, (const void *[]){place, item});
    }
}

#define DEFINE_GATHER(name, Item, Index)                                                                               \
    static void name(char *items, const char *table, const void *indices, int64_t count, int64_t length) {             \
        for (int64_t i = 0; i < count; i++)                                                                            \
            memcpy(items + i * sizeof(Item), table + from_start(((const Index *)indices)[i], length) * sizeof(Item),   \
                   sizeof(Item));                                                                                      \
    }

DEFINE_GATHER(gather_words_by_int32, uint32_t, int32_t)
DEFINE_GATHER(gather_words_by_int64, uint32_t, int64_t)

static void move_line(const Job *job, Call *call, char *table, int64_t index, char *items, int64_t count) {
    int64_t size = dtype_size(job->table->dtype);
    if (job->moves_lines) {
        char *line = table + from_start(index_at(job->index, index), job->size) * job->stride * size;
        call->streams[0].address = call->streams[1].address = job->gathers ? items : line;
        call->streams[primitive_arity(call->primitive)].address = job->gathers ? line : items;
        call->loop(call, 1, count);
    } else if (job->gathers_along_lines && size == 4) {
        (job->index->dtype == DTYPE_INT32 ? gather_words_by_int32 : gather_words_by_int64)(
            items, table, (char *)job->index->address + index * dtype_size(job->index->dtype), count, job->size);
    } else if (call->primitive == PRIMITIVE_COPY && size == 4) {
        move_elements(job, table, index, items, count, 4, PRIMITIVE_COPY);
    } else if (call->primitive == PRIMITIVE_COPY && size == 8) {
        move_elements(job, table, index, items, count, 8, PRIMITIVE_COPY);
    } else {
        move_elements(job, table, index, items, count, size, call->primitive);
    }
}

static void move_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const Space *space = &job->space;
    Call call = job->call;
    int64_t point[MAX_RANK], size = dtype_size(job->table->dtype);
    tiling_seek(&job->tiling, begin, point);
    for (int64_t tile = begin; tile < end; tile++, tiling_advance(&job->tiling, point))
        move_line(job, &call,
                  (char *)job->table->address + index_offset(point, space->strides[TABLE], space->rank) * size,
                  index_offset(point, space->strides[INDEX], space->rank),
                  (char *)job->items->address + index_offset(point, space->strides[ITEMS], space->rank) * size,
                  tile_columns(&job->tiling, point));
}

static bool move(Cpu *cpu, Job *job, int axis, Primitive primitive) {
    const Operand *table = job->table, *index = job->index;
    job->size = table->sizes[axis];
    job->stride = table->strides[axis];
    if (!check_indices(cpu, index, job->size, axis))
        return false;
    Space *space = &job->space;
    space->rank = 0;
    for (int k = 0; k < index->rank; k++)
        space_extend(space, index->sizes[k], 3,
                     (int64_t[]){k == axis ? 0 : table->strides[k], index->strides[k], job->items->strides[k]});
    space_finish(space);
    job->moves_lines = space->strides[INDEX][space->rank - 1] == 0 && space->strides[TABLE][space->rank - 1] != 0;
    job->gathers_along_lines = job->gathers && job->stride == 1 && space->strides[TABLE][space->rank - 1] == 0 &&
                               space->strides[INDEX][space->rank - 1] == 1;
    job->tiling = tiling_of(space->sizes, space->rank, -1, 1 << 14, 1 << 14);

    Call *call = &job->call;
    call->vectors = &cpu->vectors;
    call->primitive = primitive;
    call->from = call->to = table->dtype;
    call->streams[0] = call->streams[1] = tile_stream(&job->tiling, NULL, space->strides[job->gathers ? ITEMS : TABLE]);
    call->streams[primitive_arity(primitive)] =
        tile_stream(&job->tiling, NULL, space->strides[job->gathers ? TABLE : ITEMS]);
    call_prepare(call);

    int64_t tiles = tiling_count(&job->tiling);
    double work = (double)job->tiling.columns * (job->moves_lines ? 1 : 12) + 100;
    int threads = cpu_start_work(cpu, tiles, work);
    parallel_for(cpu, job->gathers ? threads : 1, tiles, move_tiles, job);
    return true;
}

bool cpu_gather(Cpu *cpu, const Task *task) {
    Job job;
    job.table = &task->inputs[0];
    job.index = &task->inputs[1];
    job.items = &task->output;
    job.gathers = true;
    return move(cpu, &job, ((const AxisAttributes *)task->attributes)->axis, PRIMITIVE_COPY);
}

bool cpu_scatter(Cpu *cpu, const Task *task) {
    const AxisAttributes *attributes = task->attributes;
    if (operand_count(&task->inputs[1]) == 0)
        return true;
    if (attributes->combine == COMBINE_ADD && dtype_is_half(task->output.dtype))
        return cpu_run_widened(cpu, task, cpu_scatter);
    Job job;
    job.table = &task->output;
    job.index = &task->inputs[1];
    job.items = &task->inputs[2];
    job.gathers = false;
    return move(cpu, &job, attributes->axis, combining_primitive(attributes->combine));
}
