from collections.abc import Callable
from types import CodeType, FrameType

def trace(tracer: Callable[..., object] | None) -> None:
    """Call `tracer()` before each line of the user's code, and `tracer(result)` before each return."""

def trace_tests(function: Callable[[], object], tracer: Callable[[int, str, object, object], object]) -> object:
    """Call the function, and `tracer(site, operator, left, right)` before each test that the user's code makes."""

def assign(frame: FrameType, name: str, value: object) -> bool:
    """Set a variable of a running function, if it has one of that name."""

def first_line(code: CodeType) -> int:
    """The first at which a tracer is called."""

def keep_locals() -> None:
    """From now on, the frames of a traceback have `f_locals`."""

def show_assertions(shows: bool) -> None:
    """Whether, in code that is compiled from now on, a failed `assert` has `_values`: its parts, by their text."""
