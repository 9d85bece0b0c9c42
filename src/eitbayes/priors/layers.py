"""Flat, parallel layers, each of one conductivity: strata, or a stratified flow."""

from collections.abc import Callable, Mapping
from copy import copy
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis, cell_basis
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.error_term import ErrorTerm, Linearisation, ResistanceError
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.objects import Object
from eitbayes.model.parameterisation import Draws, Image, Parameterisation
from eitbayes.model.posterior import Posterior
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.montecarlo.budget import Budget
from eitbayes.priors.blobs import differenced

_STEP_SPREAD = 1.2  # The log ratio across an interface is sinh of this times a standard normal.
_BLUR, _EDGE_ERROR = 0.2, 0.05  # of the larger cells' width
_PIXELS, _TURNS, _CUTS = (48, 20), 24, 16
_MOST_TRIED, _PROMISING = 3, 0.5  # layers, and the share of an image's variance that they explain


class Layers(Parameterisation):
    """θ is the first layer's level, the normal's angles, then each interface's place and step."""

    variables: Mapping[str, Variable] = {
        "layer_normal": Variable(("component",), "1"),
        "layer_border": Variable(("interface",), "m"),
        "layer_conductivity": Variable(("layer",), CONDUCTIVITY),
    }
    is_sharp = needs_a_lead = True

    def __init__(self, mesh: Mesh, background: float, known: bool, count: int):
        super().__init__(cell_basis(mesh), np.zeros(mesh.dimension + 2 * (count - 1)))
        self._mesh, self._background, self._count = mesh, background, count
        self._level_spread = 0.0 if known else LEVEL_SPREAD
        self._places, self._blur = mesh.cell_centres, _BLUR * mesh.cell_width
        self._reach = np.linalg.norm(mesh.nodes - mesh.centre, axis=1).max()
        self._probes = Grid(mesh, PROBES_ACROSS).points

    def conductivity(self, theta: Array) -> Array:
        """The layers, blurred over about a cell."""
        flat = self._geometry(theta)
        level, _, _, steps = self._split(flat)
        return np.exp(level[:, None] + (steps[:, None] @ self._beyond(flat))[:, 0])

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        flat, slopes = differenced(self._geometry, theta, np.full(theta.shape[1], 1e-6))
        by_log, beyond = weights * sigma, self._beyond(flat)
        by_height = by_log[:, None] * beyond * (1 - beyond) * self._split(flat)[3][..., None]
        by_flat = [
            by_log.sum(axis=1),
            by_height.sum(axis=1) @ self._places / self._blur,
            -by_height.sum(axis=2) / self._blur,
            np.vecdot(by_log[:, None], beyond),
        ]
        return (slopes @ np.column_stack(by_flat)[..., None])[..., 0]

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]] | None:
        """In 2D, the same on cells of half the width."""
        if self._mesh.dimension == 3:
            return None
        sharp, mesh = copy(self), self._mesh.subdivided
        sharp._places, sharp._blur = mesh.cell_centres, self._blur / 2
        return mesh, sharp.conductivity

    def error_terms(self) -> list[ErrorTerm]:
        """An interface is only so sharp."""
        return [ResistanceError("mesh blur", self._shifted)]

    def start_near(self, image: Image, posterior: Posterior, theta: Array, budget: Budget) -> Array:
        """With the layers that come nearest to the image."""
        found = _nearest(self._mesh, image, self._count)
        own = [
            (found.levels[:1] - np.log(self._background)) / LEVEL_SPREAD,
            found.angles / np.pi,
            ndtri((1 + found.borders / self._reach) / 2),
            np.arcsinh(np.diff(found.levels)) / _STEP_SPREAD,
        ]
        return np.concatenate([*own, theta[len(self.start) :]])

    def describe(self, theta: Array) -> dict[str, Array]:
        """x is beyond a border if normal · x is above it. The largest layer is the background."""
        level, normal, borders, steps = self._split(self._geometry(theta))
        order = np.argsort(borders, axis=1)
        borders, steps = (np.take_along_axis(each, order, axis=1) for each in (borders, steps))
        values = np.exp(np.cumsum(np.column_stack([level, steps]), axis=1))
        layers = {"layer_normal": normal, "layer_border": borders, "layer_conductivity": values}
        sizes = _membership(layers, self._probes).sum(axis=2)
        return layers | {"background": values[:, sizes.sum(axis=0).argmax()]}

    @staticmethod
    def field_at(basis: Basis, draws: Draws, points: Array) -> Array:
        """The conductivity (point, draw), with sharp borders."""
        return np.take_along_axis(draws["layer_conductivity"], _layer_at(draws, points), axis=1).T

    def list_objects(self, draws: Draws, mesh: Mesh, factor: float) -> list[Object]:
        """Each layer but the background."""
        grid, found = Grid(mesh, _PIXELS), []
        within = _membership(draws, grid.points).swapaxes(0, 1)
        for inside, values in zip(within, draws["layer_conductivity"].T, strict=True):
            count, signs = inside.sum(axis=1), np.sign(values - draws["background"])
            if signs.any() and count.all():
                kind = "conductive" if signs.mean() > 0 else "resistive"
                centre, sure = inside @ grid.points / count[:, None], (1 + abs(signs.mean())) / 2
                found.append(Object(kind, sure, centre, count * grid.pixel_size, False, values))
        return found

    def _geometry(self, theta: Array) -> Array:
        """Rows of the first log σ, the normal, the borders in m, and the steps of log σ."""
        axes = self._mesh.dimension
        normal, (places, steps) = _normal(np.pi * theta[:, 1:axes]), np.split(theta[:, axes:], 2, 1)
        borders = (normal @ self._mesh.centre)[:, None] + self._reach * (2 * ndtr(places) - 1)
        level = np.log(self._background) + self._level_spread * theta[:, 0]
        return np.column_stack([level, normal, borders, np.sinh(_STEP_SPREAD * steps)])

    def _split(self, flat: Array) -> list[Array]:
        normal, *rest = np.split(flat[:, 1:], self._mesh.dimension + np.r_[0, self._count - 1], 1)
        return [flat[:, 0], normal, *rest]

    def _beyond(self, flat: Array) -> Array:
        """The share (batch, interface, cell) of each cell that lies beyond each border."""
        _, normal, borders, _ = self._split(flat)
        return expit(((normal @ self._places.T)[:, None] - borders[..., None]) / self._blur)

    def _shifted(self, body: Linearisation) -> Array:
        flat = self._geometry(body.tangent.theta[None, : len(self.start)])
        beyond, steps = self._beyond(flat)[0], self._split(flat)[3].T
        return (_EDGE_ERROR / _BLUR * steps * beyond * (1 - beyond) @ body.tangent.by_log).T


