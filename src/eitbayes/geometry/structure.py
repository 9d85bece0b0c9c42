"""A shaft, a baffle, a hole or an inner electrode, which is cut out of the body's mesh.

Lengths of edges are in the `unit` of `triangulate`, which is given in m.
"""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.loop import Loop
from eitbayes.geometry.polygon import regular_polygon
from eitbayes.geometry.region import Region
from eitbayes.geometry.triangulate import Grading

_FEWEST_CORNERS = 12  # of a circle
_THINNEST = 1e-4  # in units; the triangulation would lose a thinner structure to rounding


class Structure(Region):
    """A circle or polygon through the whole depth or height. "metal" is connected to nothing."""

    shape: Literal["circle", "polygon"]
    material: Literal["insulator", "metal", "electrode"]

    @model_validator(mode="after")
    def _has_an_inside(self) -> Self:
        if self.corners:
            Loop(self.corners)
        return self


Structures = Mapping[str, Structure]


class Cutout:
    """A structure's `loop`, and the edges round it, which shrink towards its corners."""

    def __init__(self, name: str, structure: Structure, grading: Grading, unit: float):
        self.name, self.material, self._grading = name, structure.material, grading
        self.loop = loop = Loop(structure.corners or _round(structure, grading, unit))
        if loop.edge_lengths.min() < _THINNEST * unit:
            raise InputError(
                f"structures.{name}: it has an edge of {loop.edge_lengths.min():.2g} m, "
                f"and this body's mesh needs {_THINNEST * unit:.2g} m"
            )
        beside = np.minimum(loop.edge_lengths, np.roll(loop.edge_lengths, 1)) / unit
        # Current crowds round a sharp corner as it does at an electrode's end.
        self._smallest = np.minimum(beside, np.where(loop.sharp, grading.smallest, np.inf))
        self._corners = KDTree(loop.corners / unit)

    def edge_length(self, points: Array) -> Array:
        """(P, 2) -> (P,), with no upper limit."""
        distance, corner = self._corners.query(points)
        return self._smallest[corner] + self._grading.growth * distance

    def candidates(self) -> Array:
        """Places (P, 2) for nodes: ever wider rings round each corner."""
        _, growth, largest = self._grading
        corners, rings = self._corners.data, [np.empty((0, 2))]
        ring, radius = regular_polygon(max(_FEWEST_CORNERS, int(4 * np.pi / growth))), 0.0
        while (length := self._smallest + growth * radius).min() < largest:
            radius = radius + 0.87 * length
            rings += list((corners[:, None] + radius[:, None, None] * ring)[length < largest])
        return np.concatenate(rings)


def _round(circle: Structure, grading: Grading, unit: float) -> Array:
    """The corners of a regular polygon with the circle's area, which is what readings see."""
    assert circle.radius is not None
    step = min(grading.growth / 2, grading.largest * unit / circle.radius)  # in radians
    count = max(_FEWEST_CORNERS, int(np.ceil(2 * np.pi / step)))
    return circle.centre + circle.radius / np.sqrt(np.sinc(2 / count)) * regular_polygon(count)
