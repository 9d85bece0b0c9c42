"""Choosing the reader for a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.io.columns import cut
from eitbayes.io.goettingen import read_get
from eitbayes.io.limits import check_size
from eitbayes.io.matlab import read_matlab
from eitbayes.io.numpy_files import npy_blocks, read_npy, read_npz
from eitbayes.io.readings import Readings
from eitbayes.io.sciospec import is_sciospec, read_sciospec
from eitbayes.io.tables import read_spreadsheet, read_table, table_blocks
from eitbayes.setup.source import Source

TABLES: dict[str, Callable[[Path, Source], Readings]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], read_table),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], read_spreadsheet),
}
READERS = TABLES | {
    ".mat": read_matlab,
    ".npy": read_npy,
    ".npz": read_npz,
    ".eit": read_sciospec,
    ".get": read_get,
}
_IN_BLOCKS: dict[object, Callable[[Path, Source, int], Iterator[Array]]] = {
    read_table: table_blocks,
    read_npy: npy_blocks,
}
_LARGE = 1_000_000  # bytes
_VENDORS = {".eit": "a Dräger or Sentec (Swisstom)", ".bin": "a Dräger", ".zri": "a Sentec"}


def read(path: Path, source: Source) -> Readings:
    """The readings in a file of any known format, or in a folder of Sciospec frames."""
    suffix = ".eit" if path.is_dir() else path.suffix.lower()
    with reading(path):
        if (
            suffix in _VENDORS
            and not path.is_dir()
            and not (suffix == ".eit" and is_sciospec(path))
        ):
            raise InputError(
                f"this looks like {_VENDORS[suffix]} file, which cannot be read. Load its voltages "
                "with EIDORS's eidors_readdata or the maker's software, and save a .mat or .csv"
            )
        if suffix not in READERS:
            raise InputError(f"expected a name that ends in {', '.join(READERS)}")
        found = READERS[suffix](path, source)
        return (
            found if suffix in TABLES or found.plain else found._replace(values=cut(found, source))
        )


def row_blocks(path: Path, source: Source, rows: int) -> Callable[[], Iterator[Array]] | None:
    """For a large file that allows it, a function that reads it `rows` rows at a time."""
    reader = _IN_BLOCKS.get(READERS.get(path.suffix.lower()))
    is_cut = source.rows or source.imaginary or (source.columns and reader is npy_blocks)
    if reader is None or is_cut or not path.is_file() or path.stat().st_size < _LARGE:
        return None

    def read_blocks() -> Iterator[Array]:
        with reading(path):
            yield from reader(path, source, rows)

    return read_blocks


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
