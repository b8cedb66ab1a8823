#include "ops/device/group.h"

#include "ops/device/sizes.h"

void group_analyse(const Group *group, GroupAnalysis *analysis) {
    analysis->reductions = analysis->levels = 0;
    for (int index = 0; index < group->step_count; index++) {
        const Step *step = &group->steps[index];
        int level = 0;
        bool follows_uniforms = step->kind == STEP_COMPUTE;
        for (int k = 0; k < step_arity(step); k++) {
            level = (int)larger(level, analysis->level[step->arguments[k]]);
            follows_uniforms &= analysis->is_uniform[step->arguments[k]];
        }
        bool reduces = step->kind == STEP_REDUCE;
        analysis->reductions += reduces;
        analysis->level[index] = (uint8_t)(level + reduces);
        analysis->levels = (int)larger(analysis->levels, level + reduces);
        bool is_per_row = (group->has_rows || group->has_columns) && step->per_row;
        analysis->is_uniform[index] = reduces || is_per_row || step->immediate || follows_uniforms;
    }
}

void group_complete_pass(const Group *group, const GroupAnalysis *analysis, int pass, bool runs[GROUP_MAX_STEPS]) {
    for (int index = group->step_count; index-- > 0;) {
        const Step *step = &group->steps[index];
        if (step->kind == STEP_REDUCE)
            runs[index] = analysis->level[index] == pass + 1;
        for (int k = 0; runs[index] && k < step_arity(step); k++)
            runs[step->arguments[k]] = !analysis->is_uniform[step->arguments[k]];
    }
}

int64_t group_bytes(const Group *group, const GroupRun *run, bool with_stores) {
    int64_t bytes = 0;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++)
        if ((step->kind == STEP_LOAD && !step->immediate) || (step->kind == STEP_STORE && with_stores))
            bytes += operand_bytes(
                &(Operand){NULL, run->sizes, run->strides[step->operand], run->rank, step->dtype, step->immediate});
    return bytes;
}
