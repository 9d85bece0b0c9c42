"""Putting a finished series into the tree that result.nc holds."""

from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array, Indices
from eitbayes.results.regions import QUANTITIES, STATISTICS, region_summary
from eitbayes.results.series_record import SIGN, Frames, Path, SeriesRecord
from eitbayes.results.stored import geometry_variables
from eitbayes.results.tree import result_tree
from eitbayes.timeseries.linearised import Linearised

_FRAME_AXES = {
    "coordinates": ["coordinate"],
    "regions": ["region", "quantity", "statistic"],
    "own_noise": ["region"],
}
_MOST_RUNS = 8


def assemble_series(
    linear: Linearised, frames: Frames, numbers: Indices, times: Array | None,
    redone: dict[int, Array], settings: dict[str, Any], notes: list[str], seconds: float,
) -> xr.DataTree:  # fmt: skip
    """`times` are in s, if known. `redone` holds the ratio at the nodes, by frame number."""
    predictor, model = linear.change.predictor, linear.model
    time = ("frame", numbers) if times is None else ("frame", times, {"units": "s"})
    names = {
        "region": linear.regions.names,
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
            {"frame": numbers, "time": time} | names,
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
    record = SeriesRecord(result_tree(groups, settings, {}))
    return result_tree(groups, settings, _summary(record, notes, seconds))


def _summary(result: SeriesRecord, notes: list[str], seconds: float) -> dict[str, Any]:
    frames, numbers = result.frames, result.numbers
    counts = {each.name.lower(): int(np.sum(frames.path == each)) for each in Path}
    fits, sampled = (
        2 * counts["unfitted"] <= len(numbers),
        counts["sampled"] + counts["unconverged"],
    )
    warnings = list(notes)
    for electrode in np.unique(frames.bad_electrode[frames.bad_electrode > 0]):
        where = _in_words(numbers[frames.bad_electrode == electrode])
        warnings.append(
            f"Electrode {electrode} has a bad contact in {where}, and is left out there."
        )
    for path, trouble in (
        (Path.UNFITTED, "the model does not fit"),
        (Path.UNCONVERGED, "sampling did not converge"),
    ):
        if (where_not := numbers[frames.path == path]).size:
            warnings.append(f"There is no answer for {_in_words(where_not)}: {trouble}.")
    answered = fits and (frames.path < Path.UNFITTED).any()
    average = result.average().iloc[:, 2:].to_numpy().reshape(-1, 2, 3) if answered else None
    return {
        "method": "mcmc" if sampled == len(numbers) else "linearised",
        "approximation": sampled < len(numbers),
        "converged": not counts["unconverged"] if sampled else None,
        "fits": fits,
        "misfit": float(np.sqrt(np.nanmean(frames.misfit**2))) if answered else None,
        "units": "relative",
        "seconds": seconds,
        "warnings": warnings,
        "objects": [],
        "frames": counts,
        "sign": SIGN,
        "fraction_rule": result.settings["rule"],
        "regions": None if average is None else region_summary(result.region_names, average),
    }


def _in_words(numbers: Indices) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RUNS]]
    more = f" and {sum(map(len, runs[_MOST_RUNS:]))} more" * (len(runs) > _MOST_RUNS)
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(words)}{more}"
