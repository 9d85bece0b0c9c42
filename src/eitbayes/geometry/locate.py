"""Finding the cell that holds a point."""

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled

_TOLERANCE = 1e-9


def locate(nodes: Array, cells: Indices, points: Array) -> tuple[Indices, Array]:
    """The cell (P,) of each point (P, d), −1 if none, and its barycentric weights (P, d + 1)."""
    corners = nodes[cells]
    to_weights = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    margin = _TOLERANCE * np.ptp(nodes)
    low, high = corners.min(axis=1) - margin, corners.max(axis=1) + margin
    order = np.argsort(points[:, 0], kind="stable")
    candidates = np.searchsorted(points[order, 0], np.column_stack([low[:, 0], high[:, 0]]))
    found = np.full(len(points), -1)
    origins = corners[:, 0].copy()
    _search(points[order], candidates, low, high, origins, to_weights, found)
    cell = np.empty_like(found)
    cell[order] = found
    weights = np.einsum("pi,pij->pj", points - origins[cell], to_weights[cell])
    weights = np.maximum(np.column_stack([1 - weights.sum(axis=1), weights]), 0.0)
    return cell, weights / weights.sum(axis=1, keepdims=True)


@compiled
def _search(
    points: Array, candidates: Indices, low: Array, high: Array, origins: Array,
    to_weights: Array, found: Indices,
) -> None:  # fmt: skip
    dimension = points.shape[1]
    for cell in range(len(candidates)):
        for point in range(candidates[cell, 0], candidates[cell, 1]):
            if not low[cell, 1] <= points[point, 1] <= high[cell, 1]:
                continue
            smallest, remainder = 1.0, 1.0
            for corner in range(dimension):
                weight = 0.0
                for axis in range(dimension):
                    offset = points[point, axis] - origins[cell, axis]
                    weight += offset * to_weights[cell, axis, corner]
                smallest, remainder = min(smallest, weight), remainder - weight
            if min(smallest, remainder) >= -_TOLERANCE:
                found[point] = cell
