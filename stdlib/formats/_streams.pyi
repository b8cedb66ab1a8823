from collections.abc import Sequence
from typing import BinaryIO, TypeVar

import _tensor as native

_A = TypeVar("_A", bound=native.Array)

def read_tensor(
    cls: type[_A], file: BinaryIO, dtype: native.Dtype, shape: Sequence[int], spans: list[tuple[int, int]] | None = None
) -> _A:
    """The tensor whose bytes come next in the file, or lie at those offsets and lengths."""
