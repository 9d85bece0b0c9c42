"""A rig without readings, and what can be asked of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.planning.detection import Detector
from eitbayes.planning.instrument import Instrument
from eitbayes.planning.linear_model import LinearModel
from eitbayes.planning.odds import ObjectPrior, rival_fields
from eitbayes.planning.rehearsal import Rehearsal
from eitbayes.planning.responses import Sensitivity, resolution, uncertainty
from eitbayes.priors.settings import PriorSettings
from eitbayes.priors.smooth import LogGaussianField
from eitbayes.rig.built import Geometry

_FIELD_KEYS = {"length", "contrast", "region", "spacing", "background"}


class Merit(NamedTuple):
    """Of a protocol, under the smooth prior."""

    information: float  # in bits
    uncertainty: float  # the mean posterior standard deviation of log σ, over the body or region


class Planner:
    """For a body of `background` S/m, with `contacts` (L,) in Ω·m² if those are known."""

    def __init__(
        self, geometry: Geometry, settings: PriorSettings, background: float, contacts: Array | None
    ):
        self._geometry, self._settings, self._body = geometry, settings, (background, contacts)
        stated = settings.model_dump(include=_FIELD_KEYS, exclude_unset=True)
        smooth = PriorSettings.checked({"kind": "smooth"} | stated, "prior")
        self.prior = smooth.build(geometry.mesh.coarse, background)
        self.model = self._model_on(geometry.mesh)
        probes = Grid(geometry.mesh, PROBES_ACROSS).points
        inside = settings.region.contains(probes) if settings.region else np.zeros(0, bool)
        assert isinstance(self.prior.parameterisation, LogGaussianField)
        self._field = field = self.prior.parameterisation
        # From θ to log σ, at the points over which its uncertainty is averaged.
        self.probe_modes = field.basis.at(probes[inside] if inside.any() else probes) @ field.modes

    def merit(self, protocol: Protocol, instrument: Instrument, moved: Mesh | None = None) -> Merit:
        """On the rig as it is, or with its electrodes `moved`."""
        expected = (self._model_on(moved) if moved else self.model).expected(protocol, instrument)
        spread = uncertainty(self.probe_modes, expected).mean()
        return Merit(float(expected.information / np.log(2)), float(spread))

    def maps(self, points: Array, instrument: Instrument) -> dict[str, Array]:
        """The values (point,) of each map, under the instrument's own protocol."""
        expected = self.model.expected(instrument.protocol, instrument)
        nodes, modes = self._field.basis.at(points), self._field.modes
        region = self._settings.region
        imaged = np.where(region.contains(points), 1.0, np.nan) if region else 1.0
        spread = resolution(nodes @ modes, points, self._sensitivity, self.model, expected)
        return {
            "detectable_radius": self._detector(instrument).radius(points),
            "uncertainty": imaged * (nodes @ uncertainty(modes, expected)),
            "resolution": imaged * spread,
        }

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        return Sensitivity.of(self._geometry, self._body[0], self.model.contacts)

    def _model_on(self, mesh: Mesh) -> LinearModel:
        return LinearModel(mesh, self.prior, *self._body)

    def _detector(self, instrument: Instrument) -> Detector:
        mesh = self._geometry.mesh
        objects = self._settings.of_objects.build(mesh.coarse, self._body[0])
        rehearsal, fields = Rehearsal(LinearModel(mesh, objects, *self._body), instrument), []
        if self._settings.of_objects is not self._settings:
            slopes = rehearsal.weights @ self.model.tangent.by_log.T
            fields = rival_fields(mesh, self._field.basis, slopes)
        return Detector(mesh, self._sensitivity, rehearsal, ObjectPrior.of(objects), fields)
