"""Integrators, kernels, warm-up and diagnostics for any log density. Knows nothing of EIT."""

from eitbayes.montecarlo.anneal import anneal
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.chain import normal_like
from eitbayes.montecarlo.diagnostics import (
    Diagnostics,
    autocorrelation,
    diagnose,
    monte_carlo_error,
)
from eitbayes.montecarlo.distributions import StudentT, Uniform, gaussian
from eitbayes.montecarlo.hmc import Hamiltonian
from eitbayes.montecarlo.importance import adapt_proposal, importance_sample
from eitbayes.montecarlo.integrate import integrate
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.metropolis import Independent, Metropolis, RandomWalk, tune_random_walk
from eitbayes.montecarlo.rejection import rejection_sample
from eitbayes.montecarlo.run import run_chains
from eitbayes.montecarlo.smc import tempered_smc
from eitbayes.montecarlo.warmup import metric_tuner, warm_up

__all__ = [
    "Budget", "Diagnostics", "Hamiltonian", "Independent", "Metric", "Metropolis", "RandomWalk",
    "StudentT", "Uniform", "adapt_proposal", "anneal", "autocorrelation", "diagnose", "gaussian",
    "importance_sample", "integrate", "metric_tuner", "monte_carlo_error", "normal_like",
    "rejection_sample", "run_chains", "tempered_smc", "tune_random_walk", "warm_up",
]  # fmt: skip
