"""Whether chains have converged. The statistics are those of arviz-stats."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array, Indices
from eitbayes.montecarlo.blocks import Mapper, in_blocks

SUPERCHAINS = 4
MIN_ESS = 400
MAX_R_HAT = 1.05
MAX_NESTED_R_HAT = 1.01
MAX_PARETO_K = 0.7
_SUSPECTS = 3
_AT_ONCE = 32  # quantities for each task


class Diagnostics(NamedTuple):
    """One value for each distinct quantity that varies."""

    r_hat: Array
    nested_r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    @property
    def ess_min(self) -> float:
        """The smallest bulk or tail effective sample size."""
        return float(np.minimum(self.ess_bulk, self.ess_tail).min())

    @property
    def converged(self) -> bool:
        """Every quantity passes every test. A NaN fails."""
        return bool(
            self.ess_min >= MIN_ESS
            and self.r_hat.max() <= MAX_R_HAT
            and self.nested_r_hat.max() <= MAX_NESTED_R_HAT
        )


def superchain_of(chains: int) -> Indices:
    """The group (chain,) of each chain: four equal ones if possible, or else one for each chain.

    The chains of a group share a starting point.
    """
    groups = chains if chains % SUPERCHAINS else SUPERCHAINS
    return np.repeat(np.arange(groups), chains // groups)


def diagnose(draws: Array, mapper: Mapper = map) -> Diagnostics:
    """Diagnostics of (chain, draw, quantity). Constant or repeated quantities are skipped."""
    if len(series := _varying(draws)) == 0:  # Nothing moved at all.
        return Diagnostics(*np.full((4, 1), np.nan))
    return Diagnostics(*in_blocks(_statistics, mapper, _AT_ONCE)(series))


@np.errstate(all="ignore")
def _statistics(series: Array) -> tuple[Array, ...]:
    """The library's defaults. It would rank each quantity five times, and one by one."""
    stats, half, groups = _stats(), series.shape[2] // 2, np.tile(superchain_of(series.shape[1]), 2)
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    scores = np.array([_normal_scores(each) for each in (split, _folded(split))])
    return (
        stats.rhat(scores, method="identity").max(axis=0),
        stats.rhat_nested(scores, groups, method="identity").max(axis=0),
        stats.ess(scores[0], method="identity"),
        stats.ess(series, method="tail", prob=(0.05, 0.95)),
    )


def _normal_scores(series: Array) -> Array:
    """From the ranks of each quantity's draws (quantity, chain, draw). Ties share their rank."""
    flat = series.reshape(len(series), -1)
    count, order = flat.shape[1], flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    starts = np.flatnonzero(np.diff(ordered, axis=1, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=flat.size)
    by_twice_rank = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    found = np.repeat(by_twice_rank[2 * (starts % count) + lengths - 1], lengths)
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, found.reshape(flat.shape), axis=1)
    scores[np.isnan(ordered[:, -1])] = np.nan
    return scores.reshape(series.shape)


def _folded(series: Array) -> Array:
    return np.abs(series - np.median(series, axis=(1, 2), keepdims=True))


def diagnose_unless_hopeless(draws: Array, mapper: Mapper = map) -> Diagnostics:
    """Diagnostics that are complete only if they pass."""
    quick = diagnose_suspects(draws)
    return diagnose(draws, mapper) if quick.converged else quick


def diagnose_suspects(draws: Array) -> Diagnostics:
    """Diagnostics of the few quantities that look worst: a quick way to rule convergence out."""
    series, groups = _varying(draws), superchain_of(len(draws))
    if len(series) <= 4 * _SUSPECTS:
        return diagnose(draws)
    suspects = []
    for values in (series, _folded(series)):
        by_chain = _normal_scores(values).mean(axis=2)
        by_group = by_chain.reshape(len(series), groups.max() + 1, -1).mean(axis=2)
        suspects += [each.var(axis=1).argsort()[-_SUSPECTS:] for each in (by_chain, by_group)]
    return diagnose(np.moveaxis(series[np.unique(suspects)], 0, -1))


def monte_carlo_error(draws: Array) -> Array:
    """The standard error of the mean of (chain, draw, ...), allowing for autocorrelation."""
    with np.errstate(all="ignore"):
        error = _stats().mcse(draws, chain_axis=0, draw_axis=1)
    return np.where(np.ptp(draws, axis=(0, 1)) == 0, 0.0, error)


def autocorrelation(draws: Array) -> Array:
    """ρ at each lag, (draw, ...), of (chain, draw, ...). The autocorrelation time is 1 + 2Σρ."""
    return _stats().autocorr(np.moveaxis(draws, 1, -1)).mean(axis=0).T


def pareto_k(log_weight: Array) -> float:
    """The shape of the tail of importance weights. It is negative if they are bounded."""
    finite = log_weight[np.isfinite(log_weight)]
    if len(finite) < 25:
        return np.inf
    if np.ptp(np.sort(finite)[-len(finite) // 50 - 5 :]) < 1e-9:  # The largest are all equal.
        return -np.inf
    with np.errstate(all="ignore"):
        weight = np.exp(finite - finite.max())[None]
        return float(_stats().pareto_khat(weight, r_eff=1.0, tail="right"))


def _varying(draws: Array) -> Array:
    series = np.moveaxis(draws, -1, 0)[np.ptp(draws, axis=(0, 1)) != 0]
    return series[list({each.tobytes(): index for index, each in enumerate(series)}.values())]


def _stats() -> Any:
    # Imported late: it takes a second, and a MAP estimate never needs it.
    from arviz_stats.base import array_stats

    return array_stats
