"""How coarsely readings were rounded, as their own values show."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.setup.arrange import Values

_MOST_DIGITS = 6  # Finer rounding is far below any instrument's noise.
_SINGLE_PRECISION = 1.2e-7  # as a share of a value
_OFF_THE_GRID = 0.02  # of a step


def rounding_variance(values: Values) -> Array:
    """That of each value's rounding, step² / 12, in its own unit. Zero if they show none."""
    parts = np.array([values.real, values.imag] if np.iscomplexobj(values) else [values])
    return np.maximum(_decimal_steps(parts).max(axis=0), common_step(parts)) ** 2 / 12


def common_step(values: Array) -> float:
    """The least gap between the values, if all are multiples of it, as a converter's are. Or 0."""
    levels = np.unique(np.abs(np.nan_to_num(values)))
    if not (levels := levels[levels > 0]).size:
        return 0.0
    gaps = np.diff(levels, prepend=0.0)
    if gaps.min() < levels[-1] / 10**_MOST_DIGITS:
        return 0.0
    counts = np.cumsum(np.round(gaps / gaps.min()))
    step = float(levels[-1] / counts[-1])
    return step if np.abs(levels / step - counts).max() < _OFF_THE_GRID else 0.0


def _decimal_steps(values: Array) -> Array:
    """The worth of each value's last digit, with a fixed number of decimals or of digits."""
    sizes = np.abs(np.nan_to_num(values))
    known = sizes > np.finfo(float).tiny * 10**_MOST_DIGITS
    leading = 10 ** np.floor(np.log10(sizes[known]) + _SINGLE_PRECISION)
    shifts = 10.0 ** np.arange(_MOST_DIGITS)
    shifted = np.outer(sizes[known] / leading, shifts)
    whole = np.abs(shifted - shifted.round()) < _SINGLE_PRECISION * shifted
    if not (known.any() and whole.any(axis=1).all()):
        return np.zeros(values.shape)
    needed = shifts[whole.argmax(axis=1)]
    steps = np.full(values.shape, (leading / needed).min())
    steps[known] = np.maximum(steps[known], leading / needed.max())
    return steps
