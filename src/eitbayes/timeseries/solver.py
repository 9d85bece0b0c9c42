"""The frames of a series that the time courses cannot follow, each by itself."""

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.samplers import hamiltonian
from eitbayes.model.modes import Mode
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.diagnostics import Diagnostics, diagnose_unless_hopeless
from eitbayes.results.frames import ALONE_DRAWS, Alone, Path
from eitbayes.results.regions import Regions
from eitbayes.screening.uniform_body import ERROR_CEILING
from eitbayes.shipping import Shared
from eitbayes.timeseries.frame_mode import FrameMode, frame_mode
from eitbayes.timeseries.linear import Linear, sizes_of

_LEAST_EXPLAINED = 0.5  # of a change's rms, unless what is left is below the ceiling on errors


class FrameSolver(Shared):
    """A `change` is (readings,), with NaN for what is left out."""

    def __init__(self, linear: Linear, regions: Regions):
        self._linear, self._regions = linear, regions

    def approximate(self, change: Array, path: Path, number: int) -> Alone:
        """By the linear model or, if the `path` says so, about the nonlinear one's mode."""
        linear = self._linear
        normals = linear.normals(number, ALONE_DRAWS, like=change)
        if path == Path.LINEARISED:
            inversion = linear.invert(change)
            logs = linear.modes @ inversion.theta + linear.deviations(inversion, normals)
            left = change - linear.inverter.rig.slopes @ inversion.theta
            return Alone.of(path, rms(left[~np.isnan(left)]), np.exp(logs.T), self._regions)
        if (mode := self._mode(change)) is None:
            return Alone.without_answer(Path.UNFITTED, self._regions)
        return Alone.of(path, mode.misfit, _ratios(mode, mode.draws(normals)), self._regions)

    def by_itself(self, change: Array, number: int) -> Alone:
        """For a frame that has no others to tell how far the linear model holds."""
        reach = self._linear.reach(change[None], self._regions.weights.toarray()[:, 0])
        is_linear = reach.estimator is None and sizes_of(change[None])[0] <= reach.limit
        return self.approximate(change, Path.LINEARISED if is_linear else Path.NONLINEAR, number)

    def sample(self, change: Array, budget: Budget) -> Alone:
        """The full posterior of the nonlinear model."""
        if (mode := self._mode(change)) is None:
            return Alone.without_answer(Path.UNFITTED, self._regions)
        posterior = mode.posterior
        probes = posterior.prior.basis.at(Grid(posterior.predictor.mesh, PROBES_ACROSS).points)

        def check(position: Array) -> Diagnostics:
            ratios = _ratios(mode, position)
            regions = self._regions.of_draws(ratios).reshape(-1, ratios.shape[1])
            monitored = np.vstack([probes @ np.log(ratios), regions]).T
            return diagnose_unless_hopeless(
                monitored.reshape(*position.shape[:2], -1), budget.mapper
            )

        position = hamiltonian(posterior, [Mode(mode.theta)], check, budget.restarted())[0]
        if not check(position).converged:
            return Alone.without_answer(Path.UNCONVERGED, self._regions)
        return Alone.of(Path.SAMPLED, mode.misfit, _ratios(mode, position), self._regions)

    def _mode(self, change: Array) -> FrameMode | None:
        mode = frame_mode(self._linear.inverter, change, self._linear.variance)
        return mode if fits(mode.misfit, change) else None


def fits(misfit: float, change: Array) -> bool:
    """Whether a model that leaves this rms of a change has answered it."""
    return misfit < max(ERROR_CEILING, _LEAST_EXPLAINED * rms(np.nan_to_num(change)))


def _ratios(mode: FrameMode, theta: Array) -> Array:
    """(..., parameter) -> (node, draw)."""
    return mode.likelihood.change.field.ratio(theta.reshape(-1, theta.shape[-1])).T
