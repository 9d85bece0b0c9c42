"""A Markov kernel for inclusions: trajectories within a layout, and jumps that change it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.chain import State, accept_or_stay
from eitbayes.montecarlo.diagnostics import superchain_of
from eitbayes.montecarlo.hmc import Hamiltonian, Transition
from eitbayes.montecarlo.metric import Curvature, Metric, Patchwork
from eitbayes.priors.inclusions.atlas import Atlas, Chart, chart
from eitbayes.priors.inclusions.conformal import CONTRAST
from eitbayes.priors.inclusions.layout import (
    Layout,
    inclusions_of,
    occupied,
    same,
    settle,
    with_objects,
)
from eitbayes.priors.inclusions.search import NEGLIGIBLE
from eitbayes.priors.inclusions.slots import PRESENT, SLOT, SLOTS, Inclusions, slots_of

# Jumps after each trajectory: if the number of objects is sure, seldom differs, or often does.
# In 3D, where the solves are all the cost, a jump is cheap beside a trajectory.
_ROUNDS, _OFTEN = {2: (3, 7, 10), 3: (6, 14, 24)}, 0.03
# How often each move is tried, against a birth's 1. A certain object seldom dies.
_JUMP_WEIGHT, _FADE_WEIGHT, _CERTAIN_WEIGHT = 0.5, 0.6, 0.03
_LOG_STEP_FACTORS = ([0.0, 0.22, 1.0], np.log([0.025, 0.6, 1.25]))  # at these quantiles
_LOG_WALK_LENGTHS = (-3.5, 0.0)
_ENOUGH_DRAWS, _CURVATURE_POINTS, _NEW_CHARTS = 30, 8, 4
_MOST_CHARTS, _MOST_STEPS = 10, {2: 48, 3: 24}
# Where each kind begins in the list of moves.
_BIRTH, _JUMP, _DEATH, _WALK, _FADE = 0, 1, 2, 2 + SLOTS, 2 + 2 * SLOTS


@dataclass(frozen=True)
class Jumping(Hamiltonian):
    """Trajectories leave the strays alone. Those are born, walk and die by Metropolis steps."""

    atlas: Atlas = field(kw_only=True)
    rounds: int = field(kw_only=True)

    def advance(
        self, rngs: Sequence[Generator], state: State, step_size: Array, steps: int
    ) -> Transition:
        """One trajectory, and then the jumps."""
        transition = super().advance(rngs, state, step_size, steps)
        position = _jump(self.atlas, self.rounds, rngs, *transition.state[:2])
        return transition._replace(state=State(position, *self.at(position)))

    def step_factors(self, rng: Generator, count: int) -> Array:
        """Some are tiny, since a chain can be pressed against a wall: a thin part that leaks."""
        return np.exp(np.interp(rng.random(count), *_LOG_STEP_FACTORS))

    def retuned(
        self, state: State, positions: Array, curvature: Curvature | None, correct: bool
    ) -> tuple[Self, State]:
        """Each chart learns from its own draws, and strays that persist get a chart."""
        draws, posterior = np.concatenate(positions), self.atlas.posterior
        region, charts = self.atlas.region(draws), []
        for index, old in enumerate(self.atlas.charts):
            own, columns = draws[region == index], self.atlas.columns[index]
            if correct and len(own) >= _ENOUGH_DRAWS:
                points = own[-1 :: -(len(own) // _CURVATURE_POINTS)][:_CURVATURE_POINTS]
                curvature = partial(_curvature, posterior, columns)
                metric = Metric.averaged(curvature, points, self.mapper)
                centre = old.centre.copy()
                centre[columns] = own[:, columns].mean(axis=0)
                old = old._replace(centre=centre, metric=metric.corrected_by(own[:, columns]))
            charts.append(old)
        atlas = Atlas(posterior, [*self._new_charts(positions), *charts])
        differing = 1 - np.bincount(_counts(draws)).max() / len(draws)
        unsure = int(atlas.has_rivals or differing > 0) + int(correct and differing > _OFTEN)
        rounds = _ROUNDS[posterior.predictor.mesh.dimension][unsure]
        kernel = replace(self, atlas=atlas, metric=patchwork(atlas), rounds=rounds)
        return kernel, kernel.state(atlas.arranged(state.position)[0])

    def _new_charts(self, positions: Array) -> list[Chart]:
        atlas, posterior = self.atlas, self.atlas.posterior
        strays = (
            _counts(positions) - atlas.counts[np.array([atlas.region(each) for each in positions])]
        )
        lasting = positions[-1, (strays[-3:] > 0).all(axis=0)][:_NEW_CHARTS]
        known, new = [each.layout for each in atlas.charts], []
        floor = max(each.log_evidence for each in known) - NEGLIGIBLE / 2
        for layout in self.mapper(partial(settle, posterior), lasting):
            if layout.log_evidence > floor and not any(same(layout, each) for each in known):
                known.append(layout)
                new.append(chart(posterior, layout, np.random.default_rng(0)))
        return new


def jumping_kernel(
    posterior: Posterior, layouts: list[Layout], rng: Generator, chains: int, mapper: Mapper
) -> tuple[Hamiltonian, Array]:
    """A kernel for the `layouts` that matter, best first, and where its chains start.

    Each group of chains starts in another of the best layouts, or from another draw of the best.
    """
    layouts = layouts[:_MOST_CHARTS]
    rivals = sum(each.log_evidence > layouts[0].log_evidence - NEGLIGIBLE / 2 for each in layouts)
    if all(len(each.sites) for each in layouts):
        layouts.append(settle(posterior, with_objects(layouts[0].theta, []), 1))
    charts = list(mapper(partial(chart, posterior), layouts, rng.spawn(len(layouts))))
    atlas = Atlas(posterior, charts)
    starts = [
        charts[group % rivals].draws[group % len(charts[0].draws)]
        for group in superchain_of(chains)
    ]
    target, dimension = posterior.log_density_and_gradient, posterior.predictor.mesh.dimension
    kernel = Jumping(
        target, patchwork(atlas), 0.1, 2.0, _MOST_STEPS[dimension], mapper,
        atlas=atlas, rounds=_ROUNDS[dimension][1],
    )  # fmt: skip
    return kernel, atlas.arranged(np.array(starts))[0]


def _curvature(posterior: Posterior, columns: Indices, theta: Array) -> Array:
    return posterior.curvature(theta)[np.ix_(columns, columns)]


def patchwork(atlas: Atlas) -> Patchwork:
    """The charts' metrics."""
    return Patchwork([each.metric for each in atlas.charts], atlas.columns, atlas.region)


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
        kind = np.digitize(moves, [_JUMP, _DEATH, _WALK, _FADE])
        # The rest of the body makes up for a birth or death, in the chart that lacks the object.
        sign = np.choose(kind, [1, 0, -1, 0, 0])
        raw[sign < 0], wanted[sign < 0] = atlas.arranged(raw[sign < 0])
        raw = atlas.amended(raw, wanted, subject, sign)
        log_ratio[(wanted >= 0) & (atlas.region(raw) != wanted)] = -np.inf
        slots_of(raw)[sign > 0, _counts(raw[sign > 0])] = subject[sign > 0]
        proposed, arrived = atlas.arranged(raw)
        # The move back acts on the same object, wherever arranging has put it.
        slot = (slots_of(proposed) == subject[:, None]).all(axis=2).argmax(axis=1)
        back = np.choose(kind, [_DEATH + slot, _JUMP, _BIRTH, _WALK + slot, _FADE + slot])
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
    """The probability (chain, move) of a birth, a jump, then each slot's death, walk and fade."""
    held = slots_of(theta)[..., 0] != 0
    each = held * np.where(atlas.certain[region], _CERTAIN_WEIGHT, 1.0)
    jump = np.full(len(theta), _JUMP_WEIGHT * atlas.has_rivals)
    stray = np.arange(SLOTS) >= atlas.counts[region, None]
    walk = each * np.where(stray, 1.0, _CERTAIN_WEIGHT)
    weights = np.column_stack([~held.all(axis=1), jump, each, walk, _FADE_WEIGHT * held])
    return weights / weights.sum(axis=1, keepdims=True)


