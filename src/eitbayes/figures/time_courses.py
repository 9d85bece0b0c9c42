"""A series: its curves, and images of its change."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures import canvas
from eitbayes.figures.canvas import DIVERGING, Ax, Cmap, Limits, axes_or_new, finished, line, paint
from eitbayes.figures.charts import band
from eitbayes.figures.overview import headed
from eitbayes.geometry.grid import view
from eitbayes.results.regions import QUANTITIES
from eitbayes.results.series_record import SeriesRecord
from eitbayes.results.spill import pieces
from eitbayes.results.stored import Stored

PIXELS = 64
_MOST_POINTS = 3000
_LABELS = {"ratio": "mean σ / σ_ref", "fraction": "phase fraction"}


def curves(
    result: SeriesRecord, ax: Ax = None, limits: Limits = None, quantity: str = "ratio"
) -> Axes:
    """Each region's "ratio" or "fraction" over time, with its 90% band."""
    ax, values = axes_or_new(ax), result.frames.regions[:, :, QUANTITIES.index(quantity)]
    # In a long recording, a point stands for a run of frames, and its band holds all of theirs.
    run = -(-len(values) // _MOST_POINTS)
    parts = [_runs(values[each], run) for each in pieces(values, rows=50 * run)]
    starts, (mean, lower, upper) = np.arange(0, len(values), run), np.concatenate(parts, axis=1)
    for index, name in enumerate(result.region_names):
        style = line(0.6, color=f"C{index - 1}") if index else line(0.6)
        band(ax, result.time[starts], lower[:, index], upper[:, index], style["color"])
        marker = "." if len(starts) < 40 else ""
        ax.plot(result.time[starts], mean[:, index], marker=marker, label=name, **style)
    _mark_gaps(result, ax)
    # An entry of the legend is as long as its name and about eight more characters.
    entry = canvas.CHARACTER[0] * rcParams["font.size"] * (8 + max(map(len, result.region_names)))
    columns = max(1, int(ax.bbox.width / ax.figure.dpi * 72 / entry))
    legend = ax.legend(ncols=columns, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xlabel=time_label(result), xlim=result.time[[0, -1]] if len(values) > 1 else None)
    return finished(result, ax, ylabel=_LABELS[quantity], ylim=limits)


def _runs(values: Array, run: int) -> Array:
    """(frame, region, statistic) -> (statistic, run, region)."""
    starts = np.arange(0, len(values), run)
    ends = np.fmin.reduceat(values[..., 1], starts), np.fmax.reduceat(values[..., 2], starts)
    return np.array([values[starts, :, 0], *ends])


def _mark_gaps(result: SeriesRecord, ax: Axes) -> None:
    """However long the recording, a frame without an answer gets a line that can be seen."""
    if (gaps := result.time[~result.frames.answered]).size:
        style = line(0.7, color=canvas.ALARM, alpha=0.5, label="no answer")
        gaps = gaps[:: -(-len(gaps) // (10 * _MOST_POINTS))]
        ax.vlines(gaps, 0, 1, transform=ax.get_xaxis_transform(), **style)


def time_label(result: SeriesRecord) -> str:
    """What `result.time` holds: "time (s)", "frame", or "time" in a unit that is not known."""
    if result.tree["frames"]["time"].attrs.get("units") == "s":
        return "time (s)"
    return "frame" if np.array_equal(result.time, result.numbers) else "time"


def change(
    result: SeriesRecord, ax: Ax = None, limits: Limits = None, frame: int | None = None,
    cmap: Cmap = DIVERGING,
) -> Axes:  # fmt: skip
    """σ / σ_ref − 1 in one frame, by default the first."""
    number = result.numbers[0] if frame is None else frame
    image = result.stacks(view(result.mesh, PIXELS), [number])["change"][0]
    return signed(result, ax, limits, image, cmap, f"Change in frame {number}")


def tidal(
    result: SeriesRecord, ax: Ax = None, limits: Limits = None, image: str = "difference",
    cmap: Cmap = DIVERGING,
) -> Axes:  # fmt: skip
    """The tidal image: "difference", "difference_lower" or "difference_upper"."""
    images = result.difference(*result.tidal_frames, view(result.mesh, PIXELS))
    limits = limits or _about_zero(images["difference"])
    title = "Tidal image" + f": {image.split('_')[-1]} 90% bound" * (image != "difference")
    return signed(result, ax, limits, images[image], cmap, title)


def signed(result: Stored, ax: Ax, limits: Limits, image: Array, cmap: Cmap, title: str) -> Axes:
    """An image of change."""
    norm = Normalize(*(limits or _about_zero(image)))
    ax = paint(result.mesh, ax, image, norm, cmap, "change of σ / σ_ref")
    return finished(result, ax, title=title)


def mark_paths(result: SeriesRecord, ax: Axes) -> None:
    """The path of each track, on an image of the body."""
    for number, track in [] if result.tracks is None else result.tracks.groupby("track"):
        places = canvas.on_picture(
            result.mesh, track[list("xyz"[: result.mesh.dimension])].to_numpy()
        )
        ax.plot(*places.T, **line(0.6, color=f"C{number + 1}"))
        ax.annotate(str(number), places[0], size="small", path_effects=canvas.halo(1))


def _about_zero(image: Array) -> tuple[float, float]:
    return -(reach := float(np.nanmax(np.abs(image), initial=1e-6))), reach


def has_images(result: SeriesRecord) -> bool:
    """Whether there are any to show. Even on request, a frame with no answer has none."""
    return result.shows_images and bool(result.frames.answered.any())


def overview(result: SeriesRecord) -> Figure:
    """The curves and the tidal image or the tracks."""
    result.require_answer()
    figure = canvas.new_figure(3)
    curves(result, figure.add_subplot(1, 3, (1, 2)))
    if has_images(result) and result.tracks is not None:
        mark_paths(result, change(result, figure.add_subplot(1, 3, 3)))
    elif has_images(result):
        tidal(result, figure.add_subplot(1, 3, 3))
    return headed(result, figure)
