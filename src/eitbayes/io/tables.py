"""Plain tables: CSV, TSV, text and spreadsheets."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.columns import Parts
from eitbayes.io.number_text import numbers
from eitbayes.io.readings import Readings
from eitbayes.io.spreadsheets import sheet_text
from eitbayes.io.table_layout import Layout, Opener, counts_up
from eitbayes.io.table_times import Clock, starts_with_times, time_columns
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import Source, select

_SAMPLED_ROWS = 400


def read_table(path: Path, source: Source) -> Readings:
    """Numbers between any header and footer. An empty cell is a missing reading.

    `times` has one entry for each row of `values`, so it is the frames' only if they are the rows.
    """
    return _read(lambda: path.open("rb"), source)


def read_spreadsheet(path: Path, source: Source) -> Readings:
    """The only sheet that holds anything, or the one that `variable` names."""
    text = sheet_text(path, source.variable).encode()
    return _read(lambda: io.BytesIO(text), source)


def table_blocks(path: Path, source: Source, rows: int) -> Iterator[Readings]:
    """A long table, about `rows` rows at a time, without its blank rows.

    Each block's `times` (rows,), in s, go on from the last one's, or are None if they do not rise.
    """
    layout, columns = Layout(lambda: path.open("rb"), source.decimal), None
    for table in layout.tables(rows):
        columns = columns or _Columns(layout, table.iloc[:, : _width(table)], source)
        values = columns.values(table)
        if (filled := ~np.isnan(values).all(axis=1)).any():
            yield Readings(values[filled], times=columns.times(table, filled))


def _read(opener: Opener, source: Source) -> Readings:
    layout = Layout(opener, source.decimal)
    (table,) = layout.tables()
    if source.rows:
        table = table[table.notna().any(axis=1)]
        table = table.iloc[select(source.rows, len(table), "rows")]
    columns = _Columns(layout, table, source)
    values = columns.values(table)
    blank = np.isnan(values)
    best, *others = _without_blanks(values, blank)
    return Readings(
        best, alternatives=tuple(others), times=columns.times(table, ~blank.all(axis=1))
    )


class _Columns:
    """Which columns hold the readings, and which the times. Labels and an index are left out."""

    def __init__(self, layout: Layout, table: pd.DataFrame, source: Source):
        self._marks, head, width = layout.marks, table.head(_SAMPLED_ROWS), table.shape[1]
        timed = time_columns(layout, head, source.times)
        if source.columns:
            chosen = list(range(width))[select(source.columns, width, "columns")]
            timed = timed[:1] if source.times else [at for at in timed if at not in chosen]
            chosen = [at for at in chosen if at not in timed]
        else:
            chosen = [at for at in range(width) if at not in layout.labels + timed]
            if _width(head) > 1 and counts_up(numbers(table[chosen[:1]], self._marks).ravel()):
                del chosen[0]
            if not timed and starts_with_times(numbers(head[chosen], self._marks)):
                timed = [chosen.pop(0)]
        # A separator at the end of each line leaves an empty column, which is in no pair.
        is_spare = len(chosen) % 2 == 1 and bool(table[chosen[-1]].isna().all())
        parts = Parts.of(source, chosen[: len(chosen) - is_spare], width, layout.names)
        self._parts = parts if parts.second else Parts(chosen, [])
        self._clock = Clock(layout, timed[0], bool(source.times)) if timed else None

    def values(self, table: pd.DataFrame) -> Values:
        """(rows, columns), real or complex."""
        return self._parts.join(lambda chosen: numbers(table[chosen], self._marks))

    def times(self, table: pd.DataFrame, rows: Any) -> Array | None:
        """In s, of the chosen `rows`."""
        return self._clock.times(table, rows) if self._clock else None


def _width(table: pd.DataFrame) -> int:
    return int(np.flatnonzero(table.notna().any()).max(initial=0)) + 1


def _without_blanks(values: Values, blank: Array) -> list[Values]:
    """The table without its blank rows and edges, then with more of them as missing readings."""
    rows, columns = (np.flatnonzero(~blank.all(axis=axis)) for axis in (1, 0))
    if len(rows) == 0:
        raise InputError("the chosen columns are empty")
    inner = values[rows[0] : rows[-1] + 1]
    choices = [inner if len(inner) == len(rows) else values[rows], inner, values]
    edges = [(columns[0], columns[-1] + 1)]
    edges += [(0, stop) for stop in range(columns[-1] + 1, values.shape[1] + 1)]
    return [choice[:, start:stop] for choice in choices for start, stop in edges]
