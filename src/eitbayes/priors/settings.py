"""The [prior] table of a set-up."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from eitbayes.arrays import Mask
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis, cell_basis, linear_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.region import Region
from eitbayes.model import factors
from eitbayes.model.parameterisation import Parameterisation
from eitbayes.model.prior import Prior
from eitbayes.priors import edges
from eitbayes.priors.anomaly import DEFAULT_MAX_RADIUS, Anomaly
from eitbayes.priors.coefficients import Coefficients
from eitbayes.priors.inclusions.kind import Inclusions
from eitbayes.priors.smooth import (
    DEFAULT_CONTRAST,
    DEFAULT_LENGTH,
    LogGaussianField,
    UniformField,
    smooth_basis,
    smooth_field,
)
from eitbayes.toml_table import Number, Positive, Table

Ratio = Annotated[Number, Field(gt=1, le=100)]
_Parts = tuple[Parameterisation, list[Any], dict[str, Any]]

# The default bounds are these factors either side of the background.
_WIDE_RANGE, _FLAT_RANGE = 1e4, 10.0
_FLAT_SPACING = {2: 0.25, 3: 0.5}  # of the body's width
_SERIES_KEYS = {"kind", "length", "spacing", "region", "object_factor"}
SERIES_NEEDS = "a series needs the smooth prior, and takes its length, spacing and region"
_SHARP: dict[str, type[Parameterisation]] = {"anomaly": Anomaly, "inclusions": Inclusions}


def stored_kind(description: dict[str, Any]) -> type[Parameterisation]:
    """The class whose `field_at` reads the draws of a stored result."""
    return _SHARP.get(description["kind"], Parameterisation)


class PriorSettings(Table):
    """Lengths are in m and conductivities in S/m. What is None follows from the data."""

    kind: Literal["smooth", "edges", "inclusions", "anomaly", "uniform", "positive"] = "smooth"
    length: Positive | None = None
    contrast: Ratio = DEFAULT_CONTRAST
    background: Positive | None = None
    bounds: tuple[Positive, Positive] | None = None
    region: Region | None = None
    radius: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None
    spacing: Positive | Literal["cells"] | None = None
    step: Positive = edges.DEFAULT_STEP
    object_size: Positive | None = None
    anomaly_size: Positive | None = None
    object_factor: Ratio = 1.5

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("bounds", "radius"):
            if (ends := getattr(self, name)) and ends[0] >= ends[1]:
                raise InputError(f"{name}: expected [low, high], found {list(ends)}")
        if self.bounds and self.kind == "inclusions":
            raise InputError("bounds do not apply to the inclusions prior")
        if self.object_size and self.kind != "inclusions":
            raise InputError(f"object_size needs the inclusions prior, found {self.kind}")
        if self.kind in ("inclusions", "anomaly", "uniform") and (self.region or self.anomaly_size):
            raise InputError(f"region and anomaly_size do not apply to the {self.kind} prior")
        return self

    def build(self, mesh: Mesh, fitted: float, relative: bool = False) -> Prior:
        """The prior, for a body of roughly `fitted` S/m, which is also the unit if `relative`."""
        unit = fitted if relative else 1.0
        background = fitted if self.background is None else unit * self.background
        reach = _FLAT_RANGE if self.kind == "positive" else _WIDE_RANGE
        bounds = (background / reach, background * reach)
        if self.bounds:
            bounds = (unit * self.bounds[0], unit * self.bounds[1])
            if not bounds[0] < background < bounds[1]:
                raise InputError(
                    f"prior.bounds: expected them either side of the background, which is about "
                    f"{background / unit:.3g}, found {list(self.bounds)}"
                )
        kind, others, settings = getattr(self, f"_{self.kind}")(mesh, background, bounds)
        if self.anomaly_size:
            size = factors.AnomalySize(
                mesh, kind.basis, background, self.anomaly_size, factor=self.object_factor
            )
            others.append(size)
        stated = self.model_dump(
            include={"background", "region", "anomaly_size", "object_size"}, exclude_none=True
        )
        in_units = {"bounds": [each / unit for each in bounds]}
        return Prior(kind, others, {"kind": self.kind} | settings | in_units | stated)

    @property
    def calibrates(self) -> bool:
        """Whether errors can be fitted under it. Total variation would call its edges errors."""
        return self.kind != "edges"

    def unit_field(self, mesh: Mesh, background: float) -> tuple[LogGaussianField, dict[str, Any]]:
        """Modes of unit variance, for a series that finds each frame's amplitude. Then its keys."""
        if self.kind != "smooth" or self.model_fields_set - _SERIES_KEYS:
            raise InputError(SERIES_NEEDS)
        prior = self.model_copy(update={"contrast": math.e}).build(mesh, background)
        assert isinstance(prior.parameterisation, LogGaussianField)
        return prior.parameterisation, {key: prior.description[key] for key in ("kind", "length")}

    def variants(self, mesh: Mesh) -> dict[str, Self]:
        """The smooth prior with its length, or its log contrast, halved and doubled."""
        if self.kind != "smooth":
            raise InputError(f"sensitivity: expected the smooth prior, found {self.kind}")
        return {
            f"{name} {word}": self.model_copy(update={name: value})
            for word, times in (("halved", 0.5), ("doubled", 2.0))
            for name, value in (
                ("length", times * self._length(mesh)),
                ("contrast", self.contrast**times),
            )
        }

    def _smooth(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        length = self._length(mesh)
        basis = self._basis(mesh) or smooth_basis(mesh, length)
        region, settings = self._inside(basis), {"length": length, "contrast": self.contrast}
        shape = (basis, background, length, self.contrast, self._known)
        if self.bounds is None:
            return smooth_field(*shape, region), [factors.bounds(*bounds)], settings
        # Bounds that bind would reject nearly every proposal, so they become the sampler's box.
        boxed = Coefficients(basis, *bounds, background, region, log=True)
        return boxed, [factors.Smoothness(*shape)], settings

    def _anomaly(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        radii = self.radius or (0.0, DEFAULT_MAX_RADIUS * mesh.width)
        if radii[1] > mesh.width / 2:
            raise InputError(f"prior.radius: {radii[1]:g} m is larger than the body")
        return Anomaly(mesh, background, self._known, radii, bounds), [], {"radius": list(radii)}

    def _edges(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        spacing = self.spacing or edges.default_spacing(mesh)
        if spacing == "cells" or self.region:
            raise InputError('region and spacing = "cells" do not apply to the edges prior')
        kind = edges.EdgeField(linear_basis(mesh, spacing), background, self._known, self.step)
        return kind, [factors.bounds(*bounds)], {"step": self.step, "spacing": spacing}

    def _inclusions(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        kind = Inclusions(mesh, background, self._known, self.object_size)
        return kind, [], {}

    def _uniform(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        return UniformField(mesh, background, self._known), [factors.bounds(*bounds)], {}

    def _positive(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        basis = self._basis(mesh) or linear_basis(mesh, _FLAT_SPACING[mesh.dimension] * mesh.width)
        return Coefficients(basis, *bounds, background, self._inside(basis)), [], {}

    @property
    def _known(self) -> bool:
        return self.background is not None

    def _length(self, mesh: Mesh) -> float:
        return self.length or DEFAULT_LENGTH[mesh.dimension] * mesh.width

    def _basis(self, mesh: Mesh) -> Basis | None:
        if self.spacing is None:
            return None
        return cell_basis(mesh) if self.spacing == "cells" else linear_basis(mesh, self.spacing)

    def _inside(self, basis: Basis) -> Mask | None:
        if self.region is None:
            return None
        if not (inside := basis.within(self.region.contains)).any():
            raise InputError(
                "prior.region: it lies outside the body, or is smaller than the spacing"
            )
        return inside
