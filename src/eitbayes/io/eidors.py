"""EIDORS's structures, as dictionaries from a MATLAB file. Their indices count from 1."""

from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import boundary_facets
from eitbayes.geometry.patterns import ragged_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.arrange import Values

SELECTORS = ("meas_select", "meas_sel")  # a model's field, and mk_stim_patterns's second result


def is_stimulation(entry: Any) -> bool:
    """Whether this is an array of stimulation structures."""
    return isinstance(entry, dict) and {"stim_pattern", "meas_pattern"} <= set(entry)


def is_model(entry: Any) -> bool:
    """Whether this is a forward model with electrodes."""
    return isinstance(entry, dict) and {"nodes", "elems", "electrode"} <= set(entry)


def stimulation_of(holder: dict[str, Any], name: str = "stimulation") -> dict[str, Any] | None:
    """The stimulation of this `name` in a model or a file, with the `meas_select` beside it."""
    if not is_stimulation(holder.get(name)):
        return None
    beside = [holder[each] for each in SELECTORS if each in holder]
    return holder[name] | {"meas_select": np.ravel(_dense(beside[0]) if beside else []) != 0}


def eidors_protocol(stimulation: dict[str, Any]) -> Protocol:
    """The currents (A) and each pattern's own measurements.

    Readings that `meas_select` drops are missing, so that a frame may hold them or not.
    """
    currents = np.array([each.ravel() for each in _matrices(stimulation["stim_pattern"])])
    rows = [np.atleast_2d(each) for each in _matrices(stimulation["meas_pattern"])]
    taken = np.array_split(stimulation["meas_select"], len(rows))
    if len(set(map(len, taken))) > 1 or list(map(sum, taken)) != list(map(len, rows)):
        return ragged_protocol(currents, rows)
    measurements = np.zeros((*np.shape(taken), currents.shape[1]))
    measurements[np.array(taken)] = np.concatenate(rows)
    return Protocol(currents, measurements, ~np.array(taken))


def eidors_geometry(model: dict[str, Any]) -> tuple[Array, Indices]:
    """The nodes, in the file's unit of length, and the cells."""
    cells = finite_array(model["elems"], "elems").astype(int) - 1
    return finite_array(model["nodes"], "nodes"), cells


def eidors_electrodes(model: dict[str, Any], cells: Indices) -> list[Indices]:
    """The facets of each: its `faces`, or those between its `nodes`. A point has none."""
    boundary = boundary_facets(cells)
    fields = model["electrode"] if isinstance(model["electrode"], dict) else {}
    nodes, faces = (_matrices(fields.get(name, [])) for name in ("nodes", "faces"))
    return [
        own.astype(int).reshape(-1, boundary.shape[1]) - 1
        if own.size
        else boundary[np.isin(boundary, members - 1).all(axis=1)]
        for members, own in zip_longest(nodes, faces, fillvalue=np.zeros(0))
    ]


def refuse_normalised(entries: dict[str, Any], values: Values) -> None:
    """EIDORS's flag only says how it will divide. Ratios crowd round 1, and voltages do not."""
    flagged = any(
        name.endswith("normalize_measurements") and np.any(each) for name, each in entries.items()
    )
    present = values[np.isfinite(values) & (values != 0)]
    if flagged and 3 * np.sum(np.abs(present - 1) < 0.25) > 2 * present.size:
        raise InputError(
            "the model has normalize_measurements set, and these look like normalised "
            "measurements. Expected the voltages themselves, with the reference's beside them"
        )


def _matrices(field: Any) -> list[Array]:
    """One array for each structure in a structure array."""
    each = field if isinstance(field, list) else [field]
    return [finite_array(_dense(one), "EIDORS field") for one in each]


def _dense(field: Any) -> Any:
    """An electrode inside the instrument has a word in place of nodes, which is none."""
    if sparse.issparse(field):
        field.check_format()  # The indices in a damaged file would write outside the array.
        return field.toarray()
    return [] if isinstance(field, str) else field
