"""The error terms' levels that maximise the evidence of the linearised posterior.

The fixed-point steps are MacKay's (Neural Computation 4, 415, 1992).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.inference.error_budget import Errors
from eitbayes.linalg.dense import gram_matrix, inverse_and_volume, whitened
from eitbayes.model.error_term import ErrorTerm, Linearisation
from eitbayes.model.posterior import prior_expansion

_STEPS, _STEPS_TO_SETTLE = 2, 6
_STEP_LIMITS = (0.25, 100.0)  # factors on a variance


def with_levels(
    errors: Errors, terms: Sequence[ErrorTerm], body: Linearisation, refit: bool = True
) -> tuple[Errors, float]:
    """The errors with these `terms` about a `body`, and the log evidence that they gained.

    If `refit`, the levels move to explain what the prior cannot.
    """
    if not terms:
        return errors, 0.0
    shapes, means = _evaluated(terms, body)
    variance, gain = _variances(errors, terms), 0.0
    if refit and any(each.level.least < each.level.greatest for each in terms):
        mimicry = body.predictor.prior.parameterisation.mimicry
        steps = list(islice(_steps(errors, terms, body, shapes, means, mimicry), _STEPS))
        gain = float(np.abs(steps[-1].slope * (steps[-1].variance - variance)).sum())
        variance = steps[-1].variance
    mean = means.sum(axis=0)
    levels = {each.name: float(v) ** 0.5 for each, v in zip(terms, variance, strict=True)}
    unknowns = np.array([each.is_fitted for each in terms])
    return replace(
        errors, levels=levels, mean=mean, covariance=_weighted_sum(variance, shapes),
        fitted_mean=unknowns @ means,
        fitted_covariance=_weighted_sum(unknowns * variance, shapes) if unknowns.any() else 0.0,
    ), gain  # fmt: skip


def gain_of_lower_levels(
    errors: Errors, terms: Sequence[ErrorTerm], body: Linearisation, mimicry: float
) -> float:
    """The log evidence that the levels would gain, were their least values those of `mimicry`."""
    steps = _steps(errors, terms, body, *_evaluated(terms, body), mimicry)
    heights = [each.log_evidence for each in islice(steps, _STEPS_TO_SETTLE)]
    return max(heights) - heights[0]


class _Step(NamedTuple):
    variance: Array  # (term,) after it
    slope: Array  # of the log evidence by those before it
    log_evidence: float  # before it, up to a constant


def _steps(
    errors: Errors, terms: Sequence[ErrorTerm], body: Linearisation,
    shapes: list[Array], means: Array, mimicry: float,
) -> Iterator[_Step]:  # fmt: skip
    variance = _variances(errors, terms)
    least, _, greatest = np.square([each.level for each in terms]).T
    least = np.where(least < greatest, mimicry**2, 1.0) * least
    least = np.maximum(least, np.square([errors.floors.get(each.name, 0.0) for each in terms]))
    residual, explainable = _from_prior_centre(errors, body)
    residual, known = residual - means.sum(axis=0), [explainable, errors.noise_alone.covariance]
    while True:
        total = _weighted_sum([1.0, 1.0, *variance], [*known, *shapes])
        precision, log_volume = inverse_and_volume(total)
        pull = precision @ residual
        found, expected = np.array([(s @ pull @ pull, np.vdot(s, precision)) for s in shapes]).T
        change = np.clip(found / np.maximum(expected, np.finfo(float).tiny), *_STEP_LIMITS)
        variance = np.clip(variance * change, least, greatest)
        yield _Step(variance, (found - expected) / 2, log_volume - pull @ residual / 2)


def _variances(errors: Errors, terms: Sequence[ErrorTerm]) -> Array:
    return np.square([errors.levels.get(each.name, each.level.first) for each in terms])


def conditional(
    errors: Errors, terms: Sequence[ErrorTerm], body: Linearisation
) -> tuple[Array, Array]:
    """The posterior mean and a root of the covariance of what multiplies these terms' columns."""
    errors = with_levels(errors, errors.terms, body, refit=False)[0]  # about this very body
    columns = [term.columns(body) for term in terms]
    levels = np.repeat([errors.levels[term.name] for term in terms], [len(x.T) for x in columns])
    residual, explainable = _from_prior_centre(errors, body)
    known = np.column_stack([residual - errors.mean, np.hstack(columns) * levels])
    white = whitened(explainable + errors.reduction.covariance, known)
    variances, axes = np.linalg.eigh(np.eye(len(levels)) - gram_matrix(white[:, 1:]))
    root = axes * np.sqrt(np.maximum(variances, 0.0))
    return levels * (white[:, 0] @ white[:, 1:]), levels[:, None] * root


def _evaluated(terms: Sequence[ErrorTerm], body: Linearisation) -> tuple[list[Array], Array]:
    """Each term's covariance (seen, seen) at the level 1, and their means (term, seen)."""
    count, shapes = body.readout.design.shape[1], []
    means = np.zeros((len(terms), count))
    if len({term.name for term in terms}) < len(terms):
        raise InputError(f"errors: expected distinct names, found {[x.name for x in terms]}")
    for row, term in enumerate(terms):
        shape, mean = term.covariance(body), term.mean(body)
        if np.shape(shape) != (count, count) or np.shape(mean) not in ((), (count,)):
            raise InputError(
                f"errors: expected {term.name} to cover the {count} readings in use, found a "
                f"covariance {np.shape(shape)} and a mean {np.shape(mean)}"
            )
        shapes.append(shape)
        means[row] = mean
    return shapes, means


def _from_prior_centre(errors: Errors, body: Linearisation) -> tuple[Array, Array]:
    """The residual (seen,) at the linearised prior's centre, and the covariance that it gives."""
    predictor = body.predictor
    gradient, curvature = prior_expansion(predictor, body.tangent.theta)
    projection = errors.readout.projection
    curvature += np.diag(predictor.box.spread_precision)
    white = whitened(curvature, np.vstack([gradient, projection @ body.tangent.jacobian]).T)
    pull, slopes = white[:, 0], white[:, 1:]
    predicted = body.resistance if body.reference is None else body.resistance - body.reference
    return errors.noise_alone.estimate - projection @ predicted - pull @ slopes, gram_matrix(slopes)


def _weighted_sum(weights: Iterable[float], matrices: list[Array]) -> Array:
    """Without copies, which for many electrodes would cost as much as the algebra."""
    total = np.zeros(matrices[0].size)
    for weight, matrix in zip(weights, matrices, strict=True):
        blas.daxpy(matrix.ravel(), total, a=weight)
    return total.reshape(matrices[0].shape)
