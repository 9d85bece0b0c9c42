"""Numba types for eight numbers in SIMD lanes, one lane a matrix, and for strips of those.

LLVM lowers the vector to whatever the CPU has. Lanes never mix, so a lane's result does not
depend on its neighbours. Arrays of lanes are C-contiguous (entries, LANES): real or complex, in
single or double precision. An array (entries,) has one lane, so the same code serves a matrix on
its own.

A strip is a few entries or indices, held in registers. Arithmetic, `load` and `store` act on
each in turn, and repeat any argument that is not a strip.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from eitbayes.arrays import Array
from eitbayes.linalg.arithmetic import loaded, operate, repeated, square_root, store_at

LANES = 8
TALLEST = 4  # of strips
_CACHE_LINE = 64

# They exist only inside compiled code.
Lanes = Any
Strip = Any


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(_LanesType)
def _model(manager: Any, kind: _LanesType) -> Any:
    part = getattr(kind.dtype, "underlying_float", kind.dtype)
    vector = ir.VectorType(manager.lookup(part).get_value_type(), LANES)
    pair = ir.LiteralStructType([vector, vector])
    return models.PrimitiveModel(manager, kind, vector if part == kind.dtype else pair)


class _StripType(types.Type):
    def __init__(self, entry: Any, height: int) -> None:
        self.entry, self.height = entry, height
        super().__init__(name=f"Strip({entry}, {height})")


@register_model(_StripType)
def _strip_model(manager: Any, kind: _StripType) -> Any:
    entry = manager.lookup(kind.entry).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.ArrayType(entry, kind.height))


def empty_lanes(entries: int, dtype: DTypeLike = float) -> Array:
    """An uninitialised (entries, LANES) array in which no entry straddles two cache lines."""
    raw = np.empty(entries * LANES + _CACHE_LINE, dtype)
    skip = -raw.ctypes.data % _CACHE_LINE // raw.itemsize
    return raw[skip : skip + entries * LANES].reshape(entries, LANES)


def _entry(array: Any) -> Any:
    if isinstance(array.dtype, types.Integer):
        return types.intp
    return array.dtype if array.ndim == 1 else _LanesType(array.dtype)


def _single(kind: Any) -> Any:
    return kind.entry if isinstance(kind, _StripType) else kind


def _height(array: Any) -> int:
    """As many rows as keep a square tile in registers."""
    if array.ndim == 1:
        return 2
    if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]:
        return 3 if isinstance(array.dtype, types.Complex) else TALLEST
    return 3 if array.dtype.bitwidth == 32 else 2


def _for_each(result: Any, kinds: list[Any], one: Callable[..., Any]) -> Any:
    """The intrinsic `one(context, builder, *arguments)`, for each entry of any strips."""
    kinds = [types.intp if isinstance(each, types.Integer) else each for each in kinds]
    height = max(each.height if isinstance(each, _StripType) else 0 for each in kinds)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def entry(at: int) -> Any:
            own = (
                builder.extract_value(value, at) if isinstance(kind, _StripType) else value
                for kind, value in zip(kinds, arguments, strict=True)
            )
            return one(context, builder, *own)

        found = [entry(at) for at in range(height or 1)]
        return cgutils.pack_array(builder, found) if height and result != types.void else found[0]

    stacked = _StripType(result, height) if height and result != types.void else result
    return stacked(*kinds), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, entry: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    if kind.ndim == 2:
        data = builder.bitcast(data, context.get_value_type(_entry(kind)).as_pointer())
    return builder.gep(data, [entry], inbounds=True)


@intrinsic
def load(_: Any, array: Any, entry: Any) -> Any:
    """array[entry], without a bounds check."""
    kind = _entry(array)

    def one(context: Any, builder: Any, *arguments: Any) -> Any:
        value = loaded(builder, _address(context, builder, array, *arguments))
        return value if array.ndim == 2 else context.cast(builder, value, array.dtype, kind)

    return _for_each(kind, [array, entry], one)


@intrinsic
def store(_: Any, array: Any, entry: Any, value: Any) -> Any:
    """array[entry] = value, without a bounds check."""

    def one(context: Any, builder: Any, *arguments: Any) -> None:
        store_at(builder, _address(context, builder, array, *arguments[:2]), arguments[2])

    return _for_each(types.void, [array, entry, value], one)


@intrinsic
def height(_: Any, array: Any) -> Any:
    """Of the strips that suit `array` on this CPU."""
    return types.intp(array), lambda *_: cgutils.intp_t(_height(array))


@intrinsic
def strip(_: Any, array: Any, first: Any, stop: Any) -> Any:
    """`height(array)` indices from `first` on. The last one before `stop` fills what is left."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, last = arguments[1], builder.sub(arguments[2], cgutils.intp_t(1))
        later = (builder.add(first, cgutils.intp_t(at)) for at in range(1, _height(array)))
        clipped = (builder.select(builder.icmp_signed("<", at, last), at, last) for at in later)
        return cgutils.pack_array(builder, [first, *clipped])

    return _StripType(types.intp, _height(array))(array, types.intp, types.intp), generate


@intrinsic
def crossed(_: Any, rows: Any, columns: Any) -> Any:
    """Two strips that pair each of `rows` with each of `columns`, one column after another."""
    pairs = [(row, column) for column in range(columns.height) for row in range(rows.height)]
    result = types.UniTuple(_StripType(types.intp, len(pairs)), 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        strips = map(partial(_picked, builder), arguments, zip(*pairs, strict=True))
        return context.make_tuple(builder, result, strips)

    return result(rows, columns), generate


@intrinsic
def transposed(_: Any, tile: Any) -> Any:
    """Of a square tile, whose entries are in the order of `crossed`."""
    order = np.arange(tile.height).reshape(math.isqrt(tile.height), -1).T.ravel().tolist()
    return tile(tile), lambda _, builder, __, given: _picked(builder, given[0], order)


@intrinsic
def less_columns(_: Any, total: Any, tile: Any) -> Any:
    """A strip, less each column of a tile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, terms = (cgutils.unpack_tuple(builder, each) for each in arguments)
        for at, term in enumerate(terms):
            sums[at % len(sums)] = operate(builder, "sub", sums[at % len(sums)], term)
        return cgutils.pack_array(builder, sums)

    return total(total, tile), generate


def _picked(builder: Any, strip: Any, places: Iterable[int]) -> Any:
    return cgutils.pack_array(builder, [builder.extract_value(strip, at) for at in places])


@intrinsic
def broadcast(_: Any, array: Any, number: Any) -> Any:
    """An entry for `array`, with the same number in every lane. An entry stays as it is."""
    kind = types.unliteral(_single(number))

    def one(context: Any, builder: Any, _: Any, value: Any) -> Any:
        if kind == _entry(array):
            return value
        value = context.cast(builder, value, kind, array.dtype)
        return value if array.ndim == 1 else repeated(builder, value, LANES)

    return _for_each(_entry(array), [array, number], one)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """The square root of each lane."""
    return value(value), lambda _, builder, __, given: square_root(builder, given[0])


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        entry = types.intp if isinstance(_single(left), types.Integer) else _single(left)
        return _for_each(
            entry, [left, right], lambda _, builder, *both: operate(builder, instruction, *both)
        )

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    def select(left: Any, right: Any) -> Any:
        ours = any(isinstance(each, _LanesType | _StripType) for each in (left, right))
        return implementation if ours else None

    for each in operators:
        overload(each)(select)


_define([operator.add, operator.iadd], "add")
_define([operator.sub, operator.isub], "sub")
_define([operator.mul], "mul")
_define([operator.truediv], "div")
