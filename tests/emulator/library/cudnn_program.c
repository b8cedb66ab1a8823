/* Runs a graph's operations one by one, in float64, and rounds each result to its tensor's type. What an override
 * leaves out of a matmul's result is NaN, as are the workspace and a softmax of nothing. */
#include "ops/layout/half.h"
#include "tests/emulator/library/cudnn.h"

#include <math.h>
#include <stdlib.h>

/* The faults that TENSORC_EMULATOR_CUDNN_FAULT can play. */
enum { NO_FAULT, WRONG_SUMS, READS_PAST_LENGTHS };

enum { WORKSPACE_ALIGNMENT = 256 };

/* A tensor's elements, in row-major order. */
typedef struct Value {
    const Tensor *tensor;
    double *elements;
} Value;

static int64_t count_of(const Tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->sizes[axis];
    return count;
}

static int64_t span_of(const Tensor *tensor) {
    int64_t span = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        span += (tensor->sizes[axis] - 1) * tensor->strides[axis];
    return span;
}

size_t tensor_bytes(const Tensor *tensor) {
    return span_of(tensor) * (tensor->type == CUDNN_DATA_HALF || tensor->type == CUDNN_DATA_BFLOAT16 ? 2 : 4);
}

/* For each element of `shape`, in row-major order, its offset under these strides. */
static int64_t *offsets_of(const Tensor *shape, const int64_t *strides) {
    int64_t *offsets = allocate_or_exit(count_of(shape) * sizeof *offsets), count = 1;
    for (int axis = shape->rank; axis-- > 0; count *= shape->sizes[axis])
        for (int64_t i = count; i < count * shape->sizes[axis]; i++)
            offsets[i] = offsets[i - count] + strides[axis];
    return offsets;
}

/* Where `part` has each element of `whole`, to which it is broadcast. */
static int64_t *broadcast_offsets(const Tensor *whole, const Tensor *part) {
    int64_t strides[MOST_AXES] = {0}, stride = 1;
    for (int axis = part->rank; axis-- > 0; stride *= part->sizes[axis])
        strides[axis] = part->sizes[axis] == 1 ? 0 : stride;
    return offsets_of(whole, strides);
}

static bool broadcasts_to(const Tensor *part, const Tensor *whole) {
    for (int axis = 0; axis < whole->rank; axis++)
        if (part->sizes[axis] != 1 && part->sizes[axis] != whole->sizes[axis])
            return false;
    return part->rank == whole->rank;
}

static double load(cudnnDataType_t type, const void *address, int64_t offset) {
    switch (type) {
    case CUDNN_DATA_HALF: return float_from_float16(((const uint16_t *)address)[offset]);
    case CUDNN_DATA_BFLOAT16: return float_from_bfloat16(((const uint16_t *)address)[offset]);
    case CUDNN_DATA_INT32: return ((const int32_t *)address)[offset];
    default: return ((const float *)address)[offset];
    }
}

static void store(cudnnDataType_t type, void *address, int64_t offset, double value) {
    switch (type) {
    case CUDNN_DATA_HALF: ((uint16_t *)address)[offset] = float16_from_float((float)value); break;
    case CUDNN_DATA_BFLOAT16: ((uint16_t *)address)[offset] = bfloat16_from_float((float)value); break;
    case CUDNN_DATA_INT32: ((int32_t *)address)[offset] = (int32_t)value; break;
    default: ((float *)address)[offset] = (float)value;
    }
}

static double rounded(cudnnDataType_t type, double value) {
    switch (type) {
    case CUDNN_DATA_HALF: return float_from_float16(float16_from_float((float)value));
    case CUDNN_DATA_BFLOAT16: return float_from_bfloat16(bfloat16_from_float((float)value));
    default: return (float)value;
    }
}

/* ---- The operations ---- */

/* How many inputs a mode takes, or 0 if it is not emulated. */
static int arity_of(int mode) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP:
    case CUDNN_POINTWISE_LOG:
    case CUDNN_POINTWISE_IDENTITY:
    case CUDNN_POINTWISE_GEN_INDEX: return 1;
    case CUDNN_POINTWISE_ADD:
    case CUDNN_POINTWISE_SUB:
    case CUDNN_POINTWISE_MUL:
    case CUDNN_POINTWISE_DIV:
    case CUDNN_POINTWISE_CMP_GE:
    case CUDNN_POINTWISE_CMP_LT:
    case CUDNN_POINTWISE_LOGICAL_AND: return 2;
    case CUDNN_POINTWISE_BINARY_SELECT: return 3;
    default: return 0;
    }
}

