"""The cycles in a curve that rises and falls, such as breaths."""

from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks, periodogram
from scipy.special import ndtri

from eitbayes.arrays import Array, Indices

# A peak must stand out by this share of a typical large one. A heartbeat's ripple does not.
_LEAST_DEPTH = 0.35
_ENOUGH = 50_000  # frames to show the noise
_NOISE = 8.0  # standard deviations of white noise, which noise alone does not reach
# A cycle that falls by less than this share of its rise, or the reverse, is a step.
_LOPSIDED = 0.5


def cycles(curve: Array) -> Indices:
    """The trough before, the peak and the trough after (cycle, 3), as places in a `curve`.

    Gaps in it, which are NaN, are bridged. A step in its level is no cycle.
    """
    known = np.flatnonzero(~np.isnan(curve))
    values = curve[known].astype(float)
    peaks, found = find_peaks(values, prominence=0)
    if len(values) < 5 or not peaks.size:
        return np.empty((0, 3), int)
    # The median depth, by depth squared, is one that neither many ripples nor one sigh can move.
    depths = np.sort(found["prominences"])
    depths = np.minimum(depths, depths[-2:][0] if len(depths) > 3 else np.inf)
    typical = depths[np.searchsorted(np.cumsum(depths**2), np.sum(depths**2) / 2)]
    start = values[:_ENOUGH]
    # A step spoils the first estimate of the noise, and cycles of few frames the second.
    by_spectrum = np.sqrt(np.median(periodogram(start, window="hann")[1]) / (2 * np.log(2)))
    noise = min(by_spectrum, np.median(np.abs(np.diff(start, 2))) / (np.sqrt(6) * ndtri(0.75)))
    peaks = peaks[found["prominences"] > max(_LEAST_DEPTH * typical, _NOISE * noise)]
    edges = np.r_[0, peaks, len(values) - 1]
    troughs = np.array([a + values[a : b + 1].argmin() for a, b in pairwise(edges)])
    rise, fall = values[peaks] - values[troughs[:-1]], values[peaks] - values[troughs[1:]]
    whole = np.minimum(rise, fall) > _LOPSIDED * np.maximum(rise, fall)
    return known[np.column_stack([troughs[:-1], peaks, troughs[1:]])[whole]]
