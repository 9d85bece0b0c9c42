"""A flat body of any outline, and its mesh."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Indices, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.polygon import crosses_itself, inside_polygon
from eitbayes.geometry.triangulate import EdgeLength, Grading, divided, triangulate

MAX_CORNERS = 2000
_SMOOTH_CORNERS = 400
_SHARP = np.cos(np.radians(20))
_OFF_THE_WALL = 0.05  # of the body's radius
# Half of a chest, from the breastbone at the top to the spine, on a square from −1 to 1.
_HALF_CHEST = [(0.0, 0.97), (0.4, 0.96), (0.8, 0.62), (1.0, -0.05), (0.84, -0.68), (0.42, -1.0)]
_SPINE = (0.0, -0.93)


class Wall:
    """The closed line through `corners` (C, 2), in m: straight between them, or `smooth`.

    A place on it is its distance along the wall, anticlockwise from one corner.
    """

    def __init__(self, corners: ArrayLike, smooth: bool = False):
        points = finite_array(corners, "corners")
        points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
        if not 3 <= len(points) <= MAX_CORNERS:
            raise InputError(f"corners: expected 3 to {MAX_CORNERS} different ones")
        self.corners = _spline(points) if smooth else points
        (x, y), (x_after, y_after) = self.corners.T, np.roll(self.corners, -1, axis=0).T
        area = np.sum(x * y_after - y * x_after) / 2
        if crosses_itself(self.corners) or abs(area) < 1e-6 * np.ptp(points) ** 2:
            raise InputError(
                "corners: expected them in order round the body; the outline crosses itself"
            )
        self.corners, self.radius = self.corners[:: int(np.sign(area))], np.sqrt(abs(area) / np.pi)
        self._edges = np.roll(self.corners, -1, axis=0) - self.corners
        self._places = np.r_[0, np.cumsum(np.linalg.norm(self._edges, axis=1))]
        self.length = self._places[-1]

    @classmethod
    def chest(cls, across: float, front_to_back: float) -> "Wall":
        """A smooth outline of a chest, centred on the origin, with the front at the top."""
        corners = np.array([*_HALF_CHEST, _SPINE, *((-x, y) for x, y in _HALF_CHEST[:0:-1])])
        points = _spline(corners)
        points -= (points.min(axis=0) + points.max(axis=0)) / 2
        return cls(points / np.ptp(points, axis=0) * [across, front_to_back])

    @classmethod
    def circle(cls, radius: float) -> "Wall":
        """Centred on the origin."""
        turns = np.exp(2j * np.pi * np.arange(_SMOOTH_CORNERS) / _SMOOTH_CORNERS)
        return cls(radius * turns.view(float).reshape(-1, 2))

    def at(self, places: Array) -> Array:
        """The points (P, 2)."""
        return np.column_stack(
            [
                np.interp(places, self._places[:-1], axis, period=self.length)
                for axis in self.corners.T
            ]
        )

    def toward(self, angles: ArrayLike) -> Array:
        """The outermost places in directions from the middle, in degrees anticlockwise from +x."""
        middle = (self.corners.min(axis=0) + self.corners.max(axis=0)) / 2
        turn = np.exp(-1j * np.radians(finite_array(angles, "angles")))[:, None]
        start, edge = (turn * (each @ [1, 1j]) for each in (self.corners - middle, self._edges))
        with np.errstate(all="ignore"):
            along = -start.imag / edge.imag
            reach = np.where(abs(along - 0.5) < 0.5 + 1e-9, (start + along * edge).real, -1.0)
        if (reach.max(axis=1) <= 0).any():
            raise InputError("an electrode's direction misses the wall: give positions instead")
        return self._place(reach.argmax(axis=1), along)

    def nearest(self, points: ArrayLike) -> Array:
        """The places of points (P, 2) that lie on the wall, or nearly."""
        offsets = finite_array(points, "positions")[:, None] - self.corners
        along = np.clip(np.sum(offsets * self._edges, 2) / np.sum(self._edges**2, 1), 0, 1)
        gaps = np.linalg.norm(offsets - along[..., None] * self._edges, axis=2)
        if (gap := gaps.min(axis=1)).max() > _OFF_THE_WALL * self.radius * 2:
            raise InputError(f"electrode {gap.argmax() + 1} is {gap.max():.3g} m from the wall")
        return self._place(gaps.argmin(axis=1), along)

    def mesh(
        self, places: Array, width: float, depth: float = 1.0, refinement: float = 1.0
    ) -> Mesh:
        """With electrodes of `width` m, centred at `places` (L,)."""
        starts = (places - width / 2) % self.length
        gap = np.diff(np.sort(starts), append=starts.min() + self.length).min() - width
        if gap < 1e-3 * width:
            raise InputError(
                f"electrodes {width:g} m wide touch or overlap: "
                f"their centres are only {gap + width:.4g} m apart along the wall"
            )
        grading = Grading.flat(width / self.radius, gap / self.radius).refined(refinement)
        return Mesh(*self.triangulated(places, width, grading), depth).kept_fine()

    def triangulated(
        self, places: Array, width: float, grading: Grading
    ) -> tuple[Array, Indices, list[Indices]]:
        """The nodes, the cells and each electrode's facets. Electrodes may overlap."""
        starts, unit = (places - width / 2) % self.length, self.radius
        ends = np.sort(np.r_[starts, (starts + width) % self.length])
        ends = ends[np.diff(ends, append=ends[0] + self.length) > 0.2 * unit * grading.smallest]
        edge_length = grading.about(self.at(ends) / unit)
        rim = self._divided(ends, edge_length)
        outline = self.at(rim) / unit
        nodes, cells = triangulate(
            outline, _candidates(outline, edge_length, grading), edge_length,
            lambda points: inside_polygon(outline, points),
        )  # fmt: skip
        facets = np.column_stack([np.arange(len(rim)), np.roll(np.arange(len(rim)), -1)])
        middles = (rim + np.r_[rim[1:], rim[0] + self.length]) / 2
        under = (middles - starts[:, None]) % self.length < width
        return unit * nodes, cells, [facets[each] for each in under]

    def _place(self, edge: Array, along: Array) -> Array:
        return self._places[edge] + along[np.arange(len(edge)), edge] * np.diff(self._places)[edge]

    def _divided(self, ends: Array, edge_length: EdgeLength) -> Array:
        """The places of the nodes, which include the electrodes' ends and the sharp corners."""
        directions = self._edges / np.diff(self._places)[:, None]
        sharp = self._places[:-1][np.sum(directions * np.roll(directions, 1, axis=0), 1) < _SHARP]
        apart = np.abs(sharp[:, None] - np.r_[ends, ends - self.length]).min(axis=1)
        fixed = np.sort(
            np.r_[
                ends, sharp[apart > 0.2 * self.radius * edge_length(self.at(sharp) / self.radius)]
            ]
        )
        return divided(
            np.r_[fixed, fixed[0] + self.length],
            lambda places: self.radius * edge_length(self.at(places) / self.radius),
        )


def _spline(points: Array) -> Array:
    from scipy.interpolate import CubicSpline

    closed = np.vstack([points, points[0]])
    places = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    even = np.linspace(0, places[-1], _SMOOTH_CORNERS, endpoint=False)
    return CubicSpline(places, closed, bc_type="periodic")(even)


def _candidates(rim: Array, edge_length: EdgeLength, grading: Grading) -> Array:
    """Layers along the wall, then an even lattice, all inside the body."""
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
    points = np.concatenate([*layers, lattice])
    return points[inside_polygon(rim, points)]
