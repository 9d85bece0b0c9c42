"""A spreadsheet's cells, as the text of a table."""

import csv
import io
import warnings
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from eitbayes.errors import InputError
from eitbayes.io.limits import check_size


def sheet_text(path: Path, name: str | None) -> str:
    """The sheet of this `name`, or the only one that holds anything."""
    from python_calamine import CalamineWorkbook

    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
            if damaged := archive.testzip():  # calamine stops reading before the checksum.
                raise ValueError(f"the checksum of {damaged} is wrong")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # About merged cells, which we never use.
        book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(each) for each in book.sheet_names if name in (None, each)]
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) != 1:
        raise InputError(
            f"expected one sheet, or its name as [data] variable; found {book.sheet_names}"
        )
    rows = sheets[0].to_python(skip_empty_area=False)
    csv.writer(text := io.StringIO(), delimiter=";").writerows(map(_spelt, row) for row in rows)
    return text.getvalue()


def _spelt(cell: object) -> str:
    """On one line. An exponent shows that a number's point does not set thousands apart."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.16e}"
    return str(cell).replace("\n", " ")
