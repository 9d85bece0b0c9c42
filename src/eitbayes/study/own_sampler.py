"""The posterior, for a sampler of one's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array, real_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.estimate import Judge, completed
from eitbayes.inference.evidence import log_evidence
from eitbayes.inference.quantities import pooled
from eitbayes.model.error_term import ErrorTerm
from eitbayes.model.forward_map import ForwardMap
from eitbayes.model.starts import laplace, laplace_positions
from eitbayes.model.unknown import Unknown
from eitbayes.montecarlo.blocks import in_blocks
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.integrate import Average
from eitbayes.montecarlo.run import MIN_DRAWS
from eitbayes.parallel.resources import resources
from eitbayes.progress import Progress, silent
from eitbayes.study.analysis import Analysis, analyse
from eitbayes.study.assemble import assemble
from eitbayes.study.assumptions import Assumptions, FrozenNoise, NoiseLike, PriorLike
from eitbayes.study.calibrate import CalibrationLike, as_calibration
from eitbayes.study.load import Data, load_pair
from eitbayes.study.result import Result
from eitbayes.study.setups import SetupLike

_EVIDENCE_SECONDS = 600.0


class OpenPosterior:
    """A density on unbounded positions (..., size), whose leading axes are a batch.

    A position holds the prior's parameters, then the contacts', the reference's and yours.
    """

    def __init__(self, analysis: Analysis):
        self._analysis, self._posterior = analysis, analysis.fit.posterior
        self.size, self.names = self._posterior.size, self._posterior.predictor.names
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

    def log_likelihood(self, position: ArrayLike) -> Any:
        """(...,): the log density of the readings. With `log_prior`, it sums to `log_density`."""
        return self._batched(lambda rows: (self._posterior.log_likelihood(rows),), position)[0]

    def log_prior(self, position: ArrayLike) -> Any:
        """(...,), with the Jacobian of any bounds. It needs no solve."""
        return self._batched(lambda rows: (self._posterior.log_prior(rows),), position)[0]

    def voltages(self, position: ArrayLike) -> Array:
        """The predicted readings (..., patterns, readings) in V, NaN where none is used.

        With a reference, they are its readings plus the predicted change.
        """
        fit, before = self._analysis.fit, self._analysis.inspection.reference_voltages

        def predicted(rows: Array) -> tuple[Array]:
            readings = fit.errors.readout.read(fit.predicted(self._posterior.box.parameters(rows)))
            return (fit.errors.readout.spread(readings + (0.0 if before is None else before)),)

        return self._batched(predicted, position)[0]

    def log_density_and_gradient(self, position: ArrayLike) -> tuple[Any, ...]:
        """(...,) and (..., size)."""
        if not self._posterior.has_gradient:
            raise InputError("this model gives no gradient")
        return self._batched(self._posterior.log_density_and_gradient, position)

    def conductivity(self, position: ArrayLike, points: ArrayLike | None = None) -> Array:
        """(..., P) in the recording's units, at points (P, d) in m: by default cells' centres."""
        theta, analysis = self._posterior.box.parameters(self._checked(position)), self._analysis
        places = (
            analysis.fit.geometry.mesh.cell_centres
            if points is None
            else finite_array(points, "points")
        )
        draws = pooled(analysis.quantities.of(theta))
        values = self._posterior.kind.field_at(
            self._posterior.prior.basis, draws, np.atleast_2d(places)
        )
        return values.T.reshape(*theta.shape[:-1], -1)

    def log_evidence(self, seed: int = 0, progress: Progress = silent) -> Average:
        """The log density of the readings under this model, which must have few unknowns."""
        with resources(progress) as mapper:
            return log_evidence(
                self._posterior,
                Budget(seed, seconds=_EVIDENCE_SECONDS, mapper=mapper, progress=progress),
            )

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
            estimate = completed(estimate, analysis.fit, analysis.quantities)
            analysis = analysis.under_its_leader()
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
    unknowns: Sequence[Unknown] = (),
    errors: Sequence[ErrorTerm] = (),
    forward: ForwardMap | None = None,
    calibration: CalibrationLike | None = None,
) -> OpenPosterior:
    """The density that `reconstruct` samples, given the same arguments."""
    recording, empty = load_pair(data, setup, reference, protocol)
    assumptions = Assumptions(
        prior, noise, contact_impedance, unknowns, errors, forward, as_calibration(calibration)
    )
    with resources(silent) as mapper:
        return OpenPosterior(analyse(recording, empty, assumptions, Budget(mapper=mapper)))
