"""Tempered sequential Monte Carlo, for targets with several modes, and for their integral."""

import time

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.montecarlo.chain import LogDensity, Streams
from eitbayes.montecarlo.distributions import Distribution, StudentT
from eitbayes.montecarlo.importance import Weighted
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.metropolis import Independent, Metropolis, Proposal, RandomWalk

_KEPT_SHARE = 0.6  # of the effective size, at each rise in temperature
_PARTICLES_PER_PARAMETER = 8
_ACCEPTED_MOVES = 3.0  # for the average particle, at each temperature
_MAX_MOVES = 40
_WALK_ACCEPTANCE = 0.3


def tempered_smc(
    target: LogDensity, base: Distribution, count: int, rng: Generator, deadline: float = np.inf
) -> Weighted:
    """Carry `count` particles from `base` to `target`, through base^(1 − β) · target^β.

    The result's `log_evidence` has the value of the whole run, but the error of its last step
    alone. Compare independent runs for the true error.
    """
    position = base.draw(rng, count)
    if count < _PARTICLES_PER_PARAMETER * position.shape[1]:
        raise SamplingError(f"{count} particles are too few for {position.shape[1]} parameters")
    log_ratio = target(position) - base.log_density(position)
    power, log_evidence, scale = 0.0, 0.0, 2.4 / np.sqrt(position.shape[1])
    while True:
        rise = _next_rise(position, log_ratio, 1 - power)
        particles = Weighted(position, log_evidence + rise * log_ratio)
        if rise == 1 - power and particles.ess >= _KEPT_SHARE * count:
            return particles
        if time.monotonic() > deadline:
            raise SamplingError(f"time ran out at the temperature {power:.2g} of 1")
        power, log_evidence = power + rise, particles.log_evidence.value

        def tempered(position: Array, power: float = power) -> Array:
            return power * target(position) + (1 - power) * base.log_density(position)

        position = particles.choose(rng, count)
        position, log_density, scale = _move(tempered, position, scale, rng)
        if power >= 1:
            return Weighted(position, np.full(count, log_evidence))
        log_ratio = (log_density - base.log_density(position)) / power


def _next_rise(position: Array, log_ratio: Array, most: float) -> float:
    wanted = _KEPT_SHARE * np.isfinite(log_ratio).sum()
    rise = most
    while Weighted(position, rise * log_ratio).ess < wanted:
        rise *= 0.85
    return rise


def _move(
    target: LogDensity, position: Array, scale: float, rngs: Streams
) -> tuple[Array, Array, float]:
    """Alternate local steps with fresh draws of the particles' own shape, which can change mode."""
    try:
        metric = Metric(np.linalg.cholesky(np.atleast_2d(np.cov(position.T))))
    except np.linalg.LinAlgError:
        raise SamplingError("the particles collapsed onto too few points") from None
    fresh: Proposal = Independent(StudentT(position.mean(axis=0), metric))
    state, accepted = Metropolis(target, fresh).state(position), 0.0
    for _ in range(_MAX_MOVES):
        state, jumped = Metropolis(target, fresh)(rngs, state)
        state, walked = Metropolis(target, RandomWalk(metric, scale))(rngs, state)
        scale *= np.exp(walked.acceptance.mean() - _WALK_ACCEPTANCE)
        # A local step counts for the share of the cloud that it crosses.
        accepted += jumped.acceptance.mean() + walked.acceptance.mean() * min(scale**2, 1.0)
        if accepted > _ACCEPTED_MOVES:
            break
    return state.position, state.log_density, scale
