"""Unknowns of no interest: the contact impedances, and the level of the reference."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.mesh import Mesh

# Contact impedance times conductivity, over an electrode's width. Metal in saline is below this,
# and an electrode on skin is near 1.
_TYPICAL_CONTACT = 0.03
# The grade of a contact: its mean, and the spreads common to all electrodes and of each one.
_MEAN_GRADE = 1.0
_UNKNOWN_SPREAD = (1.3, 0.4)
_DRIFT_SPREAD = (0.15, 0.15)
_FITTED_SPREAD = (0.25, 0.2)
_LEAST_FITTED_GRADE = 0.2
_DOUBTFUL_SPREAD = 3.0  # of a contact that the readings single out
_KNEE = 4.0
_LEAST = 1e-3  # of the typical contact; far smaller ones would cost the solver digits


@dataclass(frozen=True)
class Nuisance:
    """Standard normal parameters η that set the L contact impedances and one scale.

    A contact is `unit` times a function of its Gaussian grade: near zero below grade 0, then
    linear, then exponential. The readings are linear in a small contact impedance, so a
    log-normal one would bend the posterior.

    The scale multiplies the resistance matrix. Comparing with a reference fixes only the ratio
    of the two conductivities, so σ is as uncertain as the reference's own, which is its fitted
    value times this scale.
    """

    unit: Array  # (L,) in Ω·m²
    centre: Array  # (L + 1,) the mean grades, then the mean log scale
    loading: Array  # (L + 1, parameter)

    @classmethod
    def absolute(
        cls, mesh: Mesh, background: float, known: Array | None, doubtful: Mask | bool = False
    ) -> "Nuisance":
        """For a recording on its own, with contacts that are `known` (L,) or not."""
        count = len(mesh.electrodes)
        centre = np.r_[np.full(count, _MEAN_GRADE), 0.0]
        if known is not None:
            return cls(known / _impedance(centre[:-1])[0], centre, _loading(count, 0.0, 0.0, 0.0))
        return cls(
            typical_contacts(mesh, background),
            centre,
            _loading(count, *_UNKNOWN_SPREAD, 0.0, doubtful),
        )

    def narrowed(self, eta: Array) -> "Nuisance":
        """Centred on the contacts that `eta` fitted, and about as wide as a fit leaves them.

        Where readings depend strongly on the contacts, the wide prior adds only a long, bent
        tail towards perfect contact, which holds the sampler up and hardly changes the image.
        """
        grades = np.maximum((self.centre + self.loading @ eta)[:-1], _LEAST_FITTED_GRADE)
        return Nuisance(
            self.unit,
            np.r_[grades, 0.0],
            _loading(len(grades), *_FITTED_SPREAD, self.loading[-1].sum()),
        )

    def fixed(self, eta: Array) -> "Nuisance":
        """Held at the values of `eta`."""
        return Nuisance(self.unit, self.centre + self.loading @ eta, self.loading[:, :0])

    def after(self, eta: Array, scale_spread: float, doubtful: Mask) -> "Nuisance":
        """For a recording whose reference was fitted by `eta`. Unknown contacts may drift."""
        drift = _DRIFT_SPREAD if len(eta) else (0.0, 0.0)
        loading = _loading(len(self.unit), *drift, scale_spread, doubtful & bool(len(eta)))
        return Nuisance(self.unit, self.centre + self.loading @ eta, loading)

    def values(self, eta: Array) -> tuple[Array, Array]:
        """(batch, parameter) -> contact impedances (batch, L) in Ω·m², and scales (batch, 1)."""
        return self.with_pullback(eta)[:2]

    def with_pullback(self, eta: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """The `values`, and a function from gradients by them (the scale's log) to one by η."""
        grades = self.centre + eta @ self.loading.T
        impedance, slope = _impedance(grades[:, :-1])

        def pullback(by_contact: Array, by_log_scale: Array) -> Array:
            by_grade = by_contact * (self.unit * slope)
            return np.concatenate([by_grade, by_log_scale], axis=1) @ self.loading

        return self.unit * impedance, np.exp(grades[:, -1:]), pullback


def typical_contacts(mesh: Mesh, background: float) -> Array:
    """A first guess (L,), in Ω·m², for a body of `background` S/m."""
    solid = mesh.solid
    widths = (solid.electrode_areas / solid.depth) ** (1 / (solid.dimension - 1))
    return _TYPICAL_CONTACT * widths / background


def _impedance(grade: Array) -> tuple[Array, Array]:
    """The contact impedance of a grade, in typical contacts, and its derivative."""
    positive = np.logaddexp(0.0, _KNEE * grade) / _KNEE
    return _LEAST + np.sinh(positive), np.cosh(positive) * expit(_KNEE * grade)


def _loading(
    count: int, common: float, own: float, scale: float, doubtful: Mask | bool = False
) -> Array:
    columns = np.column_stack(
        [
            [common] * count + [0.0],
            np.diag(np.r_[np.where(doubtful, _DOUBTFUL_SPREAD, np.full(count, own)), scale]),
        ]
    )
    return columns[:, columns.any(axis=0)]
