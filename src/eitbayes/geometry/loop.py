"""A closed line in the plane, and places along it."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.polygon import crosses_itself
from eitbayes.geometry.triangulate import EdgeLength, divided

MAX_CORNERS = 2000
SMOOTH_CORNERS = 400
_SHARP = np.cos(np.radians(20))
_ROUNDING = 1e-9


class Loop:
    """The closed line through `corners` (C, 2), in m: straight between them, or `smooth`.

    A place on it is its distance along the line, anticlockwise from one corner.
    """

    def __init__(self, corners: ArrayLike, smooth: bool = False):
        points = finite_array(corners, "corners")
        points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
        if not 3 <= len(points) <= MAX_CORNERS:
            raise InputError(f"corners: expected 3 to {MAX_CORNERS} different ones")
        self.corners = spline(points) if smooth else points
        (x, y), (x_after, y_after) = self.corners.T, np.roll(self.corners, -1, axis=0).T
        area = np.sum(x * y_after - y * x_after) / 2
        if crosses_itself(self.corners) or abs(area) < 1e-6 * np.ptp(points) ** 2:
            raise InputError(
                "corners: expected them in order round the body; the outline crosses itself"
            )
        self.corners, self.radius = self.corners[:: int(np.sign(area))], np.sqrt(abs(area) / np.pi)
        self.edges = np.roll(self.corners, -1, axis=0) - self.corners
        along = np.r_[0, np.cumsum(np.linalg.norm(self.edges, axis=1))]
        self.corner_places, self.edge_lengths, self.length = along[:-1], np.diff(along), along[-1]

    @property
    def sharp(self) -> Mask:
        """Which corners (C,) are more than steps of a curve."""
        directions = self.edges / self.edge_lengths[:, None]
        return np.sum(directions * np.roll(directions, 1, axis=0), axis=1) < _SHARP

    def at(self, places: Array) -> Array:
        """The points (P, 2)."""
        return np.column_stack(
            [
                np.interp(places, self.corner_places, axis, period=self.length)
                for axis in self.corners.T
            ]
        )

    def crossings(self, other: "Loop") -> Array:
        """The places at which the `other` crosses or touches this one."""
        ours, theirs = self.edges @ [[1], [1j]], other.edges @ [1, 1j]
        gaps = other.corners @ [1, 1j] - self.corners @ [[1], [1j]]
        turn = (ours.conj() * theirs).imag
        turn[np.abs(turn) < _ROUNDING * np.abs(ours * theirs)] = np.nan  # parallel edges
        shares = np.array([(gaps.conj() * each).imag / turn for each in (theirs, ours)])
        meet = (np.abs(shares - 0.5) < 0.5 + _ROUNDING).all(axis=0)
        return (self.corner_places[:, None] + shares[0] * self.edge_lengths[:, None])[meet]

    def divided(self, fixed: Array, edge_length: EdgeLength, unit: float) -> Array:
        """The ascending places of nodes, which include the `fixed` ones. `unit` is in m."""
        fixed = np.sort(fixed)
        fixed = fixed[np.diff(fixed, append=fixed[0] + self.length) > _ROUNDING * unit]
        return divided(
            np.r_[fixed, fixed[0] + self.length],
            lambda places: unit * edge_length(self.at(places) / unit),
        )


def spline(points: Array) -> Array:
    """Evenly spaced corners of the smooth closed line through points (P, 2)."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([points, points[0]])
    places = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    even = np.linspace(0, places[-1], SMOOTH_CORNERS, endpoint=False)
    return CubicSpline(places, closed, bc_type="periodic")(even)
