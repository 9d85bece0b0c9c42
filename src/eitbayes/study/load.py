"""From a file or an array, and a set-up, to a recording."""

from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.errors import InputError
from eitbayes.forward.model import check_electrode_count
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.model.noise import Noise
from eitbayes.screening.repeats import Repeats
from eitbayes.setup.recording import Recording
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import Source
from eitbayes.study.frame_reader import FrameReader, Span, require_signal
from eitbayes.study.frame_reader import split_name as split_name
from eitbayes.study.setups import SetupLike, as_setup, mesh_of, numbers_in, protocol_of
from eitbayes.study.stated import AFTER_READING, Agreed, agree_protocol, no_effect, stated_keys

Data = str | PathLike[str] | ArrayLike | Recording

ARRAY_NAMES = ("array", "reference array")  # the sources of recordings that came from no file


def load(
    data: Data, setup: SetupLike | Mesh | None = None, protocol: Protocol | None = None
) -> Recording:
    """A recording from a file, or from an array of voltages with NaN for missing readings.

    `setup` is a built-in name, a TOML file, a dictionary of the same tables, or a `Mesh`.
    The protocol is `protocol`, or else the file's own, or else the set-up's.
    A `Recording` takes on the `setup`, unless that would have read it differently.
    """
    if isinstance(data, Recording):
        if protocol and (difference := protocol.difference_from(data.protocol)):
            raise InputError(f"protocol: expected that of the Recording, but {difference}")
        return data if setup is None else _with_setup(data, *rig_of(setup, data))
    if setup is None:
        raise InputError("setup: expected a name, a file or a mesh to go with the readings")
    rig, mesh = rig_of(setup, data)
    return record(data, ARRAY_NAMES[0], rig, rig.data if rig else Source(), mesh, protocol)


def load_pair(
    data: Data, setup: SetupLike | Mesh | None, reference: Data | None, protocol: Protocol | None
) -> tuple[Recording, Recording | None]:
    """A recording and its reference, which the set-up may find in the same file."""
    recording = load(data, setup, protocol)
    rig = recording.setup
    if reference is None and rig and rig.reference_in_same_file:
        if not isinstance(data, str | PathLike):
            keys = (f"reference.{key}" for key in rig.reference.model_fields_set)
            notes = no_effect(keys, "unless data is a file, or a reference is given")
            return replace(recording, warnings=(*recording.warnings, *notes)), None
        reference = split_name(data)[0]
    if reference is None:
        return recording, None
    if isinstance(reference, Recording):
        return recording, reference if setup is None else replace(reference, mesh=recording.mesh)
    source = rig.reference_source if rig else Source()
    empty = record(reference, ARRAY_NAMES[1], rig, source, recording.mesh, protocol, recording)
    return recording, empty


def load_noise(recording: Recording) -> Noise | None:
    """The noise that the set-up's [noise] table states, in the units of the data's file."""
    if recording.setup is None:
        return None
    table, source = recording.setup.noise, recording.setup.data
    if table.frames:
        alike = Source(units=source.units, gain=source.gain, form=source.form, part=source.part)
        reader = FrameReader.open(table.frames, "", alike, lambda _: Agreed(recording.protocol))
        frames = np.concatenate([block.voltages for block in reader.blocks()])
        return Noise.from_frames(frames, recording.averaged)
    if table.covariance:
        covariance = numbers_in(table.covariance)
    elif table.standard_deviation:
        covariance = np.square(table.standard_deviation)
    else:
        return None
    return Noise(covariance * source.volts**2, table.unknown_scale, table.model_error)


def rig_of(setup: SetupLike | Mesh, data: Data) -> tuple[Setup | None, Mesh]:
    """The set-up for `data`, if there is more than a mesh, and its mesh."""
    if isinstance(setup, Mesh):
        return None, setup
    rig = as_setup(setup, data)
    return rig, data.mesh if isinstance(data, Recording) and rig == data.setup else mesh_of(rig)


def record(
    data: Data, name: str, setup: Setup | None, source: Source, mesh: Mesh,
    given: Protocol | None, like: Recording | None = None,
) -> Recording:  # fmt: skip
    """A recording, whose protocol is the `given` one, its own, or that of the one it is `like`."""
    reader = open_frames(data, name, setup, source, mesh, given, like)
    recording, repeats = summarise(reader, setup, mesh, reader.span, to_the_end=True)
    if reader.source.frames is None and repeats.change(reader.protocol):
        recording = replace(summarise(reader, setup, mesh, (1, 1))[0], changing=True)
    return replace(recording, frames=reader.count)


def open_frames(
    data: Data, name: str, setup: Setup | None, source: Source, mesh: Mesh,
    given: Protocol | None, like: Recording | None = None,
) -> FrameReader:  # fmt: skip
    """The frames that `record` would average."""
    if isinstance(data, Recording):
        raise InputError("a series needs a file or an array of frames, found one recording")
    inherited = like.protocol if like else None
    agree = partial(agree_protocol, setup=setup, mesh=mesh, given=given, like=inherited)
    return FrameReader.open(data, name, source, agree, mesh)


def summarise(
    reader: FrameReader, setup: Setup | None, mesh: Mesh, span: Span, to_the_end: bool = False
) -> tuple[Recording, Repeats]:
    """The mean of a span of frames, leaving out what is missing, and how they scatter."""
    blocks, source = reader.blocks(span, to_the_end), reader.source
    first = next(blocks)
    repeats = Repeats(first.voltages[0])
    for block in chain([first], blocks):
        repeats.add(block.voltages)
    require_signal(mean := repeats.mean, reader.name)
    units = _units(setup, reader.agreed.scale_known and source.gain is not None)
    idle = setup.idle_keys if setup else []
    if setup and setup.body.conductivity_range and units == "relative":
        idle.append("body.conductivity_range")
    open_phase = np.iscomplexobj(first.numbers) and source.part is None
    return Recording(
        mean, reader.protocol, mesh, units, setup, reader.name,
        (*dict.fromkeys(reader.notes), *no_effect(idle, "with the rest of this set-up")),
        averaged=repeats.count, variance=repeats.variance(reader.rounding),
        phasors=first.numbers[0].copy() if open_phase else None, magnitudes=source.is_unsigned,
        as_stored=reader.as_stored, frequency=reader.found.frequency,
    ), repeats  # fmt: skip


def _units(setup: Setup | None, scale_known: bool) -> str:
    if not scale_known:
        return "relative"
    return "S" if setup and setup.body.depth is None else "S/m"


def _with_setup(recording: Recording, rig: Setup | None, mesh: Mesh) -> Recording:
    """The same readings in another body. What [data] and [protocol] did to them stays done."""
    before, protocol = recording.setup, recording.protocol
    check_electrode_count(mesh, protocol)
    if rig is not None:
        was = before.data if before else Source()
        keys = stated_keys(rig.data) - AFTER_READING
        differing = [f"data.{key}" for key in keys if getattr(rig.data, key) != getattr(was, key)]
        restated = rig.protocol and rig.protocol != (before and before.protocol)
        if restated and not (rig.states_patterns and _describes(rig, protocol)):
            differing.append("[protocol]")
        if differing:
            raise InputError(
                f"setup: the Recording was read with another {', '.join(sorted(differing))}. "
                "Pass its file or its array as data, or leave setup out"
            )
    return replace(
        recording, setup=rig, mesh=mesh, units=_units(rig, recording.units != "relative")
    )


def _describes(rig: Setup, protocol: Protocol) -> bool:
    stated = protocol_of(rig, protocol.electrode_count)
    return not stated.difference_from(protocol) and np.array_equal(stated.missing, protocol.missing)
