"""Measures, as a host sees them, how soon an interrupt ends a script, and whether memory stays flat in long runs.

usage: soak.py LIBTENSORC.SO [WORD]    runs the cases whose text contains WORD
"""

import ctypes
import os
import resource
import signal
import sys
import threading
import time

TC_INTERRUPTED, TC_OPTION_MEMORY_LIMIT = 5, 1
LATEST_STOP_MS, MOST_GROWTH_KB = 100, 1024

TENSORS = "import numpy as np, mindspore as ms; from mindspore import nn, ops\n"

# Each is what to set up, and what to repeat until the interrupt.
BUSY = [
    ("", "pass"),
    ("", "sum(range(10**12))"),
    ("", "list(range(3 * 10**7))"),
    ("", "[0] * (5 * 10**7)"),
    ("a = [i * 7919 % 1000003 for i in range(3 * 10**6)]", "sorted(a)"),
    ("a = [str(i * 7919 % 1000003) for i in range(10**6)]", "sorted(a)"),
    ("a = list(range(3 * 10**6))", "repr(a)"),
    ("a = list(range(5 * 10**6))", "set(a), dict.fromkeys(a)"),
    ("a = [[0.5] * 10**4] * 10**5; b = [[0.5] * 10**4] * 10**5", "a == b"),
    ("a = ()\nfor _ in range(50): a = (a, a)", "hash(a)"),
    ("a = int\nfor _ in range(50): a = (a, a)", "isinstance('', a)"),
    ("a = [[0] * 10**4] * 10**5", "[0] * 9999 + [1] in a"),
    ("", "{i * (2**61 - 1) for i in range(10**6)}"),
    ("a = 3**600000", "a * a"),
    ("a = 3**1200000; b = 7**300000", "a // b"),
    ("a = 3**1200000", "str(a)"),
    ("a = '9' * 600000", "int(a)"),
    ("a = 3**20000", "pow(2, a, a + 2)"),
    ("import math", "math.factorial(100000)"),
    ("import math; a = 3**600000; b = 7**300000", "math.gcd(a, b), math.isqrt(a)"),
    ("a = 'a' * 10**7; b = 'a' * 10**4 + 'b' + 'a' * 10**4", "a.find(b), a.rfind(b), a.count(b)"),
    ("a = 'é ' * 10**7", "a.upper(), a.split(), a.replace(' ', '--')"),
    ("import re", "re.match('(a*)*(b*)*\\\\1c', 'a' * 60 + 'b' * 60 + 'dc')"),
    ("import re; a = 'a' * 10**6", "re.search('a*[bc]', a)"),
    ("import json; a = str([list(range(1000))] * 5000)", "json.loads(a)"),
    ("import zlib; a = zlib.compress(bytes(10**8), 1)", "zlib.compress(zlib.decompress(a))"),
    ("import itertools, collections", "collections.deque(itertools.count(), 1)"),
    ("import time", "time.sleep(100)"),
    ("a = 'x = [1, 2, f(3)]\\n' * 300000", "compile(a, 'text', 'exec')"),
    ("import gc; a = [[] for _ in range(10**6)]", "gc.collect()"),
    (TENSORS + "x = ops.ones((1000, 1000))", "x = ops.tanh(x) + 1"),
    (TENSORS + "x = np.random.rand(10**7)", "np.sort(x)"),
    (TENSORS + "x = np.broadcast_to(np.ones(10**5), (10**6, 10**5))", "x.sum()"),
    (TENSORS + "x = np.ones(2 * 10**7)", "x.tolist()"),
    (TENSORS + "x = ops.ones((10**4, 10**4))", "ops.lgamma(x)"),
    (TENSORS + "x = ops.ones((10**6, 10**5))", "ms.jit(lambda: (ops.tanh(x) * 2).sum(1))()"),
    (
        TENSORS + "def f(x):\n    for _ in range(3000): x = x.T.cumsum(0)\n    return x\n",
        "ms.jit(f)(ops.ones((999, 999)))",
    ),
    (TENSORS + "@ms.jit\ndef f(x):\n    for _ in range(10**9): x = ops.tanh(x) * 2\n", "f(ops.ones((1000, 1000)))"),
]

