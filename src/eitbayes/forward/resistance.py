"""All that the electrodes can see of a body: its resistance matrix."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.forward.assembly import assembly_map
from eitbayes.forward.size import require_memory
from eitbayes.geometry.mesh import Mesh
from eitbayes.linalg.schur import SchurComplement

Pullback = Callable[[Array], tuple[Array, Array]]


class ResistanceMap:
    """Conductivity (S/m) and contact impedance (Ω·m²) to the packed resistance matrix (Ω).

    The matrix is (L − 1, L − 1). It gives electrode voltages from currents, with the last
    electrode as ground.
    Conductivity is one value a cell, or the coefficients of `basis` (cells, coefficients).
    The elements are of `order` 1 or 2.

    If either input is complex, so are the results. The matrix is analytic in both, and its
    derivatives have no conjugates: seeds ∂ℓ/∂Re − i ∂ℓ/∂Im of a real ℓ give gradients of that form.
    """

    def __init__(self, mesh: Mesh, basis: sparse.csr_array | None = None, order: int = 1):
        require_memory(mesh, order)
        entries, assembly = assembly_map(mesh.solid, order)
        count = len(mesh.electrodes)
        if mesh.solid is not mesh:  # Each triangle stands for all the cells above it.
            own = sparse.eye_array(len(mesh.cells), format="csr") if basis is None else basis
            basis = own[np.arange(len(mesh.solid.cells)) % len(mesh.cells)]
        if basis is not None:
            assembly = assembly @ sparse.block_diag([basis, sparse.eye_array(count + 1)], "csr")
        self._contacts = slice(-count - 1, -1)
        self._conductivities = slice(-count - 1)
        self._kernel = SchurComplement(entries, assembly, kept=count - 1, late=count - 1)

    def evaluate(self, conductivity: Array, contact_impedance: Array) -> Array:
        """(batch, coefficients) and (batch, L) -> (batch, packed)."""
        return -self._kernel.evaluate(*_parameters(conductivity, contact_impedance))

    def with_pullback(
        self, conductivity: Array, contact_impedance: Array, dtype: DTypeLike = float
    ) -> tuple[Array, Pullback]:
        """As `evaluate`, with a function from dℓ/d(resistance) to the gradients for both inputs."""
        parameters = _parameters(conductivity, contact_impedance)
        complement, back = self._kernel.with_pullback(*parameters, dtype=dtype)

        def pullback(seeds: Array) -> tuple[Array, Array]:
            gradient = back(np.negative(seeds, dtype=np.result_type(complement, float), order="C"))
            by_contact = gradient[:, self._contacts] / -(contact_impedance**2)
            return gradient[:, self._conductivities], by_contact

        return -complement, pullback

    def with_jacobians(
        self, conductivity: Array, contact_impedance: Array
    ) -> tuple[Array, Array, Array]:
        """One matrix (packed,), and its derivatives (coefficient, packed) and (L, packed)."""
        parameters = np.concatenate(_parameters(conductivity, contact_impedance))
        complement, jacobian = self._kernel.with_jacobian(parameters)
        np.negative(jacobian, out=jacobian)
        by_contact = -jacobian[self._contacts] / contact_impedance[:, None] ** 2
        return -complement, jacobian[self._conductivities], by_contact


def _parameters(conductivity: Array, contact_impedance: Array) -> tuple[Array, Array]:
    """In two pieces, since copying the conductivities would cost a tenth of a solve."""
    shape = (*conductivity.shape[:-1], contact_impedance.shape[-1] + 1)
    others = np.ones(shape, np.result_type(contact_impedance, float))
    np.reciprocal(contact_impedance, out=others[..., :-1])
    return conductivity, others
