"""What each method of inference gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.inference.fit import Fit
from eitbayes.inference.quantities import Quantities
from eitbayes.montecarlo.diagnostics import Diagnostics
from eitbayes.montecarlo.metric import Metric
from eitbayes.results.objects import Found

_LAPLACE_ATTEMPTS = 50


@dataclass(frozen=True)
class Estimate:
    """Draws, or none for the MAP, with the objects in them."""

    objects: list[Found]
    theta: Array | None = None  # (chain, draw, parameter)
    values: dict[str, Array] = field(default_factory=dict)  # see `Quantities`
    diagnostics: Diagnostics | None = None
    sample_stats: dict[str, Array] = field(default_factory=dict)  # each (chain, draw)
    sampler: dict[str, Any] = field(default_factory=dict)  # its name and tuning, for the report
    failure: str | None = None  # why there is no answer


def map_estimate(fit: Fit, quantities: Quantities) -> Estimate:
    """The mode alone."""
    return Estimate(quantities.objects(quantities.of(fit.mode[None])), failure=_unsettled(fit))


def laplace_estimate(
    fit: Fit, quantities: Quantities, rng: np.random.Generator, draws: int
) -> Estimate:
    """Independent draws from the Gaussian approximation at the mode."""
    theta = fit.posterior.box.parameters(laplace_positions(fit, rng, draws))[None]
    values = quantities.of(theta)
    return Estimate(quantities.objects(values), theta, values, failure=_unsettled(fit))


def laplace_positions(fit: Fit, rng: np.random.Generator, count: int) -> Array:
    """Positions (count, parameter) that the prior allows, from the Gaussian at the mode.

    A draw that the prior excludes is made again, never clipped.
    """
    posterior = fit.posterior
    centre = posterior.box.position(fit.mode)
    root = Metric.from_curvature(posterior.curvature(centre)).root
    kept = np.empty((0, posterior.size))
    for _ in range(_LAPLACE_ATTEMPTS):
        positions = centre + rng.standard_normal((max(count, 64), posterior.size)) @ root.T
        kept = np.concatenate([kept, positions[np.isfinite(posterior.log_prior(positions))]])
        if len(kept) >= count:
            return kept[:count]
    raise InputError("the prior excludes nearly every body near the MAP. Widen its constraints")


def _unsettled(fit: Fit) -> str | None:
    return None if fit.settled else "The optimiser did not reach the MAP."
