"""The default prior: a Matérn field on log conductivity."""

import numpy as np
from scipy.spatial.distance import cdist

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis, linear_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.fields import LogGaussianField
from eitbayes.model.prior import Bounds, Prior

DEFAULT_LENGTH = 0.13  # of the body's width
DEFAULT_CONTRAST = 2.3
DEFAULT_RANGE = 1e4  # the bounds are this factor either side of the background
BACKGROUND_SPREAD = 1.0  # standard deviation of the log of the overall level
_NODES_PER_LENGTH = 2.9
_SPACING_LIMITS = (1 / 44, 1 / 16)  # of the body's width
_KEPT_VARIANCE = 0.99


def smooth_prior(
    mesh: Mesh, background: float, length: float | None = None, contrast: float = DEFAULT_CONTRAST
) -> Prior:
    """log σ is an unknown level near log `background` (S/m), plus a Matérn 3/2 field.

    Values `length` m apart have a correlation of about a half. One standard deviation of the
    field multiplies σ by `contrast`.
    """
    width = mesh.bounding_cube[1]
    length = length or DEFAULT_LENGTH * width
    spacing = width * float(np.clip(length / width / _NODES_PER_LENGTH, *_SPACING_LIMITS))
    basis = linear_basis(mesh, spacing)
    variances, modes = np.linalg.eigh(matern_correlation(basis.points, length))
    kept = np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum()
    modes = np.log(contrast) * modes[:, kept] * np.sqrt(variances[kept])
    modes = np.column_stack([np.full(len(modes), BACKGROUND_SPREAD), modes[:, ::-1]])
    bounds = [background / DEFAULT_RANGE, background * DEFAULT_RANGE]
    return Prior(
        LogGaussianField(basis, background, modes),
        [Bounds(*bounds)],
        {"kind": "smooth", "length": length, "contrast": contrast, "bounds": bounds},
    )


def uniform_prior(basis: Basis, background: float) -> Prior:
    """One unknown conductivity everywhere, near `background` S/m."""
    level = np.full((len(basis.points), 1), BACKGROUND_SPREAD)
    return Prior(LogGaussianField(basis, background, level), description={"kind": "uniform"})


def matern_correlation(points: Array, length: float) -> Array:
    """The Matérn correlation of smoothness 3/2 between all pairs of points (P, d)."""
    distance = np.sqrt(3) * cdist(points, points) / length
    return (1 + distance) * np.exp(-distance)
