"""Running a fixed kernel until its draws converge."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.montecarlo.advance import advance, stacked, state_of, unstacked
from eitbayes.montecarlo.budget import UNLIMITED, Budget
from eitbayes.montecarlo.chain import Kernel, State, Streams
from eitbayes.montecarlo.diagnostics import MAX_NESTED_R_HAT, MIN_ESS, Diagnostics
from eitbayes.montecarlo.store import Fields
from eitbayes.progress import Status

MIN_DRAWS = 8
_FIRST_CHECK = 1200  # draws of all chains; nested R-hat seldom passes with fewer
_CHECK_GROWTH = 1.15
_TASK_SECONDS = 0.5  # between looks at the clock; the draws do not depend on it
_STUCK = 1e-6  # chains that never had a better chance to move never will
_MAX_KEPT = 4800  # draws of all chains; past this they are thinned, which bounds the memory
_COUNTS = ("iteration", "thinning", "divergences", "next_check")


class Chains(NamedTuple):
    """The kept draws."""

    position: Array  # (chain, draw, parameter)
    log_density: Array  # (chain, draw)
    acceptance: Array  # (chain, draw)
    diverged: Mask  # (chain, draw)


def run_chains(
    kernel: Kernel, rngs: Streams, state: State, check: Callable[[Array], Diagnostics],
    draws: int | None = None, budget: Budget = UNLIMITED,
) -> Chains:  # fmt: skip
    """Keep `draws` draws a chain or, if that is None, go on until `check(positions)` passes.

    Checks fall at fixed iterations, so timing changes the draws only if the `budget` is spent,
    which stops the run. Chains that accept nothing stop it too. The run goes on from whatever
    the budget's store has kept.
    """
    chains, kept = len(state.position), list[Fields]()
    iteration, thinning, diverged, next_check = 0, 1, 0, max(_FIRST_CHECK // chains, 4 * MIN_DRAWS)
    expected, health = float(draws or 2 * next_check), ""
    pace, most_kept = 1, 2 * max(_MAX_KEPT // (2 * chains), MIN_DRAWS)
    if stored := budget.store.load("chains", rngs):
        iteration, thinning, diverged, next_check = (int(stored[name]) for name in _COUNTS)
        kept = unstacked({name: stored.get(f"kept_{name}", np.empty(0)) for name in Chains._fields})
        state = state_of(stored)

    def fields() -> Fields:
        counts = zip(_COUNTS, np.array([iteration, thinning, diverged, next_check]), strict=True)
        draws = {f"kept_{name}": each for name, each in stacked(kept).items()}
        return dict(counts) | state._asdict() | draws

    while len(kept) != draws:
        late = len(kept) >= MIN_DRAWS and budget.is_spent
        budget.store.keep("chains", fields, rngs, now=late)
        if late:
            break
        count, started = min(pace, (draws or next_check) - iteration), time.monotonic()
        for step in advance(
            kernel, rngs, state, range(iteration, iteration + count), budget.mapper
        ):
            state, iteration = state_of(step), iteration + 1
            diverged += int(step["diverged"].sum())
            if iteration % thinning == 0:
                kept.append({name: step[name] for name in Chains._fields})
            if draws is None and len(kept) == most_kept:
                kept, thinning = kept[1::2], 2 * thinning
        pace = int(_TASK_SECONDS * count / max(time.monotonic() - started, 1e-3)) + 1
        if draws is None and iteration >= next_check:
            diagnostics = check((so_far := _chains(kept)).position)
            if diagnostics.converged or so_far.acceptance.max() <= _STUCK:
                break
            next_check = int(_CHECK_GROWTH * iteration)
            expected = max(next_check, iteration * _shortfall(diagnostics))
            health = f", nested R-hat {diagnostics.nested_r_hat.max():.3f}"
        text = f"{iteration * chains} draws, {diverged} divergent{health}"
        budget.progress(Status("Sampling", min(iteration / expected, 1.0), text))
    return _chains(kept)


def _chains(kept: list[Fields]) -> Chains:
    return Chains(*(np.stack([step[name] for step in kept], axis=1) for name in Chains._fields))


def _shortfall(diagnostics: Diagnostics) -> float:
    """Roughly how many times as many draws are needed."""
    excess = (diagnostics.nested_r_hat.max() - 1) / (MAX_NESTED_R_HAT - 1)
    return float(np.nan_to_num(max(excess, MIN_ESS / diagnostics.ess_min), nan=10.0))
