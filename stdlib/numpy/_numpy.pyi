"""The native part of NumPy: see numpy.h. numpy/_methods.tc gives `ndarray` its methods."""

import builtins
from collections.abc import Callable
from typing import Any, ClassVar, Self

import _tensor as native
import numpy
from numpy._accessors import Flags, Flat
from numpy._methods import _Methods

class dtype(native.Dtype):
    type: builtins.type
    char: builtins.str
    str: builtins.str
    names: ClassVar[None]
    fields: ClassVar[None]
    subdtype: ClassVar[None]
    isnative: ClassVar[bool]
    hasobject: ClassVar[bool]
    shape: ClassVar[tuple[()]]
    byteorder: ClassVar[property]
    newbyteorder: Callable[..., dtype]
    def __new__(cls, dtype: object) -> Self: ...

class ndarray(native.Array):
    _scalar_classes: ClassVar[tuple[type, ...]]
    dtype: numpy.dtype
    flags: Flags
    flat: Flat
    T: Self
    real: Self
    imag: Self
    __array__ = _Methods.__array__
    astype = _Methods.astype
    copy = _Methods.copy
    reshape = _Methods.reshape
    transpose = _Methods.transpose
    flatten = _Methods.flatten
    fill = _Methods.fill
    sort = _Methods.sort
    partition = _Methods.partition
    itemset = _Methods.itemset
    resize = _Methods.resize
    view = _Methods.view
    byteswap = _Methods.byteswap
    tobytes = _Methods.tobytes
    tostring = _Methods.tostring
    tofile = _Methods.tofile
    conj = _Methods.conj
    conjugate = _Methods.conjugate
    compress = _Methods.compress
    clip = _Methods.clip
    setflags = _Methods.setflags
    all = numpy.all
    any = numpy.any
    argmax = numpy.argmax
    argmin = numpy.argmin
    argpartition = numpy.argpartition
    argsort = numpy.argsort
    choose = numpy.choose
    cumprod = numpy.cumprod
    cumsum = numpy.cumsum
    diagonal = numpy.diagonal
    dot = numpy.dot
    max = numpy.max
    mean = numpy.mean
    min = numpy.min
    nonzero = numpy.nonzero
    prod = numpy.prod
    ptp = numpy.ptp
    put = numpy.put
    ravel = numpy.ravel
    repeat = numpy.repeat
    round = numpy.round
    searchsorted = numpy.searchsorted
    squeeze = numpy.squeeze
    std = numpy.std
    sum = numpy.sum
    swapaxes = numpy.swapaxes
    take = numpy.take
    trace = numpy.trace
    var = numpy.var

class Scalar(native.Array):
    dtype: numpy.dtype

class Double(float): ...

def scalar_of(x: object, /) -> Any: ...  # An ndarray of rank 0 becomes a scalar; all else is given back.
def promote_types(type1: native.DtypeLike, type2: native.DtypeLike, /) -> dtype: ...
def common_dtype(*operands: native.Operand) -> dtype: ...
