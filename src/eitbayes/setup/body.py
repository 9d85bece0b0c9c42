"""The [body] and [electrodes] tables, and the mesh that they describe."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.disc import disc_mesh
from eitbayes.geometry.mesh import MAX_ELECTRODES, Mesh
from eitbayes.geometry.wall import Wall
from eitbayes.setup.source import Count
from eitbayes.setup.table import FileName, Number, Positive, PositiveOrUnknown, Table

Point = tuple[Number, Number]
_KEYS = {"disc": {"radius"}, "polygon": {"corners"}, "chest": {"size"}, "mesh": {"file"}}


class Sides(Table):
    """The user's names for the sides of a picture."""

    verbatim = frozenset({"top", "bottom", "left", "right"})

    top: str | None = None
    bottom: str | None = None
    left: str | None = None
    right: str | None = None


class Body(Table):
    """[body]"""

    verbatim = frozenset({"file", "variable"})

    shape: Literal[*_KEYS]  # type: ignore[valid-type]
    radius: Positive | None = None
    corners: Annotated[list[Point], Field(min_length=3)] | None = None
    smooth: bool = False
    size: tuple[Positive, Positive] | None = None
    file: FileName | None = None
    variable: str | None = None
    scale: Positive = 1.0  # metres for each of the file's units of length
    depth: PositiveOrUnknown
    sides: Sides = Field(default_factory=Sides)
    refinement: Annotated[Number, Field(ge=0.25, le=8)] = 1.0
    conductivity_range: tuple[Positive, Positive] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = {key for keys in _KEYS.values() for key in keys if getattr(self, key) is not None}
        if given != _KEYS[self.shape]:
            raise InputError(
                f"a {self.shape} needs {' and '.join(sorted(_KEYS[self.shape]))}, "
                f"found {' and '.join(sorted(given)) or 'no size'}"
            )
        return self


class Electrodes(Table):
    """[electrodes]: evenly spaced from `first_angle` on, or at `angles`, or at `positions`."""

    count: Annotated[int, Field(strict=True, ge=4, le=MAX_ELECTRODES)]
    width: Positive
    angles: list[Number] | None = None
    positions: list[Point] | None = None
    first_angle: Number | None = Field(None, validate_default=True)
    direction: Literal["clockwise", "anticlockwise"] | None = Field(None, validate_default=True)
    wiring: list[Count] | None = None  # the place, counted round the body, that each lead goes to
    contact_impedance: Positive | list[Positive] | Literal["unknown"] = "unknown"

    @field_validator("first_angle", "direction")
    @classmethod
    def _needed_if_even(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and all(info.data.get(key, []) is None for key in ("angles", "positions")):
            raise PydanticKnownError("missing")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.wiring is not None and sorted(self.wiring) != list(range(1, self.count + 1)):
            raise InputError(
                f"wiring: expected each of 1 to {self.count} once, found {self.wiring}"
            )
        stated = [each for each in (self.angles, self.positions) if each is not None]
        if len(stated) + (self.first_angle is not None or self.direction is not None) > 1:
            raise InputError("expected one of angles, positions, and first_angle with direction")
        if stated and len(stated[0]) != self.count:
            raise InputError(f"expected {self.count} angles or positions, found {len(stated[0])}")
        return self

    @property
    def leads(self) -> Array:
        """The place (L,), counted from 0, of each lead."""
        return np.arange(self.count) if self.wiring is None else np.array(self.wiring) - 1

    @property
    def turns(self) -> Array:
        """How far round the body (L,), anticlockwise, each of evenly spaced electrodes is."""
        return (1 if self.direction == "anticlockwise" else -1) * self.leads / self.count

    @property
    def directions(self) -> Array:
        """Of the centres (L,) from the origin, in degrees anticlockwise from +x."""
        if self.positions:
            return np.angle(np.array(self.positions) @ [1, 1j], deg=True)[self.leads]
        if self.angles:
            return np.array(self.angles)[self.leads]
        return (self.first_angle or 0.0) + 360 * self.turns


def build_mesh(body: Body, electrodes: Electrodes, finer: float = 1.0) -> Mesh:
    """Of any body but a file's, optionally `finer` times as fine. An unknown depth is 1 m."""
    settings = electrodes.width, body.depth or 1.0, body.refinement * finer
    if body.radius is not None:
        reach = np.linalg.norm(electrodes.positions or [(body.radius, 0.0)], axis=1) / body.radius
        if np.abs(reach - 1).max() > 0.1:
            raise InputError(f"electrode {np.abs(reach - 1).argmax() + 1} is not on the wall")
        return disc_mesh(body.radius, electrodes.directions, *settings)
    wall = Wall.chest(*body.size) if body.size else Wall(body.corners or [], body.smooth)
    if electrodes.positions:
        places = wall.nearest(electrodes.positions)[electrodes.leads]
    elif electrodes.angles:
        places = wall.toward(electrodes.directions)
    else:
        places = wall.toward([electrodes.first_angle or 0.0]) + wall.length * electrodes.turns
    return wall.mesh(places, *settings)
