"""A fixed posterior with its modes, found together with the errors that it allows for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from eitbayes.arrays import Array
from eitbayes.inference.empirical_bayes import with_levels
from eitbayes.inference.error_budget import Errors, estimates_model_error
from eitbayes.inference.mesh_correction import Correction
from eitbayes.model.error_term import BodyError, ErrorTerm, Linearisation
from eitbayes.model.modes import FAR_HIGHER, SETTLED, Mode, best_start, may_have_modes
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor
from eitbayes.model.unknown import Body
from eitbayes.montecarlo.budget import Budget
from eitbayes.rig.built import Geometry

_MOST_ROUNDS = 40  # On a very coarse mesh, the correction can swing for ever.
_MOST_LEVEL_UPDATES, _SWINGS_KEPT = 30, 3
_SURVEYS, _SURVEY_MAY_GAIN, _FAR_BEHIND = 5, 10.0, 30.0  # the last two in log evidence
_PATIENCE = 3  # rounds without a new best, after which a search ends
_PACE_ROUNDS, _OUTLOOK = 2, 2  # A search may yet gain this many times what its last rounds did.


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

    def image(self, points: Array) -> Array:
        """The prior's conductivity (P,) at the MAP, at points (P, d) in m."""
        return (
            self.posterior.prior.basis.at(points)
            @ self.posterior.predictor.conductivity(self.mode[None])[0]
        )

    def predicted(self, theta: Array) -> Array:
        """What θ (batch, parameter) predict, packed: with a reference, their change from it."""
        return self.posterior.predictor.predict(theta) + self.offset


