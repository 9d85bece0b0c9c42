"""Each Monte Carlo method, set up and tuned for a posterior."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes import montecarlo as mc
from eitbayes.arrays import Array
from eitbayes.errors import InputError, SamplingError
from eitbayes.model.modes import Mode
from eitbayes.model.posterior import Posterior, prior_expansion
from eitbayes.model.starts import dispersed_starts, laplace
from eitbayes.montecarlo.blocks import Mapper, in_blocks
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.chain import Kernel, LogDensity, State
from eitbayes.montecarlo.diagnostics import MIN_ESS, SUPERCHAINS, Diagnostics
from eitbayes.montecarlo.importance import Weighted
from eitbayes.montecarlo.rejection import BoundViolatedError
from eitbayes.montecarlo.store import NOWHERE
from eitbayes.progress import Status

Check = Callable[[Array], Diagnostics]  # of positions (chain, draw, parameter)

_PROPOSAL_FREEDOM = 8.0
_FIRST_POPULATION = 600  # of each independent run
_LARGEST_POPULATION = 80_000
_MOST_KEPT = 4000
_HOPELESS = 8  # effective draws
_BOUND_MARGIN = 0.5  # in log density


class Run(NamedTuple):
    """Equally weighted draws."""

    position: Array  # (chain, draw, parameter); a weighted method's chains are independent runs
    stats: dict[str, Array]  # each (chain, draw)
    tuning: dict[str, Any]


def hamiltonian(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Hamiltonian Monte Carlo, with whatever moves the prior adds to it."""
    if not posterior.has_gradient:
        raise InputError("the hmc sampler needs gradients, and this model gives none")
    setup_rng, *rngs = budget.streams(budget.chains + 1)
    kernel, starts, retune, windows = posterior.kind.make_sampler(
        posterior, modes, setup_rng, budget
    )
    kernel, state = mc.warm_up(kernel, rngs, kernel.state(starts), retune, windows, budget)
    tuning = {"step_size": float(np.median(kernel.step_size)), "duration": kernel.duration}
    return _run(kernel, rngs, state, check, budget, tuning)


