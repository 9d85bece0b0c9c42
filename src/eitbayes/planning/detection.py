"""The smallest insulating disc or ball that a run lists nine times in ten.

A run lists an object once the evidence for it outweighs that for an empty body and for any rival
field. A small object of strength s at p adds s · w(p) to the whitened readings, where w is their
sensitivity. Its evidence is Laplace's integral over s and p, and a field's is exactly Gaussian.
Both are worked out for many draws of the errors, to find the signal that suffices in each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.outlines import moments
from eitbayes.geometry.polygon import ball_radius
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.model.prior import Prior
from eitbayes.planning.maps import Sensitivity, local_planes

LISTED_SHARE = 0.9
_ERROR_DRAWS, _PRIOR_DRAWS = 100, 2000
_SITES_ACROSS = (20, 9)  # The signal that suffices varies slowly, so it is interpolated from these.
_SIGNALS, _BISECTIONS = (1.0, 33.0), 9  # in standard deviations


def strength(size: Array | float, ratio: Array | float, dimension: int) -> Array:
    """The change of log σ, times the size that it fills, that reads as a small ball does."""
    return size * dimension * np.abs(ratio - 1) / (ratio + dimension - 1)


class ObjectPrior(NamedTuple):
    """The chances of no object and of a lone resistive one, whose log strength is Gaussian."""

    none: float
    one: float
    mean: float
    spread: float

    @classmethod
    def of(cls, prior: Prior) -> "ObjectPrior":
        """From draws of a prior of inclusions.

        The wall cuts off large objects, so the Gaussian is that of the weaker half.
        """
        theta = draw_prior(prior, _PRIOR_DRAWS, np.random.default_rng(0))
        drawn = prior.parameterisation.describe(theta)
        ratios = drawn["inclusion_conductivity"] / drawn["background"][:, None]
        counts, resistive = np.isfinite(ratios).sum(axis=1), ratios < 1
        sizes, centres = moments(drawn["inclusion_outline"][resistive])
        logs = np.log(strength(np.abs(sizes), ratios[resistive], centres.shape[1]))
        shares = np.linspace(0.02, 0.5, 25)
        spread, mean = np.polyfit(ndtri(shares), np.quantile(logs, shares), 1)
        return cls(np.mean(counts == 0), np.mean(counts == 1) / 2, mean, spread)


class RivalField(NamedTuple):
    """A field whose variance is one of `factors`, each as likely, times that which gives these."""

    variances: Array  # (seen,) of the whitened readings
    axes: Array  # (seen, seen), one in each column
    factors: Array


class Detector:
    """For readings whose `weights` (seen, packed) give those of an empty body unit variance."""

    def __init__(
        self, mesh: Mesh, sensitivity: Sensitivity, weights: Array, objects: ObjectPrior,
        fields: Sequence[RivalField],
    ):  # fmt: skip
        responses = sensitivity.density @ weights.T
        lengths = np.linalg.norm(responses, axis=1)
        self._mesh, self._log_lengths = mesh, np.log(lengths)
        self._sites = Grid(mesh, _SITES_ACROSS).points
        planes = local_planes(mesh.cell_centres, self._sites)
        trials = _Trials(mesh, planes, responses / lengths[:, None], self._log_lengths)
        self._signals = np.quantile(trials.sufficient(objects, fields), LISTED_SHARE, axis=1)

    def radius(self, points: Array) -> Array:
        """(point,) in m, and infinite where it would be wider than the body."""
        mesh = self._mesh
        log_strength = local_planes(self._sites, points)[0] @ np.log(self._signals)
        log_strength -= local_planes(mesh.cell_centres, points)[0] @ self._log_lengths
        size = np.exp(log_strength) / strength(1.0, 0.0, mesh.dimension)
        radius = ball_radius(size, mesh.dimension)
        return np.where(radius < mesh.width / 2, radius, np.inf)


class _Trials:
    """An object at each site, under each draw of the errors: arrays are (site, draw, ...).

    A signal is the whitened readings' component along the object's own response.
    """

    def __init__(self, mesh: Mesh, planes: list[Array], directions: Array, log_lengths: Array):
        along = planes[0] @ directions
        self._along = along / np.linalg.norm(along, axis=1, keepdims=True)
        errors = np.random.default_rng(0).standard_normal((_ERROR_DRAWS, along.shape[1]))
        self._errors, self._errors_along = errors, self._along @ errors.T
        # A place is measured in the spread of a Gaussian that fills the body as its prior does.
        size = mesh.measures(mesh.cells).sum() / mesh.depth
        unit = size ** (1 / mesh.dimension) / np.sqrt(2 * np.pi)
        turning = np.stack([unit * each @ directions for each in planes[1:]], axis=1)
        turning -= (turning @ self._along[..., None]) * self._along[:, None]
        axes, rates, sideways = np.linalg.svd(turning, full_matrices=False)
        self._curvatures = rates[:, None] ** 2
        self._errors_sideways = errors @ sideways.swapaxes(1, 2)
        rising = np.column_stack([unit * each @ log_lengths for each in planes[1:]])
        self._rising, self._log_length = rising[:, None] @ axes, (planes[0] @ log_lengths)[:, None]

    def sufficient(self, objects: ObjectPrior, fields: Sequence[RivalField]) -> Array:
        """The object's own signal (site, draw) from which it is listed."""
        terms = [self._field_terms(each) for each in fields]
        low, step = np.full(self._errors_along.shape, _SIGNALS[0]), float(np.ptp(_SIGNALS))
        for _ in range(_BISECTIONS):
            signal = low + (step := step / 2)
            shift = (signal - self._errors_along)[..., None]
            rivals = [logsumexp((a * shift + b) * shift + c, axis=2) for a, b, c in terms]
            against = logsumexp([np.full_like(low, np.log(objects.none)), *rivals], axis=0)
            low = np.where(self._object_evidence(signal, objects) > against, low, signal)
        # The error along the response matters most, so it takes evenly spaced quantiles.
        return low + step / 2 - ndtri((np.arange(_ERROR_DRAWS) + 0.5) / _ERROR_DRAWS)

    def _object_evidence(self, signal: Array, objects: ObjectPrior) -> Array:
        """The log of its prior times its Bayes factor against an empty body."""
        left = 1 / (1 + signal[..., None] ** 2 * self._curvatures)  # of each axis's prior variance
        by_place = np.sum((1 - left) * self._errors_sideways**2 + np.log(left), axis=2) / 2
        # The readings leave the log strength unsure by itself, and through the place.
        variance = objects.spread**2 + signal**-2 + np.sum(left * self._rising**2, axis=2)
        surprise = (np.log(signal) - self._log_length - objects.mean) ** 2 / variance
        by_strength = -(surprise + np.log(variance * signal**2)) / 2
        return np.log(objects.one) + signal**2 / 2 + by_place + by_strength

    def _field_terms(self, field: RivalField) -> tuple[Array, Array, Array]:
        """The same for each factor is a quadratic in what is added to the errors' own signal."""
        variances = np.outer(field.variances, field.factors)
        explained = variances / (1 + variances) / 2
        along, errors = self._along @ field.axes, self._errors @ field.axes
        mixed = 2 * np.tensordot(along, errors[..., None] * explained, (1, 1))
        volume = np.log1p(variances).sum(axis=0) / 2 + np.log(len(field.factors))
        return (along**2 @ explained)[:, None], mixed, errors**2 @ explained - volume
