"""A finished series: a typed view of its tree. docs/series.md has the layout."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Indices, blocks, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.grid import PROBES_ACROSS, Grid, Pixels
from eitbayes.montecarlo.diagnostics import monte_carlo_error
from eitbayes.montecarlo.integrate import Average
from eitbayes.results.cycles import cycles
from eitbayes.results.format_one import FormatOne
from eitbayes.results.frames import Frames
from eitbayes.results.frames import Path as Path
from eitbayes.results.regions import region_table
from eitbayes.results.series_posterior import FieldPosterior, SeriesPosterior
from eitbayes.results.spill import pieces
from eitbayes.results.stored import Stored
from eitbayes.results.tracks import TrackPosterior

PIXELS = 32
SIGN = "change = σ / σ_ref − 1: positive is more conductive, so air or gas coming in is negative"
_MOST_VALUES = 200_000_000  # in each stack of images
_LEAST_CYCLES = 3

FrameNumbers = Sequence[int] | Indices | None  # counted from 1, as in the file; None is all


class SeriesRecord(Stored):
    """Every value is relative to the reference."""

    _default_pixels = (PIXELS, 16)

    @cached_property
    def frames(self) -> Frames:
        """The stored values of every frame."""
        group = self.tree["frames"]
        stored: Any = (np.asarray(group.data_vars.get(x, [])) for x in Frames._fields)
        return Frames(*stored)

    @cached_property
    def _posterior(self) -> SeriesPosterior:
        kinds = {"images": FieldPosterior, "tracks": TrackPosterior, "linear_model": FormatOne}
        return next(kinds[each] for each in kinds if each in self.tree)(self, self.frames)  # type: ignore[abstract]

    @cached_property
    def tracks(self) -> pd.DataFrame | None:
        """The contents of tracks.csv, for a series of objects."""
        posterior = self._posterior
        return posterior.table(self.time) if isinstance(posterior, TrackPosterior) else None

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

    @property
    def parts(self) -> list[tuple[str, Indices]]:
        """The name and the frames' numbers of each recording that was joined into this one."""
        whole = [(self.settings["data"], *self.numbers[[0, -1]])]
        return [(name, np.arange(a, b + 1)) for name, a, b in self.settings.get("parts", whole)]

    def table(self, rows: slice = slice(None)) -> pd.DataFrame:
        """The contents of regions.csv."""
        return region_table(
            self.numbers[rows], self.time[rows], self.region_names, self.frames.regions[rows]
        )

    def average(self, frames: FrameNumbers = None) -> pd.DataFrame:
        """Each region's mean over time. Only the error that is a frame's own averages away."""
        found = self._posterior.average(self._answered(frames))
        return region_table([0], [0.0], self.region_names, found[None]).iloc[:, 2:]

    def at(self, points: ArrayLike, frames: FrameNumbers = None) -> dict[str, Array]:
        """The ratio's mean and 90% bounds, and the change, (frame, P) at points (P, d) in m."""
        self.require_answer(unconverged=True)
        rows, points = self._rows(frames), self._points(points)
        _require_room(len(rows) * len(points))
        found = self._posterior.bounds(points, rows)
        names = ("ratio", "ratio_lower", "ratio_upper")
        return dict(zip(names, found, strict=True)) | {"change": found[0] - 1}

    def draws(
        self, points: ArrayLike, frames: FrameNumbers = None, unconverged: bool = False
    ) -> Array:
        """Joint draws of the ratio (chain, draw, frame, P) at points (P, d) in m, in one chain."""
        self.require_answer(unconverged)
        rows, points = self._rows(frames), self._points(points)
        return self._draws(points, rows, slice(0, self._posterior.count(rows)))[None]

    def log_sums(self, points: ArrayLike, weights: ArrayLike) -> Array:
        """`weights` (sum, frame) times the log of the same draws: (chain, draw, sum, P).

        It needs no room for the frames, so it serves for means and filters over a long recording.
        """
        self.require_answer()
        weights = np.atleast_2d(finite_array(weights, "weights"))
        if weights.shape[1:] != self.numbers.shape or not weights.any():
            raise InputError(f"weights: expected rows of {len(self.numbers)}, not all zero")
        if not self.frames.answered[rows := np.flatnonzero(weights.any(axis=0))].all():
            raise InputError("weights: expected 0 for every frame that has no answer")
        sums = self._posterior.log_sums(self._points(points), rows, weights[:, rows])
        return np.moveaxis(sums, -1, 0)[None]

    def expectation(
        self, function: Callable[[Array], ArrayLike], points: ArrayLike | None = None,
        frames: FrameNumbers = None,
    ) -> Average:  # fmt: skip
        """The conditional mean of `function`, and its Monte Carlo error.

        It takes one draw's ratio (frame, P) at `points`, by default an even grid.
        """
        self.require_answer()
        rows = self._rows(frames)
        points = Grid(self.mesh, PROBES_ACROSS).points if points is None else self._points(points)
        at_once = max(1, _MOST_VALUES // 10 // (len(rows) * len(points)))
        parts = (self._draws(points, rows, x) for x in blocks(self._posterior.count(rows), at_once))
        values = np.array([[function(draw) for part in parts for draw in part]], dtype=float)
        return Average(values.mean(axis=(0, 1)), monte_carlo_error(values)[()])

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
        about["answered"] = self.frames.answered[rows]
        return images | about | grid.axes | self._labels

    def difference(
        self, first: FrameNumbers, second: FrameNumbers, pixels: int | Pixels | None = None
    ) -> dict[str, Array]:
        """Images of the mean ratio in the `first` frames less that in the `second`, with bounds."""
        grid = pixels if isinstance(pixels, Pixels) else self.grid(pixels)
        found = self._posterior.difference(grid.points, *map(self._answered, (first, second)))
        names = ("difference", "difference_lower", "difference_upper")
        return dict(zip(names, grid.image(found), strict=True))

    @cached_property
    def tidal_frames(self) -> tuple[Indices, Indices]:
        """Those that the set-up names, or the ends of breaths, or else the two outer tenths."""
        if spans := self.settings["tidal"]:
            return np.arange(spans[0][0], spans[0][1] + 1), np.arange(spans[1][0], spans[1][1] + 1)
        if len(self.breaths):
            return self.numbers[self.breaths[:, 1]], self.numbers[self.breaths[:, [0, 2]].ravel()]
        rows = self._answered(None)
        values = self.frames.regions
        means = np.concatenate([values[rows[x], 0, 0, 0] for x in pieces(values, len(rows))])
        ordered = self.numbers[rows[means.argsort()]]
        return ordered[: -(-len(rows) // 10)], ordered[len(rows) * 9 // 10 :]

    @cached_property
    def breaths(self) -> Indices:
        """The `cycles` in which the `waveform` rises and falls again, if there are several."""
        found = cycles(self.frames.waveform)
        return found if len(found) >= _LEAST_CYCLES else found[:0]

    def _draws(self, points: Array, rows: Indices, which: slice) -> Array:
        _require_room((count := which.stop - which.start) * len(rows) * len(points))
        found = np.empty((count, len(rows), len(points)), np.float32)
        for each in self._posterior.pieces(points, rows, count):
            found[:, each] = np.moveaxis(self._posterior.draws(points, rows[each], which), -1, 0)
        return found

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
        if not (answered := rows[self.frames.answered[rows]]).size:
            raise InputError("frames: none of them has an answer")
        return answered


def _require_room(values: int) -> None:
    if values > _MOST_VALUES:
        raise InputError(f"expected up to {_MOST_VALUES} values: ask for fewer points or frames")
