"""What the figures share. Every size is a share of one of matplotlib's settings."""

from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import font_scalings
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree

from eitbayes.arrays import Array
from eitbayes.geometry.grid import Slices
from eitbayes.geometry.mesh import Mesh
from eitbayes.results.stored import Stored

Ax = Axes | None  # None is a new pyplot figure
Cmap = str | Colormap
Limits = tuple[float, float] | None
Label = tuple[Any, Any, str, str]  # a place (2,) in m, the way (2,) from there, text and font size

DIVERGING = "RdBu_r"
ALARM = "#e03030"  # A red that shows on light and on dark.
PANEL_INCHES = np.array([4.2, 3.7])  # at a font size of 10
CHARACTER = np.array([0.62, 0.85])  # the room that a digit needs, in font sizes
_MARGIN = 0.1  # of the body's width, for the electrodes' numbers
_MOST_NUMBERS = 32
_HOLE = np.array([0.6, 0.6, 0.6, 1.0])  # an opaque grey
_SIDES = {"top": (0, 1, 0), "bottom": (0, -1, 0), "left": (-1, 0, 90), "right": (1, 0, -90)}


def new_figure(columns: int = 0, rows: int = 1) -> Figure:
    """A pyplot figure for so many panels, or else of the default size."""
    from matplotlib import pyplot

    inches = PANEL_INCHES * (columns, rows) * rcParams["font.size"] / 10
    return pyplot.figure(figsize=tuple(inches) if columns else None, layout="constrained")


def axes_or_new(ax: Ax) -> Axes:
    """`ax`, or else the axes of a new pyplot figure."""
    return new_figure().add_subplot() if ax is None else ax


def line(share: float, **style: Any) -> dict[str, Any]:
    """The style of a line in the colour of text, with a `share` of the usual width."""
    width = share * rcParams["lines.linewidth"]
    return {"color": rcParams["text.color"], "linewidth": width} | style


def dots(share: float, **style: Any) -> dict[str, Any]:
    """The style of dots with a `share` of the usual size."""
    size = share * rcParams["lines.markersize"]
    return {"linestyle": "", "marker": "o", "markersize": size, "markeredgewidth": 0} | style


def halo(share: float) -> list[Any]:
    """A white edge for a mark on an image, so that it shows on any colour map."""
    return [withStroke(linewidth=share * rcParams["lines.linewidth"], foreground="w", alpha=0.7)]


def finished(result: Stored, ax: Axes, **settings: Any) -> Axes:
    """`ax` with its `settings`, and stamped with any caveat where no cropping can remove it."""
    ax.set(**settings)
    if result.caveat:
        ax.text(
            0.5, 0.5, result.caveat.replace(": ", ":\n"), transform=ax.transAxes, color=ALARM,
            size="large", weight="bold", ha="center", va="center", rotation=20, zorder=10,
            path_effects=halo(1.5),
        )  # fmt: skip
    return ax


def paint(mesh: Mesh, ax: Ax, values: Array, norm: Any, cmap: Cmap, unit: str | None) -> Axes:
    """An image over the body's bounding square, with its electrodes. A `unit` gets a colour bar."""
    ax = axes_or_new(ax)
    (x, y), side = _square(mesh)
    extent = (x - side / 2, x + side / 2, y - side / 2, y + side / 2)
    picture = ax.imshow(values, cmap, norm, extent=extent, interpolation="nearest", origin="upper")
    # Left blank, a hole would look like water, which a diverging colour map shows as white.
    if (holes := binary_fill_holes(~np.isnan(values), np.ones((3, 3))) & np.isnan(values)).any():
        ax.imshow(holes[..., None] * _HOLE, extent=extent, interpolation="nearest", origin="upper")
    draw_body(mesh, ax)
    if unit is not None:
        beyond = int((values < norm.vmin).any()) + 2 * int((values > norm.vmax).any())
        place, extend = ax.inset_axes((1.02, 0.1, 0.04, 0.8)), ("neither", "min", "max", "both")
        ax.figure.colorbar(picture, place, extend=extend[beyond], label=unit)
        ax.set_anchor("E")  # Only then does a layout engine leave room for all of the bar's label.
        if isinstance(norm, LogNorm):
            log_ticks(place.yaxis, norm.vmin, norm.vmax)
    return ax


