from typing import TypeVar

from _tensor import Array

_A = TypeVar("_A", bound=Array)

def derive(seed: int, number: int) -> int:
    """The seed of a stream that is independent of those of other numbers. All three are int64."""

def uniform(seed: int, row: int, draw: int) -> float:
    """A number in [0, 1) that depends on these three alone."""

def permutation(cls: type[_A], seed: int, length: int) -> _A:
    """The int64 numbers below `length` in a random order, in linear time."""
