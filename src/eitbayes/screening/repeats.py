"""Repeated frames: their mean and scatter, if they really are repeats."""

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.geometry.protocol import Protocol
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout

_MOST_RUNS = 400
# Shares of a reading: a smaller change is no reason to refuse, and a larger one is never noise.
_NEGLIGIBLE, _GROSS = 1e-3, 0.25
_MORE_THAN_NOISE = 5.0  # in variance


class Repeats:
    """Sums over frames (patterns, readings) that come in blocks, in memory that does not grow.

    They are kept by runs of consecutive frames, in which a brief event still shows.
    """

    def __init__(self, first: Array):
        self.count, self._run = 0, 1
        self._origin = np.nan_to_num(first)  # Sums about a frame lose no digits to the mean.
        self._runs = np.zeros((0, 2, *first.shape))  # sums, and how many values each has
        self._squares = np.zeros(first.shape)

    def add(self, frames: Array) -> None:
        """Take in the next (frame, patterns, readings), with NaN for what is missing."""
        present = ~np.isnan(frames)
        deviations = np.where(present, frames - self._origin, 0.0)
        self._squares += np.sum(deviations**2, axis=0)
        starts = np.r_[self._run * np.arange(len(self._runs)), self.count + np.arange(len(frames))]
        self.count += len(frames)
        while self.count > _MOST_RUNS * self._run:
            self._run *= 2
        rows = np.concatenate([self._runs, np.stack([deviations, present], axis=1)])
        self._runs = np.add.reduceat(rows, np.unique(starts // self._run, return_index=True)[1])

    @property
    def mean(self) -> Array:
        """NaN where no frame has the reading."""
        return self._means(self._runs.sum(axis=0, keepdims=True))[0]

    def variance(self, rounding: Array) -> Array | None:
        """Of the mean, given the variance of each frame's `rounding`. None if nothing tells it."""
        sums, counts = self._runs.sum(axis=0)
        with np.errstate(all="ignore"):
            scatter = np.where(counts > 2, (self._squares - sums**2 / counts) / (counts - 1), 0.0)
        # Rounding errors average away only under noise of half a step, which is 3 step² / 12.
        variance = np.maximum(scatter / np.maximum(counts, 1), rounding * (scatter < 3 * rounding))
        return variance if variance.any() else None

    def change(self, protocol: Protocol) -> bool:
        """Whether the body changed among the frames."""
        # A short last run would be noisier than the others, so it joins the one before.
        runs = np.add.reduceat(self._runs, np.arange(self.count // self._run))
        return self.count > 1 and _is_change(self._means(runs), self.mean, protocol)

    def _means(self, runs: Array) -> Array:
        return self._origin + runs[:, 0] / np.where(runs[:, 1] > 0, runs[:, 1], np.nan)


def _is_change(frames: Array, mean: Array, protocol: Protocol) -> bool:
    """The largest mode of variation is a change if it obeys reciprocity, which noise does not."""
    present = ~np.isnan(mean)
    size = np.hypot(mean[present], rms(mean[present]) / 3)
    deviations = np.nan_to_num((frames - mean)[:, present] / size)
    scores, strengths, modes = np.linalg.svd(deviations, full_matrices=False)
    reach = np.ptp(scores[:, 0]) * strengths[0] / np.sqrt(len(size))
    if not _NEGLIGIBLE < reach < _GROSS:
        return bool(reach >= _GROSS)
    design = Readout(protocol, present).design
    spare = len(size) - design.shape[1]
    if spare < 10:
        return len(frames) < 3 or bool(strengths[0] ** 2 > _MORE_THAN_NOISE * strengths[1] ** 2)
    leftover = GaussianNoise(size**2).regress(design, modes[0] * size).reduction.leftover
    return (1 - leftover) / design.shape[1] > _MORE_THAN_NOISE * leftover / spare
