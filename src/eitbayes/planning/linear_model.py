"""The model of a run with a reference, linearised about a uniform body. It needs no readings."""

from dataclasses import dataclass, replace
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
from eitbayes.model.noise import GaussianNoise, Noise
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


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The packed resistance changes by `slopes` @ θ, and by the rig's `errors`."""

    resistance: Array  # (packed,) in Ω
    contacts: Array  # (L,) in Ω·m²
    slopes: Array  # (packed, parameter) in Ω
    errors: Array  # (packed, packed) in Ω²: the contacts' drift, and the error terms

    @classmethod
    def of(
        cls, mesh: Mesh, prior: Prior, background: float, known_contacts: Array | None
    ) -> "LinearModel":
        """For a body of `background` S/m. Each error has the least level that a run allows."""
        contacts = Contacts.of(mesh, background, known_contacts)
        drifting = contacts.drifting(contacts.start, np.array(False))
        predictor = Predictor(mesh.coarse, prior, [drifting])
        tangent = predictor.linearise(predictor.start)
        resistance, (slopes, drift) = tangent.predicted, np.hsplit(tangent.jacobian, [prior.size])
        # These readings see the whole resistance matrix, so their errors serve every protocol.
        complete = named_protocol(len(mesh.electrodes), keep_driven=True)
        readout = Readout(complete, ~complete.missing)
        readings = readout.read(resistance)
        noise = Noise((_FAINT * np.abs(readings).max()) ** 2, model_error=True)
        errors = Errors.of(readout, 0 * readings, resistance, noise)
        terms = [*errors.terms, *prior.parameterisation.error_terms()]
        # Readings that did not change leave each level at its least.
        errors = replace(errors, levels={each.name: 0.0 for each in terms})
        body = Linearisation(readout, predictor, tangent, resistance, resistance)
        seen = with_levels(errors, terms, body)[0].covariance
        to_packed = np.linalg.inv(sparse.csr_array(readout.projection).toarray())
        covariance = to_packed @ seen @ to_packed.T + gram_matrix(drift.T)
        impedance = predictor.body(predictor.start[None]).contact_impedance[0]
        return cls(resistance, impedance, slopes, covariance)

    def expected(self, protocol: Protocol, instrument: Instrument) -> Expected:
        """Of one frame and its reference."""
        projection, covariance = self.seen(protocol, instrument)
        weights = whitened(covariance, projection)
        precision = np.eye(self.slopes.shape[1]) + gram_matrix(weights @ self.slopes)
        posterior, log_volume = inverse_and_volume(precision)
        return Expected(-log_volume, posterior, weights)

    def seen(self, protocol: Protocol, instrument: Instrument) -> tuple[Array, Array]:
        """The map (seen, packed) to the independent readings, and all their errors' covariance."""
        readout = Readout(protocol, instrument.present(protocol))
        readings = readout.read(self.resistance)
        noise = GaussianNoise(instrument.change_variance(readings, protocol.shape[0]))
        covariance = noise.regress(readout.design, readings).reduction.covariance
        projection = readout.projection
        covariance = covariance + projection @ (projection @ self.errors).T
        return sparse.csr_array(projection).toarray(), covariance
