"""One round anomaly in a uniform background."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.basis import cell_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.parameterisation import Parameterisation

DEFAULT_MAX_RADIUS = 0.3  # of the body's width
# From a ratio of 1.2 to one of 1000.
_POLARISABILITIES = (0.09, 0.998)
_FIRST = 0.1
_MESH_ERROR = (0.06, 0.004, 0.015)  # in blurs, as a share of the strength, and of p
_BLUR = 0.2  # of the largest cells' width


class _Disc(NamedTuple):
    """Each cell's share of the disc, (batch, cell), with what its derivatives need."""

    share: Array
    offsets: list[Array]  # of each cell from the centre, along x and y
    squares: Array  # squared distance over `width`
    radius: Array  # (batch, 1)
    width: Array  # (batch, 1)


class Anomaly(Parameterisation):
    """θ is the centre (m), the strength t (m), the polarisability p and any unknown background.

    With k the ratio to the background, p = |k − 1| / (k + 1) and t = ±radius · √p, positive if
    k > 1. The readings see little but t, so in radius and conductivity the posterior is a thin
    bent ridge, and in these coordinates a straight one. The prior is flat in them.
    """

    def __init__(
        self,
        mesh: Mesh,
        background: float,
        known: bool,
        radii: tuple[float, float],
        bounds: tuple[float, float],
    ):
        centre, width = mesh.bounding_cube
        low = [*(centre - width / 2), -radii[1], _POLARISABILITIES[0]]
        high = [*(centre + width / 2), radii[1], _POLARISABILITIES[1]]
        middle = mesh.cell_centres[np.linalg.norm(mesh.cell_centres - centre, axis=1).argmin()]
        start = [*middle, (0.9 * radii[0] + 0.1 * radii[1]) * np.sqrt(_FIRST), _FIRST]
        if bounds[1] / background < background / bounds[0]:  # There is more room below.
            start[2] = -start[2]
        if not known:
            start, low, high = [*start, 0.0], [*low, -np.inf], [*high, np.inf]
        super().__init__(cell_basis(mesh), start, low, high)
        self._mesh, self._background, self._radii = mesh, background, radii
        self._bounds = bounds
        self._places = mesh.cell_centres.T.copy()
        self._blur = _BLUR * np.sqrt(2 * np.quantile(mesh.measures(mesh.cells), 0.9) / mesh.depth)

    def conductivity(self, theta: Array) -> Array:
        """Maxwell's mixture of the anomaly and the background in each cell."""
        mixed = self._disc(theta).share * (np.sign(theta[:, 2:3]) * theta[:, 3:4])
        return self._level(theta)[:, None] * (1 + mixed) / (1 - mixed)

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        disc, sign, polarisability = self._disc(theta), np.sign(theta[:, 2]), theta[:, 3]
        by_log = weights * sigma
        by_mixed = 2 * by_log / (1 - (disc.share * polarisability[:, None]) ** 2) * disc.share
        by_logit = by_mixed * (1 - disc.share) * (sign * polarisability)[:, None]
        radius, width = disc.radius[:, 0], disc.width[:, 0]
        area, widening = radius**2 / width, 2 * self._blur / width
        by_radius = by_logit.sum(axis=1) * area / -np.expm1(-area) * (2 / radius - widening)
        by_radius += np.sum(by_logit * disc.squares, axis=1) * widening
        columns = [
            *(2 * np.sum(by_logit * offset, axis=1) / width for offset in disc.offsets),
            by_radius * sign / np.sqrt(polarisability),
            sign * by_mixed.sum(axis=1) - by_radius * radius / (2 * polarisability),
            LEVEL_SPREAD * by_log.sum(axis=1),
        ]
        return np.column_stack(columns[: theta.shape[1]])

    def allows(self, theta: Array) -> Mask:
        """The centre lies in the body, and the radius and conductivities in their ranges."""
        _, radius, *conductivities = self.describe(theta).values()
        bounded = (np.clip(conductivities, *self._bounds) == conductivities).all(axis=0)
        inside = self._mesh.contains(theta[:, :2])
        return bounded & inside & (radius >= self._radii[0]) & (radius <= self._radii[1])

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]]:
        """The blur alone would bias the radius by several times its error."""
        sharp = copy(self)
        sharp._places, sharp._blur = self._mesh.subdivided.cell_centres.T.copy(), self._blur / 3
        return self._mesh.subdivided, sharp.conductivity

    def mesh_error(self, theta: Array) -> Array:
        """What remains after that correction."""
        place, strength, polarisability = _MESH_ERROR
        errors = [place * self._blur] * 2 + [strength * abs(theta[2]), polarisability, 0.0]
        return np.array(errors[: len(theta)])

    def describe(self, theta: Array) -> dict[str, Array]:
        """The anomaly's centre (m), radius (m) and conductivity, and the background (S/m)."""
        signed, level = np.sign(theta[:, 2]) * theta[:, 3], self._level(theta)
        return {
            "anomaly_centre": theta[:, :2],
            "anomaly_radius": self._radius(theta),
            "anomaly_conductivity": level * (1 + signed) / (1 - signed),
            "background": level,
        }

    def _radius(self, theta: Array) -> Array:
        return np.maximum(np.abs(theta[:, 2]), 1e-9 * self._blur) / np.sqrt(theta[:, 3])

    def _level(self, theta: Array) -> Array:
        return self._background * np.exp(LEVEL_SPREAD * theta[:, 4:].sum(axis=1))

    def _disc(self, theta: Array) -> _Disc:
        """A logistic edge in squared distance, set so that the area is exact at any radius.

        A sharp edge would make the readings jump as it crosses each cell.
        """
        radius = self._radius(theta)[:, None]
        width = 2 * self._blur * (radius + 2 * self._blur)
        offsets = [self._places[axis] - theta[:, axis, None] for axis in range(2)]
        squares = (offsets[0] ** 2 + offsets[1] ** 2) / width
        log_odds = radius**2 / width + np.log(-np.expm1(-(radius**2) / width))
        return _Disc(
            1 / (1 + np.exp(np.minimum(squares - log_odds, 700))), offsets, squares, radius, width
        )
