"""The density of the readings, as a function of the packed resistance matrix."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eitbayes.arrays import Array
from eitbayes.linalg.dense import whitener
from eitbayes.model.noise import Reduction
from eitbayes.model.readout import Readout


class Likelihood(Protocol):
    """All batches are (batch, packed)."""

    @property
    def weights(self) -> Array:
        """W (rows, packed), where W.T @ W is the information about the resistance matrix."""

    def log_density(self, packed: Array) -> Array:
        """(batch,)."""

    def with_gradient(self, packed: Array) -> tuple[Array, Array]:
        """The log density, and its gradient."""


@dataclass(frozen=True)
class GaussianLikelihood:
    """log density = `constant` − ½ |`weights` @ packed − `target`|²."""

    weights: Array
    target: Array
    constant: float

    @classmethod
    def reduced(cls, readout: Readout, reduction: Reduction, offset: Array) -> "GaussianLikelihood":
        """For readings that are predicted as `readout.read(packed + offset)`."""
        root = whitener(reduction.covariance)
        weights = root @ readout.projection
        normaliser = np.log(np.diag(root)).sum() - len(root) / 2 * np.log(2 * np.pi)
        target = root @ reduction.estimate - weights @ offset
        return cls(weights, target, reduction.log_constant + normaliser)

    def residual(self, packed: Array) -> Array:
        """(batch, rows), standard normal if the model is right."""
        return self.target - packed @ self.weights.T

    def log_density(self, packed: Array) -> Array:
        """(batch,)."""
        return self.constant - 0.5 * np.sum(self.residual(packed) ** 2, axis=1)

    def with_gradient(self, packed: Array) -> tuple[Array, Array]:
        """The log density, and its gradient."""
        residual = self.residual(packed)
        return self.constant - 0.5 * np.sum(residual**2, axis=1), residual @ self.weights
