"""A series in words, for the page and the terminal."""

import re
import shlex

from eitbayes.report.text import Finding, chains_finding, region_lines
from eitbayes.results.series_record import SeriesRecord


def headline(result: SeriesRecord) -> str:
    """In one line."""
    if not result.fits:
        return "No answer: the model does not fit most of these frames"
    if not result.has_answer:
        return "No answer: sampling did not converge"
    count = len(result.numbers)
    return f"{count} frame{'s' * (count > 1)}, against {result.settings['reference']}"


def finding(result: SeriesRecord) -> Finding:
    """How the frames were solved."""
    words = {"linearised": "linearised", "nonlinear": "redone with the nonlinear model"}
    words["sampled"] = "given the full posterior"
    words |= {"tracked": "followed as objects", "unfitted": "that do not fit", "blank": "blank"}
    counts = result.summary["frames"]
    detail = "Frames: " + ", ".join(
        f"{counts[key]} {text}" for key, text in words.items() if counts.get(key)
    )
    if (misfit := result.summary["misfit"]) is not None:
        detail += f". The model misses their changes by {misfit:.2%} of a reading."
    if result.summary["approximation"]:
        return Finding("This is an approximation, not the full posterior.", None, detail)
    return chains_finding(result, detail)


def model_rows(result: SeriesRecord) -> dict[str, str]:
    """What was assumed, and what the reference told of the rig."""
    settings, levels = result.settings, (result.summary.get("rig") or {}).get("levels", {})
    prior, drift = dict(settings["prior"]), settings["drift"]
    if "length" in prior:
        prior["length"] = f"{prior['length']:.3g} m"
    rows = {"Prior": ", ".join([prior.pop("kind"), *(f"{a} {b}" for a, b in prior.items())])}
    if "images" in result.tree and result.frames.courses.shape[1] > 2:
        rows["Time courses"] = f"{result.frames.courses.shape[1] - 2}, each with its own amplitude"
    if drift:
        rows["Gains and contacts"] = f"may have drifted by {100 * drift:g}%"
    meanings = {
        "outline": "unsure by {:.0%} of the radius",
        "electrode places": "unsure by {:.0%} of a gap",
        "uneven reference": "its log conductivity varies by {:.2f}",
    }
    return rows | {name.capitalize(): meanings[name].format(x) for name, x in levels.items()}


def command(result: SeriesRecord) -> str | None:
    """The command that repeats the run, given the set-up in setup.toml, if there is one."""
    settings = result.settings
    if not settings.get("repeatable"):
        return None
    words = [
        "eitbayes",
        "run",
        settings["data"],
        "--setup",
        "setup.toml",
        "--series",
        "--out",
        "again",
    ]
    named = {name: settings[name] for name in ("calibration", "seed")}
    reference, full = settings["reference"], settings["full"]
    if frames := re.fullmatch(r"(?:the mean of )?frames? (\d+)(?: to (\d+))?", reference):
        reference = "-".join(filter(None, frames.groups()))
    named["reference"] = None if reference == "the mean of all frames" else reference
    named["prior"] = settings["prior"]["kind"]
    if full:
        named |= {"method": "mcmc"} if full == "all" else {"full": "{}-{}".format(*full)}
        named |= {name: settings[name] for name in ("chains", "draws", "max_time")}
    for name, value in named.items():
        words += [f"--{name.replace('_', '-')}", str(value)] * (value is not None)
    return shlex.join(words)


def plain_summary(result: SeriesRecord) -> str:
    """The headline, the method, each region's average over time, and the warnings."""
    statement, _, detail = finding(result)
    lines = [f"{statement} {detail}"]
    if result.has_answer:
        lines += [f"Over time, {line}" for line in region_lines(result)]
    lines += [
        "Track {track}: {kind}, in frames {frames[0]} to {frames[1]}".format(**each)
        for each in result.summary.get("tracks") or []
    ]
    lines += [f"Note: {warning}" for warning in result.summary["warnings"]]
    return "\n  ".join([headline(result), *lines])
