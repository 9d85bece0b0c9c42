"""From recordings to a posterior: the MAP, found together with the error levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array, Mask, rms
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.climb import (
    FEW_PARAMETERS,
    annealed,
    best_start,
    gauss_newton_step,
    is_blocked,
)
from eitbayes.inference.errors import Errors, StatedNoise
from eitbayes.linalg.dense import inverse, whitener
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.nuisance import Nuisance, typical_contacts
from eitbayes.model.posterior import Posterior, prior_expansion
from eitbayes.model.predictor import Body, Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout, pack
from eitbayes.model.smooth import uniform_field
from eitbayes.montecarlo.parallel import in_blocks

_MAX_ITERATIONS = 200
_TRIED_DRAWS = 1000
_MAX_LEVEL_UPDATES = 25
_SETTLED_EVIDENCE = 0.5
_SETTLED_DENSITY = 5e-5  # for each parameter


@dataclass(frozen=True)
class Fit:
    """A posterior, its mode, and the errors that it allows for."""

    posterior: Posterior
    mode: Array  # θ of the MAP
    settled: bool  # the optimiser reached the mode
    errors: Errors
    offset: Array  # (packed,) in Ω, added to the predictor's resistance to predict the readings
    background: float  # in S/m, on which the prior was centred
    reference: "Fit | None"

    @cached_property
    def body(self) -> Body:
        """The MAP, as a batch of one."""
        return self.posterior.predictor.body(self.mode[None])

    @cached_property
    def resistance(self) -> Array:
        """What the MAP predicts, packed."""
        return self.posterior.predictor.resistance(self.body)[0] + self.offset

    @property
    def residual(self) -> Array:
        """(readings,) in V."""
        return self.errors.readings - self.errors.readout.read(self.resistance)


class Fitter:
    """Fits readings on one mesh, for which `quadratic` is the solver of order 2.

    The `contacts` (L,) are unknowns if they are None. Those of the `doubtful` electrodes (L,) may
    be far worse than the rest. `least_variance` (readings,) is noise that repeats have shown.
    """

    def __init__(
        self, mesh: Mesh, quadratic: ResistanceMap, readout: Readout, contacts: Array | None,
        doubtful: Mask, least_variance: Array | float = 0.0,
    ):  # fmt: skip
        self._mesh, self._readout, self._contacts = mesh, readout, contacts
        self._solvers, self._doubtful, self._least = {mesh: quadratic}, doubtful, least_variance

    def fit(
        self,
        readings: Array,
        make_prior: Callable[[float], Prior],
        reference: Array | None = None,
        noise: StatedNoise | None = None,
    ) -> Fit:
        """`make_prior` takes the background in S/m. A `reference` is of a uniform body."""
        if reference is None:
            fit = self._fit_alone(readings, make_prior, noise)
        else:
            fit = self._fit_change(readings, make_prior, self.fit_uniform(reference), noise)
        wide = reference is None or self._doubtful.any()
        if self._contacts is not None or not (wide and self._readout.has_driven):
            return fit
        prior, nuisance = fit.posterior.prior, fit.posterior.predictor.nuisance
        own, eta = np.split(fit.mode, [prior.size])
        predictor = Predictor(self._mesh, prior, nuisance.narrowed(eta))
        return self._optimise(
            predictor, np.r_[own, 0 * eta], fit.errors, fit.background, fit.reference
        )

    def fit_uniform(self, readings: Array) -> Fit:
        """The best body of one conductivity."""
        return self._fit_alone(
            readings, lambda level: Prior(uniform_field(self._mesh, level)), None
        )

    def refit(
        self, fit: Fit, prior: Prior, nuisance: Nuisance | None = None, errors: Errors | None = None
    ) -> Fit:
        """The same readings under another prior, with the errors frozen."""
        predictor = Predictor(self._mesh, prior, nuisance or fit.posterior.predictor.nuisance)
        own, eta = np.split(fit.mode, [fit.posterior.prior.size])
        theta = np.r_[prior.start, eta[: predictor.size - prior.size]]
        if prior.basis is fit.posterior.prior.basis and len(own) == prior.size:
            theta[: prior.size] = own
        errors = errors or fit.errors
        return self._optimise(predictor, theta, errors, fit.background, fit.reference, frozen=True)

    def _fit_alone(
        self, readings: Array, make_prior: Callable[[float], Prior], noise: StatedNoise | None
    ) -> Fit:
        ones = np.ones((1, len(self._mesh.cells)))
        resistance = self._solvers[self._mesh].evaluate(
            ones, typical_contacts(self._mesh, 1.0)[None]
        )
        background = rms(self._readout.read(pack(resistance))) / rms(readings)
        nuisance = Nuisance.absolute(self._mesh, background, self._contacts, self._doubtful)
        predictor = Predictor(self._mesh, make_prior(background), nuisance)
        errors = Errors.of(self._readout, readings, None, noise, self._least)
        return self._optimise(predictor, predictor.start, errors, background, None)

    def _fit_change(
        self, readings: Array, make_prior: Callable[[float], Prior], empty: Fit,
        noise: StatedNoise | None,
    ) -> Fit:  # fmt: skip
        spread = LEVEL_SPREAD * np.sqrt(inverse(empty.posterior.curvature(empty.mode))[0, 0])
        nuisance = empty.posterior.predictor.nuisance.after(empty.mode[1:], spread, self._doubtful)
        background = float(empty.body.conductivity[0, 0])
        predictor = Predictor(self._mesh, make_prior(background), nuisance)
        change = readings - empty.errors.readings
        errors = Errors.of(self._readout, change, empty.resistance, noise, self._least)
        return self._optimise(predictor, predictor.start, errors, background, empty)

    def _optimise(
        self, predictor: Predictor, theta: Array, errors: Errors, background: float,
        reference: Fit | None, frozen: bool = False,
    ) -> Fit:  # fmt: skip
        """Alternate Gauss–Newton steps with updates of the error levels and the mesh correction."""
        baseline = 0.0 if errors.baseline is None else errors.baseline
        accurate_model = self._accurate_model(predictor)
        searching = 0 < len(predictor.box.bounded) <= FEW_PARAMETERS
        for iteration in range(_MAX_ITERATIONS):
            packed, jacobian = predictor.linearise(theta)
            accurate = accurate_model(theta)
            offset, evidence_gain = accurate - packed - baseline, 0.0
            if not frozen and iteration < _MAX_LEVEL_UPDATES:
                errors = errors.rescaled(packed + offset)
                if errors.model_error and searching:
                    errors = replace(errors, model_error=errors.model_error.around(accurate))
                elif errors.model_error:
                    errors, evidence_gain = _refit_levels(
                        errors, predictor, theta, accurate, jacobian
                    )
            posterior = Posterior(predictor, errors.likelihood(offset))
            if searching:
                theta, searching = best_start(posterior, theta, np.random.default_rng(0)), False
                continue
            theta, gain = gauss_newton_step(posterior, theta, packed, jacobian)
            if (
                settled := gain < _SETTLED_DENSITY * predictor.size
                and evidence_gain < _SETTLED_EVIDENCE
            ):
                break
        own = predictor.prior.parameterisation
        unresolved = jacobian[:, : len(own.start)] * own.mesh_error(theta[: len(own.start)])
        errors = replace(
            errors, unresolved=unresolved[:, unresolved.any(axis=0)] if errors.model_error else None
        )
        if errors.unresolved is not None and errors.unresolved.size:
            posterior = Posterior(predictor, errors.likelihood(offset))
        if not posterior.has_gradient or is_blocked(posterior, theta, packed, jacobian):
            theta, settled = annealed(posterior, theta), True
        return Fit(posterior, theta, settled, errors, offset, background, reference)

    def _accurate_model(self, predictor: Predictor) -> Callable[[Array], Array]:
        """θ to packed resistance, with quadratic elements. The sampler's are corrected by the difference."""
        sharp = predictor.prior.parameterisation.sharpened()
        if sharp and sharp[0] not in self._solvers:
            self._solvers[sharp[0]] = ResistanceMap(sharp[0], order=2)
        solver = self._solvers[sharp[0] if sharp else self._mesh]

        def resistance(theta: Array) -> Array:
            sigma, contacts, scale = predictor.body(theta[None])
            cells = (
                sharp[1](theta[None, : predictor.prior.size])
                if sharp
                else (predictor.to_cells @ sigma.T).T
            )
            return (scale * pack(solver.evaluate(cells, contacts)))[0]

        return resistance


