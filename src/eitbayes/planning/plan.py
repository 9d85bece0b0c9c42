"""Planning a rig: a set-up and a noise level in, a `Plan` out."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from eitbayes.arrays import Array
from eitbayes.errors import InputError, advice
from eitbayes.geometry.grid import Grid, Pixels, view
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.patterns import named_protocol
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.meshes import is_eidors
from eitbayes.parallel.resources import resources
from eitbayes.planning.instrument import Instrument
from eitbayes.planning.outcome import Plan
from eitbayes.planning.placement import best_places, centres_of
from eitbayes.planning.planner import Planner
from eitbayes.planning.protocols import adjacent_pairs, best_pairs, standard_protocols, varied
from eitbayes.progress import Progress, Status, silent
from eitbayes.rig.built import Geometry
from eitbayes.setup.schema import ProtocolSettings, Setup
from eitbayes.setup.source import Count
from eitbayes.study.calibrate import Calibration, CalibrationLike, as_calibration
from eitbayes.study.random_bodies import expected_background
from eitbayes.study.setups import SetupLike, as_setup, mesh_of, protocol_of
from eitbayes.toml_table import Number, Positive, Table

_MOST_ELECTRODES, _MOST_PATTERNS = 64, 128
_PIXELS, _PICTURE = (96, 24), (96, 48)  # for a 2D and for a 3D body
_STATED = "as stated"
_OF_THE_INSTRUMENT = {"units", "gain", "exclude"}  # keys of [data] that hold under any protocol


class _Options(Table):
    noise: Annotated[Number, Field(ge=1e-6, le=1)] | None
    patterns: Annotated[int, Field(ge=1, le=_MOST_PATTERNS)] | None
    move: list[Count] | Literal["all"]
    reach: Positive | None

    def movable(self, setup: Setup, count: int) -> list[int]:
        """The electrodes that may move, counted from 0."""
        on_wall = count - setup.inner_electrodes
        numbers = range(1, on_wall + 1) if self.move == "all" else sorted(set(self.move))
        if self.reach and not numbers:
            raise InputError("reach: expected electrodes to move")
        if numbers and setup.body.file:
            raise InputError("move: the electrodes of a mesh file cannot be moved")
        for name, given, most in (
            ("move", numbers, on_wall),
            ("exclude", setup.data.exclude, count),
        ):
            if max(given, default=0) > most:
                raise InputError(f"{name}: expected electrodes from 1 to {most}")
        return [each - 1 for each in numbers]


def plan(
    setup: SetupLike,
    noise: float | None = None,
    *,
    calibration: CalibrationLike | None = None,
    patterns: int | None = None,
    move: Sequence[int] | Literal["all"] = (),
    reach: float | None = None,
    progress: Progress = silent,
) -> Plan:
    """What a rig could see in a run with a reference, and the best way to drive it.

    Args:
        noise: Each reading's standard deviation in both recordings, as a share of
            hypot(reading, median reading). By default it is the calibration's.
        calibration: The rig's shape and conductivity, from `calibrate` or its file.
        patterns: Choose so many pairs of electrodes to drive, in place of a standard protocol.
        move, reach: Electrodes, counted from 1, that may move along the wall, by up to so many m.
        progress: Called with a `Status` as the work goes on.
    """
    options = _Options.checked(
        {"noise": noise, "patterns": patterns, "move": move, "reach": reach}, "options"
    )
    rig, built = as_setup(setup), as_calibration(calibration)
    if noise is None and built is None:
        raise InputError(f"expected {advice('--noise or --calibration', 'noise or a calibration')}")
    mesh = mesh_of(rig)
    if (count := len(mesh.electrodes)) > _MOST_ELECTRODES:
        raise InputError(f"a plan takes up to {_MOST_ELECTRODES} electrodes, found {count}")
    if (movable := options.movable(rig, count)) and built:
        raise InputError("move: a calibration holds only while the electrodes stay where they are")
    with resources(progress):
        progress(Status("Ranking protocols"))
        geometry = built.geometry_of(mesh) if built else Geometry.stated(mesh, may_vary=False)
        background = (
            float(built.dataset["background"]) if built else expected_background(rig, rig.prior)
        )
        planner = Planner(geometry, rig.prior, background, rig.known_contacts)
        protocol, notes = _own_protocol(rig, count, built)
        instrument = Instrument(protocol, [each - 1 for each in rig.data.exclude])
        if not instrument.present(protocol).any():
            raise InputError("the set-up's protocol leaves no readings")
        if built and noise is None:
            instrument = instrument.calibrated(built)
        else:
            instrument = instrument.with_share(options.noise or 0.0, planner.model.resistance)
        best, choices = _choose(rig, planner, instrument, options, movable, progress)
        progress(Status("Drawing maps"))
        grid, shown = (
            Grid(geometry.mesh, _PIXELS),
            view(geometry.mesh, _PICTURE[mesh.dimension - 2]),
        )
        images, pictures = _painted(planner, instrument, [grid, shown])
    if movable and not choices["moves"]:
        notes.append("No move of these electrodes narrows the intervals.")
    summary = {
        "setup": str(setup) if isinstance(setup, str | Path) else "A set-up from Python",
        "noise": {"proportional": instrument.proportional, "floor": instrument.floor},
        "background": background,
        "current": instrument.current,
        "prior": {key: planner.prior.description[key] for key in ("length", "contrast")},
        "detectable_radius": _typical(images["detectable_radius"][grid.inside], grid, mesh),
        **choices,
        "notes": notes,
        "version": version("eitbayes"),
    }
    return Plan(images | grid.axes, summary, best, geometry.mesh, pictures)


def _own_protocol(rig: Setup, count: int, built: Calibration | None) -> tuple[Protocol, list[str]]:
    """The set-up's, or else the calibration's, or else an assumed one with a note."""
    if rig.states_patterns or (is_eidors(rig.body) and not built):
        return protocol_of(rig, count), []
    if built:
        parts = (built.dataset[name].values for name in ("currents", "measurements", "voltages"))
        return Protocol(next(parts), next(parts), np.isnan(next(parts))), []
    current = rig.protocol.current if rig.protocol else None
    note = "The set-up has no protocol, so adjacent drive and readings are assumed."
    return named_protocol(count, current=current or 1e-3), [note]


def _choose(
    rig: Setup, planner: Planner, instrument: Instrument, options: _Options, movable: list[int],
    progress: Progress,
) -> tuple[Setup, dict[str, Any]]:  # fmt: skip
    """The best set-up, and the entries of the summary that compare it with others."""
    count = instrument.protocol.electrode_count

    def protocol(table: ProtocolSettings | None) -> Protocol:
        return table.build(count) if table else instrument.protocol

    def entry(
        name: str, table: ProtocolSettings | None, mesh: Mesh | None = None
    ) -> dict[str, Any]:
        used = protocol(table)
        merit = planner.merit(used, instrument, mesh)
        sizes = {"patterns": used.shape[0], "readings": int(instrument.present(used).sum())}
        return {"name": name, **sizes, **merit._asdict()}

    tables = {_STATED: None, **standard_protocols(rig.protocol, instrument)}
    entries = [entry(*each) for each in tables.items()]
    # The stated protocol wins a tie with its own twin among the standard ones.
    ranking = sorted(entries, key=lambda each: -round(each["information"], 6))
    winner, adjacent = ranking[0], None
    table = tables[winner["name"]]
    if patterns := options.patterns:
        progress(Status("Choosing patterns"))
        pairs = best_pairs(patterns, rig.protocol, instrument, planner)
        table = varied(rig.protocol, instrument, drive=pairs)
        winner = entry(f"{patterns} chosen patterns", table)
        usual = varied(rig.protocol, instrument, drive=adjacent_pairs(patterns, instrument))
        adjacent = entry(f"{patterns} adjacent patterns", usual)
    best, moves = _with_protocol(rig, table), None

    def score(mesh: Mesh) -> float:
        return -planner.merit(protocol(table), instrument, mesh).uncertainty

    if (
        movable
        and (placed := best_places(best, movable, options.reach, score, progress)) is not best
    ):
        best = placed
        shifts = centres_of(moved := best.mesh()) - centres_of(rig.mesh())
        moves = np.linalg.norm(shifts, axis=1).tolist()
        winner = entry(f"{winner['name']}, with electrodes moved", table, moved)
    return best, {
        "stated": entries[0], "best": winner, "as_many_adjacent": adjacent, "protocols": ranking,
        "moves": moves,
    }  # fmt: skip


def _with_protocol(rig: Setup, table: ProtocolSettings | None) -> Setup:
    """Without the keys that describe the old protocol's files. It reads alike in any folder."""
    tables = rig.model_dump(exclude_unset=True)
    if table:
        data = {
            key: each for key, each in tables.get("data", {}).items() if key in _OF_THE_INSTRUMENT
        }
        tables = {name: each for name, each in tables.items() if name not in ("reference", "noise")}
        tables |= {"protocol": table.model_dump(exclude_unset=True), "data": data}
        if rig.protocol and rig.protocol.current is None:
            tables["data"]["gain"] = None  # Conductivities stay relative.
    return Setup.checked(tables, "the best set-up", Path.cwd())


def _painted(
    planner: Planner, instrument: Instrument, grids: list[Pixels]
) -> list[dict[str, Array]]:
    found = planner.maps(np.concatenate([each.points for each in grids]), instrument)
    ends = np.cumsum([len(each.points) for each in grids])
    return [
        {name: grid.image(values[end - len(grid.points) : end]) for name, values in found.items()}
        for grid, end in zip(grids, ends, strict=True)
    ]


def _typical(radii: Array, grid: Grid, mesh: Mesh) -> dict[str, float | None]:
    centre = radii[np.linalg.norm(grid.points - mesh.centre, axis=1).argmin()]
    found = {"centre": centre, "median": np.median(radii)}
    return {key: float(each) if np.isfinite(each) else None for key, each in found.items()}
