"""A batch of outlined objects, painted onto the cells of a mesh."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh
from eitbayes.model import outline
from eitbayes.model.outline import PARAMETERS, TERMS

POINTS = 64  # on an outline
# Objects keep apart, and within the wall, to about this share of half the body's width.
_CLEARANCE, _SLACK, _STIFFNESS = 0.08, 0.35, 8.0


class Objects(NamedTuple):
    """The objects of a batch of bodies, row by row."""

    row: Indices
    slot: Indices
    kind: Array  # −1 resistive, 1 conductive
    own: Array  # (object, PARAMETERS)


class Stage:
    """A mesh, on which edges are blurred over `blur` m. `settings` are those of `outline.series`."""

    def __init__(self, mesh: Mesh, settings: Array, blur: float, points: int):
        self.mesh, self.settings = mesh, settings
        self.centre, self.unit = mesh.bounding_cube[0], mesh.bounding_cube[1] / 2
        places = (mesh.cell_centres - self.centre) / blur
        self.order = np.argsort(places[:, 0]).astype(np.uint32)
        self.places = np.ascontiguousarray(places[self.order].T)
        self.waves = outline.waves(points) * self.unit / blur

    @cached_property
    def wall(self) -> Array:
        """The boundary, traced like an outline."""
        corners = (self.mesh.nodes[self.mesh.boundary] - self.centre) / (_CLEARANCE * self.unit)
        start, edge = corners[:, 0], corners[:, 1] - corners[:, 0]
        lengths = np.linalg.norm(edge, axis=1)
        pieces = np.ceil(lengths / 0.7).astype(int)
        facet = np.repeat(np.arange(len(pieces)), pieces)
        along = np.concatenate([(np.arange(count) + 0.5) / count for count in pieces])
        steps = self.mesh.boundary_normals[:, ::-1] * [-1, 1] * (lengths / pieces)[:, None]
        points = start[facet] + along[:, None] * edge[facet]
        return np.ascontiguousarray(np.column_stack([points, steps[facet] / (2 * np.pi)]).T)


class Scene:
    """Gradients are by the objects' own parameters, (object, PARAMETERS)."""

    def __init__(self, stage: Stage, objects: Objects):
        self._stage, self.objects = stage, objects
        self._series = np.empty((len(objects.own), 2 * TERMS + 1))
        outline.series(objects.own, stage.settings, np.empty((2, TERMS), complex), self._series)
        self.log_contrasts = objects.kind * self._series[:, -1]
        self._painted: tuple[Array, Array, Array] | None = None
        self._crowded: tuple[Array, Array] | None = None
        self._slopes: Array | None = None

    def outlines(self, points: int) -> Array:
        """(object, points, 2) in m."""
        traced = self._trace(outline.waves(points))
        return self._stage.centre + self._stage.unit * traced[:, :2].swapaxes(1, 2)

    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""
        sigma = np.empty((len(background), len(self._stage.order)))
        sigma[:] = background[:, None]
        outline.blend(*self._paint()[1:], self._stage.order, self.objects.row, self.log_contrasts, sigma)
        return sigma

    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""
        traced, *shares = self._paint()
        by_traced, by_contrast = np.zeros_like(traced), np.zeros(len(traced))
        outline.blend_reverse(
            traced, self._stage.places, *shares, self._stage.order, self.objects.row,
            self.log_contrasts, by_log, by_traced, by_contrast,
        )  # fmt: skip
        return self._by_own(by_traced, self._stage.waves, by_contrast)

    @property
    def crowding(self) -> Array:
        """Residuals (object, point) that are zero unless outlines overlap or leave the body."""
        return self._crowd()[0]

    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""
        by_traced = self._crowd()[1]
        return self._by_own(by_traced, outline.waves(POINTS), np.zeros(len(by_traced)))

    def _trace(self, waves: Array) -> Array:
        return (self._series[:, :-1] @ waves).reshape(-1, 4, waves.shape[1] // 4)

    def _paint(self) -> tuple[Array, Array, Array]:
        if self._painted is None:
            traced, places = self._trace(self._stage.waves), self._stage.places
            shares, spans = np.empty((len(traced), places.shape[1])), np.empty((len(traced), 2), int)
            outline.cover(traced, places, shares, spans)
            self._painted = traced, shares, spans
        return self._painted

    def _crowd(self) -> tuple[Array, Array]:
        if self._crowded is None:
            traced, wall = self._trace(outline.waves(POINTS)) / _CLEARANCE, self._stage.wall
            excess, by_traced = np.empty((len(traced), POINTS // 2)), np.zeros_like(traced)
            outline.crowd(traced, self.objects.row, wall, _SLACK, excess, by_traced, wall.copy())
            self._crowded = _STIFFNESS * excess, _STIFFNESS**2 / _CLEARANCE * by_traced
        return self._crowded

    def _by_own(self, by_traced: Array, waves: Array, by_contrast: Array) -> Array:
        if self._slopes is None:
            slopes = np.empty((len(by_traced), PARAMETERS + 1, 2 * TERMS + 1))
            scratch = np.empty((2, TERMS), complex)
            outline.series_slopes(self.objects.own.copy(), self._stage.settings, scratch, slopes)
            self._slopes = slopes[:, :-1]
        by_series = np.column_stack([by_traced.reshape(-1, waves.shape[1]) @ waves.T, by_contrast])
        return (self._slopes @ by_series[..., None])[..., 0]
