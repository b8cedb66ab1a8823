/* The primitives that compare elements and give their places. */
#include "ops/cpu/kernels/key.h"
#include "ops/cpu/kernels/lines.h"

#include <string.h>

typedef struct Job {
    Cpu *cpu;
    const Task *task;
    const VectorKernels *kernels;
    Lines lines;
    bool reverse;
    char *scratch;
    int64_t room; /* For a sort, how many entries a thread may list. */
} Job;

static bool start_job(Cpu *cpu, Job *job, const Task *task, int axis) {
    *job = (Job){cpu,
                 task,
                 vector_kernels(&cpu->vectors, task->inputs[0].dtype),
                 lines_along(&task->inputs[0], axis),
                 ((const AxisAttributes *)task->attributes)->reverse,
                 .scratch = NULL};
    if (dtype_is_complex(task->inputs[0].dtype))
        return error_set(cpu->host->error, ERROR_TYPE, "complex numbers have no order");
    return true;
}

static int64_t find_extreme(const Job *job, Dtype dtype, int64_t start) {
    const void *items = job->task->inputs[0].address;
    uint64_t best = 0, flip = job->reverse ? UINT64_MAX : 0;
    int64_t place = 0;
    for (int64_t i = 0; i < job->lines.length; i++) {
        uint64_t key = key_at(dtype, items, start + i * job->lines.stride);
        if (dtype_is_float(dtype) && key == KEY_OF_NAN)
            return i;
        place = (key ^ flip) > best ? i : place;
        best = (key ^ flip) > best ? key ^ flip : best;
    }
    return place;
}

/* Finds the extreme values of some dense lines, and then where they are. */
static void find_by_value(const Job *job, Dtype dtype, int64_t begin, int64_t end) {
    double extremes[64];
    Loop *reduce = job->kernels->reduce_along(job->reverse ? PRIMITIVE_MINIMUM : PRIMITIVE_MAXIMUM);
    int64_t length = job->lines.length, batch = smaller(COUNT_OF(extremes), divide_up(4096, length));
    for (int64_t line = begin; line < end; line += batch) {
        Stream lines = stream_at(dense_stream(job->task->inputs[0].address, length), dtype, line, 0);
        int64_t count = smaller(batch, end - line);
        reduce(&(Call){.streams = {dense_stream(extremes, 1), lines}}, count, length);
        for (int64_t k = 0; k < count; k++)
            ((int64_t *)job->task->output.address)[line + k] = job->kernels->find_value(
                stream_at(lines, dtype, k, 0).address, length, (char *)extremes + k * dtype_size(dtype));
    }
}

static void find_extremes(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    Dtype dtype = job->task->inputs[0].dtype;
    if (job->kernels && job->lines.stride == 1) {
        find_by_value(job, dtype, begin, end);
        return;
    }
    for (int64_t line = begin; line < end; line++)
        ((int64_t *)job->task->output.address)[line] = find_extreme(job, dtype, line_start(job->lines, line));
}

bool cpu_arg_reduce(Cpu *cpu, const Task *task) {
    Job job;
    if (!start_job(cpu, &job, task, ((const AxisAttributes *)task->attributes)->axis))
        return false;
    Operand input = task->inputs[0];
    Task rearranged = {.inputs = &input, .output = task->output};
    if (job.lines.stride > 1 && job.lines.length >= 16) {
        if (!(input.address = cpu_scratch(cpu, (size_t)(operand_count(&input) * dtype_size(input.dtype)))))
            return false;
        lines_rearrange(cpu, job.lines, input.dtype, task->inputs[0].address, input.address, false);
        job.task = &rearranged;
        job.lines.stride = 1;
    }
    parallel_for(cpu, cpu_start_work(cpu, job.lines.count, 12.0 * (double)job.lines.length), job.lines.count,
                 find_extremes, &job);
    return true;
}

typedef struct Entry {
    uint64_t key;
    int64_t place;
} Entry;

enum { INSERTION_LIMIT = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void insertion_sort(Entry *entries, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        Entry entry = entries[i];
        int64_t j = i;
        for (; j > 0 && entries[j - 1].key > entry.key; j--)
            entries[j] = entries[j - 1];
        entries[j] = entry;
    }
}

/* One line may be long enough to need stopping. */
static inline bool goes_on(Cpu *cpu, int64_t turn) {
    return LIKELY((uint16_t)~turn) || !cpu_must_stop(cpu);
}