static double compute(int mode, double x, double b, double t) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP: return expf((float)x);
    case CUDNN_POINTWISE_LOG: return log(x);
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_CMP_GE: return x >= b;
    case CUDNN_POINTWISE_CMP_LT: return x < b;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: return x;
    }
}

static void run_pointwise(const Operation *operation, const Value *inputs, Value output) {
    const int arity = arity_of(operation->mode);
    const bool counts = operation->mode == CUDNN_POINTWISE_GEN_INDEX;
    int64_t *offsets[3] = {NULL}, along_axis[MOST_AXES] = {0};
    along_axis[operation->axis] = 1;
    for (int i = 0; i < arity; i++)
        offsets[i] =
            counts ? offsets_of(output.tensor, along_axis) : broadcast_offsets(output.tensor, inputs[i].tensor);
    for (int64_t place = 0, count = count_of(output.tensor); place < count; place++) {
        double operands[3] = {0};
        for (int i = 0; i < arity; i++)
            operands[i] = counts ? (double)offsets[i][place] : inputs[i].elements[offsets[i][place]];
        output.elements[place] = compute(operation->mode, operands[0], operands[1], operands[2]);
    }
    for (int i = 0; i < arity; i++)
        free(offsets[i]);
}

static void run_reduction(const Operation *operation, Value input, Value output) {
    const bool adds = operation->mode == CUDNN_REDUCE_TENSOR_ADD;
    int64_t *offsets = broadcast_offsets(input.tensor, output.tensor);
    for (int64_t i = 0, count = count_of(output.tensor); i < count; i++)
        output.elements[i] = adds ? 0 : -INFINITY;
    for (int64_t i = 0, count = count_of(input.tensor); i < count; i++) {
        double *result = &output.elements[offsets[i]];
        *result = adds ? *result + input.elements[i] : fmax(*result, input.elements[i]);
    }
    free(offsets);
}

/* The same memory, through other sizes and strides. */
static void run_reshape(Value input, Value output) {
    int64_t *from = offsets_of(input.tensor, input.tensor->strides),
            *to = offsets_of(output.tensor, output.tensor->strides);
    double *memory = allocate_or_exit(span_of(input.tensor) * sizeof *memory);
    for (int64_t i = 0, count = count_of(input.tensor); i < count; i++)
        memory[from[i]] = input.elements[i];
    for (int64_t i = 0, count = count_of(output.tensor); i < count; i++)
        output.elements[i] = memory[to[i]];
    free(memory);
    free(to);
    free(from);
}

/* Where an operand has fewer heads than the result, each serves a run of neighbours. */
static const double *matrix_of(Value x, int64_t example, int64_t head, int64_t heads) {
    const int64_t *sizes = x.tensor->sizes;
    return x.elements + (example * sizes[1] + head / (heads / sizes[1])) * sizes[2] * sizes[3];
}

static int64_t overridden(Value lengths, int64_t example, int64_t size) {
    int64_t length = lengths.tensor ? (int64_t)lengths.elements[example] : size;
    if (length < 1 || length > size)
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN: a length of %ld is not in 1 to %ld", length, size);
    return length < size ? length : size;
}

static void multiply_row(double *restrict sums, const double *a, const double *b, int64_t k, int64_t n,
                         int64_t stride) {
    for (int64_t j = 0; j < n; j++)
        sums[j] = 0;
    for (int64_t l = 0; l < k; l++)
        for (int64_t j = 0; j < n; j++)
            sums[j] += a[l] * b[l * stride + j];
}

