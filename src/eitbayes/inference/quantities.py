"""The physical quantities of parameter draws: all that is stored, reported and diagnosed."""

from functools import cached_property

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.fit import Fit
from eitbayes.results.objects import Found, background_of, find_objects


class Quantities:
    """Turns θ (..., parameter) into named arrays (..., ...), in the recording's units.

    If `relative`, conductivities are divided by the reference's, or else by the draw's background.
    """

    def __init__(self, fit: Fit, relative: bool, object_factor: float):
        self._fit, self._relative, self._object_factor = fit, relative, object_factor
        self._predictor = fit.posterior.predictor
        self.probes = Grid(self._predictor.mesh, PROBES_ACROSS).points

    def of(self, theta: Array) -> dict[str, Array]:
        """The variables of the `posterior` group."""
        body = self._predictor.body(theta.reshape(-1, theta.shape[-1]))
        at_probes = (self._to_probes @ body.conductivity.T).T
        values = {
            "conductivity": body.conductivity,
            "conductivity_at_probes": at_probes,
            "background": background_of(at_probes),
        }
        contacts = {"contact_impedance": body.contact_impedance}
        if (reference := self._fit.reference) is not None:
            values["reference_conductivity"] = body.scale[:, 0] * reference.body.conductivity[0, 0]
            # The change is known, but the contacts are only as sure as the reference's own.
            contacts = {"contact_ratio": body.contact_impedance / reference.body.contact_impedance}
        if self._relative:
            unit = values.get("reference_conductivity", values["background"])
            values = {name: (each.T / unit).T for name, each in values.items()}
            contacts.pop("contact_impedance", None)
        return {
            name: each.reshape((*theta.shape[:-1], *each.shape[1:]))
            for name, each in (values | contacts).items()
        }

    def objects(self, values: dict[str, Array]) -> list[Found]:
        """The objects in the draws that gave `values`."""
        background = values["background"].ravel()
        conductivity = values["conductivity"].reshape(len(background), -1)
        mesh, basis = self._predictor.mesh, self._predictor.prior.basis
        return find_objects(mesh, basis, conductivity, background, self._object_factor)

    @cached_property
    def _to_probes(self) -> sparse.csr_array:
        return self._predictor.prior.basis.at(self.probes)


def monitored(values: dict[str, Array], objects: list[Found]) -> Array:
    """All that must converge, as (chain, draw, quantity). The probes stand for the field."""
    columns = [each for name, each in values.items() if name != "conductivity"]
    for found in objects:
        centre = np.where(np.isnan(found.centre), np.nanmean(found.centre, axis=0), found.centre)
        columns += [centre, found.size]
    shape = values["background"].shape
    return np.concatenate([each.reshape(*shape, -1) for each in columns], axis=-1)
