"""Our default sampler and nutpie, each run on one posterior to 1,000 effective draws.

The effective size is the bulk one of the worst quantity that is monitored. The clock starts after
the fit, which both share, and includes warm-up. Diagnostics are worked out afterwards, on ever
longer beginnings of the chains, and a run's time is that of the first one that is enough.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import nutpie
from arviz_stats.base import array_stats
from baselines import on_cholmod
from nutpie.compiled_pyfunc import from_pyfunc
from threadpoolctl import threadpool_limits

import eitbayes as eb
from eitbayes.cores import core_count
from eitbayes.inference.quantities import monitored
from eitbayes.inference.samplers import hamiltonian
from eitbayes.montecarlo import Budget
from eitbayes.parallel.resources import resources
from eitbayes.progress import silent

ENOUGH = 1000
TUNE = 300  # nutpie's own default


def finish(analysis, positions, clock):
    """The seconds to `ENOUGH`, or None, and the effective size then or at the end."""
    quantities = monitored(analysis.quantities.of(positions), [], analysis.quantities.kind)
    quantities = np.moveaxis(quantities, -1, 0)[np.ptp(quantities, axis=(0, 1)) > 0]
    for draws in np.unique(np.geomspace(max(len(clock) // 4, 8), len(clock), 16).astype(int)):
        effective = array_stats.ess(quantities[..., :draws], method="bulk").min()
        if effective >= ENOUGH:
            return clock[draws - 1], effective
    return None, effective


def ours(recording, seed, draws=300):
    analysis, times = eb.posterior(*recording, prior="smooth")._analysis, [(0, 0)]

    def progress(status):
        if status.stage == "Warming up":
            times[0] = (0, time.perf_counter() - start)
        else:
            times.append((status.done * draws, time.perf_counter() - start))

    with resources(silent) as mapper:
        # Idle workers end while nutpie runs. Its clock leaves out starting processes, so ours does.
        hamiltonian(
            analysis.fit.posterior, analysis.fit.modes, None, Budget(draws=8, mapper=mapper)
        )
        start, budget = time.perf_counter(), Budget(seed, 16, draws, np.inf, mapper, progress)
        positions = hamiltonian(analysis.fit.posterior, analysis.fit.modes, None, budget).position
    found = finish(analysis, positions, np.interp(1 + np.arange(draws), *np.transpose(times)))
    return found if found[0] else ours(recording, seed, 2 * draws)


def theirs(recording, low_rank, seconds, seed):
    """One chain for each core, in its own process so that none waits for Python."""
    with ProcessPoolExecutor(core_count(), get_context("spawn")) as pool:
        seeds = range(seed * core_count(), (seed + 1) * core_count())
        chains = list(pool.map(partial(chain, recording, low_rank, seconds), seeds))
    if (draws := min(len(clock) for _, clock in chains)) < 8:
        return None, 0.0
    positions, clocks = (np.array([each[part][:draws] for each in chains]) for part in (0, 1))
    return finish(eb.posterior(*recording, prior="smooth")._analysis, positions, clocks.max(axis=0))


def chain(recording, low_rank, seconds, seed):
    """The draws after warm-up, and when each was made. It starts at the MAP."""
    model = eb.posterior(*recording, prior="smooth")
    mode, posterior = model.mode, on_cholmod(model._posterior, "simplicial")

    def log_density(position):
        value, gradient = posterior.log_density_and_gradient(position[None])
        return (value[0], gradient[0]) if np.isfinite(value[0]) else (-np.inf, 0 * position)

    def kept(position):
        return {"position": position.copy(), "clock": np.array([time.perf_counter() - start])}

    compiled = from_pyfunc(
        model.size, lambda: log_density, lambda *seeds: kept, [np.dtype(float)] * 2,
        [(model.size,), (1,)], ["position", "clock"],
        make_initial_point_fn=lambda own: np.random.default_rng(own).normal(mode, 1e-3),
    )  # fmt: skip
    with threadpool_limits(1):
        start = time.perf_counter()
        running = nutpie.sample(
            compiled, draws=20_000, tune=TUNE, chains=1, seed=seed, progress_bar=False,
            blocking=False, low_rank_modified_mass_matrix=low_rank, save_warmup=False,
        )  # fmt: skip
        time.sleep(seconds)
        draws = running.abort().posterior
    return draws["position"].values[0], draws["clock"].values[0, :, 0]
