"""Hardly any current crosses metal or plastic, so no reading tells a rod from a pipe."""

import numpy as np
from scipy.special import ndtr

from eitbayes.arrays import Array
from eitbayes.priors.inclusions.conformal import HOLLOW
from eitbayes.priors.inclusions.painter import Scene

_OPAQUE = np.log(30)
_SHARE, _SCALES = 1 / 8, (0.5, 0.9)  # of opaque objects, and of their outlines


def hollowed(scene: Scene, dimension: int) -> tuple[Array, Array]:
    """Each object's hollow as a scale of its outline, or 0, and the log contrast of what is left.

    A shell reads like a solid object if its contrast is greater by Maxwell's factor.
    """
    rank, contrasts = ndtr(scene.objects.parameters[:, HOLLOW]) / _SHARE, scene.log_contrasts
    scales = np.interp(rank, (0, 1), _SCALES) * ((rank < 1) & (np.abs(contrasts) > _OPAQUE))
    empty = scales**dimension
    weight = np.where(contrasts < 0, dimension - 1, 1 / (dimension - 1))
    return scales, contrasts + np.sign(contrasts) * np.log((1 + weight * empty) / (1 - empty))
