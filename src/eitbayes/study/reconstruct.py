"""The main job: a recording in, a result out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.estimate import (
    Estimate,
    completed,
    improved_by,
    laplace_estimate,
    map_estimate,
    sampled_estimate,
)
from eitbayes.inference.fit import Fit
from eitbayes.inference.mixture import mixed
from eitbayes.inference.samplers import chosen_sampler
from eitbayes.inference.unregularised import least_squares, maximum_likelihood
from eitbayes.model.error_term import ErrorTerm
from eitbayes.model.factors import Factor
from eitbayes.model.forward_map import ForwardMap
from eitbayes.model.unknown import Unknown
from eitbayes.montecarlo.budget import Budget
from eitbayes.parallel.checkpoint import open_store
from eitbayes.parallel.resources import resources
from eitbayes.parallel.workers import Scheduler
from eitbayes.progress import Progress, Status, silent
from eitbayes.study.analysis import Analysis, Choice, analyse
from eitbayes.study.assemble import assemble
from eitbayes.study.assumptions import Assumptions, FrozenNoise, NoiseLike, PriorLike
from eitbayes.study.calibrate import CalibrationLike, as_calibration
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
    unknowns: Sequence[Unknown] = (),
    errors: Sequence[ErrorTerm] = (),
    forward: ForwardMap | None = None,
    calibration: CalibrationLike | None = None,
    method: str = "mcmc",
    sampler: str | None = None,
    seed: int = 0,
    chains: int = 16,
    draws: int | None = None,
    max_time: float = 600.0,
    sensitivity: bool = False,
    anyway: bool = False,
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
        unknowns, errors, forward: Parts of the model that are your own. See docs/extending.md.
        calibration: The rig's shape, from `calibrate` or its file. By default it is fitted here.
        method: "mcmc" samples the posterior, "laplace" approximates it, and "map" finds its mode.
            "ml" and "least-squares" fit best within the prior's allowed set.
        sampler: "hmc", "random-walk", "independence", "importance", "sir", "rejection" or "smc".
        seed, chains: Together they fix the draws.
        draws: Keep exactly this many a chain, in place of running until converged.
        max_time: Seconds of sampling after which the run stops, converged or not.
        sensitivity: Also find the MAP with the prior's length and contrast halved and doubled.
        anyway: Fit and sample even if the model does not fit, and give the result `anyway()`.
        weights, penalty: W in 1/V², and a factor such as `Penalty`, for least squares.
        checkpoint: A folder in which chains are kept as they run. A run that finds its own there
            goes on from them, and one that finds another's is refused.
        scheduler: A Dask scheduler's address, or a client. By default this machine's cores work.
        progress: Called with a `Status` as the work goes on.

    A run that does not converge or does not fit still returns: see `Result.has_answer`.
    """
    options = Options.checked(
        {"method": method, "sampler": sampler, "seed": seed, "chains": chains, "draws": draws}
        | {"max_time": max_time, "sensitivity": sensitivity, "anyway": anyway},
        "options",
    )
    if (weights is not None or penalty) and options.method != "least-squares":
        raise InputError(f"weights and a penalty need the method least-squares, found {method}")
    recording, empty = load_pair(data, setup, reference, protocol)
    assumptions = Assumptions(
        prior, noise, contact_impedance, unknowns, errors, forward, as_calibration(calibration)
    )
    with resources(progress, scheduler) as mapper:
        progress(Status("Fitting"))
        budget = Budget(seed, chains, draws, max_time, mapper, progress)
        analysis = analyse(recording, empty, assumptions, budget, anyway, _choice(options))
        if options.method != "mcmc":
            analysis = analysis.under_its_leader()
        run = analysis.fingerprint(options.model_dump(exclude={"max_time"}))
        budget = replace(budget, store=open_store(checkpoint, run))
        stated = options.model_dump() | {"fingerprint": run}
        stated |= {"repeatable": False} if weights is not None or penalty else {}
        fit, estimate, variants = analysis.fit, Estimate([]), {}
        if anyway or not analysis.verdict.causes:
            variants = analysis.sensitivity() if sensitivity else {}
            fit, estimate = _infer(analysis, options, budget.restarted(), weights, penalty)
        reported = analysis if fit is analysis.fit else replace(analysis, fit=fit)
        result = Result(assemble(reported, estimate, stated, variants), FrozenNoise(analysis.fit))
    return result.anyway() if anyway else result


def _infer(
    analysis: Analysis, options: Options, budget: Budget,
    weights: ArrayLike | None, penalty: Factor | None,
) -> tuple[Fit, Estimate]:  # fmt: skip
    """The fit whose mode is reported, and what the method gives."""
    fit, quantities = analysis.fit, analysis.quantities
    if options.method == "mcmc":
        shares = [each for each in analysis.rivals if each.weight > 0]
        analyses = [replace(analysis, fit=each.fit) for each in shares if each.fit] or [analysis]
        stores = [budget.store, *(budget.store.within(x.settings.name) for x in shares[1:])]
        parts = [
            _sampled(each, options, replace(budget, store=store))
            for each, store in zip(analyses, stores, strict=True)
        ]
        estimate = mixed(
            parts, [each.quantities for each in analyses], [each.weight for each in shares]
        )
        return fit if estimate.theta is None else improved_by(fit, estimate.theta), estimate
    if options.method == "laplace":
        rng = np.random.default_rng(options.seed)
        estimate = laplace_estimate(fit, quantities, rng, options.draws or _LAPLACE_DRAWS)
        return fit, completed(estimate, fit, quantities)
    if options.method == "ml":
        fit = maximum_likelihood(analysis.calibrator, fit)
    elif options.method == "least-squares":
        fit = least_squares(analysis.calibrator, fit, weights, penalty)
    return fit, map_estimate(fit, replace(analysis, fit=fit).quantities)


def _sampled(analysis: Analysis, options: Options, budget: Budget) -> Estimate:
    fit, quantities = analysis.fit, analysis.quantities
    sampler = chosen_sampler(fit.posterior, options.sampler)
    return completed(sampled_estimate(fit, quantities, sampler, budget), fit, quantities)


def _choice(options: Options) -> Choice:
    """Least squares and the sensitivity are of one stated field, and only hmc can count objects."""
    if options.sensitivity or options.method in ("ml", "least-squares"):
        return "none"
    return "all" if options.sampler in (None, "hmc") else "fields"