def improved_by(fit: Fit, theta: Array) -> Fit:
    """The fit, with its mode climbed from the best of draws (..., parameter) if that is higher."""
    posterior, rows = fit.posterior, theta.reshape(-1, theta.shape[-1])
    rows = np.vstack([fit.mode, rows[:: max(1, len(rows) // _TRIED_DRAWS)]])
    best = in_blocks(posterior.log_joint, rows=64)(rows).argmax()
    return replace(fit, mode=annealed(posterior, rows[best])) if best else fit


def _refit_levels(
    errors: Errors, predictor: Predictor, theta: Array, packed: Array, jacobian: Array
) -> tuple[Errors, float]:
    """The model's error that best explains what the linearised prior cannot."""
    assert errors.model_error is not None
    gradient, curvature = prior_expansion(predictor, theta)
    root = whitener(curvature + np.diag(predictor.box.spread_precision))
    projection = errors.readout.projection
    whitened = projection @ jacobian @ root.T
    predicted = packed if errors.baseline is None else packed - errors.baseline
    residual = errors.instrument.reduction.estimate - projection @ predicted
    model_error, gain = errors.model_error.refitted(
        packed, residual - whitened @ (root @ gradient), whitened @ whitened.T
    )
    return replace(errors, model_error=model_error), gain
