"""The [prior] table of a set-up."""

from typing import Annotated, Literal

from pydantic import Field

from eitbayes.geometry.mesh import Mesh
from eitbayes.model.prior import Prior
from eitbayes.model.smooth import DEFAULT_CONTRAST, smooth_prior
from eitbayes.setup.table import Number, Positive, Table

Factor = Annotated[Number, Field(gt=1, le=100)]


class PriorSettings(Table):
    """Lengths are in m. A setting that is None follows from the body or the data."""

    kind: Literal["smooth"] = "smooth"
    length: Positive | None = None
    contrast: Factor = DEFAULT_CONTRAST
    object_factor: Factor = 1.5

    def build(self, mesh: Mesh, background: float) -> Prior:
        """The prior, for a body that is roughly `background` S/m."""
        return smooth_prior(mesh, background, self.length, self.contrast)
