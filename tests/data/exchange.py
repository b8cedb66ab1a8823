"""Pass files both ways between tensorc and the real MindSpore and NumPy. usage: PYTHON exchange.py TENSORC

Each side runs this file: it writes every dtype at several shapes in each format, and reads what the other wrote.
"""

import os
import sys
import tempfile

import mindspore as ms
import numpy as np

REAL = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()
SHAPES = [(), (1,), (2, 3), (0,), (2, 0, 3)]


def arrays(dtypes):
    def values(dtype, shape):
        numbers = (np.arange(int(np.prod(shape))) * 7.25 + 1.5).reshape(shape)
        return np.array(numbers * (1 + 2j) if "complex" in dtype else numbers).astype(dtype)

    return {f"{dtype}-{at}": values(dtype, shape) for dtype in dtypes for at, shape in enumerate(SHAPES)}


def tensors(format):
    """MindSpore's .ckpt files drop empty tensors."""
    made = {name: ms.Tensor(array) for name, array in arrays(REAL).items() if array.size or format != "ckpt"}
    return made | {f"b{name}": ms.Tensor(made[name].asnumpy(), ms.bfloat16) for name in made if "float16" in name}


NUMPY = arrays([*REAL, "complex64", "complex128"])


def write(prefix):
    for format in ("ckpt", "safetensors"):
        entries = [{"name": name, "data": value} for name, value in tensors(format).items()]
        ms.save_checkpoint(entries, f"{prefix}.{format}", format=format)
    np.savez(f"{prefix}.npz", **NUMPY)
    np.savez_compressed(f"{prefix}-compressed.npz", **NUMPY)
    for name, array in NUMPY.items():
        np.save(f"{prefix}-{name}.npy", array)


def described(value):
    is_bfloat16 = str(value.dtype) == "BFloat16"
    plain = (value.astype(ms.float32) if is_bfloat16 else value).asnumpy() if isinstance(value, ms.Tensor) else value
    return str(value.dtype), tuple(value.shape), plain.tolist()


def read(prefix):
    found = {kind: ms.load_checkpoint(f"{prefix}.{kind}", format=kind) for kind in ("ckpt", "safetensors")}
    found["npz"], found["compressed npz"] = np.load(f"{prefix}.npz"), np.load(f"{prefix}-compressed.npz")
    found["npy"] = {name: np.load(f"{prefix}-{name}.npy") for name in NUMPY}
    faults = 0
    for kind, loaded in found.items():
        expected = NUMPY if "np" in kind else tensors(kind)
        wrong = [
            name for name in expected if name not in loaded or described(loaded[name]) != described(expected[name])
        ]
        print(f"{kind} from {os.path.basename(prefix)}: {len(expected) - len(wrong)} of {len(expected)} equal", *wrong)
        faults += len(wrong)
    return faults


if hasattr(ms, "stats"):
    write(f"{sys.argv[1]}/tensorc")
    sys.exit(read(f"{sys.argv[1]}/MindSpore") > 0)
else:
    import subprocess

    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/MindSpore")
        status = subprocess.run([sys.argv[1], "--device", "cpu", __file__, folder]).returncode
        sys.exit(read(f"{folder}/tensorc") > 0 or status)
