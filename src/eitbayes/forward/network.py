"""The network of resistors, one between each pair of electrodes, that reads as a body does."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from eitbayes.arrays import Array
from eitbayes.linalg.packed import pack_outer, unpack

_EVENNESS = 0.45  # least over greatest eigenvalue; a flat body with good contacts is below this


class Network(NamedTuple):
    """One entry for each pair of electrodes."""

    conductance: Array  # (pair,) in S
    slopes: Array  # (packed, pair): minus the derivative of the resistance matrix by each


def network_of(packed: Array) -> Network:
    """The network that has this resistance matrix, less any resistance of its leads."""
    resistance = _without_leads(unpack(packed))
    first, second = pairs = np.triu_indices(len(resistance) + 1, 1)
    voltages = np.pad(resistance, ((0, 0), (0, 1)))
    to_ground = np.column_stack([np.eye(len(resistance)), -np.ones(len(resistance))])
    return Network(
        -(to_ground.T @ linalg.solve(resistance, to_ground))[pairs],
        pack_outer(voltages[:, first] - voltages[:, second]),
    )


def _without_leads(resistance: Array) -> Array:
    """Less any large resistance that each electrode has in series, as a small one in 3D does.

    With it all conductances would be alike, and an error in one would drown the body's signal.
    """
    leads = np.eye(len(resistance)) + 1
    least, most = linalg.eigvalsh(resistance, leads)[[0, -1]]
    return resistance - leads * max(least - _EVENNESS * most, 0.0) / (1 - _EVENNESS)
