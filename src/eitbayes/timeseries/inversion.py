"""One change, inverted by a linear Gaussian model whose levels are its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, rms
from eitbayes.linalg.dense import gram_matrix
from eitbayes.rig.flat_shape import LEVELS
from eitbayes.rig.model_errors import NETWORK_CHANGE
from eitbayes.shipping import Shared
from eitbayes.timeseries.levels import (
    FREE_LEVEL,
    LEAST_NOISE,
    STEPS,
    Evidence,
    Reduced,
    fit_levels,
    reduced,
)
from eitbayes.timeseries.rig_errors import MOVING, SeriesRig

_CONTACT_DRIFT = 0.15  # in its log, as in one frame


class Normals(NamedTuple):
    """Standard normal numbers for draws, by which other changes have the same ones."""

    rig: Array  # (draw, error): all changes
    body: Callable[[tuple[int, int]], Array]  # similar changes. It takes a shape.
    own: Generator  # none


@dataclass(frozen=True)
class Inversion:
    """The posterior of θ, for change = slopes @ θ + errors. Its arrays are over the `seen`."""

    matrix: Array  # (seen, readings)
    noise: Array  # (seen, seen)
    values: Array
    slopes: Array  # (seen, parameter)
    spread: Array  # (parameter,) of the prior
    evidence: Evidence
    shared: Array  # (seen, error): errors that other changes have too

    @cached_property
    def gain(self) -> Array:
        """(parameter, seen)."""
        return self.spread[:, None] ** 2 * (self.slopes.T @ self.evidence.precision)

    @property
    def theta(self) -> Array:
        """The posterior mean."""
        return self.gain @ self.values

    @cached_property
    def errors(self) -> Array:
        """The covariance of all that is not θ."""
        return self.evidence.covariance - gram_matrix((self.slopes * self.spread).T)

    def simulated(self, normals: Normals) -> tuple[Array, Array]:
        """Draws of θ over its `spread` (draw, parameter), and of all errors (draw, seen)."""
        count, seen = len(normals.rig), len(self.values)
        theta, errors = np.split(normals.body((count, len(self.spread) + seen)), [-seen], axis=1)
        errors = errors @ root_of(self.errors - self.noise - gram_matrix(self.shared.T)).T
        errors += normals.own.standard_normal((count, seen)) @ root_of(self.noise).T
        return theta, errors + normals.rig[:, : self.shared.shape[1]] @ self.shared.T

    def deviations(self, normals: Normals) -> Array:
        """Draws (draw, parameter) about the mean, each the error made on a simulated change."""
        white, errors = self.simulated(normals)
        theta = self.spread * white
        return theta - (theta @ self.slopes.T + errors) @ self.gain.T


class Inverter(Shared):
    """A change is a smooth field, and errors of the network, gains, contacts and a moving wall."""

    def __init__(self, rig: SeriesRig):
        self.rig, basis = rig, rig.change.reciprocal
        self.slopes = basis.T @ rig.slopes
        self._network = _network(basis.T, rig.slopes)
        self._others = [gram_matrix(each.T @ basis) for each in (rig.change.contacts, *rig.motions)]

    def reduced_at_any_size(self, change: Array, variance: Array) -> Reduced:
        """Only on a linear scale does a large change obey superposition, so it is judged there."""
        base = self.rig.change
        readings = base.floor * np.sinh(change + np.arcsinh(base.uniform / base.floor))
        shrinking = np.nan_to_num(base.size * base.slope(readings), nan=1.0)
        return reduced(base.reciprocal, (readings - base.uniform) / base.size, variance, shrinking)

    def greatest(self, reduction: Reduced, rigid: bool, ceiling: float = np.inf) -> Array:
        """The variances (term,) that a body's terms may reach. A `rigid` one has no motions.

        A gradient in σ reads much as gains do that obey reciprocity. Real gains break it as much as
        they obey it, so they can be no larger than its breach.
        """
        gain = np.hypot(reduction.breach, LEAST_NOISE)
        moving = [LEVELS[x].greatest / LEVELS[x].first for x in MOVING[: len(self.rig.motions)]]
        others = [_CONTACT_DRIFT] if rigid else [np.inf, *moving]
        return np.square([ceiling, np.inf, gain, *others])

    def shapes(self, matrix: Array, slopes: Array | None) -> Array:
        """The covariances (term, seen, seen) at level 1, from the field's to the motions'."""
        seen = self.slopes if slopes is None else matrix @ slopes
        network = self._network if slopes is None else _network(matrix, slopes)
        # A field can mimic the least error of the network, so the evidence cannot ask for it.
        field = gram_matrix(seen[:, 1:].T) + NETWORK_CHANGE.level.least**2 * network
        return np.array([field, network, gram_matrix((matrix @ self.rig.gains).T), *self._others])

    def fit(
        self, change: Array, reduction: Reduced, slopes: Array | None = None,
        shared: Array | None = None, variances: Array | None = None, steps: int = STEPS,
        ceiling: float = np.inf, rigid: bool = False,
    ) -> Inversion:  # fmt: skip
        """`slopes` (readings, parameter) and `shared` errors (readings, error) are optional.

        The levels take up to `steps` from these `variances`. The amplitude has a `ceiling`.
        A `rigid` body's wall does not move, and its contacts only drift.
        """
        (matrix, noise, _), change = reduction, np.nan_to_num(change)
        values, seen = matrix @ change, self.slopes if slopes is None else matrix @ slopes
        common = np.zeros((len(values), 0)) if shared is None else matrix @ shared
        known = noise + gram_matrix(common.T)
        level = FREE_LEVEL * np.hypot(rms(values), rms(common) if common.size else 0.0)
        level = np.hypot(level, FREE_LEVEL * np.sqrt(np.diag(noise).min()))
        known += level**2 * np.outer(seen[:, 0], seen[:, 0])
        shapes = self.shapes(matrix, slopes)
        greatest = self.greatest(reduction, rigid, ceiling)
        shapes = shapes[: len(greatest)]
        evidence = fit_levels(values, known, shapes, variances, steps, greatest)
        spread = np.r_[level, np.full(seen.shape[1] - 1, np.sqrt(evidence.variances[0]))]
        return Inversion(matrix, noise, values, seen, spread, evidence, common)

    def invert(self, change: Array, variance: Array, shared: Array, distorted: bool) -> Inversion:
        """A small `change`. If it is to be `distorted` by the rig, a first estimate tells how."""
        reduction = reduced(self.rig.change.reciprocal, change, variance)
        first = self.fit(change, reduction, shared=shared)
        if not distorted:
            return first
        mean, columns = self.rig.distortion(first.theta)
        shared = np.hstack([shared, columns])
        return self.fit(change - mean, reduction, None, shared, first.evidence.variances)


def _network(matrix: Array, slopes: Array) -> Array:
    """Each reading has an error of its own, in proportion to the change that the prior expects."""
    return gram_matrix(matrix.T * np.linalg.norm(slopes[:, 1:], axis=1)[:, None])


def root_of(covariance: Array) -> Array:
    """Of a covariance that rounding may have left a little indefinite."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
