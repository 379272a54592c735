"""A short row of numbers as one value in a kernel: a few LLVM vectors, which live in registers.

The loops that LLVM vectorises by itself spend a row of 20 topics on their set-up and their scalar remainder.
Here the length is part of the type, so a kernel is compiled once for each length that it meets, and has no
such loops. Arithmetic and `max` work lane by lane, and a number stands for itself in every lane.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any  # exists only in compiled code

STEP = 8  # float32 values in a 256-bit register
_CACHE_LINE = 64  # bytes of a cache line; a load across two of them costs double
_MAX_LANES = 16  # in a vector. LLVM splits it to fit the processor, but only a power of two efficiently
_CONTRACT = ("contract",)  # a product and a sum may become one instruction
_INDEX = ir.IntType(32)


def padded(values: np.ndarray) -> np.ndarray:
    """A float32 copy whose last axis, the topics, is filled with zeros up to whole registers."""
    n_topics = values.shape[-1]
    copy = zeros((*values.shape[:-1], -(-n_topics // STEP) * STEP), np.float32)
    copy[..., :n_topics] = values
    return copy


def zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An array of zeros that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


@cache
def row_type(length: int, dtype: Any = np.float64) -> np.dtype:
    return np.dtype([("lanes", dtype, (length,))])


def rows(values: np.ndarray) -> np.ndarray:
    """A view of the array without its last axis, as `load` and `store` take it."""
    return values.view(row_type(values.shape[-1], values.dtype)).reshape(values.shape[:-1] or 1)


class _Lanes(types.Type):
    def __init__(self, length: int, dtype: Any) -> None:
        self.length = length
        self.dtype = dtype
        super().__init__(name=f"Lanes({length}, {dtype})")

    @classmethod
    def of(cls, array: Any) -> _Lanes:
        row = array.dtype.typeof("lanes")
        return cls(row.shape[0], row.dtype)

    @property
    def vectors(self) -> list[Any]:
        sizes = [_MAX_LANES] * (self.length // _MAX_LANES) + [
            size for size in (8, 4, 2, 1) if self.length & size
        ]
        element = ir.FloatType() if self.dtype == types.float32 else ir.DoubleType()
        return [ir.VectorType(element, size) for size in sizes]


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.LiteralStructType(kind.vectors))


def _common_type(*kinds: Any) -> _Lanes | None:
    """The one type of lanes among the operands' types, or None if there is none or they differ."""
    lane_types = {kind for kind in kinds if isinstance(kind, _Lanes)}
    return lane_types.pop() if len(lane_types) == 1 else None


def _shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def _unpack(context: Any, builder: Any, value: Any, value_type: Any, kind: _Lanes) -> list[Any]:
    """Converts a number, or lanes of any precision, to the LLVM vectors of `kind`."""
    if not isinstance(value_type, _Lanes):
        number = context.cast(builder, value, value_type, kind.dtype)
        single = kind.vectors[0](None)
        single = builder.insert_element(single, number, _INDEX(0))
        return [_shuffle(builder, single, [0] * vector.count) for vector in kind.vectors]
    if value_type.length != kind.length:
        raise TypeError(f"{value_type} does not fit {kind}")
    convert = builder.fptrunc if kind.dtype == types.float32 else builder.fpext
    return [convert(builder.extract_value(value, i), vector) for i, vector in enumerate(kind.vectors)]


