"""One figure of a whole result."""

from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures import charts, maps
from eitbayes.figures.canvas import ALARM, DIVERGING, new_figure, paint
from eitbayes.geometry.mesh import Mesh
from eitbayes.results.record import Record
from eitbayes.results.stored import Stored

Panel = Callable[[Record, Axes], Axes]


def answer(result: Record, ax: Axes) -> Axes:
    """The conductivity, with its objects marked."""
    return maps.mark_objects(result, maps.conductivity(result, ax))


def gallery(mesh: Mesh, ratios: Array) -> Figure:
    """Draws (draw, row, column) of a prior, each over its own background."""
    columns = min(len(ratios), 3)
    figure = new_figure(columns, rows := -(-len(ratios) // columns))
    for number, image in enumerate(ratios, 1):
        ax = figure.add_subplot(rows, columns, number, title=f"Prior draw {number}")
        paint(mesh, ax, image, LogNorm(0.1, 10), DIVERGING, "σ / background")
    return figure


def overview(result: Record) -> Figure:
    """The answer and its uncertainty or, where there is none, what went wrong."""
    panels: list[Panel] = [maps.truth] if "truth" in result.tree else []
    if result.shows_images:
        panels.append(answer)
    elif result.fits:
        panels.append(partial(maps.conductivity, image="map"))
    if not result.fits:
        panels += [charts.fit, charts.residuals_by_electrode]
    elif not result.has_answer and "diagnostics" in result.tree:
        panels += [charts.trace, charts.diagnostics]
    elif result.has_answer and result.has_draws:
        panels += [maps.uncertainty, maps.probability, partial(maps.probability, kind="conductive")]
    figure = new_figure(len(panels))
    for number, panel in enumerate(panels, 1):
        panel(result, figure.add_subplot(1, len(panels), number))
    return headed(result, figure)


def headed(result: Stored, figure: Figure) -> Figure:
    """`figure`, under a warning if the result is no answer."""
    if not result.has_answer:
        reason = "not converged" if result.fits else "the model does not fit"
        figure.suptitle(f"No answer: {reason}", color=ALARM)
    return figure
