"""A Numba type for eight doubles in SIMD lanes, one lane a matrix.

LLVM lowers the vector to whatever the CPU has. Lanes never mix, so a lane's result does not
depend on its neighbours. Arrays of lanes have shape (entries, LANES) and are C-contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from eitbayes.arrays import Array

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_CACHE_LINE = 64

Lanes = Any  # The vector exists only inside compiled code.


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def blocks(count: int, rows: int = LANES) -> list[slice]:
    """Cut a batch of `count` into pieces, by default those that fill the lanes."""
    return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]


def empty_lanes(entries: int) -> Array:
    """An uninitialised (entries, LANES) array in which no entry straddles two cache lines."""
    raw = np.empty((entries + 1) * LANES)
    skip = -raw.__array_interface__["data"][0] % _CACHE_LINE // raw.itemsize
    return raw[skip : skip + entries * LANES].reshape(entries, LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, entry: Any) -> Any:
    """array[entry], without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, entry: Any, value: Any) -> Any:
    """array[entry] = value, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float64), generate


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, arguments)

    return _lanes(_lanes), generate


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # "contract" lets LLVM fuse a product and a sum where the CPU can.
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    apply = intrinsic(lambda _, left, right: (_lanes(_lanes, _lanes), generate))

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    def select(left: Any, right: Any) -> Any:
        return implementation if left == right == _lanes else None

    for each in operators:
        overload(each)(select)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul], "fmul")
_define([operator.truediv], "fdiv")
