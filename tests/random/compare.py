"""Runs random programs under tensorc and under CPython 3.11, and reports each seed for which they differ."""

import argparse
import ast
import subprocess
import sys
import tempfile
from itertools import zip_longest

from generate import PRELUDE, Program

BATCH = 250

# Prints one line for each program.
DRIVER = """
for source in SOURCES:
    scope = {"log": [], "__name__": "program"}
    exec(PRELUDE, scope)
    try:
        exec(source, scope)
    except Exception as error:
        scope["note"](error)
    print(ascii(scope["log"]))
"""


def run(command, sources):
    with tempfile.NamedTemporaryFile("w", suffix=".py", encoding="utf-8") as script:
        script.write(f"PRELUDE = {PRELUDE!r}\nSOURCES = {sources!r}\n{DRIVER}")
        script.flush()
        done = subprocess.run([*command, script.name], capture_output=True, text=True, timeout=600)
    lines = done.stdout.splitlines()
    if done.returncode:
        sys.exit(f"{command[0]} exited with {done.returncode} after {len(lines)} programs:\n{done.stderr[-2000:]}")
    return [ast.literal_eval(line) for line in lines]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorc")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--show", action="store_true", help="print the first seed's program, and stop")
    options = parser.parse_args()
    if options.show:
        return print(f"log = []{PRELUDE}{Program(options.first).text()}print(*log, sep='\\n')")
    if sys.version_info[:2] != (3, 11):
        return print("random programs: skipped, as they are compared with CPython 3.11")

    differences, end = 0, options.first + options.count
    for start in range(options.first, end, BATCH):
        seeds = range(start, min(start + BATCH, end))
        sources = [Program(seed).text() for seed in seeds]
        logs = run([sys.executable, "-W", "ignore"], sources), run([options.tensorc], sources)
        for seed, expected, found in zip(seeds, *logs, strict=True):
            if expected != found:
                differences += 1
                wanted, got = next(pair for pair in zip_longest(expected, found) if pair[0] != pair[1])
                print(f"seed {seed}:\n  CPython: {wanted!s:.300}\n  tensorc: {got!s:.300}")
    print(f"random programs: {differences} of {options.count} differ")
    sys.exit(differences > 0)


main()
