"""A recording over time: every frame's change from a reference."""

import json
import re
import time
from importlib.metadata import version
from os import PathLike
from pathlib import Path as FilePath
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.errors import InputError, MisfitError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.change import Change
from eitbayes.inference.samplers import Budget
from eitbayes.inference.series import SeriesSolver, replace_frame
from eitbayes.model.fields import LogGaussianField
from eitbayes.model.nuisance import Nuisance
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.progress import Progress, Status, silent
from eitbayes.results.regions import QUANTITIES, STATISTICS
from eitbayes.results.series import Frames, SeriesRecord
from eitbayes.results.stored import FORMAT_VERSION, geometry_variables
from eitbayes.setup.recording import Recording
from eitbayes.setup.regions import SeriesSettings
from eitbayes.setup.source import Source
from eitbayes.study.analysis import PriorLike, prior_settings
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import ARRAY_NAMES, Data, record, split_name
from eitbayes.study.options import SeriesOptions
from eitbayes.study.regions import regions_on_basis
from eitbayes.study.resources import resources
from eitbayes.study.result import SeriesResult
from eitbayes.study.rig import SetupLike, as_setup, mesh_of
from eitbayes.study.series_summary import summarise_series
from eitbayes.study.stream import Stream

Span = int | tuple[int, int]
_FRAME_AXES = {"coordinates": ["coordinate"], "regions": ["region", "quantity", "statistic"]}
_FRAME_AXES["own_noise"] = ["region"]


def series(
    data: Data,
    setup: SetupLike | Mesh,
    reference: Data | Span | None = None,
    *,
    protocol: Protocol | None = None,
    prior: PriorLike | None = None,
    full: Span | str | None = None,
    seed: int = 0,
    chains: int = 16,
    draws: int | None = None,
    max_time: float = 600.0,
    progress: Progress = silent,
) -> SeriesResult:
    """Each frame's conductivity over the reference's, with its uncertainty.

    Args:
        data, setup, protocol: As for `load`. An array is (frame, ...).
        reference: A recording, a frame's number, or (first, last) for their mean, counted from 1.
            By default it is what [reference] says, or else the mean of all frames.
        prior: Changes to the set-up's [prior] table, which must be of the smooth kind.
        full: The frame, (first, last), or "all", to be given the full posterior.
        seed, chains, draws, max_time: As for `reconstruct`, for each of those frames.
    """
    started = time.monotonic()
    options = SeriesOptions.checked(
        {"full": frame_span(full) or full, "seed": seed, "chains": chains, "draws": draws}
        | {"max_time": max_time},
        "options",
    )
    rig = None if isinstance(setup, Mesh) else as_setup(setup)
    mesh = setup if isinstance(setup, Mesh) else mesh_of(rig or as_setup(setup))
    stream, settings = (
        Stream.open(data, rig, mesh, protocol),
        rig.series if rig else SeriesSettings(),
    )
    with resources(progress) as mapper:
        progress(Status("Fitting"))
        count, pairs = stream.survey()
        first = stream.span[0] if stream.span else 1
        full_span = (first, first + count - 1) if options.full == "all" else options.full
        for span in (full_span, *(settings.tidal or ())):
            if span and not first <= span[0] <= span[1] < first + count:
                raise InputError(
                    f"expected frames from {first} to {first + count - 1}, found {span}"
                )
        empty, about = _reference(stream, data, reference, protocol)
        signs, present, notes, solver, description = _set_up(empty, pairs, prior, options.seed)
        kept: Frames | None = None
        redone: dict[int, Array] = {}
        for number, block in stream.blocks(stream.span):
            progress(Status("Solving frames", (number - first) / count))
            voltages = (signs * block)[:, present]
            frames, nodes = solver.solve(voltages, mapper)
            for at in _within(full_span, number, len(block)):
                budget = Budget(
                    options.seed + number + at, chains, draws, max_time, mapper, progress
                )
                sampled = solver.sampled(voltages[at], int(frames.bad_electrode[at]), budget)
                nodes[at] = replace_frame(frames, at, sampled)
            kept = kept or Frames(
                *(np.empty((count, *each.shape[1:]), each.dtype) for each in frames)
            )
            for whole, part in zip(kept, frames, strict=True):
                whole[number - first :][: len(block)] = part
            redone |= {number + at: each for at, each in nodes.items()}
    assert kept is not None
    stated = {
        "version": version("eitbayes"), "data": stream.first.source, "reference": about,
        "setup": rig and rig.to_toml(), "prior": description, "tidal": settings.tidal,
        "rate": settings.rate, "drift": settings.drift, "error_share": solver.found.share,
        "rule": solver.regions.described,
    } | options.model_dump()  # fmt: skip
    tree = _tree(solver, kept, first + np.arange(count), redone, stated)
    summary = summarise_series(SeriesRecord(tree), notes, time.monotonic() - started)
    tree.attrs["summary"] = json.dumps(summary, allow_nan=False)
    return SeriesResult(tree)


def frame_span(given: Any) -> tuple[int, int] | None:
    """(first, last) from a number, a pair, or text such as "5" or "1-20". Otherwise None."""
    if isinstance(given, str | PathLike) and not FilePath(given).exists():
        found = re.fullmatch(r"(\d+)(?:[-:](\d+))?", str(given))
        given = found and (int(found[1]), int(found[2] or found[1]))
    given = (given, given) if isinstance(given, int | np.integer) else given
    if not (isinstance(given, tuple | list) and np.shape(given) == (2,)):
        return None
    if not 1 <= given[0] <= given[1]:
        raise InputError(f"expected frames counted from 1, the first one first, found {given}")
    return int(given[0]), int(given[1])


