"""The contact impedances, which differ among the electrodes and drift."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.unknown import Body, Pullback, Unknown, Variable

# Contact impedance times conductivity, over an electrode's width. Metal in saline is below this,
# and an electrode on skin is near 1.
_TYPICAL_CONTACT = 0.03
_MEAN_GRADE = 1.0
# Standard deviations of the grade: that which all electrodes share, and each one's own.
_UNKNOWN_SPREAD, _DRIFT_SPREAD, _FITTED_SPREAD = (1.3, 0.4), (0.15, 0.15), (0.25, 0.2)
_KNOWN = (0.0, 0.0)
_LEAST_FITTED_GRADE = 0.2
_DOUBTFUL_SPREAD = 3.0  # of a contact that the readings single out
_KNEE = 4.0
_LEAST = 1e-3  # of the typical contact; far smaller ones would cost the solver digits


class Contacts(Unknown):
    """A contact impedance is `unit` (L,), in Ω·m², times a function of its Gaussian grade.

    The function is near zero below grade 0, then linear, then exponential. The readings are
    linear in a small contact impedance, so a log-normal one would bend the posterior.
    `before` are the reference's contacts, if these are a change from them.
    """

    variables: Mapping[str, Variable] = {
        "contact_impedance": Variable(("electrode",), "ohm m^2"),
        "contact_ratio": Variable(("electrode",), "1"),
    }

    def __init__(
        self, unit: Array, grades: Array, spread: tuple[float, float],
        doubtful: Mask | bool = False, before: Array | None = None,
    ):  # fmt: skip
        self._unit, self._grades, self._before = unit, grades, before
        each = np.where(doubtful, _DOUBTFUL_SPREAD, np.full(len(unit), spread[1]))
        loading = np.column_stack([np.full(len(unit), spread[0]), np.diag(each)])
        names = ["all contacts", *(f"contact {number + 1}" for number in range(len(unit)))]
        super().__init__(names * (spread != _KNOWN))
        self._loading = loading[:, : len(self.names)]  # (L, parameter)

    @classmethod
    def of(
        cls, mesh: Mesh, background: float, known: Array | None, doubtful: Mask | bool = False
    ) -> "Contacts":
        """For a recording on its own, of about `background` S/m. `known` values (L,) are fixed."""
        grades = np.full(len(mesh.electrodes), _MEAN_GRADE)
        if known is not None:
            return cls(known / _impedance(grades)[0], grades, _KNOWN)
        return cls(typical_contacts(mesh, background), grades, _UNKNOWN_SPREAD, doubtful)

    def narrowed(self, theta: Array) -> "Contacts":
        """Centred on the contacts of one θ, and about as wide as a fit leaves them.

        Where readings depend strongly on the contacts, the wide prior adds only a long, bent
        tail towards perfect contact, which holds the sampler up and hardly changes the image.
        """
        grades = np.maximum(self._graded(theta), _LEAST_FITTED_GRADE)
        return Contacts(self._unit, grades, _FITTED_SPREAD, before=self._before)

    def drifting(self, theta: Array, doubtful: Mask) -> "Contacts":
        """For a recording whose reference had the contacts of one θ."""
        spread, grades = _DRIFT_SPREAD if self.names else _KNOWN, self._graded(theta)
        return Contacts(self._unit, grades, spread, doubtful, self._unit * _impedance(grades)[0])

    def apply(self, theta: Array, body: Body) -> tuple[Body, Pullback]:
        """The body with these contacts."""
        impedance, slope = _impedance(self._graded(theta))

        def pullback(by_body: Body) -> tuple[Array, Body]:
            return (by_body.contact_impedance * (self._unit * slope)) @ self._loading, by_body

        return Body(body.conductivity, self._unit * impedance, body.scale), pullback

    def describe(self, theta: Array) -> dict[str, Array]:
        """With a reference only their change, since they are no surer than the reference's."""
        contacts = self._unit * _impedance(self._graded(theta))[0]
        if self._before is None:
            return {"contact_impedance": contacts}
        return {"contact_ratio": contacts / self._before}

    def _graded(self, theta: Array) -> Array:
        return self._grades + theta @ self._loading.T


def typical_contacts(mesh: Mesh, background: float) -> Array:
    """A first guess (L,), in Ω·m², for a body of `background` S/m."""
    solid = mesh.solid
    widths = (solid.electrode_areas / solid.depth) ** (1 / (solid.dimension - 1))
    return _TYPICAL_CONTACT * widths / background


def _impedance(grade: Array) -> tuple[Array, Array]:
    """The contact impedance of a grade, in typical contacts, and its derivative."""
    positive = np.logaddexp(0.0, _KNEE * grade) / _KNEE
    return _LEAST + np.sinh(positive), np.cosh(positive) * expit(_KNEE * grade)
