"""Where the numbers of a text table lie: below a title and a header, and above a footer."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from typing import BinaryIO, TextIO

import numpy as np
import pandas as pd

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.number_text import MISSING, NUMBER, decimal_marks

Opener = Callable[[], BinaryIO]

_SAMPLED_LINES = 400
_SAMPLED_END = 2**16  # bytes
_DECLARED = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# A word, a comment or a rule, but not a number that was cut short, nor an error such as #REF!.
_REMARK = re.compile(r"(?!#\S+[!?]$)([^\W\d]|[#%*=\[]|--)")
_TOTAL = re.compile(r"(total|sum|mean|average|avg|min|max|std)\W*", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-zµ]+|\d+|°")
_SPACED_COMPLEX = re.compile(r"\d\s+[-+]\s*\d[-+.,\de]*[ij]\b")


class Layout:
    """What the first and last lines say of a table.

    `names` are the columns' headings, as words. `labels` are the columns that hold no number.
    `marks` are its decimal marks: the stated `decimal`, or those that the numbers show.
    """

    def __init__(self, opener: Opener, decimal: str | None):
        self._opener = opener
        with self._text() as file:
            lines = [line.rstrip("\n") for line in islice(file, _SAMPLED_LINES)]
        self._separator = _separator(lines)
        if self._separator is None and _SPACED_COMPLEX.search(lines[-1] if lines else ""):
            raise InputError("complex numbers with spaces in them need commas or tabs between them")
        rows = _cells(lines, self._separator)
        kinds = [_kinds(row) for row in rows]
        self._first = _first_row(rows, kinds)
        self._count = self._lines_above_footer(next(k for k in kinds[self._first :] if k[0]))
        above, rows = rows[: self._first], rows[self._first :][: self._count]
        columns = list(zip_longest(*rows, fillvalue=""))
        self._width = len(columns)
        self.labels = [at for at, cells in enumerate(columns) if _holds_labels(cells)]
        self.names = _names(above, [any(cells) for cells in columns])
        numeric = [cells for at, cells in enumerate(columns) if at not in self.labels]
        is_index = all(cell.isdecimal() or not cell for cell in numeric[0])
        self.marks = decimal or decimal_marks(
            (cell for cells in numeric[is_index:] for cell in cells),
            semicolons=self._separator == ";" and self._width > 1,
        )

    def tables(self, rows: int | None = None) -> Iterator[pd.DataFrame]:
        """The cells, whole or `rows` lines at a time. The index is each line's number."""
        width, checked = 0, False
        with self._text() as file:
            reader = pd.read_csv(
                file, sep=self._separator or r"\s+", decimal=self.marks[-1], header=None,
                names=range(self._width + 1), skiprows=self._first, nrows=self._count,
                skip_blank_lines=False, skipinitialspace=True, na_values=list(MISSING),
                keep_default_na=False, index_col=False, on_bad_lines="error", iterator=True,
                chunksize=rows,
            )  # fmt: skip
            while (table := _next_quietly(reader)) is not None:
                filled = table.notna().to_numpy()
                used = int(np.flatnonzero(filled.any(axis=0)).max(initial=0)) + 1
                has_grown, width = 0 < width < used, max(width, used)
                is_ragged = has_grown or (filled.any(axis=1) & ~filled[:, width - 1]).any()
                if not checked and (checked := is_ragged):
                    self._refuse_short_rows(width)
                table.index += self._first + 1
                yield table.iloc[:, : max(width, self._width)]

    def _text(self, last: int | None = None) -> TextIO:
        """The file or its `last` bytes, in UTF-8 unless a byte-order mark declares UTF-16."""
        file = self._opener()
        declared = _DECLARED.get(file.read(2))
        start = 0 if last is None else (file.seek(0, io.SEEK_END) - last) // 2 * 2
        file.seek(max(start, 2 if declared else 0))
        return io.TextIOWrapper(file, declared or "utf-8-sig", errors="replace")

    def _lines_above_footer(self, usual: tuple[int, int]) -> int | None:
        """How many lines the table has, if remarks or totals follow rows of the `usual` kinds."""
        with self._text(_SAMPLED_END) as file:
            lines = file.readlines()[1:]
        footer = 0
        for back, line in enumerate(reversed(lines), 1):
            if filled := list(filter(None, _cells([line.rstrip("\n")], self._separator)[0])):
                numbers, text = _kinds(filled)
                is_remark = text > usual[1] and numbers <= max(1, usual[0] // 2)
                if not (_TOTAL.fullmatch(filled[0]) or (is_remark and _REMARK.match(filled[0]))):
                    break
                footer = back
        if not footer:
            return None
        with self._text() as file:
            count = sum(1 for _ in file) - footer - self._first
        return count if count > 0 else None

    def _refuse_short_rows(self, width: int) -> None:
        """Name the first line that has numbers in fewer than `width` cells."""
        with self._text() as file:
            for number, line in islice(islice(enumerate(file, 1), self._first, None), self._count):
                row = _cells([line.rstrip("\n")], self._separator)[0]
                if len(row) < width and _kinds(row)[0]:
                    raise InputError(
                        f"line {number}: expected {width} cells, found {len(row)}. "
                        "The file is cut short, or a missing reading has no cell of its own"
                    )


def counts_up(values: Array) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ...: labels, and not readings."""
    present = values[~np.isnan(values)]
    return len(present) > 2 and present[0] in (0, 1) and bool((np.diff(present) == 1).all())


def _names(above: list[list[str]], filled: list[bool]) -> dict[int, str]:
    """Of the `filled` columns, from the lines `above`. V1_PhaseDeg becomes "v 1 phase deg"."""
    lines = [[cell for cell in row if cell not in ("#", "%")] for row in above if any(row)]
    # A line of short cells may hold only the units, with the names above it.
    count = 2 if lines and max(map(len, lines[-1]), default=0) <= len("degrees") else 1
    least = max(np.flatnonzero(filled)[-1], 1)
    header = [row[: len(filled)] for row in lines[-count:] if least < len(row) <= len(filled) + 1]
    words = (_WORD.findall(" ".join(cells)) for cells in zip_longest(*header, fillvalue=""))
    return {at: " ".join(each).lower() for at, each in enumerate(words)}


def _holds_labels(cells: tuple[str, ...]) -> bool:
    """Negative numbers in an accountant's brackets, or with the sign last, are no labels."""
    has_number = any(NUMBER.fullmatch(cell.strip("()").removesuffix("-")) for cell in cells)
    return not has_number and not MISSING.issuperset(cells)


def _next_quietly(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings():
        # A column of numbers with text among them is parsed again, cell by cell.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return next(reader, None)


def _separator(lines: list[str]) -> str | None:
    """The one that leaves most cells as numbers. None stands for spaces."""

    def merit(separator: str | None) -> float:
        cells = [cell for row in _cells(lines[-20:], separator) for cell in row if cell]
        return sum(len(cell) if NUMBER.fullmatch(cell) else -1 for cell in cells)

    # On a tie the first wins, so "0,25" alone on a line is one number, unless it starts an index.
    best = max((";", "\t", None, "|", ","), key=merit)
    if any(len(row) > 1 for row in _cells(lines[-20:], best)):
        return best
    for separator in (",", None):
        starts = [row[0] for row in _cells(lines, separator) if row[1:] and row[0].isdecimal()]
        if counts_up(np.array(starts, dtype=float)):
            return separator
    return best


def _cells(lines: Iterable[str], separator: str | None) -> list[list[str]]:
    if separator is None:
        return [re.findall(r"[^ \t]+", line) for line in lines]
    rows = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines
    )
    return [[cell.strip() for cell in row] for row in rows]


def _kinds(row: list[str]) -> tuple[int, int]:
    """How many cells are numbers, and how many are text."""
    others = [cell for cell in row if not NUMBER.fullmatch(cell)]
    return len(row) - len(others), sum(cell not in MISSING for cell in others)


def _first_row(rows: list[list[str]], kinds: list[tuple[int, int]]) -> int:
    """The line after the title and the header, whose rows hold more text than the table's."""
    with_numbers = [text for numbers, text in kinds if numbers]
    if not with_numbers:
        last = next((" ".join(row) for row in reversed(rows) if any(row)), "")
        raise InputError(
            "expected numbers in UTF-8, or in UTF-16 with a byte-order mark, "
            f"found none in {last!r:.40}"
        )
    usual = sorted(with_numbers)[(len(with_numbers) - 1) // 2]
    first = next(
        at
        for at, (numbers, text) in enumerate(kinds)
        if numbers and text <= max(usual, numbers // 4)
    )
    labels = [cell for cell in rows[first] if cell]
    numbered = all(map(str.isdecimal, labels)) and counts_up(np.array(labels, dtype=float))
    if len(with_numbers) > 1 and (numbered or rows[first] == ["", "0"]):
        return first + 1
    # Rows above with no number, but shaped like the table's, may be missing readings.
    while first > 0 and kinds[first - 1] in (
        (0, 0),
        (0, usual * (len(rows[first - 1]) == len(rows[first]))),
    ):
        first -= 1
    return first
