"""A phantom file: a known body, for simulating a recording."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.polygon import inside_polygon
from eitbayes.setup.table import Number, Positive, Table

_KEYS = {"circle": {"centre", "radius"}, "polygon": {"corners"}}


class Region(Table):
    """A circle with a `centre` and a `radius`, or a polygon with `corners`, in m."""

    shape: Literal["circle", "polygon"]
    centre: tuple[Number, Number] | None = None
    radius: Positive | None = None
    corners: Annotated[list[tuple[Number, Number]], Field(min_length=3)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = {key for keys in _KEYS.values() for key in keys if getattr(self, key) is not None}
        if given != _KEYS[self.shape]:
            raise InputError(
                f"a {self.shape} takes {sorted(_KEYS[self.shape])}, found {sorted(given)}"
            )
        return self

    def contains(self, points: Array) -> Mask:
        """(P, 2) -> (P,)."""
        if self.radius is not None:
            return np.linalg.norm(points - np.array(self.centre), axis=1) <= self.radius
        return inside_polygon(np.array(self.corners), points)


class Shape(Region):
    """A region of one `conductivity`, in S/m."""

    conductivity: Positive


class Phantom(Table):
    """Shapes in a `background` (S/m). A later shape covers an earlier one."""

    background: Positive
    shapes: list[Shape] = Field(default_factory=list)
    contact_impedance: Positive | list[Positive] | None = None

    def conductivity(self, points: Array) -> Array:
        """(P, 2) in m -> (P,) in S/m."""
        values = np.full(len(points), self.background)
        for shape in self.shapes:
            values[shape.contains(points)] = shape.conductivity
        return values
