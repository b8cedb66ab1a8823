"""Check that includes point down the layers, never up. usage: layers.py FILE..."""

import os
import re
import sys

# The floors of ops/, from the lowest. Each may include those before it. operations.h is the header of primitives/.
FLOORS = [
    f"ops/{name}"
    for name in "layout/ device/ cpu/ tensor/ call/ graph/ dispatch/ primitives/ rewrite/ transform/ variable/".split()
] + ["ops/distributed/", "ops/"]
OPS = [*FLOORS, "lang/base/"]

# Each layer, with the others that it may include. The first prefix that matches a path is its layer.
LAYERS = {
    "vm/include/": [],
    "vm/cli/": ["vm/include/"],
    "stdlib/": ["vm/include/", "vm/", "lang/", *OPS],
    "vm/": ["vm/include/", "lang/", *OPS],
    "cuda/": ["ops/layout/", "ops/device/", "lang/base/"],
    "ops/lapack/": ["ops/layout/", "ops/device/", "lang/base/"],
    **{floor: [*FLOORS[:height], "lang/base/"] for height, floor in enumerate(FLOORS)},
    "lang/base/": [],
    "lang/": ["lang/base/"],
    "tests/": None,
    "docs/": ["vm/include/"],
}

# The folders of stdlib/, from the lowest. Each may use those of the rows before it, and no other of its own row.
LIBRARY_LAYERS = [
    ["python"],
    ["pytest", "tensor"],
    ["core"],
    ["formats"],
    ["tensorc"],
    ["numpy", "mindspore", "torch"],
    ["host", "embed", "_bridge"],
    ["_command"],
]
HEIGHTS = {folder: height for height, row in enumerate(LIBRARY_LAYERS) for folder in row}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path):
    if path == "ops/operations.h":
        return "ops/primitives/"
    return next((layer for layer in LAYERS if path.startswith(layer)), None)


def library_layer_may_use(folder, used):
    return folder == used or HEIGHTS[used] < HEIGHTS[folder]


def may_include(path, included):
    folders = [re.match(r"stdlib/(\w+)/", each) for each in (path, included)]
    if all(folders):
        return library_layer_may_use(folders[0][1], folders[1][1])
    layer, other = layer_of(path), layer_of(included)
    return other in (None, layer, *LAYERS[layer])


def faults_in(path):
    if LAYERS[layer_of(path)] is None:
        return
    with open(path, encoding="utf-8") as source:
        for number, line in enumerate(source, 1):
            if found := INCLUDE.match(line):
                beside = os.path.normpath(os.path.join(os.path.dirname(path), found[1]))
                if not may_include(path, beside if os.path.exists(beside) else found[1]):
                    yield f"{path}:{number}: {found[1]} lies in a layer that this file may not include"


if __name__ == "__main__":
    faults = [fault for path in sys.argv[1:] for fault in faults_in(path)]
    sys.exit("\n".join(faults) or 0)
