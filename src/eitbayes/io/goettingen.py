"""The .get files of the Goe MF II."""

from pathlib import Path

import numpy as np

from eitbayes.errors import InputError
from eitbayes.geometry.patterns import named_protocol
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

_FRAME = np.dtype(
    [("readings", "<f4", (16, 13)), ("currents", "<f4", (16, 1)), ("rest", "<f4", 32)]
)
_AMPERES_PER_UNIT = 0.00512


def read_get(path: Path, source: Source) -> Readings:
    """Magnitudes for each ampere of drive, with the amplifier's unknown gain left in."""
    if (size := path.stat().st_size) % _FRAME.itemsize or size == 0:
        raise InputError(f"expected whole frames of {_FRAME.itemsize} bytes, found {size} bytes")
    frames = np.fromfile(path, _FRAME)
    currents = _AMPERES_PER_UNIT * frames["currents"].astype(float)
    values = frames["readings"] / np.where(currents > 0, currents, np.nan)
    protocol = named_protocol(16, rotating=True)
    return Readings(values.reshape(len(frames), -1), protocol, form="magnitudes", gain_known=False)
