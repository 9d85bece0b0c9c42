"""What a reader finds in a file."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.arrange import Values


class Readings(NamedTuple):
    """Numbers in the file's own layout, with whatever the format says of them."""

    values: Values
    protocol: Protocol | None = None
    currents: Array | None = None  # (patterns, L) in A, for a file that names only its drives
    form: str | None = None  # as in the [data] table
    gain_known: bool = True
    alternatives: tuple[Values, ...] = ()  # `values` again, with more blanks as missing readings
    plain: bool = False  # our own file, in volts, to which [data] does not apply
    notes: tuple[str, ...] = ()
    times: Array | None = None  # (frame,) in s, if the file has them
    rate: float | None = None  # frames a second, if the file says
    frequency: float | None = None  # of the current, in Hz
    positions: Array | None = None  # (L, 2 or 3) of the electrodes, in m
    per_ampere: bool = False  # the values are already divided by their currents
    protocol_assumed: bool = False  # `protocol` is the instrument's usual one, not the file's word
    numbering: Indices | None = None  # (patterns, readings): places in a stored frame, from 1
    ignored: frozenset[str] = frozenset()  # the keys of [data] that the format has no use for


def whole_frames(size: int, frame_size: int) -> int:
    """How many frames there are in `size` bytes."""
    if size % frame_size or size == 0:
        raise InputError(
            f"expected whole frames of {frame_size} bytes, found {size} bytes: "
            "the file is truncated, or of another format"
        )
    return size // frame_size


def require_finite(frames: Array, frames_before: int = 0) -> Array:
    """An instrument's (frame, value), in which infinity or NaN can only be damage."""
    if (damaged := np.flatnonzero(~np.isfinite(frames).all(axis=1))).size:
        number = frames_before + damaged[0] + 1
        raise InputError(f"frame {number} is damaged: it holds infinity or NaN")
    return frames
