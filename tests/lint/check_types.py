"""Run mypy on the library's .tc files. usage: check_types.py MYPY MIRROR NAME_TABLE FILE...

mypy follows imports only between .py files, so it reads a copy of the library under that suffix. The modules of
stdlib/python/ would hide the standard library's own descriptions there, which mypy needs. So they go into a package
named `standard`, and all code is checked against CPython's signatures. Stubs of native modules stand at the top.
A lazy `import *` is spelt out in the copy, from the build's table, so that mypy sees just the names that a script does.
So are the methods that a class of tensors takes from a package.
"""

import collections
import pathlib
import re
import subprocess
import sys


def mirrored(source):
    parts = source.parts[1:]
    if source.suffix == ".pyi" and source.stem != "__init__":
        return pathlib.Path(source.name)
    if parts[0] == "host":
        parts = parts[1:]
    elif parts[0] == "python":
        parts = ("standard", *parts[1:])
    elif parts[0] in ("core", "formats", "tensorc"):
        parts = (f"_{parts[0]}", *parts[1:])
    return pathlib.Path(*parts).with_suffix(".py" if source.suffix == ".tc" else ".pyi")


def lazy_names(table):
    """By file and then by line, the names that the line binds."""
    names = collections.defaultdict(lambda: collections.defaultdict(list))
    for path, line, name in re.findall(r"/\* (\S+):(\d+) (\w+) \*/", pathlib.Path(table).read_text()):
        names[path][int(line)].append(name)
    return names


def spelt_out(source, names):
    text = source.read_text()
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if star := re.match(r"(    from \S+ import )\*", line):
            bound = names[str(source)][number]
            lines[number - 1] = star[1] + ", ".join(bound) if bound else "    pass"
        elif marker := re.match(r"    # Each name of `(\w+)` is a method too", line):
            package = names[str(source.with_name(marker[1]) / "__init__.tc")]
            methods = [f"{name} = {marker[1]}.{name}" for bound in package.values() for name in bound]
            lines[number - 1] = "    " + "; ".join(each for each in methods if f"def {each.split()[0]}(" not in text)
    return "\n".join(lines)


def refresh(mirror, names):
    """Bring the copy up to date, and map each file in it to its source."""
    library = pathlib.Path("stdlib")
    sources = {mirror / mirrored(path): path for path in [*library.rglob("*.tc"), *library.rglob("*.pyi")]}
    for stale in set(mirror.rglob("*.py*")) - set(sources):
        stale.unlink()
    for copy, source in sources.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(spelt_out(source, names))
    return {str(copy): str(source) for copy, source in sources.items()}


def main():
    mypy, mirror, table, *wanted = sys.argv[1:]
    sources = refresh(pathlib.Path(mirror), lazy_names(table))
    copies = [copy for copy, source in sources.items() if source in wanted]
    if not copies:
        return 0
    command = ["env", f"MYPYPATH={mirror}", mypy, "--explicit-package-bases", "--follow-imports=silent"]
    done = subprocess.run([*command, "--no-error-summary", *copies], stdout=subprocess.PIPE, text=True)
    for line in done.stdout.splitlines():
        path, colon, rest = line.partition(":")
        print(sources.get(path, path) + colon + rest)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
