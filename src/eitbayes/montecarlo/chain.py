"""What all Markov chain kernels share. Positions are (chain, parameter)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Mask

LogDensity = Callable[[Array], Array]  # (batch, parameter) -> (batch,), −inf where excluded
WithGradient = Callable[[Array], tuple[Array, Array]]  # the same, and its gradient


class State(NamedTuple):
    """Where the chains are."""

    position: Array  # (chain, parameter)
    log_density: Array  # (chain,)
    gradient: Array  # (chain, parameter), or (chain, 0) for kernels that need none


class Info(NamedTuple):
    """How one step went."""

    acceptance: Array  # (chain,) the probability with which the proposal was accepted
    diverged: Mask  # (chain,) the proposal was lost to numerical error
    evaluations: int  # of the density, for each chain


# One random stream a chain, the state, and the number of the iteration.
Kernel = Callable[[Sequence[Generator], State, int], tuple[State, Info]]


def normal_rows(rngs: Sequence[Generator], size: int) -> Array:
    """One standard normal row from each stream, so that no chain depends on the others."""
    return np.stack([rng.standard_normal(size) for rng in rngs])


def accept_or_stay(
    rngs: Sequence[Generator], state: State, proposal: State, log_ratio: Array
) -> tuple[State, Array]:
    """The Metropolis–Hastings choice, and its probability. A NaN ratio rejects."""
    probability = np.exp(np.minimum(0.0, np.where(np.isnan(log_ratio), -np.inf, log_ratio)))
    accepted = np.array([rng.random() for rng in rngs]) < probability
    chosen = (np.where(accepted, new.T, old.T).T for new, old in zip(proposal, state, strict=True))
    return State(*map(np.ascontiguousarray, chosen)), probability
