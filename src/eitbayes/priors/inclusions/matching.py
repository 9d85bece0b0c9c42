"""The objects that draws of inclusions agree on."""

from collections.abc import Mapping

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.geometry.outlines import moments
from eitbayes.geometry.polygon import ball_radius
from eitbayes.model.objects import KINDS, LISTED, Object

_SEEDS = 100
_SPREADS, _MOST_RADII, _WIDENINGS = 3.0, 3.0, 3


def kinds_of(draws: Mapping[str, Array]) -> Array:
    """(..., slot): −1 resistive, 1 conductive, or NaN for an empty slot."""
    return np.sign(draws["inclusion_conductivity"] - draws["background"][..., None])


def inclusion_objects(draws: Mapping[str, Array], ring: float | None = None) -> list[Object]:
    """The objects that half of the draws have, whichever slots hold them.

    The draws that have an object are those with an inclusion of its kind within its radius
    or, along an axis on which its place is less sure than that, within `_SPREADS` of its spread.
    A lone `ring` of electrodes hardly tells heights, and mirror images in it are the same object.
    """
    area, centre = moments(draws["inclusion_outline"])
    radius, rows, found = ball_radius(np.abs(area), centre.shape[-1]), np.arange(len(area)), []
    place = centre.copy()
    if ring is not None:
        place[..., 2] = np.abs(centre[..., 2] - ring) / _MOST_RADII
    for kind, sign in KINDS.items():
        free = kinds_of(draws) == sign
        while free.any():
            seeds = tuple(each[:: -(-free.sum() // _SEEDS)] for each in np.nonzero(free))
            scales = (radius + radius[seeds][:, None, None]) / 2
            offsets = (place - place[seeds][:, None, None]) / scales[..., None]
            gaps = np.where(free, np.linalg.norm(offsets, axis=-1), np.inf)
            # The seed with the most draws near it, of which the nearest count most.
            best = np.sum(1 - np.minimum(gaps.min(axis=2), 1.0) ** 4, axis=1).argmax()
            slot, has = _members(offsets[best], free)
            if has.mean() < LISTED:
                break
            free[rows[has], slot[has]] = False
            found.append(
                Object(
                    kind,
                    float(has.mean()),
                    np.where(has[:, None], centre[rows, slot], np.nan),
                    np.where(has, area[rows, slot], 0.0),
                    conductivity=np.where(has, draws["inclusion_conductivity"][rows, slot], np.nan),
                    outline=draws["inclusion_outline"][rows[has], slot[has]],
                )
            )
    return found


def _members(offsets: Array, free: Mask) -> tuple[Indices, Mask]:
    """Each draw's nearest free slot, and whether it is near. Offsets (draw, slot, d) are radii."""
    rows, shrink = np.arange(len(offsets)), np.eye(offsets.shape[-1])
    for _ in range(1 + _WIDENINGS):
        gaps = np.where(free, np.linalg.norm(offsets @ shrink, axis=-1), np.inf)
        slot, has = gaps.argmin(axis=1), gaps.min(axis=1) < 1
        near = offsets[rows, slot][has]
        variances, axes = np.linalg.eigh(near.T @ near / len(near))
        shrink = axes / np.sqrt(np.clip(_SPREADS**2 * variances, 1, _MOST_RADII**2))
    return slot, has
