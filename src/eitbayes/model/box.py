"""A change of variables that keeps parameters between bounds."""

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

    def log_slopes(self, position: Array) -> Array:
        """log dθ/dx for the bounded parameters, (..., bounded)."""
        return np.log(self._range / np.sqrt(2 * np.pi)) - position[..., self.bounded] ** 2 / 2
