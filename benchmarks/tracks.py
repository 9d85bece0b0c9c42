"""Objects in motion, and live use.

    python benchmarks/tracks.py rods     # two rods that circle, on flawed rigs
    python benchmarks/tracks.py live     # the time of one update

flawed_cases.py draws the rigs. The analysis is told only the set-up as it was meant to be.
"""

import argparse
import time

import flawed_cases
import numpy as np
from flawed_cases import RADIUS, Body, Inclusion, Tank, noise_sd
from replicates import add_options, replicates

import eitbayes as eb
from eitbayes.study.setups import as_setup, protocol_of
from eitbayes.study.simulate import measured, on_cells

FRAMES = 30
CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)


def circling(rng, frames=FRAMES):
    """The centres (frame, rod) as complex numbers, radii and ratios of two rods, in radii."""
    turns = rng.random() + rng.choice([-1, 1]) * np.arange(frames)[:, None] / FRAMES
    centres = rng.uniform(0.35, 0.62, 2) * np.exp(
        2j * np.pi * (turns + np.array([0, rng.uniform(0.35, 0.65)]))
    )
    return centres, rng.uniform(0.12, 0.2, 2), np.array([1e-3, rng.choice([1e-3, 1e2])])


def rods(seed):
    """How many tracks there are, and for each rod in each frame its errors and what is covered."""
    rng = np.random.default_rng([19, seed])
    rig, (centres, radii, ratios) = flawed_cases.draw_rig(rng), circling(rng)
    tank = Tank(rig, Body("strong", 0.3, []))
    fields = [
        np.prod(
            [
                Inclusion(c + r * CIRCLE, k).mixed(tank.samples)
                for c, r, k in zip(x, radii, ratios, strict=True)
            ],
            0,
        )
        for x in centres
    ]
    gains, empty = tank.gains(rig.flaws), tank.recordings()
    clean = np.concatenate([gains[0] * tank.voltages(np.array(fields), rig.flaws), empty[1:]])
    frames = clean + noise_sd(np.array([clean, np.resize(empty[1], clean.shape)]), rig.noise)[
        0
    ] * rng.normal(size=clean.shape)
    tracks = eb.series(frames[:-1], rig.setup, frames[-1]).tracks
    if tracks is None:
        return {"tracks": 0, "rows": []}
    rows = []
    for row in tracks.itertuples():
        rod = np.abs(RADIUS * centres[row.frame - 1] - complex(row.x, row.y)).argmin()
        true, size = RADIUS * centres[row.frame - 1, rod], np.pi * (RADIUS * radii[rod]) ** 2
        covered = row.x_lower < true.real < row.x_upper, row.y_lower < true.imag < row.y_upper
        error, half = (
            abs(true - complex(row.x, row.y)) / RADIUS,
            (row.x_upper - row.x_lower) / RADIUS / 2,
        )
        rows.append(
            [error, half, *covered, row.size_lower < size < row.size_upper, row.size / size - 1]
        )
    return {"tracks": tracks["track"].nunique(), "rows": np.array(rows, float).tolist()}


def report(runs):
    whole = [each["tracks"] == 2 and len(each["rows"]) == 2 * FRAMES for each in runs]
    error, half, x, y, size, bias = np.concatenate(
        [each["rows"] for each in runs if each["rows"]]
    ).T
    print(
        f"{sum(whole)} of {len(runs)} rigs keep two whole tracks. The rms error is "
        f"{np.sqrt(np.mean(error**2)):.2%} of the radius, "
        f"and intervals are ±{np.median(half):.2%}.\n"
        f"They cover {np.mean([x, y]):.1%} of the coordinates, and {size.mean():.1%} of the sizes, "
        f"whose bias is {np.median(bias):+.1%}."
    )


def live():
    for count in (16, 32):
        rng = np.random.default_rng(0)
        setup = {
            "body": {"shape": "disc", "radius": RADIUS, "depth": 0.07},
            "electrodes": {
                "count": count,
                "width": 0.01,
                "first_angle": 90,
                "direction": "clockwise",
            },
            "protocol": {"drive": "adjacent", "current": 1e-3},
        }
        mesh, protocol = as_setup(setup).mesh(1.7), protocol_of(as_setup(setup), count)
        centres, radii, _ = circling(rng)
        fields = [
            on_cells(
                lambda p, c=each, r=radii: np.where(
                    (abs(p @ [[1], [1j]] / RADIUS - c) < r).any(1), 1e-3, 1
                ),
                mesh,
            )
            for each in centres
        ]
        clean = eb.ForwardModel(mesh, protocol, 1e-3, 2).voltages([*fields, 1 + 0 * fields[0]])
        frames = measured(clean[[*range(FRAMES)] * 5 + [-1]], protocol, 0.002, 0.01, rng)
        tracker, seconds = eb.Tracker(setup, frames[-1]), []
        for frame in frames[:-1]:
            start = time.process_time()
            state = tracker.update(frame)
            seconds.append([time.process_time() - start, 0])
            tracks = [each["track"] for each in state.objects]
            seconds[-1][1] = time.process_time() - start
        (median, with_objects), mean = 1e3 * np.median(seconds, 0), 1e3 * np.mean(seconds[1:], 0)[0]
        print(
            f"{count} electrodes, tracks {tracks}: an update takes {median:.1f} ms of CPU, and "
            f"{with_objects:.1f} with its objects. The mean is {mean:.1f}, "
            f"after a first of {1e3 * seconds[0][0]:.0f}."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["rods", "live"])
    parser.add_argument("--rigs", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=1000)
    add_options(parser)
    options = parser.parse_args()
    if options.study == "live":
        return live()
    return report(replicates(rods, options.rigs, "rods", options, options.first_seed))


if __name__ == "__main__":
    main()
