"""Hamiltonian Monte Carlo for chains that move in step, as SIMD lanes need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.montecarlo.blocks import Mapper, in_blocks
from eitbayes.montecarlo.chain import (
    Info,
    LogDensity,
    State,
    Streams,
    WithGradient,
    accept_or_stay,
    draw_rows,
    normal_like,
)
from eitbayes.montecarlo.metric import Curvature, Metric, Patchwork

_CURVATURE_POINTS = 16
_STEP_JITTER = (0.7, 1.1)
_DIVERGENT_ENERGY = 1000.0
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Guide(NamedTuple):
    """A quicker gradient. It may be rough: the exact log density decides what is accepted."""

    log_density: LogDensity
    gradient: Callable[[Array], Array]


class Transition(NamedTuple):
    """One step, with what warm-up needs to know of it."""

    state: State
    info: Info
    straightness: Array  # (chain,) cosine between the last velocity and the whole move
    excluded: Mask  # (chain,) the trajectory was sound, but ended outside the support

    @property
    def arrays(self) -> tuple[Array, ...]:
        """All of it, each (chain, ...)."""
        return (*self.state, *self.info, *self[2:])

    @classmethod
    def listed(cls, arrays: Sequence[Array]) -> list["Transition"]:
        """From the `arrays` of one after another."""
        parts = (arrays[at : at + 7] for at in range(0, len(arrays), 7))
        return [cls(State(*each[:3]), Info(*each[3:5]), each[5], each[6]) for each in parts]


@dataclass(frozen=True)
class Hamiltonian:
    """A kernel with a dense metric. `step_size` may differ among chains; the step count may not.

    `duration` is the mean length of a trajectory, in units in which the metric has variance 1.
    """

    target: WithGradient
    metric: Metric | Patchwork
    step_size: float | Array
    duration: float
    max_steps: int = 256
    mapper: Mapper = field(default=map)
    guide: Guide | None = None

    def state(self, position: Array) -> State:
        """The state of chains at `position` (chain, parameter)."""
        return State(position, *in_blocks(replace(self, mapper=map).at, self.mapper)(position))

    def at(self, position: Array) -> tuple[Array, Array]:
        """The log density, and the gradient that steers."""
        if self.guide is None:
            return self.target(position)
        return self.guide.log_density(position), self.guide.gradient(position)

    def __call__(self, rngs: Streams, state: State, iteration: int) -> tuple[State, Info]:
        """Advance every chain by one trajectory."""
        return self.transition(rngs, state, iteration)[:2]

    def transition(self, rngs: Streams, state: State, iteration: int) -> Transition:
        """Advance every chain by one trajectory, and say how far each had turned."""
        return self.transitions(rngs, state, range(iteration, iteration + 1))[0]

    def transitions(self, rngs: Streams, state: State, iterations: range) -> list[Transition]:
        """Several in a row. Each block of chains is one task."""

        def seed(rng: Generator, count: int) -> Array:
            return rng.integers(2**63, size=count)

        # Workers get seeds, so the streams stay here and a lost task can be done again.
        seeds = np.column_stack([draw_rows(rngs, len(state.position), seed) for _ in iterations])
        # An even spread of lengths avoids resonance, and needs no shared random stream.
        lengths = self.duration * (0.4 + 1.2 * (np.array(iterations) * _GOLDEN_RATIO % 1))
        steps = np.clip(np.ceil(lengths / np.median(self.step_size)), 1, self.max_steps)
        task = partial(replace(self, mapper=map)._advance_block, steps.astype(int))
        arrays = in_blocks(task, self.mapper)(seeds, self.step_size * np.ones(len(seeds)), *state)
        return Transition.listed(arrays)

    def _advance_block(
        self, steps: Indices, seeds: Indices, step_size: Array, *start: Array
    ) -> tuple[Array, ...]:
        state, arrays = State(*start), list[Array]()
        for count, own in zip(steps, seeds.T, strict=True):
            made = self.advance(list(map(np.random.default_rng, own)), state, step_size, count)
            state, arrays = made.state, [*arrays, *made.arrays]
        return tuple(arrays)

    def advance(
        self, rngs: Sequence[Generator], state: State, step_size: Array, steps: int
    ) -> Transition:
        """The transition of one block of chains."""
        step_size = step_size * draw_rows(rngs, len(state.position), self.step_factors)
        region, metric = self.metric.region(state.position), self.metric
        first = metric.times(normal_like(rngs, state.position), lambda m: m.whitening, region)
        *end, last = leapfrog(
            self.at, metric, steps, state.position, state.gradient, first, step_size[:, None],
            region, self.guide and self.guide.gradient,
        )  # fmt: skip
        proposal = State(*end)
        with np.errstate(all="ignore"):
            proposal.log_density[metric.region(proposal.position) != region] = -np.inf
            white, last_white = (metric.times(p, lambda m: m.root, region) for p in (first, last))
            kinetic_gain = 0.5 * (np.sum(last_white**2, axis=1) - np.sum(white**2, axis=1))
            log_ratio = proposal.log_density - state.log_density - kinetic_gain
            moved = metric.times(
                proposal.position - state.position, lambda m: m.whitening.T, region
            )
            norms = np.linalg.norm(moved, axis=1) * np.linalg.norm(last_white, axis=1)
            straightness = np.nan_to_num(np.sum(moved * last_white, axis=1) / norms)
        # Ending outside the support is a plain rejection, unless the momentum blew up as well.
        excluded = np.isneginf(proposal.log_density) & (kinetic_gain < _DIVERGENT_ENERGY)
        diverged = ~(excluded | (-log_ratio < _DIVERGENT_ENERGY))
        state, acceptance = accept_or_stay(rngs, state, proposal, log_ratio)
        return Transition(state, Info(acceptance, diverged), straightness, excluded)

    def retuned(
        self, state: State, positions: Array, curvature: Curvature | None, correct: bool
    ) -> tuple[Self, State]:
        """With a metric from `positions` (draw, chain, parameter).

        It is from `curvature` at the chains and, if asked, corrected by their covariance.
        """
        metric = self.metric
        assert isinstance(metric, Metric)
        if curvature is not None:
            points = positions[-1, :: max(1, positions.shape[1] // _CURVATURE_POINTS)]
            metric = Metric.averaged(curvature, points, self.mapper)
        metric = metric.corrected_by(np.concatenate(positions)) if correct else metric
        return replace(self, metric=metric), state

    def step_factors(self, rng: Generator, count: int) -> Array:
        """Random ones let a chain leave a place that is too curved for the usual step."""
        return rng.uniform(*_STEP_JITTER, count)


def leapfrog(
    target: WithGradient, metric: Metric | Patchwork, steps: int,
    position: Array, gradient: Array, momentum: Array, step_size: Array, region: Indices,
    steer: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array, Array, Array]:  # fmt: skip
    """The position, log density, gradient and momentum after `steps` steps.

    `steer` gives the gradient alone, which is all that the steps between need.
    """
    with np.errstate(all="ignore"):
        momentum = momentum - step_size / 2 * gradient
        for left in reversed(range(steps)):
            momentum += step_size * gradient
            position = position + step_size * metric.velocity(momentum, region)
            if left and steer:
                gradient = steer(position)
            else:
                log_density, gradient = target(position)
        return position, log_density, gradient, momentum + step_size / 2 * gradient
