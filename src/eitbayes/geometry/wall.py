"""A flat body of any outline, and its mesh."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Indices, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.conforming import conforming
from eitbayes.geometry.loop import SMOOTH_CORNERS, Loop, spline
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.polygon import inside_polygon, regular_polygon
from eitbayes.geometry.structure import Cutout, Structures
from eitbayes.geometry.triangulate import EdgeLength, Grading

_OFF_THE_WALL = 0.05  # of the body's radius
# Half of a chest, from the breastbone at the top to the spine, on a square from −1 to 1.
_HALF_CHEST = [(0.0, 0.97), (0.4, 0.96), (0.8, 0.62), (1.0, -0.05), (0.84, -0.68), (0.42, -1.0)]
_SPINE = (0.0, -0.93)


class Triangulation(NamedTuple):
    """The parts of a 2D `Mesh`."""

    nodes: Array
    cells: Indices
    electrodes: list[Indices]  # those on the wall, and then the inner ones
    metal: Indices


class Wall(Loop):
    """The loop round a body."""

    @classmethod
    def chest(cls, across: float, front_to_back: float) -> "Wall":
        """A smooth outline of a chest, centred on the origin, with the front at the top."""
        corners = np.array([*_HALF_CHEST, _SPINE, *((-x, y) for x, y in _HALF_CHEST[:0:-1])])
        points = spline(corners)
        points -= (points.min(axis=0) + points.max(axis=0)) / 2
        return cls(points / np.ptp(points, axis=0) * [across, front_to_back])

    @classmethod
    def circle(cls, radius: float) -> "Wall":
        """Centred on the origin."""
        return cls(radius * regular_polygon(SMOOTH_CORNERS))

    def toward(self, angles: ArrayLike) -> Array:
        """The outermost places in directions from the middle, in degrees anticlockwise from +x."""
        middle = (self.corners.min(axis=0) + self.corners.max(axis=0)) / 2
        turn = np.exp(-1j * np.radians(finite_array(angles, "angles")))[:, None]
        start, edge = (turn * (each @ [1, 1j]) for each in (self.corners - middle, self.edges))
        with np.errstate(all="ignore"):
            along = -start.imag / edge.imag
            reach = np.where(abs(along - 0.5) < 0.5 + 1e-9, (start + along * edge).real, -1.0)
        if (reach.max(axis=1) <= 0).any():
            raise InputError("an electrode's direction misses the wall: give positions instead")
        return self._place(reach.argmax(axis=1), along)

    def nearest(self, points: ArrayLike) -> Array:
        """The places of points (P, 2) that lie on the wall, or nearly."""
        offsets = finite_array(points, "positions")[:, None] - self.corners
        along = np.clip(np.sum(offsets * self.edges, 2) / np.sum(self.edges**2, 1), 0, 1)
        gaps = np.linalg.norm(offsets - along[..., None] * self.edges, axis=2)
        if (gap := gaps.min(axis=1)).max() > _OFF_THE_WALL * self.radius * 2:
            raise InputError(f"electrode {gap.argmax() + 1} is {gap.max():.3g} m from the wall")
        return self._place(gaps.argmin(axis=1), along)

    def mesh(
        self, places: Array, width: float, depth: float = 1.0, refinement: float = 1.0,
        structures: Structures | None = None,
    ) -> Mesh:  # fmt: skip
        """With electrodes of `width` m, centred at `places` (L,)."""
        starts = (places - width / 2) % self.length
        gap = np.diff(np.sort(starts), append=starts.min() + self.length).min() - width
        if gap < 1e-3 * width:
            raise InputError(
                f"electrodes {width:g} m wide touch or overlap: "
                f"their centres are only {gap + width:.4g} m apart along the wall"
            )
        grading = Grading.flat(width / self.radius, gap / self.radius).refined(refinement)
        nodes, cells, electrodes, metal = self.triangulated(places, width, grading, structures)
        return Mesh(nodes, cells, electrodes, depth, metal).kept_fine()

    def triangulated(
        self, places: Array, width: float, grading: Grading, structures: Structures | None = None
    ) -> Triangulation:
        """Of the body less its `structures`. Electrodes may overlap."""
        starts, unit = (places - width / 2) % self.length, self.radius
        ends = np.sort(np.r_[starts, (starts + width) % self.length])
        ends = ends[np.diff(ends, append=ends[0] + self.length) > 0.2 * unit * grading.smallest]
        cutouts = [Cutout(*each, grading, unit) for each in (structures or {}).items()]
        lengths = [grading.about(self.at(ends) / unit), *(each.edge_length for each in cutouts)]

        def edge_length(points: Array) -> Array:
            return np.min([each(points) for each in lengths], axis=0)

        loops, rims = [self, *(each.loop for each in cutouts)], []
        for loop in loops:
            fixed = (
                self._with_sharp_corners(ends, edge_length) if loop is self else loop.corner_places
            )
            crossings = [loop.crossings(other) for other in loops if other is not loop]
            rims.append(loop.divided(np.concatenate([fixed, *crossings]), edge_length, unit))
        candidates = [each.candidates() for each in cutouts]
        candidates.append(_candidates(self.at(rims[0]) / unit, edge_length, grading))
        nodes, cells, (facets, on, middles) = conforming(
            loops, rims, np.concatenate(candidates), edge_length, unit
        )
        under = (on == 0) & ((middles - starts[:, None]) % self.length < width)
        electrodes, metal = [facets[each] for each in under], facets[:0]
        for index, cutout in enumerate(cutouts, 1):
            self._check(cutout, surface := facets[on == index], starts, width)
            electrodes += [surface] * (cutout.material == "electrode")
            metal = np.vstack([metal, surface]) if cutout.material == "metal" else metal
        return Triangulation(nodes, cells, electrodes, metal)

    def _check(self, cutout: Cutout, surface: Indices, starts: Array, width: float) -> None:
        """Refuse a structure with no `surface` in the body, or one that covers an electrode."""
        if not len(surface):
            raise InputError(
                f"structures.{cutout.name}: it lies outside the body, or within another structure"
            )
        covered = ((self.crossings(cutout.loop)[:, None] - starts) % self.length < width).any(
            axis=0
        )
        covered |= inside_polygon(cutout.loop.corners, self.at(starts + width / 2))
        if covered.any():
            raise InputError(
                f"structures.{cutout.name}: it covers electrode {covered.argmax() + 1}"
            )

    def _place(self, edge: Array, along: Array) -> Array:
        return (
            self.corner_places[edge] + along[np.arange(len(edge)), edge] * self.edge_lengths[edge]
        )

    def _with_sharp_corners(self, ends: Array, edge_length: EdgeLength) -> Array:
        """The electrodes' `ends`, and the places of the sharp corners that are clear of them."""
        sharp = self.corner_places[self.sharp]
        apart = np.abs(sharp[:, None] - np.r_[ends, ends - self.length]).min(axis=1)
        clear = apart > 0.2 * self.radius * edge_length(self.at(sharp) / self.radius)
        return np.r_[ends, sharp[clear]]


def _candidates(rim: Array, edge_length: EdgeLength, grading: Grading) -> Array:
    """Layers along the wall, then an even lattice. Some lie outside the body."""
    largest, layer, layers = grading.largest, rim, []
    inwards = (np.roll(rim, -1, axis=0) - np.roll(rim, 1, axis=0))[:, ::-1] * [-1, 1]
    inwards /= np.linalg.norm(inwards, axis=1, keepdims=True)
    travelled = np.zeros(len(rim))
    while (going := travelled < largest / grading.growth).any():
        layer, inwards = ((each + np.roll(each, -1, axis=0)) / 2 for each in (layer, inwards))
        step = 0.87 * edge_length(layer)
        layer, travelled = layer + step[:, None] * inwards, travelled + step
        layers.append(layer[going])
    low, high = rim.min(axis=0), rim.max(axis=0)
    x, y = np.meshgrid(*map(np.arange, low, high, [largest, 0.87 * largest]))
    lattice = np.column_stack(
        [(x + np.arange(len(x))[:, None] % 2 * largest / 2).ravel(), y.ravel()]
    )
    return np.concatenate([*layers, lattice])
