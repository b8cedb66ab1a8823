"""Layers, losses and optimizers on fixed inputs. Run under MindSpore, this file records its answers:

    python network_cases.py > network_cases.json

Each answer is the shape and two weighted sums of every output and gradient, which test_network.tc compares.
"""

import json
import math

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops  # noqa: F401


def wave(*shape, phase=0.0):
    """Distinct numbers between -1 and 1."""
    return Tensor(np.sin(np.arange(math.prod(shape)) * 1.37 + 0.4 + phase).reshape(shape).astype(np.float32))


def labels(classes, *shape, dtype=np.int32):
    return Tensor((np.arange(math.prod(shape)) * 7 % classes).reshape(shape).astype(dtype))


def other(*shape):
    return wave(*shape, phase=1.1)


def unit(*shape):
    return other(*shape) * 0.45 + 0.5


def signs(*shape):
    return labels(2, *shape, dtype=np.float32) * 2 - 1


def trained(cell):
    return cell.set_train()


ROW, LINE, IMAGE, VOLUME, STEPS = (4, 6), (2, 4, 9), (2, 4, 7, 6), (1, 2, 5, 4, 6), (5, 2, 4)

# An expression that gives a function, and the shape of its first argument. The others follow.
FUNCTIONS = [
    *[
        (f"nn.{name}", ROW)
        for name in """CELU(0.7) ELU() FastGelu() GELU() GELU(False) GLU() HShrink() HSigmoid() HSwish() Hardtanh(-.5,.4)
        LeakyReLU() LogSigmoid() LogSoftmax(0) Mish() ReLU() ReLU6() SiLU() Sigmoid() SoftShrink() Softmax(0)
        Softmin() Softsign() Tanh() Tanhshrink() Threshold(0.1,2.) Dense(6,3) Dense(6,3,activation='tanh')
        LayerNorm((6,)) BatchNorm1d(6) BatchNorm1d(6).set_train() Unflatten(1,(2,3)) PReLU(6)""".split()
    ],
    *[
        (f"nn.{name}", LINE)
        for name in """Conv1d(4,6,3,2) Conv1d(4,6,4,1,'pad',2,2,2,True) Conv1dTranspose(4,3,3,2)
        Conv1dTranspose(4,3,4,2,'pad',1) Conv1dTranspose(4,3,2,3,'valid') MaxPool1d(3,2) MaxPool1d(2,2,'same')
        AvgPool1d(3,2) AvgPool1d(4,2,'same') AvgPool1d(3,2,'pad',1) AdaptiveAvgPool1d(3) AdaptiveMaxPool1d(3)
        LPPool1d(2,3) ReflectionPad1d((2,1)) ReplicationPad1d(2) ConstantPad1d((1,2),0.5) BatchNorm1d(4).set_train()
        LayerNorm((4,9),1,1) Upsample(5,mode='linear') Upsample(13,mode='linear',align_corners=True)""".split()
    ],
    *[
        (f"nn.{name}", IMAGE)
        for name in """Conv2d(4,3,3) Conv2d(4,6,(2,3),2,has_bias=True) Conv2d(4,6,3,1,'pad',(1,0,2,1),2,2)
        Conv2d(4,4,3,2,'valid',group=4) Conv2dTranspose(4,3,3,2) Conv2dTranspose(4,3,4,2,'pad',1,has_bias=True)
        Conv2dTranspose(4,3,3,2,'pad',1,1) Conv2dTranspose(4,3,3,2,'valid') MaxPool2d(2) MaxPool2d(3,2,'same')
        MaxPool2d(3,2,'pad',1,ceil_mode=True) AvgPool2d(2,2) AvgPool2d(3,2,'same') AvgPool2d(3,2,'pad',1,True)
        AvgPool2d(3,2,'pad',1,False,False) AdaptiveAvgPool2d((3,4)) AdaptiveAvgPool2d(1) AdaptiveMaxPool2d((3,None))
        LPPool2d(2,2) BatchNorm2d(4) BatchNorm2d(4).set_train() GroupNorm(2,4) LRN(1) Flatten() Softmax2d()
        ZeroPad2d((1,0,2,1)) ReflectionPad2d(2) ReplicationPad2d((1,2,0,1)) Pad(((0,0),(0,0),(1,2),(2,1)),'SYMMETRIC')
        PixelShuffle(2) ChannelShuffle(2) PReLU(4) Upsample((9,4)) Upsample((9,4),mode='bilinear')
        Upsample((9,11),mode='bilinear',align_corners=True) Upsample((9,11),mode='bicubic') Upsample((3,4),mode='area')
        Upsample((5,9),mode='bicubic',align_corners=True) CentralCrop(0.5)""".split()
    ],
    *[
        (f"nn.{name}", VOLUME)
        for name in """Conv3d(2,3,3) Conv3d(2,3,2,2,'pad',1,has_bias=True) Conv3dTranspose(2,3,3,2,'pad',1)
        Conv3dTranspose(2,3,3,2) MaxPool3d(2,2) AvgPool3d(2,2) AvgPool3d(3,2,'same') AdaptiveAvgPool3d((2,3,4))
        AdaptiveMaxPool3d(2) BatchNorm3d(2).set_train() Upsample((3,7,4),mode='trilinear') ReplicationPad3d(1)""".split()
    ],
    *[
        (f"nn.{name}", STEPS)
        for name in """RNN(4,3) RNN(4,3,2,nonlinearity='relu') GRU(4,3,2,bidirectional=True) GRU(4,3,batch_first=True)
        LSTM(4,3,has_bias=False) LSTM(4,3,2,bidirectional=True) TransformerEncoderLayer(4,2,8,0.)
        TransformerEncoderLayer(4,2,8,0.,'gelu',batch_first=True,norm_first=True)""".split()
    ],
    ("nn.GRU(4,3,bidirectional=True)", STEPS, "other(2,2,3)", "Tensor([5,2],ms.int32)"),
    ("nn.RNNCell(6,3)", ROW, "other(4,3)"),
    ("nn.GRUCell(6,3)", ROW, "other(4,3)"),
    ("nn.LSTMCell(6,3)", ROW, "(other(4,3),unit(4,3))"),
    ("nn.BiDense(6,2,3)", ROW, "other(4,2)"),
    ("nn.MultiheadAttention(4,2)", STEPS, "other(3,2,4)", "unit(3,2,4)", "Tensor([[False,False,True],[False]*3])"),
    ("nn.MultiheadAttention(4,2,0.,True,True,True,3,5)", STEPS, "other(3,2,3)", "unit(3,2,5)", "None", "True", "other(5,3)"),
    ("nn.TransformerDecoderLayer(4,2,8,0.)", STEPS, "other(3,2,4)"),
    ("nn.Transformer(4,2,1,1,8,0.)", STEPS, "other(3,2,4)"),
    ("nn.FocalLoss(unit(6),1.5)", ROW, "labels(6,4,1)"),
    ("nn.FocalLoss(reduction='none')", LINE, "labels(2,*LINE)"),
    ("nn.SampledSoftmaxLoss(2,4,1,(Tensor([1,2]),unit(2,1),unit(2)))", ROW, "other(4)", "labels(4,2)", "other(2,6)"),
    *[
        (f"lambda x: with_fixed_weights(nn.MultiFieldEmbeddingLookup(5,2,3,operator='{name}'))(labels(5,*ROW),x,labels(2,*ROW))", ROW)
        for name in ("SUM", "MEAN")
    ],
    ("lambda x: nn.SoftmaxCrossEntropyWithLogits()(x, ops.softmax(other(*ROW)))", ROW),
    ("nn.GradAccumulationCell(nn.Dense(6,2),2)", ROW),
    *[
        (f"nn.{name}", ROW, "unit(*ROW)")
        for name in """MSELoss() L1Loss('sum') MAELoss() RMSELoss() SmoothL1Loss(0.5) HuberLoss(delta=0.5) KLDivLoss()
        KLDivLoss('batchmean') BCEWithLogitsLoss() BCEWithLogitsLoss('none',unit(6),unit(6)*3) DiceLoss()
        CrossEntropyLoss(unit(6),label_smoothing=0.1) PoissonNLLLoss(full=True)
        MultiLabelSoftMarginLoss() MultiClassDiceLoss()""".split()
    ],
    *[
        (f"nn.{name}", ROW, "labels(6,4)")
        for name in """SoftmaxCrossEntropyWithLogits(True) SoftmaxCrossEntropyWithLogits(True,'mean') CrossEntropyLoss()
        CrossEntropyLoss(unit(6),1,'mean',0.2) CrossEntropyLoss(None,1,'none') NLLLoss(unit(6),2)""".split()
    ],
    ("nn.CrossEntropyLoss()", LINE, "labels(4,2,9)"),
    ("nn.MultiMarginLoss(2,0.5)", ROW, "labels(6,4,dtype=np.int64)"),
    ("nn.HingeEmbeddingLoss(0.5)", ROW, "signs(*ROW)"),
    ("nn.MarginRankingLoss(0.1)", ROW, "other(*ROW)", "signs(*ROW)"),
    ("nn.CosineEmbeddingLoss(0.1)", ROW, "other(*ROW)", "signs(4)"),
    ("nn.GaussianNLLLoss(full=True)", ROW, "other(*ROW)", "unit(*ROW)"),
    ("lambda x: nn.BCELoss()(x*0.4+0.5, unit(*ROW))", ROW),
    ("lambda x: nn.CTCLoss()(ops.log_softmax(x), Tensor([[1,1],[2,3]],ms.int32), Tensor([5,4],ms.int32), Tensor([2,1],ms.int32))", STEPS),
    ("lambda x: ops.gather(x, labels(4,2,3), 0)", ROW),
    ("ops.softplus", ROW, "2", "1"),
    ("ops.pad", IMAGE, "(1,2,2,0)", "'circular'"),
    ("ops.pad", IMAGE, "(1,-1,0,2)", "'constant'", "0.5"),
    ("ops.max_pool2d", IMAGE, "3", "2", "1", "1", "True"),
    ("lambda x: ops.max_unpool2d(*ops.max_pool2d(x,2,return_indices=True),2)", IMAGE),
    ("ops.unfold", IMAGE, "(2,3)", "2", "1", "2"),
    ("ops.fold", LINE, "Tensor([4,4],ms.int32)", "2"),
    ("ops.grid_sample", IMAGE, "other(2,3,4,2)*1.2"),
    ("ops.grid_sample", IMAGE, "other(2,3,4,2)*1.7", "'bilinear'", "'reflection'", "True"),
    ("ops.grid_sample", VOLUME, "other(1,2,3,2,3)*1.2", "'bilinear'", "'border'"),
    ("ops.affine_grid", (2, 2, 3), "(2,1,3,4)"),
    ("ops.crop_and_resize", IMAGE, "unit(3,4)*1.2", "labels(2,3)", "(3,2)"),
    ("ops.ROIAlign(2,3,0.5)", IMAGE, "Tensor([[1.,1,2,9,11]])"),
    ("ops.ResizeBilinearV2()", IMAGE, "(9,4)"),
    ("ops.ResizeNearestNeighbor((9,4),True)", IMAGE),
    ("ops.clip_by_norm", ROW, "1.5"),
    ("lambda x: ops.clip_by_global_norm((x,x*2))", ROW),
]  # fmt: skip

