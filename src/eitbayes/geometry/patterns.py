"""The standard protocols, from their names."""

from collections.abc import Sequence

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol

Pattern = str | Sequence[tuple[int, int]]


def pattern_rows(pattern: Pattern, count: int) -> Array:
    """Electrode weights (rows, count). A pair (a, b), counted from 1, is +1 on a and −1 on b."""
    if pattern == "trigonometric":
        angles = 2 * np.pi * np.arange(1, count + 1) / count
        cosines = [np.cos(k * angles) for k in range(1, count // 2 + 1)]
        return np.array(cosines + [np.sin(k * angles) for k in range(1, (count + 1) // 2)])
    if isinstance(pattern, str):
        step = _step(pattern, count)
        pattern = [(first + 1, (first + step) % count + 1) for first in range(count)]
    for pair in pattern:
        if pair[0] == pair[1] or not 1 <= min(pair) <= max(pair) <= count:
            raise InputError(f"expected two different electrodes from 1 to {count}, found {pair}")
    pairs = np.array(pattern) - 1
    return np.eye(count)[pairs[:, 0]] - np.eye(count)[pairs[:, 1]]


def named_protocol(
    count: int,
    drive: Pattern = "adjacent",
    measure: Pattern = "adjacent",
    current: float = 1.0,
    keep_driven: bool = False,
    rotating: bool = False,
) -> Protocol:
    """A protocol for `count` electrodes, with `current` in A.

    Readings on current-carrying electrodes are missing unless `keep_driven`. A drive's readings
    start at electrode 1 or, if `rotating`, at the electrode that the current enters.
    """
    currents, measurements = pattern_rows(drive, count), pattern_rows(measure, count)
    if drive == "trigonometric" and (rotating or not keep_driven):
        raise InputError(
            'trigonometric patterns drive every electrode: expected driven = "kept" '
            'and order = "fixed"'
        )
    if rotating:
        if len(measurements) != count:
            raise InputError(
                f"a rotating order needs one reading an electrode ({count}), "
                f"found {len(measurements)}"
            )
        measurements = np.array([np.roll(measurements, -row.argmax(), axis=0) for row in currents])
    full = Protocol(current * currents, measurements)
    return full if keep_driven else Protocol(full.currents, measurements, missing=full.driven)


def _step(name: str, count: int) -> int:
    skip = name.removeprefix("skip").strip(" -_")
    if name == "adjacent":
        return 1
    if name == "opposite":
        if count % 2:
            raise InputError(f'"opposite" needs an even number of electrodes, found {count}')
        return count // 2
    if name.startswith("skip") and skip.isdecimal() and int(skip) < count - 1:
        return int(skip) + 1
    raise InputError(
        f'expected "adjacent", "opposite", "skip N" with N up to {count - 2}, "trigonometric" '
        f"or a list of pairs, found {name!r}"
    )
