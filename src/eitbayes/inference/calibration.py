"""From screened readings to a posterior: the rig's unknowns, its errors, and the modes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.empirical_bayes import with_levels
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
from eitbayes.priors.smooth import UniformField
from eitbayes.rig.contacts import Contacts
from eitbayes.rig.model_errors import NETWORK, NETWORK_CHANGE, network_level_covering
from eitbayes.rig.reference_level import ReferenceLevel

_MESH_DRAWS = 6


@dataclass(frozen=True)
class Calibrator:
    """Fits the readings of `readout` on `mesh`, of which `solver` is the most accurate."""

    mesh: Mesh
    solver: ResistanceMap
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
        self, readings: Array, make_prior: Callable[[float], Prior],
        reference: Array | None = None, noise: StatedNoise | None = None,
    ) -> Fit:  # fmt: skip
        """`make_prior` takes the background in S/m. A `reference` is of a uniform body."""
        empty = None if reference is None else self.fit_uniform(reference)
        prior, rig = make_prior(self.background_of(empty)), self._rig_unknowns(empty)
        fitter = self._fitter(prior, [*rig, *self.unknowns], empty is not None)
        errors = self._errors(readings, empty, noise)
        if self.unknowns or self.forward:
            start = fitter.predictor.start
            offset = fitter.correction(start[None])[0] - (
                0.0 if empty is None else empty.resistance
            )
            check_posterior(Posterior(fitter.predictor, errors.likelihood(offset)), start)
        fit = self._climbed(fitter, fitter.predictor.start, errors)
        wide = rig and self.contacts is None and (empty is None or self.doubtful.any())
        if wide and self.readout.has_driven:
            contacts, columns = fitter.predictor.parts[0]
            assert isinstance(contacts, Contacts)
            unknowns = [contacts.narrowed(fit.mode[columns]), *fitter.predictor.unknowns[1:]]
            fitter, theta = self._fitter(prior, unknowns, empty is not None), fit.mode.copy()
            theta[columns] = 0
            fit = fitter.climbed(theta, fit.errors)
        return replace(fitter.surveyed(fit), reference=empty)

    def fit_uniform(self, readings: Array) -> Fit:
        """The best body of one conductivity."""
        prior = Prior(UniformField(self.mesh, self.background))
        fitter = self._fitter(prior, self._rig_unknowns(None), is_change=False)
        errors = Errors.of(self.readout, readings, None, None, self.least_variance)
        return fitter.climbed(fitter.predictor.start, errors)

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
        fitter = self._fitter(prior, unknowns, errors.baseline is not None)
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
            return [Contacts.of(self.mesh, self.background, self.contacts, self.doubtful)]
        contacts, columns = reference.posterior.predictor.parts[0]
        assert isinstance(contacts, Contacts)
        variance = inverse(reference.posterior.curvature(reference.mode))[0, 0]
        level = ReferenceLevel(self.background_of(reference), LEVEL_SPREAD * variance**0.5)
        return [contacts.drifting(reference.mode[columns], self.doubtful), level]

    def _errors(self, readings: Array, reference: Fit | None, noise: StatedNoise | None) -> Errors:
        readout = self.readout.unreduced(direct=True) if self.forward else self.readout
        if reference is None:
            return Errors.of(readout, readings, None, noise, self.least_variance, self.terms)
        change, baseline = readings - reference.errors.readings, reference.resistance
        errors = Errors.of(readout, change, baseline, noise, self.least_variance, self.terms)
        return replace(errors, floors={NETWORK_CHANGE.name: self.distortion})

    def _fitter(self, prior: Prior, unknowns: Sequence[Unknown], is_change: bool) -> Fitter:
        if self.forward:
            present = self.readout.present
            mapped = MappedPredictor(self.mesh, prior, unknowns, self.forward, present)
            return Fitter(
                mapped, lambda theta: np.zeros((len(theta), present.sum())), False, self.budget
            )
        predictor = Predictor(self.mesh.coarse, prior, unknowns)
        correction = mesh_correction(predictor, self.mesh, self.solver, is_change)
        return Fitter(predictor, correction, False, self.budget)

    def _climbed(self, fitter: Fitter, theta: Array, errors: Errors) -> Fit:
        """On a rough mesh, the network's error must cover how the correction varies."""
        predictor = fitter.predictor
        rough = self.mesh.solid.dimension == 3 or self.mesh.coarse is not self.mesh
        blurred = (
            predictor.prior.basis.points[1:].size and not predictor.prior.parameterisation.is_sharp
        )
        if rough and blurred and estimates_model_error(errors.stated):
            tangent = predictor.linearise(theta)
            body = Linearisation(errors.readout, tangent, tangent.predicted, errors.baseline)
            first = with_levels(errors, errors.terms, body, None)[0]
            posterior = Posterior(predictor, first.likelihood(0 * tangent.predicted))
            positions = laplace_positions(posterior, theta, np.random.default_rng(0), _MESH_DRAWS)
            found = fitter.correction(predictor.box.parameters(positions))
            scatter = (found - found.mean(axis=0)) * np.sqrt(_MESH_DRAWS / (_MESH_DRAWS - 1))
            floor = network_level_covering(replace(body, readout=self.readout), scatter)
            errors = replace(errors, floors={**errors.floors, NETWORK.name: floor})
        return fitter.climbed(theta, errors)
