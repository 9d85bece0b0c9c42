"""Random bodies on randomly flawed rigs, and their readings. flawed_rigs.py scores the analysis.

Places in the plane are complex numbers, in units of the stated radius.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

import eitbayes as eb
from eitbayes.geometry.polygon import inside_polygon

RADIUS, DEPTH, WIDTH, ELECTRODES, CURRENT = 0.14, 0.07, 0.025, 16, 1e-3  # in m and A
ANGLES = 360 / ELECTRODES * np.arange(ELECTRODES)
ADJACENT = {"drive": "adjacent", "measure": "adjacent", "driven": "omitted"}
PROTOCOLS = [ADJACENT] * 8 + [
    ADJACENT | {"drive": "skip 2", "measure": "skip 2"},
    ADJACENT | {"driven": "kept"},
]
OBJECT_FAMILIES = ["empty", "strong", "weak", "many", "nested"]
FAMILIES = [*OBJECT_FAMILIES, "layered", "smooth"]
STRONG, WEAK = (5, 1000), (1.2, 2)  # contrasts
VISIBLE = 50  # the rise in χ²

# Each flaw's number of values, and its bound. A rig draws a level evenly up to the bound. That is
# the length of a flaw with one or two values. The values of any other lie evenly within ± it.
FLAWS = {
    "oval": (2, 0.1),  # the log of the long axis over the short, as a vector at twice its angle
    "tilt": (2, 0.1),  # the depth's slope, as a share of it for each radius
    "slides": (ELECTRODES, 4.0),  # in degrees
    "widths": (ELECTRODES, 0.3),  # this and the rest are shares
    "contacts": (ELECTRODES, 0.7),
    "channel_gains": (ELECTRODES, 0.04),
    "drive_gains": (ELECTRODES, 0.04),
    # These are the changes from the reference to the recording.
    "background_drift": (1, 0.01),
    "contact_drift": (ELECTRODES, 0.1),
    "channel_drift": (ELECTRODES, 0.002),
    "drive_drift": (ELECTRODES, 0.002),
}
FINE, COARSE = 2.3, 0.7  # refinements; the analysis has 1
NOISE_FLOOR = 0.1  # of the rms reading
# An even lattice in a triangle, as weights of its corners.
LATTICE = (np.array([each for each in product(range(4), repeat=3) if sum(each) == 3]) + 0.4) / 4.2


def plane(places):
    return np.column_stack([places.real, places.imag])


def area_and_centre(corners):
    after = np.roll(corners, -1)
    areas = (corners.conj() * after).imag / 2  # of the triangles between the origin and each side
    return float(areas.sum()), complex(areas @ (corners + after) / 3 / areas.sum())


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(rng):
    return np.exp(2j * np.pi * rng.random())


@dataclass(frozen=True)
class Inclusion:
    """`ratio` is its conductivity over that around it, which is `host` times the background."""

    corners: np.ndarray
    ratio: float
    host: float = 1.0

    def holds(self, places):
        middle = self.corners.mean()
        inside = np.abs(places - middle) <= np.abs(self.corners - middle).max()
        inside[inside] = inside_polygon(plane(self.corners), plane(places[inside]))
        return inside

    def mixed(self, samples):
        """Each cell's ratio, from samples (sample, cell): a conductor mixes in series."""
        power = 1 if self.ratio < 1 else -1
        return (1 + self.holds(samples).mean(axis=0) * (self.ratio**power - 1)) ** power

    def varied(self):
        """Itself a tenth of a typical change on, in place, size, elongation and conductivity."""
        area, centre = area_and_centre(self.corners)
        arms, reach = self.corners - centre, np.sqrt(area / np.pi)
        steps = [reach, 1j * reach, arms / 2, arms.conj() / 2, 0.5j * arms.conj()]
        moved = [replace(self, corners=self.corners + 0.1 * step) for step in steps]
        return [*moved, replace(self, ratio=self.ratio * np.exp(0.1))]


@dataclass(frozen=True)
class Body:
    """`background` is in S/m. `field` gives the log of any further factor at places."""

    family: str
    background: float
    inclusions: list
    field: object = lambda places: np.zeros(places.shape)

    def ratio(self, places):
        factors = [np.where(each.holds(places), each.ratio, 1) for each in self.inclusions]
        return np.exp(self.field(places)) * np.prod(factors, axis=0)


