"""Repeated frames: their mean and scatter, if they really are repeats."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.geometry.protocol import Protocol
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.setup.arrange import Values

_SAMPLED = 400
# Shares of a reading: a smaller change is no reason to refuse, and a larger one is never noise.
_NEGLIGIBLE, _GROSS = 1e-3, 0.25
_MORE_THAN_NOISE = 5.0  # in variance


class Mean(NamedTuple):
    """Of frames, each (patterns, readings)."""

    value: Values
    variance: Array | None  # of the mean's real part


def average(frames: Values) -> Mean:
    """The mean of (frame, patterns, readings), leaving out what is missing."""
    if len(frames) == 1:
        return Mean(frames[0], None)
    present = ~np.isnan(frames)
    counts = present.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = frames.sum(axis=0, where=present) / counts
        squares = np.sum((frames.real - mean.real) ** 2, axis=0, where=present)
        return Mean(mean, np.where(counts > 2, squares / (counts * (counts - 1)), 0.0))


def frames_change(frames: Array, protocol: Protocol) -> bool:
    """Whether the body changed among (frame, patterns, readings).

    The largest mode of variation is a change if it obeys reciprocity, which noise does not.
    """
    if len(frames) > _SAMPLED:  # Means of runs, in which a brief event still shows.
        frames = np.array([average(run).value for run in np.array_split(frames, _SAMPLED)])
    mean = average(frames).value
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
