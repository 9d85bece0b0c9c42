"""A linear Gaussian model of a change, diagonalised so that any amplitude costs the same.

A frame enters as coordinates whose noise is white, and in which a field of amplitude a, with
the model's error in proportion to it, has the variances a² · spread. θ is an overall level,
which is left free, and then the weights of the field's modes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from eitbayes.arrays import Array, Indices
from eitbayes.model.objects import INTERVAL

AMPLITUDES = np.geomspace(3e-4, 3.0, 41)  # standard deviations of the field's log conductivity
# Real changes have edges, and so more of the detail that no reading sees than a smooth field has.
_SHARPER = 1.6
LEVEL_ERROR = 0.01  # of an even change, since the contacts that do not follow it are not exact


class Spectrum(NamedTuple):
    """What an estimate needs."""

    gain: Array  # (parameter, coordinate)
    spread: Array  # (coordinate,)

    def log_evidence(self, coordinates: Array, noise: float = 1.0) -> Array:
        """Of frames (frame, coordinate), with all amplitudes equally likely."""
        return logsumexp(self._log_densities(coordinates, noise), axis=1)

    def amplitude(self, coordinates: Array, noise: float = 1.0) -> Indices:
        """Each frame's place in `AMPLITUDES`: the root mean square of those that explain it."""
        squared = softmax(self._log_densities(coordinates, noise), axis=1) @ AMPLITUDES**2
        return np.searchsorted(AMPLITUDES[1:] * AMPLITUDES[:-1], squared)

    def estimate(self, coordinates: Array, amplitude: Array | float, noise: float = 1.0) -> Array:
        """The posterior mean θ (frame, parameter), for one amplitude or one a frame."""
        squared = np.reshape(amplitude, (-1, 1)) ** 2
        theta = (coordinates / (squared * self.spread + noise)) @ self.gain.T
        theta[:, :1] *= noise
        theta[:, 1:] *= squared
        return theta

    def _log_densities(self, coordinates: Array, noise: float) -> Array:
        variances = np.outer(self.spread, AMPLITUDES**2) + noise
        return -(coordinates**2 @ (1 / variances) + np.log(variances).sum(axis=0)) / 2


class LinearModel(NamedTuple):
    """A spectrum, and simulated frames from which the errors of its estimates follow."""

    spectrum: Spectrum
    modes: Array  # (node, parameter) of log conductivity; the first is the level's
    theta: Array  # (draw, parameter) of amplitude 1
    signal: Array  # (draw, coordinate): what those give, with the model's error
    noise: Array  # (draw, coordinate)
    distortion: float  # the share by which a wrong body may scale the field, place by place

    def errors(self, amplitude: float, noise: float = 1.0) -> tuple[Array, Array]:
        """Posterior draws (node, draw) of log conductivity about its mean, in two parts.

        The first is common to similar frames. The second is due to the noise.
        """
        unseen = _SHARPER * (self.theta - self.spectrum.estimate(self.signal, amplitude, noise))
        noisy = self.spectrum.estimate(self.noise, amplitude, noise)
        return self.modes @ (amplitude * unseen.T), self.modes @ (np.sqrt(noise) * noisy.T)

    def field(self, theta: Array) -> Array:
        """The log conductivity (frame, node) of θ (frame, parameter), without the level."""
        return theta[:, 1:] @ self.modes[:, 1:].T

    def sd(self, amplitude: float, field: Array, noise: float = 1.0) -> Array:
        """Of the log conductivity (frame, node) of frames that have one amplitude."""
        return np.hypot(np.add(*self.errors(amplitude, noise)).std(axis=1), self.distortion * field)


def lognormal(centre: Array, sd: Array) -> Array:
    """The mean and the 90% bounds (3, ...) of a ratio whose log is normal."""
    return np.exp([centre + sd**2 / 2, *(centre + ndtri(share) * sd for share in INTERVAL)])
