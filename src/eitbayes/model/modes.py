"""Climbing to the modes of a fixed posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.montecarlo.anneal import anneal
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.metric import Metric
from eitbayes.optimise.gauss_newton import Step, ascend, line_search

if TYPE_CHECKING:
    from eitbayes.model.posterior import Posterior
    from eitbayes.model.predictor import Predictor, Tangent

# Gains in log density: below the first a mode counts as reached. A few unknowns are cheap
# to pin down to the second.
SETTLED, _PINNED = 0.05, 1e-4
FAR_HIGHER = 4.0  # in log evidence: the errors are fitted again at so much higher a mode
_MOST_STEPS, _MOST_ANNEALS = 160, 4
_SCANNED, _CLIMBED, _SCOUTING_STEPS = 512, 4, 6


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum in θ."""

    theta: Array
    height: float = 0.0  # what the modes of one prior are ranked by: a log density or log evidence
    settled: bool = True  # the optimiser reached it


def steps_from(
    posterior: "Posterior", theta: Array, tangent: "Tangent | None" = None
) -> Iterator[Step]:
    """Gauss–Newton steps within the bounds. The `tangent` at θ, if it is known, saves work."""

    def expand(at: Array) -> tuple[Array, Array]:
        known = tangent if at is theta else None
        return posterior.expand(known or posterior.predictor.linearise(at))

    trials = line_search(posterior.box.low, posterior.box.high)
    return ascend(posterior.log_joint, expand, theta, trials)


def climb(posterior: "Posterior", theta: Array) -> Mode:
    """The mode uphill of θ. Annealing finishes where there is no gradient, or a wall is met."""
    for step in islice(steps_from(posterior, theta), _MOST_STEPS):
        if step.gain < (SETTLED if posterior.kind.is_flexible else _PINNED):
            break
    if step.blocked or not posterior.has_gradient:
        return _annealed(posterior, Mode(step.point, step.height))
    return Mode(step.point, step.height, step.gain < SETTLED)


def may_have_modes(predictor: "Predictor") -> bool:
    """A few bounded parameters, such as a place, can have many modes."""
    return len(predictor.prior.box.bounded) > 0 and not predictor.prior.parameterisation.is_flexible


def best_start(posterior: "Posterior", theta: Array, rng: Generator) -> Array:
    """Where to climb from: the best of a random search, in which θ gives the unbounded values."""
    box = posterior.box
    positions = np.tile(box.position(theta), (_SCANNED, 1))
    positions[:, box.bounded] = rng.normal(size=(_SCANNED, len(box.bounded)))
    starts = box.parameters(positions)
    heights = in_blocks(posterior.log_joint, rows=64)(starts)
    starts = starts[np.argsort(-heights)[: min(_CLIMBED, np.isfinite(heights).sum())]]
    ends = [next(islice(steps_from(posterior, each), _SCOUTING_STEPS - 1, None)) for each in starts]
    return max(ends, key=lambda step: step.height).point if ends else theta


def _annealed(posterior: "Posterior", mode: Mode) -> Mode:
    """It has settled only once a whole further run of annealing gains nothing."""
    box, rng = posterior.box, np.random.default_rng(0)
    target = in_blocks(lambda positions: posterior.log_joint(box.parameters(positions)))
    for _ in range(_MOST_ANNEALS):
        position = box.position(mode.theta)
        found = anneal(target, position, Metric.from_curvature(posterior.curvature(position)), rng)
        gain = (height := float(target(found[None])[0])) - mode.height
        if gain > 0:
            mode = Mode(box.parameters(found), height)
        if not gain > SETTLED:
            return mode
    return Mode(mode.theta, mode.height, settled=False)
