"""How often the intervals and the pixel probabilities of --prior inclusions hold.

    python benchmarks/inclusions.py [--replicates 120] [--real FOLDER] [--plot FILE.png]

Each phantom has one to four ellipses, polygons, crosses or arcs, half of them solid. They are
simulated with quadratic elements on a finer mesh, with misplaced electrodes of the wrong width,
contacts that differ and drift, gain errors and noise. The rigs take turns. FOLDER holds what
`ktc2023.py --keep` saved of real targets.

To keep the study short, each run has 8 chains of 70 draws unless --converged is given. That is
a fifth of a default run, and if anything it makes the intervals too narrow.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from replicates import add_options, replicates
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import eitbayes as eb
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.outlines import moments
from eitbayes.geometry.polygon import inside_polygon
from eitbayes.priors.inclusions.matching import inclusion_objects
from eitbayes.setup.builtin import BUILT_IN
from eitbayes.study.setups import as_setup, protocol_of
from eitbayes.study.simulate import measured, on_cells

KIT4 = BUILT_IN["kit4"]
ODD_PAIRS = [
    (a, b) for a in range(1, 33, 2) for b in range(a + 2, 33, 2) if a in (1, 9) or b == a + 2
]
RIGS = [
    KIT4,
    KIT4 | {"protocol": {"drive": "adjacent", "current": 1e-3}},
    BUILT_IN["ktc2023"] | {"protocol": {"drive": ODD_PAIRS, "current": 1e-3, "driven": "kept"}},
]
BACKGROUND, BINS, PIXELS = 0.02, 10, 96


def shape(rng):
    """Corners, as complex numbers, of a shape with the area of the unit circle."""
    family, turn = rng.choice(5, p=[0.3, 0.2, 0.25, 0.125, 0.125]), np.linspace(0, 1, 40, False)
    if family == 0:
        corners = np.cos(2 * np.pi * turn) * rng.uniform(1, 2) + 1j * np.sin(2 * np.pi * turn)
    elif family == 1:
        corners = np.array([1, 1, -1, -1]) * rng.uniform(1, 2) + 1j * np.array([-1, 1, 1, -1])
    elif family == 2:
        count = rng.integers(3, 7)
        corners = np.exp(2j * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count)
    elif family == 3:
        half = rng.uniform(0.3, 0.55)
        corners = np.outer(1j ** np.arange(4), [1 - half * 1j, 1 + half * 1j, half * (1 + 1j)])
    else:
        arc = np.exp(1j * rng.uniform(1.8, 3.4) * turn)
        corners = np.r_[arc, rng.uniform(0.3, 0.55) * arc[::-1]]
    area, centre = moments(plane(corners.ravel()))
    corners = (corners.ravel() - complex(*centre)) * np.sqrt(np.pi / area)
    return corners * np.exp(2j * np.pi * rng.random())


def plane(numbers):
    return np.column_stack([numbers.real, numbers.imag])


def phantom(rng, radius):
    """Polygons that keep apart and off the wall, each with its ratio to the background."""
    objects, taken, count = (
        [],
        np.full((1, 2), 9.0),
        rng.choice([1, 2, 3, 4], p=[0.1, 0.3, 0.4, 0.2]),
    )
    while len(objects) < count:
        corners = radius * plane(
            rng.uniform(0.12, 0.3) * shape(rng) + complex(*rng.uniform(-1, 1, 2))
        )
        edge = np.linspace(corners, np.roll(corners, 1, axis=0), 8).reshape(-1, 2)
        nested = any(inside_polygon(each, edge).any() for each, _ in objects)
        nested |= inside_polygon(corners, taken).any()
        apart = cdist(edge, taken).min() > 0.1 * radius
        if apart and not nested and np.linalg.norm(edge, axis=1).max() < 0.9 * radius:
            contrast = 1000.0 if rng.random() < 0.5 else np.exp(rng.uniform(np.log(2), np.log(20)))
            objects.append((corners, contrast ** rng.choice([-1, 1])))
            taken = np.vstack([taken, edge])
    return objects


def ratios(objects, points):
    return np.prod([np.where(inside_polygon(each, points), k, 1.0) for each, k in objects], axis=0)


def recordings(rng, rig, objects):
    setup = as_setup(rig)
    electrodes, radius = setup.electrodes, setup.body.radius
    angles = electrodes.directions + rng.normal(0, np.degrees(0.0007 / radius), electrodes.count)
    width = electrodes.width * (1 + rng.normal(0, 0.02))
    mesh = eb.disc_mesh(radius, angles, width, setup.body.depth or 1.0, refinement=2.3)
    protocol = protocol_of(setup, electrodes.count)
    contacts = np.exp(rng.uniform(np.log(0.005), np.log(0.1)) + rng.normal(0, 0.3, len(angles)))
    clean = []
    for ratio in (on_cells(partial(ratios, objects), mesh), np.ones(len(mesh.cells))):
        drifted = width / BACKGROUND * contacts * np.exp(rng.normal(0, 0.03, len(angles)))
        model = eb.ForwardModel(mesh, protocol, drifted, order=2)
        clean.append(model.voltages(BACKGROUND * (1 + rng.normal(0, 0.003)) * ratio))
    voltages = measured(np.array(clean), protocol, 0.003, 0.01, rng)
    return [eb.load(each, rig) for each in voltages]


def tally(images, labels):
    """In each bin of probability: the pixels, their summed probability, and how many are so."""
    inside = ~np.isnan(images["p_resistive"])
    said = np.r_[images["p_resistive"][inside], images["p_conductive"][inside]]
    true = np.r_[labels[inside] == 1, labels[inside] == 2]
    bins = np.minimum(said * BINS, BINS - 1).astype(int)
    return [np.bincount(bins, each, BINS).tolist() for each in (None, said, true)]


def replicate(budget, seed):
    rng, rig = np.random.default_rng([1, seed]), RIGS[seed % len(RIGS)]
    objects = phantom(rng, rig["body"]["radius"])
    data, water = recordings(rng, rig, objects)
    result = eb.reconstruct(data, reference=water, prior="inclusions", seed=seed, **budget)
    if not result.has_draws:
        return {"objects": [[False] * 4] * len(objects), "false": 0, "pixels": [[0] * BINS] * 3}
    names = ("inclusion_outline", "inclusion_conductivity", "background")
    found = [each.summary() for each in inclusion_objects({n: result.pooled(n) for n in names})]
    truths = [(*moments(corners), "conductive" if k > 1 else "resistive") for corners, k in objects]
    gaps = np.full((len(truths), len(found)), 1e3)
    for (i, (area, centre, kind)), (j, each) in (
        (a, b) for a in enumerate(truths) for b in enumerate(found)
    ):
        if each["kind"] == kind:
            gaps[i, j] = np.linalg.norm(each["centre"] - centre) / np.sqrt(area / np.pi)
    rows = [[False] * 4 for _ in truths]
    for i, j in zip(*linear_sum_assignment(np.where(gaps < 1, gaps, 1e3)), strict=True):
        if gaps[i, j] < 1:
            intervals = [found[j]["size_interval"], *found[j]["centre_interval"]]
            pairs = zip(intervals, [truths[i][0], *truths[i][1]], strict=True)
            rows[i] = [True, *(bool(low <= value <= high) for (low, high), value in pairs)]
    grid = Grid(data.mesh, PIXELS)
    ratio = grid.image(ratios(objects, grid.points))
    return {
        "objects": rows,
        "false": len(found) - sum(row[0] for row in rows),
        "pixels": tally(result.images(PIXELS, unconverged=True), (ratio < 1) + 2 * (ratio > 1)),
    }


def reliability(tallies, name, ax):
    """Print and plot each bin, with standard errors by a bootstrap over phantoms."""
    tallies = np.array(tallies)
    picks = np.random.default_rng(0).integers(len(tallies), size=(1000, len(tallies)))
    (count, said, true), again = tallies.sum(axis=0), tallies[picks].sum(axis=1)
    error = np.nanstd((again[:, 2] - again[:, 1]) / again[:, 0], axis=0)
    print(name)
    for p, seen, each in zip(said / count, true / count, error, strict=True):
        verdict = "within" if abs(seen - p) < max(0.1, 3 * each) else "OUTSIDE"
        print(f"  said {p:.3f}, seen {seen:.3f} ± {each:.3f}: {verdict}")
    ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
    ax.errorbar(said / count, true / count, error, marker="o", markersize=4)
    ax.set(xlabel="probability of a pixel's class", ylabel="observed frequency", title=name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=120)
    parser.add_argument("--converged", action="store_true")
    parser.add_argument("--real", type=Path)
    parser.add_argument("--plot", type=Path)
    add_options(parser)
    options = parser.parse_args()
    budget = {} if options.converged else {"chains": 8, "draws": 70}
    log = f"inclusions{' converged' * options.converged}"
    runs = replicates(partial(replicate, budget), options.replicates, log, options)
    rows = np.concatenate([run["objects"] for run in runs])
    print(
        f"{len(rows)} objects in {len(runs)} phantoms, {sum(r['false'] for r in runs)} false ones"
    )
    for name, share in zip(
        ("found", "size covered", "x covered", "y covered"), rows.mean(axis=0), strict=True
    ):
        print(f"  {name}: {share:.1%} ± {np.sqrt(share * (1 - share) / len(rows)):.1%}")
    figure = Figure((8.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    reliability([run["pixels"] for run in runs], f"{len(runs)} simulated phantoms", left)
    if options.real:
        kept = [np.load(file) for file in sorted(options.real.glob("*.npz"))]
        tallies = [tally(each, each["truth"]) for each in kept if "p_resistive" in each]
        reliability(tallies, f"{len(tallies)} real targets of KTC2023", right)
    if options.plot:
        figure.savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
