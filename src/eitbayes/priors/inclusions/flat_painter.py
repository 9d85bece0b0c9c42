"""Inclusions in a 2D body: a batch of outlines."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh
from eitbayes.priors.inclusions import conformal
from eitbayes.priors.inclusions.conformal import DESCRIBED, TERMS
from eitbayes.priors.inclusions.painter import Occupants, Painter, Scene

POINTS = 64  # on an outline
_BLUR = 0.85  # of the larger cells' width
# Objects keep apart, and within the wall, to about this share of half the body's width.
CLEARANCE, _SLACK, _STIFFNESS = 0.08, 0.35, 2.0
_NESTED = np.sqrt(2 * np.log(20))  # An object is a twentieth as likely within another as beside it.


class FlatPainter(Painter):
    """Outlines in 2D, each traced at this many `points`."""

    place = (0, 1)
    edge_error, place_error = 0.005, 0.0002

    def __init__(self, mesh: Mesh, settings: Array, points: int = POINTS):
        super().__init__(mesh, settings)
        blur = _BLUR * mesh.cell_width
        places = (mesh.cell_centres - self.centre) / blur
        self.order = np.argsort(places[:, 0]).astype(np.uint32)
        self.places = np.ascontiguousarray(places[self.order].T)
        self.blur, self.points = blur / self.unit, points
        self.waves, self.smoothing = conformal.waves(points), conformal.smoothing(points)

    def scene(self, objects: Occupants) -> "FlatScene":
        """The objects on this painter."""
        return FlatScene(self, objects)

    def sharpened(self) -> tuple[Mesh, "FlatPainter"]:
        """A mesh with cells of half the width, and its painter."""
        return self.mesh.subdivided, FlatPainter(self.mesh.subdivided, self.settings, 3 * POINTS)

    @cached_property
    def wall(self) -> Array:
        """The boundary, traced like an outline."""
        corners = (self.mesh.nodes[self.mesh.boundary] - self.centre) / (CLEARANCE * self.unit)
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


class FlatScene(Scene):
    """Outlines, whose bays are deepened after they are traced."""

    def __init__(self, painter: FlatPainter, objects: Occupants):
        self._painter, self.objects = painter, objects
        self._described = np.empty((len(objects.parameters), DESCRIBED))
        conformal.series(
            np.ascontiguousarray(objects.parameters),
            painter.settings,
            np.empty((2, TERMS), complex),
            self._described,
        )
        self.log_contrasts = objects.kind * self._described[:, -1]
        self._plain = (self._described[:, :-2] @ painter.waves).reshape(-1, 4, painter.points)
        moves = np.empty((len(self._plain), 2, painter.points))
        conformal.deepen(self._described, self._plain, moves)
        even = (moves.reshape(-1, painter.points) @ painter.smoothing).reshape(
            -1, 2, 2, painter.points
        )
        self._traced = self._plain + even.swapaxes(1, 2).reshape(self._plain.shape)
        # Worked out when first needed. Before Python 3.12, `cached_property` makes threads queue.
        self._painted: tuple[Array, Array, Array] | None = None
        self._crowded: tuple[Array, Array] | None = None

    @property
    def outlines(self) -> Array:
        """(object, points, 2) in m."""
        return self._painter.centre + self._painter.unit * self._traced[:, :2].swapaxes(1, 2)

    @property
    def hosts(self) -> Indices:
        """An object may lie wholly within another."""
        hosts, radii = np.empty(len(self._traced), int), self._described[:, 2].copy()
        conformal.find_hosts(self._traced / CLEARANCE, self.objects.row, radii, hosts)
        return hosts

    @property
    def clipped_outlines(self) -> Array:
        """The points of an object on the wall that lie beyond it are moved onto it."""
        outlines, mesh, pressed = self.outlines, self._painter.mesh, self.crowding.any(axis=1)
        middles = mesh.nodes[mesh.boundary].mean(axis=1)
        facet = KDTree(middles).query(points := outlines[pressed])[1]
        normals = mesh.boundary_normals[facet]
        beyond = np.maximum(np.vecdot(points - middles[facet], normals), 0.0)
        outlines[pressed] = points - beyond[..., None] * normals
        return outlines

    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""
        sigma, (_, shares, spans) = (
            np.empty((len(background), len(self._painter.order))),
            self._paint(),
        )
        sigma[:] = background[:, None]
        conformal.blend(
            shares, spans, self._painter.order, self.objects.row, self.log_contrasts, sigma
        )
        return sigma

    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""
        traced, shares, spans = self._paint()
        by_traced, by_contrast = np.zeros_like(traced), np.zeros(len(traced))
        conformal.blend_reverse(
            traced, self._painter.places, shares, spans, self._painter.order, self.objects.row,
            self.log_contrasts, by_log, by_traced, by_contrast,
        )  # fmt: skip
        return self._by_parameters(by_traced / self._painter.blur, by_contrast)

    @property
    def crowding(self) -> Array:
        """Residuals (object, point) that are zero unless outlines overlap or leave the body."""
        return self._crowd()[0]

    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""
        return self._by_parameters(_STIFFNESS**2 / CLEARANCE * self._crowd()[1], 0.0)

    def _paint(self) -> tuple[Array, Array, Array]:
        if self._painted is None:
            traced, places = self._traced / self._painter.blur, self._painter.places
            shares, spans = (
                np.empty((len(traced), places.shape[1])),
                np.empty((len(traced), 2), int),
            )
            conformal.cover(traced, places, shares, spans)
            self._painted = traced, shares, spans
        return self._painted

    def _crowd(self) -> tuple[Array, Array]:
        if self._crowded is None:
            traced, wall = self._traced / CLEARANCE, self._painter.wall
            excess, by_traced = np.empty((len(traced), POINTS // 2)), np.zeros_like(traced)
            conformal.crowd(
                traced,
                self.objects.row,
                hosts := self.hosts,
                wall,
                _SLACK,
                excess,
                by_traced,
                wall.copy(),
            )
            self._crowded = (
                np.column_stack([_STIFFNESS * excess, _NESTED * (hosts >= 0)]),
                by_traced,
            )
        return self._crowded

    def _by_parameters(self, by_traced: Array, by_contrast: Array | float) -> Array:
        painter, by_described = self._painter, np.zeros_like(self._described)
        by_moves: Array = by_traced.reshape(-1, 2, 2, painter.points).swapaxes(1, 2)
        by_moves = by_moves.reshape(-1, 2 * painter.points) @ painter.smoothing.T
        by_moves = by_moves.reshape(-1, 2, painter.points)
        conformal.deepen_reverse(self._described, self._plain, by_moves, by_traced, by_described)
        by_described[:, :-2] += by_traced.reshape(-1, 4 * painter.points) @ painter.waves.T
        by_described[:, -1] = by_contrast
        parameters, scratch = self.objects.parameters.copy(), np.empty((4, TERMS), complex)
        gradient = np.zeros_like(parameters)
        conformal.series_reverse(parameters, painter.settings, scratch, by_described, gradient)
        return gradient
