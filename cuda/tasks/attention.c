#include "cuda/tasks/attention.h"

#include "cuda/cudnn/cudnn.h"
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

#include <math.h>
#include <stdlib.h>

enum {
    VECTOR_BYTES = 16,
    TENSOR_CORE_ARCHITECTURE = 80,          /* The first with the instructions that our kernels use. */
    DECODING_BLOCKS_PER_MULTIPROCESSOR = 4, /* As many as its shared memory lets run together. */
    MOST_PARTS = 32,                        /* One block merges them all. */
};

typedef struct Launcher {
    Gpu *gpu;
    const AttentionWork *work;
    AttentionArguments arguments;
    Dtype dtype;
    int64_t heads, reach;
} Launcher;

void attention_add_axis(GroupRun *space, int fixed, const AttentionWork *work, int axis) {
    int64_t strides[HEAD_OPERANDS];
    for (int i = 0; i < HEAD_OPERANDS; i++)
        strides[i] = work->operands[i].rank ? work->operands[i].strides[axis] : 0;
    space_add_axis(space, fixed, work->operands[HEAD_QUERY].sizes[axis], strides, HEAD_OPERANDS);
}

static void describe_heads(AttentionArguments *arguments, const AttentionWork *work) {
    const int leading = work->operands[HEAD_QUERY].rank - 2;
    GroupRun space;
    space.rank = 0;
    for (int axis = 0; axis < leading; axis++)
        attention_add_axis(&space, 0, work, axis);
    arguments->rank = larger(space.rank, 1);
    arguments->axes[0].size = divider_for(1);
    for (int axis = 0; axis < space.rank; axis++) {
        HeadAxis *described = &arguments->axes[space.rank - 1 - axis];
        described->size = divider_for(space.sizes[axis]);
        for (int i = 0; i < HEAD_OPERANDS; i++)
            described->strides[i] = space.strides[i][axis];
    }
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        const Operand *operand = &work->operands[i];
        if (operand->rank)
            arguments->matrices[i] =
                (HeadMatrix){operand->address, operand->strides[leading], operand->strides[leading + 1]};
    }
}

/* No kernel counts through the scores, so a mask that is broadcast to them reaches no further than its memory. */
static int64_t reach_of(const AttentionWork *work) {
    int64_t reach = 0;
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        const Operand *operand = &work->operands[i];
        int64_t distance = 0;
        for (int axis = 0; axis < operand->rank; axis++)
            distance += llabs(operand->strides[axis]) * (operand->sizes[axis] - 1);
        reach = larger(reach, i == HEAD_BIAS || i == HEAD_MASK ? distance : operand_reach(operand));
    }
    return reach;
}

static void launcher_init(Launcher *launcher, Gpu *gpu, const AttentionWork *work, const RowScratch *rows) {
    const Attention *attention = work->attention;
    const Operand *query = &work->operands[HEAD_QUERY], *value = &work->operands[HEAD_VALUE];
    const int leading = query->rank - 2;
    const int64_t heads = count_axes(query, 0, leading), queries = query->sizes[leading], keys = value->sizes[leading];
    *launcher = (Launcher){gpu, work, .dtype = query->dtype, .heads = heads};
    launcher->reach = larger(reach_of(work), 2 * (queries + keys));
    launcher->arguments = (AttentionArguments){
        .statistics = work->statistics,
        .deltas = rows->deltas,
        .logsumexps = rows->logsumexps,
        .logsumexp_stride = rows->stride,
        .queries = divider_for(queries),
        .rows = heads * queries,
        .keys = keys,
        .key_width = query->sizes[leading + 1],
        .value_width = value->sizes[leading + 1],
        .lookback = larger(-keys, smaller(attention->lookback, queries)),
        .lookahead = larger(-queries, smaller(attention->lookahead, keys)),
        .scale = attention->scale,
        .fill = attention->fill,
        .kept_scale = attention->dropout.scale,
        .seed = attention->dropout.seed,
        .draw = attention->dropout.draw,
        .least_kept = (uint32_t)ceil(attention->dropout.rate * 0x1p24),
        .mask_hides = attention->mask_hides,
        .zeroes_empty_rows = attention->zeroes_empty_rows,
    };
    describe_heads(&launcher->arguments, work);
}

/* The template takes the types of the operands and of the bias, and then `rest`. */
static bool launch_instance(const Launcher *launcher, const Template *template, const char *rest, int64_t blocks) {
    const Operand *bias = &launcher->work->operands[HEAD_BIAS];
    const Kernel *kernel =
        kernel_instance(launcher->gpu, template, larger(launcher->reach, blocks), kernel_type(launcher->dtype),
                        kernel_type(bias->rank ? bias->dtype : launcher->dtype), rest);
    return launch(launcher->gpu, kernel, blocks, &launcher->arguments, sizeof launcher->arguments);
}

