"""The public result."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from eitbayes.errors import InputError
from eitbayes.io.export import writer_for
from eitbayes.io.output import check_writable, write_files
from eitbayes.results.record import RESULT_FILE, Record
from eitbayes.study.analysis import FrozenNoise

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

    def __init__(self, tree: xr.DataTree, noise: FrozenNoise | None = None):
        super().__init__(tree)
        self._noise = noise

    @property
    def noise(self) -> FrozenNoise:
        """This run's errors. Pass them as `noise` to compare priors on equal terms."""
        if self._noise is None:
            raise InputError("a stored result has only its noise levels. Take posterior(...).noise")
        return self._noise

    def __reduce__(self) -> tuple[type, tuple[xr.DataTree]]:
        # The noise holds a whole model, which may be a user's and need not pickle.
        return Result, (self.tree,)

    def __repr__(self) -> str:
        from eitbayes.report.text import plain_summary

        return plain_summary(self)

    def plot(self) -> "Figure":
        """The answer and its uncertainty or, where there is none, what went wrong."""
        from eitbayes.figures.overview import overview

        return overview(self)

    def save(
        self, folder: str | Path, overwrite: bool = False, page: Callable[[], str] | None = None
    ) -> None:
        """Write result.nc, report.html and summary.json. `page` gives HTML drawn elsewhere."""
        tree, report, summary = _files(folder)
        # Lists of numbers stay on one line.
        text = re.sub(r"\n *(?=[-\d\[\]])", "", json.dumps(self.summary, indent=2)) + "\n"
        writers: dict[Path, Callable[[Path], object]] = {
            tree: partial(self.tree.to_netcdf, engine="h5netcdf"),
            report: lambda path: path.write_text((page or self.page)(), encoding="utf-8"),
            summary: lambda path: path.write_text(text, encoding="utf-8"),
        }
        write_files(writers, overwrite)

    def report(self, file: str | Path, overwrite: bool = False) -> None:
        """Write the page alone."""
        write_files(
            {Path(file): lambda path: path.write_text(self.page(), encoding="utf-8")}, overwrite
        )

    def page(self) -> str:
        """The report's HTML."""
        from eitbayes.report.page import render

        return render(self)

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
