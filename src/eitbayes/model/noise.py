"""Gaussian noise on the readings, and what it leaves known about the body."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from eitbayes.arrays import Array, finite_array, positive_array, real_array
from eitbayes.errors import InputError
from eitbayes.linalg.dense import dense_if_faster, gram_matrix, inverse_and_volume, quadratic_forms
from eitbayes.model.readout import Readout


class Reduction(NamedTuple):
    """The estimate of `seen` in readings = design @ seen + noise. It holds all that they say."""

    estimate: Array  # (seen,) in V
    covariance: Array  # (seen, seen) in V²
    leftover: float  # the whitened sum of squares that no body could explain
    log_constant: float  # log density of the readings, less that of the estimate


class Regression(NamedTuple):
    """A reduction with its workings, over the columns of the design and then the shared errors."""

    reduction: Reduction
    columns: sparse.csr_array | Array  # (readings, columns), whitened
    coefficients: Array  # (columns,)
    covariance: Array  # (columns, columns)
    residual: Array  # (readings,), whitened

    @property
    def leverage(self) -> Array:
        """The share (readings,) of each fitted reading that comes from the reading itself."""
        return quadratic_forms(self.columns, self.covariance)


@dataclass(frozen=True)
class Noise:
    """A user's `covariance` of one recording's noise, in V²: a scalar, a diagonal or a matrix.

    With `unknown_scale`, a factor on it is integrated out. With `model_error`, the model's
    own error is estimated and added, which real instruments need.
    """

    covariance: ArrayLike
    unknown_scale: bool = False
    model_error: bool = False

    def __post_init__(self) -> None:
        if self.unknown_scale and self.model_error:
            raise InputError("noise: model_error already allows for more noise than is stated")

    @classmethod
    def from_frames(cls, frames: ArrayLike, averaged: int = 1) -> "Noise":
        """From repeats (frame, ...) of one body, for a recording that is a mean of `averaged`.

        Few frames cannot fix all correlations, so those are shrunk (Schäfer and Strimmer's rule).
        Repeats say nothing of the model's error, so that is estimated too.
        """
        values = np.atleast_1d(real_array(frames, "frames"))
        if len(values) < 3 or values.ndim < 2:
            raise InputError(f"frames: expected at least 3 frames, found shape {values.shape}")
        count = len(values)
        centred = np.nan_to_num(values - values.mean(axis=0)).reshape(count, -1)
        sd = centred.std(axis=0)
        if not sd.any():
            raise InputError("frames: expected frames that differ, found identical ones")
        white = centred / np.where(sd > 0, sd, 1.0)
        correlation = white.T @ white / count
        uncertainty = ((white**2).T @ white**2 / count - correlation**2) / (count - 1)
        apart = ~np.eye(len(sd), dtype=bool)
        shrink = np.clip(uncertainty[apart].sum() / np.sum(correlation[apart] ** 2), 0.01, 1.0)
        # Variances from few frames scatter widely, and a low one would be trusted most.
        pooled = np.median(sd[sd > 0]) ** 2
        sd = np.sqrt((count * sd**2 + 2 * pooled) / (count + 1))
        correlation = np.where(apart, (1 - shrink) * correlation, 1.0)
        return cls(correlation * np.outer(sd, sd) / averaged, model_error=True)


@dataclass(frozen=True)
class GaussianNoise:
    """Noise of covariance `own` + `shared` @ `shared`.T, in V².

    `own` is a diagonal (readings,) or a full matrix. Each column of `shared` (readings, errors)
    is one error, such as a channel's gain, that many readings have in common.
    """

    own: Array
    shared: sparse.csr_array | None = None

    @classmethod
    def checked(
        cls, covariance: ArrayLike, readout: Readout, name: str = "noise covariance"
    ) -> "GaussianNoise":
        """From one variance, a variance for each reading, or a full matrix.

        Vectors and matrices may cover the whole table of readings, those taken, or those in use.
        """
        present, taken = readout.present, ~readout.protocol.missing
        values, count = real_array(covariance, name), int(present.sum())
        if values.shape == present.shape != (count, count):
            values = values.ravel()
        for used in (present.ravel(), present[taken]):
            if values.ndim in (1, 2) and set(values.shape) == {used.size}:
                values = values[np.ix_(*[used] * values.ndim)]
        if values.shape in ((), (count,)):
            return cls(np.full(count, positive_array(values, name)))
        if values.shape != (count, count):
            raise InputError(
                f"{name}: expected one value, {count} or a {count} × {count} matrix, "
                f"found shape {values.shape}"
            )
        values = finite_array(values, name)
        if np.abs(values - values.T).max() > 1e-10 * np.abs(values).max():
            raise InputError(f"{name}: expected a symmetric matrix")
        if linalg.lapack.dpotrf(values)[1] != 0:
            raise InputError(f"{name}: expected a positive definite matrix")
        return cls(values)

    @property
    def variance(self) -> Array:
        """(readings,) in V²."""
        own = self.own if self.own.ndim == 1 else np.diag(self.own)
        return own if self.shared is None else own + (self.shared**2).sum(axis=1)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(count, readings) in V."""
        noise = (self._root @ rng.standard_normal((len(self.own), count))).T
        if self.shared is not None:
            noise += (self.shared @ rng.standard_normal((self.shared.shape[1], count))).T
        return noise

    def regress(self, design: sparse.csr_array, readings: Array) -> Regression:
        """Generalised least squares, with the shared errors as standard normal coefficients."""
        seen = design.shape[1]
        columns = design if self.shared is None else sparse.hstack([design, self.shared], "csr")
        columns = columns.toarray() if self.own.ndim == 2 else dense_if_faster(columns)
        columns, readings = self._whiten(columns), self._whiten(readings)
        precision = gram_matrix(columns)
        errors = np.arange(seen, len(precision))
        precision[errors, errors] += 1
        covariance, log_volume = inverse_and_volume(precision)
        coefficients = covariance @ (columns.T @ readings)
        residual = readings - columns @ coefficients
        leftover = float(residual @ residual + coefficients[seen:] @ coefficients[seen:])
        log_constant = (
            log_volume
            - np.log(self._root.diagonal()).sum()
            - (leftover + (len(readings) - seen) * np.log(2 * np.pi)) / 2
        )
        reduction = Reduction(coefficients[:seen], covariance[:seen, :seen], leftover, log_constant)
        return Regression(reduction, columns, coefficients, covariance, residual)

    @cached_property
    def _root(self) -> sparse.dia_array | Array:
        if self.own.ndim == 1:
            return sparse.diags_array(np.sqrt(self.own))
        return linalg.cholesky(self.own, lower=True)

    def _whiten(self, values: sparse.csr_array | Array) -> sparse.csr_array | Array:
        if self.own.ndim == 2:
            return linalg.solve_triangular(self._root, values, lower=True)
        if sparse.issparse(values):
            return sparse.diags_array(self.own**-0.5, format="csr") @ values
        return (values.T * self.own**-0.5).T
