#include "ops/cpu/space.h"

enum { TILE_POINTS = 1 << 13, CROSSING_COLUMNS = 128 };

int elementwise_work(Primitive primitive, Dtype dtype) {
    int width = dtype == DTYPE_FLOAT32 ? 1 : dtype_is_complex(dtype) ? 8 : 2;
    switch (primitive) {
    case PRIMITIVE_SQRT:
    case PRIMITIVE_RSQRT:
    case PRIMITIVE_DIVIDE: return 2 * width;
    case PRIMITIVE_FLOOR_DIVIDE ... PRIMITIVE_POWER: return 16 * width;
    case PRIMITIVE_EXP ... PRIMITIVE_LGAMMA:
    case PRIMITIVE_ATAN2:
    case PRIMITIVE_POLYGAMMA: return 6 * width;
    default: return width;
    }
}

typedef struct Job {
    const Task *task;
    Tiling tiling;
    Call call;
} Job;

static const Operand *operand_of(const Task *task, int stream) {
    return stream == 0 ? &task->output : &task->inputs[stream - 1];
}

static void run_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    Call call = job->call;
    int64_t index[MAX_RANK];
    tiling_seek(&job->tiling, begin, index);
    for (int64_t tile = begin; tile < end; tile++, tiling_advance(&job->tiling, index)) {
        for (int k = 0; k <= job->task->input_count; k++) {
            const Operand *operand = operand_of(job->task, k);
            call.streams[k].address =
                (char *)operand->address +
                index_offset(index, operand->strides, job->tiling.rank) * dtype_size(operand->dtype);
        }
        call.loop(&call, tile_rows(&job->tiling, index), tile_columns(&job->tiling, index));
    }
}

/* The axis along which an operand is dense, if it is scattered along the last one; or -1. */
static int crossing_axis(const Task *task) {
    int last = task->output.rank - 1;
    for (int k = 0; k <= task->input_count; k++) {
        const int64_t *strides = operand_of(task, k)->strides;
        for (int axis = 0; axis < last && (uint64_t)strides[last] > 1; axis++)
            if (strides[axis] == 1)
                return axis;
    }
    return -1;
}

static void fill_call(Call *call, const Cpu *cpu, const Task *task, const Tiling *tiling) {
    call->vectors = &cpu->vectors;
    call->primitive = task->primitive;
    call->from = task->inputs[task->input_count - 1].dtype;
    call->to = task->output.dtype;
    call->streams[0] = tile_stream(tiling, task->output.address, task->output.strides);
    for (int k = 0; k < task->input_count; k++)
        call->streams[k + 1] = tile_stream(tiling, task->inputs[k].address, task->inputs[k].strides);
    call_prepare(call);
}

__attribute__((noinline)) static void run_tiled(Cpu *cpu, const Task *task) {
    const Operand *output = &task->output;
    int crossing = crossing_axis(task);
    Job job;
    job.task = task;
    job.tiling =
        tiling_of(output->sizes, output->rank, crossing >= 0 ? crossing : tiling_row_axis(output->sizes, output->rank),
                  TILE_POINTS, crossing >= 0 ? CROSSING_COLUMNS : TILE_POINTS);
    fill_call(&job.call, cpu, task, &job.tiling);
    int64_t tiles = tiling_count(&job.tiling);
    double work = (double)(job.tiling.rows * job.tiling.columns) * elementwise_work(task->primitive, job.call.from);
    parallel_for(cpu, cpu_start_work(cpu, tiles, work), tiles, run_tiles, &job);
}

bool cpu_elementwise(Cpu *cpu, const Task *task) {
    const int64_t *sizes = task->output.sizes;
    int rank = task->output.rank;
    vectors_require(&cpu->vectors, task->primitive, task->inputs[0].dtype);
    int64_t rows = rank == 2 ? sizes[0] : 1, columns = sizes[rank - 1];
    if (LIKELY(rank <= 2 && rows * columns <= TILE_POINTS)) {
        Call call;
        fill_call(&call, cpu, task, &(Tiling){.rank = rank, .row_axis = rank - 2});
        call.loop(&call, rows, columns);
    } else {
        run_tiled(cpu, task);
    }
    return true;
}

void cpu_convert(Cpu *cpu, const Operand *to, const Operand *from) {
    Space space;
    space.rank = 0;
    for (int axis = 0; axis < to->rank; axis++)
        space_extend(&space, to->sizes[axis], 2, (int64_t[]){to->strides[axis], from->strides[axis]});
    space_finish(&space);
    Operand input = {from->address, space.sizes, space.strides[1], space.rank, from->dtype, false};
    Operand output = {to->address, space.sizes, space.strides[0], space.rank, to->dtype, false};
    cpu_elementwise(cpu, &(Task){.primitive = PRIMITIVE_CAST, .input_count = 1, .inputs = &input, .output = output});
}
