"""One frame of a series under the nonlinear model: its mode, and its posterior."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.linalg.dense import whitener
from eitbayes.model.posterior import Posterior
from eitbayes.results.linear import AMPLITUDES
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.reducer import Diagonalised, Reducer
from eitbayes.timeseries.steep_field import SteepField

_STEP_LENGTHS = np.array([1.0, 0.75, 0.5, 0.35, 0.2, 0.1, 0.03, 0.0])
_FIRST_SHARE, _DOUBTFUL_ERROR, _WORST_ERROR = 0.08, 0.1, 0.5  # as shares of the change
_MOST_UNUSED = 0.5  # of the readings
_HIGHEST = 12.0  # log ratio; a climb that runs far past it would overwhelm the solver
# Far from the mode, the linear model asks for a wild amplitude, and would climb to a false one.
_FIRST_AMPLITUDE, _GROWTH = 0.3, 1.5
_MOST_STEPS, _SETTLED = 40, 0.5  # the second in log density


class FrameMode(NamedTuple):
    """The mode, and the linear model about it."""

    theta: Array
    amplitude: float
    model: Diagonalised
    whitening: Array  # (seen, readings), of all errors in the compressed readings
    readings: Array  # compressed
    misfit: float  # rms residual as a share of the readings
    settled: bool


def frame_mode(reducer: Reducer, voltages: Array) -> FrameMode | None:
    """For one frame's readings in V, NaN where left out. None if the model does not fit them."""
    change, unused = reducer.change, np.isnan(voltages)
    level = change.levelled(voltages[None])[0][0]
    if np.isnan(level) or unused.mean() > _MOST_UNUSED:
        return None
    reducer, readings = reducer.without(unused), change.compressed(change.scaled(voltages))
    mode = _climb(reducer, readings, SteepField.roughly_flattened(level))
    if mode.model.share > _DOUBTFUL_ERROR:  # It may be a false mode.
        other = _climb(reducer, readings, 0.0)
        mode = min(mode, other, key=lambda each: each.amplitude * each.model.share)
    return mode if mode.settled and mode.model.share < _WORST_ERROR else None


def _climb(reducer: Reducer, readings: Array, level: float) -> FrameMode:
    """Gauss–Newton steps from a uniform body, each with the amplitude and the error refitted."""
    change, used = reducer.change, ~np.isnan(readings)
    theta, share = (
        level * np.eye(1, change.predictor.size)[0],
        max(_FIRST_SHARE, change.error_shares[0]),
    )
    for ceiling in _FIRST_AMPLITUDE * _GROWTH ** np.arange(_MOST_STEPS):
        predicted, slopes = change.linearised(theta)
        readings = np.where(used, readings, predicted)
        linear = (readings - predicted + slopes @ theta)[None]
        near = change.error_shares[np.abs(np.log(change.error_shares / share)) < 1]
        models = [reducer.diagonalised(slopes, each) for each in near]
        model = max(models, key=lambda m: m.spectrum.log_evidence(linear @ m.projector.T)[0])
        coordinates, before, share = linear @ model.projector.T, share, model.share
        amplitude = min(AMPLITUDES[model.spectrum.amplitude(coordinates)[0]], ceiling)
        errors = (amplitude * model.error) ** 2
        whitening = whitener(reducer.noise + reducer.covariance(errors)) @ reducer.matrix
        step = model.spectrum.estimate(coordinates, amplitude)[0] - theta
        tried = theta + _STEP_LENGTHS[:, None] * step
        with np.errstate(all="ignore"):
            residual = readings - change.compressed(change.predicted(tried))
        cost = np.sum((residual @ whitening.T) ** 2, 1) + np.sum((tried[:, 1:] / amplitude) ** 2, 1)
        cost[:-1][(tried[:-1] @ change.modes.T).max(axis=1) > _HIGHEST] = np.inf
        best = np.nanargmin(cost)
        theta, gain = tried[best], (cost[-1] - cost[best]) / 2
        if gain < _SETTLED and (share == before or gain == 0):
            break
    misfit = float(change.share_of(residual[best]))
    return FrameMode(theta, amplitude, model, whitening, readings, misfit, gain < 10 * _SETTLED)


def frame_posterior(change: Change, mode: FrameMode) -> tuple[Posterior, Array]:
    """The posterior at the mode's amplitude and errors, and the scales from its θ to ours."""
    scales = np.r_[1.0, np.full(len(mode.theta) - 1, mode.amplitude)]
    slope = change.slope(change.predicted(mode.theta[None])[0])
    weights = (mode.whitening * slope) @ change.readout.design @ change.readout.projection
    likelihood = _Compressed(change, mode, weights)
    return Posterior(
        replace(change, modes=change.modes * scales).under(SteepField).predictor, likelihood
    ), scales


@dataclass(frozen=True)
class _Compressed:
    """A likelihood that is Gaussian in the compressed readings."""

    change: Change
    mode: FrameMode
    weights: Array
    has_gradient = True

    def log_density(self, packed: Array) -> Array:
        return self.with_gradient(packed)[0]

    def with_gradient(self, packed: Array) -> tuple[Array, Array]:
        readout, whitening = self.change.readout, self.mode.whitening
        readings = readout.read(packed)
        residual = (self.mode.readings - self.change.compressed(readings)) @ whitening.T
        by_readings = residual @ whitening * self.change.slope(readings)
        return -np.sum(residual**2, axis=1) / 2, by_readings @ readout.design @ readout.projection
