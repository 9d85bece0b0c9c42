"""Where objects truly are, in each draw of a flat rig's shape.

A wrong shape acts in two ways. It carries the objects with it. It also makes their readings wrong,
which shifts the places that are fitted: wider electrodes, for one, push them outwards.
"""

from collections.abc import Callable

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Grid
from eitbayes.timeseries.rig_errors import SeriesRig

_PROBES_ACROSS, _PROBE_WIDTH = 5, 0.08  # the second as a share of the body's width
_NUDGE = 1e-3  # in log conductivity
_POWERS = np.array([(x, y) for x in range(4) for y in range(4 - x)])


def true_places(rig: SeriesRig, count: int) -> Callable[[Array], Array]:
    """A map from fitted places (draw, ..., 2) in m to those in `count` draws of the true body.

    The shift is measured for a small object at each of some probes, and is a cubic between them.
    """
    geometry, change = rig.geometry, rig.change
    assert geometry.root is not None and geometry.mean is not None  # noqa: PT018
    mesh, predictor, points = geometry.mesh, change.predictor, change.field.basis.points
    before = change.relative(geometry.slopes(predictor, predictor.start))
    to_theta, shifts = np.linalg.pinv(change.modes, rcond=1e-3), []
    for probe in (probes := Grid(mesh, _PROBES_ACROSS).points):
        offsets = (points - probe) / (width := _PROBE_WIDTH * mesh.width)
        bump = np.exp(-np.sum(offsets**2, axis=1) / 2)
        # The object, and its derivatives by its place.
        theta = to_theta @ np.column_stack([bump, bump[:, None] * offsets / width])
        slopes = rig.slopes @ theta
        after = change.relative(geometry.slopes(predictor, _NUDGE * theta[:, 0]))
        rescaling = slopes[:, 0] * change.size * change.uniform / (change.uniform**2 + change.soft)
        errors = (after - before) / _NUDGE - rescaling[:, None] * before
        shifts.append(np.linalg.lstsq(np.column_stack([slopes, rig.slopes[:, 0]]), errors)[0][1:3])

    def powers(places: Array) -> Array:
        return np.prod(((places - mesh.centre) / mesh.width)[..., None, :] ** _POWERS, axis=-1)

    # These are the draws that `placement` takes.
    white = np.random.default_rng(0).standard_normal((count, geometry.root.shape[1]))
    amounts = geometry.mean - geometry.amounts + white @ geometry.root.T
    drawn = np.array(shifts)[..., : amounts.shape[1]] @ amounts.T  # (probe, axis, draw)
    cubics, carried = (
        np.tensordot(np.linalg.pinv(powers(probes)), drawn, 1),
        geometry.placement(count),
    )
    return lambda places: carried(places - np.einsum("d...p,pad->d...a", powers(places), cubics))
