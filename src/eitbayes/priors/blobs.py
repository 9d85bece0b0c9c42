"""Discs, spheres and ellipsoids with blurred edges, painted onto the cells of a mesh.

A cell's share of a blob is logistic in the size of the ball that reaches it, set so that the
blob's own size is exact at any radius. A sharp edge would make the readings jump as it crosses
each cell. The cell is then Maxwell's mixture of the blob and the background.
"""

import math
from collections.abc import Callable

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled, inlined
from eitbayes.geometry.mesh import Mesh

_BLUR = {2: 0.2, 3: 0.22}  # of the larger cells' width
_NO_SHARE = -20.0  # log odds
# The columns of a blob: the centre, the quadratic form, and then these.
_WIDTH, _LOG_ODDS, _STRENGTH = 12, 13, 14


class Blobs:
    """For `mesh`, with edges blurred `sharper` times less than its cells need."""

    def __init__(self, mesh: Mesh, sharper: float = 1.0):
        self.dimension, self.blur = (
            mesh.dimension,
            _BLUR[mesh.dimension] * mesh.cell_width / sharper,
        )
        self._places = np.pad(mesh.cell_centres, ((0, 0), (0, 3 - mesh.dimension)))

    def blobs(
        self, centre: Array, radius: Array, signed: Array, form: Array | None = None
    ) -> Array:
        """One row for each. `signed` is the polarisability, which is negative if resistive.

        An ellipsoid holds the offsets x for which xᵀ `form` x is below the squared radius.
        """
        d, rows = self.dimension, np.zeros((len(centre), _STRENGTH + 1))
        rows[:, :d], rows[:, 3:_WIDTH] = (
            centre,
            (np.eye(3) if form is None else form).reshape(-1, 9),
        )
        rows[:, _WIDTH] = width = d * self.blur * (radius + (4 - d) * self.blur) ** (d - 1)
        rows[:, _LOG_ODDS] = radius**d / width + np.log(-np.expm1(-(radius**d) / width))
        rows[:, _STRENGTH] = _strength(signed, d)
        return rows

    def conductivity(self, blobs: Array, row: Indices, background: Array) -> Array:
        """(batch, cell), with each blob in its `row` of the batch."""
        sigma = np.repeat(background[:, None], len(self._places), axis=1)
        _paint(blobs, row, self._places, self.dimension, sigma)
        return sigma

    def pullback(
        self,
        make: Callable[[Array], Array],
        parameters: Array,
        steps: Array,
        row: Indices,
        by_log: Array,
    ) -> Array:
        """From a gradient by log σ to one by `parameters`, from which `make` gives the blobs."""
        blobs, slopes = differenced(make, parameters, steps)
        by_blobs = np.zeros_like(blobs)
        _paint_reverse(blobs, row, self._places, self.dimension, by_log, by_blobs)
        return (slopes @ by_blobs[..., None])[..., 0]


class SharpBlobs(Blobs):
    """For the same cells, each the mixture of its eight parts. It has no gradient."""

    def __init__(self, mesh: Mesh):
        super().__init__(mesh.subdivided, sharper=1.5)

    def conductivity(self, blobs: Array, row: Indices, background: Array) -> Array:
        """(batch, cell), with each blob in its `row` of the batch."""
        parts = super().conductivity(blobs, row, np.ones(len(background)))
        mixed = ((parts - 1) / (parts + 2)).reshape(len(parts), 8, -1).mean(axis=1)
        return background[:, None] * (1 + 2 * mixed) / (1 - mixed)


def differenced(
    function: Callable[[Array], Array], parameters: Array, steps: Array
) -> tuple[Array, Array]:
    """A function of rows `parameters` (row, k), and its central differences (row, k, value)."""
    count, moves = len(steps), np.diag(steps)
    points = parameters[:, None] + np.vstack([moves, -moves, 0 * steps])
    values = function(points.reshape(-1, count))
    values = values.reshape(len(parameters), 2 * count + 1, values.shape[1])
    slopes = (values[:, :count] - values[:, count:-1]) / (2 * steps[:, None])
    return np.ascontiguousarray(values[:, -1]), slopes


