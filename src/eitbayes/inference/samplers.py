"""Each Monte Carlo method, set up and tuned for a posterior."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes import montecarlo as mc
from eitbayes.arrays import Array
from eitbayes.errors import InputError, SamplingError
from eitbayes.inference.starts import dispersed_starts, laplace
from eitbayes.model.posterior import Posterior, prior_expansion
from eitbayes.montecarlo.blocks import Mapper, in_blocks
from eitbayes.montecarlo.chain import Kernel, LogDensity, State
from eitbayes.montecarlo.diagnostics import MIN_ESS, SUPERCHAINS, Diagnostics
from eitbayes.montecarlo.hmc import Guide
from eitbayes.montecarlo.importance import Weighted
from eitbayes.montecarlo.rejection import BoundViolatedError
from eitbayes.montecarlo.store import NOWHERE, Store
from eitbayes.montecarlo.warmup import WINDOWS
from eitbayes.priors.inclusions.layout import Layout
from eitbayes.priors.inclusions.reversible_jump import jumping_kernel
from eitbayes.progress import Progress, Status, silent

Check = Callable[[Array], Diagnostics]  # of positions (chain, draw, parameter)

_PROPOSAL_FREEDOM = 8.0
_FIRST_POPULATION = 600  # of each independent run
_LARGEST_POPULATION = 80_000
_MOST_KEPT = 4000
_HOPELESS = 8  # effective draws
_BOUND_MARGIN = 0.5  # in log density
_FEW_WINDOWS = (10, 8, 12)  # of warm-up, where the curvature leaves the draws little to correct
_ROUGH_ENOUGH = 0.2  # the error of a gradient, in log density for each standard deviation


@dataclass(frozen=True)
class Budget:
    """How much to sample, and on what."""

    seed: int = 0
    chains: int = 16
    draws: int | None = None  # of each chain; None means until converged
    seconds: float = 600.0
    mapper: Mapper = field(default=map)
    progress: Progress = silent
    store: Store = NOWHERE
    started: float = field(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        """By `time.monotonic`."""
        return self.started + self.seconds

    def restarted(self) -> "Budget":
        """With its clock started now."""
        return replace(self, started=time.monotonic())

    def streams(self, count: int) -> list[Generator]:
        """Independent random streams."""
        return np.random.default_rng(self.seed).spawn(count)


class Run(NamedTuple):
    """Equally weighted draws."""

    position: Array  # (chain, draw, parameter); a weighted method's chains are independent runs
    stats: dict[str, Array]  # each (chain, draw)
    tuning: dict[str, Any]


def hamiltonian(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Hamiltonian Monte Carlo, with a metric from the Gauss–Newton curvature."""
    if not posterior.has_gradient:
        raise InputError("the hmc sampler needs gradients, and this prior or noise gives none")
    own, *rngs = budget.streams(budget.chains + 1)
    starts = dispersed_starts(posterior, mode, own, budget.chains, budget.mapper)
    curvatures = list(budget.mapper(posterior.curvature, np.unique(starts, axis=0)))
    metric = mc.Metric.from_curvature(np.mean(curvatures, axis=0))
    kernel = mc.Hamiltonian(
        posterior.log_density_and_gradient, metric, 0.1, 2.0, mapper=budget.mapper
    )
    kernel = _guided(kernel, posterior, posterior.box.position(mode)[None])
    windows = _FEW_WINDOWS if posterior.prior.is_gaussian else WINDOWS
    return _warm_up_and_run(kernel, rngs, starts, posterior, check, budget, windows)


def jumping(posterior: Posterior, layouts: list[Layout], check: Check, budget: Budget) -> Run:
    """For inclusions: trajectories within a layout, and jumps that change it."""
    own, *rngs = budget.streams(budget.chains + 1)
    kernel, starts = jumping_kernel(posterior, layouts, own, budget.chains, budget.mapper)
    kernel = _guided(kernel, posterior, starts)
    return _warm_up_and_run(kernel, rngs, starts, posterior, check, budget)


