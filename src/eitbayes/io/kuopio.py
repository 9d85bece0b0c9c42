"""The MATLAB files of the KIT4 archive and of the Kuopio Tomography Challenge 2023."""

from pathlib import Path

from eitbayes.arrays import real_array
from eitbayes.errors import InputError
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings

# Voltages, currents and measurement weights. All hold one pattern or reading a column.
_LAYOUTS = [
    ("Uel", "CurrentPattern", "MeasPattern"),
    ("Uel", "Inj", "Mpat"),
    ("Uelref", "Injref", "Mpat"),
]
_AMPERES_PER_UNIT = 1e-3


def read_kuopio(path: Path) -> Readings:
    """The readings and the protocol of a file as published."""
    from scipy.io import loadmat

    variables = {name: value for name, value in loadmat(path).items() if name[:2] != "__"}
    for names in _LAYOUTS:
        if set(names) <= set(variables):
            voltages, currents, weights = (real_array(variables[name], name).T for name in names)
            return Readings(voltages, Protocol(_AMPERES_PER_UNIT * currents, weights))
    raise InputError(
        f"expected the variables {' or '.join(', '.join(names) for names in _LAYOUTS)}; "
        f"found {', '.join(variables) or 'none'}"
    )
