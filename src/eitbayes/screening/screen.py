"""Screening one recording: mending what is plainly wrong, and naming what cannot be mended.

Only laws that every body obeys can condemn a reading. A poor uniform fit alone condemns nothing.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from eitbayes.arrays import Array, Mask, rms
from eitbayes.screening.reciprocity import find_breaches, noise_of_change
from eitbayes.screening.rivals import change_error, is_noise
from eitbayes.screening.rounding import common_step
from eitbayes.screening.uniform_body import (
    BETTER,
    ERROR_CEILING,
    MOST_WRONG_SIGNS,
    SUSPICIOUS_SCORE,
    Comparison,
    compare_uniform,
    involving,
    losses,
    series_resistances,
    wrong_signs,
)
from eitbayes.screening.wiring import Guess, better_wiring, protocol_guesses
from eitbayes.setup.arrange import arrange
from eitbayes.setup.recording import Recording

_DEAD = 0.1  # of the size of the readings two electrodes away
_ROUNDS_TO_ZERO = 2.0  # steps of a uniform body's reading; a quarter of that is rounded to zero


@dataclass
class Screening:
    """`voltages` (patterns, readings) are mended, with NaN for what is left out."""

    recording: Recording
    resistances: Array  # of a uniform body; see `uniform_resistances`
    voltages: Array
    change: Array | None = None  # the `log_change` between it and another recording of the rig
    notes: list[str] = field(default_factory=list)  # what was mended
    faults: list[str] = field(default_factory=list)  # why the readings cannot come from the set-up
    reciprocity: float | None = None  # the median breach, if the protocol repeats anything
    signed: bool = True  # the readings came with their signs
    own_gains: bool = False  # each reading has a gain, so that only a change is reciprocal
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
        loss = losses(self.voltages, self._with_contacts(), float(np.nanmin(uniform.size)))
        return float(np.median(loss[uniform.telling]))

    @property
    def misfit(self) -> float:
        """The rms by which that body misses the readings, over the rms reading."""
        present = ~np.isnan(self.voltages)
        return rms((self.voltages - self._with_contacts())[present]) / rms(self.voltages[present])

    def _with_contacts(self) -> Array:
        uniform = self.compared().predicted
        return uniform + series_resistances(self.voltages - uniform, self.recording.protocol)[1]

    def leave_out(self, readings: Mask, note: str) -> None:
        """Drop readings, and say so."""
        if (count := (readings & ~np.isnan(self.voltages)).sum()) > 0:
            self.voltages = np.where(readings, np.nan, self.voltages)
            self.notes.append(f"{note} {count} reading{'s are' if count > 1 else ' is'} left out.")


def screen(
    recording: Recording, resistances: Array, exclude: list[int], keep: list[int] | str,
    change: Array | None = None,
) -> Screening:  # fmt: skip
    """Electrodes count from 1. With `keep` "all", nothing is left out but what `exclude` names."""
    found = Screening(recording, resistances, recording.voltages, change, list(recording.warnings))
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
    found.signed = signed = not recording.magnitudes and bool(np.nanmin(found.voltages) < 0)
    _drop_zeros(found, involved, protected, signed)
    if _names_another_protocol(found, signed) or _finds_no_signal(found, signed):
        return found
    if keep != "all":
        _drop_saturated(found)
        _drop_dead(found, involved, candidates, signed)
    if _names_swapped_leads(found, signed):
        return found
    _mend_signs(found, signed)
    if keep != "all":
        _drop_useless_driven(found)
    _test_reciprocity(found, involved, candidates, protected)
    _test_signs(found)
    return found


def _names_another_protocol(found: Screening, signed: bool) -> bool:
    """One that predicts far better both the readings and their change, and passes the screening."""
    stated, recording = found.compared(signed).score, found.recording
    if recording.as_stored is None or stated < SUSPICIOUS_SCORE:
        return False

    def change_under(guess: Guess) -> Array | None:
        if found.change is None:
            return None
        whole = "driven" in guess.keys and found.change.shape == guess.protocol.shape
        stored = found.change.ravel() if whole else found.change[~recording.protocol.missing]
        frames = arrange(stored, ~guess.protocol.missing)
        return None if frames is None or np.isnan(frames).all() else frames[0]

    def share_left(guess: Guess) -> float:
        if (change := change_under(guess)) is None:
            return guess.score / stated
        return guess.score / stated * change_error(change, recording.mesh, guess.protocol) / error

    error = 1.0
    if found.change is not None:
        error = change_error(found.change, recording.mesh, recording.protocol)
    guesses = protocol_guesses(recording.as_stored, found.resistances)
    guess = min(guesses, key=lambda each: round(share_left(each), 6), default=None)
    if guess is None or share_left(guess) > BETTER:
        return False
    tried = replace(recording, voltages=guess.voltages, protocol=guess.protocol, as_stored=None)
    if screen(tried, found.resistances, [], [], change_under(guess)).faults:
        return False
    table = recording.setup and recording.setup.protocol
    same_pairs = table and (table.drive, table.measure) == (
        guess.keys["drive"],
        guess.keys["measure"],
    )
    what = "order of the readings" if same_pairs else "drive or skip"
    found.faults.append(f"The {what} is not the set-up's. Under [protocol], write: {guess}.")
    return True


def _finds_no_signal(found: Screening, signed: bool) -> bool:
    uniform, recording = found.compared(signed), found.recording
    if uniform.score < SUSPICIOUS_SCORE:
        return False
    if not is_noise(found.voltages, recording.mesh, recording.protocol, uniform, found.change):
        return False
    found.faults.append(
        "There is no signal: noise about an offset explains the readings better than a body does."
    )
    return True


def _names_swapped_leads(found: Screening, signed: bool) -> bool:
    recording = found.recording
    order = better_wiring(found.voltages, recording.protocol, found.compared(signed), signed)
    if order is None:
        return False
    electrodes, numbers = recording.setup and recording.setup.electrodes, np.arange(len(order)) + 1
    stated = (electrodes and electrodes.wiring) or []
    wiring = np.array([*stated, *numbers[len(stated) :]])[order]  # Inner electrodes come last.
    wiring = wiring[: electrodes.count if electrodes else None]
    *others, last = numbers[order + 1 != numbers]
    found.faults.append(
        f"The leads of electrodes {', '.join(map(str, others))} and {last} look swapped. "
        f"Under [electrodes], write: wiring = {wiring.tolist()}."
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
    # Far along a narrow body, a sound electrode reads next to nothing too, so those do not count.
    shares = np.abs(found.voltages) / uniform.size
    own = involved & uniform.telling & (np.abs(uniform.predicted) > uniform.size / 2)
    # The upper quartile, since an electrode's neighbours share half of their readings with it.
    levels = np.array([np.quantile(shares[each], 0.75) if each.any() else np.nan for each in own])
    dead = levels < _DEAD * np.minimum(np.roll(levels, 2), np.roll(levels, -2))
    for electrode in np.intersect1d(np.flatnonzero(dead), candidates):
        found.leave_out(
            involved[electrode], f"Electrode {electrode + 1} is dead: it reads next to nothing."
        )


def _drop_useless_driven(found: Screening) -> None:
    """They are useless if zero predicts them better than a body with any contacts does.

    That also happens if the electrodes are stated too narrow, but negative contacts then fit.
    """
    protocol, present = found.recording.protocol, ~np.isnan(found.voltages)
    driven, others = present & protocol.driven, found.compared().telling & ~protocol.driven
    if not (driven.any() and others.any()):
        return
    # Each pattern's nearest readings, which are its largest, set the scale of its driven ones.
    perfect = protocol.read(found.resistances[0])
    products, squares = (
        np.sum(perfect * each, axis=1, keepdims=True, where=others)
        for each in (found.voltages, perfect)
    )
    perfect *= products / np.where(squares > 0, squares, np.inf)
    excess, sizes = found.voltages - perfect, np.abs(found.voltages[driven])
    contacts, of_any_sign = series_resistances(excess, protocol)
    positive = (protocol.currents[:, None] * protocol.weights) @ np.fmax(contacts, 0)
    errors, least = (np.abs(excess - each)[driven] for each in (positive, of_any_sign))
    if np.median(errors - sizes) > 0 and np.median(least - ERROR_CEILING * sizes) > 0:
        found.leave_out(
            driven, "The readings on driven electrodes are useless: no body or contact gives them."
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
    if breaches is not None and _has_own_gains(found, float(np.nanmedian(breaches.share))):
        return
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
    elif weak := breaches.weak_electrodes(involved, candidates):
        found.leave_out(
            np.logical_and.reduce(involved[weak]),
            f"Electrode {' or '.join(str(each + 1) for each in weak)} is weak: only its readings "
            "break reciprocity, as from a wrong gain.",
        )
    found.reciprocity = float(np.nanmedian(breaches.share))
    if found.reciprocity > ERROR_CEILING:
        found.faults.append(
            f"The readings break reciprocity by {found.reciprocity:.0%}, which no body does. "
            "They are not taken with the stated patterns in the stated order, or are mostly noise."
        )
    else:
        found.leave_out(
            breaches.wild(involved) & ~protected,
            "Some readings are wild: the others contradict them.",
        )


def _has_own_gains(found: Screening, breach: float) -> bool:
    """Whether the readings break reciprocity throughout, while their change clearly obeys it."""
    if found.change is None or breach < BETTER * ERROR_CEILING:
        return False
    noise = noise_of_change(found.change, found.recording.protocol, uniform := found.compared())
    if noise is None or noise > ERROR_CEILING * rms(np.nan_to_num(found.change[uniform.telling])):
        return False
    found.own_gains, found.reciprocity = True, breach
    found.notes.append("Each reading has a gain of its own: only their change obeys reciprocity.")
    return True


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
