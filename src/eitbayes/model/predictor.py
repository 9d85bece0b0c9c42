"""From all the unknowns to the packed resistance matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.box import Box
from eitbayes.model.nuisance import Nuisance
from eitbayes.model.prior import Prior
from eitbayes.shipping import Shared


class Body(NamedTuple):
    """A batch of bodies."""

    conductivity: Array  # (batch, coefficient) in S/m
    contact_impedance: Array  # (batch, L) in Ω·m²
    scale: Array  # (batch, 1)


class Predictor(Shared):
    """θ holds the prior's parameters, then the nuisance's. Its `uses` are the bodies solved."""

    def __init__(self, mesh: Mesh, prior: Prior, nuisance: Nuisance):
        self.mesh, self.prior, self.nuisance = mesh, prior, nuisance
        self.size = prior.size + nuisance.loading.shape[1]
        self.start = np.r_[prior.start, np.zeros(self.size - prior.size)]
        free = np.full(self.size - prior.size, np.inf)
        self.box = Box(np.r_[prior.box.low, -free], np.r_[prior.box.high, free])
        self._resistance = ResistanceMap(mesh, prior.basis.at(mesh.cell_centres))

    def body(self, theta: Array) -> Body:
        """The bodies of θ (batch, parameter)."""
        sigma = self.prior.parameterisation.conductivity(theta[:, : self.prior.size])
        return Body(sigma, *self.nuisance.values(theta[:, self.prior.size :]))

    def resistance(self, body: Body) -> Array:
        """(batch, packed) in Ω."""
        self.used(len(body.scale))
        return body.scale * self._resistance.evaluate(*body[:2])

    def with_pullback(
        self, body: Body, dtype: DTypeLike = float
    ) -> tuple[Array, Callable[[Array], Body]]:
        """The resistances, and a function from dℓ/d(packed) to dℓ/d(σ, contacts, log scale)."""
        self.used(len(body.scale))
        unscaled, back = self._resistance.with_pullback(*body[:2], dtype)
        packed = body.scale * unscaled

        def pullback(seeds: Array) -> Body:
            by_log_scale = np.vecdot(seeds, packed)[:, None]
            return Body(*back(body.scale * seeds), by_log_scale)

        return packed, pullback

    def linearise(self, theta: Array) -> tuple[Array, Array]:
        """At one θ: the packed resistance, and its Jacobian (packed, parameter)."""
        return self._linearise(theta)[:2]

    def sensitivity(self, theta: Array) -> tuple[Array, Array, Array]:
        """As `linearise`, then the derivatives (coefficient, packed) by log σ."""
        packed, jacobian, by_sigma, sigma = self._linearise(theta)
        return packed, jacobian, by_sigma * sigma[:, None]

    def contact_slopes(self) -> Array:
        """At the start: the derivatives (L, packed) by log contact impedance."""
        sigma, contacts, _ = (each[0] for each in self.body(self.start[None]))
        slopes = self._resistance.with_jacobians(sigma, contacts)[2]
        return slopes * contacts[:, None]

    def _linearise(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        self.used(1)
        own, eta = np.split(theta, [self.prior.size])
        sigma, contacts, scale = (each[0] for each in self.body(theta[None]))
        packed, by_sigma, by_contact = self._resistance.with_jacobians(sigma, contacts)
        by_prior = self.prior.parameterisation.jacobian_product(own, by_sigma.T)
        by_nuisance = self.nuisance.with_pullback(eta[None])[2](by_contact.T, packed[:, None])
        jacobian = scale * np.column_stack([by_prior, by_nuisance])
        return scale * packed, jacobian, by_sigma, scale * sigma