def random_walk(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Metropolis–Hastings with Gaussian steps."""
    deadline, (own, *rngs) = budget.deadline, budget.streams(budget.chains + 1)
    budget.progress(Status("Warming up"))
    starts = dispersed_starts(posterior, mode, own, budget.chains, budget.mapper)
    metric = laplace(posterior, mode).metric
    kernel, state = mc.tune_random_walk(_target(posterior, budget), metric, rngs, starts, deadline)
    return _run(kernel, rngs, state, check, budget, {})


def independence(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Metropolis–Hastings with fresh draws of a fitted t."""
    own, *rngs = budget.streams(budget.chains + 1)
    proposal = _fitted_proposal(posterior, mode, own, budget)
    kernel = mc.Metropolis(_target(posterior, budget), mc.Independent(proposal))
    state = kernel.state(dispersed_starts(posterior, mode, own, budget.chains, budget.mapper))
    for _ in range(50):
        state = kernel(rngs, state)[0]
    return _run(kernel, rngs, state, check, budget, {})


def importance(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Importance sampling from a fitted t. The stored draws are resampled by their weights."""
    own, *rngs = budget.streams(SUPERCHAINS + 1)
    target, proposal = _target(posterior, budget), _fitted_proposal(posterior, mode, own, budget)
    return _grow(
        lambda count, rng: mc.importance_sample(target, proposal, count, rng), rngs, check, budget
    )


def rejection(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Rejection from a fitted t. A violated bound is raised, and all starts again."""
    own, *rngs = budget.streams(SUPERCHAINS + 1)
    target, proposal = _target(posterior, budget), _fitted_proposal(posterior, mode, own, budget)
    pilot = mc.importance_sample(target, proposal, 10_000, own)
    pilot.require_sound()
    bound, count = pilot.log_weight.max() + _BOUND_MARGIN, budget.draws or MIN_ESS
    while time.monotonic() < budget.deadline:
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


def sequential(posterior: Posterior, mode: Array, check: Check, budget: Budget) -> Run:
    """Tempered sequential Monte Carlo from the prior's shape. It needs no mode."""
    target, base = _target(posterior, budget), prior_shape(posterior)
    return _grow(
        lambda count, rng: mc.tempered_smc(target, base, count, rng, budget.deadline),
        budget.streams(SUPERCHAINS), check, budget,
    )  # fmt: skip


SAMPLERS: dict[str, Callable[[Posterior, Array, Check, Budget], Run]] = {
    "hmc": hamiltonian,
    "random-walk": random_walk,
    "independence": independence,
    "importance": importance,
    "sir": importance,
    "rejection": rejection,
    "smc": sequential,
}


def default_sampler(posterior: Posterior) -> str:
    """The sampler that suits a posterior."""
    return "hmc" if posterior.has_gradient else "random-walk"


def prior_shape(posterior: Posterior) -> mc.StudentT:
    """A Gaussian of positions that is the prior itself, but for any factors."""
    predictor = posterior.predictor
    if posterior.prior.parameterisation.is_standard:
        return mc.gaussian(np.zeros(posterior.size), np.eye(posterior.size))
    centre = posterior.box.position(predictor.start)
    curvature = posterior.box.curvature(lambda theta: prior_expansion(predictor, theta)[1], centre)
    return mc.StudentT(centre, mc.Metric.from_curvature(curvature), _PROPOSAL_FREEDOM)


def _target(posterior: Posterior, budget: Budget) -> LogDensity:
    return in_blocks(posterior.log_density, budget.mapper, rows=64)


def _fitted_proposal(
    posterior: Posterior, mode: Array, rng: Generator, budget: Budget
) -> mc.StudentT:
    budget.progress(Status("Warming up"))
    first = laplace(posterior, mode, _PROPOSAL_FREEDOM)
    return mc.adapt_proposal(_target(posterior, budget), first, rng)


def _warm_up_and_run(
    kernel: mc.Hamiltonian, rngs: list[Generator], starts: Array, posterior: Posterior,
    check: Check, budget: Budget, windows: tuple[int, ...] = WINDOWS,
) -> Run:  # fmt: skip
    kernel, state = mc.warm_up(
        kernel, rngs, kernel.state(starts), posterior.curvature,
        budget.deadline, budget.progress, budget.store, windows,
    )  # fmt: skip
    tuning = {"step_size": float(np.median(kernel.step_size)), "duration": kernel.duration}
    return _run(kernel, rngs, state, check, budget, tuning)


def _guided(kernel: mc.Hamiltonian, posterior: Posterior, typical: Array) -> mc.Hamiltonian:
    """Steered in single precision, unless the readings are so exact that its rounding shows."""
    error = posterior.rough_gradient(typical) - posterior.log_density_and_gradient(typical)[1]
    white = kernel.metric.times(error, lambda each: each.root, kernel.metric.region(typical))
    if not np.linalg.norm(white, axis=1).max() < _ROUGH_ENOUGH:
        return kernel
    return replace(kernel, guide=Guide(posterior.log_density, posterior.rough_gradient))


def _run(
    kernel: Kernel, rngs: list[Generator], state: State, check: Check, budget: Budget,
    tuning: dict[str, Any],
) -> Run:  # fmt: skip
    # A kernel whose warm-up was cut short is not the one that an unbroken run would have.
    store = budget.store if time.monotonic() < budget.deadline else NOWHERE
    chains = mc.run_chains(
        kernel, rngs, state, check, budget.draws, budget.deadline, budget.progress, store
    )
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
