"""The main job: a recording in, a result out."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.climb import FEW_PARAMETERS
from eitbayes.inference.estimate import Estimate, laplace_estimate, map_estimate, sampled_estimate
from eitbayes.inference.fit import improved_by
from eitbayes.inference.samplers import Budget, default_sampler
from eitbayes.inference.unregularised import least_squares, maximum_likelihood
from eitbayes.model.factors import Factor
from eitbayes.parallel.checkpoint import open_store
from eitbayes.parallel.resources import resources
from eitbayes.parallel.workers import Scheduler
from eitbayes.priors.inclusions.slots import Inclusions
from eitbayes.progress import Progress, Status, silent
from eitbayes.study.analysis import Analysis, FrozenNoise, NoiseLike, PriorLike
from eitbayes.study.assemble import assemble
from eitbayes.study.load import Data, load_pair
from eitbayes.study.options import Options
from eitbayes.study.result import Result
from eitbayes.study.setups import SetupLike

_LAPLACE_DRAWS = 2000


def reconstruct(
    data: Data,
    setup: SetupLike | Mesh | None = None,
    reference: Data | None = None,
    *,
    protocol: Protocol | None = None,
    prior: PriorLike | None = None,
    noise: NoiseLike | None = None,
    contact_impedance: ArrayLike | None = None,
    method: str = "mcmc",
    sampler: str | None = None,
    seed: int = 0,
    chains: int = 16,
    draws: int | None = None,
    max_time: float = 600.0,
    sensitivity: bool = False,
    weights: ArrayLike | None = None,
    penalty: Factor | None = None,
    checkpoint: str | Path | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Result:
    """The conductivity inside a body, with its uncertainty.

    Args:
        data, setup, protocol: The recording, as for `load`.
        reference: A recording of the same body when uniform.
        prior: A kind of prior, a dictionary of changes to the set-up's [prior] table, or a `Prior`.
        noise: A covariance in V² (a scalar, a diagonal or a matrix), a `Noise`, a `NoiseDensity`,
            or another result's `noise`. By default it is estimated, as is the model's error.
        contact_impedance: Known values in Ω·m², a scalar or (L,). By default they are unknowns.
        method: "mcmc" samples the posterior, "laplace" approximates it, and "map" finds its mode.
            "ml" and "least-squares" fit best within the prior's allowed set.
        sampler: "hmc", "random-walk", "independence", "importance", "sir", "rejection" or "smc".
        seed, chains: Together they fix the draws.
        draws: Keep exactly this many a chain, in place of running until converged.
        max_time: Seconds of sampling after which the run stops, converged or not.
        sensitivity: Also find the MAP with the prior's length and contrast halved and doubled.
        weights, penalty: W in 1/V², and a factor such as `Penalty`, for least squares.
        checkpoint: A folder in which chains are kept as they run. A run that finds its own there
            goes on from them, and one that finds another's is refused.
        scheduler: A Dask scheduler's address, or a client. By default this machine's cores work.
        progress: Called with a `Status` as the work goes on.

    A run that does not converge or does not fit still returns: see `Result.has_answer`.
    """
    options = Options.checked(
        {"method": method, "sampler": sampler, "seed": seed, "chains": chains, "draws": draws}
        | {"max_time": max_time, "sensitivity": sensitivity},
        "options",
    )
    if (weights is not None or penalty) and options.method != "least-squares":
        raise InputError(f"weights and a penalty need the method least-squares, found {method}")
    recording, empty = load_pair(data, setup, reference, protocol)
    with resources(progress, scheduler) as mapper:
        progress(Status("Fitting"))
        analysis = Analysis(recording, empty, prior, noise, contact_impedance, mapper)
        run = analysis.fingerprint(options.model_dump(exclude={"max_time"}))
        store = open_store(checkpoint, run)
        budget = Budget(seed, chains, draws, max_time, mapper, progress, store)
        frozen, fits = FrozenNoise(analysis.fit), not analysis.verdict.causes
        variants = analysis.sensitivity() if sensitivity and fits else {}
        if fits and options.method == "ml":
            analysis.use(maximum_likelihood(analysis.fitter, analysis.fit))
        elif fits and options.method == "least-squares":
            analysis.use(least_squares(analysis.fitter, analysis.fit, weights, penalty))
            analysis.repeatable &= weights is None and penalty is None
        estimate = _estimate(analysis, options, budget.restarted()) if fits else Estimate([])
        stated = options.model_dump() | {"fingerprint": run}
        return Result(assemble(analysis, estimate, stated, variants), frozen)


def _estimate(analysis: Analysis, options: Options, budget: Budget) -> Estimate:
    fit, quantities = analysis.fit, analysis.quantities
    if options.method == "laplace":
        rng = np.random.default_rng(options.seed)
        return laplace_estimate(fit, quantities, rng, options.draws or _LAPLACE_DRAWS)
    if options.method != "mcmc":
        return map_estimate(fit, quantities)
    sampler = options.sampler or default_sampler(fit.posterior)
    if isinstance(fit.posterior.prior.parameterisation, Inclusions):
        if options.sampler not in (None, "hmc"):
            raise InputError(f"the inclusions prior needs the hmc sampler, found {sampler}")
        budget.progress(Status("Exploring"))
        rng = np.random.default_rng(options.seed)
        analysis.use(fit := analysis.fitter.surveyed(fit, rng, analysis.frozen))
        quantities = analysis.quantities
    estimate = sampled_estimate(fit, quantities, sampler, budget)
    if estimate.theta is not None and fit.posterior.prior.size <= FEW_PARAMETERS:
        analysis.use(improved_by(fit, estimate.theta))
    return estimate
