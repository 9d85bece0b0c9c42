"""A smooth field that can hold a body of gas."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.priors.smooth import LogGaussianField

_KNEE, _DEEPEST = 0.35, 12.0  # in log conductivity


class SteepField(LogGaussianField):
    """Log-Gaussian above the median. Below it, σ falls ever faster with the Gaussian field.

    A field of modest amplitude can then hold a body of gas with a sharp edge.
    """

    takes_single_precision = False

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self.median * np.exp(self.steepened(theta @ self.modes.T))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        logs = np.minimum(np.log(sigma / self.median), 0.0)
        slope = np.hypot(1, np.arctanh(np.maximum(logs / _DEEPEST, 1e-9 - 1)) * _DEEPEST / _KNEE)
        return (weights * sigma * slope * (1 - (logs / _DEEPEST) ** 2)) @ self.modes

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, coefficient) @ dσ/dθ."""
        return self.pullback(theta[None], self.conductivity(theta[None]), weights)

    @staticmethod
    def steepened(field: Array) -> Array:
        """log(σ / median)."""
        below = _KNEE * np.sinh(np.clip(field / _KNEE, -20, 0))
        return np.maximum(field, 0) + _DEEPEST * np.tanh(below / _DEEPEST)

    @staticmethod
    def roughly_flattened(log_ratio: float) -> float:
        """The field that has about this log(σ / median)."""
        return max(log_ratio, _KNEE * np.arcsinh(log_ratio / _KNEE))
