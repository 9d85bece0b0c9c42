"""Plain tables: CSV, TSV, text and spreadsheets."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source, select

_SAMPLED_LINES = 400
_MISSING = ["", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A"]
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE)


def read_table(path: Path, source: Source) -> Readings:
    """Numbers below any title and header. An empty cell is a missing reading."""
    return _read(_opener(path), source)


def read_spreadsheet(path: Path, source: Source) -> Readings:
    """The only sheet that holds anything, or the one that `variable` names."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="calamine")
    names = [
        name for name, sheet in sheets.items() if sheet.size and source.variable in (None, name)
    ]
    if len(names) != 1:
        raise InputError(
            f"expected one sheet, or its name as [data] variable; found {list(sheets)}"
        )
    text = sheets[names[0]].to_csv(sep=";", header=False, index=False)
    return _read(lambda: io.StringIO(text), source)


def table_blocks(path: Path, source: Source, rows: int) -> Iterator[Array]:
    """The numbers of a long table, about `rows` rows at a time, without its blank rows."""
    layout, columns, width, checked = _Layout(_opener(path)), None, 0, False
    with layout.reopen() as file:
        for table in layout.parse(file, rows):
            if columns is None:
                width = _width(table)
                columns = layout.columns(table.iloc[:, :width], width, source)
            if not checked and (checked := _is_ragged(table, width)):
                layout.refuse_short_rows(max(width, _width(table)))
            values = _numbers(table[columns], layout.first)
            if (filled := ~np.isnan(values).all(axis=1)).any():
                yield values[filled]


def _opener(path: Path) -> Callable[[], TextIO]:
    return lambda: path.open(encoding="utf-8-sig", errors="replace")


class _Layout:
    """What the first lines say of a table: its separator, its `first` line, and their `cells`."""

    def __init__(self, reopen: Callable[[], TextIO]):
        with reopen() as file:
            sample = [line.rstrip("\n") for line in islice(file, _SAMPLED_LINES)]
        self.reopen, self.separator = reopen, _separator(sample)
        cells = _cells(sample, self.separator)
        self.first = _first_row(cells)
        self.cells = cells[self.first :]

    def parse(self, file: TextIO, rows: int | None = None) -> Any:
        """The whole table, or blocks of it."""
        commas = any("," in cell and _NUMBER.fullmatch(cell) for row in self.cells for cell in row)
        return pd.read_csv(
            file, sep=self.separator or r"\s+", decimal="," if commas else ".", header=None,
            names=range(max(map(len, self.cells)) + 1), skiprows=self.first, skip_blank_lines=False,
            skipinitialspace=True, na_values=_MISSING, keep_default_na=False, index_col=False,
            dtype=str if _has_text(self.cells) else None, on_bad_lines="error", chunksize=rows,
        )  # fmt: skip

    def columns(self, table: pd.DataFrame, width: int, source: Source) -> list[int]:
        """Those that the set-up asks for, or else all but labels and an index."""
        if source.columns:
            return list(range(width))[select(source.columns, width, "columns")]
        kinds = [_kinds(list(column)) for column in zip_longest(*self.cells, fillvalue="")]
        labels = [at for at, (numbers, text) in enumerate(kinds) if text and not numbers]
        others = [at for at in range(table.shape[1]) if at not in labels]
        return others[width > 1 and _counts_up(_numbers(table[others[:1]], self.first)[:, 0]) :]

    def refuse_short_rows(self, width: int) -> None:
        """Name the first line that has numbers in fewer than `width` cells."""
        with self.reopen() as file:
            for number, line in islice(enumerate(file, 1), self.first, None):
                row = _cells([line.rstrip("\n")], self.separator)[0]
                if len(row) < width and _kinds(row)[0]:
                    raise InputError(
                        f"line {number}: expected {width} cells, found {len(row)}. "
                        "The file is cut short, or a missing reading has no cell of its own"
                    )


def _width(table: pd.DataFrame) -> int:
    return int(np.flatnonzero(table.notna().any()).max(initial=0)) + 1


def _is_ragged(table: pd.DataFrame, width: int) -> bool:
    filled = table.notna().to_numpy()
    return bool(filled[:, width:].any() or (filled.any(axis=1) & ~filled[:, width - 1]).any())


