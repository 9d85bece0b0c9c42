"""A finished run: a typed view of the tree that result.nc holds. docs/files.md has the layout."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from eitbayes.arrays import Array, finite_array
from eitbayes.errors import InputError, MisfitError, NoAnswerError
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.montecarlo.diagnostics import monte_carlo_error
from eitbayes.montecarlo.integrate import Average
from eitbayes.results.pointwise import field_at, summarise_points

FORMAT_VERSION = 1
RESULT_FILE = "result.nc"
MAX_PIXELS = 2048
POINT_ESTIMATES = {
    "map": "MAP estimate",
    "ml": "ML estimate",
    "least-squares": "Least-squares estimate",
}


class Record:
    """`tree` is an xarray DataTree in ArviZ's layout."""

    def __init__(self, tree: xr.DataTree):
        self.tree = tree
        self.summary: dict[str, Any] = json.loads(tree.attrs["summary"])
        self.settings: dict[str, Any] = json.loads(tree.attrs["settings"])
        self._images: dict[int, dict[str, Any]] = {}

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Read a result.nc, or the folder that holds one."""
        file = Path(path, RESULT_FILE) if Path(path).is_dir() else Path(path)
        if not file.is_file():
            raise InputError(f"{file}: expected the result of a run, found no such file")
        try:
            with xr.open_datatree(file, engine="h5netcdf") as stored:
                tree = stored.load()
            version = int(tree.attrs["format_version"])
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{file}: expected the result of a run, found a damaged or foreign file ({error})"
            ) from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{file}: found format {version}, expected {FORMAT_VERSION}. Upgrade eitbayes"
            )
        return cls(tree)

    @property
    def units(self) -> str:
        """Of the conductivity: "S/m", "S" (conductivity times an unknown depth) or "relative"."""
        return self.summary["units"]

    @property
    def converged(self) -> bool | None:
        """Whether the draws converged. None for a MAP or Laplace result whose optimum was found."""
        return self.summary["converged"]

    @property
    def fits(self) -> bool:
        """Whether the model could have produced the readings."""
        return self.summary["fits"]

    @property
    def has_answer(self) -> bool:
        """Whether the images can be trusted."""
        return self.fits and self.converged is not False

    @property
    def has_draws(self) -> bool:
        """Whether there are posterior draws, converged or not."""
        return "posterior" in self.tree

    @property
    def has_reference(self) -> bool:
        """Whether the recording was compared with a reference."""
        return "reference_voltages" in self.tree["observed_data"]

    @property
    def objects(self) -> list[dict[str, Any]]:
        """The objects found, as in summary.json."""
        return self.summary["objects"]

    @cached_property
    def mesh(self) -> Mesh:
        """The forward mesh."""
        nodes, cells, facets, owner, depth = self.arrays(
            "constant_data", "nodes", "cells", "facets", "facet_electrode", "depth"
        )
        return Mesh(nodes, cells, [facets[owner == each] for each in np.unique(owner)], depth)

    @cached_property
    def basis(self) -> Basis:
        """The functions whose coefficients `conductivity` holds."""
        nodes, cells, linear = self.arrays(
            "constant_data", "basis_nodes", "basis_cells", "basis_is_linear"
        )
        return Basis(nodes, cells, bool(linear))

    @cached_property
    def protocol(self) -> Protocol:
        """The protocol, with the readings that were not used as missing."""
        currents, measurements = self.arrays("constant_data", "currents", "measurements")
        return Protocol(currents, measurements, np.isnan(self.arrays("fit", "residual")[0]))

    def arrays(self, group: str, *names: str) -> list[Any]:
        """The values of some variables of one group."""
        return [self.tree[group][name].values for name in names]

    def pooled(self, name: str) -> Array:
        """A posterior variable with its chains joined, (draw, ...)."""
        values = self.arrays("posterior", name)[0]
        return values.reshape(-1, *values.shape[2:])

    def require_answer(self, unconverged: bool = False) -> None:
        """Raise NoAnswerError unless the model fits and, if not waived, the run converged."""
        if not self.fits:
            raise MisfitError("the model does not fit the readings, so there is no image")
        if self.converged is False and not unconverged:
            raise NoAnswerError(
                "the run did not converge, so its images cannot be trusted. Run it again with a "
                "larger --max-time, or pass --unconverged (unconverged=True) to see them anyway"
            )

    def images(self, pixels: int = 256, unconverged: bool = False) -> dict[str, Any]:
        """Images (pixels, pixels) by name, row 0 at the top and NaN outside the body."""
        self.require_answer(unconverged)
        if pixels not in range(2, MAX_PIXELS + 1):
            raise InputError(f"pixels: expected a whole number, 2 to {MAX_PIXELS}, found {pixels}")
        if pixels not in self._images:
            grid = Grid(self.mesh, pixels)
            images = {
                key: grid.image(values, 0 if key == "labels" else np.nan)
                for key, values in self.at(grid.points, unconverged).items()
            }
            self._images[pixels] = images | {"x": grid.x, "y": grid.y, "units": self.units}
        return dict(self._images[pixels])

    def at(self, points: ArrayLike, unconverged: bool = False) -> dict[str, Any]:
        """The values of the same images at points (P, d) in the body, in m."""
        self.require_answer(unconverged)
        points, factor = self._points(points), self.settings["object_factor"]
        mode = {str(name): each.values[None] for name, each in self.tree["map"].data_vars.items()}
        values = {"map": field_at(self.basis, mode, points)[:, 0]}
        if self.has_draws:
            values |= summarise_points(self.basis, self._pooled, points, factor)
            if "diagnostics" in self.tree:
                nearest = KDTree(self.arrays("constant_data", "probes")[0]).query(points)[1]
                values["mcse"] = (
                    values["sd"] * self.arrays("diagnostics", "mcse_over_sd")[0][nearest]
                )
            classes = [values["p_resistive"], values["p_conductive"]]
        else:
            if self.has_reference:
                values["ratio"] = values["map"] / mode["reference_conductivity"]
            background = mode["background"]
            classes = [values["map"] < background / factor, values["map"] > background * factor]
        labels = np.argmax([1.0 - classes[0] - classes[1], *classes], axis=0)
        return values | {"labels": labels.astype(np.uint8)}

    def draws(self, points: ArrayLike, unconverged: bool = False) -> Array:
        """The conductivity (chain, draw, P) at points (P, d) in the body, in m."""
        self.require_answer(unconverged)
        values = field_at(self.basis, self._pooled, self._points(points)).T
        return values.reshape(*self.tree["posterior"]["background"].shape, -1)

    def expectation(
        self, function: Callable[[Array], ArrayLike], points: ArrayLike | None = None
    ) -> Average:
        """The conditional mean of `function`, and its Monte Carlo error.

        It takes one draw's conductivity (P,) at `points`, by default the probes: an even grid.
        """
        draws = self.draws(self.arrays("constant_data", "probes")[0] if points is None else points)
        values = np.array([[function(draw) for draw in chain] for chain in draws], dtype=float)
        return Average(values.mean(axis=(0, 1)), monte_carlo_error(values)[()])

    def draw_image(self, index: int, pixels: int) -> Array:
        """One draw, counted through all chains, as (pixels, pixels)."""
        self.require_answer()
        grid = Grid(self.mesh, pixels)
        draw = {name: each[[index]] for name, each in self._pooled.items()}
        return grid.image(field_at(self.basis, draw, grid.points)[:, 0])

    @cached_property
    def _pooled(self) -> dict[str, Array]:
        if not self.has_draws:
            raise InputError(f"the method {self.summary['method']} gives no draws")
        return {name: self.pooled(name) for name in map(str, self.tree["posterior"].data_vars)}

    def _points(self, points: ArrayLike) -> Array:
        places = np.atleast_2d(finite_array(points, "points"))
        if places.shape[1:] != (self.mesh.dimension,) or len(places) == 0:
            raise InputError(
                f"points: expected shape (P, {self.mesh.dimension}), found {places.shape}"
            )
        # A point on a round wall lies just outside the mesh's polygon.
        centre = self.mesh.bounding_cube[0]
        inside = self.mesh.contains(places) | self.mesh.contains(centre + 0.99 * (places - centre))
        if not inside.all():
            raise InputError(f"points: {places[~inside][0]} m lies outside the body")
        return places
