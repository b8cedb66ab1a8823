#include "ops/call/descriptor.h"

#define X(name, variable, ...) &variable##_descriptor,
const Descriptor *const other_descriptors[] = {OTHER_PRIMITIVES(X)};
#undef X

/* Only a recording has it. */
const Descriptor result_descriptor = {.name = "result"};

const char *primitive_name(Primitive primitive) {
    return descriptor_of(primitive)->name;
}

const char *combine_name(Combine combine) {
    static const char names[][5] = {"set", "sum", "prod", "max", "min"};
    return names[combine];
}
