"""Sampling the posterior until everything that is reported has converged."""

import time
from dataclasses import dataclass, replace

import numpy as np

from eitbayes.arrays import Array
from eitbayes.inference.estimate import Estimate, laplace_positions
from eitbayes.inference.fit import Fit
from eitbayes.inference.quantities import Quantities, monitored
from eitbayes.montecarlo.chain import State
from eitbayes.montecarlo.diagnostics import (
    SUPERCHAINS,
    Diagnostics,
    diagnose,
    diagnose_suspects,
    superchain_of,
)
from eitbayes.montecarlo.hmc import Hamiltonian
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.parallel import Mapper
from eitbayes.montecarlo.run import run_chains
from eitbayes.montecarlo.warmup import warm_up
from eitbayes.progress import Progress


@dataclass(frozen=True)
class Budget:
    """How much to sample, and on what."""

    seed: int
    chains: int
    draws: int | None  # of each chain; None means until converged
    seconds: float
    mapper: Mapper
    progress: Progress


class Monitor:
    """Judges draws, cheaply where they plainly fail, and remembers its last full judgement."""

    def __init__(self, fit: Fit, quantities: Quantities):
        self._box, self._quantities = fit.posterior.box, quantities
        self._last: tuple[Array, Estimate] | None = None

    def check(self, positions: Array) -> Diagnostics:
        """Diagnostics of positions (chain, draw, parameter), complete only if they pass."""
        values = self._quantities.of(self._box.parameters(positions))
        quick = diagnose_suspects(monitored(values, []))
        return (quick.converged and self.estimate(positions).diagnostics) or quick

    def estimate(self, positions: Array) -> Estimate:
        """The draws with their objects and diagnostics."""
        if self._last is None or not np.array_equal(self._last[0], positions):
            theta = self._box.parameters(positions)
            values = self._quantities.of(theta)
            objects = self._quantities.objects(values)
            diagnostics = diagnose(monitored(values, objects))
            failure = None if diagnostics.converged else "The chains did not converge."
            self._last = positions, Estimate(objects, theta, values, diagnostics, failure=failure)
        return self._last[1]


def sample_hamiltonian(fit: Fit, quantities: Quantities, budget: Budget) -> Estimate:
    """Hamiltonian Monte Carlo, from four draws of the Laplace approximation.

    The posterior is curved, so those starts lie far outside its bulk, and far apart.
    """
    posterior, deadline = fit.posterior, time.monotonic() + budget.seconds
    own, *rngs = np.random.default_rng(budget.seed).spawn(budget.chains + 1)
    starts = laplace_positions(fit, own, SUPERCHAINS)
    curvature = sum(budget.mapper(posterior.curvature, starts)) / SUPERCHAINS
    target = posterior.log_density_and_gradient
    kernel = Hamiltonian(target, Metric.from_curvature(curvature), 0.1, 2.0, mapper=budget.mapper)
    positions = starts[superchain_of(budget.chains)]
    state = State(positions, *target(positions))
    kernel, state = warm_up(
        kernel, rngs, state, posterior.curvature, deadline=deadline, progress=budget.progress
    )
    monitor = Monitor(fit, quantities)
    chains = run_chains(kernel, rngs, state, monitor.check, budget.draws, deadline, budget.progress)
    stats = {"lp": chains.log_density, "acceptance_rate": chains.acceptance}
    return replace(
        monitor.estimate(chains.position),
        sample_stats=stats | {"diverging": chains.diverged},
        sampler={
            "name": "hmc",
            "step_size": float(np.median(kernel.step_size)),
            "duration": kernel.duration,
            "solves": posterior.predictor.solves,
        },
    )
