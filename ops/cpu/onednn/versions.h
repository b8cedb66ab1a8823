/* The calls that differ between oneDNN 2 and 3. Each gives whether it succeeded. */
#pragma once

#include <dnnl.h>

/* What the three convolutions are described by. oneDNN counts dilations from 0. */
typedef struct Sliding {
    dnnl_dims_t strides, dilations, before, after;
} Sliding;

#define SLIDING(sliding) (sliding)->strides, (sliding)->dilations, (sliding)->before, (sliding)->after

#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t Format;
#define FORMAT_OF(format) (format)

/* Without strides, the choice is left to oneDNN. */
static inline bool format_make(Format *format, int rank, const dnnl_dim_t *sizes, dnnl_data_type_t type,
                               const dnnl_dim_t *strides) {
    return (strides ? dnnl_memory_desc_create_with_strides(format, rank, sizes, type, strides)
                    : dnnl_memory_desc_create_with_tag(format, rank, sizes, type, dnnl_format_tag_any)) == dnnl_success;
}

static inline void format_free(Format *format) {
    dnnl_memory_desc_destroy(*format);
}

#define DESCRIBE(kind, result, engine, attributes, hint, ...)                                                          \
    (DESCRIBE_##kind(result, engine, attributes, hint, __VA_ARGS__) == dnnl_success)
#define DESCRIBE_matmul(result, engine, attributes, hint, ...)                                                         \
    dnnl_matmul_primitive_desc_create(result, engine, __VA_ARGS__, attributes)
#define DESCRIBE_forward(result, engine, attributes, hint, ...)                                                        \
    dnnl_convolution_forward_primitive_desc_create(result, engine, __VA_ARGS__, attributes)
#define DESCRIBE_backward_data(result, engine, attributes, hint, ...)                                                  \
    dnnl_convolution_backward_data_primitive_desc_create(result, engine, __VA_ARGS__, hint, attributes)
#define DESCRIBE_backward_weights(result, engine, attributes, hint, ...)                                               \
    dnnl_convolution_backward_weights_primitive_desc_create(result, engine, __VA_ARGS__, hint, attributes)

static inline bool append_sum(dnnl_post_ops_t steps) {
    return dnnl_post_ops_append_sum(steps, 1, 0, dnnl_data_type_undef) == dnnl_success;
}

#else

typedef dnnl_memory_desc_t Format;
#define FORMAT_OF(format) (&(format))

static inline bool format_make(Format *format, int rank, const dnnl_dim_t *sizes, dnnl_data_type_t type,
                               const dnnl_dim_t *strides) {
    return (strides ? dnnl_memory_desc_init_by_strides(format, rank, sizes, type, strides)
                    : dnnl_memory_desc_init_by_tag(format, rank, sizes, type, dnnl_format_tag_any)) == dnnl_success;
}

static inline void format_free(__attribute__((unused)) Format *format) {}

#define DESCRIBE(kind, result, engine, attributes, hint, ...)                                                          \
    ({                                                                                                                 \
        OPERATION_##kind operation;                                                                                    \
        INITIALISE_##kind(&operation, __VA_ARGS__) ==                                                                  \
            dnnl_success &&dnnl_primitive_desc_create(result, &operation, attributes, engine, hint) == dnnl_success;   \
    })
#define OPERATION_matmul dnnl_matmul_desc_t
#define OPERATION_forward dnnl_convolution_desc_t
#define OPERATION_backward_data dnnl_convolution_desc_t
#define OPERATION_backward_weights dnnl_convolution_desc_t
#define INITIALISE_matmul dnnl_matmul_desc_init
#define INITIALISE_forward dnnl_dilated_convolution_forward_desc_init
#define INITIALISE_backward_data dnnl_dilated_convolution_backward_data_desc_init
#define INITIALISE_backward_weights dnnl_dilated_convolution_backward_weights_desc_init

static inline bool append_sum(dnnl_post_ops_t steps) {
    return dnnl_post_ops_append_sum(steps, 1) == dnnl_success;
}

#endif
