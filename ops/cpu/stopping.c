#include "ops/cpu/stopping.h"

#include "ops/cpu/cpu.h"

/* One step of the budget buys a few microseconds. */
enum { WORK_PER_STEP = 1 << 13 };

typedef struct LongJob {
    Cpu *cpu;
    RangeBody *body;
    void *context;
} LongJob;

bool cpu_must_stop(Cpu *cpu) {
    if (UNLIKELY(host_must_stop(cpu->host)))
        __atomic_store_n(&cpu->abandoned, true, __ATOMIC_RELAXED);
    return __atomic_load_n(&cpu->abandoned, __ATOMIC_RELAXED);
}

static void run_stretches(void *context, int64_t begin, int64_t end, int thread) {
    const LongJob *job = context;
    for (; begin < end && !cpu_must_stop(job->cpu); begin += STRETCH_ITEMS)
        job->body(job->context, begin, smaller(begin + STRETCH_ITEMS, end), thread);
}

void cpu_charge(Cpu *cpu, double work) {
    double steps = work / WORK_PER_STEP;
    if (!cpu->abandoned && cpu->host->overseer && steps >= 1)
        cpu->abandoned = !cpu->host->overseer->charge(cpu->host, steps < 0x1p62 ? (uint64_t)steps : UINT64_C(1) << 62);
}

void cpu_run_long_job(Cpu *cpu, int threads, int64_t count, RangeBody *body, void *context) {
    if (cpu->abandoned)
        return;
    LongJob job = {cpu, body, context};
    if (threads == 1)
        run_stretches(&job, 0, count, 0);
    else
        workers_run(&cpu->workers, cpu->host->allocator, threads, count, run_stretches, &job);
}
