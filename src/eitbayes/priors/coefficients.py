"""Parameterisations that are linear in conductivity, or in its logarithm."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis
from eitbayes.linalg.tiles import Product
from eitbayes.model.parameterisation import Parameterisation

_KNEE, _DEEPEST = 0.35, 12.0  # in log conductivity


class LogGaussianField(Parameterisation):
    """σ = `median` · exp(`modes` @ θ), with `modes` (coefficient, parameter) and θ ~ N(0, I)."""

    takes_single_precision = True

    def __init__(self, basis: Basis, median: float, modes: Array):
        super().__init__(basis, np.zeros(modes.shape[1]))
        self.median, self.modes = float(median), np.ascontiguousarray(modes)
        self._to_field, self._to_modes = Product(self.modes.T), Product(self.modes)

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self.median * np.exp(self._to_field(theta))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return self._to_modes(weights * sigma)

    def describe(self, theta: Array) -> dict[str, Array]:
        """Nothing: θ means nothing without the modes."""
        return {}


class SteepField(LogGaussianField):
    """The same above the median. Below it, σ falls ever faster with the Gaussian field.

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


class Coefficients(Parameterisation):
    """Each coefficient is free between `low` and `high` S/m: θ is σ or, if `log`, its logarithm.

    With a `region` (coefficient,) only those coefficients are free, and the rest are `background`.
    """

    def __init__(
        self, basis: Basis, low: float, high: float, background: float | None = None,
        region: Mask | None = None, log: bool = False,
    ):  # fmt: skip
        self._bounds = low, high = positive_array([low, high], "bounds")
        if region is not None and background is None:
            raise InputError("a region of interest needs the known background outside it")
        self._background, self._log = background or np.sqrt(low * high), log
        self._free = np.arange(len(basis.points)) if region is None else np.flatnonzero(region)
        start = self._background if low < self._background < high else np.sqrt(low * high)
        values = np.log([start, low, high]) if log else [start, low, high]
        super().__init__(basis, np.full(len(self._free), values[0]), *values[1:])
        self._count = len(basis.points)

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        sigma = np.full((len(theta), self._count), self._background)
        # The clip only undoes the rounding of exp(log(bound)).
        sigma[:, self._free] = np.clip(np.exp(theta), *self._bounds) if self._log else theta
        return sigma

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return (weights * sigma if self._log else weights)[:, self._free]

    def describe(self, theta: Array) -> dict[str, Array]:
        """Nothing: θ is the conductivity."""
        return {}


class Span(Parameterisation):
    """σ = `offset` + θ @ `fields`, with `fields` (parameter, coefficient) and θ in a box."""

    def __init__(
        self, basis: Basis, fields: ArrayLike, low: ArrayLike, high: ArrayLike,
        offset: ArrayLike = 0.0,
    ):  # fmt: skip
        self._fields = np.atleast_2d(finite_array(np.asarray(fields) * 1.0, "fields"))
        self._offset = finite_array(offset, "offset")
        middle = (finite_array(low, "low") + finite_array(high, "high")) / 2
        super().__init__(basis, middle + np.zeros(middle.shape or len(self._fields)), low, high)
        if self._fields.shape != (expected := (len(self.start), len(basis.points))):
            raise InputError(f"fields: expected shape {expected}, found {self._fields.shape}")

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self._offset + theta @ self._fields

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return weights @ self._fields.T
