"""The evidence: how probable a model made the readings."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from eitbayes.inference.samplers import prior_shape
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.chain import LogDensity
from eitbayes.montecarlo.integrate import Average
from eitbayes.montecarlo.smc import tempered_smc
from eitbayes.progress import Status

_RUNS = 8
_PARTICLES = 400


def log_evidence(posterior: Posterior, budget: Budget) -> Average:
    """The log density of the readings (V), with its error, from independent tempered runs."""
    base, rng = prior_shape(posterior), budget.streams(1)[0]

    def log_integral(density: LogDensity) -> Average:
        runs: list[float] = []
        budget.progress(Status("Integrating"))
        tempered = partial(tempered_smc, in_blocks(density, rows=64), base, _PARTICLES)
        for run in budget.mapper(tempered, rng.spawn(_RUNS), [budget.deadline] * _RUNS):
            runs.append(run.log_evidence.value)
            budget.progress(Status("Integrating", len(runs) / _RUNS))
        return Average(logsumexp(runs) - np.log(_RUNS), np.std(runs, ddof=1) / np.sqrt(_RUNS))

    # Factors and constraints leave the prior unnormalised.
    joint, prior = log_integral(posterior.log_density), log_integral(posterior.log_prior)
    return Average(float(joint.value - prior.value), float(np.hypot(joint.error, prior.error)))