@dataclass(frozen=True)
class Fitter:
    """Fits one predictor. Errors that are `frozen` stay exactly as they are given.

    A search is given up once its pace cannot bring its log evidence to that `to_beat`.
    """

    predictor: Predictor
    geometry: Geometry
    correction: Correction
    frozen: bool
    budget: Budget
    to_beat: float = -np.inf

    def climbed(self, theta: Array, errors: Errors) -> Fit:
        """The mode uphill of θ, with its errors. One that could hide an object comes in last."""
        own = self.predictor.prior.parameterisation.error_terms()
        late = [each for each in own if isinstance(each, BodyError)]
        if self.frozen or not estimates_model_error(errors.stated):
            return self._climbed(theta, errors, [])
        if any(each.name not in errors.levels for each in late):
            fit = self._climbed(theta, errors, [each for each in own if each not in late])
            return fit if self.is_beaten(fit) else self._climbed(fit.mode, fit.errors, own, False)
        return self._climbed(theta, errors, own)

    def _climbed(
        self, theta: Array, errors: Errors, own: list[ErrorTerm], search: bool = True
    ) -> Fit:
        """Steps towards a mode, between which the mesh is corrected and the levels are refitted.

        While the body is far from right the errors are large, so its coarse picture comes first.
        """
        predictor, kind = self.predictor, self.predictor.prior.parameterisation
        baseline = 0.0 if errors.baseline is None else errors.baseline
        gain = evidence_gain = np.inf
        offsets: list[Array] = []  # of the rounds in which θ had arrived already
        heights: list[float] = []
        for number in range(_MOST_ROUNDS):
            tangent, arrived = predictor.linearise(theta), gain < SETTLED
            if corrected := arrived or number < 2 or (number - 2) % kind.rounds_per_correction == 0:
                offset = self._offset(theta, errors)
            moving, evidence_gain = max(gain, evidence_gain) > kind.evidence_tolerance, 0.0
            scouting = number == 0 and may_have_modes(predictor)
            if moving and not self.frozen and number < _MOST_LEVEL_UPDATES:
                predicted = tangent.predicted + offset
                if errors.unknown_scale:
                    errors = replace(errors, scale=errors.mean_square(predicted))
                body = Linearisation(
                    errors.readout, predictor, tangent, predicted + baseline, errors.baseline
                )
                terms = [*errors.terms, *own]
                if offsets and estimates_model_error(errors.stated):
                    terms.append(
                        _Swing("mesh swing", [x - offset for x in offsets[-_SWINGS_KEPT:]])
                    )
                errors, evidence_gain = with_levels(errors, terms, body, not scouting)
            posterior = Posterior(predictor, errors.likelihood(offset))
            if scouting:
                theta = best_start(posterior, theta, np.random.default_rng(0))
                continue
            levels_settled = evidence_gain < kind.evidence_tolerance
            mode, gain = kind.improve_mode(posterior, tangent, search and not arrived, self.budget)
            if np.isinf(gain):  # It has leapt to another mode.
                before = Fit(
                    posterior, [kind.nearest_mode(posterior, theta)], errors, offset, self.geometry
                )
                mode, errors = self._confirmed(mode, before)
            theta, heights = mode.theta, [*heights, mode.height]
            if mode.height == max(heights):
                best = Fit(posterior, [mode], errors, offset, self.geometry)
            elif kind.has_outlines and mode.height + _FAR_BEHIND < max(heights):
                return best  # Round a thin part, the correction and the mode can run away together.
            search &= max(heights[-_PATIENCE:]) == max(heights)
            offsets = [*offsets, offset] if gain < SETTLED and corrected else []
            if (offsets and levels_settled) or self._is_hopeless(heights):
                break
        return Fit(posterior, [kind.nearest_mode(posterior, theta)], errors, offset, self.geometry)

    def is_beaten(self, fit: Fit) -> bool:
        """Whether it is so far behind that no better shape or background could make that up."""
        return fit.modes[0].height + _FAR_BEHIND < self.to_beat

    def posterior(self, theta: Array, errors: Errors) -> Posterior:
        """With these very errors, and the mesh corrected at θ."""
        return Posterior(self.predictor, errors.likelihood(self._offset(theta, errors)))

    def surveyed(self, fit: Fit) -> Fit:
        """With all the modes that matter. From a far higher one, the errors are fitted again."""
        kind = fit.posterior.kind
        if fit.modes[0].height + _SURVEY_MAY_GAIN < self.to_beat:
            return fit
        for surveys_left in reversed(range(_SURVEYS)):
            modes = kind.find_modes(fit.posterior, fit.modes[0], self.budget)
            if not surveys_left or modes[0].height < fit.modes[0].height + FAR_HIGHER:
                break
            mode, errors = self._confirmed(modes[0], fit)
            fit = self.climbed(mode.theta, errors)
        if self.frozen or not estimates_model_error(fit.errors.stated):
            return replace(fit, modes=modes)
        if (simpler := self._simplified(fit)) is not fit:
            fit = simpler
            modes = kind.find_modes(fit.posterior, fit.modes[0], self.budget)
        return self._with_mesh_scatter(replace(fit, modes=modes))

    def _offset(self, theta: Array, errors: Errors) -> Array:
        """The mesh's correction at θ, less any reference's resistance: see `Fit.offset`."""
        baseline = 0.0 if errors.baseline is None else errors.baseline
        return self.correction(theta[None])[0] - baseline

    def _simplified(self, fit: Fit) -> Fit:
        """Without any part that only won because the errors were fitted with it in place."""
        kind = fit.posterior.kind
        climb = partial(self._climbed, errors=fit.errors, own=kind.error_terms(), search=False)
        tried = map(climb, kind.simpler_starts(fit.modes[0]))
        best = max([fit, *tried], key=lambda each: each.modes[0].height)
        return fit if best is fit else self._simplified(best)

    def _confirmed(self, leap: Mode, fit: Fit) -> tuple[Mode, Errors]:
        """The `leap`, if it still beats the fit's mode once the mesh is corrected at its own body.

        If not, it only explained the mesh's error, and that part of it joins the errors.
        """
        errors, offset = fit.errors, self._offset(leap.theta, fit.errors)
        posterior = Posterior(self.predictor, errors.likelihood(offset))
        leap = posterior.kind.nearest_mode(posterior, leap.theta)
        if leap.height > fit.modes[0].height:
            return leap, errors
        if self.frozen or not estimates_model_error(errors.stated):
            return fit.modes[0], errors
        known = [each for term in errors.terms if isinstance(term, _Swing) for each in term.changes]
        others = [term for term in errors.terms if not isinstance(term, _Swing)]
        swing = _Swing("mesh among layouts", [*known, offset - fit.offset])
        return fit.modes[0], replace(errors, terms=(*others, swing))

    def _is_hopeless(self, heights: list[float]) -> bool:
        if len(heights) <= _PACE_ROUNDS:
            return False
        rise = max(heights) - max(heights[:-_PACE_ROUNDS])
        return max(heights) + _OUTLOOK * rise + _SURVEY_MAY_GAIN < self.to_beat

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


@dataclass(frozen=True)
class _Swing(ErrorTerm):
    """How the mesh's correction has changed between bodies that fit. It swings round thin parts."""

    name: str
    changes: list[Array]  # each (packed,) in Ω
    is_reciprocal = True

    def columns(self, linearisation: Linearisation) -> Array:
        return linearisation.readout.projection @ np.column_stack(self.changes)
