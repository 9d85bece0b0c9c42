"""How far the real body is from any that the model can express.

Unlike noise, this error obeys reciprocity, so repeating readings does not average it away.
Its levels maximise the evidence of the linearised model.
"""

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


class ModelError:
    """The error in what the readings see, for a recording alone or with a `reference` (packed)."""

    def __init__(self, readout: Readout, instrument: Instrument, reference: Array | None):
        self._readout, self._noise, self._reference = readout, instrument.reduction, reference
        independent = GaussianNoise(instrument.noise.own)
        zeros = np.zeros(len(independent.own))
        self._independent = independent.regress(readout.design, zeros).reduction.covariance
        self._terms = _ABSOLUTE if reference is None else _CHANGE
        self._least, self._variance, self._greatest = np.square(list(self._terms.values())).T
        self.covariance = np.zeros_like(self._independent)  # (seen, seen) in V²

    @property
    def levels(self) -> dict[str, float]:
        """The standard deviation of each term, by name."""
        return dict(zip(self._terms, np.sqrt(self._variance).tolist(), strict=True))

    def update(self, packed: Array, residual: Array, explainable: Array) -> float:
        """Adjust the levels, for a body of resistance `packed`. Returns the log evidence gained.

        `residual` (seen,) is measured from the prior's centre, and `explainable` is the
        covariance that the prior gives it.
        """
        shapes, before = self._shapes(packed), self._variance
        flat = shapes.reshape(len(shapes), -1)
        for _ in range(_STEPS):
            error = np.tensordot(self._variance, shapes, 1)
            precision = inverse(explainable + self._noise.covariance + error)
            pull = precision @ residual
            found, expected = shapes @ pull @ pull, flat @ precision.ravel()
            change = np.clip(found / np.maximum(expected, np.finfo(float).tiny), *_STEP_LIMITS)
            self._variance = np.clip(self._variance * change, self._least, self._greatest)
        self.covariance = np.tensordot(self._variance, shapes, 1)
        return float(np.abs((found - expected) * (self._variance - before)).sum() / 2)

    def _shapes(self, packed: Array) -> Array:
        """The covariance of each term at level 1, (term, seen, seen)."""
        resistance, projection = unpack(packed), self._readout.projection
        grounded = np.eye(len(resistance) + 1)[:, :-1]
        first, second = np.triu_indices(len(grounded), 1)
        voltages = resistance @ grounded.T
        link = projection @ pack_outer(voltages[:, first] - voltages[:, second])
        conductance = _conductances(resistance)
        # Raising the ground electrode's resistance raises every entry alike.
        grounded[-1] = 1
        electrode = projection @ pack_outer(grounded.T) * np.diag(resistance).mean() / 2
        if self._reference is None:
            last = projection @ packed[:, None]
        else:
            last = link * (conductance - _conductances(unpack(self._reference)))
        shapes = [errors @ errors.T for errors in (link * conductance, electrode, last)]
        return np.array([*shapes[:2], self._independent, shapes[2]])


def _conductances(resistance: Array) -> Array:
    """The network of resistors, one for each pair of electrodes, that has this resistance."""
    count = len(resistance) + 1
    to_ground = np.column_stack([np.eye(count - 1), -np.ones(count - 1)])
    return -(to_ground.T @ linalg.solve(resistance, to_ground))[np.triu_indices(count, 1)]
