"""What the reference tells of the rig. Its body may be uneven, as a chest's is."""

import numpy as np
from scipy.linalg import block_diag

from eitbayes.rig.flat_shape import LEVELS
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.fields import RelativeField
from eitbayes.timeseries.frame_mode import frame_mode
from eitbayes.timeseries.inversion import Inverter
from eitbayes.timeseries.levels import LEAST_NOISE
from eitbayes.timeseries.rig import MOVING, SeriesRig

UNEVEN = "uneven reference"


def given_reference(uniform: SeriesRig) -> SeriesRig:
    """The reference is inverted as a change from the `uniform` body, and its mode replaces that.

    The shape, and what stays unsure of the body, are then linear about it.
    """
    change, accurate = uniform.change, uniform.accurate_reference
    scale = np.median(np.abs(change.reference / accurate)[np.abs(accurate) > change.floor])
    values = change.compressed(change.uniform + change.reference / scale - accurate)
    noise = np.full_like(values, LEAST_NOISE**2)
    mode = frame_mode(Inverter(uniform), values, noise, is_reference=True)
    inversion, field = mode.inversion, change.field
    # The level is that of the readings, which says nothing of the body.
    logs = mode.likelihood.change.modes[:, 1:] @ mode.theta[1:]
    body = field.baseline * np.exp(logs - np.median(logs))
    predictor = change.under(RelativeField(field.basis, body, field.modes)).predictor

    count = len(uniform.motions)
    spreads = np.sqrt(inversion.evidence.variances[len(inversion.evidence.variances) - count :])
    prior = block_diag(
        *(each * np.eye(x.shape[1]) for each, x in zip(spreads, uniform.motions, strict=True)),
        np.diag(inversion.spread),
    )
    seen = np.hstack([*(inversion.matrix @ x for x in uniform.motions), inversion.slopes]) @ prior
    pull = inversion.evidence.precision @ seen
    variances, axes = np.linalg.eigh(np.eye(len(prior)) - seen.T @ pull)
    mean = prior @ (inversion.values @ pull)
    mean[-len(mode.theta) :] = 0
    levels = {
        name: LEVELS[name].first * x for name, x in zip(MOVING, spreads.tolist(), strict=False)
    }
    return SeriesRig(
        Change.of(predictor, change.readout, change.reference), uniform.geometry, mean,
        prior @ (axes * np.sqrt(np.abs(variances))) @ axes.T,
        levels | {UNEVEN: float(inversion.spread[-1])},
    )  # fmt: skip
