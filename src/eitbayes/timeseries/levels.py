"""Gaussian errors of a change, and their levels by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array
from eitbayes.linalg.dense import gram_matrix, inverse, inverse_and_volume

STEPS = 20
LEAST_NOISE = 2e-5  # of a reading
# The prior of an even change, as a multiple of the rms change. It is so wide that none is ever
# explained away.
FREE_LEVEL = 10.0
_SETTLED = 0.05  # in log evidence
_STEP_LIMITS = (0.05, 10.0)  # factors on a variance
_UNREPEATED = 1e-6  # A reading with less freedom than this is repeated by no other.
_MISSING = 1e4  # the variance that drowns a reading, whose changes are of order one


class Reduced(NamedTuple):
    """The fewer numbers that any body can give, as weighted least squares finds them."""

    matrix: Array  # (seen, readings)
    noise: Array  # (seen, seen): their covariance
    breach: float  # the error of a usual reading, as far as reciprocity shows it


class Evidence(NamedTuple):
    """Of values ~ N(0, known + Σ variance · shape)."""

    variances: Array  # (term,)
    covariance: Array
    precision: Array
    log_evidence: float


def reduced(
    reciprocal: Array, change: Array, variance: Array, shrinking: Array | float = 1.0
) -> Reduced:
    """For a `change` (readings,), NaN where missing, whose noise has at least this `variance`.

    What breaks reciprocity is error, and as much again is hidden in what obeys it. So each
    reading's variance is the mean of the usual one and its own squared breach. A breach counts
    for less where the scale is `shrinking`.
    """
    present = ~np.isnan(change)
    rows = reciprocal[present]
    fitted = rows if present.all() else rows @ np.linalg.pinv(gram_matrix(rows), hermitian=True)
    breach = change[present] - fitted @ (change[present] @ rows)
    breach *= np.broadcast_to(shrinking, change.shape)[present]
    freedom, variances = 1 - np.vecdot(fitted, rows), np.where(present, variance, _MISSING)
    typical = 0.0
    if (repeated := freedom > _UNREPEATED).any():
        squares, at = breach[repeated] ** 2 / freedom[repeated], np.flatnonzero(present)[repeated]
        typical = np.median(squares) / ndtri(0.75) ** 2
        usual = np.maximum(variance[at], typical)
        variances[at] = (usual + squares) / 2
    # The spread of the weights is limited, so that the normal equations can be solved.
    variances = np.minimum(variances, 1e10 * variances.min())
    noise = inverse(gram_matrix(reciprocal / np.sqrt(variances)[:, None]))
    return Reduced(noise @ (reciprocal.T / variances), noise, float(np.sqrt(typical)))


def fit_levels(
    values: Array, known: Array, shapes: Array, variances: Array | None = None,
    steps: int = STEPS, greatest: Array | float = np.inf,
) -> Evidence:  # fmt: skip
    """The factors on `shapes` (term, seen, seen) that best explain `values` (seen,).

    The steps are MacKay's (Neural Computation 4, 415, 1992), for a prior that is flat in each
    standard deviation. So a term that the values do not show keeps the size that they could hide.
    """
    if variances is None:
        total = values @ values + np.median(np.diag(known))
        variances = np.minimum(total / np.trace(shapes, axis1=1, axis2=2) / len(shapes), greatest)
    flat, gain = shapes.reshape(len(shapes), -1), np.inf
    for left in range(steps, -1, -1):
        covariance = known + (variances @ flat).reshape(known.shape)
        precision, log_volume = inverse_and_volume(covariance)
        pull = precision @ values
        if not left or gain < _SETTLED:
            break
        found, freedom = (
            1 + variances * (shapes @ pull @ pull),
            variances * (flat @ precision.ravel()),
        )
        factors = np.minimum(np.clip(found / freedom, *_STEP_LIMITS), greatest / variances)
        variances, gain = variances * factors, np.abs((found - freedom) * np.log(factors)).sum() / 2
    return Evidence(variances, covariance, precision, float(log_volume - values @ pull / 2))
