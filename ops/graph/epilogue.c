#include "ops/graph/epilogue.h"

#include "ops/call/kernel.h"
#include "ops/layout/scalar.h"

#include <math.h>

/* An epilogue's parts, in the order in which it applies them. */
typedef enum Part { NO_PART, MEAN, SCALE, SHIFT, RESIDUAL, LOW, HIGH } Part;

static bool find_channel_values(const Operand *operand, const Operand *convolved, ChannelValues *values) {
    int64_t strides[MAX_RANK], last = convolved->rank - 1;
    operand_broadcast(operand, convolved->rank, strides);
    for (int axis = 0; axis < last; axis++)
        if (strides[axis] != 0)
            return false;
    *values = (ChannelValues){operand->address, strides[last], operand->dtype, operand->immediate};
    return true;
}

static bool lies_alike(const Operand *operand, const Operand *convolved) {
    int64_t strides[MAX_RANK];
    operand_broadcast(operand, convolved->rank, strides);
    for (int axis = 0; axis < convolved->rank; axis++)
        if (convolved->sizes[axis] > 1 && strides[axis] != convolved->strides[axis])
            return false;
    return operand->dtype == convolved->dtype;
}

static bool find_bound(const Operand *operand, double *bound) {
    return operand->immediate && !isnan(*bound = scalar_to_double(scalar_load(operand->dtype, operand->address)));
}

/* For a step that combines the running value with `other`: fills in the part that it is. */
static Part match_step(Primitive primitive, const Operand *other, const Operand *convolved, Epilogue *epilogue) {
    switch (primitive) {
    case PRIMITIVE_SUBTRACT: return find_channel_values(other, convolved, &epilogue->mean) ? MEAN : NO_PART;
    case PRIMITIVE_MULTIPLY: return find_channel_values(other, convolved, &epilogue->scale) ? SCALE : NO_PART;
    case PRIMITIVE_ADD:
        if (!lies_alike(other, convolved))
            return find_channel_values(other, convolved, &epilogue->shift) ? SHIFT : NO_PART;
        epilogue->residual = other->address;
        return RESIDUAL;
    case PRIMITIVE_MAXIMUM: return find_bound(other, &epilogue->low) ? LOW : NO_PART;
    case PRIMITIVE_MINIMUM: return find_bound(other, &epilogue->high) ? HIGH : NO_PART;
    default: return NO_PART;
    }
}

/* Casts between a 16-bit float and float32 are left out: an epilogue is in float32, and rounds once. */
static bool keeps_value(const Step *step, Dtype dtype) {
    return step->primitive == PRIMITIVE_CAST && dtype_is_half(dtype) &&
           (step->dtype == dtype || step->dtype == DTYPE_FLOAT32);
}

/* The input that a step has loaded, and perhaps widened; or NULL. */
static const Operand *input_behind(const Group *group, const Step *step, const Operand inputs[]) {
    if (step->kind == STEP_COMPUTE && step->primitive == PRIMITIVE_CAST && step->dtype == DTYPE_FLOAT32)
        step = &group->steps[step->arguments[0]];
    return step->kind == STEP_LOAD && dtype_is_float(step->dtype) ? &inputs[step->operand] : NULL;
}

bool epilogue_match(const Group *group, const Operand inputs[], int own, Epilogue *epilogue) {
    const Operand *convolved = &inputs[own];
    *epilogue = PLAIN_EPILOGUE;
    Part reached = NO_PART;
    int running = -1;
    for (int index = 0; index < group->step_count; index++) {
        const Step *step = &group->steps[index];
        if (step->kind == STEP_STORE)
            return step->arguments[0] == running && step->dtype == convolved->dtype && group->output_count == 1;
        if (step->kind == STEP_LOAD) {
            running = step->operand == own ? index : running;
            continue;
        }
        int arity = primitive_arity(step->primitive);
        bool is_first = step->arguments[0] == running, is_second = arity == 2 && step->arguments[1] == running;
        if (!is_first && !is_second)
            continue; /* If the running value comes to meet this one, that will not match. */

        running = index;
        if (keeps_value(step, convolved->dtype))
            continue;
        Part part = NO_PART;
        if (step->primitive == PRIMITIVE_RELU) {
            part = LOW;
            epilogue->low = 0;
        } else if (arity == 2 && (is_first || step->primitive != PRIMITIVE_SUBTRACT)) {
            const Operand *other = input_behind(group, &group->steps[step->arguments[is_first]], inputs);
            part = other && other != convolved ? match_step(step->primitive, other, convolved, epilogue) : NO_PART;
        }
        if (part <= reached)
            return false;
        reached = part;
    }
    return false;
}
