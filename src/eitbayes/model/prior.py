"""A prior is one parameterisation σ = g(θ), times any number of factors.

Everything is batched: θ is (batch, parameter) and σ is (batch, coefficient), in S/m.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis


class Parameterisation(ABC):
    """A map from θ to the coefficients of `basis`, and a density for θ.

    A parameter has two finite bounds, `low` and `high`, or none. Unless `log_density` is
    overridden, θ is uniform between its bounds and standard normal where it has none.
    `start` is a typical θ.
    """

    def __init__(
        self, basis: Basis, start: Array, low: Array | None = None, high: Array | None = None
    ):
        self.basis, self.start = basis, np.asarray(start, dtype=float)
        self.low = np.full(self.start.shape, -np.inf if low is None else low, dtype=float)
        self.high = np.full(self.start.shape, np.inf if high is None else high, dtype=float)
        self._free = np.isinf(self.low)
        self._log_volume = np.log(np.where(self._free, np.sqrt(2 * np.pi), self.high - self.low))

    @abstractmethod
    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""

    @abstractmethod
    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ for each row, where σ = g(θ) and weights has its shape."""

    def log_density(self, theta: Array) -> Array:
        """(batch,)."""
        return -0.5 * (theta**2 @ self._free) - self._log_volume.sum()

    def log_density_gradient(self, theta: Array) -> Array:
        """(batch, parameter)."""
        return -theta * self._free

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, coefficient) @ dσ/dθ, at one θ (parameter,)."""
        sigma = np.broadcast_to(self.conductivity(theta[None]), weights.shape)
        return self.pullback(np.broadcast_to(theta, (len(weights), len(theta))), sigma, weights)

    def curvature(self, theta: Array) -> Array:
        """Minus the Hessian of `log_density` at one θ."""
        return np.diag(self._free.astype(float))


class Factor(ABC):
    """A further density, or a constraint, on the parameterisation."""

    @abstractmethod
    def log_density(self, theta: Array, sigma: Array) -> Array:
        """(batch,), up to a constant, and −inf where the factor excludes σ."""


class Bounds(Factor):
    """Positivity: 1 if every coefficient lies from `low` to `high` S/m, and otherwise 0."""

    def __init__(self, low: float, high: float):
        self.low, self.high = low, high

    def log_density(self, theta: Array, sigma: Array) -> Array:
        """0 or −inf."""
        inside = (sigma.min(axis=1) >= self.low) & (sigma.max(axis=1) <= self.high)
        return np.where(inside, 0.0, -np.inf)


class Prior:
    """The product. `description` holds its name and settings, for the report."""

    def __init__(
        self,
        parameterisation: Parameterisation,
        factors: Sequence[Factor] = (),
        description: dict[str, Any] | None = None,
    ):
        self.parameterisation, self.factors = parameterisation, list(factors)
        self.description = description or {"kind": "custom"}
        self.basis, self.size = parameterisation.basis, len(parameterisation.start)

    def log_density(self, theta: Array, sigma: Array) -> Array:
        """(batch,)."""
        total = self.parameterisation.log_density(theta)
        return sum((factor.log_density(theta, sigma) for factor in self.factors), total)

    def gradients(self, theta: Array, sigma: Array) -> tuple[Array, Array | float]:
        """The partial derivatives of the log density by θ and by σ."""
        return self.parameterisation.log_density_gradient(theta), 0.0

    def curvature(self, theta: Array) -> Array:
        """A positive semi-definite stand-in for minus the Hessian, at one θ."""
        return self.parameterisation.curvature(theta)
