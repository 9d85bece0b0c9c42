"""The complete electrode model, as a sparse map to matrix entries."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.forward import elements
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.simplices import barycentric_slopes


class Terms(NamedTuple):
    """Small symmetric blocks, each multiplied by one parameter and added to the matrix."""

    unknowns: Indices  # (blocks, n)
    blocks: Array  # (blocks, n, n)
    parameter: Indices  # (blocks,)


def stiffness(mesh: Mesh, order: int) -> Terms:
    """∫ ∇φ_i · ∇φ_j over each cell, to be multiplied by its conductivity."""
    slopes = barycentric_slopes(mesh.nodes[mesh.cells])
    metric = mesh.conducting(mesh.cells)[:, None, None] * (slopes.swapaxes(1, 2) @ slopes)
    blocks = np.tensordot(metric, elements.mean_slope_products(mesh.dimension + 1, order))
    return Terms(elements.unknowns(mesh, mesh.cells, order), blocks, np.arange(len(mesh.cells)))


def contact(mesh: Mesh, order: int) -> Terms:
    """∫ (u − U_l)(v − V_l) over each facet of electrode l, to be multiplied by 1 / z_l."""
    mass = elements.mean_products(mesh.dimension, order)
    difference = np.column_stack([np.eye(len(mass)), -np.ones(len(mass))])
    facets = np.concatenate(mesh.electrodes)
    electrode = np.repeat(np.arange(len(mesh.electrodes)), [len(each) for each in mesh.electrodes])
    voltage = elements.label_limit(mesh) + electrode
    return Terms(
        np.column_stack([elements.unknowns(mesh, facets, order), voltage]),
        mesh.conducting(facets)[:, None, None] * (difference.T @ mass @ difference),
        len(mesh.cells) + electrode,
    )


def border(mesh: Mesh) -> Terms:
    """A unit current into each electrode, as an extra row and column with the parameter 1.

    Eliminating the whole body from the bordered matrix leaves minus the resistance matrix.
    """
    count = len(mesh.electrodes)
    voltage = elements.label_limit(mesh) + np.arange(count)
    blocks = np.broadcast_to(1 - np.eye(2), (count, 2, 2))
    parameter = np.full(count, len(mesh.cells) + count)
    return Terms(np.column_stack([voltage, voltage + count]), blocks, parameter)


def above_electrodes(terms: Terms, on_electrodes: Terms, ground: int) -> list[Terms]:
    """The same terms, if an unknown on an electrode is u − U_l in place of u.

    A good contact then adds only to those small unknowns, and elimination cancels no digits.
    """
    labels, first = np.unique(on_electrodes.unknowns[:, :-1], return_index=True)
    voltages = on_electrodes.unknowns[first // (on_electrodes.unknowns.shape[1] - 1), -1]
    at = np.minimum(np.searchsorted(labels, terms.unknowns), len(labels) - 1)
    under = np.where(labels[at] == terms.unknowns, voltages[at], ground)
    touched = (under != ground).any(axis=1)
    both = np.hstack([terms.unknowns, under])[touched], np.tile(terms.blocks[touched], (1, 2, 2))
    return [Terms(*(each[~touched] for each in terms)), Terms(*both, terms.parameter[touched])]


def assembly_map(mesh: Mesh, order: int = 1) -> tuple[Indices, sparse.csr_array]:
    """The matrix entries (E, 2), and the map to them from (cell conductivities, 1 / z, 1).

    The unknowns are those of the elements, then L − 1 electrode voltages, then their border.
    The last electrode is the ground.
    """
    pairs, values, parameters = [], [], []
    count, contacts = len(mesh.electrodes), contact(mesh, order)
    ground = elements.label_limit(mesh) + count - 1
    body = [above_electrodes(each, contacts, ground) for each in (stiffness(mesh, order), contacts)]
    parts = *body[0], *body[1], border(mesh)
    labels = np.concatenate([each.unknowns.ravel() for each in parts])
    labels = np.setdiff1d(labels, [ground, ground + count])
    for terms in parts:
        i, j = np.triu_indices(terms.unknowns.shape[1])
        unknowns = np.searchsorted(labels, terms.unknowns)
        free = labels.take(unknowns, mode="clip") == terms.unknowns
        first, second = unknowns[:, i], unknowns[:, j]
        folded = (first == second) & (i != j)  # onto the diagonal
        value = terms.blocks[:, i, j] * (1 + folded)
        live = (value != 0) & free[:, i] & free[:, j]
        pairs.append((np.minimum(first, second) * len(labels) + np.maximum(first, second))[live])
        values.append(value[live])
        parameters.append(np.repeat(terms.parameter, live.sum(axis=1)))
    keys, entry = np.unique(np.hstack(pairs), return_inverse=True)
    shape = (len(keys), len(mesh.cells) + count + 1)
    assembly = sparse.csr_array((np.hstack(values), (entry, np.hstack(parameters))), shape=shape)
    return np.column_stack(np.divmod(keys, len(labels))), assembly
