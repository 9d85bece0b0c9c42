"""Maximum likelihood and least squares: the best fit in the prior's allowed set."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.errors import InputError
from eitbayes.inference.calibration import Calibrator
from eitbayes.inference.error_budget import Errors
from eitbayes.inference.fit import Fit
from eitbayes.linalg.dense import inverse
from eitbayes.model.factors import Factor
from eitbayes.model.noise import GaussianNoise, Noise

_WORST_CONDITION = 1e10


def maximum_likelihood(calibrator: Calibrator, fit: Fit) -> Fit:
    """The θ that makes the readings most probable, with the errors frozen as in `fit`."""
    _require_determined(fit)
    return calibrator.refit(fit, fit.posterior.prior.flattened())


def least_squares(
    calibrator: Calibrator, fit: Fit, weights: ArrayLike | None, penalty: Factor | None
) -> Fit:
    """argmin (U − V)ᵀ W (U − V) − log `penalty`, with the contacts fixed as in `fit`.

    `weights` is W in 1/V²: a scalar, a diagonal or a matrix. By default all readings count alike,
    each with half the inverse of the mean error variance.
    """
    if penalty is None:
        _require_determined(fit)
    errors, prior = fit.errors, fit.posterior.prior
    weights = 0.5 / errors.variance.mean() if weights is None else weights
    matrix = GaussianNoise.checked(weights, errors.readout, "weights").own
    covariance = 0.5 / matrix if matrix.ndim == 1 else 0.5 * inverse(matrix)
    weighted = Errors.of(errors.readout, errors.readings, None, Noise(covariance))
    weighted = replace(weighted, baseline=errors.baseline)
    best = calibrator.refit(fit, prior.flattened(penalty), weighted, hold_others=True)
    # The weights are a choice, not a claim about the noise, so the verdict keeps the real errors.
    return replace(best, errors=errors)


def _require_determined(fit: Fit) -> None:
    posterior = fit.posterior
    size, jacobian = posterior.prior.size, posterior.predictor.linearise(fit.mode).jacobian
    columns = posterior.likelihood.weights @ jacobian[:, :size]
    values = np.linalg.svd(
        columns / (np.linalg.norm(columns, axis=0) + np.finfo(float).tiny), compute_uv=False
    )
    determined = int((values**2 > values[0] ** 2 / _WORST_CONDITION).sum())
    if determined < size:
        raise InputError(
            f"the readings do not determine this estimate: they fix at most {determined} of its "
            f"{size} unknowns. Use a prior with a few unknowns, such as anomaly, or the MAP"
        )
