"""A kind of prior: the map σ = g(θ), and all that inference and results need to know of it.

Everything is batched: θ is (batch, parameter) and σ is (batch, coefficient), in S/m. A subclass
needs only `conductivity`. The other methods have defaults that suit any smooth density.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.box import Box
from eitbayes.model.error_term import ErrorTerm
from eitbayes.model.modes import Mode, climb, steps_from
from eitbayes.model.objects import Object
from eitbayes.model.segmentation import segment
from eitbayes.model.starts import first_hamiltonian, laplace
from eitbayes.model.unknown import FINE_STEP, Unknown
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.warmup import Untuned

if TYPE_CHECKING:
    from eitbayes.model.posterior import Posterior
    from eitbayes.model.predictor import Tangent

Draws = Mapping[str, Array]  # the variables of a result, each (draw, ...)
Image = Callable[[Array], Array]  # from points (P, d) in m to a conductivity (P,)

LEAST_MIMICRY = 0.4  # that of sharp objects
COARSE_STEP = 2e-2  # of finite differences that still see a slope in a map that moves in jumps


class Parameterisation(Unknown, ABC):
    """A map from θ to the coefficients of `basis`. Its bounds and density are an `Unknown`'s.

    Without `pullback`, or with `log_density` but not its gradient, no gradient is used.
    """

    # Whether it can come near any body. One that cannot is searched for rival modes, and is refused
    # if it leaves the readings unexplained.
    is_flexible = False
    # Whether `describe` and `field_at` give sharp objects exactly, in place of the coefficients.
    is_sharp = False
    # Whether its draws are outlines, by slot, within `surroundings`.
    has_outlines = False
    # Whether its fit must start from a field's, by `start_near`.
    needs_a_lead = False
    # Whether θ may come as float32, where a rough gradient will do.
    takes_single_precision = False
    # Whether no sampler but that of `make_sampler` can move through it.
    needs_own_sampler = False
    # How much of the rig's errors it could pass off as body, where a smooth field's share is 1.
    mimicry = 1.0
    # Calls of `improve_mode` for each correction of the mesh, and the log evidence that the error
    # levels may still gain when calibration ends.
    rounds_per_correction, evidence_tolerance = 5, 0.5

    def __init__(
        self, basis: Basis, start: ArrayLike, low: ArrayLike = -np.inf, high: ArrayLike = np.inf,
        names: Sequence[str] | None = None,
    ):  # fmt: skip
        numbered = [f"parameter {number + 1}" for number in range(np.size(start))]
        super().__init__(names or numbered, start, low, high)
        self.basis = basis

    # The map, and its derivatives.

    @abstractmethod
    def conductivity(self, theta: Array) -> Array:
        """g(θ)."""

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ for each row, where σ = g(θ) and `weights` has its shape."""
        raise NotImplementedError

    def exact_draws(self, count: int, rng: Generator) -> Array | None:
        """θ (count, parameter) from `log_density`, if there is a quicker way than chains."""
        if not self.is_standard:
            return None
        return Box(self.low, self.high).parameters(rng.standard_normal((count, len(self.start))))

    def allows(self, theta: Array) -> Mask:
        """(batch,): a constraint on θ beyond its bounds."""
        return np.ones(len(theta), dtype=bool)

    @property
    def has_gradient(self) -> bool:
        """Whether both the map and the density have one."""
        return self._has_pullback and super().has_gradient

    def jacobian_product(self, theta: Array, weights: Array) -> Array:
        """weights (rows, coefficient) @ dσ/dθ, at one θ (parameter,)."""
        if not self._has_pullback:
            return weights @ self.differences(self.conductivity, theta, COARSE_STEP).T
        if 4 * len(theta) < len(weights):  # Far less work, and exact to about nine digits.
            return weights @ self.differences(self.conductivity, theta, FINE_STEP / 10).T
        sigma = np.broadcast_to(self.conductivity(theta[None]), weights.shape)
        return self.pullback(np.broadcast_to(theta, (len(weights), len(theta))), sigma, weights)

    # Where it falls short of a real body.

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]] | None:
        """If the forward mesh blurs g: a finer mesh, and g on its cells, to correct it by."""
        return None

    def error_terms(self) -> list[ErrorTerm]:
        """What a real body of this kind has, and θ cannot express."""
        return []

    # Modes and sampling. Here θ holds all the unknowns of the posterior.

    def start_near(
        self, image: Image, posterior: "Posterior", theta: Array, budget: Budget
    ) -> Array:
        """A better start than θ, given the `image` that another prior found."""
        return theta

    def improve_mode(
        self, posterior: "Posterior", tangent: "Tangent", thorough: bool, budget: Budget
    ) -> tuple[Mode, float]:
        """A higher point than the `tangent`'s, and the gain. The levels are refitted after it."""
        step = next(steps_from(posterior, tangent.theta, tangent))
        return Mode(step.point, step.height, settled=False), step.gain

    def nearest_mode(self, posterior: "Posterior", theta: Array) -> Mode:
        """The mode that lies uphill of θ."""
        return climb(posterior, theta)

    def find_modes(self, posterior: "Posterior", mode: Mode, budget: Budget) -> Sequence[Mode]:
        """All the modes that matter, highest first, given one."""
        return [mode]

    def simpler_starts(self, mode: Mode) -> list[Array]:
        """θ that lack one part of the mode, which larger errors might explain instead."""
        return []

    def distinct_modes(self, modes: list[Any]) -> Sequence[Mode]:
        """Of modes that may repeat, each that matters once, highest first."""
        return modes

    def log_evidence(self, posterior: "Posterior", modes: Sequence[Mode]) -> float:
        """Laplace's approximation of the log density of the readings, for a normalised prior."""
        gaussian = laplace(posterior, modes[0].theta)
        top = posterior.log_density(posterior.box.position(modes[0].theta)[None])[0]
        return top + posterior.size / 2 * np.log(2 * np.pi) + gaussian.metric.log_volume

    def rough_draws(self, posterior: "Posterior", mode: Mode, budget: Budget) -> list[Array]:
        """Typical θ about a mode, if the mesh's error differs much among them."""
        return []

    def make_sampler(
        self, posterior: "Posterior", modes: Sequence[Mode], rng: Generator, budget: Budget
    ) -> Untuned:
        """The kernel of the sampler hmc."""
        return first_hamiltonian(posterior, modes[0].theta, rng, budget)

    # What a result holds.

    def describe(self, theta: Array) -> dict[str, Array]:
        """What to store and monitor beside the conductivity, by name, each (batch, ...)."""
        return {"parameters": theta}

    def stored_constants(self) -> dict[str, Any]:
        """Variables for the group `constant_data`, as (axes, values)."""
        return {}

    @staticmethod
    def field_at(basis: Basis, draws: Draws, points: Array) -> Array:
        """The conductivity (point, draw) at points (point, d) in m."""
        return basis.at(points) @ draws["conductivity"].T

    @staticmethod
    def invariants(draws: Draws) -> list[Array]:
        """What must converge in place of the variables that are not monitored."""
        return []

    def list_objects(self, draws: Draws, mesh: Mesh, factor: float) -> list[Object]:
        """By default, the regions that differ from the background by `factor`."""
        return segment(mesh, self.basis, draws["conductivity"], draws["background"], factor)

    def summary_entries(self, draws: Draws, with_sizes: bool) -> dict[str, Any]:
        """Its own keys of summary.json."""
        return {}

    @property
    def _has_pullback(self) -> bool:
        return type(self).pullback is not Parameterisation.pullback
