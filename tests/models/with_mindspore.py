"""The full-size models as a MindSpore user writes them: attention by hand, and the stock layers and optimizer."""

import harness
import mindspore as ms
import numpy as np
from harness import CONTEXT, ENCODER, GPT, LLAMA
from mindspore import Parameter, Tensor, amp, nn, ops

DTYPE = getattr(ms, harness.DTYPE)


def dense(inputs, outputs, bias=True):
    return nn.Dense(inputs, outputs, has_bias=bias, bias_init="zeros")


def attend(q, k, v, mask=None):
    scores = ops.matmul(q, k.swapaxes(2, 3)) * q.shape[3] ** -0.5
    return ops.matmul(ops.softmax(scores if mask is None else scores.masked_fill(mask, float("-inf")), -1), v)


class Block(nn.Cell):
    def __init__(self, width, heads, mask):
        super().__init__()
        self.heads, self.mask = heads, mask
        self.norm1, self.qkv, self.out = (
            nn.LayerNorm((width,), epsilon=1e-5),
            dense(width, 3 * width),
            dense(width, width),
        )
        self.norm2, self.up, self.down = (
            nn.LayerNorm((width,), epsilon=1e-5),
            dense(width, 4 * width),
            dense(4 * width, width),
        )
        self.gelu = nn.GELU(approximate=True)

    def construct(self, x):
        q, k, v = self.qkv(self.norm1(x)).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4).unbind(0)
        x = x + self.out(attend(q, k, v, self.mask).swapaxes(1, 2).reshape(x.shape))
        return x + self.down(self.gelu(self.up(self.norm2(x))))


def transformer(sizes, causal):
    mask = Tensor(np.triu(np.ones((sizes["tokens"],) * 2, bool), 1)) if causal else None
    blocks = [Block(sizes["width"], sizes["heads"], mask) for _ in range(sizes["layers"])]
    return [nn.Embedding(sizes["vocabulary"], sizes["width"]), *blocks, nn.LayerNorm((sizes["width"],), epsilon=1e-5)]


def rms_norm(x):
    wide = x.float()
    return (wide * ops.rsqrt((wide * wide).mean(-1, keep_dims=True) + 1e-5)).astype(x.dtype)


class LlamaBlock(nn.Cell):
    def __init__(self, width, heads, groups, hidden):
        super().__init__()
        self.size = size = width // heads
        self.q, self.k, self.v = (
            dense(width, width, False),
            dense(width, groups * size, False),
            dense(width, groups * size, False),
        )
        self.out, self.gate = dense(width, width, False), dense(width, hidden, False)
        self.up, self.down = dense(width, hidden, False), dense(hidden, width, False)
        self.keys = Parameter(ops.zeros((1, groups, CONTEXT, size), DTYPE), requires_grad=False)
        self.values = Parameter(ops.zeros((1, groups, CONTEXT, size), DTYPE), requires_grad=False)
        self.cos, self.sin = (Tensor(table).astype(DTYPE) for table in harness.rotation(size))

    def rotated(self, x):
        half = self.size // 2
        return x * self.cos + ops.cat((-x[..., half:], x[..., :half]), -1) * self.sin

    def construct(self, x):
        h, groups = rms_norm(x), self.keys.shape[1]
        self.keys[:, :, CONTEXT - 1] = self.rotated(self.k(h).reshape(1, groups, self.size))
        self.values[:, :, CONTEXT - 1] = self.v(h).reshape(1, groups, self.size)
        q = self.rotated(self.q(h).reshape(1, groups, -1, self.size))
        x = x + self.out(attend(q, self.keys, self.values).reshape(x.shape))
        h = rms_norm(x)
        return x + self.down(ops.silu(self.gate(h)) * self.up(h))


