"""Readings that contradict each other, whatever the body."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array, Mask, rms
from eitbayes.geometry.protocol import Protocol
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.screening.uniform_body import Comparison

# Breaches, as shares of a reading. Lesser ones are left to the estimate of the noise.
_BAD_ELECTRODE, _WILD = 0.12, 0.3
# Of the rms reading. Where readings are repeated often, the noise estimate can weigh more down.
_HARMFUL, _HARMFUL_IF_REPEATED, _OFTEN = (0.15, 0.0), (0.45, 0.7), 3
_STANDS_OUT, _WILD_STANDS_OUT = 5.0, 8.0
_WEAK_DRIVE, _POOR_CONTACT = 0.2, 0.015
_ROBUST_STEPS, _LEAST_REPEATED = 3, 0.1  # the second is a share of the readings
_MEDIAN_SD = float(ndtri(0.75))  # the median size of a standard normal


class Breaches(NamedTuple):
    """How far each reading is from what the others imply. NaN where they imply nothing."""

    volts: Array  # (patterns, readings)
    share: Array  # of the reading's size
    even: Array  # the same, if no reading is doubted more than another
    currents: Array
    harmful: tuple[float, float]  # in V: the least rms breach of an electrode, and of one reading

    def worst_electrode(self, involved: Mask, candidates: list[int]) -> int | None:
        """The electrode, from 0, whose readings are far worse than all the rest, if any."""
        tested, ranked = ~np.isnan(self.share), []
        for electrode in candidates:
            own, rest = involved[electrode] & tested, ~involved[electrode] & tested
            if own.sum() < 5 or not rest.any():
                continue
            level = np.quantile(self.share[own], 0.7)
            harmful = rms(self.volts[own]) > self.harmful[0]
            driving = own & (self.currents[:, [electrode]] != 0)
            harmful |= driving.any() and np.median(self.share[driving]) > _WEAK_DRIVE
            if harmful and level > max(
                _BAD_ELECTRODE, _STANDS_OUT * np.quantile(self.share[rest], 0.6)
            ):
                # Its neighbours share its readings, so they stand out too, but in fewer of them.
                ranked.append((np.minimum(self.share[own], _WILD).mean(), electrode))
        return max(ranked)[1] if ranked else None

    def weak_source(self, candidates: list[int]) -> int | None:
        """The electrode, from 0, whose drives alone are amiss, as when its contact is poor."""
        tested, levels = np.sum(~np.isnan(self.share), axis=1) >= 5, {}
        pairs = tested & (np.count_nonzero(self.currents, axis=1) == 2)
        medians = np.nanmedian(np.where(tested[:, None], self.share, 0.0), axis=1)
        for electrode in candidates:
            drives = pairs & (self.currents[:, electrode] != 0)
            if 2 <= drives.sum() < len(drives) / 2:
                levels[electrode] = medians[drives].min()
        limit = max(_POOR_CONTACT, _WILD_STANDS_OUT * np.nanmedian(self.share))
        worst = max(levels, key=levels.__getitem__, default=None)
        return worst if worst is not None and levels[worst] > limit else None

    def weak_electrodes(self, involved: Mask, candidates: list[int]) -> list[int]:
        """Those, from 0, without any one of which next to no breach is left."""
        tested, found = ~np.isnan(self.share), []
        for electrode in candidates:
            own, rest = (
                self.even[each & tested] for each in (involved[electrode], ~involved[electrode])
            )
            if min(len(own), len(rest)) >= 5:
                limit = max(_POOR_CONTACT, _WILD_STANDS_OUT * rms(rest))
                found += [electrode] * bool(np.quantile(own, 0.7) > limit)
        return found

    def wild(self, involved: Mask) -> Mask:
        """Single readings that are far worse than the rest, even of their own electrodes."""
        tested = ~np.isnan(self.share)
        usual = np.full(self.share.shape, np.quantile(self.share[tested], 0.8))
        for own in involved & tested:
            if own.any():
                usual[own] = np.maximum(usual[own], np.quantile(self.share[own], 0.6))
        large = np.abs(self.volts) > self.harmful[1]
        return large & (self.share > np.maximum(_WILD, _WILD_STANDS_OUT * usual))


def noise_of_change(change: Array, protocol: Protocol, uniform: Comparison) -> float | None:
    """The standard deviation of what breaks reciprocity in a `log_change` (patterns, readings).

    A few bad readings do not count. None if the protocol repeats next to nothing.
    """
    used = uniform.telling & ~np.isnan(change)
    if not used.any():
        return None
    design = Readout(protocol, used).design
    readings, size = (
        each[used] * np.exp(change[used]) for each in (uniform.predicted, uniform.size)
    )
    fit = GaussianNoise(size**2).regress(design, readings)
    freedom = 1 - fit.leverage
    if freedom.mean() < _LEAST_REPEATED:
        return None
    tested = freedom > 0.01
    return float(np.median(np.abs(fit.residual[tested]) / np.sqrt(freedom[tested]))) / _MEDIAN_SD


def find_breaches(voltages: Array, protocol: Protocol, uniform: Comparison) -> Breaches | None:
    """By robust regression. None if the protocol repeats next to nothing."""
    present = ~np.isnan(voltages)
    readout, readings = Readout(protocol, present), voltages[present]
    if readout.design.shape[1] > (1 - _LEAST_REPEATED) * len(readings):
        return None
    size = least = np.hypot(uniform.size[present], rms(uniform.predicted[uniform.telling]) / 4)
    # Of two readings that disagree, the one further from a uniform body's is doubted first.
    share, spread = uniform.loss[present] * np.maximum(np.abs(readings) / size, 1.0), 0.2
    for _ in range(_ROBUST_STEPS):
        doubt = 1 + np.minimum(share / spread, 1e3) ** 2
        implied = (
            readout.design
            @ GaussianNoise(size**2 * doubt).regress(readout.design, readings).coefficients
        )
        size = np.maximum(least, np.abs(implied))
        share = np.abs(readings - implied) / size
        spread = max(3 * float(np.median(share)), 0.02)
    # A reading that nothing repeats always agrees with itself.
    even = GaussianNoise(size**2).regress(readout.design, readings)
    share[even.leverage > 0.99] = np.nan
    repeated = len(readings) > _OFTEN * readout.design.shape[1]
    electrode, reading = np.multiply(_HARMFUL_IF_REPEATED if repeated else _HARMFUL, rms(implied))
    return Breaches(
        readout.spread(readings - implied),
        readout.spread(share),
        readout.spread(np.abs(even.residual)),
        protocol.currents,
        (electrode, reading),
    )
