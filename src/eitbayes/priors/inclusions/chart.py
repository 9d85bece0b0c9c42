"""A chart: what the sampler knows of the posterior about one layout.

That posterior is a thin, bent sheet. Given the loose parameters, such as contrasts and fine details
of outlines, the readings pin down the stiff ones. A Gaussian fits only once the bend is taken out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from eitbayes.arrays import Array, Indices
from eitbayes.linalg.dense import inverse, whitener
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.metric import Metric
from eitbayes.priors.inclusions.layout import Layout, moving, perturbed_modes

_ROUGH_DRAWS = 4
_STIFF = 3.0  # a curvature, where the prior's is 1


@dataclass(frozen=True, eq=False)
class Chart:
    """The `metric` and the mean `curvature` are over the `columns` of θ that move."""

    layout: Layout
    columns: Indices
    draws: Array  # a few rough ones, (draw, parameter)
    centre: Array  # a whole θ
    metric: Metric
    curvature: Array
    compensation: Array  # (cell, column): the step that best makes up for a rise in log σ

    @cached_property
    def flat_covariance(self) -> Array:
        """That of the sheet without its bend: as wide as the metric, and as thin as it is."""
        covariance, (stiff, loose) = self.metric.covariance.copy(), self._split
        explained = self._slope @ covariance[np.ix_(loose, stiff)]
        covariance[np.ix_(stiff, stiff)] = explained + self._root @ self._root.T
        return covariance

    def flattened(self, theta: Array) -> Array:
        """One θ with its stiff parameters where a flat sheet would put them."""
        (stiff, loose), flat = (self.columns[each] for each in self._split), theta.copy()
        flat[stiff] = self.centre[stiff] + self._slope @ (theta - self.centre)[loose]
        return flat

    def newton_step(self, gradient: Array) -> Array:
        """The step in the stiff parameters of one θ, were the curvature the mean one."""
        step, stiff = np.zeros_like(gradient), self.columns[self._split[0]]
        step[stiff] = self._root @ (gradient[stiff] @ self._root)
        return step

    @cached_property
    def _split(self) -> list[Indices]:
        """Stiffest first, until the rest is loose once those adapt to it."""
        _, order, count, _ = lapack.dpstrf(self.curvature, tol=_STIFF)
        return np.split(order - 1, [count])

    @cached_property
    def _slope(self) -> Array:
        covariance, (stiff, loose) = self.metric.covariance, self._split
        if not len(loose):
            return np.zeros((len(stiff), 0))
        return covariance[np.ix_(stiff, loose)] @ inverse(covariance[np.ix_(loose, loose)])

    @cached_property
    def _root(self) -> Array:
        return whitener(self.curvature[np.ix_(self._split[0], self._split[0])]).T


def chart(posterior: Posterior, layout: Layout, rng: Generator) -> Chart:
    """From the mean of some rough draws, and their mean curvature."""
    rough = perturbed_modes(posterior, layout, rng, _ROUGH_DRAWS)
    draws, columns = (
        np.array([each.theta for each in rough]),
        moving(posterior, range(len(layout.sites))),
    )
    curvature, centre = np.mean([each.curvature for each in rough], axis=0), draws.mean(axis=0)
    tangent, weights = posterior.predictor.linearise(centre), posterior.likelihood.weights
    white = weights @ tangent.jacobian[:, columns]
    compensation = -tangent.by_log @ (
        weights.T @ white @ inverse(np.eye(white.shape[1]) + white.T @ white)
    )
    metric = Metric(np.linalg.cholesky(np.mean([inverse(x.curvature) for x in rough], axis=0)))
    return Chart(layout, columns, draws, centre, metric, curvature, compensation)
