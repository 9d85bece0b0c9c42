"""Densities that are easy to draw from, as proposals."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.montecarlo.metric import Metric


class Distribution(Protocol):
    """What a proposal must offer."""

    def draw(self, rng: Generator, count: int) -> Array:
        """(count, parameter)."""

    def log_density(self, position: Array) -> Array:
        """(batch, parameter) -> (batch,), normalised."""


@dataclass(frozen=True)
class Uniform:
    """Uniform on the box from `low` to `high`, each (parameter,)."""

    low: Array
    high: Array

    def draw(self, rng: Generator, count: int) -> Array:
        """(count, parameter)."""
        return rng.uniform(self.low, self.high, (count, len(self.low)))

    def log_density(self, position: Array) -> Array:
        """(batch,)."""
        inside = ((position >= self.low) & (position <= self.high)).all(axis=1)
        return np.where(inside, -np.log(np.subtract(self.high, self.low)).sum(), -np.inf)


@dataclass(frozen=True)
class StudentT:
    """A multivariate t about `centre`, shaped by `metric`. With infinite `freedom`, a Gaussian."""

    centre: Array
    metric: Metric
    freedom: float = math.inf

    def draw(self, rng: Generator, count: int) -> Array:
        """(count, parameter)."""
        white = rng.standard_normal((count, len(self.centre)))
        if math.isfinite(self.freedom):
            white /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        return self.centre + white @ self.metric.root.T

    def log_density(self, position: Array) -> Array:
        """(batch,)."""
        size, freedom = len(self.centre), self.freedom
        squares = np.sum(((position - self.centre) @ self.metric.whitening.T) ** 2, axis=1)
        if not math.isfinite(freedom):
            return -(squares + size * math.log(2 * math.pi)) / 2 - self.metric.log_volume
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant -= size / 2 * math.log(freedom * math.pi) + self.metric.log_volume
        return constant - (freedom + size) / 2 * np.log1p(squares / freedom)


def gaussian(mean: Array, covariance: Array) -> StudentT:
    """The normal distribution of this mean (parameter,) and covariance."""
    return StudentT(np.asarray(mean, dtype=float), Metric(np.linalg.cholesky(covariance)))
