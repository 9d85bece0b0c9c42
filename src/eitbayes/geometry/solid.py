"""Meshes of 3D bodies that are a flat one drawn out along z: cylinders, pipes and boxes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Indices
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh, boundary_facets
from eitbayes.geometry.structure import Structures
from eitbayes.geometry.triangulate import Grading, divided
from eitbayes.geometry.wall import Wall

Built = TypeVar("Built")
# At refinement 1, edges are stretched until there are at most this many nodes.
_NODES, _PIPE_NODES = 2600, 3600
_STRETCHES = 1.02 ** np.arange(85)
# In radii: the edges at an electrode's end at most, their growth from there, and the largest.
_WALLED, _PIPE, _BOXED = Grading(0.07, 0.5, 0.17), Grading(0.06, 0.5, 0.11), Grading(0.07, 0.6, 0.2)
_PIPE_GROWTH = 0.9  # of layers, which in a pipe need not resolve the conductivity
_IN_SIGHT = 1.0  # radii from the electrodes, beyond which layers thicken again
_OFF_THE_FACE = 0.02  # of the box's width


class Section(Mesh):
    """The cross-section of a body whose conductivity is constant along z.

    It is imaged as a 2D mesh, and solved as its `solid`, whose layers lie between `levels`.
    Electrode l runs from z = spans[l, 0] to spans[l, 1], so those of two rings may share facets.
    """

    def __init__(
        self, nodes: ArrayLike, cells: ArrayLike, electrodes: Sequence[ArrayLike],
        levels: Array, spans: Array, metal: ArrayLike = (),
    ):  # fmt: skip
        self.levels, self.spans = levels, spans
        super().__init__(nodes, cells, electrodes, metal=metal)

    @cached_property
    def solid(self) -> Mesh:
        """Its cell c lies above the triangle c modulo their number."""
        count, patches = len(self.nodes), []
        middles = (self.levels[1:] + self.levels[:-1]) / 2
        for edges, (low, high) in zip(self.electrodes, self.spans, strict=True):
            patches.append(
                _prisms(edges, count, np.flatnonzero((low < middles) & (middles < high)))
            )
        metal = _prisms(self.metal, count, np.arange(len(middles)))
        return Mesh(
            *_extruded(self.nodes, self.cells, self.levels), patches, metal=metal
        ).kept_fine()

    @cached_property
    def subdivided(self) -> "Section":
        """With every triangle cut into four, and the same layers."""
        nodes, cells, electrodes, metal = self._halved()
        return Section(nodes, cells, electrodes, self.levels, self.spans, metal)

    def _check_electrodes(self) -> None:
        """The solid checks its own."""


def extruded_section(
    wall: Wall, height: float, places: Array, heights: Array, size: tuple[float, float],
    constant: bool, refinement: float, structures: Structures | None = None,
) -> Section:  # fmt: skip
    """From z = 0 to `height`. Electrodes of `size` (width, height) are at `places`, `heights`."""
    spans = heights[:, None] + size[1] * np.array([-0.5, 0.5])
    if (beyond := np.abs(spans / height - 0.5).max(axis=1) > 0.5 + 1e-9).any():
        raise InputError(
            f"electrode {beyond.argmax() + 1} runs from z = {spans[beyond][0, 0]:.3g} to "
            f"{spans[beyond][0, 1]:.3g} m, and the body from 0 to {height:g} m"
        )
    base = _PIPE if constant else _WALLED
    base = base._replace(smallest=min(base.smallest, 0.7 * min(size) / wall.radius))

    def build(finer: float) -> Section:
        grading = base.refined(finer)
        layers = Grading(grading.smallest, _PIPE_GROWTH / finer, np.inf) if constant else grading
        levels = _levels((0.0, height), spans, layers, wall.radius, min(size))
        nodes, cells, electrodes, metal = wall.triangulated(places, size[0], grading, structures)
        inner = np.tile([0.0, height], (len(electrodes) - len(spans), 1))
        return Section(nodes, cells, electrodes, levels, np.vstack([spans, inner]), metal)

    most = _PIPE_NODES if constant else _NODES
    return _within(most, build, lambda made: len(made.nodes) * len(made.levels), refinement)


def box_mesh(sides: Array, centres: Array, size: tuple[float, float], refinement: float) -> Mesh:
    """A box centred on the origin, with electrodes of `size` (width, height) at `centres` (L, 3).

    An electrode's height runs along z or, on the top and the bottom, along y.
    """
    half, unit = sides / 2, float(np.median(sides)) / 2
    gaps = np.abs(np.abs(centres) - half)
    normal, rows = gaps.argmin(axis=1), np.arange(len(centres))
    reach = np.array([[0, size[0], size[1]], [size[0], 0, size[1]], [*size, 0]])[normal] / 2
    centres = centres.copy()
    centres[rows, normal] = np.copysign(half[normal], centres[rows, normal])
    off = (gaps.min(axis=1) > 2 * _OFF_THE_FACE * unit) | (
        np.abs(centres) + reach > half * (1 + 1e-6)
    ).any(axis=1)
    if off.any():
        raise InputError(
            f"electrode {off.argmax() + 1} does not lie within one face of the box, which reaches "
            f"±{half.tolist()} m from the origin"
        )

    def axes(finer: float) -> list[Array]:
        ends = np.stack([centres - reach, centres + reach], axis=-1)
        along = partial(_levels, grading=_BOXED.refined(finer), unit=unit, electrode=min(size))
        return [along((-half[a], half[a]), ends[normal != a, a]) for a in range(3)]

    x, y, z = _within(_NODES, axes, lambda made: math.prod(map(len, made)), refinement)
    plan = _extruded(x[:, None], np.arange(len(x) - 1)[:, None] + np.arange(2), y)
    nodes, cells = _extruded(*plan, z)
    facets = boundary_facets(cells)
    offsets = np.abs(nodes[facets].mean(axis=1) - centres[:, None])
    under = (offsets <= reach[:, None] + 1e-9 * unit).all(axis=2)
    return Mesh(nodes, cells, [facets[each] for each in under]).kept_fine()


def _within(
    most: int, build: Callable[[float], Built], nodes: Callable[[Built], float], refinement: float
) -> Built:
    """What `build` makes at `refinement` times the fineness that gives at most `most` nodes."""
    at = bisect_left(_STRETCHES[:-1], True, key=lambda each: nodes(build(1 / each)) <= most)
    return build(refinement / _STRETCHES[at])


def _levels(
    extent: tuple[float, float], ends: Array, grading: Grading, unit: float, electrode: float
) -> Array:
    """Places along one axis, which include the electrodes' `ends`."""
    ends = np.unique(ends)
    inner = ends[np.abs(ends[:, None] - extent).min(axis=1) > 0.01 * electrode]
    inner = inner[np.diff(inner, prepend=-np.inf) > 0.01 * electrode]

    def length(places: Array) -> Array:
        gaps = np.abs(places[:, None] - (ends if ends.size else extent)).min(axis=1) / unit
        return unit * (grading.length(gaps) + grading.growth * np.maximum(gaps - _IN_SIGHT, 0))

    return np.r_[divided(np.r_[extent[0], inner, extent[1]], length), extent[1]]


def _extruded(nodes: Array, cells: Indices, levels: Array) -> tuple[Array, Indices]:
    """The nodes and simplices of one more dimension."""
    stacked = np.column_stack([np.tile(nodes, (len(levels), 1)), np.repeat(levels, len(nodes))])
    return stacked, _prisms(cells, len(nodes), np.arange(len(levels) - 1))


def _prisms(simplices: Indices, count: int, layers: Indices) -> Indices:
    """Each prism's simplices. Cutting in the order of the nodes makes neighbours agree."""
    low = np.sort(simplices, axis=1)
    cuts = [np.hstack([low[:, : k + 1], low[:, k:] + count]) for k in range(low.shape[1])]
    return (np.concatenate(cuts) + count * layers[:, None, None]).reshape(-1, low.shape[1] + 1)
