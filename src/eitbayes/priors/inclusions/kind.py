"""Inclusions as a kind of prior: how their modes are found, sampled, stored and listed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.outlines import covered, moments
from eitbayes.model.objects import KINDS, Object
from eitbayes.model.parameterisation import LEAST_MIMICRY, Draws, Image
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Tangent
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.warmup import Untuned
from eitbayes.priors.inclusions.conformal import SIZE
from eitbayes.priors.inclusions.cracks import mended
from eitbayes.priors.inclusions.flat_painter import CLEARANCE
from eitbayes.priors.inclusions.layout import (
    Layout,
    occupied,
    perturbed_modes,
    same,
    settle,
    with_objects,
)
from eitbayes.priors.inclusions.matching import inclusion_objects, kinds_of
from eitbayes.priors.inclusions.search import Search, distinct
from eitbayes.priors.inclusions.slots import Slots, slots_of
from eitbayes.priors.inclusions.tuning import first_kernel

_STEPS, _ROUGH_DRAWS, _DOUBTED = 40, 12, 2


class Inclusions(Slots):
    """Its modes are layouts. Their search has a fixed seed, so the posterior depends on none."""

    variables: Mapping[str, Variable] = {
        "inclusion_outline": Variable(("slot", "vertex", "axis"), "m", monitored=False),
        "inclusion_hollow": Variable(("slot",), "1", monitored=False),
        "surroundings": Variable(("coefficient",), CONDUCTIVITY, monitored=False),
        "inclusion_conductivity": Variable(("slot",), CONDUCTIVITY, monitored=False),
    }
    is_flexible = has_outlines = needs_a_lead = needs_own_sampler = True
    mimicry, rounds_per_correction, evidence_tolerance = LEAST_MIMICRY, 1, 3.0

    def start_near(self, image: Image, posterior: Posterior, theta: Array, budget: Budget) -> Array:
        """The best layout of discs at the image's peaks."""
        return self._search.from_peaks(posterior, theta, image, budget.mapper).theta

    def improve_mode(
        self, posterior: Posterior, tangent: Tangent, thorough: bool, budget: Budget
    ) -> tuple[Layout, float]:
        """The top of this layout or, if `thorough`, of a better one. Only that counts as a gain."""
        layout = self.nearest_mode(posterior, tangent.theta)
        better = self._search.improve(posterior, layout, budget.mapper) if thorough else layout
        return better, 0.0 if same(better, layout) else np.inf

    def nearest_mode(self, posterior: Posterior, theta: Array) -> Layout:
        """The top of θ's layout."""
        return settle(posterior, theta, _STEPS)

    def find_modes(self, posterior: Posterior, mode: Any, budget: Budget) -> list[Layout]:
        """The layouts that matter."""
        return self._search.survey(posterior, mode, np.random.default_rng(0), budget.mapper)

    def simpler_starts(self, mode: Any) -> list[Array]:
        """Without one of its faintest objects."""
        objects = occupied(mode.theta)
        faintest = np.argsort(objects[:, 1 + SIZE])[:_DOUBTED]
        return [with_objects(mode.theta, np.delete(objects, each, axis=0)) for each in faintest]

    def distinct_modes(self, modes: list[Layout]) -> list[Layout]:
        """Each layout once."""
        return distinct([], modes)

    def log_evidence(self, posterior: Posterior, modes: Sequence[Any]) -> float:
        """The sum over the layouts."""
        return logsumexp([each.height for each in modes])

    def rough_draws(self, posterior: Posterior, mode: Any, budget: Budget) -> list[Array]:
        """By randomised maximum likelihood. Small objects have no correction, so they stay."""
        rng, small = np.random.default_rng(0), self.small_slots(mode.theta)
        layouts = perturbed_modes(posterior, mode, rng, _ROUGH_DRAWS, budget.mapper)
        draws = np.array([each.theta for each in layouts])
        slots_of(draws)[:, small] = slots_of(mode.theta)[small]
        return list(draws)

    def make_sampler(
        self, posterior: Posterior, modes: Sequence[Any], rng: Generator, budget: Budget
    ) -> Untuned:
        """Reversible jump."""
        return first_kernel(posterior, modes, rng, budget)

    @staticmethod
    def field_at(basis: Basis, draws: Draws, points: Array) -> Array:
        """The conductivity (point, draw), with sharp edges."""
        if "surroundings" in draws:
            values = np.ascontiguousarray((basis.at(points) @ draws["surroundings"].T).T)
        else:
            values = np.repeat(draws["background"][:, None], len(points), axis=1)
        outlines, rows = draws["inclusion_outline"], np.arange(len(values))
        inside = covered(outlines, points)
        if "inclusion_hollow" in draws:
            scales = draws["inclusion_hollow"][hollow := draws["inclusion_hollow"] > 0]
            middles = outlines[hollow].mean(axis=1, keepdims=True)
            inner = middles + scales[:, None, None] * (outlines[hollow] - middles)
            inside[hollow] &= ~covered(inner.astype(outlines.dtype), points)
        # Larger objects come first, since they may hold smaller ones.
        for slot in np.argsort(-np.ptp(outlines[..., 0], axis=-1), axis=1).T:
            conductivity = draws["inclusion_conductivity"][rows, slot, None]
            np.copyto(values, conductivity, where=inside[rows, slot])
        return np.ascontiguousarray(values.T)

    @staticmethod
    def invariants(draws: Draws) -> list[Array]:
        """The total size of each kind, whichever slots hold it."""
        sizes = moments(draws["inclusion_outline"])[0]
        return [sizes.sum(axis=-1, where=kinds_of(draws) == sign) for sign in KINDS.values()]

    def list_objects(self, draws: Draws, mesh: Mesh, factor: float) -> list[Object]:
        """The objects that half of the draws have."""
        if mesh.dimension == 2:
            draws = mended(draws, CLEARANCE * mesh.width / 2)
        return inclusion_objects(draws, mesh.ring_height)

    @cached_property
    def _search(self) -> Search:
        return Search(self)
