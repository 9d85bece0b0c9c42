"""The [body] and [electrodes] tables."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import MAX_ELECTRODES
from eitbayes.setup.source import Count
from eitbayes.toml_table import FileName, Number, Point, Positive, PositiveOrUnknown, Table

_KEYS = {
    "disc": {"radius"},
    "cylinder": {"radius"},
    "polygon": {"corners"},
    "chest": {"size"},
    "box": {"size"},
    "mesh": {"file"},
}
_ABSENT: Any = object()


class Sides(Table):
    """The user's names for the sides of a picture."""

    verbatim = frozenset({"top", "bottom", "left", "right"})
    top: str | None = None
    bottom: str | None = None
    left: str | None = None
    right: str | None = None


class Body(Table):
    """[body]. An outline is flat if it has a `depth`, and solid if it has a `height`."""

    verbatim = frozenset({"file", "variable"})
    shape: Literal[*_KEYS]  # type: ignore[valid-type]
    radius: Positive | None = None
    corners: Annotated[list[tuple[Number, Number]], Field(min_length=3)] | None = None
    smooth: bool = False
    size: Annotated[list[Positive], Field(min_length=2, max_length=3)] | None = None
    file: FileName | None = None
    variable: str | None = None
    scale: Positive = 1.0  # metres for each of the file's units of length
    metal: list[int | str] = Field(default_factory=list)  # tags of the file's facets
    height: Positive | None = None
    constant_along_axis: bool = False
    depth: PositiveOrUnknown = Field(_ABSENT, validate_default=True)
    sides: Sides = Field(default_factory=Sides)
    refinement: Annotated[Number, Field(ge=0.25, le=8)] = 1.0
    conductivity_range: tuple[Positive, Positive] | None = None

    @field_validator("depth", mode="before")
    @classmethod
    def _needed_if_flat(cls, value: Any, info: ValidationInfo) -> Any:
        flat = info.data.get("shape") not in ("cylinder", "box", "mesh")
        if value is _ABSENT and flat and info.data.get("height", 1.0) is None:
            raise PydanticKnownError("missing")
        return 1.0 if value is _ABSENT else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.require_only(_KEYS, self.shape)
        if self.size and len(self.size) != (count := 2 + (self.shape == "box")):
            raise InputError(f"the size of a {self.shape} is {count} lengths, found {self.size}")
        if self.height is None and (self.shape == "cylinder" or self.constant_along_axis):
            raise InputError("a cylinder, or a body that is constant along its axis, needs height")
        if self.height and self.shape in ("box", "mesh"):
            raise InputError(f"a {self.shape} has its own height")
        if "depth" in self.model_fields_set and (self.height or self.shape == "box"):
            raise InputError("depth is for a 2D body, and this one is 3D")
        return self


class Electrodes(Table):
    """[electrodes]: evenly spaced from `first_angle` on, at `angles` or `positions`, or `tags`."""

    tags: list[int | str] | None = None
    count: Annotated[int, Field(strict=True, ge=4, le=MAX_ELECTRODES)] = _ABSENT
    width: Positive = _ABSENT
    height: Positive | None = None
    rings: Annotated[list[Number], Field(min_length=1)] | None = None
    zigzag: bool = False
    angles: list[Number] | None = None
    positions: list[Point] | None = None
    first_angle: Number | None = None
    direction: Literal["clockwise", "anticlockwise"] | None = None
    wiring: list[Count] | None = None  # the place, counted round the body, that each lead goes to
    contact_impedance: Positive | list[Positive] | Literal["unknown"] = "unknown"

    model_config = Table.model_config | {"validate_default": True}

    @field_validator("count", "width", mode="before")
    @classmethod
    def _needed_unless_tagged(cls, value: Any, info: ValidationInfo) -> Any:
        if value is _ABSENT and not info.data.get("tags"):
            raise PydanticKnownError("missing")
        return len(info.data["tags"]) if value is _ABSENT else value  # Tags need no width.

    @field_validator("first_angle", "direction")
    @classmethod
    def _needed_if_even(cls, value: Any, info: ValidationInfo) -> Any:
        others = ("angles", "positions", "tags")
        if value is None and all(info.data.get(key, []) is None for key in others):
            raise PydanticKnownError("missing")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.wiring is not None and sorted(self.wiring) != list(range(1, self.count + 1)):
            raise InputError(
                f"wiring: expected each of 1 to {self.count} once, found {self.wiring}"
            )
        stated = [each for each in (self.angles, self.positions, self.tags) if each is not None]
        if len(stated) + (self.first_angle is not None or self.direction is not None) > 1:
            raise InputError(
                "expected one of angles, positions, tags, and first_angle with direction"
            )
        if stated and len(stated[0]) != self.count:
            raise InputError(
                f"expected {self.count} angles, positions or tags, found {len(stated[0])}"
            )
        if len({len(each) for each in self.positions or ()}) > 1:
            raise InputError("positions: expected all as [x, y] or all as [x, y, z]")
        if self.count % len(self.rings or [0]):
            raise InputError(f"{self.count} electrodes do not fill {len(self.rings or [])} rings")
        return self

    @property
    def leads(self) -> Array:
        """The place (L,), counted from 0, of each lead."""
        return np.arange(self.count) if self.wiring is None else np.array(self.wiring) - 1

    @property
    def points(self) -> Array | None:
        """The stated position (L, d) of each lead."""
        return None if self.positions is None else np.array(self.positions)[self.leads]

    @property
    def size(self) -> tuple[float, float]:
        """The width and height on a 3D body."""
        return self.width, self.height or self.width

    @property
    def turns(self) -> Array:
        """How far round the body (L,), anticlockwise, each of evenly spaced electrodes is."""
        rounds = 1 if self.zigzag else len(self.rings or [0])
        return (1 if self.direction == "anticlockwise" else -1) * rounds * self.leads / self.count

    @property
    def directions(self) -> Array:
        """Of the centres (L,) from the origin, in degrees anticlockwise from +x."""
        if self.points is not None:
            return np.angle(self.points[:, :2] @ [1, 1j], deg=True)
        if self.angles:
            return np.array(self.angles)[self.leads]
        return (self.first_angle or 0.0) + 360 * self.turns

    @property
    def heights(self) -> Array:
        """The z (L,) of the centres on a wall."""
        has_z = self.points is not None and self.points.shape[1] == 3
        if has_z == bool(self.rings):
            raise InputError("electrodes: a 3D body needs either rings, or positions [x, y, z]")
        if self.rings is None:
            return np.array(self.points)[:, 2]
        ring = self.leads if self.zigzag else self.leads * len(self.rings) // self.count
        return np.array(self.rings)[ring % len(self.rings)]
