"""MATLAB files of any version."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import numeric_array
from eitbayes.errors import InputError
from eitbayes.io.act5 import act5_readings
from eitbayes.io.eidors import (
    SELECTORS,
    eidors_protocol,
    is_stimulation,
    refuse_normalised,
    stimulation_of,
)
from eitbayes.io.kuopio import kuopio_readings
from eitbayes.io.limits import check_size
from eitbayes.io.matlab_damage import refuse_damaged
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

_LEAST_READINGS = 4


def read_matlab(path: Path, source: Source) -> Readings:
    """The array that `variable` names, or the only one. EIDORS's stimulation gives the protocol."""
    variables = load_variables(path)
    if source.variable in (None, "Uel", "Uelref") and (found := kuopio_readings(variables)):
        return found
    if source.variable in (None, "frame_voltage") and (found := act5_readings(variables)):
        return found
    entries = dict(walk(variables))
    candidates = _candidates(entries)
    name = source.variable or next(iter(candidates), None)
    if name not in entries or (source.variable is None and len(candidates) > 1):
        raise InputError(
            f"expected {source.variable or 'one array of readings'}, found "
            f"{', '.join(candidates or variables) or 'no variable'}. "
            "Name it as FILE:VARIABLE, or as [data] variable in the set-up"
        )
    if isinstance(entries[name], dict):
        name += ".meas"
    values = numeric_array(entries.get(name, "a structure"), name)
    holders = [variables, *(each for each in entries.values() if isinstance(each, dict))]
    stimulations = [each for one in holders for key in one if (each := stimulation_of(one, key))]
    # The same stimulation may be saved twice, with its meas_select and without.
    stimulations.sort(key=lambda each: -len(each["meas_select"]))
    protocols = [eidors_protocol(each) for each in stimulations]
    stored = {
        (each.currents.tobytes(), each.weights[~each.missing].tobytes()) for each in protocols
    }
    if len(stored) > 1:
        raise InputError("expected one EIDORS stimulation, found several that differ")
    refuse_normalised(entries, values)
    if not protocols:
        return Readings(values)
    # Without redundant readings whole patterns are gone, which missing readings cannot express.
    select = stimulations[0]["meas_select"]
    is_full = values.shape[:1] == select.shape
    return Readings(values, protocols[0], alternatives=(values[select],) if is_full else ())


def find_structure(
    path: Path, variable: str | None, wanted: Callable[[Any], bool], what: str
) -> Any:
    """The entry that `variable` names, or the only one that is `wanted`."""
    found = {name: each for name, each in walk(load_variables(path)) if wanted(each)}
    if variable in found or (variable is None and len(found) == 1):
        return found[variable or next(iter(found))]
    raise InputError(f"expected {variable or f'one {what}'}, found {', '.join(found) or 'none'}")


def load_variables(path: Path) -> dict[str, Any]:
    """Arrays by name, with structures as dictionaries."""
    from pymatreader import read_mat, whosmat

    refuse_damaged(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About function handles and objects, which we never use.
        check_size(8 * sum(math.prod(shape) for _, shape, _ in whosmat(path)))
        return {name: each for name, each in read_mat(path).items() if name[:2] != "__"}


def walk(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every entry, with a dotted name."""
    for name, value in variables.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from walk(value, f"{prefix}{name}.")


def _candidates(entries: dict[str, Any]) -> list[str]:
    """EIDORS's data structures or, if there are none, the arrays outside any model."""
    if data := [name for name in entries if name.endswith(".meas")]:
        return data
    models = tuple(
        f"{name}." for name, each in entries.items()
        if is_stimulation(each) or (isinstance(each, dict) and "elems" in each)
    )  # fmt: skip
    return [
        name for name, each in entries.items()
        if isinstance(each, np.ndarray) and each.size >= _LEAST_READINGS
        and not name.startswith(models) and name not in SELECTORS
    ]  # fmt: skip
