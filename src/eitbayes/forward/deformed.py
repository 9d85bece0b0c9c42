"""The resistance matrices of a batch of bodies, each of which has its own shape.

Moving a cell's corners, with the deformation gradient F, acts as the anisotropic conductivity
σ · det F · F⁻¹F⁻ᵀ would on the cell as it was. So one sparsity pattern and one assembly map serve
every shape. An electrode's contact is taken to stretch evenly.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled, inlined
from eitbayes.forward.assembly import assembly_map
from eitbayes.forward.size import require_memory
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.simplices import barycentric_slopes, simplex_measures
from eitbayes.linalg.packed import triangle
from eitbayes.linalg.schur import SchurComplement

Row = tuple[float, float, float]


class Strain(NamedTuple):
    """What moving the nodes does to each body of a batch."""

    tensors: Array  # (batch, component, cell): the upper triangle of det F · F⁻¹F⁻ᵀ
    least_volume: Array  # (batch,) the smallest det F, which is negative if a cell turned over
    areas: Array  # (batch, L) of the electrodes, over their areas before


class DeformedResistance:
    """As `ResistanceMap` with linear elements, for a `mesh` that is no pipe's section."""

    def __init__(self, mesh: Mesh):
        require_memory(mesh, 1)
        self._mesh, count = mesh, len(mesh.electrodes)
        self._cells = mesh.cells.astype(np.uint32)  # Signed indices would be checked at each use.
        self._slopes = barycentric_slopes(mesh.nodes[mesh.cells])
        self._kernel = SchurComplement(*_tensor_assembly(mesh), kept=count - 1, late=count - 1)

    def strain(self, shifts: Array) -> Strain:
        """Of the nodes' `shifts` (batch, node, d), in m."""
        mesh, batch = self._mesh, len(shifts)
        tensors = np.empty((batch, len(triangle(mesh.dimension)[0]), len(mesh.cells)))
        _strain(self._cells, self._slopes, shifts, tensors, least_volume := np.full(batch, np.inf))
        facets = np.concatenate(mesh.electrodes)
        corners = (mesh.nodes[facets] + shifts[:, facets]).reshape(-1, *facets.shape[1:] * 2)
        firsts = np.cumsum([0, *map(len, mesh.electrodes[:-1])])
        areas = np.add.reduceat(simplex_measures(corners).reshape(batch, -1), firsts, axis=1)
        return Strain(tensors, least_volume, mesh.depth * areas / mesh.electrode_areas)

    def evaluate(self, conductivity: Array, contact_impedance: Array, strain: Strain) -> Array:
        """(batch, cell) in S/m and (batch, L) in Ω·m² -> (batch, packed) in Ω."""
        tensors = (strain.tensors * conductivity[:, None]).reshape(len(conductivity), -1)
        others = np.pad(strain.areas / contact_impedance, ((0, 0), (0, 1)), constant_values=1)
        return -self._kernel.evaluate(tensors, others)


def _tensor_assembly(mesh: Mesh) -> tuple[Indices, sparse.csr_array]:
    """As `assembly_map`, from each component of each cell's tensor in place of its conductivity.

    The mesh, stretched along as many directions as a tensor has components, gives a basis of them.
    """
    unit, cells = np.eye(mesh.dimension), len(mesh.cells)
    stretches = [
        unit + np.outer(way, way) / 10 for way in np.add(*unit[np.array(triangle(len(unit)))])
    ]
    tensors = [np.linalg.det(each) * np.linalg.inv(each @ each) for each in stretches]
    unmixed = np.linalg.inv([each[triangle(len(unit))] for each in tensors])
    meshes = [mesh.moved(mesh.nodes @ (each - unit)) for each in stretches]
    pairs, maps = zip(*map(assembly_map, [*meshes, mesh]), strict=True)
    # An entry that is zero on one mesh need not be on another.
    size = int(pairs[0].max()) + 1
    keys = np.unique(np.concatenate(pairs) @ [size, 1])
    *stretched, stated = (
        sparse.eye_array(len(keys), format="csc")[:, np.searchsorted(keys, own @ [size, 1])] @ each
        for own, each in zip(pairs, maps, strict=True)
    )
    by_component = [
        sum(weight * each[:, :cells] for weight, each in zip(row, stretched, strict=True))
        for row in unmixed
    ]
    assembly = sparse.hstack([*by_component, stated[:, cells:]], format="csr")
    return np.column_stack(np.divmod(keys, size)), assembly


@compiled
def _strain(cells: Indices, slopes: Array, shifts: Array, tensors: Array, least: Array) -> None:
    """A flat cell is taken as a prism whose height stays."""
    for body in range(len(shifts)):
        for cell in range(len(cells)):
            x = _gradient_row(cells, slopes, shifts, body, cell, 0)
            y = _gradient_row(cells, slopes, shifts, body, cell, 1)
            z = (0.0, 0.0, 1.0)
            if shifts.shape[2] == 3:
                z = _gradient_row(cells, slopes, shifts, body, cell, 2)
            a, b, c = _cross(y, z), _cross(z, x), _cross(x, y)  # the columns of det F · F⁻¹
            volume = x[0] * a[0] + x[1] * a[1] + x[2] * a[2]
            least[body], scale, component = min(least[body], volume), 1 / volume, 0
            for i in range(3):
                for j in range(i, 3):
                    if j < shifts.shape[2]:
                        product = a[i] * a[j] + b[i] * b[j] + c[i] * c[j]
                        tensors[body, component, cell] = scale * product
                        component += 1


@inlined
def _gradient_row(
    cells: Indices, slopes: Array, shifts: Array, body: int, cell: int, axis: int
) -> Row:
    x, y, z = 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)
    for corner in range(cells.shape[1]):
        shift = shifts[body, cells[cell, corner], axis]
        x, y = x + shift * slopes[cell, 0, corner], y + shift * slopes[cell, 1, corner]
        if shifts.shape[2] == 3:
            z += shift * slopes[cell, 2, corner]
    return x, y, z


@inlined
def _cross(u: Row, v: Row) -> Row:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
