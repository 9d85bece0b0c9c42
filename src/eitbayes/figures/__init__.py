"""Plots. Each takes the axes to draw on and its limits, so that it can go into a paper."""

from eitbayes.figures.chains import diagnostics, trace
from eitbayes.figures.residuals import fit, residuals_by_electrode
from eitbayes.figures.maps import conductivity, draw, mark_objects, probability, ratio, uncertainty

__all__ = [
    "conductivity",
    "diagnostics",
    "draw",
    "fit",
    "mark_objects",
    "probability",
    "ratio",
    "residuals_by_electrode",
    "trace",
    "uncertainty",
]
