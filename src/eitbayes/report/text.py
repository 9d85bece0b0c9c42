"""A result in words, for the page, the terminal and the prompt."""

import shlex
from typing import Any, NamedTuple

import numpy as np

from eitbayes.model.objects import INTERVAL
from eitbayes.results.record import POINT_ESTIMATES, Record
from eitbayes.results.regions import QUANTITIES
from eitbayes.results.stored import Stored

_SIZE_UNITS = {2: "m²", 3: "m³"}


class Finding(NamedTuple):
    """A short statement, whether it is good news (None if neither), and the figures behind it."""

    statement: str
    good: bool | None
    detail: str


def headline(result: Record) -> str:
    """The answer in one line."""
    if not result.fits:
        return "No answer: the model does not fit these readings"
    if not result.has_answer:
        return "No answer: the run did not converge"
    kinds = [found["kind"] for found in result.objects]
    if len(kinds) < 2:
        return f"Found 1 {kinds[0]} object" if kinds else "No object found"
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    return f"Found {len(kinds)} objects: {counts}"


def findings(result: Record) -> list[Finding]:
    """Did the chains converge, does the model fit, and under which prior."""
    summary = result.summary
    detail = (
        f"It misses the readings by {summary['misfit']:.1%} and allows for errors of "
        f"{summary['model_error']:.1%}."
    )
    if not result.fits:
        return [Finding("The model does not fit.", False, detail)]
    if (explained := summary["change_explained"] or 0) > 0:
        detail += f" It explains {explained:.1%} of the change from the reference."
    return [_convergence(result), Finding("The model fits.", True, detail), *_choice(result)]


def levels(result: Record) -> dict[str, str]:
    """The conductivity of the background, any reference and any round anomaly, with units.

    Blurred objects shift the background by more than its draws show, so it then has no interval.
    """
    blurred = any(found["size_is_apparent"] for found in result.objects)
    names = {"Background": "background"}
    if result.has_reference and result.units != "relative":
        names["Reference"] = "reference_conductivity"
    texts = {}
    for label, name in names.items():
        draws = result.pooled(name) if result.has_draws else result.arrays("map", name)[0]
        if draws.size == 1 or (blurred and name == "background"):
            texts[label] = f"about {draws.mean():.3g} {result.units}"
        else:
            ends = np.quantile(draws, INTERVAL)
            texts[label] = f"{with_interval(draws.mean(), ends)} {result.units}"
    for name, unit in (("radius", "m"), ("conductivity", result.units)):
        if (anomaly := result.summary["anomaly"]) and anomaly[name] is not None:
            value = with_interval(anomaly[name], anomaly[f"{name}_interval"], ".3g")
            texts[f"Anomaly's {name}"] = f"{value} {unit}"
    return texts


def object_cells(found: dict[str, Any], units: str) -> dict[str, str]:
    """One object's row of the table."""
    intervals = found["centre_interval"] or [None] * len(found["centre"])
    level, ends = found["conductivity"], found["conductivity_interval"]
    size = "apparent " * found["size_is_apparent"] + f"size ({_SIZE_UNITS[len(found['centre'])]})"
    return {
        "kind": found["kind"],
        **({} if found["probability"] is None else {"probability": f"{found['probability']:.2f}"}),
        **{
            f"{axis} (m)": with_interval(value, interval, ".4f")
            for axis, value, interval in zip("xyz", found["centre"], intervals, strict=False)
        },
        size: "withheld"
        if found["size"] is None
        else with_interval(
            found["size"], found["size_interval"], ".2g" if found["size_is_apparent"] else ".3g"
        ),
        **({} if level is None else {f"conductivity ({units})": with_interval(level, ends, ".2g")}),
    }


def with_interval(value: float, interval: Any, form: str = ".4g") -> str:
    """Such as "0.037 [0.034, 0.041]"."""
    ends = "" if interval is None else f" [{interval[0]:{form}}, {interval[1]:{form}}]"
    return f"{value:{form}}{ends}"


