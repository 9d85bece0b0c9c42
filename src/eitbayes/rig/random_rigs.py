"""Draws of how a rig may be built, from the priors that an analysis has of it."""

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.forward.deformed import DeformedResistance
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.tolerances import Tolerances
from eitbayes.model.unknown import Body
from eitbayes.rig.contacts import Contacts
from eitbayes.rig.flat_shape import LEVELS, FlatShape

_CRUSHED = 0.1  # of a cell's volume
_SOLID_SPREADS = (0.1, 0.5)  # of the `Tolerances`, which are set for a roughly measured vessel


class RandomRigs:
    """Rigs that are drawn as `mesh`. `shape_error` is a factor on the spread of their shapes."""

    def __init__(self, mesh: Mesh, shape_error: float):
        self._mesh, solid = mesh, mesh.solid
        self._solver = DeformedResistance(solid)
        motions, deepening, spreads = _deformations(solid)
        self._motions, self._spreads = np.ascontiguousarray(motions), shape_error * spreads
        # A flat model sees only the conductivity times the depth, and likewise for a contact.
        self._cells_deepening = deepening[:, solid.cells].mean(axis=2)
        self._electrodes_deepening = np.column_stack(
            [deepening[:, each].mean(axis=(1, 2)) for each in solid.electrodes]
        )

    def contacts(self, rng: Generator, count: int) -> Array:
        """(count, 2, L) in Ω·m² for 1 S/m: those of a recording, and of its earlier reference."""
        earlier = Contacts.of(self._mesh, 1.0, None)
        theta, drift = rng.standard_normal((2, count, len(earlier.names)))
        later, body = earlier.drifting(theta, np.array(False)), Body(*np.ones((3, count, 1)))
        bodies = later.apply(drift, body)[0], earlier.apply(theta, body)[0]
        return np.stack([each.contact_impedance for each in bodies], axis=1)

    def shapes(self, rng: Generator, count: int) -> Array:
        """The amounts (count, deformation). One share says how well each rig is built."""
        share = rng.random((count, 1))
        spreads = self._spreads[0] ** share * self._spreads[1] ** (1 - share)
        return spreads * rng.standard_normal(spreads.shape)

    def resistances(self, conductivity: Array, contacts: Array, shapes: Array) -> Array:
        """(batch, frame, cell) in S/m and (batch, frame, L) in Ω·m² -> (batch, frame, packed) in Ω.

        The body moves with the wall. A shape that would crush a cell is halved until it does not.
        """
        strain = self._solver.strain(np.tensordot(shapes, self._motions, 1))
        if (crushed := strain.least_volume < _CRUSHED).any():
            return self.resistances(conductivity, contacts, shapes / (1 + crushed[:, None]))
        layers = len(self._mesh.solid.cells) // len(self._mesh.cells)  # over a pipe's section
        deeper = np.exp(shapes @ self._cells_deepening)
        contacts = contacts / np.exp(shapes @ self._electrodes_deepening)[:, None]
        frames = zip(conductivity.swapaxes(0, 1), contacts.swapaxes(0, 1), strict=True)
        return np.stack(
            [
                self._solver.evaluate(deeper * np.tile(sigma, layers), z, strain)
                for sigma, z in frames
            ],
            axis=1,
        )


def _deformations(mesh: Mesh) -> tuple[Array, Array, Array]:
    """Motions (count, node, d) in m, their rises of log depth (count, node), and their spreads.

    The spreads (2, count) are those of a well-built rig and of a typical one.
    """
    if mesh.dimension == 3:
        tolerances = Tolerances(mesh)
        motions = np.array([tolerances.shifts(each) for each in np.eye(tolerances.count)])
        return motions, 0 * motions[..., 0], np.outer(_SOLID_SPREADS, np.ones(len(motions)))
    if (shape := FlatShape.of(mesh)) is None:
        return np.zeros((0, *mesh.nodes.shape)), np.zeros((0, len(mesh.nodes))), np.zeros((2, 0))
    spreads = np.empty((2, shape.count))
    for name, group in shape.groups.items():
        spreads[0, group], spreads[1, group] = LEVELS[name].least, LEVELS[name].first
    return *shape.motions(np.zeros(shape.count)), spreads
