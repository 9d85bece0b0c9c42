"""The joint posterior of a series as time courses times images.

In draw d, frame t has the log ratio Σ_k (course_tk + factor_t · noise_k · ε_tkd) · image_kd, where
the ε are standard normal and are the frame's own. All frames share the images, and so their errors.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from eitbayes.arrays import Array, Indices
from eitbayes.model.objects import INTERVAL
from eitbayes.results.regions import Regions

DRAWS = 200
SCORES = ndtri(INTERVAL)
_NORMALS, _STRIDE = 1_000_003, 618_031  # a prime, and its golden section


@dataclass(frozen=True)
class Images:
    """Of the log ratio, at the nodes of a basis."""

    mean: Array  # (course, node)
    deviation: Array  # (course, draw, node)
    noise: Array  # (course,)

    def draws(
        self, courses: Array, factor: Array, numbers: Indices, which: slice, weights: Array | None
    ) -> Array:
        """(frame, draw, node) for frames with these `numbers`, or their sums by `weights`.

        `which` are the draws wanted, and `weights` are (sum, frame).
        """
        count, draws = self.deviation.shape[:2]
        # Each frame reads its own stretch of one long table, so it need store no random numbers.
        own = sliding_window_view(_normals(), count * draws)[numbers * _STRIDE % _NORMALS]
        own = own.reshape(-1, count, draws)[..., which] * (factor[:, None] * self.noise)[..., None]
        amounts = (courses[..., None] + own).astype(np.float32)
        if weights is not None:
            amounts = np.tensordot(weights.astype(np.float32), amounts, 1)
        return (np.ascontiguousarray(amounts.transpose(2, 0, 1)) @ self._by_draw[which]).swapaxes(
            0, 1
        )

    def moments(self, courses: Array, factor: Array) -> tuple[Array, Array]:
        """The mean and standard deviation (frame, node)."""
        pairs = (courses[:, :, None] * courses[:, None]).reshape(len(courses), -1)
        variance = pairs @ self._covariance + np.outer(factor**2, self._own_variance)
        return courses @ self.mean, np.sqrt(np.maximum(variance, np.float32(1e-16)))

    def averaged(self, regions: Regions) -> "Images":
        """Of each region's mean."""
        weights = regions.weights.toarray().astype(np.float32)
        return Images(self.mean @ weights, self.deviation @ weights, self.noise)

    @cached_property
    def _by_draw(self) -> Array:
        return np.ascontiguousarray(self.mean + self.deviation.swapaxes(0, 1))

    @cached_property
    def _covariance(self) -> Array:
        """(course · course, node)."""
        by_node = np.ascontiguousarray(self.deviation.transpose(2, 0, 1))
        products = by_node @ by_node.swapaxes(1, 2) / np.float32(by_node.shape[2])
        return np.ascontiguousarray(products.reshape(len(products), -1).T)

    @cached_property
    def _own_variance(self) -> Array:
        return self.noise**2 @ (self.mean**2 + np.mean(self.deviation**2, axis=1))


def lognormal(centre: Array, sd: Array) -> Array:
    """The mean and the 90% bounds (3, ...) of a ratio whose log is normal."""
    return np.exp([centre + sd**2 / 2, *(centre + float(score) * sd for score in SCORES)])


def region_statistics(regions: Regions, centre: Array, sd: Array, region_sd: Array) -> Array:
    """(frame, region, quantity, statistic) of log ratios (frame, node) that are normal.

    The mean is by Gauss–Hermite quadrature at two points. The bounds are by the delta method, from
    the standard deviation (frame, region) of each region's mean log ratio.
    """
    weights = regions.weights.toarray().astype(np.float32)
    ratios = np.exp([centre - sd, centre + sd])
    found = []
    for values in (ratios[None], np.array([regions.fraction(ratios, x) for x in (-1, 1)])):
        means = values.mean(axis=1) @ weights  # (rule, frame, region)
        slope = (values[:, 1] - values[:, 0]).mean(axis=0) / (2 * sd) @ weights
        spread = np.hypot(slope * region_sd, means.std(axis=0))
        found.append(means.mean(axis=0)[..., None] + spread[..., None] * np.r_[0, SCORES])
    return np.stack(found, axis=2).astype(np.float32)


@cache
def _normals() -> Array:
    # The legacy generator's stream is frozen, so a stored result gives the same draws for ever.
    return np.random.RandomState(0).standard_normal(_NORMALS + 100 * DRAWS).astype(np.float32)
