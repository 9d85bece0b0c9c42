"""LLVM instructions for real and complex numbers alike, on their own or in vectors.

In registers, a complex vector is a pair: all the real parts, and all the imaginary ones. Products
then need no shuffles. In memory it has NumPy's layout, in which the parts alternate.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils


def operate(builder: Any, name: str, left: Any, right: Any) -> Any:
    """Their "add", "sub", "mul" or "div"."""
    if isinstance(left.type, ir.IntType):
        return getattr(builder, name)(left, right, flags=["nsw"])
    # LLVM may fuse a product and a sum. It may also reorder the sums of one lane, so that they run
    # side by side, and those within a complex product, so that all of them fuse.
    flags = ["contract"] + ["reassoc", "nsz"] * (not isinstance(left.type, ir.VectorType))
    real = {
        each: partial(getattr(builder, f"f{each}"), flags=flags)
        for each in ("add", "sub", "mul", "div")
    }
    if not _is_complex(left.type):
        return real[name](left, right)
    add, sub, mul, div = real.values()
    (a, b), (c, d) = _parts(builder, left), _parts(builder, right)
    if name == "mul":
        return _pair(builder, sub(mul(a, c), mul(b, d)), add(mul(a, d), mul(b, c)))
    if name == "div":
        size = add(mul(c, c), mul(d, d))
        c, d = div(c, size), div(builder.fneg(d), size)
        return operate(builder, "mul", left, _pair(builder, c, d))
    return _pair(builder, real[name](a, c), real[name](b, d))


def square_root(builder: Any, value: Any) -> Any:
    """The principal one. That of a complex number is accurate if its real part is positive."""
    kind = value.type
    if not _is_complex(kind):
        is_vector = isinstance(kind, ir.VectorType)
        lanes, number = (f"v{kind.count}", kind.element) if is_vector else ("", kind)
        name = f"llvm.sqrt.{lanes}{number.intrinsic_name}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, [value])
    x, y = _parts(builder, value)
    size = square_root(builder, builder.fadd(builder.fmul(x, x), builder.fmul(y, y)))
    total = builder.fadd(x, size)
    twice_real = square_root(builder, builder.fadd(total, total))
    return _pair(builder, builder.fdiv(total, twice_real), builder.fdiv(y, twice_real))


def repeated(builder: Any, number: Any, count: int) -> Any:
    """A vector that holds the number `count` times."""
    if _is_complex(number.type):
        return _pair(builder, *(repeated(builder, each, count) for each in _parts(builder, number)))
    first = builder.insert_element(
        ir.VectorType(number.type, count)(None), number, ir.IntType(32)(0)
    )
    return _shuffled(builder, [first, first], [0] * count)


def loaded(builder: Any, address: Any) -> Any:
    """The number or vector at an address."""
    value = builder.load(address, align=4)
    if not _is_complex_vector(value.type):
        return value
    halves = _parts(builder, value)
    return _pair(
        builder, *(_shuffled(builder, halves, each) for each in _unpacking(halves[0].type))
    )


def store_at(builder: Any, address: Any, value: Any) -> None:
    """The inverse of `loaded`."""
    if _is_complex_vector(value.type):
        parts = _parts(builder, value)
        order = np.argsort(np.ravel(_unpacking(parts[0].type))).reshape(2, -1).tolist()
        value = _pair(builder, *(_shuffled(builder, parts, each) for each in order))
    builder.store(value, address, align=4)


def _is_complex(kind: ir.Type) -> bool:
    return isinstance(kind, ir.LiteralStructType)


def _is_complex_vector(kind: ir.Type) -> bool:
    return _is_complex(kind) and isinstance(kind.elements[0], ir.VectorType)


def _unpacking(kind: ir.VectorType) -> list[list[int]]:
    """Where the real and the imaginary parts lie in memory.

    They are taken from both halves in turn, for which CPUs have their cheapest shuffle. That
    permutes the lanes, which does no harm: lanes never mix, and a store puts them back.
    """
    step = 1 if isinstance(kind.element, ir.DoubleType) else 2  # numbers in 128 bits
    real = np.arange(0, 2 * kind.count, 2).reshape(2, -1, step).swapaxes(0, 1).ravel()
    return [real.tolist(), (real + 1).tolist()]


def _shuffled(builder: Any, both: list[Any], places: list[int]) -> Any:
    return builder.shuffle_vector(*both, ir.VectorType(ir.IntType(32), len(places))(places))


def _parts(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value, 2)


def _pair(builder: Any, *parts: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, parts)
