"""A batch of outlined objects, painted onto the cells of a mesh."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh
from eitbayes.priors.inclusions import conformal as outline
from eitbayes.priors.inclusions.conformal import DESCRIBED, PARAMETERS, TERMS

POINTS = 64  # on an outline
_BLUR = 0.85  # of the larger cells' width
# Objects keep apart, and within the wall, to about this share of half the body's width.
_CLEARANCE, _SLACK, _STIFFNESS = 0.08, 0.35, 2.0


class Objects(NamedTuple):
    """The objects of a batch of bodies, row by row."""

    row: Indices
    slot: Indices
    kind: Array  # −1 resistive, 1 conductive
    own: Array  # (object, PARAMETERS)


class Stage:
    """A 2D mesh, which blurs edges over about a cell. `settings` are for `outline.series`."""

    place = (0, 1)  # the parameters of an object's centre
    edge_error, place_error = 0.005, 0.0002  # of half the body's width

    def __init__(self, mesh: Mesh, settings: Array, points: int = POINTS):
        self.mesh, self.settings, blur = mesh, settings, _BLUR * mesh.cell_width
        self.half = mesh.width / 2  # how far a centre can be from the middle
        self.centre, self.unit = mesh.centre, mesh.width / 2
        places = (mesh.cell_centres - self.centre) / blur
        self.order = np.argsort(places[:, 0]).astype(np.uint32)
        self.places = np.ascontiguousarray(places[self.order].T)
        self.blur, self.points = blur / self.unit, points
        self.waves, self.smoothing = outline.waves(points), outline.smoothing(points)

    def scene(self, objects: Objects) -> "Scene":
        """The objects on this stage."""
        return Scene(self, objects)

    def sharpened(self) -> tuple[Mesh, "Stage"]:
        """A mesh with cells of half the width, and its stage."""
        return self.mesh.subdivided, Stage(self.mesh.subdivided, self.settings, 3 * POINTS)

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
        # Near the electrodes, facets are far shorter than they need be for this.
        patch = np.unique(np.round(points / 0.7), axis=0, return_inverse=True)[1]
        weights = (lengths / pieces)[facet]
        places = [
            np.bincount(patch, weights * each) / np.bincount(patch, weights) for each in points.T
        ]
        return np.array(
            [*places, *(np.bincount(patch, each / (2 * np.pi)) for each in steps[facet].T)]
        )


class Scene:
    """Gradients are by the objects' own parameters, (object, PARAMETERS)."""

    def __init__(self, stage: Stage, objects: Objects):
        self._stage, self.objects = stage, objects
        self._described = np.empty((len(objects.own), DESCRIBED))
        outline.series(objects.own, stage.settings, np.empty((2, TERMS), complex), self._described)
        self.log_contrasts = objects.kind * self._described[:, -1]
        self._plain = (self._described[:, :-2] @ stage.waves).reshape(-1, 4, stage.points)
        moves = np.empty((len(self._plain), 2, stage.points))
        outline.hollow(self._described, self._plain, moves)
        even = (moves.reshape(-1, stage.points) @ stage.smoothing).reshape(-1, 2, 2, stage.points)
        self._traced = self._plain + even.swapaxes(1, 2).reshape(self._plain.shape)
        # Worked out when first needed. Before Python 3.12, `cached_property` makes threads queue.
        self._painted: tuple[Array, Array, Array] | None = None
        self._crowded: tuple[Array, Array] | None = None
        self._slopes: Array | None = None

    @property
    def outlines(self) -> Array:
        """(object, points, 2) in m."""
        return self._stage.centre + self._stage.unit * self._traced[:, :2].swapaxes(1, 2)

    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""
        sigma, (_, shares, spans) = (
            np.empty((len(background), len(self._stage.order))),
            self._paint(),
        )
        sigma[:] = background[:, None]
        outline.blend(shares, spans, self._stage.order, self.objects.row, self.log_contrasts, sigma)
        return sigma

    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""
        traced, shares, spans = self._paint()
        by_traced, by_contrast = np.zeros_like(traced), np.zeros(len(traced))
        outline.blend_reverse(
            traced, self._stage.places, shares, spans, self._stage.order, self.objects.row,
            self.log_contrasts, by_log, by_traced, by_contrast,
        )  # fmt: skip
        return self._by_own(by_traced / self._stage.blur, by_contrast)

    @property
    def crowding(self) -> Array:
        """Residuals (object, point) that are zero unless outlines overlap or leave the body."""
        return self._crowd()[0]

    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""
        return self._by_own(_STIFFNESS**2 / _CLEARANCE * self._crowd()[1], 0.0)

    def _paint(self) -> tuple[Array, Array, Array]:
        if self._painted is None:
            traced, places = self._traced / self._stage.blur, self._stage.places
            shares, spans = (
                np.empty((len(traced), places.shape[1])),
                np.empty((len(traced), 2), int),
            )
            outline.cover(traced, places, shares, spans)
            self._painted = traced, shares, spans
        return self._painted

    def _crowd(self) -> tuple[Array, Array]:
        if self._crowded is None:
            traced, wall = self._traced / _CLEARANCE, self._stage.wall
            excess, by_traced = np.empty((len(traced), POINTS // 2)), np.zeros_like(traced)
            outline.crowd(traced, self.objects.row, wall, _SLACK, excess, by_traced, wall.copy())
            self._crowded = _STIFFNESS * excess, by_traced
        return self._crowded

    def _by_own(self, by_traced: Array, by_contrast: Array | float) -> Array:
        stage, by_described = self._stage, np.zeros_like(self._described)
        if self._slopes is None:
            slopes = np.empty((len(by_traced), PARAMETERS + 1, DESCRIBED))
            scratch = np.empty((2, TERMS), complex)
            outline.series_slopes(self.objects.own.copy(), stage.settings, scratch, slopes)
            self._slopes = slopes[:, :-1]
        by_moves: Array = by_traced.reshape(-1, 2, 2, stage.points).swapaxes(1, 2)
        by_moves = by_moves.reshape(-1, 2 * stage.points) @ stage.smoothing.T
        by_moves = by_moves.reshape(-1, 2, stage.points)
        outline.hollow_reverse(self._described, self._plain, by_moves, by_traced, by_described)
        by_described[:, :-2] += by_traced.reshape(-1, 4 * stage.points) @ stage.waves.T
        by_described[:, -1] = by_contrast
        return (self._slopes @ by_described[..., None])[..., 0]
