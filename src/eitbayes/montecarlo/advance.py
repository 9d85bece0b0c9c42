"""Applying any kernel to many chains, on any number of workers."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, blocks
from eitbayes.linalg.lanes import LANES
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.chain import Kernel, State, Streams
from eitbayes.montecarlo.store import Fields


def advance(
    kernel: Kernel, rngs: Streams, state: State, iterations: range, mapper: Mapper = map,
    **by_chain: Array,
) -> list[Fields]:  # fmt: skip
    """For each iteration, the fields (chain, ...) of the new state and of the kernel's info.

    If each chain has its own stream, fixed blocks of chains are tasks, so the draws do not depend
    on the workers. `by_chain` are settings of the kernel that differ among the chains.
    """

    def kernel_for(chains: slice) -> Any:
        settings = {name: values[chains] for name, values in by_chain.items()}
        return replace(kernel, **settings) if settings else kernel  # type: ignore[type-var]

    if isinstance(rngs, Generator):
        return _steps(kernel_for(slice(None)), rngs, state, iterations)
    cuts = blocks(len(rngs), LANES)
    tasks = [(kernel_for(cut), rngs[cut], State(*(each[cut] for each in state))) for cut in cuts]
    parts, streams = zip(*mapper(partial(_task, iterations), tasks), strict=True)
    for rng, used in zip(rngs, (rng for block in streams for rng in block), strict=True):
        rng.bit_generator.state = used.bit_generator.state
    return [
        {name: np.concatenate([block[name] for block in step]) for name in step[0]}
        for step in zip(*parts, strict=True)
    ]


def state_of(fields: Fields) -> State:
    """The state among the fields of one iteration."""
    return State(*(fields[name] for name in State._fields))


def stacked(steps: list[Fields]) -> Fields:
    """The fields of many iterations, each (iteration, chain, ...)."""
    return {name: np.array([step[name] for step in steps]) for name in (steps[0] if steps else ())}


def unstacked(fields: Fields) -> list[Fields]:
    """The inverse of `stacked`."""
    return [dict(zip(fields, step, strict=True)) for step in zip(*fields.values(), strict=True)]


def _task(iterations: range, block: tuple[Kernel, Streams, State]) -> tuple[list[Fields], Streams]:
    kernel, rngs, state = block
    rngs = deepcopy(rngs)  # A task changes nothing, so a lost one can be done again.
    return _steps(kernel, rngs, state, iterations), rngs


def _steps(kernel: Kernel, rngs: Streams, state: State, iterations: range) -> list[Fields]:
    steps = []
    for iteration in iterations:
        state, info = kernel(rngs, state, iteration)
        steps.append(state._asdict() | info._asdict())
    return steps
