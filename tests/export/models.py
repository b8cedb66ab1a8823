"""Small models that run under tensorc and under MindSpore, each with the shape of its input after the batch axis."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 2, 5, pad_mode="valid")
        self.conv2 = nn.Conv2d(2, 3, 5, pad_mode="valid", has_bias=True)
        self.pool = nn.MaxPool2d(2, 2)
        self.head = nn.SequentialCell(nn.Flatten(), nn.Dense(75, 8), nn.ReLU(), nn.Dropout(p=0.5), nn.Dense(8, 4))

    def construct(self, x):
        return self.head(self.pool(ops.relu(self.conv2(self.pool(ops.relu(self.conv1(x)))))))


class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(nn.Conv2d(3, 4, 7, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, "same"))
        first, second = nn.Conv2d(4, 6, 3, 2, "pad", 1), nn.Conv2d(6, 6, 3, group=2)
        self.block = nn.SequentialCell(first, nn.BatchNorm2d(6), nn.ReLU(), second, nn.BatchNorm2d(6))
        self.shortcut = nn.Conv2d(4, 6, 1, 2)
        self.head = nn.Dense(6, 3)

    def construct(self, x):
        x = self.stem(x)
        x = ops.relu(self.block(x) + self.shortcut(x))
        return self.head(x.mean((2, 3), True).view(x.shape[0], -1))


class Lstm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)
        self.head = nn.Dense(6, 2)

    def construct(self, x):
        outputs, (hidden, memory) = self.lstm(x)
        return self.head(outputs[:, -1]) + (hidden[-1] + memory[0])[:, 1:]


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 8)
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def construct(self, x):
        return ops.log_softmax(self.encoder(self.embedding((x * 10).astype(ms.int32))))


class Branch(nn.Cell):
    def construct(self, x):
        if x.sum() > 3:
            return x * 2
        return x - 1


class Loop(nn.Cell):
    def __init__(self):
        super().__init__()
        self.rate = ms.Parameter(Tensor([1.5], ms.float32), name="rate")

    def construct(self, x):
        steps = 0
        while x.sum() < 100:
            x = x * self.rate
            steps += 1
        return x + steps


MODELS = {"lenet": (LeNet, (1, 32, 32)), "resnet": (ResNet, (3, 16, 16)), "lstm": (Lstm, (5, 4))}
MODELS["transformer"] = Transformer, (5,)
CONTROL = {"if": (Branch, (3,)), "while": (Loop, (3,))}


def sample(*shape):
    return np.random.RandomState(sum(shape)).rand(*shape).astype(np.float32)


def make(cls):
    """With weights that are the same under both, and all different."""
    net = cls()
    for name, weight in net.parameters_and_names() if cls is not Loop else []:
        values = np.random.RandomState(sum(name.encode())).rand(*weight.shape).astype(np.float32)
        weight.set_data(Tensor(values + 0.5 if "variance" in name else values - 0.4))
    return net
