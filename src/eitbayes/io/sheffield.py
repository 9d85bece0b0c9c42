"""The .RAW files of the Sheffield Mk 1."""

from pathlib import Path

import numpy as np

from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings, require_finite, whole_frames
from eitbayes.setup.source import Source

# What a stored number is multiplied by, for a reading 2 to 14 electrodes on from its drive.
_GAINS = np.array([849, 213, 87, 45, 28, 21, 19, 21, 28, 45, 87, 213, 849])


def read_sheffield(path: Path, source: Source) -> Readings:
    """Magnitudes (frame, 104) of adjacent pairs: one of each two that are reciprocal."""
    adjacent = named_protocol(16)
    taken = np.triu(~adjacent.missing)
    drive, pair = np.nonzero(taken)
    count = whole_frames(path.stat().st_size, 4 * len(drive))
    stored = require_finite(np.fromfile(path, "<f4").reshape(count, -1))
    numbering = np.zeros(taken.shape, int)
    numbering[taken] = 1 + np.arange(len(drive))  # drive by drive
    return Readings(
        stored * _GAINS[pair - drive - 2].astype(float),
        Protocol(adjacent.currents, adjacent.measurements, ~taken),
        form="magnitudes", gain_known=False, numbering=numbering,
    )  # fmt: skip
