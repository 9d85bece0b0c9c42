"""Putting a finished analysis into the tree that result.nc holds."""

import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.inference.criticism import narrowing, predictive_p_values
from eitbayes.inference.estimate import Estimate
from eitbayes.inference.quantities import CONDUCTIVITIES
from eitbayes.inference.verdict import ERROR_CEILING
from eitbayes.montecarlo.diagnostics import Diagnostics, monte_carlo_error, superchain_of
from eitbayes.results.stored import FORMAT_VERSION, geometry_variables
from eitbayes.study.analysis import Analysis
from eitbayes.study.summary import summarise

_READINGS = ("pattern", "reading")
_AXES = {
    "conductivity": ["coefficient"],
    "conductivity_at_probes": ["probe"],
    "contact_impedance": ["electrode"],
    "contact_ratio": ["electrode"],
    "anomaly_centre": ["axis"],
    "inclusion_outline": ["slot", "vertex", "axis"],
    "inclusion_conductivity": ["slot"],
    "region_ratio": ["region"],
    "region_fraction": ["region"],
    "parameters": ["parameter"],
}
_UNITS = {"contact_ratio": "1"} | dict.fromkeys(
    ["anomaly_centre", "anomaly_radius", "inclusion_outline"], "m"
)


def assemble(
    analysis: Analysis, estimate: Estimate, options: dict[str, Any],
    sensitivity: dict[str, Array] | None = None,
) -> xr.DataTree:  # fmt: skip
    """`options` are those that the run was given, and include `method` and `seed`."""
    groups = {
        "observed_data": _observed(analysis),
        "constant_data": _constants(analysis),
        "map": _variables(analysis, analysis.quantities.of(analysis.fit.mode), ()),
        "fit": _fit(analysis),
    }
    if estimate.values:
        groups["posterior"] = _variables(analysis, estimate.values, ("chain", "draw"))
    if estimate.sample_stats:
        stats = {name: (("chain", "draw"), each) for name, each in estimate.sample_stats.items()}
        groups["sample_stats"] = xr.Dataset(stats)
    if estimate.diagnostics is not None:
        groups["diagnostics"] = _diagnostics(estimate.diagnostics, estimate.values)
        superchain = superchain_of(groups["posterior"].sizes["chain"])
        groups["posterior"].coords["superchain"] = ("chain", superchain)
    if estimate.theta is not None and not estimate.failure and options["method"] == "mcmc":
        groups["checks"] = _checks(analysis, estimate.theta, options["seed"])
    if sensitivity:
        ratios = (("variant", "row", "column"), np.array(list(sensitivity.values())))
        groups["sensitivity"] = xr.Dataset({"map_ratio": ratios}, {"variant": list(sensitivity)})
    for group in groups.values():
        for axis, first in {
            "chain": 0,
            "draw": 0,
            "electrode": 1,
            "pattern": 1,
            "reading": 1,
        }.items():
            if axis in group.sizes:
                group.coords[axis] = first + np.arange(group.sizes[axis])
        if "region" in group.sizes and analysis.quantities.regions:
            group.coords["region"] = analysis.quantities.regions.names
    attributes = {
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(_settings(analysis, estimate) | options),
        "summary": json.dumps(
            summarise(analysis, estimate, options["method"], groups.get("checks")), allow_nan=False
        ),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


def _variables(analysis: Analysis, values: dict[str, Array], axes: tuple[str, ...]) -> xr.Dataset:
    conductivity = analysis.units
    units = _UNITS | dict.fromkeys(CONDUCTIVITIES, conductivity)
    units["contact_impedance"] = "ohm m" if conductivity == "S" else "ohm m^2"
    variables = {}
    for name, each in values.items():
        own = _AXES.get(name, [f"{name}_dim_{k}" for k in range(each.ndim - len(axes))])
        variables[name] = ((*axes, *own), each, {"units": units[name]} if name in units else {})
    return xr.Dataset(variables)


def _diagnostics(diagnostics: Diagnostics, values: dict[str, Array]) -> xr.Dataset:
    at_probes = values["conductivity_at_probes"]
    share = monte_carlo_error(at_probes) / (at_probes.std(axis=(0, 1)) + np.finfo(float).tiny)
    named = {name: ("quantity", each) for name, each in diagnostics._asdict().items()}
    return xr.Dataset(named | {"mcse_over_sd": ("probe", share)})


def _checks(analysis: Analysis, theta: Array, seed: int) -> xr.Dataset:
    rng = np.random.default_rng(seed)
    overall, by_electrode = predictive_p_values(analysis.fit, theta, rng)
    found = xr.Dataset({"p_value": overall, "electrode_p_value": ("electrode", by_electrode)})
    with suppress(SamplingError):  # A prior that cannot be sampled has no spread to compare with.
        image = narrowing(analysis.fit, theta, analysis.quantities.probes, rng)
        if not np.isnan(image).all():  # A uniform body has none either.
            found["narrowing"] = (("row", "column"), image)
    return found


def _readings(analysis: Analysis, **tables: Array) -> xr.Dataset:
    setup = analysis.recording.setup
    units = {"units": "unknown" if setup and setup.data.gain is None else "V"}
    return xr.Dataset({name: (_READINGS, table, units) for name, table in tables.items()})


def _observed(analysis: Analysis) -> xr.Dataset:
    tables = {"voltages": analysis.recording.voltages}
    if analysis.reference is not None:
        tables["reference_voltages"] = analysis.reference.voltages
    return _readings(analysis, **tables)


def _fit(analysis: Analysis) -> xr.Dataset:
    spread = analysis.fit.errors.readout.spread
    return _readings(
        analysis,
        readings=spread(analysis.fit.errors.readings),
        residual=spread(analysis.verdict.residual),
        error_sd=spread(np.sqrt(analysis.fit.errors.variance)),
    )


def _constants(analysis: Analysis) -> xr.Dataset:
    mesh, protocol = analysis.recording.mesh, analysis.recording.protocol
    prior, metres = analysis.fit.posterior.prior, {"units": "m"}
    measurement_axes = (*_READINGS, "electrode")[-protocol.measurements.ndim :]
    constants = xr.Dataset(
        geometry_variables(mesh, prior.basis)
        | {
            "currents": (("pattern", "electrode"), protocol.currents, {"units": "A"}),
            "measurements": (measurement_axes, protocol.measurements),
            "probes": (("probe", "axis"), analysis.quantities.probes, metres),
        }
    )
    if (modes := getattr(prior.parameterisation, "modes", None)) is not None:
        constants["prior_modes"] = (("coefficient", "mode"), modes)
    return constants


def _settings(analysis: Analysis, estimate: Estimate) -> dict[str, Any]:
    recording, fit = analysis.recording, analysis.fit
    return {
        "version": version("eitbayes"),
        "data": recording.source,
        "reference": analysis.reference and analysis.reference.source,
        "setup": analysis.setup and analysis.setup.to_toml(),
        "repeatable": analysis.repeatable,
        "prior": fit.posterior.prior.description,
        "object_factor": 1
        if fit.posterior.prior.parameterisation.has_objects
        else analysis.prior_settings.object_factor,
        "contacts_known": analysis.contacts is not None,
        "noise_levels": fit.errors.instrument.levels,
        "model_error_levels": fit.errors.model_error and fit.errors.model_error.levels,
        "error_ceiling": ERROR_CEILING,
        "sampler_tuning": estimate.sampler,
    }
