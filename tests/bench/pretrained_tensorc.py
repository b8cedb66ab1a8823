"""tensorc's side of pretrained.py. Prints its results as JSON."""

import json
import pathlib
import re
import sys
import time

import numpy as np


def best_of(count, function):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def gpt2(folder, prompt, count, rounds):
    import tensorc
    from gpt2 import GPT2

    model = GPT2(pathlib.Path(folder))
    peak = int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
    start = tensorc.Tokenizer.from_file(f"{folder}/tokenizer.json").encode(prompt)

    def generate():
        for cache in model.caches:
            cache.truncate()
        return [*start, *tensorc.generate(model, start, max_tokens=int(count))]

    seconds, ids = best_of(int(rounds), generate)
    return {"seconds": seconds, "ids": ids, "peak": peak}


def resnet18(weights, image, rounds):
    from resnet18 import Tensor, load

    net, pixels = load(weights), np.load(image)
    seconds, logits = best_of(int(rounds), lambda: net(Tensor(pixels)).asnumpy())
    return {"seconds": seconds, "logits": logits.tolist()}


if __name__ == "__main__":
    sys.path.insert(0, str(pathlib.Path(__file__).parents[2] / "docs/examples"))
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
