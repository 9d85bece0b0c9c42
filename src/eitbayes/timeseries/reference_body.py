"""What the reference tells of the rig. Its body may be uneven, as a chest's is."""

import numpy as np

from eitbayes.rig.flat_shape import LEVELS
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.fields import RelativeField
from eitbayes.timeseries.frame_mode import frame_mode
from eitbayes.timeseries.inversion import Inverter
from eitbayes.timeseries.levels import LEAST_NOISE
from eitbayes.timeseries.rig_errors import MOVING, SeriesRig


def given_reference(uniform: SeriesRig) -> SeriesRig:
    """The reference is inverted as a change from the `uniform` body, and its mode replaces that.

    The unknowns are linear about that mode. They keep the spread of their prior at its fitted
    levels, since a body that only reads like the true one, as a flat one does for a chest, shows
    how far off the drawing is, but not surely where.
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

    variances = inversion.evidence.variances
    moving = np.sqrt(variances[len(variances) - len(uniform.motions) :]).tolist()
    of_shape = np.repeat(moving, [each.shape[1] for each in uniform.motions])
    spread = np.r_[of_shape, inversion.spread]
    pull = inversion.values @ inversion.evidence.precision @ inversion.matrix
    mean = np.concatenate([*(pull @ each for each in uniform.motions), 0 * mode.theta]) * spread**2
    levels = {name: LEVELS[name].first * x for name, x in zip(MOVING, moving, strict=False)}
    levels["uneven reference"] = float(spread[-1])
    change = Change.of(predictor, change.readout, change.reference)
    return SeriesRig(change, uniform.geometry, mean, spread, levels)
