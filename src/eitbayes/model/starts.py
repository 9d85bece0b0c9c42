"""The Laplace approximation, and where chains start."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.model.modes import best_start, may_have_modes
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.diagnostics import superchain_of
from eitbayes.montecarlo.distributions import StudentT
from eitbayes.montecarlo.hmc import Guide, Hamiltonian
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.warmup import WINDOWS, Untuned, metric_tuner

if TYPE_CHECKING:
    from eitbayes.model.posterior import Posterior

_FEW_WINDOWS = (10, 8, 12)  # of warm-up, where the curvature leaves the draws little to correct
_ROUGH_ENOUGH = 0.2  # the error of a gradient, in log density for each standard deviation
_ATTEMPTS = 50
_NEGLIGIBLE = 15.0  # log density


def laplace(posterior: "Posterior", theta: Array, freedom: float = np.inf) -> StudentT:
    """The Gaussian approximation about θ, in positions, or a t of the same shape."""
    centre = posterior.box.position(theta)
    return StudentT(centre, Metric.from_curvature(posterior.curvature(centre)), freedom)


def laplace_positions(posterior: "Posterior", mode: Array, rng: Generator, count: int) -> Array:
    """Positions (count, parameter) of the Laplace approximation that the prior allows.

    A draw that the prior excludes is made again, never clipped.
    """
    approximation, kept = laplace(posterior, mode), np.empty((0, posterior.size))
    for _ in range(_ATTEMPTS):
        positions = approximation.draw(rng, max(count, 64))
        kept = np.concatenate([kept, positions[np.isfinite(posterior.log_prior(positions))]])
        if len(kept) >= count:
            return kept[:count]
    raise InputError("the prior excludes nearly every body near the MAP. Widen its constraints")


def dispersed_starts(posterior: "Posterior", mode: Array, rng: Generator, budget: Budget) -> Array:
    """Positions (chain, parameter), with one point for each group of chains.

    An image's posterior is curved, so Laplace draws lie far outside its bulk, and far apart.
    A few bounded parameters can have several modes, so there each group searches for its own.
    """
    groups = superchain_of(budget.chains)
    modes = [mode] * (groups.max() + 1)
    if not may_have_modes(posterior.predictor):
        return laplace_positions(posterior, mode, rng, len(modes))[groups]
    search = partial(best_start, posterior, mode)
    others = np.array(list(budget.mapper(search, rng.spawn(len(modes) - 1))))
    # A mode far below the highest holds no probability, and would only trap its chains.
    rivals = posterior.log_joint(others) > posterior.log_joint(mode[None]) - _NEGLIGIBLE
    modes[1:] = np.where(rivals[:, None], others, mode)
    return np.concatenate([laplace_positions(posterior, each, rng, 1) for each in modes])[groups]


def first_hamiltonian(
    posterior: "Posterior", mode: Array, rng: Generator, budget: Budget
) -> Untuned:
    """A kernel whose metric comes from the Gauss–Newton curvature at dispersed starts."""
    starts = dispersed_starts(posterior, mode, rng, budget)
    curvatures = list(budget.mapper(posterior.curvature, np.unique(starts, axis=0)))
    metric = Metric.from_curvature(np.mean(curvatures, axis=0))
    kernel = Hamiltonian(posterior.log_density_and_gradient, metric, step_size=0.1, duration=2.0)
    kernel = guided(kernel, posterior, posterior.box.position(mode)[None])
    windows = _FEW_WINDOWS if posterior.prior.is_gaussian else WINDOWS
    return Untuned(kernel, starts, metric_tuner(posterior.curvature), windows)


def guided(kernel: Hamiltonian, posterior: "Posterior", typical: Array) -> Hamiltonian:
    """Steered in single precision, unless the readings are so exact that its rounding shows."""
    error = posterior.rough_gradient(typical) - posterior.log_density_and_gradient(typical)[1]
    white = kernel.metric.times(error, lambda each: each.root, kernel.metric.region(typical))
    if not np.linalg.norm(white, axis=1).max() < _ROUGH_ENOUGH:
        return kernel
    return replace(kernel, guide=Guide(posterior.log_density, posterior.rough_gradient))
