"""Pixels and voxels over a body."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh

Across = int | tuple[int, int]  # pixels along each side, or those for a 2D and for a 3D body
PROBES_ACROSS = (16, 8)
_SLICES_ACROSS = 3
_SLICE_MARGIN = 0.16  # of a slice's width, for the electrodes' numbers
_IN_SIGHT = 0.45  # of the body's width, above and below the electrodes


class Pixels:
    """The `points` (pixels inside, d) in m, of those of `centres` (..., d) that lie in a body."""

    def __init__(self, mesh: Mesh, centres: Array, *others: Mesh):
        flat = centres.reshape(-1, mesh.dimension)
        inside = np.any([each.contains(flat) for each in (mesh, *others)], axis=0)
        self.inside = inside.reshape(centres.shape[:-1])
        self.points = centres[self.inside]

    def image(self, values: Array, outside: float = np.nan) -> Array:
        """(..., pixels inside) -> (..., and the axes of the image)."""
        shape = (*values.shape[:-1], *self.inside.shape)
        image = np.full(shape, outside, dtype=np.result_type(values, outside))
        image[..., self.inside] = values
        return image


class Grid(Pixels):
    """Pixels (row, column) on the smallest square that holds a 2D body, with row 0 at the top.

    For a 3D body, voxels (layer, row, column) on the smallest box, with layer 0 at the bottom.
    Those that lie in any of the `others` count as inside too.
    """

    def __init__(self, mesh: Mesh, across: Across, *others: Mesh):
        across = across if isinstance(across, int) else across[mesh.dimension - 2]
        sides = mesh.sides_of_box if mesh.dimension == 3 else np.full(2, mesh.width)
        self.pixel_size = float(np.prod(sides / across))  # in m² or m³
        offsets = np.outer(sides, (np.arange(across) + 0.5) / across - 0.5)
        offsets[1] *= -1
        self.axes = dict(zip("xyz", mesh.centre[:, None] + offsets, strict=False))  # in m
        places = np.meshgrid(*reversed(self.axes.values()), indexing="ij")
        super().__init__(mesh, np.stack(places[::-1], axis=-1), *others)


class Slices:
    """How a picture shows a 3D body: nine level slices side by side, the highest first."""

    def __init__(self, mesh: Mesh):
        centre, reach = mesh.centre[:2], _IN_SIGHT * mesh.width
        self.pitch = (1 + 2 * _SLICE_MARGIN) * mesh.sides_of_box[:2].max()
        self.side = _SLICES_ACROSS * self.pitch
        # Far from the electrodes, a long body holds nothing to see.
        seen = np.sort(mesh.electrode_centres[:, 2])[[0, -1]] + [-reach, reach]
        low, high = np.clip(seen, *(mesh.centre[2] + mesh.sides_of_box[2] * np.array([-0.5, 0.5])))
        count = _SLICES_ACROSS**2
        self.heights = high - (high - low) * (np.arange(count) + 0.5) / count
        row, column = np.divmod(np.arange(count), _SLICES_ACROSS)
        middles = self.pitch * (np.column_stack([column, -row]) + np.array([0.5, -0.5]))
        self.shifts = middles + np.array([0, self.side]) - centre  # (slice, 2)

    def nearest(self, points: Array) -> Array:
        """The slice (...) of points (..., 3)."""
        return np.abs(points[..., 2:] - self.heights).argmin(axis=-1)

    def centres(self, across: int) -> Array:
        """The point (row, column, 3) of each pixel of the whole picture."""
        steps = (np.arange(across) + 0.5) / across
        row, column = np.meshgrid(steps, steps, indexing="ij")
        index = (_SLICES_ACROSS * row).astype(int) * _SLICES_ACROSS
        index += (_SLICES_ACROSS * column).astype(int)
        places = self.side * np.stack([column, 1 - row], axis=-1) - self.shifts[index]
        return np.dstack([places, self.heights[index]])


def view(mesh: Mesh, across: int) -> Pixels:
    """The pixels of a square picture: the `Grid` of a 2D body, or the `Slices` of a 3D one."""
    if mesh.dimension == 2:
        return Grid(mesh, across)
    return Pixels(mesh, Slices(mesh).centres(_SLICES_ACROSS * (across // 2)))
