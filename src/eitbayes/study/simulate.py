"""Readings of a known body."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from eitbayes.arrays import Array, rms
from eitbayes.errors import InputError
from eitbayes.forward.model import ForwardModel
from eitbayes.forward.size import best_order
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.numpy_files import write_readings
from eitbayes.io.output import check_writable, write_files
from eitbayes.model.readout import channel_of
from eitbayes.rig.contacts import typical_contacts
from eitbayes.setup.phantom import Phantom
from eitbayes.setup.recording import Recording
from eitbayes.setup.source import ReferenceSource, Source
from eitbayes.study.load import load
from eitbayes.study.setups import SetupLike, as_setup, mesh_of, protocol_of
from eitbayes.toml_table import Number, Table

PhantomLike = str | PathLike[str] | Mapping[str, Any] | Phantom

# Not a whole number, so that the two meshes share no nodes but the electrodes' ends.
_FINER = 2.3
_NOISE_FLOOR = 0.1  # of `noise` times the rms reading


class _Errors(Table):
    noise: Annotated[Number, Field(ge=0, le=1)]
    gain_error: Annotated[Number, Field(ge=0, le=0.5)]
    seed: Annotated[int, Field(ge=0)]


def as_phantom(phantom: PhantomLike) -> Phantom:
    """A phantom from a TOML file or the same keys as a dictionary."""
    if isinstance(phantom, str | PathLike):
        return Phantom.read(Path(phantom))
    return Phantom.checked(phantom, "phantom")


def simulate(
    phantom: PhantomLike,
    setup: SetupLike,
    *,
    protocol: Protocol | None = None,
    field: Callable[[Array], Array] | None = None,
    noise: float = 0.005,
    gain_error: float = 0.0,
    seed: int = 0,
) -> tuple[Recording, Recording]:
    """Recordings of a phantom and of its background alone, from a finer mesh.

    `field` maps points (P, d) to conductivities (P,), in place of the phantom's shapes.
    `noise` is each reading's standard deviation as a share of its size, above a small floor.
    `gain_error` is that of each channel's and each pattern's gain, which both recordings share.
    """
    _Errors.checked({"noise": noise, "gain_error": gain_error, "seed": seed}, "options")
    truth, rig = as_phantom(phantom), as_setup(setup)
    mesh = mesh_of(rig, _FINER)
    used = protocol or protocol_of(rig, len(mesh.electrodes))
    choices = truth.contact_impedance, rig.known_contacts
    contacts = next(
        (each for each in choices if each is not None), typical_contacts(mesh, truth.background)
    )
    sigma = on_cells(field or truth.conductivity, mesh)
    clean = ForwardModel(mesh, used, contacts, best_order(mesh)).voltages(
        [sigma, np.full_like(sigma, truth.background)]
    )
    voltages = measured(clean, used, noise, gain_error, np.random.default_rng(seed))
    # These are plain volts, whatever the set-up says of an instrument's files.
    plain = rig.model_copy(update={"data": Source(), "reference": ReferenceSource()})
    return load(voltages[0], plain, protocol), load(voltages[1], plain, protocol)


def measured(
    clean: Array, protocol: Protocol, noise: float, gain_error: float, rng: np.random.Generator
) -> Array:
    """Voltages (frame, patterns, readings) as an instrument would record them: see `simulate`."""
    channel = channel_of(protocol.weights)
    voltages = clean * (1 + gain_error * rng.standard_normal(channel.max() + 1)[channel])
    voltages *= 1 + gain_error * rng.standard_normal((len(channel), 1))
    floor = _NOISE_FLOOR * rms(voltages[-1, ~protocol.missing])
    return voltages + noise * np.hypot(voltages, floor) * rng.standard_normal(voltages.shape)


def on_cells(field: Callable[[Array], Array], mesh: Mesh) -> Array:
    """Each cell's mixture of many samples. Its centre alone would misplace an edge.

    Current runs along an insulator and into a conductor, so the first mixes in parallel and the
    second in series.
    """
    corners = mesh.dimension + 1
    steps = np.array([each for each in product(range(4), repeat=corners) if sum(each) == 3])
    weights = (steps + 0.4) / (3 + 0.4 * corners)  # an even lattice within the cell
    samples = np.array([field(each @ mesh.nodes[mesh.cells]) for each in weights])
    conductive = np.log(samples / np.median(samples)).sum(axis=0) > 0
    return np.where(conductive, 1 / np.mean(1 / samples, axis=0), samples.mean(axis=0))


def simulate_to_files(
    files: list[Path], overwrite: bool, phantom: PhantomLike, setup: SetupLike, **options: Any
) -> None:
    """Write the phantom's recording to the first of `files`, and its background's to any second."""
    if any(file.suffix.lower() != ".npz" for file in files) or len(set(files)) < len(files):
        raise InputError(
            f"expected different names that end in .npz, found {', '.join(map(str, files))}"
        )
    check_writable(files, overwrite)
    for file, recording in zip(files, simulate(phantom, setup, **options), strict=False):
        write = partial(write_readings, voltages=recording.voltages, protocol=recording.protocol)
        write_files({file: write}, overwrite)
