"""Which currents are driven, and which voltages are read."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask, finite_array
from eitbayes.errors import InputError

_BALANCE_TOLERANCE = 1e-6


class Protocol:
    """Current patterns, and the readings taken under each.

    `currents` is (patterns, L) in A, positive into the body. `measurements` weights the electrode
    voltages: (readings, L), or (patterns, readings, L) where each pattern has its own. Every row
    sums to zero. `missing` (patterns, readings) marks readings that are not taken.
    """

    def __init__(
        self, currents: ArrayLike, measurements: ArrayLike, missing: ArrayLike | None = None
    ):
        self.currents = _balanced(currents, "currents", (2,))
        self.measurements = _balanced(measurements, "measurements", (2, 3))
        patterns, self.electrode_count = self.currents.shape
        self.shape = (patterns, self.measurements.shape[-2])
        expected = (*self.shape, self.electrode_count)[-self.measurements.ndim :]
        if self.measurements.shape != expected:
            raise InputError(
                f"measurements: expected shape {expected} to match the currents, "
                f"found {self.measurements.shape}"
            )
        self.missing = np.zeros(self.shape, bool) if missing is None else np.array(missing, bool)
        if self.missing.shape != self.shape:
            raise InputError(f"missing: expected shape {self.shape}, found {self.missing.shape}")

    @property
    def weights(self) -> Array:
        """The electrode weights of every reading, (patterns, readings, L)."""
        return np.broadcast_to(self.measurements, (*self.shape, self.electrode_count))

    @cached_property
    def driven(self) -> Mask:
        """The readings (patterns, readings) that use an electrode while it carries current."""
        return ((self.weights != 0) & (self.currents[:, None] != 0)).any(axis=-1)

    def difference_from(self, other: "Protocol") -> str | None:
        """What differs between the two, in words, or None if their readings mean the same."""
        for name in ("currents", "weights"):
            ours, theirs = getattr(self, name), getattr(other, name)
            tolerance = 1e-6 * np.abs(theirs).max()
            if ours.shape != theirs.shape or np.abs(ours - theirs).max() > tolerance:
                return f"its {name} {ours.shape} differ from that one's {theirs.shape}"
        return None

    def read(self, resistance: Array) -> Array:
        """Readings (..., patterns, readings) in V, NaN where missing.

        `resistance` (..., L − 1, L − 1) in Ω gives voltages from currents, with the last
        electrode as ground.
        """
        currents, measurements = self.currents[:, :-1], self.measurements[..., :-1]
        if measurements.ndim == 2:
            readings = currents @ (resistance @ np.ascontiguousarray(measurements.T))
        else:
            readings = (measurements @ (currents @ resistance)[..., None])[..., 0]
        if self.missing.any():
            readings[..., self.missing] = np.nan
        return readings

    def read_transposed(self, weights: Array) -> Array:
        """d sum(weights · readings) / d resistance. Missing readings do not count."""
        present = np.where(self.missing, 0.0, weights)
        return self.currents[:, :-1].T @ (present[..., None, :] @ self.weights[..., :-1])[..., 0, :]


def _balanced(values: ArrayLike, name: str, dimensions: tuple[int, ...]) -> Array:
    rows = finite_array(values, name)
    if rows.ndim not in dimensions or rows.size == 0:
        raise InputError(f"{name}: expected one column an electrode, found shape {rows.shape}")
    total, size = rows.sum(axis=-1, keepdims=True), np.abs(rows).sum(axis=-1, keepdims=True)
    unbalanced = np.abs(total) > _BALANCE_TOLERANCE * size
    if unbalanced.any():
        raise InputError(
            f"{name}: expected every row to sum to zero, but row {unbalanced.argmax() + 1} "
            f"sums to {total[unbalanced][0]:g}"
        )
    # Spreading the rounding error over the electrodes in use makes the ground immaterial.
    return rows - np.abs(rows) * total / np.where(size > 0, size, 1.0)
