"""Climbing towards the mode of a fixed posterior."""

import numpy as np
from numpy.random import Generator
from scipy import linalg

from eitbayes.arrays import Array
from eitbayes.model.box import Box
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.anneal import anneal
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.metric import Metric

FEW_PARAMETERS = 12
# One for each lane, so the whole search costs one solve. The last is the present point.
_STEP_LENGTHS = np.array([1.0, 0.7, 0.45, 0.25, 0.1, 0.03, 0.003, 0.0])
_RIDGE = 1e-10
_SCANNED, _CLIMBED, _CLIMB_STEPS = 512, 4, 6


def gauss_newton_step(
    posterior: Posterior, theta: Array, packed: Array, jacobian: Array
) -> tuple[Array, float]:
    """A better θ within its bounds, and the log density that it gained."""
    step, fallback = _steps(posterior, theta, packed, jacobian)
    best, gain = _search(posterior, theta, step)
    return (best, gain) if gain > 0 else _search(posterior, theta, fallback)


def is_blocked(posterior: Posterior, theta: Array, packed: Array, jacobian: Array) -> bool:
    """Whether a constraint, which the steps cannot see, stands between θ and a higher point."""
    ahead = theta + _steps(posterior, theta, packed, jacobian)[0]
    return bool(np.isinf(posterior.prior.log_density(ahead[None, : posterior.prior.size])[0]))


def _steps(
    posterior: Posterior, theta: Array, packed: Array, jacobian: Array
) -> tuple[Array, Array]:
    """The Gauss–Newton step within the bounds, and a scaled gradient in case that fails."""
    gradient, curvature = posterior.gauss_newton(theta, packed, jacobian)
    low, high = posterior.box.low, posterior.box.high
    # Where the prior is flat, damping keeps a step within the size of the box.
    curvature += np.diag(posterior.box.spread_precision / 12 + _RIDGE * np.diag(curvature))
    step, free = np.zeros_like(theta), np.ones(len(theta), dtype=bool)
    for _ in range(8):
        block = curvature if free.all() else curvature[np.ix_(free, free)]
        factor = linalg.cho_factor(block.T, lower=True, check_finite=False)
        pull = gradient[free] - curvature[np.ix_(free, ~free)] @ step[~free]
        step[free] = linalg.cho_solve(factor, pull, check_finite=False)
        # A parameter that would pass a bound stops there, and the others make up for it.
        passing = free & ((theta + step < low) | (theta + step > high))
        step = np.clip(step, low - theta, high - theta)
        free &= ~passing
        if not (passing.any() and free.any()):
            break
    return step, gradient / np.diag(curvature)


def _search(posterior: Posterior, theta: Array, step: Array) -> tuple[Array, float]:
    box = posterior.box
    candidates = np.clip(theta + _STEP_LENGTHS[:, None] * step, box.low, box.high)
    log_density = posterior.log_joint(candidates)
    best = int(log_density.argmax())
    if not log_density[best] > log_density[-1]:
        return theta, 0.0
    return candidates[best], float(log_density[best] - log_density[-1])


def may_have_modes(box: Box) -> bool:
    """A few bounded parameters, such as a place, can have many modes."""
    return 0 < len(box.bounded) <= FEW_PARAMETERS


def best_start(posterior: Posterior, theta: Array, rng: Generator) -> Array:
    """Where to climb from: θ or, if there may be several modes, the best of a random search."""
    box = posterior.box
    if not may_have_modes(box):
        return theta
    positions = np.tile(box.position(theta), (_SCANNED, 1))
    positions[:, box.bounded] = rng.normal(size=(_SCANNED, len(box.bounded)))
    starts = box.parameters(positions)
    log_density = in_blocks(posterior.log_joint, rows=64)(starts)
    starts = starts[np.argsort(-log_density)[: min(_CLIMBED, np.isfinite(log_density).sum())]]
    for start in starts:
        for _ in range(_CLIMB_STEPS):
            start[:] = gauss_newton_step(posterior, start, *posterior.predictor.linearise(start))[0]
    return starts[posterior.log_joint(starts).argmax()] if len(starts) else theta


def annealed(posterior: Posterior, theta: Array) -> Array:
    """A better θ, where there is no gradient or a constraint blocks its way."""
    box = posterior.box
    position = box.position(theta)
    metric = Metric.from_curvature(posterior.curvature(position))
    target = in_blocks(lambda positions: posterior.log_joint(box.parameters(positions)))
    found = box.parameters(anneal(target, position, metric, np.random.default_rng(0)))
    return max(theta, found, key=lambda each: posterior.log_joint(each[None])[0])
