"""A body as triangles or tetrahedra, with electrodes on its boundary."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eitbayes.arrays import Array, Indices, Mask, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.coarsen import collapsed
from eitbayes.geometry.simplices import Locator, simplex_measures

MAX_ELECTRODES = 128
MAX_NODES = 500_000
# A cell is flat if its measure is below this share of that of a cube on its longest edge.
_FLATNESS = 1e-12
_LEVEL = 0.03  # of the body's width
_COARSE_NODES = {2: (2000, 5000), 3: (2200, 3000)}  # how many to keep, of more than how many
# The parts of a simplex, by its corners and then the middles of its edges.
_PARTS: dict[int, list[tuple[int, ...]]] = {
    2: [(0, 2), (2, 1)],
    3: [(0, 3, 4), (3, 1, 5), (4, 5, 2), (3, 5, 4)],
    4: [
        (0, 4, 5, 6), (4, 1, 7, 8), (5, 7, 2, 9), (6, 8, 9, 3),
        (4, 5, 6, 8), (4, 5, 7, 8), (5, 6, 8, 9), (5, 7, 8, 9),
    ],
}  # fmt: skip


class Mesh:
    """`nodes` (N, d) in m, `cells` (M, d + 1), and one (F, d) array of facets for each electrode.

    Indices are zero-based, and cells may have either orientation. A 2D body is `depth` m deep.
    `metal` (F, d) is the facets of any perfect conductors that no lead is connected to.
    """

    def __init__(
        self,
        nodes: ArrayLike,
        cells: ArrayLike,
        electrodes: Sequence[ArrayLike],
        depth: float = 1.0,
        metal: ArrayLike = (),
    ):
        self.nodes = finite_array(nodes, "nodes").copy()
        self.depth_slope = np.zeros(2)  # of a 2D body's depth from its centre, as a share, in 1/m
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
        self.metal: Indices = np.empty((0, self.dimension), np.int64)
        if finite_array(metal, "metal").size:
            self.metal = self._node_indices(metal, self.dimension, "metal")
        self._check_cells()
        self._check_electrodes()

    def measures(self, simplices: Indices) -> Array:
        """Volume (m³) of each cell or area (m²) of each facet, with the depth of a 2D body."""
        return self.depth * simplex_measures(self.nodes[simplices])

    def conducting(self, simplices: Indices) -> Array:
        """The `measures` that the current meets, where the depth slopes."""
        if not self.depth_slope.any():
            return self.measures(simplices)
        offsets = self.nodes[simplices].mean(axis=1) - self.centre
        return self.measures(simplices) * (1 + offsets @ self.depth_slope)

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
    def metal_pieces(self) -> Indices:
        """(F,): for each facet of `metal`, the lowest node of the piece that it belongs to."""
        return self._lowest_joined(self.metal)

    @cached_property
    def ring_height(self) -> float | None:
        """The z of a 3D body's electrodes if they are one ring, which cannot tell up from down."""
        heights = [self.nodes[np.unique(each), -1].mean() for each in self.electrodes]
        level = self.dimension == 3 and np.ptp(heights) < _LEVEL * self.width
        return float(np.mean(heights)) if level else None

    @cached_property
    def boundary(self) -> Indices:
        """The facets (F, d) that belong to one cell only."""
        return boundary_facets(self.cells)

    @cached_property
    def boundary_normals(self) -> Array:
        """(F, d): the outward unit normal of each facet of the `boundary`."""
        corners = self.nodes[self.boundary]
        normals = np.linalg.svd(corners[:, 1:] - corners[:, :1])[2][:, -1]
        ahead = corners.mean(axis=1) + 1e-6 * self.width * normals
        return np.where(self.contains(ahead)[:, None], -normals, normals)

    @cached_property
    def cell_width(self) -> float:
        """The edge, in m, of the body's larger cells."""
        volume = np.quantile(self.measures(self.cells), 0.9) / self.depth
        return float((math.factorial(self.dimension) * volume) ** (1 / self.dimension))

    @cached_property
    def centre(self) -> Array:
        """(d,) in m: the middle of the smallest box that holds the body."""
        return self.nodes[np.unique(self.cells)].min(axis=0) + self.sides_of_box / 2

    @cached_property
    def sides_of_box(self) -> Array:
        """(d,) in m: the sides of that box."""
        return np.ptp(self.nodes[np.unique(self.cells)], axis=0)

    @property
    def width(self) -> float:
        """The size of the body, in m: the longer side of that box or, in 3D, the middle one."""
        return float(np.sort(self.sides_of_box)[1])

    @property
    def solid(self) -> "Mesh":
        """The mesh through which the current flows: this one, unless it is a `Section`."""
        return self

    @cached_property
    def coarse(self) -> "Mesh":
        """The mesh that is sampled on: this one or, if that would be slow, a coarser one."""
        wanted, most = _COARSE_NODES[self.dimension]
        if len(self.nodes) <= most or self.solid is not self:
            return self
        count, pieces = len(self.electrodes), self.metal_pieces
        surfaces = self.electrodes + [self.metal[pieces == each] for each in np.unique(pieces)]
        nodes, cells, surfaces = collapsed(self.nodes, self.cells, surfaces, wanted, self.width)
        metal = np.concatenate([self.metal[:0], *surfaces[count:]])
        return self._like(nodes, cells, surfaces[:count], metal).kept_fine()

    def kept_fine(self) -> Self:
        """This mesh, which from now on is sampled on however fine it is."""
        self.coarse = self
        return self

    def moved(self, shifts: Array, depth_slope: Array | None = None) -> "Mesh":
        """With its nodes shifted a little, by (N, d) in m."""
        mesh = self._like(self.nodes + shifts, self.cells, self.electrodes, self.metal)
        mesh.depth_slope = self.depth_slope if depth_slope is None else depth_slope
        mesh.sides, mesh.ring_height = self.sides, self.ring_height
        return mesh.kept_fine() if self.coarse is self else mesh

    @cached_property
    def subdivided(self) -> "Mesh":
        """With every edge halved. Its cell c lies in the cell c modulo their number here."""
        return self._like(*self._halved())

    def _like(
        self, nodes: Array, cells: Indices, electrodes: Sequence[Indices], metal: Indices
    ) -> "Mesh":
        mesh = Mesh(nodes, cells, electrodes, self.depth, metal)
        mesh.depth_slope = self.depth_slope
        return mesh

    def _halved(self) -> tuple[Array, Indices, list[Indices], Indices]:
        count = len(self.nodes)

        def edge_keys(simplices: Indices) -> Indices:
            pairs = list(combinations(range(simplices.shape[1]), 2))
            return np.sort(simplices[:, pairs]) @ np.array([count, 1])

        def cut(simplices: Indices) -> Indices:
            points = np.hstack([simplices, count + np.searchsorted(keys, edge_keys(simplices))])
            return np.concatenate([points[:, part] for part in _PARTS[simplices.shape[1]]])

        keys = np.unique(edge_keys(self.cells))
        middles = self.nodes[np.column_stack(np.divmod(keys, count))].mean(axis=1)
        electrodes = list(map(cut, self.electrodes))
        return np.vstack([self.nodes, middles]), cut(self.cells), electrodes, cut(self.metal)

    def _lowest_joined(self, simplices: Indices) -> Indices:
        """For each simplex, the lowest node that a chain of these simplices leads to."""
        links = np.repeat(simplices[:, 0], simplices.shape[1] - 1), simplices[:, 1:].ravel()
        graph = sparse.coo_array((np.ones(len(links[0])), links), shape=(len(self.nodes),) * 2)
        part = connected_components(graph, directed=False)[1]
        return np.unique(part, return_index=True)[1][part[simplices[:, 0]]]

    def _node_indices(self, values: ArrayLike, width: int, name: str) -> Indices:
        indices = finite_array(values, name)
        if indices.size == 0:
            raise InputError(f"{name}: expected rows of {width} nodes, found none: it is empty")
        if indices.ndim != 2 or indices.shape[1] != width:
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
        if (parts := len(np.unique(self._lowest_joined(self.cells)))) > 1:
            raise InputError(f"cells: expected one connected body, found {parts} separate parts")

    def _check_electrodes(self) -> None:
        facets, counts = _distinct_rows(np.concatenate(self.electrodes))
        if counts.max() > 1:
            twice = facets[counts.argmax()]
            owners = [
                number
                for number, own in enumerate(self.electrodes, 1)
                if (np.sort(own, axis=1) == twice).all(axis=1).any()
            ]
            overlap = f"{owners[0]} and {owners[-1]} overlap: " * (len(owners) > 1)
            raise InputError(f"electrodes: {overlap}the facet {twice} is listed twice")
        for number, own in enumerate(self.electrodes, 1):
            if np.isin(own, self.metal).any():
                raise InputError(f"electrodes: {number} touches metal, which would be part of it")
        every = _all_facets(self.cells)
        for name, stated in (("electrodes", facets), ("metal", np.sort(self.metal))):
            nearby = every[np.isin(every, stated).all(axis=1)]
            known = set(map(tuple, np.sort(nearby, axis=1).tolist()))
            for facet in stated.tolist():
                if tuple(facet) not in known:
                    raise InputError(f"{name}: the nodes {facet} are not a facet of any cell")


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
