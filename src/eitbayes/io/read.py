"""Choosing the reader for a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.columns import cut
from eitbayes.io.draeger import draeger_blocks, is_draeger
from eitbayes.io.gimli import read_ohm
from eitbayes.io.goettingen import read_get
from eitbayes.io.limits import check_size
from eitbayes.io.matlab import read_matlab
from eitbayes.io.numpy_files import npy_blocks, read_npy, read_npz
from eitbayes.io.readings import Readings
from eitbayes.io.sciospec import is_sciospec, read_sciospec
from eitbayes.io.sentec import is_sentec, sentec_blocks
from eitbayes.io.sheffield import read_sheffield
from eitbayes.io.tables import read_spreadsheet, read_table, table_blocks
from eitbayes.setup.source import MAX_FRAMES, Source

Reader = Callable[[Path, Source], Readings]
BlockReader = Callable[[Path, Source, int], Iterator[Readings]]

_SPANS = frozenset({"rows", "columns", "imaginary", "phase", "phase_units"})
_TEXT = frozenset({"times", "decimal"})
# The keys of [data] that say where in a file the readings are.
FILE_KEYS = _SPANS | _TEXT | {"variable", "frequency"}
_LARGE = 1_000_000  # bytes


class Format(NamedTuple):
    """How to read a kind of file, whole or in blocks of rows, and which `FILE_KEYS` it takes."""

    whole: Reader | None
    keys: frozenset[str] = frozenset()
    in_blocks: BlockReader | None = None


_NAMED = _SPANS | {"variable"}
_TABLE = Format(read_table, _SPANS | _TEXT, table_blocks)
_SCIOSPEC = Format(read_sciospec, _SPANS | {"frequency"})
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], _TABLE),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], Format(read_spreadsheet, _NAMED | _TEXT)),
    ".mat": Format(read_matlab, _NAMED),
    ".npy": Format(read_npy, _SPANS, npy_blocks),
    ".npz": Format(read_npz, _NAMED),
    ".get": Format(read_get, _SPANS),
    ".raw": Format(read_sheffield),
    ".ohm": Format(read_ohm),
}
# Three makers end their files in .eit, and the first bytes tell them apart.
_EIT_FORMATS = {
    is_draeger: Format(None, in_blocks=draeger_blocks),
    is_sentec: Format(None, in_blocks=sentec_blocks),
    is_sciospec: _SCIOSPEC,
}
_IMAGES = {".bin": "Dräger", ".zri": "Sentec"}


def read(path: Path, source: Source, enough: int = MAX_FRAMES + 1) -> Readings:
    """The readings in a file of any known format, or in a folder of Sciospec frames.

    A format that is always read in blocks stops after `enough` frames.
    """
    with reading(path):
        whole, keys, in_blocks = _format_of(path)
        if whole is None:
            assert in_blocks is not None
            found = next(in_blocks(path, source, enough))
        else:
            found = whole(path, source)
        if keys and whole not in (read_table, read_spreadsheet) and not found.plain:
            found = found._replace(values=cut(found, source))
        return found._replace(ignored=FILE_KEYS - keys)


def row_blocks(path: Path, source: Source, rows: int) -> Callable[[], Iterator[Readings]] | None:
    """For a large file that allows it, a function that reads it `rows` rows at a time."""
    with reading(path):
        whole, keys, in_blocks = _format_of(path)
    is_cut = (
        source.rows or source.imaginary or source.phase or (source.columns and whole is read_npy)
    )
    if in_blocks is None or (keys and is_cut) or path.stat().st_size < _LARGE:
        return None

    def read_blocks() -> Iterator[Readings]:
        with reading(path):
            for each in in_blocks(path, source, rows):
                yield each._replace(ignored=FILE_KEYS - keys)

    return read_blocks


def electrode_positions(path: Path) -> Array | None:
    """(L, 2 or 3) in m, from the one format that has them."""
    return read(path, Source()).positions if path.suffix.lower() == ".ohm" else None


def _format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _SCIOSPEC
    if suffix == ".eit":
        with path.open("rb") as file:
            start = file.read(20)
        for starts_so, found in _EIT_FORMATS.items():
            if starts_so(start):
                return found
        raise InputError(
            "expected Dräger's format 31, 32 or 51, Sentec's 3 or 4, or a Sciospec frame. "
            "This file is damaged, or of another format, which EIDORS's eidors_readdata may read"
        )
    if suffix in _IMAGES:
        raise InputError(
            f"this looks like a {_IMAGES[suffix]} file of images. Expected its .eit of voltages"
        )
    if suffix not in _FORMATS:
        raise InputError(f"expected a name that ends in {', '.join(_FORMATS)}, .eit")
    return _FORMATS[suffix]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a file that is absent or too large, and name it in any error."""
    try:
        if not path.exists():
            raise InputError("no such file")
        check_size(path.stat().st_size)
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except Exception as error:  # The libraries raise many kinds of error for a damaged file.
        raise InputError(
            f"{path}: expected a complete {path.suffix} file, but its {path.stat().st_size} bytes "
            f"are truncated, damaged or of another format ({str(error).strip()})"
        ) from error
