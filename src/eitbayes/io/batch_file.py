"""An HDF5 file that is filled frame by frame, and that survives a kill.

All its space is laid out first, so that later writes change only numbers and never its structure.
It has its own name only once it is whole.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf  # type: ignore[import-untyped]
import h5py  # type: ignore[import-untyped]
import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError, advice
from eitbayes.io.output import check_writable, write_files

_SUFFIXES = (".h5", ".hdf5", ".nc")
_SECONDS_BETWEEN_MARKS = 5.0


class Layout(NamedTuple):
    """The variables by name: their axes, their units, and their values or first frames."""

    variables: Mapping[str, tuple[tuple[str, ...], str, Array]]
    frames: int  # along the axis "frame"
    attributes: Mapping[str, Any]  # which tell one file's contents from another's


def unfinished(file: Path) -> Path:
    """Its name while it is being filled."""
    return file.with_name(f"{file.name}.unfinished")


def check_destination(file: Path, overwrite: bool, resume: bool) -> None:
    """Refuse, before any work is done, a file that should not or could not be written."""
    if file.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{file}: expected a name that ends in {', '.join(_SUFFIXES)}")
    check_writable([file], overwrite)
    if unfinished(file).exists() and not (overwrite or resume):
        options = advice("--resume or --overwrite", "resume=True or overwrite=True")
        raise InputError(f"{unfinished(file)} holds earlier work. Pass {options}")


def write_frames(
    file: Path, layout: Layout, frames_from: Callable[[int], Iterable[Mapping[str, Array]]],
    overwrite: bool, resume: bool,
) -> None:  # fmt: skip
    """`frames_from` gives blocks of frames, by variable, from the first that the file lacks."""
    draft = unfinished(file)
    if not (resume and draft.exists()):
        write_files({draft: lambda path: _lay_out(path, layout)}, overwrite)
    try:
        with h5py.File(draft, "r+") as stored:
            if any(stored.attrs.get(key) != value for key, value in layout.attributes.items()):
                raise InputError(
                    f"{draft} is of other bodies, settings or another release of eitbayes, so it "
                    "cannot be resumed. Start afresh with "
                    + advice("--overwrite", "overwrite=True")
                )
            _fill(stored, frames_from(int(stored["frames_written"][()])))
        check_writable([file], overwrite)
        draft.replace(file)
    except OSError as error:
        raise InputError(f"{draft} cannot be written: {error}") from error


def _lay_out(path: Path, layout: Layout) -> None:
    first = [values[0] for axes, _, values in layout.variables.values() if "frame" in axes]
    needed, free = layout.frames * sum(x.nbytes for x in first), shutil.disk_usage(path.parent).free
    if needed > free:
        raise InputError(
            f"{layout.frames} frames need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
        )
    with h5netcdf.File(path, "w") as stored:
        stored.attrs.update(layout.attributes)
        stored.create_variable("frames_written", (), np.int64, data=0)
        for name, (axes, units, values) in layout.variables.items():
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in stored.dimensions:
                    stored.dimensions[axis] = layout.frames if axis == "frame" else size
            variable = stored.create_variable(name, axes, values.dtype)
            variable.attrs["units"] = units
            variable[: len(values)] = values  # The first write claims all of its space.


def _fill(stored: h5py.File, blocks: Iterable[Mapping[str, Array]]) -> None:
    done, marked = int(stored["frames_written"][()]), time.monotonic()

    def mark() -> None:
        """The count goes to the disk only after the frames that it counts."""
        stored.flush()
        os.fsync(stored.id.get_vfd_handle())
        stored["frames_written"][()] = done
        stored.flush()

    try:
        for block in blocks:
            for name, values in block.items():
                stored[name][done : done + len(values)] = values
            done += len(values)
            if time.monotonic() > marked + _SECONDS_BETWEEN_MARKS:
                mark()
                marked = time.monotonic()
    finally:
        mark()
