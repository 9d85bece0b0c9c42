"""How far any real rig is from the model, as errors that obey reciprocity.

Repeating the readings does not average them away. Each level is a share of what it multiplies.
Starting high lets the fit find the coarse picture first. The least levels cover what the evidence
cannot see, since a smooth change of conductivity can mimic it. The greatest keep a term from
taking over the signal of an object that is sharper than the prior expects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array
from eitbayes.linalg.dense import whitener
from eitbayes.linalg.packed import pack_outer, unpack
from eitbayes.model.error_term import ErrorTerm, Level, Linearisation, ResistanceError

_RIDGE = 1e-9


def _network(body: Linearisation) -> Array:
    """Each conductance between two electrodes is wrong by itself."""
    return body.network.slopes * body.network.conductance


def _electrodes(body: Linearisation) -> Array:
    """Each electrode's own resistance is wrong. That of the ground raises every entry alike."""
    resistance = unpack(body.resistance)
    each_electrode = np.column_stack([np.eye(len(resistance)), np.ones(len(resistance))])
    return pack_outer(each_electrode) * np.diag(resistance).mean() / 2


def _network_change(body: Linearisation) -> Array:
    """Each conductance's change is wrong, but for an even one, which neighbours show best."""
    now, before = body.network.conductance, body.reference_network.conductance
    near = np.argsort(before)[-len(unpack(body.resistance)) :]
    return body.network.slopes * (now - np.median(now[near] / before[near]) * before)


def _electrode_geometry(body: Linearisation) -> Array:
    """Electrodes of the wrong place or width make each conductance wrong in both recordings."""
    before = body.reference_network
    return (body.network.slopes - before.slopes) * before.conductance


NETWORK = ResistanceError("network", _network, Level(0.005, 0.1, np.inf))
NETWORK_CHANGE = ResistanceError("network change", _network_change, Level(0.02, 0.1, np.inf))
OF_ONE_RECORDING = (
    NETWORK,
    ResistanceError("electrode", _electrodes, Level(0.01, 0.01, 0.02)),
    ResistanceError("overall", lambda body: body.resistance[:, None], Level(0.005, 0.005, 0.005)),
)
OF_A_CHANGE = (
    ResistanceError(NETWORK.name, _network, Level(0.003, 0.01, np.inf)),
    ResistanceError("electrode", _electrodes, Level(0.003, 0.003, 0.01)),
    NETWORK_CHANGE,
    ResistanceError("electrode geometry", _electrode_geometry, Level(0.005, 0.03, 0.15)),
)


@dataclass(frozen=True)
class ExtraNoise(ErrorTerm):
    """More of the instrument's `independent` noise (seen, seen) than reciprocity shows."""

    independent: Array
    name, level, is_reciprocal = "extra noise", Level(0.01, 1.0, np.inf), True

    def covariance(self, linearisation: Linearisation) -> Array:
        """(seen, seen) in V²."""
        return self.independent


def network_level_covering(body: Linearisation, errors: Array) -> float:
    """The level at which the network's error matches the typical one of (draw, packed)."""
    shape = NETWORK.covariance(body)
    white = whitener(shape + _RIDGE * np.diag(np.diag(shape))) @ (
        body.readout.projection @ errors.T
    )
    return float(np.median(np.abs(white)) / ndtri(0.75))
