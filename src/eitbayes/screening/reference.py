"""Whether a reference belongs to a recording, and how it should enter."""

from dataclasses import dataclass, field

import numpy as np

from eitbayes.arrays import Array, Mask, rms
from eitbayes.errors import InputError
from eitbayes.screening.rivals import is_out_of_place, log_change
from eitbayes.screening.screen import Screening
from eitbayes.screening.tall_body import leaves_the_plane
from eitbayes.screening.uniform_body import ERROR_CEILING, Comparison, series_resistances

_LARGEST_PHASE_TURN = 8.0  # degrees
_OTHER_LEVEL, _EVEN = 1.8, 0.4  # a ratio, and the spread of its log over the log itself
_SUBTRACTED, _ALIKE = 0.35, 0.9  # a share of the reference's rms, and a cosine
# Subtraction needs a uniform body's median loss below the first, or the second times the breach.
_WELL_FITTED, _NOISE_EXPLAINS = 0.06, 8.0
_NEAR_ZERO = 0.05  # of a reading's size
_BAD_CONTACT = 0.3  # of an electrode's usual resistance
_LEAK_NOTE = (
    "A tall body fits the readings better than a flat one: current leaves the plane of the ring. "
    "To model that, give height under [body] in place of depth."
)


@dataclass
class Pairing:
    """The readings to fit, each (patterns, readings) with NaN for what is left out."""

    voltages: Array
    reference: Array | None
    doubtful: Mask  # (L,) electrodes whose contacts may be far worse than the others'
    ratio: bool = False  # the reference entered as a ratio, so only changes are known
    leaks: bool = False  # current leaves the plane
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def unpaired(data: Screening) -> Pairing:
    """A recording on its own."""
    uniform = data.compared()
    pairing = Pairing(
        data.voltages, None, _doubtful(data, data.voltages - uniform.predicted, uniform)
    )
    if not data.faults and leaves_the_plane(data):
        pairing.leaks = True
        pairing.notes.append(_LEAK_NOTE + " Without a reference there can be no image.")
    return pairing


def pair(data: Screening, empty: Screening, mode: str | None) -> Pairing:
    """`mode` is "subtraction", "ratio", or None for whichever the readings support."""
    lost = np.isnan(data.voltages) | np.isnan(empty.voltages)
    voltages, reference = (np.where(lost, np.nan, each.voltages) for each in (data, empty))
    uniform = empty.compared()
    excesses = voltages - reference, reference - uniform.predicted
    doubtful = np.any([_doubtful(data, excess, uniform) for excess in excesses], axis=0)
    pairing = Pairing(voltages, reference, doubtful)
    pairing.notes += data.recording.frequency_notes(empty.recording)
    if not (uniform.telling & ~lost).any():
        raise InputError("no readings are left that the recording and its reference both have")
    pairing.faults = _mismatches(data, empty, uniform.telling & ~lost)
    if pairing.faults or data.faults or empty.faults:
        return pairing
    pairing.leaks = leaves_the_plane(empty)
    poor = empty.unevenness > max(_WELL_FITTED, _NOISE_EXPLAINS * (empty.reciprocity or 0.0))
    poor |= empty.own_gains or empty.misfit > ERROR_CEILING  # Subtraction would be refused.
    mesh, protocol = data.recording.mesh, data.recording.protocol
    # Signs would have shown leads out of order. Without them, a ratio could pass those as gains.
    hidden = not empty.signed and empty.misfit > ERROR_CEILING
    if hidden and is_out_of_place(log_change(voltages, reference), mesh, protocol, uniform):
        pairing.faults.append(
            "No uniform body gives the reference, and no change of a body gives the recording. "
            "Both obey reciprocity, so the electrodes are not in their stated places or order."
        )
        return pairing
    if pairing.leaks:
        pairing.notes.append(_LEAK_NOTE + " Sizes and absolute values are withheld.")
    if mode == "ratio" or (mode is None and (poor or pairing.leaks)):
        enter_as_ratio(pairing, uniform)
    return pairing


def enter_as_ratio(pairing: Pairing, uniform: Comparison) -> None:
    """Scale each reading so that the reference's becomes a uniform body's."""
    assert pairing.reference is not None
    usable = pairing.reference * np.sign(uniform.predicted) > _NEAR_ZERO * uniform.size
    if (dropped := (~usable & ~np.isnan(pairing.reference)).sum()) > 0:
        pairing.notes.append(
            f"{dropped} readings of the reference are too near zero to divide by, and are left out."
        )
    factor = uniform.predicted / np.where(usable, pairing.reference, np.nan)
    pairing.voltages, pairing.reference = factor * pairing.voltages, factor * pairing.reference
    pairing.ratio = True
    pairing.notes.append(
        "The reference enters as a ratio, so the image shows only the change from it."
    )


def is_subtracted(data: Array, reference: Array) -> bool:
    """Whether the data, as loaded, are small beside the reference and unlike it."""
    present = ~np.isnan(data + reference)
    ours, theirs = data[present], reference[present]
    if not (ours.any() and theirs.any()):
        return False
    likeness = abs(ours @ theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    return bool(rms(ours) < _SUBTRACTED * rms(theirs) and likeness < _ALIKE)


def _mismatches(data: Screening, empty: Screening, telling: Mask) -> list[str]:
    ours, theirs = data.recording.phasors, empty.recording.phasors
    if ours is not None and theirs is not None:
        turn = np.degrees(np.angle(np.nansum(ours * theirs.conj()) ** 2)) / 2
        if abs(turn) > _LARGEST_PHASE_TURN:
            return [
                f"The phase turns by {abs(turn):.0f}° between the reference and the recording, "
                "so real parts and magnitudes would show different things. Record both again, "
                'or choose under [data]: part = "magnitude" or part = "real".'
            ]
    with np.errstate(all="ignore"):
        logs = np.log(np.clip(np.abs(data.voltages / empty.voltages), 1e-30, 1e30))[telling]
    low, lower, level, upper, high = np.nanquantile(logs, [0.1, 0.25, 0.5, 0.75, 0.9])
    # A body that really changed that much would leave some readings alone, or change them unevenly.
    everywhere = min(low * np.sign(level), high * np.sign(level)) > abs(level) / 2
    if abs(level) > np.log(_OTHER_LEVEL) and everywhere and upper - lower < _EVEN * abs(level):
        return [
            f"The reference does not belong: nearly all readings are {np.exp(level):.3g} times "
            "its own, as from another liquid, current, gain or unit. If it is a gain, give gain "
            "under [reference]."
        ]
    return []


def _doubtful(found: Screening, excess: Array, uniform: Comparison) -> Mask:
    """Electrodes whose driven readings hold a large extra series resistance."""
    resistance = series_resistances(excess, found.recording.protocol)[0]
    if np.isnan(resistance).all():
        return ~np.isnan(resistance)
    usual = uniform.scale * np.diag(uniform.resistance).mean() / 2
    return np.abs(resistance - np.nanmedian(resistance)) > _BAD_CONTACT * usual
