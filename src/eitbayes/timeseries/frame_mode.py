"""One frame of a series under the nonlinear model: its mode, and draws about it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.linalg.dense import inverse, whitener
from eitbayes.model.modes import steps_from
from eitbayes.model.posterior import Posterior
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.fields import RelativeField, SteepField
from eitbayes.timeseries.inversion import Inversion, Inverter, Normals

_MOST_STEPS, _SETTLED = 60, 0.3  # the second in log density
# Far from the mode, the linear model asks for a wild amplitude, and would climb to a false one.
_FIRST_AMPLITUDE, _GROWTH = 0.3, 1.3
_MOST_UNEVEN = 1.0  # the standard deviation of a reference's log conductivity
_CHORD_STEPS, _NEAR = 12, 3.0  # the second is a squared distance in standard deviations


@dataclass(frozen=True)
class _Likelihood:
    """Gaussian in the `values` (readings,) of a change, with this `whitening` (seen, readings)."""

    change: Change
    values: Array
    whitening: Array
    weights: Array
    has_gradient = True

    def residual(self, packed: Array) -> Array:
        readings = self.change.readout.read(packed)
        return (self.values - self.change.compressed(readings)) @ self.whitening.T

    def log_density(self, packed: Array) -> Array:
        return -np.sum(self.residual(packed) ** 2, axis=1) / 2

    def with_gradient(self, packed: Array) -> tuple[Array, Array]:
        readout, residual = self.change.readout, self.residual(packed)
        by_readings = residual @ self.whitening * self.change.slope(readout.read(packed))
        return -np.sum(residual**2, axis=1) / 2, by_readings @ readout.design @ readout.projection


class FrameMode(NamedTuple):
    """The mode of a posterior whose prior is standard normal."""

    posterior: Posterior
    likelihood: _Likelihood
    theta: Array
    inversion: Inversion  # of the model as it is linearised there
    misfit: float  # the rms of the change that it leaves
    settled: bool

    def draws(self, normals: Normals) -> Array:
        """θ (draw, parameter) by randomise-then-optimise, without its weights.

        A Gaussian's draws would miss the readings, since the posterior is bent. So each is moved,
        by chord steps, to the mode for data and a prior that are perturbed by their own spread
        (Bardsley, Solonen, Haario and Laine, SIAM J. Sci. Comput. 36, A1895, 2014).
        """
        predictor, likelihood = self.posterior.predictor, self.likelihood
        tangent = predictor.linearise(self.theta)
        slopes = likelihood.whitening @ likelihood.change.linearised(tangent)[1]
        curvature = np.eye(predictor.size) + slopes.T @ slopes
        covariance = inverse(curvature)
        target, errors = self.inversion.simulated(normals)
        target = target + errors @ whitener(self.inversion.errors).T @ slopes

        def pull(theta: Array, target: Array) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                gradient = likelihood.residual(predictor.predict(theta)) @ slopes + target - theta
                step = gradient @ covariance
                return np.nan_to_num(step), np.nan_to_num(np.vecdot(step, gradient), nan=np.inf)

        theta, lengths = self.theta + target @ covariance, np.full((len(target), 1), 0.8)
        step, gap = pull(theta, target)
        for _ in range(_CHORD_STEPS):
            if not (far := np.flatnonzero(gap > _NEAR)).size:
                break
            tried = theta[far] + lengths[far] * step[far]
            new_step, new_gap = pull(tried, target[far])
            nearer = new_gap < gap[far]
            lengths[far] = np.minimum(lengths[far] * np.where(nearer, 1.4, 1 / 3)[:, None], 1.0)
            for kept, new in ((theta, tried), (step, new_step), (gap, new_gap)):
                kept[far[nearer]] = new[nearer]
        return theta


def frame_mode(
    inverter: Inverter, values: Array, variance: Array, is_reference: bool = False
) -> FrameMode:
    """For a change (readings,), NaN where missing. The levels are refitted between the steps.

    A frame may hold gas, and its wall stands still. A reference holds none, and its wall may be
    anywhere.
    """
    rig, base = inverter.rig, inverter.rig.change
    field, kind = base.field, RelativeField if is_reference else SteepField
    greatest = _MOST_UNEVEN if is_reference else np.inf
    reduction = inverter.reduced_at_any_size(values, variance)
    values, present = np.nan_to_num(values), ~np.isnan(values)

    def scaled(spread: Array) -> Change:
        return base.under(kind(field.basis, field.baseline, field.modes * spread))

    spread = np.ones(base.predictor.size)
    change, theta, variances, shared = scaled(spread), 0 * spread, None, None
    offset, corrections = 0 * values, 2
    for ceiling in _FIRST_AMPLITUDE * _GROWTH ** np.arange(_MOST_STEPS):
        tangent = change.predictor.linearise(theta)
        predicted, slopes = change.linearised(tangent)
        residual = np.where(present, values - offset - predicted, 0.0)
        inversion = inverter.fit(
            residual + slopes @ theta,
            reduction,
            slopes / spread,
            shared,
            variances,
            2,
            min(ceiling, greatest),
            not is_reference,
        )
        variances, factors = inversion.evidence.variances, np.r_[1.0, inversion.spread[1:]] / spread
        spread, theta = spread * factors, theta / factors
        change, whitening = scaled(spread), whitener(inversion.errors) @ inversion.matrix
        readout = change.readout
        weights = whitening * change.slope(readout.read(tangent.predicted))
        likelihood = _Likelihood(
            change, predicted + residual, whitening, weights @ readout.design @ readout.projection
        )
        posterior = Posterior(change.predictor, likelihood)
        tangent = replace(tangent, theta=theta, jacobian=tangent.jacobian * factors)
        step = next(steps_from(posterior, theta, tangent))
        theta, arrived = step.point, step.gain < _SETTLED and abs(np.log(factors[-1])) < 0.05
        if arrived and not corrections:
            break
        if corrections and (arrived or step.gain < 10 * _SETTLED):
            (offset, shared), corrections = rig.distortion_under(change, theta), corrections - 1
    return FrameMode(posterior, likelihood, theta, inversion, rms(residual), bool(arrived))
