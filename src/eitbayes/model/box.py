"""A change of variables that keeps parameters between bounds."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from eitbayes.arrays import Array

# How far inside its range a parameter that lies on a bound is put, as a share of the range.
_MARGIN = 1e-3


class Box:
    """θ = low + (high − low) Φ(x) where both bounds are finite, and θ = x where neither is.

    Samplers move the position x. A θ that is uniform in the box is standard normal in x.
    """

    def __init__(self, low: Array, high: Array):
        self.low, self.high = low, high
        self.bounded = np.flatnonzero(np.isfinite(low))
        self._low, self._high = low[self.bounded], high[self.bounded]
        self._range = self._high - self._low

    def parameters(self, position: Array) -> Array:
        """θ for positions (..., parameter)."""
        if not self.bounded.size:
            return position
        theta, x = position.copy(), position[..., self.bounded]
        # Measuring from the nearer bound keeps rounding from crossing it.
        inward = self._range * ndtr(-np.abs(x))
        theta[..., self.bounded] = np.where(x < 0, self._low + inward, self._high - inward)
        return theta

    def position(self, theta: Array) -> Array:
        """The position of θ or, for a θ on a bound, of a point just inside."""
        position = theta.copy()
        share = (theta[..., self.bounded] - self._low) / self._range
        position[..., self.bounded] = ndtri(np.clip(share, _MARGIN, 1 - _MARGIN))
        return position

    def log_density(self, of_theta: Callable[[Array], Array], position: Array) -> Array:
        """The log density (batch,) of positions, given that of θ."""
        return of_theta(self.parameters(position)) + self._log_slopes(position).sum(axis=1)

    def with_gradient(
        self, of_theta: Callable[[Array], tuple[Array, Array]], position: Array
    ) -> tuple[Array, Array]:
        """The log density of positions and its gradient, given those of θ."""
        log_density, gradient = of_theta(self.parameters(position))
        if (bounded := self.bounded).size:
            log_slopes = self._log_slopes(position)
            log_density = log_density + log_slopes.sum(axis=1)
            gradient[:, bounded] = gradient[:, bounded] * np.exp(log_slopes) - position[:, bounded]
        return log_density, gradient

    def curvature(self, of_theta: Callable[[Array], Array], position: Array) -> Array:
        """The curvature of the log density at one position, given that of θ."""
        slopes = np.ones(len(position))
        slopes[self.bounded] = np.exp(self._log_slopes(position))
        curvature = of_theta(self.parameters(position)) * np.outer(slopes, slopes)
        curvature[self.bounded, self.bounded] += 1
        return curvature

    @property
    def spread_precision(self) -> Array:
        """One over the variance of a θ that is uniform in the box, and 0 where there is none."""
        return 12 / (self.high - self.low) ** 2

    def _log_slopes(self, position: Array) -> Array:
        return np.log(self._range / np.sqrt(2 * np.pi)) - position[..., self.bounded] ** 2 / 2
