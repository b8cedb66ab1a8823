"""Prints what expressions give, so that a script's output can be compared with CPython's."""

import sys


def show(text, messages=True):
    """Evaluate each line in the caller's globals. A line that starts with `!` is a statement."""
    names = sys._getframe(1).f_globals
    for line in text.strip().splitlines():
        try:
            result = repr(exec(line[1:], names) if line[0] == "!" else eval(line, names))
        except Exception as error:
            result = f"{type(error).__name__}: {error}" if messages else type(error).__name__
        if line[0] != "!" or result != "None":
            print(line, "->", result)