static void run_matmul(const Value *inputs, Value output) {
    const int64_t *sizes = output.tensor->sizes, depth = inputs[0].tensor->sizes[3];
    const bool ignores_k = setting("CUDNN_FAULT", NO_FAULT) == READS_PAST_LENGTHS;
    for (int64_t i = 0, count = count_of(output.tensor); i < count; i++)
        output.elements[i] = NAN;
    for (int64_t matrix = 0; matrix < sizes[0] * sizes[1]; matrix++) {
        int64_t example = matrix / sizes[1], head = matrix % sizes[1];
        int64_t m = overridden(inputs[2], example, sizes[2]), n = overridden(inputs[3], example, sizes[3]);
        int64_t k = ignores_k ? depth : overridden(inputs[4], example, depth);
        const double *a = matrix_of(inputs[0], example, head, sizes[1]),
                     *b = matrix_of(inputs[1], example, head, sizes[1]);
        for (int64_t i = 0; i < m; i++)
            multiply_row(output.elements + (matrix * sizes[2] + i) * sizes[3], a + i * depth, b, k, n, sizes[3]);
    }
}

static const Value *convolution_operand(const Operation *operation, const Value *inputs, const Value *output,
                                        char name) {
    const char *names = operation->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR         ? "xwy"
                        : operation->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ? "ywx"
                                                                                                          : "xyw";
    return name == names[2] ? output : &inputs[name == names[1]];
}

/* Where in a plane of x this place of y meets this tap of w, or -1. */
static int64_t meeting_place(const Operation *operation, const Tensor *x, const Tensor *w, const Tensor *y,
                             int64_t place, int64_t tap) {
    int64_t result = 0, stride = 1;
    for (int axis = x->rank - 1; axis >= 2; stride *= x->sizes[axis--]) {
        int64_t position = place % y->sizes[axis] * operation->strides[axis - 2] +
                           tap % w->sizes[axis] * operation->dilations[axis - 2] - operation->before[axis - 2];
        if (position < 0 || position >= x->sizes[axis])
            return -1;
        result += position * stride;
        place /= y->sizes[axis];
        tap /= w->sizes[axis];
    }
    return result;
}

static int64_t plane_of(const Tensor *x) {
    return count_of(x) / x->sizes[0] / x->sizes[1];
}

/* All three passes visit the same triples of elements, and add the product of two to the third. */
static void run_convolution(const Operation *operation, const Value *inputs, const Value *output) {
    const Value *x = convolution_operand(operation, inputs, output, 'x'),
                *w = convolution_operand(operation, inputs, output, 'w');
    const Value *y = convolution_operand(operation, inputs, output, 'y');
    const int64_t channels = w->tensor->sizes[1], filters = w->tensor->sizes[0],
                  groups = x->tensor->sizes[1] / channels;
    const int64_t plane = plane_of(x->tensor), taps = plane_of(w->tensor), places = plane_of(y->tensor);
    for (int64_t pair = 0; pair < places * taps; pair++) {
        int64_t place = pair / taps, tap = pair % taps;
        int64_t met = meeting_place(operation, x->tensor, w->tensor, y->tensor, place, tap);
        for (int64_t map = 0; met >= 0 && map < y->tensor->sizes[0] * filters; map++) {
            int64_t filter = map % filters, first = (map / filters * groups + filter / (filters / groups)) * channels;
            double *xs = x->elements + first * plane + met, *ws = w->elements + filter * channels * taps + tap;
            double *of_y = y->elements + map * places + place;
            for (int64_t c = 0; c < channels; c++) {
                if (output == y)
                    *of_y += xs[c * plane] * ws[c * taps];
                else if (output == x)
                    xs[c * plane] += *of_y * ws[c * taps];
                else
                    ws[c * taps] += *of_y * xs[c * plane];
            }
        }
    }
}

/* ---- Their shapes ---- */

static bool is_packed(const Tensor *x, bool has_channels_last) {
    int64_t stride = 1;
    for (int place = x->rank; place-- > 0;) {
        int axis = !has_channels_last || place == 0 ? place : place == x->rank - 1 ? 1 : place + 1;
        if (x->strides[axis] != stride)
            return false;
        stride *= x->sizes[axis];
    }
    return true;
}