static bool has_vector_rows(const Operand *operand) {
    const int last = operand->rank - 1;
    uint64_t counts = operand->sizes[last];
    for (int axis = 0; axis < last; axis++)
        counts |= operand->sizes[axis] > 1 ? operand->strides[axis] : 0;
    uint64_t bytes = (uintptr_t)operand->address | counts * dtype_size(operand->dtype);
    return operand->strides[last] == 1 && bytes % VECTOR_BYTES == 0;
}

static bool suits_tensor_cores(const Launcher *launcher) {
    const Gpu *gpu = launcher->gpu;
    const Operand *operands = launcher->work->operands;
    if (!dtype_is_half(launcher->dtype) || gpu->compiler.architecture < TENSOR_CORE_ARCHITECTURE ||
        !gpu->features.vectors)
        return false;
    return has_vector_rows(&operands[HEAD_QUERY]) && has_vector_rows(&operands[HEAD_KEY]) &&
           has_vector_rows(&operands[HEAD_VALUE]) &&
           (!launcher->work->is_gradient || has_vector_rows(&operands[HEAD_OUTPUT_GRADIENT]));
}

/* A block's rows, and the columns of their results that it keeps in registers. Wider results take more blocks. */
typedef struct BlockShape {
    int64_t rows, columns;
    const char *template_arguments;
} BlockShape;

static BlockShape choose_block(const Launcher *launcher, int64_t width) {
    if (suits_tensor_cores(launcher)) {
        bool takes_two = width > TENSOR_TILE_COLUMNS && !launcher->work->is_gradient; /* That has no registers left. */
        return (BlockShape){TENSOR_TILE_ROWS, TENSOR_TILE_COLUMNS << takes_two,
                            takes_two ? "TensorCores, 2" : "TensorCores, 1"};
    }
    int64_t side = PLAIN_TILE_BYTES / dtype_size(wide_dtype(launcher->dtype));
    bool takes_two = width > side;
    return (BlockShape){side, side << takes_two, takes_two ? "PlainCores, 2" : "PlainCores, 1"};
}

static Tiling tiling_of(const Launcher *launcher, BlockShape block, int64_t rows, int64_t width) {
    int64_t tiles = divide_up(rows, block.rows), slices = divide_up(width, block.columns);
    return (Tiling){divider_for(tiles), divider_for(slices), launcher->heads * tiles * slices};
}

static bool attend_by_tiles(Launcher *launcher) {
    static const Template template = {"attention", "attend", "AttentionArguments"};
    AttentionArguments *a = &launcher->arguments;
    BlockShape block = choose_block(launcher, a->value_width);
    a->by_queries = tiling_of(launcher, block, a->queries.size, a->value_width);
    return launch_instance(launcher, &template, block.template_arguments, a->by_queries.blocks);
}

static bool prepare_rows(const Launcher *launcher) {
    static const Template template = {"attention_gradient", "prepare_rows", "AttentionArguments"};
    const AttentionArguments *a = &launcher->arguments;
    return launch(launcher->gpu,
                  kernel_instance(launcher->gpu, &template, launcher->reach, kernel_type(launcher->dtype), NULL, NULL),
                  divide_up(a->rows, BLOCK_THREADS / WARP_THREADS), a, sizeof *a);
}

static bool differentiate(Launcher *launcher) {
    static const Template template = {"attention_gradient", "differentiate", "AttentionArguments"};
    AttentionArguments *a = &launcher->arguments;
    int64_t width = larger(a->key_width, a->value_width);
    BlockShape block = choose_block(launcher, width);
    a->by_keys = tiling_of(launcher, block, a->keys, width);
    a->by_queries = tiling_of(launcher, block, a->queries.size, a->key_width);
    return launch_instance(launcher, &template, block.template_arguments, a->by_keys.blocks + a->by_queries.blocks);
}

static uint32_t *find_arrivals(Gpu *gpu, int64_t count) {
    if (gpu->arrivals)
        return gpu->arrivals;
    uint32_t *arrivals = gpu_allocate(gpu, count * sizeof *arrivals);
    if (arrivals && DRIVER(gpu, cuMemsetD8Async, (CUdeviceptr)arrivals, 0, count * sizeof *arrivals, gpu->stream))
        return gpu->arrivals = arrivals;
    gpu_deallocate(gpu, arrivals);
    return NULL;
}

/* Cuts the keys into parts, if `tiles` blocks would leave the GPU idle. */
static bool split_keys(Launcher *launcher, int64_t tiles) {
    Gpu *gpu = launcher->gpu;
    Decoding *decoding = &launcher->arguments.decoding;
    int64_t enough_blocks = (int64_t)gpu->multiprocessors * DECODING_BLOCKS_PER_MULTIPROCESSOR;
    int64_t rounds = larger(1, divide_up(decoding->end_key - decoding->first_key, BLOCK_THREADS));
    int64_t part_rounds = divide_up(rounds, larger(1, smaller(enough_blocks / tiles, MOST_PARTS)));
    decoding->part_keys = part_rounds * BLOCK_THREADS;
    decoding->parts = divider_for(divide_up(rounds, part_rounds));
    if (decoding->parts.size == 1)
        return true;
    size_t partial_size = (2 + DECODING_WIDTH) * dtype_size(wide_dtype(launcher->dtype));
    decoding->partials = gpu_scratch(gpu, SCRATCH_PARTIALS, enough_blocks * DECODING_ROWS * partial_size);
    decoding->arrivals = decoding->partials ? find_arrivals(gpu, enough_blocks) : NULL;
    return decoding->arrivals != NULL;
}

