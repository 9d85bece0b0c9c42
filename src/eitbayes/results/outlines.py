"""Polygons, and the band in which an object's outline lies."""

import numpy as np
from contourpy import contour_generator

from eitbayes.arrays import Array, Mask
from eitbayes.compiled import compiled

CORNERS = 48
# A point inside each of these outlines lies in the object with at least this probability.
BANDS = {"outline_inner": 0.95, "outline": 0.5, "outline_outer": 0.05}
_PIXELS, _MOST_DRAWS = 72, 1500


def covered(outlines: Array, points: Array) -> Mask:
    """Which points (P, 2) lie in each of the polygons (..., corner, 2), as (..., P).

    Points that share their y are quickest side by side. A polygon of NaN holds none.
    """
    flat = np.ascontiguousarray(outlines).reshape(-1, *outlines.shape[-2:])
    inside = np.zeros((len(flat), len(points)), dtype=bool)
    x, y = points.T.copy()
    _cover(flat, x, y, np.empty(flat.shape[1]), inside)
    return inside.reshape(*outlines.shape[:-2], len(points))


def moments(outlines: Array) -> tuple[Array, Array]:
    """The areas (...) in m² and centroids (..., 2) in m of polygons (..., corner, 2)."""
    corners = outlines.astype(float)
    after = np.roll(corners, -1, axis=-2)
    cross = corners[..., 0] * after[..., 1] - corners[..., 1] * after[..., 0]
    area = cross.sum(axis=-1) / 2
    return area, np.einsum("...c,...ca->...a", cross, corners + after) / (6 * area[..., None])


def bands(outlines: Array) -> dict[str, Array | None]:
    """Each of `BANDS` as (CORNERS, 2), from draws (draw, corner, 2). None if it is empty."""
    if len(outlines) == 1:
        return dict.fromkeys(BANDS) | {
            "outline": _resampled(np.vstack([*outlines[0], outlines[0, 0]]))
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
    return {name: None if loop is None else _resampled(loop) for name, loop in loops.items()}


def _resampled(loop: Array) -> Array:
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))]
    even = np.linspace(0, along[-1], CORNERS, endpoint=False)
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
