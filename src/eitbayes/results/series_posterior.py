"""The joint posterior of a stored series, and what follows from its draws."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices, blocks, golden_sequence
from eitbayes.results.courses import DRAWS, SCORES, Images, lognormal
from eitbayes.results.frames import ALONE_DRAWS, Frames, unpacked
from eitbayes.results.regions import Regions, statistics
from eitbayes.results.spill import pieces
from eitbayes.results.stored import Stored

EVERY = slice(None)
_VALUES_AT_ONCE = 4_000_000
_MOST_AVERAGED = 64  # frames whose draws give the spread of a mean over time


class SeriesPosterior(ABC):
    """`rows` count the frames from 0, and `points` (P, d) are in m. A gap's values are NaN."""

    def __init__(self, stored: Stored, frames: Frames):
        self.stored, self.frames = stored, frames
        self.numbers: Indices = stored.arrays("frames", "frame")[0]

    @abstractmethod
    def count(self, rows: Indices) -> int:
        """How many draws all these frames have."""

    @abstractmethod
    def draws(self, points: Array, rows: Indices, which: slice) -> Array:
        """The ratio (frame, P, draw)."""

    def pieces(self, points: Array, rows: Indices, draws: int = DRAWS) -> list[slice]:
        """Blocks of `rows` whose draws fit in memory."""
        sites = max(len(points), len(self.stored.basis.points))
        return blocks(len(rows), max(1, _VALUES_AT_ONCE // (draws * sites)))

    def bounds(self, points: Array, rows: Indices) -> Array:
        """The ratio's statistics (statistic, frame, P)."""
        which = slice(self.count(rows))
        parts = [statistics(self.draws(points, rows[x], which)) for x in self.pieces(points, rows)]
        return np.moveaxis(np.concatenate(parts), -1, 0)

    def log_sums(self, points: Array, rows: Indices, weights: Array) -> Array:
        """Sums (sum, P, draw) of the log ratio, by `weights` (sum, frame)."""
        which, total = slice(self.count(rows)), np.zeros(())
        for each in self.pieces(points, rows):
            logs = np.log(self.draws(points, rows[each], which))
            total = total + np.tensordot(weights[:, each], logs, 1)
        return total

    def average(self, rows: Indices) -> Array:
        """The regions' means over time (region, quantity, statistic)."""
        points, weights = self.stored.arrays("constant_data", "region_points", "region_weights")
        rule = self.stored.settings["phase_rule"]
        regions, some = Regions([], sparse.csr_array(weights), *rule), _spread_out(rows)
        if blur := self.stored.settings["blur"]:
            regions = regions.resolving(points, blur)
        found = statistics(draws := self.region_draws(regions, points, some) / len(some))
        if self.count(some) == DRAWS:  # All are linearised, and bounded as normal, like each alone.
            found[..., 1:] = found[..., :1] + draws.std(axis=-1, keepdims=True) * SCORES
        values = self.frames.regions
        means = [values[rows[x], ..., :1].sum(0, float) for x in pieces(values, len(rows))]
        return found - found[..., :1] + np.sum(means, axis=0) / len(rows)

    def region_draws(self, regions: Regions, points: Array, rows: Indices) -> Array:
        """The sum of the frames' quantities (region, quantity, draw)."""
        which = slice(self.count(rows))
        parts = (self.draws(points, rows[each], which) for each in self.pieces(points, rows))
        return np.sum([regions.of_draws(frame) for part in parts for frame in part], 0, float)

    def difference(self, points: Array, first: Indices, second: Indices) -> Array:
        """The statistics (statistic, P) of the `first` frames' mean ratio less the `second`'s."""
        sets = [_spread_out(first), _spread_out(second)]
        which = slice(min(map(self.count, sets)))
        means = [
            sum(self.draws(points, rows[x], which).sum(0, float) for x in self.pieces(points, rows))
            / len(rows)
            for rows in sets
        ]
        return statistics(np.asarray(means[0] - means[1])).T


class FieldPosterior(SeriesPosterior):
    """Time courses times images, but for the frames that were solved alone."""

    @cached_property
    def _images(self) -> Images:
        return Images(*self.stored.arrays("images", "mean", "deviation", "noise"))

    def count(self, rows: Indices) -> int:
        """How many draws all these frames have."""
        return ALONE_DRAWS if len(self._alone(rows)[0]) else DRAWS

    def draws(self, points: Array, rows: Indices, which: slice) -> Array:
        """The ratio (frame, P, draw)."""
        ratios = np.exp(self._logs(rows, which))
        ratios[~self.frames.answered[rows]] = np.nan
        return self._at(points, ratios)

    def bounds(self, points: Array, rows: Indices) -> Array:
        """Exactly, since a linearised frame's log ratio is normal."""
        frames, found = self.frames, np.empty((3, len(rows), len(points)), np.float32)
        for each in pieces(frames.courses, len(rows), 200):
            at = rows[each]
            nodes = lognormal(*self._images.moments(frames.courses[at], frames.noise_factor[at]))
            ours, theirs = self._alone(at)
            nodes[:, ours] = self.stored.arrays("alone", "ratio")[0][theirs].swapaxes(0, 1)
            found[:, each] = self._at(points, nodes).swapaxes(1, 2)
        found[:, ~frames.answered[rows]] = np.nan
        return found

    def log_sums(self, points: Array, rows: Indices, weights: Array) -> Array:
        """Summing the courses first costs next to nothing."""
        which, total = slice(self.count(rows)), np.zeros(())
        for each in blocks(len(rows), 500):
            total = total + self._logs(rows[each], which, weights[:, each])
        return self._at(points, total)

    def _logs(self, rows: Indices, which: slice, weights: Array | None = None) -> Array:
        """(frame or sum, draw, node)."""
        frames, (ours, theirs) = self.frames, self._alone(rows)
        logs = self._images.draws(
            frames.courses[rows], frames.noise_factor[rows], self.numbers[rows], which, weights
        )
        if len(ours):
            ends, steps = self.stored.arrays("alone", "log_range", "draws")
            alone = unpacked(ends[theirs], steps[theirs, which])
            if weights is None:
                logs[ours] = alone
            else:
                logs += np.tensordot(weights[:, ours], alone, 1)
        return logs

    def _alone(self, rows: Indices) -> tuple[Indices, Indices]:
        """The places of such frames among `rows`, and in their own group."""
        numbers = self.stored.arrays("alone", "frame")[0]
        ours = np.flatnonzero(np.isin(self.numbers[rows], numbers))
        return ours, np.searchsorted(numbers, self.numbers[rows[ours]])

    def _at(self, points: Array, values: Array) -> Array:
        """(a, b, node) -> (a, P, b)."""
        key = points.tobytes()
        if key != vars(self).get("_key"):
            self._key, self._map = key, self.stored.basis.at(points).astype(np.float32)
        by_node = np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float32)
        found = self._map @ by_node.reshape(len(by_node), -1)
        return found.reshape(len(points), *values.shape[:2]).swapaxes(0, 1)


def _spread_out(rows: Indices) -> Indices:
    """Steps of the golden section keep time with no rhythm."""
    if len(rows) <= _MOST_AVERAGED:
        return rows
    shares = golden_sequence(np.arange(_MOST_AVERAGED))
    return rows[np.sort(shares * len(rows)).astype(int)]
