"""The intervals and the speed of a series.

    python benchmarks/series.py flow     # the gas fraction of bubbly, annular and stratified flow
    python benchmarks/series.py pipe     # the same in a long 3D pipe
    python benchmarks/series.py chest    # the change as a chest breathes in, point by point
    python benchmarks/series.py lungs    # the indices of 3D chests, inverted as flat ones
    python benchmarks/series.py still --prior edges    # the conductivity of one frame of a chest
    python benchmarks/series.py speed    # frames a second
    python benchmarks/series.py memory   # memory as a recording grows
    python benchmarks/series.py draeger  # memory to read, check and follow a long Dräger file

Truths are simulated with quadratic elements on a finer mesh, with contacts that differ, 1% gain
errors and 0.2% noise, for 16 electrodes and 208 adjacent readings.
"""

import argparse
import struct
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter, process_time

import chest_cases
import numpy as np
from replicates import add_options, replicates
from scipy.optimize import brentq
from timing import eitbayes, measure

import eitbayes as eb
from eitbayes.forward.size import best_order
from eitbayes.geometry.grid import Grid
from eitbayes.study.setups import as_setup, protocol_of
from eitbayes.study.simulate import measured, on_cells

RIG = {
    "electrodes": {"count": 16, "width": 0.01, "first_angle": 90, "direction": "clockwise"},
    "protocol": {"drive": "adjacent", "current": 1e-3},
}
RADIUS, GAS = 0.05, 1e-3
PIPE = RIG | {"body": {"shape": "disc", "radius": RADIUS, "depth": 0.1}}
LONG_PIPE = RIG | {
    "body": {"shape": "cylinder", "radius": RADIUS, "height": 0.6, "constant_along_axis": True},
    "electrodes": RIG["electrodes"] | {"height": 0.015, "rings": [0.3]},
}
REGIMES = ("bubbly", "annular", "stratified")


def record(rng, rig, fields, finer=2.3):
    """One frame for each function from points to conductivity."""
    setup = as_setup(rig)
    mesh, protocol = setup.mesh(finer), protocol_of(setup, count := setup.electrodes.count)
    contacts = np.exp(rng.uniform(np.log(1e-4), np.log(5e-3)) + rng.normal(0, 0.3, count))
    model = eb.ForwardModel(mesh, protocol, contacts, best_order(mesh))
    return measured(model.voltages([on_cells(f, mesh) for f in fields]), protocol, 0.002, 0.01, rng)


def gas(rng, regime, fraction):
    """A function from points, in radii, to whether they are gas."""
    if regime == "annular":
        centre = rng.uniform(-0.3, 0.3, 2) * (1 - np.sqrt(fraction))
        return lambda points: np.sum((points - centre) ** 2, axis=1) < fraction
    if regime == "stratified":
        level = brentq(lambda y: np.arccos(y) - y * np.sqrt(1 - y**2) - np.pi * fraction, -1, 1)
        tilt = rng.normal(0, 0.1)
        return lambda points: points @ [np.sin(tilt), np.cos(tilt)] > level
    radii = rng.uniform(0.05, 0.15, 400)
    radii = np.sort(radii[np.cumsum(radii**2) < fraction + 0.01])[::-1]
    radii, centres = radii * np.sqrt(fraction / np.sum(radii**2)), np.empty((0, 2))
    for radius in radii:
        tries = rng.uniform(-1, 1, (5000, 2))
        gaps = np.linalg.norm(tries[:, None] - centres, axis=2) - radii[: len(centres)] - radius
        room = np.minimum(gaps.min(axis=1, initial=1), 1 - radius - np.linalg.norm(tries, axis=1))
        centres = np.vstack([centres, tries[np.minimum(room, 0.015).argmax()]])
    return lambda points: np.any(
        [np.sum((points - c) ** 2, axis=1) < r**2 for c, r in zip(centres, radii, strict=True)], 0
    )


def flow(refinement, seed):
    """Two cases of each regime, as the frames of one recording."""
    rng, regimes = np.random.default_rng([4, seed]), 2 * REGIMES
    shapes = [gas(rng, regime, rng.uniform(0.05, 0.5)) for regime in regimes]
    fields = [lambda p, inside=each: np.where(inside(p / RADIUS), GAS, 1.0) for each in shapes]
    frames = record(rng, PIPE, [*fields, lambda points: np.ones(len(points))], finer=3.1)
    stated = PIPE | {"body": PIPE["body"] | {"refinement": refinement}}
    result = eb.series(frames[:-1], stated, frames[-1])
    points, found = Grid(result.mesh, 400).points / RADIUS, result.frames.regions[:, 0, 1].tolist()
    return [[*row[:2], row[2](points).mean()] for row in zip(regimes, found, shapes, strict=True)]


