"""The readings of a series as changes from its reference."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from eitbayes.arrays import Array, rms
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.priors.smooth import LogGaussianField
from eitbayes.rig.electronics import estimate_instrument
from eitbayes.screening.uniform_body import floor_of

# The model's error in a reading, as a share of the change that the prior expects of it.
_ERROR_SHARES = np.geomspace(0.01, 0.64, 7)
_LEAST_RISE = 0.01  # A frame that reads less than this share of the reference is blank.
_LEAST_NOISE = 2e-5  # of a reading
_CONTACT_DRIFT = 10.0  # times that of the gains
_TANK_MISFIT, _WORST_MISFIT = 0.05, 0.25
_SKIN, _MOVEMENT = 0.015, 20.0  # of the body's width, and in amplitudes for each of misfit


@dataclass(frozen=True)
class Change:
    """The reference is taken for a uniform body, and each reading is scaled to make it one.

    Gains and the errors of the mesh then cancel. Readings are compared on a scale that is
    logarithmic above a floor, on which they are nearly linear in log conductivity.
    """

    predictor: Predictor  # θ is the level, then the field's modes
    modes: Array  # (coefficient, parameter) of its log conductivity
    shown: int  # how many of those are the body's; the rest stand in for errors
    readout: Readout
    reference: Array  # (readings,) in V
    uniform: Array  # the model's readings of it
    contacts: Array  # (readings, L): their slopes by log contact impedance
    noise: GaussianNoise  # of a frame less the reference

    @classmethod
    def of(
        cls, predictor: Predictor, modes: Array, readout: Readout, reference: Array, fitted: Array
    ) -> Self:
        """With the least noise that any instrument has, until `with_noise` knows better.

        `fitted` are the readings of the best uniform body, free of the mesh's error.
        """
        uniform = readout.read(predictor.predict(predictor.start[None])[0])
        contacts = readout.read(predictor.contact_slopes()).T
        noise = GaussianNoise((_LEAST_NOISE * np.hypot(uniform, rms(uniform) / 10)) ** 2)
        change = cls(predictor, modes, modes.shape[1], readout, reference, uniform, contacts, noise)
        uneven = change.share_of(change.compressed(reference) - change.compressed(fitted))
        return (
            change._with_moving_wall()
            if min(float(uneven), change.misfit) > _TANK_MISFIT
            else change
        )

    def under(self, field: type[LogGaussianField]) -> Self:
        """The same readings and modes, for another kind of field."""
        old = self.predictor
        median = float(old.body(old.start[None]).conductivity[0, 0])
        prior = Prior(field(old.prior.basis, median, self.modes))
        return replace(self, predictor=Predictor(old.mesh, prior, old.unknowns))

    @property
    def shown_modes(self) -> Array:
        """The `modes`, with zeros for those that are not the body's."""
        return self.modes * (np.arange(self.modes.shape[1]) < self.shown)

    @cached_property
    def floor(self) -> float:
        """In V. Below it, readings change by differences and not by ratios."""
        return floor_of(self.uniform)

    @cached_property
    def size(self) -> Array:
        """What a change in each reading (readings,) is a share of, in V."""
        return np.hypot(self.uniform, self.floor)

    def scaled(self, voltages: Array) -> Array:
        """What the model's body would have read, for frames (frame, readings)."""
        soft = (self.floor / 3) ** 2
        factor = (np.abs(self.uniform * self.reference) + soft) / (self.reference**2 + soft)
        return self.uniform + factor * (voltages - self.reference)

    def levelled(self, voltages: Array) -> tuple[Array, Array]:
        """Each frame's rough log level, and its `scaled` readings without that even change.

        Taking it out first makes an even change exact, however large. A blank frame's is NaN.
        Missing readings come back as the reference's.
        """
        scaled, telling = self.scaled(voltages), np.abs(self.uniform) > self.floor
        rises = np.sort(scaled[:, telling] / self.uniform[telling])  # NaN comes last.
        rise = np.take_along_axis(rises, np.sum(~np.isnan(rises), axis=1)[:, None] // 2, axis=1)
        rise = np.where(rise > _LEAST_RISE, rise, np.nan)
        # The contacts have not changed with the liquid.
        scaled = scaled / rise - self.contacts.sum(axis=1) * (1 / rise - 1)
        return -np.log(rise[:, 0]), np.where(np.isnan(scaled), self.uniform, scaled)

    def share_of(self, compressed: Array) -> Array:
        """The rms of changes (..., readings), each as a share of its reading."""
        return np.sqrt(np.mean((compressed / self.size) ** 2, axis=-1))

    def compressed(self, readings: Array) -> Array:
        """The change of the model's readings (..., readings), in V for a small one."""
        floor = self.floor
        return self.size * (np.arcsinh(readings / floor) - np.arcsinh(self.uniform / floor))

    def slope(self, readings: Array) -> Array:
        """The derivative of `compressed`."""
        return self.size / np.hypot(readings, self.floor)

    def predicted(self, theta: Array) -> Array:
        """The readings (frame, readings) of θ (frame, parameter)."""
        return self.readout.read(self.predictor.predict(theta))

    def linearised(self, theta: Array) -> tuple[Array, Array]:
        """The compressed readings of one θ, and their slopes (readings, parameter)."""
        tangent = self.predictor.linearise(theta)
        readings = self.readout.read(tangent.predicted)
        slopes = self.slope(readings)[:, None] * self.readout.read(tangent.jacobian.T).T
        return self.compressed(readings), slopes

    def with_noise(self, step: Array, averaged: int, drift: float) -> Self:
        """From a compressed `step` (readings,) between two frames, for a reference of `averaged`.

        `drift` is that of the gains.
        """
        step = step if step.any() else self.noise.draw(np.random.default_rng(0), 1)[0]
        found = estimate_instrument(self.readout, step, self.uniform, self.noise.own).noise
        share, rows = (1 + 1 / averaged) / 2, np.arange(len(step))
        shared = [np.sqrt(share) * found.shared] if found.shared is not None else []
        if drift:
            groups = (0 * rows, self.readout.channel, self.readout.pattern)
            shared += [sparse.csr_array((drift * self.uniform, (rows, each))) for each in groups]
            shared.append(sparse.csr_array(_CONTACT_DRIFT * drift * self.contacts))
        return replace(self, noise=GaussianNoise(share * found.own, sparse.hstack(shared, "csr")))

    @property
    def misfit(self) -> float:
        """How far the reference is from a uniform body, as a share of a reading."""
        return min(float(self.share_of(self.compressed(self.reference))), _WORST_MISFIT)

    @property
    def distortion(self) -> float:
        """The less uniform the reference, the less sure the size of a change in each place."""
        return _TANK_MISFIT + 1.6 * self.misfit

    @property
    def error_shares(self) -> Array:
        """Those worth trying. An image can mimic a wrong body's error, and so hide it."""
        return _ERROR_SHARES[self.misfit < 1.6 * _ERROR_SHARES]

    def _with_moving_wall(self) -> Self:
        """With a free skin of conductivity, which stands in for the moving wall of a chest."""
        mesh, points = self.predictor.mesh, self.predictor.prior.basis.points
        gaps = KDTree(mesh.nodes[mesh.boundary].mean(axis=1)).query(points)[0]
        skin = ~mesh.contains(points) | (gaps < _SKIN * mesh.width)
        more = _MOVEMENT * (self.misfit - _TANK_MISFIT) * np.eye(len(points))[:, skin]
        return replace(self, modes=np.column_stack([self.modes, more])).under(LogGaussianField)
