"""The mesh that a set-up's [body] and [electrodes] describe."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.disc import disc_mesh
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.solid import box_mesh, extruded_section
from eitbayes.geometry.structure import Structures
from eitbayes.geometry.wall import Wall
from eitbayes.setup.body import Body, Electrodes


def build_mesh(
    body: Body, electrodes: Electrodes, finer: float = 1.0, structures: Structures | None = None
) -> Mesh:
    """Of any body but a file's, optionally `finer` times as fine. An unknown depth is 1 m."""
    refinement, points = body.refinement * finer, electrodes.points
    if electrodes.tags:
        raise InputError('electrodes.tags are for shape = "mesh"')
    if body.shape == "box":
        if points is None or points.shape[1] != 3 or electrodes.rings:
            raise InputError("electrodes: a box needs positions [x, y, z]")
        return box_mesh(np.array(body.size), points, electrodes.size, refinement)
    if body.height is not None:
        wall = _wall(body)
        section = extruded_section(
            wall, body.height, _places(wall, electrodes), electrodes.heights, electrodes.size,
            body.constant_along_axis, refinement, structures,
        )  # fmt: skip
        return section if body.constant_along_axis else section.solid
    if electrodes.rings or electrodes.height or (points is not None and points.shape[1] == 3):
        raise InputError("electrodes: rings, height and z need a 3D body. Give body.height")
    settings = electrodes.width, body.depth or 1.0, refinement
    if body.radius is None or structures:
        wall = _wall(body)
        return wall.mesh(_places(wall, electrodes), *settings, structures)
    if points is not None:
        gaps = np.abs(np.linalg.norm(points, axis=1) / body.radius - 1)
        if gaps.max() > 0.1:
            raise InputError(f"electrode {gaps.argmax() + 1} is not on the wall")
    return disc_mesh(body.radius, electrodes.directions, *settings)


def _wall(body: Body) -> Wall:
    if body.radius is not None:
        return Wall.circle(body.radius)
    return Wall.chest(*body.size) if body.size else Wall(body.corners or [], body.smooth)


def _places(wall: Wall, electrodes: Electrodes) -> Array:
    if electrodes.points is not None:
        return wall.nearest(electrodes.points[:, :2])
    if electrodes.angles:
        return wall.toward(electrodes.directions)
    return wall.toward([electrodes.first_angle or 0.0]) + wall.length * electrodes.turns