@dataclass(frozen=True)
class Rig:
    """`contact` is the median contact impedance, in electrode widths over the background."""

    protocol: dict
    flaws: dict
    contact: float
    noise: float

    @property
    def setup(self):
        """What its user states."""
        return {
            "body": {"shape": "disc", "radius": RADIUS, "depth": DEPTH},
            "electrodes": {"count": ELECTRODES, "width": WIDTH, "angles": ANGLES.tolist()},
            "protocol": self.protocol | {"current": CURRENT},
        }

    def disc(self, refinement):
        """A mesh of the round wall, with electrodes of the stated width in their true places."""
        return eb.disc_mesh(RADIUS, ANGLES + self.flaws["slides"], WIDTH, DEPTH, refinement)

    def mesh(self, disc, flaws=None):
        """The `disc` with its nodes moved to the true wall and electrodes, or those of `flaws`.

        No reading tells where a body lies, so it is put with its electrodes nearest, in least
        squares, to their stated places.
        """
        flaws, nodes = flaws or self.flaws, disc.nodes @ [1, 1j] / RADIUS
        half, centres = WIDTH / RADIUS / 2 * np.array([[-1], [1]]), np.radians(ANGLES)
        ends = centres + np.radians(self.flaws["slides"]) + half
        slid = centres + np.radians(flaws["slides"])
        shifts = slid + half * (1 + flaws["widths"]) - ends
        turn = np.interp(np.angle(nodes), ends.ravel(), shifts.ravel(), period=2 * np.pi)
        nodes = oval(nodes * np.exp(1j * turn * np.abs(nodes) ** 8), flaws["oval"])
        electrodes = oval(np.exp(1j * slid), flaws["oval"])
        rotation = np.exp(1j * np.angle(np.vdot(electrodes, np.exp(1j * centres))))
        return disc.moved(RADIUS * plane((nodes - electrodes.mean()) * rotation) - disc.nodes)


def oval(places, vector):
    """Map the unit disc onto an ellipse, keeping every length along the wall."""
    aspect, axis = np.exp(np.hypot(*vector)), np.exp(0.5j * np.arctan2(vector[1], vector[0]))
    steps = np.linspace(-np.pi, np.pi, 2001)
    lengths = np.r_[0, np.abs(np.diff(aspect * np.cos(steps) + 1j * np.sin(steps))).cumsum()]
    scale = 2 * np.pi / lengths[-1]
    step = np.interp(np.angle(places / axis), scale * lengths - np.pi, steps)
    return scale * np.abs(places) * axis * (aspect * np.cos(step) + 1j * np.sin(step))


def draw_rig(rng):
    flaws = {}
    for name, (count, bound) in FLAWS.items():
        values = rng.uniform(-1, 1, count) if count > 2 else rng.normal(size=count)
        flaws[name] = rng.uniform(0, bound) * values / (1 if count > 2 else np.linalg.norm(values))
    protocol = PROTOCOLS[rng.integers(len(PROTOCOLS))]
    return Rig(protocol, flaws, log_uniform(rng, 0.003, 0.3), log_uniform(rng, 0.001, 0.01))


def outline(rng):
    """The corners of an ellipse, a polygon or a lobed shape, with the area of the unit disc."""
    kind, circle = rng.choice(3, p=[0.5, 0.3, 0.2]), np.exp(2j * np.pi * np.arange(32) / 32)
    if kind == 0:
        corners = rng.uniform(1, 2) * circle.real + 1j * circle.imag
    elif kind == 1:
        count = rng.integers(3, 7)
        corners = np.exp(2j * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count)
    else:
        corners = circle * (1 + rng.uniform(0.1, 0.3) * (circle ** rng.integers(2, 6)).real)
    area, centre = area_and_centre(corners)
    return (corners - centre) * np.sqrt(np.pi / area) * direction(rng)


def scattered(rng, contrasts, radii):
    """One object for each range of `contrasts`, a tenth of the radius apart and off the wall."""
    inclusions, circles = [], []
    while len(inclusions) < len(contrasts):
        for _ in range(200):
            arms, centre = rng.uniform(*radii) * outline(rng), rng.random() ** 0.5 * direction(rng)
            reach = np.abs(arms).max()
            apart = all(abs(centre - other) > reach + size + 0.1 for other, size in circles)
            if apart and np.abs(centre + arms).max() < 0.87:
                ratio = log_uniform(rng, *contrasts[len(inclusions)]) ** rng.choice([-1, 1])
                inclusions.append(Inclusion(centre + arms, float(ratio)))
                circles.append((centre, reach))
                break
        else:  # There is no room left.
            inclusions, circles = [], []
    return inclusions


