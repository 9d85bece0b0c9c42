"""The set-up file, in SI units and degrees."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.model import contact_impedances
from eitbayes.geometry.disc import disc_mesh
from eitbayes.geometry.mesh import MAX_ELECTRODES, Mesh
from eitbayes.geometry.patterns import named_protocol, quadruple_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.prior import PriorSettings
from eitbayes.setup.source import Count, ReferenceSource, Source
from eitbayes.setup.table import (
    FileName,
    Number,
    Positive,
    PositiveOrUnknown,
    Table,
    none_if_unknown,
)

Rows = Annotated[list[list[Number]], Field(min_length=1)]  # pairs of electrodes, or a matrix


class Body(Table):
    """[body]: a disc, or the mesh and electrodes of an EIDORS model."""

    verbatim = frozenset({"file", "variable"})

    shape: Literal["disc", "mesh"]
    radius: Positive | None = None
    file: FileName | None = None
    variable: str | None = None
    scale: Positive = 1.0  # metres for each of the file's units of length
    depth: PositiveOrUnknown
    refinement: Annotated[Number, Field(ge=0.25, le=8)] = 1.0
    conductivity_range: tuple[Positive, Positive] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed, other = ("radius", "file") if self.shape == "disc" else ("file", "radius")
        if getattr(self, needed) is None or getattr(self, other) is not None:
            raise InputError(f"a {self.shape} needs a {needed}, and takes no {other}")
        return self


class Electrodes(Table):
    """[electrodes]"""

    count: Annotated[int, Field(strict=True, ge=4, le=MAX_ELECTRODES)]
    width: Positive
    first_angle: Number
    direction: Literal["clockwise", "anticlockwise"]
    wiring: list[Count] | None = None  # the place, counted round the body, that each lead goes to
    contact_impedance: Positive | list[Positive] | Literal["unknown"] = "unknown"

    @model_validator(mode="after")
    def _each_place_once(self) -> Self:
        if self.wiring is not None and sorted(self.wiring) != list(range(1, self.count + 1)):
            raise InputError(
                f"wiring: expected each of 1 to {self.count} once, found {self.wiring}"
            )
        return self

    @property
    def angles(self) -> Array:
        """The centres (L,) in degrees, anticlockwise from +x."""
        turn = 360 if self.direction == "anticlockwise" else -360
        places = np.arange(self.count) if self.wiring is None else np.array(self.wiring) - 1
        return self.first_angle + turn * places / self.count


class ProtocolSettings(Table):
    """[protocol]"""

    drive: str | Rows | None = None
    measure: str | Rows = "adjacent"
    quadruples: Annotated[list[tuple[int, int, int, int]], Field(min_length=1)] | None = None
    current: Annotated[Positive | list[Positive] | None, BeforeValidator(none_if_unknown)]
    driven: Literal["omitted", "kept", "zero"] = "omitted"
    order: Literal["fixed", "rotating"] = "fixed"

    def build(self, count: int, currents: Array | None = None) -> Protocol:
        """The protocol for `count` electrodes. A file's `currents` take the place of `drive`.

        An unknown current counts as 1 A.
        """
        drives = [each for each in (self.drive, self.quadruples, currents) if each is not None]
        if len(drives) != 1:
            raise InputError("protocol: expected one of drive, quadruples and [data] currents")
        if self.quadruples:
            return quadruple_protocol(count, self.quadruples, self.current or 1.0)
        return named_protocol(
            count, drives[0], self.measure, self.current or 1.0,
            keep_driven=self.driven == "kept", rotating=self.order == "rotating",
        )  # fmt: skip


class NoiseSettings(Table):
    """[noise]. With none of its first three keys, the noise is estimated from the recording."""

    verbatim = frozenset({"covariance", "frames"})

    standard_deviation: Positive | None = None
    covariance: FileName | None = None
    frames: FileName | None = None
    unknown_scale: bool = False
    model_error: bool = False
    estimate_with: Literal["smooth", "own prior"] = "own prior"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (
            sum(
                each is not None for each in (self.standard_deviation, self.covariance, self.frames)
            )
            > 1
        ):
            raise InputError("expected only one of standard_deviation, covariance and frames")
        return self


class Setup(Table):
    """A rig, and how to analyse its recordings."""

    body: Body
    electrodes: Electrodes | None = None
    protocol: ProtocolSettings | None = None
    data: Source = Field(default_factory=Source)
    reference: ReferenceSource = Field(default_factory=ReferenceSource)
    noise: NoiseSettings = Field(default_factory=NoiseSettings)
    prior: PriorSettings = Field(default_factory=PriorSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.electrodes is None) == (self.body.shape == "disc"):
            raise InputError(
                "a disc needs an [electrodes] table, and a mesh has its own electrodes"
            )
        if self.known_contacts is not None and self.body.depth is None:
            raise InputError("a known contact_impedance needs a known depth")
        if self.protocol and self.electrodes and not self.data.currents:
            self.protocol.build(self.electrodes.count)
        return self

    @property
    def known_contacts(self) -> Array | None:
        """(L,) in Ω·m², or None if they are to be estimated."""
        if self.electrodes is None or self.electrodes.contact_impedance == "unknown":
            return None
        return contact_impedances(self.electrodes.contact_impedance, self.electrodes.count)

    @property
    def reference_source(self) -> Source:
        """[data], with the changes that [reference] makes."""
        changed = self.reference.model_fields_set - {"mode"}
        return self.data.model_copy(update={key: getattr(self.reference, key) for key in changed})

    @property
    def reference_in_same_file(self) -> bool:
        """Whether [reference] picks another part of a file than [data] does."""
        return bool(self.reference.model_fields_set & {"variable", "rows", "columns", "frames"})

    def disc(self, finer: float = 1.0) -> Mesh:
        """A disc's mesh, optionally `finer` times as fine. An unknown depth counts as 1 m."""
        body, electrodes = self.body, self.electrodes
        if body.radius is None or electrodes is None:
            raise InputError('expected a set-up with shape = "disc", whose mesh can be made finer')
        return disc_mesh(
            body.radius, electrodes.angles, electrodes.width, body.depth or 1.0,
            body.refinement * finer,
        )  # fmt: skip
