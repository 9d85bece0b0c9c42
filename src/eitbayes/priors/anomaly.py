"""One round anomaly in a uniform background."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.basis import Basis, cell_basis
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.outlines import CORNERS
from eitbayes.geometry.polygon import ball
from eitbayes.model.error_term import ErrorTerm, Linearisation, ResistanceError
from eitbayes.model.factors import LEVEL_SPREAD
from eitbayes.model.objects import INTERVAL, KINDS, LISTED, Object
from eitbayes.model.parameterisation import Draws, Parameterisation
from eitbayes.model.unknown import CONDUCTIVITY, Variable
from eitbayes.priors.blobs import Blobs, SharpBlobs, ratio_of

DEFAULT_MAX_RADIUS = 0.3  # of the body's width
# From a ratio of about 1.2 to one of 1000.
_POLARISABILITIES = (0.09, 0.998)
_FIRST = 0.1  # the polarisability to start from
# By dimension: of the centre and of the strength in blurs, as a share of the strength, and of p.
_MESH_ERROR = {2: (0.06, 0.0, 0.004, 0.015), 3: (0.1, 0.1, 0.02, 0.05)}
_STEP = 1e-7  # of a parameter's range
_CIRCLE = np.exp(2j * np.pi * np.arange(CORNERS) / CORNERS).view(float).reshape(-1, 2)


class Anomaly(Parameterisation):
    """θ is the centre (m), the strength t (m), the polarisability p and any unknown background.

    In 2D, with k the ratio to the background, p = |k − 1| / (k + 1) and t = ±radius · √p, positive
    if k > 1. In 3D the root is a cube root. The readings see little but t, so in radius and
    conductivity the posterior is a thin bent ridge, and in these coordinates a straight one. The
    prior is flat in them.
    """

    is_sharp = True
    variables: Mapping[str, Variable] = {
        "anomaly_centre": Variable(("axis",), "m"),
        "anomaly_radius": Variable(units="m"),
        "anomaly_conductivity": Variable(units=CONDUCTIVITY),
    }

    def __init__(
        self,
        mesh: Mesh,
        background: float,
        known: bool,
        radii: tuple[float, float],
        bounds: tuple[float, float],
    ):
        self._axes, half = mesh.dimension, mesh.sides_of_box / 2
        low = [*(mesh.centre - half), -radii[1], _POLARISABILITIES[0]]
        high = [*(mesh.centre + half), radii[1], _POLARISABILITIES[1]]
        self._steps = _STEP * np.subtract(high, low)
        middle = mesh.cell_centres[np.linalg.norm(mesh.cell_centres - mesh.centre, axis=1).argmin()]
        strength = (0.9 * radii[0] + 0.1 * radii[1]) * _FIRST ** (1 / self._axes)
        more_room_below = bounds[1] / background < background / bounds[0]
        start = [*middle, -strength if more_room_below else strength, _FIRST]
        if not known:
            start, low, high = [*start, 0.0], [*low, -np.inf], [*high, np.inf]
        names = [*"xyz"[: self._axes], "strength", "polarisability", "background"]
        super().__init__(cell_basis(mesh), start, low, high, names[: len(start)])
        self._mesh, self._background, self._radii = mesh, background, radii
        self._bounds, self._painter = bounds, Blobs(mesh)

    def conductivity(self, theta: Array) -> Array:
        """The anomaly, blurred over part of a cell, in the background."""
        rows = np.arange(len(theta))
        return self._painter.conductivity(self._blobs(theta), rows, self._level(theta))

    def pullback(self, theta: Array, sigma: Array, weights: Array) -> Array:
        """d sum(weights · σ) / dθ."""
        by_log, shape, rows = weights * sigma, theta[:, : self._axes + 2], np.arange(len(theta))
        by_shape = self._painter.pullback(self._blobs, shape, self._steps, rows, by_log)
        return np.column_stack([by_shape, LEVEL_SPREAD * by_log.sum(axis=1)])[:, : theta.shape[1]]

    def allows(self, theta: Array) -> Mask:
        """The centre lies in the body, and the radius and conductivities in their ranges."""
        centre, radius, *conductivities = self.describe(theta).values()
        bounded = (np.clip(conductivities, *self._bounds) == conductivities).all(axis=0)
        inside = self._mesh.contains(centre)
        return bounded & inside & (radius >= self._radii[0]) & (radius <= self._radii[1])

    def sharpened(self) -> tuple[Mesh, Callable[[Array], Array]]:
        """The blur alone would bias the radius by several times its error."""
        sharp = copy(self)
        if self._axes == 3:  # A finer mesh would cost too much.
            sharp._painter = SharpBlobs(self._mesh)
            return self._mesh, sharp.conductivity
        sharp._painter = Blobs(self._mesh.subdivided, sharper=1.5)
        return self._mesh.subdivided, sharp.conductivity

    def error_terms(self) -> list[ErrorTerm]:
        """The blur of the mesh."""
        return [ResistanceError("mesh blur", self._blur)]

    def describe(self, theta: Array) -> dict[str, Array]:
        """The anomaly's centre (m), radius (m) and conductivity, and the background (S/m)."""
        (centre, radius, signed), level = self._ball(theta), self._level(theta)
        return {
            "anomaly_centre": centre,
            "anomaly_radius": radius,
            "anomaly_conductivity": level * ratio_of(signed, self._axes),
            "background": level,
        }

    @staticmethod
    def field_at(basis: Basis, draws: Draws, points: Array) -> Array:
        """The conductivity (point, draw). The mesh blurs the anomaly, but its parameters do not."""
        offsets = points.T[..., None] - draws["anomaly_centre"].T[:, None]
        inside = np.sum(offsets**2, axis=0) <= draws["anomaly_radius"] ** 2
        return np.where(inside, draws["anomaly_conductivity"], draws["background"])

    def list_objects(self, draws: Draws, mesh: Mesh, factor: float) -> list[Object]:
        """The anomaly, if half of the draws agree on its kind and cover one point."""
        centre, radius, conductivity = (draws[name] for name in self.variables)
        places = np.vstack([np.median(centre, axis=0), centre[:: -(-len(centre) // 64)]])
        covers, found = np.linalg.norm(centre - places[:, None], axis=2) <= radius, []
        for kind, sign in KINDS.items():
            has = np.sign(conductivity - draws["background"]) == sign
            if (probability := (covers & has).mean(axis=1).max()) >= LISTED:
                circles = centre[has, None, :2] + radius[has, None, None] * _CIRCLE
                found.append(
                    Object(
                        kind, float(probability), np.where(has[:, None], centre, np.nan),
                        ball(radius, self._axes) * has,
                        conductivity=np.where(has, conductivity, np.nan),
                        outline=circles if self._axes == 2 else None,
                    )
                )  # fmt: skip
        return found

    def summary_entries(self, draws: Draws, with_sizes: bool) -> dict[str, Any]:
        """Medians, since a metal's conductivity is only bounded below, and their intervals."""
        found: dict[str, Any] = {}
        for name in ("centre", "radius", "conductivity"):
            values, known = draws[f"anomaly_{name}"], with_sizes or name != "radius"
            interval = np.quantile(values, INTERVAL, axis=0).T.tolist()
            found[name] = np.median(values, axis=0).tolist() if known else None
            found[f"{name}_interval"] = interval if known and len(values) > 1 else None
        return {"anomaly": found}

    def _blur(self, body: Linearisation) -> Array:
        """How far from θ the mesh may put the anomaly, after any correction."""
        (place, edge, share, polarisability), blur = _MESH_ERROR[self._axes], self._painter.blur
        strength = edge * blur + share * abs(body.tangent.theta[self._axes])
        spread = [*[place * blur] * self._axes, strength, polarisability]
        return body.tangent.jacobian[:, : len(spread)] * spread

    def _ball(self, theta: Array) -> tuple[Array, Array, Array]:
        strength, polarisability = theta[:, self._axes], theta[:, self._axes + 1]
        radius = np.maximum(np.abs(strength), self._steps[0] / 100)
        radius /= polarisability ** (1 / self._axes)
        return theta[:, : self._axes], radius, np.sign(strength) * polarisability

    def _blobs(self, theta: Array) -> Array:
        return self._painter.blobs(*self._ball(theta))

    def _level(self, theta: Array) -> Array:
        return self._background * np.exp(LEVEL_SPREAD * theta[:, self._axes + 2 :].sum(axis=1))