def pipe(seed):
    """Each regime at 10, 25 and 50%, in a long pipe with one ring of short electrodes."""
    rng, cases = np.random.default_rng([4, seed]), list(product(REGIMES, (0.1, 0.25, 0.5)))
    shapes = [gas(rng, *case) for case in cases]
    fields = [lambda p, inside=each: np.where(inside(p / RADIUS), GAS, 1.0) for each in shapes]
    frames = record(rng, LONG_PIPE, [*fields, lambda points: np.ones(len(points))])
    found = eb.series(frames[:-1], LONG_PIPE, frames[-1]).frames.regions[:, 0, 1].tolist()
    return [
        [f"{regime} {true:.0%}", each, true]
        for (regime, true), each in zip(cases, found, strict=True)
    ]


def chest_phantom(rng):
    """A set-up, and a function from a breath's depth and points to conductivity."""
    size = np.array([rng.uniform(0.28, 0.36), rng.uniform(0.2, 0.26)])
    rig = RIG | {"body": {"shape": "chest", "size": size, "depth": 0.1}}
    places = np.array([[-0.5, -0.05], [0.52, -0.1], [0.08, 0.4], [0, -0.65]])
    axes = np.array([[0.3, 0.6], [0.28, 0.55], [0.2, 0.27], [0.1, 0.13]])
    places, axes = places + rng.normal(0, 0.03, (4, 2)), axes * rng.uniform(0.85, 1.15, (4, 2))
    ratios = np.array([0.4, 0.4, 2.0, 0.3]) * rng.uniform(0.8, 1.25, 4)  # lungs, heart and spine
    breath = np.r_[-rng.uniform(0.05, 0.4, 2), rng.uniform(-0.03, 0.03), 0]

    def conductivity(depth, points):
        values = np.full(len(points), 0.3)
        for place, own, ratio in zip(places, axes, ratios * (1 + depth * breath), strict=True):
            values[np.sum(((2 * points / size - place) / own) ** 2, axis=1) < 1] = 0.3 * ratio
        return values

    return rig, conductivity


def chest(seed):
    rng = np.random.default_rng([4, seed])
    rig, conductivity = chest_phantom(rng)
    frames = record(rng, rig, [partial(conductivity, each) for each in (0, 0, 0.1, 0.5, 1)])
    result = eb.series(frames, rig, reference=1)
    probes = Grid(result.mesh, 16).points
    found, true = result.at(probes, [5]), conductivity(1, probes) / conductivity(0, probes)
    return float(np.mean((found["ratio_lower"] <= true) & (true <= found["ratio_upper"])))


def lungs(seed):
    """The truth of one of chest_cases.py, and what `lungs` says."""
    frames, truth = chest_cases.draw_chest(seed)
    return truth, eb.lungs.analyse(frames, chest_cases.stated()).summary["recordings"][0]


def report_lungs(runs):
    for name in ("right_share", "front_share", "centre_of_ventilation"):
        rows = [
            [truth[name], ours[name]["median"], *ours[name]["interval"]] for truth, ours in runs
        ]
        true, median, lower, upper = 100 * np.transpose(rows)
        print(
            f"{name:22} {np.mean((lower < true) & (true < upper)):.0%} of {len(runs)} covered; in "
            f"points, ±{np.median(upper - lower) / 2:.1f}, bias {np.mean(median - true):+.1f}, "
            f"rms error {np.sqrt(np.mean((median - true) ** 2)):.1f}"
        )
    for name, within in (("breathing_rate", 1), ("heart_rate", 6)):
        near = [abs((ours[name] or 0) - truth[name]) < within for truth, ours in runs]
        print(f"{name:22} {np.mean(near):.0%} within {within} a minute")


def still(prior, seed):
    rng = np.random.default_rng([4, seed])
    rig, conductivity = chest_phantom(rng)
    data = record(rng, rig, [partial(conductivity, 0)])[0]
    result = eb.reconstruct(data, rig, prior=prior, chains=8, draws=60)
    probes = Grid(result.mesh, 16).points
    found, true = result.at(probes, unconverged=True), conductivity(0, probes)
    return float(np.mean((found["lower"] <= true) & (true <= found["upper"])))


def report_flow(cases):
    regimes, found, true = map(np.array, zip(*cases, strict=True))
    covered = (found[:, 1] <= true) & (true <= found[:, 2])
    groups = {"all": true > 0} | {name: regimes == name for name in dict.fromkeys(regimes)}
    for name, each in (groups | {"under 20%": true < 0.2, "over 35%": true > 0.35}).items():
        print(
            f"{name:15} {each.sum():3} cases, {covered[each].mean():.1%} covered, "
            f"{np.isnan(found[each, 0]).sum()} unanswered; as shares of the truth, "
            f"bias {np.nanmean(found[each, 0] / true[each]) - 1:+.1%}, "
            f"width {np.nanmedian((found[each, 2] - found[each, 1]) / true[each]):.0%}"
        )


