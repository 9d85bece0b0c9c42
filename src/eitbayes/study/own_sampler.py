"""The posterior, for a sampler of one's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array, real_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.estimate import Judge
from eitbayes.inference.evidence import log_evidence
from eitbayes.inference.quantities import pooled
from eitbayes.inference.samplers import Budget
from eitbayes.inference.starts import laplace, laplace_positions
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.integrate import Average
from eitbayes.montecarlo.run import MIN_DRAWS
from eitbayes.parallel.resources import resources
from eitbayes.progress import Progress, silent
from eitbayes.results.pointwise import field_at
from eitbayes.study.analysis import Analysis, FrozenNoise, NoiseLike, PriorLike
from eitbayes.study.assemble import assemble
from eitbayes.study.load import Data, load_pair
from eitbayes.study.result import Result
from eitbayes.study.setups import SetupLike


class OpenPosterior:
    """A density on unbounded positions (..., size), whose leading axes are a batch.

    A position holds the prior's parameters, then the contacts' and the reference's.
    """

    def __init__(self, analysis: Analysis):
        self._analysis, self._posterior = analysis, analysis.fit.posterior
        self.size = self._posterior.size
        self.noise = FrozenNoise(analysis.fit)
        self.causes = analysis.verdict.causes  # why the model does not fit; empty if it does
        self._solves_to_fit = self._posterior.predictor.uses

    @property
    def solves(self) -> int:
        """How many bodies have been solved since the fit, with or without a gradient."""
        return self._posterior.predictor.uses - self._solves_to_fit

    @property
    def mode(self) -> Array:
        """The position of the MAP."""
        return self._posterior.box.position(self._analysis.fit.mode)

    @property
    def covariance(self) -> Array:
        """That of the Laplace approximation, (size, size): a good first metric."""
        return laplace(self._posterior, self._analysis.fit.mode).metric.covariance

    def initial_positions(self, count: int, seed: int = 0) -> Array:
        """Dispersed starting points (count, size) that the prior allows."""
        rng = np.random.default_rng(seed)
        return laplace_positions(self._posterior, self._analysis.fit.mode, rng, count)

    def log_density(self, position: ArrayLike) -> Any:
        """(...,), and −inf where the prior excludes the body."""
        return self._batched(lambda rows: (self._posterior.log_density(rows),), position)[0]

    def log_density_and_gradient(self, position: ArrayLike) -> tuple[Any, ...]:
        """(...,) and (..., size)."""
        if not self._posterior.has_gradient:
            raise InputError("this prior or noise gives no gradient")
        return self._batched(self._posterior.log_density_and_gradient, position)

    def conductivity(self, position: ArrayLike, points: ArrayLike | None = None) -> Array:
        """(..., P) in the recording's units, at points (P, d) in m: by default cells' centres."""
        theta, analysis = self._posterior.box.parameters(self._checked(position)), self._analysis
        places = (
            analysis.recording.mesh.cell_centres
            if points is None
            else finite_array(points, "points")
        )
        draws = pooled(analysis.quantities.of(theta))
        values = field_at(self._posterior.prior.basis, draws, np.atleast_2d(places))
        return values.T.reshape(*theta.shape[:-1], -1)

    def log_evidence(self, seed: int = 0, progress: Progress = silent) -> Average:
        """The log density of the readings under this model, which must have few unknowns."""
        with resources(progress) as mapper:
            return log_evidence(self._posterior, Budget(seed, mapper=mapper, progress=progress))

    def result(self, positions: ArrayLike) -> Result:
        """A result from draws (chain, draw, size), judged like those of the built-in samplers."""
        draws, analysis = self._checked(finite_array(positions, "positions")), self._analysis
        if draws.ndim != 3 or draws.shape[0] < 2 or draws.shape[1] < MIN_DRAWS:
            raise InputError(
                f"positions: expected (chain, draw, {self.size}), with at least 2 chains of "
                f"{MIN_DRAWS} draws, found {draws.shape}"
            )
        with resources(silent) as mapper:
            estimate = Judge(analysis.fit, analysis.quantities, mapper).estimate(draws)
            estimate = replace(estimate, sampler={"name": "your own", "solves": self.solves})
            options = {"method": "mcmc", "seed": 0, "repeatable": False}
            return Result(assemble(analysis, estimate, options), self.noise)

    def _checked(self, position: ArrayLike) -> Array:
        values = real_array(position, "position")
        if values.shape[-1:] != (self.size,):
            raise InputError(f"position: expected shape (..., {self.size}), found {values.shape}")
        return values

    def _batched(self, function: Callable[[Array], Any], position: ArrayLike) -> tuple[Any, ...]:
        values = self._checked(position)
        parts = in_blocks(function)(values.reshape(-1, self.size))
        return tuple(part.reshape(values.shape[:-1] + part.shape[1:])[()] for part in parts)


def posterior(
    data: Data,
    setup: SetupLike | Mesh | None = None,
    reference: Data | None = None,
    *,
    protocol: Protocol | None = None,
    prior: PriorLike | None = None,
    noise: NoiseLike | None = None,
    contact_impedance: ArrayLike | None = None,
) -> OpenPosterior:
    """The model that `reconstruct` would sample, given the same arguments."""
    recording, empty = load_pair(data, setup, reference, protocol)
    with resources(silent):
        return OpenPosterior(Analysis(recording, empty, prior, noise, contact_impedance))
