"""Print MindSpore's modules, and the classes and functions in each, as JSON. paths.py runs this under MindSpore."""

import importlib
import json
import re
import sys

import mindspore

ON_DEMAND = """boost dataset.audio dataset.transforms.c_transforms dataset.transforms.py_transforms dataset.utils
dataset.vision.c_transforms dataset.vision.py_transforms communication.comm_func mint.distributed mint.optim
multiprocessing nn.probability.bijector nn.probability.bnn_layers numpy parallel.auto_parallel parallel.nn
parallel._cost_model_context scipy scipy.fft scipy.linalg scipy.optimize""".split()


def describe(value):
    is_primitive = isinstance(value, type) and issubclass(value, mindspore.ops.Primitive)
    kind = "primitive" if is_primitive else "class" if isinstance(value, type) else "function"
    is_instance = type(value).__module__.startswith("mindspore") and kind == "function"
    return kind, "" if is_instance else str(getattr(value, "__module__", None))


for name in ON_DEMAND:
    importlib.import_module(f"mindspore.{name}")
tree = {
    path: {
        "is_package": hasattr(module, "__path__"),
        "names": {
            name: describe(value) for name, value in vars(module).items() if callable(value) and name[:2] != "__"
        },
    }
    for path, module in list(sys.modules.items())
    if re.match(r"mindspore\b", path)
}
print(json.dumps(tree))
