"""EIDORS's structures, as dictionaries from a MATLAB file. Their indices count from 1."""

from typing import Any

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import boundary_facets
from eitbayes.geometry.patterns import ragged_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.arrange import Values


def is_stimulation(entry: Any) -> bool:
    """Whether this is an array of stimulation structures."""
    return isinstance(entry, dict) and {"stim_pattern", "meas_pattern"} <= set(entry)


def is_model(entry: Any) -> bool:
    """Whether this is a forward model with electrodes."""
    return isinstance(entry, dict) and {"nodes", "elems", "electrode"} <= set(entry)


def eidors_protocol(stimulation: dict[str, Any]) -> Protocol:
    """The currents (A) and each pattern's own measurements."""
    currents = np.array([each.ravel() for each in _matrices(stimulation["stim_pattern"])])
    rows = [np.atleast_2d(each) for each in _matrices(stimulation["meas_pattern"])]
    return ragged_protocol(currents, rows)


def eidors_geometry(model: dict[str, Any]) -> tuple[Array, Indices]:
    """The nodes, in the file's unit of length, and the cells."""
    cells = finite_array(model["elems"], "elems").astype(int) - 1
    return finite_array(model["nodes"], "nodes"), cells


def eidors_electrodes(model: dict[str, Any], cells: Indices) -> list[Indices]:
    """The facets of each."""
    boundary, electrodes = boundary_facets(cells), []
    for number, members in enumerate(_matrices(model["electrode"]["nodes"]), 1):
        electrodes.append(boundary[np.isin(boundary, members - 1).all(axis=1)])
        if len(electrodes[-1]) == 0:
            raise InputError(
                f"electrode {number} is a point electrode, and the complete electrode model needs "
                "an area. Remake the model with wide ones, or give positions under [electrodes]"
            )
    return electrodes


def refuse_normalised(entries: dict[str, Any], values: Values) -> None:
    """EIDORS's flag only says how it will divide. Divided readings are all near 0 or 1."""
    flagged = any(
        name.endswith("normalize_measurements") and np.any(each) for name, each in entries.items()
    )
    if flagged and (
        abs(np.nanmedian(values) - 1) < 0.2
        or np.nanmin(np.abs(values)) < 1e-4 * np.nanmax(np.abs(values))
    ):
        raise InputError(
            "the model has normalize_measurements set, and these look like normalised "
            "measurements. Expected the voltages themselves, with the reference's beside them"
        )


def _matrices(field: Any) -> list[Array]:
    """One array for each structure in a structure array."""
    each = field if isinstance(field, list) else [field]
    return [
        finite_array(one.toarray() if sparse.issparse(one) else one, "EIDORS field") for one in each
    ]
