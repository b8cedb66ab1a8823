"""What has run: graphs and kernels, each with the user's source line."""

from typing import TypeAlias

Place: TypeAlias = tuple[str, int]
Row: TypeAlias = tuple[int, int, str, str, str, bool, str, Place | None]  # As DumpedNode in ops/tensor/state.h.

def watch_graphs() -> None: ...
def watch_kernels(with_events: bool) -> bool:
    """Time each kernel from now on. Gives whether that was being done already."""

def forget_kernels() -> None:
    """Stop timing kernels, and drop what was seen."""

def seen_graphs() -> tuple[
    dict[tuple[tuple[Row, ...], Place], tuple[int, tuple[str, ...]]], dict[tuple[int, int], tuple[int, float]]
]:
    """By each graph's rows and the place that ran it, its number and its rows' numbers; and how often b followed a."""

def seen_kernels() -> tuple[
    dict[tuple[str, Place], tuple[int, float]], list[tuple[tuple[str, Place], float, float]] | None
]:
    """Calls and seconds by kernel and place; and the start and length of each of the first million."""
