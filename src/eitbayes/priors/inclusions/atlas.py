"""The layouts that matter, as a chart of the posterior of inclusions.

Every set of objects belongs to one layout: the one whose sites it fills best. Objects that fill
no site are strays. The atlas only guides the sampler, so a poor one costs time but biases nothing.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.compiled import compiled
from eitbayes.model.posterior import Posterior
from eitbayes.priors.inclusions.chart import Chart
from eitbayes.priors.inclusions.layout import (
    common_sites,
    features,
    inclusions_of,
    moving,
    occupied,
    separation,
    with_objects,
)
from eitbayes.priors.inclusions.search import NEGLIGIBLE
from eitbayes.priors.inclusions.slots import SLOTS, slots_of
from eitbayes.shipping import Shared

_STRAY_COST = 3.0  # as a squared separation
_SHARED = 1.0  # the same
_NEWTON_STEPS, _FIRST_PACE, _PACES = 4, 0.7, (0.03, 3.0)
_FLATTENING = 0.4  # of the log evidence, in the choice of where to jump


class _Frame(NamedTuple):
    """A chart's Gaussian, split into what it shares with another chart and its own objects."""

    shared: Indices  # columns of θ
    own: Indices
    root: Array  # (own and then shared, own): their response to the own objects' white noise
    whitening: Array  # (own, own)
    log_volume: float


