"""A series that was stored in format 1, which gives the numbers that it gave then.

That format holds no joint draws. It has one linear model, and for each frame its coordinates and
amplitude in that model. The constants below are part of the format.
"""

import numpy as np
from scipy.special import softmax

from eitbayes.arrays import Array, Indices, blocks
from eitbayes.errors import InputError
from eitbayes.results.courses import lognormal
from eitbayes.results.frames import Path
from eitbayes.results.series_posterior import SeriesPosterior

_AMPLITUDES = np.geomspace(3e-4, 3.0, 41)
_UNSEEN, _LEVEL_ERROR, _LEAST_NOISE = 1.6, 0.01, 0.1


class FormatOne(SeriesPosterior):
    """Bounds, means over time and differences."""

    def count(self, rows: Indices) -> int:
        """There are no draws."""
        raise InputError("this series was stored without its draws, in format 1. Run it again")

    def draws(self, points: Array, rows: Indices, which: slice) -> Array:
        """There are none."""
        return np.empty(self.count(rows))

    def bounds(self, points: Array, rows: Indices) -> Array:
        """The ratio's statistics (statistic, frame, P)."""
        to_points = self.stored.basis.at(points)
        parts = [[x @ to_points.T for x in self._nodes(rows[at])] for at in blocks(len(rows), 1000)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def average(self, rows: Indices) -> Array:
        """Only the error that is a frame's own averages away."""
        values = self.frames.regions[rows].astype(float)
        reach, own = values - values[..., :1], self._of_frames("own_noise")[rows, :, None, None]
        variance = np.mean(reach * np.sqrt(1 - own), 0) ** 2 + np.mean(reach**2 * own, 0) / len(
            rows
        )
        return values.mean(axis=0)[..., :1] + np.sqrt(variance) * [0, -1, 1]

    def difference(self, points: Array, first: Indices, second: Indices) -> Array:
        """Its error is that of a frame that holds the difference."""
        means = [
            sum(self._nodes(rows[at])[0].sum(axis=0) for at in blocks(len(rows), 1000)) / len(rows)
            for rows in (first, second)
        ]
        coordinates = self._of_frames("coordinates")
        apart = (coordinates[first].mean(axis=0) - coordinates[second].mean(axis=0))[None]
        noise = max(1 / len(first) + 1 / len(second), _LEAST_NOISE)
        variances = np.outer(self._model("spread"), _AMPLITUDES**2) + noise
        shares = softmax(-(apart[0] ** 2 @ (1 / variances) + np.log(variances).sum(axis=0)) / 2)
        grade = np.searchsorted(_AMPLITUDES[1:] * _AMPLITUDES[:-1], shares @ _AMPLITUDES**2)
        field = self._field(self._estimate(apart, _AMPLITUDES[grade], noise))[0]
        ends = lognormal(0 * field, self._sd(_AMPLITUDES[grade], field, noise))[1:] - 1
        nodes = means[0] - means[1] + np.vstack([0 * field, ends * np.mean(means, axis=0)])
        return nodes @ self.stored.basis.at(points).T

    def _nodes(self, rows: Indices) -> Array:
        grade, level = (self._of_frames(name)[rows] for name in ("amplitude_index", "level"))
        theta = self._estimate(self._of_frames("coordinates")[rows], _AMPLITUDES[grade], 1.0)
        sd = np.empty_like(field := self._field(theta))
        for each in np.unique(grade):
            sd[grade == each] = self._sd(float(_AMPLITUDES[each]), field[grade == each], 1.0)
        sd = np.hypot(sd, _LEVEL_ERROR * level[:, None])
        nodes = lognormal(field + (theta[:, 0] + level)[:, None], sd)
        numbers, redone = self.stored.arrays("redone", "frame", "ratio")
        other = self.frames.path[rows] != Path.LINEARISED
        nodes[:, other] = redone[np.searchsorted(numbers, self.numbers[rows[other]])].swapaxes(0, 1)
        return nodes

    def _estimate(self, coordinates: Array, amplitude: Array | float, noise: float) -> Array:
        squared = np.reshape(amplitude, (-1, 1)) ** 2
        theta = (coordinates / (squared * self._model("spread") + noise)) @ self._model("gain").T
        return np.hstack([noise * theta[:, :1], squared * theta[:, 1:]])

    def _field(self, theta: Array) -> Array:
        return theta[:, 1:] @ self._model("modes")[:, 1:].T

    def _sd(self, amplitude: float, field: Array, noise: float) -> Array:
        signal, noisy = (
            self._estimate(self._model(x), amplitude, noise) for x in ("signal", "noise")
        )
        errors = amplitude * _UNSEEN * (self._model("theta") - signal) + np.sqrt(noise) * noisy
        spread = np.std(self._model("modes") @ errors.T, axis=1)
        return np.hypot(spread, self._model("distortion") * field)

    def _model(self, name: str) -> Array:
        return self.stored.arrays("linear_model", name)[0]

    def _of_frames(self, name: str) -> Array:
        return self.stored.arrays("frames", name)[0]
