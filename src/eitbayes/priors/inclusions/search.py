"""Looking for the layouts of inclusions that explain the readings."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations, islice

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.polygon import ball, ball_radius
from eitbayes.linalg.dense import whitener
from eitbayes.model.modes import FAR_HIGHER
from eitbayes.model.parameterisation import Image
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.priors.inclusions.conformal import CONTRAST, SHAPE
from eitbayes.priors.inclusions.layout import (
    Layout,
    moving,
    occupied,
    same,
    settle,
    with_objects,
)
from eitbayes.priors.inclusions.peaks import peaks
from eitbayes.priors.inclusions.slots import SLOT, SLOTS, Slots

NEGLIGIBLE, _PROMISING = 10.0, 3.0  # log evidence below the best
_STEPS, _EXPANDED, _PEAKS_AT_ONCE, _TRIED_AT_ONCE = 25, 5, 2, 4
_PLACES_ACROSS = (17, 10)
_RADII = (0.008, 0.2)  # of a new object, as shares of the body's width
_BLURRED = 2.0  # times the log contrast of a blurred image
_WILD = 16.0  # the squared length of a shape's parameters
_LEAST_PROMISE = 3.0  # the log likelihood that a new object must seem to gain


class Search:
    """Changes one object at a time: adds, removes, splits or merges it, then climbs."""

    def __init__(self, inclusions: Slots):
        self._inclusions, mesh = inclusions, inclusions.mesh
        self._width = mesh.width
        grid, self._axes = Grid(mesh, _PLACES_ACROSS), mesh.dimension
        self._places = grid.points
        self._room = KDTree(mesh.nodes[mesh.boundary].mean(axis=1)).query(self._places)[0]
        reach = 1.3 * grid.pixel_size ** (1 / mesh.dimension)
        near = KDTree(self._places).sparse_distance_matrix(KDTree(mesh.cell_centres), reach)
        near = sparse.csr_array(near)
        near.data = 1 - near.data / reach
        # The mean over a small patch, of a density whose integral over each cell is given.
        patches = near @ (mesh.measures(mesh.cells) / mesh.depth)
        self._patches = sparse.diags_array(1 / np.maximum(patches, np.finfo(float).tiny)) @ near

    def from_peaks(
        self, posterior: Posterior, theta: Array, image: Image, mapper: Mapper
    ) -> Layout:
        """The best of the layouts with a disc at each of the image's highest one, two, … peaks."""
        found = peaks(self._inclusions.mesh, image)[:SLOTS]
        discs = [self._inclusions.graded_disc(*each[:3], _BLURRED * each[3]) for each in found]
        best = settle(posterior, with_objects(theta, []), _STEPS)
        for first in range(1, len(discs) + 1, _PEAKS_AT_ONCE):
            counts = range(first, min(first + _PEAKS_AT_ONCE, len(discs) + 1))
            starts = [with_objects(best.theta, discs[:count]) for count in counts]
            found_now = _settled(posterior, mapper, starts, best.height)
            if (top := max(found_now, key=lambda each: each.height)).height < best.height:
                break
            best = top
        return best

    def improve(self, posterior: Posterior, layout: Layout, mapper: Mapper) -> Layout:
        """A better neighbour of `layout` or, if there is none, itself."""
        births = self._births(posterior, layout, 2)
        starts = chain(births, self._deaths(layout), self._reshaped(layout))
        while some := list(islice(starts, _TRIED_AT_ONCE)):
            best = max(_settled(posterior, mapper, some, layout.height), key=lambda x: x.height)
            if best.height > layout.height + same(best, layout):
                return best
        return layout

    def survey(
        self, posterior: Posterior, layout: Layout, rng: Generator, mapper: Mapper
    ) -> list[Layout]:
        """All the layouts that matter, best first, from the neighbours of the best ones."""
        known, expanded, first = [layout], set[Layout](), layout.height
        for _ in range(_EXPANDED):
            floor = known[0].height - _PROMISING
            waiting = [each for each in known if each not in expanded and each.height > floor]
            if not waiting or known[0].height > first + FAR_HIGHER:
                break
            expanded.add(layout := waiting[0])
            starts = [
                *self._births(posterior, layout, 6), *self._reshaped(layout),
                *self._deaths(layout), *self._shaken(layout, rng),
            ]  # fmt: skip
            floor = known[0].height - NEGLIGIBLE
            known = distinct(known, _settled(posterior, mapper, starts, floor))
        return known

    def _births(self, posterior: Posterior, layout: Layout, count: int) -> Iterator[Array]:
        """New discs where a small one would help most, if all else adapted to it."""
        if len(layout.sites) == SLOTS:
            return
        theta, columns = layout.theta, moving(posterior, range(len(layout.sites)))
        tangent = posterior.predictor.linearise(theta)
        seeds = posterior.likelihood.with_gradient(tangent.predicted[None])[1][0]
        responses, weights = self._patches @ tangent.by_log, posterior.likelihood.weights
        white, others = responses @ weights.T, weights @ tangent.jacobian[:, columns]
        shared = whitener(np.eye(len(columns)) + others.T @ others) @ others.T @ white.T
        slope = responses @ seeds
        precision = np.maximum(np.sum(white**2, axis=1) - np.sum(shared**2, axis=0), 1e-12)
        # A perfect conductor or insulator acts like about twice its size of unit log contrast.
        centres, radii = self._inclusions.discs(occupied(theta))
        gaps = np.linalg.norm(self._places[:, None] - centres, axis=2) - 0.8 * radii
        room = np.minimum(self._room, gaps.min(axis=1, initial=np.inf))
        least, most = np.multiply(_RADII, self._width)
        radius = ball_radius(np.abs(slope) / precision / 2, self._axes)
        radius = np.maximum(np.minimum(radius, np.minimum(room, most)), least)
        strength = 2 * ball(radius, self._axes)
        promise = np.where(room > least, strength * (np.abs(slope) - strength * precision / 2), 0)
        for _ in range(count):
            if promise[best := promise.argmax()] < _LEAST_PROMISE:
                return
            kind, place = np.sign(slope[best]), self._places[best]
            new = self._inclusions.disc(kind, place, radius[best])
            yield with_objects(theta, [*occupied(theta), new])
            near = np.linalg.norm(self._places - place, axis=1) < radius[best] + self._width / 7
            promise[near & (np.sign(slope) == kind)] = 0

    def _deaths(self, layout: Layout) -> Iterator[Array]:
        for index in range(len(layout.sites)):
            yield _replaced(layout, [index], [])

    def _reshaped(self, layout: Layout) -> Iterator[Array]:
        """Each object made round if wild, mirrored, given a core, and halved. Pairs joined."""
        sites, disc = layout.sites, self._inclusions.disc
        outlines = self._inclusions.describe(layout.theta[None])["inclusion_outline"][0]
        for index, (kind, radius, *_) in enumerate(sites):
            centre = outlines[index].mean(axis=0)
            hull = np.quantile(np.linalg.norm(outlines[index] - centre, axis=1), 0.8)
            wide = self._inclusions.graded_disc(kind, centre, hull * np.tanh(0.5) ** 0.5, 1.0)
            if np.sum(occupied(layout.theta)[index, 1 + SHAPE :] ** 2) > _WILD:
                yield _replaced(layout, [index], [disc(kind, centre, radius)])
                yield _replaced(layout, [index], [wide])
            if self._inclusions.has_mirror:
                yield _replaced(
                    layout, [index], [self._inclusions.mirrored(occupied(layout.theta)[index])]
                )
            if len(sites) < SLOTS and self._axes == 2:
                yield _replaced(layout, [index], [wide, disc(-kind, centre, 0.3 * hull, 0.5)])
            if len(sites) < SLOTS:
                along = np.linalg.svd(outlines[index] - centre, full_matrices=False)[2][0]
                reach = max(0.6 * np.abs((outlines[index] - centre) @ along).max(), 0.85 * radius)
                halves = [disc(kind, centre + s * reach * along, 0.62 * radius) for s in (-1, 1)]
                yield _replaced(layout, [index], halves)
        for pair in map(list, combinations(range(len(sites)), 2)):
            kinds = sites[pair, 0]
            centres, radii = self._inclusions.discs(occupied(layout.theta)[pair])
            if kinds[0] == kinds[1] and np.linalg.norm(np.subtract(*centres)) < 2 * radii.sum():
                centre = np.average(centres, axis=0, weights=radii**2)
                yield _replaced(
                    layout, pair, [disc(kinds[0], centre, float(np.linalg.norm(radii, self._axes)))]
                )

    def _shaken(self, layout: Layout, rng: Generator) -> Iterator[Array]:
        """The same objects with shapes and contrasts drawn afresh."""
        for _ in range(2 if len(layout.sites) else 0):
            objects = occupied(layout.theta)
            shaken = np.setdiff1d(range(1 + CONTRAST, SLOT), self._inclusions.place)
            objects[:, shaken] = rng.standard_normal((len(objects), len(shaken)))
            yield with_objects(layout.theta, objects)


def distinct(known: list[Layout], found: list[Layout]) -> list[Layout]:
    """The layouts that matter, best first and each once. A known one yields only to a better."""
    kept: list[Layout] = []
    for layout in sorted(known + found, key=lambda each: -each.height - (each in known)):
        if not any(same(layout, each) for each in kept):
            kept.append(layout)
    return [each for each in kept if each.height > kept[0].height - NEGLIGIBLE]


def _replaced(layout: Layout, gone: list[int], new: list[Array]) -> Array:
    return with_objects(layout.theta, [*np.delete(occupied(layout.theta), gone, axis=0), *new])


def _settled(
    posterior: Posterior, mapper: Mapper, starts: list[Array], floor: float
) -> list[Layout]:
    return list(mapper(partial(settle, posterior, steps=_STEPS, floor=floor), starts))
