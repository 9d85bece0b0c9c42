"""The readings of a series as changes from its reference, and their Gaussian model."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Mask, rms
from eitbayes.inference.instrument import estimate_instrument
from eitbayes.model.fields import LogGaussianField
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.results.linear import LinearModel, Spectrum

DRAWS = 400
# The model's error in a reading, as a share of the change that the prior expects of it.
_ERROR_SHARES = np.geomspace(0.01, 0.64, 7)
_NOISE_FACTORS = (1.0, 2.0, 4.0, 10.0, 30.0)  # Slow drift does not show between two frames.
_FLOOR = 0.3  # of the median reading; below it, readings change by differences and not ratios
_LEVEL_VARIANCE = 9.0
_LEAST_NOISE, _DROWNING = 2e-5, 10.0  # of a reading
_CONTACT_DRIFT = 10.0  # times that of the gains
_TANK_MISFIT, _WORST_MISFIT = 0.05, 0.25
_SKIN, _MOVEMENT = 0.015, 20.0  # of the body's width, and in amplitudes for each of misfit


class Diagonalised(NamedTuple):
    """A model about one body, at one share of error."""

    spectrum: Spectrum
    projector: Array  # (coordinate, readings)
    slopes: Array  # (readings, parameter)
    error: Array  # (readings,): the model's, as a standard deviation at amplitude 1
    share: float


@dataclass(frozen=True)
class Change:
    """The reference is taken for a uniform body, and each reading is scaled to make it one.

    Gains and the errors of the mesh then cancel. Readings are compared on a scale that is
    logarithmic above a floor, on which they are nearly linear in log conductivity.
    """

    predictor: Predictor  # θ is the level, then the field's modes
    readout: Readout
    reference: Array  # (readings,) in V
    uniform: Array  # the model's readings of it
    noise: GaussianNoise  # of a frame less the reference

    @classmethod
    def of(cls, predictor: Predictor, readout: Readout, reference: Array) -> Self:
        """With the least noise that any instrument has, until `with_noise` knows better."""
        packed = predictor.resistance(predictor.body(predictor.start[None]))[0]
        uniform = readout.read(packed)
        least = _LEAST_NOISE * np.hypot(uniform, rms(uniform) / 10)
        return cls(predictor, readout, reference, uniform, GaussianNoise(least**2))

    def under(self, field: type[LogGaussianField], modes: Array) -> Self:
        """The same readings, for a field with these `modes` (coefficient, parameter)."""
        old = self.predictor
        median = float(old.body(old.start[None]).conductivity[0, 0])
        prior = Prior(field(old.prior.basis, median, modes))
        return replace(self, predictor=Predictor(old.mesh, prior, old.nuisance))

    @property
    def floor(self) -> float:
        """In V. Under trigonometric measurements, most readings of a uniform disc are zero."""
        return _FLOOR * max(float(np.median(np.abs(self.uniform))), rms(self.uniform) / 10)

    @property
    def size(self) -> Array:
        """What a change in each reading (readings,) is a share of, in V."""
        return np.hypot(self.uniform, self.floor)

    def scaled(self, voltages: Array) -> Array:
        """What the model's body would have read, for frames (frame, readings)."""
        soft = (self.floor / 3) ** 2
        factor = (np.abs(self.uniform * self.reference) + soft) / (self.reference**2 + soft)
        return self.uniform + factor * (voltages - self.reference)

    def compressed(self, readings: Array) -> Array:
        """The change of the model's readings (..., readings), in V for a small one."""
        floor = self.floor
        return self.size * (np.arcsinh(readings / floor) - np.arcsinh(self.uniform / floor))

    def slope(self, readings: Array) -> Array:
        """The derivative of `compressed`."""
        return self.size / np.hypot(readings, self.floor)

    def predicted(self, theta: Array) -> Array:
        """The readings (frame, readings) of θ (frame, parameter)."""
        return self.readout.read(self.predictor.resistance(self.predictor.body(theta)))

    def linearised(self, theta: Array) -> tuple[Array, Array]:
        """The compressed readings of one θ, and their slopes (readings, parameter)."""
        packed, jacobian = self.predictor.linearise(theta)
        readings = self.readout.read(packed)
        slopes = self.slope(readings)[:, None] * self.readout.read(jacobian.T).T
        return self.compressed(readings), slopes

    def with_noise(self, step: Array, averaged: int, drift: float, contacts: Array) -> Self:
        """From a compressed `step` (readings,) between two frames, for a reference of `averaged`.

        `drift` is that of the gains. `contacts` (readings, L) are the slopes by log impedance.
        """
        step = step if step.any() else self.noise.draw(np.random.default_rng(0), 1)[0]
        found = estimate_instrument(self.readout, step, self.uniform, self.noise.own).noise
        share, rows = (1 + 1 / averaged) / 2, np.arange(len(step))
        shared = [np.sqrt(share) * found.shared] if found.shared is not None else []
        if drift:
            groups = (0 * rows, self.readout.channel, self.readout.pattern)
            shared += [sparse.csr_array((drift * self.uniform, (rows, each))) for each in groups]
            shared.append(sparse.csr_array(_CONTACT_DRIFT * drift * contacts))
        return replace(self, noise=GaussianNoise(share * found.own, sparse.hstack(shared, "csr")))

    @property
    def misfit(self) -> float:
        """How far the reference is from a uniform body, as a share of a reading."""
        return min(rms(self.compressed(self.reference) / self.size), _WORST_MISFIT)

    @property
    def distortion(self) -> float:
        """The less uniform the reference, the less sure the size of a change in each place."""
        return _TANK_MISFIT + 1.6 * self.misfit

    @property
    def error_shares(self) -> Array:
        """Those worth trying. An image can mimic a wrong body's error, and so hide it."""
        return _ERROR_SHARES[self.misfit < 1.6 * _ERROR_SHARES]


def with_moving_wall(change: Change, modes: Array) -> tuple[Change, Array]:
    """With more `modes`, for the model alone, if the body is far from uniform.

    Such a body is alive or yields, and a wall that moves reads like a change in a thin skin.
    """
    old, mesh = change.predictor, change.predictor.mesh
    points, wall = old.prior.basis.points, mesh.nodes[mesh.boundary].mean(axis=1)
    skin = ~mesh.contains(points) | (KDTree(wall).query(points)[0] < _SKIN * mesh.bounding_cube[1])
    if (strength := _MOVEMENT * (change.misfit - _TANK_MISFIT)) <= 0:
        return change, modes
    modes = np.column_stack([modes, strength * np.eye(len(points))[:, skin]])
    return change.under(LogGaussianField, modes), modes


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
