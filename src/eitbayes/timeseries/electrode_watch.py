"""Electrodes that fail, and readings that go wild, in the course of a series."""

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.screening.uniform_body import involving
from eitbayes.timeseries.reducer import Reducer

# A breach of reciprocity as a share of a reading, and how many times the usual one it must be:
# over an electrode's readings, and in a single one.
_ELECTRODE_BREACH, _READING_BREACH = (0.03, 2.4), (0.05, 25.0)
_DEAD = 0.25  # of what the fourth weakest electrode reads
_EXTRA_RESISTANCE = (0.3, 5.0)  # of an electrode's usual one, and times the third largest change


class ContactWatch:
    """Judges frames by what any body obeys, and by how one electrode differs from the rest."""

    def __init__(self, reducer: Reducer):
        self._reducer, readout = reducer, reducer.change.readout
        self._readings_of = involving(readout.protocol)[:, readout.present]  # (L, readings)
        self._in_use = self._readings_of.any(axis=1)
        self._mean = self._readings_of.T / np.maximum(self._readings_of.sum(axis=1), 1)
        series = (readout.protocol.currents[:, None] * readout.protocol.weights)[readout.present]
        self._to_resistance = np.linalg.pinv(series).T
        usual = np.abs(reducer.change.uniform @ self._to_resistance)
        self._to_resistance /= np.median(usual[usual > 0]) if usual.any() else 1.0

    def inspect(self, readings: Array) -> tuple[Indices, Mask]:
        """Each frame's bad electrode, counted from 1 or else 0, and its readings to leave out.

        `readings` (frame, readings) are the model's, with no even change in them.
        """
        change = self._reducer.change
        compressed = change.compressed(readings)
        consistent = (change.readout.design @ (self._reducer.matrix @ compressed.T)).T
        breach = np.abs(compressed - consistent) / change.size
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
        wild = _standing_out(breach, *_READING_BREACH) > 1
        return bad * (worst + 1), np.where(bad[:, None], self._readings_of[worst], wild)


def _standing_out(values: Array, least: float, times: float) -> Array:
    usual = np.sort(values)[:, values.shape[1] // 2, None]
    return values / np.maximum(times * usual, least)
