/* Attention and convolution through cuDNN, which is loaded when the first that is large enough comes.
 *
 * An operation is described as a graph (graph.h), whose operands cuDNN takes where they lie if it can (ports.h). A new
 * graph gets a plan (plans.h), but only once a small one of its kind has matched our own kernels (trial.h). */
#pragma once

#include "cuda/tasks/attention.h"

/* What cuDNN declines is left for our own kernels, with no error. */
typedef enum DnnOutcome { DNN_FAILED, DNN_DONE, DNN_DECLINED } DnnOutcome;

DnnOutcome dnn_attend(Gpu *gpu, const AttentionWork *work);

/* Takes a convolution or either adjoint, with operands of any strides. `run_own` does the same on our kernels. */
typedef bool TaskRunner(Gpu *gpu, const Task *task);
DnnOutcome dnn_convolve(Gpu *gpu, const Task *task, TaskRunner *run_own);

/* Whether cuDNN would convolve this on tensor cores, whose engines want channels last. Its others mostly do not. */
bool dnn_wants_channels_last(Gpu *gpu, const Window *window, Dtype dtype, int64_t image_channels,
                             int64_t feature_channels);

void dnn_close(Gpu *gpu);
