"""A series as the data object of eitprocessing, which computes further indices."""

from typing import Any

import numpy as np

from eitbayes.errors import InputError
from eitbayes.lungs.section import Section
from eitbayes.study.result import SeriesResult

_TO_UPDATE = "that needs eitprocessing: pip install eitprocessing"


def to_eitprocessing(result: SeriesResult) -> Any:
    """Its `EITData`, of the mean images.

    They have 32 × 32 pixels in the clinical orientation, and hold the rise in log resistivity. As
    in that package, they are NaN outside the body, and so is a frame that has no answer.
    """
    from importlib import import_module

    try:
        package = import_module("eitprocessing.datahandling.eitdata")
    except ImportError:
        raise InputError(_TO_UPDATE) from None
    if not (rate := result.settings["rate"]):
        raise InputError("eitprocessing needs times: give rate under [series], in frames a second")
    section = Section(result.mesh)
    return package.EITData(
        path=[name for name, _ in result.parts], nframes=len(result.time),
        time=result.time.astype(float), sample_frequency=float(rate),
        vendor=package.Vendor.SIMULATED, label="raw",
        description="The rise in log resistivity, by eitbayes", suppress_simulated_warning=True,
        pixel_impedance=section.image(-np.log(result.at(section.points)["ratio"].astype(float))),
    )  # fmt: skip
