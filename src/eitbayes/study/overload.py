"""Readings beyond an amplifier's range, which fold back instead of staying at one level.

They obey reciprocity and look like any others, so only a fitted body can show them.
"""

from dataclasses import replace

import numpy as np

from eitbayes.arrays import Array
from eitbayes.setup.recording import Recording
from eitbayes.study.inspection import Inspection

_NOTE = (
    "The amplifier looks overloaded: some readings should exceed the largest that it gave. "
    "They are left out."
)


def within_range(recording: Recording, found: Inspection, residual: Array) -> Recording | None:
    """Without the readings that a fit with this `residual` puts above all that were recorded."""
    sizes = [np.abs(each.voltages) for each in (recording, found.reference) if each]
    beyond = np.zeros_like(found.present)
    # As a share, since the readings that were fitted may have been rescaled.
    predicted = sizes[0][found.present] * np.abs(found.voltages - residual)
    beyond[found.present] = predicted > np.nanmax(sizes) * np.abs(found.voltages)
    if found.objections or not beyond.any():
        return None
    warnings = tuple(dict.fromkeys([*recording.warnings, _NOTE]))
    return replace(
        recording, voltages=np.where(beyond, np.nan, recording.voltages), warnings=warnings
    )
