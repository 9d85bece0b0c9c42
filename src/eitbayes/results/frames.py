"""What a series keeps of each frame."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.results.regions import Regions, statistics

ALONE_DRAWS = 100
_STEPS = 255  # of a byte


class Path(IntEnum):
    """How a frame was solved, or why it has no answer."""

    LINEARISED = 0
    NONLINEAR = 1
    SAMPLED = 2
    UNFITTED = 3
    UNCONVERGED = 4
    BLANK = 5
    TRACKED = 6


TROUBLES = {
    Path.UNFITTED: "the model does not fit",
    Path.UNCONVERGED: "sampling did not converge",
    Path.BLANK: "most readings are missing, or far too small",
}


class Frames(NamedTuple):
    """Each is (frame, ...)."""

    path: Indices
    bad_electrode: Indices  # counted from 1, or 0
    misfit: Array  # rms residual, as a share of each reading
    regions: Array  # (frame, region, quantity, statistic)
    waveform: Array  # the mean log of the readings over the reference's, which air raises
    courses: Array  # (frame, course): see `courses.Images`
    noise_factor: Array

    @property
    def answered(self) -> Mask:
        """Which frames have an answer."""
        return np.array([each not in TROUBLES for each in Path])[self.path]


class Alone(NamedTuple):
    """A frame that was solved by itself. Its draws of the log ratio take one byte a node."""

    path: Path
    misfit: float
    regions: Array  # (region, quantity, statistic)
    ratio: Array  # (statistic, node)
    log_range: Array  # (end, node): what the bytes 0 and 255 stand for
    draws: Array  # (draw, node)

    @classmethod
    def of(cls, path: Path, misfit: float, ratios: Array, regions: Regions) -> "Alone":
        """From at least `ALONE_DRAWS` draws (node, draw), of which so many are kept."""
        logs = np.log(ratios[:, np.linspace(0, ratios.shape[1] - 1, ALONE_DRAWS).astype(int)]).T
        low, high = logs.min(axis=0), logs.max(axis=0)
        steps = np.nan_to_num(_STEPS * (logs - low) / np.maximum(high - low, 1e-30)).round()
        parts = statistics(regions.of_draws(ratios)), statistics(ratios).T, np.array([low, high])
        summary, ratio, ends = (each.astype(np.float32) for each in parts)
        return cls(path, misfit, summary, ratio, ends, steps.astype(np.uint8))

    @classmethod
    def without_answer(cls, path: Path, regions: Regions) -> "Alone":
        """All NaN."""
        return cls.of(path, np.nan, np.full((regions.weights.shape[0], 2), np.nan), regions)


def unpacked(log_range: Array, draws: Array) -> Array:
    """The log ratio (frame, draw, node) of frames that are stored as `Alone`."""
    return log_range[:, :1] + np.diff(log_range, axis=1) / _STEPS * draws
