"""The part of an array or a table that a set-up asks for, and complex numbers from two columns."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from eitbayes.errors import InputError
from eitbayes.io.readings import Readings
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import Source, select

# What headings, as words in lower case, call the two parts of a complex number.
_HEADINGS = {
    "imaginary": (r"\b(re|real|in phase|i)\b", r"\b(im|imag|imaginary|quadrature|q)\b"),
    "phase": (r"\b(mag|amp|abs|mod|rms)(?!.*\bd ?b\b)", r"(?<!\bin )\b(phases?|phi|arg|angle)\b"),
}


class Parts(NamedTuple):
    """Columns, counted from 0: `first` are real parts or magnitudes, and `second` the rest."""

    first: list[int]
    second: list[int]
    kind: str | None = None  # of the second: "imaginary" or "phase"
    phase_units: str | None = None

    @classmethod
    def of(cls, source: Source, columns: list[int], width: int, names: Mapping[int, str]) -> Self:
        """Of these `columns` of `width`, as the set-up states or else as their `names` say."""
        if source.imaginary and source.phase:
            raise InputError("expected either imaginary or phase under [data], found both")
        kind: str | None = "phase" if source.phase else "imaginary"
        if (stated := source.phase or source.imaginary) == "alternate":
            second = columns[1::2]
        elif isinstance(stated, tuple):
            second = list(range(width))[select(stated, width, "columns")]
        else:
            kind, second = _named({at: names.get(at, "") for at in columns}, source)
        first = [at for at in columns if at not in second]
        if stated and len(second) not in (len(first), int(stated != "alternate")):
            raise InputError(
                f"expected a column of readings for each of {kind}, found {len(first)} "
                f"and {len(second)}. Check columns and {kind} under [data]"
            )
        unit = re.search(r"\b(rad|deg)|°", names.get(second[0], "") if second else "")
        named = unit and ("radians" if unit[1] == "rad" else "degrees")
        return cls(first, second, kind, source.phase_units or named)

    def join(self, numbers: Callable[[list[int]], Values]) -> Values:
        """The readings (rows, columns), from a function that gives the numbers in any columns."""
        if not self.second:
            return numbers(self.first)
        first, second = numbers(self.first), numbers(self.second)
        if self.kind == "imaginary":
            return first + 1j * second
        if self.phase_units is None and not (np.abs(second) > 2 * np.pi + 0.01).any():
            raise InputError(
                "these phases may be in degrees or in radians. "
                'Under [data], write phase_units = "degrees" or phase_units = "radians"'
            )
        return first * np.exp(1j * second * (1 if self.phase_units == "radians" else np.pi / 180))


def cut(found: Readings, source: Source) -> Values:
    """The rows and columns of an array that the set-up asks for."""
    if source.times:
        raise InputError(
            "times under [data] is for tables. For an array, state rate under [series]"
        )
    if not (source.rows or source.columns or source.imaginary or source.phase):
        return found.values
    table = found.values.reshape(len(found.values), -1)
    table = table[select(source.rows, len(table), "rows")]
    if found.values.ndim == 1 and "alternate" in (source.imaginary, source.phase):
        table = table.T
    columns = list(range(width := table.shape[1]))[select(source.columns, width, "columns")]
    return Parts.of(source, columns, width, {}).join(lambda chosen: table[:, chosen])


def _named(names: Mapping[int, str], source: Source) -> tuple[str | None, list[int]]:
    """The columns that are headed as second parts, which must not be taken for frames."""
    for kind, (first_words, second_words) in _HEADINGS.items():
        second = [at for at, name in names.items() if re.search(second_words, name)]
        first = [name for at, name in names.items() if at not in second]
        if len(first) == len(second) and all(re.search(first_words, name) for name in first):
            return kind, second
        # One such heading among many is chance, as in a header of the letters A to Z.
        if 0 < len(first) <= 8 * len(second) and not source.columns:
            raise InputError(
                f'column {second[0] + 1} is headed "{names[second[0]]}", so it is not a frame. '
                f"Under [data], state the columns of the readings, and those of their {kind} too"
            )
    return None, []
