"""Priors that are flat in the coefficients, or in the weights of given fields."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis
from eitbayes.model.parameterisation import Parameterisation


class Coefficients(Parameterisation):
    """Each coefficient is free between `low` and `high` S/m: θ is σ or, if `log`, its logarithm.

    With a `region` (coefficient,) only those coefficients are free, and the rest are `background`.
    """

    is_flexible = True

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