class Llama(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(LLAMA["vocabulary"], LLAMA["width"])
        sizes = [LLAMA[name] for name in ("width", "heads", "groups", "hidden")]
        self.blocks = nn.SequentialCell([LlamaBlock(*sizes) for _ in range(LLAMA["layers"])])
        self.head = dense(LLAMA["width"], LLAMA["vocabulary"], False)

    def construct(self, token):
        return self.head(rms_norm(self.blocks(self.embedding(token))))


def convolution(inputs, outputs, kernel, stride=1, groups=1):
    return [nn.Conv2d(inputs, outputs, kernel, stride, "pad", kernel // 2, group=groups), nn.BatchNorm2d(outputs)]


class Residual(nn.Cell):
    def __init__(self, body, shortcut=()):
        super().__init__()
        self.body, self.shortcut = nn.SequentialCell(body), nn.SequentialCell(shortcut) if shortcut else nn.Identity()

    def construct(self, x):
        return self.body(x) + self.shortcut(x)


def resnet():
    layers, inputs = [*convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "pad", 1)], 64
    for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for index in range(count):
            stride = 2 if index == 0 and width > 64 else 1
            body = [*convolution(inputs, width, 1), nn.ReLU(), *convolution(width, width, 3, stride), nn.ReLU()]
            shortcut = convolution(inputs, 4 * width, 1, stride) if index == 0 else ()
            layers += [Residual(body + convolution(width, 4 * width, 1), shortcut), nn.ReLU()]
            inputs = 4 * width
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense(2048, 1000)]


def mobilenet():
    layers, inputs = [*convolution(3, 32, 3, 2), nn.ReLU6()], 32
    for factor, outputs, count, first in harness.MOBILENET:
        for index in range(count):
            stride, wide = first if index == 0 else 1, inputs * factor
            body = [*convolution(inputs, wide, 1), nn.ReLU6()] if factor > 1 else []
            body += [*convolution(wide, wide, 3, stride, wide), nn.ReLU6(), *convolution(wide, outputs, 1)]
            layers += [Residual(body)] if stride == 1 and inputs == outputs else body
            inputs = outputs
    return [*layers, *convolution(320, 1280, 1), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense(1280, 1000)]


class Lstm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(256, 512, 2, has_bias=False), dense(512, 1000)

    def construct(self, xs):
        return self.head(self.lstm(xs)[0][-1])


def network():
    layers = {
        "gpt": lambda: [*transformer(GPT, True), dense(GPT["width"], GPT["vocabulary"], False)],
        "encoder": lambda: transformer(ENCODER, False),
        "llama": lambda: [Llama()],
        "lstm": lambda: [Lstm()],
        "resnet": resnet,
        "mobilenet": mobilenet,
    }[harness.MODEL]()
    net = nn.SequentialCell(layers)
    matrices = [p for p in net.trainable_params() if p.ndim > 1]
    for parameter, value in zip(matrices, harness.weights([p.shape for p in matrices])):
        parameter.set_data(Tensor(value))
    return net.set_train(harness.TASK == "train")


def build(net):
    if harness.TASK != "train":
        for parameter in net.get_parameters():
            parameter.set_dtype(DTYPE)
        if harness.BITS:
            ms.quantize(net, harness.BITS)
        return lambda x: net(x.astype(DTYPE) if x.dtype == ms.float32 else x).float().abs().mean()
    optimizer = nn.Adam(net.trainable_params(), learning_rate=harness.LEARNING_RATE)
    if harness.DTYPE != "float32":
        net = amp.auto_mixed_precision(net, "O2", DTYPE)

    def loss(x, y):
        logits = net(x)
        return ops.cross_entropy(logits.reshape(-1, logits.shape[-1]).float(), y)

    gradient = ms.value_and_grad(loss, None, optimizer.parameters)

    def train(x, y):
        value, gradients = gradient(x, y)
        optimizer(gradients)
        return value

    return train


def prepare(net):
    """One step of the workload, which gives a Python float."""
    arguments = [Tensor(array) for array in harness.inputs()]
    run = ms.jit(build(net)) if harness.MODE == "graph" else build(net)
    return lambda: run(*arguments).item()


ms.set_context(device_target=harness.DEVICE.upper())
if __name__ == "__main__":
    harness.measure(prepare(network()))
