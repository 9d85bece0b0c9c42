"""A series as a few time courses, each times one change of the readings.

They are the singular vectors, above the noise, of frames that are whitened by it. Noise and
courses are found in turn, as in factor analysis.
"""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.linalg.dense import gram_matrix
from eitbayes.timeseries.levels import LEAST_NOISE

FEW = 32  # frames, each of which then gets a course
_MOST, _ROUNDS = 64, 6
_PRIOR_FRAMES = 4  # the weight of the noise that was known before
_NEGLIGIBLE = 1e-4


class Courses(NamedTuple):
    """Over the frames that gave them, courses are orthogonal and have an rms of 1."""

    changes: Array  # (course, readings)
    means: Array  # (course,)
    variance: Array  # (readings,) of one frame's noise
    frames: Array  # (readings,): how many have each

    @classmethod
    def of(cls, sample: Array, variance: Array) -> "Courses":
        """From changes (frame, readings), NaN where missing, and their noise's rough `variance`."""
        missing, (count, width) = np.isnan(sample), sample.shape
        frames, filled, known = count - missing.sum(axis=0), np.nan_to_num(sample), variance
        if count <= FEW:
            courses = _leading(filled / np.sqrt(variance), _NEGLIGIBLE)
        else:  # The noise starts too high, lest a noisy reading become a course.
            variance = np.maximum(np.diff(filled, axis=0).var(axis=0) / 2, variance)
        for _ in range(_ROUNDS * (count > FEW)):
            # The largest singular value of noise alone (Marchenko and Pastur), and its scatter.
            edge = np.sqrt(count) + np.sqrt(width) + min(count, width) ** (-1 / 6) * 2
            courses = _leading(filled / np.sqrt(variance), edge)
            fitted = courses @ (courses.T @ filled / count)
            filled, rank = np.where(missing, fitted, filled), courses.shape[1]
            freedom = frames * (1 - rank / count) * (1 - rank / width)
            squares = np.sum((filled - fitted) ** 2, axis=0) + _PRIOR_FRAMES * known
            variance = np.maximum(squares / (freedom + _PRIOR_FRAMES), LEAST_NOISE**2)
        changes = courses.T @ filled / max(count, 1)
        return cls(changes, courses.sum(axis=0) / max(count, 1), variance, frames)

    @property
    def noise(self) -> Array:
        """The standard deviation (course,) that a frame's own noise gives each.

        With few frames, that noise is already part of the `changes`.
        """
        share = max(1 - len(self.means) / max(self.frames.max(), 1), 0.0)
        return np.sqrt(share / (self.changes**2 @ (1 / self.variance)))

    def project(self, changes: Array) -> tuple[Array, Array, Array]:
        """The courses (frame, course) of changes (frame, readings), NaN where missing.

        Then for each frame, the factor by which its gaps raise the noise, and the rms of what is
        left over, in units of the noise.
        """
        missing, white = np.isnan(changes), self.changes / np.sqrt(self.variance)
        sizes = np.linalg.norm(white, axis=1)
        axes, values = white / sizes[:, None], np.nan_to_num(changes) / np.sqrt(self.variance)
        normal, pulls = gram_matrix(axes.T), values @ axes.T
        courses, factor = pulls @ np.linalg.inv(normal), np.ones(len(changes))
        for frame in np.flatnonzero(missing.any(axis=1)):
            # The courses' own spread stands in where the gaps leave one open.
            lost = gram_matrix(axes[:, missing[frame]].T)
            covariance = np.linalg.inv(normal - lost + np.diag(sizes**-2))
            courses[frame] = covariance @ pulls[frame]
            factor[frame] = np.sqrt(np.diag(covariance).max(initial=1.0))
        squares = np.sum((values - courses @ axes) ** 2, axis=1, where=~missing)
        freedom = np.maximum(np.sum(~missing, axis=1) - len(sizes), 1)
        return courses / sizes, factor, np.sqrt(squares / freedom)


def _leading(white: Array, edge: float) -> Array:
    """The left singular vectors (frame, course) whose values exceed `edge`, with an rms of 1."""
    is_tall = len(white) > white.shape[1]
    squares, vectors = np.linalg.eigh(gram_matrix(white if is_tall else white.T))
    least = max(edge**2, 1e-12 * squares.max(initial=0.0))
    kept = np.flatnonzero(squares > least)[::-1][: min(_MOST, max(FEW, len(white) // 2))]
    vectors = white @ vectors[:, kept] / np.sqrt(squares[kept]) if is_tall else vectors[:, kept]
    return vectors * np.sqrt(len(white))
