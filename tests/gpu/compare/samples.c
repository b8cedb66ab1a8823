#include "tests/gpu/compare/compare.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void convert(void *to, Dtype to_dtype, const void *from, Dtype from_dtype, int64_t count) {
    const int64_t one = 1;
    Operand input = {(void *)from, &count, &one, 1, from_dtype, false};
    Task task = {to_dtype == from_dtype ? PRIMITIVE_COPY : PRIMITIVE_CAST,
                 1,
                 &input,
                 {to, &count, &one, 1, to_dtype, false},
                 .site = 0};
    if (count > 0 && !cpu->run(cpu, &task))
        abort();
}

static double random_value(Dtype dtype, Values values) {
    static const double extremes[] = {0,         -0.0,  1,      -1,    0.5,    -0.5,    2.5,    INFINITY,
                                      -INFINITY, NAN,   1e-6,   31,    -32,    64,      127,    -128,
                                      255,       32767, -32768, 65520, 0x1p31, -0x1p31, 0x1p63, -0x1p63};
    if (values == EXTREME && random_below(3) == 0) /* Far out, a complex function's parts cancel to noise. */
        return extremes[random_below(dtype_is_complex(dtype) ? 7 : (int64_t)COUNT_OF(extremes))];
    if (values == SIGNS)
        return random_below(2) ? 1 : -1;
    if (values == WITH_NAN && dtype_is_float(dtype) && random_below(50) == 0)
        return NAN;
    double value =
        values == WHOLE || values == WITH_NAN ? (double)random_below(7) - 3 : (double)random_below(8000) / 1000 - 4;
    return dtype_kind(dtype) == KIND_UNSIGNED ? fabs(value) : value;
}

static Sample blank(Dtype dtype, Shape shape) {
    Sample result = {.dtype = dtype, .layout.shape = shape, .size = shape_count(&shape) * dtype_size(dtype)};
    layout_make_dense(&result.layout);
    result.memory = temporary_memory(result.size);
    return result;
}

Sample sample(Dtype dtype, Shape shape, Values values) {
    Sample result = blank(dtype, shape);
    int64_t count = shape_count(&shape), parts = dtype_is_complex(dtype) ? 2 : 1;
    double *numbers = calloc(count * parts + 1, sizeof *numbers);
    for (int64_t i = 0; i < count * parts; i++)
        numbers[i] = values == SIGNS && i % parts == 1 ? 0 : random_value(dtype, values);
    convert(result.memory, dtype_real(dtype), numbers, DTYPE_FLOAT64, count * parts);
    free(numbers);
    return result;
}

Sample indices(Dtype dtype, Shape shape, int64_t size) {
    Sample result = blank(dtype, shape);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        int64_t index = random_below(2 * size) - size;
        convert(result.memory + i * dtype_size(dtype), dtype, &index, DTYPE_INT64, 1);
    }
    return result;
}

Sample immediate(Dtype dtype, Shape shape, Values values) {
    Sample result = sample(dtype, SHAPE(1), values);
    result.layout = (Layout){.shape = shape};
    result.immediate = true;
    return result;
}

Sample swapped(Sample sample, int first, int second) {
    Layout old = sample.layout;
    sample.layout.shape.sizes[first] = old.shape.sizes[second];
    sample.layout.shape.sizes[second] = old.shape.sizes[first];
    sample.layout.strides[first] = old.strides[second];
    sample.layout.strides[second] = old.strides[first];
    return sample;
}

Sample sliced(Sample sample, int axis, int64_t start, int64_t size, int64_t step) {
    sample.layout.offset += start * sample.layout.strides[axis];
    sample.layout.shape.sizes[axis] = size;
    sample.layout.strides[axis] *= step;
    return sample;
}

Sample broadcast(Sample sample, int axis, int64_t size) {
    return sliced(sample, axis, 0, size, 0);
}

void *device_copy(const Sample *sample) {
    if (sample->immediate)
        return sample->memory;
    void *memory = gpu->allocate(gpu, sample->size);
    if (!expect(memory && gpu->upload(gpu, memory, sample->memory, sample->size), "%s", host.error->message))
        exit(EXIT_FAILURE);
    return memory;
}

Operand operand_at(const Sample *sample, void *memory) {
    const Layout *layout = &sample->layout;
    return (Operand){(char *)memory + layout->offset * dtype_size(sample->dtype),
                     layout->shape.sizes,
                     layout->strides,
                     layout->shape.rank,
                     sample->dtype,
                     sample->immediate};
}

static bool is_close(double complex expected, double complex actual, double tolerance) {
    double size = cabs(expected);
    for (int part = 0; part < 2; part++) {
        double a = part ? cimag(expected) : creal(expected), b = part ? cimag(actual) : creal(actual);
        if (a != b && !(isnan(a) && isnan(b)) &&
            !(isfinite(a) && fabs(a - b) <= tolerance * fmax(1, isfinite(size) ? size : fabs(a))))
            return false;
    }
    return true;
}

