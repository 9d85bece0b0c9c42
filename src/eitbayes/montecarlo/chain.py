"""What all Markov chain kernels share. Positions are (chain, parameter)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


# One random stream a chain, so that no chain depends on the others, or one for a whole population.
Streams = Sequence[Generator] | Generator
# From the streams, the state and the number of the iteration: the next state, and an `Info` or a
# named tuple that has its fields.
Kernel = Callable[[Streams, State, int], tuple[State, Any]]


def draw_rows(rngs: Streams, rows: int, draw: Callable[[Generator, int], Array]) -> Array:
    """One row for each chain, where `draw(rng, count)` gives `count` rows."""
    if isinstance(rngs, Generator):
        return draw(rngs, rows)
    return np.concatenate([draw(rng, 1) for rng in rngs])


def normal_like(rngs: Streams, position: Array) -> Array:
    """Standard normal numbers, in the shape of `position`."""
    rows, size = position.shape
    return draw_rows(rngs, rows, lambda rng, count: rng.standard_normal((count, size)))


def accept_or_stay(
    rngs: Streams, state: State, proposal: State, log_ratio: Array
) -> tuple[State, Array]:
    """The Metropolis–Hastings choice, and its probability. A NaN ratio rejects."""
    probability = np.exp(np.minimum(0.0, np.where(np.isnan(log_ratio), -np.inf, log_ratio)))
    accepted = draw_rows(rngs, len(probability), Generator.random) < probability
    chosen = (np.where(accepted, new.T, old.T).T for new, old in zip(proposal, state, strict=True))
    return State(*map(np.ascontiguousarray, chosen)), probability
