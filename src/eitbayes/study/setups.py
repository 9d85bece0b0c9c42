"""From a set-up to its mesh and its protocol, which may lie in other files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from eitbayes.arrays import real_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.eidors import eidors_protocol
from eitbayes.io.meshes import eidors_model, is_eidors, read_mesh
from eitbayes.io.read import read, reading
from eitbayes.setup.builtin import find_setup
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import Source

SetupLike = str | PathLike[str] | Mapping[str, Any] | Setup


def as_setup(setup: SetupLike) -> Setup:
    """A set-up from a built-in name, a TOML file or the same tables as a dictionary."""
    if isinstance(setup, str | PathLike):
        return find_setup(setup if isinstance(setup, str) else Path(setup))
    return Setup.checked(setup, "setup")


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
    if setup and setup.protocol:
        if setup.data.currents is None:
            return setup.protocol.build(count)
        currents = real_array(
            read(Path(setup.data.currents), Source()).values, "currents"
        ).squeeze()
        if currents.ndim == 1 and currents.size % count == 0:
            currents = currents.reshape(-1, count)
        return setup.protocol.build(
            count, currents if currents.shape[-1:] == (count,) else currents.T
        )
    if setup and is_eidors(setup.body):
        with reading(Path(setup.body.file or "")):
            if stimulation := eidors_model(setup.body).get("stimulation"):
                return eidors_protocol(stimulation)
    raise InputError(
        "nothing says which currents were driven. "
        "Expected a [protocol] table in the set-up, or protocol= in Python"
    )
