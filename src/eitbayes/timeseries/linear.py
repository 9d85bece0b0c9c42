"""The linear model of a series' changes: its noise, its draws, and how far it holds."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.results.courses import DRAWS
from eitbayes.rig.electronics import estimate_instrument
from eitbayes.shipping import Shared
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.inversion import Inversion, Inverter, Normals
from eitbayes.timeseries.levels import LEAST_NOISE
from eitbayes.timeseries.rig_errors import SeriesRig

_QUIET = 0.1  # the share of steps between frames that are smaller than the one that shows the noise
_CONTACT_DRIFT = 10.0  # times that of the gains
# Linearisation fails if it moves the nodes, or the body as a whole, by this many sds.
_NODES_TOLERATED, _WHOLE_TOLERATED = 0.3, 0.5
_GREATEST_LOG = 1.0  # of a ratio. Beyond it the readings saturate, and hide what is left out.
_SMALLER = 1.5  # the factor by which each frame that is tried is smaller than the last
_MOST_UNUSED = 0.5  # of the readings
_DIRECTIONS = 16  # the strongest of the prior, by which two changes are compared


def noise_between(change: Change, steps: Array) -> Array:
    """The variance (readings,) of one frame, from `steps` (step, readings) between neighbours."""
    sizes = sizes_of(steps := np.nan_to_num(steps))
    least = np.full(len(change.size), LEAST_NOISE**2)
    if not (sizes > 0).any():
        return least
    quiet = steps[np.argsort(np.where(sizes > 0, sizes, np.inf))[int(_QUIET * np.sum(sizes > 0))]]
    found = estimate_instrument(change.readout, quiet * change.size, change.uniform).noise
    return np.maximum(found.own / change.size**2 / 2, least)


def sizes_of(changes: Array) -> Array:
    """The rms of each change (frame, readings), and NaN where too many readings are missing."""
    present = np.sum(~np.isnan(changes), axis=1)
    sizes = np.sqrt(np.nansum(changes**2, axis=1) / np.maximum(present, 1))
    return np.where(present >= (1 - _MOST_UNUSED) * changes.shape[1], sizes, np.nan)


class Reach(NamedTuple):
    """How far the linear model holds."""

    limit: float  # the greatest rms change
    # (parameter, readings). If it is given, changes must first lose what is `left_out` at its θ.
    estimator: Array | None


class Linear(Shared):
    """Inverts single changes, whose noise has this `variance` (readings,).

    The reference is the mean of `averaged` frames, from which the gains may `drift` by this share.
    """

    def __init__(self, inverter: Inverter, variance: Array, averaged: int, drift: float, seed: int):
        self.inverter, self.averaged, self.seed, rig = inverter, averaged, seed, inverter.rig
        self.variance, self.modes = variance * (1 + 1 / averaged), rig.change.modes
        columns = [rig.slopes[:, :1], rig.gains, _CONTACT_DRIFT * rig.change.contacts]
        self.drift = drift * np.hstack(columns)[:, : None if drift else 0]
        errors = self.drift.shape[1] + (0 if rig.spread is None else len(rig.spread))
        self._of_rig = np.random.default_rng([seed, 0]).standard_normal((DRAWS, errors))
        self._directions = np.linalg.svd(rig.slopes, full_matrices=False)[0][:, :_DIRECTIONS]

    def invert(self, change: Array) -> Inversion:
        """One frame by itself."""
        return self.inverter.invert(change, self.variance, self.drift, distorted=True)

    def normals(self, stream: int, count: int = DRAWS, like: Array | None = None) -> Normals:
        """Each `stream` is independent, but for the rig.

        Frames that are solved alone say what change they are `like`. What no reading sees is then
        as alike in two of them as what the readings do see.
        """
        own = np.random.default_rng([self.seed, 1, stream])
        if like is None:
            return Normals(self._of_rig[:count], own.standard_normal, own)
        weights = np.nan_to_num(like) @ self._directions + 1e-30

        def kindred(shape: tuple[int, int]) -> Array:
            every = np.random.default_rng([self.seed, 2]).standard_normal((len(weights), *shape))
            return np.tensordot(weights / np.linalg.norm(weights), every, 1)

        return Normals(self._of_rig[:count], kindred, own)

    def deviations(self, inversion: Inversion, normals: Normals) -> Array:
        """Of the log ratio (draw, node), about its mean."""
        theta = inversion.deviations(normals)
        return (theta - theta.mean(axis=0)) @ self.modes.T

    def reach(self, sample: Array, whole: Array) -> Reach:
        """For changes like the `sample`. `whole` (node,) gives the mean over the body."""
        sizes, failed, rig = sizes_of(sample), np.inf, self.inverter.rig
        while (smaller := np.flatnonzero((sizes > 0) & (sizes < failed / _SMALLER))).size:
            frame = smaller[sizes[smaller].argmax()]
            inversion, change = self.invert(sample[frame]), np.nan_to_num(sample[[frame]])
            estimator = inversion.gain @ inversion.matrix
            deviations = self.deviations(inversion, self.normals(0))
            first = left_out(rig, change @ estimator.T)
            second = left_out(rig, (change - first) @ estimator.T) - first
            for order, remainder in enumerate([first[0], second[0]], 1):
                shift = self.modes @ (estimator @ remainder)
                excess = np.maximum(
                    rms(shift / deviations.std(axis=0)) / _NODES_TOLERATED,
                    abs(shift @ whole) / np.std(deviations @ whole) / _WHOLE_TOLERATED,
                )
                peak = np.abs(self.modes @ inversion.theta).max() / _GREATEST_LOG
                # The spread grows as the size, and what is left out by `order` more powers of it.
                if excess < 1 and peak < 1:
                    limit = min(
                        sizes[frame] / max(excess ** (1 / order), peak, 1e-6), 0.99 * failed
                    )
                    return Reach(float(limit), estimator if order == 2 else None)
            failed = sizes[frame]
        return Reach(failed / _SMALLER, None)


@np.errstate(all="ignore")
def left_out(rig: SeriesRig, theta: Array) -> Array:
    """What linearisation leaves out of the changes (frame, readings) of θ (frame, parameter)."""
    return rig.change.predicted(theta) - theta @ rig.slopes.T
