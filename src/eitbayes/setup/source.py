"""The [data] and [reference] tables: what a file cannot say about itself."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from eitbayes.errors import InputError
from eitbayes.toml_table import FileName, Number, Table, none_if_unknown

MAX_FRAMES = 1_000_000
VOLTS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "µv": 1e-6, "μv": 1e-6}


def _ascending(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError(f"expected one number or [first, last], found {list(ends)}")
    return ends


def _not_zero(gain: float | None) -> float | None:
    if gain == 0:
        raise ValueError("expected a gain other than 0")
    return gain


Count = Annotated[int, Field(strict=True, ge=1)]
# One number, or [first, last], counted from 1.
Span = Annotated[
    tuple[Count, Count],
    BeforeValidator(lambda value: (value, value) if isinstance(value, int) else value),
    AfterValidator(_ascending),
]


class Source(Table):
    """Where in a file the readings are, and what its numbers mean."""

    verbatim = frozenset({"variable", "currents"})

    variable: str | None = None
    rows: Span | None = None
    columns: Span | None = None
    imaginary: Span | Literal["alternate"] | None = None
    phase: Span | Literal["alternate"] | None = None
    phase_units: Literal["degrees", "radians"] | None = None
    times: Count | None = None
    decimal: Literal[".", ","] | None = None
    frames: Span | Literal["all"] | None = None
    frequency: Count | None = None
    units: Literal[*VOLTS] = "v"  # type: ignore[valid-type]
    gain: Annotated[Number | None, BeforeValidator(none_if_unknown), AfterValidator(_not_zero)] = (
        1.0
    )
    form: Literal["signed", "magnitudes", "electrode voltages"] | None = None
    part: Literal["real", "magnitude"] | None = None
    currents: FileName | None = None
    exclude: list[Count] = Field(default_factory=list)
    exclude_readings: list[Count | tuple[Count, Count]] = Field(default_factory=list)
    keep: list[Count] | Literal["all"] = Field(default_factory=list)

    @property
    def is_unsigned(self) -> bool:
        """Whether the readings have lost their signs."""
        return self.form == "magnitudes" or self.part == "magnitude"

    @property
    def volts(self) -> float:
        """What one of the file's numbers is worth at the electrodes. An unknown gain is 1."""
        return VOLTS[self.units] / (self.gain or 1.0)


class ReferenceSource(Source):
    """The keys in which the reference differs from [data], and how it enters."""

    mode: Literal["subtraction", "ratio"] | None = None


def select(span: tuple[int, int] | None, count: int, name: str) -> slice:
    """The slice of `count` things that a span asks for."""
    if span is not None and span[1] > count:
        raise InputError(f"the set-up asks for {name} up to {span[1]}, found only {count}")
    return slice(None) if span is None else slice(span[0] - 1, span[1])
