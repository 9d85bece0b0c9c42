"""The peers' forward models, each with its best settings."""

import numpy as np
import skfem
from pyeit.eit.protocol import PyEITProtocol
from pyeit.mesh import PyEITMesh
from scipy import sparse
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad
from sksparse import cholmod

from eitbayes.forward.assembly import assembly_map
from eitbayes.linalg.packed import triangle, unpack


class Cholmod:
    """Stands in for our `ResistanceMap`, one body at a time.

    It has the same sparse-map assembly, reuses its analysis, refactorises, and does L − 1 solves.
    """

    def __init__(self, mesh, mode, basis=None):
        self._count = count = len(mesh.electrodes) - 1
        entries, assembly = assembly_map(mesh)
        if basis is not None:
            assembly = assembly @ sparse.block_diag([basis, sparse.eye_array(count + 2)], "csr")
        size = entries.max() + 1 - count
        body = np.flatnonzero(entries[:, 1] < size)
        self._matrix = sparse.csc_matrix((body + 1.0, entries[body, ::-1].T))
        stored = self._matrix.data.astype(int) - 1
        self._assembly, (self._rows, self._columns) = assembly[stored], entries[stored].T
        twice = sparse.diags_array(1.0 + (self._rows != self._columns))
        self._transposed = sparse.csr_array(self._assembly.T @ twice)
        self._sources = np.asfortranarray(np.eye(size, count, count - size))
        self._factor = cholmod.analyze(self._matrix, mode=mode)

    def solve(self, sigma, contacts):
        """The potentials (unknown, L − 1), whose last rows are the resistance matrix."""
        self._matrix.data[:] = self._assembly @ np.concatenate([sigma, 1 / contacts, [1.0]])
        self._factor.cholesky_inplace(self._matrix)
        return self._factor(self._sources)

    def resistance(self, sigma, contacts):
        return self.solve(sigma, contacts)[-self._count :]

    def with_pullback(self, sigma, contacts, dtype=float):
        try:
            potentials = np.ascontiguousarray(self.solve(sigma[0], contacts[0]))
        except cholmod.CholmodError:  # A diverging trajectory left all physical bodies behind.
            potentials = np.full(self._sources.shape, np.nan)

        def pullback(seeds):
            weighted = potentials @ (unpack(seeds[0]) * (1 + np.eye(self._count)) / -2)
            by_entry = np.vecdot(weighted.take(self._rows, 0), potentials.take(self._columns, 0))
            gradient = (self._transposed @ by_entry)[None]
            return gradient[:, : sigma.shape[1]], -gradient[:, sigma.shape[1] : -1] / contacts**2

        return potentials[-self._count :][triangle(self._count)][None], pullback


def on_cholmod(posterior, mode):
    """Make our posterior, which then takes batches of one, use CHOLMOD."""
    predictor = posterior.predictor
    basis = predictor.prior.basis.at(predictor.mesh.cell_centres)
    predictor._resistance = Cholmod(predictor.mesh, mode, basis)
    return posterior


def superlu(mesh, contact_impedance):
    """From a conductivity to the resistance matrix, with scikit-fem's assembly."""
    flat = mesh.dimension == 2
    theirs = (skfem.MeshTri if flat else skfem.MeshTet)(mesh.nodes.T.copy(), mesh.cells.T.copy())
    element = skfem.ElementTriP1() if flat else skfem.ElementTetP1()
    basis, count = skfem.Basis(theirs, element, intorder=1), len(mesh.electrodes)
    numbers = {tuple(facet): index for index, facet in enumerate(np.sort(theirs.facets.T))}
    mass = skfem.BilinearForm(lambda u, v, _: u * v / contact_impedance)
    masses = [
        mass.assemble(
            skfem.FacetBasis(
                theirs, element, facets=np.array([numbers[tuple(f)] for f in np.sort(own)])
            )
        )
        for own in mesh.electrodes
    ]
    loads = sparse.csr_array(np.hstack([each.sum(axis=1) for each in masses[:-1]]))
    contacts = sparse.block_array(
        [[sum(masses), -loads], [-loads.T, sparse.diags_array(loads.sum(axis=0))]], format="csc"
    )
    stiffness = skfem.BilinearForm(lambda u, v, w: w.sigma * dot(grad(u), grad(v)))
    sources = np.eye(contacts.shape[0], count - 1, count - 1 - contacts.shape[0])

    def resistance(sigma):
        body = stiffness.assemble(basis, sigma=sigma[:, None])
        body.resize(contacts.shape)
        factor = splu(
            mesh.depth * (contacts + body).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )  # fmt: skip
        return factor.solve(sources)[1 - count :]

    return resistance


def pyeit_model(mesh, protocol):
    """pyEIT's mesh and protocol. Its electrodes are points, so it has no driven readings."""
    edges = mesh.nodes[mesh.cells[:, 1:]] - mesh.nodes[mesh.cells[:, :1]]
    cells = np.where((np.linalg.det(edges) < 0)[:, None], mesh.cells[:, ::-1], mesh.cells)
    gaps = np.linalg.norm(mesh.nodes[:, None] - mesh.electrode_centres, axis=2)
    middle = np.linalg.norm(mesh.nodes - mesh.centre, axis=1).argmin()
    theirs = PyEITMesh(mesh.nodes, cells, el_pos=gaps.argmin(axis=0), ref_node=int(middle))
    taken = ~protocol.missing
    weights = protocol.weights[taken].reshape(len(taken), -1, protocol.electrode_count)
    drives, reads = (
        np.stack([each.argmax(axis=-1), each.argmin(axis=-1)], axis=-1)
        for each in (protocol.currents, weights)
    )
    return theirs, PyEITProtocol(drives, reads, taken.ravel())
