"""Other protocols and wirings that would explain readings far better than the stated ones."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.errors import InputError
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.disc import disc_mesh
from eitbayes.geometry.mesh import MAX_ELECTRODES, Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.screening.uniform_body import (
    BETTER,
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
_SWAP_LOSS = 0.25  # No lead is doubted whose readings a uniform body misses by less.


class Guess(NamedTuple):
    """Keys of the [protocol] table, and how well they fit."""

    keys: dict[str, Any]
    protocol: Protocol
    voltages: Array  # (patterns, readings): the first frame, as this protocol reads it
    score: float

    def __str__(self) -> str:
        return ", ".join(f"{key} = {json.dumps(value)}" for key, value in self.keys.items())


def best_protocol(values: Values, resistances: Array) -> Guess | None:
    """The standard protocol under which the first frame is most like a uniform body's."""
    guesses = protocol_guesses(values, resistances)
    best = min(guesses, key=lambda guess: round(guess.score, 6), default=None)
    return best if best and best.score < _PLAUSIBLE else None


def protocol_guesses(values: Values, resistances: Array) -> list[Guess]:
    """Every standard protocol that the layout of `values` allows."""
    guesses = []
    sizes = {values.size, *values.shape, *(a * b for a, b in combinations(values.shape, 2))}
    for keys, protocol in _standard_protocols(resistances.shape[1] + 1, sizes):
        frames = arrange(values.real, ~protocol.missing)
        if frames is None or not np.nan_to_num(frames[0]).any():
            continue
        signed = bool(np.nanmin(frames[0]) < 0)
        score = compare_uniform(frames[0], protocol, resistances[2:3], signed).score
        if (full := arrange(values.real, np.ones_like(protocol.missing))) is not None:
            blank = np.nan_to_num(full[0]) == 0
            # Blanks mark the driven readings, and so rule out drives that would leave others.
            if blank.sum() >= len(blank) and not blank[protocol.missing].all():
                continue
            keys["driven"] = "zero" if (full[0][protocol.missing] == 0).all() else "kept"
        guesses.append(Guess(keys, protocol, frames[0], score))
    return guesses


def suggest_by_count(values: Values, mesh: Mesh) -> str | None:
    """A hint for readings that are too many or too few for their protocol."""
    values = first_frames(values)
    if guess := best_protocol(values, uniform_resistances(mesh, ResistanceMap(mesh))):
        return f"They fit another drive or skip. Under [protocol], write: {guess}"
    for count in range(4, MAX_ELECTRODES + 1):
        sizes = {count * (count - omitted) for omitted in (0, 3, 4)}
        if count != len(mesh.electrodes) and sizes & {values.size, *values.shape}:
            disc = disc_mesh(1.0, np.arange(count) * 360 / count, 2 / count, 1.0, 0.5)
            if guess := best_protocol(values, uniform_resistances(disc, ResistanceMap(disc))):
                return f"They fit a ring of {count} electrodes, with {guess}"
    return None


def first_frames(values: Values) -> Values:
    """A long recording cut down, so that trying many layouts is quick."""
    if values.size < 100_000 or values.ndim == 1 or max(values.shape) <= _LONG_FRAME:
        return values
    return values.take([0], axis=int(np.argmax(values.shape)))


def better_wiring(
    voltages: Array, protocol: Protocol, stated: Comparison, signed: bool
) -> Indices | None:
    """For each lead, the one whose stated place it has, if that mends all the leads that move.

    Exchanges of two leads are made in turn, each time the best, while they bring the readings
    nearer to a uniform body's. Where signs are wrong, they also start from the order that the
    readings imply.
    """
    involved, full = involving(protocol) & stated.telling, np.pad(stated.resistance, (0, 1))
    unmoved = np.arange(len(full))

    def by_lead(found: Comparison) -> Array:
        return np.array([found.loss[each].mean() if each.any() else 0.0 for each in involved])

    def rewired(orders: Indices) -> Array:
        moved = full[orders[:, :, None], orders[:, None]]
        grounded = moved - moved[:, -1:] - moved[:, :, -1:] + moved[:, -1:, -1:]
        return np.ascontiguousarray(grounded[:, :-1, :-1])

    def climbed(order: Indices) -> tuple[Indices, Comparison]:
        best = compare_uniform(voltages, protocol, rewired(order[None]), signed)
        for _ in order:
            own = by_lead(best)
            suspects = [each for each in np.argsort(-own) if own[each] > _SWAP_LOSS]
            pairs = np.array(list(combinations(suspects[:_SUSPECTS], 2)))
            if not pairs.size:
                break
            orders = np.tile(order, (len(pairs), 1))
            np.put_along_axis(orders, pairs, order[pairs[:, ::-1]], axis=1)
            predicted = best.scale * protocol.read(rewired(orders))[:, stated.telling]
            predicted = predicted if signed else np.abs(predicted)
            loss = losses(voltages[stated.telling], predicted, float(np.nanmin(best.size)))
            trial = orders[loss.mean(axis=1).argmin()]
            found = compare_uniform(voltages, protocol, rewired(trial[None]), signed)
            if found.score >= best.score:
                break
            order, best = trial, found
        return order, best

    starts: list[Indices] = [unmoved]
    if signed and wrong_signs(voltages, stated.predicted, stated) > MOST_WRONG_SIGNS:
        leads = _ring_places(stated.predicted / stated.scale, protocol, stated.telling).argsort()
        for sign in (1, -1):
            places = _ring_places(sign * voltages, protocol, stated.telling)
            # Of the orders that differ by a turn or a mirror, take the one that moves fewest leads.
            alike = [leads[(way * places + by) % len(full)] for way in (1, -1) for by in unmoved]
            starts.append(max(alike, key=lambda each: int(np.sum(each == unmoved))))
    order, best = min(map(climbed, starts), key=lambda each: round(each[1].score, 3))
    moved = order != unmoved
    mended = moved.any() and (by_lead(best) < BETTER * by_lead(stated))[moved].all()
    before, after = (wrong_signs(voltages, each.predicted, each) for each in (stated, best))
    mended = mended or (after == 0 and before > MOST_WRONG_SIGNS)
    return order if mended and after < MOST_WRONG_SIGNS / 2 else None


def _ring_places(voltages: Array, protocol: Protocol, used: Mask) -> Indices:
    """Each lead's place (L,) round a ring, from 0, as the readings imply it.

    The two strongest modes of a ring's resistance matrix are the cosine and sine of the place.
    """
    count = protocol.electrode_count
    currents, weights = protocol.currents[np.nonzero(used)[0]], protocol.weights[used]

    def read(entries: Array) -> Array:
        matrix = entries.reshape(count, count)
        return np.sum(currents @ (matrix + matrix.T) * weights, axis=1)

    def read_transposed(readings: Array) -> Array:
        matrix = (currents.T * readings) @ weights
        return (matrix + matrix.T).ravel()

    readout = LinearOperator((len(weights), count**2), read, read_transposed, dtype=float)
    modes = np.linalg.eigh(lsqr(readout, voltages[used])[0].reshape(count, count))[1]
    return np.angle(modes[:, -2:] @ [1, 1j]).argsort().argsort()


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
