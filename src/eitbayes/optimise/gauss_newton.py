"""Gauss–Newton ascent. Each step tries a batch of points at once, for the price of one solve."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array

# From a point, its gradient and its curvature: batches of points, to try until one is higher.
# The boldest step of a batch is its first row, and the present point is its last.
Trials = Callable[[Array, Array, Array], Iterator[Array]]

_STEP_LENGTHS = np.array([1.0, 0.7, 0.45, 0.25, 0.1, 0.03, 0.003, 0.0])[:, None]
_DAMPINGS = np.array([0.0, 1.0, 5.0, 25.0, 150.0, 1e3, 3e4, np.inf])[:, None]
_HALVINGS = 0.5 ** np.arange(20)[:, None]
_RIDGE, _PROJECTED_STEPS, _NEGLIGIBLE_RISE = 1e-10, 40, 1e-6


class Step(NamedTuple):
    """Where one step led."""

    point: Array
    height: float
    gain: float
    curvature: Array  # at the point before
    blocked: bool  # the boldest step ended where the density is zero


def ascend(
    height: Callable[[Array], Array], expand: Callable[[Array], tuple[Array, Array]],
    point: Array, trials: Trials,
) -> Iterator[Step]:  # fmt: skip
    """Steps without end up a batched `height`, whose gradient and curvature `expand` gives."""
    while True:
        gradient, curvature = expand(point)
        boldest = []
        for tried in trials(point, gradient, curvature):
            boldest.append((heights := height(tried))[0])
            best = int(heights.argmax()) if heights.max() > heights[-1] else -1
            if best >= 0:
                break
        point, gain = tried[best], float(heights[best] - heights[-1]) if best >= 0 else 0.0
        yield Step(point, float(heights[best]), gain, curvature, bool(np.isinf(boldest[0])))


def levenberg_marquardt(point: Array, gradient: Array, curvature: Array) -> Iterator[Array]:
    """Steps with a range of dampings, for a few parameters whose prior is standard normal."""
    values, vectors = np.linalg.eigh(curvature)
    yield point + (gradient @ vectors / (values + _DAMPINGS)) @ vectors.T


def line_search(low: Array, high: Array) -> Trials:
    """Points along the step within these bounds or, if none is higher, along the gradient."""

    def trials(point: Array, gradient: Array, curvature: Array) -> Iterator[Array]:
        # Where the density is flat, damping keeps a step within the size of the box.
        damped = curvature + np.diag((high - low) ** -2 + _RIDGE * np.diag(curvature))
        step = _bounded_step(gradient, damped, low - point, high - point)
        for direction in (step, gradient / np.diag(damped)):
            yield np.clip(point + _STEP_LENGTHS * direction, low, high)

    return trials


def _bounded_step(gradient: Array, curvature: Array, least: Array, most: Array) -> Array:
    """The top of the quadratic within bounds, by projected Newton steps (Bertsekas, 1982)."""
    step = np.zeros_like(gradient)
    for _ in range(_PROJECTED_STEPS):
        pull = gradient - curvature @ step
        free = ~(((step <= least) & (pull < 0)) | ((step >= most) & (pull > 0)))
        block, newton = curvature if free.all() else curvature[np.ix_(free, free)], 0 * step
        factor = linalg.cho_factor(block.T, lower=True, check_finite=False)
        newton[free] = linalg.cho_solve(factor, pull[free], check_finite=False)
        tried = np.clip(step + _HALVINGS * newton, least, most)
        if free.all() and np.array_equal(tried[0], step + newton):
            return tried[0]
        rises = np.vecdot(tried - step, pull - (tried - step) @ curvature / 2)
        if not rises.max() > _NEGLIGIBLE_RISE:
            break
        step = tried[rises.argmax()]
    return step
