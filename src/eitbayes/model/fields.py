"""Parameterisations that are linear in conductivity or in its logarithm."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.model.prior import Parameterisation


class LogGaussianField(Parameterisation):
    """σ = `median` · exp(`modes` @ θ), with `modes` (coefficient, parameter) and θ ~ N(0, I)."""

    def __init__(self, basis: Basis, median: float, modes: Array):
        super().__init__(basis, np.zeros(modes.shape[1]))
        self.median, self.modes = median, np.ascontiguousarray(modes)

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self.median * np.exp(theta @ self.modes.T)

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return (weights * sigma) @ self.modes
