"""Print, as JSON, the public names of MindSpore's API and the parameters of each. It runs on both implementations.

Modules, sparse tensors, and what the reference documents as Ascend-only outside `mint`, are left out.
"""

import inspect
import json
import re

import mindspore
import mindspore.numpy
from mindspore import mint, nn, ops

GROUPS = {
    "ops": {"": ops},
    "nn": {"": nn},
    "mint": {
        "": mint,
        "nn.": mint.nn,
        "nn.functional.": mint.nn.functional,
        "linalg.": mint.linalg,
        "special.": mint.special,
        "optim.": mint.optim,
    },
    "Tensor": {"": mindspore.Tensor},
    "numpy": {"": mindspore.numpy},
}
SPARSE = re.compile(r"(?i)(^|_)(coo|csr)|(coo|csr)$|row_?tensor|sparse_?(tensor|to_?dense|slice)")


def is_ascend_only(value):
    documentation = getattr(value, "__doc__", None)
    platforms = re.search(r"Supported Platforms:\s*(.*)", documentation) if isinstance(documentation, str) else None
    return bool(platforms) and "Ascend" in platforms[1] and not re.search("CPU|GPU", platforms[1])


def shown(default):
    if default is inspect.Parameter.empty:
        return None
    if isinstance(default, (int, float)) and not isinstance(default, bool):
        return repr(float(default))
    return str(tuple(default) if isinstance(default, list) else default)


def parameters(value, is_method):
    """[name, default, whether it is keyword-only] for each, or None where they are not exposed."""
    try:
        found = list(inspect.signature(value).parameters.values())[is_method:]
    except (TypeError, ValueError):
        return None
    if found and all(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in found):
        return None
    named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return [[each.name, shown(each.default), each.kind == each.KEYWORD_ONLY] for each in named]


def describe(group):
    names = {}
    for prefix, owner in GROUPS[group].items():
        for name in dir(owner):
            value = None if name[0] == "_" else getattr(owner, name, None)
            if value is None or inspect.ismodule(value) or SPARSE.search(name) or name == "absolute_import":
                continue
            if group != "ops" or not is_ascend_only(value):
                names[prefix + name] = parameters(value, group == "Tensor") if callable(value) else None
    return names


print(json.dumps({group: describe(group) for group in GROUPS}))
