"""From a set-up to its mesh and its protocol, which may lie in other files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import Array, real_array
from eitbayes.errors import InputError, advice
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import with_current
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.eidors import eidors_protocol
from eitbayes.io.meshes import eidors_model, is_eidors, read_mesh
from eitbayes.io.read import electrode_positions, read, reading
from eitbayes.setup.builtin import find_setup, with_positions
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import Source

SetupLike = str | PathLike[str] | Mapping[str, Any] | Setup


def as_setup(setup: SetupLike, data: object = None) -> Setup:
    """A set-up from a built-in name, a TOML file or the same tables as a dictionary.

    If `data` is a file with the electrodes' positions, the set-up need not repeat them.
    """
    positions = electrode_positions(Path(data)) if isinstance(data, str | PathLike) else None
    if isinstance(setup, str | PathLike):
        return find_setup(setup if isinstance(setup, str) else Path(setup), positions)
    tables = with_positions(setup, positions) if isinstance(setup, Mapping) else setup
    return Setup.checked(tables, "setup")


def mesh_of(setup: Setup, finer: float = 1.0) -> Mesh:
    """The body and its electrodes. A file's mesh can be made `finer` only by halving its edges."""
    if setup.body.file is None:
        mesh = setup.mesh(finer)
    else:
        with reading(Path(setup.body.file)):
            mesh = read_mesh(setup.body, setup.electrodes)
        mesh = mesh.subdivided if finer > 1 else mesh
    mesh.sides = setup.body.sides.model_dump(exclude_none=True)
    return mesh


def protocol_of(setup: Setup | None, count: int) -> Protocol:
    """The [protocol] table for `count` electrodes, or else an EIDORS model's own stimulation."""
    table = setup.protocol if setup else None
    if setup and table and setup.states_patterns:
        if isinstance(table.quadruples, str):
            table = table.model_copy(update={"quadruples": _quadruples(table.quadruples)})
        if setup.data.currents is None:
            return table.build(count)
        currents = numbers_in(setup.data.currents)
        if currents.ndim == 1 and currents.size % count == 0:
            currents = currents.reshape(-1, count)
        return table.build(count, currents if currents.shape[-1:] == (count,) else currents.T)
    if setup and is_eidors(setup.body):
        with reading(Path(setup.body.file or "")):
            if stimulation := eidors_model(setup.body).get("stimulation"):
                own = eidors_protocol(stimulation)
                return with_current(own, table.current) if table and table.current else own
    raise InputError(
        "nothing says which currents were driven. Expected a [protocol] table with drive or "
        "quadruples in the set-up" + advice("", ", or protocol=")
    )


def numbers_in(file: str) -> Array:
    """The real numbers of a table or an array that a set-up names."""
    return real_array(read(Path(file), Source()).values, file).squeeze()


def _quadruples(file: str) -> list[list[float]]:
    rows = np.atleast_2d(numbers_in(file))
    if rows.shape[1:] != (4,):
        raise InputError(f"{file}: expected four columns A, B, M, N, found the shape {rows.shape}")
    return list(rows.tolist())
