"""What each named region holds, draw by draw."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr, ndtri

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.compiled import vectorised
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
# No rule is exact for shapes and crowding that the electrodes cannot resolve.
_RULE_ERROR = 0.033  # a share of the fraction


class Regions(NamedTuple):
    """`weights` (points, region) sum to 1 in each region."""

    names: list[str]
    weights: sparse.csr_array
    rule: str
    threshold: float

    @classmethod
    def of(
        cls, inside: Mapping[str, Mask], shares: sparse.csr_array, rule: str, threshold: float
    ) -> "Regions":
        """`inside` marks samples of the body, and `shares` (sample, point) holds their volumes."""
        weights = shares.T @ np.column_stack(list(inside.values())).astype(float)
        return cls(list(inside), sparse.csr_array(weights / weights.sum(axis=0)), rule, threshold)

    @property
    def described(self) -> str:
        """The rule in words."""
        return _RULES[self.rule].format(threshold=self.threshold)

    def draws(
        self, ratio: Array, factors: Array, distortion: tuple[Array, Array] | None = None
    ) -> Array:
        """The quantities (frame, region, quantity, draw).

        A draw is a frame's `ratio` (frame, point) times its `factors` (point, draw), and times
        one plus the product of any `distortion`, whose two arrays have the same shapes.
        """
        count = factors.shape[1]
        found = np.zeros((len(ratio), len(self.names), len(QUANTITIES), count), np.float32)
        ratio, factors, amounts, fields = (
            np.ascontiguousarray(each, np.float32)
            for each in (ratio, factors, *(distortion or (0 * ratio, factors)))
        )
        shares = ndtr(even_normals(count, seed=1))
        shape = np.interp(shares, (0, 1), _SHAPES.get(self.rule, (1, 1))).astype(np.float32)
        threshold = np.float32(self.threshold if self.rule == "area" else 0.0)
        weights, scratch = self.weights.astype(np.float32), np.empty((2, count), np.float32)
        _accumulate(
            ratio, factors, amounts, fields, weights.indptr, weights.indices, weights.data, shape,
            threshold, scratch, found,
        )  # fmt: skip
        found[:, :, 1] *= 1 + _RULE_ERROR * even_normals(count)
        return found

    def of_draws(self, ratios: Array) -> Array:
        """The quantities (region, quantity, draw) of one frame's draws (point, draw)."""
        return self.draws(np.ones((1, len(ratios))), ratios)[0]


def even_normals(count: int, seed: int = 0) -> Array:
    """Standard normal quantiles, in an order that has nothing to do with that of any draws."""
    return np.random.default_rng(seed).permutation(ndtri((np.arange(count) + 0.5) / count))


def statistics(draws: Array) -> Array:
    """(..., draw) -> (..., statistic)."""
    ends = [round(share * (draws.shape[-1] - 1)) for share in INTERVAL]
    return np.concatenate([draws.mean(axis=-1, keepdims=True), np.sort(draws)[..., ends]], axis=-1)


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


@vectorised
def _accumulate(
    ratio: Array, factors: Array, amounts: Array, fields: Array, start: Indices, region: Indices,
    weight: Array, shape: Array, threshold: np.float32, scratch: Array, found: Array,
) -> None:  # fmt: skip
    one, least, values, fractions = np.float32(1), np.float32(0.1), scratch[0], scratch[1]
    for frame in range(len(ratio)):
        for point in range(len(factors)):
            centre, amount = ratio[frame, point], amounts[frame, point]
            for draw in range(len(values)):
                value = (
                    centre * factors[point, draw] * max(one + amount * fields[point, draw], least)
                )
                mixed = (one - value) / (one + shape[draw] * value)
                values[draw] = value
                fractions[draw] = np.float32(value < threshold) if threshold > 0 else mixed
            for term in range(start[point], start[point + 1]):
                share, total = weight[term], found[frame, region[term]]
                for draw in range(len(values)):
                    total[0, draw] += share * values[draw]
                    total[1, draw] += share * fractions[draw]


def region_table(numbers: Any, time: Any, names: list[str], values: Array) -> pd.DataFrame:
    """A row for each frame, region and quantity. `values` has those axes, then the statistic."""
    frame, region, quantity = np.indices(values.shape[:3]).reshape(3, -1)
    labels = {"frame": np.asarray(numbers)[frame], "time": np.asarray(time)[frame]}
    labels["region"] = pd.Categorical.from_codes(region, names)
    labels["quantity"] = pd.Categorical.from_codes(quantity, QUANTITIES)
    return pd.DataFrame(labels | dict(zip(STATISTICS, values.reshape(-1, 3).T, strict=True)))
