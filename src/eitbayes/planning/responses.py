"""How the readings respond to each point of a body, and what that leaves of a field's prior."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.geometry.polygon import ball_radius
from eitbayes.planning.linear_model import Expected, LinearModel
from eitbayes.rig.built import Geometry

_NEIGHBOURS = {2: 12, 3: 40}


class Sensitivity(NamedTuple):
    """The derivative of the packed resistance by log σ, for each m² or m³ of each cell."""

    cell_centres: Array  # (cell, d) in m
    density: Array  # (cell, packed)

    @classmethod
    def of(cls, geometry: Geometry, background: float, contacts: Array) -> "Sensitivity":
        """By the most accurate solver, in a uniform body of `background` S/m."""
        mesh = geometry.mesh
        slopes = geometry.solver.with_jacobians(np.full(len(mesh.cells), background), contacts)[1]
        slopes *= background * mesh.depth / mesh.measures(mesh.cells)[:, None]
        return cls(mesh.cell_centres, slopes)


def local_planes(sources: Array, targets: Array) -> list[sparse.csr_array]:
    """Maps (target, source) to the value, and to each slope, of a plane through the nearest."""
    count = min(_NEIGHBOURS[sources.shape[1]], len(sources))
    near = KDTree(sources).query(targets, k=np.arange(1, count + 1))[1]
    design = np.insert(sources[near] - targets[:, None], 0, 1.0, axis=2)
    starts, shape = count * np.arange(len(targets) + 1), (len(targets), len(sources))
    return [
        sparse.csr_array((each.ravel(), near.ravel(), starts), shape)
        for each in np.linalg.pinv(design).swapaxes(0, 1)
    ]


def uncertainty(modes: Array, expected: Expected) -> Array:
    """The posterior standard deviation (point,) of log σ = `modes` (point, parameter) @ θ."""
    return np.sqrt(np.vecdot(modes @ expected.covariance, modes))


def resolution(
    modes: Array, points: Array, sensitivity: Sensitivity, model: LinearModel, expected: Expected
) -> Array:
    """The radius (point,), in m, of the ball over which the posterior mean spreads a point.

    A small change at a point shows there with the density k, as if it filled the size 1/k.
    """
    gain = expected.covariance @ (expected.weights @ model.slopes).T @ expected.weights
    nearby = local_planes(sensitivity.cell_centres, points)[0]
    kernel = np.vecdot(modes, nearby @ (sensitivity.density @ gain.T))
    with np.errstate(divide="ignore"):
        return ball_radius(1 / np.maximum(kernel, 0.0), points.shape[1])
