from typing import Any

from _standard_typing import PathName

O_RDONLY: int
O_WRONLY: int
O_RDWR: int
O_APPEND: int
O_CREAT: int
O_EXCL: int
O_TRUNC: int
O_DIRECTORY: int

class File:
    def __init__(
        self, source: File | PathName | int | None, flags: int, buffered: bool, permissions: int = 0o666
    ) -> None: ...
    def map(self) -> None: ...
    def __getattr__(self, name: str) -> Any: ...
