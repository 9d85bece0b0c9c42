"""The [prior] table of a set-up."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis, cell_basis, linear_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.region import Region
from eitbayes.model import factors
from eitbayes.model.parameterisation import Draws, Image, Parameterisation
from eitbayes.model.posterior import Posterior
from eitbayes.model.prior import Prior
from eitbayes.priors import edges
from eitbayes.priors.anomaly import DEFAULT_MAX_RADIUS, Anomaly
from eitbayes.priors.coefficients import Coefficients
from eitbayes.priors.field_scales import CONTRASTS, FIELDS, LinearField
from eitbayes.priors.inclusions.kind import Inclusions
from eitbayes.priors.layers import Layers, promising_counts
from eitbayes.priors.smooth import (
    DEFAULT_CONTRAST,
    DEFAULT_LENGTH,
    LogGaussianField,
    UniformField,
    smooth_basis,
    smooth_field,
    smooth_spacing,
)
from eitbayes.toml_table import Number, Positive, Table

Ratio = Annotated[Number, Field(gt=1, le=100)]
_Parts = tuple[Parameterisation, list[Any], dict[str, Any]]

# The default bounds are these factors either side of the background.
_WIDE_RANGE, _FLAT_RANGE = 1e4, 10.0
_FLAT_SPACING = {2: 0.25, 3: 0.5}  # of the body's width
_PLAIN_KEYS = {"kind", "length", "spacing", "region", "object_factor"}
_MOST_TRACKED = {"anomaly": 1, "inclusions": 8, "auto": 4}
_KIND_OF_KEY = {"object_size": "inclusions", "layers": "layers"}
_SHARP: dict[str, type[Parameterisation]] = {"anomaly": Anomaly, "layers": Layers}


def stored_kind(description: dict[str, Any], draws: Draws) -> type[Parameterisation]:
    """The class whose `field_at` reads these draws of a stored result."""
    if "inclusion_outline" in draws:
        return Inclusions
    return Parameterisation if "conductivity" in draws else _SHARP[description["kind"]]


class PriorSettings(Table):
    """Lengths are in m and conductivities in S/m. What is None follows from the data."""

    kind: Literal[
        "auto", "smooth", "rough", "diffuse", "edges", "layers", "inclusions", "anomaly", "uniform",
        "positive",
    ] = "auto"  # fmt: skip
    length: Positive | None = None
    contrast: Ratio = DEFAULT_CONTRAST
    background: Positive | None = None
    bounds: tuple[Positive, Positive] | None = None
    region: Region | None = None
    radius: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None
    spacing: Positive | Literal["cells"] | None = None
    step: Positive = edges.DEFAULT_STEP
    layers: Annotated[int, Field(ge=2, le=5)] = 2
    object_size: Positive | None = None
    anomaly_size: Positive | None = None
    object_factor: Ratio = 1.5

    @model_validator(mode="before")
    @classmethod
    def _with_kind(cls, table: Any) -> Any:
        """A key that is stated without a kind selects the kind that it belongs to."""
        if not (isinstance(table, dict) and table):
            return table
        kinds = [kind for key, kind in _KIND_OF_KEY.items() if key in table]
        return {"kind": kinds[0] if kinds else "smooth"} | table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("bounds", "radius"):
            if (ends := getattr(self, name)) and ends[0] >= ends[1]:
                raise InputError(f"{name}: expected [low, high], found {list(ends)}")
        if self.bounds and self.kind in ("auto", "rough", "diffuse", "layers", "inclusions"):
            raise InputError(f"bounds do not apply to the {self.kind} prior")
        if self.object_size and self.kind not in ("auto", "inclusions"):
            raise InputError(f"object_size needs the inclusions prior, found {self.kind}")
        whole = ("auto", "layers", "inclusions", "anomaly", "uniform")
        if self.kind in whole and (self.region or self.anomaly_size):
            raise InputError(f"region and anomaly_size do not apply to the {self.kind} prior")
        return self

    def build(self, mesh: Mesh, fitted: float, relative: bool = False) -> Prior:
        """The prior, for a body of roughly `fitted` S/m, which is also the unit if `relative`.

        Only readings can choose among the rivals of `auto`, so that gives its `lead`.
        """
        if self.kind == "auto":
            return self.lead.build(mesh, fitted, relative)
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
        make = self._field if self.kind in FIELDS else getattr(self, f"_{self.kind}")
        kind, others, settings = make(mesh, background, bounds)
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
    def name(self) -> str:
        """What tells it from its rivals, such as "smooth" or "3 layers"."""
        return f"{self.layers} layers" if self.kind == "layers" else self.kind

    @property
    def lead(self) -> Self:
        """What is fitted first. Under `auto` that is the smooth prior, which needs no search."""
        return self._as("smooth") if self.kind == "auto" else self

    @property
    def of_objects(self) -> "PriorSettings":
        """Itself if it is the prior of inclusions, and else the default one of that kind."""
        return self if self.kind == "inclusions" else PriorSettings(kind="inclusions")

    def searched_rivals(self, mesh: Mesh, image: Image) -> list[Self]:
        """The rivals of `auto` whose evidence only a search can tell, given a field's `image`."""
        counts = promising_counts(mesh, image)
        return [*(self._as("layers", layers=each) for each in counts), self._as("inclusions")]

    def field_rivals(
        self, posterior: Posterior, theta: Array, only: str | None = None
    ) -> list[tuple[Self, float]]:
        """The others at their best scales, each with its log evidence over that of this field."""
        if self.kind != "auto":
            return []
        mesh, linear = posterior.predictor.mesh, LinearField(posterior, theta, self._known)
        contrasts = [self.contrast] if "contrast" in self.model_fields_set else list(CONTRASTS)
        spacing, rivals = self.spacing or smooth_spacing(mesh, self._length(mesh)), []
        for kind in [only] if only else FIELDS:
            correlation, shares = FIELDS[kind]
            lengths = [self.length] if self.length else list(mesh.width * shares)
            length, contrast, gain = linear.scales(correlation, lengths, contrasts)
            rivals.append((self._as(kind, length=length, contrast=contrast, spacing=spacing), gain))
        return rivals

    @property
    def calibrates(self) -> bool:
        """Whether errors can be fitted under it. Total variation would call its edges errors."""
        return self.kind != "edges"

    @property
    def is_plain_field(self) -> bool:
        """Whether a series may take it as smooth, and find each time course's amplitude."""
        return self.lead.kind == "smooth" and self.model_fields_set <= _PLAIN_KEYS

    @property
    def most_tracked(self) -> int:
        """How many objects a series may follow under it."""
        return _MOST_TRACKED.get(self.kind, 0)

    def unit_field(self, mesh: Mesh, background: float) -> tuple[LogGaussianField, dict[str, Any]]:
        """Modes of unit variance, for a series that finds each frame's amplitude. Then its keys."""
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

    def _as(self, kind: str, **changes: Any) -> Self:
        unused = {} if kind == "inclusions" else {"object_size": None}
        return self.model_copy(update={"kind": kind} | unused | changes)

    def _field(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        length = self._length(mesh)
        basis = self._basis(mesh) or smooth_basis(mesh, length)
        region, settings = self._inside(basis), {"length": length, "contrast": self.contrast}
        shape = (basis, background, length, self.contrast, self._known)
        if self.bounds is None:
            field = smooth_field(*shape, region, FIELDS[self.kind][0])
            return field, [factors.bounds(*bounds)], settings
        # Bounds that bind would reject nearly every proposal, so they become the sampler's box.
        boxed = Coefficients(basis, *bounds, background, region, log=True)
        return boxed, [factors.Smoothness(*shape)], settings

    def _layers(self, mesh: Mesh, background: float, bounds: tuple[float, float]) -> _Parts:
        return Layers(mesh, background, self._known, self.layers), [], {"layers": self.layers}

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
