"""A 3D body's width and its electrodes' places, as a uniform reference tells them.

A ratio to the reference hides such errors, but objects would still come out in the wrong places.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.tolerances import Tolerances
from eitbayes.linalg.packed import unpack
from eitbayes.rig.contacts import typical_contacts
from eitbayes.screening.screen import Screening
from eitbayes.screening.uniform_body import floor_of

_STEPS, _NUDGE = 6, 0.1  # the second in standard deviations
_LEAST_ERROR, _OUTLIER = 0.005, 3.0  # a share of a reading, and times the typical residual
# An uneven body can read somewhat like a deformed one, so the fit must leave next to nothing.
_SHARE_LEFT, _MOST_LEFT = 0.25, 0.01  # of the misfit, and of a reading


def as_built(empty: Screening) -> Mesh | None:
    """The mesh, deformed to suit a uniform body's readings. None if that does not explain them."""
    stated, uniform = empty.recording.mesh, empty.compared()
    if np.sqrt(stated.electrode_areas.max()) > pdist(stated.electrode_centres).min() / 2:
        return None  # Electrodes that nearly touch cannot be far from their places.
    used, floor = uniform.telling, floor_of(uniform.predicted[uniform.telling])
    tolerances, coarse = Tolerances(stated), stated.coarse
    kept = KDTree(stated.nodes).query(coarse.nodes)[1]

    def compressed(voltages: Array) -> Array:
        return np.arcsinh(voltages[used] / floor)

    def rough(amounts: Array) -> Array:
        mesh = coarse.moved(tolerances.shifts(amounts)[kept])
        inputs = np.ones((1, len(mesh.cells))), typical_contacts(mesh, 1.0)[None]
        resistance = unpack(ResistanceMap(mesh).evaluate(*inputs)[0])
        return compressed(uniform.scale * empty.recording.protocol.read(resistance))

    # The unknowns are the log of a common factor, which is free, and then the amounts.
    found, prior = np.zeros(1 + tolerances.count), np.diag(np.r_[0, np.ones(tolerances.count)])
    residual = first = compressed(empty.voltages) - compressed(uniform.predicted)
    start, by_factor = rough(found[1:]), np.tanh(compressed(uniform.predicted))
    slopes = [(rough(each) - start) / _NUDGE for each in _NUDGE * np.eye(tolerances.count)]
    design = np.column_stack([by_factor, *slopes])
    for _ in range(_STEPS):
        error = max(1.5 * float(np.median(np.abs(residual))), _LEAST_ERROR)
        weighted = design.T / (error**2 + (residual / _OUTLIER) ** 2)
        found += np.linalg.solve(weighted @ design + prior, weighted @ residual - prior @ found)
        if not tolerances.allow(found[1:]):
            return None
        residual = first - (rough(found[1:]) - start) - found[0] * by_factor
    before, after = np.median(np.abs([first, residual]), axis=1)
    if after > min(_SHARE_LEFT * before, max(_MOST_LEFT, empty.reciprocity or 0.0)):
        return None
    return stated.moved(tolerances.shifts(found[1:]))
