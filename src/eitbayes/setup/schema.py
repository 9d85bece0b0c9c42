"""The set-up file, in SI units and degrees."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.model import contact_impedances
from eitbayes.geometry.mesh import MAX_ELECTRODES, Mesh
from eitbayes.geometry.patterns import named_protocol, quadruple_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.geometry.structure import Structure
from eitbayes.priors.settings import PriorSettings
from eitbayes.setup.body import Body, Electrodes
from eitbayes.setup.meshing import build_mesh
from eitbayes.setup.region_tables import Phase, Regions, SeriesSettings
from eitbayes.setup.source import ReferenceSource, Source
from eitbayes.toml_table import (
    FileName,
    Number,
    Positive,
    Table,
    none_if_unknown,
)

_MOST_STRUCTURES = 64
Rows = Annotated[list[list[Number]], Field(min_length=1)]  # pairs of electrodes, or a matrix


class ProtocolSettings(Table):
    """[protocol]"""

    verbatim = frozenset({"quadruples"})

    drive: str | Rows | None = None
    measure: str | Rows = "adjacent"
    quadruples: (
        Annotated[list[tuple[int, int, int, int]], Field(min_length=1)] | FileName | None
    ) = None
    current: Annotated[Positive | list[Positive] | None, BeforeValidator(none_if_unknown)]
    driven: Literal["omitted", "kept", "zero"] = "omitted"
    omit_neighbours: Annotated[int, Field(strict=True, ge=0, le=MAX_ELECTRODES)] = 0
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
            omit_neighbours=self.omit_neighbours,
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
    structures: dict[str, Structure] = Field(default_factory=dict, max_length=_MOST_STRUCTURES)
    protocol: ProtocolSettings | None = None
    data: Source = Field(default_factory=Source)
    reference: ReferenceSource = Field(default_factory=ReferenceSource)
    noise: NoiseSettings = Field(default_factory=NoiseSettings)
    prior: PriorSettings = Field(default_factory=PriorSettings)
    regions: Regions = Field(default_factory=dict)
    phase: Phase = Field(default_factory=Phase)
    series: SeriesSettings = Field(default_factory=SeriesSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.electrodes is None and self.body.shape != "mesh":
            raise InputError(f"a {self.body.shape} needs an [electrodes] table")
        if self.structures and self.body.shape in ("box", "mesh"):
            raise InputError(
                "structures need a body that is given by its outline. A mesh has its own holes, "
                "and body.metal names its metal"
            )
        if self.known_contacts is not None and self.body.depth is None:
            raise InputError("a known contact_impedance needs a known depth")
        in_file = self.data.currents or isinstance(getattr(self.protocol, "quadruples", 0), str)
        if self.protocol and self.electrodes and self.states_patterns and not in_file:
            self.protocol.build(self.electrodes.count + self.inner_electrodes)
        return self

    @property
    def inner_electrodes(self) -> int:
        """How many structures are electrodes. They are numbered after those on the wall."""
        return sum(each.material == "electrode" for each in self.structures.values())

    @property
    def states_patterns(self) -> bool:
        """Whether [protocol] says more than the current."""
        keys = self.protocol.model_fields_set - {"current"} if self.protocol else None
        return keys is not None and bool(keys or self.data.currents)

    @property
    def idle_keys(self) -> list[str]:
        """Stated keys that the rest of the set-up leaves with nothing to do."""
        body, noise, protocol = self.body, self.noise, self.protocol
        idle = {
            "body.smooth": body.shape != "polygon",
            "body.scale body.variable body.metal": body.shape != "mesh",
            "electrodes.zigzag": not (self.electrodes and self.electrodes.rings),
            "protocol.measure protocol.driven protocol.omit_neighbours protocol.order": protocol
            and protocol.quadruples,
            "data.currents": protocol is None,
            "reference.currents": True,
            "noise.unknown_scale": not (noise.standard_deviation or noise.covariance),
        }
        stated = {
            f"{name}.{key}"
            for name, table in self.model_dump(exclude_defaults=True).items()
            for key in table
        }
        return [key for keys, so in idle.items() for key in keys.split() if so and key in stated]

    @property
    def known_contacts(self) -> Array | None:
        """(L,) in Ω·m², or None if they are to be estimated."""
        if self.electrodes is None or self.electrodes.contact_impedance == "unknown":
            return None
        count = self.electrodes.count + self.inner_electrodes
        return contact_impedances(self.electrodes.contact_impedance, count)

    @property
    def has_regions(self) -> bool:
        """Whether a single frame is asked for its regions' values."""
        return bool(self.model_fields_set & {"regions", "phase"})

    @property
    def reference_source(self) -> Source:
        """[data], with the changes that [reference] makes."""
        changed = self.reference.model_fields_set - {"mode"}
        return self.data.model_copy(update={key: getattr(self.reference, key) for key in changed})

    @property
    def reference_in_same_file(self) -> bool:
        """Whether [reference] picks another part of a file than [data] does."""
        return bool(self.reference.model_fields_set & {"variable", "rows", "columns", "frames"})

    def mesh(self, finer: float = 1.0) -> Mesh:
        """The mesh of any body but a file's, optionally `finer` times as fine."""
        assert self.electrodes is not None
        return build_mesh(self.body, self.electrodes, finer, self.structures)
