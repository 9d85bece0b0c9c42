"""What stays the same whichever protocol a rig runs: its noise, its current and its time."""

from dataclasses import dataclass, replace

import numpy as np

from eitbayes.arrays import Array, Mask, rms
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.packed import unpack
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.screening.uniform_body import involving
from eitbayes.study.calibrate import Calibration


@dataclass(frozen=True)
class Instrument:
    """Under its own `protocol`, a reading V has the noise hypot(`proportional` · V, `floor`).

    A frame always takes as long, so a protocol of fewer patterns averages each for longer.
    """

    protocol: Protocol
    excluded: list[int]  # electrodes, counted from 0
    proportional: float = 0.0
    floor: float = 0.0  # in V

    def with_share(self, noise: float, resistance: Array) -> "Instrument":
        """With that share of hypot(reading, median reading), on a body of a packed `resistance`."""
        readings = self.protocol.read(unpack(resistance))[self.present(self.protocol)]
        return replace(self, proportional=noise, floor=noise * float(np.median(np.abs(readings))))

    def calibrated(self, calibration: Calibration) -> "Instrument":
        """With the noise that a calibration found."""
        levels, voltages = calibration.summary["levels"], calibration.dataset["voltages"].values
        floor = levels["floor"] * rms(voltages[~np.isnan(voltages)])
        return replace(self, proportional=levels["proportional"], floor=floor)

    @property
    def current(self) -> float:
        """The most, in A, that enters the body under any pattern."""
        return float(entering(self.protocol.currents).max())

    def present(self, protocol: Protocol) -> Mask:
        """The readings (pattern, reading) that it can take."""
        return ~protocol.missing & ~involving(protocol)[self.excluded].any(axis=0)

    def reading(self, protocol: Protocol, resistance: Array) -> tuple[Readout, GaussianNoise]:
        """What it reads under a protocol, and the noise in a change from a packed `resistance`."""
        readout = Readout(protocol, self.present(protocol))
        variance = self.change_variance(readout.read(resistance), protocol.shape[0])
        return readout, GaussianNoise(variance)

    def change_variance(self, voltages: Array, patterns: int) -> Array:
        """Of `voltages` less their reference, in V², where so many `patterns` share the time."""
        variance = (self.proportional * voltages) ** 2 + self.floor**2
        return 2 * variance * patterns / self.protocol.shape[0]


def entering(currents: Array) -> Array:
    """The total current (pattern,) that flows into the body."""
    return np.abs(currents).sum(axis=1) / 2
