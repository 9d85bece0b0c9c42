"""How far the real body is from any that the model can express.

Unlike noise, this error obeys reciprocity, so repeating readings does not average it away.
Its levels maximise the evidence of the linearised model.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from eitbayes.arrays import Array
from eitbayes.linalg.dense import gram_matrix, inverse, whitener
from eitbayes.linalg.packed import pack_outer, unpack
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.rig.electronics import Instrument

# The least, first and greatest standard deviation of each term, as a share of what it multiplies.
# Starting high lets the fit find the coarse picture first. The least values cover what the
# evidence cannot see, since a smooth change of conductivity can mimic it. The greatest keep
# a term from taking over the signal of an object that is sharper than the prior expects.
_SHARED = {
    "extra noise": (0.01, 1.0, np.inf),  # more of the instrument's independent noise
    "object surface": (0.05, 0.1, 0.3),  # the log conductivity along an inclusion's outline
    "uneven background": (0.002, 0.005, 0.02),  # that of broad patches round inclusions
    "liquid level": (1.0, 1.0, 1.0),  # what inclusions would displace, were the tank open
}
_ABSOLUTE = _SHARED | {
    "network": (0.005, 0.1, np.inf),  # each conductance between two electrodes
    "electrode": (0.01, 0.01, 0.02),  # each electrode's own resistance
    "overall": (0.005, 0.005, 0.005),  # all readings together
}
_CHANGE = _SHARED | {
    "network": (0.003, 0.01, np.inf),
    "electrode": (0.003, 0.003, 0.01),
    "network change": (0.02, 0.1, np.inf),  # each conductance's change from the reference
    # Each conductance, alike in both recordings, as from electrodes of the wrong place or width.
    "electrode geometry": (0.005, 0.03, 0.15),
}
# Inclusions can mimic far less than a smooth field can, so their least levels are lower.
_EXACTING = 0.4
_EVENNESS = 0.45  # a flat body with good contacts is below this
_STEPS, _RIDGE = 2, 1e-9
_STEP_LIMITS = (0.25, 100.0)


@dataclass(frozen=True)
class ModelError:
    """The error in what the readings see, for a recording alone or with a `reference` (packed)."""

    readout: Readout
    reference: Array | None
    noise: Array  # (seen, seen) covariance of the instrument's noise
    independent: Array  # (seen, seen) that of its independent part
    levels: dict[str, float]  # the standard deviation of each term
    covariance: Array  # (seen, seen) in V²
    floors: dict[str, float] = field(default_factory=dict)  # least levels that are known

    @classmethod
    def first(
        cls, readout: Readout, instrument: Instrument, reference: Array | None
    ) -> "ModelError":
        """It has no levels or covariance until `around` or `refitted` gives it a body."""
        zeros = np.zeros(len(instrument.noise.own))
        independent = GaussianNoise(instrument.noise.own).regress(readout.design, zeros).reduction
        noise = instrument.reduction.covariance
        return cls(readout, reference, noise, independent.covariance, {}, np.zeros_like(noise))

    def around(self, packed: Array) -> "ModelError":
        """The same levels, for a body of resistance `packed`."""
        names, shapes = self._shapes(packed, {})
        return self._with(names, self._variance(names), shapes)

    def covering(self, packed: Array, errors: Array) -> "ModelError":
        """With a network level that is never below that of the mesh's `errors` (draw, packed)."""
        link, conductance = self._network(packed)
        shape = (link * conductance**2) @ link.T
        shape += _RIDGE * np.diag(np.diag(shape))
        white = whitener(shape) @ (self.readout.projection @ errors.T)
        return self.at_least("network", float(np.median(np.abs(white)) / ndtri(0.75)))

    def at_least(self, name: str, level: float) -> "ModelError":
        """With a floor under the level of one term."""
        return replace(self, floors=self.floors | {name: level})

    def refitted(
        self, packed: Array, residual: Array, explainable: Array, flaws: Mapping[str, Array]
    ) -> tuple["ModelError", float]:
        """Better levels for a body of resistance `packed`, and the log evidence that they gained.

        `residual` (seen,) is measured from the prior's centre, and `explainable` is the
        covariance that the prior gives it. `flaws` are the prior's own terms, (packed, errors).
        """
        names, shapes = self._shapes(packed, flaws)
        variance = before = self._variance(names)
        least, _, greatest = np.square([self._limits[name] for name in names]).T
        least = np.where(least < greatest, _EXACTING**2 if flaws else 1.0, 1.0) * least
        least = np.maximum(least, np.square([self.floors.get(name, 0.0) for name in names]))
        for _ in range(_STEPS):
            precision = inverse(_sum([1.0, 1.0, *variance], [explainable, self.noise, *shapes]))
            pull = precision @ residual
            found, expected = np.array([(s @ pull @ pull, np.vdot(s, precision)) for s in shapes]).T
            change = np.clip(found / np.maximum(expected, np.finfo(float).tiny), *_STEP_LIMITS)
            variance = np.clip(variance * change, least, greatest)
        gain = float(np.abs((found - expected) * (variance - before)).sum() / 2)
        return self._with(names, variance, shapes), gain

    @property
    def _limits(self) -> dict[str, tuple[float, float, float]]:
        return _ABSOLUTE if self.reference is None else _CHANGE

    def _variance(self, names: list[str]) -> Array:
        return np.square([self.levels.get(name, self._limits[name][1]) for name in names])

    def _with(self, names: list[str], variance: Array, shapes: list[Array]) -> "ModelError":
        levels = dict(zip(names, np.sqrt(variance).tolist(), strict=True))
        return replace(self, levels=levels, covariance=_sum(variance, shapes))

    def _shapes(self, packed: Array, flaws: Mapping[str, Array]) -> tuple[list[str], list[Array]]:
        """The terms, and the covariance of each at level 1, (seen, seen)."""
        projection, (link, conductance) = self.readout.projection, self._network(packed)
        resistance = unpack(packed)
        # Raising the ground electrode's resistance raises every entry alike.
        each_electrode = np.column_stack([np.eye(len(resistance)), np.ones(len(resistance))])
        errors = {
            "network": link * conductance,
            "electrode": projection @ pack_outer(each_electrode) * np.diag(resistance).mean() / 2,
        }
        if self.reference is None:
            errors["overall"] = projection @ packed[:, None]
        else:
            link_before, conductance_before = self._network(self.reference)
            # The model has an even change right, whatever the body. Neighbours show it best.
            near = np.argsort(conductance_before)[-len(resistance) :]
            even = np.median(conductance[near] / conductance_before[near])
            errors["network change"] = link * (conductance - even * conductance_before)
            errors["electrode geometry"] = (link - link_before) * conductance_before
        errors |= {name: projection @ each for name, each in flaws.items()}
        shapes = [gram_matrix(each.T) for each in errors.values()]
        return [*errors, "extra noise"], [*shapes, self.independent]

    def _network(self, packed: Array) -> tuple[Array, Array]:
        """The resistors, one for each pair of electrodes, that have this resistance matrix.

        Gives what the readings see of each (seen, pair), and their conductances (pair,).
        """
        resistance = _without_leads(unpack(packed))
        first, second = pairs = np.triu_indices(len(resistance) + 1, 1)
        voltages = np.pad(resistance, ((0, 0), (0, 1)))
        to_ground = np.column_stack([np.eye(len(resistance)), -np.ones(len(resistance))])
        return (
            self.readout.projection @ pack_outer(voltages[:, first] - voltages[:, second]),
            -(to_ground.T @ linalg.solve(resistance, to_ground))[pairs],
        )


def _sum(weights: Iterable[float], matrices: list[Array]) -> Array:
    """Without copies, which for many electrodes would cost as much as the algebra."""
    total = np.zeros(matrices[0].size)
    for weight, matrix in zip(weights, matrices, strict=True):
        linalg.blas.daxpy(matrix.ravel(), total, a=weight)
    return total.reshape(matrices[0].shape)


def _without_leads(resistance: Array) -> Array:
    """Less any large resistance that each electrode has in series, as a small one in 3D does.

    With it all conductances would be alike, and an error in one would drown the body's signal.
    """
    leads = np.eye(len(resistance)) + 1
    least, most = linalg.eigvalsh(resistance, leads)[[0, -1]]
    return resistance - leads * max(least - _EVENNESS * most, 0.0) / (1 - _EVENNESS)
