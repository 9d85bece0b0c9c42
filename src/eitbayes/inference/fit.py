"""From recordings to a posterior: the MAP, found together with the error levels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.gauss_newton import gauss_newton_step
from eitbayes.inference.instrument import Instrument, estimate_instrument
from eitbayes.inference.model_error import ModelError
from eitbayes.linalg.dense import inverse, whitener
from eitbayes.model.likelihood import GaussianLikelihood
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.nuisance import Nuisance, typical_contacts
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Body, Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout, pack
from eitbayes.model.smooth import BACKGROUND_SPREAD, uniform_prior

_MAX_ITERATIONS = 200
_MAX_LEVEL_UPDATES = 25
_SETTLED_EVIDENCE = 0.5
_SETTLED_DENSITY = 0.01


@dataclass(frozen=True)
class Fit:
    """A posterior, its mode, and the errors that it allows for."""

    posterior: Posterior
    mode: Array  # θ of the MAP
    settled: bool  # the optimiser reached the mode
    readout: Readout
    readings: Array  # (readings,) in V, less the reference's
    offset: Array  # (packed,) in Ω, added to the predictor's resistance to predict them
    instrument: Instrument
    model_error: ModelError | None  # None if the user gave the noise
    reference: "Fit | None" = None

    @cached_property
    def body(self) -> Body:
        """The MAP, as a batch of one."""
        return self.posterior.predictor.body(self.mode[None])

    @cached_property
    def resistance(self) -> Array:
        """What the MAP predicts, packed."""
        return self.posterior.predictor.resistance(self.body)[0] + self.offset

    @cached_property
    def variance(self) -> Array:
        """Of all errors in each reading, the model's included, (readings,) in V²."""
        variance, design = self.instrument.noise.variance, self.readout.design
        if self.model_error is None:
            return variance
        return variance + (design * (design @ self.model_error.covariance)).sum(axis=1)