static const char *convolution_fault(const Operation *operation, const Value *inputs, const Value *output) {
    const Tensor *x = convolution_operand(operation, inputs, output, 'x')->tensor;
    const Tensor *w = convolution_operand(operation, inputs, output, 'w')->tensor;
    const Tensor *y = convolution_operand(operation, inputs, output, 'y')->tensor;
    if (x->rank != w->rank || x->rank != y->rank || x->type != w->type || x->type != y->type ||
        x->sizes[0] != y->sizes[0] || w->sizes[0] != y->sizes[1] || x->sizes[1] % w->sizes[1] != 0 ||
        w->sizes[0] % (x->sizes[1] / w->sizes[1]) != 0)
        return "a convolution's ranks, types, batches or channels do not agree";
    for (int axis = 0; axis < x->rank - 2; axis++) {
        int64_t padded = operation->before[axis] + x->sizes[axis + 2] + operation->after[axis];
        int64_t spare = padded - (w->sizes[axis + 2] - 1) * operation->dilations[axis] - 1;
        if (operation->before[axis] < 0 || operation->after[axis] < 0 || spare < 0 || operation->strides[axis] < 1 ||
            y->sizes[axis + 2] != spare / operation->strides[axis] + 1)
            return "a convolution's window does not give the size of its result";
    }
    for (int last = 0; last < 2; last++)
        if (is_packed(x, last) && is_packed(w, last) && is_packed(y, last))
            return NULL;
    return "a convolution's tensors are not all dense in one layout";
}

static const char *matmul_fault(const Value *inputs, const Tensor *c) {
    const Tensor *a = inputs[0].tensor, *b = inputs[1].tensor;
    if (a->rank != 4 || b->rank != 4 || c->rank != 4 || a->sizes[0] != c->sizes[0] || b->sizes[0] != c->sizes[0] ||
        a->sizes[1] != c->sizes[1] || c->sizes[1] % b->sizes[1] != 0 || a->sizes[2] != c->sizes[2] ||
        a->sizes[3] != b->sizes[2] || b->sizes[3] != c->sizes[3])
        return "a matmul's shapes do not agree";
    for (int i = 2; i < MOST_INPUTS; i++) {
        const Tensor *lengths = inputs[i].tensor;
        if (lengths &&
            (lengths->type != CUDNN_DATA_INT32 || lengths->sizes[0] != c->sizes[0] || count_of(lengths) != c->sizes[0]))
            return "an override is not an int32 for each example";
    }
    return NULL;
}

const char *operation_fault(const Program *program, const Operation *operation) {
    Value inputs[MOST_INPUTS] = {{0}}, output = {&program->tensors[operation->output], NULL};
    for (int i = 0; i < MOST_INPUTS; i++)
        inputs[i].tensor = operation->inputs[i] < 0 ? NULL : &program->tensors[operation->inputs[i]];
    switch (operation->kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        for (int i = 0; i < MOST_INPUTS; i++)
            if (i < arity_of(operation->mode) ? !inputs[i].tensor || !broadcasts_to(inputs[i].tensor, output.tensor)
                                              : !!inputs[i].tensor)
                return "a pointwise operation's inputs do not suit its mode or its result";
        return operation->axis >= 0 && operation->axis < output.tensor->rank ? NULL : "there is no such axis";
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        if (operation->mode != CUDNN_REDUCE_TENSOR_ADD && operation->mode != CUDNN_REDUCE_TENSOR_MAX)
            return "that reduction is not emulated";
        return broadcasts_to(output.tensor, inputs[0].tensor) ? NULL : "a reduction's shapes do not agree";
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        if (count_of(output.tensor) != count_of(inputs[0].tensor) ||
            span_of(output.tensor) != span_of(inputs[0].tensor))
            return "a reshape changes the elements";
        return NULL;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return matmul_fault(inputs, output.tensor);
    default: return convolution_fault(operation, inputs, &output);
    }
}

/* ---- The program ---- */

static bool is_written(const Program *program, int place) {
    for (int i = 0; i < program->operation_count; i++)
        if (program->operations[i].output == place)
            return true;
    return false;
}

static bool overlap(const char *a, size_t a_size, const char *b, size_t b_size) {
    return a < b + b_size && b < a + a_size;
}

