#include "ops/cpu/kernels/lines.h"

typedef struct Job {
    DenseScan *scan;
    char *output, *input;
    int64_t length, size;
    bool reverse;
} Job;

static void scan_lines(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Job *job = context;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = (line * job->length + (job->reverse ? job->length - 1 : 0)) * job->size;
        job->scan(job->output + start, job->input + start, job->length, job->reverse ? -1 : 1);
    }
}

bool cpu_scan(Cpu *cpu, const Task *task) {
    const AxisAttributes *attributes = task->attributes;
    Dtype dtype = task->output.dtype;
    if (dtype_family(dtype) != dtype)
        return cpu_run_widened(cpu, task, cpu_scan);
    Lines lines = lines_along(&task->output, attributes->axis);
    Job job = {dense_scan(combining_primitive(attributes->combine), dtype),
               task->output.address,
               task->inputs[0].address,
               lines.length,
               dtype_size(dtype),
               attributes->reverse};
    if (lines.stride > 1) {
        if (!(job.input = job.output = cpu_scratch(cpu, (size_t)(lines.count * lines.length * job.size))))
            return false;
        lines_rearrange(cpu, lines, dtype, task->inputs[0].address, job.input, false);
    }
    parallel_for(cpu, cpu_start_work(cpu, lines.count, 12.0 * (double)lines.length), lines.count, scan_lines, &job);
    if (lines.stride > 1)
        lines_rearrange(cpu, lines, dtype, task->output.address, job.output, true);
    return true;
}
