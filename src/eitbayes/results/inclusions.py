"""Draws that are made of inclusions: their conductivity, and the objects that they agree on."""

from collections.abc import Mapping

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.polygon import ball_radius
from eitbayes.results.objects import KINDS, LISTED, Found
from eitbayes.results.outlines import covered, moments

_SEEDS = 100
_REACH = 1.0  # in radii


def inclusions_at(draws: Mapping[str, Array], points: Array) -> Array:
    """The conductivity (points, draw)."""
    values = np.repeat(draws["background"][:, None], len(points), axis=1)
    inside = covered(draws["inclusion_outline"], points)
    for slot, conductivity in enumerate(draws["inclusion_conductivity"].T):
        np.copyto(values, conductivity[:, None], where=inside[:, slot])
    return np.ascontiguousarray(values.T)


def kinds_of(draws: Mapping[str, Array]) -> Array:
    """(..., slot): −1 resistive, 1 conductive, or NaN for an empty slot."""
    return np.sign(draws["inclusion_conductivity"] - draws["background"][..., None])


def inclusion_objects(draws: Mapping[str, Array], ring: float | None = None) -> list[Found]:
    """The objects that half of the draws have, whichever slots hold them.

    The draws that have an object are those with an inclusion of its kind within its radius.
    Mirror images in the height of a lone `ring` of electrodes are the same object.
    """
    area, centre = moments(draws["inclusion_outline"])
    radius, rows, found = ball_radius(np.abs(area), centre.shape[-1]), np.arange(len(area)), []
    place = centre.copy()
    if ring is not None:
        place[..., 2] = np.abs(centre[..., 2] - ring)
    for kind, sign in KINDS.items():
        free = kinds_of(draws) == sign
        while free.any():
            seeds = tuple(each[:: -(-free.sum() // _SEEDS)] for each in np.nonzero(free))
            gaps = np.linalg.norm(place - place[seeds][:, None, None], axis=-1)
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
