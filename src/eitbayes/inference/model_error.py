"""How far the real body is from any that the model can express.

Unlike noise, this error obeys reciprocity, so repeating readings does not average it away.
Its levels maximise the evidence of the linearised model.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array
from eitbayes.inference.instrument import Instrument
from eitbayes.linalg.dense import inverse
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout, pack_outer, unpack

# The least, first and greatest standard deviation of each term, as a share of what it multiplies.
# Starting high lets the fit find the coarse picture first. The least values cover what the
# evidence cannot see, since a smooth change of conductivity can mimic it. The greatest keep
# a term from taking over the signal of an object that is sharper than the prior expects.
_ABSOLUTE = {
    "network": (0.005, 0.1, np.inf),  # each conductance between two electrodes
    "electrode": (0.01, 0.01, 0.02),  # each electrode's own resistance
    "extra noise": (0.01, 1.0, np.inf),  # more of the instrument's independent noise
    "overall": (0.005, 0.005, 0.005),  # all readings together
}
_CHANGE = {
    "network": (0.003, 0.01, np.inf),
    "electrode": (0.003, 0.003, 0.01),
    "extra noise": (0.01, 1.0, np.inf),
    "network change": (0.02, 0.1, np.inf),  # each conductance's change from the reference
}
_STEPS = 2
_STEP_LIMITS = (0.25, 100.0)


@dataclass(frozen=True)
class ModelError:
    """The error in what the readings see, for a recording alone or with a `reference` (packed)."""

    readout: Readout
    reference: Array | None
    noise: Array  # (seen, seen) covariance of the instrument's noise
    independent: Array  # (seen, seen) that of its independent part
    variance: Array  # (term,) the squared levels
    covariance: Array  # (seen, seen) in V²

    @classmethod
    def first(
        cls, readout: Readout, instrument: Instrument, reference: Array | None
    ) -> "ModelError":
        """At the first levels. It has no covariance until `around` gives it a body."""
        zeros = np.zeros(len(instrument.noise.own))
        independent = GaussianNoise(instrument.noise.own).regress(readout.design, zeros).reduction
        noise, first = instrument.reduction.covariance, _squared_limits(reference)[1]
        return cls(readout, reference, noise, independent.covariance, first, np.zeros_like(noise))

    @property
    def levels(self) -> dict[str, float]:
        """The standard deviation of each term, by name."""
        names = _ABSOLUTE if self.reference is None else _CHANGE
        return dict(zip(names, np.sqrt(self.variance).tolist(), strict=True))

    def around(self, packed: Array) -> "ModelError":
        """The same levels, for a body of resistance `packed`."""
        return replace(self, covariance=np.tensordot(self.variance, self._shapes(packed), 1))

    def refitted(
        self, packed: Array, residual: Array, explainable: Array
    ) -> tuple["ModelError", float]:
        """Better levels for a body of resistance `packed`, and the log evidence that they gained.

        `residual` (seen,) is measured from the prior's centre, and `explainable` is the
        covariance that the prior gives it.
        """
        shapes, variance = self._shapes(packed), self.variance
        least, _, greatest = _squared_limits(self.reference)
        for _ in range(_STEPS):
            precision = inverse(explainable + self.noise + np.tensordot(variance, shapes, 1))
            pull = precision @ residual
            found, expected = shapes @ pull @ pull, np.tensordot(shapes, precision)
            change = np.clip(found / np.maximum(expected, np.finfo(float).tiny), *_STEP_LIMITS)
            variance = np.clip(variance * change, least, greatest)
        gain = float(np.abs((found - expected) * (variance - self.variance)).sum() / 2)
        return replace(self, variance=variance, covariance=np.tensordot(variance, shapes, 1)), gain

    def _shapes(self, packed: Array) -> Array:
        """The covariance of each term at level 1, (term, seen, seen)."""
        resistance, projection = unpack(packed), self.readout.projection
        grounded = np.eye(len(resistance) + 1)[:, :-1]
        first, second = np.triu_indices(len(grounded), 1)
        voltages = resistance @ grounded.T
        link = projection @ pack_outer(voltages[:, first] - voltages[:, second])
        conductance = _conductances(resistance)
        # Raising the ground electrode's resistance raises every entry alike.
        grounded[-1] = 1
        electrode = projection @ pack_outer(grounded.T) * np.diag(resistance).mean() / 2
        if self.reference is None:
            last = projection @ packed[:, None]
        else:
            last = link * (conductance - _conductances(unpack(self.reference)))
        shapes = [errors @ errors.T for errors in (link * conductance, electrode, last)]
        return np.array([*shapes[:2], self.independent, shapes[2]])


def _squared_limits(reference: Array | None) -> Array:
    return np.square(list((_ABSOLUTE if reference is None else _CHANGE).values())).T


def _conductances(resistance: Array) -> Array:
    """The network of resistors, one for each pair of electrodes, that has this resistance."""
    count = len(resistance) + 1
    to_ground = np.column_stack([np.eye(count - 1), -np.ones(count - 1)])
    return -(to_ground.T @ linalg.solve(resistance, to_ground))[np.triu_indices(count, 1)]
