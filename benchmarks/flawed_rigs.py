"""What users get: the whole analysis, on randomly flawed rigs and varied bodies.

    python benchmarks/flawed_rigs.py --cases 300 --first-seed 10000
    python benchmarks/flawed_rigs.py --prior inclusions --bodies strong

flawed_cases.py draws the cases, and says which objects are visible. The analysis is told only the
set-up as it was meant to be. The log keeps each case's truth and answer, and --no-run scores those
that are done. Publish figures only from seeds that no change was tried on.

A listed object matches a true one of its kind if their centres lie within the true one's radius,
or 15% of the body's. One that matches none is false. A visible object is missed if the listed ones,
each used once, leave it without a match. The size of an object includes any core. Intervals are
scored over the answered runs, and those of objects over the matches that have one.
"""

import argparse
import contextlib
import time
from collections import Counter
from functools import partial

import cloudpickle
import flawed_cases
import numpy as np
from flawed_cases import (
    FAMILIES,
    OBJECT_FAMILIES,
    RADIUS,
    VISIBLE,
    area_and_centre,
    draw_case,
    plane,
)
from replicates import add_options, logged, replicates
from scipy.optimize import linear_sum_assignment

import eitbayes as eb

LEAST_REACH = 0.15 * RADIUS
BOOTSTRAPS = 300
# The points that are scored, in stated radii. They lie within every flawed wall.
SQUARE = np.add.outer(np.linspace(-1, 1, 24), 1j * np.linspace(-1, 1, 24))
PLACES = SQUARE[np.abs(SQUARE) < 0.9]
LISTED = [
    "kind",
    *(f"{a}{b}" for a in ("centre", "size", "conductivity") for b in ("", "_interval")),
]
SHARES = {
    "answered": "answered",
    "false": "object bodies answered: list a false object",
    "missed": "object bodies answered: miss a visible object",
    "right": "object bodies: list every visible object, none false",
    "visible": "true objects that are visible",
    "found": "visible objects in answered runs that are listed",
    "sized": "matched objects that have an interval for size",
}
INTERVALS = [
    "centre",
    "size",
    "object conductivity",
    "background",
    "points inside objects",
    "points in layers",
    "points in smooth fields",
    "all points",
]


def truth_of(case):
    """In m and S/m, with the conductivity at the `PLACES`."""
    body, objects = case.body, []
    for each, rise in zip(body.inclusions, case.rises, strict=True):
        (area, centre), ratio = area_and_centre(each.corners), each.ratio * each.host
        objects.append(
            {
                "kind": "conductive" if ratio > 1 else "resistive",
                "centre": [RADIUS * centre.real, RADIUS * centre.imag],
                "size": RADIUS**2 * area,
                "conductivity": body.background * ratio,
                "rise": rise,
            }
        )
    return {
        "family": body.family,
        "reference": case.reference is not None,
        "protocol": case.rig.protocol,
        "noise": case.rig.noise,
        "contact": case.rig.contact,
        "flaws": {name: values.tolist() for name, values in case.rig.flaws.items()},
        "background": body.background,
        "objects": objects,
        "points": (body.background * body.ratio(PLACES) * np.ones(len(PLACES))).tolist(),
    }


def answer_of(result):
    points = result.at(RADIUS * plane(PLACES))
    return {
        "units": result.units,
        "background": np.quantile(result.tree["posterior"]["background"], [0.05, 0.95]).tolist(),
        "objects": [{key: each[key] for key in LISTED} for each in result.objects],
        "points": np.column_stack([points["lower"], points["upper"]]).tolist(),
    }


def run_case(families, stated, seed):
    """The raw record of one case. `stated` holds any options of `reconstruct`."""
    case = draw_case(seed, families)
    record, start = {"truth": truth_of(case), "answer": None}, time.perf_counter()
    try:
        result = eb.reconstruct(case.voltages, case.rig.setup, case.reference, **stated)
    except Exception as error:  # One failure must count against the analysis, not end the study.
        record |= {"outcome": f"raised {type(error).__name__}", "warnings": [str(error)]}
        return record | {"seconds": time.perf_counter() - start}
    record |= {"seconds": time.perf_counter() - start, "warnings": result.summary["warnings"]}
    if result.has_answer:
        return record | {"outcome": "answered", "answer": answer_of(result)}
    return record | {"outcome": "did not converge" if result.fits else "did not fit"}


def match(true, listed):
    """The pairs (true, listed) of indices, one to one, and how many listed objects are false."""
    gaps = np.full((len(true), len(listed)), np.inf)
    for i, j in np.ndindex(gaps.shape):
        if true[i]["kind"] == listed[j]["kind"]:
            reach = max(np.sqrt(true[i]["size"] / np.pi), LEAST_REACH)
            gaps[i, j] = np.linalg.norm(np.subtract(true[i]["centre"], listed[j]["centre"])) / reach
    # As many visible objects as can be are matched, then as many others, and then the nearest.
    worth = np.array([1e4 if each["rise"] >= VISIBLE else 1e2 for each in true]).reshape(-1, 1)
    pairs = zip(*linear_sum_assignment(np.where(gaps <= 1, gaps - worth, 0)), strict=True)
    return [each for each in pairs if gaps[each] <= 1], int((gaps > 1).all(axis=0).sum())


