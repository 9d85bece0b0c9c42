"""The public forward model: a protocol's readings, and their derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import (
    Array,
    blocks,
    finite_array,
    numeric_array,
    passive_array,
    positive_array,
)
from eitbayes.errors import InputError
from eitbayes.forward.broadcasting import Shape, batch_axes, common_batch, flattened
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
    An admittivity σ + iωε, or a complex contact impedance, gives complex voltages. They are
    analytic in both, and no derivative has a conjugate.
    """

    def __init__(
        self, mesh: Mesh, protocol: Protocol, contact_impedance: ArrayLike, order: int = 1
    ):
        if order not in (1, 2):
            raise InputError(f"order: expected 1 (linear elements) or 2 (quadratic), found {order}")
        check_electrode_count(mesh, protocol)
        self.mesh, self.protocol, self._order = mesh, protocol, order
        count = len(mesh.electrodes)
        self.contact_impedance = contact_impedances(contact_impedance, count, real=False)
        self._resistance = ResistanceMap(mesh, order=order)

    def voltages(self, sigma: ArrayLike, contact_impedance: ArrayLike | None = None) -> Array:
        """(..., cells) -> (..., patterns, readings) in V, NaN where a reading is missing.

        A `contact_impedance` (..., L) takes the place of the model's. Leading axes broadcast.
        """
        batch, sigma, contacts = self._bodies(sigma, contact_impedance)
        readings = np.empty((len(sigma), *self.protocol.shape), np.result_type(sigma, contacts))
        for block in blocks(len(sigma), _AT_ONCE):
            resistance = self._resistance.evaluate(sigma[block], contacts[block])
            readings[block] = self.protocol.read(unpack(resistance))
        return readings.reshape(*batch, *self.protocol.shape)

    def jacobian(self, sigma: ArrayLike) -> Array:
        """d voltages / d sigma: (cells,) -> (patterns, readings, cells)."""
        return self._readings_of(self._jacobians(sigma)[0])

    def contact_jacobian(self, sigma: ArrayLike) -> Array:
        """d voltages / d contact_impedance: (cells,) -> (patterns, readings, L)."""
        return self._readings_of(self._jacobians(sigma)[1])

    def shape_jacobian(self, sigma: ArrayLike, motions: ArrayLike) -> Array:
        """d voltages along `motions` (count, nodes, d) of nodes: (patterns, readings, count)."""
        sigma, motions = self._one_field(sigma), finite_array(motions, "motions")
        if self.mesh.solid is not self.mesh:
            raise InputError("a shape Jacobian needs a mesh that is no pipe's section")
        if motions.shape[1:] != self.mesh.nodes.shape or not len(motions):
            expected = ", ".join(map(str, self.mesh.nodes.shape))
            raise InputError(f"motions: expected shape (count, {expected}), found {motions.shape}")
        slopes = ShapeSlopes(self.mesh, motions, order=self._order)
        return self._readings_of(slopes(sigma, self.contact_impedance).T)

    def gradient(self, sigma: ArrayLike, weights: ArrayLike) -> Array:
        """d sum(weights · voltages) / d sigma -> (..., cells). Leading axes broadcast."""
        return self.gradients(sigma, weights)[0]

    def contact_gradient(self, sigma: ArrayLike, weights: ArrayLike) -> Array:
        """d sum(weights · voltages) / d contact_impedance -> (..., L)."""
        return self.gradients(sigma, weights)[1]

    def gradients(
        self, sigma: ArrayLike, weights: ArrayLike, contact_impedance: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Both gradients for the cost of one. `contact_impedance` is as for `voltages`."""
        weights = numeric_array(weights, "weights")
        axes = batch_axes(weights.shape, self.protocol.shape, "weights")
        batch, sigma, contacts = self._bodies(sigma, contact_impedance, weights=axes)
        weights = flattened(weights, batch, self.protocol.shape)
        # Complex weights need complex sweeps, even through a real body.
        contacts = contacts.astype(dtype := np.result_type(sigma, contacts, weights))
        by_cell, by_contact = np.empty(sigma.shape, dtype), np.empty(contacts.shape, dtype)
        for block in blocks(len(sigma), LANES):
            _, pullback = self._resistance.with_pullback(sigma[block], contacts[block])
            seeds = self.protocol.read_transposed(weights[block])
            by_cell[block], by_contact[block] = pullback(unpack_transposed(seeds))
        return by_cell.reshape(batch + sigma.shape[1:]), by_contact.reshape(
            batch + contacts.shape[1:]
        )

    def batch_shape(self, sigma: Shape, contact_impedance: Shape, **others: Shape) -> Shape:
        """The leading axes of what arrays of these shapes give, with any `others` to broadcast."""
        if sigma[-1:] != (cells := len(self.mesh.cells),):
            raise InputError(f"sigma: expected shape (..., {cells}), found {sigma}")
        axes = batch_axes(contact_impedance, self.contact_impedance.shape, "contact_impedance")
        return common_batch(sigma=sigma[:-1], contact_impedance=axes, **others)

    def _jacobians(self, sigma: ArrayLike) -> tuple[Array, Array]:
        return self._resistance.with_jacobians(self._one_field(sigma), self.contact_impedance)[1:]

    def _readings_of(self, slopes: Array) -> Array:
        """(count, packed) -> (patterns, readings, count). Small blocks stay in cache."""
        readings = np.empty((len(slopes), *self.protocol.shape), slopes.dtype)
        for block in blocks(len(slopes), _AT_ONCE):
            readings[block] = self.protocol.read(unpack(slopes[block]))
        return np.moveaxis(readings, 0, -1)

    def _one_field(self, sigma: ArrayLike) -> Array:
        batch, fields, _ = self._bodies(sigma, None)
        if batch:
            raise InputError(f"sigma: a Jacobian takes one field, found shape {np.shape(sigma)}")
        return fields[0]

    def _bodies(
        self, sigma: ArrayLike, contact_impedance: ArrayLike | None, **others: Shape
    ) -> tuple[Shape, Array, Array]:
        """The batch's shape, and both inputs, checked and with one leading axis."""
        sigma, contacts = passive_array(sigma, "sigma"), self.contact_impedance
        if contact_impedance is not None:
            contacts = passive_array(contact_impedance, "contact_impedance")
        batch = self.batch_shape(sigma.shape, contacts.shape, **others)
        contacts = flattened(contacts, batch, self.contact_impedance.shape)
        return batch, flattened(sigma, batch, sigma.shape[-1:]), contacts


def contact_impedances(values: ArrayLike, count: int, real: bool = True) -> Array:
    """A scalar or one value an electrode, checked, as (count,)."""
    impedance = (positive_array if real else passive_array)(values, "contact_impedance")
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
