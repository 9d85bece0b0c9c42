"""The .get files of the Goe MF II."""

from pathlib import Path

import numpy as np

from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings, require_finite, whole_frames
from eitbayes.setup.source import Source

_AMPERES_PER_UNIT = 0.00512
# Of each two readings (drive, reading) that are reciprocal, the one that is taken second.
_RECIPROCAL = np.add.outer(np.arange(16), np.arange(13)) >= 14


def read_get(path: Path, source: Source) -> Readings:
    """Magnitudes for each ampere of drive, with the amplifier's unknown gain left in.

    A frame has 208 readings. At its higher rates the instrument takes 104, and stores zeros.
    """
    count = whole_frames(path.stat().st_size, 4 * 256)
    frames = require_finite(np.fromfile(path, "<f4").reshape(count, -1)[:, :224]).astype(float)
    readings, currents = frames[:, :208].reshape(-1, 16, 13), frames[:, 208:, None]
    protocol, taken = named_protocol(16, rotating=True), np.ones_like(_RECIPROCAL)
    stored = ~protocol.missing
    if not readings[:, _RECIPROCAL].any():
        taken, missing = ~_RECIPROCAL, ~stored
        missing[stored] = _RECIPROCAL.ravel()
        protocol = Protocol(protocol.currents, protocol.measurements, missing)
        currents[:, 13] = currents[:, :13].mean(axis=1)  # The last drive's is not stored.
    values = readings / np.where(currents > 0, _AMPERES_PER_UNIT * currents, np.nan)
    return Readings(
        values[:, taken], protocol, form="magnitudes", gain_known=False,
        numbering=stored * stored.cumsum().reshape(stored.shape),
    )  # fmt: skip
