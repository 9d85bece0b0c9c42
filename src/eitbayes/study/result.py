"""The public result."""

import errno
import io
import json
import re
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.export import writer_for
from eitbayes.io.output import check_writable, write_files
from eitbayes.parallel.checkpoint import has_checkpoint, open_store, remove_checkpoint
from eitbayes.parallel.workers import workers
from eitbayes.results.record import Record
from eitbayes.results.regions import QUANTITIES, region_table
from eitbayes.results.series_record import SeriesRecord
from eitbayes.results.spill import is_spilled, pieces
from eitbayes.results.stored import RESULT_FILE, Stored, read_tree
from eitbayes.study.assumptions import FrozenNoise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
REGIONS_FILE = "regions.csv"
TRACKS_FILE = "tracks.csv"
CHECKPOINT_FOLDER = "checkpoint"


def prepare_folder(folder: Path, overwrite: bool, resume: bool) -> Path:
    """The place for a run's checkpoint. A folder that the run could not be saved in is refused."""
    kept = folder / CHECKPOINT_FOLDER
    if overwrite and resume:
        raise InputError("expected --overwrite or --resume, found both")
    if has_checkpoint(kept) and not (overwrite or resume):
        raise InputError(f"{folder} holds an unfinished run. Pass --resume or --overwrite")
    check_writable(_files(folder), overwrite or resume)
    if not resume:
        remove_checkpoint(kept)
    elif not kept.exists() and any(map(Path.exists, _files(folder))):
        # A result may be replaced only by the same run's.
        open_store(kept, _Saved.open(folder).settings.get("fingerprint"))
    return kept


def _files(folder: str | Path) -> list[Path]:
    names = RESULT_FILE, REPORT_FILE, SUMMARY_FILE, REGIONS_FILE, TRACKS_FILE
    return [Path(folder, name) for name in names]


def _append(path: Path, name: str, axes: tuple[Any, ...], values: Array) -> None:
    """One more variable of the group `frames`, a piece at a time."""
    h5netcdf = import_module("h5netcdf")
    with h5netcdf.File(path, "a") as file:
        group = file["frames"]
        for axis, size in zip(axes, values.shape, strict=True):
            if axis not in group.dimensions:
                group.dimensions[axis] = size
        stored = group.create_variable(name, axes, values.dtype)
        for each in pieces(values):
            stored[each] = values[each]


class _Saved(Stored):
    """What any result can write."""

    @staticmethod
    def open(path: str | Path) -> Any:
        """The `Result` or `SeriesResult` in a result.nc, or in the folder that holds one."""
        tree = read_tree(path)
        return SeriesResult(tree) if "frames" in tree else Result(tree)

    def __reduce__(self) -> tuple[Any, ...]:
        # The noise stays behind. It holds a whole model, which may be a user's and need not pickle.
        return type(self), (self.tree,), {"caveat": self.caveat}

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps everything."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @abstractmethod
    def page(self) -> str:
        """The report's HTML."""

    @abstractmethod
    def _region_rows(self) -> Iterable[pd.DataFrame]: ...

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write result.nc, report.html, summary.json and any regions.csv and tracks.csv."""
        tree, report, summary, regions, tracks = _files(folder)
        # Lists of numbers stay on one line.
        text = re.sub(r"\n *(?=[-\d\[\]])", "", json.dumps(self.summary, indent=2)) + "\n"
        writers: dict[Path, Callable[[Path], object]] = {
            tree: self._write_tree,
            report: self._write_page,
            summary: lambda path: path.write_text(text, encoding="utf-8"),
        }
        if self.summary["regions"]:
            writers[regions] = self._write_regions
        if (table := getattr(self, "tracks", None)) is not None:
            writers[tracks] = partial(table.to_csv, index=False)
        replaced = overwrite and tree.exists()
        with workers() as mapper:  # A worker draws the page while this process writes the rest.
            # A worker would be sent what lies on disk, and hold all of it.
            write_files(writers, overwrite, map if self._spilled else mapper)
        for stale in {regions, tracks} - set(writers) if replaced else ():
            stale.unlink(missing_ok=True)  # It belonged to the earlier result.

    def report(self, file: str | Path, overwrite: bool = False) -> None:
        """Write the page alone."""
        write_files({Path(file): self._write_page}, overwrite)

    def export(
        self,
        file: str | Path,
        pixels: int | None = None,
        unconverged: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write `images` in the format that the name of `file` asks for."""
        write = writer_for(Path(file), self)
        check_writable([Path(file)], overwrite)
        self.require_answer(unconverged)
        write_files({Path(file): lambda path: write(path, self, pixels)}, overwrite)

    @property
    def _spilled(self) -> dict[str, xr.Variable]:
        """The variables of a long series that lie on disk."""
        frames = self.tree.children.get("frames", xr.DataTree()).variables
        return {str(name): each for name, each in frames.items() if is_spilled(each.values)}

    def _write_tree(self, path: Path) -> None:
        # HDF5 crashes the process after a write that fails, so it sees the disk only to add what is
        # too large for memory, and only where there is room for that.
        tree, spilled = self.tree.copy(), self._spilled
        if spilled:
            tree["frames"] = tree["frames"].to_dataset().drop_vars(list(spilled))
        tree.to_netcdf(contents := io.BytesIO(), engine="h5netcdf")
        path.write_bytes(contents.getbuffer())
        for name, variable in spilled.items():
            if shutil.disk_usage(path).free < 1.1 * variable.nbytes:
                raise OSError(errno.ENOSPC, "No space left on device")
            _append(path, name, variable.dims, variable.values)

    def _write_page(self, path: Path) -> None:
        path.write_text(self.page(), encoding="utf-8")

    def _write_regions(self, path: Path) -> None:
        caveat = {"caveat": self.caveat} if self.caveat else {}
        with path.open("w", encoding="utf-8", newline="") as file:
            for number, rows in enumerate(self._region_rows()):
                rows.assign(**caveat).to_csv(file, header=number == 0, index=False)


class Result(Record, _Saved):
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

    def __repr__(self) -> str:
        from eitbayes.report.text import plain_summary

        return plain_summary(self)

    def plot(self) -> "Figure":
        """The answer and its uncertainty or, where there is none, what went wrong."""
        from eitbayes.figures.overview import overview

        return overview(self)

    def page(self) -> str:
        """The report's HTML."""
        from eitbayes.report.page import render

        return render(self)

    def _region_rows(self) -> Iterable[pd.DataFrame]:
        regions = self.summary["regions"]
        values = [
            [[each[name], *(each[f"{name}_interval"] or [np.nan] * 2)] for name in QUANTITIES]
            for each in regions.values()
        ]
        return [region_table([1], [0], list(regions), np.array([values]))]


class SeriesResult(SeriesRecord, _Saved):
    """A finished series. See `table`, `average`, `images`, `at` and `difference`."""

    def __repr__(self) -> str:
        from eitbayes.report.series_text import plain_summary

        return plain_summary(self)

    def plot(self) -> "Figure":
        """The regions' curves, and the tidal image."""
        from eitbayes.figures.time_courses import overview

        return overview(self)

    def page(self) -> str:
        """The report's HTML."""
        from eitbayes.report.series_page import render

        return render(self)

    def _region_rows(self) -> Iterable[pd.DataFrame]:
        return map(self.table, pieces(self.frames.regions))
