"""Arrays of a long series, which lie in temporary files and are read a piece at a time."""

import mmap
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from eitbayes.arrays import Array, blocks

LARGE = 4_000_000  # bytes
_PIECE = 5000  # rows


def empty_like_rows(rows: Array, count: int) -> Array:
    """Room for `count` rows like these, on disk if they are many."""
    shape = (count, *rows.shape[1:])
    if count * rows[:1].nbytes <= LARGE:
        return np.empty(shape, rows.dtype)
    with tempfile.TemporaryFile() as file:
        # A full disk is then an error here, and not a crash at some later write.
        for each in blocks(count, _PIECE):
            file.write(bytes((each.stop - each.start) * rows[:1].nbytes))
        file.flush()
        return np.asarray(np.memmap(file, rows.dtype, "r+", shape=shape))


def is_spilled(array: Array) -> bool:
    """Whether it lies on disk."""
    return _mapping(array) is not None


def release(array: Array) -> None:
    """Let go of the parts that have been in memory. Their values stay in the file."""
    if (mapping := _mapping(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def pieces(array: Array, count: int | None = None, rows: int = _PIECE) -> Iterator[slice]:
    """Blocks of its rows, or of a `count` of them. It is released after each."""
    for each in blocks(len(array) if count is None else count, rows):
        yield each
        release(array)


def _mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None
