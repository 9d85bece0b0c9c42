"""Electrodes that fail in the course of a series."""

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.inference.change import Reducer
from eitbayes.inference.uniform import involving

# A breach of reciprocity as a share of a reading, and how far it stands out among the electrodes.
_BREACH, _ALONE = 0.03, 2.4
_DEAD = 0.25  # of what the fourth weakest electrode reads
_EXTRA_RESISTANCE = 0.3  # of an electrode's usual one


class ContactWatch:
    """Finds the one electrode, if any, to which a frame's faults point."""

    def __init__(self, reducer: Reducer):
        self._reducer, readout = reducer, reducer.change.readout
        self.readings_of: Mask = involving(readout.protocol)[:, readout.present]  # (L, readings)
        self._mean = (
            self.readings_of / np.maximum(self.readings_of.sum(axis=1, keepdims=True), 1)
        ).T
        series = (readout.protocol.currents[:, None] * readout.protocol.weights)[readout.present]
        usual = np.abs(np.linalg.pinv(series) @ reducer.change.uniform)
        self._to_resistance = np.linalg.pinv(series).T / (
            np.median(usual[usual > 0]) if usual.any() else 1
        )

    def worst(self, scaled: Array, compressed: Array) -> Indices:
        """The electrode (frame,), counted from 1, or 0. Both arrays are (frame, readings)."""
        change = self._reducer.change
        consistent = (change.readout.design @ (self._reducer.matrix @ compressed.T)).T
        breach = (np.abs(compressed - consistent) / change.size) @ self._mean
        reads = (np.abs(scaled) / change.size) @ self._mean
        resistance = (scaled - change.uniform) @ self._to_resistance
        third = np.sort(np.abs(resistance), axis=1)[:, -3:-2]
        suspicion = np.max(
            [
                breach / np.maximum(_ALONE * np.median(breach, axis=1, keepdims=True), _BREACH),
                _DEAD
                * np.sort(np.where(self._mean.any(axis=0), reads, np.inf), axis=1)[:, 3:4]
                / (reads + 1e-12)
                * self._mean.any(axis=0),
                resistance / np.maximum(_EXTRA_RESISTANCE, 2 * _ALONE * third),
            ],
            axis=0,
        )
        return np.where(suspicion.max(axis=1) > 1, suspicion.argmax(axis=1) + 1, 0)
