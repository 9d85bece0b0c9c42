"""What the meshes of flat bodies share: edges that shrink towards the electrodes' ends.

Lengths are in units of the radius of a disc with the body's area.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from eitbayes.arrays import Array, Indices, Mask

# At refinement 1: the largest edge, the edge at an electrode's end as a share of the electrode's
# width or gap, and the growth of edges with distance from there.
# benchmarks/mesh_convergence.py is the study behind them.
LARGEST_EDGE = 0.085
_SMALLEST_EDGE = 0.05
_GROWTH = 0.6
_SMOOTHING_PASSES = 2

EdgeLength = Callable[[Array], Array]


def graded(ends: Array, width: float, gap: float, refinement: float) -> EdgeLength:
    """The length of edges at points (P, 2), for electrodes that end at `ends` (2 L, 2)."""
    nearest_end, smallest = KDTree(ends), _SMALLEST_EDGE * min(width, 2 * gap)

    def edge_length(points: Array) -> Array:
        return (
            np.minimum(smallest + _GROWTH * nearest_end.query(points)[0], LARGEST_EDGE) / refinement
        )

    return edge_length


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
