"""Draws that are made of inclusions: their conductivity, and the objects that they agree on."""

from collections.abc import Mapping

import numpy as np

from eitbayes.arrays import Array
from eitbayes.compiled import compiled
from eitbayes.results.objects import KINDS, LISTED, Found

_SEEDS = 300
_REACH = 1.0  # in radii


def inclusions_at(draws: Mapping[str, Array], points: Array) -> Array:
    """The conductivity (points, draw). Points that share their y are quickest side by side."""
    outlines = np.ascontiguousarray(draws["inclusion_outline"])
    values = np.repeat(draws["background"][:, None], len(points), axis=1)
    conductivity = np.ascontiguousarray(draws["inclusion_conductivity"])
    _fill(outlines, conductivity, *points.T.copy(), np.empty(outlines.shape[2]), values)
    return np.ascontiguousarray(values.T)


def moments(outlines: Array) -> tuple[Array, Array]:
    """The areas (...) in m² and centroids (..., 2) in m of polygons (..., corner, 2)."""
    corners = outlines.astype(float)
    after = np.roll(corners, -1, axis=-2)
    cross = corners[..., 0] * after[..., 1] - corners[..., 1] * after[..., 0]
    area = cross.sum(axis=-1) / 2
    return area, np.einsum("...c,...ca->...a", cross, corners + after) / (6 * area[..., None])


def kinds_of(draws: Mapping[str, Array]) -> Array:
    """(..., slot): −1 resistive, 1 conductive, or NaN for an empty slot."""
    return np.sign(draws["inclusion_conductivity"] - draws["background"][..., None])


def inclusion_objects(draws: Mapping[str, Array]) -> list[Found]:
    """The objects that half of the draws have, whichever slots hold them.

    The draws that have an object are those with an inclusion of its kind within its radius.
    """
    area, centre = moments(draws["inclusion_outline"])
    radius, rows, found = np.sqrt(np.abs(area) / np.pi), np.arange(len(area)), []
    for kind, sign in KINDS.items():
        free = kinds_of(draws) == sign
        while free.any():
            seeds = tuple(each[:: -(-free.sum() // _SEEDS)] for each in np.nonzero(free))
            gaps = np.linalg.norm(centre - centre[seeds][:, None, None], axis=-1)
            gaps = np.where(free, 2 * gaps / (radius + radius[seeds][:, None, None]), np.inf)
            # The seed with the most draws near it, of which the nearest count most.
            nearest = np.minimum(gaps.min(axis=2) / _REACH, 1.0)
            best = gaps[np.sum(1 - nearest**4, axis=1).argmax()]
            slot, has = best.argmin(axis=1), best.min(axis=1) < _REACH
            if has.mean() < LISTED:
                break
            free[rows[has], slot[has]] = False
            found.append(
                Found(
                    kind,
                    float(has.mean()),
                    np.where(has[:, None], centre[rows, slot], np.nan),
                    np.where(has, area[rows, slot], 0.0),
                    blurred=False,
                    conductivity=np.where(has, draws["inclusion_conductivity"][rows, slot], np.nan),
                    outline=draws["inclusion_outline"][rows[has], slot[has]],
                )
            )
    return found


@compiled
def _fill(
    outlines: Array, conductivity: Array, x: Array, y: Array, crossings: Array, values: Array
) -> None:
    for draw in range(len(outlines)):
        for slot in range(outlines.shape[1]):
            if np.isnan(conductivity[draw, slot]):
                continue
            corners, count = outlines[draw, slot], 0
            for point in range(len(x)):
                if point == 0 or y[point] != y[point - 1]:
                    count = 0
                    for corner in range(len(corners)):
                        x0, y0 = corners[corner - 1, 0], corners[corner - 1, 1]
                        x1, y1 = corners[corner, 0], corners[corner, 1]
                        if (y0 > y[point]) != (y1 > y[point]):
                            crossings[count] = x0 + (y[point] - y0) * (x1 - x0) / (y1 - y0)
                            count += 1
                inside = False
                for crossing in range(count):
                    inside ^= x[point] < crossings[crossing]
                if inside:
                    values[draw, point] = conductivity[draw, slot]
