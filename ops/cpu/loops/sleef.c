/* SLEEF has the vector functions that we do not write ourselves. Few programs need them, so it is loaded by the first
 * that does. Without it they are the C library's, an element at a time. */
#include "ops/cpu/cpu.h"

#include <dlfcn.h>
#include <stdio.h>

/* With the error bound in each one's name, in tenths of the last place. Its other hyperbolic functions overflow too
 * early. */
static const struct {
    char name[8];
    uint8_t error;
} functions[ELEMENTWISE_COUNT] = {
    [PRIMITIVE_LOG2] = {"log2", 10},   [PRIMITIVE_LOG10] = {"log10", 10}, [PRIMITIVE_TAN] = {"tan", 10},
    [PRIMITIVE_ASIN] = {"asin", 10},   [PRIMITIVE_ACOS] = {"acos", 10},   [PRIMITIVE_ATAN] = {"atan", 10},
    [PRIMITIVE_ATANH] = {"atanh", 10}, [PRIMITIVE_ERF] = {"erf", 10},     [PRIMITIVE_ERFC] = {"erfc", 15},
    [PRIMITIVE_POWER] = {"pow", 10},   [PRIMITIVE_ATAN2] = {"atan2", 10},
};

void vectors_load_function(VectorSet *vectors, Primitive primitive, Dtype family) {
    vectors->is_sought[family == DTYPE_FLOAT64][primitive] = true;
    const VectorKernels *kernels = vector_kernels(vectors, family);
    if (!functions[primitive].error || !kernels->sleef_suffix ||
        (kernels->elementwise(primitive) && primitive != PRIMITIVE_POWER))
        return;
    void *library = dlopen("libsleef.so.3", RTLD_LAZY | RTLD_LOCAL);
    char name[64];
    snprintf(name, sizeof name, "Sleef_%s%c%d_u%d%s", functions[primitive].name, family == DTYPE_FLOAT32 ? 'f' : 'd',
             kernels->lanes, functions[primitive].error, kernels->sleef_suffix);
    vectors->functions[family == DTYPE_FLOAT64][primitive] = library ? dlsym(library, name) : NULL;
}
