"""How often the 90% intervals of the smooth and anomaly priors hold the truth.

    python benchmarks/intervals.py smooth     # fields drawn from the smooth prior
    python benchmarks/intervals.py sharp      # one to three sharp discs, which it does not expect
    python benchmarks/intervals.py anomaly    # one disc, under --prior anomaly

The truths are simulated with quadratic elements on a finer mesh, with contacts that differ and
are unknown, 2% gain errors and 0.3% noise. The replicates take turns: with a reference and
without, and the KIT4 protocol and the 208 adjacent readings.
"""

import argparse
from functools import partial

import numpy as np
from replicates import add_options, replicates

import eitbayes as eb
from eitbayes.setup.builtin import BUILT_IN
from eitbayes.study.simulate import as_phantom

KIT4 = BUILT_IN["kit4"]
SETUPS = [KIT4, KIT4 | {"protocol": {"drive": "adjacent", "current": 1e-3}}]
BACKGROUND = 0.02


def discs(rng, count):
    shapes = []
    while len(shapes) < count:
        radius, centre = rng.uniform(0.018, 0.04), rng.uniform(-0.12, 0.12, 2)
        gaps = [np.linalg.norm(centre - each["centre"]) - each["radius"] for each in shapes]
        if np.linalg.norm(centre) + radius < 0.13 and min(gaps, default=1) > radius + 0.03:
            conductivity = BACKGROUND * np.exp(
                rng.choice([-1, 1]) * rng.uniform(np.log(2.5), np.log(30))
            )
            shapes.append(
                {
                    "shape": "circle",
                    "centre": centre,
                    "radius": radius,
                    "conductivity": conductivity,
                }
            )
    return shapes


def replicate(kind, seed):
    rng, setup = np.random.default_rng(seed), SETUPS[seed // 2 % 2]
    shapes = discs(rng, {"smooth": 0, "sharp": rng.integers(1, 4), "anomaly": 1}[kind])
    contacts = (
        0.025
        / BACKGROUND
        * np.exp(rng.uniform(np.log(0.003), np.log(0.3)) + rng.normal(0, 0.2, 16))
    )
    phantom = {"background": BACKGROUND, "shapes": shapes, "contact_impedance": contacts}
    # A finer basis than the one that inverts, so the truth has detail that the model lacks.
    field = (
        eb.prior_draws(setup, {"spacing": 0.008, "background": BACKGROUND}, 1, seed)
        if kind == "smooth"
        else None
    )
    truth = (lambda points: field.draws(points)[0]) if field else as_phantom(phantom).conductivity
    data, water = eb.simulate(phantom, setup, field=truth, noise=0.003, gain_error=0.02, seed=seed)
    prior = "anomaly" if kind == "anomaly" else "smooth"
    result = eb.reconstruct(data, reference=water if seed % 2 else None, prior=prior, max_time=120)
    if not result.has_draws:
        return {"answered": False}
    probes = result.arrays("constant_data", "probes")[0]
    found, true = result.at(probes, unconverged=True), truth(probes)
    covered = (found["lower"] <= true) & (true <= found["upper"])
    believed = eb.prior_draws(setup, {"background": BACKGROUND}, 400).draws(probes)
    prior_width = np.diff(np.log(np.quantile(believed, [0.05, 0.95], axis=0)), axis=0)[0]
    figures = {"answered": result.has_answer}
    if kind == "anomaly":
        for name in ("centre", "radius", "conductivity"):
            draws = result.pooled(f"anomaly_{name}")
            low, high = np.quantile(draws, [0.05, 0.95], axis=0)
            figures[f"{name} covered"] = np.mean(
                (low <= shapes[0][name]) & (shapes[0][name] <= high)
            )
        return figures
    figures["points covered"] = covered.mean()
    figures["width over the prior's"] = np.median(
        np.log(found["upper"] / found["lower"]) / prior_width
    )
    if kind == "sharp":
        figures["points inside objects covered"] = covered[true != BACKGROUND].mean()
        boxes = np.array([each["centre_interval"] for each in result.objects]).reshape(-1, 2, 2)
        hits = []
        for shape in shapes:
            gaps = np.linalg.norm(boxes.mean(axis=2) - shape["centre"], axis=1)
            box = boxes[gaps.argmin()] if (gaps < 0.02).any() else np.full((2, 2), np.nan)
            hits.append((box[:, 0] <= shape["centre"]) & (shape["centre"] <= box[:, 1]))
        figures["centre coordinates covered, a miss counting against"] = np.mean(hits)
        figures["right number of objects"] = len(boxes) == len(shapes)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("truths", choices=["smooth", "sharp", "anomaly"])
    parser.add_argument("--replicates", type=int, default=24)
    add_options(parser)
    options = parser.parse_args()
    log = f"coverage {options.truths}"
    runs = replicates(partial(replicate, options.truths), options.replicates, log, options)
    print(f"{options.truths}: {len(runs)} replicates; mean and standard error")
    for name in max(runs, key=len):
        values = np.array([run.get(name, 0.0) for run in runs], dtype=float)
        print(f"  {name}: {values.mean():.1%} ± {values.std(ddof=1) / np.sqrt(len(runs)):.1%}")


if __name__ == "__main__":
    main()