def nested(rng):
    """An object with a core, which lies on the other side of the background's conductivity."""
    (host,) = scattered(rng, [(1.5, 4)], (0.4, 0.55))
    centre, level = area_and_centre(host.corners)[1], log_uniform(rng, 3, 30)
    level = 1 / level if host.ratio > 1 else level
    core = centre + rng.uniform(0.35, 0.6) * (host.corners - centre)
    return [host, Inclusion(core, level / host.ratio, host.ratio)]


def layers(rng):
    """One or two layers on the background: level strata, or rings that line the wall."""
    up, rings, count = direction(rng), rng.random() < 0.3, rng.integers(1, 3)
    span = (0.5, 0.8) if rings else (-0.4, 0.6)
    edges = rng.uniform(span[0], span[1] - 0.2 * (count - 1)) + 0.2 * np.arange(count)
    levels = np.r_[0, rng.choice([-1, 1], count) * rng.uniform(np.log(1.5), np.log(5), count)]
    return lambda places: levels[np.digitize(abs(places) if rings else (places / up).real, edges)]


def smooth_field(rng):
    """A gradient, a plume, or a Gaussian field with a squared-exponential correlation."""
    kind, length, up = rng.integers(3), rng.uniform(0.25, 0.6), direction(rng)
    amplitude, centre = rng.choice([-1, 1]) * rng.uniform(0.2, 0.8), rng.uniform(0, 0.6) * up
    waves, phases = rng.normal(size=(40, 2)) @ [1, 1j] / length, rng.uniform(0, 2 * np.pi, 40)
    return [
        lambda places: amplitude * (places / up).real,
        lambda places: 2 * amplitude * np.exp(-(np.abs((places - centre) / length) ** 2)),
        lambda places: (
            amplitude * np.cos((places[..., None] * waves).real + phases).sum(-1) / 20**0.5
        ),
    ][kind]


def draw_body(rng, family):
    body = Body(family, log_uniform(rng, 0.02, 1), [])
    if family in ("layered", "smooth"):
        return replace(body, field=(layers if family == "layered" else smooth_field)(rng))
    few, many = rng.integers(1, 4), rng.integers(4, 11)
    inclusions = {
        "empty": list,
        "strong": lambda: scattered(rng, [STRONG] * few, (0.12, 0.28)),
        "weak": lambda: scattered(rng, [WEAK] * few, (0.15, 0.3)),
        "many": lambda: scattered(rng, rng.choice([WEAK, (2, 5), STRONG], many), (0.07, 0.16)),
        "nested": lambda: nested(rng),
    }
    return replace(body, inclusions=inclusions[family]())


class Tank:
    """A body in a rig, on a mesh of one refinement with elements of one order."""

    def __init__(self, rig, body, refinement=FINE, order=2):
        self.rig, self.body, self.order, self.disc = rig, body, order, rig.disc(refinement)
        self.mesh = rig.mesh(self.disc)
        drive, measure, driven = rig.protocol.values()
        self.protocol = eb.named_protocol(ELECTRODES, drive, measure, CURRENT, driven == "kept")
        self.samples = LATTICE @ (self.mesh.nodes @ [1, 1j] / RADIUS)[self.mesh.cells].T
        self.factors = [each.mixed(self.samples) for each in body.inclusions]
        self.ratio = np.exp(body.field(self.samples).mean(axis=0)) * np.prod(self.factors, axis=0)

    def voltages(self, ratios, flaws, drifted=True):
        """(..., cell) ratios to the background -> (..., pattern, reading) in V, before any gain."""
        mesh = self.mesh if flaws is self.rig.flaws else self.rig.mesh(self.disc, flaws)
        # A flat model sees only the conductivity times the depth, and likewise for a contact.
        centres = self.mesh.cell_centres, self.mesh.electrode_centres
        cells, electrodes = (1 + each @ flaws["tilt"] / RADIUS for each in centres)
        contacts = self.rig.contact * WIDTH / self.body.background / electrodes
        contacts *= (1 + flaws["contacts"]) * (1 + drifted * flaws["contact_drift"])
        # The body's background is the truth, so it is the reference's that differs.
        level = self.body.background * (1 - (not drifted) * flaws["background_drift"])
        model = eb.ForwardModel(mesh, self.protocol, contacts, self.order)
        return model.voltages(level * cells * ratios)

    def pair(self, flaws):
        """The `voltages` (2, pattern, reading) of the body, and then of the reference."""
        return np.array([self.voltages(self.ratio, flaws), self.voltages(1, flaws, drifted=False)])

    def gains(self, flaws):
        """(2, pattern, reading), for the `pair`."""
        channel, drive = (
            (1 + flaws[f"{name}_gains"]) * (1 + np.outer([1, 0], flaws[f"{name}_drift"]))
            for name in ("channel", "drive")
        )
        return drive[:, :, None] * channel[:, None, :]

    def recordings(self):
        """The `pair` as the instrument reads it, without noise."""
        return self.gains(self.rig.flaws) * self.pair(self.rig.flaws)