def random_walk(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Metropolis–Hastings with Gaussian steps."""
    deadline, (setup_rng, *rngs) = budget.deadline, budget.streams(budget.chains + 1)
    budget.progress(Status("Warming up"))
    starts = dispersed_starts(posterior, modes[0].theta, setup_rng, budget)
    metric = laplace(posterior, modes[0].theta).metric
    kernel, state = mc.tune_random_walk(_target(posterior), metric, rngs, starts, deadline)
    return _run(kernel, rngs, state, check, budget, {})


def independence(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Metropolis–Hastings with fresh draws of a fitted t."""
    setup_rng, *rngs = budget.streams(budget.chains + 1)
    proposal = _fitted_proposal(posterior, modes[0].theta, setup_rng, budget)
    kernel = mc.Metropolis(_target(posterior), mc.Independent(proposal))
    state = kernel.state(dispersed_starts(posterior, modes[0].theta, setup_rng, budget))
    for _ in range(50):
        state = kernel(rngs, state)[0]
    return _run(kernel, rngs, state, check, budget, {})


def importance(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Importance sampling from a fitted t. The stored draws are resampled by their weights."""
    setup_rng, *rngs = budget.streams(SUPERCHAINS + 1)
    target, proposal = (
        _target(posterior, budget.mapper),
        _fitted_proposal(posterior, modes[0].theta, setup_rng, budget),
    )
    return _grow(
        lambda count, rng: mc.importance_sample(target, proposal, count, rng), rngs, check, budget
    )


def rejection(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Rejection from a fitted t. A violated bound is raised, and all starts again."""
    setup_rng, *rngs = budget.streams(SUPERCHAINS + 1)
    target, proposal = (
        _target(posterior, budget.mapper),
        _fitted_proposal(posterior, modes[0].theta, setup_rng, budget),
    )
    pilot = mc.importance_sample(target, proposal, 10_000, setup_rng)
    pilot.require_sound()
    bound, count = pilot.log_weight.max() + _BOUND_MARGIN, budget.draws or MIN_ESS
    while not budget.is_spent:
        budget.progress(Status("Sampling", 0.5, f"{SUPERCHAINS * count} draws"))
        try:
            position = np.array(
                [mc.rejection_sample(target, proposal, bound, count, rng) for rng in rngs]
            )
        except BoundViolatedError as violated:
            bound = violated.log_ratio + _BOUND_MARGIN
            continue
        if budget.draws or check(position).converged:
            return Run(position, {}, {})
        count *= 2
    raise SamplingError("time ran out before enough proposals were accepted")


def sequential(posterior: Posterior, modes: Sequence[Mode], check: Check, budget: Budget) -> Run:
    """Tempered sequential Monte Carlo from the prior's shape. It needs no mode."""
    target, base = _target(posterior, budget.mapper), prior_shape(posterior)
    return _grow(
        lambda count, rng: mc.tempered_smc(target, base, count, rng, budget.deadline),
        budget.streams(SUPERCHAINS), check, budget,
    )  # fmt: skip


SAMPLERS: dict[str, Callable[[Posterior, Sequence[Mode], Check, Budget], Run]] = {
    "hmc": hamiltonian,
    "random-walk": random_walk,
    "independence": independence,
    "importance": importance,
    "sir": importance,
    "rejection": rejection,
    "smc": sequential,
}


def chosen_sampler(posterior: Posterior, name: str | None) -> str:
    """The sampler of this name, if the prior allows it. By default, the one that suits it."""
    if posterior.kind.needs_own_sampler and name not in (None, "hmc"):
        kind = posterior.prior.description["kind"]
        raise InputError(f"the {kind} prior needs the hmc sampler, found {name}")
    return name or ("hmc" if posterior.has_gradient else "random-walk")


def prior_shape(posterior: Posterior) -> mc.StudentT:
    """A Gaussian of positions that is the prior itself, but for any factors."""
    predictor = posterior.predictor
    if posterior.prior.parameterisation.is_standard:
        return mc.gaussian(np.zeros(posterior.size), np.eye(posterior.size))
    centre = posterior.box.position(predictor.start)
    curvature = posterior.box.curvature(lambda theta: prior_expansion(predictor, theta)[1], centre)
    return mc.StudentT(centre, mc.Metric.from_curvature(curvature), _PROPOSAL_FREEDOM)


def _target(posterior: Posterior, mapper: Mapper = map) -> LogDensity:
    return in_blocks(posterior.log_density, mapper, rows=64)


def _fitted_proposal(
    posterior: Posterior, mode: Array, rng: Generator, budget: Budget
) -> mc.StudentT:
    budget.progress(Status("Warming up"))
    first = laplace(posterior, mode, _PROPOSAL_FREEDOM)
    return mc.adapt_proposal(_target(posterior, budget.mapper), first, rng)


def _run(
    kernel: Kernel, rngs: list[Generator], state: State, check: Check, budget: Budget,
    tuning: dict[str, Any],
) -> Run:  # fmt: skip
    # A kernel whose warm-up was cut short is not the one that an unbroken run would have.
    budget = replace(budget, store=NOWHERE) if budget.is_spent else budget
    chains = mc.run_chains(kernel, rngs, state, check, budget.draws, budget)
    stats = {"lp": chains.log_density, "acceptance_rate": chains.acceptance}
    return Run(chains.position, stats | {"diverging": chains.diverged}, tuning)


def _grow(
    sample: Callable[[int, Generator], Weighted],
    rngs: list[Generator],
    check: Check,
    budget: Budget,
) -> Run:
    """Independent runs of ever more weighted draws, until they are sound and agree."""
    count = budget.draws or _FIRST_POPULATION
    while True:
        runs: list[Weighted] = []
        started = time.monotonic()
        for rng in rngs:
            budget.progress(Status("Sampling", len(runs) / len(rngs), f"{count} draws a run"))
            runs.append(sample(count, rng))
        out_of_time = 3 * time.monotonic() - 2 * started > budget.deadline
        last = budget.draws is not None or out_of_time or 2 * count > _LARGEST_POPULATION
        joined = Weighted(
            *map(np.concatenate, zip(*((r.position, r.log_weight) for r in runs), strict=True))
        )
        if last or joined.is_sound or joined.ess < _HOPELESS:
            joined.require_sound()
            kept = min(count, _MOST_KEPT)
            position = np.array(
                [run.choose(rng, kept) for run, rng in zip(runs, rngs, strict=True)]
            )
            if last or check(position).converged:
                return Run(
                    position,
                    {},
                    {"weights_ess": joined.ess, "pareto_k": max(joined.pareto_k, -1.0)},
                )
        count *= 2
