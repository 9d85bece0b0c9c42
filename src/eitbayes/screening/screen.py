"""Screening one recording: mending what is plainly wrong, and naming what cannot be mended.

Only laws that every body obeys can condemn a reading. A poor uniform fit alone condemns nothing.
"""

from dataclasses import dataclass, field

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.screening.reciprocity import find_breaches
from eitbayes.screening.rounding import common_step
from eitbayes.screening.uniform_body import (
    MOST_WRONG_SIGNS,
    Comparison,
    compare_uniform,
    involving,
    losses,
    series_resistances,
    wrong_signs,
)
from eitbayes.screening.wiring import best_protocol, swapped_leads
from eitbayes.setup.recording import Recording

_SUSPICIOUS_SCORE = 0.1
_BETTER = 0.6  # another protocol must cut the score to this share
_DEAD = 0.1  # of the size of the readings two electrodes away
_ROUNDS_TO_ZERO = 2.0  # steps of a uniform body's reading; a quarter of that is rounded to zero
_HOPELESS = 0.15  # the median breach of reciprocity


@dataclass
class Screening:
    """`voltages` (patterns, readings) are mended, with NaN for what is left out."""

    recording: Recording
    resistances: Array  # of a uniform body; see `uniform_resistances`
    voltages: Array
    notes: list[str] = field(default_factory=list)  # what was mended
    faults: list[str] = field(default_factory=list)  # why the readings cannot come from the set-up
    reciprocity: float | None = None  # the median breach, if the protocol repeats anything
    _compared: dict[tuple[bool, bytes], Comparison] = field(default_factory=dict)

    def compared(self, signed: bool = True) -> Comparison:
        """Beside a uniform body."""
        if (key := (signed, self.voltages.tobytes())) not in self._compared:
            protocol = self.recording.protocol
            self._compared[key] = compare_uniform(self.voltages, protocol, self.resistances, signed)
        return self._compared[key]

    @property
    def unevenness(self) -> float:
        """The median loss of a uniform body whose contacts may differ."""
        uniform = self.compared()
        contacts = series_resistances(self.voltages - uniform.predicted, self.recording.protocol)[1]
        loss = losses(self.voltages, uniform.predicted + contacts, float(np.nanmin(uniform.size)))
        return float(np.median(loss[uniform.telling]))

    def leave_out(self, readings: Mask, note: str) -> None:
        """Drop readings, and say so."""
        if (count := (readings & ~np.isnan(self.voltages)).sum()) > 0:
            self.voltages = np.where(readings, np.nan, self.voltages)
            self.notes.append(f"{note} {count} reading{'s are' if count > 1 else ' is'} left out.")


def screen(
    recording: Recording, resistances: Array, exclude: list[int], keep: list[int] | str
) -> Screening:
    """Electrodes count from 1. With `keep` "all", nothing is left out but what `exclude` names."""
    found = Screening(recording, resistances, recording.voltages, list(recording.warnings))
    involved = involving(recording.protocol)
    for electrode in exclude:
        found.leave_out(involved[electrode - 1], f"Electrode {electrode} is excluded.")
    if not np.nan_to_num(found.voltages).any():
        found.voltages = recording.voltages
        found.faults.append("The excluded electrodes leave no readings.")
        return found
    protected = (
        np.ones_like(involved[0])
        if isinstance(keep, str)
        else involved[np.array(keep, int) - 1].any(axis=0)
    )
    candidates = [] if keep == "all" else [e for e in range(len(involved)) if e + 1 not in keep]
    signed = not recording.magnitudes and bool(np.nanmin(found.voltages) < 0)
    _drop_zeros(found, involved, protected, signed)
    if _names_another_protocol(found, signed):
        return found
    if keep != "all":
        _drop_saturated(found)
        _drop_dead(found, involved, candidates, signed)
    if _names_swapped_leads(found, signed):
        return found
    _mend_signs(found, signed)
    _test_reciprocity(found, involved, candidates, protected)
    _test_signs(found)
    return found


def _names_another_protocol(found: Screening, signed: bool) -> bool:
    stated, recording = found.compared(signed).score, found.recording
    if recording.as_stored is None or stated < _SUSPICIOUS_SCORE:
        return False
    guess = best_protocol(recording.as_stored, found.resistances)
    if guess is None or guess.score > _BETTER * stated:
        return False
    table = recording.setup and recording.setup.protocol
    same_pairs = table and (table.drive, table.measure) == (
        guess.keys["drive"],
        guess.keys["measure"],
    )
    what = "order of the readings" if same_pairs else "drive or skip"
    found.faults.append(f"The {what} is not the set-up's. Under [protocol], write: {guess}.")
    return True


def _names_swapped_leads(found: Screening, signed: bool) -> bool:
    recording = found.recording
    pair = swapped_leads(found.voltages, recording.protocol, found.compared(signed), signed)
    if pair is None:
        return False
    electrodes = recording.setup and recording.setup.electrodes
    wiring = list(
        (electrodes and electrodes.wiring) or range(1, recording.protocol.electrode_count + 1)
    )
    wiring[pair[0]], wiring[pair[1]] = wiring[pair[1]], wiring[pair[0]]
    found.faults.append(
        f"The leads of electrodes {pair[0] + 1} and {pair[1] + 1} look swapped. "
        f"Under [electrodes], write: wiring = {wiring}."
    )
    return True


