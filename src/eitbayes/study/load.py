"""From a file or an array, and a set-up, to a recording."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import real_array
from eitbayes.errors import InputError
from eitbayes.forward.model import check_electrode_count
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.read import read
from eitbayes.io.readings import Readings
from eitbayes.model.noise import Noise
from eitbayes.setup.builtin import find_setup
from eitbayes.setup.recording import Recording, arrange
from eitbayes.setup.schema import Setup

Data = str | PathLike[str] | ArrayLike | Recording
SetupLike = str | PathLike[str] | Mapping[str, Any] | Setup


def as_setup(setup: SetupLike) -> Setup:
    """A set-up from a built-in name, a TOML file or the same tables as a dictionary."""
    if isinstance(setup, str | PathLike):
        return find_setup(setup if isinstance(setup, str) else Path(setup))
    return Setup.checked(setup, "setup")


def load(
    data: Data, setup: SetupLike | Mesh | None = None, protocol: Protocol | None = None
) -> Recording:
    """A recording from a file, or from an array of voltages in V with NaN for missing readings.

    `setup` is a built-in name, a TOML file, a dictionary of the same tables, or a `Mesh`.
    The protocol is `protocol`, or else the file's own, or else the set-up's.
    """
    if isinstance(data, Recording):
        return data
    if setup is None:
        raise InputError("setup: expected a name, a file or a mesh to go with the readings")
    if isinstance(setup, Mesh):
        return _record(data, None, setup, protocol)
    rig = as_setup(setup)
    return _record(data, rig, rig.mesh(), protocol)


def load_reference(data: Data, like: Recording) -> Recording:
    """A recording from the same rig as `like`."""
    if isinstance(data, Recording):
        return data
    return _record(data, like.setup, like.mesh, None, fallback=like.protocol)


def load_noise(recording: Recording) -> Noise | None:
    """The noise that the set-up's [noise] table states, if it states one."""
    if recording.setup is None:
        return None
    table, gain = recording.setup.noise, recording.setup.data.gain or 1.0
    if table.frames:
        frames = np.atleast_1d(read(Path(table.frames)).values)
        return Noise.from_frames(
            [arrange(each, recording.protocol, table.frames) / gain for each in frames]
        )
    if table.covariance:
        covariance = read(Path(table.covariance)).values
    elif table.standard_deviation:
        covariance = np.square(table.standard_deviation)
    else:
        return None
    return Noise(covariance / gain**2, table.unknown_scale, table.model_error)


def _record(
    data: Data,
    setup: Setup | None,
    mesh: Mesh,
    protocol: Protocol | None,
    fallback: Protocol | None = None,
) -> Recording:
    if mesh.dimension != 2:
        raise InputError("a reconstruction needs a 2D mesh; only the forward model takes 3D ones")
    if isinstance(data, str | PathLike):
        source, found = str(data), read(Path(data))
    else:
        source = "array" if fallback is None else "reference array"
        found = Readings(real_array(data, source))  # type: ignore[arg-type]
    protocol = protocol or found.protocol or fallback
    gain, known_current = 1.0 if setup is None else setup.data.gain, True
    if protocol is None:
        if setup is None or setup.protocol is None:
            raise InputError(
                f"{source} does not say which currents were driven. "
                "Expected a [protocol] table in the set-up, or protocol= in Python"
            )
        protocol = setup.protocol.build(setup.electrodes.count)
        known_current = setup.protocol.current is not None
    try:
        check_electrode_count(mesh, protocol)
    except InputError as error:
        raise InputError(f"{source} does not match the set-up: {error}") from None
    units = "S" if setup and setup.body.depth is None else "S/m"
    voltages = arrange(found.values, protocol, source) / (gain or 1.0)
    return Recording(
        voltages, protocol, mesh, units if gain and known_current else "relative", setup, source
    )
