"""Whether what `plan` predicts comes true in simulation.

    python benchmarks/planning.py [detection] [patterns] [speed] [--cases 20] [--first 1000]

`detection` puts an insulating disc of the planned radius, or of a third of it, at the centre or
near the wall of two rigs, and counts the runs that list it. `patterns` samples smooth bodies under
chosen and under adjacent drives. Readings come from a finer mesh, with 1% gain errors.
"""

import argparse
import tempfile
from functools import cache, partial

import numpy as np
from replicates import add_options, replicates
from scipy.interpolate import RegularGridInterpolator
from timing import eitbayes

import eitbayes as eb
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.planning.instrument import Instrument
from eitbayes.planning.protocols import adjacent_pairs
from eitbayes.study.setups import as_setup

TANK = {
    "body": {"shape": "disc", "radius": 0.1, "depth": 0.05},
    "electrodes": {"count": 16, "width": 0.015, "first_angle": 90, "direction": "clockwise"},
    "protocol": {"drive": "adjacent", "measure": "adjacent", "current": 0.001},
}
OPPOSITE = TANK | {"protocol": TANK["protocol"] | {"drive": "opposite"}}
RIGS = {"adjacent": (TANK, 0.005), "kit4": ("kit4", 0.02), "opposite": (OPPOSITE, 0.02)}
PLACES = {"centre": 0.0, "wall": 0.75}  # as shares of the radius
PATTERNS, GAIN_ERROR = 8, 0.01


@cache
def planned(rig, patterns=None):
    return eb.plan(*RIGS[rig], patterns=patterns)


def noisy_pair(phantom, setup, deviation, seed, field=None):
    """A recording and its reference. `deviation` gives each reading's from the reference's."""
    pair = eb.simulate(phantom, setup, field=field, noise=0, gain_error=GAIN_ERROR, seed=seed)
    clean = np.array([each.voltages for each in pair])
    return clean + deviation(clean) * np.random.default_rng([seed, 1]).normal(size=clean.shape)


def is_listed(place, share, options, seed):
    """Odd and even seeds take the two rigs. The disc must be listed within a quarter radius."""
    rig = ("adjacent", "kit4")[seed % 2]
    (setup, noise), images = RIGS[rig], planned(rig).images
    wall, angle = as_setup(setup).body.radius, np.random.default_rng(seed).uniform(0, 2 * np.pi)
    centre = PLACES[place] * wall * np.array([np.cos(angle), np.sin(angle)])
    radii = RegularGridInterpolator((images["y"], images["x"]), images["detectable_radius"])
    disc = {"shape": "circle", "centre": centre, "radius": share * radii(centre[::-1])[0]}
    phantom = {"background": 0.1, "shapes": [disc | {"conductivity": 1e-5}]}
    data, water = noisy_pair(
        phantom, setup, lambda clean: noise * np.hypot(clean, np.nanmedian(np.abs(clean[1]))), seed
    )
    result = eb.reconstruct(data, setup, water, prior=options.prior, method=options.method)
    found = result.objects if result.has_answer else []
    near = [
        each["kind"] == "resistive" and np.linalg.norm(each["centre"] - centre) < wall / 4
        for each in found
    ]
    return {"rig": rig, "answered": result.has_answer, "listed": any(near), "objects": len(found)}


def detection(options):
    for share, count in ((1, options.cases), (1 / 3, -(-options.cases // 4))):
        for number, place in enumerate(PLACES):
            name = f"planned-{place}-{share:.2f}-{options.prior}-{options.method}"
            trial, first = partial(is_listed, place, share, options), options.first + 500 * number
            found = replicates(trial, count, name, options, first)
            for rig in ("adjacent", "kit4"):
                own = [each for each in found if each["rig"] == rig]
                answered, listed, objects = (
                    sum(each[key] for each in own) for key in ("answered", "listed", "objects")
                )
                print(
                    f"{rig}, {place}, {share:.2f} of the radius: listed in {listed} of {len(own)}, "
                    f"with {objects - listed} other objects; {answered} answered"
                )


def width_ratio(rig, seed):
    """The mean width of the intervals of log σ under chosen drives, over that under adjacent."""
    plan, rng = planned(rig, PATTERNS), np.random.default_rng(seed)
    chosen = plan.best_setup.model_dump(exclude_unset=True)
    own = as_setup(RIGS[rig][0]).protocol.build(16)
    pairs = adjacent_pairs(PATTERNS, Instrument(own, []))
    adjacent = chosen | {"protocol": chosen["protocol"] | {"drive": pairs}}
    waves, phases = rng.normal(size=(2, 40)) / (plan.mesh.width / 6), rng.uniform(0, 2 * np.pi, 40)

    def field(points):
        return np.exp(0.3 * np.cos(points @ waves + phases).sum(axis=1) / 20**0.5)

    def deviation(clean):
        noise, averaging = plan.summary["noise"], np.sqrt(PATTERNS / own.shape[0])
        return averaging * np.hypot(noise["proportional"] * clean, noise["floor"])

    widths = []
    for setup in (chosen, adjacent):
        data, water = noisy_pair({"background": 1.0}, setup, deviation, seed, field)
        # Eight drives repeat too few readings for a run to estimate their noise.
        noise = eb.Noise(deviation(water) ** 2, model_error=True)
        prior = {"kind": "smooth"} | plan.summary["prior"]
        result = eb.reconstruct(data, setup, water, prior=prior, noise=noise, seed=seed)
        bounds = result.at(Grid(plan.mesh, PROBES_ACROSS).points)
        widths.append(np.log(bounds["ratio_upper"] / bounds["ratio_lower"]).mean())
    return widths[0] / widths[1]


def patterns(options):
    for rig in RIGS:
        summary, count = planned(rig, PATTERNS).summary, -(-options.cases // 4)
        predicted = summary["best"]["uncertainty"] / summary["as_many_adjacent"]["uncertainty"]
        found = replicates(
            partial(width_ratio, rig), count, f"patterns-{rig}", options, options.first
        )
        print(f"{rig}: predicted {predicted:.3f}, sampled {', '.join(f'{x:.3f}' for x in found)}")


def speed(_):
    for extra in ([], ["--patterns", 8], ["--move", "all"]):
        with tempfile.TemporaryDirectory() as folder:
            found = eitbayes("plan", "--setup", "kit4", "--noise", 0.005, "--out", folder, *extra)
        assert found.status == 0, found.stderr
        print("plan", *extra, f"for KIT4: {found.seconds:.1f} s, {found.megabytes:.0f} MB")


def main():
    parts = {"detection": detection, "patterns": patterns, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--first", type=int, default=1000, help="seed")
    parser.add_argument("--prior", help="in place of the default, for detection")
    parser.add_argument("--method", default="mcmc", help="for detection")
    add_options(parser)
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part](options)


if __name__ == "__main__":
    main()
