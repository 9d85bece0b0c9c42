"""One round anomaly in a uniform background."""

from collections.abc import Callable
from copy import copy

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.basis import cell_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.parameterisation import Parameterisation
from eitbayes.priors.blobs import Painter, SharpPainter, ratio_of

DEFAULT_MAX_RADIUS = 0.3  # of the body's width
# From a ratio of about 1.2 to one of 1000.
_POLARISABILITIES = (0.09, 0.998)
_FIRST = 0.1  # the polarisability to start from
# By dimension: of the centre and of the strength in blurs, as a share of the strength, and of p.
_MESH_ERROR = {2: (0.06, 0.0, 0.004, 0.015), 3: (0.1, 0.1, 0.02, 0.05)}
_STEP = 1e-7  # of a parameter's range


class Anomaly(Parameterisation):
    """θ is the centre (m), the strength t (m), the polarisability p and any unknown background.

    In 2D, with k the ratio to the background, p = |k − 1| / (k + 1) and t = ±radius · √p, positive
    if k > 1. In 3D the root is a cube root. The readings see little but t, so in radius and
    conductivity the posterior is a thin bent ridge, and in these coordinates a straight one. The
    prior is flat in them.
    """

    has_objects = True

    def __init__(
        self,
        mesh: Mesh,
        background: float,
        known: bool,
        radii: tuple[float, float],
        bounds: tuple[float, float],
    ):
        self._axes, half = mesh.dimension, mesh.sides_of_box / 2
        low = [*(mesh.centre - half), -radii[1], _POLARISABILITIES[0]]
        high = [*(mesh.centre + half), radii[1], _POLARISABILITIES[1]]
        self._steps = _STEP * np.subtract(high, low)
        middle = mesh.cell_centres[np.linalg.norm(mesh.cell_centres - mesh.centre, axis=1).argmin()]
        strength = (0.9 * radii[0] + 0.1 * radii[1]) * _FIRST ** (1 / self._axes)
        more_room_below = bounds[1] / background < background / bounds[0]
        start = [*middle, -strength if more_room_below else strength, _FIRST]
        if not known:
            start, low, high = [*start, 0.0], [*low, -np.inf], [*high, np.inf]
        super().__init__(cell_basis(mesh), start, low, high)
        self._mesh, self._background, self._radii = mesh, background, radii
        self._bounds, self._painter = bounds, Painter(mesh)

    def conductivity(self, theta: Array) -> Array:
        """The anomaly, blurred over part of a cell, in the background."""
        rows = np.arange(len(theta))
        return self._painter.conductivity(self._blobs(theta), rows, self._level(theta))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        by_log, own, rows = weights * sigma, theta[:, : self._axes + 2], np.arange(len(theta))
        by_own = self._painter.pullback(self._blobs, own, self._steps, rows, by_log)
        return np.column_stack([by_own, LEVEL_SPREAD * by_log.sum(axis=1)])[:, : theta.shape[1]]

    def allows(self, theta: Array) -> Mask:
        """The centre lies in the body, and the radius and conductivities in their ranges."""
        centre, radius, *conductivities = self.describe(theta).values()
        bounded = (np.clip(conductivities, *self._bounds) == conductivities).all(axis=0)
        inside = self._mesh.contains(centre)
        return bounded & inside & (radius >= self._radii[0]) & (radius <= self._radii[1])

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]]:
        """The blur alone would bias the radius by several times its error."""
        sharp = copy(self)
        if self._axes == 3:  # A finer mesh would cost too much.
            sharp._painter = SharpPainter(self._mesh)
            return self._mesh, sharp.conductivity
        sharp._painter = Painter(self._mesh.subdivided, sharper=1.5)
        return self._mesh.subdivided, sharp.conductivity

    def mesh_error(self, theta: Array) -> Array:
        """What remains after any correction."""
        place, edge, share, polarisability = _MESH_ERROR[self._axes]
        others = [edge * self._painter.blur + share * abs(theta[self._axes]), polarisability, 0.0]
        return np.array([place * self._painter.blur] * self._axes + others)[: len(theta)]

    def describe(self, theta: Array) -> dict[str, Array]:
        """The anomaly's centre (m), radius (m) and conductivity, and the background (S/m)."""
        (centre, radius, signed), level = self._ball(theta), self._level(theta)
        return {
            "anomaly_centre": centre,
            "anomaly_radius": radius,
            "anomaly_conductivity": level * ratio_of(signed, self._axes),
            "background": level,
        }

    def _ball(self, theta: Array) -> tuple[Array, Array, Array]:
        strength, polarisability = theta[:, self._axes], theta[:, self._axes + 1]
        radius = np.maximum(np.abs(strength), self._steps[0] / 100)
        radius /= polarisability ** (1 / self._axes)
        return theta[:, : self._axes], radius, np.sign(strength) * polarisability

    def _blobs(self, theta: Array) -> Array:
        return self._painter.blobs(*self._ball(theta))

    def _level(self, theta: Array) -> Array:
        return self._background * np.exp(LEVEL_SPREAD * theta[:, self._axes + 2 :].sum(axis=1))
