"""A recording beside a uniform body's readings."""

from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures.canvas import dots, draw_body, line
from eitbayes.geometry.mesh import Mesh

_SHOWN_IN_ORDER = 260


def readings_figure(mesh: Mesh, voltages: Array, uniform: Array) -> Figure:
    """Both arrays are (patterns, readings)."""
    figure = Figure((12, 7), layout="constrained")
    axes = figure.subplot_mosaic("bs;oo")
    draw_body(mesh, axes["b"])
    axes["b"].set_title("The set-up, seen from above")
    axes["s"].axline((0, 0), slope=1, **line(0.7, alpha=0.4))
    axes["s"].plot(uniform.ravel(), voltages.ravel(), **dots(0.4))
    axes["s"].set(xlabel="uniform body (V)", ylabel="recording (V)", title="All readings")
    axes["o"].plot(uniform.ravel()[:_SHOWN_IN_ORDER], **line(1, alpha=0.4, label="uniform body"))
    axes["o"].plot(voltages.ravel()[:_SHOWN_IN_ORDER], **dots(0.5, label="recording"))
    axes["o"].set(xlabel="reading, by pattern", ylabel="V", title="The first readings, in order")
    axes["o"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    return figure
