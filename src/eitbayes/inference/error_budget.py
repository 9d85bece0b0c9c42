"""All the errors of one set of readings: one covariance for the likelihood, verdict and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array, positive_array
from eitbayes.errors import InputError
from eitbayes.linalg.dense import quadratic_forms
from eitbayes.model.error_term import ErrorTerm
from eitbayes.model.likelihood import (
    DensityLikelihood,
    GaussianLikelihood,
    Likelihood,
    NoiseDensity,
    UnknownScaleLikelihood,
)
from eitbayes.model.noise import GaussianNoise, Noise, Reduction
from eitbayes.model.readout import Readout
from eitbayes.rig import model_errors
from eitbayes.rig.electronics import Instrument, estimate_instrument

StatedNoise = Noise | NoiseDensity


@dataclass(frozen=True)
class Errors:
    """`readings` (V) are a change if there is a `baseline`: the reference's packed resistance.

    Their errors are the `instrument`'s noise, and `terms` at their `levels`.
    """

    readout: Readout
    readings: Array
    baseline: Array | None
    instrument: Instrument
    stated: StatedNoise | None
    terms: tuple[ErrorTerm, ...]
    noise_alone: Reduction  # what the readings would say, were there no terms
    levels: Mapping[str, float] = field(default_factory=dict)  # by name, once they are fitted
    floors: Mapping[str, float] = field(default_factory=dict)  # least levels that are known
    mean: Array | float = 0.0  # (seen,) in V, of all the terms
    covariance: Array | float = 0.0  # (seen, seen) in V², of all the terms
    # The parts of both that are due to terms which are `is_fitted`.
    fitted_mean: Array | float = 0.0
    fitted_covariance: Array | float = 0.0
    scale: float = 1.0  # the fitted factor on a covariance of unknown scale

    @classmethod
    def of(
        cls, readout: Readout, readings: Array, baseline: Array | None, stated: StatedNoise | None,
        least_variance: Array | float = 0.0, terms: Sequence[ErrorTerm] = (),
    ) -> "Errors":  # fmt: skip
        """The noise as `stated` or estimated, any `terms`, and the rig's if those are estimated."""
        reduced = readout
        if not all(term.is_reciprocal for term in terms):
            readout = readout.unreduced()
        if stated is None:
            reference = None if baseline is None else readout.read(baseline)
            instrument = estimate_instrument(reduced, readings, reference, least_variance)
        else:
            noise = _gaussian(stated, readout, is_change=baseline is not None)
            instrument = Instrument(noise, {}, np.array([], dtype=int))
        if estimates_model_error(stated):
            alone = GaussianNoise(instrument.noise.own).regress(readout.design, 0 * readings)
            rig = model_errors.OF_ONE_RECORDING if baseline is None else model_errors.OF_A_CHANGE
            terms = [*rig, *terms, model_errors.ExtraNoise(alone.reduction.covariance)]
        noise_alone = instrument.noise.regress(readout.design, readings).reduction
        return cls(readout, readings, baseline, instrument, stated, tuple(terms), noise_alone)

    @property
    def unknown_scale(self) -> bool:
        """Whether a factor on the covariance is integrated out."""
        return isinstance(self.stated, Noise) and self.stated.unknown_scale

    @cached_property
    def reduction(self) -> Reduction:
        """What the readings say of the body, in spite of all their errors."""
        estimate, covariance, *rest = self.noise_alone
        return Reduction(estimate - self.mean, covariance + self.covariance, *rest)

    @cached_property
    def total_variance(self) -> Array:
        """Of all errors in each reading, (readings,) in V²."""
        return self._variance_with(self.covariance)

    @cached_property
    def variance(self) -> Array:
        """The same, of those that no fitted unknown of the rig explains."""
        return self._variance_with(self.covariance - self.fitted_covariance)

    def _variance_with(self, terms: Array | float) -> Array:
        noise = self.scale * self.instrument.noise.variance
        return (
            noise + quadratic_forms(self.readout.design, terms)
            if isinstance(terms, np.ndarray)
            else noise
        )

    def residual(self, predicted: Array) -> Array:
        """(..., readings) in V, for packed predictions, less the errors' mean."""
        seen = (self.readout.projection @ predicted.T).T + (self.mean - self.fitted_mean)
        return self.readings - (self.readout.design @ seen.T).T

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Errors (count, readings) in V, about their mean."""
        if isinstance(self.stated, NoiseDensity) and self.stated.draw:
            return self.stated.draw(rng, count)
        errors = np.sqrt(self.scale) * self.instrument.noise.draw(rng, count)
        if isinstance(self.covariance, np.ndarray):
            # A trace of the noise gives terms of low rank a Cholesky factor.
            root = np.linalg.cholesky(self.covariance + 1e-6 * self.noise_alone.covariance)
            errors += (self.readout.design @ (root @ rng.standard_normal((len(root), count)))).T
        return errors

    def mean_square(self, predicted: Array) -> float:
        """The mean whitened square of the residual, for a packed prediction and a scale of 1."""
        estimate, covariance, leftover, _ = self.reduction
        residual = estimate - self.readout.projection @ predicted
        return float(leftover + residual @ np.linalg.solve(covariance, residual)) / len(
            self.readings
        )

    def likelihood(self, offset: Array) -> Likelihood:
        """For readings that are predicted as `readout.read(packed + offset)`."""
        gaussian = GaussianLikelihood.reduced(self.readout, self.reduction, offset)
        if isinstance(self.stated, NoiseDensity):
            return DensityLikelihood(self.stated, self.readout, self.readings, offset, gaussian)
        if self.unknown_scale:
            leftover = self.reduction.leftover
            return UnknownScaleLikelihood(gaussian, leftover, len(self.readings), self.scale)
        return gaussian


def estimates_model_error(stated: StatedNoise | None) -> bool:
    """Whether the model's own error is allowed for. If not, the case is the classical one."""
    return stated is None or (isinstance(stated, Noise) and stated.model_error)


def _gaussian(stated: StatedNoise, readout: Readout, is_change: bool) -> GaussianNoise:
    if isinstance(stated, Noise):
        noise = GaussianNoise.checked(stated.covariance, readout)
        # A change carries the noise of both recordings.
        return GaussianNoise(2 * noise.own) if is_change else noise
    noise = GaussianNoise.checked(positive_array(stated.sd, "noise sd") ** 2, readout)
    sample = noise.draw(np.random.default_rng(0), 2)
    if np.shape(stated.log_density(sample)) != (2,):
        raise InputError("noise: expected log_density to give one value for each row")
    if stated.gradient is not None:
        step = 1e-6 * noise.draw(np.random.default_rng(1), 2)
        measured = (stated.log_density(sample + step) - stated.log_density(sample - step)) / 2
        terms = stated.gradient(sample) * step
        if not (np.abs(terms.sum(axis=1) - measured) < 1e-3 * np.linalg.norm(terms, axis=1)).all():
            raise InputError("noise: the gradient does not match finite differences of log_density")
    return noise
