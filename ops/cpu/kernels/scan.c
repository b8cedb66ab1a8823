#include "ops/cpu/kernels/lines.h"

typedef struct Job {
    const Task *task;
    Lines lines;
    DenseScan *scan;
} Job;

static void scan_lines(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    const Task *task = job->task;
    bool reverse = ((const AxisAttributes *)task->attributes)->reverse;
    Lines lines = job->lines;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = line_start(lines, line) + (reverse ? (lines.length - 1) * lines.stride : 0);
        start *= dtype_size(task->output.dtype);
        job->scan((char *)task->output.address + start, (char *)task->inputs[0].address + start, lines.length,
                  reverse ? -lines.stride : lines.stride);
    }
}

bool cpu_scan(Cpu *cpu, const Task *task) {
    const AxisAttributes *attributes = task->attributes;
    Dtype dtype = task->output.dtype;
    if (dtype_family(dtype) != dtype)
        return cpu_run_widened(cpu, task, cpu_scan);
    Job job = {task, lines_along(&task->output, attributes->axis),
               dense_scan(combining_primitive(attributes->combine), dtype)};
    parallel_for(cpu, cpu_threads_for(cpu, job.lines.count, 12.0 * (double)job.lines.length), job.lines.count,
                 scan_lines, &job);
    return true;
}
