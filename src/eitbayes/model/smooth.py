"""The default prior: a Matérn field on log conductivity."""

import numpy as np

from eitbayes.arrays import Mask
from eitbayes.geometry.basis import Basis, linear_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.factors import LEVEL_SPREAD, matern_correlation
from eitbayes.model.fields import LogGaussianField

DEFAULT_LENGTH = 0.13  # of the body's width
DEFAULT_CONTRAST = 2.3
_NODES_PER_LENGTH = 2.9
_SPACING_LIMITS = (1 / 44, 1 / 16)  # of the body's width
_KEPT_VARIANCE = 0.99


def smooth_basis(mesh: Mesh, length: float) -> Basis:
    """Hat functions that resolve a correlation `length`, in m."""
    width = mesh.bounding_cube[1]
    share = float(np.clip(length / width / _NODES_PER_LENGTH, *_SPACING_LIMITS))
    return linear_basis(mesh, share * width)


def smooth_field(
    basis: Basis, background: float, length: float, contrast: float,
    known: bool = False, region: Mask | None = None,
) -> LogGaussianField:  # fmt: skip
    """The density of `Smoothness`, in its leading Karhunen–Loève modes.

    Outside a `region` (coefficient,), the conductivity is the background.
    """
    inside = np.ones(len(basis.points), dtype=bool) if region is None else region
    variances, shapes = np.linalg.eigh(matern_correlation(basis, length)[np.ix_(inside, inside)])
    kept = np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum()
    modes = np.zeros((len(inside), kept.sum()))
    modes[inside] = (np.log(contrast) * shapes[:, kept] * np.sqrt(variances[kept]))[:, ::-1]
    if not known:
        modes = np.column_stack([np.full(len(modes), LEVEL_SPREAD), modes])
    return LogGaussianField(basis, background, modes)


def uniform_field(mesh: Mesh, background: float, known: bool = False) -> LogGaussianField:
    """One conductivity everywhere: `background` S/m if that is `known`, and else near it."""
    one_cell = Basis(mesh.nodes, mesh.cells[:1], linear=False)
    return LogGaussianField(one_cell, background, np.full((1, 1), 0.0 if known else LEVEL_SPREAD))
