"""Targets with exact answers, and the one test that every sampler must pass on them."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from eitbayes import montecarlo as mc

MEAN = np.array([1.0, -2.0, 0.5])
COVARIANCE = np.array([[1.0, 0.8, -0.1], [0.8, 1.5, 0.2], [-0.1, 0.2, 0.3]])


@dataclass(frozen=True)
class Mixture:
    """Gaussians of one covariance, cut to a box."""

    means: np.ndarray
    weights: tuple = (1.0,)
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf

    def with_gradient(self, position):
        offsets = position[:, None] - self.means
        pulls = -offsets @ np.linalg.inv(COVARIANCE)
        terms = np.log(self.weights) + np.sum(offsets * pulls, axis=2) / 2
        gradient = np.einsum("bk,bkp->bp", softmax(terms, axis=1), pulls)
        return np.where(self._inside(position), logsumexp(terms, axis=1), -np.inf), gradient

    def __call__(self, position):
        return self.with_gradient(position)[0]

    def exact(self, rng, count):
        centres = self.means[rng.choice(len(self.means), 8 * count, p=self.weights)]
        draws = centres + rng.multivariate_normal(np.zeros(3), COVARIANCE, 8 * count)
        return draws[self._inside(draws)][:count]

    def moments(self):
        """The expectations of `statistics`, by Gauss–Legendre quadrature."""
        nodes, weights = np.polynomial.legendre.leggauss(70)
        low = np.maximum(self.low, self.means.min(axis=0) - 7 * np.sqrt(np.diag(COVARIANCE)))
        high = np.minimum(self.high, self.means.max(axis=0) + 7 * np.sqrt(np.diag(COVARIANCE)))
        index = np.indices((70, 70, 70)).reshape(3, -1).T
        points = low + (high - low) * (nodes[index] + 1) / 2
        return softmax(self(points) + np.log(weights[index]).sum(axis=1)) @ statistics(points)

    def _inside(self, position):
        return ((position >= self.low) & (position <= self.high)).all(axis=1)


TARGETS = {
    "correlated": Mixture(MEAN[None]),
    "truncated": Mixture(MEAN[None], low=np.array([0.5, -3, -1]), high=np.array([3, 0, 1.0])),
    "two modes": Mixture(np.array([MEAN, MEAN + np.array([0, 0, 6])]), (0.3, 0.7)),
}
# Wide enough for any of the targets, and centred on none.
WIDE = mc.StudentT(np.array([1.3, -1.6, 2.0]), mc.Metric(np.diag([1.2, 1.4, 2.5])), 6.0)


def statistics(position):
    """First and second moments about MEAN, (..., 9)."""
    centred = position - MEAN
    i, j = np.triu_indices(3)
    return np.concatenate([centred, centred[..., i] * centred[..., j]], axis=-1)


def assert_within_error(values, expected):
    """Means of (chain, draw, quantity) within four standard errors, each under 5% of the sd."""
    error = mc.monte_carlo_error(values)
    assert (error < 0.05 * values.std(axis=(0, 1))).all(), "too few effective draws to tell"
    assert (np.abs(values.mean(axis=(0, 1)) - expected) < 4 * error).all(), "a mean is wrong"


def assert_invariant(kernel, target, rng):
    """Exact draws stay exact after a step, by rank tests at a family-wise level of 1%."""
    before = target.exact(rng, 8000)
    after = kernel(rng, kernel.state(before), 1)[0].position
    assert (after != before).any(axis=1).mean() > 0.03, "the kernel hardly moves"
    moved, fresh = (
        np.column_stack([statistics(each), target(each)])
        for each in (after, target.exact(rng, 40_000))
    )
    assert stats.ks_2samp(moved, fresh).pvalue.min() > 0.01 / moved.shape[1], "draws are not exact"
