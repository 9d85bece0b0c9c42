"""A phantom file: a known body, for simulating a recording."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.constants import epsilon_0

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.region import Region
from eitbayes.toml_table import Number, Positive, Table


class Dispersion(Table):
    """A Cole–Cole term of the relative permittivity: `step` / (1 + (iω `time`)^(1 − `alpha`))."""

    step: Positive
    time: Positive  # in s
    alpha: Annotated[Number, Field(ge=0, lt=1)] = 0.0


class _Dielectric(Table):
    """The relative `permittivity` at high frequencies, and what lower ones add to it."""

    permittivity: Annotated[Number, Field(ge=0)] = 0.0
    cole_cole: list[Dispersion] = Field(default_factory=list)

    def polarisation(self, frequency: float | None) -> complex | float:
        """iωε in S/m, which adds to the conductivity, at a `frequency` in Hz."""
        if not (self.permittivity or self.cole_cole):
            return 0.0
        if frequency is None:
            raise InputError("phantom: permittivity and cole_cole need a frequency")
        turning = 2j * np.pi * frequency
        terms = (x.step / (1 + (turning * x.time) ** (1 - x.alpha)) for x in self.cole_cole)
        return turning * epsilon_0 * (self.permittivity + sum(terms))


class Shape(Region, _Dielectric):
    """A region of one material, whose `conductivity` is in S/m."""

    conductivity: Positive


class Phantom(_Dielectric):
    """Shapes in a `background` (S/m), at a `frequency` (Hz). Later shapes cover earlier ones."""

    background: Positive
    shapes: list[Shape] = Field(default_factory=list)
    contact_impedance: Positive | list[Positive] | None = None
    frequency: Annotated[Number, Field(gt=0, le=1e12)] | None = None

    def conductivity(self, points: Array) -> Array:
        """(P, d) in m -> (P,) in S/m: the complex admittivity, if anything has a permittivity."""
        own = [each.conductivity + each.polarisation(self.frequency) for each in self.shapes]
        values = np.full(len(points), self.empty, np.result_type(self.empty, *own))
        for shape, value in zip(self.shapes, own, strict=True):
            values[shape.contains(points)] = value
        return values

    @property
    def empty(self) -> complex | float:
        """The same of the background."""
        return self.background + self.polarisation(self.frequency)
