"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from eitbayes.arrays import Array, blocks, numeric_array
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.limits import check_size
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

_PROTOCOL = ("currents", "measurements")


def read_npy(path: Path, source: Source) -> Readings:
    """An array of voltages."""
    with path.open("rb") as file:
        return Readings(numeric_array(np.lib.format.read_array(file), "voltages"))


def npy_blocks(path: Path, source: Source, rows: int) -> Iterator[Readings]:
    """The same array, `rows` rows at a time. Each block is mapped anew, so none stays in memory."""
    for block in blocks(len(np.load(path, mmap_mode="r")), rows):
        yield Readings(numeric_array(np.array(np.load(path, mmap_mode="r")[block]), "voltages"))


def read_npz(path: Path, source: Source) -> Readings:
    """The array that `variable` names, `voltages`, or the only one.

    Arrays named `currents` (A) and `measurements` give the protocol.
    """
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path) as arrays:
        others = [name for name in arrays if name not in (*_PROTOCOL, "plain")]
        if "plain" in arrays:
            return Readings(
                arrays["voltages"], Protocol(*(arrays[each] for each in _PROTOCOL)), plain=True
            )
        name = source.variable or (others[0] if len(others) == 1 else "voltages")
        if name not in arrays:
            raise InputError(
                f"expected an array named {name}, found {', '.join(arrays)}. "
                "Name it as FILE:VARIABLE, or as [data] variable in the set-up"
            )
        whole = set(_PROTOCOL) <= set(arrays)
        protocol = Protocol(*(arrays[each] for each in _PROTOCOL)) if whole else None
        return Readings(numeric_array(arrays[name], name), protocol)


def write_readings(path: Path, voltages: Array, protocol: Protocol) -> None:
    """Voltages in V, with their protocol. `read_npz` then needs nothing from [data]."""
    with path.open("wb") as file:
        np.savez(
            file,
            voltages=voltages,
            currents=protocol.currents,
            measurements=protocol.measurements,
            plain=True,
        )
