"""From recordings to a posterior: the MAP, found together with the error levels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.accuracy import Accurate
from eitbayes.inference.climb import FEW_PARAMETERS, annealed
from eitbayes.inference.error_budget import Errors, StatedNoise
from eitbayes.inference.mode import Mode, find_layout, find_mode
from eitbayes.linalg.dense import inverse
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.nuisance import Nuisance
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Body, Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.montecarlo.blocks import Mapper, in_blocks
from eitbayes.priors.inclusions.layout import Layout, rough_draws, settle
from eitbayes.priors.inclusions.search import Search, distinct
from eitbayes.priors.inclusions.slots import Inclusions
from eitbayes.priors.smooth import uniform_field

_TRIED_DRAWS, _SCATTERED = 1000, 24
_SURVEYS, _FAR_BETTER = 3, 4.0  # the last in log evidence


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
    layouts: list[Layout] = field(default_factory=list)  # of inclusions, once they are surveyed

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


@dataclass
class Fitter:
    """Fits the readings of `readout` on `mesh`, of which `solver` is the most accurate."""

    mesh: Mesh
    solver: ResistanceMap
    readout: Readout
    background: float  # a rough conductivity in S/m, of the reference if there is one
    contacts: Array | None  # (L,) in Ω·m², or None if they are unknowns
    doubtful: Mask  # (L,) electrodes whose contacts may be far worse than the rest
    least_variance: Array | float = 0.0  # (readings,) in V²: noise that repeats have shown
    distortion: float = 0.0  # the share by which a change is known to be modelled wrongly
    mapper: Mapper = map

    def fit(
        self,
        readings: Array,
        make_prior: Callable[[float], Prior],
        reference: Array | None = None,
        noise: StatedNoise | None = None,
    ) -> Fit:
        """`make_prior` takes the background in S/m. A `reference` is of a uniform body."""
        if reference is None:
            fit = self._fit_alone(readings, make_prior(self.background), noise)
        else:
            fit = self._fit_change(readings, make_prior, self.fit_uniform(reference), noise)
        wide = reference is None or self.doubtful.any()
        if self.contacts is not None or not (wide and self.readout.has_driven):
            return fit
        prior, nuisance = fit.posterior.prior, fit.posterior.predictor.nuisance
        own, eta = np.split(fit.mode, [prior.size])
        predictor = Predictor(self.mesh.coarse, prior, nuisance.narrowed(eta))
        mode = self._optimise(predictor, np.r_[own, 0 * eta], fit.errors)
        return Fit(*mode, fit.background, fit.reference)

    def fit_uniform(self, readings: Array) -> Fit:
        """The best body of one conductivity."""
        return self._fit_alone(readings, Prior(uniform_field(self.mesh, self.background)), None)

    def refit(
        self, fit: Fit, prior: Prior, nuisance: Nuisance | None = None, errors: Errors | None = None
    ) -> Fit:
        """The same readings under another prior, with the errors frozen."""
        predictor = Predictor(self.mesh.coarse, prior, nuisance or fit.posterior.predictor.nuisance)
        own, eta = np.split(fit.mode, [fit.posterior.prior.size])
        same = prior.parameterisation is fit.posterior.prior.parameterisation
        theta = np.r_[own if same else prior.start, eta[: predictor.size - prior.size]]
        mode = self._optimise(predictor, theta, errors or fit.errors, frozen=True)
        return Fit(*mode, fit.background, fit.reference)

    def surveyed(self, fit: Fit, rng: np.random.Generator, frozen: bool) -> Fit:
        """A fit of inclusions, with all the layouts that matter.

        If one of them is far better than the fit's own, the errors are fitted again from there.
        """
        search = Search(fit.posterior, self.mapper)
        for refits_left in reversed(range(_SURVEYS)):
            own = settle(fit.posterior, fit.mode)
            best, *_ = layouts = search.survey(fit.posterior, own, rng)
            if not refits_left or best.log_evidence < own.log_evidence + _FAR_BETTER:
                break
            mode = self._optimise(fit.posterior.predictor, best.theta, fit.errors, frozen)
            fit = Fit(*mode, fit.background, fit.reference)
        fit = fit if frozen else self._with_mesh_scatter(fit, best, rng)
        again = partial(settle, fit.posterior)
        layouts = distinct([], list(self.mapper(again, [each.theta for each in layouts])))
        return replace(fit, mode=layouts[0].theta, layouts=layouts)

    def _with_mesh_scatter(self, fit: Fit, layout: Layout, rng: np.random.Generator) -> Fit:
        """The mesh is corrected at one body. Its error at others is added to the model's."""
        predictor, errors = fit.posterior.predictor, fit.errors
        rough = rough_draws(fit.posterior, layout, rng, _SCATTERED, self.mapper)
        theta = np.array([each.theta for each in rough])
        scatter = self._accurate(predictor, errors).corrections(theta) - fit.offset
        scatter -= 0.0 if errors.baseline is None else errors.baseline
        known = [] if errors.unresolved is None else [errors.unresolved]
        errors = replace(errors, unresolved=np.hstack([*known, scatter.T / np.sqrt(len(theta))]))
        posterior = Posterior(predictor, errors.likelihood(fit.offset))
        return replace(fit, posterior=posterior, errors=errors)

    def _fit_alone(self, readings: Array, prior: Prior, noise: StatedNoise | None) -> Fit:
        nuisance = Nuisance.absolute(self.mesh, self.background, self.contacts, self.doubtful)
        predictor = Predictor(self.mesh.coarse, prior, nuisance)
        errors = Errors.of(self.readout, readings, None, noise, self.least_variance)
        return Fit(*self._optimise(predictor, predictor.start, errors), self.background, None)

    def _fit_change(
        self, readings: Array, make_prior: Callable[[float], Prior], empty: Fit,
        noise: StatedNoise | None,
    ) -> Fit:  # fmt: skip
        spread = LEVEL_SPREAD * np.sqrt(inverse(empty.posterior.curvature(empty.mode))[0, 0])
        nuisance = empty.posterior.predictor.nuisance.after(empty.mode[1:], spread, self.doubtful)
        background = float(empty.body.conductivity[0, 0])
        predictor = Predictor(self.mesh.coarse, make_prior(background), nuisance)
        change = readings - empty.errors.readings
        errors = Errors.of(self.readout, change, empty.resistance, noise, self.least_variance)
        if errors.model_error is not None:
            floored = errors.model_error.at_least("network change", self.distortion)
            errors = replace(errors, model_error=floored)
        return Fit(*self._optimise(predictor, predictor.start, errors), background, empty)

    def _optimise(
        self, predictor: Predictor, theta: Array, errors: Errors, frozen: bool = False
    ) -> Mode:
        accurate = self._accurate(predictor, errors)
        if isinstance(predictor.prior.parameterisation, Inclusions):
            return find_layout(predictor, theta, errors, accurate, frozen, self.mapper)
        rough = self.mesh.solid.dimension == 3 or self.mesh.coarse is not self.mesh
        if rough and not frozen and predictor.prior.size > FEW_PARAMETERS:
            errors = accurate.covered_by(errors, theta)
        return find_mode(predictor, theta, errors, accurate, frozen)

    def _accurate(self, predictor: Predictor, errors: Errors) -> Accurate:
        return Accurate(predictor, self.mesh, self.solver, errors.baseline is not None)


def improved_by(fit: Fit, theta: Array) -> Fit:
    """The fit, with its mode climbed from the best of draws (..., parameter) if that is higher."""
    posterior, rows = fit.posterior, theta.reshape(-1, theta.shape[-1])
    rows = np.vstack([fit.mode, rows[:: max(1, len(rows) // _TRIED_DRAWS)]])
    best = in_blocks(posterior.log_joint, rows=64)(rows).argmax()
    return replace(fit, mode=annealed(posterior, rows[best])) if best else fit
