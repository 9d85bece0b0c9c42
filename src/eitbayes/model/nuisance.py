"""Unknowns of no interest: the contact impedances, and the level of the reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.mesh import Mesh

# Contact impedance times conductivity, over an electrode's width. Metal in saline is near 0.001
# and an electrode on skin near 1.
_TYPICAL_CONTACT = 0.03
# Spreads of the log, downwards: the part common to all electrodes, and each one's own.
_UNKNOWN_SPREAD = (0.7, 0.25)
_DRIFT_SPREAD = (0.1, 0.1)


@dataclass(frozen=True)
class Nuisance:
    """Standard normal parameters η that set the L contact impedances and one scale.

    A contact can be far worse than usual, but cannot be told from perfect once it is good. So
    its logarithm spreads three times as far upwards as downwards.

    The scale multiplies the resistance matrix. Comparing with a reference fixes only the ratio
    of the two conductivities, so σ is as uncertain as the reference's own, which is its fitted
    value times this scale.
    """

    median: Array  # (L + 1,): Ω·m², then 1
    loading: Array  # (L + 1, parameter), of the logarithms

    @classmethod
    def around(
        cls, contacts: Array, spread: tuple[float, float] | None, scale_spread: float = 0.0
    ) -> "Nuisance":
        """Contacts (L,) in Ω·m², known if `spread` is None, and a scale near 1."""
        common, own = spread or (0.0, 0.0)
        loading = np.column_stack(
            [
                np.r_[np.full(len(contacts), common), 0.0],
                np.diag(np.r_[np.full(len(contacts), own), scale_spread]),
            ]
        )
        return cls(np.r_[contacts, 1.0], loading[:, loading.any(axis=0)])

    @classmethod
    def absolute(cls, mesh: Mesh, background: float, known: Array | None) -> "Nuisance":
        """For a recording on its own, with contacts that are `known` (L,) or not."""
        if known is not None:
            return cls.around(known, None)
        return cls.around(typical_contacts(mesh, background), _UNKNOWN_SPREAD)

    @classmethod
    def after_reference(cls, contacts: Array, known: bool, scale_spread: float) -> "Nuisance":
        """For a recording whose reference had these `contacts`, which may have drifted since."""
        return cls.around(contacts, None if known else _DRIFT_SPREAD, scale_spread)

    def values(self, eta: Array) -> Array:
        """(..., parameter) -> (..., L + 1)."""
        return self.median * np.exp((eta + self._skewed * (eta + np.hypot(1, eta) - 1)) @ self.loading.T)

    def pullback(self, eta: Array, by_log: Array) -> Array:
        """From a gradient by the logarithms of the values to one by η."""
        return by_log @ self.loading * (1 + self._skewed * (1 + eta / np.hypot(1, eta)))

    @cached_property
    def _skewed(self) -> Mask:
        return self.loading[-1] == 0


def typical_contacts(mesh: Mesh, background: float) -> Array:
    """A first guess (L,), in Ω·m², for a body of `background` S/m."""
    widths = (mesh.electrode_areas / mesh.depth) ** (1 / (mesh.dimension - 1))
    return _TYPICAL_CONTACT * widths / background
