/* A reduction is a series of passes. Each combines segments of one axis, and leaves a smaller array for the next.
 * That bounds the error of long sums, gives threads work when there are few results, and makes the result the same
 * for any number of them. */
#include "ops/cpu/space.h"

#include <stdlib.h>

enum { SEGMENT_ALONG = 1 << 13, SEGMENT_ACROSS = 1 << 7, TILE_POINTS = 1 << 15, TILE_MIN_ROWS = 256 };

/* Axis 0 of a pass's space counts the segments, and the rest are the source's other axes. */
typedef struct Pass {
    Call call;
    int64_t length, segment; /* Of the axis, and of a whole segment. */
    int rank;
    int64_t sizes[MAX_RANK + 2], from_strides[MAX_RANK + 2], to_strides[MAX_RANK + 2];
    Tiling tiling;
} Pass;

static void run_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Pass *pass = context;
    Call call = pass->call;
    int64_t index[MAX_RANK + 2];
    tiling_seek(&pass->tiling, begin, index);
    for (int64_t tile = begin; tile < end; tile++, tiling_advance(&pass->tiling, index)) {
        call.streams[0].address =
            pass->call.streams[0].address + index_offset(index, pass->to_strides, pass->rank) * dtype_size(call.to);
        call.streams[1].address =
            pass->call.streams[1].address + index_offset(index, pass->from_strides, pass->rank) * dtype_size(call.from);
        call.loop(&call, tile_columns(&pass->tiling, index),
                  smaller(pass->segment, pass->length - index[0] * pass->segment));
    }
}

/* What is left to reduce. The first array of `kept` and of `reduced` has its strides. */
typedef struct Source {
    char *address;
    Dtype dtype;
    Space kept, reduced;
} Source;

static void append_axis(Pass *pass, int64_t size, int64_t stride) {
    pass->sizes[pass->rank] = size;
    pass->from_strides[pass->rank++] = stride;
}

/* Takes the longest axis, so that later passes have little to do. */
static void plan_pass(Pass *pass, const Source *source) {
    const Space *reduced = &source->reduced, *kept = &source->kept;
    int longest = 0;
    for (int axis = 1; axis < reduced->rank; axis++)
        if (reduced->sizes[axis] >= reduced->sizes[longest])
            longest = axis;
    for (int axis = 0; axis < reduced->rank; axis++)
        if (reduced->strides[0][axis] == 1 && reduced->sizes[axis] >= 16)
            longest = axis;
    int64_t stride = reduced->strides[0][longest], row_stride = kept->strides[0][kept->rank - 1];
    bool is_across = kept->sizes[kept->rank - 1] > 1 && llabs(row_stride) < llabs(stride);
    pass->length = reduced->sizes[longest];
    pass->segment = smaller(pass->length, is_across ? SEGMENT_ACROSS : SEGMENT_ALONG);
    pass->rank = 0;
    append_axis(pass, divide_up(pass->length, pass->segment), pass->segment * stride);
    for (int axis = 0; axis < reduced->rank; axis++)
        if (axis != longest)
            append_axis(pass, reduced->sizes[axis], reduced->strides[0][axis]);
    for (int axis = 0; axis < kept->rank; axis++)
        if (kept->sizes[axis] > 1 || pass->rank == 1)
            append_axis(pass, kept->sizes[axis], kept->strides[0][axis]);
    for (int64_t axis = pass->rank, dense = 1; axis-- > 0; dense *= pass->sizes[axis])
        pass->to_strides[axis] = dense;
    int64_t rows = pass->sizes[pass->rank - 1];
    if (rows * pass->segment > TILE_POINTS)
        rows = larger(TILE_POINTS / pass->segment, is_across ? TILE_MIN_ROWS : 1);
    pass->tiling = tiling_of(pass->sizes, pass->rank, -1, rows, rows);
    pass->call.from = source->dtype;
    pass->call.streams[1] = (Stream){source->address, pass->from_strides[pass->rank - 1], stride};
}

static void run_pass(Cpu *cpu, Pass *pass, Dtype dtype, void *output) {
    pass->call.to = dtype;
    pass->call.streams[0] = dense_stream(output, 1);
    call_prepare_reduction(&pass->call);
    int64_t tiles = tiling_count(&pass->tiling);
    parallel_for(cpu, cpu_start_work(cpu, tiles, (double)(pass->tiling.columns * pass->segment)), tiles, run_tiles,
                 pass);
}

/* Makes `source` a dense array of `length` partial results by `count` final ones. */
static void set_partial(Source *source, char *address, Dtype dtype, int64_t length, int64_t count) {
    source->address = address;
    source->dtype = dtype;
    source->kept.rank = source->reduced.rank = 1;
    source->kept.sizes[0] = source->reduced.strides[0][0] = count;
    source->kept.strides[0][0] = 1;
    source->reduced.sizes[0] = length;
}

bool cpu_reduce(Cpu *cpu, const Task *task) {
    const ReduceAttributes *attributes = task->attributes;
    const Operand *input = &task->inputs[0], *output = &task->output;
    int64_t count = operand_count(output);
    if (operand_count(input) == 0) {
        bool identity = attributes->combine == COMBINE_MULTIPLY;
        block_convert(&cpu->vectors, output->dtype, dense_stream(output->address, 0), DTYPE_BOOL,
                      (Stream){(char *)&identity, 0, 0}, 1, count);
        return true;
    }
    Source source;
    source.address = input->address;
    source.dtype = input->dtype;
    source.kept.rank = source.reduced.rank = 0;
    for (int axis = 0; axis < input->rank; axis++)
        space_extend(attributes->axes >> axis & 1 ? &source.reduced : &source.kept, input->sizes[axis], 1,
                     &input->strides[axis]);
    space_finish(&source.kept);
    space_finish(&source.reduced);

    Dtype family = dtype_family(output->dtype);
    char *buffers[2] = {0};
    for (int round = 0;; round++) {
        Pass pass;
        pass.call.vectors = &cpu->vectors;
        pass.call.primitive = combining_primitive(attributes->combine);
        plan_pass(&pass, &source);
        int64_t left = product_of(pass.sizes, pass.rank);
        if (left == count) {
            run_pass(cpu, &pass, output->dtype, output->address);
            return true;
        }
        if (round == 0) {
            int64_t bytes = align_up(left * dtype_size(family));
            int64_t later_bytes = divide_up(left / count, SEGMENT_ACROSS) * count * dtype_size(family);
            if (!(buffers[0] = cpu_scratch(cpu, (size_t)(bytes + later_bytes))))
                return false;
            buffers[1] = buffers[0] + bytes;
        }
        run_pass(cpu, &pass, family, buffers[round % 2]);
        set_partial(&source, buffers[round % 2], family, left / count, count);
    }
}
