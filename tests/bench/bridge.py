"""What the bridge to CPython costs. Run it with tensorc, and a TENSORC_PYTHON that has NumPy."""

import time

import numpy as np


def best_microseconds(function, count=2000):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(count):
            function()
        times.append(time.perf_counter() - start)
    return min(times) / count * 1e6


def main():
    import _cpython

    start = time.perf_counter()
    operator = _cpython.import_module("operator")
    print(f"start             {(time.perf_counter() - start) * 1e3:6.0f} ms")
    negate, item, reduce = operator.neg, operator.getitem, _cpython.import_module("functools").reduce
    large, rest = np.arange(25_000_000, dtype=np.float32), slice(1, None)
    print(f"call              {best_microseconds(lambda: negate(1)):6.1f} us")
    print(f"with a callback   {best_microseconds(lambda: reduce(lambda a, b: a, (1, 2))):6.1f} us")
    print(f"100 MB, both ways {best_microseconds(lambda: item(large, rest), 500):6.1f} us")


main()
