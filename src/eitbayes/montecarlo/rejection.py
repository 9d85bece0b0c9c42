"""Rejection sampling."""

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.montecarlo.chain import LogDensity
from eitbayes.montecarlo.distributions import Distribution
from eitbayes.montecarlo.importance import importance_sample

_BATCH = 2048


class BoundViolatedError(SamplingError):
    """The target rose above the envelope. `log_ratio` is the value that was found."""

    def __init__(self, log_ratio: float, log_bound: float):
        super().__init__(
            f"log(target / proposal) reached {log_ratio:.4g}, above its bound {log_bound:.4g}"
        )
        self.log_ratio = log_ratio


def rejection_sample(
    target: LogDensity,
    proposal: Distribution,
    log_bound: float,
    count: int,
    rng: Generator,
    max_proposals: int = 1_000_000,
) -> Array:
    """Exact, independent draws (count, parameter), if target ≤ exp(`log_bound`) · proposal."""
    kept, accepted = [], 0
    for _ in range(0, max_proposals, _BATCH):
        draws = importance_sample(target, proposal, _BATCH, rng)
        if (highest := draws.log_weight.max()) > log_bound:
            raise BoundViolatedError(highest, log_bound)
        kept.append(draws.position[draws.log_weight - log_bound > -rng.exponential(size=_BATCH)])
        accepted += len(kept[-1])
        if accepted >= count:
            return np.concatenate(kept)[:count]
    raise SamplingError(f"only {accepted} of {max_proposals} proposals were accepted")
