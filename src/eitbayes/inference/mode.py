"""The MAP, found together with the error levels and the correction of the mesh."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.inference.climb import (
    annealed,
    best_start,
    gauss_newton_step,
    is_blocked,
    may_have_modes,
)
from eitbayes.inference.error_budget import Errors
from eitbayes.linalg.dense import gram_matrix, whitened
from eitbayes.model.posterior import Posterior, prior_expansion
from eitbayes.model.predictor import Predictor
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.priors.inclusions.layout import inclusions_of, same, settle
from eitbayes.priors.inclusions.search import Search

_MAX_ITERATIONS = 200
_MOST_CORRECTED = 40  # iterations; on a very coarse mesh the correction can swing for ever
_MAX_LEVEL_UPDATES, _STEPS_PER_CORRECTION = 25, 5
_MAX_ROUNDS, _STEPS, _REMEMBERED, _SETTLED_LAYOUT = 30, 40, 3, 3.0
# Gains in log density. A few unknowns are cheap to pin down closely.
_SETTLED_EVIDENCE = 0.5
_SETTLED_FEW, _SETTLED_MANY, _MANY = 1e-4, 0.05, 30


class Mode(NamedTuple):
    """The first fields of a `Fit`."""

    posterior: Posterior
    theta: Array
    settled: bool
    errors: Errors
    offset: Array


def find_mode(
    predictor: Predictor, theta: Array, errors: Errors, accurate_model: Callable[[Array], Array],
    frozen: bool,
) -> Mode:  # fmt: skip
    """Gauss–Newton steps from θ, between which the error levels are refitted unless `frozen`.

    The predictor is corrected by its difference from `accurate_model` at a recent θ.
    """
    baseline = 0.0 if errors.baseline is None else errors.baseline
    tolerance = _SETTLED_FEW if predictor.size < _MANY else _SETTLED_MANY
    searching, gain, evidence_gain = may_have_modes(predictor.box), np.inf, np.inf
    arrived = True
    for iteration in range(_MAX_ITERATIONS):
        packed, jacobian = predictor.linearise(theta)
        # The accurate model is costly, and its correction changes slowly.
        final = iteration >= _MOST_CORRECTED
        if corrected := not final and (arrived or iteration % _STEPS_PER_CORRECTION == 2):
            offset = accurate_model(theta) - packed - baseline
        accurate = packed + offset + baseline
        moving, evidence_gain = max(gain, evidence_gain) > _SETTLED_EVIDENCE, 0.0
        if moving and not frozen and iteration < _MAX_LEVEL_UPDATES:
            errors = errors.rescaled(packed + offset)
            if errors.model_error and searching:
                errors = replace(errors, model_error=errors.model_error.around(accurate))
            elif errors.model_error:
                errors, evidence_gain = _refit_levels(
                    errors, predictor, theta, accurate, jacobian, {}
                )
        posterior = Posterior(predictor, errors.likelihood(offset))
        if searching:
            theta, searching = best_start(posterior, theta, np.random.default_rng(0)), False
            continue
        theta, gain = gauss_newton_step(posterior, theta, packed, jacobian)
        arrived = gain < tolerance and evidence_gain < _SETTLED_EVIDENCE
        if arrived and (corrected or final):
            break
    errors = replace(errors, unresolved=_unresolved(predictor, theta, jacobian))
    if errors.unresolved is not None:
        posterior = Posterior(predictor, errors.likelihood(offset))
    if not posterior.has_gradient or is_blocked(posterior, theta, packed, jacobian):
        return Mode(posterior, annealed(posterior, theta), True, errors, offset)
    return Mode(posterior, theta, gain < tolerance, errors, offset)


def find_layout(
    predictor: Predictor, theta: Array, errors: Errors, accurate_model: Callable[[Array], Array],
    frozen: bool, mapper: Mapper,
) -> Mode:  # fmt: skip
    """As `find_mode`, for inclusions: the mode of the layout with the highest evidence.

    While objects are missing the model's error is large, so the coarse picture is found first.
    """
    baseline = 0.0 if errors.baseline is None else errors.baseline
    inclusions, search, improving = inclusions_of(predictor), None, True
    offsets: list[Array] = []
    for _ in range(_MAX_ROUNDS):
        packed, jacobian, by_log = predictor.sensitivity(theta)
        accurate, evidence_gain = accurate_model(theta), 0.0
        offset = accurate - packed - baseline
        if not frozen:
            errors = errors.rescaled(packed + offset)
            if errors.model_error:
                fields = inclusions.flaws(theta[: predictor.prior.size])
                flaws = {name: (each @ by_log).T for name, each in fields.items()}
                errors, evidence_gain = _refit_levels(
                    errors, predictor, theta, accurate, jacobian, flaws
                )
        # Round thin parts the correction swings from step to step, and is only as sure as that.
        offsets = [offset] if improving else [*offsets[-_REMEMBERED:], offset]
        unresolved = _unresolved(predictor, theta, jacobian)
        if unresolved is not None:
            unresolved = np.column_stack([unresolved, *(each - offset for each in offsets[:-1])])
        errors = replace(errors, unresolved=unresolved)
        posterior = Posterior(predictor, errors.likelihood(offset))
        search, layout = search or Search(posterior, mapper), settle(posterior, theta, _STEPS)
        theta = layout.theta
        if improving or evidence_gain < _SETTLED_LAYOUT:
            better = search.improve(posterior, layout)
            theta, improving = better.theta, not same(better, layout)
            if not improving and evidence_gain < _SETTLED_LAYOUT:
                break
    layout = settle(posterior, theta, _STEPS)
    return Mode(posterior, layout.theta, layout.settled, errors, offset)


def _unresolved(predictor: Predictor, theta: Array, jacobian: Array) -> Array | None:
    size = predictor.prior.size
    spread = predictor.prior.parameterisation.mesh_error(theta[:size])
    return (jacobian[:, :size] * spread)[:, spread != 0] if spread.any() else None


def _refit_levels(
    errors: Errors, predictor: Predictor, theta: Array, packed: Array, jacobian: Array,
    flaws: dict[str, Array],
) -> tuple[Errors, float]:  # fmt: skip
    """The model's error that best explains what the linearised prior cannot."""
    assert errors.model_error is not None
    gradient, curvature = prior_expansion(predictor, theta)
    projection = errors.readout.projection
    curvature += np.diag(predictor.box.spread_precision)
    white = whitened(curvature, np.vstack([gradient, projection @ jacobian]).T)
    pull, slopes = white[:, 0], white[:, 1:]
    predicted = packed if errors.baseline is None else packed - errors.baseline
    residual = errors.instrument.reduction.estimate - projection @ predicted
    model_error, gain = errors.model_error.refitted(
        packed, residual - pull @ slopes, gram_matrix(slopes), flaws
    )
    return replace(errors, model_error=model_error), gain
