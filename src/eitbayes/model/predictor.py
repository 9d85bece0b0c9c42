"""From all the unknowns to what the electrodes see: the packed resistance matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.box import Box
from eitbayes.model.prior import Prior
from eitbayes.model.unknown import Body, Unknown
from eitbayes.shipping import Shared

# From a gradient by the prediction: those by the prior's σ, and by the other unknowns' θ.
Reverse = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Tangent:
    """The prediction at one θ, and its derivatives."""

    theta: Array
    predicted: Array  # (packed,)
    jacobian: Array  # (packed, parameter)
    conductivity: Array  # (coefficient,) the prior's σ
    by_conductivity: Array  # (packed, coefficient)

    @cached_property
    def by_log(self) -> Array:
        """The derivatives (coefficient, packed) by log σ."""
        return (self.by_conductivity * self.conductivity).T


class Predictor(Shared):
    """θ holds the prior's parameters, then those of each of `unknowns`, which act in turn.

    Its `uses` are the bodies solved.
    """

    forward: Any = None  # a user's `ForwardMap`
    is_differentiable = True

    def __init__(self, mesh: Mesh, prior: Prior, unknowns: Sequence[Unknown]):
        self.mesh, self.prior, self.unknowns = mesh, prior, tuple(unknowns)
        every = [prior.parameterisation, *unknowns]
        ends = np.cumsum([len(each.start) for each in every]).tolist()
        self.size, self.names = ends[-1], [name for each in every for name in each.names]
        self.parts = list(zip(unknowns, (slice(*each) for each in pairwise(ends)), strict=True))
        self.start = np.concatenate([prior.start, *(each.start for each in unknowns)])
        self.box = Box(*np.concatenate([[each.low, each.high] for each in every], axis=1))
        self.to_cells = prior.basis.at(mesh.cell_centres)
        self._prepare()

    def conductivity(self, theta: Array) -> Array:
        """The prior's σ (batch, coefficient), for θ (batch, parameter)."""
        return self.prior.parameterisation.conductivity(theta[:, : self.prior.size])

    def body(self, theta: Array, sigma: Array | None = None) -> Body:
        """The bodies of θ, whose prior gives `sigma`."""
        return self._applied(theta, self.conductivity(theta) if sigma is None else sigma)[0]

    def predict(self, theta: Array, sigma: Array | None = None) -> Array:
        """(batch, packed) in Ω."""
        return self.resistance(self.body(theta, sigma))

    def resistance(self, body: Body) -> Array:
        """(batch, packed) in Ω."""
        self.used(len(body.scale))
        return body.scale * self._resistance.evaluate(*body[:2])

    def with_reverse(self, theta: Array, sigma: Array, dtype: DTypeLike) -> tuple[Array, Reverse]:
        """As `predict`, with the way back for a gradient. `dtype` is the solver's precision."""
        self.used(len(theta))
        body, from_body = self._applied(theta, sigma)
        unscaled, from_resistance = self._resistance.with_pullback(*body[:2], dtype)

        def reverse(seeds: Array) -> tuple[Array, Array]:
            by_scale = np.vecdot(seeds, unscaled)[:, None]
            return from_body(Body(*from_resistance(body.scale * seeds), by_scale))

        return body.scale * unscaled, reverse

    def linearise(self, theta: Array) -> Tangent:
        """At one θ (parameter,)."""
        self.used(1)
        sigma = self.conductivity(theta[None])[0]
        *inputs, scale = (each[0] for each in self.body(theta[None], sigma[None]))
        unscaled, *slopes = self._resistance.with_jacobians(*inputs)
        # Each entry of the resistance matrix is pulled back as one row of a batch.
        rows = (np.broadcast_to(each, (len(unscaled), len(each))) for each in (theta, sigma))
        for each in slopes:
            each *= scale
        by_body = Body(slopes[0].T, slopes[1].T, unscaled[:, None])
        by_sigma, by_unknowns = self._applied(*rows)[1](by_body)
        by_prior = self.prior.parameterisation.jacobian_product(theta[: self.prior.size], by_sigma)
        return Tangent(theta, scale * unscaled, np.hstack([by_prior, by_unknowns]), sigma, by_sigma)

    def contact_slopes(self) -> Array:
        """At the start: the derivatives (L, packed) by log contact impedance."""
        sigma, contacts, _ = (each[0] for each in self.body(self.start[None]))
        return self._resistance.with_jacobians(sigma, contacts)[2] * contacts[:, None]

    def _prepare(self) -> None:
        self._resistance = ResistanceMap(self.mesh, self.to_cells)

    def _applied(
        self, theta: Array, sigma: Array
    ) -> tuple[Body, Callable[[Body], tuple[Array, Array]]]:
        # The contacts are one of the unknowns, even where their values are known.
        body, pullbacks = Body(sigma, theta[:, :0], np.ones((len(theta), 1))), []
        for unknown, columns in self.parts:
            body, pullback = unknown.apply(theta[:, columns], body)
            pullbacks.append((pullback, columns))

        def reverse(by_body: Body) -> tuple[Array, Array]:
            by_theta = np.empty(theta.shape)
            for pullback, columns in reversed(pullbacks):
                by_theta[:, columns], by_body = pullback(by_body)
            return by_body.conductivity, by_theta[:, self.prior.size :]

        return body, reverse
