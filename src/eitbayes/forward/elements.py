"""Linear and quadratic Lagrange elements on simplices of any dimension, integrated exactly."""

import math
from functools import cache
from itertools import combinations, product

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh


def unknowns(mesh: Mesh, simplices: Indices, order: int) -> Indices:
    """A label below `label_limit` for each shape function: corners first, then edges.

    A piece of metal has one voltage, so all the functions on it share a label.
    """
    labels = _labels(mesh, simplices, order)
    if not len(mesh.metal):
        return labels
    on_metal = _labels(mesh, mesh.metal, order)
    joined, first = np.unique(on_metal, return_index=True)
    at = np.minimum(np.searchsorted(joined, labels), len(joined) - 1)
    return np.where(joined[at] == labels, mesh.metal_pieces[first // on_metal.shape[1]][at], labels)


def _labels(mesh: Mesh, simplices: Indices, order: int) -> Indices:
    if order == 1:
        return simplices
    edges = np.sort(simplices[:, list(combinations(range(simplices.shape[1]), 2))])
    return np.column_stack([simplices, (edges[..., 1] + 1) * len(mesh.nodes) + edges[..., 0]])


def label_limit(mesh: Mesh) -> int:
    """A number above every label of `unknowns`."""
    return (len(mesh.nodes) + 1) ** 2


@cache
def mean_products(corners: int, order: int) -> Array:
    """The mean of φ_i φ_j over a simplex, (functions, functions)."""
    shapes = _shape_functions(corners, order)
    return np.einsum("iab,jcd,abcd->ij", shapes, shapes, _moments(corners, 4))


@cache
def mean_slope_products(corners: int, order: int) -> Array:
    """The mean of ∂φ_i/∂λ_a · ∂φ_j/∂λ_b over a simplex, indexed (a, b, i, j)."""
    if order == 1:
        return np.einsum("ai,bj->abij", np.eye(corners), np.eye(corners))
    slopes = 2 * _shape_functions(corners, order)
    return np.einsum("iac,jbd,cd->abij", slopes, slopes, _moments(corners, 2))


def _shape_functions(corners: int, order: int) -> Array:
    """Each function as a symmetric quadratic form in the barycentric coordinates λ."""
    unit = np.eye(corners)
    linear = [np.outer(each, np.ones(corners)) for each in unit]  # λ_i · Σλ = λ_i
    forms = np.array(linear)
    if order == 2:
        at_corners = 2 * np.einsum("ia,ib->iab", unit, unit) - forms
        at_edges = [4 * np.outer(a, b) for a, b in combinations(unit, 2)]
        forms = np.concatenate([at_corners, at_edges])
    return (forms + forms.swapaxes(1, 2)) / 2


def _moments(corners: int, degree: int) -> Array:
    """The mean of every product of `degree` barycentric coordinates."""
    moments = np.empty((corners,) * degree)
    for index in product(range(corners), repeat=degree):
        moments[index] = math.prod(math.factorial(index.count(each)) for each in set(index))
    return moments / math.perm(corners - 1 + degree, degree)
