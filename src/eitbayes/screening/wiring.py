"""Other protocols and wirings that would explain readings far better than the stated ones."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.screening.uniform_body import (
    MOST_WRONG_SIGNS,
    Comparison,
    compare_uniform,
    involving,
    losses,
    uniform_resistances,
    wrong_signs,
)
from eitbayes.setup.arrange import Values, arrange

_PLAUSIBLE = 0.6  # the worst score of a real body that is far from uniform
_MOST_SKIPS, _SUSPECTS = 8, 10
_LONG_FRAME = 32**2  # readings; a shorter axis may well be a frame, and not the time
# A swap must remove this share of the loss on its readings, from at least this loss.
_SWAP_GAIN, _SWAP_LOSS = 0.35, 0.25


class Guess(NamedTuple):
    """Keys of the [protocol] table, and how well they fit."""

    keys: dict[str, Any]
    score: float

    def __str__(self) -> str:
        return ", ".join(f"{key} = {json.dumps(value)}" for key, value in self.keys.items())


def best_protocol(values: Values, resistances: Array) -> Guess | None:
    """The standard protocol under which the first frame is most like a uniform body's."""
    guesses = []
    sizes = {values.size, *values.shape, *(a * b for a, b in combinations(values.shape, 2))}
    for keys, protocol in _standard_protocols(resistances.shape[1] + 1, sizes):
        frames = arrange(values.real, ~protocol.missing)
        if frames is None or not np.nan_to_num(frames[0]).any():
            continue
        signed = bool(np.nanmin(frames[0]) < 0)
        score = compare_uniform(frames[0], protocol, resistances[2:3], signed).score
        if (full := arrange(values.real, np.ones_like(protocol.missing))) is not None:
            zero = full[0] == 0
            # Zeros mark the driven readings, and so rule out drives that would leave others.
            if zero.sum() >= len(zero) and not zero[protocol.missing].all():
                continue
            keys["driven"] = "zero" if zero[protocol.missing].all() else "kept"
        guesses.append(Guess(keys, score))
    best = min(guesses, key=lambda guess: round(guess.score, 6), default=None)
    return best if best and best.score < _PLAUSIBLE else None


def suggest_by_count(values: Values, mesh: Mesh) -> str | None:
    """A hint for readings that are too many or too few for their protocol."""
    resistances = uniform_resistances(mesh, ResistanceMap(mesh))
    guess = best_protocol(first_frames(values), resistances)
    return guess and f"They fit another drive or skip. Under [protocol], write: {guess}"


def first_frames(values: Values) -> Values:
    """A long recording cut down, so that trying many layouts is quick."""
    if values.size < 100_000 or values.ndim == 1 or max(values.shape) <= _LONG_FRAME:
        return values
    return values.take([0], axis=int(np.argmax(values.shape)))


def swapped_leads(
    voltages: Array, protocol: Protocol, stated: Comparison, signed: bool
) -> tuple[int, int] | None:
    """Two electrodes, from 0, whose exchange mends the readings of both."""
    involved = involving(protocol) & stated.telling
    before = np.array([stated.loss[each].mean() if each.any() else 0.0 for each in involved])
    suspects = [
        each for each in np.argsort(-before)[:_SUSPECTS].tolist() if before[each] > _SWAP_LOSS
    ]
    full, floor, gains = np.pad(stated.resistance, (0, 1)), float(np.nanmin(stated.size)), {}
    for first, second in combinations(sorted(suspects), 2):
        order = np.arange(len(full))
        order[[first, second]] = second, first
        moved = full[np.ix_(order, order)]
        predicted = protocol.read((moved - moved[-1] - moved[:, -1:] + moved[-1, -1])[:-1, :-1])
        predicted = stated.scale * (predicted if signed else np.abs(predicted))
        after = losses(voltages, predicted, floor)
        mended = all(
            after[involved[e]].mean() < (1 - _SWAP_GAIN) * before[e] for e in (first, second)
        )
        if mended and wrong_signs(voltages, predicted, stated) < MOST_WRONG_SIGNS / 2:
            gains[first, second] = (stated.loss - after)[stated.telling].sum()
    return max(gains, key=gains.__getitem__, default=None)


def _standard_protocols(count: int, sizes: set[int]) -> Iterator[tuple[dict[str, Any], Protocol]]:
    names = ["adjacent", *(f"skip {k}" for k in range(1, min((count - 1) // 2, _MOST_SKIPS)))]
    names += ["opposite"] * (count % 2 == 0)
    for drive, order in product(names, ("fixed", "rotating")):
        for measure in dict.fromkeys(["adjacent", drive, *names * (drive == "adjacent")]):
            keys: dict[str, Any] = {"drive": drive, "measure": measure, "order": order}
            build = partial(named_protocol, count, drive, measure, rotating=order == "rotating")
            protocol = build()
            if not protocol.missing.all() and sizes & {count**2, (~protocol.missing).sum()}:
                yield keys, protocol
            elif sizes & (fewer := set(range(count, (~protocol.missing).sum(), count))):
                with suppress(InputError):  # Few electrodes may leave no readings.
                    protocol = build(omit_neighbours=1)
                    if (~protocol.missing).sum() in sizes & fewer:
                        yield keys | {"omit_neighbours": 1}, protocol
