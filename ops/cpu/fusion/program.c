#include "ops/cpu/fusion/binding.h"

#include <string.h>

static void find_uses(Program *program) {
    const Step *steps = program->group->steps;
    for (int index = 0; index < program->group->step_count; index++) {
        const Step *step = &steps[index];
        program->last_use[index] = (uint8_t)index;
        program->store[index] = NO_STEP;
        for (int k = 0; k < step_arity(step); k++) {
            program->last_use[step->arguments[k]] = (uint8_t)index;
            program->use_count[step->arguments[k]]++;
        }
        if (step->kind == STEP_LOAD || step->kind == STEP_STORE)
            program->operand_sizes[step->operand] = (uint8_t)dtype_size(step->dtype);
        if (step->kind == STEP_STORE && step->per_row && program->group->has_columns) {
            program->operand_sizes[step->operand] = (uint8_t)dtype_size(dtype_family(step->dtype));
            program->sums |= 1u << step->operand;
        }
        if (step->kind == STEP_STORE && steps[step->arguments[0]].dtype == step->dtype)
            program->store[step->arguments[0]] = (uint8_t)index;
        program->element_size = larger(program->element_size, dtype_size(dtype_family(step->dtype)));
        program->work +=
            step->kind == STEP_COMPUTE ? elementwise_work(step->primitive, step->dtype) : step->kind == STEP_REDUCE;
    }
}

static void count_slots(Program *program) {
    const Group *group = program->group;
    for (int index = 0; index < group->step_count; index++) {
        int alive = 0, computed = 0;
        for (int value = 0; value <= index; value++) {
            StepKind kind = group->steps[value].kind;
            alive += program->last_use[value] >= index && kind != STEP_STORE;
            computed += program->last_use[value] > index && kind == STEP_COMPUTE && !group->steps[value].per_row;
        }
        program->slots = (int)larger(program->slots, alive);
        program->computed_slots = (int)larger(program->computed_slots, computed);
    }
}

void *program_compile(Device *device, const Group *group) {
    DeviceHost *host = ((Cpu *)device)->host;
    size_t size = sizeof(Program) + binding_size(group) + signature_length(group) * sizeof(int64_t);
    Program *program = memory_allocate(host->allocator, size);
    if (!program) {
        error_out_of_memory(host->error);
        return NULL;
    }
    *program = (Program){.group = group, .size = size, .work = 1, .binding = (Binding *)(program + 1)};
    program->signature =
        memset((char *)program->binding + binding_size(group), 0, signature_length(group) * sizeof(int64_t));
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++)
        if (step->kind == STEP_COMPUTE)
            vectors_require(&((Cpu *)device)->vectors, step->primitive, step->dtype);
    group_analyse(group, &program->analysis);
    find_uses(program);
    count_slots(program);
    return program;
}

void program_discard(Device *device, void *compiled) {
    memory_free(((Cpu *)device)->host->allocator, compiled, ((Program *)compiled)->size);
}
