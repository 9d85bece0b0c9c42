"""A table's column of times: seconds, or timestamps."""

import re

import numpy as np
import pandas as pd

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.io.number_text import numbers
from eitbayes.io.table_layout import Layout
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import select

# With a digit, as in "t1", a heading names a frame.
_HEADING = re.compile(r"t( [a-zµ]+)?|secs?|seconds|millis|(\D* )?(time|timestamp)( \D*)?")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d|\d:\d\d:\d\d")
_CLOCK = r"(?i)(\d+):(\d\d):(\d\d(?:[.,]\d+)?) ?([ap]m)?"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "min": 60.0, "h": 3600.0, "s": 1.0}
_SECONDS |= {"millis": 1e-3, "milliseconds": 1e-3, "minutes": 60.0, "hours": 3600.0}
_FEW_COLUMNS = 16  # A row of so few is a pattern, and not a frame.
_DAY = 86_400.0  # s
_SINCE_1970 = 1e9  # s. A larger time counts from that year, and not from the recording's start.


def time_columns(layout: Layout, head: pd.DataFrame, stated: int | None) -> list[int]:
    """The columns, counted from 0 and best first, that are `stated`, stamped or headed as times."""
    own = [select((stated, stated), head.shape[1], "times").start] if stated else []
    stamped = [at for at in layout.labels if _STAMP.search(" ".join(map(str, head[at])))]
    headed = [at for at, name in layout.names.items() if _HEADING.fullmatch(name)]
    # Of a date and a clock side by side, the clock comes last.
    return own + stamped[::-1] + headed


def starts_with_times(values: Values) -> bool:
    """Whether the first column rises as no reading would: from 0, alone, or far faster."""
    steps = np.diff(values.real[~np.isnan(values[:, :1]).all(axis=1)], axis=0)
    if values.shape[1] <= _FEW_COLUMNS or len(steps) == 0 or not (steps[:, 0] > 0).all():
        return False
    start, others = np.nanmin(values[:, 0].real), np.nan_to_num(steps[:, 1:])
    alone = len(steps) >= 8 and not (others > 0).all(axis=0).any()
    return start == 0 or (start > 0 and (alone or steps[:, 0].min() > 10 * np.abs(others).max()))


class Clock:
    """Turns a column into seconds, block after block. Timestamps count from the first."""

    def __init__(self, layout: Layout, column: int, is_stated: bool):
        words = layout.names.get(column, "").split()
        self._unit = next((_SECONDS[word] for word in words if word in _SECONDS), None)
        self._column, self._is_stated = column, is_stated
        self._stamped, self._marks = column in layout.labels, layout.marks
        self._origin: float | None = None
        self._last = -np.inf

    def times(self, table: pd.DataFrame, rows: Mask) -> Array | None:
        """(rows,) in s, or None unless each is later than the one before."""
        column = table[self._column][rows]
        seconds = self._of_stamps(column) if self._stamped else self._of_numbers(column)
        if self._origin is None:
            self._origin = seconds[0] if self._stamped or seconds[0] > _SINCE_1970 else 0.0
        rises = np.diff(seconds, prepend=self._last) > 0
        self._last = seconds[-1]
        if self._is_stated and not rises.all():
            raise InputError(
                f"line {column.index[rises.argmin()]}: expected a time later than the one before, "
                f"found {column.iloc[rises.argmin()]}"
            )
        return np.round(seconds - self._origin, 6) if rises.all() else None

    def _of_numbers(self, column: pd.Series) -> Array:
        values = numbers(column.to_frame(), self._marks)[:, 0].real
        self._unit = self._unit or _unnamed_unit(values)
        return values * self._unit

    def _of_stamps(self, column: pd.Series) -> Array:
        text = column.astype(str).str.strip().str.replace(",", ".")
        dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        if dates.notna().all():
            return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        # Other dates may have the day or the month first, so only the clock is read.
        parts = text.str.extract(_CLOCK)
        hours, minutes, seconds = parts[[0, 1, 2]].to_numpy(float, na_value=np.nan).T
        afternoon = parts[3].str.lower().isin(["pm"]).to_numpy()
        hours = np.where(parts[3].notna(), hours % 12 + 12 * afternoon, hours)
        clock = 3600 * hours + 60 * minutes + seconds
        before = self._last if np.isfinite(self._last) else clock[0]
        days = np.ceil(-np.diff(clock, prepend=before) / _DAY - 0.5).clip(0).cumsum()
        return clock + _DAY * days


def _unnamed_unit(times: Array) -> float:
    """In s. The size reveals ms, µs or ns since 1970, and a spreadsheet's days since 1900."""
    if 3e4 < times[0] < 8e4 and len(times) > 1 and times[1] - times[0] < 5e-4:
        return _DAY
    return 1000.0 ** -sum(times[0] > _SINCE_1970 * 1000.0**power for power in (1, 2, 3))
