"""What the readings say of a field's length and contrast, in the model linearised at a mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import logsumexp

from eitbayes.arrays import Array
from eitbayes.linalg.dense import gram_matrix, whitened
from eitbayes.model.factors import (
    LEVEL_SPREAD,
    exponential_correlation,
    gaussian_correlation,
    matern_correlation,
)
from eitbayes.model.posterior import Posterior, prior_expansion
from eitbayes.priors.smooth import Correlation, LogGaussianField

# By kind: the correlation, and the lengths that it may have, as shares of the body's width.
# Each of those is as likely as any other, and so is each contrast.
FIELDS: dict[str, tuple[Correlation, Array]] = {
    "smooth": (matern_correlation, np.geomspace(0.08, 0.5, 5)),
    "rough": (exponential_correlation, np.geomspace(0.1, 0.5, 3)),
    "diffuse": (gaussian_correlation, np.array([0.12, 0.17, 0.24, 0.35, 0.6, 2.0])),
}
CONTRASTS = np.exp(np.geomspace(0.05, 3.0, 36))
_UNSEEN = 1e-4  # a ratio of signal to noise, in variance


class Scales(NamedTuple):
    """The posterior's mean log length and rms log contrast, and their integral's log evidence."""

    length: float  # in m
    contrast: float
    gain: float  # over the field that was linearised


class LinearField:
    """The readings as `slopes` @ log(σ / median) plus white noise, with all else integrated out."""

    def __init__(self, posterior: Posterior, theta: Array, known: bool):
        field, weights = posterior.kind, posterior.likelihood.weights
        assert isinstance(field, LogGaussianField)
        tangent, others = posterior.predictor.linearise(theta), slice(len(field.start), None)
        seeds = posterior.likelihood.with_gradient(tangent.predicted[None])[1][0]
        slopes = weights @ tangent.by_log.T
        gradient, curvature = prior_expansion(posterior.predictor, theta)
        curvature = (curvature + np.diag(posterior.box.spread_precision))[others, others]
        white = whitened(
            curvature, np.vstack([gradient[others], weights @ tangent.jacobian[:, others]]).T
        )
        readings = linalg.lstsq(weights.T, seeds, lapack_driver="gelsy")[0]
        readings += slopes @ np.log(tangent.conductivity / field.median)
        readings -= white[:, 0] @ white[:, 1:]
        level = slopes.sum(axis=1) * (0.0 if known else LEVEL_SPREAD)
        noise = np.eye(len(readings)) + gram_matrix(np.vstack([white[:, 1:], level]))
        both = whitened(noise, np.column_stack([readings, slopes]))
        seen, axes = linalg.eigh(gram_matrix(both[:, 1:].T), driver="evd")
        both = axes[:, seen > _UNSEEN].T @ both
        self._readings, self._slopes, self._points = both[:, 0], both[:, 1:], field.basis.points
        own = gram_matrix((self._slopes @ field.modes[:, int(not known) :]).T)
        self._own = self._log_evidence(own, np.ones(1))[0]

    def scales(
        self, correlation: Correlation, lengths: Sequence[float], contrasts: Sequence[float]
    ) -> Scales:
        """Of a field with this `correlation`, and one of these lengths (m) and contrasts."""
        variances, points, slopes = np.log(contrasts) ** 2, self._points, self._slopes
        evidence = np.array(
            [
                self._log_evidence(slopes @ correlation(points, points, each) @ slopes.T, variances)
                for each in lengths
            ]
        )
        total = logsumexp(evidence)
        shares = np.exp(evidence - total)
        return Scales(
            float(np.exp(shares.sum(axis=1) @ np.log(lengths))),
            float(np.exp(np.sqrt(shares.sum(axis=0) @ variances))),
            float(total - np.log(evidence.size) - self._own),
        )

    def _log_evidence(self, covariance: Array, factors: Array) -> Array:
        """Up to a constant, for each factor on the field's part of the readings' covariance."""
        variances, axes = linalg.eigh(covariance, driver="evd")
        total = 1 + np.outer(factors, np.maximum(variances, 0.0))
        return -np.sum((self._readings @ axes) ** 2 / total + np.log(total), axis=1) / 2
