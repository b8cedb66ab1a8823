"""The way to the user's CPython: see cpython.c. The plug-in adds the functions after the first two."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

def import_module(name: str, file: str | None = None) -> ModuleType: ...  # A proxy. `file` is a lone C extension.
def is_proxy(value: object) -> bool: ...
def start(library: bytes, executable: bytes, kept: object) -> None: ...  # `kept` lives until CPython has ended.
def exchange(message: tuple[Any, ...], serve: Callable[[Any], Any]) -> Any: ...  # `serve` answers requests meanwhile.
def borrow(key: int, dtype: object, shape: tuple[int, ...], steps: tuple[int, ...], address: int) -> Any: ...
def take_repaid() -> tuple[int, ...]: ...  # The keys of borrowed arrays that have gone since the last call.
