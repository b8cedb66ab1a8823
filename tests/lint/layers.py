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
    **{floor: [*FLOORS[:height], "lang/base/"] for height, floor in enumerate(FLOORS)},
    "lang/base/": [],
    "lang/": ["lang/base/"],
    "tests/": None,
    "docs/": ["vm/include/"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path):
    if path == "ops/operations.h":
        return "ops/primitives/"
    return next((layer for layer in LAYERS if path.startswith(layer)), None)


def faults_in(path):
    layer = layer_of(path)
    if LAYERS[layer] is None:
        return
    with open(path, encoding="utf-8") as source:
        for number, line in enumerate(source, 1):
            if found := INCLUDE.match(line):
                beside = os.path.normpath(os.path.join(os.path.dirname(path), found[1]))
                included = layer_of(beside if os.path.exists(beside) else found[1])
                if included and included != layer and included not in LAYERS[layer]:
                    yield f"{path}:{number}: {layer} may not include {found[1]}"


faults = [fault for path in sys.argv[1:] for fault in faults_in(path)]
sys.exit("\n".join(faults) or 0)
