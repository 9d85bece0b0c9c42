"""Putting a finished analysis into the tree that result.nc holds."""

import json
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.inference.estimate import Estimate
from eitbayes.inference.verdict import ERROR_CEILING
from eitbayes.montecarlo.diagnostics import monte_carlo_error, superchain_of
from eitbayes.results.record import FORMAT_VERSION
from eitbayes.study.analysis import Analysis

_READINGS = ("pattern", "reading")
_AXIS = {
    "conductivity": "coefficient",
    "conductivity_at_probes": "probe",
    "contact_impedance": "electrode",
    "contact_ratio": "electrode",
}
_DIVERGENT_SHARE = 0.01


def assemble(analysis: Analysis, estimate: Estimate, options: dict[str, Any]) -> xr.DataTree:
    """`options` are those that the run was given, and include `method`."""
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
        named = {name: ("quantity", each) for name, each in estimate.diagnostics._asdict().items()}
        error = monte_carlo_error(estimate.values["conductivity"])
        unit = {"units": analysis.recording.units}
        groups["diagnostics"] = xr.Dataset(
            named | {"conductivity_mcse": ("coefficient", error, unit)}
        )
        superchain = superchain_of(groups["posterior"].sizes["chain"])
        groups["posterior"].coords["superchain"] = ("chain", superchain)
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
    attributes = {
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(_settings(analysis, estimate) | options),
        "summary": json.dumps(_summary(analysis, estimate, options["method"]), allow_nan=False),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


def _variables(analysis: Analysis, values: dict[str, Array], axes: tuple[str, ...]) -> xr.Dataset:
    units = analysis.recording.units
    own_units = {"contact_impedance": "ohm m" if units == "S" else "ohm m^2", "contact_ratio": "1"}
    variables = {}
    for name, each in values.items():
        dimensions = (*axes, _AXIS[name]) if name in _AXIS else axes
        variables[name] = (dimensions, each, {"units": own_units.get(name, units)})
    return xr.Dataset(variables)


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
    spread = analysis.fit.readout.spread
    return _readings(
        analysis,
        residual=spread(analysis.verdict.residual),
        error_sd=spread(np.sqrt(analysis.fit.variance)),
    )


def _constants(analysis: Analysis) -> xr.Dataset:
    mesh, protocol = analysis.recording.mesh, analysis.recording.protocol
    prior, metres = analysis.fit.posterior.prior, {"units": "m"}
    owner = np.repeat(np.arange(len(mesh.electrodes)), [len(each) for each in mesh.electrodes])
    measurement_axes = (*_READINGS, "electrode")[-protocol.measurements.ndim :]
    constants = xr.Dataset(
        {
            "nodes": (("node", "axis"), mesh.nodes, metres),
            "cells": (("cell", "corner"), mesh.cells),
            "facets": (("facet", "facet_corner"), np.concatenate(mesh.electrodes)),
            "facet_electrode": ("facet", owner),
            "depth": ((), mesh.depth, metres),
            "currents": (("pattern", "electrode"), protocol.currents, {"units": "A"}),
            "measurements": (measurement_axes, protocol.measurements),
            "basis_nodes": (("basis_node", "axis"), prior.basis.nodes, metres),
            "basis_cells": (("basis_cell", "corner"), prior.basis.cells),
            "basis_is_linear": ((), int(prior.basis.linear)),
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
        "object_factor": analysis.prior_settings.object_factor,
        "contacts_known": analysis.contacts is not None,
        "noise_levels": fit.instrument.levels,
        "model_error_levels": fit.model_error and fit.model_error.levels,
        "error_ceiling": ERROR_CEILING,
        "sampler_tuning": estimate.sampler,
    }


def _summary(analysis: Analysis, estimate: Estimate, method: str) -> dict[str, Any]:
    verdict, diagnostics = analysis.verdict, estimate.diagnostics
    fits = not verdict.causes
    converged = None if diagnostics is None and not estimate.failure else not estimate.failure
    numbers = {
        "r_hat_max": diagnostics and diagnostics.r_hat.max(),
        "nested_r_hat_max": diagnostics and diagnostics.nested_r_hat.max(),
        "ess_min": diagnostics and diagnostics.ess_min,
        "misfit": verdict.misfit,
        "model_error": verdict.model_error,
        "change_explained": verdict.change_explained,
        "seconds": time.monotonic() - analysis.started,
    }
    return {
        "method": method,
        "converged": converged,
        "fits": fits,
        **{
            name: float(value) if value is not None and np.isfinite(value) else None
            for name, value in numbers.items()
        },
        "units": analysis.recording.units,
        "warnings": _warnings(analysis, estimate, method),
        "objects": [each.summary() for each in estimate.objects if fits and not estimate.failure],
    }


def _warnings(analysis: Analysis, estimate: Estimate, method: str) -> list[str]:
    warnings = [*analysis.verdict.causes, *analysis.recording.warnings]
    if estimate.failure:
        warnings.append(estimate.failure)
    if method == "laplace":
        warnings.append(
            "This is the Laplace approximation, not the posterior. The posterior is curved, "
            "so these intervals can be too narrow or misplaced."
        )
    diverged = np.mean(estimate.sample_stats.get("diverging", False))
    if diverged > _DIVERGENT_SHARE:
        warnings.append(f"{diverged:.0%} of the trajectories diverged; the tails may be too short.")
    return warnings
