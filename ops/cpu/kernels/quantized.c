/* The quantised matmul: x is rounded once, and then tiles of the output go to the kernels of vector/quantized.c. */
#include "ops/cpu/cpu.h"

#include <string.h>

enum {
    SPREAD_ROWS = 3,               /* With more, packing the weights pays. */
    SPREAD_TILE_BYTES = 512 << 10, /* Of weights, which stay in the L2 cache from one row to the next. */
    TALLEST_TILE = 384,            /* Packing is then a hundredth of the work. */
    BLOCKS_PER_ITEM = 256,
    WORK_PER_BLOCK = 32,   /* To round one, or to dequantise one. */
    WORK_PER_DOT = 2,      /* Of two blocks. */
    WORK_PER_WEIGHTS = 16, /* To fetch a block of them. */
};

typedef struct Job {
    const QuantizedKernels *kernels;
    QuantizedGemm whole;
    const float *x;
    RoundedBlock *rounded;
    int64_t tile_rows, tile_columns, column_tiles;
    char *scratch;
    int64_t packed_bytes, thread_bytes;
} Job;

static int bits_of(const Operand *blocks) {
    return quantized_bits(blocks->sizes[blocks->rank - 1]);
}

static int64_t weight_row_bytes(const QuantizedGemm *gemm) {
    return gemm->blocks * quantized_block_bytes(gemm->bits);
}

static void round_items(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    int64_t first = begin * BLOCKS_PER_ITEM;
    int64_t count = smaller(end * BLOCKS_PER_ITEM, job->whole.rows * job->whole.blocks) - first;
    job->kernels->round_blocks(job->rounded + first, job->x + first * QUANTIZED_BLOCK, count, job->whole.bits);
}

static void round_x(Cpu *cpu, Job *job) {
    int64_t items = divide_up(job->whole.rows * job->whole.blocks, BLOCKS_PER_ITEM);
    parallel_for(cpu, cpu_start_work(cpu, items, BLOCKS_PER_ITEM * WORK_PER_BLOCK), items, round_items, job);
}

/* Its x is still that of the whole. */
static QuantizedGemm tile_at(const Job *job, int64_t row, int64_t column) {
    QuantizedGemm tile = job->whole;
    tile.rows = smaller(job->tile_rows, tile.rows - row);
    tile.columns = smaller(job->tile_columns, tile.columns - column);
    tile.weight += column * weight_row_bytes(&tile);
    tile.output += row * tile.output_stride + column;
    return tile;
}

static void multiply_spread_tiles(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    for (int64_t number = begin; number < end; number++) {
        QuantizedGemm tile = tile_at(job, 0, number * job->tile_columns);
        job->kernels->multiply_spread(&tile);
    }
}

static bool multiply_by_spreading(Cpu *cpu, Job *job, int threads) {
    QuantizedGemm *whole = &job->whole;
    int64_t spread_bytes = divide_up(whole->blocks, job->kernels->group_blocks) * job->kernels->group_bytes;
    char *spread = cpu_scratch(cpu, (size_t)(whole->rows * (spread_bytes + whole->blocks * sizeof(RoundedBlock))));
    if (!spread)
        return false;
    job->rounded = (RoundedBlock *)(spread + whole->rows * spread_bytes);
    round_x(cpu, job);
    for (int64_t row = 0; row < whole->rows; row++)
        job->kernels->spread_row(spread + row * spread_bytes, job->rounded + row * whole->blocks, whole->blocks,
                                 whole->bits);
    whole->x = spread;

    /* The fewer the better: the processor takes some kilobytes to see that a stream is one. */
    int64_t tiles = divide_up(whole->columns * weight_row_bytes(whole), SPREAD_TILE_BYTES);
    job->tile_rows = whole->rows;
    job->tile_columns = round_up(divide_up(whole->columns, round_up(tiles, threads)), 16);
    tiles = divide_up(whole->columns, job->tile_columns);
    parallel_for(cpu, (int)smaller(threads, tiles), tiles, multiply_spread_tiles, job);
    return true;
}

