"""The native part of NumPy: see numpy.h."""

from typing import Any

ndarray: Any
dtype: Any
Scalar: Any
Double: Any

def scalar_of(x: Any, /) -> Any: ...  # An ndarray of rank 0 becomes a scalar; all else is given back.
def promote_types(type1: Any, type2: Any, /) -> Any: ...
def common_dtype(*operands: Any) -> Any: ...
