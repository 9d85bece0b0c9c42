"""What a mesh would cost to solve."""

import psutil

from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh

_MOST_QUADRATIC = {2: 25_000, 3: 4500}  # nodes


def best_order(mesh: Mesh) -> int:
    """Quadratic elements where they are affordable, and else linear ones."""
    return 2 if len(mesh.solid.nodes) <= _MOST_QUADRATIC[mesh.solid.dimension] else 1


def require_memory(mesh: Mesh, order: int) -> None:
    """Refuse, before any work is done, a mesh that this machine could not solve."""
    solid = mesh.solid
    unknowns, electrodes = len(solid.nodes) * order**solid.dimension, len(solid.electrodes)
    # Assembly grows with the cells, and the sweeps with the square of the largest front: the
    # electrodes and a cut or two through the body. The factors are rough, and err on the high side.
    front = 2 * unknowns ** (1 - 1 / solid.dimension) + 2 * electrodes
    needed = 3000 * order * len(solid.cells) * solid.dimension / 2 + 250 * front**2
    if needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"a mesh of {len(solid.nodes)} nodes needs about {needed / 1e9:.1f} GB of memory, "
            f"and this machine has {total / 1e9:.1f} GB. Use a coarser mesh"
        )
