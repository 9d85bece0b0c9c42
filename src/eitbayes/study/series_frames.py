"""Going through the frames of a series under a field's prior, with a checkpoint."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from eitbayes.arrays import Array, blocks
from eitbayes.errors import InputError
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.store import Store
from eitbayes.progress import Status, silent
from eitbayes.results.frames import ALONE_DRAWS, Alone, Frames, Path
from eitbayes.results.spill import empty_like_rows, release
from eitbayes.study.reconstruct import reconstruct
from eitbayes.study.series_model import SeriesModel
from eitbayes.study.stream import Stream, Survey
from eitbayes.timeseries.joint import Joint
from eitbayes.timeseries.solver import FrameSolver

_PART, _KEPT_TOGETHER = 500, 16  # frames for each worker, and alone in each file of a checkpoint
_ALONE_AXES = {"ratio": "statistic", "log_range": "end", "draws": "draw"}


def solve_field(
    stream: Stream, survey: Survey, model: SeriesModel, sampled: range, budget: Budget
) -> tuple[Frames, dict[str, xr.Dataset]]:
    """All frames, of which the `sampled` get the full posterior, and the groups of their draws."""
    mapper, numbers = budget.mapper, survey.numbers
    joint = Joint(model.linear, model.watch, model.regions, model.sample, mapper)
    solver, kept, alone = (
        FrameSolver(model.linear, model.regions),
        list[Array](),
        dict[int, Alone](),
    )
    for first, block, *_ in stream.blocks():
        start, voltages = first - numbers[0], model.mended(block)
        budget.progress(Status("Solving frames", start / len(numbers)))
        parts = mapper(joint.solve, [voltages[each] for each in blocks(len(block), _PART)])
        *fields, apart = map(np.concatenate, zip(*((*x, mask) for x, mask in parts), strict=True))
        frames = Frames(*fields)
        full = np.isin(first + np.arange(len(block)), sampled)
        rows = np.flatnonzero((apart | full | (not model.is_smooth)) & frames.answered)
        changes = model.watch.changes(voltages[rows])[0]
        tasks: list[Callable[[], Alone]] = []
        for row, change in zip(rows.tolist(), changes, strict=True):
            own = replace(budget, seed=budget.seed + first + row)
            own = replace(own, store=budget.store.within(f"frame{first + row}"))
            if len(rows) > 1:  # The workers share the frames, and not each frame's chains.
                own = replace(own, mapper=map, progress=silent)
            if not model.is_smooth:
                tasks.append(partial(_reconstructed, model, block[row], full[row], own))
            elif full[row]:
                tasks.append(partial(solver.sample, change, own))
            else:
                tasks.append(partial(solver.approximate, change, frames.path[row], first + row))
        for each in blocks(len(rows), _KEPT_TOGETHER):
            store = budget.store.within(f"frames{first + rows[each.start]}")
            found = _unless_kept(store, partial(mapper, _perform, tasks[each]))
            for row, frame in zip(rows[each], found, strict=True):
                frames.path[row], frames.misfit[row], frames.regions[row] = frame[:3]
                frames.courses[row] = frames.noise_factor[row] = 0
                alone[first + row] = frame
            budget.progress(Status("Solving frames", (start + rows[each][-1]) / len(numbers)))
        kept = kept or [_room(each, len(numbers)) for each in frames]
        for whole, part in zip(kept, frames, strict=True):
            whole[start : start + len(block)] = part
            release(whole)
    images, blank = joint.images, Alone.without_answer(Path.BLANK, model.regions)
    alone = {number: each for number, each in alone.items() if not np.isnan(each.misfit)}
    stacked = {
        name: (
            ("frame", axis, "coefficient"),
            np.array([getattr(x, name) for x in (blank, *alone.values())])[1:],
        )
        for name, axis in _ALONE_AXES.items()
    }
    return Frames(*kept), {
        "images": xr.Dataset(
            {
                "mean": (("course", "coefficient"), images.mean),
                "deviation": (("course", "draw", "coefficient"), images.deviation),
                "noise": ("course", images.noise),
            }
        ),
        "alone": xr.Dataset(stacked, {"frame": np.array(list(alone), dtype=int)}),
    }


def _room(rows: Array, count: int) -> Array:
    """What is one number a frame stays in memory."""
    try:
        return empty_like_rows(rows, count) if rows.ndim > 1 else np.empty(count, rows.dtype)
    except OSError as error:
        raise InputError(
            f"the temporary folder cannot hold the frames: {error.strerror}"
        ) from error


def _perform(task: Callable[[], Alone]) -> Alone:
    return task()


def _reconstructed(model: SeriesModel, voltages: Array, full: bool, budget: Budget) -> Alone:
    """Under any other prior, a frame is analysed as a recording of its own."""
    options: dict[str, Any] = {"method": "laplace", "draws": ALONE_DRAWS}
    if full:
        options = {"chains": budget.chains, "draws": budget.draws, "max_time": budget.seconds}
    frame = replace(
        model.reference, voltages=voltages, averaged=1, variance=None, phasors=None, as_stored=None
    )
    result = reconstruct(
        frame, reference=model.reference, prior=model.given_prior, seed=budget.seed,
        calibration=model.calibration, **options,
    )  # fmt: skip
    if not result.has_answer:
        return Alone.without_answer(
            Path.UNCONVERGED if result.fits else Path.UNFITTED, model.regions
        )
    # A basis reaches beyond the wall, where the nearest cell serves.
    points, cells = model.basis.points, result.mesh.cell_centres
    points = np.where(
        result.mesh.contains(points)[:, None], points, cells[KDTree(cells).query(points)[1]]
    )
    ratios = result.draws(points).reshape(-1, len(points)).T / result.pooled(
        "reference_conductivity"
    )
    path = Path.SAMPLED if full else Path.NONLINEAR
    return Alone.of(path, result.summary["misfit"], ratios, model.regions)


def _unless_kept(store: Store, compute: Callable[[], Iterable[Alone]]) -> list[Alone]:
    """Frames are not kept if one ran out of time, so that its chains can go on."""
    if kept := store.load("alone"):
        return list(map(Alone._make, zip(*(kept[name] for name in Alone._fields), strict=True)))
    found = list(compute())
    if all(each.path != Path.UNCONVERGED for each in found):
        columns = map(np.array, zip(*found, strict=True))
        store.keep("alone", lambda: dict(zip(Alone._fields, columns, strict=True)), now=True)
    return found
