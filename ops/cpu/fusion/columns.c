#include "ops/cpu/fusion/columns.h"

#include <string.h>

enum {
    /* A smaller group is in the cache for a separate sum, which is quicker to start. */
    FEWEST_POINTS = 1 << 15,
    FEWEST_ROWS = 32,
    FEWEST_COLUMNS = 8,
    WIDEST_FOLD = 2048,
    /* A share has at most so many rows, and there are shares for the threads while each has a few rows. */
    SHARE_ROWS = 256,
    FEWEST_SHARE_ROWS = 16,
    SHARES_FOR_THREADS = 16,
};

bool cpu_fuses_columns(Combine combine, Dtype dtype, int64_t rows, int64_t columns) {
    bool is_large = rows >= FEWEST_ROWS && columns >= FEWEST_COLUMNS && rows * columns >= FEWEST_POINTS;
    return is_large && combine == COMBINE_ADD && dtype_is_float(dtype);
}

/* How many rows to fold into one. */
static int64_t choose_fold(const Group *group, const GroupRun *run, int64_t strip) {
    if (run->rank != 2 || group->has_rows || run->sizes[0] * run->sizes[1] < FEWEST_POINTS)
        return 1;
    int64_t columns = run->sizes[1];
    for (int operand = 0; operand < group->input_count + group->output_count; operand++) {
        const int64_t *strides = run->strides[operand];
        bool is_dense = strides[0] == columns && strides[1] == 1;
        if (!is_dense && !(strides[0] == 0 && (uint64_t)strides[1] <= 1))
            return 1;
    }
    int64_t fold = greatest_common_divisor(run->sizes[0], strip / greatest_common_divisor(strip, columns));
    while (fold > 1 && fold * columns > WIDEST_FOLD)
        fold /= 2;
    return fold;
}

static int64_t row_bytes(const Columns *columns, const Program *program, int operand) {
    return align_up(columns->width * program->operand_sizes[operand]);
}

bool columns_plan(Columns *columns, const Cpu *cpu, const Program *program, const GroupRun *given) {
    const Group *group = program->group;
    columns->fold = choose_fold(group, given, cpu->vectors.float32->chain_width);
    if (columns->fold == 1 && !group->has_columns)
        return false;

    GroupRun *run = &columns->run;
    *run = *given;
    run->sizes[0] /= columns->fold;
    run->sizes[run->rank - 1] *= columns->fold;
    int column_rank = group->has_columns ? run->column_rank : 1;
    int64_t rows = product_of(run->sizes, column_rank);
    columns->width = product_of(run->sizes + column_rank, run->rank - column_rank);
    columns->shares = larger(divide_up(rows, SHARE_ROWS), smaller(SHARES_FOR_THREADS, rows / FEWEST_SHARE_ROWS));
    columns->repeated = 0;
    columns->share_bytes = columns->scratch_bytes = 0;
    for (int operand = 0; operand < group->input_count + group->output_count; operand++) {
        int64_t *strides = run->strides[operand];
        strides[0] *= columns->fold;
        if (program->sums >> operand & 1) {
            columns->share_bytes += row_bytes(columns, program, operand);
        } else if (columns->fold > 1 && strides[0] == 0 && strides[1] == 1) {
            columns->repeated |= 1u << operand;
            columns->scratch_bytes += row_bytes(columns, program, operand);
        }
    }
    columns->scratch_bytes += columns->shares * columns->share_bytes;
    return true;
}

void columns_begin(Columns *columns, const Program *program, char *scratch) {
    void **addresses = columns->run.addresses;
    for (uint32_t left = columns->repeated; left; left &= left - 1) {
        int operand = __builtin_ctz(left);
        size_t bytes = (size_t)(columns->width / columns->fold * program->operand_sizes[operand]);
        for (int64_t copy = 0; copy < columns->fold; copy++)
            memcpy(scratch + (size_t)copy * bytes, addresses[operand], bytes);
        addresses[operand] = scratch;
        scratch += row_bytes(columns, program, operand);
    }
    for (uint32_t left = program->sums; left; left &= left - 1) {
        addresses[__builtin_ctz(left)] = scratch;
        scratch += row_bytes(columns, program, __builtin_ctz(left));
    }
}

void columns_clear_share(const Columns *columns, const Program *program, int64_t share) {
    char *first = columns->run.addresses[__builtin_ctz(program->sums)];
    memset(first + share * columns->share_bytes, 0, (size_t)columns->share_bytes);
}

/* Adds `count` rows that lie `stride` apart to the first of them, by halves. */
static void add_rows(const Cpu *cpu, Dtype dtype, char *first, int64_t stride, int64_t count, int64_t width) {
    Call call = {.vectors = &cpu->vectors, .primitive = PRIMITIVE_ADD, .from = dtype, .to = dtype};
    call.streams[0] = call.streams[1] = call.streams[2] = dense_stream(first, stride);
    call_prepare(&call);
    for (; count > 1; count -= count / 2) {
        call.streams[2] = stream_at(call.streams[0], dtype, count - count / 2, 0);
        call.loop(&call, count / 2, width);
    }
}

void columns_finish(const Columns *columns, const Cpu *cpu, const Program *program, const GroupRun *given) {
    const Group *group = program->group;
    int64_t count = columns->width / columns->fold;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (step->kind != STEP_STORE || !(program->sums >> step->operand & 1))
            continue;
        Dtype family = dtype_family(step->dtype);
        char *sums = columns->run.addresses[step->operand];
        add_rows(cpu, family, sums, columns->share_bytes / dtype_size(family), columns->shares, columns->width);
        add_rows(cpu, family, sums, count, columns->fold, count);
        block_convert(&cpu->vectors, step->dtype, dense_stream(given->addresses[step->operand], 0), family,
                      dense_stream(sums, 0), 1, count);
    }
}
