"""Print MindSpore's modules, and the classes and functions in each, as JSON. paths.py runs this under MindSpore."""

import importlib
import json
import re
import sys

import mindspore

ON_DEMAND = """boost dataset.audio dataset.transforms.c_transforms dataset.transforms.py_transforms dataset.utils
dataset.vision.c_transforms dataset.vision.py_transforms communication.comm_func mint.distributed mint.optim
multiprocessing nn.probability.bijector nn.probability.bnn_layers numpy parallel.auto_parallel parallel.nn
ops._grad_experimental ops.operations._infer_ops parallel._transformer
parallel._cost_model_context scipy scipy.fft scipy.linalg scipy.optimize""".split()


def is_instance(value):
    return type(value).__module__.startswith("mindspore") and not isinstance(value, type)


def names_in(module):
    found = {name: value for name, value in vars(module).items() if name[:2] != "__"}
    return {name: describe(value) for name, value in found.items() if callable(value) or is_instance(value)}


def describe(value):
    is_primitive = isinstance(value, type) and issubclass(value, mindspore.ops.Primitive)
    kind = "primitive" if is_primitive else "class" if isinstance(value, type) else "function"
    if is_instance(value):
        return "instance", ""
    return kind, str(getattr(value, "__module__", None))


for name in ON_DEMAND:
    importlib.import_module(f"mindspore.{name}")
tree = {
    path: {"is_package": hasattr(module, "__path__"), "names": names_in(module)}
    for path, module in list(sys.modules.items())
    if re.match(r"mindspore\b", path)
}
print(json.dumps(tree))