static void multiply_panel_tiles(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    char *packed = job->scratch + thread * job->thread_bytes;
    for (int64_t number = begin; number < end; number++) {
        int64_t row = number / job->column_tiles * job->tile_rows, row_bytes = weight_row_bytes(&job->whole);
        QuantizedGemm tile = tile_at(job, row, number % job->column_tiles * job->tile_columns);
        tile.x = job->rounded + row * tile.blocks;
        if (tile.columns < job->tile_columns) {
            char *padded = memset(packed + job->packed_bytes, 0, (size_t)(job->tile_columns * row_bytes));
            tile.weight = memcpy(padded, tile.weight, (size_t)(tile.columns * row_bytes));
        }
        job->kernels->multiply_panel(&tile, packed);
    }
}

/* A thread's scratch is a packed panel, and then room to pad the last one's weights. */
static bool multiply_by_panels(Cpu *cpu, Job *job, int threads) {
    const QuantizedGemm *whole = &job->whole;
    job->tile_rows = divide_up(whole->rows, divide_up(whole->rows, TALLEST_TILE));
    job->tile_columns = job->kernels->panel_width;
    job->column_tiles = divide_up(whole->columns, job->tile_columns);
    job->packed_bytes = align_up(whole->blocks * job->kernels->panel_block_bytes);
    job->thread_bytes = job->packed_bytes + align_up(job->tile_columns * weight_row_bytes(whole));
    int64_t rounded_bytes = whole->rows * whole->blocks * (int64_t)sizeof(RoundedBlock);
    if (!(job->scratch = cpu_scratch(cpu, (size_t)(threads * job->thread_bytes + rounded_bytes))))
        return false;
    job->rounded = (RoundedBlock *)(job->scratch + threads * job->thread_bytes);
    round_x(cpu, job);
    int64_t tiles = divide_up(whole->rows, job->tile_rows) * job->column_tiles;
    parallel_for(cpu, (int)smaller(threads, tiles), tiles, multiply_panel_tiles, job);
    return true;
}

bool cpu_quantized_matmul(Cpu *cpu, const Task *task) {
    const Operand *weight = &task->inputs[1];
    int64_t columns = weight->sizes[0], blocks = weight->sizes[1], rows = operand_count(&task->output) / columns;
    Job job = {.kernels = cpu->vectors.quantized,
               .whole = {bits_of(weight), rows, columns, blocks, NULL, weight->address, task->output.address, columns},
               .x = task->inputs[0].address};
    int threads = cpu_start_work(cpu, columns * blocks, (double)(rows * WORK_PER_DOT + WORK_PER_WEIGHTS));
    bool spreads = rows <= SPREAD_ROWS && blocks >= job.kernels->group_blocks;
    return (spreads ? multiply_by_spreading : multiply_by_panels)(cpu, &job, threads);
}

typedef struct Dequantizing {
    const QuantizedKernels *kernels;
    const Task *task;
    int64_t count;
} Dequantizing;

static void dequantize_items(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Dequantizing *job = context;
    const Operand *blocks = &job->task->inputs[0];
    int bits = bits_of(blocks);
    int64_t first = begin * BLOCKS_PER_ITEM;
    job->kernels->dequantize((float *)job->task->output.address + first * QUANTIZED_BLOCK,
                             (const uint8_t *)blocks->address + first * quantized_block_bytes(bits),
                             smaller(end * BLOCKS_PER_ITEM, job->count) - first, bits);
}

bool cpu_dequantize(Cpu *cpu, const Task *task) {
    Dequantizing job = {cpu->vectors.quantized, task, operand_count(&task->output) / QUANTIZED_BLOCK};
    int64_t items = divide_up(job.count, BLOCKS_PER_ITEM);
    parallel_for(cpu, cpu_start_work(cpu, items, BLOCKS_PER_ITEM * WORK_PER_BLOCK), items, dequantize_items, &job);
    return true;
}