def score(record):
    """By name, a list of the values that one case adds to each figure."""
    truth, answer = record["truth"], record["answer"]
    of_objects = truth["family"] in OBJECT_FAMILIES
    visible = np.array([each["rise"] >= VISIBLE for each in truth["objects"]], dtype=bool)
    values = {"answered": [bool(answer)], "seconds": [record["seconds"]], "visible": list(visible)}
    if not answer:
        return values | {"right": [False] * of_objects}

    def add(name, true, intervals):
        true, (low, high) = np.ravel(true), np.reshape(intervals, (-1, 2)).T
        width = (high - low) / RADIUS if name == "centre" else np.log(high / low)
        values.setdefault(f"{name} covered", []).extend((low <= true) & (true <= high))
        values.setdefault(f"{name} width", []).extend(width / 2)

    unit = 1.0
    if answer["units"] == "relative":
        unit = truth["background"] * (
            1 - truth["reference"] * truth["flaws"]["background_drift"][0]
        )
    points, bounds = np.array(truth["points"]), np.array(answer["points"])
    changed = points != truth["background"]
    where = {"layered": "in layers", "smooth": "in smooth fields"}
    add("all points", points / unit, bounds)
    add(
        f"points {where.get(truth['family'], 'inside objects')}",
        points[changed] / unit,
        bounds[changed],
    )
    if not of_objects:
        return values

    add("background", truth["background"] / unit, answer["background"])
    pairs, false = match(truth["objects"], answer["objects"])
    for i, j in pairs:
        true, listed = truth["objects"][i], answer["objects"][j]
        for name, scale in (("centre", 1), ("size", 1), ("object conductivity", unit)):
            if interval := listed[f"{name.split()[-1]}_interval"]:
                add(name, np.divide(true[name.split()[-1]], scale), interval)
    found = np.isin(np.flatnonzero(visible), [i for i, _ in pairs])
    return values | {
        "false": [false > 0],
        "missed": [not found.all()],
        "right": [found.all() and not false],
        "found": list(found),
        "sized": [bool(answer["objects"][j]["size_interval"]) for _, j in pairs],
    }


def estimate(scores, name, statistic=np.mean):
    """A statistic of the pooled values and its standard error, by a bootstrap over the cases."""
    cases = [np.array(each[name], dtype=float) for each in scores if len(each.get(name, []))]
    if not cases:
        return np.nan, np.nan
    picks = np.random.default_rng(0).integers(len(cases), size=(BOOTSTRAPS, len(cases)))
    again = [statistic(np.concatenate([cases[index] for index in pick])) for pick in picks]
    return statistic(np.concatenate(cases)), np.std(again) if len(cases) > 1 else np.nan


def table(records):
    """The figures in Markdown, for all cases, by reference and by family."""
    groups = {"all": [], "reference": [], "no reference": []} | {name: [] for name in FAMILIES}
    for record in records:
        truth, values = record["truth"], score(record)
        for name in ("all", "no " * (not truth["reference"]) + "reference", truth["family"]):
            groups[name].append(values)
    groups = {name: scores for name, scores in groups.items() if scores}

    def row(label, name, statistic=np.mean, scale=100):
        cells = (scale * np.array(estimate(each, name, statistic)) for each in groups.values())
        texts = (f"{value:.1f} ± {error:.1f}" for value, error in cells)
        return [label, *(text.replace(" ± nan", "").replace("nan", "") for text in texts)]

    rows = [["", *groups], ["cases", *(str(len(each)) for each in groups.values())]]
    rows += [row(f"{label} (%)", name) for name, label in SHARES.items()]
    for name in INTERVALS:
        rows.append(row(f"{name}: covered (%)", f"{name} covered"))
        unit = "% of the radius" if name == "centre" else "100 × log"
        rows.append(row(f"{name}: median half-width ({unit})", f"{name} width", np.median))
    rows.append(row("median time (s)", "seconds", np.median, 1))
    rows.append(["longest time (s)"])
    rows[-1] += [f"{max(each['seconds'][0] for each in group):.1f}" for group in groups.values()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, each, widths)) + " |" for each in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--prior", help="[default: none is stated]")
    parser.add_argument("--bodies", nargs="+", choices=FAMILIES, help="[default: all]")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--max-time", type=float, help="seconds of sampling for each case")
    parser.add_argument("--no-run", action="store_true", help="only score the cases in the log")
    add_options(parser)
    options = parser.parse_args()
    stated = {key: value for key in ("prior", "max_time") if (value := getattr(options, key))}
    log = " ".join(map(str, ["flawed rigs", *(options.bodies or []), *stated.values()]))
    if not options.no_run:
        cloudpickle.register_pickle_by_value(flawed_cases)  # A cluster's workers lack the file.
        function = partial(run_case, options.bodies or FAMILIES, stated)
        with contextlib.suppress(KeyboardInterrupt):
            replicates(function, options.cases, log, options, options.first_seed)
    done, seeds = (
        logged(log, options),
        range(options.first_seed, options.first_seed + options.cases),
    )
    records = [done[seed] for seed in seeds if seed in done]
    print(f"{log}: {len(records)} of the {len(seeds)} cases from seed {options.first_seed}")
    if records:
        outcomes = Counter(record["outcome"] for record in records).most_common()
        print(", ".join(f"{count} {outcome}" for outcome, count in outcomes))
        print(f"Intervals are 90%, and ± is a standard error over cases.\n\n{table(records)}")


if __name__ == "__main__":
    main()
