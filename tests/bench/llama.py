"""A Llama from a GGUF file: its perplexity on some tokens, or the time that it takes to read the first 256 of them.

usage: tensorc llama.py perplexity|prompt MODEL.gguf TOKEN_IDS.txt [float32|bfloat16|float16] [BITS]
"""

import math
import sys
import time

import numpy as np
import tensorc
from tensorc import Parameter, Tensor, nn, ops

TASK, MODEL, TOKENS = sys.argv[1:4]
DTYPE = getattr(tensorc, sys.argv[4] if len(sys.argv) > 4 else "float32")
SIZES = {key.removeprefix("llama."): value for key, value in tensorc.gguf_metadata(MODEL).items()}
WIDTH, HIDDEN, HEAD = SIZES["embedding_length"], SIZES["feed_forward_length"], SIZES["rope.dimension_count"]
GROUPS = SIZES["attention.head_count_kv"]


def dense(inputs, outputs):
    return nn.Dense(inputs, outputs, "zeros", has_bias=False, dtype=DTYPE)


class Norm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = Parameter(ops.ones(WIDTH, DTYPE))

    def construct(self, x):
        wide = x.float()
        square = (wide * wide).mean(-1, keep_dims=True)
        return (wide * ops.rsqrt(square + SIZES["attention.layer_norm_rms_epsilon"])).astype(DTYPE) * self.weight


def in_groups(x):
    """(tokens, features) as (groups, heads of a group, tokens, size)."""
    return x.reshape(len(x), GROUPS, -1, HEAD).transpose(1, 2, 0, 3)


def rotated(x, cos, sin):
    x = x.reshape(len(x), -1, HEAD)
    return x * cos + ops.cat((-x[..., HEAD // 2 :], x[..., : HEAD // 2]), -1) * sin


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.attn_norm, self.ffn_norm = Norm(), Norm()
        self.attn_q, self.attn_output = dense(WIDTH, WIDTH), dense(WIDTH, WIDTH)
        self.attn_k, self.attn_v = dense(WIDTH, GROUPS * HEAD), dense(WIDTH, GROUPS * HEAD)
        self.ffn_gate, self.ffn_up, self.ffn_down = dense(WIDTH, HIDDEN), dense(WIDTH, HIDDEN), dense(HIDDEN, WIDTH)

    def construct(self, x, cos, sin, future):
        h = self.attn_norm(x)
        q, k = in_groups(rotated(self.attn_q(h), cos, sin)), in_groups(rotated(self.attn_k(h), cos, sin))
        weights = ops.softmax((q @ k.swapaxes(2, 3) * HEAD**-0.5).masked_fill(future, -math.inf), -1)
        x = x + self.attn_output((weights @ in_groups(self.attn_v(h))).transpose(2, 0, 1, 3).reshape(x.shape))
        h = self.ffn_norm(x)
        return x + self.ffn_down(ops.silu(self.ffn_gate(h)) * self.ffn_up(h))


class Llama(nn.Cell):
    def __init__(self, tokens):
        super().__init__()
        self.token_embd = nn.Embedding(SIZES["vocab_size"], WIDTH, embedding_table="zeros", dtype=DTYPE)
        self.blk, self.output_norm = nn.CellList([Block() for _ in range(SIZES["block_count"])]), Norm()
        angles = np.arange(tokens)[:, None, None] / SIZES["rope.freq_base"] ** np.tile(np.arange(0, 1, 2 / HEAD), 2)
        self.tables = Tensor(np.cos(angles), DTYPE), Tensor(np.sin(angles), DTYPE)
        self.future = Tensor(np.triu(np.ones((tokens, tokens), bool), 1))

    @tensorc.jit
    def construct(self, ids, first_scored):
        x = self.token_embd(ids)
        for block in self.blk:
            x = block(x, *self.tables, self.future)
        return ops.dense(self.output_norm(x[first_scored:]), self.token_embd.embedding_table)


def load(tokens):
    saved = tensorc.load_checkpoint(MODEL)
    saved["token_embd.embedding_table"] = saved.pop("token_embd.weight")
    for name, value in saved.items():
        if name.endswith(("attn_q.weight", "attn_k.weight")):  # From pairs to halves.
            saved[name] = value.reshape(len(value) // HEAD, HEAD // 2, 2, -1).swapaxes(1, 2).reshape(value.shape)
    net = Llama(tokens)
    assert tensorc.load_param_into_net(net, saved) == ([], [])
    return tensorc.quantize(net, int(sys.argv[5])) if len(sys.argv) > 5 else net


with open(TOKENS) as file:
    ids = Tensor([int(word) for word in file.read().split()])
if TASK == "perplexity":
    logits = load(len(ids) - 1)(ids[:-1], 0)
    print(f"perplexity {math.exp(ops.cross_entropy(logits.float(), ids[1:]).item()):.3f}")
else:
    net, times = load(256), []
    for _ in range(4):
        start = time.perf_counter()
        net(ids[:256], 255).argmax().item()
        times.append(time.perf_counter() - start)
    print(f"256 tokens in {min(times) * 1e3:.0f} ms at best, and {times[0] * 1e3:.0f} ms the first time")
