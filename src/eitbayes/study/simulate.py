"""Readings of a known body."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic

from eitbayes.arrays import Array, passive_array
from eitbayes.errors import InputError
from eitbayes.forward.model import ForwardModel, check_electrode_count, contact_impedances
from eitbayes.forward.size import best_order
from eitbayes.geometry.bisection import refined_about
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.numpy_files import write_readings
from eitbayes.io.output import check_writable, write_files
from eitbayes.model.readout import channel_of
from eitbayes.rig.contacts import typical_contacts
from eitbayes.setup.phantom import Phantom
from eitbayes.setup.recording import Recording
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import ReferenceSource, Source
from eitbayes.study.load import load
from eitbayes.study.setups import SetupLike, as_setup, mesh_of, protocol_of
from eitbayes.toml_table import Number, Table

PhantomLike = str | PathLike[str] | Mapping[str, Any] | Phantom
Field = Callable[[Array], Array]  # points (P, d) in m -> conductivities (P,) in S/m

# Not a whole number, so that the two meshes share no nodes but the electrodes' ends.
_FINER = 2.3
_SPECK, _SMALL = 0.01, 1.5  # radii, in cells, between which a shape gets cells of its own
_NOISE_FLOOR = 0.1  # of `noise` times the rms reading


class InstrumentErrors(Table):
    """See `simulate`."""

    noise: Annotated[Number, pydantic.Field(ge=0, le=1)]
    gain_error: Annotated[Number, pydantic.Field(ge=0, le=0.5)]
    seed: Annotated[int, pydantic.Field(ge=0)]


class SimulatedRig(NamedTuple):
    """A set-up, if there is more than a mesh. Its own mesh, a finer one, and its protocol."""

    setup: Setup | None
    mesh: Mesh
    fine: Mesh
    protocol: Protocol

    @classmethod
    def of(cls, setup: SetupLike | Mesh, protocol: Protocol | None) -> "SimulatedRig":
        """A `Mesh` is made finer by halving its edges."""
        if isinstance(setup, Mesh):
            rig, mesh, fine = None, setup, setup.subdivided
        else:
            rig = as_setup(setup)
            mesh, fine = mesh_of(rig), mesh_of(rig, _FINER)
        protocol = protocol or protocol_of(rig, len(mesh.electrodes))
        check_electrode_count(mesh, protocol)
        return cls(rig, mesh, fine, protocol)

    def stated_contacts(self, phantom: Phantom | None) -> Array | None:
        """(L,) in Ω·m²: the phantom's, or else the set-up's."""
        if phantom and phantom.contact_impedance is not None:
            return contact_impedances(phantom.contact_impedance, len(self.mesh.electrodes))
        return self.setup.known_contacts if self.setup else None


def as_phantom(phantom: PhantomLike) -> Phantom:
    """A phantom from a TOML file or the same keys as a dictionary."""
    if isinstance(phantom, str | PathLike):
        return Phantom.read(Path(phantom))
    return Phantom.checked(phantom, "phantom")


def simulate(
    phantom: PhantomLike,
    setup: SetupLike | Mesh,
    *,
    protocol: Protocol | None = None,
    field: Field | None = None,
    noise: float = 0.005,
    gain_error: float = 0.0,
    frequency: float | None = None,
    seed: int = 0,
) -> tuple[Recording, Recording]:
    """Recordings of a phantom and of its background alone, from a finer mesh.

    `field` maps points (P, d) to conductivities (P,), in place of the phantom's shapes.
    `noise` is each reading's standard deviation as a share of its size, above a small floor.
    `gain_error` is that of each channel's and each pattern's gain, which both recordings share.
    `frequency`, in Hz, replaces the phantom's. Complex readings are the recordings' `phasors`.
    """
    InstrumentErrors.checked({"noise": noise, "gain_error": gain_error, "seed": seed}, "options")
    truth, rig = as_phantom(phantom), SimulatedRig.of(setup, protocol)
    if frequency is not None:
        truth = as_phantom(truth.model_dump(exclude_unset=True) | {"frequency": frequency})
    if (contacts := rig.stated_contacts(truth)) is None:
        contacts = typical_contacts(rig.fine, abs(truth.empty))
    mesh = _resolving(truth, rig.fine)
    sigma = on_cells(field or truth.conductivity, mesh)
    clean = ForwardModel(mesh, rig.protocol, contacts, best_order(rig.fine)).voltages(
        [sigma, np.full(len(sigma), truth.empty)]
    )
    voltages = measured(clean, rig.protocol, noise, gain_error, np.random.default_rng(seed))
    # These are plain volts, whatever the set-up says of an instrument's files.
    plain = {"data": Source(), "reference": ReferenceSource()}
    stated = rig.setup.model_copy(update=plain) if rig.setup else rig.mesh
    data, empty = (replace(load(x, stated, protocol), frequency=truth.frequency) for x in voltages)
    return data, empty


def _resolving(phantom: Phantom, mesh: Mesh) -> Mesh:
    """Refined about each small disc or ball, which would read too weakly on a few cells."""
    usual = mesh.cell_width
    for shape in phantom.shapes if mesh.solid is mesh else []:
        if shape.centre and len(shape.centre) == mesh.dimension and shape.radius is not None:
            radius = max(shape.radius, _SPECK * usual)
            if radius < _SMALL * usual:
                mesh = refined_about(mesh, np.array(shape.centre), radius, radius / 2)
    return mesh


def measured(
    clean: Array, protocol: Protocol, noise: float, gain_error: float, rng: np.random.Generator
) -> Array:
    """Voltages (..., frame, patterns, readings) as instruments would record them: see `simulate`.

    The leading axes count instruments, and the last frame sets the floor of each one's noise.
    """
    channel, instruments = channel_of(protocol.weights), clean.shape[:-3]
    gains = 1 + gain_error * rng.standard_normal((*instruments, 1, channel.max() + 1))
    voltages = clean * gains[..., channel]
    voltages *= 1 + gain_error * rng.standard_normal((*instruments, 1, len(channel), 1))
    typical = np.sqrt(np.mean(np.abs(voltages[..., -1, ~protocol.missing]) ** 2, axis=-1))
    sd = noise * np.hypot(np.abs(voltages), _NOISE_FLOOR * typical[..., None, None, None])
    voltages += sd * rng.standard_normal(voltages.shape)
    if np.iscomplexobj(voltages):
        voltages += 1j * sd * rng.standard_normal(voltages.shape)
    return voltages


def on_cells(field: Field, mesh: Mesh) -> Array:
    """Each cell's mixture of many samples. Its centre alone would misplace an edge.

    Current runs along an insulator and into a conductor, so the first mixes in parallel and the
    second in series.
    """
    corners = mesh.dimension + 1
    steps = np.array([each for each in product(range(4), repeat=corners) if sum(each) == 3])
    weights = (steps + 0.4) / (3 + 0.4 * corners)  # an even lattice within the cell
    vertices = mesh.nodes[mesh.cells]
    samples = np.array([field_values(field, each @ vertices) for each in weights])
    conductive = np.log(abs(samples) / np.median(abs(samples))).sum(axis=0) > 0
    return np.where(conductive, 1 / np.mean(1 / samples, axis=0), samples.mean(axis=0))


def field_values(field: Field, points: Array) -> Array:
    """A user's function at points (P, d), checked."""
    values = passive_array(field(points), "field")
    if values.shape != (len(points),):
        raise InputError(
            f"field: expected one value for each of {len(points)} points, found {values.shape}"
        )
    return values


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
        voltages = recording.voltages if recording.phasors is None else recording.phasors
        write = partial(write_readings, voltages=voltages, protocol=recording.protocol)
        write_files({file: write}, overwrite)
