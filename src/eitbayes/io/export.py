"""Images in formats that other tools open."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from eitbayes.errors import InputError
from eitbayes.results.record import Record

Writer = Callable[[Path, Record, int], None]


def write_npz(path: Path, record: Record, pixels: int) -> None:
    """One array for each image."""
    with path.open("wb") as file:
        np.savez_compressed(file, **record.images(pixels, unconverged=True))


WRITERS: dict[str, Writer] = {".npz": write_npz}


def writer_for(path: Path) -> Writer:
    """The writer that the name asks for."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: expected a name that ends in {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]
