"""Times interpreter.py under tensorc and CPython 3.11, and interpreter.lua under Lua 5.4 if that is installed.

usage: compare_interpreters.py TENSORC [PYTHON]
"""

import pathlib
import shutil
import statistics
import subprocess
import sys

ROUNDS = 3
cases = pathlib.Path(__file__).with_name("interpreter.py")
commands = {"tensorc": [sys.argv[1], cases], "CPython": [*(sys.argv[2:] or [sys.executable]), cases]}
if shutil.which("lua5.4"):
    commands["Lua"] = ["lua5.4", cases.with_suffix(".lua")]

best, results = {name: {} for name in commands}, {}
for _ in range(ROUNDS):
    for name, command in commands.items():
        for case, time, result in map(str.split, subprocess.check_output(command, text=True).splitlines()):
            best[name][case] = min(best[name].get(case, float("inf")), float(time))
            if results.setdefault(case, result) != result:
                sys.exit(f"{case}: {name} gives {result}, not {results[case]}")

ours = best.pop("tensorc")
print(f"{'':12}{'tensorc':>10}", *(f"{name:>18}" for name in best))
for case, time in ours.items():
    print(f"{case:12}{time:7.1f} ms", *(f"{its[case]:8.1f} ms {its[case] / time:5.2f}x" for its in best.values()))
means = (statistics.geometric_mean(its[case] / ours[case] for case in ours) for its in best.values())
print(f"{'mean':22}", *(f"{mean:17.2f}x" for mean in means))
