"""Kills a script at random moments while it saves checkpoints, and checks that the last good one is never lost.

usage: kills.py TENSORC COUNT
"""

import pathlib
import random
import subprocess
import sys
import tempfile
import time

# Every element of checkpoint N is N, and N is printed once it has been saved.
SAVE = """
import itertools, sys, mindspore as ms
for number in itertools.count():
    tensors = {name: ms.ops.full((300, 300), number) for name in "abcd"}
    ms.save_checkpoint(tensors, sys.argv[1], format=sys.argv[2])
    print(number, flush=True)
"""

CHECK = """
import sys, mindspore as ms
tensors, reported = ms.load_checkpoint(sys.argv[1], format=sys.argv[2]), int(sys.argv[3])
number = tensors["a"][0, 0].item()
assert number in (reported, reported + 1), f"checkpoint {reported} was saved, but {number} is there"
assert all(tensors[name].shape == (300, 300) and (tensors[name] == number).all() for name in "abcd")
"""


def kill_once(tensorc, folder, kind, delay):
    """Gives whether the checkpoint survived, and whether the next one was half written."""
    path = folder / f"weights.{kind}"
    with subprocess.Popen([tensorc, "-c", SAVE, path, kind], stdout=subprocess.PIPE, text=True) as saver:
        saved = saver.stdout.readline()
        time.sleep(delay)
        saver.kill()
        saved += saver.stdout.read()
    survived = subprocess.run([tensorc, "-c", CHECK, path, kind, saved.split()[-1]]).returncode == 0
    return survived, len(list(folder.iterdir())) > 1


count, moments, outcomes = int(sys.argv[2]), random.Random(0), []
for turn in range(count):
    with tempfile.TemporaryDirectory() as folder:
        kind = ("ckpt", "safetensors")[turn % 2]
        outcomes.append(kill_once(sys.argv[1], pathlib.Path(folder), kind, moments.uniform(0, 0.03)))
survivals, halfway = map(sum, zip(*outcomes))
print(f"kill -9: the last checkpoint survived {survivals} of {count} times, {halfway} of them in the middle of a write")
sys.exit(survivals < count)
