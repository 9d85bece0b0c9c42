"""Whether the model could have produced the readings."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.inference.fit import Fit
from eitbayes.model.nuisance import typical_contacts

# Shares of the rms reading. The public tanks need up to 10%, and a wrong set-up far more.
ERROR_CEILING = 0.15
# With noise that the user states, residuals may be this many times its standard deviation.
_STATED_NOISE_CEILING = 2.0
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
    residual = fit.readings - fit.readout.read(fit.resistance)
    misfit = rms(residual) / rms(voltages)
    model_error = rms(np.sqrt(fit.variance)) / rms(voltages)
    causes = []
    if max(misfit, model_error) > ERROR_CEILING:
        causes.append(
            f"The readings need an error of {max(misfit, model_error):.0%} of their size, "
            f"and the ceiling is {ERROR_CEILING:.0%}."
        )
        causes.append(_likely_cause(fit, voltages))
    if fit.model_error is None and (excess := _excess_over_noise(fit)) > _STATED_NOISE_CEILING:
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
    empty = judge(fit.reference, fit.reference.readings)
    if empty.causes:
        causes += ["A uniform body does not fit the reference.", *empty.causes]
    explained = 1 - (rms(residual) / rms(fit.readings)) ** 2 if fit.readings.any() else None
    model_error = max(model_error, empty.model_error)
    return Verdict(residual, misfit, model_error, explained, list(dict.fromkeys(causes)))


def _likely_cause(fit: Fit, voltages: Array) -> str:
    predicted = voltages - fit.readings + fit.readout.read(fit.resistance)
    if predicted @ voltages < -0.5 * np.linalg.norm(predicted) * np.linalg.norm(voltages):
        return "They have the opposite sign to the model's: check the polarity of the pairs."
    if rms(np.sqrt(fit.instrument.noise.variance)) > ERROR_CEILING / 2 * rms(voltages):
        return (
            "They break reciprocity, which any body obeys: check the order of the readings, "
            "the drive and measurement patterns, and the leads."
        )
    return "Check the numbering and width of the electrodes, the body's size, and the protocol."


def _has_false_skin(fit: Fit) -> bool:
    """Too wide an electrode is mended by its contact, but too narrow a one only by the image."""
    predictor, readout = fit.posterior.predictor, fit.readout
    if fit.model_error is None or not readout.protocol.driven[readout.present].any():
        return False
    mesh, sigma = predictor.mesh, fit.body.conductivity[0]
    centre, places = mesh.bounding_cube[0], mesh.electrode_centres
    under, inside = (
        predictor.prior.basis.at(centre + share * (places - centre)) @ sigma for share in (1, 0.8)
    )
    perfect = fit.body.contact_impedance[0] < typical_contacts(mesh, float(np.median(under)))
    return bool(np.mean(perfect & (under > _SKIN_FACTOR * inside)) >= _SKIN_SHARE)


def _excess_over_noise(fit: Fit) -> float:
    reduction = fit.instrument.reduction
    residual = reduction.estimate - fit.readout.projection @ fit.resistance
    squares = reduction.leftover + residual @ np.linalg.solve(reduction.covariance, residual)
    return float(np.sqrt(squares / len(fit.readings)))
