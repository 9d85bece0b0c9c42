"""Reversible jump (Green, Biometrika 82, 711): trajectories, and jumps that change the layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices
from eitbayes.montecarlo.chain import State, accept_or_stay
from eitbayes.montecarlo.hmc import Hamiltonian, Trajectory
from eitbayes.montecarlo.metric import Patchwork
from eitbayes.priors.inclusions.atlas import Atlas
from eitbayes.priors.inclusions.conformal import CONTRAST
from eitbayes.priors.inclusions.layout import (
    inclusions_of,
    occupied,
    with_objects,
)
from eitbayes.priors.inclusions.slots import PRESENT, SLOT, SLOTS, Slots, slots_of

# How often each move is tried, against a birth's 1. Removing an object that every good
# layout has is nearly always refused, so it is tried seldom.
_FADE_WEIGHT, _CERTAIN_WEIGHT = 0.6, 0.03
# Tries at another layout in one iteration. Unless one is close, most iterations make none.
_SWITCHES, _SELDOM = 3, 8
_LOG_STEP_FACTORS = ([0.0, 0.22, 1.0], np.log([0.025, 0.6, 1.25]))  # at these quantiles
_LOG_WALK_LENGTHS = (-3.5, 0.0)
# Where each kind begins in the list of moves.
_BIRTH, _DEATH, _WALK, _FADE = 0, 1, 1 + SLOTS, 1 + 2 * SLOTS


@dataclass(frozen=True)
class ReversibleJump(Hamiltonian):
    """Trajectories leave the strays alone. Those are born, walk and die by Metropolis steps."""

    atlas: Atlas = field(kw_only=True)
    rounds: int = field(kw_only=True)

    def __call__(self, rngs: Any, state: State, iteration: int) -> tuple[State, Trajectory]:
        """One trajectory, and then the jumps. Each chain needs its own stream."""
        state, trajectory = super().__call__(rngs, state, iteration)
        position, log_density = state.position, state.log_density
        if self.atlas.has_rivals and (self.atlas.is_close or iteration % _SELDOM == 0):
            position, log_density = _switch(self.atlas, rngs, position, log_density)
        position = _jump(self.atlas, self.rounds, rngs, position, log_density)
        return State(position, *self.at(position)), trajectory

    def step_factors(self, rng: Generator, count: int) -> Array:
        """Some are tiny, since a chain can be pressed against a wall: a thin part that leaks."""
        return np.exp(np.interp(rng.random(count), *_LOG_STEP_FACTORS))


def patchwork(atlas: Atlas) -> Patchwork:
    """The charts' metrics."""
    return Patchwork([each.metric for each in atlas.charts], atlas.columns, atlas.region)


@np.errstate(all="ignore")
def _switch(
    atlas: Atlas, rngs: Sequence[Generator], theta: Array, log_density: Array
) -> tuple[Array, Array]:
    """Moves to another layout, in which objects are split, merged, added or gone."""
    bend = atlas.bend(theta, region := atlas.region(theta))
    for _ in range(_SWITCHES):
        ends = _choice(np.array([rng.random() for rng in rngs]), atlas.destinations[region])
        carried = map(atlas.carry, theta - bend, region, ends, rngs)
        flat, log_ratio = map(np.array, zip(*carried, strict=True))
        proposed = flat + (new_bend := atlas.bend(flat, ends))
        log_ratio += np.log(atlas.destinations[ends, region] / atlas.destinations[region, ends])
        log_ratio[atlas.region(proposed) != ends] = -np.inf
        proposed_density = atlas.posterior.log_joint(proposed)
        log_ratio += proposed_density + _log_arrangements(proposed)
        log_ratio -= log_density + _log_arrangements(theta)
        (theta, log_density, bend), _ = accept_or_stay(
            rngs, State(theta, log_density, bend), State(proposed, proposed_density, new_bend),
            log_ratio,
        )  # fmt: skip
        region = atlas.region(theta)
    return theta, log_density


