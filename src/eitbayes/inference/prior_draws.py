"""Draws of a prior alone."""

from functools import partial

import numpy as np
from numpy.random import Generator

from eitbayes import montecarlo as mc
from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.model.prior import Prior
from eitbayes.montecarlo.chain import Kernel

_REJECTION_ROUNDS = 40
_CHAINS = 16
_SECONDS = 60.0
_MONITORED = 24


@np.errstate(all="ignore")
def draw_prior(prior: Prior, count: int, rng: Generator) -> Array:
    """θ (count, parameter): exact if the only factors are constraints, or else from chains."""
    kind = prior.parameterisation
    kept = np.empty((0, prior.size))
    for _ in range(0 if prior.densities else _REJECTION_ROUNDS):
        if (theta := kind.exact_draws(count, rng)) is None:
            break
        if prior.constraints or kind.is_standard:  # A kind's own draws are all allowed bodies.
            theta = theta[np.isfinite(prior.log_density(theta))]
        kept = np.concatenate([kept, theta])
        if len(kept) >= count:
            return kept[:count]
    positions = np.concatenate(_chains(prior, rng))
    return prior.box.parameters(positions[np.linspace(0, len(positions) - 1, count).astype(int)])


def _chains(prior: Prior, rng: Generator) -> Array:
    box, budget = prior.box, mc.Budget(seconds=_SECONDS)
    start = box.position(prior.start)
    curvature = partial(box.curvature, prior.curvature)
    metric, starts = mc.Metric.from_curvature(curvature(start)), np.tile(start, (_CHAINS, 1))

    def with_gradient(theta: Array) -> tuple[Array, Array]:
        sigma = prior.parameterisation.conductivity(theta)
        return prior.log_density(theta, sigma), prior.gradient(theta, sigma)

    def check(positions: Array) -> mc.Diagnostics:
        # On half of the draws, so that those handed out are nearly independent.
        return mc.diagnose(positions[:, positions.shape[1] // 2 :, :: -(-prior.size // _MONITORED)])

    kernel: Kernel
    if prior.has_gradient:
        first = mc.Hamiltonian(partial(box.with_gradient, with_gradient), metric, 0.1, 2.0)
        kernel, state = mc.warm_up(
            first, rng, first.state(starts), mc.metric_tuner(curvature), budget=budget
        )
    else:
        target = partial(box.log_density, prior.log_density)
        kernel, state = mc.tune_random_walk(target, metric, rng, starts, budget.deadline)
    positions = mc.run_chains(kernel, rng, state, check, budget=budget).position
    if not check(positions).converged:
        raise SamplingError("chains on the prior alone did not converge")
    return positions
