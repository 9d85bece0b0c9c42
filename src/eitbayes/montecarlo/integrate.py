"""Plain Monte Carlo integration."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.montecarlo.distributions import Uniform


class Average(NamedTuple):
    """A Monte Carlo estimate and its standard error, of the same shape."""

    value: Any
    error: Any


def integrate(
    function: Callable[[Array], Array], low: Array, high: Array, count: int, rng: Generator
) -> Average:
    """The integral of a batched `function` over the box from `low` to `high`."""
    values = np.prod(np.subtract(high, low)) * function(Uniform(low, high).draw(rng, count))
    return Average(values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(count))
