"""Tuning Hamiltonian Monte Carlo in windows. It returns a kernel, which then stays fixed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.montecarlo.advance import advance, stacked, state_of, unstacked
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.budget import UNLIMITED, Budget
from eitbayes.montecarlo.chain import State, Streams
from eitbayes.montecarlo.hmc import Hamiltonian
from eitbayes.montecarlo.metric import Curvature, Metric
from eitbayes.montecarlo.store import Fields
from eitbayes.progress import Status

# From the kernel, its state, a window's positions (draw, chain, parameter), whether those are of
# the bulk already, and the workers: a better kernel and its state.
Retune = Callable[[Any, State, Array, bool, Mapper], tuple[Hamiltonian, State]]

# Iterations between updates of the metric. Many chains tune in few iterations.
WINDOWS = (12, 10, 14, 14)
_DESCENT_STEPS, _CURVATURE_POINTS = 6, 16
_ACCEPTANCE = 0.8
# A round Gaussian has this straightness after a third of an orbit. Longer trajectories would
# estimate means a little better, and spreads worse.
_STRAIGHTNESS = 0.5
_EXCLUDED = 0.4  # the share of trajectories that may end outside the support


class Untuned(NamedTuple):
    """A kernel before its warm-up, where its chains start, and how to tune it."""

    kernel: Hamiltonian
    starts: Array  # (chain, parameter)
    retune: Retune
    windows: tuple[int, ...] = WINDOWS


def metric_tuner(curvature: Curvature | None = None) -> Retune:
    """The metric follows any `curvature` at the chains, and then the covariance of their draws."""

    def retune(
        kernel: Any, state: State, positions: Array, in_bulk: bool, mapper: Mapper
    ) -> tuple[Hamiltonian, State]:
        metric = kernel.metric
        if curvature is not None:
            points = positions[-1, :: max(1, positions.shape[1] // _CURVATURE_POINTS)]
            metric = Metric.averaged(curvature, points, mapper)
        metric = metric.corrected_by(np.concatenate(positions)) if in_bulk else metric
        return replace(kernel, metric=metric), state

    return retune


def warm_up(
    kernel: Hamiltonian, rngs: Streams, state: State, retune: Retune | None = None,
    windows: tuple[int, ...] = WINDOWS, budget: Budget = UNLIMITED,
) -> tuple[Hamiltonian, State]:  # fmt: skip
    """Tune the metric, the step size and the duration, unless the `budget` is spent first.

    Steps that its store has kept are not made again.
    """
    retune, store, max_steps = retune or metric_tuner(), budget.store, kernel.max_steps
    steps, iteration = unstacked(store.load("warm-up", rngs)), 0
    for number, window in enumerate(windows):
        descending = number == 0
        kernel = replace(kernel, max_steps=_DESCENT_STEPS if descending else max_steps)
        for count in range(window):
            if len(steps) == iteration:
                store.keep("warm-up", partial(stacked, steps), rngs, now=(late := budget.is_spent))
                if late:
                    return replace(kernel, step_size=float(np.median(kernel.step_size))), state
                step_size = np.full(len(state.position), kernel.step_size)
                one = range(iteration, iteration + 1)
                steps += advance(kernel, rngs, state, one, budget.mapper, step_size=step_size)
            state, acceptance = state_of(steps[iteration]), steps[iteration]["acceptance"]
            if descending:
                # Far from the bulk, each chain needs a step of its own.
                change = np.where(acceptance > 0.5, 1.6, 0.3)
                kernel = replace(kernel, step_size=np.minimum(kernel.step_size * change, 1.0))
            else:
                kernel = _nudge(kernel, steps[iteration], 1.5 / np.sqrt(1 + count))
            iteration += 1
            health = f"step {np.median(kernel.step_size):.2g}, accepted {acceptance.mean():.0%}"
            budget.progress(Status("Warming up", iteration / sum(windows), health))
        if number < len(windows) - 1:
            positions = stacked(steps[iteration - window : iteration])["position"]
            kernel, state = retune(kernel, state, positions, not descending, budget.mapper)
            kernel = replace(kernel, step_size=float(np.median(kernel.step_size)))
    store.keep("warm-up", partial(stacked, steps), rngs)
    return kernel, state


def _nudge(kernel: Hamiltonian, step: Fields, rate: float) -> Hamiltonian:
    acceptance, excluded = step["acceptance"], step["excluded"]
    # Leaving the support calls for a shorter trajectory, not for a finer step.
    step_size = kernel.step_size * np.exp(rate * np.mean((acceptance - _ACCEPTANCE) * ~excluded))
    # Weighted by acceptance, since a failed trajectory says nothing of how far to go.
    longer = np.mean(acceptance * (step["straightness"] - _STRAIGHTNESS))
    duration = kernel.duration * np.exp(rate * min(longer, _EXCLUDED - excluded.mean()))
    step_size = min(step_size, duration) if excluded.any() else step_size
    duration = np.clip(duration, step_size, step_size * kernel.max_steps)
    return replace(kernel, step_size=step_size, duration=float(duration))
