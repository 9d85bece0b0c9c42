"""Electrodes that fail, and readings that go wild, in the course of a series."""

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.screening.uniform_body import involving
from eitbayes.timeseries.change import Change

# A breach of reciprocity as a share of a reading, and how many times the usual one it must be:
# over an electrode's readings, and in a single one.
_ELECTRODE_BREACH, _READING_BREACH = (0.03, 2.4), (0.05, 25.0)
_OFTEN = (2, 0.01)  # frames, and a share of them more
_DEAD = 0.25  # of what the fourth weakest electrode reads
_EXTRA_RESISTANCE = (0.3, 5.0)  # of an electrode's usual one, and times the third largest change


class ContactWatch:
    """Judges frames by what any body obeys, and by how one electrode differs from the rest."""

    def __init__(self, change: Change, sample: Array):
        """A reading that is often wild in the `sample` (frame, readings) is poor, and stays."""
        self._change, readout = change, change.readout
        self._readings_of = involving(readout.protocol)[:, readout.present]  # (L, readings)
        self._in_use = self._readings_of.any(axis=1)
        self._mean = self._readings_of.T / np.maximum(self._readings_of.sum(axis=1), 1)
        self._reciprocal = change.reciprocal.astype(np.float32)
        series = (readout.protocol.currents[:, None] * readout.protocol.weights)[readout.present]
        self._to_resistance = np.linalg.pinv(series).T
        usual = np.abs(change.uniform @ self._to_resistance)
        self._to_resistance /= np.median(usual[usual > 0]) if usual.any() else 1.0
        self._poor = np.zeros(len(change.size), bool)
        changes, electrode = self.changes(sample)
        wild = (np.isnan(changes) & ~np.isnan(sample))[(electrode == 0) & ~np.isnan(changes).all(1)]
        self._poor = wild.sum(axis=0) > _OFTEN[0] + _OFTEN[1] * len(wild)

    def changes(self, voltages: Array) -> tuple[Array, Indices]:
        """The changes of frames (frame, readings) in V, NaN for what is missing or left out.

        Then each frame's bad electrode, counted from 1, or else 0.
        """
        change, missing = self._change, np.isnan(voltages)
        readings = change.scaled(voltages)
        rise = change.rise(readings)
        # Without the even change, which the contacts do not follow.
        levelled = readings / rise - change.size * change.contacts.sum(axis=1) * (1 / rise - 1)
        electrode, unused = self._inspect(np.where(np.isnan(levelled), change.uniform, levelled))
        # What stands in for a missing reading would look like a fault.
        whole = np.asarray(~missing.any(axis=1, keepdims=True))
        unused = np.isnan(rise) | unused & whole
        return np.where(unused, np.nan, change.compressed(readings)), electrode * whole[:, 0]

    def _inspect(self, readings: Array) -> tuple[Indices, Mask]:
        change = self._change
        compressed = change.compressed(readings).astype(np.float32)
        breach = np.abs(compressed - compressed @ self._reciprocal @ self._reciprocal.T)
        reads = np.where(self._in_use, (np.abs(readings) / change.size) @ self._mean, np.inf)
        resistance = (readings - change.uniform) @ self._to_resistance
        least, times = _EXTRA_RESISTANCE
        suspicion = np.maximum.reduce(
            [
                _standing_out(breach @ self._mean, *_ELECTRODE_BREACH),
                _DEAD * np.sort(reads)[:, 3:4] / (reads + 1e-12),
                resistance / np.maximum(least, times * np.sort(np.abs(resistance))[:, -3:-2]),
            ]
        )
        worst, bad = suspicion.argmax(axis=1), suspicion.max(axis=1) > 1
        wild = _standing_out(breach, *_READING_BREACH) > np.where(self._poor, np.inf, 1)
        return bad * (worst + 1), np.where(bad[:, None], self._readings_of[worst], wild)


def _standing_out(values: Array, least: float, times: float) -> Array:
    usual = np.sort(values)[:, values.shape[1] // 2, None]
    return values / np.maximum(times * usual, least)
