"""Putting a finished analysis into the tree that result.nc holds."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.inference.criticism import narrowing, predictive_p_values
from eitbayes.inference.estimate import Estimate
from eitbayes.inference.verdict import ERROR_CEILING
from eitbayes.model.error_term import FIXED
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.montecarlo.diagnostics import Diagnostics, monte_carlo_error, superchain_of
from eitbayes.results.stored import geometry_variables
from eitbayes.results.tree import result_tree
from eitbayes.study.analysis import Analysis
from eitbayes.study.load import ARRAY_NAMES
from eitbayes.study.summary import summarise

_READINGS = ("pattern", "reading")
_FIRST_NUMBERS = {"chain": 0, "draw": 0, "electrode": 1, "pattern": 1, "reading": 1}


def assemble(
    analysis: Analysis, estimate: Estimate, options: dict[str, Any],
    sensitivity: dict[str, Array] | None = None,
) -> xr.DataTree:  # fmt: skip
    """`options` are those that the run was given, and include `method` and `seed`."""
    groups = {
        "observed_data": _observed(analysis),
        "constant_data": _constants(analysis, estimate),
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
        for axis, first in _FIRST_NUMBERS.items():
            if axis in group.sizes:
                group.coords[axis] = first + np.arange(group.sizes[axis])
        if "region" in group.sizes and analysis.quantities.regions:
            group.coords["region"] = analysis.quantities.regions.names
    summary = summarise(analysis, estimate, options["method"], groups.get("checks"))
    return result_tree(groups, _settings(analysis, estimate) | options, summary)


def _variables(analysis: Analysis, values: dict[str, Array], axes: tuple[str, ...]) -> xr.Dataset:
    units = {CONDUCTIVITY: analysis.inspection.units}
    if analysis.inspection.units == "S":  # The depth is unknown.
        units["ohm m^2"] = "ohm m"
    variables, known = {}, dict(analysis.quantities.variables)
    for rival in analysis.rivals:
        known |= rival.fit.posterior.kind.variables if rival.fit else {}
    for name, each in values.items():
        unnamed = Variable(tuple(f"{name}_dim_{k}" for k in range(each.ndim - len(axes))))
        inner, unit, _ = known.get(name, unnamed)
        variables[name] = ((*axes, *inner), each, {"units": units.get(unit, unit)} if unit else {})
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
    setup = analysis.inspection.recording.setup
    units = {"units": "unknown" if setup and setup.data.gain is None else "V"}
    return xr.Dataset({name: (_READINGS, table, units) for name, table in tables.items()})


def _observed(analysis: Analysis) -> xr.Dataset:
    tables = {"voltages": analysis.inspection.recording.voltages}
    if analysis.inspection.reference is not None:
        tables["reference_voltages"] = analysis.inspection.reference.voltages
    return _readings(analysis, **tables)


def _fit(analysis: Analysis) -> xr.Dataset:
    spread = analysis.fit.errors.readout.spread
    return _readings(
        analysis,
        readings=spread(analysis.fit.errors.readings),
        residual=spread(analysis.verdict.residual),
        error_sd=spread(np.sqrt(analysis.fit.errors.total_variance)),
    )


def _constants(analysis: Analysis, estimate: Estimate) -> xr.Dataset:
    mesh, protocol = analysis.fit.geometry.mesh, analysis.inspection.recording.protocol
    prior, metres = analysis.fit.posterior.prior, {"units": "m"}
    measurement_axes = (*_READINGS, "electrode")[-protocol.measurements.ndim :]
    return xr.Dataset(
        geometry_variables(mesh, basis := estimate.basis or prior.basis)
        | (prior.parameterisation.stored_constants() if basis is prior.basis else {})
        | {
            "currents": (("pattern", "electrode"), protocol.currents, {"units": "A"}),
            "measurements": (measurement_axes, protocol.measurements),
            "stated_nodes": (("node", "axis"), analysis.fit.geometry.drawing.nodes, metres),
            "probes": (("probe", "axis"), analysis.quantities.probes, metres),
        }
    )


def _settings(analysis: Analysis, estimate: Estimate) -> dict[str, Any]:
    found, errors = analysis.inspection, analysis.fit.errors
    setup, sources = (
        found.recording.setup,
        [x and x.source for x in (found.recording, found.reference)],
    )
    calibration = analysis.assumptions.calibration
    from_files = not {*sources} & {*ARRAY_NAMES}
    terms = [*errors.terms, *analysis.quantities.kind.error_terms()]
    return {
        "data": sources[0],
        "reference": sources[1],
        "calibration": calibration and calibration.source,
        "setup": setup and setup.model_copy(update={"prior": analysis.prior_settings}).to_toml(),
        "repeatable": bool(setup and from_files and analysis.assumptions.fit_in_a_setup),
        "prior": analysis.fit.posterior.prior.description,
        "log_evidence": {x.settings.name: x.log_evidence for x in analysis.rivals} or None,
        "object_factor": analysis.quantities.object_factor,
        "contacts_known": found.contacts is not None,
        "noise_levels": errors.instrument.levels,
        "model_error_levels": {
            each.name: errors.levels[each.name] for each in terms
            if each.level != FIXED and each.name in errors.levels
        } or None,
        "error_ceiling": ERROR_CEILING,
        "sampler_tuning": estimate.sampler,
    }  # fmt: skip