def _propose(
    atlas: Atlas, rng: Generator, theta: Array, region: int, move: int
) -> tuple[Array, float, Array, int]:
    """A new θ, its log Hastings factor, the object concerned, and any chart that θ must be in.

    An object that is born is not yet in θ.
    """
    if move == _JUMP:
        end = int(_choice(rng.random(), atlas.destinations[region]))
        moved, log_factor = atlas.carry(theta, region, end, rng)
        log_factor += np.log(atlas.destinations[end, region] / atlas.destinations[region, end])
        return moved, log_factor, np.zeros(SLOT), end
    fresh = rng.standard_normal(SLOT)
    fresh[0] = np.copysign(PRESENT, fresh[0])
    if move == _BIRTH:
        return theta, -_log_birth(fresh), fresh, region
    objects, slot = occupied(theta), (move - _DEATH) % SLOTS
    old = objects[slot].copy()
    if move < _WALK:
        return with_objects(theta, np.delete(objects, slot, axis=0)), _log_birth(old), old, -1
    if move >= _FADE and (own := inclusions_of(atlas.posterior)).has_mirror and rng.random() < 0.5:
        objects[slot] = own.mirrored(old)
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
    return Inclusions.log_arrangements(_counts(theta))


def _counts(theta: Array) -> Indices:
    return np.count_nonzero(slots_of(theta)[..., 0], axis=-1)
