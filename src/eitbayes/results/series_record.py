"""A finished series: a typed view of its tree. docs/series.md has the layout."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eitbayes.arrays import Array, Indices, blocks
from eitbayes.errors import InputError
from eitbayes.geometry.grid import Pixels
from eitbayes.results.linear import AMPLITUDES, LEVEL_ERROR, LinearModel, Spectrum, lognormal
from eitbayes.results.regions import region_table
from eitbayes.results.stored import Stored

PIXELS = 32
SIGN = "change = σ / σ_ref − 1: positive is more conductive, so air or gas coming in is negative"
_MOST_VALUES = 200_000_000  # in each stack of images
_BLOCK = 1000  # frames at a time
_LEAST_NOISE = 0.1  # of one frame's; drift keeps a mean of many from falling further

FrameNumbers = Sequence[int] | Indices | None  # counted from 1, as in the file; None is all


class Path(IntEnum):
    """How a frame was solved. The last two give no answer."""

    LINEARISED = 0
    NONLINEAR = 1
    SAMPLED = 2
    UNFITTED = 3
    UNCONVERGED = 4


class Frames(NamedTuple):
    """What is kept of each frame."""

    coordinates: Array  # (frame, coordinate): see `LinearModel`
    level: Array  # the log of an even change that was taken out first
    amplitude_index: Indices
    path: Indices
    bad_electrode: Indices  # counted from 1, or 0
    misfit: Array  # rms residual, as a share of each reading
    regions: Array  # (frame, region, quantity, statistic)
    own_noise: Array  # (frame, region): the share of the variance that no other frame has


class SeriesRecord(Stored):
    """Every value is relative to the reference."""

    _default_pixels = (PIXELS, 16)

    @cached_property
    def frames(self) -> Frames:
        """The stored values of every frame."""
        return Frames(*self.arrays("frames", *Frames._fields))

    @cached_property
    def model(self) -> LinearModel:
        """The linear model."""
        gain, spread, *others, distortion = self.arrays(
            "linear_model", *Spectrum._fields, *LinearModel._fields[1:]
        )
        modes, theta, signal, noise = others
        return LinearModel(Spectrum(gain, spread), modes, theta, signal, noise, float(distortion))

    @property
    def numbers(self) -> Indices:
        """Those of the frames, counted from 1 as in the file."""
        return self.arrays("frames", "frame")[0]

    @property
    def time(self) -> Array:
        """In s from the file's first frame or, if the rate is not stated, the frames' numbers."""
        return self.arrays("frames", "time")[0]

    @property
    def region_names(self) -> list[str]:
        """The first is "all"."""
        return [str(name) for name in self.arrays("frames", "region")[0]]

    def table(self, rows: slice = slice(None)) -> pd.DataFrame:
        """The contents of regions.csv."""
        return region_table(
            self.numbers[rows], self.time[rows], self.region_names, self.frames.regions[rows]
        )

    def average(self, frames: FrameNumbers = None) -> pd.DataFrame:
        """Each region's mean over time. Only the error that is a frame's own averages away."""
        rows, totals = self._answered(frames), np.zeros((3, *self.frames.regions.shape[1:]))
        for block in blocks(len(rows), _BLOCK):
            values = self.frames.regions[rows[block]].astype(float)
            reach, own = values - values[..., :1], self.frames.own_noise[rows[block], :, None, None]
            totals += np.sum([values, reach * np.sqrt(1 - own), reach**2 * own], axis=1)
        means, shared, variances = totals / len(rows)
        found = means[..., :1] + np.sqrt(shared**2 + variances / len(rows)) * [0, -1, 1]
        return region_table([0], [0.0], self.region_names, found[None]).iloc[:, 2:]

    def at(self, points: Array, frames: FrameNumbers = None) -> dict[str, Array]:
        """The ratio's mean and 90% bounds, and the change, (frame, P) at points (P, d) in m."""
        self.require_answer(unconverged=True)
        rows, to_points = self._rows(frames), self.basis.at(self._points(points))
        if len(rows) * to_points.shape[0] > _MOST_VALUES:
            raise InputError(
                f"expected up to {_MOST_VALUES} values: ask for fewer pixels or frames"
            )
        found = np.empty((3, len(rows), to_points.shape[0]), np.float32)
        for block, nodes in self._nodes(rows):
            found[:, block] = [(to_points @ each.T).T for each in nodes]
        names = ("ratio", "ratio_lower", "ratio_upper")
        return dict(zip(names, found, strict=True)) | {"change": found[0] - 1}

    def stacks(self, pixels: Pixels, frames: FrameNumbers) -> dict[str, Array]:
        """The same as a stack of images, with time first and NaN outside the body."""
        return {name: pixels.image(each) for name, each in self.at(pixels.points, frames).items()}

    def images(
        self, pixels: int | None = None, unconverged: bool = False, frames: FrameNumbers = None
    ) -> dict[str, Any]:
        """The `stacks`, and the tidal image. NaN where there is no answer."""
        self.require_answer(unconverged)
        grid, rows = self.grid(pixels), self._rows(frames)
        images = self.stacks(grid, frames)
        for name, image in self.difference(*self.tidal_frames, grid).items():
            images[name.replace("difference", "tidal")] = image
        about = {"frame": self.numbers[rows], "time": self.time[rows], "sign": SIGN}
        return images | about | grid.axes | self._labels

    def difference(
        self, first: FrameNumbers, second: FrameNumbers, pixels: int | Pixels | None = None
    ) -> dict[str, Array]:
        """Images of the mean ratio in the `first` frames less that in the `second`, with bounds."""
        sets, model = [self._answered(each) for each in (first, second)], self.model
        grid = pixels if isinstance(pixels, Pixels) else self.grid(pixels)
        means = [
            sum(nodes[0].sum(axis=0) for _, nodes in self._nodes(rows)) / len(rows) for rows in sets
        ]
        # What the frames share cancels, so the error is that of a frame that holds the difference.
        apart = np.subtract(*(self.frames.coordinates[rows].mean(axis=0) for rows in sets))[None]
        noise = max(1 / len(sets[0]) + 1 / len(sets[1]), _LEAST_NOISE)
        amplitude = AMPLITUDES[model.spectrum.amplitude(apart, noise)[0]]
        field = model.field(model.spectrum.estimate(apart, amplitude, noise))[0]
        reach = (lognormal(0 * field, model.sd(amplitude, field, noise))[1:] - 1) * np.mean(
            means, axis=0
        )
        nodes = means[0] - means[1] + np.vstack([0 * field, reach])
        images = grid.image((self.basis.at(grid.points) @ nodes.T).T)
        return dict(
            zip(("difference", "difference_lower", "difference_upper"), images, strict=True)
        )

    @cached_property
    def tidal_frames(self) -> tuple[Indices, Indices]:
        """Those that the set-up names, or else the least and the most conductive tenth."""
        if spans := self.settings["tidal"]:
            return np.arange(spans[0][0], spans[0][1] + 1), np.arange(spans[1][0], spans[1][1] + 1)
        rows = self._answered(None)
        ordered, count = (
            self.numbers[rows[self.frames.regions[rows, 0, 0, 0].argsort()]],
            -(-len(rows) // 10),
        )
        return ordered[:count], ordered[-count:]

    def _rows(self, frames: FrameNumbers) -> Indices:
        rows = (self.numbers if frames is None else np.atleast_1d(frames)) - self.numbers[0]
        if (
            rows.dtype.kind != "i"
            or not rows.size
            or rows.min() < 0
            or rows.max() >= len(self.numbers)
        ):
            raise InputError(
                f"frames: expected numbers from {self.numbers[0]} to {self.numbers[-1]}"
            )
        return rows

    def _answered(self, frames: FrameNumbers) -> Indices:
        rows = self._rows(frames)
        if not (answered := rows[self.frames.path[rows] < Path.UNFITTED]).size:
            raise InputError("frames: none of them has an answer")
        return answered

    def _nodes(self, rows: Indices) -> Iterator[tuple[slice, Array]]:
        """Block by block, the ratio's statistics (statistic, frame, node)."""
        model, frames = self.model, self.frames
        numbers, redone = self.arrays("redone", "frame", "ratio")
        for block in blocks(len(rows), _BLOCK):
            at = rows[block]
            grade = frames.amplitude_index[at]
            theta = model.spectrum.estimate(frames.coordinates[at], AMPLITUDES[grade])
            field = model.field(theta)
            sd = np.empty_like(field)
            for each in np.unique(grade):
                sd[grade == each] = model.sd(AMPLITUDES[each], field[grade == each])
            sd = np.hypot(sd, LEVEL_ERROR * frames.level[at, None])
            nodes = lognormal(field + (theta[:, 0] + frames.level[at])[:, None], sd)
            other = frames.path[at] != Path.LINEARISED
            nodes[:, other] = redone[np.searchsorted(numbers, self.numbers[at[other]])].swapaxes(
                0, 1
            )
            yield block, nodes
