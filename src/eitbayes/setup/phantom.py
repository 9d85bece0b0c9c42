"""A phantom file: a known body, for simulating a recording."""

import numpy as np
from pydantic import Field

from eitbayes.arrays import Array
from eitbayes.geometry.region import Region
from eitbayes.toml_table import Positive, Table


class Shape(Region):
    """A region of one `conductivity`, in S/m."""

    conductivity: Positive


class Phantom(Table):
    """Shapes in a `background` (S/m). A later shape covers an earlier one."""

    background: Positive
    shapes: list[Shape] = Field(default_factory=list)
    contact_impedance: Positive | list[Positive] | None = None

    def conductivity(self, points: Array) -> Array:
        """(P, d) in m -> (P,) in S/m."""
        values = np.full(len(points), self.background)
        for shape in self.shapes:
            values[shape.contains(points)] = shape.conductivity
        return values
