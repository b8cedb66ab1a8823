"""Count one steady step's launches, bytes and memory on the GPU's path, beside floors worked out by hand.

usage: traffic.py WORKLOAD graph|eager gpu bfloat16        `make bench-traffic` runs it on the emulator, dry

A floor takes matmuls, convolutions and attention as kernels that read each operand once and write each result once.
Biases, activations and residuals ride on them for nothing. A norm is a kernel of its own.
"""

import harness
import mindspore as ms
import numpy as np
import with_mindspore as models
from harness import BATCH, CONTEXT, ENCODER, GPT, LLAMA
from mindspore import nn, ops

HALF = 2
# Adam reads and writes three float32s. The 16-bit gradient is written and read, and the 16-bit weight written.
UPDATE_BYTES = 6 * 4 + 3 * HALF
STATE_BYTES = 3 * 4 + 2 * HALF


def block_weights(sizes):
    return sizes["layers"] * 12 * sizes["width"] ** 2


def gpt_floor():
    """In units of one (tokens, width) activation, read plus written."""
    unit, logits = (BATCH * GPT["tokens"] * size * HALF for size in (GPT["width"], GPT["vocabulary"]))
    norms, qkv, attention, out, up, down = 2 * (1 + 1), 1 + 3, 3 + 1, 2 + 1, 1 + 4 + 4, 5 + 1
    forward = norms + qkv + attention + out + up + down  # `up` also stores what GELU's gradient needs.
    # Each matmul has two gradients, and that of `down`'s input also reads what `up` stored.
    norms, qkv, attention, out, up, down = 2 * (3 + 1), 2 * 4, 5 + 3, 2 * 2, 2 * 5, 2 * 5 + 4
    backward = norms + qkv + attention + out + up + down
    # The logits are written, and read by the loss. Their gradient reads them, and is written and read twice.
    head = 6 * logits + 12 * unit
    multiplied = block_weights(GPT) + GPT["vocabulary"] * GPT["width"]
    parameters = multiplied + GPT["vocabulary"] * GPT["width"]
    moved = GPT["layers"] * (forward + backward) * unit + head + parameters * UPDATE_BYTES + 2 * multiplied * HALF
    kept = (
        2 * 2 + 3 + 1 + 2 * 4
    )  # Each norm's input and output; q, k and v; attention's output; GELU's input and output.
    return moved, parameters * STATE_BYTES + GPT["layers"] * kept * unit + logits


def encoder_floor():
    unit = BATCH * ENCODER["tokens"] * ENCODER["width"] * HALF
    norms, qkv, attention, out, up, down = 2 * (1 + 1), 1 + 3, 3 + 1, 2 + 1, 1 + 4, 5 + 1
    layers = ENCODER["layers"] * (norms + qkv + attention + out + up + down) * unit
    weights, table = block_weights(ENCODER) * HALF, ENCODER["vocabulary"] * ENCODER["width"] * HALF
    return layers + weights + 3 * unit, weights + table + 6 * unit


def llama_floor():
    """The weights and the cache, read once. Activations are a thousandth of that."""
    width, shared = LLAMA["width"], LLAMA["width"] // LLAMA["heads"] * LLAMA["groups"]
    layer = 2 * width * (width + shared) + 3 * width * LLAMA["hidden"] + 2 * CONTEXT * shared
    table = LLAMA["vocabulary"] * width * HALF
    moved = LLAMA["layers"] * layer * HALF + table
    return moved, moved + table


class ImageFloor:
    """Adds up the floor of each layer, from the sizes that it meets in the first step."""

    def __init__(self, net):
        parameters = sum(parameter.size for parameter in net.trainable_params())
        self.moved, self.memory = parameters * (UPDATE_BYTES + 2 * HALF), parameters * STATE_BYTES
        self.hooks = [cell.register_forward_hook(self.add) for _, cell in net.cells_and_names()]

    def add(self, cell, inputs, output):
        before, after = inputs[0].size * HALF, output.size * HALF
        if isinstance(cell, nn.Conv2d):
            passes = 2 if cell.in_channels == 3 else 3  # The image needs no gradient.
            self.moved += passes * (before + after)
            self.memory += before + after
        elif isinstance(cell, nn.BatchNorm2d):
            # Each direction sums, and then makes its result. Backward, both passes read x and the gradient.
            self.moved += (2 + 1) * after + (2 * 2 + 1) * after
        elif isinstance(cell, models.Residual):
            # The shortcut is read, and its gradient added. A ReLU after the sum needs its own mask and gradient.
            self.moved += (4 if harness.MODEL == "resnet" else 2) * after
        elif isinstance(cell, nn.MaxPool2d):
            self.moved += 3 * before + 2 * after

    def __call__(self):
        for hook in self.hooks:
            hook.remove()
        return self.moved, self.memory


# No count depends on a value.
harness.normal = lambda *shape: np.zeros(shape, np.float32)
harness.weights = lambda shapes: (ops.rand(shape) for shape in shapes)

net = models.network()
floor = {"gpt": gpt_floor, "encoder": encoder_floor, "llama": llama_floor}.get(harness.MODEL) or ImageFloor(net)
step = models.prepare(net)
step()
least_moved, least_memory = floor()
for _ in range(12):
    step()
ms.runtime.reset_peak_memory_stats()
before = ms.stats()
step()
counted = {name: value - before.get(name, 0) for name, value in ms.stats().items()}
moved, memory = counted["bytes_moved"], ms.runtime.max_memory_allocated()
print(
    f"{harness.WORKLOAD:16}{counted['kernels']:5} kernels in {counted['cuda_launches']:4} launches and",
    f"{counted.get('cuda_graph_launches', 0)} graphs; {moved / 1e9:6.2f} GB moved, {moved / least_moved:.2f}x",
    f"{least_moved / 1e9:5.2f}; peak {memory / 1e9:5.2f} GB, {memory / least_memory:.2f}x {least_memory / 1e9:5.2f}",
)
