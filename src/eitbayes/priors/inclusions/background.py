"""A background that varies a little: an error of the linear model, and part of every draw."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis, linear_basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.error_term import BodyError, Level

_PATCHES_ACROSS, _REACH, _SPACING = (6, 4), 0.15, {2: 0.1, 3: 0.2}  # shares of the body's width


def patches(centres: Array, points: Array, reach: float) -> Array:
    """Bell-shaped functions (centre, point) of height 1, which fall to 1/e at `reach` m."""
    return np.exp(-cdist(centres, points, "sqeuclidean") / reach**2)


class UnevenBackground(BodyError):
    """Broad patches of log σ. Far larger ones would not act linearly, and are a field's job."""

    name, level = "uneven background", Level(0.002, 0.002, 0.05)

    def __init__(self, mesh: Mesh):
        self._mesh = mesh

    @cached_property
    def basis(self) -> Basis:
        """That of its draws."""
        return linear_basis(self._mesh, _SPACING[self._mesh.dimension] * self._mesh.width)

    def shapes(self, points: Array) -> Array:
        """(patch, point)."""
        centres = Grid(self._mesh, _PATCHES_ACROSS).points
        return patches(centres, points, _REACH * self._mesh.width)
