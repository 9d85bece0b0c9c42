"""Summaries of the conductivity, point by point."""

from collections.abc import Mapping

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.model.objects import INTERVAL
from eitbayes.priors.inclusions.matching import inclusions_at

_VALUES_AT_ONCE = 1_000_000


def field_at(basis: Basis, draws: Mapping[str, Array], points: Array) -> Array:
    """The conductivity (points, draw) of draws whose variables are each (draw, ...)."""
    if "conductivity" in draws:
        return basis.at(points) @ draws["conductivity"].T
    if "inclusion_outline" in draws:
        return inclusions_at(draws, points)
    # The mesh blurs a round anomaly, but its parameters do not.
    offsets = points.T[..., None] - draws["anomaly_centre"].T[:, None]
    inside = np.sum(offsets**2, axis=0) <= draws["anomaly_radius"] ** 2
    return np.where(inside, draws["anomaly_conductivity"], draws["background"])


def summarise_points(
    basis: Basis, draws: Mapping[str, Array], points: Array, factor: float
) -> dict[str, Array]:
    """Statistics (points,) of draws whose variables are each (draw, ...)."""
    background, reference = draws["background"], draws.get("reference_conductivity")
    if "conductivity" in draws:  # In this order, each block of points reads it without a copy.
        draws = {**draws, "conductivity": np.asfortranarray(draws["conductivity"])}
    step = max(1, _VALUES_AT_ONCE // len(background))
    parts = []
    for start in range(0, len(points), step):
        values = field_at(basis, draws, points[start : start + step])
        part = {
            "mean": values.mean(axis=1),
            "sd": values.std(axis=1, ddof=1),
            "p_resistive": (values < background / factor).mean(axis=1),
            "p_conductive": (values > background * factor).mean(axis=1),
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
