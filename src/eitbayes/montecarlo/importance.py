"""Importance sampling, and resampling of its weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.montecarlo.chain import LogDensity
from eitbayes.montecarlo.diagnostics import MAX_PARETO_K, MIN_ESS, pareto_k
from eitbayes.montecarlo.distributions import Distribution, StudentT
from eitbayes.montecarlo.integrate import Average
from eitbayes.montecarlo.metric import Metric

_ADAPTATION_ROUNDS = 6
_ADAPTATION_DRAWS = 2000


@dataclass(frozen=True)
class Weighted:
    """Draws whose weights have the target's integral as their mean."""

    position: Array  # (draw, parameter)
    log_weight: Array  # (draw,)

    @cached_property
    def weight(self) -> Array:
        """Normalised to sum to 1."""
        if not np.isfinite(self.log_weight).any():
            raise SamplingError("every draw of the proposal is excluded by the target")
        return np.exp(self.log_weight - logsumexp(self.log_weight))

    @property
    def ess(self) -> float:
        """The weights' effective sample size."""
        return float(1 / np.sum(self.weight**2))

    @cached_property
    def pareto_k(self) -> float:
        """The heaviness of the weights' tail. From 0.7 on, no average can be trusted."""
        return pareto_k(self.log_weight)

    @property
    def log_evidence(self) -> Average:
        """The log of the target's integral."""
        count = len(self.weight)
        error = np.sqrt(max(1 / self.ess - 1 / count, 0.0))
        return Average(float(logsumexp(self.log_weight) - np.log(count)), float(error))

    @property
    def is_sound(self) -> bool:
        """Whether averages can be trusted."""
        return self.ess >= MIN_ESS and self.pareto_k < MAX_PARETO_K

    def require_sound(self) -> None:
        """Raise SamplingError if the weights have collapsed."""
        if not self.is_sound:
            raise SamplingError(
                f"the weights collapsed: {len(self.weight)} draws count as {self.ess:.0f} "
                f"(needed: {MIN_ESS}), and Pareto k is {self.pareto_k:.2f} "
                f"(needed: below {MAX_PARETO_K})"
            )

    def mean(self, values: Array) -> Average:
        """The self-normalised mean of `values` (draw, ...), if the weights are sound."""
        self.require_sound()
        mean = np.tensordot(self.weight, values, 1)
        return Average(mean, np.sqrt(np.tensordot(self.weight**2, (values - mean) ** 2, 1)))

    def resample(self, rng: Generator, count: int) -> Array:
        """Sampling-importance-resampling: `count` unweighted draws, if the weights are sound."""
        self.require_sound()
        return self.choose(rng, count)

    def choose(self, rng: Generator, count: int) -> Array:
        """Draws in proportion to their weights, by systematic resampling.

        Copies lie side by side, so diagnostics for chains see them as correlated.
        """
        total = np.cumsum(self.weight)
        return self.position[
            np.searchsorted(total, (np.arange(count) + rng.random()) / count * total[-1])
        ]


def importance_sample(
    target: LogDensity, proposal: Distribution, count: int, rng: Generator
) -> Weighted:
    """`count` draws of `proposal`, weighted towards `target`."""
    position = proposal.draw(rng, count)
    return Weighted(position, target(position) - proposal.log_density(position))


def adapt_proposal(target: LogDensity, proposal: StudentT, rng: Generator) -> StudentT:
    """Move a proposal towards the target's mean and covariance, as far as the weights allow."""
    for _ in range(_ADAPTATION_ROUNDS):
        draws = importance_sample(target, proposal, _ADAPTATION_DRAWS, rng)
        # Flattening the weights keeps a few draws from setting the whole shape.
        powers = 0.7 ** np.arange(30)
        flattened = (Weighted(draws.position, power * draws.log_weight) for power in powers)
        usable = next((each for each in flattened if each.ess > 10 * len(proposal.centre)), None)
        if usable is None:
            break
        covariance = np.atleast_2d(np.cov(usable.position.T, aweights=usable.weight))
        centre = usable.weight @ usable.position
        proposal = StudentT(centre, Metric(np.linalg.cholesky(covariance)), proposal.freedom)
    return proposal
