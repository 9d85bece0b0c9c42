"""Putting a finished series into the tree that result.nc holds."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Indices
from eitbayes.results.frames import TROUBLES, Frames, Path
from eitbayes.results.regions import QUANTITIES, STATISTICS, Regions, region_summary
from eitbayes.results.series_record import SIGN, SeriesRecord
from eitbayes.results.stored import geometry_variables
from eitbayes.results.tree import result_tree
from eitbayes.rig.built import Geometry
from eitbayes.study.series_model import SeriesModel

_FRAME_AXES = {"courses": ["course"], "regions": ["region", "quantity", "statistic"]}
_MOST_RUNS = 8


def assemble_series(
    model: SeriesModel, sites: tuple[Regions, Array], frames: Frames,
    groups: dict[str, xr.Dataset], numbers: Indices,
    times: Array | None, settings: dict[str, Any], notes: list[str], seconds: float,
) -> xr.DataTree:  # fmt: skip
    """`sites` are the regions and their points, `groups` hold the draws,
    and `times` are in s, if known."""
    time = ("frame", numbers) if times is None else ("frame", times, {"units": "s"})
    (regions, points), rig = sites, model.rig
    names = {"region": regions.names, "quantity": list(QUANTITIES), "statistic": list(STATISTICS)}
    variables = {
        name: (["frame", *_FRAME_AXES.get(name, [])], each)
        for name, each in frames._asdict().items()
    }
    constants = geometry_variables(rig.geometry.mesh.coarse, model.basis) | {
        "stated_nodes": (("node", "axis"), _stated_nodes(rig.geometry), {"units": "m"}),
        "region_points": (("region_point", "axis"), points, {"units": "m"}),
        "region_weights": (("region_point", "region"), regions.weights.toarray()),
    }
    groups = groups | {
        "frames": xr.Dataset(variables, {"frame": numbers, "time": time} | names),
        "constant_data": xr.Dataset(constants),
    }
    settings = settings | {
        "phase_rule": [regions.rule, regions.threshold],
        "blur": None if "tracks" in groups else model.blur,
    }
    about = {
        "seconds": seconds,
        "fraction_rule": regions.described,
        "rig": {
            "electrode_centres": rig.geometry.mesh.electrode_centres.tolist(),
            "levels": rig.levels,
        },
    }
    record = SeriesRecord(result_tree(groups, settings, {}))
    return result_tree(groups, settings, _summary(record, notes) | about)


def _stated_nodes(geometry: Geometry) -> Array:
    """Of the mesh that is stored, so that every run of one set-up has the same pixels."""
    kept = KDTree(geometry.mesh.nodes).query(geometry.mesh.coarse.nodes)[1]
    return geometry.drawing.nodes[kept]


def _summary(result: SeriesRecord, notes: list[str]) -> dict[str, Any]:
    frames, numbers = result.frames, result.numbers
    counts = {each.name.lower(): int(np.sum(frames.path == each)) for each in Path}
    fits = 2 * (counts["unfitted"] + counts["blank"]) <= len(numbers)
    sampled, warnings = counts["sampled"] + counts["unconverged"], list(notes)
    for electrode in np.unique(frames.bad_electrode[frames.bad_electrode > 0]):
        where = _in_words(numbers[frames.bad_electrode == electrode])
        warnings.append(
            f"Electrode {electrode} has a bad contact in {where}, and is left out there."
        )
    for path, trouble in TROUBLES.items():
        if (where_not := numbers[frames.path == path]).size:
            warnings.append(f"There is no answer for {_in_words(where_not)}: {trouble}.")
    answered = fits and frames.answered.any()
    average = result.average().iloc[:, 2:].to_numpy().reshape(-1, 2, 3) if answered else None
    return {
        "method": "mcmc"
        if sampled == len(numbers)
        else "tracked"
        if counts["tracked"]
        else "linearised",
        "approximation": sampled < len(numbers),
        "converged": not counts["unconverged"] if sampled else None,
        "fits": fits,
        "misfit": float(np.sqrt(np.nanmean(frames.misfit**2))) if answered else None,
        "units": "relative",
        "warnings": warnings,
        "objects": [],
        "tracks": None if result.tracks is None else _spans(result.tracks),
        "frames": counts,
        "sign": SIGN,
        "regions": None if average is None else region_summary(result.region_names, average),
    }


def _spans(tracks: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "track": int(number),
            "kind": own["kind"].iloc[0],
            "frames": own["frame"].iloc[[0, -1]].tolist(),
        }
        for number, own in tracks.groupby("track")
    ]


def _in_words(numbers: Indices) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RUNS]]
    more = f" and {sum(map(len, runs[_MOST_RUNS:]))} more" * (len(runs) > _MOST_RUNS)
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(words)}{more}"