OPTIMIZERS = """SGD(p) SGD(p,0.1,0.9,0.1,0.01) SGD(p,0.1,0.9,nesterov=True) Momentum(p,0.1,0.9,0.01,4.)
Momentum(p,[0.1,0.2,0.3],0.9) Adam(p,0.1) Adam(p,0.1,use_nesterov=True,weight_decay=0.1)
Adam(p,0.1,use_amsgrad=True) Adam([{'params':p[:1],'lr':0.3},{'params':p[1:],'weight_decay':0.2}],0.1)
AdamWeightDecay(p,0.1,weight_decay=0.1) RMSProp(p,momentum=0.5)
RMSProp(p,centered=True) Adagrad(p,0.1,0.1) ProximalAdagrad(p,0.1,0.1,0.2,0.3) Adadelta(p) AdaMax(p,0.1)
FTRL(p,0.1,0.1,-0.5,0.,0.2) AdaFactor(p,weight_decay=0.1) ASGD(p,0.1,0.1) Rprop(p) AdaFactor(p) LazyAdam(p,0.1)
SGD(p,nn.ExponentialDecayLR(0.1,0.5,2)) SGD(p,nn.NaturalExpDecayLR(0.1,0.5,2,True)) SGD(p,nn.NaturalExpDecayLR(0.1,0.5,2))
SGD(p,nn.InverseDecayLR(0.1,0.5,2)) SGD(p,nn.CosineDecayLR(0.01,0.1,2)) SGD(p,nn.PolynomialDecayLR(0.1,0.01,2,0.5))
SGD(p,nn.WarmUpLR(0.1,2)) SGD(p,nn.natural_exp_decay_lr(0.1,0.5,3,1,2)) SGD(p,nn.polynomial_decay_lr(0.1,0.01,3,1,1,0.5,True))
SGD(p,nn.cosine_decay_lr(0.01,0.1,3,1,2)) SGD(p,nn.warmup_lr(0.1,3,1,2))""".split()


