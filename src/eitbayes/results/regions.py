"""What each named region holds, draw by draw."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Mask
from eitbayes.model.objects import INTERVAL

QUANTITIES = ("ratio", "fraction")
STATISTICS = ("mean", "lower", "upper")
_RULES = {
    "maxwell": "Maxwell's rule for round rods, (1 − ratio) / (1 + ratio)",
    "maxwell pipe": "Maxwell's rule for round rods with some current along them, "
    "(1 − ratio) / (1 + s · ratio) with s from 2/3 to 1",
    "maxwell spheres": "Maxwell's rule for spheres, 2 (1 − ratio) / (2 + ratio)",
    "area": "the share of the area whose ratio is below {threshold:g}",
}
# The range of s in (1 − ratio) / (1 + s · ratio). Rods block no current along themselves, and in a
# pipe anything from none to a third of it runs that way.
_SHAPES = {"maxwell spheres": (0.5, 0.5), "maxwell pipe": (2 / 3, 1.0)}

_GAS = 0.1  # a ratio that no bubbles in a liquid give, however closely they are packed


class Regions(NamedTuple):
    """`weights` (points, region) sum to 1 in each region."""

    names: list[str]
    weights: sparse.csr_array
    rule: str
    threshold: float
    neighbours: sparse.csr_array | None = None  # (points, points): see `resolving`

    @classmethod
    def of(
        cls, inside: Mapping[str, Mask], shares: sparse.csr_array, rule: str, threshold: float
    ) -> "Regions":
        """`inside` marks samples of the body, and `shares` (sample, point) holds their volumes."""
        weights = shares.T @ np.column_stack(list(inside.values())).astype(float)
        return cls(list(inside), sparse.csr_array(weights / weights.sum(axis=0)), rule, threshold)

    def resolving(self, points: Array, length: float) -> "Regions":
        """For a field that blurs gas over this `length` in m.

        Beside gas, a ratio between 0 and 1 may be its blurred edge, which conducts like layers
        along the current, or crowded bubbles, which obey Bruggeman's rule. Readings cannot tell, so
        there each draw's rule lies anywhere between those two.
        """
        tree = KDTree(points)
        near = tree.sparse_distance_matrix(tree, length, output_type="ndarray")
        links = np.ones(len(near), np.float32), (near["i"], near["j"])
        return self._replace(neighbours=sparse.csr_array(links))

    @property
    def described(self) -> str:
        """The rule in words."""
        return _RULES[self.rule].format(threshold=self.threshold)

    def fraction(self, ratio: Array, score: Array | float) -> Array:
        """Point by point, where the rule's unknown shape lies `score` deviations from its mean."""
        if self.rule == "area":
            return (ratio < self.threshold).astype(ratio.dtype)
        low, high = _SHAPES.get(self.rule, (1.0, 1.0))
        shape = np.asarray((low + high) / 2 + (high - low) * score / 12**0.5, ratio.dtype)
        return (1 - ratio) / (1 + shape * ratio)

    def of_draws(self, ratios: Array) -> Array:
        """The quantities (region, quantity, draw) of one frame's draws (point, draw)."""
        # Even steps from 0 to 1, in orders that have nothing to do with that of any draws.
        count, rng = ratios.shape[1], np.random.default_rng(0)
        places, crowding = ((rng.permutation(count) + 0.5) / count for _ in range(2))
        fractions = self.fraction(ratios, 12**0.5 * (places - 0.5))
        if self.neighbours is not None and self.rule != "area" and (gas := ratios < _GAS).any():
            bruggeman = ratios ** (2 / 3 if self.rule == "maxwell spheres" else 1 / 2)
            if self.rule == "maxwell pipe":  # To the current along a pipe, all gas is layers.
                crowding *= np.interp(places, (0, 1), _SHAPES[self.rule])
            unsure = 1 - crowding * bruggeman - (1 - crowding) * ratios
            fractions = np.where(self.neighbours @ gas.astype(np.float32) > 0, unsure, fractions)
        return np.stack([self.weights.T @ each for each in (ratios, fractions)], axis=1)


def statistics(draws: Array) -> Array:
    """(..., draw) -> (..., statistic). At Weibull's ranks, however few the draws, 90% is 90%."""
    count = draws.shape[-1]
    ranks = np.clip(np.array(INTERVAL) * (count + 1) - 1, 0, count - 1)
    ordered, below = np.sort(draws), np.floor(ranks).astype(int)
    lower, upper = ordered[..., below], ordered[..., np.minimum(below + 1, count - 1)]
    ends = lower + (upper - lower) * (ranks - below).astype(draws.dtype)
    return np.concatenate([draws.mean(axis=-1, keepdims=True), ends], axis=-1)


def region_summary(names: list[str], values: Array) -> dict[str, Any]:
    """For summary.json, from (region, quantity, statistic). A bound of NaN is none."""
    return {
        name: {
            key: value
            for quantity, (mean, *ends) in zip(QUANTITIES, own.tolist(), strict=True)
            for key, value in (
                (quantity, mean), (f"{quantity}_interval", None if np.isnan(ends[0]) else ends),
            )
        }
        for name, own in zip(names, values, strict=True)
    }  # fmt: skip


def region_table(numbers: Any, time: Any, names: list[str], values: Array) -> pd.DataFrame:
    """A row for each frame, region and quantity. `values` has those axes, then the statistic."""
    frame, region, quantity = np.indices(values.shape[:3]).reshape(3, -1)
    labels = {"frame": np.asarray(numbers)[frame], "time": np.asarray(time)[frame]}
    labels["region"] = pd.Categorical.from_codes(region, names)
    labels["quantity"] = pd.Categorical.from_codes(quantity, QUANTITIES)
    return pd.DataFrame(labels | dict(zip(STATISTICS, values.reshape(-1, 3).T, strict=True)))
