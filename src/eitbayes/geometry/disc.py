"""A triangular mesh of a disc, refined at the electrodes' edges, where the current crowds."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from eitbayes.arrays import Array, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh

# At refinement 1 and on the unit disc: the largest edge, the edge at an electrode's end as a
# share of the electrode's width or gap, and the growth of edges with distance from there.
# benchmarks/mesh_convergence.py is the study behind them.
_LARGEST_EDGE = 0.085
_SMALLEST_EDGE = 0.05
_GROWTH = 0.6
_SMOOTHING_PASSES = 2
_SAMPLES = 40  # of the edge length, along each electrode and each gap

EdgeLength = Callable[[Array], Array]


def disc_mesh(
    radius: float, angles: ArrayLike, width: float, depth: float = 1.0, refinement: float = 1.0
) -> Mesh:
    """Mesh a disc centred on the origin. Lengths are in m.

    `angles` (L,) are the electrodes' centres in degrees, anticlockwise from +x, and `width` is
    their arc length. Doubling `refinement` halves every edge.
    """
    radius, width, refinement = positive_array([radius, width, refinement], "disc dimensions")
    centres = np.radians(finite_array(angles, "angles"))
    order = np.argsort(centres % (2 * np.pi))
    around = centres[order] % (2 * np.pi)
    arc = width / radius
    gap = np.diff(around, append=around[0] + 2 * np.pi).min() - arc
    if gap < 1e-3 * arc:
        raise InputError(
            f"electrodes {width:g} m wide touch or overlap: on a disc of radius {radius:g} m "
            f"their centres are only {(gap + arc) * radius:.4g} m apart"
        )
    ends = np.column_stack([around - arc / 2, around + arc / 2]).ravel()
    nearest_end = KDTree(_on_circle(ends))
    smallest = _SMALLEST_EDGE * min(arc, 2 * gap)

    def edge_length(points: Array) -> Array:
        graded = smallest + _GROWTH * nearest_end.query(points)[0]
        return np.minimum(graded, _LARGEST_EDGE) / refinement

    samples, edges = _count_edges(1.0, ends, edge_length)
    at_ends = edges[::_SAMPLES]
    arcs = [
        np.interp(np.linspace(start, stop, max(1, round(stop - start)), False), edges, samples)
        for start, stop in pairwise(at_ends)
    ]
    rim = _on_circle(np.concatenate(arcs))
    nodes = _smooth(_fill(rim, ends, edge_length), len(rim), edge_length)
    first = np.cumsum([0, *map(len, arcs)])
    under = [np.arange(first[2 * place], first[2 * place + 1]) for place in np.argsort(order)]
    electrodes = [np.column_stack([each, each + 1]) for each in under]
    return Mesh(radius * nodes, Delaunay(nodes).simplices, electrodes, depth)


def _on_circle(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _count_edges(radius: float, ends: Array, edge_length: EdgeLength) -> tuple[Array, Array]:
    """Angles once round a circle, and how many edges fit before each."""
    within = (1 - np.cos(np.linspace(0, np.pi, _SAMPLES, endpoint=False))) / 2
    arcs = np.diff(ends, append=ends[0] + 2 * np.pi)
    samples = np.r_[(ends[:, None] + arcs[:, None] * within).ravel(), ends[0] + 2 * np.pi]
    middles = radius * _on_circle((samples[1:] + samples[:-1]) / 2)
    return samples, np.r_[0, np.cumsum(radius * np.diff(samples) / edge_length(middles))]


def _fill(rim: Array, ends: Array, edge_length: EdgeLength) -> Array:
    """Add nodes ring by ring, from the rim inwards, wherever no other node is too near."""
    end = _on_circle(ends[:1])
    candidates, radius = [rim], 1.0
    while (radius := radius - 0.87 * edge_length(radius * end)[0]) > 0:
        samples, edges = _count_edges(radius, ends, edge_length)
        count = max(1, round(edges[-1]))
        staggered = (np.arange(count) + len(candidates) % 2 / 2) * edges[-1] / count
        candidates.append(radius * _on_circle(np.interp(staggered, edges, samples)))
    candidates.append(np.zeros((1, 2)))
    points = np.concatenate(candidates)
    lengths = edge_length(points)
    lengths[len(rim) :] *= 0.75
    lengths[: len(rim)] *= 0.7
    kept = np.zeros(len(points), dtype=bool)
    kept[: len(rim)] = True
    nearby = KDTree(points).query_ball_point(points, lengths)
    for index in range(len(rim), len(points)):
        kept[index] = not kept[nearby[index]].any()
    return points[kept]


def _smooth(nodes: Array, fixed: int, edge_length: EdgeLength) -> Array:
    """Move each inner node to the centre of its cells, weighted so that the grading stays."""
    for _ in range(_SMOOTHING_PASSES):
        cells = Delaunay(nodes).simplices
        corners = nodes[cells]
        centres = corners.mean(axis=1)
        weight = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / edge_length(centres) ** 2
        owner = np.repeat(np.arange(len(cells)), 3)
        average = sparse.csr_array((weight[owner], (cells.ravel(), owner)))
        nodes[fixed:] = (average @ centres / average.sum(axis=1)[:, None])[fixed:]
    return nodes
