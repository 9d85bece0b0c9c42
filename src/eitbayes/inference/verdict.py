"""Whether the model could have produced the readings."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.inference.error_budget import estimates_model_error
from eitbayes.inference.fit import Fit
from eitbayes.model.likelihood import NoiseDensity
from eitbayes.rig.contacts import typical_contacts
from eitbayes.screening.uniform_body import ERROR_CEILING as ERROR_CEILING
from eitbayes.screening.uniform_body import floor_of, involving

# With noise that the user states, residuals may be this many times its standard deviation.
_STATED_NOISE_CEILING = 2.0
# The misfit that an inflexible prior may have: if it explains most of the change, and if not.
_SIMPLE_CEILINGS, _EXPLAINED, _BEYOND_NOISE = (0.04, 0.01), 0.8, 3.0
_MEDIAN_SD = 0.6745  # the median size of a standard normal
_SKIN_FACTOR, _SKIN_SHARE = 1.7, 0.75


class Verdict(NamedTuple):
    """How well the MAP fits. `causes` is empty if the model fits."""

    residual: Array  # (readings,) in V
    misfit: float  # rms residual over rms reading
    model_error: float  # rms of all the errors allowed for, over rms reading
    change_explained: float | None
    causes: list[str]


def judge(fit: Fit, voltages: Array) -> Verdict:
    """Judge a fit to `voltages` (readings,), and its reference's fit too."""
    residual = fit.residual
    misfit = rms(residual) / rms(voltages)
    model_error = rms(np.sqrt(fit.errors.variance)) / rms(voltages)
    causes = []
    # Noise that the user states is not for the ceiling to judge.
    stated = 0.0
    if fit.errors.stated is not None and not fit.errors.unknown_scale:
        stated = rms(np.sqrt(fit.errors.instrument.noise.variance)) / rms(voltages)
    needed = min(max(misfit, model_error), _error_beside_one_electrode(fit, voltages))
    if needed > np.hypot(ERROR_CEILING, _STATED_NOISE_CEILING * stated):
        causes.append(
            f"The readings need an error of {needed:.0%} of their size, "
            f"and the ceiling is {ERROR_CEILING:.0%}."
        )
    if (excess := _excess_over_stated_noise(fit)) > _STATED_NOISE_CEILING:
        causes.append(
            f"The residuals are {excess:.1f} times the noise that was given. It is too small, or "
            "leaves out the model's own error. Without it, both are estimated."
        )
    if fit.reference is None:
        if _has_false_skin(fit):
            causes.append(
                "Only a conductive skin under all the electrodes explains the driven readings. "
                "The electrodes are probably wider than the set-up says."
            )
        return Verdict(residual, misfit, model_error, None, causes)
    empty = judge_reference(fit.reference)
    causes += empty.causes
    explained = (
        1 - (rms(residual) / rms(fit.errors.readings)) ** 2 if fit.errors.readings.any() else None
    )
    model_error = max(model_error, empty.model_error)
    return Verdict(residual, misfit, model_error, explained, list(dict.fromkeys(causes)))


def judge_reference(fit: Fit) -> Verdict:
    """Judge the fit of a uniform body to a reference."""
    found = judge(fit, fit.errors.readings)
    lead = ["A uniform body does not fit the reference."] if found.causes else []
    return found._replace(causes=lead + found.causes)


def too_simple(fit: Fit, verdict: Verdict, voltages: Array) -> list[str]:
    """An inflexible prior can miss a whole object, which the model's error must not hide."""
    if fit.posterior.kind.is_flexible or not estimates_model_error(fit.errors.stated):
        return []
    noise = rms(np.sqrt(fit.errors.instrument.noise.variance)) / rms(voltages)
    unexplained = verdict.change_explained is not None and verdict.change_explained < _EXPLAINED
    if verdict.misfit < max(_BEYOND_NOISE * noise, _SIMPLE_CEILINGS[unexplained]):
        return []
    return [
        f"The prior is too simple: its best body misses the readings by {verdict.misfit:.1%}, "
        f"and their noise is {noise:.1%}. Use the smooth prior to see what it leaves out."
    ]


def _error_beside_one_electrode(fit: Fit, voltages: Array) -> float:
    """The rms error, as a share of each reading, without the readings of the worst electrode.

    A wrong set-up spoils those of two electrodes at least. An object that covers one makes its
    readings huge and unsure, which the errors allow for.
    """
    readout, size = fit.errors.readout, np.hypot(voltages, floor_of(voltages))
    others = ~involving(readout.protocol)[:, readout.present]
    squares = np.array([fit.residual**2, fit.errors.variance]) / size**2
    others = others[others.any(axis=1)]
    return float(np.sqrt((squares @ others.T / others.sum(axis=1)).max(axis=0).min(initial=np.inf)))


def _has_false_skin(fit: Fit) -> bool:
    """Too wide an electrode is mended by its contact, but too narrow a one only by the image."""
    predictor = fit.posterior.predictor
    if fit.errors.stated is not None or not fit.errors.readout.has_driven:
        return False
    mesh, sigma = predictor.mesh, fit.body.conductivity[0]
    centre, places = mesh.centre, mesh.electrode_centres
    under, inside = (
        predictor.prior.basis.at(centre + share * (places - centre)) @ sigma for share in (1, 0.8)
    )
    perfect = fit.body.contact_impedance[0] < typical_contacts(mesh, float(np.median(under)))
    return bool(np.mean(perfect & (under > _SKIN_FACTOR * inside)) >= _SKIN_SHARE)


def _excess_over_stated_noise(fit: Fit) -> float:
    errors = fit.errors
    if estimates_model_error(errors.stated):
        return 0.0
    if isinstance(errors.stated, NoiseDensity):  # Its tails may be heavy.
        return float(np.median(np.abs(fit.residual) / np.sqrt(errors.variance)) / _MEDIAN_SD)
    return float(np.sqrt(errors.mean_square(fit.resistance) / errors.scale))
