"""A conforming Delaunay triangulation of what lies inside one loop and outside some others."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Indices
from eitbayes.errors import InputError
from eitbayes.geometry.loop import Loop
from eitbayes.geometry.mesh import boundary_facets
from eitbayes.geometry.polygon import enclosed, inside_polygon
from eitbayes.geometry.triangulate import EdgeLength, triangulate

_MOST_PASSES = 12
_SAME_POINT, _BESIDE = 1e-8, 1e-7  # in units


class Boundary(NamedTuple):
    """The parts of the loops that touch the body."""

    facets: Indices  # (F, 2) nodes
    loop: Indices  # (F,) the one that each lies on
    middle: Array  # (F,) its place there


def conforming(
    loops: Sequence[Loop], rims: list[Array], candidates: Array, edge_length: EdgeLength,
    unit: float,
) -> tuple[Array, Indices, Boundary]:  # fmt: skip
    """Nodes in m, cells, and the boundary. The first loop is the outer one.

    `rims` are the places of each loop's nodes, which must include its crossings with the others.
    An edge between two of them that the triangulation lacks is halved, until it has them all.
    """
    for _ in range(_MOST_PASSES):
        points, boundary = _boundary(loops, rims, unit)
        if not len(points):
            raise InputError("structures: they cover the whole body")
        contains = partial(enclosed, points[boundary.facets])
        nodes, cells = triangulate(points, candidates[contains(candidates)], edge_length, contains)
        wanted, found = (
            np.sort(each) @ [len(nodes), 1] for each in (boundary.facets, boundary_facets(cells))
        )
        if not (lacking := ~np.isin(wanted, found)).any():
            return unit * nodes, cells, boundary
        rims = [
            np.sort(np.r_[rim, boundary.middle[lacking & (boundary.loop == index)]])
            for index, rim in enumerate(rims)
        ]
    x, y = unit * points[boundary.facets[lacking.argmax(), 0]]
    raise InputError(f"the outlines leave too narrow a gap to mesh, at ({x:.4g}, {y:.4g}) m")


def _boundary(loops: Sequence[Loop], rims: list[Array], unit: float) -> tuple[Array, Boundary]:
    """The points (P, 2) on the boundary, in units, and the facets between them."""
    ends, middles = [], []
    for index, (loop, rim) in enumerate(zip(loops, rims, strict=True)):
        points, middle = loop.at(rim), (rim + np.r_[rim[1:], rim[0] + loop.length]) / 2
        after = np.roll(points, -1, axis=0)
        across = (after - points)[:, ::-1] * [-1, 1]
        across *= _BESIDE * unit / np.linalg.norm(across, axis=1, keepdims=True)
        sides = np.sort([_owner(loops, loop.at(middle) + way * across) for way in (-1, 1)], axis=0)
        touches = (sides[0] == -1) & (sides[1] == index)
        ends.append(np.stack([points, after], axis=1)[touches] / unit)
        middles.append(middle[touches])
    # Where two loops cross, each has its own copy of the point.
    points = np.concatenate(ends).reshape(-1, 2)
    first = [min(each) for each in KDTree(points).query_ball_point(points, _SAME_POINT)]
    kept, facets = np.unique(np.array(first, dtype=int), return_inverse=True)
    owners = np.repeat(np.arange(len(loops)), [len(each) for each in middles])
    return points[kept], Boundary(facets.reshape(-1, 2), owners, np.concatenate(middles))


def _owner(loops: Sequence[Loop], points: Array) -> Indices:
    """The first loop that keeps each point out of the body, or −1 if it lies in the body."""
    out = np.array([inside_polygon(loop.corners, points) for loop in loops])
    out[0] = ~out[0]
    return np.where(out.any(axis=0), out.argmax(axis=0), -1)
