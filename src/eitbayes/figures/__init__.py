"""Plots. Each takes the axes to draw on and its limits, so that it can go into a paper."""

from eitbayes.figures.charts import (
    diagnostics,
    fit,
    pairs,
    predictive_checks,
    profile,
    residuals_by_electrode,
    trace,
)
from eitbayes.figures.maps import (
    classes,
    conductivity,
    draw,
    mark_objects,
    narrowing,
    probability,
    ratio,
    sensitivity,
    uncertainty,
)
from eitbayes.figures.time_courses import change, curves, tidal

__all__ = [
    "change", "classes", "conductivity", "curves", "diagnostics", "draw", "fit", "mark_objects",
    "narrowing", "pairs", "predictive_checks", "probability", "profile", "ratio",
    "residuals_by_electrode", "sensitivity", "tidal", "trace", "uncertainty",
]  # fmt: skip
