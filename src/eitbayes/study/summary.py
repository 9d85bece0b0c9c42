"""The contents of summary.json."""

import time
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.geometry.outlines import BANDS
from eitbayes.inference.estimate import Estimate
from eitbayes.inference.quantities import pooled
from eitbayes.model.parameterisation import Draws
from eitbayes.results.regions import QUANTITIES, region_summary, statistics
from eitbayes.study.analysis import Analysis

_DIVERGENT_SHARE = 0.01
_SURPRISING = 0.01
_POOR_CONTACT = 3.0  # times the median


def summarise(
    analysis: Analysis, estimate: Estimate, method: str, checks: xr.Dataset | None
) -> dict[str, Any]:
    """Strict JSON, with None where a value does not apply."""
    found, verdict, diagnostics = analysis.inspection, analysis.verdict, estimate.diagnostics
    fits, regions = not verdict.causes, analysis.quantities.regions
    converged = None if diagnostics is None and not estimate.failure else not estimate.failure
    answered = fits and not estimate.failure
    draws = pooled(estimate.values or analysis.quantities.of(analysis.fit.mode))
    numbers = {
        "r_hat_max": diagnostics and diagnostics.r_hat.max(),
        "nested_r_hat_max": diagnostics and diagnostics.nested_r_hat.max(),
        "ess_min": diagnostics and diagnostics.ess_min,
        "misfit": verdict.misfit,
        "model_error": verdict.model_error,
        "change_explained": verdict.change_explained,
        "predictive_p_value": None if checks is None else checks["p_value"].item(),
        "seconds": time.monotonic() - analysis.started,
    }
    withheld = (
        dict.fromkeys(["size", "size_interval", *BANDS])
        if analysis.inspection.pairing.leaks
        else {}
    )
    return {
        "method": method,
        "converged": converged,
        "fits": fits,
        **{
            name: float(value) if value is not None and np.isfinite(value) else None
            for name, value in numbers.items()
        },
        "readings_left_out": int((~found.recording.protocol.missing & ~found.present).sum()),
        "readings_down_weighted": len(analysis.fit.errors.instrument.wild),
        "units": analysis.inspection.units,
        "warnings": _warnings(analysis, estimate, method, checks),
        "prior": _priors(analysis),
        "rig": _rig(analysis),
        "fraction_rule": regions and regions.described,
        "regions": _regions(regions.names, draws, bool(estimate.values))
        if regions and answered
        else None,
        "objects": [each.summary() | withheld for each in estimate.objects if answered],
        **(analysis.quantities.kind.summary_entries(draws, not withheld) if answered else {}),
    }


def _priors(analysis: Analysis) -> dict[str, float]:
    weights = {each.settings.name: each.weight for each in analysis.rivals}
    return weights or {analysis.fit.posterior.prior.description["kind"]: 1.0}


def _rig(analysis: Analysis) -> dict[str, Any]:
    errors = analysis.fit.errors
    return {
        "electrode_centres": analysis.fit.geometry.mesh.electrode_centres.tolist(),
        "levels": {**errors.instrument.levels, **errors.levels},
    }


def _warnings(
    analysis: Analysis, estimate: Estimate, method: str, checks: xr.Dataset | None
) -> list[str]:
    warnings = list(
        dict.fromkeys(
            [*analysis.verdict.causes, *analysis.inspection.notes, *_contact_notes(analysis)]
        )
    )
    if not analysis.verdict.causes:
        warnings += analysis.fit.geometry.notes
    if estimate.failure:
        warnings.append(estimate.failure)
    if analysis.inspection.recording.mesh.ring_height is not None and not analysis.verdict.causes:
        warnings.append("One ring of electrodes can hardly tell above it from below it.")
    if method == "laplace":
        warnings.append(
            "This is the Laplace approximation, not the posterior. The posterior is curved, "
            "so these intervals can be too narrow or misplaced."
        )
    diverged = np.mean(estimate.sample_stats.get("diverging", False))
    if diverged > _DIVERGENT_SHARE:
        warnings.append(f"{diverged:.0%} of the trajectories diverged; the tails may be too short.")
    if checks is not None:
        p_values = checks["electrode_p_value"].values
        if checks["p_value"] < _SURPRISING or (p_values == 0).any():
            suspects = ", ".join(map(str, np.flatnonzero(p_values == 0) + 1))
            where = f", most of all at electrodes {suspects}" if suspects else ""
            warnings.append(f"The readings miss the model by more than its errors explain{where}.")
    return warnings


def _contact_notes(analysis: Analysis) -> list[str]:
    contacts = analysis.fit.body.contact_impedance[0]
    return [
        f"Electrode {electrode + 1} has a bad contact, which the model allows for."
        for electrode in np.flatnonzero(analysis.inspection.pairing.doubtful)
        if contacts[electrode] > _POOR_CONTACT * np.median(contacts) and not analysis.verdict.causes
    ]


def _regions(names: list[str], draws: Draws, sampled: bool) -> dict[str, Any]:
    values = statistics(np.stack([draws[f"region_{each}"].T for each in QUANTITIES], axis=1))
    values[..., 1:] = values[..., 1:] if sampled else np.nan
    return region_summary(names, values)
