"""The figures in docs/embedding.md. Start-up is the median of runs that alternate with Python's."""

import os
import statistics
import sys
import time

from installed import EXAMPLES, HERE, PREFIX, build, output_of

GRADIENT = "import mindspore as ms; ms.grad(lambda x: x * x)(ms.Tensor(3.0)).item()"
TENSORC = str(PREFIX / "bin" / "tensorc")
COMMANDS = {
    "python3 -c pass": [sys.executable, "-c", "pass"],
    "tensorc -c pass": [TENSORC, "-c", "pass"],
    "tensorc, a gradient": [TENSORC, "-c", GRADIENT],
}


def milliseconds(command):
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)[1] == 0
    return (time.perf_counter() - start) * 1e3


rounds = [[milliseconds(command) for command in COMMANDS.values()] for _ in range(101)]
medians = [statistics.median(column) for column in zip(*rounds)]
for name, median in zip(COMMANDS, medians):
    print(f"{name}: {median:.2f} ms, {median / medians[0]:.2f} of Python's")
status = output_of(TENSORC, "-c", f"{GRADIENT}; print(open('/proc/self/status').read())")
print(f"peak memory with a gradient: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.1f} MB")
print(f"stripped library: {(PREFIX / 'lib' / 'libtensorc.so').stat().st_size / 2**20:.2f} MB")
print(output_of(build(HERE / "policy_calls.c"), EXAMPLES / "policy.tc"), end="")
