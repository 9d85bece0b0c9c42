"""Judging the model: could it have given these readings, and how much is the prior's doing?"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.geometry.grid import view
from eitbayes.inference.calibration import Calibrator
from eitbayes.inference.fit import Fit
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.inference.quantities import prior_variables
from eitbayes.model.prior import Prior
from eitbayes.montecarlo.blocks import in_blocks

_DRAWS = 200
PIXELS = 40


def predictive_p_values(fit: Fit, theta: Array, rng: Generator) -> tuple[float, Array]:
    """How often replicated readings miss a draw by more than the real ones: overall, and (L,).

    The miss is the sum of squared, standardised residuals. An electrode's is over the readings
    that it drives or measures. Only a value near 0 is bad news.
    """
    errors = fit.errors
    real = errors.residual(in_blocks(fit.predicted)(_thinned(theta)))
    protocol, present = errors.readout.protocol, errors.readout.present
    involved = ((protocol.weights != 0) | (protocol.currents[:, None] != 0))[present]
    groups = np.column_stack([np.ones(len(involved)), involved])
    real_miss, replicated_miss = (
        (each**2 / errors.total_variance) @ groups for each in (real, errors.draw(rng, len(real)))
    )
    p_values = np.where(groups.any(axis=0), (replicated_miss >= real_miss).mean(axis=0), np.nan)
    return float(p_values[0]), p_values[1:]


def narrowing(fit: Fit, theta: Array, probes: Array, rng: Generator) -> Array:
    """An image of the posterior's spread over the prior's, of log(σ / background)."""
    prior, grid = fit.posterior.prior, view(fit.posterior.predictor.mesh, PIXELS)
    spreads = []
    for draws in (_thinned(theta, 4)[:, : prior.size], draw_prior(prior, 4 * _DRAWS, rng)):
        values = prior_variables(prior, draws, probes)
        spreads.append(
            np.log(
                prior.parameterisation.field_at(prior.basis, values, grid.points)
                / values["background"]
            ).std(axis=1)
        )
    return grid.image(spreads[0] / np.where(spreads[1] > 1e-9, spreads[1], np.nan))


def sensitivity(
    calibrator: Calibrator, fit: Fit, variants: Mapping[str, Prior], probes: Array
) -> dict[str, Array]:
    """Images of the MAP under each variant of the prior, with frozen errors, over the MAP."""
    grid = view(fit.posterior.predictor.mesh, PIXELS)

    def image(each: Fit) -> Array:
        prior = each.posterior.prior
        values = prior_variables(prior, each.mode[None, : prior.size], probes)
        return grid.image(prior.parameterisation.field_at(prior.basis, values, grid.points)[:, 0])

    original = image(fit)
    return {
        name: image(calibrator.refit(fit, prior)) / original for name, prior in variants.items()
    }


def _thinned(theta: Array, times: int = 1) -> Array:
    rows = theta.reshape(-1, theta.shape[-1])
    return rows[:: max(1, len(rows) // (times * _DRAWS))]
