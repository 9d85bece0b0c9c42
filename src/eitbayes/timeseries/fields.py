"""Smooth fields that multiply the reference's conductivity."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.priors.smooth import LogGaussianField

_KNEE, _DEEPEST = 0.35, 12.0  # in log conductivity


class RelativeField(LogGaussianField):
    """σ = `baseline` · exp(`modes` @ θ), where the baseline (coefficient,) is in S/m."""

    def __init__(self, basis: Basis, baseline: Array, modes: Array):
        super().__init__(basis, 1.0, modes)
        self.baseline = baseline

    def ratio(self, theta: Array) -> Array:
        """σ over the baseline."""
        return super().conductivity(theta)

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self.baseline.astype(theta.dtype) * self.ratio(theta)


class SteepField(RelativeField):
    """Log-Gaussian above the median. Below it, σ falls ever faster with the Gaussian field.

    A field of modest amplitude can then hold a body of gas with a sharp edge.
    """

    takes_single_precision = False

    def ratio(self, theta: Array) -> Array:
        """σ over the baseline."""
        return np.exp(self.steepened(theta @ self.modes.T))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        logs = np.minimum(np.log(sigma / self.baseline), 0.0)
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
