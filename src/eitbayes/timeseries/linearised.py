"""The linearised model of a series, which solves thousands of frames a second."""

from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.results.linear import AMPLITUDES, LEVEL_ERROR
from eitbayes.results.regions import Regions, even_normals, statistics
from eitbayes.results.series_record import Frames, Path
from eitbayes.shipping import Shared
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.electrode_watch import ContactWatch
from eitbayes.timeseries.reducer import DRAWS, Reducer, linear_model

_QUIET = 0.1  # the share of steps between frames that are smaller than the one that shows the noise
_MODEST = 0.2  # Frames that change their readings by more do not set the model's errors.
_PLAINLY_LINEAR = 0.08  # the largest change of log conductivity
# Linearisation fails if it moves the nodes, or the body as a whole, by this many sds.
_NODES_TOLERATED, _WHOLE_TOLERATED = 0.3, 0.5


class _Errors(NamedTuple):
    """Those of all frames of one amplitude."""

    factors: Array  # (node, draw)
    sd: Array  # (node,) of log conductivity
    whole_sd: float  # of its mean over the body
    own_noise: Array  # (region,): the share of the variance that no other frame has


class Linearised(Shared):
    """Set up from a sample of frames, as `pairs` (pair, 2, readings) of neighbours in time.

    The reference is the mean of `averaged` frames, and the gains may `drift` by this share.
    """

    def __init__(
        self, change: Change, regions: Regions, pairs: Array, averaged: int, drift: float, seed: int
    ):
        before, after = (change.levelled(pairs[:, each])[1] for each in (0, 1))
        steps = change.compressed(after) - change.compressed(before)
        sizes = change.share_of(steps)
        quiet = np.argsort(np.where(sizes > 0, sizes, np.inf))[int(_QUIET * np.sum(sizes > 0))]
        self.change = change = change.with_noise(steps[quiet], averaged, drift)
        reducer = Reducer(change)
        self._watch, sample = ContactWatch(reducer), change.compressed(after)
        sizes = np.where(self._watch.inspect(after)[1].any(axis=1), np.inf, change.share_of(sample))
        slopes = change.linearised(change.predictor.start)[1]
        self.reducer, self.found = reducer.best_for(
            slopes, sample[sizes <= max(_MODEST, min(sizes))]
        )
        self.simulations = self.reducer.simulations(np.random.default_rng(seed))
        self.model = linear_model(
            self.found, change.shown_modes, self.simulations, change.distortion
        )
        # Smooth fields of unit variance, which have nothing to do with a frame's other errors.
        self.distortions = self.model.field(self.model.theta[::-1]).T
        self.regions, self._own_share = regions, averaged / (averaged + 1)
        self._known_errors: dict[int, _Errors] = {}

    def solve(self, voltages: Array) -> tuple[Frames, Mask]:
        """Frames (frame, readings) in V, and which readings to leave out.

        The path of a frame that must be redone is nonlinear.
        """
        change, model, missing = self.change, self.model, np.isnan(voltages)
        level, readings = change.levelled(voltages)
        electrode, unused = self._watch.inspect(readings)
        # What stands in for a missing reading would look like a fault.
        whole = np.asarray(~missing.any(axis=1))
        electrode, unused = electrode * whole, missing | unused & whole[:, None]
        compressed = change.compressed(readings)
        coordinates = compressed @ self.found.projector.T
        grades = model.spectrum.amplitude(coordinates)
        theta = model.spectrum.estimate(coordinates, AMPLITUDES[grades])
        regions = np.empty((len(theta), len(self.regions.names), 2, 3), np.float32)
        own_noise = np.empty(regions.shape[:2], np.float32)
        failed = unused.any(axis=1) | np.isnan(level)
        for grade in np.unique(grades):
            at, errors = grades == grade, self._errors(grade)
            field = model.field(theta[at])
            ratio = np.exp(field + (level[at] + theta[at, 0])[:, None])
            distortion = model.distortion * field, self.distortions
            draws = self.regions.draws(ratio, errors.factors, distortion)
            draws[:, :, 0] *= 1 + LEVEL_ERROR * level[at, None, None] * even_normals(DRAWS)
            regions[at], own_noise[at] = statistics(draws), errors.own_noise
            failed[at] |= self._is_nonlinear(theta[at], grade, field)
        path = np.where(failed, Path.NONLINEAR, Path.LINEARISED).astype(np.int8)
        misfit = change.share_of(compressed - theta @ self.found.slopes.T).astype(np.float32)
        compact = coordinates.astype(np.float32), level, grades.astype(np.int8), path
        return Frames(*compact, electrode.astype(np.int16), misfit, regions, own_noise), unused

    def _errors(self, grade: int) -> _Errors:
        if grade not in self._known_errors:
            self._known_errors[grade] = self._errors_at(grade)
        return self._known_errors[grade]

    def _errors_at(self, grade: int) -> _Errors:
        common, noisy = self.model.errors(AMPLITUDES[grade])
        both, to_regions = common + noisy, self.regions.weights.T
        variance, from_noise = (to_regions @ both).var(axis=1), (to_regions @ noisy).var(axis=1)
        own_noise = self._own_share * np.minimum(from_noise / variance, 1.0)
        return _Errors(
            np.exp(both, dtype=np.float32), both.std(axis=1), variance[0] ** 0.5, own_noise
        )

    def _is_nonlinear(self, theta: Array, grade: int, field: Array) -> Mask:
        """Whether the estimate would move, were it corrected for what linearisation leaves out."""
        failed = np.abs(field).max(axis=1) > _PLAINLY_LINEAR
        if not failed.any():
            return failed
        model, errors, theta = self.model, self._errors(grade), theta[failed]
        with np.errstate(all="ignore"):
            left_out = self.change.compressed(self.change.predicted(theta))
            left_out = (left_out - theta @ self.found.slopes.T) @ self.found.projector.T
            shift = model.spectrum.estimate(left_out, AMPLITUDES[grade]) @ model.modes.T
        distortion, whole = model.distortion * field[failed], self.regions.weights.toarray()[:, 0]
        of_nodes = np.sqrt(np.mean(shift**2 / (errors.sd**2 + distortion**2), axis=1))
        of_whole = np.abs(shift @ whole) / np.hypot(errors.whole_sd, distortion @ whole)
        failed[failed] = ~((of_nodes < _NODES_TOLERATED) & (of_whole < _WHOLE_TOLERATED))
        return failed
