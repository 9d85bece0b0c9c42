"""Hamiltonian Monte Carlo (Neal, 2011) for chains that move in step, as SIMD lanes need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices, Mask, golden_sequence
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.chain import (
    LogDensity,
    State,
    Streams,
    WithGradient,
    accept_or_stay,
    draw_rows,
    normal_like,
)
from eitbayes.montecarlo.metric import Metric, Patchwork

_STEP_JITTER = (0.7, 1.1)
_DIVERGENT_ENERGY = 1000.0


class Guide(NamedTuple):
    """A quicker gradient. It may be rough: the exact log density decides what is accepted."""

    log_density: LogDensity
    gradient: Callable[[Array], Array]


class Trajectory(NamedTuple):
    """How one step went: the fields of `Info`, and what warm-up needs to know."""

    acceptance: Array
    diverged: Mask
    straightness: Array  # (chain,) cosine between the last velocity and the whole move
    excluded: Mask  # (chain,) the trajectory was sound, but ended outside the support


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
    guide: Guide | None = None

    def state(self, position: Array) -> State:
        """The state of chains at `position` (chain, parameter)."""
        return State(position, *in_blocks(self.at)(position))

    def at(self, position: Array) -> tuple[Array, Array]:
        """The log density, and the gradient that steers."""
        if self.guide is None:
            return self.target(position)
        return self.guide.log_density(position), self.guide.gradient(position)

    def __call__(self, rngs: Streams, state: State, iteration: int) -> tuple[State, Trajectory]:
        """Advance every chain by one trajectory."""
        # An even spread of lengths avoids resonance, and needs no shared random stream.
        length = self.duration * (0.4 + 1.2 * golden_sequence(iteration))
        steps = int(np.clip(np.ceil(length / np.median(self.step_size)), 1, self.max_steps))
        step_size = self.step_size * draw_rows(rngs, len(state.position), self.step_factors)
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
        return state, Trajectory(acceptance, diverged, straightness, excluded)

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
