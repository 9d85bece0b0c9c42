"""Simulated annealing: the highest point of a density that has no gradient."""

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.montecarlo.chain import LogDensity
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.metropolis import Metropolis, RandomWalk

_CHAINS = 32
_POWERS = np.geomspace(0.3, 1e4, 16)
_STEPS = 20


def anneal(target: LogDensity, start: Array, metric: Metric, rng: Generator) -> Array:
    """The best point found from `start` (parameter,), for a target about as wide as `metric`."""
    best, scale = start, 2.4 / np.sqrt(len(start))
    for power in _POWERS:
        width = Metric(metric.root / np.sqrt(power))

        def sharpened(position: Array, power: float = power) -> Array:
            return power * target(position)

        state = Metropolis(sharpened, RandomWalk(width, scale)).state(np.tile(best, (_CHAINS, 1)))
        highest = state.log_density[0]
        for _ in range(_STEPS):
            state, info = Metropolis(sharpened, RandomWalk(width, scale))(rng, state)
            scale *= np.exp(info.acceptance.mean() - 0.3)
            if state.log_density.max() > highest:
                best, highest = state.position[state.log_density.argmax()], state.log_density.max()
    return best
