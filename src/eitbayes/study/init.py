"""A commented set-up file, filled in as far as a recording can tell."""

from os import PathLike
from typing import Any

import jinja2
import numpy as np

from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.disc import disc_mesh
from eitbayes.io.read import read
from eitbayes.screening.uniform_body import uniform_resistances
from eitbayes.screening.wiring import best_protocol, first_frames
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import Source
from eitbayes.study.frame_reader import locate

_COUNTS = range(6, 65)
_OMITTED = (
    0,
    3,
    4,
    5,
    7,
    8,
    9,
)  # readings of each drive: none, the driven, or their neighbours too


def setup_text(data: str | PathLike[str] | None = None) -> str:
    """The file's text. What nobody but the user knows is left blank."""
    known: dict[str, Any] = {}
    if data is not None:
        path, source = locate(data, Source())
        found = read(path, source, enough=1)
        currents = found.protocol.currents if found.protocol else found.currents
        known = (
            _guess(found.values)
            if currents is None
            else {"count": currents.shape[1], "own_protocol": True}
        ) | {"own_positions": found.positions is not None}
    loader = jinja2.PackageLoader("eitbayes.study", ".")
    environment = jinja2.Environment(
        loader=loader,
        trim_blocks=True,
        keep_trailing_newline=True,
        autoescape=jinja2.select_autoescape(),
    )
    return environment.get_template("setup.toml.jinja").render(known)


def _guess(values: Values) -> dict[str, Any]:
    values, guesses = first_frames(values), {}
    for count in _COUNTS:
        if {values.size, *values.shape} & {count * (count - omitted) for omitted in _OMITTED}:
            mesh = disc_mesh(1.0, 360 * np.arange(count) / count, 2 / count)
            if guess := best_protocol(values, uniform_resistances(mesh, ResistanceMap(mesh))):
                guesses[count] = guess
    if not guesses:
        return {"unrecognised": values.shape}
    count = min(guesses, key=lambda each: guesses[each].score)
    return {"count": count} | guesses[count].keys
