"""A prior is one parameterisation, times any number of factors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.model.box import Box
from eitbayes.model.factors import Constraint, Factor, SumOfSquares
from eitbayes.model.parameterisation import Parameterisation
from eitbayes.model.unknown import FINE_STEP

_TRIES = 128


class Prior:
    """The product. `description` holds its kind and settings, for the report.

    θ is (batch, parameter), and σ = g(θ) is (batch, coefficient).
    """

    def __init__(
        self,
        parameterisation: Parameterisation,
        factors: Sequence[Factor | Constraint] = (),
        description: dict[str, Any] | None = None,
    ):
        self.parameterisation = parameterisation
        self.constraints = [each for each in factors if isinstance(each, Constraint)]
        self.densities = [each for each in factors if not isinstance(each, Constraint)]
        self.description = description or {"kind": "custom"}
        self.flat = False  # whether to ignore the parameterisation's own density
        self.basis, self.size = parameterisation.basis, len(parameterisation.start)
        self.box = Box(parameterisation.low, parameterisation.high)
        self.has_gradient = parameterisation.has_gradient and all(
            each.has_gradient for each in self.densities
        )

    @cached_property
    def start(self) -> Array:
        """The parameterisation's start or, if that is excluded, an allowed θ near it."""
        start, rng = self.parameterisation.start[None], np.random.default_rng(0)
        tried = start
        for width in np.geomspace(0.01, 3, 30):
            with np.errstate(all="ignore"):
                if (allowed := np.isfinite(self.log_density(tried))).any():
                    return tried[allowed.argmax()]
            steps = width * rng.standard_normal((_TRIES, self.size))
            tried = self.box.parameters(self.box.position(start) + steps)
        raise InputError("prior: found no body that is positive and meets all its constraints")

    @property
    def is_gaussian(self) -> bool:
        """Whether θ is standard normal, but for any constraints."""
        kind = self.parameterisation
        return kind.is_standard and bool(kind.free.all()) and not self.densities

    def flattened(self, penalty: Factor | None = None) -> "Prior":
        """The same allowed set, with no density on it but `penalty`: for ML and least squares."""
        factors: list[Factor | Constraint] = [*self.constraints, *([penalty] if penalty else [])]
        prior = Prior(self.parameterisation, factors, self.description)
        prior.flat = True
        return prior

    def log_density(self, theta: Array, sigma: Array | None = None) -> Array:
        """(batch,), and −inf where σ is not positive or breaks a constraint."""
        sigma = self.parameterisation.conductivity(theta) if sigma is None else sigma
        allowed = (sigma.min(axis=1) > 0) & self.parameterisation.allows(theta)
        for constraint in self.constraints:
            allowed &= constraint.allows(sigma)
        total = self.regularising(theta, sigma)
        return np.where(allowed & ~np.isnan(total), total, -np.inf)

    def regularising(self, theta: Array, sigma: Array) -> Array:
        """The log density without the constraints."""
        total = np.zeros(len(theta)) if self.flat else self.parameterisation.log_density(theta)
        return sum((factor.log_density(sigma) for factor in self.densities), total)

    def gradient(self, theta: Array, sigma: Array, by_sigma: Array | None = None) -> Array:
        """The gradient of the log density, plus that of anything whose gradient by σ is given."""
        gradient = 0 * theta if self.flat else self.parameterisation.log_density_gradient(theta)
        pulls = [factor.gradient(sigma) for factor in self.densities]
        if pulls := pulls if by_sigma is None else [by_sigma, *pulls]:
            gradient = gradient + self.parameterisation.pullback(
                theta, sigma, sum(pulls[1:], pulls[0])
            )
        return gradient

    def slope(self, theta: Array) -> Array:
        """The gradient, from finite differences if there is none."""
        kind = self.parameterisation
        if self.has_gradient:
            return self.gradient(theta, kind.conductivity(theta))

        def density(points: Array) -> Array:
            return self.regularising(points, kind.conductivity(points))

        return np.array([kind.differences(density, each, 10 * FINE_STEP) for each in theta])

    def curvature(self, theta: Array) -> Array:
        """A positive semi-definite stand-in for minus the Hessian, at one θ (parameter,)."""
        kind = self.parameterisation
        squares = [each for each in self.densities if isinstance(each, SumOfSquares)]
        curvature = np.zeros((self.size,) * 2) if self.flat else kind.curvature(theta)
        if curvature is not None and squares == self.densities:
            sigma = kind.conductivity(theta[None])[0] if squares else theta
            roots = [kind.jacobian_product(theta, each.slopes(sigma)) for each in squares]
            return sum((root.T @ root for root in roots), curvature)
        return kind.measured_curvature(self.slope, theta)
