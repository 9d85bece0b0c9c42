"""A body as triangles or tetrahedra, with electrodes on its boundary."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eitbayes.arrays import Array, Indices, Mask, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.locate import Locator

MAX_ELECTRODES = 128
MAX_NODES = 500_000
# A cell is flat if its measure is below this share of that of a cube on its longest edge.
_FLATNESS = 1e-12


class Mesh:
    """`nodes` (N, d) in m, `cells` (M, d + 1), and one (F, d) array of facets for each electrode.

    Indices are zero-based, and cells may have either orientation. A 2D body is `depth` m deep.
    """

    def __init__(
        self,
        nodes: ArrayLike,
        cells: ArrayLike,
        electrodes: Sequence[ArrayLike],
        depth: float = 1.0,
    ):
        self.nodes = finite_array(nodes, "nodes").copy()
        self.sides: dict[str, str] = {}  # the user's names for a picture's top, bottom, left, right
        if self.nodes.ndim != 2 or self.nodes.shape[1] not in (2, 3):
            raise InputError(f"nodes: expected shape (N, 2) or (N, 3), found {self.nodes.shape}")
        if len(self.nodes) > MAX_NODES or len(electrodes) > MAX_ELECTRODES:
            raise InputError(
                f"expected up to {MAX_NODES} nodes and {MAX_ELECTRODES} electrodes, "
                f"found {len(self.nodes)} and {len(electrodes)}"
            )
        self.dimension = self.nodes.shape[1]
        self.depth = float(positive_array(depth, "depth"))
        if self.dimension == 3 and self.depth != 1:
            raise InputError(f"depth: only a 2D mesh has one, found {depth} for a 3D mesh")
        self.cells = self._node_indices(cells, self.dimension + 1, "cells")
        self.electrodes = [
            self._node_indices(facets, self.dimension, f"electrode {number}")
            for number, facets in enumerate(electrodes, 1)
        ]
        if len(self.electrodes) < 2:
            raise InputError(f"electrodes: expected at least 2, found {len(self.electrodes)}")
        self._check_cells()
        self._check_electrodes()

    def measures(self, simplices: Indices) -> Array:
        """Volume (m³) of each cell or area (m²) of each facet, with the depth of a 2D body."""
        edges = self.nodes[simplices[:, 1:]] - self.nodes[simplices[:, :1]]
        order = edges.shape[1]
        if order == self.dimension:
            spanned = np.abs(np.linalg.det(edges))
        else:
            spanned = np.sqrt(np.abs(np.linalg.det(edges @ edges.swapaxes(1, 2))))
        return self.depth * spanned / math.factorial(order)

    def contains(self, points: Array) -> Mask:
        """Which points (P, d), in m, lie in the body."""
        return self._locator.cell(points) >= 0

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.nodes, self.cells)

    @cached_property
    def cell_centres(self) -> Array:
        """(M, d) in m."""
        return self.nodes[self.cells].mean(axis=1)

    @cached_property
    def electrode_areas(self) -> Array:
        """(L,) in m²."""
        return np.array([self.measures(facets).sum() for facets in self.electrodes])

    @cached_property
    def electrode_centres(self) -> Array:
        """(L, d) in m: the point of each electrode that is nearest to its centre of area."""
        centres = []
        for facets in self.electrodes:
            corners = self.nodes[facets]
            mean = np.average(corners.mean(axis=1), axis=0, weights=self.measures(facets))
            points = np.concatenate([corners.mean(axis=1), *corners])
            centres.append(points[np.linalg.norm(points - mean, axis=1).argmin()])
        return np.array(centres)

    @cached_property
    def boundary(self) -> Indices:
        """The facets (F, d) that belong to one cell only."""
        return boundary_facets(self.cells)

    @cached_property
    def boundary_normals(self) -> Array:
        """(F, d): the outward unit normal of each facet of the `boundary`."""
        corners = self.nodes[self.boundary]
        normals = np.linalg.svd(corners[:, 1:] - corners[:, :1])[2][:, -1]
        ahead = corners.mean(axis=1) + 1e-6 * self.bounding_cube[1] * normals
        return np.where(self.contains(ahead)[:, None], -normals, normals)

    @cached_property
    def cell_width(self) -> float:
        """The edge, in m, of the body's larger cells."""
        volume = np.quantile(self.measures(self.cells), 0.9) / self.depth
        return float((math.factorial(self.dimension) * volume) ** (1 / self.dimension))

    @cached_property
    def bounding_cube(self) -> tuple[Array, float]:
        """Centre (d,) and side, in m, of the smallest square or cube that holds the body."""
        used = self.nodes[np.unique(self.cells)]
        return (used.min(axis=0) + used.max(axis=0)) / 2, float(np.ptp(used, axis=0).max())

    @cached_property
    def subdivided(self) -> "Mesh":
        """A 2D mesh with every triangle cut into four."""
        edges, _ = _distinct_rows(_all_facets(self.cells))
        keys, count = edges @ [1, len(self.nodes)], len(self.nodes)

        def middle(first: Indices, second: Indices) -> Indices:
            key = np.minimum(first, second) + count * np.maximum(first, second)
            return count + np.searchsorted(keys, key)

        a, b, c = self.cells.T
        ab, bc, ca = middle(a, b), middle(b, c), middle(c, a)
        cells = np.hstack([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]).T
        halves = [
            np.hstack([[a, middle(a, b)], [middle(a, b), b]]).T
            for a, b in map(np.transpose, self.electrodes)
        ]
        return Mesh(
            np.vstack([self.nodes, self.nodes[edges].mean(axis=1)]), cells, halves, self.depth
        )

    def _node_indices(self, values: ArrayLike, width: int, name: str) -> Indices:
        indices = finite_array(values, name)
        if indices.ndim != 2 or indices.shape[1] != width or len(indices) == 0:
            raise InputError(f"{name}: expected rows of {width} nodes, found shape {indices.shape}")
        wrong = (indices < 0) | (indices >= len(self.nodes)) | (indices % 1 != 0)
        if wrong.any():
            raise InputError(
                f"{name}: expected zero-based node indices up to {len(self.nodes) - 1}, "
                f"found {indices[wrong][0]:g}"
            )
        return indices.astype(np.int64)

    def _check_cells(self) -> None:
        extent = np.ptp(self.nodes[self.cells], axis=1).max(axis=1)
        flat = self.measures(self.cells) <= _FLATNESS * self.depth * extent**self.dimension
        if flat.any():
            raise InputError(f"cells: cell {flat.argmax()} is flat (it has no area or volume)")
        links = (np.repeat(self.cells[:, 0], self.dimension), self.cells[:, 1:].ravel())
        graph = sparse.coo_array((np.ones(len(links[0])), links), shape=(len(self.nodes),) * 2)
        parts = len(np.unique(connected_components(graph, directed=False)[1][self.cells]))
        if parts > 1:
            raise InputError(f"cells: expected one connected body, found {parts} separate parts")

    def _check_electrodes(self) -> None:
        facets, counts = _distinct_rows(np.concatenate(self.electrodes))
        if counts.max() > 1:
            raise InputError(f"electrodes: the facet {facets[counts.argmax()]} is listed twice")
        every = _all_facets(self.cells)
        nearby = every[np.isin(every, facets).all(axis=1)]
        known = set(map(tuple, np.sort(nearby, axis=1).tolist()))
        for facet in facets.tolist():
            if tuple(facet) not in known:
                raise InputError(f"electrodes: the nodes {facet} are not a facet of any cell")


def boundary_facets(cells: Indices) -> Indices:
    """The facets that belong to one of `cells` only."""
    facets, counts = _distinct_rows(_all_facets(cells))
    return facets[counts == 1]


def _all_facets(cells: Indices) -> Indices:
    return np.concatenate([np.delete(cells, corner, axis=1) for corner in range(cells.shape[1])])


def _distinct_rows(simplices: Indices) -> tuple[Indices, Indices]:
    """Each simplex once, with its nodes ascending, and how often it occurs."""
    rows = np.sort(simplices, axis=1)
    rows = rows[np.lexsort(rows.T)]
    first = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    return rows[first], np.diff(first, append=len(rows))
