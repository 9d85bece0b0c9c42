"""One frame of readings, with all that is needed to model it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eitbayes.arrays import Array
from eitbayes.errors import InputError, advice
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.schema import Setup

_SAME_FREQUENCY = 1e-3  # as a share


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
    frames: int = 1  # in the file
    averaged: int = 1  # frames of which `voltages` is the mean
    changing: bool = False  # the frames differ by more than noise, so `voltages` is only the first
    variance: Array | None = None  # of `voltages` in V², from repeated frames and from rounding
    phasors: NDArray[Any] | None = None  # the complex readings, if their part was not stated
    magnitudes: bool = False  # the readings have lost their signs
    as_stored: Array | None = None  # the file's numbers, if the protocol is only the set-up's word
    frequency: float | None = None  # of the current in Hz, if the file says

    @property
    def dropped(self) -> int:
        """How many of the protocol's readings are blank, clipped or excluded one by one."""
        return int((np.isnan(self.voltages) & ~self.protocol.missing).sum())

    def frequency_notes(self, reference: "Recording") -> list[str]:
        """What to tell the user if the reference was recorded at another frequency."""
        ours, theirs = self.frequency, reference.frequency
        if not (ours and theirs) or np.isclose(ours, theirs, rtol=_SAME_FREQUENCY):
            return []
        return [
            f"The reference has another frequency: {theirs / 1e3:.4g} kHz against the recording's "
            f"{ours / 1e3:.4g} kHz. The change includes all that the frequency changes."
        ]

    @property
    def change_of_frames(self) -> str:
        """What to tell the user if the frames are `changing`."""
        return (
            f"The {self.frames} frames of {self.source} differ by more than noise, so they are not "
            "averaged. For an image, choose under [data] or [reference]: frames = N, "
            '[first, last] or "all". '
            f"For their change over time, {advice('run with --series', 'call eitbayes.series')}. "
            "If they are columns of other things, choose columns there."
        )

    def require_comparable(self, reference: "Recording") -> None:
        """Refuse a reference with another protocol, or with none of this recording's readings."""
        if difference := reference.protocol.difference_from(self.protocol):
            raise InputError(
                f"{reference.source}: expected a reference with the protocol of {self.source}, "
                f"but {difference}"
            )
        present = np.isfinite(self.voltages) & np.isfinite(reference.voltages)
        if not (self.voltages[present].any() and reference.voltages[present].any()):
            raise InputError(f"{self.source} and {reference.source} have no readings in common")
