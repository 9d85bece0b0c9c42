"""A user's own forward map, V = F(σ, N), in place of the complete electrode model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.parameterisation import COARSE_STEP
from eitbayes.model.predictor import Predictor, Reverse, Tangent
from eitbayes.model.prior import Prior
from eitbayes.model.unknown import FINE_STEP, Body, Unknown


@dataclass(frozen=True)
class ForwardMap:
    """`voltages(sigma, nuisance)` gives (batch, patterns, readings) in V.

    `sigma` is (batch, cell) in S/m, and `nuisance` (batch, parameter) is the θ of all unknowns
    but the prior. `pullback(sigma, nuisance, weights)` gives the gradients of
    sum(weights · voltages) by both. Without it, no gradient is used.
    """

    voltages: Callable[[Array, Array], Array]
    pullback: Callable[[Array, Array, Array], tuple[Array, Array]] | None = None


class MappedPredictor(Predictor):
    """Predicts the readings that are `present` themselves, from σ on the cells of `mesh`."""

    def __init__(
        self, mesh: Mesh, prior: Prior, unknowns: Sequence[Unknown],
        forward: ForwardMap, present: Mask,
    ):  # fmt: skip
        self.forward, self._present = forward, present
        self._to_cells = prior.basis.at(mesh.cell_centres)
        self.is_differentiable = forward.pullback is not None
        super().__init__(mesh.coarse, prior, unknowns)

    def predict(self, theta: Array, sigma: Array | None = None) -> Array:
        """(batch, reading) in V."""
        return self.with_reverse(theta, self.conductivity(theta) if sigma is None else sigma)[0]

    def with_reverse(
        self, theta: Array, sigma: Array, dtype: DTypeLike = float
    ) -> tuple[Array, Reverse]:
        """As `predict`, with the way back for a gradient."""
        self.used(len(theta))
        body, from_body = self._applied(theta, sigma)
        cells, nuisance = (self._to_cells @ body.conductivity.T).T, theta[:, self.prior.size :]
        # A sampler may try a body that is not physical. The prior excludes it anyway.
        cells = np.where((cells > 0) & (cells < np.inf), cells, 1.0)
        table, shape = self.forward.voltages(cells, nuisance), (len(theta), *self._present.shape)
        if np.shape(table) != shape:
            raise InputError(
                f"forward: expected voltages of shape {shape}, found {np.shape(table)}"
            )

        def reverse(seeds: Array) -> tuple[Array, Array]:
            assert self.forward.pullback is not None
            weights = np.zeros(shape)
            weights[:, self._present] = body.scale * seeds
            by_cells, by_nuisance = self.forward.pullback(cells, nuisance, weights)
            by_scale = np.vecdot(seeds, table[:, self._present])[:, None]
            by_sigma, by_theta = from_body(Body(by_cells @ self._to_cells, theta[:, :0], by_scale))
            return by_sigma, by_theta + by_nuisance

        return body.scale * table[:, self._present], reverse

    def linearise(self, theta: Array) -> Tangent:
        """By finite differences, which give no derivatives by the cells."""
        whole = Unknown(self.names, self.start, self.box.low, self.box.high)
        step = FINE_STEP if self.prior.has_gradient else COARSE_STEP
        jacobian = whole.differences(self.predict, theta, step).T
        return Tangent(theta, self.predict(theta[None])[0], jacobian, theta[:0], jacobian[:, :0])

    def _prepare(self) -> None:
        if self.prior.parameterisation.needs_own_sampler:
            raise InputError("forward: this prior needs the built-in forward model")