def breathing(rng, order="fixed", count=16, depth=1):
    """A chest's set-up, and a function that yields a count of its frames in noisy blocks."""
    rig, conductivity = chest_phantom(rng)
    rig["protocol"] = rig["protocol"] | {"order": order}
    rig["electrodes"] = rig["electrodes"] | {"count": count}
    out, full = record(rng, rig, [partial(conductivity, each) for each in (0, depth)]).reshape(
        2, -1
    )
    out, full = out[~np.isnan(out)], full[~np.isnan(out)]

    def blocks(count):
        for block in np.arange(count).reshape(-1, 1000, 1):
            frames = out + np.sin(block / 8) ** 2 * (full - out)
            yield frames * rng.normal(1, 0.002, frames.shape)

    return rig, blocks


def draeger():
    rig, blocks = breathing(np.random.default_rng(0), "rotating")
    header = b"\r\nFramerate [Hz]: 50\r\n"
    frame = np.dtype({"names": ["v"], "formats": ["(208,)<f8"], "offsets": [8], "itemsize": 5495})
    with tempfile.TemporaryDirectory() as folder:
        setup, path = Path(folder, "chest.toml"), Path(folder, "chest.eit")
        setup.write_text(as_setup({name: rig[name] for name in ("body", "electrodes")}).to_toml())
        for count in (10_000, 100_000):
            with path.open("wb") as file:
                file.write(struct.pack("<II", 51, len(header)) + header)
                for frames in blocks(count):
                    stored = np.zeros(len(frames), frame)
                    stored["v"] = np.abs(frames) / 0.00098242
                    file.write(stored.tobytes())
            runs = {
                "load": measure(
                    "-c", "import sys, eitbayes; eitbayes.load(*sys.argv[1:])", path, setup
                ),
                "check": eitbayes("check", path, "--setup", setup),
                "series": eitbayes(
                    "run", path, "--setup", setup, "--series", "--out", Path(folder, str(count))
                ),
            }
            for name, run in runs.items():
                show(f"{name} of {count}", run)


def show(what, run):
    print(f"{what} frames: status {run.status}, {run.seconds:.1f} s, {run.megabytes:.0f} MB")


def speed():
    """A deep breath takes the lungs down to as little as 0.4 of their conductivity."""
    for count, depth in product((16, 32), (1, 1.5)):
        rig, blocks = breathing(np.random.default_rng(0), count=count, depth=depth)
        frames, times = np.concatenate(list(blocks(20_000))), []
        rig["regions"] = {"lungs": "quadrants"}
        start = perf_counter(), process_time()
        result = eb.series(frames, rig, progress=partial(note_time, times))
        wall, cpu = len(frames) / np.subtract((perf_counter(), process_time()), times[0])
        print(
            f"{count} electrodes, depth {depth}: {np.sum(result.frames.path == 0)} linearised, "
            f"{wall:.0f} frames a second ({cpu:.0f} by this process's CPU time), after a set-up "
            f"of {times[0][0] - start[0]:.1f} s"
        )


def note_time(times, status):
    if status.stage == "Solving frames":
        times.append((perf_counter(), process_time()))


def memory():
    rig, blocks = breathing(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        setup, file = Path(folder, "chest.toml"), Path(folder, "frames.npy")
        setup.write_text(as_setup(rig | {"regions": {"lungs": "halves"}}).to_toml())
        for count in (100_000, 1_000_000):
            stored = np.lib.format.open_memmap(file, "w+", np.float32, (count, 208))
            for start, frames in zip(range(0, count, 1000), blocks(count), strict=True):
                stored[start : start + 1000] = frames
            stored.flush()
            out = Path(folder, str(count))
            show(count, eitbayes("run", file, "--setup", setup, "--series", "--out", out))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    studies = ["flow", "pipe", "chest", "lungs", "still", "speed", "memory", "draeger"]
    parser.add_argument("study", choices=studies)
    parser.add_argument(
        "--replicates", type=int, help="[default: 34 of flow, 4 of pipe, 100 of lungs, or else 20]"
    )
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--prior", default="smooth", help="of still")
    parser.add_argument("--refinement", type=float, default=1.0, help="of flow")
    add_options(parser)
    options = parser.parse_args()
    if timed := {"speed": speed, "memory": memory, "draeger": draeger}.get(options.study):
        return timed()
    functions = {"flow": partial(flow, options.refinement), "still": partial(still, options.prior)}
    function = (functions | {"pipe": pipe, "chest": chest, "lungs": lungs})[options.study]
    count = options.replicates or {"flow": 34, "pipe": 4, "lungs": 100}.get(options.study, 20)
    name = f"{options.study} {options.prior} {options.refinement}"
    runs = replicates(function, count, name, options, options.first_seed)
    if options.study in ("flow", "pipe"):
        return report_flow([case for run in runs for case in run])
    if options.study == "lungs":
        return report_lungs(runs)
    error = np.std(runs, ddof=1) / np.sqrt(count)
    return print(f"{count} phantoms: {np.mean(runs):.1%} ± {error:.1%} of the probes are covered")


if __name__ == "__main__":
    main()