def _drop_zeros(found: Screening, involved: Mask, protected: Mask, signed: bool) -> None:
    """Noise makes no reading exactly zero, unless it is rounded. Such a zero fills a gap."""
    zero, present = found.voltages == 0, ~np.isnan(found.voltages)
    # An electrode with nothing but zeros is dead, and is named as such later.
    dead = involved[~(involved & present & ~zero).any(axis=(1, 2))].any(axis=0)
    if not (gaps := zero & ~dead & ~protected).any():
        return
    if step := common_step(found.voltages):
        others = np.where(zero, np.nan, found.voltages)
        uniform = compare_uniform(others, found.recording.protocol, found.resistances, signed)
        gaps &= np.abs(uniform.predicted) > _ROUNDS_TO_ZERO * step
    found.leave_out(gaps, "Some readings are exactly zero, as if they were never taken.")


def _drop_saturated(found: Screening) -> None:
    """Noise makes readings differ, so several that equal the largest are clipped."""
    for sign in (1, -1):
        values = sign * found.voltages
        levels, counts = np.unique(values[values > 0], return_counts=True)
        # Rounded or noiseless data repeat their other values too.
        if len(levels) > 1 and counts[-1] >= max(3, 3 * np.median(counts[-12:-1])):
            found.leave_out(
                values == levels[-1], f"The readings are saturated at {sign * levels[-1]:.4g} V."
            )


def _drop_dead(found: Screening, involved: Mask, candidates: list[int], signed: bool) -> None:
    uniform = found.compared(signed)
    shares = np.abs(found.voltages) / uniform.size
    own = involved & uniform.telling
    # The upper quartile, since an electrode's neighbours share half of their readings with it.
    levels = np.array([np.quantile(shares[each], 0.75) if each.any() else np.nan for each in own])
    dead = levels < _DEAD * np.minimum(np.roll(levels, 2), np.roll(levels, -2))
    for electrode in np.intersect1d(np.flatnonzero(dead), candidates):
        found.leave_out(
            involved[electrode], f"Electrode {electrode + 1} is dead: it reads next to nothing."
        )


def _mend_signs(found: Screening, signed: bool) -> None:
    protocol = found.recording.protocol
    if signed:
        flipped = found.compared().scale < 0
    else:
        signs = np.sign(protocol.read(found.compared(False).resistance))
        share = np.mean(signs[~np.isnan(found.voltages)] > 0)
        flipped = share == 0 and not found.recording.magnitudes
        if share > 0 or found.recording.magnitudes:
            found.voltages = np.abs(found.voltages) * signs
            if share < 1 and not found.recording.magnitudes:
                found.notes.append(
                    "No reading is negative, so they were taken as magnitudes. "
                    'To say so, write form = "magnitudes" under [data].'
                )
    if flipped:
        found.voltages = -found.voltages
    # The sign of complex readings is part of their common phase, which is the instrument's.
    if flipped and found.recording.phasors is None:
        found.notes.append(
            "The readings have the opposite sign to the set-up's, and were turned over. "
            "To say so, give gain under [data] the other sign."
        )


def _test_reciprocity(
    found: Screening, involved: Mask, candidates: list[int], protected: Mask
) -> None:
    protocol = found.recording.protocol
    breaches = find_breaches(found.voltages, protocol, found.compared())
    for _ in range(len(involved) // 5):
        if (
            breaches is None
            or (electrode := breaches.worst_electrode(involved, candidates)) is None
        ):
            break
        note = (
            f"Electrode {electrode + 1} breaks reciprocity, as from a dead lead or a bad contact."
        )
        found.leave_out(involved[electrode], note)
        breaches = find_breaches(found.voltages, protocol, found.compared())
    if breaches is None:
        return
    if (electrode := breaches.weak_source(candidates)) is not None:
        found.leave_out(
            involved[electrode],
            f"Electrode {electrode + 1} has a bad contact: its drives break reciprocity.",
        )
    found.reciprocity = float(np.nanmedian(breaches.share))
    if found.reciprocity > _HOPELESS:
        found.faults.append(
            "The readings break reciprocity, which every body obeys. Check their order, "
            "the drive and measurement patterns, and the leads."
        )
    else:
        found.leave_out(
            breaches.wild(involved) & ~protected,
            "Some readings are wild: the others contradict them.",
        )


def _test_signs(found: Screening) -> None:
    """Whatever the body, voltage falls steadily round it from the source to the sink."""
    uniform = found.compared()
    share = wrong_signs(found.voltages, uniform.predicted, uniform)
    if share > MOST_WRONG_SIGNS and not found.faults:
        found.faults.append(
            f"{share:.0%} of the readings have a sign that no body could give. They may be "
            "differences from which a reference is already subtracted, or the electrodes may be "
            "numbered out of order."
        )
