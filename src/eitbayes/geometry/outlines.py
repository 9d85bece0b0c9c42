"""Objects' outlines, and the band in which one lies.

In 2D an outline is a polygon (corner, 2). In 3D it is an ellipsoid, given as the ends (6, 3) of
three conjugate diameters: those of the first three points lie opposite the last three.
"""

import numpy as np
from contourpy import contour_generator

from eitbayes.arrays import Array, Mask
from eitbayes.compiled import compiled
from eitbayes.geometry.polygon import ball

CORNERS = 48
# A point inside each of these outlines lies in the object with at least this probability.
BANDS = {"outline_inner": 0.95, "outline": 0.5, "outline_outer": 0.05}
_PIXELS, _MOST_DRAWS = 72, 1500


def covered(outlines: Array, points: Array) -> Mask:
    """Which points (P, d) lie in each of the outlines (..., corner, d), as (..., P).

    Points that share their y are quickest side by side. A polygon of NaN holds none.
    """
    flat = np.ascontiguousarray(outlines).reshape(-1, *outlines.shape[-2:])
    inside = np.zeros((len(flat), len(points)), dtype=bool)
    if points.shape[1] == 2:
        x, y = points.T.copy()
        _cover(flat, x, y, np.empty(flat.shape[1]), inside)
    else:
        there = ~np.isnan(flat[:, 0, 0])
        centres, to_ball = flat.mean(axis=1), np.zeros((len(flat), 3, 3))
        to_ball[there] = np.linalg.inv(flat[there, :3] - centres[there, None])
        _cover_solid(centres, to_ball, points, inside)
    return inside.reshape(*outlines.shape[:-2], len(points))


def moments(outlines: Array) -> tuple[Array, Array]:
    """The sizes (...) in m² or m³ and centroids (..., d) in m of outlines (..., corner, d)."""
    corners = outlines.astype(float)
    if corners.shape[-1] == 3:
        centre = corners.mean(axis=-2)
        a, b, c = np.moveaxis(corners[..., :3, :] - centre[..., None, :], -2, 0)
        return ball(1.0, 3) * np.sum(np.cross(a, b) * c, axis=-1), centre
    after = np.roll(corners, -1, axis=-2)
    cross = corners[..., 0] * after[..., 1] - corners[..., 1] * after[..., 0]
    area = cross.sum(axis=-1) / 2
    return area, np.einsum("...c,...ca->...a", cross, corners + after) / (6 * area[..., None])


def bands(outlines: Array) -> dict[str, Array | None]:
    """Each of `BANDS` as (CORNERS, 2), from draws (draw, corner, 2). None if it is empty."""
    if outlines.shape[-1] == 3:
        return dict.fromkeys(BANDS)
    if len(outlines) == 1:
        return dict.fromkeys(BANDS) | {
            "outline": resampled(np.vstack([*outlines[0], outlines[0, 0]]))
        }
    outlines = outlines[:: -(-len(outlines) // _MOST_DRAWS)]
    low, high = outlines.min(axis=(0, 1)), outlines.max(axis=(0, 1))
    x, y = np.linspace(1.02 * low - 0.02 * high, 1.02 * high - 0.02 * low, _PIXELS).T
    share = covered(outlines, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).mean(axis=0)
    contours = contour_generator(x, y, share.reshape(_PIXELS, _PIXELS), line_type="Separate")
    loops = {
        name: max(map(np.array, contours.lines(level)), key=len, default=None)
        for name, level in BANDS.items()
    }
    return {name: None if loop is None else resampled(loop) for name, loop in loops.items()}


def resampled(loop: Array, count: int = CORNERS) -> Array:
    """Evenly spaced points (count, 2) on a `loop` whose last point is its first."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))]
    even = np.linspace(0, along[-1], count, endpoint=False)
    return np.column_stack([np.interp(even, along, axis) for axis in loop.T])


@compiled
def _cover(outlines: Array, x: Array, y: Array, crossings: Array, inside: Mask) -> None:
    for index in range(len(outlines)):
        corners, count = outlines[index], 0
        if np.isnan(corners[0, 0]):
            continue
        for point in range(len(x)):
            if point == 0 or y[point] != y[point - 1]:
                count = 0
                for corner in range(len(corners)):
                    x0, y0 = corners[corner - 1, 0], corners[corner - 1, 1]
                    x1, y1 = corners[corner, 0], corners[corner, 1]
                    if (y0 > y[point]) != (y1 > y[point]):
                        crossings[count] = x0 + (y[point] - y0) * (x1 - x0) / (y1 - y0)
                        count += 1
            for crossing in range(count):
                inside[index, point] ^= x[point] < crossings[crossing]


@compiled
def _cover_solid(centres: Array, to_ball: Array, points: Array, inside: Mask) -> None:
    for index in range(len(centres)):
        centre, to = centres[index], to_ball[index]
        for point in range(0 if np.isnan(centre[0]) else len(points)):
            x, y, z = points[point, 0], points[point, 1], points[point, 2]
            x, y, z, squared = x - centre[0], y - centre[1], z - centre[2], 0.0
            for axis in range(3):
                squared += (x * to[0, axis] + y * to[1, axis] + z * to[2, axis]) ** 2
            inside[index, point] = squared <= 1
