"""Check that the library's imports point down its layers, and that `_core` has no `Any`. usage: imports.py FILE..."""

import ast
import pathlib
import sys

from layers import library_layer_may_use

LIBRARY = pathlib.Path("stdlib")

# The folder of each top-level module that is not a standard one. A native module lies where its stub does.
FOLDERS = {"_core": "core", "_formats": "formats", "_tensorc": "tensorc", "tensorc": "mindspore"}
FOLDERS |= {name: name for name in ("numpy", "mindspore", "torch", "pytest", "_command", "_bridge")}
FOLDERS |= {stub.stem: stub.parts[1] for stub in LIBRARY.rglob("_*.pyi")}
FOLDERS["_cpython"] = "python"  # The last resort of an import.
FOLDERS["_numpy"] = "core"  # The native type of host arrays, which every front end gives and takes.


def imported_modules(node):
    """The absolute names that a node imports, or looks up by a string."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [] if node.level else [node.module]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("__import__", "import_module", "modules.get")):
        name = node.args[0]
    elif isinstance(node, ast.Subscript) and ast.unparse(node.value) == "sys.modules":
        name = node.slice
    else:
        return []
    name = name.values[0] if isinstance(name, ast.JoinedStr) else name
    return [name.value] if isinstance(name, ast.Constant) else []


def faults_in(path):
    folder = path.parts[1]
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        for module in imported_modules(node):
            used = FOLDERS.get(module.partition(".")[0], "python")
            if not library_layer_may_use(folder, used):
                yield f"{path}:{node.lineno}: stdlib/{folder} may not import {module}"
        if folder == "core" and "Any" in (getattr(node, "attr", None), isinstance(node, ast.alias) and node.name):
            yield f"{path}:{node.lineno}: stdlib/core has real types, not Any: see core/typing.tc"


faults = [fault for path in sys.argv[1:] for fault in faults_in(pathlib.Path(path))]
sys.exit("\n".join(faults) or 0)