def _reference(
    stream: Stream, data: Data, given: Any, protocol: Protocol | None
) -> tuple[Recording, str]:
    """The reference, and what it is in words."""
    first, rig = stream.first, stream.first.setup
    table = rig.reference if rig else Source()
    if given is None and table.model_fields_set & {"variable", "rows", "columns"}:
        given = split_name(str(data))[0]
    if given is None or frame_span(given):
        span = frame_span(table.frames if given is None else given) or stream.span
        what = f"frames {span[0]} to {span[1]}" if span else "all frames"
        return stream.mean(span), f"frame {span[0]}" if span and span[0] == span[
            1
        ] else f"the mean of {what}"
    if not isinstance(given, Recording):
        source = rig.reference_source if rig else table
        source = source.model_copy(update={"frames": table.frames or "all"})
        given = record(given, ARRAY_NAMES[1], rig, source, first.mesh, protocol, first)
    first.require_comparable(given)
    return given, given.source


def _set_up(
    empty: Recording, pairs: Array, prior: PriorLike | None, seed: int
) -> tuple[Array, Mask, list[str], SeriesSolver, dict[str, Any]]:
    """The readings' signs and those in use, the check's notes, the solver and its prior."""
    rig, mesh = empty.setup, empty.mesh
    settings = prior_settings(rig, prior)
    unused = settings.model_fields_set - {"kind", "length", "spacing", "region", "object_factor"}
    if isinstance(prior, Prior) or settings.kind != "smooth" or unused:
        raise InputError(
            "a series needs the smooth prior, and takes its length, spacing and region"
        )
    found = Inspection(empty, None, rig.known_contacts if rig else None)
    if found.faults:
        raise MisfitError("the reference does not fit the set-up. " + " ".join(found.faults))
    mended = found.data.voltages
    present = ~np.isnan(mended) & ~np.isnan(pairs[:, 1]).all(axis=0)
    signs = (
        np.sign(mended)
        if np.nanmin(empty.voltages) >= 0
        else np.sign(np.nansum(mended * empty.voltages))
    )
    uniform, readout = found.uniform_body(), Readout(empty.protocol, present)
    background, contacts = uniform.body.conductivity[0, 0], uniform.body.contact_impedance[0]
    # A contrast of e gives modes of unit variance. Each frame finds its own amplitude.
    unit = settings.model_copy(update={"contrast": np.e}).build(mesh, background)
    field = unit.parameterisation
    assert isinstance(field, LogGaussianField)
    predictor = Predictor(mesh, Prior(field), Nuisance.absolute(mesh, background, contacts))
    change = Change.of(predictor, readout, mended[present])
    pairs = (signs * pairs)[..., present]
    pairs[:, 0] = np.where(np.isnan(pairs[:, 0]), change.reference, pairs[:, 0])
    solver = SeriesSolver(
        change, field.modes, regions_on_basis(rig, mesh, field.basis), pairs, empty.averaged,
        rig.series.drift if rig else 0.0, seed,
    )  # fmt: skip
    description = {name: unit.description[name] for name in ("kind", "length")}
    return (
        signs,
        present,
        [f"In the reference: {each}" for each in found.data.notes],
        solver,
        description,
    )


def _within(span: tuple[int, int] | None, number: int, count: int) -> range:
    return range(max(span[0] - number, 0), min(span[1] + 1 - number, count)) if span else range(0)


def _tree(
    solver: SeriesSolver, frames: Frames, numbers: Indices, redone: dict[int, Array],
    settings: dict[str, Any],
) -> xr.DataTree:  # fmt: skip
    predictor, model, rate = solver.change.predictor, solver.model, settings["rate"]
    times = ("frame", (numbers - 1) / rate, {"units": "s"}) if rate else ("frame", numbers)
    names = {
        "region": solver.regions.names,
        "quantity": list(QUANTITIES),
        "statistic": list(STATISTICS),
    }
    nodes = np.reshape([redone[each] for each in sorted(redone)], (-1, 3, len(model.modes)))
    groups = {
        "frames": xr.Dataset(
            {
                name: (["frame", *_FRAME_AXES.get(name, [])], each)
                for name, each in frames._asdict().items()
            },
            {"frame": numbers, "time": times} | names,
        ),
        "redone": xr.Dataset(
            {"ratio": (("frame", "statistic", "coefficient"), nodes)},
            {"frame": np.array(sorted(redone), dtype=int)},
        ),
        "linear_model": xr.Dataset(
            {
                "gain": (("parameter", "coordinate"), model.spectrum.gain),
                "spread": ("coordinate", model.spectrum.spread),
                "modes": (("coefficient", "parameter"), model.modes),
                "theta": (("simulation", "parameter"), model.theta),
                "signal": (("simulation", "coordinate"), model.signal),
                "noise": (("simulation", "coordinate"), model.noise),
                "distortion": model.distortion,
            }
        ),
        "constant_data": xr.Dataset(geometry_variables(predictor.mesh, predictor.prior.basis)),
    }
    attributes = {
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(settings),
        "summary": "{}",
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
