"""What the tables of operations share."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from mindspore import Parameter, Tensor, mint, ops
from mindspore.ops.operations import _grad_ops as G
from mindspore.ops.operations import array_ops, image_ops, linalg_ops, math_ops, nn_ops

__all__ = [
    "G", "Parameter", "Tensor", "array_ops", "f", "gradient", "i", "image_ops", "linalg_ops", "math_ops", "mint", "mnp", "ms",
    "nn_ops", "ops", "parameter", "wave",
]  # fmt: skip


def f(*values):
    return Tensor(np.array(values, np.float32))


def i(*values):
    return Tensor(np.array(values, np.int32))


def wave(*shape):
    """Distinct numbers between -1 and 1, in no order."""
    return Tensor(np.sin(np.arange(1, np.prod(shape) + 1) * 1.7).reshape(shape).astype(np.float32))


def parameter(*values):
    return Parameter(f(*values), name="p")


def gradient(function, x):
    return ms.grad(lambda x: (function(x) * wave(*function(x).shape)).sum())(x)
