"""Tables of expressions and their values, which run on tensorc and on the reference alike.

A row is `expression => value`. A row without an arrow is a statement, which later rows can use. To have real NumPy or
MindSpore write the values, run `python tables.py TABLE...` with the Python that has them.
"""

import pathlib
import re
import sys

import numpy as np

NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(?:e[-+]\d+)?")


def shown(value):
    if isinstance(value, (tuple, list)):
        return "(" + ", ".join(map(shown, value)) + ")"
    if isinstance(value, float):
        return f"{round(value, 6) + 0:.5g}"
    if isinstance(value, complex):
        return f"{shown(value.real)}:{shown(value.imag)}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        array = value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)
        items = [int(item) if type(item) is bool else item for item in array.ravel().tolist()]
        return " ".join([f"{array.dtype}{list(array.shape)}".replace(" ", ""), *map(shown, items)])
    return repr(value)


def evaluated(table):
    """Each line, with the value that it has here if it is an expression."""
    names = {"np": np}
    for line in pathlib.Path(table).read_text().splitlines():
        source, arrow, _ = line.partition(" =>")
        if not arrow:
            exec(source, names)
            yield line, None
            continue
        try:
            yield line, shown(eval(source, names))
        except Exception as error:
            kind = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
            yield line, kind.__name__


def agree(found, expected):
    pairs = zip(map(float, NUMBER.findall(found)), map(float, NUMBER.findall(expected)))
    return NUMBER.sub("", found) == NUMBER.sub("", expected) and all(abs(a - b) <= 2e-4 * b + 2e-6 for a, b in pairs)


def check(table):
    rows = [(line, value) for line, value in evaluated(table) if value is not None]
    wrong = [f"{line}\n    but is {value}" for line, value in rows if not agree(value, line.partition(" => ")[2])]
    assert rows and not wrong, "\n".join(wrong)


def beside(test_file):
    return sorted(str(path) for path in pathlib.Path(test_file).parent.glob("*.table"))


if __name__ == "__main__":
    for table in sys.argv[1:]:
        lines = [
            line if value is None else f"{line.partition(' =>')[0]} => {value}" for line, value in evaluated(table)
        ]
        pathlib.Path(table).write_text("\n".join(lines) + "\n")
