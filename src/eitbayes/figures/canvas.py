"""What the figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Slices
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
    (x, y), side = _square(mesh)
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
    (x, y), side = _square(mesh)
    if mesh.dimension == 2:
        reach = (0.5 + _MARGIN * (1.5 if mesh.sides else 1)) * side
        _draw_flat(mesh, ax)
    else:
        reach = (0.53 + _MARGIN * bool(mesh.sides)) * side
        _draw_slices(mesh, ax)
    half = mesh.sides_of_box / 2 if mesh.dimension == 2 else np.full(2, 0.45 * side)
    for where, name in mesh.sides.items():
        across, up, turn = _SIDES[where]
        place = (x, y) + (half + 1.2 * _MARGIN * side) * (across, up)
        ax.text(
            place[0], place[1], name, fontsize=9, ha="center", va="center", rotation=turn,
            style="italic", parse_math=False,
        )  # fmt: skip
    bar = float(f"{mesh.width / 6:.0e}")
    ax.plot([x - reach, x - reach + bar], [y - 0.97 * reach] * 2, color="0.2", linewidth=1.5)
    ax.text(x - reach, y - 0.94 * reach, f"{bar:g} m", fontsize=7.5, va="bottom")
    ax.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), aspect="equal")
    ax.set_axis_off()


def on_picture(mesh: Mesh, point: Array) -> Array:
    """Where a picture shows a point (d,): in 3D, on the nearest slice."""
    if mesh.dimension == 2:
        return point
    slices = Slices(mesh)
    return point[:2] + slices.shifts[slices.nearest(point)]


def _square(mesh: Mesh) -> tuple[Array, float]:
    if mesh.dimension == 2:
        return mesh.centre, mesh.width
    return np.full(2, (side := Slices(mesh).side) / 2), side


def _draw_flat(mesh: Mesh, ax: Axes) -> None:
    for facets, width in ((mesh.boundary, 1.2), (np.concatenate(mesh.electrodes), 3.5)):
        ax.add_collection(LineCollection(list(mesh.nodes[facets]), colors="0.2", linewidths=width))
    _number(ax, mesh.electrode_centres + _MARGIN / 2 * mesh.width * _outward(mesh), 7.5)


def _draw_slices(mesh: Mesh, ax: Axes) -> None:
    slices = Slices(mesh)
    for facets, width in ((mesh.boundary, 0.7), (np.concatenate(mesh.electrodes), 2.2)):
        cuts = [
            _cut(mesh.nodes[facets], height) + shift
            for height, shift in zip(slices.heights, slices.shifts, strict=True)
        ]
        ax.add_collection(
            LineCollection(list(np.concatenate(cuts)), colors="0.2", linewidths=width)
        )
    for height, shift in zip(slices.heights, slices.shifts, strict=True):
        x, y = shift + mesh.centre[:2] + slices.pitch * np.array([-0.5, 0.5])
        ax.text(x, y, f"z = {round(height, 3) + 0:g} m", fontsize=7, va="center", color="0.3")
    centres = np.array([on_picture(mesh, each) for each in mesh.electrode_centres])
    ax.plot(*centres.T, ".", color="0.2", markersize=3)
    _number(ax, centres + 0.055 * slices.pitch * _outward(mesh)[:, :2], 6)


def _cut(triangles: Array, height: float) -> Array:
    """The segments (segment, 2, 2) in which triangles (triangle, 3, 3) cross a height."""
    after = np.roll(triangles, -1, axis=1)
    crosses = (triangles[..., 2] > height) != (after[..., 2] > height)
    start, step = triangles[crosses], (after - triangles)[crosses]
    return (start + step * (height - start[:, 2:]) / step[:, 2:])[:, :2].reshape(-1, 2, 2)


def _outward(mesh: Mesh) -> Array:
    wall = KDTree(mesh.nodes[mesh.boundary].mean(axis=1))
    return mesh.boundary_normals[wall.query(mesh.electrode_centres)[1]]


def _number(ax: Axes, places: Array, size: float) -> None:
    """Electrodes in one place, as those of a pipe's rings are, share a label."""
    labels: dict[tuple[float, ...], list[str]] = {}
    for index in range(0, len(places), -(-len(places) // _MOST_NUMBERS)):
        labels.setdefault(tuple(places[index]), []).append(str(index + 1))
    for (x, y), numbers in labels.items():
        ax.text(x, y, ",".join(numbers), fontsize=size, ha="center", va="center")


def log_ticks(axis: Axis, low: Any, high: Any, few: bool = False) -> None:
    """Plain numbers on a logarithmic axis, which are easier to read and quicker to draw."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    ticks = np.outer(decades, [1, 2, 5] if high / low < (10 if few else 300) else [1]).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axis.set_major_locator(FixedLocator(list(ticks if len(ticks) > 1 else (low, high))))
    axis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    axis.set_minor_locator(NullLocator())
