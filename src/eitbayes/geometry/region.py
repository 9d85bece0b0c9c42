"""A part of a body, as a set-up or a phantom states it."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.polygon import inside_polygon
from eitbayes.toml_table import Number, Point, Positive, Table

_KEYS = {"circle": {"centre", "radius"}, "sphere": {"centre", "radius"}, "polygon": {"corners"}}


class Region(Table):
    """A circle or sphere with a `centre` and a `radius`, or a polygon with `corners`, in m.

    In a 3D body, a circle or polygon runs through its whole height.
    """

    shape: Literal[*_KEYS]  # type: ignore[valid-type]
    centre: Point | None = None
    radius: Positive | None = None
    corners: Annotated[list[tuple[Number, Number]], Field(min_length=3)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.require_only(_KEYS, self.shape)
        if self.centre and len(self.centre) != (count := 2 + (self.shape == "sphere")):
            raise InputError(f"a {self.shape}'s centre has {count} numbers, found {self.centre}")
        return self

    def contains(self, points: Array) -> Mask:
        """(P, d) -> (P,)."""
        if self.centre is None or self.radius is None:
            return inside_polygon(np.array(self.corners), points[:, :2])
        if len(self.centre) > points.shape[1]:
            raise InputError("a sphere needs a 3D body whose conductivity may vary with z")
        return np.linalg.norm(points[:, : len(self.centre)] - self.centre, axis=1) <= self.radius
