"""The model of a run with a reference, linearised about a uniform body. It needs no readings."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.empirical_bayes import with_levels
from eitbayes.inference.error_budget import Errors
from eitbayes.linalg.dense import gram_matrix, inverse_and_volume, whitened
from eitbayes.model.error_term import Linearisation
from eitbayes.model.noise import Noise
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.planning.instrument import Instrument
from eitbayes.rig.contacts import Contacts

_FAINT = 1e-6  # a share of the readings


class Expected(NamedTuple):
    """What a protocol would tell of the prior's parameters, which are standard normal."""

    information: float  # in nats: the mutual information of the parameters and the readings
    covariance: Array  # (parameter, parameter) of the posterior
    weights: Array  # (seen, packed) in 1/Ω, which give the readings unit, independent errors


class LinearModel:
    """The packed `resistance` of a body of `background` S/m changes by `slopes` @ θ, all in Ω."""

    def __init__(self, mesh: Mesh, prior: Prior, background: float, known_contacts: Array | None):
        contacts = Contacts.of(mesh, background, known_contacts)
        drifting = contacts.drifting(contacts.start, np.array(False))
        self._predictor = predictor = Predictor(mesh.coarse, prior, [drifting])
        self.prior, self.tangent = prior, predictor.linearise(predictor.start)
        self.resistance = self.tangent.predicted
        self.slopes, self._drift = np.hsplit(self.tangent.jacobian, [prior.size])
        self.contacts = predictor.body(predictor.start[None]).contact_impedance[0]  # (L,) in Ω·m²

    @cached_property
    def errors(self) -> Array:
        """(packed, packed) in Ω²: the contacts' drift, and each error term at its least level."""
        # These readings see the whole resistance matrix, so their errors serve every protocol.
        complete = named_protocol(len(self.contacts), keep_driven=True)
        readout = Readout(complete, ~complete.missing)
        readings = readout.read(self.resistance)
        noise = Noise((_FAINT * np.abs(readings).max()) ** 2, model_error=True)
        # Readings that did not change leave each level at its least.
        errors = self.with_fitted_levels(Errors.of(readout, 0 * readings, self.resistance, noise))
        to_packed = np.linalg.inv(sparse.csr_array(readout.projection).toarray())
        return to_packed @ errors.covariance @ to_packed.T + gram_matrix(self._drift.T)

    def with_fitted_levels(self, errors: Errors, theta: Array | None = None) -> Errors:
        """After a round of a run's empirical Bayes, about the uniform body or about another θ.

        Levels start where a field leaves them, if that finds no error beyond the least.
        """
        tangent = self.tangent if theta is None else self._predictor.linearise(theta)
        terms = [*errors.terms, *self.prior.parameterisation.error_terms()]
        levels = {each.name: each.level.least for each in terms} | dict(errors.levels)
        body = Linearisation(
            errors.readout, self._predictor, tangent, tangent.predicted, self.resistance
        )
        return with_levels(replace(errors, levels=levels), terms, body)[0]

    def expected(self, protocol: Protocol, instrument: Instrument) -> Expected:
        """Of one frame and its reference."""
        readout, noise = instrument.reading(protocol, self.resistance)
        projection = sparse.csr_array(readout.projection).toarray()
        covariance = noise.regress(readout.design, 0 * noise.own).reduction.covariance
        weights = whitened(covariance + projection @ self.errors @ projection.T, projection)
        precision = np.eye(self.slopes.shape[1]) + gram_matrix(weights @ self.slopes)
        posterior, log_volume = inverse_and_volume(precision)
        return Expected(-log_volume, posterior, weights)
