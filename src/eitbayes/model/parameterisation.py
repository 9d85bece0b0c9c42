"""The map σ = g(θ) of a prior.

Everything is batched: θ is (batch, parameter) and σ is (batch, coefficient), in S/m.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh

# Steps of finite differences, as a share of a parameter's range or size. The coarse one still
# sees a slope in a map that moves in jumps.
FINE_STEP, _COARSE_STEP = 1e-5, 2e-2


class Parameterisation(ABC):
    """A map from θ to the coefficients of `basis`, and a density for θ. `start` is a typical θ.

    A parameter has two finite bounds, `low` and `high`, or none. Unless `log_density` is
    overridden, θ is uniform between its bounds, and standard normal where it has none.
    Without `pullback`, or with `log_density` but not its gradient, no gradient is used.
    """

    # Whether `describe` gives the objects of the body exactly, in place of its coefficients.
    has_objects = False
    # Whether `log_density` is nowhere above the default one, so that rejection can draw from it.
    only_thins = False
    # Whether θ may come as float32, where a rough gradient will do.
    takes_single_precision = False

    def __init__(
        self, basis: Basis, start: ArrayLike, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ):
        self.basis, self.start = basis, np.atleast_1d(finite_array(start, "start"))
        try:
            self.low, self.high = (np.full(len(self.start), each, float) for each in (low, high))
        except ValueError:
            raise InputError(f"low, high: expected one value or {len(self.start)}") from None
        self.free = np.isinf(self.low)
        ordered = (self.low < self.start) & (self.start < self.high)
        if not (ordered & (self.free == np.isinf(self.high))).all():
            raise InputError("expected low < start < high, with both bounds finite or neither")
        volume = np.where(self.free, np.sqrt(2 * np.pi), self.high - self.low)
        self._log_volume = np.log(volume).sum()

    @abstractmethod
    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ for each row, where σ = g(θ) and `weights` has its shape."""
        raise NotImplementedError

    def log_density(self, theta: Array) -> Array:
        """(batch,)."""
        return -0.5 * (theta**2 @ self.free) - self._log_volume

    def log_density_gradient(self, theta: Array) -> Array:
        """(batch, parameter)."""
        return -theta * self.free

    def curvature(self, theta: Array) -> Array | None:
        """A positive semi-definite stand-in for minus the density's Hessian at one θ, if known."""
        return np.diag(self.free * 1.0) if self.is_standard else None

    def allows(self, theta: Array) -> Mask:
        """(batch,): a constraint on θ beyond its bounds."""
        return np.ones(len(theta), dtype=bool)

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]] | None:
        """If the forward mesh blurs g: a finer mesh, and g on its cells, to correct it by."""
        return None

    def mesh_error(self, theta: Array) -> Array:
        """How far from one θ, in standard deviations (parameter,), the mesh may put the body."""
        return np.zeros_like(theta)

    def describe(self, theta: Array) -> dict[str, Array]:
        """What to store and monitor beside the conductivity, by name, each (batch, ...)."""
        return {"parameters": theta}

    @property
    def is_standard(self) -> bool:
        """Whether the density is the default one, of which exact draws are easy."""
        return not self._overrides("log_density")

    @property
    def has_gradient(self) -> bool:
        """Whether both the map and the density have one."""
        return self._overrides("pullback") and (
            self.is_standard or self._overrides("log_density_gradient")
        )

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, coefficient) @ dσ/dθ, at one θ (parameter,)."""
        if not self._overrides("pullback"):
            return weights @ self.differences(self.conductivity, theta, _COARSE_STEP).T
        if 4 * len(theta) < len(weights):  # Far less work, and exact to about nine digits.
            return weights @ self.differences(self.conductivity, theta, FINE_STEP / 10).T
        sigma = np.broadcast_to(self.conductivity(theta[None]), weights.shape)
        return self.pullback(np.broadcast_to(theta, (len(weights), len(theta))), sigma, weights)

    def differences(self, function: Callable[[Array], Array], theta: Array, step: float) -> Array:
        """Central differences (parameter, ...) of a batched function at one θ, within bounds."""
        size = np.where(self.free, np.maximum(np.abs(theta), self._scale), self.high - self.low)
        up, down = (np.clip(theta + np.diag(s * size), self.low, self.high) for s in (step, -step))
        return ((function(up) - function(down)).T / np.diag(up - down)).T

    @property
    def _scale(self) -> Array:
        return np.where(self.start == 0, 1.0, np.abs(self.start))

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Parameterisation, method)
