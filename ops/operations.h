/* The operations on tensors. Each checks its arguments, promotes dtypes by MindSpore's rules, and is seen by gradients,
 * vmap and Graph mode. An `axis` may count from the end. device/attributes.h gives the fine print. */
#pragma once

#include "ops/call/names.h"
#include "ops/graph/mode.h"
#include "ops/layout/view.h"

/* ---- Elementwise, with broadcasting ---- */

/* An input outside the primitive's domain is converted where that has one meaning (an integer to float32 for `exp`,
 * FLOOR of an integer is itself, IMAG of a real is 0), and is otherwise a TypeError. */
Tensor *tensor_unary(Runtime *runtime, Primitive primitive, Tensor *x);
Tensor *tensor_binary(Runtime *runtime, Primitive primitive, Tensor *a, Tensor *b);

/* With a Python number on the right, or with `reflected` on the left. */
Tensor *tensor_binary_number(Runtime *runtime, Primitive primitive, Tensor *x, Scalar number, bool reflected);

Tensor *tensor_select(Runtime *runtime, Tensor *condition, Tensor *if_true, Tensor *if_false);
Tensor *tensor_cast(Runtime *runtime, Tensor *x, Dtype dtype);

/* The same bytes as another dtype. If the two differ in size, the last axis changes to match. No gradient. */
Tensor *tensor_bitcast(Runtime *runtime, Tensor *x, Dtype dtype);
/* Only between complex numbers and their pairs of parts. */
bool bitcast_has_gradient(Dtype from, Dtype to);

/* `x` itself if its elements are in row-major order, or a copy whose elements are. */
Tensor *tensor_dense(Runtime *runtime, Tensor *x);

/* The same value, which no gradient call follows: stop_gradient. */
Tensor *tensor_detach(Runtime *runtime, Tensor *tensor);

/* Copies the elements out in row-major order. It reads, as tensor_read does. */
bool tensor_read_into(Runtime *runtime, Tensor *tensor, void *elements);

/* ---- Views, which move no elements, and joining ---- */

Tensor *tensor_view(Runtime *runtime, Tensor *x, const View *view);
Tensor *tensor_reshape(Runtime *runtime, Tensor *x, const Shape *shape);
Tensor *tensor_broadcast(Runtime *runtime, Tensor *x, const Shape *shape);
Tensor *tensor_move_axis(Runtime *runtime, Tensor *x, int64_t from, int64_t to);
Tensor *tensor_insert_axis(Runtime *runtime, Tensor *x, int64_t axis);
Tensor *tensor_narrow(Runtime *runtime, Tensor *x, int64_t axis, int64_t start, int64_t length);

/* `x` with the part that `view` selects set to `values`, or increased by them: COMBINE_SET or COMBINE_ADD.
 * Padding is an update of tensor_full. */
Tensor *tensor_update(Runtime *runtime, Tensor *x, const View *view, Tensor *values, Combine combine);

Tensor *tensor_concatenate(Runtime *runtime, size_t count, Tensor *const parts[], int64_t axis);

/* ---- Along axes ---- */

/* The dtype is kept, so on bool a sum is `any` and a product is `all`. Equal maxima share the gradient. */
Tensor *tensor_reduce(Runtime *runtime, Tensor *x, Combine combine, AxisSet axes, bool keep_axes);

/* Of an integer tensor, float32. */
Tensor *tensor_mean(Runtime *runtime, Tensor *x, AxisSet axes, bool keep_axes);

/* The same two of `x` converted to `dtype`, with no wider copy of it. */
Tensor *tensor_reduce_as(Runtime *runtime, Tensor *x, Dtype dtype, Combine combine, AxisSet axes, bool keep_axes);
Tensor *tensor_mean_as(Runtime *runtime, Tensor *x, Dtype dtype, AxisSet axes, bool keep_axes);

Tensor *tensor_arg_reduce(Runtime *runtime, Tensor *x, int64_t axis, bool minimum);
Tensor *tensor_scan(Runtime *runtime, Tensor *x, Combine combine, int64_t axis, bool reverse);
Tensor *tensor_argsort(Runtime *runtime, Tensor *x, int64_t axis, bool descending);

/* The `count` largest or smallest elements along the axis, in order, and their indices. Of equals, the first wins. */
bool tensor_top_k(Runtime *runtime, Tensor *x, int64_t count, int64_t axis, bool largest, Tensor *results[2]);

/* `sorted` has one axis, or the same leading axes as `values`. */
Tensor *tensor_search_sorted(Runtime *runtime, Tensor *sorted, Tensor *values, bool after_equals);

/* ---- Indexing, by tensors of any integer dtype ---- */

