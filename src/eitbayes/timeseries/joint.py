"""The joint posterior of all the frames of a series that a linear model can follow."""

from functools import partial

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.results.courses import DRAWS, Images, region_statistics
from eitbayes.results.frames import Frames, Path
from eitbayes.results.regions import Regions
from eitbayes.shipping import Shared
from eitbayes.timeseries.decomposition import FEW, Courses
from eitbayes.timeseries.electrode_watch import ContactWatch
from eitbayes.timeseries.linear import Linear, left_out, sizes_of

_DISTORTED = 8  # courses. In later ones, noise and what no reading sees far outweigh the rig.
_STRAY = 2.0  # times the noise: what the courses may leave of a frame


class Joint(Shared):
    """Set up from a `sample` of changes (frame, readings)."""

    def __init__(
        self, linear: Linear, watch: ContactWatch, regions: Regions, sample: Array, mapper: Mapper
    ):
        self._watch, self._regions = watch, regions
        self._rig = linear.inverter.rig
        self.limit, self._estimator = linear.reach(sample, regions.weights.toarray()[:, 0])
        sample = self._straightened(sample[sizes_of(sample) <= self.limit])
        self._absent = 2 * np.isnan(sample).sum(axis=0) > len(sample)
        sample = np.where(self._absent, 0.0, sample)
        whole = ~np.isnan(sample).any(axis=1)
        sample = sample[whole] if len(sample) <= FEW or whole.mean() > 0.5 else sample
        self._is_short = len(sample) <= FEW
        variance = linear.variance / (1 + 1 / linear.averaged)
        self._courses = courses = Courses.of(sample, variance)
        # What is constant gets a last course, so that errors of the reference reach every frame.
        self._constant = max(1 - courses.means @ courses.means, 1e-6) ** 0.5
        left = (
            np.nansum(sample, axis=0) / np.maximum(courses.frames, 1)
            - courses.means @ courses.changes
        )
        changes = [*courses.changes, left / self._constant * (self._constant > 0.01)]
        invert = partial(_image, linear, courses, self._absent)
        images = mapper(invert, changes, [*courses.means, self._constant], range(len(changes)))
        means, deviations, self._residuals = map(np.array, zip(*images, strict=True))
        self.images = Images(
            np.vstack([means, 0 * means[:1]]),
            np.vstack([deviations, _undetected(linear, courses)[None] * (not self._is_short)]),
            np.r_[courses.noise, 0, 1].astype(np.float32),
        )
        weights = 1 / np.maximum(courses.variance, np.median(courses.variance)) * ~self._absent
        level = self._rig.slopes[:, 0]
        self._to_waveform = -weights * level / (weights @ level**2)
        self._of_regions = self.images.averaged(regions)

    def solve(self, voltages: Array) -> tuple[Frames, Mask]:
        """Frames (frame, readings) in V. Then those that must be solved alone."""
        changes, electrode = self._watch.changes(voltages)
        sizes, known = sizes_of(changes), np.where(self._absent, 0.0, self._straightened(changes))
        courses, factor, leftover = self._courses.project(known)
        # Noisy readings count for less, and the courses stand in for missing ones.
        filled = np.where(np.isnan(known), courses @ self._courses.changes, known)
        waveform = np.where(np.isnan(sizes), np.nan, filled @ self._to_waveform).astype(np.float32)
        constant = (1 - courses @ self._courses.means) / self._constant
        courses = np.column_stack([courses, constant, 0 * constant]).astype(np.float32)
        path = np.select([np.isnan(sizes), sizes > self.limit], [Path.BLANK, Path.NONLINEAR])
        strays = (leftover > _STRAY) | (self._is_short & np.isnan(known).any(axis=1))
        alone = (path == Path.NONLINEAR) | (strays & (path == Path.LINEARISED))
        courses[alone | (path == Path.BLANK)] = 0
        factor = (factor * np.maximum(leftover, 1)).astype(np.float32)
        factor[alone | (path == Path.BLANK)] = 0
        regions = region_statistics(
            self._regions, *self.images.moments(courses, factor),
            self._of_regions.moments(courses, factor)[1],
        )  # fmt: skip
        squares = np.mean((courses[:, :-1] @ self._residuals) ** 2, axis=1)
        misfit = np.sqrt(squares + leftover**2 * self._courses.variance.mean()).astype(np.float32)
        regions[path == Path.BLANK] = misfit[path == Path.BLANK] = np.nan
        compact = path.astype(np.int8), electrode.astype(np.int16), misfit, regions
        return Frames(*compact, waveform, courses, factor), alone

    def _straightened(self, changes: Array) -> Array:
        """One chord step towards the nonlinear model, if it is needed, for one solve a frame."""
        if self._estimator is None or not len(changes):
            return changes
        within = np.nan_to_num(changes) * (sizes_of(changes) <= self.limit)[:, None]
        return changes - np.nan_to_num(left_out(self._rig, within @ self._estimator.T))


def _image(
    linear: Linear, courses: Courses, absent: Mask, change: Array, mean: float, number: int
) -> tuple[Array, ...]:
    """One course's image: its mean and deviations at the nodes, and the change that it leaves."""
    variance = courses.variance * (1 / np.maximum(courses.frames, 1) + mean**2 / linear.averaged)
    inversion = linear.inverter.invert(
        np.where(absent, np.nan, change), variance, mean * linear.drift, number < _DISTORTED
    )
    left = np.where(absent, 0.0, change - linear.inverter.rig.slopes @ inversion.theta)
    parts = (
        linear.modes @ inversion.theta,
        linear.deviations(inversion, linear.normals(number)),
        left,
    )
    return tuple(each.astype(np.float32) for each in parts)


def _undetected(linear: Linear, courses: Courses) -> Array:
    """Draws (draw, node) of the strongest field that would have given no course.

    That limit is the transition of Baik, Ben Arous and Péché (Ann. Probab. 33, 1643, 2005).
    """
    white = linear.inverter.rig.slopes / np.sqrt(courses.variance)[:, None]
    amplitude = (len(white) / max(courses.frames.max(), 1)) ** 0.25 / np.linalg.norm(white, 2)
    theta = np.random.default_rng([linear.seed, 3]).standard_normal((DRAWS, white.shape[1]))
    return (amplitude * theta @ linear.modes.T).astype(np.float32)