static const char *memory_fault(const Execution *execution) {
    const Program *program = &execution->program;
    if ((uintptr_t)execution->workspace % WORKSPACE_ALIGNMENT != 0 ||
        !is_device_memory(execution->workspace, WORKSPACE_SIZE))
        return "the workspace is too small, misaligned, or not device memory";
    for (int i = 0; i < program->tensor_count; i++) {
        const Tensor *x = &program->tensors[i];
        if (x->is_virtual || x->is_by_value)
            continue;
        if (!is_device_memory(execution->addresses[i], tensor_bytes(x)) ||
            overlap(execution->addresses[i], tensor_bytes(x), execution->workspace, WORKSPACE_SIZE))
            return "a tensor lies outside device memory, or in the workspace";
        for (int j = 0; j < program->tensor_count; j++)
            if (j != i && execution->addresses[j] == execution->addresses[i] && is_written(program, i))
                return "a result has the address of another tensor";
    }
    return NULL;
}

/* Tensor cores take float32 as TF32, or as bfloat16 in an engine that converts its inputs down. */
static double as_engine_reads(Engine engine, double value) {
    uint32_t dropped = HAS_NOTE(engine, DOWN_CONVERT_INPUTS) ? 0xffff : HAS_NOTE(engine, TENSOR_CORE) ? 0x1fff : 0;
    return float_of_bits((bits_of_float((float)value) + (dropped + 1) / 2) & ~dropped);
}

static Value read_input(const Execution *execution, int place, bool is_factor) {
    const Tensor *tensor = &execution->program.tensors[place];
    const void *address = tensor->is_by_value ? &execution->values[place] : execution->addresses[place];
    int64_t count = count_of(tensor), *offsets = offsets_of(tensor, tensor->strides);
    Value value = {tensor, allocate_or_exit(count * sizeof(double))};
    for (int64_t i = 0; i < count; i++) {
        value.elements[i] = load(tensor->type, address, offsets[i]);
        if (is_factor && tensor->type == CUDNN_DATA_FLOAT && isfinite(value.elements[i]))
            value.elements[i] = as_engine_reads(execution->program.engine, value.elements[i]);
    }
    free(offsets);
    return value;
}

static void write_output(const Execution *execution, int place, Value value, double error) {
    const Tensor *tensor = value.tensor;
    const int64_t count = count_of(tensor);
    for (int64_t i = 0; i < count; i++)
        value.elements[i] = rounded(tensor->type, value.elements[i] * error);
    if (tensor->is_virtual)
        return;
    int64_t *offsets = offsets_of(tensor, tensor->strides);
    for (int64_t i = 0; i < count; i++)
        store(tensor->type, execution->addresses[place], offsets[i], value.elements[i]);
    free(offsets);
}

static void run_operation(const Execution *execution, const Operation *operation, Value *values) {
    const bool multiplies = operation->kind != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR &&
                            operation->kind != CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR &&
                            operation->kind != CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
    Value inputs[MOST_INPUTS] = {{0}};
    for (int i = 0; i < MOST_INPUTS; i++) {
        int place = operation->inputs[i];
        if (place >= 0 && !values[place].tensor)
            values[place] = read_input(execution, place, multiplies);
        if (place >= 0)
            inputs[i] = values[place];
    }
    const Tensor *tensor = &execution->program.tensors[operation->output];
    Value output = values[operation->output] = (Value){tensor, allocate_or_exit(count_of(tensor) * sizeof(double))};
    switch (operation->kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: run_pointwise(operation, inputs, output); break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: run_reduction(operation, inputs[0], output); break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: run_reshape(inputs[0], output); break;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: run_matmul(inputs, output); break;
    default: run_convolution(operation, inputs, &output);
    }
    bool errs = multiplies && setting("CUDNN_FAULT", NO_FAULT) == WRONG_SUMS;
    write_output(execution, operation->output, output, errs ? 1.1 : 1);
}

void run_program(const Work *work) {
    const Execution *execution = (const Execution *)work;
    const char *fault = memory_fault(execution);
    if (fault) {
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN: %s", fault);
        return;
    }
    Value values[MOST_TENSORS] = {{0}};
    memset(execution->workspace, 0xff, WORKSPACE_SIZE);
    for (int i = 0; i < execution->program.operation_count; i++)
        run_operation(execution, &execution->program.operations[i], values);
    for (int i = 0; i < MOST_TENSORS; i++)
        free(values[i].elements);
}
