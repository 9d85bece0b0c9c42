"""The one schema of result.nc, for a frame and for a series. docs/files.md describes it."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import xarray as xr

from eitbayes.model.unknown import CONDUCTIVITY, Variable

FORMAT_VERSION = 2
# What draws have under any prior. Each unknown adds its own `variables`.
VARIABLES = {
    "parameters": Variable(("parameter",)),
    "conductivity": Variable(("coefficient",), CONDUCTIVITY, monitored=False),
    "conductivity_at_probes": Variable(("probe",), CONDUCTIVITY),
    "background": Variable(units=CONDUCTIVITY),
    "region_ratio": Variable(("region",)),
    "region_fraction": Variable(("region",)),
}
# The keys that every summary has. They are None where they do not apply.
SUMMARY_KEYS = (
    "method", "converged", "fits", "r_hat_max", "nested_r_hat_max", "ess_min", "misfit",
    "model_error", "change_explained", "predictive_p_value", "seconds", "readings_left_out",
    "readings_down_weighted", "units", "warnings", "anomaly", "fraction_rule", "regions", "objects",
    "rig", "prior",
)  # fmt: skip


def result_tree(
    groups: Mapping[str, xr.Dataset], settings: Mapping[str, Any], summary: Mapping[str, Any]
) -> xr.DataTree:
    """One level of `groups`, below a root whose attributes hold the rest as strict JSON."""
    attributes = {
        "format_version": FORMAT_VERSION,
        "settings": json.dumps({"version": version("eitbayes"), **settings}),
        "summary": json.dumps({**dict.fromkeys(SUMMARY_KEYS), **summary}, allow_nan=False),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
