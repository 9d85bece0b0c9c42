"""Arrays whose leading axes broadcast to one batch."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError

Shape = tuple[int, ...]


def batch_axes(shape: Shape, member: Shape, name: str) -> Shape:
    """The leading axes of an array, whose last ones must broadcast to one `member`'s."""
    if any(own not in (1, wanted) for own, wanted in zip(shape[::-1], member[::-1], strict=False)):
        expected = ", ".join(map(str, member))
        raise InputError(f"{name}: expected shape (..., {expected}), found {shape}")
    return shape[: -len(member)]


def common_batch(**axes: Shape) -> Shape:
    """What the named arrays' leading `axes` broadcast to."""
    # Beside a small solve, NumPy's broadcasting is slow even where it has nothing to do.
    if len(distinct := set(axes.values()) - {()}) < 2:
        return max(distinct, default=())
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError as error:
        found = ", ".join(f"{shape} for {name}" for name, shape in axes.items())
        raise InputError(f"expected batches of the same shape, found {found}") from error


def flattened(values: Array, batch: Shape, member: Shape) -> Array:
    """`values`, broadcast to (batch's size, *member)."""
    whole = values if values.shape == batch + member else np.broadcast_to(values, batch + member)
    return whole.reshape(-1, *member)
