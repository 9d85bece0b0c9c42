"""The Gaussian model of a series' changes, in a basis that makes it diagonal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array, Mask
from eitbayes.results.linear import LinearModel, Spectrum
from eitbayes.timeseries.change import Change

DRAWS = 400
_NOISE_FACTORS = (1.0, 2.0, 4.0, 10.0, 30.0)  # Slow drift does not show between two frames.
_LEVEL_VARIANCE = 9.0
_ROUNDING = 1e-14  # keeps noiseless readings positive definite
_DROWNING = 10.0  # times a reading


class Diagonalised(NamedTuple):
    """A model about one body, at one share of error."""

    spectrum: Spectrum
    projector: Array  # (coordinate, readings)
    slopes: Array  # (readings, parameter)
    error: Array  # (readings,): the model's, as a standard deviation at amplitude 1
    share: float


class Reducer:
    """Turns readings into the fewer numbers that any body can give, and diagonalises models."""

    def __init__(self, change: Change, factor: float = 1.0):
        self.change, self.factor, design = change, factor, change.readout.design
        fit = change.noise.regress(design, change.uniform)
        self.matrix = (fit.columns @ fit.covariance[:, : design.shape[1]]).T / change.noise.own**0.5
        self.noise = factor * fit.reduction.covariance

    def covariance(self, variance: Array) -> Array:
        """That of the reduced readings, for independent errors (readings,)."""
        return (self.matrix * variance) @ self.matrix.T

    def without(self, unused: Mask) -> "Reducer":
        """With some readings (readings,) left out, by giving them noise that drowns them."""
        noise = self.change.noise
        noise = replace(noise, own=noise.own + (_DROWNING * self.change.size * unused) ** 2)
        return Reducer(replace(self.change, noise=noise), self.factor) if unused.any() else self

    def diagonalised(self, slopes: Array, share: float) -> Diagonalised:
        """The model whose compressed readings have these `slopes` (readings, parameter)."""
        error, reduced = share * np.linalg.norm(slopes[:, 1:], axis=1), self.matrix @ slopes
        noise = self.noise + _LEVEL_VARIANCE * np.outer(reduced[:, 0], reduced[:, 0])
        noise += _ROUNDING * np.trace(noise) * np.eye(len(noise))
        signal = reduced[:, 1:] @ reduced[:, 1:].T + self.covariance(error**2)
        spread, vectors = linalg.eigh(signal, noise, check_finite=False)
        gain = reduced.T @ vectors
        gain[0] *= _LEVEL_VARIANCE
        spectrum = Spectrum(gain, np.maximum(spread, 0.0))
        return Diagonalised(spectrum, vectors.T @ self.matrix, slopes, error, share)

    def best_for(self, slopes: Array, frames: Array) -> tuple["Reducer", Diagonalised]:
        """The noise and share of error that best explain compressed frames (frame, readings)."""
        shares = self.change.error_shares
        models = [self.diagonalised(slopes, share) for share in shares]
        evidence = [
            [each.spectrum.log_evidence(frames @ each.projector.T, factor).sum() for each in models]
            for factor in _NOISE_FACTORS
        ]
        factor, share = np.unravel_index(np.argmax(evidence), np.shape(evidence))
        reducer = Reducer(self.change, _NOISE_FACTORS[factor])
        return reducer, reducer.diagonalised(slopes, shares[share])

    def simulations(self, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Draws of θ with a level of 0, of standard normal errors, and of the noise."""
        theta = rng.standard_normal((DRAWS, self.change.predictor.size))
        errors = rng.standard_normal((DRAWS, len(self.change.uniform)))
        noise = np.sqrt(self.factor) * self.change.noise.draw(rng, DRAWS)
        theta[:, 0] = 0
        return theta - theta.mean(axis=0), errors - errors.mean(axis=0), noise - noise.mean(axis=0)


def linear_model(
    found: Diagonalised, modes: Array, simulations: tuple[Array, Array, Array], distortion: float
) -> LinearModel:
    """With the draws of `Reducer.simulations`."""
    theta, errors, noise = simulations
    signal = theta @ (found.projector @ found.slopes).T + errors @ (found.projector * found.error).T
    return LinearModel(found.spectrum, modes, theta, signal, noise @ found.projector.T, distortion)
