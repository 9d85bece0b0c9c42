"""A recording over time: every frame's change from a reference."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.montecarlo.budget import Budget
from eitbayes.parallel.checkpoint import fingerprint, open_store
from eitbayes.parallel.resources import resources
from eitbayes.parallel.workers import Scheduler
from eitbayes.progress import Progress, Status, silent
from eitbayes.setup.recording import Recording
from eitbayes.setup.region_tables import SeriesSettings
from eitbayes.study.assumptions import PriorLike
from eitbayes.study.calibrate import CalibrationLike, as_calibration
from eitbayes.study.load import ARRAY_NAMES, Data
from eitbayes.study.options import SeriesOptions
from eitbayes.study.result import SeriesResult
from eitbayes.study.series_assemble import assemble_series
from eitbayes.study.series_frames import solve_field
from eitbayes.study.series_model import SeriesModel, frame_span, reference_of
from eitbayes.study.series_objects import Objects, prefers_objects, solve_objects
from eitbayes.study.setups import SetupLike
from eitbayes.study.stated import no_effect
from eitbayes.study.stream import Stream

Span = int | tuple[int, int]


def series(
    data: Data | Iterator[Any] | Sequence[str | Path],
    setup: SetupLike | Mesh,
    reference: Data | Span | None = None,
    *,
    protocol: Protocol | None = None,
    prior: PriorLike | None = None,
    calibration: CalibrationLike | None = None,
    full: Span | str | None = None,
    seed: int = 0,
    chains: int = 16,
    draws: int | None = None,
    max_time: float = 600.0,
    checkpoint: str | Path | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> SeriesResult:
    """Each frame's conductivity over the reference's, with its uncertainty.

    Args:
        data, setup, protocol: As for `load`. An array is (frame, ...). `data` may also be any
            iterator of frames, or a list of files of one rig, which are joined.
        reference: A recording, a frame's number, or (first, last) for their mean, counted from 1.
            By default it is what [reference] says, or else the mean of all frames.
        prior: As for `reconstruct`. docs/series.md says how each kind is followed over time.
        calibration: The rig's shape, from `calibrate` or its file. By default it is as stated.
        full: The frame, (first, last), or "all", to be given the full posterior.
        seed, chains, draws, max_time: As for `reconstruct`, for each of those frames.
        checkpoint: As for `reconstruct`. It keeps the frames that are not linearised.
        scheduler: As for `reconstruct`. The workers share the frames.
    """
    started = time.monotonic()
    options = SeriesOptions.checked(
        {"full": frame_span(full) or full, "seed": seed, "chains": chains, "draws": draws}
        | {"max_time": max_time},
        "options",
    )
    stream, built = Stream.open(data, setup, protocol), as_calibration(calibration)
    rig = stream.first.setup
    settings = rig.series if rig else SeriesSettings()
    with resources(progress, scheduler) as mapper:
        progress(Status("Fitting"))
        numbers, pairs, checksum, times = survey = stream.survey()
        sampled = numbers if options.full == "all" else _within(options.full, numbers)
        for span in settings.tidal or ():
            _within(span, numbers)
        empty, about = reference_of(stream, data, reference, protocol)
        # A reference that comes as a `Recording` must not bring its own set-up.
        empty = replace(_signed_like(empty, stream.first), setup=rig, mesh=stream.first.mesh)
        model = SeriesModel(empty, pairs, prior, seed, built)
        tables = rig and rig.model_dump(exclude={"data", "reference"})
        fixed = [
            options.model_dump(exclude={"max_time"}),
            tables,
            model.prior,
            checksum,
            numbers[0],
        ]
        run = fingerprint(fixed, [empty.voltages, model.rig.slopes])
        budget = Budget(
            seed, chains, draws, max_time, mapper, progress, open_store(checkpoint, run)
        )
        regions, points = model.regions, model.basis.points
        if not sampled and (prefers_objects(model) or (model.most_objects and not model.is_smooth)):
            objects = Objects(model := model.with_fitted_shape())
            frames, groups = solve_objects(stream, survey, objects, budget)
            regions, points = objects.regions, objects.points
        else:
            frames, groups = solve_field(stream, survey, model, sampled, budget)
    notes = model.notes + _notes(stream.first, empty)
    if settings.rate is None and times is not None and not (np.diff(times) > 0).all():
        notes.append("The file's times do not rise from frame to frame, so they are not used.")
        times = None
    times, rate = _time_axis(numbers, settings.rate, times, stream.reader.found.rate)
    in_files = all(isinstance(each or "", str | Path) for each in (prior, calibration))
    in_files &= bool(rig and isinstance(data, str | Path)) and empty.source not in ARRAY_NAMES
    followed = {"kind": "inclusions"} if "tracks" in groups and model.is_smooth else model.prior
    stated = {
        "data": stream.first.source, "reference": about,
        "parts": getattr(stream.reader, "parts", [(stream.first.source, numbers[0], numbers[-1])]),
        "setup": rig and rig.to_toml(), "prior": followed,
        "fingerprint": run, "repeatable": in_files, "calibration": built and built.source,
    } | settings.model_dump() | options.model_dump() | {"rate": rate}  # fmt: skip
    seconds = time.monotonic() - started
    return SeriesResult(
        assemble_series(
            model,
            (regions, points),
            frames,
            groups,
            np.array(numbers),
            times,
            stated,
            notes,
            seconds,
        )
    )


def _time_axis(
    numbers: range, stated_rate: float | None, times: Array | None, own_rate: float | None
) -> tuple[Array | None, float | None]:
    """The frames' times in s and their mean rate, from the set-up or else from the file."""
    if stated_rate is None and times is not None and len(times) > 1:
        return times, float(1 / np.diff(times).mean())
    rate = stated_rate or own_rate
    return (np.array(numbers) - 1) / rate if rate else None, rate


def _signed_like(reference: Recording, first: Recording) -> Recording:
    """Taking out a common phase leaves the sign open, so two files may disagree on it."""
    turned = first.phasors is not None or reference.phasors is not None
    if turned and np.nansum(reference.voltages * first.voltages) < 0:
        return replace(reference, voltages=-reference.voltages)
    return reference


def _notes(first: Recording, reference: Recording) -> list[str]:
    """Those of the frames that the reference's do not repeat, and what a series does not use."""
    notes = [each for each in first.warnings if each not in reference.warnings]
    idle = []
    if rig := first.setup:
        idle = [f"noise.{key}" for key in rig.noise.model_dump(exclude_defaults=True)]
        idle += ["body.conductivity_range"] * bool(rig.body.conductivity_range)
        keys = rig.reference.model_fields_set - {"frames"}
        if reference.source != first.source or keys & {"variable", "rows", "columns"}:
            keys &= {"mode", "exclude", "keep"}  # The others say how to read the reference.
        idle += [f"reference.{key}" for key in keys]
    return notes + first.frequency_notes(reference) + no_effect(idle, "in a series")


def _within(span: tuple[int, int] | None, numbers: range) -> range:
    if span and not (span[0] in numbers and span[1] in numbers):
        raise InputError(f"expected frames from {numbers[0]} to {numbers[-1]}, found {list(span)}")
    return range(span[0], span[1] + 1) if span else range(0)