def region_lines(result: Stored) -> list[str]:
    """One for each region."""
    return [
        f"{name}: "
        + ", ".join(
            f"{key} {with_interval(found[key], found[f'{key}_interval'], '.3f')}"
            for key in QUANTITIES
        )
        for name, found in (result.summary["regions"] or {}).items()
    ]


def plain_summary(result: Record) -> str:
    """The headline, the verdict, the objects and the warnings."""
    lines = [headline(result)]
    lines += [f"  {each.statement} {each.detail}" for each in findings(result)]
    if result.has_answer:
        lines += [f"  {name}: {value}" for name, value in levels(result).items()]
    for found in result.objects:
        (_, kind), *cells = object_cells(found, result.units).items()
        lines.append(f"  {kind}: " + ", ".join(f"{name} {text}" for name, text in cells))
    lines += [f"  Region {line}" for line in region_lines(result)]
    return "\n".join(lines + [f"  Note: {warning}" for warning in result.summary["warnings"]])


def prior_rows(result: Record) -> dict[str, str]:
    """The prior's settings, with what each one means."""
    meanings = {
        "length": "{0:.3g} m: points this far apart have a correlation of about a half",
        "contrast": "{0:.3g}: one standard deviation multiplies the conductivity by this",
        "bounds": "{0[0]:.3g} to {0[1]:.3g} {1}",
        "radius": "{0[0]:.3g} to {0[1]:.3g} m",
        "background": "{0:.4g} {1}, known",
        "step": "{0:.3g}: the scale of changes in log conductivity between neighbouring nodes",
        "spacing": "{0:.3g} m between nodes",
        "object_size": "about {0:.3g} {2} for each object",
        "anomaly_size": "about {0:.3g} {2}",
    }
    settings = dict(result.settings["prior"])
    units = result.units, _SIZE_UNITS[result.mesh.dimension]
    return {"Prior": settings.pop("kind")} | {
        f"Prior {name.replace('_', ' ')}": meanings.get(name, "{0}").format(value, *units)
        for name, value in settings.items()
    }


def command(result: Record) -> str:
    """The command that repeats the run, given the set-up in setup.toml."""
    settings = result.settings
    words = ["eitbayes", "run", settings["data"], "--setup", "setup.toml", "--out", "again"]
    for name in (
        "reference",
        "calibration",
        "method",
        "sampler",
        "seed",
        "chains",
        "draws",
        "max_time",
    ):
        if settings.get(name) is not None:
            words += [f"--{name.replace('_', '-')}", str(settings[name])]
    return shlex.join(words + [f"--{x}" for x in ("sensitivity", "anyway") if settings.get(x)])


def _choice(result: Record) -> list[Finding]:
    """Which prior the readings chose, and by how much."""
    if not (evidence := result.settings.get("log_evidence")):
        return []
    first, second, *_ = weights = result.summary["prior"]
    if weights[second] > 0:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in weights.items() if share > 0)
        return [Finding("Several priors suit the readings.", None, f"Their draws mix: {shares}.")]
    lead = evidence[first] - evidence[second]
    detail = f"Its log evidence is {lead:.0f} above that of the next, {second}."
    return [Finding(f"The readings chose the prior {first}.", None, detail)]


def _convergence(result: Record) -> Finding:
    summary = result.summary
    if summary["method"] != "mcmc":
        if result.converged is False:
            return Finding("The optimiser did not converge.", False, "")
        if name := POINT_ESTIMATES.get(summary["method"]):
            return Finding(f"{name} only.", None, "It is one image, with no error bars.")
        return Finding("Laplace approximation.", None, "No chains were run.")
    if not result.has_draws:
        return Finding("The sampler failed.", False, "")
    forms = {"ess_min": ".0f", "nested_r_hat_max": ".3f", "r_hat_max": ".3f"}
    ess, nested, plain = (
        "undefined" if summary[name] is None else f"{summary[name]:{form}}"
        for name, form in forms.items()
    )
    detail = f"At worst: effective sample size {ess}, nested R-hat {nested}, R-hat {plain}."
    return chains_finding(result, detail)


def chains_finding(result: Stored, detail: str) -> Finding:
    """Whether the chains converged."""
    statement = "The chains converged." if result.converged else "The chains did not converge."
    return Finding(statement, result.converged, detail)