def _read(reopen: Callable[[], TextIO], source: Source) -> Readings:
    layout = _Layout(reopen)
    with reopen() as file:
        table, first = layout.parse(file), layout.first
    if _is_ragged(table, width := _width(table)):
        layout.refuse_short_rows(width)
    table = table.iloc[:, : max(width, *map(len, layout.cells))]
    if source.rows:
        table = table[table.notna().any(axis=1)]
        table = table.iloc[select(source.rows, len(table), "rows")]
    values = _numbers(table[layout.columns(table, width, source)], first)
    if source.imaginary:
        values = values + 1j * _numbers(
            table.iloc[:, select(source.imaginary, width, "columns")], first
        )
    best, *others = _without_blanks(values)
    return Readings(best, alternatives=tuple(others))


def _separator(lines: list[str]) -> str | None:
    """The one that leaves most cells as numbers. None stands for spaces."""

    def merit(separator: str | None) -> float:
        cells = [cell for row in _cells(lines[-20:], separator) for cell in row if cell]
        return sum(len(cell) if _NUMBER.fullmatch(cell) else -1 for cell in cells)

    # On a tie the first wins, so "0,25" alone on a line is one number.
    best = max((";", "\t", None, "|", ","), key=merit)
    halves = [row for row in _cells(lines, ",") if len(row) == 2 and row[0].isdecimal()]
    is_index = len(halves) > 2 and _counts_up(np.array([float(row[0]) for row in halves]))
    return "," if is_index else best


def _cells(lines: Iterable[str], separator: str | None) -> list[list[str]]:
    if separator is None:
        return [line.split() for line in lines]
    rows = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines
    )
    return [[cell.strip() for cell in row] for row in rows]


def _kinds(row: list[str]) -> tuple[int, int]:
    """How many cells are numbers, and how many are text."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
    return numbers, sum(cell not in _MISSING for cell in row) - numbers


def _has_text(rows: list[list[str]]) -> bool:
    return any(_kinds(row)[1] for row in rows)


def _first_row(rows: list[list[str]]) -> int:
    """The line after the title and the header, whose rows hold more text than the table's."""
    kinds = [_kinds(row) for row in rows]
    with_numbers = [text for numbers, text in kinds if numbers]
    if not with_numbers:
        last = next((" ".join(row) for row in reversed(rows) if any(row)), "")
        raise InputError(f"expected UTF-8 text with plain numbers, found none in {last!r:.40}")
    usual = sorted(with_numbers)[(len(with_numbers) - 1) // 2]
    first = next(
        at
        for at, (numbers, text) in enumerate(kinds)
        if numbers and text <= max(usual, numbers // 4)
    )
    labels = [cell for cell in rows[first] if cell]
    numbered = all(map(str.isdecimal, labels)) and _counts_up(np.array(labels, dtype=float))
    if len(with_numbers) > 1 and (numbered or rows[first] == ["", "0"]):
        return first + 1
    # Rows above with no number, but shaped like the table's, may be missing readings.
    while first > 0 and kinds[first - 1] in (
        (0, 0),
        (0, usual * (len(rows[first - 1]) == len(rows[first]))),
    ):
        first -= 1
    return first


def _counts_up(values: Array) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ...: labels, and not readings."""
    present = values[~np.isnan(values)]
    return len(present) > 2 and present[0] in (0, 1) and bool((np.diff(present) == 1).all())


def _numbers(table: pd.DataFrame, first: int) -> Array:
    for label in table.select_dtypes(exclude="number"):
        text = table[label].astype("string").str.strip()
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        wrong = numbers.isna() & text.notna() & ~text.isin(_MISSING)
        if wrong.any():
            raise InputError(
                f"line {wrong.idxmax() + first + 1}, column {label + 1}: expected a number, found "
                f"{text[wrong.idxmax()]!r:.40}. To skip labels, set columns under [data]"
            )
        table = table.copy()
        table[label] = numbers.astype(float)
    return table.to_numpy(float)


def _without_blanks(values: Array) -> list[Array]:
    """The table without its blank rows and edges, then with more of them as missing readings."""
    blank = np.isnan(values)
    rows, columns = (np.flatnonzero(~blank.all(axis=axis)) for axis in (1, 0))
    if len(rows) == 0:
        raise InputError("the chosen columns are empty")
    inner = values[rows[0] : rows[-1] + 1]
    choices = [inner if len(inner) == len(rows) else values[rows], inner, values]
    edges = [(columns[0], columns[-1] + 1)]
    edges += [(0, stop) for stop in range(columns[-1] + 1, values.shape[1] + 1)]
    return [choice[:, start:stop] for choice in choices for start, stop in edges]