@dataclass(frozen=True, eq=False)
class Atlas(Shared):
    """One of the `charts` must be the empty layout, to which any set can belong."""

    posterior: Posterior
    charts: list[Chart]
    _frames: dict[tuple[int, int], _Frame] = field(default_factory=dict, init=False)

    @cached_property
    def counts(self) -> Indices:
        """The number of sites in each chart."""
        return np.array([len(each.layout.sites) for each in self.charts])

    @cached_property
    def destinations(self) -> Array:
        """The probability (from, to) of proposing each jump."""
        evidence = np.array([each.layout.height for each in self.charts])
        others = np.where(np.eye(len(evidence), dtype=bool), -1e300, _FLATTENING * evidence)
        return softmax(others, axis=1)

    @cached_property
    def columns(self) -> list[Indices]:
        """The columns of θ that move in each chart."""
        return [each.columns for each in self.charts]

    @cached_property
    def certain(self) -> Mask:
        """(chart, slot): the sites that all the layouts which matter have."""
        layouts = [each.layout for each in self.charts]
        floor = max(each.height for each in layouts) - NEGLIGIBLE
        certain = np.arange(SLOTS) < self.counts[:, None]
        for own, other in product(range(len(layouts)), layouts):
            if other.height > floor:
                certain[own] &= np.isin(range(SLOTS), common_sites(layouts[own], other, _SHARED)[0])
        return certain

    @cached_property
    def has_rivals(self) -> bool:
        """Whether the layouts that matter differ."""
        return bool((self.certain.sum(axis=1) < self.counts).any())

    @cached_property
    def is_close(self) -> bool:
        """Whether a second layout may hold a few per cent of the posterior."""
        heights = np.array([each.layout.height for each in self.charts])
        return np.sum(heights > heights.max() - NEGLIGIBLE / 2) > 1

    def arranged(self, theta: Array) -> tuple[Array, Indices]:
        """θ (chain, parameter) with each site's object in its slot, and each chain's chart."""
        region, order = self._assign(theta)
        theta = theta.copy()
        slots_of(theta)[:] = np.take_along_axis(slots_of(theta), order[..., None], axis=1)
        return theta, region

    def region(self, theta: Array) -> Indices:
        """Each chain's chart, or −1 if its objects are not arranged."""
        region, order = self._assign(theta)
        in_place = (order == np.arange(SLOTS)) | (np.arange(SLOTS) >= self.counts[region, None])
        return np.where(in_place.all(axis=1), region, -1)

    def bend(self, theta: Array, region: Indices) -> Array:
        """How far the sheet lies from a flat one, at θ (chain, parameter) in these charts.

        It is a step in the stiff parameters that depends on the others alone, so adding it keeps
        volumes. Each pace comes from the secant of the last, and no step leads downhill.
        """
        charts = [self.charts[each] for each in region]
        point = flat = np.array([x.flattened(row) for x, row in zip(charts, theta, strict=True)])
        height, gradient = self.posterior.log_density_and_gradient(point)
        pace = np.full(len(theta), _FIRST_PACE)
        for _ in range(_NEWTON_STEPS):
            step = np.array([x.newton_step(row) for x, row in zip(charts, gradient, strict=True)])
            tried = point + pace[:, None] * step
            reached, slope = self.posterior.log_density_and_gradient(tried)
            secant = pace * np.vecdot(gradient, step) / np.vecdot(gradient - slope, step)
            higher = reached > height
            pace = np.fmin(np.fmax(secant, _PACES[0]), np.where(higher, _PACES[1], pace / 3))
            point, gradient = np.where(higher[:, None], [tried, slope], [point, gradient])
            height = np.fmax(height, reached)
        return point - flat

    def carry(self, theta: Array, start: int, end: int, rng: Generator) -> tuple[Array, float]:
        """One flat θ moved to another chart, with its strays, and the log Hastings factor.

        Objects that only the second has are drawn from its Gaussian. What the two share keeps
        its distance from where each Gaussian expects it.
        """
        old, new = self._frame(start, end), self._frame(end, start)
        offset, moved = theta - self.charts[start].centre, self.charts[end].centre.copy()
        dropped, fresh = old.whitening @ offset[old.own], rng.standard_normal(len(new.own))
        moved[np.r_[new.own, new.shared]] += new.root @ fresh
        moved[new.shared] += offset[old.shared] - old.root[len(old.own) :] @ dropped
        objects = [*occupied(moved), *occupied(theta)[self.counts[start] :]]
        if len(objects) > SLOTS:
            return theta, -np.inf
        log_factor = new.log_volume - old.log_volume + (fresh @ fresh - dropped @ dropped) / 2
        return with_objects(moved, objects), log_factor

    def compensated(self, theta: Array, region: Indices, objects: Array, sign: Array) -> Array:
        """Arranged θ (chain, parameter), moved to make up for one object (chain, SLOT) each.

        The object comes if its `sign` is 1, and goes if it is −1.
        """
        rows, theta = np.flatnonzero(sign), theta.copy()
        if rows.size == 0:
            return theta
        alone = np.zeros((len(rows), self.posterior.prior.size))
        slots_of(alone)[:, 0] = objects[rows]
        inclusions = inclusions_of(self.posterior)
        sigma = inclusions.conductivity(alone)
        # The polarisability, which a log contrast equals only while it is small.
        rise = 2 * (sigma - inclusions.background) / (sigma + inclusions.background)
        for row, own in zip(rows, rise, strict=True):
            cells = np.flatnonzero(own)
            step = own[cells] @ self.charts[region[row]].compensation[cells]
            theta[row, self.columns[region[row]]] += sign[row] * step
        return theta

    @cached_property
    def _sites(self) -> Array:
        return np.concatenate([each.layout.sites for each in self.charts])

    def _assign(self, theta: Array) -> tuple[Indices, Indices]:
        held = slots_of(theta)[..., 0] != 0
        in_use = slots_of(theta)[:, : np.flatnonzero(held.any(axis=0)).max(initial=0) + 1]
        with np.errstate(all="ignore"):
            found = features(inclusions_of(self.posterior), in_use)
            apart = separation(self._sites[:, None], found[:, None])
        region, order = np.empty(len(theta), np.int64), np.empty((len(theta), SLOTS), np.int64)
        _fill_sites(apart, held, self.counts, region, order, np.arange(SLOTS))
        return region, order

    def _frame(self, own: int, other: int) -> _Frame:
        if (own, other) not in self._frames:
            first, second = (self.charts[each].layout for each in sorted((own, other)))
            shared = common_sites(first, second, _SHARED)[int(own > other)]
            rest = np.setdiff1d(np.arange(self.counts[own]), shared)
            common = moving(self.posterior, shared)
            alone = moving(self.posterior, rest)[len(moving(self.posterior, range(0))) :]
            place = {column: at for at, column in enumerate(self.columns[own])}
            order = np.array([place[column] for column in (*alone, *common)])
            covariance = self.charts[own].flat_covariance[np.ix_(order, order)]
            root = np.linalg.cholesky(covariance)[:, : len(alone)]
            log_volume = np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
            whitening = np.linalg.inv(root[: len(alone)])
            self._frames[own, other] = _Frame(common, alone, root, whitening, log_volume)
        return self._frames[own, other]


@compiled
def _fill_sites(
    apart: Array, held: Array, counts: Indices, region: Indices, order: Indices, picks: Indices
) -> None:
    """`apart` is (chain, site of any chart, slot). Each site in turn takes its nearest object."""
    for chain in range(len(apart)):
        least, first = np.inf, 0
        for index in range(len(counts)):
            cost, taken = -_STRAY_COST * counts[index], 0
            for site in range(counts[index]):
                nearest, picks[site] = np.inf, 0
                for slot in range(apart.shape[2]):
                    if not taken >> slot & 1 and apart[chain, first + site, slot] < nearest:
                        nearest, picks[site] = apart[chain, first + site, slot], slot
                cost, taken = cost + nearest, taken | 1 << picks[site]
            first += counts[index]
            if cost < least:
                least, region[chain], filled = cost, index, counts[index]
                for wanted in (True, False):  # The strays, then the empty slots.
                    for slot in range(SLOTS):
                        if not taken >> slot & 1 and held[chain, slot] == wanted:
                            picks[filled], filled = slot, filled + 1
                for slot in range(SLOTS):
                    order[chain, slot] = picks[slot]