static bool decode(Launcher *launcher) {
    static const Template template = {"attention_decoding", "decode", "AttentionArguments"};
    static const char *const numerals[] = {[1] = "1", [2] = "2", [4] = "4", [8] = "8"};
    const Operand *operands = launcher->work->operands;
    AttentionArguments *a = &launcher->arguments;
    bool has_vectors = has_vector_rows(&operands[HEAD_KEY]) && has_vector_rows(&operands[HEAD_VALUE]);
    int64_t lanes = has_vectors && launcher->gpu->features.vectors ? VECTOR_BYTES / dtype_size(launcher->dtype) : 1;
    bool is_grouped = a->axes[0].strides[HEAD_KEY] == 0 && a->axes[0].strides[HEAD_VALUE] == 0;

    Decoding *decoding = &a->decoding;
    decoding->sharers = a->queries.size * (is_grouped ? a->axes[0].size.size : 1);
    decoding->tiles = divider_for(divide_up(decoding->sharers, DECODING_ROWS));
    decoding->first_key = larger(0, -a->lookback);
    decoding->end_key = smaller(a->keys, a->queries.size + a->lookahead);
    while (lanes << decoding->row_threads_log < a->value_width)
        decoding->row_threads_log++;
    int64_t tiles = a->rows / decoding->sharers * decoding->tiles.size;
    launcher->reach = larger(launcher->reach, tiles * DECODING_ROWS);
    return split_keys(launcher, tiles) &&
           launch_instance(launcher, &template, numerals[lanes], tiles * decoding->parts.size);
}

bool attention_run(Gpu *gpu, const AttentionWork *work) {
    Launcher launcher;
    launcher_init(&launcher, gpu, work, &(RowScratch){0});
    AttentionArguments *a = &launcher.arguments;
    if (work->is_gradient) {
        a->deltas = gpu_scratch(gpu, SCRATCH_PARTIALS, a->rows * dtype_size(wide_dtype(launcher.dtype)));
        return a->deltas && prepare_rows(&launcher) && differentiate(&launcher);
    }
    bool decodes = a->queries.size <= FEW_QUERIES && larger(a->key_width, a->value_width) <= DECODING_WIDTH;
    return decodes ? decode(&launcher) : attend_by_tiles(&launcher);
}

bool attention_before_cudnn(Gpu *gpu, const AttentionWork *work, const RowScratch *rows) {
    if (!work->is_gradient)
        return true;
    Launcher launcher;
    launcher_init(&launcher, gpu, work, rows);
    return prepare_rows(&launcher);
}

bool attention_after_cudnn(Gpu *gpu, const AttentionWork *work, const RowScratch *rows) {
    Launcher launcher;
    launcher_init(&launcher, gpu, work, rows);
    return work->is_gradient ? differentiate(&launcher) : attend_by_tiles(&launcher);
}

static AttentionWork work_of(const Task *task) {
    const Attention *attention = task->attributes;
    AttentionWork work = {.attention = attention};
    work.operands[HEAD_QUERY] = task->inputs[ATTENTION_QUERY];
    work.operands[HEAD_KEY] = task->inputs[ATTENTION_KEY];
    work.operands[HEAD_VALUE] = task->inputs[ATTENTION_VALUE];
    if (attention->has_bias)
        work.operands[HEAD_BIAS] = task->inputs[ATTENTION_BIAS];
    if (attention->has_mask)
        work.operands[HEAD_MASK] = task->inputs[ATTENTION_MASK];
    return work;
}

static bool run_anywhere(Gpu *gpu, const AttentionWork *work) {
    DnnOutcome outcome = dnn_attend(gpu, work);
    return outcome == DNN_DECLINED ? attention_run(gpu, work) : outcome == DNN_DONE;
}

bool gpu_attention(Gpu *gpu, const Task *task) {
    AttentionWork work = work_of(task);
    work.operands[HEAD_OUTPUT] = task->output;
    work.statistics = task->further_outputs[0].address;
    return run_anywhere(gpu, &work);
}

bool gpu_attention_gradient(Gpu *gpu, const Task *task) {
    AttentionWork work = work_of(task);
    work.operands[HEAD_OUTPUT] = task->inputs[ATTENTION_DELTAS];
    work.operands[HEAD_OUTPUT_GRADIENT] = task->inputs[ATTENTION_OUTPUT_GRADIENT];
    work.operands[HEAD_QUERY_GRADIENT] = task->output;
    work.operands[HEAD_KEY_GRADIENT] = task->further_outputs[0];
    work.operands[HEAD_VALUE_GRADIENT] = task->further_outputs[1];
    work.statistics = task->inputs[ATTENTION_STATISTICS].address;
    work.is_gradient = true;
    return run_anywhere(gpu, &work);
}
