"""A series of round objects. `balls` are (object, draw, d + 2): centre, radius and contrast."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.polygon import ball
from eitbayes.model.objects import Object
from eitbayes.results.frames import ALONE_DRAWS
from eitbayes.results.regions import Regions, statistics
from eitbayes.results.series_posterior import SeriesPosterior

_KINDS = {-1: "resistive", 1: "conductive"}


def painted(level: Array, balls: Array, points: Array) -> Array:
    """The ratio (P, draw), in a background whose own is `level` (draw,)."""
    ratio = np.tile(level.astype(np.float32), (len(points), 1))
    for each in balls:
        near, gaps = _gaps(each, points, 0.0)
        ratio[near] *= np.where(gaps < 0, each[:, -1], 1)
    return ratio


def ball_regions(level: Array, balls: Array, regions: Regions, points: Array) -> Array:
    """The quantities (region, quantity, draw), for `regions` over the `points` of an even grid."""
    weights, steps = regions.weights.toarray(), np.diff(np.unique(points[:, 0]))
    background = np.array([level, regions.fraction(level, 0.0)])
    found = np.tile(background, (weights.shape[1], 1, 1))
    for each in balls:
        # An edge is spread over one pixel, so that sizes do not jump.
        near, gaps = _gaps(each, points, pixel := float(steps.min()))
        shares, ratio = weights[near].T @ np.clip(0.5 - gaps / pixel, 0, 1), level * each[:, -1]
        found += shares[:, None] * (np.array([ratio, regions.fraction(ratio, 0.0)]) - background)
    return found


def object_entry(label: int, kind: int, probability: float, draws: Array) -> dict[str, Any]:
    """One object (draw, d + 2), as summary.json lists those of one frame, and its `track`."""
    size = ball(draws[:, -2], draws.shape[1] - 2)
    found = Object(_KINDS[kind], float(probability), draws[:, :-2], size, False, draws[:, -1])
    return {"track": int(label)} | found.summary()


class TrackPosterior(SeriesPosterior):
    """Each sighting is one object in one frame."""

    def count(self, rows: Indices) -> int:
        """How many draws all frames have."""
        return ALONE_DRAWS

    def draws(self, points: Array, rows: Indices, which: slice) -> Array:
        """The ratio (frame, P, draw)."""
        return np.array([painted(*self._of(row), points)[:, which] for row in rows])

    def region_draws(self, regions: Regions, points: Array, rows: Indices) -> Array:
        """The sum of the frames' quantities (region, quantity, draw)."""
        return np.sum([ball_regions(*self._of(row), regions, points) for row in rows], axis=0)

    def table(self, time: Array) -> pd.DataFrame:
        """The contents of tracks.csv, given each frame's `time`."""
        numbers, track, kind, probability, draws = self._sightings
        columns = {"frame": numbers, "time": time[numbers - self.numbers[0]], "track": track}
        columns |= {"kind": [_KINDS[each] for each in kind], "probability": probability}
        axes = draws.shape[-1] - 2
        named = dict(zip("xyz"[:axes], np.moveaxis(draws, -1, 0), strict=False))
        for name, values in (named | {"size": ball(draws[..., -2], axes)}).items():
            columns |= zip(
                (name, f"{name}_lower", f"{name}_upper"), statistics(values).T, strict=True
            )
        return pd.DataFrame(columns)

    @cached_property
    def _sightings(self) -> list[Array]:
        return self.stored.arrays("tracks", "seen_in", "track", "kind", "probability", "draws")

    @cached_property
    def _levels(self) -> Array:
        return self.stored.arrays("tracks", "level")[0]

    def _of(self, row: int) -> tuple[Array, Array]:
        first, last = np.searchsorted(self._sightings[0], self.numbers[row] + np.arange(2))
        return self._levels[row], self._sightings[-1][first:last]


def _gaps(draws: Array, points: Array, margin: float) -> tuple[Indices, Array]:
    """The points that one object comes within a `margin` of, and how far outside it they lie."""
    centre, radius = draws[:, :-2], draws[:, -2:-1]
    low, high = (centre - radius).min(axis=0) - margin, (centre + radius).max(axis=0) + margin
    near = np.flatnonzero(((low < points) & (points < high)).all(axis=1))
    squares = sum(
        np.subtract.outer(x, c) ** 2 for x, c in zip(points[near].T, centre.T, strict=True)
    )
    return near, np.sqrt(squares) - radius[:, 0]
