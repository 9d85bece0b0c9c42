"""Climbing towards the MAP."""

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array
from eitbayes.model.posterior import Posterior

# One for each lane, so the whole search costs one solve. The last is the present point.
_STEP_LENGTHS = np.array([1.0, 0.7, 0.45, 0.25, 0.1, 0.03, 0.003, 0.0])


def gauss_newton_step(
    posterior: Posterior, theta: Array, packed: Array, jacobian: Array
) -> tuple[Array, float]:
    """A better θ within its bounds, and the gain in log density that the full step promised."""
    gradient, curvature = posterior.gauss_newton(theta, packed, jacobian)
    low, high = posterior.box.low, posterior.box.high
    free = ~(((theta <= low) & (gradient < 0)) | ((theta >= high) & (gradient > 0)))
    # Where the prior is flat, damping keeps a step within the size of the box.
    curvature = (curvature + np.diag((high - low) ** -2.0))[np.ix_(free, free)]
    step = np.zeros_like(theta)
    step[free] = linalg.cho_solve(linalg.cho_factor(curvature), gradient[free])
    candidates = np.clip(theta + _STEP_LENGTHS[:, None] * step, low, high)
    log_density = posterior.log_joint(candidates)
    best = int(log_density.argmax()) if np.isfinite(log_density).any() else -1
    return candidates[best], float(gradient @ step / 2)
