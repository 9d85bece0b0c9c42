"""What the results of one frame and of a series have in common."""

import json
from copy import copy
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, finite_array
from eitbayes.errors import InputError, MisfitError, NoAnswerError, advice
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.solid import Section
from eitbayes.results.tree import FORMAT_VERSION

RESULT_FILE = "result.nc"
MAX_PIXELS = {2: 2048, 3: 128}  # by dimension


def read_tree(path: str | Path) -> xr.DataTree:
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
    return tree


def geometry_variables(mesh: Mesh, basis: Basis) -> dict[str, Any]:
    """The variables of `constant_data` from which `Stored` rebuilds both."""
    owner = np.repeat(np.arange(len(mesh.electrodes)), [len(each) for each in mesh.electrodes])
    metres = {"units": "m"}
    layers: dict[str, Any] = {}
    if isinstance(mesh, Section):
        layers["levels"] = ("level", mesh.levels, metres)
        layers["electrode_spans"] = (("electrode", "end"), mesh.spans, metres)
    if len(mesh.metal):
        layers["metal"] = (("metal_facet", "facet_corner"), mesh.metal)
    return layers | {
        "nodes": (("node", "axis"), mesh.nodes, metres | mesh.sides),
        "cells": (("cell", "corner"), mesh.cells),
        "facets": (("facet", "facet_corner"), np.concatenate(mesh.electrodes)),
        "facet_electrode": ("facet", owner),
        "depth": ((), mesh.depth, metres),
        "basis_nodes": (("basis_node", "axis"), basis.nodes, metres),
        "basis_cells": (("basis_cell", "corner"), basis.cells),
        "basis_is_linear": ((), int(basis.linear)),
    }


class Stored:
    """`tree` is an xarray DataTree, one level deep."""

    _default_pixels = (256, 48)
    caveat: str | None = None  # what every image must be marked with: see `anyway`

    def __init__(self, tree: xr.DataTree):
        self.tree = tree
        self.summary: dict[str, Any] = json.loads(tree.attrs["summary"])
        self.settings: dict[str, Any] = json.loads(tree.attrs["settings"])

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
    def shows_images(self) -> bool:
        """Whether images are given: for an answer, or `anyway`."""
        return self.has_answer or self.caveat is not None

    def anyway(self) -> Self:
        """The same result, which gives its images even without an answer, marked by a `caveat`."""
        shown = copy(self)
        if not self.has_answer:
            reason = "the run did not converge" if self.fits else "the model does not fit"
            shown.caveat = f"Not an answer: {reason}"
        return shown

    @cached_property
    def mesh(self) -> Mesh:
        """The forward mesh."""
        nodes, cells, facets, owner, depth = self.arrays(
            "constant_data", "nodes", "cells", "facets", "facet_electrode", "depth"
        )
        parts = nodes, cells, [facets[owner == each] for each in np.unique(owner)]
        metal = np.asarray(self.tree["constant_data"].dataset.get("metal", ()))
        if "levels" in self.tree["constant_data"]:
            levels, spans = self.arrays("constant_data", "levels", "electrode_spans")
            mesh: Mesh = Section(*parts, levels, spans, metal)
        else:
            mesh = Mesh(*parts, depth, metal)
        named = self.tree["constant_data"]["nodes"].attrs
        mesh.sides = {str(side): name for side, name in named.items() if side != "units"}
        return mesh

    @cached_property
    def _bodies(self) -> list[Mesh]:
        """As the set-up states it and, if that differs, as it was fitted."""
        stated = self.tree["constant_data"].get("stated_nodes")
        if stated is None or not (shifts := stated.values - self.mesh.nodes).any():
            return [self.mesh]
        return [self.mesh.moved(shifts), self.mesh]

    @cached_property
    def basis(self) -> Basis:
        """The functions whose coefficients `conductivity` holds."""
        nodes, cells, linear = self.arrays(
            "constant_data", "basis_nodes", "basis_cells", "basis_is_linear"
        )
        return Basis(nodes, cells, bool(linear))

    def arrays(self, group: str, *names: str) -> list[Any]:
        """The values of some variables of one group."""
        return [self.tree[group][name].values for name in names]

    def require_answer(self, unconverged: bool = False) -> None:
        """Raise NoAnswerError unless the model fits and, if not waived, the run converged."""
        if self.caveat:
            return
        if not self.fits:
            raise MisfitError(
                "the model does not fit the readings, so there is no image. To see what was "
                f"fitted, {advice('pass --anyway', 'take result.anyway()')}"
            )
        if self.converged is False and not unconverged:
            raise NoAnswerError(
                "the run did not converge, so its images cannot be trusted. Run it again with a "
                f"larger {advice('--max-time', 'max_time')}, or pass "
                f"{advice('--unconverged', 'unconverged=True')} to see them anyway"
            )

    def grid(self, pixels: int | None = None) -> Grid:
        """The pixels, or voxels, of the images. They are the same for any run of one set-up."""
        stated, *fitted = self._bodies
        if pixels is None:
            return Grid(stated, self._default_pixels, *fitted)
        if pixels not in range(2, (most := MAX_PIXELS[self.mesh.dimension]) + 1):
            raise InputError(f"pixels: expected a whole number, 2 to {most}, found {pixels}")
        return Grid(stated, pixels, *fitted)

    @property
    def _labels(self) -> dict[str, str]:
        """The words that go with every set of images."""
        return {"units": self.units} | ({"caveat": self.caveat} if self.caveat else {})

    def _points(self, points: ArrayLike) -> Array:
        places = np.atleast_2d(finite_array(points, "points"))
        if places.shape[1:] != (self.mesh.dimension,) or len(places) == 0:
            raise InputError(
                f"points: expected shape (P, {self.mesh.dimension}), found {places.shape}"
            )
        # A point on a round wall lies just outside the mesh's polygon.
        outside = places
        for mesh, share in product(self._bodies, (1.0, 0.99)):
            outside = outside[~mesh.contains(mesh.centre + share * (outside - mesh.centre))]
        if len(outside):
            raise InputError(f"points: {outside[0]} m lies outside the body")
        return places
