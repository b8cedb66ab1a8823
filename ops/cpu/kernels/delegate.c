/* Decides which matmuls and convolutions go to oneDNN, and loads it for the first of them. */
#include "ops/cpu/cpu.h"
#include "ops/device/plugin.h"

/* Below this many multiplications, its cost for each call and each new shape outweighs its gain. */
#define LEAST_MULTIPLIES 0x1p24

static double count_multiplies(const Task *task) {
    if (task->primitive == PRIMITIVE_MATMUL)
        return (double)operand_count(&task->output) * (double)task->inputs[0].sizes[task->output.rank - 1];
    const Operand *weight = task->primitive == PRIMITIVE_CONVOLVE_WEIGHT ? &task->output : &task->inputs[1];
    const Window *window = task->attributes;
    return (double)operand_count(weight) * (double)task->inputs[0].sizes[0] *
           (double)product_of(window->feature_map, window->rank);
}

static bool has_bfloat16_dots(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

/* In float32 our own kernels keep pace with it, but for small feature maps, whose rows leave our vectors partly empty.
 */
static bool is_faster_there(const Task *task) {
    if (task->output.dtype == DTYPE_BFLOAT16)
        return has_bfloat16_dots() && count_multiplies(task) >= LEAST_MULTIPLIES;
    const Window *window = task->attributes;
    return task->primitive != PRIMITIVE_MATMUL && window->groups == 1 &&
           product_of(window->feature_map, window->rank) <= 64 &&
           smaller(task->inputs[0].sizes[1], task->output.sizes[1]) >= 128 &&
           count_multiplies(task) >= 32 * LEAST_MULTIPLIES;
}

static bool is_loaded(Cpu *cpu) {
    if (!cpu->session) {
        Error ignored;
        cpu->onednn = plugin_symbol(ONEDNN_PLUGIN, ONEDNN_SYMBOL, &ignored);
        cpu->delegation = cpu->onednn ? cpu->delegation : DELEGATE_NEVER;
        cpu->session = cpu->onednn ? cpu->onednn->open(cpu->host) : NULL;
    }
    return cpu->session;
}

bool cpu_delegate(Cpu *cpu, const Task *task) {
    Dtype dtype = task->output.dtype;
    if (cpu->delegation == DELEGATE_NEVER || (dtype != DTYPE_FLOAT32 && dtype != DTYPE_BFLOAT16) ||
        (cpu->delegation == DELEGATE_WHEN_FASTER && !is_faster_there(task)) || operand_count(&task->inputs[0]) == 0 ||
        operand_count(&task->inputs[1]) == 0 || !is_loaded(cpu))
        return false;
    size_t size;
    OnednnPlan *plan = cpu->onednn->prepare(cpu->session, task, &size);
    char *scratch = plan ? cpu_scratch(cpu, size) : NULL;
    if (!scratch)
        return false;
    if (task->primitive == PRIMITIVE_MATMUL && task->input_count > 2)
        cpu_convert(cpu, &task->output, &task->inputs[2]);
    if (!cpu->onednn->run(cpu->session, plan, task, scratch))
        return false;
    if (cpu->host->count)
        cpu->host->count(cpu->host, "onednn_calls", 1);
    return true;
}
