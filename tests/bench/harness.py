"""What every implementation of the workloads shares: arguments, data, weights and timing.

usage: IMPLEMENTATION WORKLOAD eager|graph [cpu|gpu] [BATCH_SCALE]
"""

import json
import sys
import time

import numpy as np

WORKLOAD, MODE = sys.argv[1:3]
DEVICE = sys.argv[3] if len(sys.argv) > 3 else "cpu"
SCALE = int(sys.argv[4]) if len(sys.argv) > 4 else 1
WIDTH, HEADS, LAYERS, TOKENS, VOCABULARY = 256, 4, 4, 128, 512


def normal(*shape):
    return np.random.randn(*shape).astype(np.float32)


def labels(classes, *shape):
    return np.random.randint(0, classes, shape).astype(np.int32)


def inputs():
    np.random.seed(0)
    return {
        "branchy": lambda: (np.array([27.0], np.float32), np.array([0.5], np.float32)),
        "policy": lambda: (normal(SCALE, 32),),
        "mlp": lambda: (normal(16 * SCALE, 32), labels(10, 16 * SCALE)),
        "gru": lambda: (normal(50, 8 * SCALE, 64), labels(10, 8 * SCALE)),
        "chain": lambda: (normal(2048 * SCALE, 1024), normal(2048 * SCALE, 1024), normal(1024)),
        "lenet": lambda: (normal(64 * SCALE, 1, 32, 32), labels(10, 64 * SCALE)),
        "transformer": lambda: (labels(VOCABULARY, 8 * SCALE, TOKENS), labels(VOCABULARY, 8 * SCALE * TOKENS)),
    }[WORKLOAD]()


def weights(shapes):
    """Initial values for a model's parameters, in the order that its layers declare them."""
    np.random.seed(1)
    return [normal(*shape) * np.float32(np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.5) for shape in shapes]


def measure(step):
    """Time `step`, which returns a Python float. The third value lets implementations be compared."""
    start = time.perf_counter()
    step()
    first = time.perf_counter() - start
    step()
    check = step()
    start = time.perf_counter()
    step()
    repeat = max(1, int(0.01 / (time.perf_counter() - start)))
    samples = []
    deadline = time.perf_counter() + 1.5
    while len(samples) < 7 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeat):
            step()
        samples.append((time.perf_counter() - start) / repeat)
    print(json.dumps({"step_us": sorted(samples)[len(samples) // 2] * 1e6, "first_ms": first * 1e3, "check": check}))
