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
_UNSEEN = 1e-5  # a ratio of signal to noise, in variance


class Scales(NamedTuple):
    """The posterior's mean log length and rms log contrast, and their integral's log evidence."""

    length: float  # in m
    contrast: float
    gain: float  # over the field that was linearised


class LinearField:
    """The readings as `slopes` @ log(σ / median) plus white noise, with all else integrated out."""

    def __init__(self, posterior: Posterior, theta: Array, known: bool):
        field, predictor = posterior.kind, posterior.predictor
        assert isinstance(field, LogGaussianField)
        tangent, others = predictor.linearise(theta), slice(len(field.start), None)
        gradient, curvature = prior_expansion(predictor, theta)
        curvature = (curvature + np.diag(posterior.box.spread_precision))[others, others]
        white = whitened(curvature, np.vstack([gradient[others], tangent.jacobian[:, others]]).T)
        # The unknowns are the others and the level, all standard normal, and then the field.
        level = tangent.by_log.sum(axis=0) * (0.0 if known else LEVEL_SPREAD)
        slopes = np.vstack([white[:, 1:], level, tangent.by_log])
        now = np.r_[-white[:, 0], 0.0, np.log(tangent.conductivity / field.median)]
        information = gram_matrix(posterior.likelihood.weights @ slopes.T)
        seeds = posterior.likelihood.with_gradient(tangent.predicted[None])[1][0]
        information = np.column_stack([information, slopes @ seeds + information @ now])
        count = len(white) + 1
        shared = whitened(np.eye(count) + information[:count, :count], information[:count, count:])
        left = information[count:, count:] - shared[:, :-1].T @ shared
        root, order, rank, _ = linalg.lapack.dpstrf(left[:, :-1], tol=_UNSEEN)
        root, self._points = np.triu(root[:rank]), field.basis.points
        self._slopes = root[:, np.argsort(order)]
        self._readings = linalg.solve_triangular(root[:, :rank], left[order[:rank] - 1, -1], "T")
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
