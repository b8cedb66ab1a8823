"""The build refuses lazy names that clash or lead nowhere. usage: refusals.py EMBED"""

import pathlib
import subprocess
import sys
import tempfile

EMBED = pathlib.Path(sys.argv[1]).resolve()
BOTH = ["from .a import *", "from .b import *"]
CASES = [  # The package's lazy block, its part `b`, and the complaint. Its part `a` defines `f`.
    (BOTH, "def g(): ...", None),
    (BOTH, "from .a import f as f", None),
    (BOTH, "def f(): ...", "'f' is both"),
    ([*BOTH, "from .b import f"], "def f(): ...", None),
    (["from .a import g"], "", "package.a has no 'g'"),
    (["from .c import *"], "", "there is no module package.c"),
    (["print(1)"], "", "a lazy block holds only"),
]

for block, part, complaint in CASES:
    with tempfile.TemporaryDirectory() as folder:
        texts = {"__init__": "\n    ".join(["if LAZY:", *block]), "a": "def f(): ...", "b": part}
        sources = {f"stdlib/package/{name}.tc": text for name, text in texts.items()}
        pathlib.Path(folder, "stdlib/package").mkdir(parents=True)
        for path, text in sources.items():
            pathlib.Path(folder, path).write_text(text + "\n")
        done = subprocess.run([EMBED, "images", "/dev/null", *sources], cwd=folder, capture_output=True, text=True)
    assert done.returncode == bool(complaint) and (complaint or "") in done.stderr, (block, part, done.stderr)
