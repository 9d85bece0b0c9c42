"""The signal from which a run prefers a small object to an empty body, and to any rival field.

An object of strength s at p adds s · w(p) to the whitened readings, where w is their sensitivity.
Its evidence is Laplace's integral over s and p, and a field's is exactly Gaussian.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.prior import Prior
from eitbayes.priors.field_scales import CONTRASTS, FIELDS
from eitbayes.priors.inclusions.slots import Slots

ERROR_DRAWS, _PRIOR_DRAWS = 100, 2000
_SIGNALS, _BISECTIONS = (1.0, 33.0), 9  # in standard deviations
_CLEAR = 10.0  # a signal that is well past any threshold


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
        kind = prior.parameterisation
        assert isinstance(kind, Slots)
        sizes, ratios = kind.sizes_and_ratios(
            kind.exact_draws(_PRIOR_DRAWS, np.random.default_rng(0))
        )
        counts, resistive = np.isfinite(ratios).sum(axis=1), ratios < 1
        logs = np.log(strength(sizes[resistive], ratios[resistive], kind.mesh.dimension))
        shares = np.linspace(0.02, 0.5, 25)
        spread, mean = np.polyfit(ndtri(shares), np.quantile(logs, shares), 1)
        return cls(np.mean(counts == 0), np.mean(counts == 1) / 2, mean, spread)


class RivalField(NamedTuple):
    """A field of one length, and of unit variance in log σ, as the whitened readings see it."""

    variances: Array  # (seen,)
    axes: Array  # (seen, seen), one in each column
    chance: float  # of this length and any one of the `CONTRASTS`


def rival_fields(mesh: Mesh, basis: Basis, slopes: Array) -> list[RivalField]:
    """Those of the prior `auto`, given the readings' `slopes` (seen, coefficient) by log σ."""
    found, points = [], basis.points
    for correlation, lengths in FIELDS.values():
        for length in mesh.width * lengths:
            covariance = slopes @ correlation(points, points, length) @ slopes.T
            variances, axes = np.linalg.eigh(covariance)
            found.append(RivalField(variances.clip(0), axes, 1 / len(lengths) / len(CONTRASTS)))
    return found


class Trials:
    """An object at each site, under each draw of the errors: arrays are (site, draw, ...).

    A signal is the whitened readings' component along the object's own response.
    """

    def __init__(
        self, mesh: Mesh, planes: list[Array], directions: Array, log_lengths: Array, noise: Array
    ):
        along = planes[0] @ directions
        self._along = along / np.linalg.norm(along, axis=1, keepdims=True)
        errors = np.random.default_rng(0).standard_normal((ERROR_DRAWS, along.shape[1]))
        errors = errors @ noise.T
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

    def thresholds(self, objects: ObjectPrior, fields: Sequence[RivalField]) -> Array:
        """The signal (site, draw) from which the object is listed."""
        empty = np.zeros((3, *self._errors_along.shape, 1))
        empty[2] = np.log(objects.none)
        terms = [empty, *map(self._field_terms, fields)]
        square, mixed, alone = np.concatenate(terms, axis=-1, dtype=np.float32)  # for speed
        low, step = np.full(self._errors_along.shape, _SIGNALS[0]), float(np.ptp(_SIGNALS))
        for _ in range(_BISECTIONS):
            signal = low + (step := step / 2)
            shift = (signal - self._errors_along)[..., None].astype(np.float32)
            rivals = (square * shift + mixed) * shift + alone
            rivals -= self._object_evidence(signal, objects)[..., None]
            low = np.where(np.exp(rivals.clip(max=1)).sum(axis=2) < 1, low, signal)
        return low + step / 2

    def _object_evidence(self, signal: Array, objects: ObjectPrior) -> Array:
        """The log of its prior times its Bayes factor against an empty body."""
        left = 1 / (1 + signal[..., None] ** 2 * self._curvatures)  # of each axis's prior variance
        by_place = np.sum((1 - left) * self._errors_sideways**2 + np.log(left), axis=2) / 2
        # The readings leave the log strength unsure by itself, and through the place.
        variance = objects.spread**2 + signal**-2 + np.sum(left * self._rising**2, axis=2)
        surprise = (np.log(signal) - self._log_length - objects.mean) ** 2 / variance
        by_strength = -(surprise + np.log(variance * signal**2)) / 2
        return np.log(objects.one) + signal**2 / 2 + by_place + by_strength

    def _field_terms(self, field: RivalField) -> Array:
        """The same for each contrast is a quadratic (3, site, draw, contrast) in the added signal.

        Contrasts that would lose even to an empty body are left out.
        """
        variances = np.outer(field.variances, np.log(CONTRASTS) ** 2)
        explained = variances / (1 + variances) / 2
        along, errors = self._along @ field.axes, self._errors @ field.axes
        square = along**2 @ explained
        alone = errors**2 @ explained - np.log1p(variances).sum(axis=0) / 2 + np.log(field.chance)
        kept = square.max(axis=0) * _CLEAR**2 + alone.max(axis=0) > 0
        mixed = 2 * np.tensordot(along, errors[..., None] * explained[:, kept], (1, 1))
        return np.array(np.broadcast_arrays(square[:, None, kept], mixed, alone[:, kept]))