/* A stable radix sort, from the highest bits that differ. It is at most 64 / DIGIT_BITS calls deep. */
static void sort_entries(Cpu *cpu, Entry *entries, Entry *spare, int64_t count) {
    if (count <= INSERTION_LIMIT) {
        insertion_sort(entries, count);
        return;
    }
    uint64_t differences = 0;
    for (int64_t i = 1; i < count; i++)
        differences |= entries[i].key ^ entries[0].key;
    if (!differences || (count > DIGITS && cpu_must_stop(cpu)))
        return;
    int shift = (int)larger(0, 64 - DIGIT_BITS - __builtin_clzll(differences));
    int64_t ends[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++)
        ends[(entries[i].key >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
        ends[digit] += ends[digit - 1];
    for (int64_t i = 0; i < count; i++) {
        if (!goes_on(cpu, i))
            return;
        spare[ends[(entries[i].key >> shift) % DIGITS]++] = entries[i];
    }
    memcpy(entries, spare, (size_t)count * sizeof *entries);
    for (int64_t digit = 0, start = 0; digit < DIGITS; start = ends[digit++])
        if (ends[digit] - start > 1)
            sort_entries(cpu, entries + start, spare, ends[digit] - start);
}

static inline int64_t most_entries(int64_t wanted) {
    return 2 * wanted + INSERTION_LIMIT / 2;
}

enum { RUN = 16 };

/* Whether each of a run of floats comes after `bar` in the order. A NaN never does, and so is looked at singly. */
static inline bool run_fails(const float *items, float bar, bool is_descending) {
    typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
    const Four *fours = (const Four *)items;
    const float sign = is_descending ? -1 : 1;
    __auto_type fails = fours[0] * sign > bar * sign;
    for (int i = 1; i < RUN / 4; i++)
        fails &= fours[i] * sign > bar * sign;
    return fails[0] & fails[1] & fails[2] & fails[3];
}

/* Lists the entries of a line that may be among the first `wanted`, and gives their count. Whenever there are too many
 * they are sorted and cut short, which sets a bar that most later ones fail. */
static inline __attribute__((always_inline)) int64_t list_entries(const Job *job, Dtype dtype, int64_t start,
                                                                  int64_t wanted, Entry *entries) {
    const void *items = job->task->inputs[0].address;
    const Lines lines = job->lines;
    uint64_t flip = job->reverse ? UINT64_MAX : 0, bar = UINT64_MAX;
    int64_t count = 0;
    const float *floats = dtype == DTYPE_FLOAT32 && lines.stride == 1 ? (const float *)items + start : NULL;
    for (int64_t i = 0; i < lines.length && goes_on(job->cpu, i); i++) {
        bool starts_run = floats && bar != UINT64_MAX && i % RUN == 0;
        while (starts_run && i + RUN < lines.length && run_fails(floats + i, floats[entries[wanted - 1].place], flip))
            i += RUN;
        uint64_t key = key_at(dtype, items, start + i * lines.stride) ^ flip;
        if (key > bar)
            continue;
        entries[count++] = (Entry){key, i};
        if (count > most_entries(wanted)) {
            sort_entries(job->cpu, entries, entries + job->room, count);
            count = wanted;
            bar = entries[wanted - 1].key;
        }
    }
    return count;
}

/* Writes the first `count` entries of a sorted line as indices, and for TOP_K as elements too. */
static void write_line(const Job *job, int64_t line, const Entry *entries, int64_t count) {
    const Task *task = job->task;
    const Lines from = job->lines, to = {from.count, count, from.stride};
    bool has_values = task->primitive == PRIMITIVE_TOP_K;
    int64_t *indices = (int64_t *)(has_values ? task->further_outputs : &task->output)->address + line_start(to, line);
    for (int64_t i = 0; i < count && goes_on(job->cpu, i); i++)
        indices[i * to.stride] = entries[i].place;
    if (!has_values)
        return;
    int64_t size = dtype_size(task->output.dtype);
    const char *items = (const char *)task->inputs[0].address + line_start(from, line) * size;
    char *values = (char *)task->output.address + line_start(to, line) * size;
    for (int64_t i = 0; i < count && goes_on(job->cpu, i); i++)
        memcpy(values + i * to.stride * size, items + entries[i].place * from.stride * size, (size_t)size);
}

static void sort_lines(void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    Dtype dtype = job->task->inputs[0].dtype;
    int64_t wanted = lines_along(&job->task->output, ((const AxisAttributes *)job->task->attributes)->axis).length;
    Entry *entries = (Entry *)job->scratch + 2 * job->room * thread;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = line_start(job->lines, line);
        int64_t count = dtype == DTYPE_FLOAT32 ? list_entries(job, DTYPE_FLOAT32, start, wanted, entries)
                                               : list_entries(job, dtype, start, wanted, entries);
        sort_entries(job->cpu, entries, entries + job->room, count);
        if (count >= wanted)
            write_line(job, line, entries, wanted);
    }
}

bool cpu_argsort(Cpu *cpu, const Task *task) {
    Job job;
    int axis = ((const AxisAttributes *)task->attributes)->axis;
    if (!start_job(cpu, &job, task, axis))
        return false;
    job.room = smaller(job.lines.length, most_entries(lines_along(&task->output, axis).length) + 1);
    int threads = cpu_start_work(cpu, job.lines.count, 200.0 * (double)job.room + 8.0 * (double)job.lines.length);
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(2 * job.room * threads) * sizeof(Entry))))
        return false;
    parallel_for(cpu, threads, job.lines.count, sort_lines, &job);
    return true;
}

bool cpu_top_k(Cpu *cpu, const Task *task) {
    return cpu_argsort(cpu, task);
}

static void search_values(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const Operand *sorted = &job->task->inputs[0], *values = &job->task->inputs[1];
    int64_t per_line = operand_count(values) / job->lines.count;
    for (int64_t i = begin; i < end; i++) {
        uint64_t wanted = key_at(values->dtype, values->address, i);
        int64_t start = i / per_line * job->lines.length, low = 0, high = job->lines.length;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            uint64_t key = key_at(sorted->dtype, sorted->address, start + middle);
            if (key < wanted || (job->reverse && key == wanted))
                low = middle + 1;
            else
                high = middle;
        }
        ((int64_t *)job->task->output.address)[i] = low;
    }
}

bool cpu_search_sorted(Cpu *cpu, const Task *task) {
    Job job;
    if (!start_job(cpu, &job, task, task->inputs[0].rank - 1))
        return false;
    int64_t count = operand_count(&task->output);
    parallel_for(cpu, cpu_start_work(cpu, count, 400), count, search_values, &job);
    return true;
}
