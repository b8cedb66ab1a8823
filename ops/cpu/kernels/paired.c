/* bfloat16 matmuls and convolutions, where the processor has an instruction for their dot products.
 *
 * It takes 32-bit lanes that each hold two bfloat16s, and adds both products to a float32: twice the work of a fused
 * multiply-add in the same time. So neighbours on the axis that is summed over are put in pairs, which halves that
 * axis:
 *
 *     a, 2 by 4:  a0 a1 a2 a3   ->   (a0 a1) (a2 a3)        b, 4 by 2:  b0 b1   ->   (b0 b2) (b1 b3)
 *                 a4 a5 a6 a7        (a4 a5) (a6 a7)                    b2 b3        (b4 b6) (b5 b7)
 *                                                                       b4 b5
 *                                                                       b6 b7
 *
 * Here `a` is in pairs as it lies, as is a dense layer's weight, and `b` is copied. An odd axis ends with a zero.
 * The float32 kernels only move their inputs until they multiply them, so they run on pairs with just that changed. */
#include "ops/cpu/space.h"

enum { TO, FROM };
enum { TILE_PAIRS = 1 << 13 };

/* An input in pairs. */
typedef struct Paired {
    const Operand *source;
    int axis;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    int64_t copy_bytes; /* 0 if it is used as it lies. */
} Paired;

typedef struct Job {
    uint32_t *to;
    const uint16_t *from;
    int64_t partner; /* How far the second of each pair is from the first, or 0 if it is to be zero. */
    Space space;
    Tiling tiling;
} Job;

static inline void pair_line(uint32_t *restrict to, const uint16_t *from, int64_t stride, int64_t partner,
                             int64_t count) {
    uint32_t kept = partner ? UINT32_MAX : 0;
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * stride] | ((uint32_t)from[i * stride + partner] << 16 & kept);
}

static void pair_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const Space *space = &job->space;
    Stream to = tile_stream(&job->tiling, NULL, space->strides[TO]);
    Stream from = tile_stream(&job->tiling, NULL, space->strides[FROM]);
    int64_t index[MAX_RANK];
    tiling_seek(&job->tiling, begin, index);
    for (int64_t tile = begin; tile < end; tile++, tiling_advance(&job->tiling, index)) {
        uint32_t *pairs = job->to + index_offset(index, space->strides[TO], space->rank);
        const uint16_t *items = job->from + index_offset(index, space->strides[FROM], space->rank);
        int64_t rows = tile_rows(&job->tiling, index), columns = tile_columns(&job->tiling, index);
        for (int64_t row = 0; row < rows; row++, pairs += to.row_stride, items += from.row_stride) {
            if (from.column_stride == 1 && to.column_stride == 1)
                pair_line(pairs, items, 1, job->partner, columns);
            else
                for (int64_t i = 0; i < columns; i++)
                    pair_line(pairs + i * to.column_stride, items + i * from.column_stride, 0, job->partner, 1);
        }
    }
}

static bool is_repeated(const Operand *operand, int axis) {
    return operand->sizes[axis] == 1 || operand->strides[axis] == 0;
}

/* The axis that is `place`th from the outside in memory. A copy of a column-major matrix is column-major too. */
static int axis_at(const Operand *operand, int place) {
    int last = operand->rank - 1;
    bool is_column_major = !is_repeated(operand, last) && operand->strides[last] != 1;
    return is_column_major && place >= last - 1 ? 2 * last - 1 - place : place;
}

static bool lies_in_pairs(const Operand *operand, int axis) {
    bool is_so = operand->strides[axis] == 1 && operand->sizes[axis] % 2 == 0;
    for (int other = 0; other < operand->rank; other++)
        is_so &= other == axis || is_repeated(operand, other) || operand->strides[other] % 2 == 0;
    return is_so && (uintptr_t)operand->address % sizeof(uint32_t) == 0;
}

static void plan_pairs(Paired *paired, const Operand *source, int axis) {
    *paired = (Paired){.source = source, .axis = axis};
    bool copies = !lies_in_pairs(source, axis);
    int64_t count = 1;
    for (int place = source->rank; place-- > 0;) {
        int own = axis_at(source, place);
        bool is_broadcast = own != axis && source->strides[own] == 0;
        paired->sizes[own] = own == axis ? divide_up(source->sizes[own], 2) : source->sizes[own];
        if (copies)
            paired->strides[own] = is_broadcast ? 0 : count;
        else
            paired->strides[own] = own == axis ? 1 : source->strides[own] / 2;
        count *= is_broadcast ? 1 : paired->sizes[own];
    }
    paired->copy_bytes = copies ? align_up(count * (int64_t)sizeof(uint32_t)) : 0;
}

