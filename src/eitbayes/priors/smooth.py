"""Matérn fields on log conductivity: the rough, smooth and diffuse priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.basis import Basis, lattice_spacing, linear_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.linalg.dense import gram_matrix
from eitbayes.linalg.tiles import Product
from eitbayes.model.factors import LEVEL_SPREAD, matern_correlation
from eitbayes.model.parameterisation import Image, Parameterisation
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.budget import Budget

Correlation = Callable[[Array, Array, float], Array]  # of two sets of points, and a length

DEFAULT_LENGTH = {2: 0.13, 3: 0.2}  # of the body's width, by dimension
DEFAULT_CONTRAST = 2.3
_NODES_PER_LENGTH = 2.9
_SPACING_LIMITS = (1 / 44, 1 / 16)  # of the body's width
# Readings see small ripples near the wall, however little of the variance those hold.
_KEPT_VARIANCE, _LEAST_MODES = 0.99, 150
_MOST_ANCHORS = 1300
_SOLID_NODES, _SOLID_MODES = 1300, 450  # within a 3D body


class LogGaussianField(Parameterisation):
    """σ = `median` · exp(`modes` @ θ), with `modes` (coefficient, parameter) and θ ~ N(0, I)."""

    is_flexible = takes_single_precision = True

    def __init__(self, basis: Basis, median: float, modes: Array):
        super().__init__(basis, np.zeros(modes.shape[1]))
        self.median, self.modes = float(median), np.ascontiguousarray(modes)
        self._to_field, self._to_modes = Product(self.modes.T), Product(self.modes)

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self.median * np.exp(self._to_field(theta))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return self._to_modes(weights * sigma)

    def start_near(self, image: Image, posterior: Posterior, theta: Array, budget: Budget) -> Array:
        """With the field that comes nearest to the image."""
        wanted = np.log(image(self.basis.points) / self.median) @ self.modes
        nearest = linalg.solve(gram_matrix(self.modes) + 0.01 * np.eye(len(wanted)), wanted)
        return np.r_[nearest, theta[len(nearest) :]]

    def describe(self, theta: Array) -> dict[str, Array]:
        """Nothing: θ means nothing without the modes."""
        return {}

    def stored_constants(self) -> dict[str, Any]:
        """The modes."""
        return {"prior_modes": (("coefficient", "mode"), self.modes)}


class UniformField(LogGaussianField):
    """One conductivity everywhere: `background` S/m if that is `known`, and else near it."""

    is_flexible = False

    def __init__(self, mesh: Mesh, background: float, known: bool = False):
        one_cell = Basis(mesh.nodes, mesh.cells[:1], linear=False)
        super().__init__(one_cell, background, np.full((1, 1), 0.0 if known else LEVEL_SPREAD))


def smooth_basis(mesh: Mesh, length: float) -> Basis:
    """Hat functions that resolve a correlation `length`, in m."""
    return linear_basis(mesh, smooth_spacing(mesh, length))


def smooth_spacing(mesh: Mesh, length: float) -> float:
    """Their spacing, in m."""
    if mesh.dimension == 3:
        return lattice_spacing(mesh, _SOLID_NODES)
    return mesh.width * float(np.clip(length / mesh.width / _NODES_PER_LENGTH, *_SPACING_LIMITS))


def smooth_field(
    basis: Basis, background: float, length: float, contrast: float,
    known: bool = False, region: Mask | None = None, correlation: Correlation = matern_correlation,
) -> LogGaussianField:  # fmt: skip
    """The density of `Smoothness`, in its leading Karhunen–Loève modes.

    Outside a `region` (coefficient,), the conductivity is the background.
    """
    inside = np.ones(len(basis.points), dtype=bool) if region is None else region
    shapes = _leading_modes(basis.points[inside], length, correlation)
    modes = np.zeros((len(inside), shapes.shape[1]))
    modes[inside] = np.log(contrast) * shapes
    if not known:
        modes = np.column_stack([np.full(len(modes), LEVEL_SPREAD), modes])
    return LogGaussianField(basis, background, modes)


def _leading_modes(points: Array, length: float, correlation: Correlation) -> Array:
    """By Nyström's method, whose cost is linear in the points. With few of them it is exact."""
    anchors = points[np.sort(np.random.default_rng(0).permutation(len(points))[:_MOST_ANCHORS])]
    # Single precision halves the time, and errs far less than leaving out modes does.
    matrix = correlation(anchors, anchors, length).astype(np.float32)
    variances, shapes = (each.astype(float) for each in linalg.eigh(matrix, driver="evd"))
    kept = np.sum(np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum())
    kept = max(kept, min(_LEAST_MODES, np.sum(variances > 1e-6 * variances[-1])))
    leading = slice(-1, -1 - (kept if points.shape[1] == 2 else min(kept, _SOLID_MODES)), -1)
    modes = shapes[:, leading] * np.sqrt(variances[leading])
    if len(anchors) < len(points):
        modes = correlation(points, anchors, length) @ (modes / variances[leading])
    # The modes that are left out must not make any point surer.
    return modes / np.linalg.norm(modes, axis=1, keepdims=True)
