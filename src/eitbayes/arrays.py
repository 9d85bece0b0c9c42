"""Array types, and the checks that arrays from users pass."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eitbayes.errors import InputError

Array = NDArray[Any]  # of floats, unless said to be complex
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def real_array(values: ArrayLike, name: str) -> Array:
    """`values` as float64, with masked entries as NaN. Text and complex numbers are refused."""
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"{name}: expected an array of numbers ({error})") from error
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name}: expected real numbers, found values of type {array.dtype}")
    return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))


def numeric_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as float64 or, if they are complex, as complex128."""
    with suppress(ValueError):  # `real_array` says what is wrong with ragged rows.
        if np.iscomplexobj(values):
            return np.asarray(np.ma.filled(np.asanyarray(values, dtype=complex), np.nan))
    return real_array(values, name)


def finite_array(values: ArrayLike, name: str) -> Array:
    """`values` as float64, all finite."""
    array = real_array(values, name)
    if not np.isfinite(array).all():
        raise InputError(f"{name}: expected finite numbers, found {array[~np.isfinite(array)][0]}")
    return array


def positive_array(values: ArrayLike, name: str) -> Array:
    """`values` as float64, all finite and above zero."""
    array = real_array(values, name)
    for extreme in (array.min(initial=1.0), array.max(initial=1.0)):
        if not 0 < extreme < np.inf:
            raise InputError(f"{name}: expected finite values above zero, found {extreme:g}")
    return array


def is_passive(values: Array) -> Mask:
    """Which values a material could have: finite ones, with a real part above zero."""
    return np.isfinite(values) & (values.real > 0)


def passive_array(values: ArrayLike, name: str) -> Array:
    """`values` as float64 or complex128, all passive."""
    array = numeric_array(values, name)
    if not np.iscomplexobj(array):
        return positive_array(array, name)
    if not (sound := is_passive(array)).all():
        raise InputError(
            f"{name}: expected finite real numbers above zero, or complex ones with such a real "
            f"part, found {array[~sound][0]:g}"
        )
    return array


def rms(values: Array) -> float:
    """Root mean square."""
    return float(np.sqrt(np.mean(np.square(values))))


def blocks(count: int, rows: int) -> list[slice]:
    """Cut a batch of `count` into pieces of up to `rows`."""
    return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]


def golden_sequence(index: Indices | int) -> Array:
    """Numbers from 0 to 1, of which any run is evenly spread."""
    return np.multiply(index, (5**0.5 - 1) / 2) % 1
