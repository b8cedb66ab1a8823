"""Run mypy on the library's .tc files. usage: check_types.py MYPY MIRROR FILE...

mypy follows imports only between .py files, so it reads a copy of the library under that suffix. The modules of
stdlib/python/ would hide the standard library's own descriptions there, which mypy needs. So they go into a package
named `standard`, and all code is checked against CPython's signatures. Stubs of native modules stand at the top.
"""

import pathlib
import subprocess
import sys


def mirrored(source):
    parts = source.parts[1:]
    if source.suffix == ".pyi" and source.stem != "__init__":
        return pathlib.Path(source.name)
    if parts[0] == "python":
        parts = ("standard", *parts[1:])
    elif parts[0] in ("core", "formats"):
        parts = (f"_{parts[0]}", *parts[1:])
    return pathlib.Path(*parts).with_suffix(".py" if source.suffix == ".tc" else ".pyi")


def refresh(mirror):
    """Bring the copy up to date, and map each file in it to its source."""
    library = pathlib.Path("stdlib")
    sources = {mirror / mirrored(path): path for path in [*library.rglob("*.tc"), *library.rglob("*.pyi")]}
    for stale in set(mirror.rglob("*.py*")) - set(sources):
        stale.unlink()
    for copy, source in sources.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    return {str(copy): str(source) for copy, source in sources.items()}


def main():
    mypy, mirror, *wanted = sys.argv[1:]
    sources = refresh(pathlib.Path(mirror))
    copies = [copy for copy, source in sources.items() if source in wanted]
    if not copies:
        return 0
    command = ["env", f"MYPYPATH={mirror}", mypy, "--explicit-package-bases", "--follow-imports=silent"]
    done = subprocess.run([*command, "--no-error-summary", *copies], stdout=subprocess.PIPE, text=True)
    for line in done.stdout.splitlines():
        path, colon, rest = line.partition(":")
        print(sources.get(path, path) + colon + rest)
    return done.returncode


sys.exit(main())
