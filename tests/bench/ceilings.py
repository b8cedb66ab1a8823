"""What the machine can do at best, and how near tensorc comes. `mechanisms` runs this file under each implementation.

usage: IMPLEMENTATION ceilings.py tensorc|torch|numpy
"""

import json
import sys
import time

import numpy as np

NAME, COUNT = sys.argv[1], 1 << 24


def best_seconds(step):
    times, deadline = [], time.perf_counter() + 0.5
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def values(*shape):
    return convert(np.resize(np.random.rand(100003).astype(np.float32), shape))


if NAME == "tensorc":
    import mindspore as ms

    convert = ms.Tensor
    ten_operations = ms.jit(lambda x: ms.ops.relu((((x * 0.5 + 1) * x - 2) * x + 3).abs() - x) * 0.25)
    stream = lambda x, _: ten_operations(x)
elif NAME == "torch":
    import torch

    convert, stream = torch.from_numpy, lambda x, into: into.copy_(x)
else:
    convert, stream = np.asarray, lambda x, into: np.copyto(into, x)

results = {}
for size in (1024, 2048):
    a, b = values(size, size), values(size, size)
    results[f"matmul {size}, GFLOP/s"] = 2e-9 * size**3 / best_seconds(lambda a=a, b=b: a @ b)
x, into = values(COUNT), values(COUNT)
results["fused chain or copy of 16M, GB/s"] = 8e-9 * COUNT / best_seconds(lambda: stream(x, into))
print(json.dumps(results))
