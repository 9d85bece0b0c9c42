"""Inclusions in a 3D body: a batch of ellipsoids."""

from copy import copy

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import ndtr

from eitbayes.arrays import Array
from eitbayes.compiled import compiled
from eitbayes.geometry.mesh import Mesh
from eitbayes.priors.blobs import Blobs, SharpBlobs, differenced, polarisability_of
from eitbayes.priors.inclusions.conformal import BAYS, PARAMETERS, SHAPE, SIZE, log_contrast
from eitbayes.priors.inclusions.painter import Occupants, Painter, Scene

_USED = SHAPE + 5  # of an object's parameters. The place of the bays holds z.
_STRAIN, _STRETCH = 0.2, 0.1  # the spread of the log of an axis, and how heavy its tails are
# An orthonormal basis of the symmetric matrices without trace.
_STRAINS = np.array(
    [
        np.diag([1, -1, 0]) / 2**0.5,
        np.diag([1, 1, -2]) / 6**0.5,
        *((np.eye(3)[order] - np.diag(np.eye(3)[order].diagonal())) / 2**0.5
          for order in ([1, 0, 2], [2, 1, 0], [0, 2, 1])),
    ]
)  # fmt: skip
ODD_IN_Z = (BAYS, SHAPE + 3, SHAPE + 4)  # the parameters that change sign with z
_CLEARANCE = 0.04  # of half the body's width: objects keep apart, and within the wall, to this
_VAGUE, _VAGUE_HEIGHT = 1.5, 4.0  # in radii
_DEPTH_POINTS = 24  # across the width
_STEPS = np.full(_USED, 1e-6)


class SolidPainter(Painter):
    """Ellipsoids in 3D."""

    place = (0, 1, BAYS)
    edge_error, place_error = 0.008, 0.006

    def __init__(self, mesh: Mesh, settings: Array):
        super().__init__(mesh, settings)
        self.blobs, self.reach = Blobs(mesh), mesh.sides_of_box / 2
        # A lone ring hardly tells heights.
        self.vagueness = np.array(
            [_VAGUE, _VAGUE, _VAGUE if mesh.ring_height is None else _VAGUE_HEIGHT]
        )
        # How far outside the body each point of a grid is, for the wall's penalty.
        self._step = mesh.width / _DEPTH_POINTS
        counts = np.ceil(self.reach / self._step).astype(int) + _DEPTH_POINTS // 4
        self._first = self.centre - self._step * counts
        points = self._first + self._step * np.indices(2 * counts + 1).reshape(3, -1).T
        corners = mesh.nodes[mesh.boundary]
        facet = KDTree(corners.mean(axis=1)).query(points)[1]
        gap = np.abs(np.sum((points - corners[facet, 0]) * mesh.boundary_normals[facet], axis=1))
        self._beyond = np.where(mesh.contains(points), -gap, gap).reshape(2 * counts + 1)

    def scene(self, objects: Occupants) -> "Ellipsoids":
        """The objects on this painter."""
        return Ellipsoids(self, objects)

    def sharpened(self) -> tuple[Mesh, "SolidPainter"]:
        """The same mesh, since a finer one would cost too much, with hardly any blur."""
        sharp = copy(self)
        sharp.blobs = SharpBlobs(self.mesh)
        return self.mesh, sharp

    def beyond(self, points: Array) -> Array:
        """How far points (..., 3) lie outside the body, in m. It is negative within."""
        at = np.moveaxis((points - self._first) / self._step, -1, 0)
        return ndimage.map_coordinates(self._beyond, at, order=1, mode="nearest")


