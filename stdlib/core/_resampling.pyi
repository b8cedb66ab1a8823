from typing import TypeVar

from _tensor import Array

_A = TypeVar("_A", bound=Array)

def resample(images: _A, axis: int, indices: Array, weights: Array, to_bytes: bool) -> _A:
    """Place i of the axis is the sum of the old places indices[i], times weights[i]: float32, or rounded to uint8."""
