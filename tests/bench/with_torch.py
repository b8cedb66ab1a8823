"""The workloads in PyTorch. Graph mode is torch.compile."""

import harness
import torch
from harness import HEADS, LAYERS, VOCABULARY, WIDTH
from torch import nn

device = "cuda" if harness.DEVICE == "gpu" else "cpu"
torch.backends.cudnn.allow_tf32 = False  # Full float32, like the others.


def compiled(function):
    if harness.MODE != "graph":
        return function
    return torch.compile(function, mode="reduce-overhead" if device == "cuda" else None)


def branchy(x, y):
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


def chain(x, y, bias):
    z = torch.tanh(x * y + bias) * torch.sigmoid(x - y) + torch.relu(x) * 0.5
    centred = z - z.mean(1, keepdim=True)
    return (centred * centred).mean(1).sqrt().mean()


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.from_input, self.from_state, self.head = nn.Linear(64, 192), nn.Linear(64, 192), nn.Linear(64, 10)

    def forward(self, xs):
        state = xs.new_zeros(xs.shape[1], 64)
        for t in range(xs.shape[0]):
            a, b = self.from_input(xs[t]), self.from_state(state)
            reset = torch.sigmoid(a[:, :64] + b[:, :64])
            keep = torch.sigmoid(a[:, 64:128] + b[:, 64:128])
            state = keep * state + (1 - keep) * torch.tanh(a[:, 128:] + reset * b[:, 128:])
        return self.head(state)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.qkv, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm2, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(nn.functional.gelu(self.up(self.norm2(x)), approximate="tanh"))


def mlp():
    return nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10))


def lenet():
    return nn.Sequential(
        nn.Conv2d(1, 6, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, 10),
    )


def transformer():
    return nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH),
        *(Block() for _ in range(LAYERS)),
        nn.Linear(WIDTH, VOCABULARY),
        nn.Flatten(0, 1),
    )


def initialised(net):
    parameters = list(net.parameters())
    for parameter, value in zip(parameters, harness.weights([tuple(p.shape) for p in parameters])):
        parameter.data = torch.from_numpy(value)
    return net.to(device)


def build():
    if harness.WORKLOAD == "branchy":
        forward = compiled(branchy)
        return lambda x, y: torch.autograd.grad(forward(x, y.requires_grad_()), y)[0]
    if harness.WORKLOAD == "chain":
        return compiled(chain)
    if harness.WORKLOAD == "policy":
        torch.set_grad_enabled(False)
        net = initialised(mlp())
        return compiled(lambda x: net(x).max())
    net = initialised({"mlp": mlp, "gru": Gru, "lenet": lenet, "transformer": transformer}[harness.WORKLOAD]())
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True)
    loss = compiled(lambda x, y: nn.functional.cross_entropy(net(x), y))

    def train(x, y):
        optimizer.zero_grad()
        value = loss(x, y)
        value.backward()
        optimizer.step()
        return value

    return train


arguments = [torch.from_numpy(a.astype("int64") if a.dtype.kind == "i" else a).to(device) for a in harness.inputs()]
run = build()
harness.measure(lambda: run(*arguments).item())
