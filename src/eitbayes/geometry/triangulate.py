"""What the meshes of flat bodies share: edges that shrink towards the electrodes' ends.

Lengths are in units of the radius of a disc with the body's area.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from eitbayes.arrays import Array, Indices, Mask

_SMOOTHING_PASSES = 2
_SAMPLES = 20_000

EdgeLength = Callable[[Array], Array]


class Grading(NamedTuple):
    """The edge at an electrode's end, the growth of edges with distance, and the largest edge."""

    smallest: float
    growth: float
    largest: float

    @classmethod
    def flat(cls, width: float, gap: float) -> "Grading":
        """For a 2D body. benchmarks/mesh_convergence.py is the study behind it."""
        return cls(0.05 * min(width, 2 * gap), 0.6, 0.085)

    def refined(self, times: float) -> "Grading":
        """With every edge `times` as short."""
        return Grading(*(each / times for each in self))

    def length(self, distance: Array) -> Array:
        """Of edges this far from an electrode's end."""
        return np.minimum(self.smallest + self.growth * distance, self.largest)

    def about(self, ends: Array) -> EdgeLength:
        """The length of edges at points (P, 2), for electrodes that end at `ends` (2 L, 2)."""
        nearest = KDTree(ends)
        return lambda points: self.length(nearest.query(points)[0])


def divided(fixed: Array, length: EdgeLength) -> Array:
    """Places along a line, `length(place)` apart, that include all of `fixed` but the last."""
    samples = np.linspace(fixed[0], fixed[-1], _SAMPLES)
    density = 1 / length(samples)
    edges = np.r_[0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(samples))]
    counts = [
        np.linspace(start, stop, max(1, round(stop - start)), endpoint=False)
        for start, stop in pairwise(np.interp(fixed, samples, edges))
    ]
    return np.interp(np.concatenate(counts), edges, samples)


def triangulate(
    rim: Array, candidates: Array, edge_length: EdgeLength,
    contains: Callable[[Array], Mask] | None = None,
) -> tuple[Array, Indices]:  # fmt: skip
    """Nodes, with the `rim` first, and cells. `contains` is needed if the body is concave.

    Each of the `candidates` in turn becomes a node, unless another is too near.
    """
    points = np.concatenate([rim, candidates])
    kept = np.arange(len(points)) < len(rim)
    nearby = KDTree(points).query_ball_point(points, 0.75 * edge_length(points))
    for index in range(len(rim), len(points)):
        kept[index] = not kept[nearby[index]].any()
    nodes = points[kept]

    def cells_of(nodes: Array) -> tuple[Indices, Array]:
        cells = Delaunay(nodes).simplices
        areas = np.abs(np.linalg.det(nodes[cells[:, 1:]] - nodes[cells[:, :1]]))
        # Nodes along a straight wall can make cells of no area.
        keep = (
            areas > 1e-10 if contains is None else (areas > 1e-10) & contains(nodes[cells].mean(1))
        )
        return cells[keep], areas[keep]

    for _ in range(_SMOOTHING_PASSES):
        # Move each inner node to the centre of its cells, weighted so that the grading stays.
        cells, areas = cells_of(nodes)
        centres, owner = nodes[cells].mean(axis=1), np.repeat(np.arange(len(cells)), 3)
        weight = areas / edge_length(centres) ** 2
        average = sparse.csr_array((weight[owner], (cells.ravel(), owner)))[len(rim) :]
        nodes[len(rim) :] = average @ centres / average.sum(axis=1)[:, None]
    return nodes, cells_of(nodes)[0]
