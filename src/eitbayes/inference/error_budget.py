"""All the errors of one set of readings, and the likelihood that they give."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array, positive_array
from eitbayes.errors import InputError
from eitbayes.inference.model_error import ModelError
from eitbayes.linalg.dense import quadratic_forms
from eitbayes.model.likelihood import (
    DensityLikelihood,
    GaussianLikelihood,
    Likelihood,
    NoiseDensity,
    UnknownScaleLikelihood,
)
from eitbayes.model.noise import GaussianNoise, Noise
from eitbayes.model.readout import Readout
from eitbayes.rig.electronics import Instrument, estimate_instrument

StatedNoise = Noise | NoiseDensity


@dataclass(frozen=True)
class Errors:
    """`readings` (V) are a change if there is a `baseline`: the reference's packed resistance."""

    readout: Readout
    readings: Array
    baseline: Array | None
    instrument: Instrument
    model_error: ModelError | None
    stated: StatedNoise | None
    scale: float = 1.0  # the fitted factor on a covariance of unknown scale
    unresolved: Array | None = None  # (packed, errors): what the mesh leaves open of the prior's θ

    @classmethod
    def of(
        cls,
        readout: Readout,
        readings: Array,
        baseline: Array | None,
        stated: StatedNoise | None,
        least_variance: Array | float = 0.0,
    ) -> "Errors":
        """The noise as `stated` or estimated, with the model's error at its first levels."""
        if stated is None:
            reference = None if baseline is None else readout.read(baseline)
            instrument = estimate_instrument(readout, readings, reference, least_variance)
        else:
            noise = _gaussian(stated, readout, is_change=baseline is not None)
            reduction = noise.regress(readout.design, readings).reduction
            instrument = Instrument(noise, reduction, {}, np.array([], dtype=int))
        estimated = stated is None or (isinstance(stated, Noise) and stated.model_error)
        model_error = ModelError.first(readout, instrument, baseline) if estimated else None
        return cls(readout, readings, baseline, instrument, model_error, stated)

    @property
    def unknown_scale(self) -> bool:
        """Whether a factor on the covariance is integrated out."""
        return isinstance(self.stated, Noise) and self.stated.unknown_scale

    @cached_property
    def variance(self) -> Array:
        """Of all errors in each reading, (readings,) in V²."""
        variance, design = self.scale * self.instrument.noise.variance, self.readout.design
        if self.model_error is None:
            return variance
        return variance + quadratic_forms(design, self.model_error.covariance)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Errors (count, readings) in V."""
        if isinstance(self.stated, NoiseDensity) and self.stated.draw:
            return self.stated.draw(rng, count)
        errors = np.sqrt(self.scale) * self.instrument.noise.draw(rng, count)
        if self.model_error is not None:
            root = np.linalg.cholesky(self.model_error.covariance)
            errors += (self.readout.design @ (root @ rng.standard_normal((len(root), count)))).T
        return errors

    def mean_square(self, predicted: Array) -> float:
        """The mean whitened square of the residual, for a packed prediction and the noise alone."""
        reduction = self.instrument.reduction
        residual = reduction.estimate - self.readout.projection @ predicted
        squares = reduction.leftover + residual @ np.linalg.solve(reduction.covariance, residual)
        return float(squares / len(self.readings))

    def likelihood(self, offset: Array) -> Likelihood:
        """For readings that are predicted as `readout.read(packed + offset)`."""
        reduction = self.instrument.reduction
        if self.model_error is not None:
            covariance = reduction.covariance + self.model_error.covariance
            if self.unresolved is not None:
                seen = self.readout.projection @ self.unresolved
                covariance = covariance + seen @ seen.T
            reduction = reduction._replace(covariance=covariance)
        gaussian = GaussianLikelihood.reduced(self.readout, reduction, offset)
        if isinstance(self.stated, NoiseDensity):
            return DensityLikelihood(self.stated, self.readout, self.readings, offset, gaussian)
        if self.unknown_scale:
            return UnknownScaleLikelihood(
                gaussian, reduction.leftover, len(self.readings), self.scale
            )
        return gaussian

    def rescaled(self, predicted: Array) -> "Errors":
        """With an unknown scale fitted to a packed prediction."""
        return replace(self, scale=self.mean_square(predicted)) if self.unknown_scale else self


def _gaussian(stated: StatedNoise, readout: Readout, is_change: bool) -> GaussianNoise:
    if isinstance(stated, Noise):
        noise = GaussianNoise.checked(stated.covariance, readout.present)
        # A change carries the noise of both recordings.
        return GaussianNoise(2 * noise.own) if is_change else noise
    noise = GaussianNoise.checked(positive_array(stated.sd, "noise sd") ** 2, readout.present)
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
