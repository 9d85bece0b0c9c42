"""Pixels over a body."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh

PROBES_ACROSS = 16


class Grid:
    """`across` × `across` pixels on the smallest square that holds a 2D body, row 0 at the top."""

    def __init__(self, mesh: Mesh, across: int):
        centre, side = mesh.bounding_cube
        self.pixel_width = side / across
        offsets = (np.arange(across) - (across - 1) / 2) * self.pixel_width
        self.x, self.y = centre[0] + offsets, centre[1] - offsets
        centres = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)
        inside = mesh.contains(centres)
        self.inside = inside.reshape(across, across)
        self.points = centres[inside]  # (pixels inside, 2) in m

    @property
    def axes(self) -> dict[str, Array]:
        """The pixels' centres along each axis, in m."""
        return {"x": self.x, "y": self.y}

    def image(self, values: Array, outside: float = np.nan) -> Array:
        """(..., pixels inside) -> (..., across, across)."""
        shape = (*values.shape[:-1], *self.inside.shape)
        image = np.full(shape, outside, dtype=np.result_type(values, outside))
        image[..., self.inside] = values
        return image
