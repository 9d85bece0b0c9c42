"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

from pathlib import Path

import numpy as np

from eitbayes.arrays import Array, real_array
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings


def read_npy(path: Path) -> Readings:
    """An array of voltages."""
    with path.open("rb") as file:
        return Readings(real_array(np.lib.format.read_array(file), "voltages"))


def read_npz(path: Path) -> Readings:
    """The array `voltages` and, if they are there, `currents` (A) and `measurements`."""
    with np.lib.npyio.NpzFile(path) as arrays:
        if "voltages" not in arrays:
            raise InputError(f"expected an array named voltages, found {', '.join(arrays)}")
        voltages = real_array(arrays["voltages"], "voltages")
        if "currents" in arrays and "measurements" in arrays:
            return Readings(voltages, Protocol(arrays["currents"], arrays["measurements"]))
        return Readings(voltages)


def write_readings(path: Path, voltages: Array) -> None:
    """A .npz file that `read_npz` reads."""
    with path.open("wb") as file:
        np.savez(file, voltages=voltages)
