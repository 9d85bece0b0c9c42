"""The variables of Rensselaer's ACT5, which drives and reads all electrodes at once."""

from typing import Any

import numpy as np

from eitbayes.arrays import numeric_array, real_array
from eitbayes.errors import InputError
from eitbayes.io.readings import Readings

_IMBALANCE = 0.01  # of a pattern's total current, as measured currents may have


def act5_readings(variables: dict[str, Any]) -> Readings | None:
    """The electrode voltages and the currents, if the variables are those of that instrument."""
    if not {"current_patterns", "frame_voltage"} <= set(variables):
        return None
    currents = np.atleast_2d(real_array(variables["current_patterns"], "current_patterns").T)
    voltages = numeric_array(variables["frame_voltage"], "frame_voltage").T
    if voltages.shape[-2:] != currents.shape:
        raise InputError(
            f"expected frame_voltage as electrode by pattern by frame, like current_patterns "
            f"{currents.T.shape}, found {voltages.T.shape}"
        )
    total, size = currents.sum(axis=1, keepdims=True), np.abs(currents).sum(axis=1, keepdims=True)
    share = np.divide(total, size, out=np.zeros_like(total), where=abs(total) < _IMBALANCE * size)
    return Readings(voltages, None, currents - np.abs(currents) * share, "electrode voltages")
