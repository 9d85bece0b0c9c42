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
        leading, (sigma, contacts) = _flattened(
            sigma=(self._conductivity(sigma), 1),
            contact_impedance=(self._contacts(contact_impedance), 1),
        )
        readings = np.empty((len(sigma), *self.protocol.shape), np.result_type(sigma, contacts))
        for block in blocks(len(sigma), _AT_ONCE):
            resistance = self._resistance.evaluate(sigma[block], contacts[block])
            readings[block] = self.protocol.read(unpack(resistance))
        return readings.reshape(*leading, *self.protocol.shape)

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
        return self.gradients(sigma, weights)[0]

    def contact_gradient(self, sigma: ArrayLike, weights: ArrayLike) -> Array:
        """d sum(weights · voltages) / d contact_impedance -> (..., L)."""
        return self.gradients(sigma, weights)[1]

    def gradients(
        self, sigma: ArrayLike, weights: ArrayLike, contact_impedance: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Both gradients for the cost of one. `contact_impedance` is as for `voltages`."""
        leading, (sigma, contacts, weights) = _flattened(
            sigma=(self._conductivity(sigma), 1),
            contact_impedance=(self._contacts(contact_impedance), 1),
            weights=(self._weights(weights), 2),
        )
        contacts = contacts.astype(dtype := np.result_type(sigma, contacts, weights))
        by_cell, by_contact = np.empty(sigma.shape, dtype), np.empty(contacts.shape, dtype)
        for block in blocks(len(sigma), LANES):
            _, pullback = self._resistance.with_pullback(sigma[block], contacts[block])
            seeds = self.protocol.read_transposed(weights[block])
            by_cell[block], by_contact[block] = pullback(unpack_transposed(seeds))
        return by_cell.reshape(*leading, sigma.shape[1]), by_contact.reshape(
            *leading, contacts.shape[1]
        )

    def _jacobians(self, sigma: ArrayLike) -> tuple[Array, Array]:
        sigma = self._conductivity(sigma)
        if sigma.ndim != 1:
            raise InputError(f"sigma: a Jacobian takes one field, found shape {sigma.shape}")
        return self._resistance.with_jacobians(sigma, self.contact_impedance)[1:]

    def _readings_of(self, slopes: Array) -> Array:
        """(count, packed) -> (patterns, readings, count). Small blocks stay in cache."""
        readings = np.empty((len(slopes), *self.protocol.shape), slopes.dtype)
        for block in blocks(len(slopes), _AT_ONCE):
            readings[block] = self.protocol.read(unpack(slopes[block]))
        return np.moveaxis(readings, 0, -1)

    def _conductivity(self, sigma: ArrayLike) -> Array:
        sigma, cells = passive_array(sigma, "sigma"), len(self.mesh.cells)
        if sigma.shape[-1:] != (cells,):
            raise InputError(f"sigma: expected shape (..., {cells}), found {sigma.shape}")
        return sigma

    def _contacts(self, values: ArrayLike | None) -> Array:
        if values is None:
            return self.contact_impedance
        name = "contact_impedance"
        return _along(passive_array(values, name), self.contact_impedance.shape, name)

    def _weights(self, values: ArrayLike) -> Array:
        return _along(numeric_array(values, "weights"), self.protocol.shape, "weights")


def _along(values: Array, shape: tuple[int, ...], name: str) -> Array:
    """`values`, with their last axes broadcast to `shape`."""
    try:
        return _broadcast(values, values.shape[: -len(shape)] + shape)
    except ValueError as error:
        expected = ", ".join(map(str, shape))
        raise InputError(
            f"{name}: expected shape (..., {expected}), found {values.shape}"
        ) from error


def _flattened(**arrays: tuple[Array, int]) -> tuple[tuple[int, ...], list[Array]]:
    """Broadcast the axes before each array's last few. Gives their shape, and each as a batch."""
    try:
        leading = np.broadcast_shapes(*(each.shape[:-last] for each, last in arrays.values()))
    except ValueError as error:
        shapes = ", ".join(f"{name} {each.shape}" for name, (each, _) in arrays.items())
        raise InputError(f"expected batches of the same shape, found {shapes}") from error
    return leading, [
        _broadcast(each, leading + each.shape[-last:]).reshape(-1, *each.shape[-last:])
        for each, last in arrays.values()
    ]


def _broadcast(values: Array, shape: tuple[int, ...]) -> Array:
    # NumPy's own takes a tenth as long as a small solve, even where it has nothing to do.
    return values if values.shape == shape else np.broadcast_to(values, shape)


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