/* NumPy's take_along_axis: the ranks are equal, and the other axes broadcast. */
Tensor *tensor_gather(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index);

/* NumPy's take: the axes of `index` replace `axis`. */
Tensor *tensor_take(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index);

/* The inverse of tensor_gather, as a new tensor. `index` and `updates` broadcast to each other and, off `axis`, to x.
 */
Tensor *tensor_scatter(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index, Tensor *updates, Combine combine);

/* For folding several indices into one: int64, counted from the start, and an IndexError if out of range. */
Tensor *tensor_check_index(Runtime *runtime, Tensor *index, int64_t size, int axis);

/* Class labels as int64, and an IndexError if one is negative or too large. */
Tensor *tensor_check_label(Runtime *runtime, Tensor *labels, int64_t classes);

/* The row-major places of the elements that are not zero, as int64. This reads `x`. */
Tensor *tensor_nonzero(Runtime *runtime, Tensor *x);

/* ---- Generated ---- */

/* 0, 1, 2, ... in row-major order, as int64. */
Tensor *tensor_iota(Runtime *runtime, const Shape *shape);

/* The caller keeps the generator: a `seed`, and a `draw` that it counts up by one for each call. */
Tensor *tensor_random(Runtime *runtime, Distribution distribution, Dtype dtype, const Shape *shape, uint64_t seed,
                      uint64_t draw);

/* ---- Matmul and windows ---- */

/* NumPy's matmul, plus `addend` if that is not NULL. */
Tensor *tensor_matmul(Runtime *runtime, Tensor *a, Tensor *b, Tensor *addend);

/* x times the transpose of the matrix `weight`, plus `bias` if that is not NULL: a dense layer. */
Tensor *tensor_linear(Runtime *runtime, Tensor *x, Tensor *weight, Tensor *bias);

/* The float32 values of quantised blocks: see device/attributes.h. */
Tensor *tensor_dequantize(Runtime *runtime, Tensor *blocks);

/* tensor_linear, for blocks of rank 3. They count as a matrix of the dtype of x. */
Tensor *tensor_quantized_linear(Runtime *runtime, Tensor *x, Tensor *blocks, Tensor *bias);

/* One of the seven window primitives, on as many inputs as it takes. The caller fills in all of `window`. */
Tensor *tensor_window(Runtime *runtime, Primitive primitive, const Window *window, int count, Tensor *const inputs[]);

/* Leading axes broadcast. `bias` and `mask` may be NULL. */
typedef struct AttentionOperands {
    Tensor *query, *key, *value, *bias, *mask;
} AttentionOperands;

/* Start `attention` as PLAIN_ATTENTION. */
Tensor *tensor_attention(Runtime *runtime, const AttentionOperands *operands, Attention attention);

/* What that multiplies the values by, after dropout. */
Tensor *tensor_attention_weights(Runtime *runtime, const AttentionOperands *operands, Attention attention);

/* ---- Linear algebra and Fourier transforms ---- */

/* One of the MATRIX_PRIMITIVES, on as many inputs as it takes. Their batches broadcast, and they are brought to float64
 * or complex128. */
bool tensor_matrix_primitive(Runtime *runtime, Primitive primitive, Tensor *const inputs[],
                             const MatrixAttributes *options, Tensor *results[]);

/* Along the last axis, in float32 at least. */
Tensor *tensor_fft(Runtime *runtime, Tensor *x, const FftAttributes *options);

/* ---- Hot composites, which are fused in both modes, with their gradients ---- */

/* `primitive` is PRIMITIVE_SOFTMAX or PRIMITIVE_LOG_SOFTMAX. */
Tensor *tensor_softmax(Runtime *runtime, Primitive primitive, Tensor *x, AxisSet axes);

/* (x - mean) / sqrt(variance + epsilon) * weight + bias, over `axes`: layer, group, instance and batch normalisation.
 * `weight` and `bias` may be NULL. The other two results are the mean and the biased variance, in float32 at least. */
bool tensor_normalize(Runtime *runtime, Tensor *x, AxisSet axes, double epsilon, Tensor *weight, Tensor *bias,
                      Tensor *results[3]);

Tensor *tensor_gelu(Runtime *runtime, Tensor *x, bool approximate);

/* Floats within two bounds, with no gradient on them. The tape keeps the result, which the next layer keeps anyway. */
Tensor *tensor_hardtanh(Runtime *runtime, Tensor *x, double low, double high);

/* -log_softmax(logits)[label], with the classes on the last axis: a loss for each label, in float32 at least.
 * Labels are taken as tensor_gather takes indices. */
Tensor *tensor_cross_entropy(Runtime *runtime, Tensor *logits, Tensor *labels);
