"""The variables of the KIT4 archive and of the Kuopio Tomography Challenge 2023."""

from typing import Any

from eitbayes.arrays import numeric_array, real_array
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings

# Voltages, currents and measurement weights. All hold one pattern or reading a column.
_LAYOUTS = [
    ("Uel", "CurrentPattern", "MeasPattern"),
    ("Uel", "Inj", "Mpat"),
    ("Uelref", "Injref", "Mpat"),
]
_AMPERES_PER_UNIT = 1e-3


def kuopio_readings(variables: dict[str, Any]) -> Readings | None:
    """The readings and the protocol, if the variables are those of a file as published."""
    for voltages, *others in _LAYOUTS:
        if {voltages, *others} <= set(variables):
            currents, weights = (real_array(variables[name], name).T for name in others)
            protocol = Protocol(_AMPERES_PER_UNIT * currents, weights)
            return Readings(numeric_array(variables[voltages], voltages).T, protocol)
    return None
