"""The page of a calibration."""

import json

import xarray as xr
from matplotlib import rc_context

from eitbayes.figures.rig import rig_figure
from eitbayes.report.page import STYLE, embedded, template


@rc_context(STYLE)
def render(rig: xr.Dataset) -> str:
    """The report's HTML, from the dataset of a calibration."""
    summary = json.loads(rig.attrs["summary"])
    return template("calibration_page.html").render(
        summary=summary, picture=embedded(rig_figure(rig))
    )
