"""Whether current leaves the plane: a tall body against flat ones that read much like it."""

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.mesh import Mesh
from eitbayes.linalg.packed import unpack
from eitbayes.model.readout import Readout
from eitbayes.rig.contacts import typical_contacts
from eitbayes.screening.rivals import log_slopes, prediction_error
from eitbayes.screening.screen import Screening
from eitbayes.screening.uniform_body import BETTER, DECISIVE, SUSPICIOUS_SCORE, floor_of

_HEIGHTS = np.geomspace(0.125, 4, 21)  # in widths of the body
_WAVES = np.geomspace(2 * np.pi / _HEIGHTS[-1], 200, 9)  # in radians for each width
_SCALINGS = 4
_LININGS = np.geomspace(0.1, 0.6, 6)  # in shares of the greatest distance from the wall
_CORES = 1 / np.linspace(0.01, 0.85, 15)  # conductivities, over the lining's


def leaves_the_plane(found: Screening) -> bool:
    """Whether a tall body fits far better than the flat one, when both are uniform or both uneven.

    Its far readings are small, but so are those of a flat body with a conductive core or an offset.
    Where those do about as well, the stated depth decides: it may leave the current no room.
    """
    mesh, protocol, uniform = found.recording.mesh, found.recording.protocol, found.compared()
    used = uniform.telling & ~protocol.driven
    if mesh.solid.dimension == 3 or uniform.score < SUSPICIOUS_SCORE or not used.any():
        return False
    mesh, voltages = mesh.coarse, found.voltages[used]
    floor = floor_of(voltages)

    def excess(readings: Array) -> Array:
        """The logs (bodies, readings) of the voltages over each body's, scaled to match."""
        scale = np.median(np.abs(voltages) + floor) / np.median(np.abs(readings), 1, keepdims=True)
        for _ in range(_SCALINGS):
            gaps = np.arcsinh(voltages / floor) - np.arcsinh(scale * readings / floor)
            scale *= np.exp(np.median(gaps * np.sign(readings), axis=1, keepdims=True))
        return np.asarray(gaps)

    # Short electrodes shunt next to no current, and neither do those with the poorest contacts.
    tall = excess(protocol.read(found.resistances[-1] + _tall_excess(mesh))[:, used])
    flat = excess(uniform.predicted[used][None])
    share_left = np.abs(tall).mean(axis=1) / np.abs(flat).mean()
    if share_left.min() > 1:
        return False
    columns = np.column_stack([uniform.predicted[used], np.ones(len(voltages))])
    offset = columns @ np.linalg.lstsq(columns, voltages)[0]
    cored = protocol.read(uniform.resistance + _core_changes(mesh))[:, used]
    rivals = np.vstack([flat, tall, excess(np.vstack([offset, cored]))])
    # Readings that repeat others share the model's error with them, so they are not counted.
    count = Readout(protocol, used).design.shape[1]
    evidence = -count * np.log(prediction_error(rivals, log_slopes(mesh, protocol, used)))
    of_flat, of_tall, of_others = np.split(evidence, [1, 1 + len(tall)])
    better = (of_tall > of_flat + DECISIVE) | (share_left < BETTER)
    room = np.where(_HEIGHTS * mesh.width < 1.001 * mesh.depth, DECISIVE, -DECISIVE)
    return bool(np.any(better & (of_tall + room > of_others.max())))


def _tall_excess(mesh: Mesh) -> Array:
    """(heights, L − 1, L − 1) in Ω at 1 S/m: what square electrodes add to the flat resistance.

    A ring halfway up a height H excites the waves cos(kz) with k = 2πn / H, each of which solves
    ∇²u = k²u in the plane. The wave n = 0 is the flat body. A ring at another level acts as on a
    taller body.
    """
    nodes, cells = mesh.nodes / mesh.width, mesh.cells
    sides = nodes[np.roll(cells, 1, axis=1)] - nodes[np.roll(cells, 2, axis=1)]
    areas = mesh.measures(cells) / mesh.depth / mesh.width**2
    local = sides @ sides.swapaxes(1, 2) / (4 * areas[:, None, None])
    places = np.repeat(cells, 3, axis=1).ravel(), np.tile(cells, 3).ravel()
    stiffness = sparse.csc_array((local.ravel(), places), shape=(len(nodes),) * 2)
    mass = np.bincount(cells.ravel(), np.repeat(areas / 3, 3), len(nodes))
    sources = np.array([
        np.bincount(each.ravel(), np.repeat(mesh.measures(each), 2), len(nodes))
        for each in mesh.electrodes
    ]).T / (2 * mesh.electrode_areas)  # fmt: skip
    sources = sources[:, :-1] - sources[:, -1:]
    greens = [
        sources.T @ splu(stiffness + sparse.diags_array(k**2 * mass + (mass == 0))).solve(sources)
        for k in _WAVES
    ]
    waves = 2 * np.pi * np.arange(1, 129) / _HEIGHTS[:, None]
    side = mesh.electrode_areas.mean() / mesh.depth / mesh.width
    strengths = 2 * np.sinc(waves * side / (2 * np.pi)) ** 2 * (waves < _WAVES[-1])
    between = CubicSpline(np.log(_WAVES), np.eye(len(_WAVES)))(np.log(waves))
    return np.tensordot((strengths[..., None] * between).sum(axis=1), greens, 1) / mesh.depth


def _core_changes(mesh: Mesh) -> Array:
    """(cores, L − 1, L − 1) in Ω: what a conductive core does to a flat body of 1 S/m."""
    inward = KDTree(mesh.nodes[mesh.boundary].mean(axis=1)).query(mesh.cell_centres)[0]
    edges = np.sqrt(2 * mesh.measures(mesh.cells) / mesh.depth)
    inside = np.clip((inward - _LININGS[:, None] * inward.max()) / edges + 0.5, 0, 1)
    fields = np.vstack([np.ones(len(inward)), *(_CORES[:, None, None] ** inside)])
    contacts = np.tile(typical_contacts(mesh, 1.0), (len(fields), 1))
    resistances = unpack(ResistanceMap(mesh).evaluate(fields, contacts))
    return np.asarray(resistances[1:] - resistances[0])
