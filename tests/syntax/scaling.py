"""Time and memory to compile 10,000 and 100,000 lines of several shapes. usage: scaling.py TENSORC"""

import subprocess
import sys

SHAPES = {
    "functions": (
        "",
        "def f{0}(a, b=1):\n    if a < {0}:\n        return [a * c for c in b]\n    return f'{{a}}'\n",
        "",
    ),
    "globals": ("", "x{0} = g(x, {0}.5)\n", ""),
    "locals": ("def f(x):\n", "    if x:\n        v{0} = x + {0}\n", ""),
    "branches": ("if x: pass\n", "elif x == {0}: y = {0}\n", ""),
    "handlers": ("def f():\n", "    try: g({0})\n    except E as e: return e\n", ""),
    "literal": ("x = {\n", "    'k{0}': (y, {0}),\n", "}\n"),
}
MEASURE = """
import sys, time
def peak(): return int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])
source, before, times = sys.stdin.read(), peak(), []
for _ in range(3):
    start = time.process_time()
    compile(source, 'source', 'exec')
    times.append(time.process_time() - start)
print(min(times) * 1e3, (peak() - before) / 1024)
"""

print(f"{'':10}{'10,000 lines':>22}{'100,000 lines':>22}")
for name, (head, unit, tail) in SHAPES.items():
    print(f"{name:10}", end="")
    for lines in (10_000, 100_000):
        source = head + "".join(unit.format(i) for i in range(lines // unit.count("\n"))) + tail
        milliseconds, megabytes = map(
            float, subprocess.check_output([sys.argv[1], "-c", MEASURE], input=source, text=True).split()
        )
        print(f"{milliseconds:9.1f} ms{megabytes:7.1f} MB", end="")
    print()
