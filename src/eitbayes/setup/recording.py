"""One frame of readings, with all that is needed to model it."""

from dataclasses import dataclass

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.schema import Setup


@dataclass(frozen=True, eq=False)
class Recording:
    """`voltages` is (patterns, readings) in V, with NaN where a reading is missing.

    `units` is that of the conductivity: "S/m", "S" if the depth is unknown, or "relative" if
    the current or the gain is. `setup` is None for a user's own mesh.
    """

    voltages: Array
    protocol: Protocol
    mesh: Mesh
    units: str = "S/m"
    setup: Setup | None = None
    source: str = "array"
    warnings: tuple[str, ...] = ()

    def shared_with(self, reference: "Recording | None") -> Mask:
        """The readings (patterns, readings) that this recording and its reference both have."""
        present = np.isfinite(self.voltages)
        if reference is None:
            return present
        ours, theirs = self.protocol, reference.protocol
        for name in ("currents", "weights"):
            expected, found = getattr(ours, name), getattr(theirs, name)
            tolerance = 1e-6 * np.abs(expected).max()
            if found.shape != expected.shape or np.abs(found - expected).max() > tolerance:
                raise InputError(
                    f"{reference.source}: expected a reference with the protocol of {self.source}, "
                    f"but its {name} (shape {found.shape}) differ from those (shape {expected.shape})"
                )
        present = present & np.isfinite(reference.voltages)
        if not (self.voltages[present].any() and reference.voltages[present].any()):
            raise InputError(f"{self.source} and {reference.source} have no readings in common")
        return present


def arrange(values: Array, protocol: Protocol, source: str) -> Array:
    """Readings in any of the usual layouts, checked, as (patterns, readings).

    Readings that the protocol does not take may be left out, or hold anything.
    """
    patterns, readings = protocol.shape
    taken = ~protocol.missing
    counts = taken.sum(axis=1)
    widths = {readings, int(counts[0])} if np.ptp(counts) == 0 else {readings}
    if values.shape[::-1] in {(patterns, width) for width in widths - {patterns}}:
        values = values.T
    is_table = values.shape in {(patterns, width) for width in widths}
    is_vector = values.size in values.shape and values.size in (taken.size, taken.sum())
    if not (is_table or is_vector):
        table = f" ({patterns} patterns × {min(widths)})" if np.ptp(counts) == 0 else ""
        raise InputError(
            f"{source}: expected {taken.sum()} readings{table} for this protocol, "
            f"found {values.size} (shape {values.shape})"
        )
    voltages = np.full(protocol.shape, np.nan)
    voltages[taken] = values.ravel()[taken.ravel()] if values.size == taken.size else values.ravel()
    if np.isinf(voltages).any():
        pattern, reading = np.argwhere(np.isinf(voltages))[0] + 1
        raise InputError(
            f"{source}: expected finite voltages, or NaN for a missing one, found "
            f"{voltages[pattern - 1, reading - 1]} at pattern {pattern}, reading {reading}"
        )
    if not np.nan_to_num(voltages).any():
        raise InputError(f"{source}: expected voltages, but every reading is zero or missing")
    return voltages
