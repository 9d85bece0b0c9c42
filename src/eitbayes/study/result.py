"""The public result."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from eitbayes.io.export import writer_for
from eitbayes.io.output import check_writable, write_files
from eitbayes.results.record import RESULT_FILE, Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"


def check_folder(folder: str | Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder in which a result could not be saved."""
    check_writable(_files(folder), overwrite)


def _files(folder: str | Path) -> list[Path]:
    return [Path(folder, name) for name in (RESULT_FILE, REPORT_FILE, SUMMARY_FILE)]


class Result(Record):
    """A finished run. See `summary`, `objects`, `images`, and `tree` for all the draws."""

    def __repr__(self) -> str:
        from eitbayes.report.text import plain_summary

        return plain_summary(self)

    def plot(self) -> "Figure":
        """The answer and its uncertainty or, where there is none, what went wrong."""
        from eitbayes.figures.overview import overview

        return overview(self)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write result.nc, report.html and summary.json."""
        from eitbayes.report.page import render

        tree, report, summary = _files(folder)
        text = json.dumps(self.summary, indent=2) + "\n"
        writers = {
            tree: partial(self.tree.to_netcdf, engine="h5netcdf"),
            report: lambda path: path.write_text(render(self), encoding="utf-8"),
            summary: lambda path: path.write_text(text, encoding="utf-8"),
        }
        write_files(writers, overwrite)

    def export(
        self,
        file: str | Path,
        pixels: int = 256,
        unconverged: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write `images` in the format that the name of `file` asks for."""
        write = writer_for(Path(file))
        check_writable([Path(file)], overwrite)
        self.require_answer(unconverged)
        write_files({Path(file): lambda path: write(path, self, pixels)}, overwrite)
