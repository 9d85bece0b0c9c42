"""Summaries of the conductivity, point by point."""

from collections.abc import Callable

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.model.objects import INTERVAL
from eitbayes.model.parameterisation import Draws

_VALUES_AT_ONCE = 1_000_000


def summarise_points(
    field_at: Callable[[Draws, Array], Array],
    basis: Basis,
    draws: Draws,
    points: Array,
    factor: float,
) -> dict[str, Array]:
    """Statistics (points,) of draws whose variables are each (draw, ...)."""
    background, reference = draws["background"], draws.get("reference_conductivity")
    # In this order, each block of points reads a field's coefficients without a copy.
    draws = {
        name: np.asfortranarray(each) if each.ndim == 2 else each for name, each in draws.items()
    }
    factors = draws.get("object_factor", factor)
    step = max(1, _VALUES_AT_ONCE // len(background))
    parts = []
    for start in range(0, len(points), step):
        values = field_at(draws, points[start : start + step])
        level = background
        if "surroundings" in draws:  # A sharp object differs from what lies around it.
            around = basis.at(points[start : start + step]) @ draws["surroundings"].T
            level = np.where(factors == 1, around, background)
        part = {
            "mean": values.mean(axis=1),
            "sd": values.std(axis=1, ddof=1),
            "p_resistive": (values < level / factors).mean(axis=1),
            "p_conductive": (values > level * factors).mean(axis=1),
        }
        if reference is not None:
            ratio = values / reference
            part["ratio"] = ratio.mean(axis=1)
            part["ratio_lower"], part["ratio_upper"] = _interval(ratio)
        part["lower"], part["upper"] = _interval(values)
        parts.append(part)
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _interval(values: Array) -> list[Array]:
    """Quantiles of each row. Sorting in place is several times as fast as `np.quantile`."""
    values.sort(axis=1)
    places = [divmod(share * (values.shape[1] - 1), 1) for share in INTERVAL]
    return [(1 - part) * values[:, int(at)] + part * values[:, int(at) + 1] for at, part in places]
