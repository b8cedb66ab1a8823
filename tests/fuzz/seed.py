"""Writes the first inputs of the source fuzzers, from the language tests. usage: seed.py FOLDER"""

import hashlib
import pathlib
import re
import sys

folder = pathlib.Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for test in pathlib.Path("tests/language").rglob("*.tc"):
    text = test.read_bytes()
    # A table of one-line cases needs a helper that the fuzzer cannot import, so each of its lines is a script.
    head, table = re.fullmatch(rb'(.*?)(?:^show\(\s*r"""\n(.*?)""".*)?', text, re.DOTALL | re.MULTILINE).groups()
    head = head.replace(b"from _outcome import show\n", b"")
    for script in [head + line.replace(b";;", b";") for line in table.splitlines()] if table else [head]:
        (folder / hashlib.sha1(script).hexdigest()).write_bytes(script)