def promising_counts(mesh: Mesh, image: Image) -> list[int]:
    """The numbers of layers worth a fit: each explains most of what fewer leave of the image."""
    counts, left = list[int](), 1.0
    for count in range(2, _MOST_TRIED + 1):
        if (unexplained := _nearest(mesh, image, count).unexplained) < _PROMISING * left:
            counts, left = [*counts, count], unexplained
    return counts


class _Nearest(NamedTuple):
    unexplained: float  # the share of the image's variance
    angles: Array
    borders: Array  # in m from the centre
    levels: Array  # log σ


def _nearest(mesh: Mesh, image: Image, count: int) -> _Nearest:
    """By least squares, over a grid of directions and borders."""
    points = Grid(mesh, PROBES_ACROSS).points
    values, found = np.log(image(points)), []
    turns = np.pi * (np.arange(_TURNS) / _TURNS - 0.5)
    cuts = np.linspace(0, len(points), _CUTS + 1).astype(int)
    ends = np.array([(0, *each, len(points)) for each in combinations(cuts[1:-1], count - 1)])
    for angles in np.stack(np.meshgrid(*[turns] * (mesh.dimension - 1)), -1).reshape(
        -1, mesh.dimension - 1
    ):
        order = np.argsort(heights := (points - mesh.centre) @ _normal(angles[None])[0])
        sums, sizes = np.diff(np.r_[0, np.cumsum(values[order])][ends]), np.diff(ends)
        best = (left := values @ values - np.sum(sums**2 / sizes, axis=1)).argmin()
        share = left[best] / max(values.var() * len(values), np.finfo(float).eps)
        found.append(
            _Nearest(share, angles, heights[order][ends[best, 1:-1]], sums[best] / sizes[best])
        )
    return min(found, key=lambda each: each.unexplained)


def _normal(angles: Array) -> Array:
    """(batch, d), which at angles of zero points along the last axis."""
    normal = np.ones((len(angles), 1))
    for angle in angles.T:
        normal = np.column_stack([np.sin(angle), np.cos(angle)[:, None] * normal])
    return normal


def _layer_at(draws: Draws, points: Array) -> Array:
    """(draw, point)."""
    heights = draws["layer_normal"] @ points.T
    return np.sum(heights[:, None] > draws["layer_border"][..., None], axis=1)


def _membership(draws: Draws, points: Array) -> Array:
    """(draw, layer, point)."""
    layers = np.arange(draws["layer_conductivity"].shape[1])
    return _layer_at(draws, points)[:, None] == layers[:, None]
