"""Times linear algebra and Fourier transforms beside NumPy, on one thread: `make bench-linalg`.

usage: linalg.py TENSORC [PATTERN]     under a Python that has NumPy

Both run this file, in turns. A figure is the least CPU time of a call, over all turns.
"""

import json
import os
import re
import sys
import time

import numpy as np

TURNS, SECONDS_PER_CASE = 3, 0.1


def stft(signal, window, hop):
    if sys.implementation.name != "cpython":
        from mindspore import Tensor, ops

        signal, window = Tensor(signal), Tensor(window)
        return lambda: ops.stft(signal, len(window), hop, window=window, return_complex=True)

    def call():
        padded = np.pad(signal, [(0, 0), (len(window) // 2,) * 2], "reflect")
        return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, len(window), -1)[:, ::hop] * window)

    return call


def cases():
    normal, linalg = np.random.RandomState(0).randn, np.linalg
    a, b = normal(500, 500), normal(500)
    gram = a @ a.T + np.eye(500)
    yield "svd 500", lambda: linalg.svd(a)
    yield "eigh 500", lambda: linalg.eigh(gram)
    yield "eig 500", lambda: linalg.eig(a)
    yield "qr 500", lambda: linalg.qr(a)
    yield "solve 500", lambda: linalg.solve(a, b)
    yield "lstsq 500", lambda: linalg.lstsq(a, b, rcond=None)
    yield "cholesky 500", lambda: linalg.cholesky(gram)
    yield "inv 500", lambda: linalg.inv(a)
    yield "pinv 500", lambda: linalg.pinv(a)
    for size in (2, 3, 8):
        many = normal(10000, size, size)
        many = many @ many.swapaxes(1, 2) + np.eye(size)
        yield f"solve 10000 of {size}", lambda many=many: linalg.solve(many, many[..., :1])
        for name in ("det", "inv", "cholesky", "qr", "eigh", "svd"):
            yield f"{name} 10000 of {size}", lambda many=many, name=name: getattr(linalg, name)(many)
    for shape in ((1 << 20,), (100003,), (256, 1024), (256, 1000), (256, 1001), (16384, 16)):
        x = normal(*shape) + 1j * normal(*shape)
        yield f"fft {shape}", lambda x=x: np.fft.fft(x)
        yield f"rfft {shape}", lambda x=x.real.copy(): np.fft.rfft(x)
    yield "fft2 (512, 512)", lambda x=normal(512, 512): np.fft.fft2(x)
    for length, hop in ((400, 160), (1024, 256)):
        signal, window = normal(8, 160000).astype(np.float32), np.hanning(length).astype(np.float32)
        yield f"stft 8 x 160000 by {length}", stft(signal, window, hop)


def least_time(call):
    times = []
    while sum(times) < SECONDS_PER_CASE or len(times) < 2:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def compare(tensorc, pattern=""):
    import subprocess

    commands = [[tensorc, "--threads", "1"], [sys.executable]]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    turns = [
        json.loads(subprocess.check_output([*command, __file__, "--measure", pattern], env=environment))
        for command in commands * TURNS
    ]
    print(f"{'':28}{'tensorc ms':>12}{'NumPy ms':>12}{'ratio':>8}")
    for name in turns[0]:
        ours, theirs = (min(turn[name] for turn in turns[side::2]) for side in (0, 1))
        print(f"{name:28}{ours * 1e3:12.2f}{theirs * 1e3:12.2f}{ours / theirs:8.2f}")


if sys.argv[1] == "--measure":
    print(json.dumps({name: least_time(call) for name, call in cases() if re.search(sys.argv[2], name)}))
else:
    compare(*sys.argv[1:])
