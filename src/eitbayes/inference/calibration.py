"""From screened readings to a posterior: the rig's unknowns, its errors, and the modes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.empirical_bayes import conditional, with_levels
from eitbayes.inference.error_budget import Errors, StatedNoise, estimates_model_error
from eitbayes.inference.fit import Fit, Fitter
from eitbayes.inference.mesh_correction import mesh_correction
from eitbayes.linalg.dense import inverse
from eitbayes.model.error_term import ErrorTerm, Linearisation
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.forward_map import ForwardMap, MappedPredictor
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.prior_check import check_posterior
from eitbayes.model.readout import Readout
from eitbayes.model.starts import laplace_positions
from eitbayes.model.unknown import Unknown
from eitbayes.montecarlo.budget import UNLIMITED, Budget
from eitbayes.priors.settings import PriorSettings
from eitbayes.priors.smooth import UniformField
from eitbayes.rig.built import Geometry
from eitbayes.rig.contacts import Contacts
from eitbayes.rig.model_errors import NETWORK, NETWORK_CHANGE, network_level_covering
from eitbayes.rig.reference_level import ReferenceLevel

MakePrior = Callable[[Mesh, float], Prior]  # from the sampler's mesh and a background in S/m
FitterOn = Callable[[Geometry], Fitter]
_MESH_DRAWS, _MOST_MESHES = 6, 5


@dataclass(frozen=True)
class Calibrator:
    """Fits the readings of `readout` on a body of this `geometry`."""

    geometry: Geometry
    readout: Readout
    background: float  # a rough conductivity in S/m, of the reference if there is one
    contacts: Array | None  # (L,) in Ω·m², or None if they are unknowns
    doubtful: Mask  # (L,) electrodes whose contacts may be far worse than the rest
    least_variance: Array | float = 0.0  # (readings,) in V²: noise that repeats have shown
    distortion: float = 0.0  # the share by which a change is known to be modelled wrongly
    # A user's own parts of the model, which do not apply to the reference.
    unknowns: Sequence[Unknown] = ()
    terms: Sequence[ErrorTerm] = ()
    forward: ForwardMap | None = None
    budget: Budget = UNLIMITED

    def fit(
        self, readings: Array, make_prior: MakePrior,
        reference: Array | None = None, noise: StatedNoise | None = None,
    ) -> Fit:  # fmt: skip
        """The posterior of `readings` (V), or of their change from a uniform `reference`."""
        empty = None if reference is None else self.fit_uniform(reference)
        errors = self._errors(readings, empty, noise)
        fitter = (fitter_on := self._fitters(make_prior, empty))(self.geometry)
        start, kind = fitter.predictor.start, fitter.predictor.prior.parameterisation
        if self.unknowns or self.forward:
            check_posterior(fitter.posterior(start, errors), start)
        if kind.needs_a_lead:
            smooth_on = self._fitters(PriorSettings().build, empty)
            lead = self._fitted(smooth_on(self.geometry), smooth_on, errors, empty)
            field = max(PriorSettings().field_rivals(lead.posterior, lead.mode), key=itemgetter(1))
            return self.following(self.following(lead, field[0].build), make_prior)
        return self._fitted(fitter, fitter_on, errors, empty)

    def following(self, lead: Fit, make_prior: MakePrior, to_beat: float = -np.inf) -> Fit:
        """The same readings under another prior, from where the `lead` has got to."""
        fitter_on = self._fitters(make_prior, lead.reference, to_beat)
        predictor = (fitter := fitter_on(lead.geometry)).predictor
        theta, kind, errors = predictor.start, predictor.prior.parameterisation, lead.errors
        theta = kind.start_near(lead.image, fitter.posterior(theta, errors), theta, self.budget)
        if kind.is_flexible and lead.reference is None and self.geometry.is_unfitted:
            shape = [each.name for each in lead.geometry.prior_terms(uneven=False)]
            errors = replace(errors, terms=tuple(x for x in errors.terms if x.name not in shape))
        return self._fitted(fitter, fitter_on, errors, lead.reference, theta)

    def _fitters(
        self, make_prior: MakePrior, reference: Fit | None, to_beat: float = -np.inf
    ) -> FitterOn:
        unknowns = [*self._rig_unknowns(reference), *self.unknowns]

        def fitter_on(geometry: Geometry) -> Fitter:
            prior = make_prior(geometry.mesh.coarse, self.background_of(reference))
            fitter = self._fitter(geometry, prior, unknowns, reference is not None)
            return replace(fitter, to_beat=to_beat)

        return fitter_on

    def _fitted(
        self, fitter: Fitter, fitter_on: FitterOn, errors: Errors, empty: Fit | None,
        theta: Array | None = None,
    ) -> Fit:  # fmt: skip
        theta = fitter.predictor.start if theta is None else theta
        kind, unknowns = fitter.predictor.prior.parameterisation, list(fitter.predictor.unknowns)
        # A prior that cannot take any body would pass what it lacks off as a deformed rig.
        if kind.is_flexible and empty is None and self.geometry.is_unfitted:
            fitter, fit = self._with_shape(fitter, fitter_on, theta, errors, uneven=False)
        else:
            fit = self._climbed(fitter, theta, errors)
        wide = self.contacts is None and not self.forward and (empty is None or self.doubtful.any())
        if wide and self.readout.has_driven and not fitter.is_beaten(fit):
            contacts, columns = fitter.predictor.parts[0]
            assert isinstance(contacts, Contacts)
            unknowns[0], theta = contacts.narrowed(fit.mode[columns]), fit.mode.copy()
            narrow = self._fitter(fitter.geometry, fit.posterior.prior, unknowns, empty is not None)
            fitter = replace(narrow, to_beat=fitter.to_beat)
            theta[columns] = 0
            fit = fitter.climbed(theta, fit.errors)
        return replace(fitter.surveyed(fit), reference=empty)

    def fit_uniform(self, readings: Array, with_shape: bool = False) -> Fit:
        """The best body of one conductivity. Its `geometry` is fitted too, if asked."""
        terms, unknowns = self.geometry.remaining_terms(), self._rig_unknowns(None)
        errors = Errors.of(self.readout, readings, None, None, self.least_variance, terms)

        def fitter_on(geometry: Geometry) -> Fitter:
            prior = Prior(UniformField(geometry.mesh, self.background))
            return self._fitter(geometry, prior, unknowns, is_change=False)

        start = (fitter := fitter_on(self.geometry)).predictor.start
        if with_shape:
            return self._with_shape(fitter, fitter_on, start, errors, uneven=True)[1]
        return fitter.climbed(start, errors)

    def _with_shape(
        self, fitter: Fitter, fitter_on: FitterOn, theta: Array, errors: Errors, uneven: bool
    ) -> tuple[Fitter, Fit]:
        """The shape is an error of the linear model. Its mean is where the next mesh is drawn."""
        others = errors.terms
        for moves_left in reversed(range(_MOST_MESHES)):
            terms = fitter.geometry.prior_terms(uneven)
            fit = self._climbed(fitter, theta, replace(errors, terms=(*others, *terms)))
            geometry = fitter.geometry.told(
                terms, *conditional(fit.errors, terms, fit.linearisation)
            )
            if fitter.is_beaten(fit) or not moves_left or (moved := geometry.moved()) is geometry:
                break
            fitter, errors = fitter_on(moved), fit.errors
            kind, theta = fitter.predictor.prior.parameterisation, fit.mode
            if not (kind.is_sharp or uneven):  # A field's modes are those of its mesh.
                theta = np.r_[kind.start, theta[fit.posterior.prior.size :]]
                theta = kind.start_near(fit.image, fit.posterior, theta, self.budget)
        return replace(fitter, geometry=geometry), replace(fit, geometry=geometry)

    def refit(
        self, fit: Fit, prior: Prior, errors: Errors | None = None, hold_others: bool = False
    ) -> Fit:
        """The same readings under another prior, with frozen errors: by default the fit's."""
        before, errors = fit.posterior.predictor, errors or fit.errors
        same = prior.parameterisation is before.prior.parameterisation
        theta, unknowns = np.r_[prior.start, fit.mode[before.prior.size :]], before.unknowns
        theta = fit.mode if same else theta
        if hold_others:
            unknowns = tuple(each.held(fit.mode[columns]) for each, columns in before.parts)
            theta = theta[: prior.size]
        fitter = self._fitter(fit.geometry, prior, unknowns, errors.baseline is not None)
        if prior.parameterisation.is_sharp and not same and estimates_model_error(errors.stated):
            # Small errors trap a climb from afar, so a free fit, whose errors start large, leads.
            theta = fitter.climbed(theta, replace(errors, levels={})).mode
        fitter = replace(fitter, frozen=True)
        return replace(fitter.surveyed(fitter.climbed(theta, errors)), reference=fit.reference)

    def background_of(self, reference: Fit | None) -> float:
        """The conductivity in S/m on which a prior is centred."""
        return self.background if reference is None else float(reference.body.conductivity[0, 0])

    def _rig_unknowns(self, reference: Fit | None) -> list[Unknown]:
        if self.forward:
            return []
        if reference is None:
            return [Contacts.of(self.geometry.mesh, self.background, self.contacts, self.doubtful)]
        contacts, columns = reference.posterior.predictor.parts[0]
        assert isinstance(contacts, Contacts)
        variance = inverse(reference.posterior.curvature(reference.mode))[0, 0]
        level = ReferenceLevel(self.background_of(reference), LEVEL_SPREAD * variance**0.5)
        return [contacts.drifting(reference.mode[columns], self.doubtful), level]

    def _errors(self, readings: Array, reference: Fit | None, noise: StatedNoise | None) -> Errors:
        readout = self.readout.unreduced(direct=True) if self.forward else self.readout
        if reference is None:
            terms = [*self.geometry.remaining_terms(), *self.terms]
            return Errors.of(readout, readings, None, noise, self.least_variance, terms)
        change, baseline = readings - reference.errors.readings, reference.resistance
        terms = list(self.terms)
        if self.geometry.root is not None:
            before = self.geometry.slopes(reference.posterior.predictor, reference.mode)
            terms += self.geometry.remaining_terms(before)
        errors = Errors.of(readout, change, baseline, noise, self.least_variance, terms)
        return replace(errors, floors={NETWORK_CHANGE.name: self.distortion})

    def _fitter(
        self, geometry: Geometry, prior: Prior, unknowns: Sequence[Unknown], is_change: bool
    ) -> Fitter:
        if self.forward:
            present = self.readout.present
            mapped = MappedPredictor(geometry.mesh, prior, unknowns, self.forward, present)
            return Fitter(
                mapped,
                geometry,
                lambda theta: np.zeros((len(theta), present.sum())),
                False,
                self.budget,
            )
        predictor = Predictor(geometry.mesh.coarse, prior, unknowns)
        correction = mesh_correction(predictor, geometry.mesh, geometry.solver, is_change)
        return Fitter(predictor, geometry, correction, False, self.budget)

    def _climbed(self, fitter: Fitter, theta: Array, errors: Errors) -> Fit:
        """On a rough mesh, the network's error must cover how the correction varies."""
        predictor, mesh = fitter.predictor, fitter.geometry.mesh
        rough = mesh.solid.dimension == 3 or mesh.coarse is not mesh
        blurred = (
            predictor.prior.basis.points[1:].size and not predictor.prior.parameterisation.is_sharp
        )
        if rough and blurred and estimates_model_error(errors.stated):
            tangent = predictor.linearise(theta)
            body = Linearisation(
                errors.readout, predictor, tangent, tangent.predicted, errors.baseline
            )
            first = with_levels(errors, errors.terms, body, refit=False)[0]
            posterior = Posterior(predictor, first.likelihood(0 * tangent.predicted))
            positions = laplace_positions(posterior, theta, np.random.default_rng(0), _MESH_DRAWS)
            found = fitter.correction(predictor.box.parameters(positions))
            scatter = (found - found.mean(axis=0)) * np.sqrt(_MESH_DRAWS / (_MESH_DRAWS - 1))
            floor = network_level_covering(replace(body, readout=self.readout), scatter)
            errors = replace(errors, floors={**errors.floors, NETWORK.name: floor})
        return fitter.climbed(theta, errors)
