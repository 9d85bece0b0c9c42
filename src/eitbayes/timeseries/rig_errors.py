"""How the rig may differ from its drawing, and what that does to a change.

The unknowns are the outline, the electrodes' places, and the reference's conductivity. They distort
every change alike. The first two can also move from frame to frame, as a chest's wall does.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.rig.built import Geometry
from eitbayes.rig.flat_shape import LEVELS
from eitbayes.shipping import Shared
from eitbayes.timeseries.change import Change

MOVING = ("outline", "electrode places")
_NUDGE = 1e-3  # in log conductivity


@dataclass(frozen=True, eq=False)
class SeriesRig(Shared):
    """The unknowns are Gaussian: the amounts of each `MOVING` group, and then a field's θ.

    A 3D body has only the field. Without a `mean` and a `spread`, the rig is as the model has it.
    """

    change: Change
    geometry: Geometry
    mean: Array | None = None
    spread: Array | None = None  # standard deviations
    levels: dict[str, float] = field(default_factory=dict)

    @cached_property
    def slopes(self) -> Array:
        """Of the change by θ, (readings, parameter), at the reference."""
        predictor = self.change.predictor
        return self.change.linearised(predictor.linearise(predictor.start))[1]

    @cached_property
    def motions(self) -> list[Array]:
        """For each group that can move, the slopes (readings, amount) at its usual level."""
        return self._shape_slopes(self.change, self.change.predictor.start)

    @cached_property
    def gains(self) -> Array:
        """The slopes (readings, gain) by the gain of each channel, and of each pattern.

        They leave the mean gain alone, so that they cannot stand in for an even change.
        """
        change = self.change
        groups = change.readout.channel, change.readout.pattern
        members = np.hstack([each[:, None] == np.unique(each) for each in groups])
        return (members - members.mean(axis=1, keepdims=True)) * (change.uniform / change.size)[
            :, None
        ]

    def distortion(self, theta: Array) -> tuple[Array, Array]:
        """As `distortion_under`, to first order in a small θ of the linear model."""
        nudge = _NUDGE / (np.linalg.norm(theta) or 1.0)
        mean, columns = self.distortion_under(self.change, nudge * theta)
        return mean / nudge, columns / nudge

    def distortion_under(self, change: Change, theta: Array) -> tuple[Array, Array]:
        """What the rig and the mesh add to the change of θ: its mean, and columns (readings, k)."""
        tangent = change.predictor.linearise(theta)
        readings = change.readout.read(tangent.predicted)
        accurate = replace(change, reference=self.accurate_reference)
        mean = change.compressed(accurate.scaled(self._accurate(change, theta)))
        mean -= change.compressed(readings)
        if self.spread is None:
            return mean, np.zeros((len(mean), 0))
        by_field = change.relative(tangent.by_log.T @ self.change.modes)
        slopes = np.hstack([*self._shape_slopes(change, theta), by_field])
        # The reference's readings change with the rig as well, and with them each one's scale.
        rescaling = (readings - change.uniform) * change.uniform / (change.uniform**2 + change.soft)
        slopes -= (1 + rescaling[:, None]) * np.hstack([*self.motions, self.slopes])
        slopes *= (change.size * change.slope(readings))[:, None]
        return mean + slopes @ self.mean, slopes * self.spread

    @cached_property
    def accurate_reference(self) -> Array:
        """The readings in V of the reference's body, free of the mesh's error."""
        return self._accurate(self.change, self.change.predictor.start)

    def _accurate(self, change: Change, theta: Array) -> Array:
        sigma, contacts, _ = change.predictor.body(theta[None])
        cells = (self._to_cells @ sigma.T).T
        return change.readout.read(self.geometry.solver.evaluate(cells, contacts)[0])

    @cached_property
    def _to_cells(self) -> sparse.csr_array:
        return self.change.predictor.prior.basis.at(self.geometry.mesh.cell_centres)

    def _shape_slopes(self, change: Change, theta: Array) -> list[Array]:
        if (shape := self.geometry.shape) is None:
            return []
        slopes = change.relative(self.geometry.slopes(change.predictor, theta))
        return [LEVELS[name].first * slopes[:, shape.groups[name]] for name in MOVING]
