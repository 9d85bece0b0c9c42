"""Inclusions as a kind of prior: how their modes are found, sampled, stored and listed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.outlines import covered, moments
from eitbayes.model.objects import KINDS, Object
from eitbayes.model.parameterisation import Draws
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Tangent
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.warmup import Untuned
from eitbayes.priors.inclusions.layout import Layout, perturbed_modes, same, settle
from eitbayes.priors.inclusions.matching import inclusion_objects, kinds_of
from eitbayes.priors.inclusions.search import Search, distinct
from eitbayes.priors.inclusions.slots import Slots
from eitbayes.priors.inclusions.tuning import first_kernel

_STEPS, _ROUGH_DRAWS = 40, 24


class Inclusions(Slots):
    """Its modes are layouts. Their search has a fixed seed, so the posterior depends on none."""

    variables: Mapping[str, Variable] = {
        "inclusion_outline": Variable(("slot", "vertex", "axis"), "m", monitored=False),
        "inclusion_conductivity": Variable(("slot",), CONDUCTIVITY, monitored=False),
    }
    is_flexible = needs_own_sampler = True
    mimicry, rounds_per_correction, evidence_tolerance = 0.4, 1, 3.0

    def improve_mode(
        self, posterior: Posterior, tangent: Tangent, thorough: bool, budget: Budget
    ) -> tuple[Array, float]:
        """The top of this layout or, if `thorough`, of a better one. Only that counts as a gain."""
        layout = self.nearest_mode(posterior, tangent.theta)
        better = self._search.improve(posterior, layout, budget.mapper) if thorough else layout
        return better.theta, 0.0 if same(better, layout) else np.inf

    def nearest_mode(self, posterior: Posterior, theta: Array) -> Layout:
        """The top of θ's layout."""
        return settle(posterior, theta, _STEPS)

    def find_modes(self, posterior: Posterior, mode: Any, budget: Budget) -> list[Layout]:
        """The layouts that matter."""
        return self._search.survey(posterior, mode, np.random.default_rng(0), budget.mapper)

    def distinct_modes(self, modes: list[Layout]) -> list[Layout]:
        """Each layout once."""
        return distinct([], modes)

    def rough_draws(self, posterior: Posterior, mode: Any, budget: Budget) -> list[Array]:
        """By randomised maximum likelihood."""
        rng = np.random.default_rng(0)
        return [
            each.theta
            for each in perturbed_modes(posterior, mode, rng, _ROUGH_DRAWS, budget.mapper)
        ]

    def make_sampler(
        self, posterior: Posterior, modes: Sequence[Any], rng: Generator, budget: Budget
    ) -> Untuned:
        """Reversible jump."""
        return first_kernel(posterior, modes, rng, budget)

    @staticmethod
    def field_at(basis: Basis, draws: Draws, points: Array) -> Array:
        """The conductivity (point, draw), with sharp edges."""
        values = np.repeat(draws["background"][:, None], len(points), axis=1)
        inside = covered(draws["inclusion_outline"], points)
        for slot, conductivity in enumerate(draws["inclusion_conductivity"].T):
            np.copyto(values, conductivity[:, None], where=inside[:, slot])
        return np.ascontiguousarray(values.T)

    @staticmethod
    def invariants(draws: Draws) -> list[Array]:
        """The total size of each kind, whichever slots hold it."""
        sizes = moments(draws["inclusion_outline"])[0]
        return [sizes.sum(axis=-1, where=kinds_of(draws) == sign) for sign in KINDS.values()]

    def list_objects(self, draws: Draws, mesh: Mesh, factor: float) -> list[Object]:
        """The objects that half of the draws have."""
        return inclusion_objects(draws, mesh.ring_height)

    @cached_property
    def _search(self) -> Search:
        return Search(self)
