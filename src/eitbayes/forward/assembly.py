"""The complete electrode model in first-order elements, as a sparse map to matrix entries."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh


class Terms(NamedTuple):
    """Small symmetric blocks, each multiplied by one parameter and added to the matrix."""

    unknowns: Indices  # (blocks, n)
    blocks: Array  # (blocks, n, n)
    parameter: Indices  # (blocks,)


def stiffness(mesh: Mesh) -> Terms:
    """∫ ∇φ_i · ∇φ_j over each cell, to be multiplied by its conductivity."""
    corners = mesh.nodes[mesh.cells]
    slopes = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    slopes = np.concatenate([-slopes.sum(axis=2, keepdims=True), slopes], axis=2)
    blocks = mesh.measures(mesh.cells)[:, None, None] * (slopes.swapaxes(1, 2) @ slopes)
    return Terms(mesh.cells, blocks, np.arange(len(mesh.cells)))


def contact(mesh: Mesh) -> Terms:
    """∫ (u − U_l)(v − V_l) over each facet of electrode l, to be multiplied by 1 / z_l."""
    corners = mesh.dimension
    block = np.ones((corners + 1, corners + 1))
    block[:-1, :-1] = (1 + np.eye(corners)) / (corners * (corners + 1))
    block[-1, :-1] = block[:-1, -1] = -1 / corners
    facets = np.concatenate(mesh.electrodes)
    electrode = np.repeat(np.arange(len(mesh.electrodes)), [len(each) for each in mesh.electrodes])
    unknowns = np.column_stack([facets, len(mesh.nodes) + electrode])
    return Terms(unknowns, mesh.measures(facets)[:, None, None] * block, len(mesh.cells) + electrode)


def border(mesh: Mesh) -> Terms:
    """A unit current into each electrode, as an extra row and column with the parameter 1.

    Eliminating the whole body from the bordered matrix leaves minus the resistance matrix.
    """
    count = len(mesh.electrodes)
    voltage = len(mesh.nodes) + np.arange(count)
    blocks = np.broadcast_to(1 - np.eye(2), (count, 2, 2))
    parameter = np.full(count, len(mesh.cells) + count)
    return Terms(np.column_stack([voltage, voltage + count]), blocks, parameter)


def assembly_map(mesh: Mesh) -> tuple[Indices, sparse.csr_array]:
    """The matrix entries (E, 2), and the map to them from (cell conductivities, 1 / z, 1).

    The unknowns are the nodes in use, then L − 1 electrode voltages, then their border.
    The last electrode is the ground.
    """
    pairs, values, parameters = [], [], []
    for terms in (stiffness(mesh), contact(mesh), border(mesh)):
        i, j = np.triu_indices(terms.unknowns.shape[1])
        pairs.append(np.stack([terms.unknowns[:, i].ravel(), terms.unknowns[:, j].ravel()], 1))
        values.append(terms.blocks[:, i, j].ravel())
        parameters.append(np.repeat(terms.parameter, len(i)))
    pair, value, parameter = map(np.concatenate, (pairs, values, parameters))
    count = len(mesh.electrodes)
    ground = len(mesh.nodes) + count - 1
    live = (value != 0) & ~np.isin(pair, [ground, ground + count]).any(axis=1)
    used, pair = np.unique(pair[live], return_inverse=True)
    keys, entry = np.unique(pair.min(axis=1) * len(used) + pair.max(axis=1), return_inverse=True)
    shape = (len(keys), len(mesh.cells) + count + 1)
    assembly = sparse.csr_array((value[live], (entry, parameter[live])), shape=shape)
    return np.column_stack(np.divmod(keys, len(used))), assembly
