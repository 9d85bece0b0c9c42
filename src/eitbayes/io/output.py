"""Writing files without losing what is there."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from eitbayes.errors import InputError, advice
from eitbayes.montecarlo.blocks import Mapper


def check_writable(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, files that exist or that could not be written."""
    for path in paths:
        try:
            if path.is_dir():
                raise InputError(f"{path} is a folder; expected the name of a file")
            if path.exists() and not overwrite:
                option = advice("--overwrite", "overwrite=True")
                raise InputError(f"{path} exists. Choose another name, or pass {option}")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}") from error


def write_files(
    writers: Mapping[Path, Callable[[Path], object]], overwrite: bool, mapper: Mapper = map
) -> None:
    """Write files of one folder under temporary names, and move them only when all are whole."""
    check_writable(writers, overwrite)
    folder = next(iter(writers)).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as scratch:
            drafts = [Path(scratch, each.name) for each in writers]
            if failures := list(filter(None, mapper(_write, writers.values(), drafts))):
                raise failures[0]
            check_writable(writers, overwrite)
            for draft, path in zip(drafts, writers, strict=True):
                draft.replace(path)
    except OSError as error:
        names = ", ".join(map(str, writers))
        raise InputError(f"{names} cannot be written: {error.strerror or error}") from error


def _write(write: Callable[[Path], object], path: Path) -> OSError | None:
    """A failure is returned, so that every writer has ended before their folder is removed."""
    try:
        write(path)
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    except OSError as error:
        return error
    return None
