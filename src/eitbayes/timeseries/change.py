"""The readings of a series as changes from its reference."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array
from eitbayes.model.parameterisation import Parameterisation
from eitbayes.model.predictor import Predictor, Tangent
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.screening.uniform_body import floor_of
from eitbayes.timeseries.fields import RelativeField

_LEAST_RISE = 0.01  # A frame that reads less than this share of the reference is blank.


@dataclass(frozen=True)
class Change:
    """Each reading is scaled so that the reference becomes the model's body for it.

    Gains then cancel. A change is measured on a scale that is logarithmic above a floor, on which
    it is nearly linear in log conductivity. All "changes" in this folder are on that scale.
    """

    predictor: Predictor  # θ is the level, then the weights of the field's modes
    readout: Readout
    reference: Array  # (readings,) in V
    uniform: Array  # the model's readings of it

    @classmethod
    def of(cls, predictor: Predictor, readout: Readout, reference: Array) -> Self:
        """For a `predictor` whose start is the reference's body."""
        uniform = readout.read(predictor.predict(predictor.start[None])[0])
        return cls(predictor, readout, reference, uniform)

    def under(self, field: Parameterisation) -> Self:
        """For another field with as many parameters. The solver is not built again."""
        predictor = copy(self.predictor)
        vars(predictor).pop("token", None)
        predictor.prior = Prior(field)
        return replace(self, predictor=predictor)

    @property
    def field(self) -> RelativeField:
        """The prior."""
        field = self.predictor.prior.parameterisation
        assert isinstance(field, RelativeField)
        return field

    @property
    def modes(self) -> Array:
        """(coefficient, parameter) of the log conductivity."""
        return self.field.modes

    @cached_property
    def floor(self) -> float:
        """In V. Below it, readings change by differences and not by ratios."""
        return floor_of(self.uniform)

    @cached_property
    def size(self) -> Array:
        """What a small change in each reading (readings,) is a share of, in V."""
        return np.hypot(self.uniform, self.floor)

    @cached_property
    def reciprocal(self) -> Array:
        """An orthonormal basis (readings, seen) of the small changes that a body can give."""
        return linalg.qr(self.readout.design.toarray() / self.size[:, None], mode="economic")[0]

    @cached_property
    def contacts(self) -> Array:
        """The slopes (readings, L) by log contact impedance."""
        return self.relative(self.predictor.contact_slopes().T)

    def scaled(self, voltages: Array) -> Array:
        """What the model's body would have read, for frames (..., readings) in V."""
        factor = (np.abs(self.uniform * self.reference) + self.soft) / (
            self.reference**2 + self.soft
        )
        return self.uniform + factor * (voltages - self.reference)

    @property
    def soft(self) -> float:
        """In V². It keeps a reading of the reference that is near zero from being divided by."""
        return (self.floor / 3) ** 2

    def rise(self, readings: Array) -> Array:
        """The median factor (frame, 1) by which `scaled` frames rose. A blank frame's is NaN."""
        telling = np.abs(self.uniform) > self.floor
        rises = np.sort(readings[:, telling] / self.uniform[telling])  # NaN comes last.
        rise = np.take_along_axis(rises, np.sum(~np.isnan(rises), axis=1)[:, None] // 2, axis=1)
        return np.where(rise > _LEAST_RISE, rise, np.nan)

    def compressed(self, readings: Array) -> Array:
        """The change of the model's readings (..., readings) in V."""
        return np.arcsinh(readings / self.floor) - np.arcsinh(self.uniform / self.floor)

    def slope(self, readings: Array) -> Array:
        """The derivative of `compressed`, in 1/V."""
        return 1 / np.hypot(readings, self.floor)

    def relative(self, packed: Array) -> Array:
        """The changes (readings, count) from small ones (packed, count) of the resistance."""
        return (self.readout.read(packed.T) / self.size).T

    def predicted(self, theta: Array) -> Array:
        """The changes (frame, readings) of θ (frame, parameter)."""
        return self.compressed(self.readout.read(self.predictor.predict(theta)))

    def linearised(self, tangent: Tangent) -> tuple[Array, Array]:
        """The change of one θ, and its slopes (readings, parameter)."""
        readings = self.readout.read(tangent.predicted)
        slopes = self.slope(readings) * self.readout.read(tangent.jacobian.T)
        return self.compressed(readings), slopes.T