def noise_sd(clean, noise):
    """The standard deviation of each of the `recordings`' readings."""
    return noise * np.hypot(clean, NOISE_FLOOR * np.sqrt(np.nanmean(clean[1] ** 2)))


def chi_squared_rises(tank, clean, with_reference):
    """How much χ² rises when each object is removed, and the rest is refitted.

    The removal is exact, and the refit is linearised about the truth. It moves the background,
    the contacts, every flaw and the other objects. Each pays its squared change in units of its
    spread, which for a flaw is that over all rigs. With the change d in the readings and the
    effects B of one spread of each, both over the noise, the rise is dᵀ (I + B Bᵀ)⁻¹ d.
    """
    rig, body = tank.rig, tank.body
    if not body.inclusions:
        return []
    fields = [
        tank.ratio / factor * other
        for each, factor in zip(body.inclusions, tank.factors, strict=True)
        for other in (1, *(varied.mixed(tank.samples) for varied in each.varied()))
    ]
    changes = np.zeros((len(fields), *clean.shape))
    gains = tank.gains(rig.flaws)
    changes[:, 0] = gains[0] * tank.voltages(np.array(fields), rig.flaws) - clean[0]

    # A coarse mesh is enough for the slopes by the rig.
    coarse, effects = Tank(rig, body, COARSE, order=1), [clean]
    centre = coarse.pair(rig.flaws)
    for name, (count, bound) in FLAWS.items():
        # The contacts' level is as good as unknown.
        spread = 1 if name == "contacts" else bound / (3 if count > 2 else np.sqrt(3 * count))
        for step in 0.01 * spread * np.eye(count):
            flaws = rig.flaws | {name: rig.flaws[name] + step}
            if name.startswith(("channel", "drive")):
                effects.append(100 * clean * (tank.gains(flaws) / gains - 1))
            else:
                effects.append(100 * gains * (coarse.pair(flaws) - centre))

    used = ~np.isnan(clean) & np.array([True, with_reference])[:, None, None]
    sd = noise_sd(clean, rig.noise)[used]
    by_object = (changes[:, used] / sd).reshape(len(body.inclusions), -1, len(sd))
    by_rig, rises = np.array(effects)[:, used] / sd, []
    for index, removal in enumerate(by_object[:, 0]):
        others = 10 * np.delete(by_object[:, 1:], index, axis=0).reshape(-1, len(sd))
        slopes = np.vstack([by_rig, others])
        covariance = np.eye(len(sd)) + slopes.T @ slopes
        rises.append(float(removal @ np.linalg.solve(covariance, removal)))
    return rises


@dataclass(frozen=True)
class Case:
    """`voltages` and any `reference` are (pattern, reading) in V. `rises` has one an object."""

    rig: Rig
    body: Body
    voltages: np.ndarray
    reference: np.ndarray | None
    rises: list


def draw_case(seed, families=FAMILIES):
    """Odd seeds have a reference, and pairs of seeds take the families in turn."""
    rig_rng, body_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    rig, body = draw_rig(rig_rng), draw_body(body_rng, families[seed // 2 % len(families)])
    tank, with_reference = Tank(rig, body), bool(seed % 2)
    clean = tank.recordings()
    voltages, reference = clean + noise_sd(clean, rig.noise) * noise_rng.normal(size=clean.shape)
    rises = chi_squared_rises(tank, clean, with_reference)
    return Case(rig, body, voltages, reference if with_reference else None, rises)
