"""Inclusions in a 3D body: a batch of ellipsoids, with the methods of a flat `Scene`."""

from copy import copy

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import ndtr

from eitbayes.arrays import Array
from eitbayes.compiled import compiled
from eitbayes.geometry.mesh import Mesh
from eitbayes.priors.blobs import Painter, SharpPainter, differenced, polarisability_of
from eitbayes.priors.inclusions.conformal import BAYS, PARAMETERS, SHAPE, SIZE, log_contrast
from eitbayes.priors.inclusions.flat_painter import Objects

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
_DEPTH_POINTS = 24  # across the width
_STEPS = np.full(_USED, 1e-6)


class SolidStage:
    """A 3D mesh to paint on. `settings` are those of a flat `Stage`."""

    place = (0, 1, BAYS)  # the parameters of an object's centre
    edge_error, place_error = 0.008, 0.006  # of half the body's width

    def __init__(self, mesh: Mesh, settings: Array):
        self._mesh, self.settings, self.painter = mesh, settings, Painter(mesh)
        self.centre, self.half, self.unit = mesh.centre, mesh.sides_of_box / 2, mesh.width / 2
        # How far outside the body each point of a grid is, for the wall's penalty.
        self._step = mesh.width / _DEPTH_POINTS
        counts = np.ceil(self.half / self._step).astype(int) + _DEPTH_POINTS // 4
        self._first = self.centre - self._step * counts
        points = self._first + self._step * np.indices(2 * counts + 1).reshape(3, -1).T
        corners = mesh.nodes[mesh.boundary]
        facet = KDTree(corners.mean(axis=1)).query(points)[1]
        gap = np.abs(np.sum((points - corners[facet, 0]) * mesh.boundary_normals[facet], axis=1))
        self._beyond = np.where(mesh.contains(points), -gap, gap).reshape(2 * counts + 1)

    def scene(self, objects: Objects) -> "Ellipsoids":
        """The objects on this stage."""
        return Ellipsoids(self, objects)

    def sharpened(self) -> tuple[Mesh, "SolidStage"]:
        """The same mesh, since a finer one would cost too much, with hardly any blur."""
        sharp = copy(self)
        sharp.painter = SharpPainter(self._mesh)
        return self._mesh, sharp

    def beyond(self, points: Array) -> Array:
        """How far points (..., 3) lie outside the body, in m. It is negative within."""
        at = np.moveaxis((points - self._first) / self._step, -1, 0)
        return ndimage.map_coordinates(self._beyond, at, order=1, mode="nearest")


class Ellipsoids:
    """Gradients are by the objects' own parameters, (object, PARAMETERS)."""

    def __init__(self, stage: SolidStage, objects: Objects):
        self._stage, self.objects, self._own = stage, objects, objects.own[:, :_USED]
        self.log_contrasts = objects.kind * _log_contrasts(self._own, stage)
        self._centre, self._radius, _, self._stretch = self._shapes(self._own)
        self.outlines = _ends(self._centre, self._radius, self._stretch)
        self.crowding = self._crowding(self._own)

    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""
        blobs = self._blobs(self._own)
        return self._stage.painter.conductivity(blobs, self.objects.row, background)

    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""
        painter, row = self._stage.painter, self.objects.row
        return _padded(painter.pullback(self._blobs, self._own, _STEPS, row, by_log))

    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""
        excess, slopes = differenced(self._crowding, self._own, _STEPS)
        excess[:, 6:] *= 2  # Each overlap is also the other object's.
        return _padded((slopes @ excess[..., None])[..., 0])

    def _each(self, values: Array, own: Array) -> Array:
        """The objects' `values` for rows `own`, which hold as many versions of each."""
        return np.repeat(values, len(own) // max(len(values), 1), axis=0)

    def _shapes(self, own: Array) -> tuple[Array, Array, Array, Array]:
        """The centres, radii, polarisabilities, and stretches (object, 3, 3) of determinant 1."""
        stage, (_, typical, spread, coupling) = self._stage, self._stage.settings
        signed = polarisability_of(
            np.exp(self._each(self.objects.kind, own) * _log_contrasts(own, stage)), 3
        )
        # The size parameter sets the strength, which is what the readings see best.
        radius = (
            stage.unit * typical * np.exp(spread * own[:, SIZE]) / abs(signed) ** (coupling / 3)
        )
        shape = own[:, SHAPE:]
        shape = _STRAIN * shape * np.sqrt(1 + _STRETCH * np.sum(shape**2, axis=1, keepdims=True))
        logs, axes = np.linalg.eigh(np.nan_to_num(np.tensordot(shape, _STRAINS, 1)))
        stretch = (axes * np.exp(np.clip(logs, -5, 5))[:, None]) @ axes.swapaxes(1, 2)
        return (
            stage.centre + stage.half * (2 * ndtr(own[:, stage.place]) - 1),
            radius,
            signed,
            stretch,
        )

    def _blobs(self, own: Array) -> Array:
        centre, radius, signed, stretch = self._shapes(own)
        return self._stage.painter.blobs(centre, radius, signed, np.linalg.inv(stretch @ stretch))

    def _crowding(self, own: Array) -> Array:
        """Residuals: for an object's six ends beyond the wall, then its overlap with each slot."""
        centre, radius, _, stretch = self._shapes(own)
        row, slot = (self._each(each, own) for each in self.objects[:2])
        excess = np.zeros((len(own), 6 + self.objects.slot.max(initial=0) + 1))
        excess[:, :6] = self._stage.beyond(_ends(centre, radius, stretch))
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
        return np.maximum(excess, 0.0) / (_CLEARANCE * self._stage.unit)


def _ends(centre: Array, radius: Array, stretch: Array) -> Array:
    return centre[:, None] + radius[:, None, None] * np.concatenate([stretch, -stretch], axis=1)


def _padded(by_used: Array) -> Array:
    return np.pad(by_used, ((0, 0), (0, PARAMETERS - _USED)))


def _log_contrasts(own: Array, stage: SolidStage) -> Array:
    _fill_log_contrasts(np.ascontiguousarray(own), stage.settings[3], values := np.empty(len(own)))
    return values


@compiled
def _fill_log_contrasts(own: Array, coupling: float, values: Array) -> None:
    for index in range(len(own)):
        values[index] = log_contrast(own[index], coupling)
