"""A triangular mesh of a disc, refined at the electrodes' edges, where the current crowds."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.triangulate import EdgeLength, Grading, triangulate

_SAMPLES = 40  # of the edge length, along each electrode and each gap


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
    edge_length = Grading.flat(arc, gap).refined(refinement).about(_on_circle(ends))
    samples, edges = _count_edges(1.0, ends, edge_length)
    at_ends = edges[::_SAMPLES]
    arcs = [
        np.interp(np.linspace(start, stop, max(1, round(stop - start)), False), edges, samples)
        for start, stop in pairwise(at_ends)
    ]
    rim = _on_circle(np.concatenate(arcs))
    nodes, cells = triangulate(rim, _rings(rim, ends, edge_length), edge_length)
    first = np.cumsum([0, *map(len, arcs)])
    under = [np.arange(first[2 * place], first[2 * place + 1]) for place in np.argsort(order)]
    electrodes = [np.column_stack([each, each + 1]) for each in under]
    return Mesh(radius * nodes, cells, electrodes, depth).kept_fine()


def _on_circle(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _count_edges(radius: float, ends: Array, edge_length: EdgeLength) -> tuple[Array, Array]:
    """Angles once round a circle, and how many edges fit before each."""
    within = (1 - np.cos(np.linspace(0, np.pi, _SAMPLES, endpoint=False))) / 2
    arcs = np.diff(ends, append=ends[0] + 2 * np.pi)
    samples = np.r_[(ends[:, None] + arcs[:, None] * within).ravel(), ends[0] + 2 * np.pi]
    middles = radius * _on_circle((samples[1:] + samples[:-1]) / 2)
    return samples, np.r_[0, np.cumsum(radius * np.diff(samples) / edge_length(middles))]


def _rings(rim: Array, ends: Array, edge_length: EdgeLength) -> Array:
    """Places for nodes, ring by ring from the rim inwards."""
    end = _on_circle(ends[:1])
    candidates, radius = [rim], 1.0
    while (radius := radius - 0.87 * edge_length(radius * end)[0]) > 0:
        samples, edges = _count_edges(radius, ends, edge_length)
        count = max(1, round(edges[-1]))
        staggered = (np.arange(count) + len(candidates) % 2 / 2) * edges[-1] / count
        candidates.append(radius * _on_circle(np.interp(staggered, edges, samples)))
    candidates.append(np.zeros((1, 2)))
    return np.concatenate(candidates[1:])