def _pack(builder: Any, vectors: Iterable[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, list(vectors))


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a numba code generator that applies `build` to each vector of the operands."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_unpack(context, builder, *pair, signature.return_type) for pair in pairs]
        return _pack(builder, (build(builder, *vectors) for vectors in zip(*operands, strict=True)))

    return generate


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses of the vectors of array[index], which are the first two arguments."""
    array = signature.args[0]
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    view = context.make_array(array)(context, builder, arguments[0])
    address = cgutils.get_item_pointer(context, builder, array, view, [index])
    addresses = []
    for vector in _Lanes.of(array).vectors:
        addresses.append(builder.bitcast(address, vector.as_pointer()))
        address = builder.gep(addresses[-1], [_INDEX(1)])
    return addresses


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Loads one of `rows`. As everywhere in kernels, nothing checks the index."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return _pack(
            builder, (builder.load(address, align=4) for address in _addresses(context, builder, *call))
        )

    return _Lanes.of(array)(array, index), generate


def _writer(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., None]:
    """Makes a numba code generator that stores `combine(builder, address, vector)` in array[index]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = _unpack(context, builder, arguments[2], signature.args[2], _Lanes.of(signature.args[0]))
        for address, vector in zip(_addresses(context, builder, signature, arguments), vectors, strict=True):
            builder.store(combine(builder, address, vector), address, align=4)

    return generate


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    return types.void(array, index, values), _writer(lambda builder, address, vector: vector)


@intrinsic
def add_to(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Adds to a row in the array's precision. Sums over documents are float64, so order hardly matters."""
    write = _writer(lambda builder, address, vector: builder.fadd(builder.load(address, align=4), vector))
    return types.void(array, index, values), write


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """The number in every lane, of the type of other lanes or of `rows`."""
    kind = like if isinstance(like, _Lanes) else _Lanes.of(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pack(builder, _unpack(context, builder, arguments[1], number, kind))

    return kind(like, number), generate


@intrinsic
def lane_sum(typing: Any, values: Any) -> Any:
    """The sum of all lanes, by pairwise addition."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pending = _unpack(context, builder, arguments[0], values, values)  # the longest first
        while pending[0].type.count > 1 or len(pending) > 1:
            size = pending[0].type.count
            first = pending.pop(0)
            if pending and pending[0].type.count == size:
                halves = [first, pending.pop(0)]
            else:
                halves = [
                    _shuffle(builder, first, range(start, start + size // 2)) for start in (0, size // 2)
                ]
            pending = sorted([*pending, builder.fadd(*halves)], key=lambda vector: -vector.type.count)
        return builder.extract_element(pending[0], _INDEX(0))

    return values.dtype(values), generate


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left < right, and `otherwise` in the others."""
    kinds = left, right, then, otherwise
    build = _lanewise(lambda builder, a, b, c, d: builder.select(builder.fcmp_ordered("<", a, b), c, d))
    kind = _common_type(*kinds)
    return (kind(*kinds), build) if kind else None


@intrinsic
def log(typing: Any, values: Any) -> Any:
    """The log of positive float64, to 1e-12: x = 2ᵉ m, m near 1, and log m = 2 artanh((m − 1) / (m + 1))."""

    def build(builder: Any, x: Any) -> Any:
        def times_plus(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_CONTRACT), c, flags=_CONTRACT)

        floats = x.type
        words = ir.VectorType(ir.IntType(64), x.type.count)
        bits = builder.bitcast(x, words)
        root_half = int(np.sqrt(0.5).view(np.int64))
        exponent = builder.ashr(builder.sub(bits, words(root_half)), words(52))
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, words(52))), floats)
        s = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)))
        square = builder.fmul(s, s)
        series = floats(2 / 13)
        for power in range(11, 0, -2):
            series = times_plus(series, square, floats(2 / power))
        exponent = builder.sitofp(builder.trunc(exponent, ir.VectorType(_INDEX, floats.count)), floats)
        return times_plus(series, s, builder.fmul(exponent, floats(math.log(2))))

    return (values(values), _lanewise(build)) if values.dtype == types.float64 else None


def _overload(functions: tuple[Any, ...], build: Callable[[Any, Any, Any], Any]) -> None:
    """Overloads binary Python functions for the case in which either operand is lanes."""
    for function in functions:
        type_callable(function)(lambda context: lambda left, right: _common_type(left, right))
        for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(function, *kinds)(_lanewise(build))


_overload((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_CONTRACT))
_overload((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_CONTRACT))
_overload((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_CONTRACT))
_overload((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))
_overload((max,), lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