def draw_body(mesh: Mesh, ax: Axes) -> None:
    """The outline, any metal, the numbered electrodes, the names of the sides and a scale bar."""
    (centre, side), flat = _square(mesh), mesh.dimension == 2
    wordy = bool(mesh.sides) or mesh.solid is not mesh  # A pipe's labels hold several numbers.
    reach = side * (0.5 + _MARGIN * (1 + wordy / 2) if flat else 0.53 + _MARGIN * wordy)
    point = 2 * reach / min(ax.bbox.size) * ax.figure.dpi / 72  # in m
    corner, bar = centre - reach * np.array([1, 0.97]), float(f"{mesh.width / 6:.0e}")
    ax.plot(corner[0] + np.array([0, bar]), [corner[1]] * 2, **line(1))
    along, way = (bar / 2, (0, 0.7)) if flat else (bar, (1, 0))
    labels: list[Label] = [(corner + np.array([along, 0]), way, f"{bar:g} m", "small")]
    parts = [mesh.nodes[each] for each in (mesh.boundary, mesh.metal, np.vstack(mesh.electrodes))]
    if not flat:
        slices = Slices(mesh)
        levels = list(zip(slices.heights, slices.shifts, strict=True))
        parts = [np.concatenate([_cut(each, z) + shift for z, shift in levels]) for each in parts]
        top = mesh.centre[:2] + slices.pitch * np.array([-0.06, 0.5])
        form = "z = " * int(slices.pitch > 11 * rcParams["font.size"] * point) + "{:g} m"
        labels += [(top + at, (-1, 0), form.format(round(z, 3) + 0), "small") for z, at in levels]
        ax.plot(*on_picture(mesh, mesh.electrode_centres).T, **line(0) | dots(0.4))
    for segments, width in zip(parts, (0.8, 1.5, 2.3) if flat else (0.5, 1.0, 1.5), strict=True):
        ax.add_collection(LineCollection(list(segments), **line(width)))
    numbers = _numbers(mesh, "small" if flat else "x-small")
    _write_apart(ax, labels + numbers, point, flat * _MARGIN / 2 * side)
    half = mesh.sides_of_box / 2 if flat else 0.45 * side
    for where, name in mesh.sides.items():
        across, up, turn = _SIDES[where]
        x, y = centre + (half + 1.35 * _MARGIN * side) * np.array([across, up])
        style: Any = {"rotation": turn, "style": "italic", "parse_math": False}
        ax.text(x, y, name, ha="center", va="center", **style)
    xlim, ylim = np.add.outer(centre, [-reach, reach])
    ax.set(xlim=xlim, ylim=ylim, aspect="equal")
    ax.set_axis_off()


def on_picture(mesh: Mesh, points: Array) -> Array:
    """Where a picture shows points (..., d): in 3D, on the nearest slice."""
    if mesh.dimension == 2:
        return points
    slices = Slices(mesh)
    return points[..., :2] + slices.shifts[slices.nearest(points)]


def _square(mesh: Mesh) -> tuple[Array, float]:
    if mesh.dimension == 2:
        return mesh.centre, mesh.width
    return np.full(2, (side := Slices(mesh).side) / 2), side


def _cut(triangles: Array, height: float) -> Array:
    """The segments (segment, 2, 2) in which triangles (triangle, 3, 3) cross a height."""
    after = np.roll(triangles, -1, axis=1)
    crosses = (triangles[..., 2] > height) != (after[..., 2] > height)
    start, step = triangles[crosses], (after - triangles)[crosses]
    return (start + step * (height - start[:, 2:]) / step[:, 2:])[:, :2].reshape(-1, 2, 2)


def _numbers(mesh: Mesh, size: str) -> list[Label]:
    """Electrodes in one place, as those of a pipe's rings are, share a label."""
    nearest = KDTree(mesh.nodes[mesh.boundary].mean(axis=1)).query(mesh.electrode_centres)[1]
    normals = mesh.boundary_normals[nearest]
    # An electrode on the lid or the floor has its number above it.
    ways = normals[:, :2] + np.abs(normals[:, 2:]).sum(axis=1, keepdims=True) * [0, 1]
    rows = np.hstack([on_picture(mesh, mesh.electrode_centres), ways])
    shared: dict[tuple[float, ...], list[str]] = {}
    for index in range(0, len(rows), -(-len(rows) // _MOST_NUMBERS)):
        shared.setdefault(tuple(rows[index]), []).append(str(index + 1))
    return [(row[:2], row[2:], ",".join(numbers), size) for row, numbers in shared.items()]


def _write_apart(ax: Axes, labels: list[Label], point: float, offset: float) -> None:
    """Write each label clear of its place, by at least `offset` m, unless it would hide another.

    A printer's `point` is so many m in the picture.
    """
    taken = np.empty((0, 2, 2))
    for place, way, text, size in labels:
        half = CHARACTER * (len(text), 1) * font_scalings[size] * rcParams["font.size"] * point / 2
        x, y = place + way * np.maximum(offset, half + 1.5 * rcParams["lines.linewidth"] * point)
        if (np.abs(taken[:, 0] - (x, y)) > taken[:, 1] + half).any(axis=1).all():
            taken = np.vstack([taken, [[(x, y), half]]])
            ax.text(x, y, text, size=size, ha="center", va="center_baseline")


def log_ticks(axis: Axis, low: Any, high: Any, few: bool = False) -> None:
    """Plain numbers on a logarithmic axis, which are easier to read and quicker to draw."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    ticks = np.outer(decades, [1, 2, 5] if high / low < (10 if few else 300) else [1]).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axis.set_major_locator(FixedLocator(list(ticks if len(ticks) > 1 else (low, high))))
    axis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    axis.set_minor_locator(NullLocator())
