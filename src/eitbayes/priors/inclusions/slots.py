"""The density of inclusions: a fixed number of slots, each empty or holding one object."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy.special import erfinv, gammaln, ndtr, ndtri

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.geometry.basis import cell_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.outlines import moments
from eitbayes.geometry.polygon import ball, ball_radius
from eitbayes.model.error_term import ErrorTerm, Level, Linearisation, ResistanceError
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.parameterisation import Parameterisation
from eitbayes.priors.inclusions.background import UnevenBackground, patches
from eitbayes.priors.inclusions.conformal import (
    CONTRAST,
    PARAMETERS,
    SIZE,
    contrast_parameter,
)
from eitbayes.priors.inclusions.flat_painter import FlatPainter
from eitbayes.priors.inclusions.hollows import hollowed
from eitbayes.priors.inclusions.painter import Occupants, Painter, Scene
from eitbayes.priors.inclusions.population import COUNTS, MOST_OBJECTS, Population
from eitbayes.priors.inclusions.solid_painter import ODD_IN_Z, SolidPainter

SLOTS = MOST_OBJECTS
SLOT = 1 + PARAMETERS
PRESENT = 2.0  # the size of a slot's first parameter, where it holds an object
_OCCUPIED = 0.1  # the share of standard normal values that mean so
_THRESHOLD = -ndtri(_OCCUPIED / 2)
# By the number of objects: the log probability that exactly the first slots are occupied, and that
# times the number of ways to give each object a slot.
_LOG_OCCUPATION = COUNTS * np.log(_OCCUPIED) + (SLOTS - COUNTS) * np.log1p(-_OCCUPIED)
_LOG_PLACINGS = _LOG_OCCUPATION + gammaln(SLOTS + 1) - gammaln(SLOTS - COUNTS + 1)
# The median radius as a share of half the body's width, and the spread of its log.
_RADIUS, _RADIUS_SPREAD, _STATED_SPREAD = 0.18, 0.55, 0.2
_SURFACE_PATCHES, _SURFACE_REACH, _SKIN = 16, 0.1, 0.1
_PAINTERS: dict[int, Callable[[Mesh, Array], Painter]] = {2: FlatPainter, 3: SolidPainter}
_STEP, _FIXED = 1e-6, 1e8


class Slots(Parameterisation):
    """θ is the background's level, then `SLOTS` slots, standard normal but for count and overlaps.

    A slot's first parameter decides whether it is resistive, empty or conductive, and the rest
    are those of its painter. `size` is what the user expects, in m² or m³.
    """

    is_sharp = True

    def __init__(self, mesh: Mesh, background: float, known: bool, size: float | None = None):
        names = [f"slot {slot + 1}: {at}" for slot in range(SLOTS) for at in range(SLOT)]
        super().__init__(cell_basis(mesh), np.zeros(1 + len(names)), names=["background", *names])
        self.mesh, self.background = mesh, background
        self._level_spread = 0.0 if known else LEVEL_SPREAD
        self._centre, self._unit = mesh.centre, mesh.width / 2
        stated = (1.0, ball_radius(size or 0.0, mesh.dimension) / self._unit, _STATED_SPREAD, 0.0)
        self._settings = np.array(stated if size else (1.0, _RADIUS, _RADIUS_SPREAD, 1.0))
        self._painter = _PAINTERS[mesh.dimension](mesh, self._settings)
        self.place = 1 + np.array(self._painter.place)  # the columns of a slot that hold its centre
        self.vagueness = self._painter.vagueness
        self._population = Population(self._painter)
        self._log_weights = self._population.log_weights - _LOG_PLACINGS + gammaln(COUNTS + 1)
        self._uneven = UnevenBackground(mesh)

    def conductivity(self, theta: Array) -> Array:
        """The objects, blurred over about a cell, in the background."""
        return self._scene(theta).conductivity(self._level(theta))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        by_log = weights * sigma
        gradient = self._spread(theta, self._scene(theta).pullback(by_log))
        gradient[:, 0] = self._level_spread * by_log.sum(axis=1)
        return gradient

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, cell) @ dσ/dθ, at one θ."""
        sigma, objects = self.conductivity(theta[None])[0], self._scene(theta[None]).objects
        product = np.zeros((len(weights), len(theta)))
        product[:, 0] = self._level_spread * (weights @ sigma)
        for slot, kind, parameters in zip(*objects[1:], strict=True):
            rows = np.arange(PARAMETERS + 1)
            moved = parameters + _STEP * np.eye(len(rows), PARAMETERS)
            scene = self._painter.scene(Occupants(rows, rows, np.full(len(rows), kind), moved))
            ratios = scene.conductivity(np.ones(len(rows)))
            cells = np.flatnonzero(ratios[-1] != 1)
            slopes = sigma[cells] * (ratios[:-1, cells] / ratios[-1, cells] - 1) / _STEP
            product[:, columns_of(slot)] = weights[:, cells] @ slopes.T
        return product

    def log_density(self, theta: Array) -> Array:
        """(batch,)."""
        scene = self._scene(theta)
        count = np.bincount(scene.objects.row, minlength=len(theta))
        return super().log_density(theta) + self._log_weights[count] - scene.penalties(len(theta))

    def exact_draws(self, count: int, rng: Generator) -> Array:
        """Sets of objects, in random slots."""
        theta = np.empty((0, len(self.start)))
        while len(theta) < count:
            counts, objects = self._population.draw(count - len(theta), rng)
            more, tail = rng.standard_normal((len(counts), len(self.start))), _OCCUPIED / 2
            slots, held = slots_of(more), rng.permuted(counts[:, None] > COUNTS[:-1], axis=1)
            slots[..., 0] = ndtri(rng.uniform(tail, 1 - tail, held.shape))
            objects[:, 0] *= -ndtri(rng.uniform(0, tail, len(objects)))
            slots[held] = objects
            theta = np.vstack([theta, more])
        return theta[:count]

    def log_density_gradient(self, theta: Array) -> Array:
        """(batch, parameter)."""
        scene = self._scene(theta)
        if not scene.crowding.any():
            return -theta
        return -theta - self._spread(theta, scene.crowding_gradient())

    def curvature(self, theta: Array) -> Array:
        """Gauss–Newton's at one θ, for a Gaussian that keeps its objects."""
        scene, curvature = self._scene(theta[None]), np.eye(len(theta))
        if crowded := [columns_of(s) for s in scene.objects.slot[scene.crowding.any(axis=1)]]:
            columns = np.concatenate(crowded)
            moved = self._scene(theta + _STEP * curvature[columns]).crowding
            slopes = (moved.reshape(len(columns), -1) - scene.crowding.ravel()) / _STEP
            curvature[np.ix_(columns, columns)] += slopes @ slopes.T
        kinds = 1 + SLOT * np.arange(SLOTS)
        curvature[kinds, kinds] = _FIXED
        return curvature

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]]:
        """The same objects, with sharper edges, but for those in `small_slots`.

        Their correction would be a large share of their signal, and would stay if they died. What
        the blur takes from them is far less than their unknown contrast leaves open.
        """
        sharp = copy(self)
        mesh, sharp._painter = self._painter.sharpened()

        def conductivity(theta: Array) -> Array:
            large, small = theta.copy(), theta.copy()
            if not (is_small := self.small_slots(theta)).any():
                return sharp.conductivity(theta)
            slots_of(large)[is_small], slots_of(small)[~is_small], small[:, 0] = 0, 0, 0
            ratios = self.conductivity(small) / self.background
            return sharp.conductivity(large) * np.tile(ratios, len(mesh.cells) // ratios.shape[1])

        return mesh, conductivity

    def small_slots(self, theta: Array) -> Mask:
        """(..., SLOTS): in 2D, those that are weaker than a solid disc of a cell's radius."""
        return (self.discs(slots_of(theta))[1] < self.mesh.cell_width) & (self.mesh.dimension == 2)

    def error_terms(self) -> list[ErrorTerm]:
        """Changes of log σ that real objects and liquids have, and the blur of the mesh."""
        terms: list[ErrorTerm] = [
            ResistanceError("object surface", self._surface_patches, Level(0.05, 0.1, 0.3)),
            self._uneven,
            ResistanceError("mesh blur", self._blur),
        ]
        return terms + [ResistanceError("liquid level", self._displaced)] * (
            self.mesh.dimension == 3
        )

    def describe(self, theta: Array) -> dict[str, Array]:
        """The background, and each slot's outline (m) and conductivity: NaN if it is empty."""
        scene, level = self._painter.scene(objects_of(theta)), self._level(theta)
        at = scene.objects[:2]
        shape = (len(theta), scene.objects.slot.max(initial=0) + 1)
        points = np.full((*shape, *scene.outlines.shape[1:]), np.nan, np.float32)
        ratios = np.full(shape, np.nan)
        hosts, hollows = scene.hosts, np.zeros(shape)
        hollows[at], log_contrasts = hollowed(scene, self.mesh.dimension)
        log_contrasts += np.where(hosts < 0, 0.0, scene.log_contrasts[hosts])
        points[at], ratios[at] = scene.clipped_outlines, np.exp(log_contrasts)
        return {
            "inclusion_outline": points,
            "inclusion_conductivity": level[:, None] * ratios,
            "inclusion_hollow": hollows,
            "background": level,
        }

    def sizes_and_ratios(self, theta: Array) -> tuple[Array, Array]:
        """Each (batch, slot): in m² or m³, and to the background. NaN if the slot is empty."""
        found = self.describe(theta)
        sizes = np.abs(moments(found["inclusion_outline"])[0])
        return sizes, found["inclusion_conductivity"] / found["background"][:, None]

    @staticmethod
    def log_arrangements(count: Indices | int) -> Array:
        """What turns the density of θ into that of a set of `count` objects.

        It assumes that empty slots are all zero, and that the others start with ±`PRESENT`.
        """
        unused = (count + (SLOTS - count) * SLOT) / 2 * np.log(2 * np.pi) + count * PRESENT**2 / 2
        return _LOG_PLACINGS[count] - count * np.log(2) + unused

    def discs(self, slots: Array) -> tuple[Array, Array]:
        """The centres (..., d) and rough radii (...), in m, of slots (..., SLOT)."""
        radius = self._settings[1] * np.exp(self._settings[2] * slots[..., 1 + SIZE])
        offsets = 2 * ndtr(slots[..., self.place]) - 1
        return self._centre + self._painter.reach * offsets, self._unit * radius

    def disc(self, kind: float, centre: Array, radius: float, contrast: float = 0.0) -> Array:
        """The slot of a round object. `contrast` is its standard normal parameter."""
        slot = np.zeros(SLOT)
        slot[0], slot[1 + CONTRAST] = kind * PRESENT, contrast
        offsets = np.clip((centre - self._centre) / self._painter.reach, -0.97, 0.97)
        slot[self.place] = np.sqrt(2) * erfinv(offsets)
        slot[1 + SIZE] = np.log(radius / self._unit / self._settings[1]) / self._settings[2]
        return slot

    def graded_disc(self, kind: float, centre: Array, radius: float, log_contrast: float) -> Array:
        """One of this unsigned contrast, which is as strong as a solid one of that radius."""
        slot = self.disc(kind, centre, radius)
        slot[1 + CONTRAST] = contrast_parameter(log_contrast, slot[1 + SIZE], self._settings[3])
        return slot

    @property
    def has_mirror(self) -> bool:
        """Whether the electrodes are a lone ring, for which mirror images read nearly alike."""
        return self.mesh.ring_height is not None

    def mirrored(self, slot: Array) -> Array:
        """An object's image in that ring. It keeps volumes of θ, and is its parameters inverse."""
        ring = self.disc(1, np.r_[self._centre[:2], self.mesh.ring_height], self._unit)
        image, odd = slot.copy(), 1 + np.array(ODD_IN_Z)
        image[odd] = 2 * ring[odd] - slot[odd]
        return image

    def _blur(self, body: Linearisation) -> Array:
        """An edge is only so sharp, in the mesh and in a real body."""
        theta, painter = body.tangent.theta, self._painter
        slots, errors = slots_of(theta), slots_of(spread := np.zeros_like(theta))
        errors[:, self.place] = painter.place_error * np.exp(slots[:, self.place] ** 2 / 2)
        scene = self._scene(theta[None, : len(self.start)])
        radii = ball_radius(np.abs(moments(scene.outlines)[0]), self.mesh.dimension)
        # A larger share than a typical object's would put a small one's very signal in doubt.
        radii = np.maximum(radii / self._unit, self._settings[1])
        errors[scene.objects.slot, 1 + SIZE] = painter.edge_error / radii / self._settings[2]
        return (body.tangent.jacobian * spread)[:, spread != 0]

    def _surface_patches(self, body: Linearisation) -> Array:
        """An object that hardly differs from the liquid cannot have a skin that does.

        What an object's patches have in common reads as the object itself does. For a small one
        that is cut to a typical one's share of its signal, or it could stand in for the object.
        """
        theta = body.tangent.theta
        scene = self._scene(theta[None, : len(self.start)])
        points = scene.outlines[:, :: -(-scene.outlines.shape[1] // _SURFACE_PATCHES)]
        centres, reach = points.reshape(-1, points.shape[2]), _SURFACE_REACH * self._unit
        seen = patches(centres, self.basis.points, reach) @ body.tangent.by_log
        seen = seen.reshape(*points.shape[:2], seen.shape[1])
        radii = self.discs(slots_of(theta)[scene.objects.slot])[1] / self._unit / self._settings[1]
        surplus = 1 - np.minimum(radii, 1.0) ** self.mesh.dimension
        seen -= surplus[:, None, None] * seen.mean(axis=1, keepdims=True)
        seen *= np.tanh(scene.log_contrasts / 2)[:, None, None]
        return seen.reshape(-1, seen.shape[2]).T

    def _displaced(self, body: Linearisation) -> Array:
        """The liquid that the objects push up in an open tank, as a rise of log σ near the top."""
        mesh, theta = self.mesh, body.tangent.theta
        radii = self.discs(slots_of(theta)[objects_of(theta[None]).slot])[1]
        skin = np.exp((mesh.cell_centres[:, 2] - mesh.nodes[:, 2].max()) / (_SKIN * self._unit))
        rise = skin * ball(radii, 3).sum() / (skin @ mesh.measures(mesh.cells))
        return (rise @ body.tangent.by_log)[:, None]

    def _level(self, theta: Array) -> Array:
        return self.background * np.exp(self._level_spread * theta[:, 0])

    def _scene(self, theta: Array) -> Scene:
        return _recent_scene(self._painter, theta.tobytes(), len(theta))

    def _spread(self, theta: Array, by_parameters: Array) -> Array:
        objects, gradient = self._scene(theta).objects, np.zeros_like(theta)
        slots_of(gradient)[objects.row, objects.slot, 1:] = by_parameters
        return gradient


@lru_cache(maxsize=16)
def _recent_scene(painter: Painter, theta: bytes, rows: int) -> Scene:
    """The conductivity, the density and their gradients are asked for in turn, and share work."""
    return painter.scene(objects_of(np.frombuffer(theta).reshape(rows, -1)))


def objects_of(theta: Array) -> Occupants:
    """The occupied slots of θ (batch, ...)."""
    slots = slots_of(theta)
    row, slot = np.nonzero(np.abs(slots[..., 0]) > _THRESHOLD)
    return Occupants(row, slot, np.sign(slots[row, slot, 0]), slots[row, slot, 1:])


def slots_of(theta: Array) -> Array:
    """A view (..., SLOTS, SLOT) of θ (..., parameter)."""
    return theta[..., 1 : 1 + SLOTS * SLOT].reshape(*theta.shape[:-1], SLOTS, SLOT)


def columns_of(slot: int) -> Indices:
    """Where in θ a slot's parameters are, without its first."""
    return 2 + slot * SLOT + np.arange(PARAMETERS)
