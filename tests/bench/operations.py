"""Single operations and layers, each in MindSpore's API and in PyTorch's. `survey` runs this file under both.

usage: IMPLEMENTATION operations.py torch|eager|graph THREADS [PATTERN]
"""

import json
import re
import sys
import time

import numpy as np

MODE, THREADS, PATTERN = sys.argv[1], int(sys.argv[2]), "".join(sys.argv[3:4])
clock = time.process_time if THREADS == 1 else time.perf_counter
ON_TORCH = MODE == "torch"
if ON_TORCH:
    import torch
    from torch import nn

    ops = nn.functional
    torch.set_num_threads(THREADS)
else:
    import mindspore as ms
    from mindspore import nn, ops

    ms.set_context(runtime_num_threads=THREADS)


def tensor(array):
    return torch.from_numpy(array) if ON_TORCH else ms.Tensor(array)


def normal(*shape, dtype="float32"):
    """Repeats a short random run, which is much quicker to make than a long one."""
    return tensor(np.resize(np.random.randn(100003).astype(dtype), shape))


def integers(limit, *shape, dtype="int64"):
    return tensor(np.random.randint(0, limit, shape).astype(dtype))


def best_seconds(step):
    times, deadline = [], clock() + 0.15
    while len(times) < 3 or clock() < deadline:
        start = clock()
        step()
        times.append(clock() - start)
    return min(times)


def report(name, function, arguments):
    function = ms.jit(function) if MODE == "graph" else function
    result = function(*arguments)
    check = np.abs(np.array((result.detach() if ON_TORCH else result).numpy(), "float64"))
    seconds = best_seconds(lambda: function(*arguments))
    print(json.dumps({"name": name, "us": seconds * 1e6, "check": float(check.mean())}), flush=True)


def operation(name, make_arguments, ours, theirs=None):
    if re.search(PATTERN, name):
        np.random.seed(0)
        report(name, theirs if ON_TORCH and theirs else ours, make_arguments())


def initialised(net, training):
    """A weight's values depend on its size alone, so that the order and the layout of parameters do not matter."""
    for parameter in net.parameters() if ON_TORCH else net.trainable_params():
        count = int(np.prod(parameter.shape))
        np.random.seed(count)
        value = normal(*parameter.shape) * (parameter.shape[0] / count if count > parameter.shape[0] else 0.25) ** 0.5
        if ON_TORCH:
            parameter.data = value
        else:
            parameter.set_data(value)
    return net.train(training) if ON_TORCH else net.set_train(training)


def first(result):
    return result[0] if isinstance(result, tuple) else result


def layer(name, make_arguments, ours, theirs=None):
    """Times inference, and then the gradients of the first input and the parameters."""
    for training in (False, True):
        if not re.search(PATTERN, title := name + (", gradient" if training else "")):
            continue
        net = initialised((theirs if ON_TORCH and theirs else ours)(), training)
        np.random.seed(0)
        arguments = make_arguments()
        if ON_TORCH:
            torch.set_grad_enabled(training)
        report(title, with_gradient(net, arguments[0]) if training else lambda *a, net=net: first(net(*a)), arguments)


def with_gradient(net, x):
    def loss(*arguments):
        return first(net(*arguments)).square().mean()

    if ON_TORCH:
        wanted = [*net.parameters(), *([x.requires_grad_()] if x.is_floating_point() else [])]

        def step(*arguments):
            torch.autograd.grad(value := loss(*arguments), wanted)
            return value

        return step
    gradient = ms.value_and_grad(loss, 0 if x.is_floating_point() else None, net.trainable_params())
    kept = []

    def keep(*arguments):
        kept.clear()
        value, gradients = gradient(*arguments)
        kept.append(gradients)
        return value

    return keep


def optimizer(name, ours, theirs):
    """One step over 120 parameters of mixed sizes."""
    if not re.search(PATTERN, name):
        return
    np.random.seed(0)
    shapes = [(256, 256), (256,), (64, 64, 3, 3), (64,)] * 30
    values, gradients = [normal(*shape) for shape in shapes], tuple(normal(*shape) for shape in shapes)
    if ON_TORCH:
        parameters = [nn.Parameter(value) for value in values]
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = gradient
        update = theirs(parameters)
    else:
        parameters = [ms.Parameter(value, name=str(index)) for index, value in enumerate(values)]
        update = ours(parameters)

    def step():
        update.step() if ON_TORCH else update(gradients)
        return parameters[1] * 1

    report(name, step, ())