def flattened(tree):
    return [leaf for item in tree for leaf in flattened(item)] if isinstance(tree, (tuple, list)) else [tree]


def summary(tree):
    arrays = [leaf.asnumpy().astype(np.float64) for leaf in flattened(tree)]
    weighted = [(array, np.cos(np.arange(array.size) * 0.73).reshape(array.shape)) for array in arrays]
    return [[list(x.shape), float(f"{(x * w).sum():.6g}"), float(f"{np.abs(x).sum():.6g}")] for x, w in weighted]


def parameters_of(function):
    return sorted(function.get_parameters(), key=lambda p: p.name) if isinstance(function, nn.Cell) else []


def with_fixed_weights(function):
    for i, parameter in enumerate(parameters_of(function)):
        values = wave(*parameter.shape, phase=i)
        parameter.set_data(values * 0.5 + ("variance" in parameter.name))
    return function


def run_function(expression, shape, *others):
    function, others = eval(expression), [eval(each) for each in others]
    parameters = parameters_of(with_fixed_weights(function))
    outputs = summary(function(wave(*shape), *others))
    state = {parameter.name: summary(parameter) for parameter in parameters}

    def loss(x):
        first = flattened(function(x, *others))[0]
        return (first * other(*first.shape)).sum()

    weights = [parameter for parameter in parameters if parameter.requires_grad]
    return {"outputs": outputs, "state": state, "gradients": summary(ms.grad(loss, 0, weights or None)(wave(*shape)))}


def run_optimizer(expression):
    p = [ms.Parameter(wave(3, 4), "weight"), ms.Parameter(other(4), "beta")]
    optimizer = eval("nn." + expression, globals(), {"p": p})
    for step in range(3):
        optimizer(tuple(wave(*each.shape, phase=step * 2) for each in optimizer.parameters))
    return {"outputs": summary(p)}


CASES = {
    **{" ".join(map(str, case)): lambda case=case: run_function(*case) for case in FUNCTIONS},
    **{case: lambda case=case: run_optimizer(case) for case in OPTIMIZERS},
}

if __name__ == "__main__":
    rows = [f"{json.dumps(name)}: {json.dumps(run(), separators=(',', ':'))}" for name, run in CASES.items()]
    print("{\n" + ",\n".join(rows) + "\n}")
