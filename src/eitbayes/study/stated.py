"""Where a set-up and a file both speak. What the user states wins, or a note says why not."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eitbayes.errors import InputError
from eitbayes.forward.model import check_electrode_count
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol, with_current
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.readings import Readings
from eitbayes.setup.builtin import is_built_in
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import Source
from eitbayes.study.setups import protocol_of

# The keys of [data] that apply to readings which are already in volts.
AFTER_READING = frozenset({"exclude", "keep"})
_SAME_CURRENT = 1e-3  # as a share
_NO_SCALE = "This instrument's own scale is unknown: a stated current or gain leaves it relative."


class Agreed(NamedTuple):
    """The protocol of a recording."""

    protocol: Protocol
    from_setup: bool = False  # only the set-up's word says so
    scale_known: bool = True  # both the current and the instrument's gain
    notes: tuple[str, ...] = ()


def no_effect(keys: Iterable[str], where: str) -> list[str]:
    """A note that names the stated keys, if there are any."""
    names = ", ".join(sorted(keys))
    return [f"These settings have no effect {where}: {names}."] if names else []


def stated_keys(source: Source) -> set[str]:
    """Those whose values differ from the defaults."""
    return set(source.model_dump(exclude_defaults=True))


def agree_source(found: Readings, source: Source) -> tuple[Source, list[str]]:
    """[data] as far as it applies to the file, with what the file says of itself, and notes."""
    ignored = set(found.ignored)
    if found.plain:
        ignored = set(Source.model_fields) - AFTER_READING - {"exclude_readings", "currents"}
        ignored -= {"frames"} if source.frames in ("all", (1, 1)) else set()
    if found.form and source.form != found.form:
        ignored.add("form")
    ignored &= stated_keys(source)
    reset = {key: getattr(Source(), key) for key in ignored}
    reset |= {"form": found.form} if found.form else {}
    notes = no_effect(ignored, "on readings of this format")
    if not found.gain_known and abs(source.volts) != 1:
        notes.append(_NO_SCALE)
    return source.model_copy(update=reset), notes


def agree_protocol(
    found: Readings, setup: Setup | None, mesh: Mesh, given: Protocol | None, like: Protocol | None
) -> Agreed:
    """The `given` protocol, or the file's own, or the one that it is `like`, or the set-up's."""
    own = given or found.protocol
    if own is None and found.currents is not None:
        own = named_protocol(found.currents.shape[1], found.currents, keep_driven=True)
    table = setup.protocol if setup else None
    if setup and setup.states_patterns and found.protocol_assumed and not given:
        own = None
    protocol = own or like or protocol_of(setup, len(mesh.electrodes))
    try:
        check_electrode_count(mesh, protocol)
    except InputError as error:
        raise InputError(f"the readings do not match the set-up: {error}") from None
    # A built-in protocol is there for bare arrays, and is no statement about a file.
    if given or setup is None or table is None or (own and is_built_in(table)):
        return Agreed(protocol, own is None, found.gain_known)
    scale_known, notes = found.gain_known and table.current is not None, []
    if own and setup.states_patterns and _contradicts(setup, own):
        notes.append("The file's own protocol is used. The one under [protocol] differs from it.")
    if table.current is not None and not found.gain_known:
        notes.append(_NO_SCALE)
    elif own and table.current is not None:
        if found.per_ampere:
            raise InputError(
                "protocol.current: the file's readings are already divided by their currents. "
                "Remove it, or correct them with gain under [data]"
            )
        stated, peaks = with_current(own, table.current), np.abs(own.currents).max(axis=1)
        if not np.allclose(stated.currents, own.currents, rtol=_SAME_CURRENT, atol=0):
            protocol = stated
            notes.append(
                f"The stated current of {np.max(table.current):.4g} A is used in place of the "
                f"file's {peaks.max():.4g} A."
            )
    return Agreed(protocol, own is None, scale_known, tuple(notes))


def _contradicts(setup: Setup, own: Protocol) -> bool:
    """Whether the file holds readings that [protocol] rules out, or has another stated order."""
    assert setup.protocol is not None
    table, keys = setup.protocol, setup.protocol.model_fields_set
    if not keys & {"driven", "omit_neighbours"}:
        table = table.model_copy(update={"driven": "kept"})
    stated = protocol_of(setup.model_copy(update={"protocol": table}), own.electrode_count)
    places = {reading: at for at, reading in enumerate(_electrodes_in_use(stated))}
    found = [places.get(reading, -1) for reading in _electrodes_in_use(own)]
    ordered = bool(keys & {"order", "quadruples"})
    return -1 in found or (ordered and found != sorted(found))


def _electrodes_in_use(protocol: Protocol) -> list[bytes]:
    """For each reading, its drive and its weights, whatever their sign and size."""
    taken = ~protocol.missing
    rows = np.abs([protocol.currents[np.nonzero(taken)[0]], protocol.weights[taken]])
    shares = rows / np.maximum(rows.max(axis=2, keepdims=True), np.finfo(float).tiny)
    return [each.tobytes() for each in shares.round(2).swapaxes(0, 1)]
