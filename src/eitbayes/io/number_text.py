"""Numbers as people and programs spell them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from eitbayes.errors import InputError
from eitbayes.setup.arrange import Values

MISSING = frozenset({"", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A"})
_SIGN = "[-+−]"
_UNSIGNED = rf"(?:\d+[.,]?\d*|[.,]\d+)(?:[ed]{_SIGN}?\d+)?"
_PART = rf"(?:{_UNSIGNED}|inf|nan)"
# By decimal mark: a number whose thousands are set apart.
_GROUPED = {
    mark: rf"[1-9]\d{{0,2}}(?:[{other}'’ \xa0\u2009\u202f]\d{{3}}){{1,2}}(?:[{mark}]\d*)?"
    for mark, other in (".,", ",.")
}
_COMPLEX = rf"\(?{_SIGN}?(?:{_PART} ?\+?{_SIGN} ?)?{_PART}[ij]\)?"
NUMBER = re.compile(
    rf"{_SIGN}?(?:{_UNSIGNED}|inf|{_GROUPED['.']}|{_GROUPED[',']})|{_COMPLEX}", re.IGNORECASE
)
_AS_PYTHON = {"−": "-", " ": "", "+-": "-", ",": ".", "d": "e", "i": "j", "jnf": "inf"}


def decimal_marks(cells: Iterable[str], semicolons: bool) -> str:
    """The marks, of ".,", that stand before decimals in these numbers.

    In "3,758" the comma may set thousands apart, so another cell has to settle it.
    """
    text = "\n".join(cells)
    proven = ""
    for mark, other in (".,", ",."):
        as_grouping = rf"{_SIGN}?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?$"
        decimals = rf"^(?!{as_grouping}).*[{mark}]|[{other}]\d{{3}}[{other}]\d{{3}}$"
        proven += mark * bool(mark in text and re.search(decimals, text, re.MULTILINE))
    if proven or not (doubt := re.search(r"^.*([.,]).*$", text, re.MULTILINE)):
        return proven or "."
    # A column with three decimals would have them on its hundreds too.
    has_hundreds = re.search(rf"^{_SIGN}?\d{{3}}$", text, re.MULTILINE)
    if has_hundreds or (doubt[1] == "," and not semicolons):
        raise InputError(
            f'"{doubt[0]}" is ambiguous: the "{doubt[1]}" may stand before decimals, or set '
            'thousands apart. State the decimal mark under [data]: decimal = "." or decimal = ","'
        )
    return doubt[1]


def numbers(table: pd.DataFrame, marks: str) -> Values:
    """The cells (rows, columns), real or complex. The table's index counts the file's lines."""
    texts = {label: _parsed(table[label], marks) for label in table.select_dtypes(exclude="number")}
    if not texts:
        return table.to_numpy(float)
    return np.column_stack([texts.get(label, table[label]) for label in table]) * 1.0


def _parsed(column: pd.Series, marks: str) -> Values:
    cells = [str(cell).strip() for cell in column.to_numpy(object, na_value="")]
    for line, cell in zip(column.index.tolist(), cells, strict=True):
        if not (NUMBER.fullmatch(cell) or cell in MISSING):
            raise InputError(
                f"line {line}, column {column.name + 1}: expected a number, found {cell!r:.40}. "
                "To skip labels, set columns under [data]"
            )
    text = "\n".join("nan" if cell in MISSING else cell for cell in cells).lower()
    if marks in _GROUPED:
        grouped = rf"(?m)^{_SIGN}?{_GROUPED[marks]}$"
        text = re.sub(grouped, lambda found: re.sub(rf"[^-−\d{marks}]", "", found[0]), text)
    for theirs, ours in _AS_PYTHON.items():
        text = text.replace(theirs, ours)
    return np.array(list(map(complex if "j" in text else float, text.splitlines())))
