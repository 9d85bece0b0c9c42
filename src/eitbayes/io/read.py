"""Choosing the reader for a file."""

from pathlib import Path

from eitbayes.errors import InputError
from eitbayes.io.kuopio import read_kuopio
from eitbayes.io.numpy_files import read_npy, read_npz
from eitbayes.io.readings import Readings

READERS = {".mat": read_kuopio, ".npy": read_npy, ".npz": read_npz}


def read(path: Path) -> Readings:
    """The readings in a file of any known format."""
    if not path.is_file():
        found = "a folder" if path.is_dir() else "no such file"
        raise InputError(f"{path}: expected a recording, found {found}")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: expected a name that ends in {', '.join(READERS)}")
    try:
        return READERS[path.suffix.lower()](path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # The libraries raise many kinds of error for a damaged file.
        raise InputError(
            f"{path}: expected a complete {path.suffix} file, but its {path.stat().st_size} bytes "
            f"are truncated, damaged or of another format ({error})"
        ) from error
