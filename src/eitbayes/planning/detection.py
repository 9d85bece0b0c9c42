"""The smallest insulating disc or ball that a run lists nine times in ten."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.polygon import ball_radius
from eitbayes.planning.odds import ERROR_DRAWS, ObjectPrior, RivalField, Trials, strength
from eitbayes.planning.rehearsal import Rehearsal
from eitbayes.planning.responses import Sensitivity, local_planes

_LISTED_SHARE = 0.9
_SITES_ACROSS = (16, 7)  # The signal that suffices varies slowly, so it is interpolated from these.
_ALIKE = 0.3  # a share of all sites, in the order of their sensitivity
# The noise along the object's own response matters most, so it takes evenly spaced quantiles.
_NOISE_ALONG = ndtri((np.arange(ERROR_DRAWS) + 0.5) / ERROR_DRAWS)


class Detector:
    """For the runs of a `rehearsal`. Signals are in standard deviations of a typical one."""

    def __init__(
        self, mesh: Mesh, sensitivity: Sensitivity, rehearsal: Rehearsal, objects: ObjectPrior,
        fields: Sequence[RivalField],
    ):  # fmt: skip
        responses = sensitivity.density @ rehearsal.weights.T
        lengths = np.linalg.norm(responses, axis=1)
        self._mesh, self._log_lengths = mesh, np.log(lengths)
        self._sites = Grid(mesh, _SITES_ACROSS).points
        planes, directions = (
            local_planes(mesh.cell_centres, self._sites),
            responses / lengths[:, None],
        )
        trials = Trials(mesh, planes, directions, self._log_lengths, rehearsal.noise)
        thresholds = trials.thresholds(objects, fields)
        # What would suffice if the object left the errors alone is then rehearsed.
        self._signals = np.quantile(thresholds - _NOISE_ALONG, _LISTED_SHARE, axis=1)
        order = np.argsort(planes[0] @ self._log_lengths)
        self._signals = self._rehearsed(
            rehearsal, thresholds, planes[0] @ sensitivity.density, order
        )

    def radius(self, points: Array) -> Array:
        """(point,) in m, and infinite where it would be wider than the body."""
        mesh = self._mesh
        log_strength = local_planes(self._sites, points)[0] @ np.log(self._signals)
        log_strength -= local_planes(mesh.cell_centres, points)[0] @ self._log_lengths
        size = np.exp(log_strength) / strength(1.0, 0.0, mesh.dimension)
        radius = ball_radius(size, mesh.dimension)
        return np.where(radius < mesh.width / 2, radius, np.inf)

    def _rehearsed(
        self, rehearsal: Rehearsal, thresholds: Array, densities: Array, order: Array
    ) -> Array:
        """The signals (site,) that suffice. Some sites stand for those near them in the `order`."""
        runs, radii = 2 * rehearsal.runs, self.radius(self._sites).clip(max=self._mesh.width / 4)
        shares, needed = (np.arange(len(runs)) + 0.5) / len(runs), []
        for run, site in zip(runs, order[(shares * len(order)).astype(int)], strict=True):
            size = self._signals[site] / np.linalg.norm(rehearsal.weights @ densities[site])
            stages = rehearsal.with_object(
                run, self._sites[site], radii[site], -size * densities[site]
            )
            needed.append(
                np.max([(thresholds - sd * _NOISE_ALONG) / kept for kept, sd in stages], 0)
            )
        alike = np.exp(-(((order.argsort()[:, None] / len(order) - shares) / _ALIKE) ** 2))
        weights = np.repeat(alike, ERROR_DRAWS, axis=1)
        return np.quantile(
            np.hstack(needed), _LISTED_SHARE, 1, weights=weights, method="inverted_cdf"
        )
