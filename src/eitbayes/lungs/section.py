"""The chest's section as a clinician looks at it: front up, and the subject's right on the left."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.grid import Pixels
from eitbayes.geometry.mesh import Mesh

_WAYS = {"top": (0, 1), "bottom": (0, -1), "left": (-1, 0), "right": (1, 0)}
_TO_FRONT = dict.fromkeys(["front", "anterior", "ventral"], 1)
_TO_FRONT |= dict.fromkeys(["back", "posterior", "dorsal"], -1)
_TO_RIGHT = {"right": 1, "left": -1}


class Section(Pixels):
    """Pixels, `across` a side, in the plane of the electrodes. The set-up's `sides` turn it."""

    def __init__(self, mesh: Mesh, across: int = 32):
        front, right = (_way(mesh.sides, names) for names in (_TO_FRONT, _TO_RIGHT))
        self.is_assumed = front is None or right is None
        if front is None:
            front = np.array([0, 1]) if right is None or right[0] else np.array([1, 0])
        right = np.array([-front[1], front[0]]) if right is None else right
        if front @ right:
            raise InputError("body.sides: expected front or back beside right or left")
        steps = mesh.sides_of_box[:2].max() * (0.5 - (np.arange(across) + 0.5) / across)
        centres = mesh.centre[:2] + steps[:, None, None] * front + steps[:, None] * right
        if mesh.dimension == 3:
            centres = np.insert(centres, 2, mesh.electrode_centres[:, 2].mean(), axis=-1)
        super().__init__(mesh, centres)
        offsets = (self.points - mesh.centre)[:, :2]
        self.on_right = offsets @ right > 0
        # From 0 at the front to 1 at the back.
        self.depth: Array = 0.5 - offsets @ front / (mesh.sides_of_box[:2] @ np.abs(front))


def _way(sides: dict[str, str], signs: dict[str, int]) -> Array | None:
    """The direction (2,) of the first side whose name has one of these words."""
    for side, name in sides.items():
        for word in set(name.lower().split()) & set(signs):
            return signs[word] * np.array(_WAYS[side])
    return None
