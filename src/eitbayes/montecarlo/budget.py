"""How much to sample, and on what. Kernels know none of this."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.store import NOWHERE, Store
from eitbayes.progress import Progress, silent


@dataclass(frozen=True)
class Budget:
    """The default has one core, no time limit and no checkpoint."""

    seed: int = 0
    chains: int = 16
    draws: int | None = None  # of each chain; None means until converged
    seconds: float = math.inf
    mapper: Mapper = field(default=map)
    progress: Progress = silent
    store: Store = NOWHERE
    started: float = field(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        """By `time.monotonic`."""
        return self.started + self.seconds

    @property
    def is_spent(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def restarted(self) -> "Budget":
        """With its clock started now."""
        return replace(self, started=time.monotonic())

    def streams(self, count: int) -> list[Generator]:
        """Independent random streams."""
        return np.random.default_rng(self.seed).spawn(count)


UNLIMITED = Budget()
