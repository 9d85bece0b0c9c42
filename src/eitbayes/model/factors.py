"""The factors of a prior: constraints, and regularising densities. All are batched."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import expit

from eitbayes.arrays import Array, Mask, finite_array, positive_array
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.linalg.dense import whitener

LEVEL_SPREAD = 1.0  # standard deviation of the log of an unknown background
MAX_DENSE_COEFFICIENTS = 4000


class Factor(ABC):
    """A density on σ (batch, coefficient), in S/m. Without `gradient`, no gradient is used."""

    @abstractmethod
    def log_density(self, sigma: Array) -> Array:
        """(batch,), up to a constant."""

    def gradient(self, sigma: Array) -> Array:
        """(batch, coefficient)."""
        raise NotImplementedError

    @property
    def has_gradient(self) -> bool:
        """Whether `gradient` is defined."""
        return type(self).gradient is not Factor.gradient


class Constraint:
    """1 where `allows(σ)` is true, and otherwise 0. It maps (batch, coefficient) to (batch,)."""

    def __init__(self, allows: Callable[[Array], Mask]):
        self.allows = allows


def bounds(low: float, high: float) -> Constraint:
    """Positivity: every coefficient lies from `low` to `high` S/m."""
    return Constraint(lambda sigma: (sigma.min(axis=1) >= low) & (sigma.max(axis=1) <= high))


class SumOfSquares(Factor):
    """A factor exp(−½ |residual(σ)|²), whose curvature follows from its slopes."""

    @abstractmethod
    def residual(self, sigma: Array) -> Array:
        """(batch, rows)."""

    @abstractmethod
    def slopes(self, sigma: Array) -> Array:
        """d residual / dσ at one σ, (rows, coefficient)."""

    def log_density(self, sigma: Array) -> Array:
        """(batch,)."""
        return -0.5 * np.sum(self.residual(sigma) ** 2, axis=1)

    def gradient(self, sigma: Array) -> Array:
        """(batch, coefficient)."""
        pairs = zip(self.residual(sigma), sigma, strict=True)
        return -np.array([residual @ self.slopes(each) for residual, each in pairs])


class Penalty(SumOfSquares):
    """exp(−|`matrix` @ (σ − `centre`)|²): Tikhonov's penalty. A scalar is a multiple of I."""

    def __init__(self, basis: Basis, matrix: ArrayLike, centre: ArrayLike):
        self._centre, self._root = finite_array(centre, "centre"), finite_array(matrix, "matrix")
        if self._root.ndim == 0:
            self._root = self._root * np.eye(len(_dense_points(basis)))
        self._root = np.sqrt(2) * self._root

    def residual(self, sigma: Array) -> Array:
        """(batch, rows)."""
        return (sigma - self._centre) @ self._root.T

    def slopes(self, sigma: Array) -> Array:
        """(rows, coefficient)."""
        return self._root


class Smoothness(SumOfSquares):
    """Gaussian smoothness: log σ is a Matérn field about the log of `background` (S/m).

    Points `length` m apart have a correlation of about a half, and one standard deviation
    multiplies σ by `contrast`. Unless the background is `known`, its level is free too.
    """

    def __init__(
        self, basis: Basis, background: float, length: float, contrast: float, known: bool = False
    ):
        points = _dense_points(basis)
        covariance = np.log(contrast) ** 2 * matern_correlation(points, points, length)
        self._root = whitener(covariance + (0.0 if known else LEVEL_SPREAD**2))
        self._precision, self._centre = self._root.T @ self._root, np.log(background)

    def residual(self, sigma: Array) -> Array:
        """(batch, coefficient)."""
        return (np.log(sigma) - self._centre) @ self._root.T

    def slopes(self, sigma: Array) -> Array:
        """(coefficient, coefficient)."""
        return self._root / sigma

    def gradient(self, sigma: Array) -> Array:
        """(batch, coefficient)."""
        return (self._centre - np.log(sigma)) @ self._precision / sigma


class AnomalySize(SumOfSquares):
    """A preference for bodies in which about `size` m² or m³ differs from `background` (S/m).

    A point counts, softly, from a ratio of `factor` on. The total is log-normal, and one standard
    deviation multiplies it by `spread`.
    """

    def __init__(
        self, mesh: Mesh, basis: Basis, background: float, size: float,
        spread: float = 1.3, factor: float = 1.5,
    ):  # fmt: skip
        areas = mesh.measures(mesh.cells) / mesh.depth
        self._shares = areas @ basis.at(mesh.cell_centres) / positive_array(size, "size")
        self._background, self._spread, self._edge = background, np.log(spread), np.log(factor)

    def residual(self, sigma: Array) -> Array:
        """(batch, 1)."""
        return np.log(self._anomalous(sigma)[0] @ self._shares)[:, None] / self._spread

    def slopes(self, sigma: Array) -> Array:
        """(1, coefficient)."""
        anomalous, slope = self._anomalous(sigma)
        return (self._shares * slope / (self._spread * anomalous @ self._shares))[None]

    def _anomalous(self, sigma: Array) -> tuple[Array, Array]:
        contrast = np.log(sigma / self._background) / self._edge
        share = expit(5 * (contrast**2 - 1))
        return share, 10 * share * (1 - share) * contrast / (self._edge * sigma)


def matern_correlation(first: Array, second: Array, length: float) -> Array:
    """The Matérn correlation of smoothness 3/2 between two sets of points."""
    distance = np.sqrt(3) * cdist(first, second) / length
    return (1 + distance) * np.exp(-distance) + 1e-10 * (distance == 0)


def exponential_correlation(first: Array, second: Array, length: float) -> Array:
    """That of smoothness 1/2, which regions with sharp borders in random places also have."""
    return 0.5 ** (cdist(first, second) / length)


def gaussian_correlation(first: Array, second: Array, length: float) -> Array:
    """That of unbounded smoothness, which diffusion leaves."""
    return 0.5 ** (cdist(first, second, "sqeuclidean") / length**2)


def _dense_points(basis: Basis) -> Array:
    if len(points := basis.points) > MAX_DENSE_COEFFICIENTS:
        raise InputError(
            f"this prior takes up to {MAX_DENSE_COEFFICIENTS} coefficients, found {len(points)}"
        )
    return points
