"""One figure of a whole result."""

from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures import chains, maps, residuals
from eitbayes.figures.canvas import paint
from eitbayes.geometry.mesh import Mesh
from eitbayes.results.record import Record

Panel = Callable[[Record, Axes], Axes]


def answer(result: Record, ax: Axes) -> Axes:
    """The conductivity, with its objects marked."""
    return maps.mark_objects(result, maps.conductivity(result, ax))


def gallery(mesh: Mesh, ratios: Array) -> Figure:
    """Draws (draw, row, column) of a prior, each over its own background."""
    from matplotlib import pyplot

    columns = min(len(ratios), 3)
    rows = -(-len(ratios) // columns)
    figure = pyplot.figure(figsize=(4.2 * columns, 3.7 * rows), layout="constrained")
    for number, image in enumerate(ratios, 1):
        ax = figure.add_subplot(rows, columns, number)
        paint(mesh, ax, image, LogNorm(0.1, 10), "RdBu_r", f"Prior draw {number}", "σ / background")
    return figure


def overview(result: Record) -> Figure:
    """The answer and its uncertainty or, where there is none, what went wrong."""
    from matplotlib import pyplot

    panels: list[Panel] = [answer]
    title = ""
    if not result.fits:
        panels, title = (
            [residuals.fit, residuals.residuals_by_electrode],
            "No answer: the model does not fit",
        )
    elif not result.has_answer:
        panels, title = [partial(maps.conductivity, image="map")], "No answer: not converged"
        panels += [chains.trace, chains.diagnostics] if "diagnostics" in result.tree else []
    elif result.has_draws:
        panels += [maps.uncertainty, maps.probability, partial(maps.probability, kind="conductive")]
    if "truth" in result.tree:
        panels.insert(0, maps.truth)
    figure = pyplot.figure(figsize=(4.2 * len(panels), 3.7), layout="constrained")
    for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        panel(result, ax)
    if title:
        figure.suptitle(title, color="firebrick")
    return figure
