"""Pieces of one kind with only a crack between them are one object.

A crack stands for any way by which a little current gets through, such as beneath a glass.
"""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from eitbayes.arrays import Array
from eitbayes.geometry.outlines import covered, moments, resampled
from eitbayes.model.parameterisation import Draws


def mended(draws: Draws, widest: float) -> Draws:
    """Draws of 2D outlines, with those joined that come within `widest` m of each other."""
    outlines, values = (draws[f"inclusion_{name}"].copy() for name in ("outline", "conductivity"))
    for pair in map(list, combinations(range(outlines.shape[1]), 2)):
        both, signs = outlines[:, pair], np.sign(values[:, pair] - draws["background"][:, None])
        low, high = both.min(axis=2), both.max(axis=2)
        near = (low.max(axis=1) - high.min(axis=1) < widest).all(axis=1)
        for row in np.flatnonzero(near & (signs[:, 0] == signs[:, 1])):
            if (gaps := cdist(*both[row])).min() > widest:
                continue
            areas, centres = moments(both[row])
            if covered(both[row], centres)[areas.argmax()].all():  # One holds the other.
                continue
            arcs = map(_outer_arc, both[row], (gaps.min(axis=1), gaps.min(axis=0)), [widest] * 2)
            loop = np.vstack(list(arcs))
            outlines[row, pair[1]] = resampled(np.vstack([loop, loop[:1]]), outlines.shape[2])
            values[row, pair[1]] = np.exp(areas @ np.log(values[row, pair]) / areas.sum())
            outlines[row, pair[0]] = values[row, pair[0]] = np.nan
    return {**draws, "inclusion_outline": outlines, "inclusion_conductivity": values}


def _outer_arc(outline: Array, gaps: Array, widest: float) -> Array:
    """The points in order, without the stretch that faces the crack."""
    order = np.roll(np.arange(len(gaps)), -gaps.argmin())
    away = np.flatnonzero(gaps[order] > min(widest, np.median(gaps)))
    return outline[order[away[0] - 1 : away[-1] + 2]]
