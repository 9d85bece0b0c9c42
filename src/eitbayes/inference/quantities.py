"""The physical quantities of parameter draws: all that is stored, reported and diagnosed."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.geometry.outlines import moments
from eitbayes.inference.fit import Fit
from eitbayes.model.objects import KINDS, Found, anomaly_objects, background_of, find_objects
from eitbayes.model.prior import Prior
from eitbayes.priors.inclusions.matching import inclusion_objects, kinds_of
from eitbayes.results.pointwise import field_at
from eitbayes.results.regions import Regions

CONDUCTIVITIES = {
    "conductivity", "conductivity_at_probes", "background", "reference_conductivity",
    "anomaly_conductivity", "inclusion_conductivity",
}  # fmt: skip
_NOT_MONITORED = {"conductivity", "inclusion_outline", "inclusion_conductivity"}


class Quantities:
    """Turns θ (..., parameter) into named arrays (..., ...), in the recording's units.

    If `relative`, conductivities are divided by the reference's, or else by the draw's background.
    `regions` come with the points that their weights are for.
    """

    def __init__(
        self,
        fit: Fit,
        relative: bool,
        object_factor: float,
        regions: tuple[Regions, Array] | None = None,
    ):
        self.regions = regions[0] if regions else None
        self._points = regions[1] if regions else None
        self._fit, self._relative, self._object_factor = fit, relative, object_factor
        self._predictor = fit.posterior.predictor
        self.probes = Grid(self._predictor.mesh, PROBES_ACROSS).points

    def of(self, theta: Array) -> dict[str, Array]:
        """The variables of the `posterior` group."""
        rows, prior = theta.reshape(-1, theta.shape[-1]), self._predictor.prior
        values = prior_variables(prior, rows[:, : prior.size], self.probes)
        contacts, scale = self._predictor.nuisance.values(rows[:, prior.size :])
        if (reference := self._fit.reference) is not None:
            values["reference_conductivity"] = scale[:, 0] * reference.body.conductivity[0, 0]
            # The change is known, but the contacts are only as sure as the reference's own.
            values["contact_ratio"] = contacts / reference.body.contact_impedance
        elif not self._relative:
            values["contact_impedance"] = contacts
        unit = values.get("reference_conductivity", values["background"])
        if self.regions is not None and self._points is not None:
            found = self.regions.of_draws(field_at(prior.basis, values, self._points) / unit)
            values["region_ratio"], values["region_fraction"] = found.transpose(1, 2, 0)
        if self._relative:
            values |= {name: (values[name].T / unit).T for name in CONDUCTIVITIES & values.keys()}
        return {
            name: each.reshape((*theta.shape[:-1], *each.shape[1:]))
            for name, each in values.items()
        }

    def objects(self, values: dict[str, Array]) -> list[Found]:
        """The objects in the draws that gave `values`."""
        draws = pooled(values)
        if "anomaly_radius" in draws:
            return anomaly_objects(draws)
        if "inclusion_outline" in draws:
            return inclusion_objects(draws, self._predictor.mesh.ring_height)
        mesh, basis = self._predictor.mesh, self._predictor.prior.basis
        return find_objects(
            mesh, basis, draws["conductivity"], draws["background"], self._object_factor
        )


def prior_variables(prior: Prior, theta: Array, probes: Array) -> dict[str, Array]:
    """The variables (draw, ...) that the prior's own θ (draw, parameter) fixes."""
    values = dict(prior.parameterisation.describe(theta))
    if not prior.parameterisation.has_objects:
        values["conductivity"] = prior.parameterisation.conductivity(theta)
    values["conductivity_at_probes"] = field_at(prior.basis, values, probes).T
    if "background" not in values:
        values["background"] = background_of(values["conductivity_at_probes"])
    return values


def pooled(values: dict[str, Array]) -> dict[str, Array]:
    """Variables with their chains joined, each (draw, ...)."""
    leading = values["background"].ndim
    return {name: each.reshape(-1, *each.shape[leading:]) for name, each in values.items()}


def monitored(values: dict[str, Array], objects: list[Found]) -> Array:
    """All that must converge, as (chain, draw, quantity). The probes stand for the field.

    None of it depends on which slot holds which inclusion.
    """
    columns = [each for name, each in values.items() if name not in _NOT_MONITORED]
    if "inclusion_outline" in values:
        area = moments(values["inclusion_outline"])[0]
        columns += [area.sum(axis=-1, where=kinds_of(values) == sign) for sign in KINDS.values()]
    for found in objects:
        for each in (found.centre, found.conductivity):
            if each is not None:
                columns.append(np.where(np.isnan(each), np.nanmedian(each, axis=0), each))
        columns.append(found.size)
    shape = values["background"].shape
    return np.concatenate([each.reshape(*shape, -1) for each in columns], axis=-1)
