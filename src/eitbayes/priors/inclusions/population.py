"""The prior of the number of inclusions, and exact draws of whole sets of them."""

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices, blocks
from eitbayes.errors import InputError
from eitbayes.priors.inclusions.conformal import PARAMETERS
from eitbayes.priors.inclusions.painter import Occupants, Painter

MOST_OBJECTS = 16
COUNTS = np.arange(MOST_OBJECTS + 1)
# Before overlaps are ruled out, the number is Poisson with a mean that is itself unsure.
_COUNT_PRIOR = (COUNTS + 1) * 0.6**COUNTS
_TRIED, _BODIES_AT_ONCE = 600, 100


class Population:
    """Objects are rows: the kind, ±1, and then the parameters.

    One that leaves the body is drawn again, so the wall does not make objects rarer. A set is
    drawn again if its objects overlap, so large numbers are.
    """

    def __init__(self, painter: Painter):
        self._painter = painter
        objects, penalties, self._within = self._lone_objects(_TRIED, np.random.default_rng(0))
        pairs = np.full(len(objects) // 2, 2)
        apart = min(np.exp(-self._overlaps(pairs, objects, penalties)).mean(), 1.0)
        total = _COUNT_PRIOR @ apart ** (COUNTS * (COUNTS - 1) / 2)
        # Times the density of the objects and their crowding, this is a normalised prior.
        self.log_weights = np.log(_COUNT_PRIOR / total) - COUNTS * np.log(self._within)

    def draw(self, count: int, rng: Generator) -> tuple[Indices, Array]:
        """The numbers of objects in about `count` bodies, and all their objects in turn."""
        objects, penalties, within = self._lone_objects(_TRIED + 12 * count, rng)
        chances = _COUNT_PRIOR * (within / self._within) ** COUNTS
        counts = rng.choice(COUNTS, 2 * count, p=chances / chances.sum())
        counts = counts[np.cumsum(counts) <= len(objects)]
        kept = self._overlaps(counts, objects, penalties) < rng.exponential(size=len(counts))
        return counts[kept], objects[: counts.sum()][np.repeat(kept, counts)]

    def _lone_objects(self, tries: int, rng: Generator) -> tuple[Array, Array, float]:
        """Those that the wall lets through, their penalties, and their share of all."""
        objects = rng.standard_normal((tries, 1 + PARAMETERS))
        objects[:, 0] = np.sign(objects[:, 0])
        penalties = self._penalties(np.ones(tries, int), objects)
        kept = penalties < rng.exponential(size=tries)
        if kept.sum() < 2:
            raise InputError("prior: objects of this size hardly fit into the body")
        return objects[kept], penalties[kept], float(np.exp(-penalties).mean())

    def _overlaps(self, counts: Indices, objects: Array, penalties: Array) -> Array:
        """What each body's penalty has beyond those of its objects alone."""
        rows = np.repeat(np.arange(len(counts)), counts)
        alone = np.bincount(rows, penalties[: len(rows)], len(counts))
        return self._penalties(counts, objects) - alone

    def _penalties(self, counts: Indices, objects: Array) -> Array:
        found, firsts = np.zeros(len(counts)), np.cumsum(counts) - counts
        for part in blocks(len(counts), _BODIES_AT_ONCE):
            row, slot = np.nonzero(counts[part, None] > COUNTS)
            its = objects[firsts[part][row] + slot]
            scene = self._painter.scene(Occupants(row, slot, its[:, 0], its[:, 1:].copy()))
            found[part] = scene.penalties(len(counts[part]))
        return found
