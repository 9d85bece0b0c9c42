"""What each method of inference gives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import SamplingError
from eitbayes.geometry.basis import Basis
from eitbayes.inference.fit import Fit
from eitbayes.inference.quantities import Quantities, monitored, pooled
from eitbayes.inference.samplers import SAMPLERS
from eitbayes.linalg.dense import gram_matrix, whitened
from eitbayes.model.error_term import BodyError
from eitbayes.model.objects import Object
from eitbayes.model.starts import laplace_positions
from eitbayes.model.unknown import Variable
from eitbayes.montecarlo.blocks import Mapper, in_blocks
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.diagnostics import (
    Diagnostics,
    diagnose,
    diagnose_suspects,
    diagnose_unless_hopeless,
)
from eitbayes.rig.built import Geometry

_HARDLY_ANY, _TRIED_DRAWS = 0.01, 1000
_UNCONVERGED = "Sampling stopped before it had converged. Allow more time, or more draws."


@dataclass(frozen=True)
class Estimate:
    """Draws, or none for the MAP, with the objects in them."""

    objects: list[Object]
    theta: Array | None = None  # (chain, draw, parameter)
    values: dict[str, Array] = field(default_factory=dict)  # see `Quantities`
    diagnostics: Diagnostics | None = None
    sample_stats: dict[str, Array] = field(default_factory=dict)  # each (chain, draw)
    sampler: dict[str, Any] = field(default_factory=dict)  # its name and tuning, for the report
    failure: str | None = None  # why there is no answer
    basis: Basis | None = None  # of the coefficients among the values, once they are `completed`


def map_estimate(fit: Fit, quantities: Quantities) -> Estimate:
    """The mode alone."""
    return Estimate(quantities.objects(quantities.of(fit.mode[None])), failure=_unsettled(fit))


def laplace_estimate(
    fit: Fit, quantities: Quantities, rng: np.random.Generator, draws: int
) -> Estimate:
    """Independent draws from the Gaussian approximation at the mode."""
    positions = laplace_positions(fit.posterior, fit.mode, rng, draws)
    theta = fit.posterior.box.parameters(positions)[None]
    values = quantities.of(theta)
    return Estimate(quantities.objects(values), theta, values, failure=_unsettled(fit))


def sampled_estimate(fit: Fit, quantities: Quantities, sampler: str, budget: Budget) -> Estimate:
    """Draws of the posterior, taken until everything that is reported has converged."""
    judge = Judge(fit, quantities, budget.mapper)
    try:
        run = SAMPLERS[sampler](fit.posterior, fit.modes, judge.check, budget)
    except SamplingError as error:
        return Estimate(
            [], failure=f"The {sampler} sampler cannot cope with this posterior: {error}."
        )
    estimate = judge.estimate(run.position)
    tuning = {"name": sampler, "solves": fit.posterior.predictor.uses} | run.tuning
    failure = estimate.failure
    if failure and np.mean(run.stats.get("acceptance_rate", 1.0)) < _HARDLY_ANY:
        failure += f" The {sampler} sampler accepted hardly any of its proposals."
    return replace(estimate, sample_stats=run.stats, sampler=tuning, failure=failure)


class Judge:
    """Judges draws, cheaply where they plainly fail, and remembers its last full judgement."""

    def __init__(self, fit: Fit, quantities: Quantities, mapper: Mapper):
        self._box, self._quantities, self._mapper = fit.posterior.box, quantities, mapper
        self._last: tuple[Array, Estimate] | None = None

    def check(self, positions: Array) -> Diagnostics:
        """Diagnostics of positions (chain, draw, parameter), complete only if they pass."""
        theta = self._box.parameters(positions)
        values = self._quantities.of(theta)
        diagnostics = diagnose_suspects(monitored(values, [], self._quantities.kind))
        if diagnostics.converged:
            objects = self._quantities.objects(values)
            diagnostics = diagnose_unless_hopeless(
                monitored(values, objects, self._quantities.kind), self._mapper
            )
        if diagnostics.converged:
            self._last = positions, Estimate(objects, theta, values, diagnostics)
        return diagnostics

    def estimate(self, positions: Array) -> Estimate:
        """The draws with their objects and diagnostics."""
        if self._last is not None and np.array_equal(self._last[0], positions):
            found = self._last[1]
        else:
            theta = self._box.parameters(positions)
            values = self._quantities.of(theta)
            objects = self._quantities.objects(values)
            found = Estimate(
                objects,
                theta,
                values,
                diagnose(monitored(values, objects, self._quantities.kind), self._mapper),
            )
        converged = found.diagnostics and found.diagnostics.converged
        return found if converged else replace(found, failure=_UNCONVERGED)


def completed(estimate: Estimate, fit: Fit, quantities: Quantities) -> Estimate:
    """With its own draw, for each draw, of what was integrated out but shows in the image."""
    estimate = replace(estimate, basis=fit.posterior.prior.basis)
    if estimate.theta is None:
        return estimate
    estimate = _placed(estimate, quantities, fit.geometry)
    for term in quantities.kind.error_terms():
        if isinstance(term, BodyError) and term.name in fit.errors.levels:
            estimate = _surrounded(estimate, fit, quantities, term)
    return estimate


def _surrounded(estimate: Estimate, fit: Fit, quantities: Quantities, term: BodyError) -> Estimate:
    """Given one θ's residual, what multiplies the term's shapes is Gaussian."""
    assert estimate.theta is not None
    errors, level, shape = fit.errors, fit.errors.levels[term.name], estimate.theta.shape[:-1]
    predicted = in_blocks(fit.predicted)(estimate.theta.reshape(np.prod(shape), -1))
    residuals = errors.reduction.estimate[:, None] - errors.readout.projection @ predicted.T
    columns = level * term.columns(fit.linearisation)
    white = whitened(errors.reduction.covariance, np.hstack([columns, residuals]))
    columns, residuals = np.split(white, [columns.shape[1]], axis=1)
    explained, axes = np.linalg.eigh(gram_matrix(columns))
    scatter = np.random.default_rng(0).standard_normal((len(predicted), len(axes)))
    amounts = residuals.T @ columns + scatter * np.sqrt(np.maximum(1 - explained, 0.0)) @ axes.T
    draws = pooled(estimate.values)
    factors = np.exp(level * amounts @ term.shapes(term.basis.points))
    added = {"surroundings": draws["background"][:, None] * factors}
    added["conductivity_at_probes"] = quantities.kind.field_at(
        term.basis, draws | added, quantities.probes
    ).T
    values = {name: each.reshape(*shape, -1) for name, each in added.items()}
    return replace(estimate, values=estimate.values | values, basis=term.basis)


def _placed(estimate: Estimate, quantities: Quantities, geometry: Geometry) -> Estimate:
    """With the places in each draw moved by its own draw of the body's shape."""
    if estimate.theta is None or geometry.root is None:
        return estimate
    values, place = dict(estimate.values), geometry.placement(estimate.theta[..., 0].size)
    for name, draws in pooled(values).items():
        if quantities.variables.get(name, Variable()).axes[-1:] == ("axis",):
            values[name] = place(draws).reshape(values[name].shape)
    if quantities.kind.is_sharp:  # Its objects follow from those places.
        return replace(estimate, values=values, objects=quantities.objects(values))
    objects = [each._replace(centre=place(each.centre)) for each in estimate.objects]
    return replace(estimate, objects=objects)


def improved_by(fit: Fit, theta: Array) -> Fit:
    """With its mode climbed from the best of draws (..., parameter), if that is higher."""
    posterior, rows = fit.posterior, theta.reshape(-1, theta.shape[-1])
    if posterior.kind.is_flexible:  # Among many unknowns, no draw comes near the mode's height.
        return fit
    rows = np.vstack([fit.mode, rows[:: max(1, len(rows) // _TRIED_DRAWS)]])
    best = in_blocks(posterior.log_joint, rows=64)(rows).argmax()
    return replace(fit, modes=[posterior.kind.nearest_mode(posterior, rows[best])]) if best else fit


def _unsettled(fit: Fit) -> str | None:
    return None if fit.modes[0].settled else "The optimiser did not reach the MAP."
