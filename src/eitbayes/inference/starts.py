"""Where chains start."""

from functools import partial

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.inference.climb import best_start, may_have_modes
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.diagnostics import superchain_of
from eitbayes.montecarlo.distributions import StudentT
from eitbayes.montecarlo.metric import Metric

_ATTEMPTS = 50
_NEGLIGIBLE = 15.0  # log density


def laplace(posterior: Posterior, theta: Array, freedom: float = np.inf) -> StudentT:
    """The Gaussian approximation about θ, in positions, or a t of the same shape."""
    centre = posterior.box.position(theta)
    return StudentT(centre, Metric.from_curvature(posterior.curvature(centre)), freedom)


def laplace_positions(posterior: Posterior, mode: Array, rng: Generator, count: int) -> Array:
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


def dispersed_starts(
    posterior: Posterior, mode: Array, rng: Generator, chains: int, mapper: Mapper
) -> Array:
    """Positions (chain, parameter), with one point for each group of chains.

    An image's posterior is curved, so Laplace draws lie far outside its bulk, and far apart.
    A few bounded parameters can have several modes, so there each group searches for its own.
    """
    groups = superchain_of(chains)
    modes = [mode] * (groups.max() + 1)
    if not may_have_modes(posterior.box):
        return laplace_positions(posterior, mode, rng, len(modes))[groups]
    others = np.array(list(mapper(partial(best_start, posterior, mode), rng.spawn(len(modes) - 1))))
    # A mode far below the highest holds no probability, and would only trap its chains.
    rivals = posterior.log_joint(others) > posterior.log_joint(mode[None]) - _NEGLIGIBLE
    modes[1:] = np.where(rivals[:, None], others, mode)
    return np.concatenate([laplace_positions(posterior, each, rng, 1) for each in modes])[groups]