/* Makes `count` pairs from number `first` on, along the paired axis. */
static void copy_pairs(Cpu *cpu, const Paired *paired, void *copy, int64_t first, int64_t count, bool are_whole) {
    const Operand *source = paired->source;
    int64_t stride = source->strides[paired->axis];
    Job job = {.to = (uint32_t *)copy + first * paired->strides[paired->axis],
               .from = (const uint16_t *)source->address + 2 * first * stride,
               .partner = are_whole ? stride : 0};
    for (int place = 0; place < source->rank; place++) {
        int axis = axis_at(source, place);
        if (axis == paired->axis)
            space_extend(&job.space, count, 2, (int64_t[]){paired->strides[axis], 2 * stride});
        else if (!is_repeated(source, axis))
            space_extend(&job.space, source->sizes[axis], 2, (int64_t[]){paired->strides[axis], source->strides[axis]});
    }
    space_finish(&job.space);
    job.tiling = tiling_of(job.space.sizes, job.space.rank, job.space.rank - 2, TILE_PAIRS, TILE_PAIRS);
    int64_t tiles = tiling_count(&job.tiling);
    int threads = cpu_start_work(cpu, tiles, 2.0 * (double)(job.tiling.rows * job.tiling.columns));
    parallel_for(cpu, threads, tiles, pair_tiles, &job);
}

static Operand make_pairs(Cpu *cpu, const Paired *paired, char *copy) {
    const Operand *source = paired->source;
    int64_t length = source->sizes[paired->axis];
    if (paired->copy_bytes) {
        copy_pairs(cpu, paired, copy, 0, length / 2, true);
        if (length % 2)
            copy_pairs(cpu, paired, copy, length / 2, 1, false);
    }
    void *address = paired->copy_bytes ? copy : source->address;
    return (Operand){address, paired->sizes, paired->strides, source->rank, DTYPE_FLOAT32, false};
}

/* The axis of input 0 or 1 that is summed over. */
static int summed_axis(const Task *task, int input) {
    switch (task->primitive) {
    case PRIMITIVE_MATMUL: return task->output.rank - 1 - input;
    case PRIMITIVE_CONVOLVE: return 1;                 /* The image's channels. */
    case PRIMITIVE_CONVOLVE_TRANSPOSED: return !input; /* The feature map's. */
    default: return 0;                                 /* The batch. */
    }
}

/* Whether a matmul would copy one side for the sake of a few lines of the other. */
static bool is_spent_on_copying(const Task *task) {
    enum { FEW_LINES = 24 };
    const Operand *output = &task->output;
    for (int input = 0; input < 2 && task->primitive == PRIMITIVE_MATMUL; input++) {
        const Operand *side = &task->inputs[input];
        int64_t uses = output->sizes[output->rank - 1 - input], own_lines = output->sizes[output->rank - 2 + input];
        for (int axis = 0; axis < output->rank - 2; axis++)
            uses *= side->strides[axis] == 0 ? side->sizes[axis] : 1;
        if (uses <= FEW_LINES && own_lines > uses && !lies_in_pairs(side, summed_axis(task, input)))
            return true;
    }
    return false;
}

bool cpu_can_pair(const Cpu *cpu, const Task *task) {
    if (task->inputs[0].dtype != DTYPE_BFLOAT16 || !cpu->vectors.use_bfloat16_pairs)
        return false;
    bool is_grouped = task->primitive != PRIMITIVE_MATMUL && ((const Window *)task->attributes)->groups > 1;
    bool has_empty_input = operand_count(&task->inputs[0]) == 0 || operand_count(&task->inputs[1]) == 0;
    return !is_grouped && !has_empty_input && !is_spent_on_copying(task) &&
           task->inputs[0].sizes[summed_axis(task, 0)] > 1;
}

bool cpu_run_paired(Cpu *cpu, const Task *task, Kernel *kernel) {
    Paired first, second;
    plan_pairs(&first, &task->inputs[0], summed_axis(task, 0));
    plan_pairs(&second, &task->inputs[1], summed_axis(task, 1));
    size_t bytes = (size_t)(first.copy_bytes + second.copy_bytes);
    if (bytes >= cpu->paired.size && !cpu_grow_scratch(cpu, &cpu->paired, bytes))
        return false;
    Operand inputs[3] = {make_pairs(cpu, &first, cpu->paired.bytes),
                         make_pairs(cpu, &second, cpu->paired.bytes + first.copy_bytes)};
    if (task->input_count > 2)
        inputs[2] = task->inputs[2];
    Task on_pairs = *task;
    on_pairs.inputs = inputs;

    const VectorKernels *usual = cpu->vectors.float32;
    VectorKernels for_pairs = *usual;
    cpu->vectors.use_bfloat16_pairs(&for_pairs);
    cpu->vectors.float32 = &for_pairs;
    bool done = task->primitive == PRIMITIVE_MATMUL ? kernel(cpu, &on_pairs) : cpu_run_widened(cpu, &on_pairs, kernel);
    cpu->vectors.float32 = usual;
    return done;
}
