"""What the figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh

Limits = tuple[float, float] | None

_MARGIN = 0.1  # of the body's width, for the electrodes' numbers
_MOST_NUMBERS = 32
_SIDES = {"top": (0, 1, 0), "bottom": (0, -1, 0), "left": (-1, 0, 90), "right": (1, 0, -90)}


def axes_or_new(ax: Axes | None) -> Axes:
    """`ax`, or else the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def paint(
    mesh: Mesh,
    ax: Axes | None,
    values: Array,
    norm: Any,
    colours: str,
    title: str,
    unit: str | None,
) -> Axes:
    """An image over the body's bounding square, with its electrodes. A `unit` gets a colour bar."""
    ax = axes_or_new(ax)
    (x, y), side = mesh.bounding_cube
    extent = (x - side / 2, x + side / 2, y - side / 2, y + side / 2)
    picture = ax.imshow(values, colours, norm, extent=extent, interpolation="nearest")
    draw_body(mesh, ax)
    ax.set_title(title, fontsize=11, y=1.0)
    if unit is None:
        return ax
    beyond = int(np.nanmin(values) < norm.vmin) + 2 * int(np.nanmax(values) > norm.vmax)
    bar = ax.figure.colorbar(
        picture,
        ax.inset_axes((1.02, 0.1, 0.04, 0.8)),
        extend=("neither", "min", "max", "both")[beyond],
    )
    bar.set_label(unit, fontsize=9)
    bar.ax.tick_params(labelsize=8)
    if isinstance(norm, LogNorm):
        log_ticks(bar.ax.yaxis, norm.vmin, norm.vmax)
    return ax


def draw_body(mesh: Mesh, ax: Axes) -> None:
    """The outline, the numbered electrodes, the names of the sides and a scale bar."""
    (x, y), side = mesh.bounding_cube
    for facets, width in ((mesh.boundary, 1.2), (np.concatenate(mesh.electrodes), 3.5)):
        ax.add_collection(LineCollection(list(mesh.nodes[facets]), colors="0.2", linewidths=width))
    wall = mesh.nodes[mesh.boundary].mean(axis=1)
    every = -(-len(mesh.electrodes) // _MOST_NUMBERS)
    for index, middle in list(enumerate(mesh.electrode_centres))[::every]:
        outward = mesh.boundary_normals[np.linalg.norm(wall - middle, axis=1).argmin()]
        place = middle + _MARGIN / 2 * side * outward
        ax.text(place[0], place[1], str(index + 1), fontsize=7.5, ha="center", va="center")
    reach = (0.5 + _MARGIN * (1.5 if mesh.sides else 1)) * side
    for where, name in mesh.sides.items():
        across, up, turn = _SIDES[where]
        place = (x, y) + (np.ptp(mesh.nodes, axis=0)[:2] / 2 + 1.2 * _MARGIN * side) * (across, up)
        ax.text(
            place[0], place[1], name, fontsize=9, ha="center", va="center", rotation=turn,
            style="italic", parse_math=False,
        )  # fmt: skip
    bar = float(f"{side / 6:.0e}")
    ax.plot([x - reach, x - reach + bar], [y - 0.97 * reach] * 2, color="0.2", linewidth=1.5)
    ax.text(x - reach, y - 0.94 * reach, f"{bar:g} m", fontsize=7.5, va="bottom")
    ax.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), aspect="equal")
    ax.set_axis_off()


def log_ticks(axis: Axis, low: Any, high: Any, few: bool = False) -> None:
    """Plain numbers on a logarithmic axis, which are easier to read and quicker to draw."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    ticks = np.outer(decades, [1, 2, 5] if high / low < (10 if few else 300) else [1]).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axis.set_major_locator(FixedLocator(list(ticks if len(ticks) > 1 else (low, high))))
    axis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    axis.set_minor_locator(NullLocator())
