"""One round anomaly in a uniform background."""

import math
from collections.abc import Callable
from copy import copy

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.compiled import compiled, inlined
from eitbayes.geometry.basis import cell_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.parameterisation import Parameterisation

DEFAULT_MAX_RADIUS = 0.3  # of the body's width
# From a ratio of 1.2 to one of 1000.
_POLARISABILITIES = (0.09, 0.998)
_FIRST = 0.1  # the polarisability to start from
_NO_SHARE = -30.0  # log odds
_MESH_ERROR = (0.06, 0.004, 0.015)  # in blurs, as a share of the strength, and of p
_BLUR = 0.2  # of the largest cells' width


class Anomaly(Parameterisation):
    """θ is the centre (m), the strength t (m), the polarisability p and any unknown background.

    With k the ratio to the background, p = |k − 1| / (k + 1) and t = ±radius · √p, positive if
    k > 1. The readings see little but t, so in radius and conductivity the posterior is a thin
    bent ridge, and in these coordinates a straight one. The prior is flat in them.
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
        self._places = mesh.cell_centres
        self._blur = _BLUR * mesh.cell_width

    def conductivity(self, theta: Array) -> Array:
        """Maxwell's mixture of the anomaly and the background in each cell."""
        ratios = np.empty((len(theta), len(self._places)))
        _mix(self._discs(theta), self._places, ratios)
        return self._level(theta)[:, None] * ratios

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        discs, by_log, by_disc = self._discs(theta), weights * sigma, np.zeros((len(theta), 5))
        _mix_reverse(discs, self._places, by_log, by_disc)
        by_x, by_y, by_width, by_log_odds, by_signed = by_disc.T
        radius, width = self._radius(theta), discs[:, 2]
        sign, polarisability, area = np.sign(theta[:, 2]), theta[:, 3], radius**2 / width
        by_area = by_log_odds / -np.expm1(-area)
        by_radius = 2 * by_area * radius / width + 2 * self._blur * (
            by_width - by_area * area / width
        )
        columns = [
            by_x,
            by_y,
            by_radius * sign / np.sqrt(polarisability),
            sign * by_signed - by_radius * radius / (2 * polarisability),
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
        sharp._places, sharp._blur = self._mesh.subdivided.cell_centres, self._blur / 3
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

    def _discs(self, theta: Array) -> Array:
        """(batch, 5): x, y, the edge's width, the log odds at the centre, and signed p.

        A cell's share of the disc is logistic in squared distance, set so that the area is exact
        at any radius. A sharp edge would make the readings jump as it crosses each cell.
        """
        radius = self._radius(theta)
        width = 2 * self._blur * (radius + 2 * self._blur)
        log_odds = radius**2 / width + np.log(-np.expm1(-(radius**2) / width))
        return np.column_stack([theta[:, :2], width, log_odds, np.sign(theta[:, 2]) * theta[:, 3]])


@inlined
def _share(disc: Array, x: float, y: float) -> float:
    log_odds = disc[3] - ((x - disc[0]) ** 2 + (y - disc[1]) ** 2) / disc[2]
    return 0.0 if log_odds < _NO_SHARE else 1 / (1 + math.exp(-log_odds))


@compiled
def _mix(discs: Array, places: Array, ratios: Array) -> None:
    for row in range(len(discs)):
        for cell in range(len(places)):
            mixed = discs[row, 4] * _share(discs[row], places[cell, 0], places[cell, 1])
            ratios[row, cell] = (1 + mixed) / (1 - mixed)


@compiled
def _mix_reverse(discs: Array, places: Array, by_log: Array, by_disc: Array) -> None:
    for row in range(len(discs)):
        disc = discs[row]
        total = by_disc[row]
        for cell in range(len(places)):
            share = _share(disc, places[cell, 0], places[cell, 1])
            if share == 0:
                continue
            x, y = places[cell, 0] - disc[0], places[cell, 1] - disc[1]
            by_signed = 2 * by_log[row, cell] * share / (1 - (disc[4] * share) ** 2)
            by_log_odds = by_signed * disc[4] * (1 - share)
            total[0] += 2 * by_log_odds * x / disc[2]
            total[1] += 2 * by_log_odds * y / disc[2]
            total[2] += by_log_odds * (x**2 + y**2) / disc[2] ** 2
            total[3] += by_log_odds
            total[4] += by_signed
