"""Count the plans and the allocations that a workload makes once it has warmed up.

usage: tensorc steady.py WORKLOAD eager|graph cpu|gpu BATCH_SCALE STEPS
"""

import sys

import harness
import tensorc
import with_mindspore


def count(step, steps=int(sys.argv[5])):
    def run(times):
        for _ in range(times):
            step()
        return tensorc.stats()

    run(3)
    before, after = run(3), run(steps)
    made = ", ".join(f"{after[name] - before[name]} {name}" for name in ("plans", "allocations"))
    print(f"{harness.WORKLOAD}, {harness.MODE}: {made} in {steps} steps")


harness.measure = count
with_mindspore.main()