Module = nn.Module if ON_TORCH else nn.Cell


class Function(Module):
    """A function of the inputs and of some layers, as a layer."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = (nn.ModuleList if ON_TORCH else nn.CellList)(list(layers))

    def construct(self, *arguments):
        return self.function(*arguments, *self.layers)

    forward = construct


def convolution(inputs, outputs, size, stride=1, groups=1):
    if ON_TORCH:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Conv2d(inputs, outputs, size, stride, "pad", size // 2, group=groups)


def linear(inputs, outputs):
    return (nn.Linear if ON_TORCH else nn.Dense)(inputs, outputs)


def residual_block(channels):
    return Function(
        lambda x, a, a_norm, b, b_norm: ops.relu(b_norm(b(ops.relu(a_norm(a(x))))) + x),
        *[each for _ in range(2) for each in (convolution(channels, channels, 3), nn.BatchNorm2d(channels))],
    )


def inverted_block(channels):
    wide = 6 * channels
    return Function(
        lambda x, a, a_norm, b, b_norm, c, c_norm: c_norm(c(ops.relu6(b_norm(b(ops.relu6(a_norm(a(x)))))))) + x,
        *(convolution(channels, wide, 1), nn.BatchNorm2d(wide)),
        *(convolution(wide, wide, 3, groups=wide), nn.BatchNorm2d(wide)),
        *(convolution(wide, channels, 1), nn.BatchNorm2d(channels)),
    )


def mean(x, axis):
    return x.mean(axis, True)


def norm_by_hand(x):
    centred = x - mean(x, -1)
    return centred / (mean(centred**2, -1) + 1e-5).sqrt()


def softmax_by_hand(x):
    raised = (x - x.amax(-1, True)).exp()
    return raised / raised.sum(-1, **{"keepdim" if ON_TORCH else "keepdims": True})


def gelu_by_hand(x):
    return 0.5 * x * (1 + (0.79788456 * (x + 0.044715 * x**3)).tanh())


def matrix():
    return (normal(1000, 1003),)


def matrices(dtype="float32"):
    return lambda: (normal(1000, 1003, dtype=dtype), normal(1000, 1003, dtype=dtype))


def images(*shape):
    return lambda: (normal(*shape),)


def factors(rows, depth, columns, dtype="float32", batch=()):
    return lambda: (normal(*batch, rows, depth, dtype=dtype), normal(*batch, depth, columns, dtype=dtype))


def time_products():
    for sizes in [(n, n, n) for n in (64, 128, 256, 512, 1024, 2048)] + [
        (1, 2048, 2048),
        (16, 2048, 2048),
        (2048, 2048, 1),
        (2048, 2048, 16),
        (4096, 32, 512),
        (64, 8192, 64),
        (333, 517, 259),
    ]:
        operation("matmul {}x{}x{}".format(*sizes), factors(*sizes), lambda a, b: a @ b)
    for rows in (1, 8, 32, 128):
        layer(f"dense {rows}x1024x4096", images(rows, 1024), lambda: linear(1024, 4096))
    operation("matmul float64", factors(512, 512, 512, "float64"), lambda a, b: a @ b)
    operation("matmul float16", factors(128, 256, 128, "float16"), lambda a, b: a @ b)
    operation("matmul int32", lambda: [integers(9, 256, 256, dtype="int32")] * 2, lambda a, b: a @ b)
    operation("matmul batch of 128x64x128", factors(128, 64, 128, batch=(64,)), lambda a, b: a @ b)
    operation("matmul batch of 8x8x8", factors(8, 8, 8, batch=(4096,)), lambda a, b: a @ b)


def time_elementwise():
    for dtype in ("float16", "float32", "float64"):
        operation(f"add {dtype}", matrices(dtype), lambda a, b: a + b)
        operation(f"chain {dtype}", matrices(dtype), lambda a, b: (a * b + 1).tanh() * a - b)
    for dtype in ("uint8", "int32", "int64"):
        whole = lambda dtype=dtype: (integers(99, 1000, 1003, dtype=dtype), integers(99, 1000, 1003, dtype=dtype))  # noqa: E731
        operation(f"chain {dtype}", whole, lambda a, b: a * b + 3)
        operation(f"compare {dtype}", whole, lambda a, b: (a > b) & (a != 5))
        operation(f"cast {dtype}", whole, lambda a, b: a.float())
        operation(f"sum {dtype}", whole, lambda a, b: a.sum(1))
    for name in ("exp", "tanh", "erf", "sin", "sigmoid", "isnan", "int", "half"):
        operation(name, matrix, lambda x, name=name: getattr(x, name)())
    for name in ("silu", "gelu", "softplus", "elu", "leaky_relu", "hardswish", "mish", "relu6"):
        arguments = (0.2,) if name == "leaky_relu" else ()
        layer(name, matrix, lambda name=name, rest=arguments: Function(lambda x: getattr(ops, name)(x, *rest)))
    operation("power", matrix, lambda x: x.abs() ** 1.5)
    operation("remainder", matrix, lambda x: x % 0.3)
    operation("clamp", matrix, lambda x: x.clamp(-1, 1))
    operation("masked fill", matrices(), lambda a, b: a.masked_fill(b > 0, 2.0))
    operation("broadcast column", lambda: (normal(1000, 1003), normal(1000, 1)), lambda a, b: a * b)
    operation("broadcast 3 channels", lambda: (normal(300000, 3), normal(3)), lambda a, b: a * b)
    operation("distances", lambda: (normal(1000, 1, 3), normal(1, 500, 3)), lambda a, b: ((a - b) ** 2).sum(-1))
    for function in (norm_by_hand, softmax_by_hand, gelu_by_hand):
        layer(function.__name__.replace("_", " "), matrix, lambda function=function: Function(function))


def time_axes():
    for axis in (0, 1, 2, (0, 2), (1, 2)):
        operation(f"sum along {axis}", images(64, 129, 131), lambda x, axis=axis: x.sum(axis))
    operation("sum of all", matrix, lambda x: x.sum())
    operation("sum of threes", images(300000, 3), lambda x: x.sum(1))
    operation("sum down threes", images(300000, 3), lambda x: x.sum(0))
    operation("any", matrix, lambda x: (x > 3).any(1))
    for axis in (0, 1):
        operation(f"max along {axis}", matrix, lambda x, axis=axis: x.amax(axis))
        operation(f"argmax along {axis}", matrix, lambda x, axis=axis: x.argmax(axis))
        operation(f"cumsum along {axis}", matrix, lambda x, axis=axis: x.cumsum(axis))
        operation(f"variance along {axis}", matrix, lambda x, axis=axis: x.var(axis))
        layer(f"softmax along {axis}", matrix, lambda axis=axis: Function(lambda x: ops.softmax(x, axis)))
    layer("softmax of tens", images(50000, 10), lambda: Function(lambda x: ops.softmax(x, 1)))
    operation("sort rows", images(300, 1003), lambda x: x.sort(-1)[0])
    operation("sort one row", images(300000), lambda x: x.sort(-1)[0])
    operation("top 5", images(64, 30000), lambda x: x.topk(5)[0])
    operation("unique", lambda: (integers(5000, 200000),), lambda x: ops.unique(x)[0], lambda x: x.unique())


def time_moves():
    cat = torch.cat if ON_TORCH else ops.cat
    operation("transpose", matrix, lambda x: x.T.contiguous())
    operation("transpose float16", matrices("float16"), lambda a, b: a.T.contiguous())
    operation("add transposed", images(1000, 1000), lambda x: x + x.T)
    operation("channels last", images(16, 64, 28, 28), lambda x: x.permute(0, 2, 3, 1).contiguous())
    operation("channels first", images(8, 224, 224, 3), lambda x: x.permute(0, 3, 1, 2).contiguous())
    operation("strided slice", matrix, lambda x: x[::2, ::2] * 2)
    operation("flip", matrix, lambda x: x.flip((1,)).contiguous())
    operation("pad", images(16, 64, 28, 28), lambda x: ops.pad(x, (1, 1, 1, 1)))
    operation("tile", images(100, 100), lambda x: x.tile((10, 10)))
    operation("lower triangle", matrix, lambda x: x.tril())
    for axis in (0, 1):
        operation(f"concatenate along {axis}", matrices(), lambda a, b, axis=axis: cat((a, b), axis))
    operation("take rows", lambda: (normal(30000, 256), integers(30000, 4096)), lambda x, i: x[i])
    operation("take columns", lambda: (normal(1000, 1003), integers(1003, 500)), lambda x, i: x[:, i])
    operation(
        "gather elements",
        lambda: (normal(1000, 1003), integers(1003, 1000, 500)),
        lambda x, i: x.gather_elements(1, i),
        lambda x, i: x.gather(1, i),
    )
    operation("select by mask", matrix, lambda x: x[x > 0])
    operation("one hot", lambda: (integers(1000, 1000),), lambda i: ops.one_hot(i, 1000))
    for mode in ("nearest", "bilinear"):
        resize = lambda x, mode=mode: ops.interpolate(x, (56, 56), mode=mode)  # noqa: E731
        layer(f"resize {mode}", images(8, 32, 28, 28), lambda resize=resize: Function(resize))


def time_images():
    for batch, inputs, outputs, side, size, stride, groups in [
        (8, 3, 64, 112, 7, 2, 1),
        (32, 3, 32, 32, 3, 1, 1),
        (1, 64, 64, 56, 3, 1, 1),
        (32, 64, 64, 16, 3, 1, 1),
        (32, 64, 128, 16, 3, 2, 1),
        (32, 128, 128, 8, 3, 1, 1),
        (32, 256, 256, 4, 3, 1, 1),
        (1, 512, 512, 7, 3, 1, 1),
        (8, 256, 64, 28, 1, 1, 1),
        (8, 96, 96, 56, 3, 1, 96),
        (8, 144, 144, 28, 3, 2, 144),
        (8, 576, 576, 7, 3, 1, 576),
    ]:
        shape = (inputs, outputs, size, stride, groups)
        name = f"convolve {batch}x{inputs}x{side}x{side} to {outputs}, {size}/{stride}" + " depthwise" * (groups > 1)
        layer(name, images(batch, inputs, side, side), lambda shape=shape: convolution(*shape))
    for side, channels in ((28, 64), (4, 512)):
        layer(f"batch norm {side}x{side}", images(32, channels, side, side), lambda c=channels: nn.BatchNorm2d(c))
    layer("batch norm of features", images(512, 1024), lambda: nn.BatchNorm1d(1024))
    layer("group norm", images(16, 64, 28, 28), lambda: nn.GroupNorm(8, 64))
    layer("max pool", images(16, 64, 28, 28), lambda: nn.MaxPool2d(2, 2))
    layer("average pool", images(16, 64, 28, 28), lambda: nn.AvgPool2d(2, 2))
    layer("global pool", images(32, 512, 7, 7), lambda: nn.AdaptiveAvgPool2d(1))
    layer("residual block", images(32, 32, 32, 32), lambda: residual_block(32))
    layer("inverted block", images(8, 24, 28, 28), lambda: inverted_block(24))


def time_sequences():
    for batch, width in ((4, 32), (32, 256)):
        layer(f"lstm {batch}x{width}", images(35, batch, width), lambda width=width: nn.LSTM(width, width))
        layer(f"gru {batch}x{width}", images(35, batch, width), lambda width=width: nn.GRU(width, width))
    layer("layer norm", images(2048, 512), lambda: nn.LayerNorm((512,), epsilon=1e-5), lambda: nn.LayerNorm(512))
    layer("dropout", matrix, lambda: nn.Dropout(p=1e-4))
    layer("embedding", lambda: (integers(30000, 32, 64),), lambda: nn.Embedding(30000, 128))
    layer(
        "cross entropy",
        lambda: (normal(256, 30000), integers(30000, 256, dtype="int64" if ON_TORCH else "int32")),
        lambda: nn.CrossEntropyLoss(),
    )
    for tokens in (32, 512):
        encoder = lambda: nn.TransformerEncoderLayer(256, 8, 1024, 0.0, batch_first=True)  # noqa: E731
        layer(f"encoder of {tokens} tokens", images(1024 // tokens, tokens, 256), encoder)


def time_optimizers():
    optimizer("adam", lambda p: nn.Adam(p, 1e-3), lambda p: torch.optim.Adam(p, 1e-3, fused=True))
    optimizer("adamw", lambda p: nn.AdamWeightDecay(p, 1e-5), lambda p: torch.optim.AdamW(p, 1e-5, fused=True))
    optimizer("momentum", lambda p: nn.Momentum(p, 0.01, 0.9), lambda p: torch.optim.SGD(p, 0.01, 0.9, fused=True))
    optimizer("sgd", lambda p: nn.SGD(p, 0.01), lambda p: torch.optim.SGD(p, 0.01, fused=True))


time_products()
time_elementwise()
time_axes()
time_moves()
time_images()
time_sequences()
time_optimizers()
