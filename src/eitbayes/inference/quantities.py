"""The physical quantities of parameter draws: all that is stored, reported and diagnosed."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.model.objects import Object
from eitbayes.model.parameterisation import Draws, Parameterisation
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.segmentation import background_of
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.results.regions import Regions
from eitbayes.results.tree import VARIABLES


class Quantities:
    """Turns θ (..., parameter) into named arrays (..., ...), in the recording's units.

    If `relative`, conductivities are divided by the reference's, or else by the draw's background.
    `regions` come with the points that their weights are for.
    """

    def __init__(
        self, predictor: Predictor, relative: bool, object_factor: float,
        regions: tuple[Regions, Array] | None = None,
    ):  # fmt: skip
        self.regions = regions[0] if regions else None
        self._points = regions[1] if regions else None
        self._predictor, self._relative = predictor, relative
        self.kind = predictor.prior.parameterisation
        self.mesh, self.stated_factor = predictor.mesh, object_factor
        self.object_factor = 1 if self.kind.is_sharp else object_factor
        self.probes = Grid(predictor.mesh, PROBES_ACROSS).points
        self.variables = dict(VARIABLES)
        for unknown in (self.kind, *predictor.unknowns):
            self.variables |= unknown.variables

    def of(self, theta: Array) -> dict[str, Array]:
        """The variables of the `posterior` group."""
        rows, prior = theta.reshape(-1, theta.shape[-1]), self._predictor.prior
        values = prior_variables(prior, rows[:, : prior.size], self.probes)
        for unknown, columns in self._predictor.parts:
            values |= unknown.describe(rows[:, columns])
        unit = values.get("reference_conductivity", values["background"])
        if self.regions is not None and self._points is not None:
            found = self.regions.of_draws(
                self.kind.field_at(prior.basis, values, self._points) / unit
            )
            values["region_ratio"], values["region_fraction"] = found.transpose(1, 2, 0)
        if self._relative:
            values.pop("contact_impedance", None)
            for name, variable in self.variables.items():
                if variable.units == CONDUCTIVITY and name in values:
                    values[name] = (values[name].T / unit).T
        return {
            name: each.reshape(theta.shape[:-1] + each.shape[1:]) for name, each in values.items()
        }

    def objects(self, values: Draws) -> list[Object]:
        """The objects in the draws that gave `values`."""
        return self.kind.list_objects(pooled(values), self.mesh, self.object_factor)


def prior_variables(prior: Prior, theta: Array, probes: Array) -> dict[str, Array]:
    """The variables (draw, ...) that the prior's own θ (draw, parameter) fixes."""
    kind = prior.parameterisation
    values = dict(kind.describe(theta))
    if not kind.is_sharp:
        values["conductivity"] = kind.conductivity(theta)
    values["conductivity_at_probes"] = kind.field_at(prior.basis, values, probes).T
    if "background" not in values:
        usual = np.median(kind.conductivity(kind.start[None]))
        values["background"] = background_of(values["conductivity_at_probes"], usual)
    return values


def pooled(values: Draws) -> dict[str, Array]:
    """Variables with their chains joined, each (draw, ...)."""
    leading = values["background"].ndim
    return {name: each.reshape(-1, *each.shape[leading:]) for name, each in values.items()}


def monitored(
    values: Draws, objects: list[Object], kind: Parameterisation | type[Parameterisation]
) -> Array:
    """All that must converge, as (chain, draw, quantity). The probes stand for the field."""
    variables = {**VARIABLES, **kind.variables}
    columns = [each for name, each in values.items() if variables.get(name, Variable()).monitored]
    columns += kind.invariants(values)
    for found in objects:
        for each in (found.centre, found.conductivity):
            if each is not None:
                columns.append(np.where(np.isnan(each), np.nanmedian(each, axis=0), each))
        columns.append(found.size)
    shape = values["background"].shape
    return np.concatenate([each.reshape(*shape, -1) for each in columns], axis=-1)
