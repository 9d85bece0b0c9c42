"""A series in words, for the page and the terminal."""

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
    counts = result.summary["frames"]
    detail = "Frames: " + ", ".join(
        f"{counts[key]} {text}" for key, text in words.items() if counts[key]
    )
    if (misfit := result.summary["misfit"]) is not None:
        detail += f". The model misses their changes by {misfit:.2%} of a reading."
    if result.summary["approximation"]:
        return Finding("This is a Gaussian approximation, not the full posterior.", None, detail)
    return chains_finding(result, detail)


def plain_summary(result: SeriesRecord) -> str:
    """The headline, the method, each region's average over time, and the warnings."""
    statement, _, detail = finding(result)
    lines = [f"{statement} {detail}"]
    if result.has_answer:
        lines += [f"Over time, {line}" for line in region_lines(result)]
    lines += [f"Note: {warning}" for warning in result.summary["warnings"]]
    return "\n  ".join([headline(result), *lines])
