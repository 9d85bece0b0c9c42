"""Looking at a prior before any data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array
from eitbayes.errors import InputError
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import PROBES_ACROSS, Grid, view
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.inference.quantities import prior_variables
from eitbayes.io.output import write_files
from eitbayes.model.prior import Prior
from eitbayes.study.assumptions import PriorLike, prior_settings
from eitbayes.study.setups import SetupLike, as_setup, mesh_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg")
_MAX_COUNT, _MAX_PLOTTED = 100_000, 24


@dataclass(frozen=True)
class PriorDraws:
    """`variables` are those of a result's posterior, each (draw, ...)."""

    mesh: Mesh
    prior: Prior
    variables: dict[str, Array]

    @property
    def basis(self) -> Basis:
        """The functions whose coefficients `conductivity` holds."""
        return self.prior.basis

    def draws(self, points: ArrayLike) -> Array:
        """The conductivity (draw, P) at points (P, d), in m."""
        return self.prior.parameterisation.field_at(
            self.basis, self.variables, np.atleast_2d(finite_array(points, "points"))
        ).T

    def plot(self) -> "Figure":
        """The first draws, each relative to its own background."""
        from eitbayes.figures.overview import gallery

        grid, shown = view(self.mesh, 96), {k: v[:_MAX_PLOTTED] for k, v in self.variables.items()}
        ratios = (
            self.prior.parameterisation.field_at(self.basis, shown, grid.points)
            / shown["background"]
        )
        return gallery(self.mesh, grid.image(ratios.T))

    def save(self, file: Path, overwrite: bool = False) -> None:
        """Write the plot as a picture."""
        if file.suffix.lower() not in _PICTURES:
            raise InputError(f"{file}: expected a name that ends in {', '.join(_PICTURES)}")
        write_files({file: lambda path: self.plot().savefig(path)}, overwrite)


def prior_draws(
    setup: SetupLike | Mesh, prior: PriorLike | None = None, count: int = 6, seed: int = 0
) -> PriorDraws:
    """Draws of the prior that `reconstruct` would use or, under `auto`, would fit first.

    With no data to set it, the background is the stated one, the middle of the bounds, or 1.
    """
    if not 1 <= count <= _MAX_COUNT or seed < 0:
        raise InputError(
            f"expected 1 to {_MAX_COUNT} draws and a seed from 0, found {count}, {seed}"
        )
    if isinstance(setup, Mesh):
        rig, mesh = None, setup
    else:
        rig = as_setup(setup)
        mesh = mesh_of(rig)
    mesh = mesh.coarse
    settings = prior_settings(rig, prior)
    if not isinstance(prior, Prior):
        prior = settings.build(mesh, float(np.sqrt(np.prod(settings.bounds or 1.0))))
    theta = draw_prior(prior, count, np.random.default_rng(seed))
    return PriorDraws(mesh, prior, prior_variables(prior, theta, Grid(mesh, PROBES_ACROSS).points))
