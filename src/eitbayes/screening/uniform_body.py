"""Comparing readings with those of a uniform body, in a way that a few bad ones cannot sway."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Mask, rms
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.packed import unpack
from eitbayes.rig.contacts import typical_contacts

# A share of the readings. The public tanks need errors of up to 10%, and a wrong set-up far more.
ERROR_CEILING = 0.15
BETTER = 0.6  # A rival must cut the errors to this share.
DECISIVE = 5.0  # in log evidence: "very strong" in Kass and Raftery, JASA 90, 773 (1995)
SUSPICIOUS_SCORE = 0.1  # No rival is sought for a uniform body that misses the readings by less.
MOST_WRONG_SIGNS = 0.1
LARGEST_LOSS = 2.0  # in the log of a reading, so that no one reading dominates
_CONTACTS = np.geomspace(0.1, 300, 8)  # in typical ones
_FLOOR = 0.3  # of the median reading; smaller readings count as if they had this size


class Comparison(NamedTuple):
    """A uniform body's readings (patterns, readings), scaled to match a recording's."""

    resistance: Array  # (L − 1, L − 1) of the body at 1 S/m
    scale: float  # 1 / conductivity, negative if the readings have the opposite sign
    predicted: Array
    size: Array  # what an error in each reading is a share of
    telling: Mask  # the readings that depend on the body more than on the contacts
    loss: Array  # roughly |log(reading / predicted)|, and large for a wrong sign

    @property
    def score(self) -> float:
        """The mean loss."""
        return float(self.loss[self.telling].mean())


def uniform_resistances(mesh: Mesh, solver: ResistanceMap) -> Array:
    """A body of 1 S/m with contacts from near perfect to poor, (contacts, L − 1, L − 1)."""
    contacts = _CONTACTS[:, None] * typical_contacts(mesh, 1.0)
    return unpack(solver.evaluate(np.ones((len(contacts), len(mesh.cells))), contacts))


def compare_uniform(
    voltages: Array, protocol: Protocol, resistances: Array, signed: bool = True
) -> Comparison:
    """With the one of `resistances` that matches best. Unless `signed`, only sizes count."""
    present = ~np.isnan(voltages) & ~protocol.missing
    telling = present & ~protocol.driven
    if telling.sum() < present.sum() / 4:
        telling = present
    found = []
    for resistance, unit in zip(resistances, protocol.read(resistances), strict=True):
        unit = unit if signed else np.abs(unit)
        large = telling & (np.abs(unit) >= floor_of(unit[telling]))
        ratios = voltages[large] / unit[large]
        scale = np.median(np.abs(ratios)) or np.abs(ratios).max() or 1.0
        scale *= -1 if np.sum(np.sign(ratios)) < 0 else 1
        floor = _FLOOR * np.median(np.abs(scale * unit[large]))
        loss = losses(voltages, scale * unit, floor)
        found.append(
            Comparison(
                resistance, scale, scale * unit, np.hypot(scale * unit, floor), telling, loss
            )
        )
    return min(found, key=lambda each: each.loss[present].mean())


def floor_of(readings: Array) -> float:
    """The size below which a reading's error is no longer a share of it."""
    # Under trigonometric measurements, most readings of a uniform disc are zero.
    return _FLOOR * max(float(np.median(np.abs(readings))), rms(readings) / 10)


def losses(voltages: Array, predicted: Array, floor: float) -> Array:
    """The gap on a scale that is logarithmic above `floor`, capped so that no reading dominates."""
    gaps = np.arcsinh(voltages / floor) - np.arcsinh(predicted / floor)
    return np.minimum(np.abs(gaps), LARGEST_LOSS)


def series_resistances(excess: Array, protocol: Protocol) -> tuple[Array, Array]:
    """The resistance (L,) in each lead that best explains `excess` (patterns, readings) in V.

    Then what it explains. The resistance is NaN where no driven reading tells it.
    """
    series, usable = protocol.currents[:, None] * protocol.weights, ~np.isnan(excess)
    told = series[usable].any(axis=0)
    resistance = np.linalg.lstsq(series[usable], excess[usable], rcond=1e-8)[0]
    return np.where(told, resistance, np.nan), series @ resistance


def wrong_signs(voltages: Array, predicted: Array, uniform: Comparison) -> float:
    """The share of the telling readings whose sign is clearly not the predicted one."""
    clear = np.abs(predicted) > uniform.size / 2
    wrong = clear & (voltages * np.sign(predicted) < -0.2 * uniform.size)
    return float(np.mean(wrong[uniform.telling]))


def involving(protocol: Protocol) -> Mask:
    """(L, patterns, readings): the readings that each electrode drives or measures.

    Patterns that spread their current over many electrodes count for none.
    """
    pairs = np.count_nonzero(protocol.currents, axis=1) <= 2
    drives = (protocol.currents != 0) & pairs[:, None]
    return np.moveaxis((protocol.weights != 0) | drives[:, None], -1, 0)