class Ellipsoids(Scene):
    """Their derivatives by the parameters are finite differences, which cost little."""

    def __init__(self, painter: SolidPainter, objects: Occupants):
        self._painter, self.objects, self._parameters = (
            painter,
            objects,
            objects.parameters[:, :_USED],
        )
        self.log_contrasts = objects.kind * _log_contrasts(self._parameters, painter)
        self._centre, self._radius, _, self._stretch = self._shapes(self._parameters)
        self._excess = self._crowding(self._parameters)

    @property
    def outlines(self) -> Array:
        """The ends (object, 6, 3) of three conjugate diameters, in m."""
        return _ends(self._centre, self._radius, self._stretch)

    @property
    def crowding(self) -> Array:
        """(object, residual)."""
        return self._excess

    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""
        blobs = self._blobs(self._parameters)
        return self._painter.blobs.conductivity(blobs, self.objects.row, background)

    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""
        blobs, row = self._painter.blobs, self.objects.row
        return _padded(blobs.pullback(self._blobs, self._parameters, _STEPS, row, by_log))

    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""
        excess, slopes = differenced(self._crowding, self._parameters, _STEPS)
        excess[:, 6:] *= 2  # Each overlap is also the other object's.
        return _padded((slopes @ excess[..., None])[..., 0])

    def _each(self, values: Array, parameters: Array) -> Array:
        """The objects' `values` for rows `parameters`, which hold as many versions of each."""
        return np.repeat(values, len(parameters) // max(len(values), 1), axis=0)

    def _shapes(self, parameters: Array) -> tuple[Array, Array, Array, Array]:
        """The centres, radii, polarisabilities, and stretches (object, 3, 3) of determinant 1."""
        painter, (_, typical, spread, coupling) = self._painter, self._painter.settings
        signed = polarisability_of(
            np.exp(self._each(self.objects.kind, parameters) * _log_contrasts(parameters, painter)),
            3,
        )
        # The size parameter sets the strength, which is what the readings see best.
        radius = (
            painter.unit
            * typical
            * np.exp(spread * parameters[:, SIZE])
            / abs(signed) ** (coupling / 3)
        )
        shape = parameters[:, SHAPE:]
        shape = _STRAIN * shape * np.sqrt(1 + _STRETCH * np.sum(shape**2, axis=1, keepdims=True))
        logs, axes = np.linalg.eigh(np.nan_to_num(np.tensordot(shape, _STRAINS, 1)))
        stretch = (axes * np.exp(np.clip(logs, -5, 5))[:, None]) @ axes.swapaxes(1, 2)
        return (
            painter.centre + painter.reach * (2 * ndtr(parameters[:, painter.place]) - 1),
            radius,
            signed,
            stretch,
        )

    def _blobs(self, parameters: Array) -> Array:
        centre, radius, signed, stretch = self._shapes(parameters)
        return self._painter.blobs.blobs(centre, radius, signed, np.linalg.inv(stretch @ stretch))

    def _crowding(self, parameters: Array) -> Array:
        """Residuals: for an object's six ends beyond the wall, then its overlap with each slot."""
        centre, radius, _, stretch = self._shapes(parameters)
        row, slot = (self._each(each, parameters) for each in self.objects[:2])
        excess = np.zeros((len(parameters), 6 + self.objects.slot.max(initial=0) + 1))
        excess[:, :6] = self._painter.beyond(_ends(centre, radius, stretch))
        mine, other = np.nonzero(
            (row[:, None] == self.objects.row) & (slot[:, None] != self.objects.slot)
        )
        apart = centre[mine] - self._centre[other]
        distance = np.linalg.norm(apart, axis=1) + 1e-12
        # How far each reaches towards the other.
        reach = sum(
            size * np.linalg.norm(np.einsum("pij,pj->pi", shape, apart), axis=1)
            for size, shape in (
                (radius[mine], stretch[mine]),
                (self._radius[other], self._stretch[other]),
            )
        )
        excess[mine, 6 + self.objects.slot[other]] = reach / distance - distance
        return np.maximum(excess, 0.0) / (_CLEARANCE * self._painter.unit)


def _ends(centre: Array, radius: Array, stretch: Array) -> Array:
    return centre[:, None] + radius[:, None, None] * np.concatenate([stretch, -stretch], axis=1)


def _padded(by_used: Array) -> Array:
    return np.pad(by_used, ((0, 0), (0, PARAMETERS - _USED)))


def _log_contrasts(parameters: Array, painter: SolidPainter) -> Array:
    _fill_log_contrasts(
        np.ascontiguousarray(parameters), painter.settings[3], values := np.empty(len(parameters))
    )
    return values


@compiled
def _fill_log_contrasts(parameters: Array, coupling: float, values: Array) -> None:
    for index in range(len(parameters)):
        values[index] = log_contrast(parameters[index], coupling)
