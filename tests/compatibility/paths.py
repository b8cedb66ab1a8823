"""Rewrite stdlib/mindspore/_compat/paths.txt from MindSpore's own package tree. usage: paths.py TENSORC PYTHON

The file's opening and its `=` lines are written by hand, and kept.
"""

import collections
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import textwrap

PATHS = pathlib.Path("stdlib/mindspore/_compat/paths.txt")
COMPAT = "mindspore._compat."
PLACEHOLDERS, KERNELLESS = COMPAT + "placeholders", COMPAT + "kernelless"
SUPPLIERS = [COMPAT + name for name in ("internals", "parallel", "cells", "reinforcement")]
GENERATED = COMPAT + "generated"
PUBLIC = ["mindspore", "mindspore.nn", "mindspore.ops", "mindspore.train", "mindspore.communication"]
# The insides of MindSpore's compiler, kernels and tools.
SKIPPED = re.compile(
    r"\._op_impl|_impl$|validator|_pb2$|\._c_(data|mind)|\._extends\.(?!utils)|\.profiler\.\w+\.|\.rewrite\.(?!api)"
    r"|\.mindrecord\.(shard|common)|\.default_config|_docs$|\._check_"
)
# Only a few of their thousands of names mean anything outside MindSpore.
SUPPLIED_ONLY = re.compile(
    r"\._c_expression$|\.auto_generate|\._csr_ops|\._quant_ops|\._thor_ops|\._custom_grad|\._grad_exp|\._transformer"
)
# Their private names are spelt as ours are, and mean other things.
NAMESAKES = re.compile(r"\.(mint|hal|boost)\b")
SHARED_OBJECTS = (
    "_cell_graph_executor",
    "tensor_operator_registry",
    "U",
    "IO",
    "float8_e4m3fn",
    "float8_e5m2",
    "qint4x2",
)
LEAKED_FUNCTIONS = "constexpr", "_primexpr", "initializer", "jit"


def printed(*command):
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def has_file(path):
    stem = pathlib.Path("stdlib", *path.split("."))
    return stem.with_suffix(".tc").exists() or (stem / "__init__.tc").exists()


def target_of(path):
    """The module that a path imports as."""
    if has_file(path) or path in aliases:
        return aliases.get(path, path)
    parent, _, name = path.rpartition(".")
    return f"{target_of(parent)}.{name}" if has_file(f"{target_of(parent)}.{name}") else target_of(parent)


def is_wanted(path, name, kind, origin):
    """A module's own public names, its private classes, and the private functions that MindSpore itself imports."""
    if kind == "instance":
        return path == "mindspore" or (name in SHARED_OBJECTS and ".common" in path)
    if kind == "class" and path == origin == "mindspore._c_expression":
        return not name.endswith(("Prim_", "Functional_"))  # Those are the generated bases of the operations.
    if kind == "primitive" and path.startswith("mindspore.ops.operations."):
        return not SUPPLIED_ONLY.search(path)  # Many are generated, and only imported there.
    if not origin.startswith("mindspore") or SKIPPED.search(origin) or SUPPLIED_ONLY.search(path):
        return False
    is_own = origin == path or (tree[path]["is_package"] and origin.startswith(path))
    if name[0] == "_" and ".ops." in origin and kind != "primitive":
        return False
    return is_own and (name[0] != "_" or kind != "function" or uses[name, origin] > 1)


def source_of(path, name, kind, origin):
    """The module that is to supply a name, or None."""
    is_wanted_here = is_wanted(path, name, kind, origin)
    is_home = is_wanted_here or origin in ("", path) or tree[path]["is_package"]
    suppliers = SUPPLIERS if is_home and not NAMESAKES.search(path) else []
    if origin.startswith("mindspore") and (is_wanted_here or kind == "class" or name in LEAKED_FUNCTIONS):
        suppliers = [
            *suppliers,
            GENERATED if ".auto_generate" in origin else target_of(origin),
            *[each for each in PUBLIC if tree[each]["names"].get(name) == [kind, origin]],
        ]
    if supplier := next((each for each in suppliers if name in ours.get(each, ())), None):
        return supplier
    return None if not is_wanted_here else KERNELLESS if kind == "primitive" else PLACEHOLDERS


tensorc, python = (str(pathlib.Path(each).absolute()) for each in sys.argv[1:])
kept = [line for line in PATHS.read_text().splitlines() if line.startswith("#") or " = " in line]
aliases = dict(line.split(" = ") for line in kept if not line.startswith("#"))
tree = printed(python, pathlib.Path(__file__).resolve().with_name("package_tree.py"))
uses = collections.Counter((name, origin) for each in tree.values() for name, (_, origin) in each["names"].items())
paths = sorted(path for path in tree if not SKIPPED.search(path))
modules = sorted({*map(target_of, paths), *SUPPLIERS, GENERATED} - {PLACEHOLDERS})
listing = f"import importlib, json; print(json.dumps({{m: dir(importlib.import_module(m)) for m in {modules}}}))"
ours = printed(tensorc, "-c", listing)

submodules, hidden = collections.defaultdict(set), {}
for path in paths:
    target = target_of(path)
    if not has_file(path) and path not in aliases:
        parent, _, name = path.rpartition(".")
        submodules[target_of(parent)].add(name)
    for name, (kind, origin) in tree[path]["names"].items() if target != PLACEHOLDERS else ():
        source = name not in ours[target] and source_of(path, name, kind, origin)
        if source and hidden.get((target, name), PLACEHOLDERS) == PLACEHOLDERS:
            hidden[target, name] = source
lines = {f"{target}:": names for target, names in sorted(submodules.items())}
for (target, name), source in sorted(hidden.items()):
    lines.setdefault(f"{target} < {source}:", set()).add(name)
for head, names in lines.items():
    kept += [f"{head} {part}" for part in textwrap.wrap(" ".join(sorted(names)), 119 - len(head))]
PATHS.write_text("\n".join(kept) + "\n")
