"""The derivative of the resistance matrix by the mesh's shape: dR = −Uᵀ (dA) U."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from eitbayes.arrays import Array
from eitbayes.forward import elements
from eitbayes.forward.assembly import contact, stiffness
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.simplices import barycentric_slopes
from eitbayes.linalg.packed import triangle


class ShapeSlopes:
    """Along some `motions` (field, node, d) of the nodes, in m. Cells keep their conductivity.

    `deepening` (field, node) is the rise of a 2D body's log depth that goes with each.
    """

    def __init__(self, mesh: Mesh, motions: Array, deepening: Array | None = None, order: int = 1):
        cells, contacts = stiffness(mesh, order), contact(mesh, order)
        deepening = np.zeros(motions.shape[:2]) if deepening is None else deepening
        facets = np.concatenate(mesh.electrodes)
        growth = _growth(mesh.nodes[facets], motions[:, facets]) + deepening[:, facets].mean(axis=2)
        slopes = (
            _stiffness_slopes(mesh, motions, deepening, order),
            growth[..., None, None] * contacts.blocks,
        )
        self._blocks = np.hstack([cells.blocks.ravel(), contacts.blocks.ravel()])
        self._slopes = np.hstack([each.reshape(len(motions), -1) for each in slopes]).T.copy()
        rows, columns, parameter = np.hstack([_entries(*each) for each in (cells, contacts)])
        # The last label is that of the last electrode, which is the ground.
        labels, (rows, columns) = np.unique([rows, columns], return_inverse=True)
        keys, self._entry = np.unique(rows * len(labels) + columns, return_inverse=True)
        self._pattern = sparse.csr_array((np.ones(len(keys)), np.divmod(keys, len(labels))))
        self._parameter, self._count = parameter, len(mesh.electrodes) - 1

    def __call__(self, conductivity: Array, contact_impedance: Array) -> Array:
        """(cell,) in S/m and (L,) in Ω·m² -> (packed, field) in Ω."""
        weights = np.r_[conductivity, 1 / contact_impedance][self._parameter]
        assemble = sparse.csr_array((weights, (self._entry, np.arange(len(weights)))))
        matrix = self._pattern.copy()
        matrix.data = assemble @ self._blocks
        free = matrix.shape[0] - 1
        factor = splu(
            matrix[:-1, :-1].tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
        )
        potentials = np.pad(
            factor.solve(np.eye(free, self._count, self._count - free)), ((0, 1), (0, 0))
        )
        found = []
        for values in np.ascontiguousarray((assemble @ self._slopes).T):
            matrix.data = values
            found.append(-(potentials.T @ (matrix @ potentials))[triangle(self._count)])
        return np.transpose(found)


def _entries(unknowns: Array, blocks: Array, parameter: Array) -> Array:
    """The row, column and parameter (3, entry) of every entry of the blocks."""
    parts = unknowns[:, :, None], unknowns[:, None], parameter[:, None, None]
    return np.array([np.broadcast_to(each, blocks.shape).ravel() for each in parts])


def _stiffness_slopes(mesh: Mesh, motions: Array, deepening: Array, order: int) -> Array:
    """With V the motion, ∇φ_i · ∇φ_j changes by ∇φ_iᵀ (div V − ∇V − ∇Vᵀ) ∇φ_j."""
    slopes = barycentric_slopes(mesh.nodes[mesh.cells])  # (cell, d, corner)
    metric = mesh.conducting(mesh.cells)[:, None, None] * (slopes.swapaxes(1, 2) @ slopes)
    along = motions[:, mesh.cells] @ slopes  # V at one corner · the slope of another's weight
    growth = np.trace(along, axis1=2, axis2=3) + deepening[:, mesh.cells].mean(axis=2)
    shear = metric @ along
    change = growth[..., None, None] * metric - shear - shear.swapaxes(2, 3)
    return np.tensordot(change, elements.mean_slope_products(mesh.dimension + 1, order))


def _growth(corners: Array, motions: Array) -> Array:
    """The rise (field, facet) of the log measure of facets (facet, corner, d)."""
    edges, moved = corners[:, 1:] - corners[:, :1], motions[:, :, 1:] - motions[:, :, :1]
    return np.sum(np.linalg.solve(edges @ edges.swapaxes(1, 2), edges) * moved, axis=(2, 3))
