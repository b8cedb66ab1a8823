"""The memory that a training step of Transformer blocks takes beyond its weights, their gradients included, in Graph mode.

usage: tensorc activations.py
"""

import _tensor as native
import mindspore as ms
from mindspore import mint, nn, ops


def by_name(q, k, v):
    return mint.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def by_hand(q, k, v):
    return ops.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v


class Block(nn.Cell):
    def __init__(self, width, heads, attend):
        super().__init__()
        self.heads, self.attend = heads, attend
        self.norm1, self.qkv, self.out = nn.LayerNorm((width,)), nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.norm2, self.up, self.down = nn.LayerNorm((width,)), nn.Dense(width, 4 * width), nn.Dense(4 * width, width)

    def construct(self, x):
        q, k, v = self.qkv(self.norm1(x)).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4).unbind(0)
        x = x + self.out(self.attend(q, k, v).swapaxes(1, 2).reshape(x.shape))
        return x + self.down(ops.gelu(self.up(self.norm2(x)), "tanh"))


def peak_mebibytes(blocks, shape, jit_level="O1"):
    net, x = nn.SequentialCell(blocks), ops.randn(shape)
    weights = net.trainable_params()
    for weight in weights:
        weight.init_data()
    step = ms.jit(ms.grad(lambda x: net(x).square().mean(), None, weights), jit_level=jit_level)
    native.reset_pool_peak()
    before = native.pool_bytes()[0]
    step(x)
    return round((native.pool_bytes()[1] - before) / 2**20)


print("One block of width 128 with 2 heads: tokens, and MiB by name, by hand, and by hand with no fusion")
for tokens in (2048, 4096, 8192):
    cases = (by_name, "O1"), (by_hand, "O1"), (by_hand, "O0")
    print(tokens, *(peak_mebibytes([Block(128, 2, attend)], (1, tokens, 128), level) for attend, level in cases))

print("GPT-2 small's 12 blocks on 8 by 256 tokens: MiB without recompute, and with it")
blocks = [Block(768, 12, by_name) for _ in range(12)]
plain = peak_mebibytes(blocks, (8, 256, 768))
for block in blocks:
    block.recompute()
print(plain, peak_mebibytes(blocks, (8, 256, 768)))
