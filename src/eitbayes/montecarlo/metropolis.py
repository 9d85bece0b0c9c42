"""Metropolis–Hastings, with any proposal."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eitbayes.arrays import Array
from eitbayes.montecarlo.chain import (
    Info,
    LogDensity,
    State,
    Streams,
    accept_or_stay,
    draw_rows,
    normal_like,
)
from eitbayes.montecarlo.distributions import Distribution
from eitbayes.montecarlo.metric import Metric

# From the streams and the positions x: new positions y, and log q(x | y) − log q(y | x).
Proposal = Callable[[Streams, Array], tuple[Array, Array | float]]

_ACCEPTANCE = 0.27
_WINDOWS = (100, 100, 200, 400, 100)


@dataclass(frozen=True)
class RandomWalk:
    """Gaussian steps, `scale` times as wide as `metric`."""

    metric: Metric
    scale: float

    def __call__(self, rngs: Streams, position: Array) -> tuple[Array, float]:
        """Propose."""
        white = normal_like(rngs, position)
        return position + self.scale * white @ self.metric.root.T, 0.0


@dataclass(frozen=True)
class Independent:
    """Fresh draws of `distribution`, wherever the chain is."""

    distribution: Distribution

    def __call__(self, rngs: Streams, position: Array) -> tuple[Array, Array]:
        """Propose."""
        new = draw_rows(rngs, len(position), self.distribution.draw)
        return new, self.distribution.log_density(position) - self.distribution.log_density(new)


@dataclass(frozen=True)
class Metropolis:
    """A kernel that needs no gradient."""

    target: LogDensity
    proposal: Proposal

    def state(self, position: Array) -> State:
        """The state of chains at `position` (chain, parameter)."""
        return State(position, self.target(position), position[:, :0])

    def __call__(self, rngs: Streams, state: State, iteration: int = 0) -> tuple[State, Info]:
        """Advance every chain by one step."""
        position, correction = self.proposal(rngs, state.position)
        proposed = self.state(position)
        with np.errstate(invalid="ignore"):
            log_ratio = proposed.log_density - state.log_density + correction
        state, acceptance = accept_or_stay(rngs, state, proposed, log_ratio)
        return state, Info(acceptance, np.zeros(len(position), dtype=bool))


def tune_random_walk(
    target: LogDensity,
    metric: Metric,
    rngs: Streams,
    position: Array,
    deadline: float = np.inf,
) -> tuple[Metropolis, State]:
    """Warm up from `position`. Returns a random walk that is shaped like the target."""
    walk = RandomWalk(metric, 2.4 / np.sqrt(position.shape[1]))
    state = Metropolis(target, walk).state(position)
    for number, window in enumerate(_WINDOWS):
        visited = []
        for count in range(window):
            state, info = Metropolis(target, walk)(rngs, state)
            change = np.exp((info.acceptance.mean() - _ACCEPTANCE) / np.sqrt(1 + count / 10))
            walk = RandomWalk(walk.metric, walk.scale * change)
            visited.append(state.position)
        if time.monotonic() > deadline:
            break
        if 0 < number < len(_WINDOWS) - 1:
            # A random walk takes about one step a dimension to forget where it was.
            draws = np.concatenate(visited[:: position.shape[1]])
            walk = RandomWalk(walk.metric.corrected_by(draws), walk.scale)
    return Metropolis(target, walk), state
