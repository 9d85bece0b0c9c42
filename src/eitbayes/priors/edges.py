"""A prior that keeps edges: the total variation of log conductivity."""

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis, lattice_spacing
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.simplices import barycentric_slopes
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.parameterisation import Parameterisation

_SPACING, _SOLID_NODES = 0.045, 350  # of a 2D body's width, and within a 3D body
DEFAULT_STEP = 0.8  # the least at which the intervals of simulated chests hold
_ROUNDING = 0.02  # of the step


def default_spacing(mesh: Mesh) -> float:
    """Of the nodes, in m."""
    return _SPACING * mesh.width if mesh.dimension == 2 else lattice_spacing(mesh, _SOLID_NODES)


class EdgeField(Parameterisation):
    """θ is log(σ / `background`) at the nodes of a linear basis.

    Each simplex costs the length of its gradient, times its width, over `step`. A jump then costs
    no more than a ramp of the same height. The cost is rounded at zero, so that it has a gradient.
    """

    is_flexible = True

    def __init__(self, basis: Basis, background: float, known: bool, step: float):
        super().__init__(basis, np.zeros(len(basis.points)))
        self._background, slopes = background, barycentric_slopes(basis.nodes[basis.cells])
        self._axes, corners = slopes.shape[1:]
        width = np.linalg.norm(np.subtract(*basis.nodes[basis.cells[0, :2]]))
        rows = np.repeat(np.arange(slopes.size // corners), corners)
        columns = np.repeat(basis.cells, self._axes, axis=0).ravel()
        self._slopes = sparse.csr_array((slopes.ravel() * width / step, (rows, columns)))
        # Every node has about as much to answer for, however many simplices meet there.
        self._weight = 2 * len(basis.points) / len(basis.cells)
        self._level = np.full(len(basis.points), 1 / len(basis.points))
        self._level /= step if known else LEVEL_SPREAD

    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""
        return self._background * np.exp(theta)

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        return weights * sigma

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, coefficient) @ dσ/dθ."""
        return weights * self.conductivity(theta)

    def log_density(self, theta: Array) -> Array:
        """(batch,), up to a constant."""
        return (
            -self._weight * self._steps(theta)[1].sum(axis=(0, 1)) - (theta @ self._level) ** 2 / 2
        )

    def log_density_gradient(self, theta: Array) -> Array:
        """(batch, parameter)."""
        steps, lengths = self._steps(theta)
        by_steps = (self._weight * steps / lengths).reshape(-1, len(theta))
        return -(self._slopes.T @ by_steps).T - np.outer(theta @ self._level, self._level)

    def curvature(self, theta: Array) -> Array:
        """That of the quadratic which touches the cost at θ, and lies above it."""
        weights = np.repeat(self._weight / self._steps(theta[None])[1].ravel(), self._axes)
        matrix = self._slopes.T @ sparse.diags_array(weights) @ self._slopes
        return matrix.toarray() + np.outer(self._level, self._level)

    def describe(self, theta: Array) -> dict[str, Array]:
        """Nothing: θ is the conductivity."""
        return {}

    def _steps(self, theta: Array) -> tuple[Array, Array]:
        """Each simplex's gradient (simplex, d, batch), and its rounded length."""
        steps = (self._slopes @ theta.T).reshape(-1, self._axes, len(theta))
        return steps, np.sqrt(np.sum(steps**2, axis=1, keepdims=True) + _ROUNDING**2)
