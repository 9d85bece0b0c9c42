"""From a file or an array, and a set-up, to a recording."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, numeric_array, real_array
from eitbayes.errors import InputError
from eitbayes.forward.model import check_electrode_count
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.read import read
from eitbayes.io.readings import Readings
from eitbayes.model.noise import Noise
from eitbayes.screening.repeats import average, frames_change
from eitbayes.screening.wiring import first_frames, suggest_by_count
from eitbayes.setup.arrange import Values, arrange, expectation
from eitbayes.setup.recording import Recording
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import Source, select
from eitbayes.study.setups import SetupLike, as_setup, mesh_of, protocol_of

Data = str | PathLike[str] | ArrayLike | Recording

ARRAY_NAMES = ("array", "reference array")  # the sources of recordings that came from no file
# Past this the instrument's own phase lag, not the body, would set the real part.
_LARGE_PHASE = np.radians(60)
_SIZE_LIMIT = 1e15


def load(
    data: Data, setup: SetupLike | Mesh | None = None, protocol: Protocol | None = None
) -> Recording:
    """A recording from a file, or from an array of voltages with NaN for missing readings.

    `setup` is a built-in name, a TOML file, a dictionary of the same tables, or a `Mesh`.
    The protocol is `protocol`, or else the file's own, or else the set-up's.
    """
    if isinstance(data, Recording):
        return data
    if setup is None:
        raise InputError("setup: expected a name, a file or a mesh to go with the readings")
    if isinstance(setup, Mesh):
        return record(data, ARRAY_NAMES[0], None, Source(), setup, protocol)
    rig = as_setup(setup)
    return record(data, ARRAY_NAMES[0], rig, rig.data, mesh_of(rig), protocol)


def load_pair(
    data: Data, setup: SetupLike | Mesh | None, reference: Data | None, protocol: Protocol | None
) -> tuple[Recording, Recording | None]:
    """A recording and its reference, which the set-up may find in the same file."""
    recording = load(data, setup, protocol)
    rig = recording.setup
    in_file = isinstance(data, str | PathLike) and rig is not None and rig.reference_in_same_file
    if reference is None and in_file:
        reference = split_name(str(data))[0]
    if reference is None or isinstance(reference, Recording):
        return recording, reference
    source = rig.reference_source if rig else Source()
    empty = record(reference, ARRAY_NAMES[1], rig, source, recording.mesh, protocol, recording)
    return recording, empty


def load_noise(recording: Recording) -> Noise | None:
    """The noise that the set-up's [noise] table states, in the units of the data's file."""
    if recording.setup is None:
        return None
    table, source = recording.setup.noise, recording.setup.data
    if table.frames:
        _, frames = _frames(
            read(Path(table.frames), Source()), table.frames, source.form, recording.protocol
        )
        return Noise.from_frames(frames.real * source.volts, recording.averaged)
    if table.covariance:
        covariance = real_array(
            read(Path(table.covariance), Source()).values, table.covariance
        ).squeeze()
    elif table.standard_deviation:
        covariance = np.square(table.standard_deviation)
    else:
        return None
    return Noise(covariance * source.volts**2, table.unknown_scale, table.model_error)


def read_named(data: str | PathLike[str], source: Source) -> Readings:
    """The readings of FILE, or of FILE:VARIABLE."""
    path, variable = split_name(data)
    return read(path, source.model_copy(update={"variable": variable or source.variable}))


def split_name(data: str | PathLike[str]) -> tuple[Path, str | None]:
    """FILE:VARIABLE, or only a file."""
    file, _, variable = str(data).rpartition(":")
    if not Path(data).exists() and Path(file).is_file():
        return Path(file), variable
    return Path(data), None


def record(
    data: Data | Readings, name: str, setup: Setup | None, source: Source, mesh: Mesh,
    given: Protocol | None, like: Recording | None = None,
) -> Recording:  # fmt: skip
    """A recording, whose protocol is the `given` one, its own, or that of the one it is `like`."""
    if isinstance(data, str | PathLike):
        name, found = str(data), read_named(data, source)
    else:
        found = data if isinstance(data, Readings) else Readings(numeric_array(data, name))  # type: ignore[arg-type]
    source = _source_of(found, source)
    own = given or found.protocol
    if own is None and found.currents is not None:
        own = named_protocol(found.currents.shape[1], found.currents, keep_driven=True)
    protocol = own or (like.protocol if like else protocol_of(setup, len(mesh.electrodes)))
    try:
        check_electrode_count(mesh, protocol)
    except InputError as error:
        raise InputError(f"{name} does not match the set-up: {error}") from None
    stored, frames = _frames(found, name, source.form, protocol, None if own else mesh)
    count, asked = len(frames), source.frames
    frames = frames[select(None if asked == "all" else asked, count, "frames")]
    real = _real(frames, source.part)
    _require_signal(real, name)
    changing = asked is None and count > 1 and frames_change(real, protocol)
    used = slice(1) if changing else slice(None)
    mean, variance = average(real[used])
    _require_signal(mean, name)
    unknown_current = own is None and setup and setup.protocol and setup.protocol.current is None
    units = "S" if setup and setup.body.depth is None else "S/m"
    if unknown_current or source.gain is None or not found.gain_known:
        units = "relative"
    open_phase = np.iscomplexobj(frames) and source.part is None
    rearrangeable = own is None and source.form != "electrode voltages"
    return Recording(
        _in_volts(mean, source),
        protocol, mesh, units, setup, name, found.notes,
        frames=count, averaged=len(real[used]), changing=changing, magnitudes=source.is_unsigned,
        variance=None if variance is None else variance * source.volts**2,
        phasors=average(frames[used]).value if open_phase else None,
        as_stored=_real(first_frames(stored)[None], source.part)[0] if rearrangeable else None,
    )  # fmt: skip


def voltages_of(found: Readings, name: str, source: Source, protocol: Protocol) -> Array:
    """All the frames (frame, patterns, readings), in V."""
    source = _source_of(found, source)
    return _in_volts(_real(_frames(found, name, source.form, protocol)[1], source.part), source)


def _source_of(found: Readings, source: Source) -> Source:
    """[data], where it applies, and what the file says of itself."""
    source = Source(exclude=source.exclude, keep=source.keep) if found.plain else source
    return source.model_copy(update={"form": found.form or source.form})


def _in_volts(values: Array, source: Source) -> Array:
    return np.abs(values * source.volts) if source.is_unsigned else values * source.volts


def _require_signal(voltages: Values, name: str) -> None:
    if not (np.abs(voltages) > 0).any():
        raise InputError(f"{name}: expected voltages, but every reading is zero or missing")
    if not 1 / _SIZE_LIMIT < (largest := np.nanmax(np.abs(voltages))) < _SIZE_LIMIT:
        raise InputError(f"{name}: expected voltages, but the largest reading is {largest:g}")


def _frames(
    found: Readings, name: str, form: str | None, protocol: Protocol, mesh: Mesh | None = None
) -> tuple[Values, Values]:
    """The numbers that fit the protocol, as stored and as (frame, patterns, readings).

    Given the `mesh`, an error suggests a protocol that they would fit.
    """
    single_ended = form == "electrode voltages"
    taken = np.ones(protocol.currents.shape, dtype=bool) if single_ended else ~protocol.missing
    for stored in (found.values, *found.alternatives):
        try:
            frames = arrange(stored, taken)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if frames is not None:
            return stored, _differences(frames, protocol) if single_ended else frames
    hint = suggest_by_count(found.values, mesh) if mesh and not single_ended else None
    raise InputError(
        f"{name}: {expectation(taken)}, found {found.values.size} numbers in the shape "
        f"{found.values.shape}. {hint or 'Check the protocol, and rows and columns under [data]'}"
    )


def _differences(electrode_voltages: Values, protocol: Protocol) -> Values:
    lost = np.einsum("fpl,prl->fpr", np.isnan(electrode_voltages), protocol.weights != 0)
    readings = np.einsum("fpl,prl->fpr", np.nan_to_num(electrode_voltages), protocol.weights)
    return np.where(lost | protocol.missing, np.nan, readings)


def _real(frames: Values, part: str | None) -> Values:
    if part == "magnitude":
        return np.abs(frames)
    if part is None and np.iscomplexobj(frames):
        phase = np.angle(np.nansum(frames[0] ** 2)) / 2
        frames = frames * np.exp(-1j * phase) if abs(phase) > _LARGE_PHASE else frames
    return frames.real
