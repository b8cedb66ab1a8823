"""Threads that each run a VM of their own: see workers.c."""

from typing import Any

def most_workers() -> int:
    """As many as the VM may use threads. Zero if it has one thread, or a limit that other VMs would escape."""

class Pool:
    """Calls a function of the built-in library on each job. Jobs and results are copied.

    They are made of None, bools, ints, floats, str, bytes, tuples, lists and ndarrays. Freeing the pool stops it.
    """

    def __new__(cls, count: int, module: str, function: str) -> Pool: ...
    def submit(self, job: object) -> None: ...
    def take(self) -> Any:
        """Wait for the result of the oldest job. It is None if that failed, for whatever reason."""
