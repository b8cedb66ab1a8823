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

    # Reading the counters allocates too, so what a run of no steps makes is taken off.
    first, before, after = run(3), run(0), run(steps)
    made = ", ".join(f"{after[name] - 2 * before[name] + first[name]} {name}" for name in ("plans", "allocations"))
    print(f"{harness.WORKLOAD}, {harness.MODE}: {made} in {steps} steps")


harness.measure = count
with_mindspore.main()