def ratio_of(signed: Array, dimension: int) -> Array:
    """The ratio of conductivities that has this polarisability, which runs from −1 to 1."""
    strength = _strength(signed, dimension)
    return (1 + (dimension - 1) * strength) / (1 - strength)


def polarisability_of(ratio: Array, dimension: int) -> Array:
    """The inverse of `ratio_of`."""
    return (ratio - 1) / (ratio + dimension - 1) * np.where(ratio < 1, dimension - 1, 1)


def _strength(signed: Array, dimension: int) -> Array:
    return np.where(signed < 0, signed / (dimension - 1), signed)


@inlined
def _offset(blob: Array, places: Array, cell: int) -> tuple[float, float, float]:
    return places[cell, 0] - blob[0], places[cell, 1] - blob[1], places[cell, 2] - blob[2]


@inlined
def _reach(blob: Array, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """The form times an offset, and then the squared distance."""
    u = blob[3] * x + blob[4] * y + blob[5] * z
    v = blob[6] * x + blob[7] * y + blob[8] * z
    w = blob[9] * x + blob[10] * y + blob[11] * z
    return u, v, w, u * x + v * y + w * z


@inlined
def _limit(blob: Array, dimension: int) -> float:
    """The squared distance beyond which a blob has no share."""
    return max((blob[_LOG_ODDS] - _NO_SHARE) * blob[_WIDTH], 0.0) ** (2 / dimension)


@compiled
def _paint(blobs: Array, row: Indices, places: Array, dimension: int, sigma: Array) -> None:
    for index in range(len(blobs)):
        blob = blobs[index]
        limit = _limit(blob, dimension)
        for cell in range(len(places)):
            x, y, z = _offset(blob, places, cell)
            squared = _reach(blob, x, y, z)[3]
            if squared < limit:
                size = squared * (math.sqrt(squared) if dimension == 3 else 1.0)
                mixed = blob[_STRENGTH] / (1 + math.exp(size / blob[_WIDTH] - blob[_LOG_ODDS]))
                sigma[row[index], cell] *= (1 + (dimension - 1) * mixed) / (1 - mixed)


@compiled
def _paint_reverse(
    blobs: Array, row: Indices, places: Array, dimension: int, by_log: Array, by_blobs: Array
) -> None:
    for index in range(len(blobs)):
        blob, total = blobs[index], by_blobs[index]
        limit = _limit(blob, dimension)
        for cell in range(len(places)):
            x, y, z = _offset(blob, places, cell)
            u, v, w, squared = _reach(blob, x, y, z)
            if not squared < limit:
                continue
            root = math.sqrt(squared) if dimension == 3 else 1.0
            share = 1 / (1 + math.exp(squared * root / blob[_WIDTH] - blob[_LOG_ODDS]))
            mixed = blob[_STRENGTH] * share
            by_mixed = dimension / ((1 + (dimension - 1) * mixed) * (1 - mixed))
            by_mixed *= by_log[row[index], cell]
            by_log_odds = by_mixed * mixed * (1 - share)
            by_squared = -by_log_odds * dimension / 2 * root / blob[_WIDTH]
            for axis, (offset, pull) in enumerate(((x, u), (y, v), (z, w))):
                total[axis] -= 2 * by_squared * pull
                total[3 + 3 * axis] += by_squared * offset * x
                total[4 + 3 * axis] += by_squared * offset * y
                total[5 + 3 * axis] += by_squared * offset * z
            total[_WIDTH] += by_log_odds * squared * root / blob[_WIDTH] ** 2
            total[_LOG_ODDS] += by_log_odds
            total[_STRENGTH] += by_mixed * share
