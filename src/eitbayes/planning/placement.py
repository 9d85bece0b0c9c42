"""Moving electrodes along the wall, to where they tell more."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.progress import Progress, Status
from eitbayes.setup.body import Electrodes
from eitbayes.setup.schema import Setup

_STEPS = (1 / 2, 1 / 4, 1 / 8)  # of the reach
_SWEEPS = 2  # at each step
_PLACING_KEYS = {"angles", "positions", "first_angle", "direction", "rings", "zigzag", "wiring"}


def centres_of(mesh: Mesh) -> Array:
    """Each electrode's centre of area (L, d), in m, which on a bent wall lies a little within."""
    solid = mesh.solid
    return np.array(
        [
            np.average(solid.nodes[each].mean(axis=1), axis=0, weights=solid.measures(each))
            for each in solid.electrodes
        ]
    )


def best_places(
    setup: Setup, movable: Sequence[int], reach: float | None, score: Callable[[Mesh], float],
    progress: Progress,
) -> Setup:  # fmt: skip
    """A local optimum of `score`, by compass search. Each trial has a mesh of its own.

    The `movable` electrodes, counted from 0, stay within `reach` m of their stated places. By
    default that is the usual distance between neighbours.
    """
    start = places = centres_of(mesh := setup.mesh())
    reach = reach or float(np.median(KDTree(start).query(start, k=[2])[0]))
    best, highest = setup, score(mesh)
    sweeps = list(product(_STEPS, range(_SWEEPS), movable))
    failed: dict[tuple[float, int], Setup] = {}  # where each step was last tried in vain
    for number, (step, _, electrode) in enumerate(sweeps):
        if failed.get((step, electrode)) is best:
            continue
        failed[step, electrode] = best
        progress(Status("Moving electrodes", number / len(sweeps)))
        for way in _ways_along_wall(mesh.solid, places[electrode]):
            tried = places.copy()
            tried[electrode] += step * reach * way
            with suppress(InputError):  # The electrode would overlap another, or leave the wall.
                moved = (trial := _placed(setup, tried)).mesh()
                within = np.linalg.norm(centres_of(moved) - start, axis=1).max() <= reach
                if within and (height := score(moved)) > highest:
                    tried[electrode] = centres_of(moved)[electrode]
                    best, highest, mesh, places = trial, height, moved, tried
                    break
    return best


def _ways_along_wall(mesh: Mesh, place: Array) -> Array:
    """Unit vectors (2 (d − 1), d), both ways along each of the wall's directions."""
    facet = np.linalg.norm(mesh.nodes[mesh.boundary].mean(axis=1) - place, axis=1).argmin()
    tangents = np.linalg.svd(mesh.boundary_normals[None, facet])[2][1:]
    return np.vstack([tangents, -tangents])


def _placed(setup: Setup, places: Array) -> Setup:
    assert setup.electrodes is not None
    on_wall = places[: setup.electrodes.count].round(7)
    keys = setup.electrodes.model_dump(exclude_unset=True, exclude=_PLACING_KEYS)
    electrodes = Electrodes.checked(keys | {"positions": on_wall}, "electrodes")
    return setup.model_copy(update={"electrodes": electrodes})
