"""Evaluates the expressions of values.txt. Run under PyTorch, it writes there what each of them gives.

Statements may come before an expression, each ended by a semicolon.
"""

import collections
import copy
import io
import math
import pathlib
import pickle
import random
import warnings

import numpy as np
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import distributions as D
from torch import nn, optim, tensor
from torch.optim import lr_scheduler as schedulers
from torch.utils import data

PATH = pathlib.Path(__file__).with_name("values.txt")


def numbers(*shape):
    return torch.tensor(np.random.RandomState(sum(shape)).uniform(-2, 2, shape), dtype=torch.float32)


def filled(module):
    with torch.no_grad():
        for name, x in sorted(module.state_dict().items()):
            if x.is_floating_point() and "running" not in name:
                x.copy_(numbers(*x.shape, len(name))[..., 0] / 3)
    return module


def linear():
    return filled(nn.Linear(4, 3))


def network():
    return filled(nn.Sequential(nn.Linear(4, 5, False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 3)))


def fitted(net, optimizer, steps=3, after_step=lambda: None):
    for step in range(steps):
        optimizer.zero_grad()
        net(numbers(3 + step, 4).to(next(net.parameters()).dtype)).sin().sum().backward()
        optimizer.step()
        after_step()
    return [x.detach().clone() for x in net.parameters()]


def state_after(module, *inputs):
    outputs = [filled(module)(x) for x in inputs]
    return outputs, list(module.state_dict().values())


def trained(make, schedule=None):
    """The weights and the sums of the rates and the momenta over 200 steps, with a save and a restore half-way."""
    weight, rates = nn.Parameter(numbers(3, 4).double()), []
    optimizer = make([weight])
    scheduler = schedule(optimizer) if schedule else None
    for step in range(200):
        optimizer.zero_grad()
        loss = ((weight * (1 + step % 3)).sin() + weight**2 / 4).sum()
        loss.backward()
        optimizer.step()
        if scheduler:
            scheduler.step(*[5 - min(step, 20) / 9] * isinstance(scheduler, schedulers.ReduceLROnPlateau))
        for each in filter(None, [optimizer, scheduler] * (step == 99)):
            each.load_state_dict(each.state_dict())
        rates.append([optimizer.param_groups[0][name] for name in ["lr", "momentum"][: 1 + bool(schedule)]])
    return weight.detach(), *torch.tensor(rates).unbind(1)


def scheduled(schedule):
    return trained(lambda params: optim.SGD(params, 0.01, 0.5), schedule)


def flattened(net):
    """Makes the parameters views of one buffer, and gives that."""
    buffer, start = nn.utils.parameters_to_vector(net.parameters()).detach(), 0
    for x in net.parameters():
        x.data = buffer[start : start + x.numel()].view_as(x)
        start += x.numel()
    return buffer


def refusals(*calls):
    """Whether each raises a RuntimeError."""

    def is_refused(call):
        try:
            repr(call())
        except RuntimeError:
            return True
        return False

    return [is_refused(call) for call in calls]


def reloaded(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def repickled(value):
    return pickle.loads(pickle.dumps(value))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.utils.weight_norm(nn.Linear(4, 4))
        self.second = nn.TransformerEncoderLayer(4, 2, 4, 0.0, "gelu")
        self.second.linear1.weight, self.activation, self.kind = self.first.weight, torch.tanh, (torch.float64,)

    def forward(self, x):
        return self.activation(self.last(self.second(self.first(x)))).to(*self.kind)


def hooked(registers, run):
    """What a hook is given while `run` runs, at each of these, and again once they are removed."""
    seen = []
    note = lambda number: lambda *args: seen.append((number, type(args[0]).__name__, len(args)))
    handles = [register(note(number)) for number, register in enumerate(registers)]
    try:
        run()
    finally:
        for handle in handles:
            handle.remove()
    run()
    return seen


class Idle(optim.Optimizer):
    def step(self, closure=None):
        pass


class Share(data.IterableDataset):
    start, step = 0, 1

    def __iter__(self):
        return iter(range(self.start, 7, self.step))


def take_share(number):
    info = data.get_worker_info()
    random.seed(number), np.random.seed(number)
    for each in getattr(info.dataset, "datasets", [info.dataset]):
        each.start, each.step = number, info.num_workers


class Drawn(data.Dataset):
    def __getitem__(self, index):
        return random.random() + np.random.rand() + index + 10 * self.start

    def __len__(self):
        return 5


def states(make):
    """A scheduler's state after three steps, and the rates of one with other settings that has loaded it."""
    first, second = (make(optim.SGD([nn.Parameter(numbers(1))], 0.1, 0.5), size) for size in (4, 9))
    for _ in range(3):
        first.step()
    state = {name: x for name, x in sorted(first.state_dict().items()) if "_step" not in name}
    second.load_state_dict(reloaded(first.state_dict()))
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    return list(state), state, [second.step() or second.get_last_lr() for _ in range(3)]


def described(p, q, value):
    return p.log_prob(value), p.entropy(), D.kl_divergence(p, q), p.sample((2,)).shape, p.sample().dtype


def leaves(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else None
    return [value] if items is None else [leaf for item in items for leaf in leaves(item)]


def checksum(x):
    flat = x.detach().to(torch.complex128).numpy().reshape(-1)
    flat = np.nan_to_num(flat.real + 0.7 * flat.imag, nan=3, posinf=5, neginf=7)
    return f"{np.abs(flat).sum():.6g},{(flat * np.cos(np.arange(flat.size))).sum():.6g}"


def signature(expression, wrap=lambda function: function):
    """For each result, and then for each operand's gradient: a dtype and a shape, and two checksums."""
    operands = {"x": (3, 4), "y": (4, 3), "m": (4, 4), "v": (4,), "s": (2, 4, 6), "im": (2, 4, 5, 6)}
    operands = {
        name: numbers(*shape, len(name) + i)[..., 0].clone().requires_grad_()
        for i, (name, shape) in enumerate(operands.items())
    }
    scope = {
        **globals(),
        **operands,
        **{module.__name__: module for module in (collections, copy, math)},
        "F": F,
        "data": data,
        "tensor": tensor,
        "a": operands["x"].detach().clone(),
        "i": torch.tensor([2, 0, 2]),
        "ix": torch.tensor([[2, 0], [1, 3], [0, 0]]),
    }
    statements, _, last = expression.rpartition("; ")
    results = leaves(wrap(lambda: exec(statements, scope) or eval(last, scope))())
    results = [torch.tensor(each) if isinstance(each, float) else each for each in results]
    losses = [(each.real * numbers(*each.shape)).sum() for each in results if getattr(each, "requires_grad", False)]
    if losses:
        sum(losses).backward()
    results += [each.grad for each in operands.values() if each.grad is not None]
    describe = lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}={checksum(x)}" if torch.is_tensor(x) else repr(x)
    return " ".join(describe(each).replace(" ", "_") for each in results)


def rows():
    return [line.split(" =>") for line in PATH.read_text().splitlines() if line]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    PATH.write_text("".join(f"{expression} => {signature(expression)}\n" for expression, _ in rows()))
