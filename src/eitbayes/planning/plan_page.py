"""The page of a plan."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures.canvas import draw_body, line, on_picture, paint
from eitbayes.geometry.mesh import Mesh
from eitbayes.report.page import MAP_FRAME, STYLE, embedded, template
from eitbayes.setup.schema import Setup
from eitbayes.study.setups import mesh_of

if TYPE_CHECKING:
    from eitbayes.planning.outcome import Plan

_INCHES = {2: MAP_FRAME.inches, 3: (6.2, 5.3)}
# Each map's title, its unit, and the factor to that.
_MAPS = {
    "detectable_radius": ("Smallest detectable radius", "mm", 1e3),
    "uncertainty": ("Expected uncertainty", "standard deviation of log σ", 1.0),
    "resolution": ("Resolution", "radius in mm", 1e3),
}


@rc_context(STYLE)
def render(plan: "Plan") -> str:
    """Its HTML."""
    summary = plan.summary
    pictures = {name: _map(plan.mesh, plan.pictures[name], *_MAPS[name]) for name in _MAPS}
    chosen, moved = bool(summary["as_many_adjacent"]), bool(summary["moves"])
    design = _design(plan.best_setup, plan.mesh, chosen, moved) if chosen or moved else None
    return template("plan_page.html").render(
        plan=plan,
        summary=summary,
        pictures=pictures,
        design=design,
        prior_spread=np.log(summary["prior"]["contrast"]),
    )


def _map(mesh: Mesh, values: Array, title: str, unit: str, factor: float) -> str:
    """A few pixels, beside an electrode's end or far from all, lie beyond the colours."""
    figure, finite = Figure(_INCHES[mesh.dimension]), factor * values[np.isfinite(values)]
    low, high = np.quantile(finite[finite > 0], [0.01, 0.995]) if finite.any() else (1.0, 10.0)
    shown = np.clip(factor * values, low / 2, 2 * high)
    axes = figure.add_axes(MAP_FRAME.axes, title=title)
    paint(
        mesh, axes, shown, (LogNorm if high > 10 * low else Normalize)(low, high), "viridis_r", unit
    )
    return embedded(figure)


def _design(setup: Setup, stated: Mesh, chosen: bool, moved: bool) -> str:
    """The best set-up's electrodes, with a line for each chosen drive and for each move."""
    figure, mesh = Figure(_INCHES[stated.dimension]), mesh_of(setup)
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.91), title="The best set-up")
    draw_body(mesh, axes)
    places = on_picture(mesh, mesh.electrode_centres)
    if chosen and setup.protocol:
        ends = places[np.array(setup.protocol.drive, dtype=int) - 1]
        axes.plot(*ends.T, **line(0.8, color="C0"))
    if moved:
        before = on_picture(mesh, stated.electrode_centres)
        axes.plot(*np.stack([before, places], axis=1).T, **line(0.8, color="C1"))
        axes.plot(*before.T, "o", color="C1", markersize=3)
    return embedded(figure)
