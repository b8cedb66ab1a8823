"""The points at which gradients are tried, and the functions whose gradient is rightly not finite there.

Run by a Python that has PyTorch, this confirms each row: `make test-poles`.
"""

import sys

import numpy as np

# Each makes every operand of a call from the same scattered numbers, so the operands also tie with each other.
POINTS = {
    "zeros": np.zeros_like,
    "ones": np.ones_like,
    "mixed": lambda x: x * (np.arange(x.size).reshape(x.shape) % 3 > 0),
}
ZERO, ONE, SINGULAR, ALL = ("zeros", "mixed"), ("ones",), ("zeros", "ones"), tuple(POINTS)

# Names, in lower case and with no namespace or underscores; their points; and the same function in PyTorch.
POLES = [
    ("log log2 log10", ZERO, lambda torch, x: x.log()),
    ("sqrt", ZERO, lambda torch, x: x.sqrt()),
    ("cbrt", ZERO, lambda torch, x: x ** (1 / 3)),
    ("rsqrt", ZERO, lambda torch, x: x.rsqrt()),
    ("reciprocal inv", ZERO, lambda torch, x: x.reciprocal()),
    ("div divide realdiv truedivide tensordiv addcdiv polydiv", ZERO, lambda torch, x: x / x),
    ("scatterdiv scatternddiv tensorscatterdiv", ZERO, lambda torch, x: x / x),
    ("mod floormod remainder divmod", ZERO, lambda torch, x: x % x),
    ("fmod truncatemod", ZERO, lambda torch, x: x.fmod(x)),
    ("hypot", ZERO, lambda torch, x: x.hypot(x)),
    ("asin arcsin acos arccos", ONE, lambda torch, x: x.asin()),
    ("atanh arctanh", ONE, lambda torch, x: x.atanh()),
    ("acosh arccosh", ALL, lambda torch, x: x.acosh()),
    ("erfinv", ONE, lambda torch, x: x.erfinv()),
    ("logit", ALL, lambda torch, x: x.logit()),
    ("lgamma lbeta", ZERO, lambda torch, x: x.lgamma()),
    ("mvlgamma", ZERO, lambda torch, x: x.mvlgamma(2)),
    ("digamma", ZERO, lambda torch, x: x.digamma()),
    ("polygamma", ZERO, lambda torch, x: x.polygamma(1)),
    ("igamma igammac", ZERO, lambda torch, x: x.detach().igamma(x)),
    ("inverse matrixinverse matinverse", SINGULAR, lambda torch, x: torch.linalg.inv_ex(x)[0]),
    ("matrixsolve", SINGULAR, lambda torch, x: torch.linalg.solve_ex(x, x)[0]),
    ("logdet slogdet logmatrixdeterminant", SINGULAR, lambda torch, x: x.logdet()),
    ("cholesky", ALL, lambda torch, x: torch.linalg.cholesky_ex(x)[0]),
    ("choleskysolve choleskyinverse", ZERO, lambda torch, x: x.cholesky_solve(x)),
    (
        "triangularsolve matrixtriangularsolve tridiagonalsolve",
        ZERO,
        lambda torch, x: torch.linalg.solve_triangular(x, x, upper=True),
    ),
    ("cond", SINGULAR, lambda torch, x: torch.linalg.cond(x)),
    ("corrcoef", SINGULAR, lambda torch, x: x.corrcoef()),
    ("psnr", ALL, lambda torch, x: (x - x).square().mean().log10()),
    ("nllloss", ("zeros",), lambda torch, x: torch.nn.functional.nll_loss(x, torch.arange(4), x[0].detach())),
]

# PyTorch has no gradient of these. Their values are infinite or undefined at those points.
UNCONFIRMED = [
    ("besselk0 besselk0e besselk1 besselk1e bessely0 bessely1", ZERO),
    ("betainc", ALL),
    ("matrixlogarithm", SINGULAR),
    ("zeta", ONE),
]


def has_pole(name, point):
    plain = name.rpartition(".")[2].lower().replace("_", "")
    return any(plain in names.split() and point in points for names, points, *_ in POLES + UNCONFIRMED)


def confirm():
    import torch

    scattered, wrong = np.random.RandomState(0).randint(1, 128, (4, 4)) / 128, []
    for names, points, function in POLES:
        for point in points:
            x = torch.tensor(POINTS[point](scattered), dtype=torch.float32, requires_grad=True)
            function(torch, x).sum().backward()
            if x.grad.isfinite().all():
                wrong.append(f"{names}: PyTorch's gradient is finite at {point}")
    print(*wrong, f"poles: {len(POLES)} rows, {len(wrong)} wrong", sep="\n")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    confirm()
