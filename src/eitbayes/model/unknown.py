"""An unknown of the model: some parameters θ, their prior, and what they do to the body."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array
from eitbayes.errors import InputError

FINE_STEP = 1e-5  # of finite differences, as a share of a parameter's range or size
CONDUCTIVITY = "conductivity"  # as units: those of the result, which may be relative


class Body(NamedTuple):
    """A batch of bodies, or the gradient of something by them."""

    conductivity: Array  # (batch, coefficient) in S/m
    contact_impedance: Array  # (batch, L) in Ω·m²
    scale: Array  # (batch, 1): a factor on all readings


# From a gradient by the body that came out: those by θ, and by the body that went in.
Pullback = Callable[[Body], tuple[Array, Body]]


class Variable(NamedTuple):
    """How a result stores something that `describe` gives."""

    axes: tuple[str, ...] = ()
    units: str | None = None
    monitored: bool = True  # whether it must converge


class Unknown:
    """Parameters with `names`, of which `start` is typical. θ is (batch, parameter).

    A parameter has two finite bounds, `low` and `high`, or none. Unless `log_density` is
    overridden, θ is uniform between its bounds, and standard normal where it has none.
    """

    variables: Mapping[str, Variable] = {}

    def __init__(
        self, names: Sequence[str], start: ArrayLike = 0.0,
        low: ArrayLike = -np.inf, high: ArrayLike = np.inf,
    ):  # fmt: skip
        self.names = [names] if isinstance(names, str) else list(names)
        given = finite_array(start, "start"), low, high
        try:
            self.start, self.low, self.high = (np.full(len(self.names), x, float) for x in given)
        except ValueError:
            raise InputError(f"start, low, high: expected one value or {len(self.names)}") from None
        self.free = np.isinf(self.low)
        ordered = (self.low < self.start) & (self.start < self.high)
        if not (ordered & (self.free == np.isinf(self.high))).all():
            raise InputError("expected low < start < high, with both bounds finite or neither")
        volume = np.where(self.free, np.sqrt(2 * np.pi), self.high - self.low)
        self._log_volume = np.log(volume).sum()

    def apply(self, theta: Array, body: Body) -> tuple[Body, Pullback]:
        """The changed body, and its pullback. By default only a `ForwardMap` would notice θ."""
        return body, lambda by_body: (np.zeros_like(theta), by_body)

    def log_density(self, theta: Array) -> Array:
        """The log prior, (batch,)."""
        return -0.5 * (theta**2 @ self.free) - self._log_volume

    def log_density_gradient(self, theta: Array) -> Array:
        """(batch, parameter)."""
        return -theta * self.free

    def curvature(self, theta: Array) -> Array | None:
        """A positive semi-definite stand-in for minus the density's Hessian at one θ, if known."""
        return np.diag(self.free * 1.0) if self.is_standard else None

    def describe(self, theta: Array) -> dict[str, Array]:
        """What a result stores, by name, each (batch, ...)."""
        return dict(zip(self.names, theta.T, strict=True))

    def held(self, theta: Array) -> "Unknown":
        """The same, fixed at one θ (parameter,)."""
        return _Held(self, theta)

    @property
    def is_standard(self) -> bool:
        """Whether the density is the default one, of which exact draws are easy."""
        return type(self).log_density is Unknown.log_density

    @property
    def has_gradient(self) -> bool:
        """Whether the density has one."""
        return (
            self.is_standard or type(self).log_density_gradient is not Unknown.log_density_gradient
        )

    def differences(self, function: Callable[[Array], Array], theta: Array, step: float) -> Array:
        """Central differences (parameter, ...) of a batched function at one θ, within bounds."""
        typical = np.maximum(np.abs(theta), np.where(self.start == 0, 1.0, np.abs(self.start)))
        size = np.where(self.free, typical, self.high - self.low)
        up, down = (np.clip(theta + np.diag(s * size), self.low, self.high) for s in (step, -step))
        return ((function(up) - function(down)).T / np.diag(up - down)).T

    def measured_curvature(self, gradient: Callable[[Array], Array], theta: Array) -> Array:
        """A positive definite curvature at one θ, from differences of a batched `gradient`."""
        hessian = np.nan_to_num(self.differences(gradient, theta, 100 * FINE_STEP))
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return (vectors * np.maximum(np.abs(values), 1e-8 * np.abs(values).max())) @ vectors.T


class _Held(Unknown):
    def __init__(self, unknown: Unknown, theta: Array):
        super().__init__([])
        self._unknown, self._theta, self.variables = unknown, theta, unknown.variables

    def apply(self, theta: Array, body: Body) -> tuple[Body, Pullback]:
        body, pullback = self._unknown.apply(np.tile(self._theta, (len(theta), 1)), body)
        return body, lambda by_body: (theta, pullback(by_body)[1])

    def describe(self, theta: Array) -> dict[str, Array]:
        return self._unknown.describe(np.tile(self._theta, (len(theta), 1)))
