"""Where a blurred image suggests objects."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.polygon import ball_radius
from eitbayes.model.parameterisation import Image
from eitbayes.model.segmentation import background_of, uphill

_PIXELS = (40, 18)
_LEAST_HEIGHT = 0.03  # of a log ratio


class Peak(NamedTuple):
    """A ball that would change the readings about as much."""

    kind: float  # −1 resistive, 1 conductive
    centre: Array  # in m
    radius: float  # in m, were it a perfect conductor or insulator
    log_contrast: float  # the image's own


def peaks(mesh: Mesh, image: Image) -> list[Peak]:
    """Highest first. The background is the level of the whole or, if it differs, of the rim."""
    grid = Grid(mesh, _PIXELS)
    values = image(grid.points)
    depth = KDTree(mesh.nodes[mesh.boundary].mean(axis=1)).query(grid.points)[0]
    rim = background_of(values[None, depth < np.quantile(depth, 0.4)])[0]
    log_ratio, found = np.log(values / rim), []
    for kind in (-1.0, 1.0):
        height = kind * log_ratio
        tops = uphill(grid.points, height)
        for top in np.unique(tops[height > _LEAST_HEIGHT]):
            strength = np.tanh(height / 2) * ((tops == top) & (height > height[top] / 4))
            radius = float(ball_radius(strength.sum() * grid.pixel_size, mesh.dimension))
            found.append(Peak(kind, strength @ grid.points / strength.sum(), radius, height[top]))
    return sorted(found, key=lambda each: -each.log_contrast)