class Fitter:
    """Fits readings on one mesh, with `contacts` (L,) and `noise` estimated where they are None."""

    def __init__(
        self,
        mesh: Mesh,
        readout: Readout,
        contacts: Array | None = None,
        noise: GaussianNoise | None = None,
    ):
        self._mesh, self._readout, self._contacts, self._noise = mesh, readout, contacts, noise
        self._quadratic = ResistanceMap(mesh, order=2)

    def fit(
        self, readings: Array, make_prior: Callable[[float], Prior], reference: Array | None = None
    ) -> Fit:
        """`make_prior` takes the background in S/m. A `reference` is of a uniform body."""
        if reference is not None:
            return self._fit_change(readings, make_prior, self.fit_uniform(reference))
        fit = self._fit_alone(readings, make_prior)
        readout, predictor = self._readout, fit.posterior.predictor
        if self._contacts is not None or not readout.protocol.driven[readout.present].any():
            return fit
        own, eta = np.split(fit.mode, [predictor.prior.size])
        predictor = Predictor(self._mesh, predictor.prior, predictor.nuisance.narrowed(eta))
        start = np.r_[own, np.zeros(len(eta))]
        return self._optimise(predictor, start, readings, fit.instrument, fit.model_error, None)

    def fit_uniform(self, readings: Array) -> Fit:
        """The best body of one conductivity."""
        one_cell = Basis(self._mesh.nodes, self._mesh.cells[:1], linear=False)
        return self._fit_alone(readings, partial(uniform_prior, one_cell))

    def _fit_alone(self, readings: Array, make_prior: Callable[[float], Prior]) -> Fit:
        background = self._rough_background(readings)
        nuisance = Nuisance.absolute(self._mesh, background, self._contacts)
        return self._begin(make_prior(background), nuisance, readings, None)

    def _fit_change(self, readings: Array, make_prior: Callable[[float], Prior], empty: Fit) -> Fit:
        spread = BACKGROUND_SPREAD * np.sqrt(inverse(empty.posterior.curvature(empty.mode))[0, 0])
        nuisance = empty.posterior.predictor.nuisance.after(empty.mode[1:], spread)
        prior = make_prior(float(empty.body.conductivity[0, 0]))
        return self._begin(prior, nuisance, readings - empty.readings, empty)

    def _rough_background(self, readings: Array) -> float:
        ones = np.ones((1, len(self._mesh.cells)))
        resistance = self._quadratic.evaluate(ones, typical_contacts(self._mesh, 1.0)[None])
        return rms(self._readout.read(pack(resistance))) / rms(readings)

    def _instrument(self, readings: Array, reference: Fit | None) -> Instrument:
        if self._noise is None:
            return estimate_instrument(
                self._readout,
                readings,
                None if reference is None else self._readout.read(reference.resistance),
            )
        # A change carries the noise of both recordings.
        noise = self._noise if reference is None else GaussianNoise(2 * self._noise.own)
        reduction = noise.regress(self._readout.design, readings).reduction
        return Instrument(noise, reduction, {}, np.array([], dtype=int))

    def _begin(
        self, prior: Prior, nuisance: Nuisance, readings: Array, reference: Fit | None
    ) -> Fit:
        predictor = Predictor(self._mesh, prior, nuisance)
        instrument = self._instrument(readings, reference)
        subtracted = None if reference is None else reference.resistance
        error = ModelError(self._readout, instrument, subtracted) if self._noise is None else None
        return self._optimise(predictor, predictor.start, readings, instrument, error, reference)

    def _optimise(
        self, predictor: Predictor, theta: Array, readings: Array, instrument: Instrument,
        error: ModelError | None, reference: Fit | None,
    ) -> Fit:  # fmt: skip
        """Alternate Gauss–Newton steps with updates of the error levels and the mesh correction."""
        readout, reduction = self._readout, instrument.reduction
        baseline = 0.0 if reference is None else reference.resistance
        unfitted = GaussianLikelihood.reduced(
            readout, reduction, np.zeros(readout.projection.shape[1])
        )
        posterior = Posterior(predictor, unfitted)
        for iteration in range(_MAX_ITERATIONS):
            packed, jacobian = predictor.linearise(theta)
            accurate = self._accurate_resistance(predictor, theta)
            offset = accurate - packed - baseline
            evidence_gain = 0.0
            if error and iteration < _MAX_LEVEL_UPDATES:
                residual = reduction.estimate - readout.projection @ (packed + offset)
                shift, explainable = _prior_predictive(
                    posterior, theta, readout.projection @ jacobian
                )
                evidence_gain = error.update(accurate, residual - shift, explainable)
                covariance = instrument.reduction.covariance + error.covariance
                reduction = reduction._replace(covariance=covariance)
            posterior = Posterior(predictor, GaussianLikelihood.reduced(readout, reduction, offset))
            theta, gain = gauss_newton_step(posterior, theta, packed, jacobian)
            if gain < _SETTLED_DENSITY and evidence_gain <= _SETTLED_EVIDENCE:
                break
        return Fit(
            posterior, theta, gain < _SETTLED_DENSITY, readout, readings, offset, instrument, error,
            reference,
        )  # fmt: skip

    def _accurate_resistance(self, predictor: Predictor, theta: Array) -> Array:
        """With quadratic elements. The sampler's linear ones are corrected by the difference."""
        body = predictor.body(theta[None])
        cells = (predictor.to_cells @ body.conductivity.T).T
        return (body.scale * pack(self._quadratic.evaluate(cells, body.contact_impedance)))[0]


def _prior_predictive(posterior: Posterior, theta: Array, jacobian: Array) -> tuple[Array, Array]:
    """The mean and covariance that the prior gives to jacobian @ (θ' − θ)."""
    gradient, curvature = posterior.prior_expansion(theta)
    box = posterior.box
    root = whitener(curvature + np.diag(12 / (box.high - box.low) ** 2))
    whitened = jacobian @ root.T
    return whitened @ (root @ gradient), whitened @ whitened.T
