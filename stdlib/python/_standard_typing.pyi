"""The types that the standard modules share. There is no such module at run time: import it under TYPE_CHECKING."""

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import ParamSpec, Protocol, Self, TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")
Function = TypeVar("Function", bound=Callable[..., object])
Class = TypeVar("Class", bound=type)
Sortable = TypeVar("Sortable", bound=Ordered)

_Given = TypeVar("_Given", covariant=True)
_Taken = TypeVar("_Taken", contravariant=True)

class Ordered(Protocol):
    def __lt__(self, other: Self, /) -> bool: ...

class HasBytes(Protocol):  # An array or a memoryview.
    def tobytes(self) -> bytes: ...

class Readable(Protocol[_Given]):
    def read(self, size: int = ..., /) -> _Given: ...

class Writable(Protocol[_Taken]):
    def write(self, data: _Taken, /) -> object: ...

class HasDescriptor(Protocol):
    def fileno(self) -> int: ...

Binary: TypeAlias = bytes | bytearray | HasBytes
PathName: TypeAlias = str | PathLike[str]
Pairs: TypeAlias = Mapping[T, U] | Iterable[tuple[T, U]]  # What `dict` takes.
Regex: TypeAlias = str | re.Pattern[str]
ErrorClasses: TypeAlias = type[BaseException] | tuple[type[BaseException], ...]  # What `except` takes.
Recipe: TypeAlias = tuple[object, ...]  # What `__reduce__` gives: see copyreg.tc.
