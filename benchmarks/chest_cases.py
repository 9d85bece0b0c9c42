"""Random breathing chests in 3D, and their readings. series.py scores what `lungs` makes of them.

Each has uneven tissue, an outline and electrodes that are not the set-up's, a wall that moves with
the breath, a heartbeat, and an instrument's noise. Places are in half-widths of the true chest.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import eitbayes as eb
from eitbayes.geometry.grid import Grid
from eitbayes.study.setups import as_setup
from eitbayes.study.simulate import measured, on_cells

SETUP = Path(__file__).parents[1] / "examples" / "setups" / "chest-16.toml"
HEIGHT, RATE = 0.4, 13.0  # in m, and frames a second
# The centre, the half-axes and the conductivity in S/m of the two lungs, the heart and the spine.
ORGANS = np.array([
    [-0.47, -0.08, 0.0, 0.33, 0.62, 0.65, 0.12],
    [0.49, -0.14, 0.0, 0.31, 0.56, 0.65, 0.12],
    [0.1, 0.35, -0.05, 0.25, 0.33, 0.28, 0.6],
    [0.0, -0.62, 0.0, 0.11, 0.16, 9.0, 0.06],
])  # fmt: skip
MUSCLE, FAT = 0.35, 0.1


class Chest(NamedTuple):
    frames: np.ndarray  # (frame, pattern, reading) in V
    truth: dict


def organs_of(rng, size):
    """A function from points in m to their organ (4 is muscle, 5 fat), and the conductivities."""
    centres = ORGANS[:, :3] + rng.normal(0, [0.03, 0.05, 0.1], (4, 3))
    axes, inner = ORGANS[:, 3:6] * rng.uniform(0.85, 1.15, (4, 3)), rng.uniform(0.85, 0.97)

    def organ(points):
        places = 2 * points / [*size, HEIGHT] - [0, 0, 1]
        found = np.where(np.sum(np.abs(places[:, :2]) ** 2.4, axis=1) > inner**2.4, 5, 4)
        for number, (centre, own) in enumerate(zip(centres, axes, strict=True)):
            found[(np.sum(((places - centre) / own) ** 2, axis=1) < 1) & (found < 5)] = number
        return found

    return organ, np.r_[ORGANS[:, 6], MUSCLE, FAT] * rng.lognormal(0, 0.25, 6)


def waves(rng, length):
    """A smooth random field of unit variance, on points in m."""
    numbers, phases = rng.normal(0, 1 / length, (3, 20)), rng.uniform(0, 2 * np.pi, 20)
    return lambda points: np.cos(points @ numbers + phases).sum(axis=1) / 10**0.5


def true_mesh(rng, size):
    """Finer than any that inverts it. The belt is turned and askew, and electrodes are off."""
    body = {"shape": "chest", "size": size, "height": HEIGHT, "refinement": 1.45}
    ring = {"count": 16, "width": 0.015, "first_angle": 90, "direction": "clockwise"}
    even = as_setup({"body": body, "electrodes": ring | {"rings": [HEIGHT / 2]}})
    centres = even.mesh(0.3).electrode_centres
    angles = np.degrees(np.arctan2(centres[:, 1], centres[:, 0]))
    angles += rng.normal(0, 2) + rng.normal(0, 1.5, 16)
    ring = {"count": 16, "width": 0.015, "angles": angles.tolist(), "rings": [HEIGHT / 2]}
    return as_setup({"body": body, "electrodes": ring}).mesh()


def draw_chest(seed, seconds=30, depth=(0.08, 0.5)):
    """`depth` bounds the rise in the lungs' log resistivity in one breath."""
    rng = np.random.default_rng([18, seed])
    size = np.array([rng.uniform(0.28, 0.38), rng.uniform(0.2, 0.27)])
    plain, (organ, sigma) = true_mesh(rng, size), organs_of(rng, size)
    uneven, patchy, bent = waves(rng, 0.05), waves(rng, 0.06), [waves(rng, 0.12) for _ in "xyz"]
    sides = np.exp(rng.uniform(*np.log(depth)) + np.r_[1, -1] * rng.normal(0, 0.25))
    gravity, pulse = rng.uniform(-0.8, 0.8), rng.uniform(0.02, 0.06)

    def tidal(points):
        lungs = np.r_[sides, np.zeros(4)][organ(points)]
        return lungs * np.exp(gravity * 2 * points[:, 1] / size[1] + 0.15 * patchy(points))

    def at_rest(points):
        return sigma[organ(points)] * np.exp(0.15 * uneven(points))

    rest = on_cells(at_rest, plain)
    full = on_cells(lambda points: at_rest(points) * np.exp(-tidal(points)), plain)
    beat = np.exp(pulse * np.r_[0.15, 0.15, -1, 0, 0, 0][organ(plain.cell_centres)])
    shifts = 0.006 * np.column_stack([each(plain.nodes) for each in bent])
    # The ribs lift the front most: by up to 1% of the chest's depth in an ordinary breath.
    swelling = sides.mean() * rng.uniform([0, 0.01, 0], [0.02, 0.05, 0])
    protocol = eb.named_protocol(16, "adjacent", "adjacent", 1e-3)
    contacts = rng.lognormal(np.log(0.02), 0.5, 16)
    fields = [rest, np.sqrt(rest * full), full, rest * beat]
    out, half, inspired, systole = eb.ForwardModel(
        plain.moved(shifts), protocol, contacts
    ).voltages(fields)
    swollen = plain.moved(shifts + swelling * plain.nodes)
    moving = eb.ForwardModel(swollen, protocol, contacts).voltages(rest) - out

    time = np.arange(int(seconds * RATE)) / RATE
    breathing, heart = rng.uniform(10, 24), rng.uniform(55, 110)
    wander = np.cumsum(rng.normal(0, 0.003, (2, len(time))), axis=1)
    phase = breathing / 60 * time + rng.random() + wander[0]
    volume = np.sin(np.pi * (phase % 1) ** 0.8) ** 2
    volume *= rng.normal(1, 0.07, 99)[phase.astype(int) + 1]
    beats = np.sin(np.pi * ((heart / 60 * time + wander[1]) % 1) ** 0.7) ** 2
    parts = [4 * half - 3 * out - inspired + moving, 2 * (inspired + out) - 4 * half, systole - out]
    clean = out + np.tensordot(np.column_stack([volume, volume**2, beats]), parts, 1)
    noise = np.exp(rng.uniform(np.log(5e-4), np.log(5e-3)))
    frames = measured(clean, protocol, noise, 0.02, rng)
    # Each drive's current jitters, and a few readings are far noisier than the rest.
    frames *= rng.normal(1, noise / 2, (len(time), 16, 1))
    frames *= 1 + 10 * noise * (rng.random((16, 16)) < 0.02) * rng.standard_normal(frames.shape)

    points = Grid(plain, 60).points
    points = points[points[:, 2] == points[np.abs(points[:, 2] - HEIGHT / 2).argmin(), 2]]
    weights = tidal(points) / tidal(points).sum()
    truth = {
        "right_share": weights @ (points[:, 0] < plain.centre[0]),
        "front_share": weights @ (points[:, 1] > plain.centre[1]),
        "centre_of_ventilation": 0.5
        - weights @ (points[:, 1] - plain.centre[1]) / plain.sides_of_box[1],
        "breathing_rate": breathing,
        "heart_rate": heart,
    }
    return Chest(frames, truth)


def stated():
    """The ordinary set-up, for an array of these frames."""
    tables = as_setup(SETUP).model_dump(exclude_defaults=True)
    return tables | {
        "protocol": {"drive": "adjacent", "current": "unknown"},
        "series": {"rate": RATE},
    }