TRAINING = f"""{TENSORS}
net = nn.SequentialCell(nn.Dense(8, 16), nn.ReLU(), nn.Dense(16, 1))
optimizer, x = nn.Adam(net.trainable_params()), ops.ones((4, 8))
gradient = ms.value_and_grad(lambda x: (net(x) ** 2).mean(), None, optimizer.parameters)
def step(): optimizer(gradient(x)[1])
"""

# Each is what to set up, what to repeat, and how often.
LONG = [
    (TRAINING, "step()", 100_000),
    (TRAINING + "step = ms.jit(step)", "step()", 100_000),
    (TENSORS, "ring = [ops.ones((100, 1000)) + 1]; ring.append(ring)", 100_000),
    ("", "exec('class A:\\n    def f(self): return A\\nA().f()', {})", 100_000),
]

library = ctypes.CDLL(sys.argv[1])
library.tc_error_traceback.restype = ctypes.c_char_p


def open_vm(setup):
    vm = ctypes.c_void_p()
    assert library.tc_open(ctypes.byref(vm)) == 0
    library.tc_configure(vm, TC_OPTION_MEMORY_LIMIT, ctypes.c_int64(2 << 30))
    run(vm, setup)
    return vm


def run(vm, source, expected=0):
    if library.tc_run(vm, source.encode()) != expected:
        raise RuntimeError(library.tc_error_traceback(vm).decode().strip().splitlines()[-1])


def stopping_time(setup, body):
    """The longest of three, in milliseconds of the script's thread's own time, which a busy machine does not swell."""
    worst, clock = 0, time.pthread_getcpuclockid(threading.get_ident())
    for delay in (0.02, 0.07, 0.16):
        vm, sent = open_vm(setup), []
        timer = threading.Timer(delay, lambda: (sent.append(time.clock_gettime(clock)), library.tc_interrupt(vm)))
        timer.start()
        try:
            run(vm, f"while True: {body}", TC_INTERRUPTED)
            worst = max(worst, time.clock_gettime(clock) - sent[0])
        finally:
            timer.join()
            library.tc_close(vm)
    return worst * 1e3


def growth(repeat, count):
    """How many kilobytes the peak of resident memory gains after the first tenth of the repeats."""
    repeat(count // 10)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    repeat(count - count // 10)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def growth_of_script(setup, body, count):
    vm = open_vm(setup)
    return growth(lambda turns: run(vm, f"for _ in range({turns}): {body}"), count)


def growth_of_vms(count):
    return growth(
        lambda turns: any(library.tc_close(open_vm(TENSORS + "ops.ones(3) + 1")) for _ in range(turns)), count
    )


def report(label, unit, bound, measure, *arguments):
    """Measures in a process of its own, which a hang cannot outlive. Gives whether the figure is within the bound."""
    if len(sys.argv) > 2 and sys.argv[2] not in label:
        return True
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            print(f"{'killed':>11} !  {label}", flush=True)
        return status == 0
    signal.alarm(120 if unit == "ms" else 3600)
    try:
        figure = measure(*arguments)
        print(f"{figure:8.0f} {unit} {' !'[figure > bound]}  {label}", flush=True)
        os._exit(figure > bound)
    except RuntimeError as error:
        print(f"{'failed':>11} !  {label}: {error}", flush=True)
        os._exit(1)


results = [report(f"interrupt: {case[1]}", "ms", LATEST_STOP_MS, stopping_time, *case) for case in BUSY]
results += [report(f"memory: {case[2]} x {case[1]}", "KB", MOST_GROWTH_KB, growth_of_script, *case) for case in LONG]
results.append(report("memory: 10000 VMs made and freed", "KB", MOST_GROWTH_KB, growth_of_vms, 10_000))
sys.exit(not all(results))
