"""The public forward model: a protocol's readings, and their derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, blocks, finite_array, positive_array, real_array
from eitbayes.errors import InputError
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.forward.shape_slopes import ShapeSlopes
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.lanes import LANES
from eitbayes.linalg.packed import unpack, unpack_transposed

_AT_ONCE = 32


class ForwardModel:
    """The complete electrode model. `contact_impedance` is a scalar or (L,), in Ω·m².

    Conductivity is in S/m, one value a cell. A batch is far faster than a loop.
    `order` 2 gives quadratic elements, which are slower and several times as accurate.
    """

    def __init__(
        self, mesh: Mesh, protocol: Protocol, contact_impedance: ArrayLike, order: int = 1
    ):
        if order not in (1, 2):
            raise InputError(f"order: expected 1 (linear elements) or 2 (quadratic), found {order}")
        check_electrode_count(mesh, protocol)
        self.mesh, self.protocol, self._order = mesh, protocol, order
        self.contact_impedance = contact_impedances(contact_impedance, len(mesh.electrodes))
        self._resistance = ResistanceMap(mesh, order=order)

    def voltages(self, sigma: ArrayLike) -> Array:
        """(..., cells) -> (..., patterns, readings) in V, NaN where a reading is missing."""
        sigma = self._conductivity(sigma)
        batch = sigma.reshape(-1, sigma.shape[-1])
        readings = np.empty((len(batch), *self.protocol.shape))
        for block in blocks(len(batch), _AT_ONCE):
            resistance = self._resistance.evaluate(batch[block], self._contacts(batch[block]))
            readings[block] = self.protocol.read(unpack(resistance))
        return readings.reshape(*sigma.shape[:-1], *self.protocol.shape)

    def jacobian(self, sigma: ArrayLike) -> Array:
        """d voltages / d sigma: (cells,) -> (patterns, readings, cells)."""
        return self._readings_of(self._jacobians(sigma)[0])

    def contact_jacobian(self, sigma: ArrayLike) -> Array:
        """d voltages / d contact_impedance: (cells,) -> (patterns, readings, L)."""
        return self._readings_of(self._jacobians(sigma)[1])

    def shape_jacobian(self, sigma: ArrayLike, motions: ArrayLike) -> Array:
        """d voltages along `motions` (count, nodes, d) of nodes: (patterns, readings, count)."""
        sigma, motions = self._conductivity(sigma), finite_array(motions, "motions")
        if self.mesh.solid is not self.mesh or sigma.ndim != 1:
            raise InputError(
                "a shape Jacobian takes one field, on a mesh that is no pipe's section"
            )
        if motions.shape[1:] != self.mesh.nodes.shape or not len(motions):
            expected = ", ".join(map(str, self.mesh.nodes.shape))
            raise InputError(f"motions: expected shape (count, {expected}), found {motions.shape}")
        slopes = ShapeSlopes(self.mesh, motions, order=self._order)
        return self._readings_of(slopes(sigma, self.contact_impedance).T)

    def gradient(self, sigma: ArrayLike, weights: ArrayLike) -> Array:
        """d sum(weights · voltages) / d sigma -> (..., cells). Leading axes broadcast."""
        return self._gradients(sigma, weights)[0]

    def contact_gradient(self, sigma: ArrayLike, weights: ArrayLike) -> Array:
        """d sum(weights · voltages) / d contact_impedance -> (..., L)."""
        return self._gradients(sigma, weights)[1]

    def _jacobians(self, sigma: ArrayLike) -> tuple[Array, Array]:
        sigma = self._conductivity(sigma)
        if sigma.ndim != 1:
            raise InputError(f"sigma: a Jacobian takes one field, found shape {sigma.shape}")
        return self._resistance.with_jacobians(sigma, self.contact_impedance)[1:]

    def _readings_of(self, slopes: Array) -> Array:
        """(count, packed) -> (patterns, readings, count). Small blocks stay in cache."""
        readings = np.empty((len(slopes), *self.protocol.shape))
        for block in blocks(len(slopes), _AT_ONCE):
            readings[block] = self.protocol.read(unpack(slopes[block]))
        return np.moveaxis(readings, 0, -1)

    def _gradients(self, sigma: ArrayLike, weights: ArrayLike) -> tuple[Array, Array]:
        sigma, weights = self._conductivity(sigma), real_array(weights, "weights")
        shape, cells = self.protocol.shape, sigma.shape[-1]
        try:
            leading = np.broadcast_shapes(sigma.shape[:-1], weights.shape[:-2])
            weights = np.broadcast_to(weights, (*leading, *shape)).reshape(-1, *shape)
        except ValueError as error:
            raise InputError(
                f"weights: expected shape {(*sigma.shape[:-1], *shape)}, found {weights.shape}"
            ) from error
        batch = np.broadcast_to(sigma, (*leading, cells)).reshape(-1, cells)
        by_cell, by_contact = np.empty(batch.shape), np.empty(self._contacts(batch).shape)
        for block in blocks(len(batch), LANES):
            _, pullback = self._resistance.with_pullback(batch[block], self._contacts(batch[block]))
            seeds = self.protocol.read_transposed(weights[block])
            by_cell[block], by_contact[block] = pullback(unpack_transposed(seeds))
        return by_cell.reshape(*leading, cells), by_contact.reshape(
            *leading, len(self.contact_impedance)
        )

    def _conductivity(self, sigma: ArrayLike) -> Array:
        sigma, cells = positive_array(sigma, "sigma"), len(self.mesh.cells)
        if sigma.shape[-1:] != (cells,):
            raise InputError(f"sigma: expected shape (..., {cells}), found {sigma.shape}")
        return sigma

    def _contacts(self, batch: Array) -> Array:
        return np.broadcast_to(self.contact_impedance, (len(batch), len(self.contact_impedance)))


def contact_impedances(values: ArrayLike, count: int) -> Array:
    """A scalar or one value an electrode, checked, as (count,)."""
    impedance = positive_array(values, "contact_impedance")
    if impedance.shape not in ((), (count,)):
        raise InputError(
            f"contact_impedance: expected one value or {count}, found shape {impedance.shape}"
        )
    return np.full(count, impedance)


def check_electrode_count(mesh: Mesh, protocol: Protocol) -> None:
    """Refuse a protocol that is meant for another number of electrodes."""
    if protocol.electrode_count != len(mesh.electrodes):
        raise InputError(
            f"the protocol uses {protocol.electrode_count} electrodes, "
            f"but the body has {len(mesh.electrodes)}"
        )
