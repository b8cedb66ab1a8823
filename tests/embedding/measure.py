"""The figures in docs/embedding.md, each the best of many runs. usage: measure.py [PYTHON_WITH_JAX]"""

import os
import sys
import time

from installed import EXAMPLES, HERE, PREFIX, build, output_of

GRADIENT = "import mindspore as ms; ms.grad(lambda x: x * x)(ms.Tensor(3.0)).item()"
TENSORC = str(PREFIX / "bin" / "tensorc")
POLICY_IN_JAX = """
import timeit, jax, numpy as np
shapes = (32, 64), (64, 64), (64, 10)
layers = [(jax.numpy.full(shape, 0.01), jax.numpy.ones(shape[1])) for shape in shapes]
@jax.jit
def policy(x):
    for weight, bias in layers[:-1]:
        x = jax.numpy.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]
observation = np.ones((1, 32), np.float32)
best = min(timeit.repeat(lambda: np.asarray(policy(observation)), number=100, repeat=300))
print(f"jax: {best * 1e4:.2f} us a call")
"""
COMMANDS = {
    "python3 -c pass": [sys.executable, "-c", "pass"],
    "tensorc -c pass": [TENSORC, "-c", "pass"],
    "tensorc, a gradient": [TENSORC, "-c", GRADIENT],
}


def milliseconds(command):
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)[1] == 0
    return (time.perf_counter() - start) * 1e3


rounds = [[milliseconds(command) for command in COMMANDS.values()] for _ in range(200)]
bests = [min(column) for column in zip(*rounds)]
for name, best in zip(COMMANDS, bests):
    print(f"{name}: {best:.2f} ms, {best / bests[0]:.2f} of Python's")
status = output_of(TENSORC, "-c", f"{GRADIENT}; print(open('/proc/self/status').read())")
print(f"peak memory with a gradient: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.1f} MB")
print(f"stripped library: {(PREFIX / 'lib' / 'libtensorc.so').stat().st_size / 1e6:.2f} MB")
print(output_of(build(HERE / "policy_calls.c"), EXAMPLES / "policy.tc"), end="")
for python in sys.argv[1:]:
    print(output_of(python, "-c", POLICY_IN_JAX), end="")
