"""From numbers as a file lays them out, to frames of (patterns, readings)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eitbayes.arrays import Mask
from eitbayes.errors import InputError
from eitbayes.setup.source import MAX_FRAMES

Values = NDArray[Any]  # real or complex


def arrange(values: Values, taken: Mask) -> Values | None:
    """Frames (frame, patterns, readings), NaN where not `taken`, or None if no layout fits.

    A frame is a vector or a table, either way round, and frames lie along the first axis or the
    last. Readings that are not taken may be left out, or hold anything.
    """
    values = np.atleast_1d(values.squeeze())
    patterns, readings = taken.shape
    counts = taken.sum(axis=1)
    widths = [readings, *([int(counts[0])] if np.ptp(counts) == 0 else [])]
    shapes = [(taken.size,), (int(counts.sum()),), *((patterns, width) for width in widths)]
    views = [values[None], values.T[None], values]
    if values.ndim > 1:
        views += [np.moveaxis(values, 1, -1), values.T, np.moveaxis(values, -1, 0)]
    stack = next((view for view in views if view.shape[1:] in shapes), None)
    if stack is None:
        return None
    if len(stack) > MAX_FRAMES:
        raise InputError(f"expected up to {MAX_FRAMES} frames, found {len(stack)}")
    rows = stack.reshape(len(stack), -1)
    frames = np.full((len(rows), *taken.shape), np.nan, dtype=rows.dtype)
    frames[:, taken] = rows[:, taken.ravel()] if rows.shape[1] == taken.size else rows
    if np.isinf(frames).any():
        frame, pattern, reading = np.argwhere(np.isinf(frames))[0]
        raise InputError(
            f"expected finite voltages, or NaN for a missing one, found "
            f"{frames[frame, pattern, reading]} at pattern {pattern + 1}, reading {reading + 1}"
        )
    return frames


def expectation(taken: Mask) -> str:
    """What `arrange` looks for, in words."""
    counts = taken.sum(axis=1)
    table = f" ({len(taken)} patterns × {counts[0]})" if np.ptp(counts) == 0 else ""
    return f"expected {counts.sum()} readings a frame{table}"
