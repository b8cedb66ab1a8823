"""The workloads in MindSpore's API. This one file runs under tensorc and under CPython with MindSpore."""

import harness
import mindspore as ms
import numpy as np
from harness import HEADS, LAYERS, TOKENS, VOCABULARY, WIDTH
from mindspore import Tensor, nn, ops


class Branchy(nn.Cell):
    def construct(self, x, y):
        for t in range(8):
            if x > 10:
                x = x * y - t
            elif x > 1:
                y = y + x / 8
                x = x - y
                continue
            else:
                x = x * x + 3
            y = y * 0.9
        return x * y


class Chain(nn.Cell):
    def construct(self, x, y, bias):
        z = ops.tanh(x * y + bias) * ops.sigmoid(x - y) + ops.relu(x) * 0.5
        centred = z - z.mean(axis=1, keep_dims=True)
        return (centred * centred).mean(axis=1).sqrt().mean()


class Gru(nn.Cell):
    def __init__(self):
        super().__init__()
        self.from_input, self.from_state, self.head = nn.Dense(64, 192), nn.Dense(64, 192), nn.Dense(64, 10)

    def construct(self, xs):
        state = ops.zeros((xs.shape[1], 64), ms.float32)
        for t in range(xs.shape[0]):
            a, b = self.from_input(xs[t]), self.from_state(state)
            reset = ops.sigmoid(a[:, :64] + b[:, :64])
            keep = ops.sigmoid(a[:, 64:128] + b[:, 64:128])
            state = keep * state + (1 - keep) * ops.tanh(a[:, 128:] + reset * b[:, 128:])
        return self.head(state)


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.qkv, self.out = nn.Dense(WIDTH, 3 * WIDTH), nn.Dense(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.up, self.down = nn.Dense(WIDTH, 4 * WIDTH), nn.Dense(4 * WIDTH, WIDTH)
        self.gelu = nn.GELU(approximate=True)
        self.mask = Tensor(np.triu(np.full((TOKENS, TOKENS), -1e9, np.float32), 1))

    def construct(self, x):
        qkv = self.qkv(self.norm1(x)).reshape(-1, TOKENS, 3, HEADS, WIDTH // HEADS).transpose(2, 0, 3, 1, 4)
        scores = ops.matmul(qkv[0], qkv[1].swapaxes(2, 3)) * (WIDTH // HEADS) ** -0.5 + self.mask
        x = x + self.out(ops.matmul(ops.softmax(scores, -1), qkv[2]).swapaxes(1, 2).reshape(x.shape))
        return x + self.down(self.gelu(self.up(self.norm2(x))))


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.SequentialCell([Block() for _ in range(LAYERS)])
        self.head = nn.Dense(WIDTH, VOCABULARY)

    def construct(self, tokens):
        return self.head(self.blocks(self.embedding(tokens))).reshape(-1, VOCABULARY)


def mlp():
    return nn.SequentialCell([nn.Dense(32, 64), nn.Tanh(), nn.Dense(64, 64), nn.Tanh(), nn.Dense(64, 10)])


def lenet():
    return nn.SequentialCell(
        [
            nn.Conv2d(1, 6, 5, pad_mode="valid", has_bias=True),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Conv2d(6, 16, 5, pad_mode="valid", has_bias=True),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Flatten(),
            nn.Dense(400, 120),
            nn.ReLU(),
            nn.Dense(120, 84),
            nn.ReLU(),
            nn.Dense(84, 10),
        ]
    )


def initialised(net):
    parameters = net.trainable_params()
    for parameter, value in zip(parameters, harness.weights([p.shape for p in parameters])):
        parameter.set_data(Tensor(value))
    return net


def build(reducer_for=None):
    if harness.WORKLOAD == "branchy":
        return ms.grad(Branchy(), 1)
    if harness.WORKLOAD == "chain":
        return Chain()
    if harness.WORKLOAD == "policy":
        net = initialised(mlp())

        def best(x):
            return net(x).max()

        return best
    net = initialised({"mlp": mlp, "gru": Gru, "lenet": lenet, "transformer": Transformer}[harness.WORKLOAD]())
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Adam(net.trainable_params(), learning_rate=1e-3)

    def forward(x, y):
        return loss(net(x), y)

    gradient = ms.value_and_grad(forward, None, optimizer.parameters)
    reducer = reducer_for and reducer_for(optimizer.parameters)

    def train(x, y):
        value, gradients = gradient(x, y)
        optimizer(gradients if reducer is None else reducer(gradients))
        return value

    return train


def main():
    ms.set_context(device_target=harness.DEVICE.upper())
    arguments = [Tensor(array) for array in harness.inputs()]
    work = build()

    def step(*args):
        return work(*args)

    run = ms.jit(step) if harness.MODE == "graph" else step
    harness.measure(lambda: run(*arguments).item())


if __name__ == "__main__":
    main()
