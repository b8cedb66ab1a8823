"""The cost of each operation in long graphs, which should not grow with their length.

usage: tensorc long_graphs.py
"""

import time

import mindspore as ms
import tensorc
from mindspore import ops


def chain(x, count):
    for _ in range(count):
        x = -x
    return x


def layers(x, count):
    weight = x / 4
    for _ in range(count // 5):
        x = ops.tanh(x @ weight + x)
        x = x - x.sum(-1, keepdims=True)
    return x


def fan(x, count):
    return ops.stack([x * i for i in range(count - 1)])


def gradient(x, count):
    return ms.grad(layers)(x, count // 3)


def nanoseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - start) * 1e9 / arguments[1]


print(f"{'ns for each operation':24}{'planned and run':>18}{'run again':>12}{'plans':>7}")
for shape in (chain, layers, fan, gradient):
    for count in (10_000, 100_000):
        compiled, x, plans = ms.jit(shape), ops.ones((4, 4)), tensorc.stats()["plans"]
        first = nanoseconds(compiled, x, count)
        again = min(nanoseconds(compiled, x, count) for _ in range(3))
        print(f"{shape.__name__:10}{count:14}{first:18.0f}{again:12.0f}{tensorc.stats()['plans'] - plans:7}")
