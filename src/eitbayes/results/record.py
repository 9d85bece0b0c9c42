"""A finished run: a typed view of the tree that result.nc holds. docs/files.md has the layout."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.errors import InputError, NoAnswerError
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.results.pointwise import summarise_points

FORMAT_VERSION = 1
RESULT_FILE = "result.nc"
MAX_PIXELS = 2048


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
            raise NoAnswerError("the model does not fit the readings, so there is no image")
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

    def at(self, points: Array, unconverged: bool = False) -> dict[str, Any]:
        """The values of the same images at points (P, d), in m."""
        self.require_answer(unconverged)
        to_points, factor = self.basis.at(points), self.settings["object_factor"]
        conductivity, background = self.arrays("map", "conductivity", "background")
        values = {"map": to_points @ conductivity}
        if self.has_draws:
            reference = self.pooled("reference_conductivity") if self.has_reference else None
            draws, backgrounds = self.pooled("conductivity"), self.pooled("background")
            values |= summarise_points(to_points, draws, backgrounds, reference, factor)
            if "diagnostics" in self.tree:
                values["mcse"] = to_points @ self.arrays("diagnostics", "conductivity_mcse")[0]
            classes = [values["p_resistive"], values["p_conductive"]]
        else:
            if self.has_reference:
                values["ratio"] = values["map"] / self.arrays("map", "reference_conductivity")[0]
            classes = [values["map"] < background / factor, values["map"] > background * factor]
        labels = np.argmax([1.0 - classes[0] - classes[1], *classes], axis=0)
        return values | {"labels": labels.astype(np.uint8)}
