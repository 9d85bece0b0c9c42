"""The set-up file, in SI units and degrees."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.model import contact_impedances
from eitbayes.geometry.disc import disc_mesh
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.prior import PriorSettings
from eitbayes.setup.table import FileName, Number, Positive, PositiveOrUnknown, Table

MAX_ELECTRODES = 128


class Body(Table):
    """[body]"""

    shape: Literal["disc"]
    radius: Positive
    depth: PositiveOrUnknown
    refinement: Annotated[Number, Field(ge=0.25, le=8)] = 1.0


class Electrodes(Table):
    """[electrodes]"""

    count: Annotated[int, Field(strict=True, ge=4, le=MAX_ELECTRODES)]
    width: Positive
    first_angle: Number
    direction: Literal["clockwise", "anticlockwise"]
    contact_impedance: Positive | list[Positive] | Literal["unknown"] = "unknown"

    @property
    def angles(self) -> Array:
        """The centres (L,) in degrees, anticlockwise from +x."""
        turn = 360 if self.direction == "anticlockwise" else -360
        return self.first_angle + turn * np.arange(self.count) / self.count

    @property
    def known_contacts(self) -> Array | None:
        """(L,) in Ω·m², or None if they are to be estimated."""
        if self.contact_impedance == "unknown":
            return None
        return contact_impedances(self.contact_impedance, self.count)


class ProtocolSettings(Table):
    """[protocol]"""

    drive: str | Annotated[list[tuple[int, int]], Field(min_length=1)]
    measure: str | Annotated[list[tuple[int, int]], Field(min_length=1)] = "adjacent"
    current: PositiveOrUnknown
    driven: Literal["omitted", "kept", "zero"] = "omitted"
    order: Literal["fixed", "rotating"] = "fixed"

    def build(self, count: int) -> Protocol:
        """The protocol for `count` electrodes. An unknown current counts as 1 A."""
        return named_protocol(
            count, self.drive, self.measure, self.current or 1.0,
            keep_driven=self.driven == "kept", rotating=self.order == "rotating",
        )  # fmt: skip


class DataSettings(Table):
    """[data]"""

    gain: PositiveOrUnknown = 1.0


class NoiseSettings(Table):
    """[noise]. With none of its first three keys, the noise is estimated from the recording."""

    verbatim = {"covariance", "frames"}  # noqa: RUF012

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
    electrodes: Electrodes
    protocol: ProtocolSettings | None = None
    data: DataSettings = Field(default_factory=DataSettings)
    noise: NoiseSettings = Field(default_factory=NoiseSettings)
    prior: PriorSettings = Field(default_factory=PriorSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.electrodes.known_contacts is not None and self.body.depth is None:
            raise InputError("a known contact_impedance needs a known depth")
        if self.protocol is not None:
            self.protocol.build(self.electrodes.count)
        return self

    def mesh(self, finer: float = 1.0) -> Mesh:
        """The mesh, optionally `finer` times as fine. An unknown depth counts as 1 m."""
        body, electrodes = self.body, self.electrodes
        return disc_mesh(
            body.radius, electrodes.angles, electrodes.width, body.depth or 1.0,
            body.refinement * finer,
        )  # fmt: skip
