"""How a 2D body, as it was built, may differ from its drawing.

The wall bends but keeps its length, as a belt or a rubber tank does. Electrodes slide along it and
change their widths, and the depth may slope. No reading tells where a body lies, so it is put with
its electrodes nearest, in least squares, to their stated places. A structure that stands clear of
the wall may shift and grow. Nodes move; nothing is remeshed. Places in the plane are complex
numbers, in m.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import connected_components, depth_first_order
from scipy.sparse.linalg import splu

from eitbayes.arrays import Array, Indices
from eitbayes.forward.assembly import stiffness
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.error_term import Level

# The standard deviation of each group of amounts, which the evidence sets within these bounds.
LEVELS = {
    "outline": Level(0.005, 0.02, 0.15),  # the oval's amplitude, as a share of the radius
    "electrode places": Level(0.015, 0.1, 0.4),  # as shares of the gap to the next electrode
    "electrode widths": Level(0.02, 0.1, 0.3),  # in their logs
    "tilt": Level(0.005, 0.03, 0.2),  # the share by which the depth changes over a radius
    "structure places": Level(0.005, 0.01, 0.05),  # as shares of the body's radius
    # In their logs. Metal with a poor contact reads as a smaller piece would.
    "structure sizes": Level(0.01, 0.03, 0.1),
}
_ORDERS = np.arange(2, 6)  # of the outline's waves, whose amplitudes fall as their square
_CORNER = np.radians(35)  # A wall that turns this sharply has a corner, which no node slides past.
_CRUSHED = 0.1  # of a cell's area
_NUDGE = 1e-6


class FlatShape:
    """The deformations of the `stated` mesh, whose electrodes are `arcs` of its outer `wall`.

    `wall` is its nodes in order, and `arcs` (L, 2) the places in it at which each begins and ends.
    """

    def __init__(self, stated: Mesh, wall: Indices, arcs: Indices):
        self.stated, self._wall, count = stated, wall, len(arcs)
        self._places = stated.nodes[wall] @ [1, 1j]
        self._edges = np.roll(self._places, -1) - self._places
        self._along = np.r_[0, np.cumsum(np.abs(self._edges))]  # with the whole length last
        length = self._along[-1]
        self._widths = np.diff(self._along[arcs])[:, 0] % length
        self._middles = self._along[arcs[:, 0]] + self._widths / 2
        gaps = (self._along[arcs[:, 0]] - self._along[arcs[:, 1], None]) % length
        self._gaps = np.minimum(gaps.min(axis=0), gaps.min(axis=1))
        self._gaps = np.minimum(self._gaps, np.median(self._gaps))
        turns = np.abs(np.angle(self._edges / np.roll(self._edges, 1)))
        self._corners = self._along[:-1][turns > _CORNER]
        self._stated_electrodes = self._curve(self._places)(self._middles)
        self._inner = np.setdiff1d(stated.boundary, wall)  # the nodes round the holes
        part = connected_components(_links(stated), directed=False)[1][self._inner]
        self._hole = np.unique(part, return_inverse=True)[1]
        holes, inner = len(np.unique(part)), stated.nodes[self._inner] @ [1, 1j]
        middles = np.array([inner[self._hole == each].mean() for each in range(holes)])
        self._spokes = inner - middles[self._hole]
        sizes = np.cumsum([0, 2 * len(_ORDERS), count, count + 1, 2, 2 * holes, holes])
        spans = zip(LEVELS, pairwise(sizes), strict=True)
        self.groups = {name: slice(start, stop) for name, (start, stop) in spans if stop > start}
        self.count = int(sizes[-1])

    @classmethod
    def of(cls, mesh: Mesh) -> "FlatShape | None":
        """None unless the body is flat, and each electrode on its outer wall is one stretch."""
        if mesh.solid.dimension != 2:
            return None
        rightmost = mesh.boundary.flat[mesh.nodes[mesh.boundary, 0].argmax()]
        wall, arcs = depth_first_order(_links(mesh), rightmost, False, False), []
        for facets in mesh.electrodes:
            if not (under := np.isin(wall, facets)).any():
                continue
            ends = [np.flatnonzero(under & ~np.roll(under, step)) for step in (1, -1)]
            if len(ends[0]) != 1 or under.sum() != len(facets) + 1:
                return None
            arcs.append(np.concatenate(ends))
        return cls(mesh, wall, np.array(arcs)) if len(arcs) > 1 else None

    def mesh(self, amounts: Array) -> Mesh | None:
        """The body as deformed by these amounts (count,), or None if they crush a cell."""
        stated, shifts = self.stated, self._extended(self._shifts(amounts))[0]
        before, after = (
            np.linalg.det(nodes[stated.cells[:, 1:]] - nodes[stated.cells[:, :1]])
            for nodes in (stated.nodes, stated.nodes + shifts)
        )
        slope = amounts[self.groups["tilt"]] / (stated.width / 2)
        return stated.moved(shifts, slope) if (after / before).min() > _CRUSHED else None

    def motions(self, amounts: Array) -> tuple[Array, Array]:
        """The derivatives by each amount: of the nodes (count, node, 2), and of the log depth."""
        nudged = [self._shifts(each) for each in amounts + _NUDGE * np.eye(self.count)]
        deepening = np.zeros((self.count, len(self.stated.nodes)))
        offsets = (self.stated.nodes - self.stated.centre).T / (self.stated.width / 2)
        deepening[self.groups["tilt"]] = offsets / (1 + amounts[self.groups["tilt"]] @ offsets)
        return self._extended((np.array(nudged) - self._shifts(amounts)) / _NUDGE), deepening

    def _shifts(self, amounts: Array) -> Array:
        """Of the wall's nodes, and then of those round the holes."""
        outline, slides, widths, _, *of_holes = (amounts[each] for each in self.groups.values())
        on_wall = self._moved_wall(outline, slides, widths) - self._places
        if not of_holes:
            return on_wall
        places, sizes = of_holes[0].view(complex) * self.stated.width / 2, np.expm1(of_holes[1])
        return np.r_[on_wall, places[self._hole] + sizes[self._hole] * self._spokes]

    def _moved_wall(self, outline: Array, slides: Array, widths: Array) -> Array:
        along, length = self._along, self._along[-1]
        # A radial wave of order k turns the tangent by k − 1/k times its amplitude.
        waves = np.exp(1j * np.pi * np.outer(along[1:] + along[:-1], _ORDERS) / length)
        turns = waves @ (outline.view(complex) * (_ORDERS - 1 / _ORDERS) * (2 / _ORDERS) ** 2)
        edges = self._edges * np.exp(1j * turns.real)
        edges -= edges.sum() * np.abs(edges) / length  # The wall must close.
        wall = self._curve(np.r_[0, np.cumsum(edges[:-1]) * length / np.abs(edges).sum()])
        # The first of the widths' amounts is common to all. A narrow gap leaves little room.
        wider = np.minimum(self._widths / 2, self._gaps) * np.expm1(widths[0] + widths[1:])
        sides, slides = np.array([[-1], [1]]), slides * self._gaps
        knots = np.r_[(self._middles + sides * self._widths / 2).ravel(), self._corners]
        moves = np.r_[(slides + sides * wider).ravel(), 0 * self._corners]
        places = wall(along[:-1] + np.interp(along[:-1], knots, moves, period=length))
        electrodes, wanted = wall(self._middles + slides), self._stated_electrodes
        turn = np.exp(1j * np.angle(np.vdot(electrodes - electrodes.mean(), wanted)))
        return (places - electrodes.mean()) * turn + wanted.mean()

    def _curve(self, places: Array) -> Callable[[Array], Array]:
        """The closed wall through these places, by distance along it: smooth, or a polygon."""
        closed = np.r_[places, places[0]]
        if self._corners.size:
            return lambda along: np.interp(along % self._along[-1], self._along, closed)
        return CubicSpline(self._along, closed, bc_type="periodic")

    def _extended(self, on_boundary: Array) -> Array:
        """Shifts (field, node, 2) that are harmonic, so that a conformal motion stays conformal."""
        rows = np.atleast_2d(on_boundary)
        known = np.stack([rows.real, rows.imag], axis=-1)
        return np.moveaxis(np.tensordot(self._harmonic, known, (1, 1)), 0, 1)

    @cached_property
    def _harmonic(self) -> Array:
        cells, blocks = self.stated.cells, stiffness(self.stated, 1).blocks
        size = len(self.stated.nodes)
        entries = np.repeat(cells, 3, axis=1).ravel(), np.tile(cells, 3).ravel()
        matrix = sparse.csr_array((blocks.ravel(), entries), shape=(size, size))
        known = np.r_[self._wall, self._inner]
        free, extension = np.setdiff1d(cells, known), np.zeros((size, len(known)))
        extension[known] = np.eye(len(known))
        rows = matrix[free]
        extension[free] = -splu(rows[:, free].tocsc()).solve(rows[:, known].toarray())
        return extension


def _links(mesh: Mesh) -> sparse.csr_array:
    """The boundary, as a graph on the nodes."""
    shape = (len(mesh.nodes),) * 2
    return sparse.csr_array((np.ones(len(mesh.boundary)), mesh.boundary.T), shape=shape)
