"""A fixed posterior with its modes, found together with the errors that it allows for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array
from eitbayes.inference.empirical_bayes import with_levels
from eitbayes.inference.error_budget import Errors, estimates_model_error
from eitbayes.inference.mesh_correction import Correction
from eitbayes.model.error_term import ErrorTerm, Linearisation, ResistanceError
from eitbayes.model.modes import SETTLED, Mode, best_start, may_have_modes
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor
from eitbayes.model.unknown import Body
from eitbayes.montecarlo.budget import Budget
from eitbayes.rig.built import Geometry

_MOST_ROUNDS = 40  # On a very coarse mesh, the correction can swing for ever.
_MOST_LEVEL_UPDATES, _SWINGS_KEPT = 30, 3
_SURVEYS, _FAR_HIGHER = 3, 4.0  # the second in log evidence


@dataclass(frozen=True)
class Fit:
    """Every method of inference starts from this, and none changes its posterior."""

    posterior: Posterior
    modes: Sequence[Mode]  # highest first
    errors: Errors
    offset: Array  # (packed,) in Ω, added to the predictor's resistance to predict the readings
    geometry: Geometry
    reference: "Fit | None" = None

    @property
    def mode(self) -> Array:
        """θ of the MAP."""
        return self.modes[0].theta

    @cached_property
    def body(self) -> Body:
        """The MAP, as a batch of one."""
        return self.posterior.predictor.body(self.mode[None])

    @cached_property
    def resistance(self) -> Array:
        """What the MAP predicts, packed."""
        return self.predicted(self.mode[None])[0]

    @property
    def residual(self) -> Array:
        """(readings,) in V."""
        return self.errors.residual(self.resistance)

    @property
    def linearisation(self) -> Linearisation:
        """About the MAP."""
        predictor, baseline = self.posterior.predictor, self.errors.baseline
        resistance = self.resistance + (0.0 if baseline is None else baseline)
        return Linearisation(
            self.errors.readout, predictor, predictor.linearise(self.mode), resistance, baseline
        )

    def predicted(self, theta: Array) -> Array:
        """What θ (batch, parameter) predict, packed: with a reference, their change from it."""
        return self.posterior.predictor.predict(theta) + self.offset


@dataclass(frozen=True)
class Fitter:
    """Fits one predictor. Errors that are `frozen` stay exactly as they are given."""

    predictor: Predictor
    geometry: Geometry
    correction: Correction
    frozen: bool
    budget: Budget

    def climbed(self, theta: Array, errors: Errors) -> Fit:
        """Steps towards a mode, between which the mesh is corrected and the levels are refitted.

        While the body is far from right the errors are large, so its coarse picture comes first.
        """
        predictor, kind = self.predictor, self.predictor.prior.parameterisation
        baseline = 0.0 if errors.baseline is None else errors.baseline
        gain = evidence_gain = np.inf
        offsets: list[Array] = []  # of the rounds in which θ had arrived already
        for number in range(_MOST_ROUNDS):
            tangent, arrived = predictor.linearise(theta), gain < SETTLED
            if corrected := arrived or number < 2 or (number - 2) % kind.rounds_per_correction == 0:
                offset = self.correction(theta[None])[0] - baseline
            moving, evidence_gain = max(gain, evidence_gain) > kind.evidence_tolerance, 0.0
            scouting = number == 0 and may_have_modes(predictor)
            if moving and not self.frozen and number < _MOST_LEVEL_UPDATES:
                predicted = tangent.predicted + offset
                if errors.unknown_scale:
                    errors = replace(errors, scale=errors.mean_square(predicted))
                body = Linearisation(
                    errors.readout, predictor, tangent, predicted + baseline, errors.baseline
                )
                terms = self._terms(errors, [each - offset for each in offsets[-_SWINGS_KEPT:]])
                errors, evidence_gain = with_levels(errors, terms, body, not scouting)
            posterior = Posterior(predictor, errors.likelihood(offset))
            if scouting:
                theta = best_start(posterior, theta, np.random.default_rng(0))
                continue
            levels_settled = evidence_gain < kind.evidence_tolerance
            theta, gain = kind.improve_mode(
                posterior, tangent, levels_settled or not arrived, self.budget
            )
            offsets = [*offsets, offset] if gain < SETTLED and corrected else []
            if offsets and levels_settled:
                break
        return Fit(posterior, [kind.nearest_mode(posterior, theta)], errors, offset, self.geometry)

    def surveyed(self, fit: Fit) -> Fit:
        """With all the modes that matter. From a far higher one, the errors are fitted again."""
        kind = fit.posterior.kind
        for surveys_left in reversed(range(_SURVEYS)):
            modes = kind.find_modes(fit.posterior, fit.modes[0], self.budget)
            if not surveys_left or modes[0].height < fit.modes[0].height + _FAR_HIGHER:
                break
            fit = self.climbed(modes[0].theta, fit.errors)
        if self.frozen or not estimates_model_error(fit.errors.stated):
            return replace(fit, modes=modes)
        return self._with_mesh_scatter(replace(fit, modes=modes))

    def _terms(self, errors: Errors, swings: list[Array]) -> list[ErrorTerm]:
        if not estimates_model_error(errors.stated):
            return list(errors.terms)
        terms = [*errors.terms, *self.predictor.prior.parameterisation.error_terms()]
        if swings:  # Round thin parts the correction swings from step to step.
            terms.append(ResistanceError("mesh swing", lambda _: np.column_stack(swings)))
        return terms

    def _with_mesh_scatter(self, fit: Fit) -> Fit:
        """The mesh is corrected at one body. Its error at others is added to the errors."""
        kind, errors = fit.posterior.kind, fit.errors
        if not (draws := kind.rough_draws(fit.posterior, fit.modes[0], self.budget)):
            return fit
        scatter = self.correction(np.array(draws)) - fit.offset
        seen = (
            errors.readout.projection
            @ (scatter - (0.0 if errors.baseline is None else errors.baseline)).T
        )
        errors = replace(errors, covariance=errors.covariance + seen @ seen.T / len(draws))
        posterior = Posterior(self.predictor, errors.likelihood(fit.offset))
        climbs = self.budget.mapper(
            kind.nearest_mode, [posterior] * len(fit.modes), [each.theta for each in fit.modes]
        )
        return Fit(posterior, kind.distinct_modes(list(climbs)), errors, fit.offset, self.geometry)