bool expect_same(const Sample *expected, const void *memory, double slack, const char *what) {
    Dtype dtype = expected->dtype, real = dtype_real(dtype);
    int64_t size = dtype_size(dtype), count = (int64_t)expected->size / size, i = 0;
    /* A 16-bit result is rounded from float32, and whatever the slack there, it lands on a neighbour at worst. */
    double tolerance = real == DTYPE_FLOAT64 ? slack * 0x1p-52 : slack * 0x1p-23;
    if (slack > 0 && dtype_is_half(dtype))
        tolerance = fmax(1, slack / 64) * (dtype == DTYPE_FLOAT16 ? 0x1p-10 : 0x1p-7);

    char *actual = temporary_memory(expected->size);
    if (!gpu->download(gpu, actual, memory, expected->size))
        return expect(false, "%s: %s", what, host.error->message);
    double complex values[2] = {0};
    for (; i < count; i++) {
        if (memcmp(expected->memory + i * size, actual + i * size, size) == 0)
            continue;
        convert(&values[0], DTYPE_COMPLEX128, expected->memory + i * size, dtype, 1);
        convert(&values[1], DTYPE_COMPLEX128, actual + i * size, dtype, 1);
        if (dtype_kind(dtype) < KIND_FLOAT || !is_close(values[0], values[1], tolerance))
            break;
    }
    return expect(i == count, "%s: %s element %lld of %s is %.17g%+gi on the CPU, and %.17g%+gi on the GPU", what,
                  dtype_name(dtype), (long long)i, shape_text(&expected->layout.shape).text, creal(values[0]),
                  cimag(values[0]), creal(values[1]), cimag(values[1]));
}

/* Samples that share memory share their copy. */
static void copy_all(const Sample *samples, int count, void **copies) {
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (samples[first].memory != samples[i].memory)
            first++;
        copies[i] = first < i ? copies[first] : device_copy(&samples[i]);
    }
}

static void free_all(const Sample *samples, int count, void **copies) {
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (copies[first] != copies[i])
            first++;
        if (first == i && !samples[i].immediate)
            gpu->deallocate(gpu, copies[i], samples[i].size);
    }
}

void compare_task(Primitive primitive, const void *attributes, double slack, Sample output, int count,
                  const Sample *inputs) {
#define NAME(name, ...) #name,
    static const char *const names[] = {ELEMENTWISE_PRIMITIVES(NAME) KERNEL_PRIMITIVES(NAME)};
    Sample samples[4] = {output};
    void *copies[4];
    Operand on_cpu[4], on_gpu[4];
    for (int i = 0; i < count; i++)
        samples[i + 1] = inputs[i];
    copy_all(samples, count + 1, copies);
    for (int i = 0; i <= count; i++) {
        on_cpu[i] = operand_at(&samples[i], samples[i].memory);
        on_gpu[i] = operand_at(&samples[i], copies[i]);
    }
    char what[400];
    snprintf(what, sizeof what, "%s of %s %s", names[primitive], dtype_name(samples[count > 0].dtype),
             shape_text(&samples[count > 0].layout.shape).text);
    if (cpu->run(cpu, &(Task){primitive, count, on_cpu + 1, on_cpu[0], .attributes = attributes}) &&
        gpu->run(gpu, &(Task){primitive, count, on_gpu + 1, on_gpu[0], .attributes = attributes}))
        expect_same(&output, copies[0], slack, what);
    else
        expect(false, "%s: %s", what, host.error->message);
    free_all(samples, count + 1, copies);
}

static bool run_group(Device *device, const Group *group, const Sample *operands, void **copies) {
    const Shape *shape = &operands[0].layout.shape;
    GroupRun run = {.rank = shape->rank};
    memcpy(run.sizes, shape->sizes, sizeof run.sizes);
    for (int i = 0; i < group->input_count + group->output_count; i++) {
        run.addresses[i] = operand_at(&operands[i], copies ? copies[i] : operands[i].memory).address;
        memcpy(run.strides[i], operands[i].layout.strides, sizeof run.strides[i]);
    }
    void *compiled = device->compile(device, group);
    bool ran = compiled && device->run_group(device, compiled, &run);
    if (compiled)
        device->discard(device, compiled);
    return ran;
}

void compare_group(const Group *group, const Sample *operands, double slack, const char *what) {
    int count = group->input_count + group->output_count;
    void *copies[GROUP_MAX_OPERANDS];
    copy_all(operands, count, copies);
    if (run_group(cpu, group, operands, NULL) && run_group(gpu, group, operands, copies)) {
        for (int i = group->input_count; i < count; i++) {
            char output[100];
            snprintf(output, sizeof output, "output %d of %s", i - group->input_count, what);
            expect_same(&operands[i], copies[i], slack, output);
        }
    } else {
        expect(false, "%s: %s", what, host.error->message);
    }
    free_all(operands, count, copies);
}
