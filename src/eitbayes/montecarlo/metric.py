"""The shape of the target, as a kernel assumes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array
from eitbayes.linalg.dense import whitener

# Neighbouring warm-up draws are correlated, so this many count as one.
_DRAWS_PER_INDEPENDENT = 2


@dataclass(frozen=True)
class Metric:
    """A covariance root @ root.T. A row of white noise times root.T is a step of that shape."""

    root: Array

    @classmethod
    def from_curvature(cls, curvature: Array) -> "Metric":
        """The covariance of a Gaussian with this negative Hessian."""
        return cls(whitener(curvature).T)

    @cached_property
    def covariance(self) -> Array:
        """(parameter, parameter)."""
        return self.root @ self.root.T

    @cached_property
    def whitening(self) -> Array:
        """The inverse of the root."""
        return np.linalg.inv(self.root)

    def corrected_by(self, draws: Array) -> "Metric":
        """Move towards the covariance of `draws` (draw, parameter), as far as they justify.

        If this metric were right, the draws' whitened variances would still scatter between
        the Marchenko–Pastur edges. Only what lies beyond those edges is believed.
        """
        white = (draws - draws.mean(axis=0)) @ self.whitening.T
        variances, directions = np.linalg.eigh(white.T @ white / len(draws))
        scatter = np.sqrt(_DRAWS_PER_INDEPENDENT * draws.shape[1] / len(draws))
        believed = np.maximum(variances / (1 + scatter) ** 2, 1.0)
        if scatter < 1:
            believed *= np.clip(variances / (1 - scatter) ** 2, 1e-4, 1.0)
        return Metric(self.root @ directions * np.sqrt(believed))
