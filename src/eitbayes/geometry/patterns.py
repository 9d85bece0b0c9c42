"""The standard protocols, from their names."""

from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol

Pattern = str | ArrayLike


def pattern_rows(pattern: Pattern, count: int) -> Array:
    """Electrode weights (rows, count), from a name, a matrix or pairs.

    A pair (a, b), counted from 1, is +1 on a and −1 on b.
    """
    if isinstance(pattern, str):
        if "trig" in pattern:
            return _trigonometric(pattern, count)
        step = _step(pattern, count)
        pattern = [(first + 1, (first + step) % count + 1) for first in range(count)]
    rows = finite_array(pattern, "pattern")
    if rows.ndim != 2 or rows.shape[1] not in (2, count):
        raise InputError(f"expected pairs, or rows of {count} weights, found shape {rows.shape}")
    if rows.shape[1] == count:
        return rows
    for pair in rows:
        if pair[0] == pair[1] or not np.isin(pair, np.arange(1, count + 1)).all():
            raise InputError(f"expected two different electrodes from 1 to {count}, found {pair}")
    first, second = rows.astype(int).T - 1
    return np.eye(count)[first] - np.eye(count)[second]


def quadruple_protocol(count: int, quadruples: ArrayLike, current: ArrayLike = 1.0) -> Protocol:
    """From rows (A, B, M, N): `current` (A) enters at A and leaves at B, and U_M − U_N is read.

    Neighbouring rows with the same A and B make one pattern.
    """
    rows = finite_array(quadruples, "quadruples").reshape(-1, 4)
    runs = [np.array(list(run)) for _, run in groupby(rows.tolist(), key=lambda row: row[:2])]
    weights = [pattern_rows(run[:, 2:], count) for run in runs]
    currents = pattern_rows([run[0, :2] for run in runs], count)
    return ragged_protocol(_scaled(currents, current), weights)


def ragged_protocol(currents: Array, weights: list[Array]) -> Protocol:
    """From each pattern's own weights (readings, L). Short patterns end in missing readings."""
    lengths = np.array([len(each) for each in weights])
    missing = np.arange(lengths.max()) >= lengths[:, None]
    measurements = np.zeros((*missing.shape, currents.shape[1]))
    measurements[~missing] = np.concatenate(weights)
    return Protocol(currents, measurements, missing)


def named_protocol(
    count: int,
    drive: Pattern = "adjacent",
    measure: Pattern = "adjacent",
    current: ArrayLike = 1.0,
    keep_driven: bool = False,
    rotating: bool = False,
    omit_neighbours: int = 0,
) -> Protocol:
    """A protocol for `count` electrodes, with `current` in A: one value, or one a pattern.

    Readings on current-carrying electrodes are missing unless `keep_driven`, and so are those on
    the `omit_neighbours` electrodes to either side of them, by number. A drive's readings start at
    electrode 1 or, if `rotating`, at the electrode that the current enters.
    """
    currents, measurements = pattern_rows(drive, count), pattern_rows(measure, count)
    if np.count_nonzero(currents, axis=1).min() > count / 2 and (rotating or not keep_driven):
        raise InputError(
            'these patterns drive most electrodes: expected driven = "kept" and order = "fixed"'
        )
    if rotating:
        if len(measurements) != count:
            raise InputError(
                f"a rotating order needs one reading an electrode ({count}), "
                f"found {len(measurements)}"
            )
        measurements = np.array([np.roll(measurements, -row.argmax(), axis=0) for row in currents])
    if keep_driven and omit_neighbours:
        raise InputError("omit_neighbours: expected the driven readings to be omitted too")
    reach = range(-omit_neighbours, omit_neighbours + 1)
    near = np.any([np.roll(currents, step, axis=1) for step in reach], axis=0)
    missing = (near[:, None] & (measurements != 0)).any(axis=-1) & (not keep_driven)
    if omit_neighbours and missing.all():
        raise InputError(f"omit_neighbours = {omit_neighbours} leaves no readings")
    return Protocol(_scaled(currents, current), measurements, missing)


def with_current(protocol: Protocol, current: ArrayLike) -> Protocol:
    """The same patterns, each scaled so that its largest current is `current`, in A."""
    peaks = np.abs(protocol.currents).max(axis=1, keepdims=True)
    currents = _scaled(protocol.currents / np.where(peaks > 0, peaks, 1.0), current)
    return Protocol(currents, protocol.measurements, protocol.missing)


def _scaled(currents: Array, current: ArrayLike) -> Array:
    amplitudes = positive_array(current, "current")
    if amplitudes.shape not in ((), (len(currents),)):
        raise InputError(f"current: expected one value or {len(currents)}, found {amplitudes.size}")
    return amplitudes.reshape(-1, 1) * currents


def _trigonometric(name: str, count: int) -> Array:
    """All cosines, then all sines. EIDORS starts at electrode 1, and may interleave them."""
    if name not in ("trigonometric", "eidors trig", "eidors trigccss"):
        raise InputError(
            f'expected "trigonometric", "eidors trig" or "eidors trigccss", found {name!r}'
        )
    places = np.arange(count) + (name == "trigonometric")
    angles = 2 * np.pi / count * np.outer(np.arange(1, count // 2 + 1), places)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=int(name == "eidors trig"))
    return waves.reshape(-1, count)[: count - 1]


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