@np.errstate(all="ignore")
def _jump(
    atlas: Atlas, rounds: int, rngs: Sequence[Generator], theta: Array, log_density: Array
) -> Array:
    region = atlas.region(theta)
    for _ in range(rounds):
        weights = _move_weights(atlas, theta, region)
        moves = _choice(np.array([rng.random() for rng in rngs]), weights)
        proposals = map(partial(_propose, atlas), rngs, theta, region, moves)
        raw, log_ratio, subject, wanted = map(np.array, zip(*proposals, strict=True))
        kind = np.digitize(moves, [_DEATH, _WALK, _FADE])
        # The rest of the body makes up for a birth or death, in the chart that lacks the object.
        sign = np.choose(kind, [1, -1, 0, 0])
        raw[sign < 0], wanted[sign < 0] = atlas.arranged(raw[sign < 0])
        raw = atlas.compensated(raw, wanted, subject, sign)
        log_ratio[(wanted >= 0) & (atlas.region(raw) != wanted)] = -np.inf
        slots_of(raw)[sign > 0, object_counts(raw[sign > 0])] = subject[sign > 0]
        proposed, arrived = atlas.arranged(raw)
        # The move back acts on the same object, wherever arranging has put it.
        slot = (slots_of(proposed) == subject[:, None]).all(axis=2).argmax(axis=1)
        back = np.choose(kind, [_DEATH + slot, _BIRTH, _WALK + slot, _FADE + slot])
        rows, back_weights = np.arange(len(theta)), _move_weights(atlas, proposed, arrived)
        log_ratio += np.log(back_weights[rows, back] / weights[rows, moves])
        proposed_density = atlas.posterior.log_joint(proposed)
        log_ratio += proposed_density + _log_arrangements(proposed)
        log_ratio -= log_density + _log_arrangements(theta)
        (theta, log_density, region), _ = accept_or_stay(
            rngs,
            State(theta, log_density, region),
            State(proposed, proposed_density, arrived),
            log_ratio,
        )
    return theta


def _move_weights(atlas: Atlas, theta: Array, region: Indices) -> Array:
    """The probability (chain, move) of a birth, then each slot's death, walk and fade."""
    held = slots_of(theta)[..., 0] != 0
    each = held * np.where(atlas.certain[region], _CERTAIN_WEIGHT, 1.0)
    stray = np.arange(SLOTS) >= atlas.counts[region, None]
    walk = each * np.where(stray, 1.0, _CERTAIN_WEIGHT)
    weights = np.column_stack([~held.all(axis=1), each, walk, _FADE_WEIGHT * held])
    return weights / weights.sum(axis=1, keepdims=True)


def _propose(
    atlas: Atlas, rng: Generator, theta: Array, region: int, move: int
) -> tuple[Array, float, Array, int]:
    """A new θ, its log Hastings factor, the object concerned, and any chart that θ must be in.

    An object that is born is not yet in θ.
    """
    fresh = rng.standard_normal(SLOT)
    fresh[0] = np.copysign(PRESENT, fresh[0])
    if move == _BIRTH:
        return theta, -_log_birth(fresh), fresh, region
    objects, slot = occupied(theta), (move - _DEATH) % SLOTS
    old = objects[slot].copy()
    if move < _WALK:
        return with_objects(theta, np.delete(objects, slot, axis=0)), _log_birth(old), old, -1
    if move >= _FADE and (kind := inclusions_of(atlas.posterior)).has_mirror and rng.random() < 0.5:
        objects[slot] = kind.mirrored(old)
        return with_objects(theta, objects), 0.0, objects[slot], -1
    # A Crank–Nicolson step, which leaves the prior alone. The shape can bear a longer one.
    length = np.full(SLOT, np.exp(rng.uniform(*_LOG_WALK_LENGTHS)))
    length[1 + CONTRAST :] **= 0.5
    if move >= _FADE:  # Only the contrast changes, at a fixed strength.
        length = np.sqrt(length) * (np.arange(SLOT) == 1 + CONTRAST)
    objects[slot, 1:] = (np.sqrt(1 - length**2) * old + length * fresh)[1:]
    log_factor = _log_birth(old) - _log_birth(objects[slot])
    return with_objects(theta, objects), log_factor, objects[slot], -1


def _choice(uniform: Array | float, probabilities: Array) -> Indices:
    totals = np.cumsum(probabilities, axis=-1).T
    return np.sum(totals <= uniform * totals[-1], axis=0)


def _log_birth(slot: Array) -> float:
    return float(-(slot[1:] @ slot[1:] + (SLOT - 1) * np.log(2 * np.pi)) / 2 - np.log(2))


def _log_arrangements(theta: Array) -> Array:
    return Slots.log_arrangements(object_counts(theta))


def object_counts(theta: Array) -> Indices:
    return np.count_nonzero(slots_of(theta)[..., 0], axis=-1)
