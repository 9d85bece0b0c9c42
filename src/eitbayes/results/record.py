"""A finished run: a typed view of the tree that result.nc holds. docs/files.md has the layout."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.grid import Pixels, view
from eitbayes.geometry.protocol import Protocol
from eitbayes.model.parameterisation import Draws
from eitbayes.montecarlo.diagnostics import monte_carlo_error
from eitbayes.montecarlo.integrate import Average
from eitbayes.priors.settings import stored_kind
from eitbayes.results.pointwise import summarise_points
from eitbayes.results.stored import Stored

_PICTURE = 96  # pixels across
_MOST_ON_A_LINE = 10_000
POINT_ESTIMATES = {
    "map": "MAP estimate",
    "ml": "ML estimate",
    "least-squares": "Least-squares estimate",
}


class Record(Stored):
    """One frame. Its `tree` is in ArviZ's layout."""

    def __init__(self, tree: xr.DataTree):
        super().__init__(tree)
        self._pictures: dict[str, Array] = {}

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
    def protocol(self) -> Protocol:
        """The protocol, with the readings that were not used as missing."""
        currents, measurements = self.arrays("constant_data", "currents", "measurements")
        return Protocol(currents, measurements, np.isnan(self.arrays("fit", "residual")[0]))

    def pooled(self, name: str) -> Array:
        """A posterior variable with its chains joined, (draw, ...)."""
        values = self.arrays("posterior", name)[0]
        return values.reshape(-1, *values.shape[2:])

    def images(self, pixels: int | None = None, unconverged: bool = False) -> dict[str, Any]:
        """Images by name, NaN outside the body. Row 0 is at the top.

        They are (row, column), by default 256 each, or in 3D (layer, row, column), by default 48.
        """
        grid = self.grid(pixels)
        return self._painted(grid, unconverged) | grid.axes | self._labels

    def pictures(self, unconverged: bool = False) -> dict[str, Array]:
        """The same images as the figures show them, which for a 3D body is in slices."""
        self.require_answer(unconverged)
        self._pictures = self._pictures or self._painted(view(self.mesh, _PICTURE), unconverged)
        return self._pictures

    def at(self, points: ArrayLike, unconverged: bool = False) -> dict[str, Any]:
        """The values of the same images at points (P, d) in the body, in m."""
        self.require_answer(unconverged)
        points, factor = self._points(points), self.settings["object_factor"]
        mode = {str(name): each.values[None] for name, each in self.tree["map"].data_vars.items()}
        values = {"map": self._field_at(mode, points)[:, 0]}
        if self.has_draws:
            values |= summarise_points(self._field_at, self.basis, self._pooled, points, factor)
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

    def profile(self, start: ArrayLike, end: ArrayLike, count: int = 200) -> dict[str, Any]:
        """The values of `at` (count,) along a line in the body, and their `distance` in m."""
        ends = self._points(np.vstack([self._points(start), self._points(end)]))
        if count not in range(2, _MOST_ON_A_LINE + 1):
            raise InputError(f"count: expected 2 to {_MOST_ON_A_LINE} points, found {count}")
        points = np.linspace(ends[0], ends[-1], count)
        return self.at(points) | {"distance": np.linalg.norm(points - points[0], axis=1)}

    def draws(self, points: ArrayLike, unconverged: bool = False) -> Array:
        """The conductivity (chain, draw, P) at points (P, d) in the body, in m."""
        self.require_answer(unconverged)
        values = self._field_at(self._pooled, self._points(points)).T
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

    def draw_picture(self, index: int) -> Array:
        """One draw, counted through all chains, like the `pictures`."""
        self.require_answer()
        pixels = view(self.mesh, _PICTURE)
        draw = {name: each[[index]] for name, each in self._pooled.items()}
        return pixels.image(self._field_at(draw, pixels.points)[:, 0])

    def _field_at(self, draws: Draws, points: Array) -> Array:
        return stored_kind(self.settings["prior"], draws).field_at(self.basis, draws, points)

    def _painted(self, pixels: Pixels, unconverged: bool) -> dict[str, Any]:
        return {
            key: pixels.image(values, 0 if key == "labels" else np.nan)
            for key, values in self.at(pixels.points, unconverged).items()
        }

    @cached_property
    def _pooled(self) -> dict[str, Array]:
        if not self.has_draws:
            raise InputError(f"the method {self.summary['method']} gives no draws")
        return {name: self.pooled(name) for name in map(str, self.tree["posterior"].data_vars)}
