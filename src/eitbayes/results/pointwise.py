"""Summaries of the conductivity, point by point."""

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.results.objects import INTERVAL

_VALUES_AT_ONCE = 1_000_000


def summarise_points(
    to_points: sparse.csr_array,
    conductivity: Array,
    background: Array,
    reference: Array | None,
    factor: float,
) -> dict[str, Array]:
    """Statistics (points,) of draws (draw, coefficient), whose other arrays are (draw,)."""
    columns = np.ascontiguousarray(conductivity.T)
    step = max(1, _VALUES_AT_ONCE // len(conductivity))
    parts = []
    for start in range(0, to_points.shape[0], step):
        values = to_points[start : start + step] @ columns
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
