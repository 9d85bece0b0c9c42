"""A Numba type for eight numbers in SIMD lanes, one lane a matrix.

LLVM lowers the vector to whatever the CPU has. Lanes never mix, so a lane's result does not
depend on its neighbours. Arrays of lanes are C-contiguous (entries, LANES), in single or double
precision. An array (entries,) has one lane, so the same code serves a matrix on its own.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from eitbayes.arrays import Array

LANES = 8
_CACHE_LINE = 64

Lanes = Any  # The vector exists only inside compiled code.


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(_LanesType)
def _model(manager: Any, kind: _LanesType) -> Any:
    number = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(number, LANES))


def empty_lanes(entries: int, dtype: DTypeLike = float) -> Array:
    """An uninitialised (entries, LANES) array in which no entry straddles two cache lines."""
    raw = np.empty(entries * LANES + _CACHE_LINE, dtype)
    skip = -raw.ctypes.data % _CACHE_LINE // raw.itemsize
    return raw[skip : skip + entries * LANES].reshape(entries, LANES)


def _entry(array: Any) -> Any:
    return array.dtype if array.ndim == 1 else _LanesType(array.dtype)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = context.get_value_type(_entry(signature.args[0])).as_pointer()
    return builder.gep(builder.bitcast(data, pointer), [arguments[1]], inbounds=True)


@intrinsic
def load(_: Any, array: Any, entry: Any) -> Any:
    """array[entry], without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _entry(array)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, entry: Any, value: Any) -> Any:
    """array[entry] = value, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _entry(array)), generate


@intrinsic
def broadcast(_: Any, array: Any, number: Any) -> Any:
    """An entry for `array`, with the same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array.ndim == 1:
            return arguments[1]
        empty = context.get_value_type(signature.return_type)(None)
        first = builder.insert_element(empty, arguments[1], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _entry(array)(array, array.dtype), generate


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, kind = isinstance(value, _LanesType), arguments[0].type
        name = f"v{LANES}f{value.dtype.bitwidth}" if lanes else f"f{value.bitwidth}"
        root = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind]), f"llvm.sqrt.{name}"
        )
        return builder.call(root, arguments)

    return value(value), generate


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # "contract" lets LLVM fuse a product and a sum where the CPU can.
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    apply = intrinsic(lambda _, left, right: (left(left, left), generate))

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    def select(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, _LanesType) and left == right else None

    for each in operators:
        overload(each)(select)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul], "fmul")
_define([operator.truediv], "fdiv")
