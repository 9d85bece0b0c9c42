"""Refining a mesh about one place, by halving edges, the longest first."""

from itertools import combinations

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh

_BASE = 2**31  # An edge's key has its two nodes as digits.


def refined_about(mesh: Mesh, centre: Array, radius: float, longest: float) -> Mesh:
    """With edges of up to `longest` m in this ball, which grow away from it."""
    nodes, parts = mesh.nodes, [mesh.cells, mesh.metal, *mesh.electrodes]
    while True:
        keys, of_cell = np.unique(_edge_keys(parts[0]), return_inverse=True)
        ends = nodes[np.column_stack(np.divmod(keys, _BASE))]
        middles, lengths = ends.mean(axis=1), np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        halved = lengths > np.maximum(longest, np.linalg.norm(middles - centre, axis=1) - radius)
        if not halved.any():
            break
        # An edge waits while any cell on it has a longer one to halve, so each cell is cut once.
        ranks = (halved * (1 + lengths.argsort().argsort()))[of_cell]
        halved[of_cell[ranks < ranks.max(axis=1, keepdims=True)]] = False
        parts = [_cut(each, keys[halved], len(nodes)) for each in parts]
        nodes = np.vstack([nodes, middles[halved]])
    if nodes is mesh.nodes:
        return mesh
    return Mesh(nodes, parts[0], parts[2:], mesh.depth, parts[1])


def _edge_keys(simplices: Indices) -> Indices:
    pairs = list(combinations(range(simplices.shape[1]), 2))
    return np.sort(simplices[:, pairs]) @ np.array([_BASE, 1])


def _cut(simplices: Indices, halved: Indices, first_middle: int) -> Indices:
    """Each that has one of the `halved` edges, by their keys, becomes two."""
    keys = _edge_keys(simplices)
    rows, edges = np.nonzero(np.isin(keys, halved))
    middles = first_middle + np.searchsorted(halved, keys[rows, edges])[:, None]
    halves = [
        np.where(simplices[rows] == end[:, None], middles, simplices[rows])
        for end in np.divmod(keys[rows, edges], _BASE)
    ]
    return np.vstack([np.delete(simplices, rows, axis=0), *halves])
