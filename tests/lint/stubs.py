"""Write the library's type stubs, for editors. usage: stubs.py FOLDER NAME_TABLE

Each is its source with the bodies taken out, and the docstrings left. `tensorc` is a second name for `mindspore`.
"""

import ast
import pathlib
import sys

from check_types import lazy_names, mirrored, spelt_out

LEFT_OUT = ("standard", "_command", "_bridge")  # An editor has its own stubs of the standard modules.
ELLIPSIS = ast.Expr(ast.Constant(...))
ANY = ast.Name("_Any")


def attributes_of(initializer):
    """A declaration for each attribute that `__init__` sets: with a parameter's type, if it is just that parameter."""
    parameters = {each.arg: each.annotation for each in [*initializer.args.args, *initializer.args.kwonlyargs]}
    found = {}
    for node in ast.walk(initializer):
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            for target in getattr(node, "targets", None) or [node.target]:
                is_plain = isinstance(node.value, ast.Name) and not isinstance(target, ast.Tuple)
                kind = getattr(node, "annotation", None) or (is_plain and parameters.get(node.value.id)) or ANY
                for each in getattr(target, "elts", [target]):
                    if isinstance(each, ast.Attribute) and getattr(each.value, "id", None) == "self":
                        found.setdefault(each.attr, kind)
    return found


def declarations(statements, is_offered=False):
    for node in statements:
        if isinstance(node, ast.FunctionDef):
            node.body = node.body[:1] if ast.get_docstring(node) else [ELLIPSIS]
        elif isinstance(node, ast.ClassDef):
            methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
            attributes = attributes_of(methods["__init__"]) if "__init__" in methods else {}
            fields = [
                ast.AnnAssign(ast.Name(name), kind, simple=1)
                for name, kind in attributes.items()
                if name not in methods
            ]
            node.body = [*declarations(node.body), *fields] or [ELLIPSIS]
        elif isinstance(node, ast.If) and ast.unparse(node.test) in ("LAZY", "TYPE_CHECKING"):
            yield from declarations(node.body, is_offered or node.test.id == "LAZY")
            continue
        elif isinstance(node, ast.ImportFrom) and is_offered:
            # A stub offers an import only as `x as x`.
            renamed = [each for each in node.names if each.asname not in (None, each.name)]
            for each in [each for each in node.names if each.name != "*"]:
                each.asname = f"_{each.asname}_offered" if each in renamed else each.name
            yield node
            yield from (ast.parse(f"{each.asname[1:].removesuffix('_offered')} = {each.asname}") for each in renamed)
            continue
        elif not isinstance(node, (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)):
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                continue
        yield node


def stub_of(text, is_package):
    tree = ast.parse(text)
    tree.body = list(declarations(tree.body, is_offered=is_package))
    return f"# mypy: ignore-errors\n{ast.unparse(tree)}\nfrom typing import Any as _Any\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main():
    folder, names = pathlib.Path(sys.argv[1]), lazy_names(sys.argv[2])
    library = pathlib.Path("stdlib")
    for source in [*library.rglob("*.tc"), *library.rglob("*.pyi")]:
        stub = mirrored(source).with_suffix(".pyi")
        if stub.parts[0] in LEFT_OUT:
            continue
        write(folder / stub, stub_of(spelt_out(source, names), stub.stem == "__init__"))
        module = stub.parent.parts if stub.stem == "__init__" else stub.with_suffix("").parts
        if module[0] == "mindspore" and not any(part.startswith("_") for part in module):
            write(folder.joinpath("tensorc", *stub.parts[1:]), f"from {'.'.join(module)} import *\n")


main()
