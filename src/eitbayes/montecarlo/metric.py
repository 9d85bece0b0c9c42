"""The shape of the target, as a kernel assumes it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.linalg.dense import inverse, whitener
from eitbayes.linalg.tiles import Product
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.shipping import Shared

Curvature = Callable[[Array], Array]  # (parameter,) -> a positive definite negative Hessian

# Neighbouring warm-up draws are correlated, so this many count as one.
_DRAWS_PER_INDEPENDENT = 2


@dataclass(frozen=True)
class Metric(Shared):
    """A covariance root @ root.T. A row of white noise times root.T is a step of that shape."""

    root: Array

    @classmethod
    def from_curvature(cls, curvature: Array) -> "Metric":
        """The covariance of a Gaussian with this negative Hessian."""
        return cls(whitener(curvature).T)

    @classmethod
    def averaged(cls, curvature: Curvature, points: Array, mapper: Mapper) -> "Metric":
        """The mean of the Gaussians' covariances at `points` (point, parameter) of the target.

        Where the target bends, its narrow directions turn from point to point. It is then about
        this wide, and far wider than its mean curvature says.
        """
        covariances = mapper(lambda point: inverse(curvature(point)), points)
        return cls(np.linalg.cholesky(sum(covariances) / len(points)))

    @cached_property
    def covariance(self) -> Array:
        """(parameter, parameter)."""
        return self.root @ self.root.T

    @cached_property
    def whitening(self) -> Array:
        """The inverse of the root."""
        return np.linalg.inv(self.root)

    @cached_property
    def log_volume(self) -> float:
        """The log determinant of the root."""
        return float(np.linalg.slogdet(self.root)[1])

    def region(self, position: Array) -> Indices:
        """It is the same everywhere: see `Patchwork`."""
        return np.zeros(len(position), dtype=int)

    def times(self, rows: Array, matrix: Callable[["Metric"], Array], region: Indices) -> Array:
        """rows @ matrix(this metric)."""
        return rows @ matrix(self)

    def velocity(self, momentum: Array, region: Indices) -> Array:
        """momentum @ covariance, for a few rows."""
        return self._times_covariance(momentum)

    @cached_property
    def _times_covariance(self) -> Product:
        return Product(self.covariance)

    def corrected_by(self, draws: Array) -> "Metric":
        """Move towards the covariance of `draws` (draw, parameter), as far as they justify.

        If this metric were right, the draws' whitened variances would still scatter between
        the Marchenko–Pastur edges. Only what lies beyond those edges is believed, less its bias.
        """
        white = (draws - draws.mean(axis=0)) @ self.whitening.T
        variances, directions = np.linalg.eigh(white.T @ white / len(draws))
        crowding = _DRAWS_PER_INDEPENDENT * draws.shape[1] / len(draws)
        beyond = np.abs(np.sqrt(np.abs(variances)) - 1) > np.sqrt(crowding)
        # A true variance v is seen as v + crowding · v / (v − 1).
        middle = (variances + 1 - crowding) / 2
        true = middle + np.sign(variances - 1) * np.sqrt(np.maximum(middle**2 - variances, 0.0))
        return Metric(
            self.root @ directions * np.sqrt(np.where(beyond, np.maximum(true, 1e-4), 1.0))
        )


@dataclass(frozen=True)
class Patchwork:
    """A metric for each `region` of the space, over its own `columns`. The others do not move."""

    metrics: list[Metric]
    columns: list[Indices]
    region: Callable[[Array], Indices]  # of positions (chain, parameter)

    def times(self, rows: Array, matrix: Callable[[Metric], Array], region: Indices) -> Array:
        """Each row @ matrix(the metric of its region)."""
        product = np.zeros_like(rows)
        for index in set(region.tolist()):
            at = np.flatnonzero(region == index)[:, None], self.columns[index]
            product[at] = rows[at] @ matrix(self.metrics[index])
        return product

    def velocity(self, momentum: Array, region: Indices) -> Array:
        """Each row @ the covariance of its region."""
        return self.times(momentum, lambda each: each.covariance, region)
