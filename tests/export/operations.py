"""Functions of one (batch, 4, 6) tensor, which between them take each way of writing an operation."""

import mindspore as ms
from mindspore import Tensor, nn, ops


def written_to(x):
    y = x * 1
    view = y.swapaxes(1, 2)
    y[:, 1:3, ::2] = x[:, :2, :3]
    return view + 1


def image(x):
    return x.reshape(-1, 2, 3, 4)


def attention(x, **options):
    from _core.attention import Attention

    rule = Attention()
    rule.limit(**options)
    if not options:
        rule.add_mask(x[:, None, :, :4] > 0.7, False)
    return rule.output(x[:, None], x[:, None] * 2, x[:, None] + 1)


WEIGHT = Tensor([[[[0.5, -1.0, 2.0]] * 3] * 2, [[[1.0, 0.25, -3.0]] * 3] * 2])
OPERATIONS = {
    "unary": lambda x: ops.log1p(x) + ops.rsqrt(x + 1) + ops.erfc(x) + ops.log2(x + 1) + ops.trunc(x * 9 - 4) + x**2,
    "rounding": lambda x: ops.round(x * 7) + ops.floor(x * 3) + (x * 9 - 4) % 2.5 + (x * 9 - 4) // 2,
    "integers": lambda x: ((x * 20).astype(ms.int32) - 9) // 4 + ((x * 20).astype(ms.int32) - 9) % 3,
    "logic": lambda x: ops.where(((x > 0.3) & (x != 0.5)) | ~(x <= 0.1), x, -x) + (x > 0.9).any(1, True),
    "activations": lambda x: ops.gelu(x) + ops.gelu(x, "tanh") + ops.relu6(x * 9) + ops.silu(x) + ops.elu(x - 0.5),
    "softmax": lambda x: ops.softmax(x, 1) + ops.log_softmax(x, 0),
    "slices": lambda x: x[::-1, 1:, ::2][:, None, -1] + x[-1, 0, :3] + x[:1, 2:3, 3:],
    "cut": lambda x: ops.cat([x[:3], x[-2:], x[::2], x[: x.shape[0] // 2]]),
    "sizes": lambda x: x.reshape(x.shape[0] * 2, -1) / x.shape[0] + ops.arange(x.shape[0] * 2)[:, None],
    "square": lambda x: ops.tril(ops.ones((x.shape[0], x.shape[0]))) @ x[:, 0],
    "reductions": lambda x: x.mean() + x.max(0)[0] + x.sum((0, 1)) + x.argmax(0) + x.cumsum(1).min() + x.var(),
    "lookup": lambda x: x[:, Tensor([3, 0, -1])] + ops.gather_elements(x, 1, (x[:, :3] * 4).astype(ms.int64)),
    "written": written_to,
    "scatter": lambda x: ops.tensor_scatter_elements(x, (x * 4).astype(ms.int64), x * 2, 1, "add"),
    "pad": lambda x: ops.pad(x, (1, 2, 0, 1), value=3.0),
    "stack": lambda x: ops.stack([x, x * 2], 1).tile((1, 1, 2, 1)),
    "norms": lambda x: ops.layer_norm(x, (4, 6)) + ops.group_norm(x, 2),
    "pools": lambda x: ops.avg_pool2d(image(x), 2, 1, 1) + ops.max_pool2d(image(x), 2, 1, 1),
    "ceil": lambda x: ops.max_pool2d(image(x), 2, 2, ceil_mode=True),
    "one axis": lambda x: ops.conv1d(x[:, :2], WEIGHT[:, :, 0], stride=2, pad_mode="same"),
    "transposed": lambda x: ops.Conv2DTranspose(2, 3, "same", stride=2)(image(x), WEIGHT, (len(x), 2, 6, 8)),
    "resize": lambda x: ops.interpolate(image(x), (6, 8)) + ops.interpolate(image(x), (6, 8), mode="bilinear"),
    "masked": attention,
    "causal": lambda x: attention(x, lookahead=0),
    "loss": lambda x: nn.CrossEntropyLoss()(x[:, 0], (x[:, 1, 0] * 6).astype(ms.int32)),
    "gradient": ms.grad(lambda x: (ops.tanh(x) * x[:, :1]).sum()),
}
ONNX_ONLY = {"sort": lambda x: ops.sort(x, 0)[0][..., :2] + ops.topk(x, 2)[0] + ops.topk(x, 2)[1]}
